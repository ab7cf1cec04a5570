//! Copies a SQLite store into an empty PostgreSQL store, row by row within one transaction.

use std::{path::Path, pin::pin};

use flowact_actors::{
    Address, Code, Error, Result,
    journal::{RunRow, Snapshot},
};
use rusqlite::{Connection, OpenFlags, Row};
use tokio::runtime::{Builder, Handle};
use tokio_postgres::{
    Transaction,
    binary_copy::BinaryCopyInWriter,
    types::{ToSql, Type},
};

use super::{
    column::{bytes, count},
    fault::Fault,
    format,
    pool::{Pool, Values, values},
    url::Settings,
};
use crate::store::{
    Sqlite,
    codec::{self, Flaw, integer},
};

/// Each table with its columns, and the query that gives them. Both stores pack records alike.
const TABLES: &[(&str, &str, &str, Convert)] = &[
    ("flows", "id, tenant, name", "SELECT id, tenant, name FROM flows", plain),
    (
        "instances",
        "id, address, flow, last_seq, updated_at",
        "SELECT id, address, flow, last_seq, updated_at FROM instances",
        plain,
    ),
    ("entries", "instance, last_seq, body", "SELECT instance, last_seq, body FROM entries ORDER BY 1, 2", plain),
    (
        "runs",
        "position, id, instance, flow, class, parent, root, body",
        "SELECT position, id, instance, flow, class, parent, root, body FROM runs",
        plain,
    ),
    ("snapshots", "instance, first_needed, body", "SELECT instance, body FROM snapshots", snapshot),
    ("sources", "hash, body", "SELECT hash, body FROM sources", plain),
    ("cache", "key, instance, body", "SELECT key, instance, body FROM cache", plain),
    (
        "charges",
        "meter, instance, model_calls, tokens",
        "SELECT meter, instance, model_calls, tokens FROM charges",
        plain,
    ),
    (
        "collections",
        "id, tenant, name, model, dimension, passages, removals, last_position",
        "SELECT id, tenant, name, model, dimension, added - removed, removed,
                (SELECT coalesce(max(id), 0) FROM passages WHERE collection = collections.id) FROM collections",
        plain,
    ),
    (
        "passages",
        "collection, position, source, digest, vector, body",
        "SELECT collection, id, source, digest, vector, body FROM passages",
        plain,
    ),
    (
        "letters",
        "slot, id, lane, due, seq, attempts, sender, receiver, body",
        "SELECT slot, id, lane, due, seq, attempts, sender, receiver, body FROM letters",
        plain,
    ),
    ("cards", "instance, body", "SELECT instance, body FROM cards", plain),
    ("tags", "instance, tag", "SELECT instance, tag FROM tags", plain),
    (
        "sums",
        "tenant, person, day, flow, model, model_calls, input_tokens, output_tokens, cached_tokens, cost",
        "SELECT * FROM sums",
        plain,
    ),
    ("periods", "account, since, model_calls, tokens, cost", "SELECT * FROM periods", plain),
    (
        "asks",
        "run, by_run, asker, asked",
        "SELECT address, body FROM runs JOIN instances ON instances.id = instance WHERE class < 64 AND class & 2",
        ask,
    ),
];

/// The locks keep nodes from joining, and other copies from starting, until this one is whole.
const BEGIN: &str = "
    SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = '1min';
    SET LOCAL enable_seqscan = on; SET LOCAL enable_hashjoin = on;
    LOCK TABLE nodes, flows, instances, collections IN EXCLUSIVE MODE";
const OBSTACLES: &str = "SELECT EXISTS (SELECT FROM instances) OR EXISTS (SELECT FROM collections),
                                EXISTS (SELECT FROM nodes WHERE renewed_at + lease_time > clock_timestamp())";
/// What erased instances and crashed nodes have left.
const CLEAR: &str = "DELETE FROM nodes; DELETE FROM leases; DELETE FROM flows; DELETE FROM sources; DELETE FROM meters;
                     DELETE FROM reservations; DELETE FROM asks; DELETE FROM letters; DELETE FROM sums;
                     DELETE FROM periods";
const DERIVE: &str = "
    INSERT INTO meters (id, reserved, model_calls, tokens)
    SELECT meter, sum(model_calls), sum(model_calls), sum(tokens) FROM charges GROUP BY meter;
    INSERT INTO leases (address, due)
    SELECT address, 0 FROM instances WHERE id IN (SELECT instance FROM runs WHERE class < 64);
    SELECT setval('flows_id_seq', max(id)) FROM flows;
    SELECT setval('instances_id_seq', max(id)) FROM instances;
    SELECT setval('runs_position_seq', max(position)) FROM runs;
    SELECT setval('collections_id_seq', max(id)) FROM collections";
const TOTALS: &str =
    "SELECT (SELECT count(*) FROM instances), (SELECT count(*) FROM runs), (SELECT count(*) FROM collections)";

/// A row's values for columns of these types, or `None` to leave it out.
type Convert = fn(&Row, &[Type]) -> Result<Option<Values>, Failure>;

pub struct Copied {
    pub instances: u64,
    pub runs: u64,
    pub collections: u64,
}

enum Failure {
    Source(String),
    Target(Fault),
    /// Goes on from "the store URL".
    Refused(&'static str),
}

/// Blocks.
pub fn copy(from: &Path, to: &str) -> Result<Copied> {
    let settings = Settings::read(to)?;
    if !from.exists() {
        return Err(Error::new(Code::NotFound, format_args!("there is no store at {}", from.display())));
    }
    // Holds the writer's lock, so the file stands still.
    let _writer = Sqlite::open(from)?;
    let copied = Builder::new_current_thread().enable_all().build().map_err(Error::failed)?.block_on(async {
        let source = Connection::open_with_flags(from, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
        let pool = Pool::new(&settings, 1, &Handle::current())?;
        format::upgrade(&pool).await?;
        fill(&source, &mut **pool.connection().await?).await
    });
    copied.map_err(|failure| match failure {
        Failure::Source(cause) => Error::new(
            Code::Store,
            format_args!("the store {} cannot be read ({cause}), and nothing was copied", from.display()),
        ),
        Failure::Target(fault) => fault.at(&settings.name),
        Failure::Refused(why) => Error::new(Code::Store, format_args!("the store {} {why}", settings.name)),
    })
}

async fn fill(source: &Connection, target: &mut tokio_postgres::Client) -> Result<Copied, Failure> {
    let target = target.transaction().await?;
    target.batch_execute(BEGIN).await?;
    let obstacles = target.query_one(OBSTACLES, &[]).await?;
    match (obstacles.try_get(0)?, obstacles.try_get(1)?) {
        (true, _) => return Err(Failure::Refused("is not empty: copy into a new database")),
        (_, true) => return Err(Failure::Refused("is in use: stop its nodes first")),
        _ => target.batch_execute(CLEAR).await?,
    }
    for (table, columns, query, convert) in TABLES {
        copy_table(source, query, *convert, &target, table, columns).await?;
    }
    target.batch_execute(DERIVE).await?;
    let totals = target.query_one(TOTALS, &[]).await?;
    let copied = Copied { instances: count(&totals, 0)?, runs: count(&totals, 1)?, collections: count(&totals, 2)? };
    target.commit().await?;
    Ok(copied)
}

async fn copy_table(
    source: &Connection,
    query: &str,
    convert: Convert,
    target: &Transaction<'_>,
    table: &str,
    columns: &str,
) -> Result<(), Failure> {
    let shape = target.prepare(&format!("SELECT {columns} FROM {table}")).await?;
    let types: Vec<_> = shape.columns().iter().map(|column| column.type_().clone()).collect();
    let sink = target.copy_in(&format!("COPY {table} ({columns}) FROM STDIN (FORMAT binary)")).await?;
    let (mut writer, mut statement) = (pin!(BinaryCopyInWriter::new(sink, &types)), source.prepare(query)?);
    let mut rows = statement.query([])?;
    while let Some(row) = rows.next()? {
        if let Some(values) = convert(row, &types)? {
            writer.as_mut().write_raw(values.iter().map(|value| &**value as &dyn ToSql)).await?;
        }
    }
    writer.finish().await?;
    Ok(())
}

fn plain(row: &Row, types: &[Type]) -> Result<Option<Values>, Failure> {
    let mut values = Values::new();
    for (column, kind) in types.iter().enumerate() {
        values.push(match *kind {
            Type::INT2 => Box::new(row.get::<_, i16>(column)?),
            Type::INT4 => Box::new(row.get::<_, i32>(column)?),
            Type::INT8 => Box::new(row.get::<_, i64>(column)?),
            Type::FLOAT8 => Box::new(row.get::<_, f64>(column)?),
            Type::TEXT => Box::new(row.get::<_, Option<String>>(column)?),
            _ => Box::new(row.get_ref(column)?.as_bytes_or_null().map_err(rusqlite::Error::from)?.map(Vec::from)),
        });
    }
    Ok(Some(values))
}

fn snapshot(row: &Row, _: &[Type]) -> Result<Option<Values>, Failure> {
    let (instance, body): (i64, Vec<u8>) = row.try_into()?;
    Ok(Some(values![instance, integer(codec::unpack::<Snapshot>(&body)?.from), body]))
}

/// SQLite keeps a wait only in the row of the run that is waited for.
fn ask(row: &Row, _: &[Type]) -> Result<Option<Values>, Failure> {
    let (asked, body): (String, Vec<u8>) = row.try_into()?;
    let RunRow { info, parent: Some(by), asker: Some(asker), .. } = codec::unpack(&body)? else { return Ok(None) };
    let asker = format!("{}/{asker}", Address::from_qualified(&asked).map_err(Flaw::damaged)?.tenant());
    Ok(Some(values![bytes(&info.id), bytes(&by), asker, asked]))
}

impl From<rusqlite::Error> for Failure {
    fn from(cause: rusqlite::Error) -> Self {
        Self::Source(cause.to_string())
    }
}

impl From<Flaw> for Failure {
    fn from((Flaw::Damaged(cause) | Flaw::Unstorable(cause)): Flaw) -> Self {
        Self::Source(cause)
    }
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        Self::Target(fault)
    }
}

impl From<tokio_postgres::Error> for Failure {
    fn from(cause: tokio_postgres::Error) -> Self {
        Self::Target(cause.into())
    }
}
