//! The journal's questions. Each is one statement, and so is answered from one moment's contents.

use flowact_actors::{
    Address, Timestamp,
    journal::{Entry, InstanceFilter, InstanceInfo, RunFilter, RunRow, Stored},
};
use tokio_postgres::Row;

use super::{
    column::{self, count},
    fault::{Fault, Outcome},
    pool::{Values, values},
};
use crate::store::{
    class,
    codec::{self, ENTRIES_PER_ROW, integer},
};

/// Rows of several parts: the instance with its snapshot, its entries, its unfinished runs, and `more`.
macro_rules! load {
    ($more:literal) => {
        concat!(
            "SELECT part.* FROM instances i LEFT JOIN snapshots s ON s.instance = i.id, LATERAL (
                SELECT i.last_seq, i.address, s.body, 0
                UNION ALL SELECT last_seq, NULL, body, 1 FROM entries
                    WHERE instance = i.id AND last_seq >= coalesce(s.first_needed, 0)
                UNION ALL SELECT position, i.address, body, 2 FROM runs WHERE instance = i.id AND class < 64 ",
            $more,
            ") part WHERE i.address = $1"
        )
    };
}

pub const LOAD: &str = load!("UNION ALL SELECT 0, NULL, body, 3 FROM cards WHERE instance = i.id");
/// For a reader of a store that no writer has upgraded.
pub const LOAD_FORMAT_1: &str = load!("");
pub const ENTRIES: &str = "
    SELECT i.last_seq, NULL, e.body FROM instances i LEFT JOIN entries e
        ON e.instance = i.id AND e.last_seq > $2 AND e.last_seq < $3
    WHERE i.address = $1 ORDER BY e.last_seq";
pub const ROWS: &str = "
    SELECT position, (SELECT address FROM instances WHERE id = instance), body, id FROM runs WHERE id = ANY ($1)";
pub const RUNS_FROM_CLASS: &str = "SELECT 1 FROM runs WHERE id = ANY($1) AND class >= $2 LIMIT 1";
pub const PENDING: &str =
    "SELECT (SELECT count(*) FROM runs WHERE parent = $1) + (SELECT count(*) FROM runs WHERE root = $1)";
pub const SOURCE: &str = "SELECT body FROM sources WHERE hash = $1";
pub const CACHED: &str = "SELECT body FROM cache WHERE key = $1";
pub const SPENT: &str = "SELECT model_calls, least(tokens, 9223372036854775807)::bigint FROM meters WHERE id = $1";

/// A page as the merge of one index range for each owner and class, forwards and backwards.
macro_rules! runs {
    ($owners:literal, $range:literal) => {
        [runs!($owners, $range, ">", "ASC"), runs!($owners, $range, "<", "DESC")]
    };
    ($owners:literal, $range:literal, $beyond:literal, $order:literal) => {
        concat!(
            "SELECT position, (SELECT address FROM instances WHERE id = instance), body, run FROM (SELECT r.* FROM (",
            concat!(
                $owners,
                ") o, unnest($1::smallint[]) c, LATERAL (SELECT position, instance, body, id AS run FROM runs WHERE "
            ),
            concat!($range, " AND class = c AND position ", $beyond, " $2 ORDER BY position ", $order, " LIMIT $3) r "),
            concat!("ORDER BY position ", $order, " LIMIT $3) page ORDER BY position ", $order),
        )
    };
}

const ALL_RUNS: [&str; 2] = runs!("SELECT", "instance > 0");
const INSTANCE_RUNS: [&str; 2] = runs!("SELECT id FROM instances WHERE address = $4", "instance = o.id");
const TENANT_RUNS: [&str; 2] = runs!("SELECT id FROM flows WHERE tenant = $4", "flow = o.id AND flow > 0");
const NAMED_RUNS: [&str; 2] = runs!("SELECT id FROM flows WHERE name = $4", "flow = o.id AND flow > 0");
const FLOW_RUNS: [&str; 2] = runs!("SELECT id FROM flows WHERE tenant = $4 AND name = $5", "flow = o.id AND flow > 0");

/// `0` is the character after `/`, so a prefix's range holds the addresses that go on from it with a `/`.
macro_rules! instances {
    ($prefixes:literal) => {
        concat!(
            "SELECT i.* FROM (",
            $prefixes,
            ") p(prefix), LATERAL (
                SELECT address, updated_at FROM instances
                WHERE address > greatest($1::text, prefix || '/' COLLATE \"C\") AND address < prefix || '0'
                    AND updated_at < $2 AND last_seq > 0 ORDER BY address LIMIT $3
            ) i ORDER BY address LIMIT $3"
        )
    };
}

const ALL_INSTANCES: &str = "SELECT address, updated_at FROM instances
                             WHERE address > $1 AND updated_at < $2 AND last_seq > 0 ORDER BY address LIMIT $3";
const INSTANCES_UNDER: &str = instances!("SELECT $4::text");
const NAMED_INSTANCES: &str = instances!("SELECT tenant || '/' || name FROM flows WHERE name = $4");

/// Whether any address could have these parts. PostgreSQL would refuse some that none can have.
fn are_names(parts: [Option<&str>; 2]) -> bool {
    !parts.into_iter().flatten().any(|name| name.contains(['/', '\0']))
}

/// `None` if nothing can match.
pub fn runs_query(filter: &RunFilter) -> Option<(&'static str, Values)> {
    let (tenant, flow) = (filter.tenant.as_deref(), filter.flow.as_deref());
    let (queries, keys) = match (&filter.instance, tenant, flow) {
        (Some(at), ..) if tenant.is_some_and(|name| name != at.tenant()) => return None,
        (Some(at), ..) if flow.is_some_and(|name| name != at.flow()) => return None,
        (Some(at), ..) => (INSTANCE_RUNS, vec![at.qualified()]),
        (None, None, None) => (ALL_RUNS, vec![]),
        (None, Some(tenant), None) => (TENANT_RUNS, vec![tenant]),
        (None, None, Some(flow)) => (NAMED_RUNS, vec![flow]),
        (None, Some(tenant), Some(flow)) => (FLOW_RUNS, vec![tenant, flow]),
    };
    let classes: Vec<_> = class::selected_by(filter).into_iter().map(i16::from).collect();
    let start = filter.after.map_or(if filter.newest_first { i64::MAX } else { 0 }, integer);
    let mut values = values![classes, start, integer(filter.limit)];
    values.extend(keys.into_iter().flat_map(|key| values![key.to_owned()]));
    are_names([tenant, flow]).then_some((queries[usize::from(filter.newest_first)], values))
}

/// `None` if nothing can match.
pub fn instances_query(filter: &InstanceFilter) -> Option<(&'static str, Values)> {
    let (tenant, flow) = (filter.tenant.as_deref(), filter.flow.as_deref());
    let (query, key) = match (tenant, flow) {
        (None, None) => (ALL_INSTANCES, None),
        (Some(tenant), None) => (INSTANCES_UNDER, Some(tenant.to_owned())),
        (Some(tenant), Some(flow)) => (INSTANCES_UNDER, Some(format!("{tenant}/{flow}"))),
        (None, Some(flow)) => (NAMED_INSTANCES, Some(flow.to_owned())),
    };
    let after = filter.after.as_ref().map_or("", Address::qualified).to_owned();
    let before = filter.updated_before.map_or(i64::MAX, |time| integer(time.millis()));
    let mut values = values![after, before, integer(filter.limit)];
    values.extend(key.into_iter().flat_map(|key| values![key]));
    are_names([tenant, flow]).then_some((query, values))
}

/// The bound below which lie the rows that hold a page of entries.
pub fn end_of_page(after: u64, limit: usize) -> i64 {
    integer(after).saturating_add(integer(limit)).saturating_add(integer(ENTRIES_PER_ROW))
}

pub fn stored(rows: &[Row]) -> Outcome<Stored> {
    let place = |row| Ok(((Row::try_get::<_, i32>(row, 3)?, count(row, 0)?), row));
    let mut placed = rows.iter().map(place).collect::<Outcome<Vec<_>>>()?;
    // Sorting here spares the server a copy of all the bodies.
    placed.sort_unstable_by_key(|(place, _)| *place);
    let part = |wanted| placed.iter().filter(move |((part, _), _)| *part == wanted).map(|(_, row)| *row);
    let Some(instance) = part(0).next() else { return Ok(Stored::default()) };
    let mut stored = Stored { unfinished: part(2).map(run).collect::<Outcome<_>>()?, ..Stored::default() };
    stored.snapshot = instance.try_get::<_, Option<&[u8]>>(2)?.map(codec::unpack).transpose()?;
    stored.card = part(3).next().map(|card| column::record(card, 2)).transpose()?;
    let after = stored.snapshot.as_ref().map_or(0, |snapshot| snapshot.from.saturating_sub(1));
    stored.entries = entries(part(1), count(instance, 0)?, after, usize::MAX)?;
    Ok(stored)
}

pub fn entries<'a>(
    rows: impl IntoIterator<Item = &'a Row>,
    last: u64,
    after: u64,
    limit: usize,
) -> Outcome<Vec<Entry>> {
    let mut page = Vec::new();
    for row in rows {
        let entries = row.try_get::<_, Option<&[u8]>>(2)?.map(codec::unpack_all::<Entry>).transpose()?;
        page.extend(entries.into_iter().flatten().filter(|entry| entry.seq > after).take(limit - page.len()));
    }
    let expected = last.saturating_sub(after).min(limit as u64);
    let complete = page.len() as u64 == expected && page.iter().zip(1..).all(|(entry, nth)| entry.seq - after == nth);
    if complete { Ok(page) } else { Err(Fault::damaged("entries of an instance are missing")) }
}

pub fn run(row: &Row) -> Outcome<RunRow> {
    let mut run: RunRow = column::record(row, 2)?;
    (run.info.position, run.info.address) = (count(row, 0)?, column::address(row, 1)?);
    Ok(run)
}

pub fn listed_run(row: &Row) -> Outcome<RunRow> {
    run(row).or_else(|_| Ok(RunRow::damaged(column::id(row, 3)?, column::address(row, 1)?, count(row, 0)?)))
}

pub fn instance(row: &Row) -> Outcome<InstanceInfo> {
    Ok(InstanceInfo::new(column::address(row, 0)?, Timestamp::from_millis(count(row, 1)?)))
}
