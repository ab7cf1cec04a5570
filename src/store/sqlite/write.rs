//! A change to the store: packed on its sender's thread, then applied within the writer's transaction.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use flowact_actors::{Address, Status, journal::Commit};
use rusqlite::{Connection, Params};

use super::{
    accounts,
    branch::Branching,
    class,
    codec::{ENTRIES_PER_ROW, Packed, integer},
    collections::Edit,
    fault::{Fault, Outcome},
    letters,
    read::{self, Instance},
    sql,
};
use crate::store::{accounts::Query, letters::ChangeRow};

pub enum Change {
    Commit(Packed),
    Branch(Branching),
    Erase(Address),
    Collection(Edit),
    /// The flag is set to whether its condition held.
    Letter(ChangeRow, Arc<AtomicBool>),
    /// Likewise.
    Draw(Query, Arc<AtomicBool>),
    /// A tenant and a user.
    ForgetUser([String; 2]),
}

impl Change {
    pub fn commit(commit: Arc<Commit>) -> Outcome<Self> {
        Ok(Self::Commit(Packed::new(commit)?))
    }

    /// After a failure the transaction may hold part of the change, and must be rolled back.
    pub fn apply(&self, db: &Connection, last_position: &mut i64) -> Outcome<()> {
        match self {
            Self::Commit(packed) => packed.apply(db, last_position),
            Self::Branch(branching) => branching.apply(db, last_position),
            Self::Erase(address) => erase(db, address),
            Self::Collection(edit) => edit.apply(db),
            Self::Letter(row, held) => letters::change(db, row).map(|changed| held.store(changed, Relaxed)),
            Self::Draw(query, held) => {
                accounts::rows(db, query, |_| Ok(())).map(|rows| held.store(!rows.is_empty(), Relaxed))
            }
            Self::ForgetUser([tenant, user]) => {
                [sql::DISOWN_SUMS, sql::ERASE_SUMS].into_iter().try_for_each(|step| execute(db, step, [tenant, user]))
            }
        }
    }

    /// Whether it is part of making room: an erasure, or the cancel that comes before one.
    pub fn may_use_reserve(&self) -> bool {
        let cancels = |commit: &Commit| commit.runs.iter().any(|row| row.info.status == Status::Cancelled);
        self.erases() || matches!(self, Self::Commit(packed) if cancels(&packed.commit))
    }

    /// Whether it may remove text, which must then leave the log too.
    pub fn erases(&self) -> bool {
        match self {
            Self::Commit(packed) => packed.commit.expired.is_some(),
            Self::Branch(_) | Self::Letter(..) | Self::Draw(..) => false,
            Self::Erase(_) | Self::ForgetUser(_) => true,
            Self::Collection(edit) => edit.erases(),
        }
    }
}

impl Packed {
    pub(super) fn apply(&self, db: &Connection, last_position: &mut i64) -> Outcome<()> {
        let commit = &*self.commit;
        let instance = read::instance(db, &commit.address)?.map_or_else(|| add_instance(db, &commit.address), Ok)?;
        self.append_entries(db, instance)?;
        for (row, body) in commit.runs.iter().zip(&self.runs) {
            *last_position += 1;
            let (id, [parent, root]) =
                (row.info.id.as_bytes(), class::pending_for(row).map(|id| id.map(|id| *id.as_bytes())));
            let columns = (*last_position, id, instance.id, instance.flow, class::of(row)?, parent, root, body);
            execute(db, sql::PUT_RUN, columns)?;
        }
        for (source, body) in commit.sources.iter().zip(&self.sources) {
            execute(db, sql::ADD_SOURCE, (source.hash.as_bytes(), body))?;
        }
        for (meter, spent) in &commit.charges {
            execute(
                db,
                sql::CHARGE,
                (meter.as_bytes(), instance.id, integer(spent.model_calls), integer(spent.tokens)),
            )?;
        }
        for ((key, _), body) in commit.cached.iter().zip(&self.cached) {
            execute(db, sql::PUT_CACHED, (key.as_bytes(), instance.id, body))?;
        }
        accounts::keep(db, instance.id, self)?;
        self.letters.iter().try_for_each(|row| letters::change(db, row).map(drop))?;
        if let Some(expired) = &commit.expired {
            execute(db, sql::EXPIRE_ENTRIES, (instance.id, integer(expired.entries_before)))?;
            expired.runs.iter().try_for_each(|run| execute(db, sql::EXPIRE_RUN, [run.as_bytes()]))?;
        }
        self.snapshot.iter().try_for_each(|body| execute(db, sql::PUT_SNAPSHOT, (instance.id, body)))
    }

    fn append_entries(&self, db: &Connection, instance: Instance) -> Outcome<()> {
        let Commit { address, entries, .. } = &*self.commit;
        let Some(newest) = entries.last() else { return Ok(()) };
        if let Some((entry, last)) =
            entries.iter().zip(instance.last_seq..).find(|(entry, last)| integer(entry.seq) - 1 != *last)
        {
            return Err(Fault::OutOfSequence { address: address.clone(), last, next: entry.seq });
        }
        let mut last_seq = instance.last_seq;
        for (entries, body) in entries.chunks(ENTRIES_PER_ROW).zip(&self.entries) {
            last_seq += integer(entries.len());
            execute(db, sql::ADD_ENTRIES, (instance.id, last_seq, body))?;
        }
        execute(db, sql::ADVANCE_INSTANCE, (instance.id, last_seq, integer(newest.at.millis())))
    }
}

fn add_instance(db: &Connection, address: &Address) -> Outcome<Instance> {
    let names = [address.tenant(), address.flow()];
    let flow = match read::integers(db, sql::FLOW, names)?.pop() {
        Some(flow) => flow,
        None => db.prepare_cached(sql::ADD_FLOW)?.insert(names)?,
    };
    let id = db.prepare_cached(sql::ADD_INSTANCE)?.insert((address.qualified(), flow))?;
    Ok(Instance { id, flow, last_seq: 0 })
}

fn erase(db: &Connection, address: &Address) -> Outcome<()> {
    use sql::{
        ERASE_CACHED, ERASE_CARD, ERASE_CHARGES, ERASE_ENTRIES, ERASE_INSTANCE, ERASE_RUNS, ERASE_SNAPSHOT, ERASE_TAGS,
    };

    letters::erase(db, address)?;
    let Some(instance) = read::instance(db, address)? else { return Ok(()) };
    for statement in
        [ERASE_ENTRIES, ERASE_RUNS, ERASE_SNAPSHOT, ERASE_CHARGES, ERASE_CACHED, ERASE_CARD, ERASE_TAGS, ERASE_INSTANCE]
    {
        execute(db, statement, [instance.id])?;
    }
    let (low, high) = sql::addresses_under(&[address.tenant(), address.flow()]);
    execute(db, sql::ERASE_UNUSED_FLOW, (instance.flow, low, high))
}

pub fn execute(db: &Connection, statement: &str, values: impl Params) -> Outcome<()> {
    db.prepare_cached(statement)?.execute(values)?;
    Ok(())
}
