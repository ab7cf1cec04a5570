//! Commits as the arrays that the function `keep_commits` takes.

use std::collections::HashMap;

use deadpool_postgres::Transaction;
use flowact_actors::{Id, journal::Commit};
use tokio_postgres::{Row, types::ToSql};

use super::{
    batch::Request,
    fault::{Fault, Outcome},
    pool::Pool,
};
use crate::store::{
    accounts::amounts,
    class,
    codec::{ENTRIES_PER_ROW, Flaw, Packed, integer},
};

/// With the rest of its batch, a commit must stay below the 1 GB that PostgreSQL takes in one message.
const MOST_BYTES: usize = 1_000_000_000;

macro_rules! keep_commits {
    () => {
        "keep_commits($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18, $19, $20, $21, $22,
                      $23, $24, $25, $26, $27, $28, $29)"
    };
}

macro_rules! keep_accounts {
    ($kept:expr) => {
        concat!(
            "SELECT keep_accounts(",
            $kept,
            ", $1, $4, $6, $30, $31, $32, $33, $34, $35, $36, $37, $38, $39, $40, $41, $42, $43, $44, $45, $46, $47, $48)"
        )
    };
}

/// Most batches need only some of the functions.
const KEEP: &str = concat!("SELECT ", keep_commits!());
const KEEP_WITH_ACCOUNTS: &str = keep_accounts!(keep_commits!());
const KEEP_ALL: &str = keep_accounts!(concat!(
    "keep_letters_and_expiries(",
    keep_commits!(),
    ", $1, $4, $6, $49, $50, $51, $52, $53, $54, $55, $56, $57, $58, $59, $60, $61, $62, $63, $64)"
));

/// Refuses what no state of the store would take.
pub fn check(packed: Packed) -> Outcome<Packed> {
    let Commit { address, entries, .. } = &*packed.commit;
    let lasts =
        entries.first().map(|first| first.seq.saturating_sub(1)).into_iter().chain(entries.iter().map(|e| e.seq));
    if let Some((entry, last)) = entries.iter().zip(lasts).find(|(entry, last)| entry.seq.checked_sub(1) != Some(*last))
    {
        return Err(Fault::OutOfSequence { address: address.clone(), last: integer(last), next: entry.seq });
    }
    if packed.bytes() > MOST_BYTES {
        return Err(Flaw::Unstorable("its commit is larger than 1 GB".into()).into());
    }
    Ok(packed)
}

/// Rows travel as one array for each column.
macro_rules! columns {
    ($($name:ident),+) => { $(let mut $name = Vec::new();)+ };
}

macro_rules! push {
    ($($column:ident: $value:expr),+) => {{ $($column.push($value);)+ }};
}

fn bytes(id: &Id) -> &[u8] {
    id.as_bytes()
}

impl Request for Packed {
    type Answer = ();

    async fn send(pool: &Pool, batch: &[Self], repeated: bool) -> Outcome<Vec<Outcome<()>>> {
        keep(Way::Alone(pool), batch, repeated).await
    }

    fn bytes(&self) -> usize {
        let bodies = [&self.entries, &self.runs, &self.sources, &self.cached].into_iter().flatten();
        bodies.chain(&self.snapshot).chain(self.letters.iter().map(|row| &row.body)).map(Vec::len).sum()
    }
}

/// How a batch reaches the database.
#[derive(Clone, Copy)]
pub enum Way<'a> {
    Alone(&'a Pool),
    Within(&'a Transaction<'a>),
}

impl Way<'_> {
    async fn query(self, statement: &str, values: &[&(dyn ToSql + Sync)]) -> Outcome<Vec<Row>> {
        match self {
            Self::Alone(pool) => pool.once(statement, values).await,
            Self::Within(transaction) => {
                Ok(transaction.query(&transaction.prepare_cached(statement).await?, values).await?)
            }
        }
    }
}

pub async fn keep(way: Way<'_>, batch: &[Packed], repeated: bool) -> Outcome<Vec<Outcome<()>>> {
    columns!(addresses, fences, first_seqs, last_seqs, times, repeats, entry_of, entry_seqs, entry_bodies);
    columns!(run_of, run_ids, classes, parents, roots, news, run_bodies, snapshot_of, firsts, snapshot_bodies);
    columns!(source_of, hashes, source_bodies, cached_of, keys, cached_bodies, charge_of, meters, calls, tokens);
    columns!(letter_of, verbs, slots, ids, lanes, dues, were_due, seqs, tries, senders, receivers, letter_bodies);
    columns!(expiry_of, expiry_seqs, expired_of, expired_runs);
    columns!(card_of, card_bodies, tag_of, tags, spent_of, people, days, flows, models, spent_calls);
    columns!(inputs, outputs, cached_tokens, costs, drawn_of, accounts, drawn_calls, drawn_tokens, drawn_costs);
    for (packed, n) in batch.iter().zip(1_i32..) {
        let commit = &*packed.commit;
        let [first, last] = [commit.entries.first(), commit.entries.last()].map(|e| e.map_or(0, |e| integer(e.seq)));
        let time = commit.entries.last().map_or(0, |entry| integer(entry.at.millis()));
        push!(addresses: commit.address.qualified(), fences: integer(commit.fence), repeats: repeated);
        push!(first_seqs: first, last_seqs: last, times: time);
        for (entries, body) in commit.entries.chunks(ENTRIES_PER_ROW).zip(&packed.entries) {
            push!(entry_of: n, entry_seqs: entries.last().map(|entry| integer(entry.seq)), entry_bodies: body);
        }
        // One statement cannot write a row twice, so a run's latest row takes the place of its first.
        let mut latest: HashMap<_, _> = commit.runs.iter().zip(&packed.runs).map(|run| (run.0.info.id, run)).collect();
        for (row, body) in commit.runs.iter().filter_map(|row| latest.remove(&row.info.id)) {
            let [parent, root] = class::pending_for(row).map(|id| id.map(|id| *id.as_bytes()));
            push!(run_of: n, run_ids: bytes(&row.info.id), classes: i16::from(class::of(row)?), run_bodies: body);
            push!(parents: parent.map(Vec::from), roots: root.map(Vec::from));
            push!(news: row.asker.is_some() && row.last > 0);
        }
        for (snapshot, body) in commit.snapshot.iter().zip(&packed.snapshot) {
            push!(snapshot_of: n, firsts: integer(snapshot.from), snapshot_bodies: body);
        }
        for (source, body) in commit.sources.iter().zip(&packed.sources) {
            push!(source_of: n, hashes: bytes(&source.hash), source_bodies: body);
        }
        for ((key, _), body) in commit.cached.iter().zip(&packed.cached) {
            push!(cached_of: n, keys: bytes(key), cached_bodies: body);
        }
        for (meter, spent) in &commit.charges {
            push!(charge_of: n, meters: bytes(meter));
            push!(calls: integer(spent.model_calls), tokens: integer(spent.tokens));
        }
        for (card, body) in commit.card.iter().zip(&packed.card) {
            push!(card_of: n, card_bodies: body);
            card.tags().for_each(|tag| push!(tag_of: n, tags: bytes(&tag).to_vec()));
        }
        for spending in &commit.spending {
            let [input, output, cached, cost] = amounts(spending.usage);
            push!(spent_of: n, people: &*spending.user, days: i64::from(spending.day), models: &*spending.model);
            push!(flows: commit.address.definition(), spent_calls: integer(spending.usage.model_calls));
            push!(inputs: input, outputs: output, cached_tokens: cached, costs: cost);
        }
        for (account, drawn) in &commit.drawn {
            push!(drawn_of: n, accounts: bytes(account), drawn_calls: integer(drawn.model_calls));
            push!(drawn_tokens: drawn.tokens as f64, drawn_costs: drawn.cost);
        }
        for row in &packed.letters {
            let ([sender, receiver], [id, lane]) =
                (row.parties(), [&row.id, &row.lane].map(|id| id.as_ref().map(bytes)));
            push!(letter_of: n, verbs: row.verb as i16, slots: bytes(&row.slot), ids: id, lanes: lane, dues: row.due);
            push!(were_due: row.was_due, seqs: row.seq, tries: row.attempts, senders: sender, receivers: receiver);
            push!(letter_bodies: &row.body);
        }
        if let Some(expired) = &commit.expired {
            push!(expiry_of: n, expiry_seqs: integer(expired.entries_before));
            expired.runs.iter().for_each(|run| push!(expired_of: n, expired_runs: bytes(run)));
        }
    }
    #[rustfmt::skip]
    let first: &[&(dyn ToSql + Sync)] = &[
        &addresses, &fences, &first_seqs, &last_seqs, &times, &repeats,
        &entry_of, &entry_seqs, &entry_bodies,
        &run_of, &run_ids, &classes, &parents, &roots, &news, &run_bodies,
        &snapshot_of, &firsts, &snapshot_bodies,
        &source_of, &hashes, &source_bodies,
        &cached_of, &keys, &cached_bodies,
        &charge_of, &meters, &calls, &tokens,
    ];
    #[rustfmt::skip]
    let second: &[&(dyn ToSql + Sync)] = &[
        &card_of, &card_bodies, &tag_of, &tags,
        &spent_of, &people, &days, &flows, &models, &spent_calls, &inputs, &outputs, &cached_tokens, &costs,
        &drawn_of, &accounts, &drawn_calls, &drawn_tokens, &drawn_costs,
    ];
    #[rustfmt::skip]
    let rest: &[&(dyn ToSql + Sync)] = &[
        &letter_of, &verbs, &slots, &ids, &lanes, &dues, &were_due, &seqs, &tries, &senders, &receivers,
        &letter_bodies, &expiry_of, &expiry_seqs, &expired_of, &expired_runs,
    ];
    let kept = match letter_of.is_empty() && expiry_of.is_empty() {
        true if card_of.is_empty() && spent_of.is_empty() && drawn_of.is_empty() => way.query(KEEP, first).await?,
        true => way.query(KEEP_WITH_ACCOUNTS, &[first, second].concat()).await?,
        false => way.query(KEEP_ALL, &[first, second, rest].concat()).await?,
    };
    let refusals: Vec<Option<i64>> = kept.first().ok_or(Fault::Closed)?.try_get(0)?;
    Ok(batch.iter().zip(refusals).map(|(packed, refusal)| verdict(&packed.commit, refusal)).collect())
}

fn verdict(Commit { address, entries, .. }: &Commit, refusal: Option<i64>) -> Outcome<()> {
    match refusal {
        None => Ok(()),
        Some(..0) => Err(Fault::Fenced(address.clone())),
        Some(last) => {
            Err(Fault::OutOfSequence { address: address.clone(), last, next: entries.first().map_or(0, |e| e.seq) })
        }
    }
}
