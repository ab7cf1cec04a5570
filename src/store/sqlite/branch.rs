//! A copy of a tenant, made within the writer's transaction.

use std::sync::Arc;

use flowact_actors::journal::{Branch, Branched, Extent};
use parking_lot::Mutex;
use rusqlite::Connection;

use super::{codec::Packed, fault::Outcome, read, sql, write::execute};

pub struct Branching {
    branch: Branch,
    commits: Vec<Packed>,
    pub outcome: Arc<Mutex<Branched>>,
}

impl Branching {
    pub fn new(branch: Branch, outcome: Arc<Mutex<Branched>>) -> Outcome<Self> {
        let commits = branch.commits.iter().cloned().map(Packed::new).collect::<Result<_, _>>()?;
        Ok(Self { branch, commits, outcome })
    }

    pub fn apply(&self, db: &Connection, last_position: &mut i64) -> Outcome<()> {
        let Branch { from, to, .. } = &self.branch;
        let is_taken = extent(db, to)?.instances > 0 || !read::integers(db, sql::COLLECTIONS_OF, [to])?.is_empty();
        let obstacle = self.branch.obstacle(extent(db, from)?, is_taken);
        *self.outcome.lock() = obstacle.unwrap_or(Branched::Done);
        if obstacle.is_some() {
            return Ok(());
        }
        self.commits.iter().try_for_each(|commit| commit.apply(db, last_position))?;
        for original in read::integers(db, sql::COLLECTIONS_OF, [from])? {
            let copy = db.prepare_cached(sql::COPY_COLLECTION)?.insert((original, to))?;
            execute(db, sql::COPY_PASSAGES, [original, copy])?;
        }
        Ok(())
    }
}

fn extent(db: &Connection, tenant: &str) -> Outcome<Extent> {
    let sums = |row: &rusqlite::Row<'_>| <(i64, i64)>::try_from(row);
    let (instances, entries) = db.prepare_cached(sql::EXTENT)?.query_row(sql::addresses_under(&[tenant]), sums)?;
    Ok(Extent { instances: instances.unsigned_abs(), entries: entries.unsigned_abs() })
}
