//! The journal's questions, answered on a connection within one read transaction.

use std::collections::BinaryHeap;

use flowact_actors::{
    Address, Id, Timestamp,
    journal::{Entry, InstanceFilter, InstanceInfo, RunFilter, RunRow, Snapshot, Spent, Stored},
};
use rusqlite::{Connection, OptionalExtension, Params, Row};
use serde::de::DeserializeOwned;

use super::{
    class,
    codec::{self, integer},
    fault::{Fault, Outcome},
    sql,
};

/// An instance's row.
#[derive(Clone, Copy)]
pub struct Instance {
    pub id: i64,
    pub flow: i64,
    pub last_seq: i64,
}

pub fn instance(db: &Connection, address: &Address) -> Outcome<Option<Instance>> {
    let read = |row: &Row| Ok(Instance { id: row.get(0)?, flow: row.get(1)?, last_seq: row.get(2)? });
    Ok(db.prepare_cached(sql::INSTANCE)?.query_row([address.qualified()], read).optional()?)
}

pub fn load(db: &Connection, address: &Address) -> Outcome<Stored> {
    let Some(instance) = instance(db, address)? else { return Ok(Stored::default()) };
    let snapshot: Option<Snapshot> = record(db, sql::SNAPSHOT, [instance.id])?;
    let after = snapshot.as_ref().map_or(0, |snapshot| snapshot.from.saturating_sub(1));
    let mut unfinished = integers(db, sql::UNFINISHED, (instance.id, class::FIRST_ENDED))?;
    unfinished.sort_unstable();
    Ok(Stored {
        snapshot,
        card: super::format::or_none(db, || record(db, sql::CARD, [instance.id]))?,
        entries: entries_of(db, instance, after, usize::MAX)?,
        unfinished: runs_at(db, unfinished, run_in)?,
    })
}

pub fn entries(db: &Connection, address: &Address, after: u64, limit: usize) -> Outcome<Vec<Entry>> {
    instance(db, address)?.map_or(Ok(Vec::new()), |instance| entries_of(db, instance, after, limit))
}

fn entries_of(db: &Connection, instance: Instance, after: u64, limit: usize) -> Outcome<Vec<Entry>> {
    let mut statement = db.prepare_cached(sql::ENTRIES)?;
    let mut rows = statement.query((instance.id, integer(after)))?;
    let mut page = Vec::new();
    while page.len() < limit
        && let Some(row) = rows.next()?
    {
        let entries = codec::unpack_all::<Entry>(body(row, 0)?)?;
        page.extend(entries.into_iter().filter(|entry| entry.seq > after).take(limit - page.len()));
    }
    let expected = instance.last_seq.saturating_sub(integer(after)).clamp(0, integer(limit));
    let complete = integer(page.len()) == expected && page.iter().zip(1..).all(|(entry, nth)| entry.seq - after == nth);
    if complete { Ok(page) } else { Err(Fault::damaged("entries of an instance are missing")) }
}

pub fn run(db: &Connection, id: Id) -> Outcome<Option<RunRow>> {
    db.prepare_cached(sql::RUN)?.query([id.as_bytes()])?.next()?.map(run_in).transpose()
}

fn runs_at(db: &Connection, positions: Vec<i64>, read: fn(&Row) -> Outcome<RunRow>) -> Outcome<Vec<RunRow>> {
    let mut statement = db.prepare_cached(sql::RUN_AT)?;
    let run_at =
        |position| read(statement.query([position])?.next()?.ok_or_else(|| Fault::damaged("a run is missing"))?);
    positions.into_iter().map(run_at).collect()
}

fn run_in(row: &Row) -> Outcome<RunRow> {
    let mut run: RunRow = codec::unpack(body(row, 2)?)?;
    (run.info.position, run.info.address) = (count(row, 0)?, address(row, 1)?);
    Ok(run)
}

fn listed_run_in(row: &Row) -> Outcome<RunRow> {
    run_in(row).or_else(|_| Ok(RunRow::damaged(row.get::<_, [u8; 16]>(3)?.into(), address(row, 1)?, count(row, 0)?)))
}

pub fn runs(db: &Connection, filter: &RunFilter) -> Outcome<Vec<RunRow>> {
    let ([forwards, backwards], owners) = ranges(db, filter)?;
    // A rank is a position, negated if the listing is reversed, so that the page is always the lowest ranks.
    let (query, sign, start) = if filter.newest_first { (backwards, -1, i64::MAX) } else { (forwards, 1, 0) };
    let (mut statement, start) = (db.prepare_cached(query)?, filter.after.map_or(start, integer));
    let mut ranks = BinaryHeap::new();
    for class in class::selected_by(filter) {
        for owner in &owners {
            for position in statement.query_map((owner, class, start), |row| row.get::<_, i64>(0))? {
                let rank = position?.saturating_mul(sign);
                ranks.push(rank);
                if ranks.len() > filter.limit && ranks.pop() == Some(rank) {
                    break;
                }
            }
        }
    }
    runs_at(db, ranks.into_sorted_vec().into_iter().map(|rank| rank * sign).collect(), listed_run_in)
}

/// The queries, one for each direction, on the narrowest index that fits the filter, and the keys to look up in it.
fn ranges(db: &Connection, filter: &RunFilter) -> Outcome<([&'static str; 2], Vec<i64>)> {
    let (tenant, flow) = (filter.tenant.as_deref(), filter.flow.as_deref());
    if let Some(address) = &filter.instance {
        let fits = tenant.is_none_or(|name| name == address.tenant()) && flow.is_none_or(|name| name == address.flow());
        let id = instance(db, address)?.filter(|_| fits).map(|instance| instance.id);
        return Ok(([sql::INSTANCE_AFTER, sql::INSTANCE_BEFORE], Vec::from_iter(id)));
    }
    let flows = match (tenant, flow) {
        (None, None) => return Ok(([sql::ALL_AFTER, sql::ALL_BEFORE], vec![0])),
        (Some(tenant), None) => integers(db, sql::FLOWS_OF_TENANT, [tenant])?,
        (None, Some(flow)) => integers(db, sql::FLOWS_NAMED, [flow])?,
        (Some(tenant), Some(flow)) => integers(db, sql::FLOW, [tenant, flow])?,
    };
    Ok(([sql::FLOW_AFTER, sql::FLOW_BEFORE], flows))
}

pub fn instances(db: &Connection, filter: &InstanceFilter) -> Outcome<Vec<InstanceInfo>> {
    let mut ranges = match (filter.tenant.as_deref(), filter.flow.as_deref()) {
        (Some(name), _) | (_, Some(name)) if name.contains('/') => Vec::new(),
        (Some(tenant), None) => vec![sql::addresses_under(&[tenant])],
        (Some(tenant), Some(flow)) => vec![sql::addresses_under(&[tenant, flow])],
        (None, Some(flow)) => {
            let range = |row: &Row| Ok(sql::addresses_under(&[&row.get::<_, String>(1)?, flow]));
            db.prepare_cached(sql::FLOWS_NAMED)?.query_map([flow], range)?.collect::<Result<_, _>>()?
        }
        // No tenant's name is this long, so every address sorts below it.
        (None, None) => vec![(String::new(), char::MAX.to_string().repeat(256))],
    };
    ranges.sort_unstable();
    let after = filter.after.as_ref().map_or("", Address::qualified);
    let before = filter.updated_before.map_or(i64::MAX, |time| integer(time.millis()));
    let (mut statement, mut page) = (db.prepare_cached(sql::INSTANCES)?, Vec::new());
    for (low, high) in &ranges {
        let mut rows = statement.query((after.max(low), high, before))?;
        while page.len() < filter.limit
            && let Some(row) = rows.next()?
        {
            page.push(instance_in(row)?);
        }
    }
    Ok(page)
}

pub fn instance_in(row: &Row) -> Outcome<InstanceInfo> {
    Ok(InstanceInfo::new(address(row, 0)?, Timestamp::from_millis(count(row, 1)?)))
}

pub fn any_cancelled(db: &Connection, ids: &[Id]) -> Outcome<bool> {
    let mut query = db.prepare_cached(sql::RUN_FROM_CLASS)?;
    ids.iter().try_fold(false, |any, id| Ok(any || query.exists((id.as_bytes(), class::CANCELLED))?))
}

pub fn pending(db: &Connection, id: Id) -> Outcome<u64> {
    Ok(db.prepare_cached(sql::PENDING)?.query_row([id.as_bytes()], |row| count(row, 0))?)
}

pub fn spent(db: &Connection, meter: Id) -> Outcome<Spent> {
    let mut total = Spent::default();
    let read = |row: &Row| Ok(Spent { model_calls: count(row, 0)?, tokens: count(row, 1)? });
    for charge in db.prepare_cached(sql::CHARGES)?.query_map([meter.as_bytes()], read)? {
        total += charge?;
    }
    Ok(total)
}

/// The record in the one body that `query` selects, if it finds any.
pub fn record<T: DeserializeOwned>(db: &Connection, query: &str, key: impl Params) -> Outcome<Option<T>> {
    db.prepare_cached(query)?.query(key)?.next()?.map(|row| Ok(codec::unpack(body(row, 0)?)?)).transpose()
}

pub fn integers(db: &Connection, query: &str, key: impl Params) -> Outcome<Vec<i64>> {
    Ok(db.prepare_cached(query)?.query_map(key, |row| row.get(0))?.collect::<Result<_, _>>()?)
}

pub fn body<'a>(row: &'a Row, column: usize) -> Outcome<&'a [u8]> {
    row.get_ref(column)?.as_blob().map_err(Fault::damaged)
}

fn address(row: &Row, column: usize) -> Outcome<Address> {
    Address::from_qualified(row.get_ref(column)?.as_str().map_err(Fault::damaged)?).map_err(Fault::damaged)
}

pub fn count(row: &Row, column: usize) -> rusqlite::Result<u64> {
    row.get(column).map(i64::unsigned_abs)
}
