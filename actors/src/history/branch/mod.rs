//! Copying a tenant at rest. The copy has each instance's state and unfinished runs, and none of the finished ones.

mod renaming;

use std::{collections::HashSet, sync::Arc};

use futures_util::{StreamExt, TryStreamExt, stream};

use crate::{
    Address, Code, Error, Id, InstanceFilter, InstanceInfo, Kernel, Result, StateTree, Timestamp,
    command::Command,
    frame,
    journal::{
        Ask, Branch, Branched, Card, Commit, Entry, Extent, Journal, LetterChange, Record, RunRow, StepStart, Stored,
        ledger::{Ledger, OpenRun},
    },
    limits::exceeded,
    post::delayed,
    runs::{PAGE, run_id},
    runtime::clock_letter,
    user::{lane_of_marks, mark},
};
use renaming::Renaming;

/// How many instances are read at a time.
const AT_ONCE: usize = 64;

/// What is copied of one instance.
struct Original {
    address: Address,
    updated_at: Timestamp,
    ledger: Ledger,
    /// The entries and the rows of its unfinished runs.
    entries: Vec<Entry>,
    rows: Vec<RunRow>,
    card: Option<Arc<Card>>,
}

impl Kernel {
    /// Copies the tenant's journals and letters, and returns the number of its instances.
    #[doc(hidden)]
    pub async fn branch_journals(&self, from: &str, to: &str) -> Result<usize> {
        let shared = self.shared();
        Address::within(to, "flow", "id")?;
        let originals = read_tenant(&*shared.journal, from, shared.limits.memory).await?;
        check_at_rest(from, &originals)?;
        let renaming =
            Renaming::new(to, originals.iter().flat_map(|it| it.entries.iter().map(|entry| (&it.address, entry))));
        let read = Extent {
            instances: originals.len() as u64,
            entries: originals.iter().map(|original| original.ledger.last_seq).sum(),
        };
        let mut commits = originals.into_iter().map(|original| original.copy(&renaming)).collect::<Result<Vec<_>>>()?;
        let Some(first) = commits.first_mut() else {
            return Err(Error::new(Code::NotFound, format_args!("{} has no instances", named(from))));
        };
        first.letters = self.copy_letters(from, &renaming).await?;

        let commits = Vec::from_iter(commits.into_iter().map(Arc::new));
        let branch = Branch { from: from.into(), to: to.into(), read, commits: commits.clone() };
        let why = match shared.journal.branch(branch).await? {
            Branched::Done => return Ok(self.take_up(&commits).await),
            Branched::NameTaken => format!("{} holds something already: choose a new name", named(to)),
            Branched::OriginalMoved => {
                format!("{} changed while it was read: branch it when it is at rest", named(from))
            }
        };
        Err(Error::new(Code::Conflict, why))
    }

    /// The tenant's delayed messages, the marks on what its users own, and where its virtual clock stands.
    async fn copy_letters(&self, from: &str, renaming: &Renaming<'_>) -> Result<Vec<LetterChange>> {
        let journal = &*self.shared().journal;
        let mut copies = Vec::from_iter(self.virtual_time(from).await?.map(|time| clock_letter(renaming.tenant, time)));
        let envelopes = delayed::of_tenant(journal, from).chain(journal.lane(lane_of_marks(from)));
        let mut letters = envelopes.map_ok(|envelope| journal.letter(envelope.slot)).try_buffered(AT_ONCE).boxed();
        while let Some(letter) = letters.try_next().await? {
            copies.extend(match letter {
                Some(owned) if owned.envelope.sender.is_none() => {
                    Some(mark(renaming.tenant, owned.envelope.seq, owned.body)?)
                }
                delayed => delayed.map(|delayed| renaming.delayed(delayed)).transpose()?,
            });
        }
        Ok(copies.into_iter().map(LetterChange::Put).collect())
    }

    /// Does for the new instances what a start of the runtime would. Returns their number.
    async fn take_up(&self, commits: &[Arc<Commit>]) -> usize {
        let shared = self.shared();
        for row in commits.iter().flat_map(|commit| &commit.runs) {
            if let (Some(asker), Some(by)) = (row.asker_address(), row.parent) {
                // The original's asks had no cycle. Without this one, a later deadlock would only go unreported.
                let _ = shared
                    .coordinator
                    .begin_ask(Ask { asker, by, asked: row.info.address.clone(), run: row.info.id })
                    .await;
            }
        }
        for commit in commits.iter().filter(|_| shared.post.has_started()) {
            shared.post.committed(commit);
            if commit.runs.iter().any(RunRow::needs_waking) {
                shared.coordinator.post(&commit.address, Command::Wake);
            }
        }
        commits.len()
    }
}

fn named(tenant: &str) -> String {
    if tenant.is_empty() { "the default tenant".into() } else { format!("the tenant `{tenant}`") }
}

async fn read_tenant(journal: &dyn Journal, tenant: &str, most_bytes: usize) -> Result<Vec<Original>> {
    let mut filter = InstanceFilter { tenant: Some(tenant.into()), limit: 8 * PAGE, ..InstanceFilter::default() };
    let (mut originals, mut bytes) = (Vec::new(), 0);
    loop {
        let page = journal.instances(&filter).await?;
        let Some(last) = page.last() else { return Ok(originals) };
        filter.after = Some(last.address.clone());
        let mut read = stream::iter(page).map(|instance| Original::read(journal, instance)).buffered(AT_ONCE);
        while let Some(original) = read.try_next().await? {
            bytes += bytes_of(&original.ledger.state);
            if bytes > most_bytes {
                return Err(exceeded(format_args!(
                    "{} has more state than `memory` allows ({most_bytes})",
                    named(tenant)
                )));
            }
            originals.push(original);
        }
    }
}

fn bytes_of(state: &StateTree) -> usize {
    state.fields.footprint() + state.children.values().map(bytes_of).sum::<usize>()
}

/// A step that is under way would be taken a second time in the branch.
fn check_at_rest(tenant: &str, originals: &[Original]) -> Result<()> {
    let unfinished: HashSet<_> = originals.iter().flat_map(|it| &it.ledger.open).map(|run| run.id).collect();
    for Original { address, ledger, .. } in originals {
        if let Some(run) = ledger.open.iter().find(|run| is_at_work(address, run, &unfinished)) {
            let (tenant, advice) = (named(tenant), "wait for it, or if it was cut off, resume or cancel it");
            let why = format_args!("{tenant} is not at rest, as run {} of {address} is at work: {advice}", run.id);
            return Err(Error::new(Code::Conflict, why));
        }
    }
    Ok(())
}

fn is_at_work(address: &Address, run: &OpenRun, unfinished: &HashSet<Id>) -> bool {
    let steps = &run.recording.steps;
    let has_ended = |key: &str| steps.get(key).is_some_and(|step| step.outcome.is_some());
    let mut open = steps.iter().filter(|(key, _)| !frame::with_enclosing_steps(key).any(has_ended));
    open.any(|(key, recorded)| match &recorded.step {
        Some(StepStart::Send { to, wait: true, attempt, .. }) => {
            let mut asked = to.iter().filter_map(|to| address.resolve(to).ok());
            !asked.all(|to| unfinished.contains(&run_id(run.id, key, *attempt, &to)))
        }
        Some(StepStart::Effect { .. } | StepStart::Errand { .. } | StepStart::Send { .. }) => true,
        _ => false,
    })
}

impl Original {
    async fn read(journal: &dyn Journal, InstanceInfo { address, updated_at, .. }: InstanceInfo) -> Result<Self> {
        let Stored { snapshot, entries, unfinished: rows, card } = journal.load(&address).await?;
        let unfinished: HashSet<_> = rows.iter().map(|row| row.info.id).collect();
        let own = entries.iter().filter(|entry| unfinished.contains(&entry.run)).cloned().collect();
        let ledger = Ledger::fold(snapshot, entries).map_err(|damage| damage.context(&address))?;
        Ok(Self { address, updated_at, ledger, entries: own, rows, card })
    }

    fn copy(self, renaming: &Renaming<'_>) -> Result<Commit> {
        let Self { address, updated_at, ledger: Ledger { state, signals, open, .. }, entries, rows, card } = self;
        let (mut commit, now) = (Commit::new(renaming.address(&address)?), Timestamp::now().max(updated_at));
        let mut add =
            |at, run, record| commit.entries.push(Entry { seq: commit.entries.len() as u64 + 1, at, run, record });
        let first = open.front().filter(|run| run.began);
        add(
            now,
            first.filter(|run| run.forked).map_or_else(Id::fresh, |run| renaming.run(run.id)),
            Record::Seeded { state },
        );
        for signal in signals {
            add(signal.at, signal.id, Record::Signalled { name: signal.name, fields: signal.fields });
        }
        let mut old_seqs = Vec::new();
        for entry in entries {
            if let Some(record) = renaming.record(entry.record)? {
                old_seqs.push(entry.seq);
                add(entry.at, renaming.run(entry.run), record);
            }
        }
        if let Some(run) = first {
            // Its flows must see the time and the random numbers that they saw before.
            let (seed, began, from) = (run.seed(), run.turn_at, run.forked_from.clone());
            add(now, renaming.run(run.id), Record::Forked { seed, began, ended: Default::default(), from });
        }
        let before_runs = commit.entries.len() - old_seqs.len() - usize::from(first.is_some());
        let new_seq = |old: u64| match old_seqs.partition_point(|seq| *seq <= old) {
            0 => 0,
            place => (before_runs + place) as u64,
        };
        for row in rows {
            commit.runs.push(RunRow { first: new_seq(row.first), last: new_seq(row.last), ..renaming.row(row)? });
        }
        commit.card = card.map(|card| Arc::new(Card { rewinds: Vec::new(), ..Card::clone(&card) }));
        Ok(commit)
    }
}
