//! A copy of a tenant, made in one transaction that sees the original at one moment.

use deadpool_postgres::Transaction;
use flowact_actors::journal::{Branch, Branched, Extent, RunRow};
use tokio_postgres::IsolationLevel;

use super::{
    column::count,
    commit::{self, Way},
    fault::{Fault, Outcome},
    pool::Pool,
};
use crate::store::codec::Packed;

const COMMITS_AT_ONCE: usize = 512;

/// `0` is the character after `/`.
const EXTENT: &str = "SELECT count(*), coalesce(sum(last_seq), 0)::bigint FROM instances
                      WHERE address > $1::text || '/' AND address < $1::text || '0' AND last_seq > 0";
const HAS_COLLECTIONS: &str = "SELECT FROM collections WHERE sha256(tenant) = sha256($1) LIMIT 1";
const COPY_COLLECTIONS: &str = "
    WITH copies AS (
        INSERT INTO collections (tenant, name, model, dimension, passages, removals, last_position)
        SELECT $2, name, model, dimension, passages, removals, last_position
        FROM collections WHERE sha256(tenant) = sha256($1) RETURNING id, name
    )
    INSERT INTO passages (collection, position, source, digest, vector, body)
    SELECT copies.id, position, source, digest, vector, body FROM copies
    JOIN collections c ON sha256(c.tenant) = sha256($1) AND sha256(c.name) = sha256(copies.name)
    JOIN passages ON collection = c.id";
const MAKE_DUE: &str = "INSERT INTO leases (address, due) SELECT unnest($1::text[]), 0
                        ON CONFLICT (address) DO UPDATE SET due = 0";

/// Only on the store's thread.
pub async fn keep(pool: Pool, branch: Branch, commits: Vec<Packed>) -> Outcome<Branched> {
    let mut client = pool.connection().await?;
    let transaction = client.build_transaction().isolation_level(IsolationLevel::RepeatableRead).start().await?;
    let (from, to) = (branch.from.as_bytes(), branch.to.as_bytes());
    let is_taken = extent(&transaction, &branch.to).await?.instances > 0
        || transaction.query_opt(HAS_COLLECTIONS, &[&to]).await?.is_some();
    if let Some(obstacle) = branch.obstacle(extent(&transaction, &branch.from).await?, is_taken) {
        return Ok(obstacle);
    }
    for batch in commits.chunks(COMMITS_AT_ONCE) {
        match commit::keep(Way::Within(&transaction), batch, false).await?.into_iter().collect() {
            Err(Fault::Fenced(_) | Fault::OutOfSequence { .. }) => return Ok(Branched::NameTaken),
            kept => kept?,
        }
    }
    let due = branch.commits.iter().filter(|commit| commit.runs.iter().any(RunRow::needs_waking));
    transaction.execute(MAKE_DUE, &[&Vec::from_iter(due.map(|commit| commit.address.qualified()))]).await?;
    transaction.execute(COPY_COLLECTIONS, &[&from, &to]).await?;
    transaction.commit().await?;
    Ok(Branched::Done)
}

async fn extent(transaction: &Transaction<'_>, tenant: &str) -> Outcome<Extent> {
    let row = transaction.query_one(EXTENT, &[&tenant]).await?;
    Ok(Extent { instances: count(&row, 0)?, entries: count(&row, 1)? })
}
