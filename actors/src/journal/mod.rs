//! The append-only record of each instance, and the trait that a store implements to keep it.
//!
//! This is the contract between the kernel and flowact's stores. It grows with the kernel, so programs use those stores
//! and do not implement it.

mod accounts;
mod branch;
mod directory;
mod entry;
pub(crate) mod ledger;
mod letter;
mod memory;
pub(crate) mod recording;

use std::sync::Arc;

use futures_util::future::{BoxFuture, try_join_all};
use serde::{Deserialize, Serialize};

pub use crate::budget::Spent;
use crate::{Address, Error, Id, Result, RunInfo, Signal, StateTree, Status, Timestamp, Value};
pub(crate) use accounts::Amendment;
pub use accounts::{Account, Accounts, Card, Drawn, Period, Spending, UsageBy, UsageFilter};
pub use branch::{Branch, Branched, Extent};
pub use directory::{Ask, Bound, Directory, Lease, NodeId};
pub(crate) use entry::Entrance;
pub use entry::{BEHAVIOUR, Conditions, Entry, Provenance, Record, StepStart, WhenBusy};
pub use letter::{Envelope, Letter, LetterChange, LetterFilter, Party};
pub use memory::MemoryJournal;

/// Keeps the journals of all instances. A read sees every commit that has returned.
pub trait Journal: Send + Sync + 'static {
    /// Keeps all of the commit or none of it, and returns once it would survive a power loss. An instance has one commit
    /// in flight at a time. Entries that do not follow on from the instance's last one are refused.
    fn commit(&self, commit: Arc<Commit>) -> BoxFuture<'_, Result<()>>;

    /// What is needed to rebuild an instance, read at one moment. All is empty for an unknown instance.
    fn load<'a>(&'a self, address: &'a Address) -> BoxFuture<'a, Result<Stored>>;

    /// The first `limit` entries whose `seq` is above `after`.
    fn entries<'a>(&'a self, address: &'a Address, after: u64, limit: usize) -> BoxFuture<'a, Result<Vec<Entry>>>;

    /// One run's row.
    fn run(&self, id: Id) -> BoxFuture<'_, Result<Option<RunRow>>>;

    /// A page of runs, in the order accepted or its reverse. A [stand-in](RunRow::damaged) takes a damaged row's place.
    fn runs<'a>(&'a self, filter: &'a RunFilter) -> BoxFuture<'a, Result<Vec<RunRow>>>;

    /// How many unfinished runs have `id` as their `parent` or `root`, and no `asker`.
    fn pending(&self, id: Id) -> BoxFuture<'_, Result<u64>>;

    /// A page of instances, in the byte order of [`Address::qualified`].
    fn instances<'a>(&'a self, filter: &'a InstanceFilter) -> BoxFuture<'a, Result<Vec<InstanceInfo>>>;

    /// The source of a definition that a commit carried.
    fn source(&self, hash: Id) -> BoxFuture<'_, Result<Option<Source>>>;

    /// The sum of all charges to a budget's meter.
    fn spent(&self, meter: Id) -> BoxFuture<'_, Result<Spent>>;

    /// The latest result cached under `key`.
    fn cached(&self, key: Id) -> BoxFuture<'_, Result<Option<Value>>>;

    /// The letter in a slot.
    fn letter(&self, slot: Id) -> BoxFuture<'_, Result<Option<Letter>>>;

    /// A page of letters without their bodies. A party whose address is damaged is left out of its envelope.
    fn envelopes<'a>(&'a self, filter: &'a LetterFilter) -> BoxFuture<'a, Result<Vec<Envelope>>>;

    /// Makes a change outside any instance's commits, as safely as those. Returns whether its condition held.
    fn change_letter(&self, change: LetterChange) -> BoxFuture<'_, Result<bool>>;

    /// Deletes all that the instance's commits wrote, except sources and sums of money, which instances share, and the
    /// letters from and to it. `fence` is checked as a [commit's](Commit::fence) is.
    fn erase<'a>(&'a self, address: &'a Address, fence: u64) -> BoxFuture<'a, Result<()>>;

    /// Keeps all of a new tenant or none of it. A store that also has collections copies them in the same step.
    fn branch(&self, branch: Branch) -> BoxFuture<'_, Result<Branched>>;

    /// What the store keeps of users and money.
    fn accounts(&self) -> &dyn Accounts;

    /// Several rows, in any order, without those of unknown runs. A damaged one is left out, or has a stand-in.
    fn rows<'a>(&'a self, ids: &'a [Id]) -> BoxFuture<'a, Result<Vec<RunRow>>> {
        let sound =
            async |id: &Id| self.run(*id).await.or_else(|error| if error.is_damage() { Ok(None) } else { Err(error) });
        Box::pin(async move { Ok(try_join_all(ids.iter().map(&sound)).await?.into_iter().flatten().collect()) })
    }

    /// Whether any of the runs was cancelled. A store can tell without reading the rows, which may be large.
    fn any_cancelled<'a>(&'a self, ids: &'a [Id]) -> BoxFuture<'a, Result<bool>> {
        Box::pin(async { Ok(self.rows(ids).await?.iter().any(|row| row.info.status == Status::Cancelled)) })
    }

    /// Whether a commit costs so much that an instance had better wait a moment, to put more into one.
    fn has_costly_commits(&self) -> bool {
        true
    }

    /// `false` while commits are known to fail for lack of space.
    fn has_room(&self) -> bool {
        true
    }

    /// What makes this runtime one node of several, if other processes may write to the store too.
    fn directory(&self) -> Option<Arc<dyn Directory>> {
        None
    }

    /// Finishes writing and lets go of the store, so that another runtime can open it.
    fn close(&self) -> BoxFuture<'_, Result<()>> {
        Box::pin(async { Ok(()) })
    }
}

/// What one instance adds to the store in one step.
#[derive(Clone, Debug)]
pub struct Commit {
    /// The instance.
    pub address: Address,
    /// That of the instance's [lease](Lease), or 0 without one. A store with a
    /// [directory](Journal::directory) refuses any but the present lease's, and 0 while a node holds the instance.
    pub fence: u64,
    /// New entries, whose `seq` counts on from the last one, or from 1. May be empty.
    pub entries: Vec<Entry>,
    /// Rows to insert or replace.
    pub runs: Vec<RunRow>,
    /// Sources to keep, unless they are there already.
    pub sources: Vec<Source>,
    /// Amounts to add to meters.
    pub charges: Vec<(Id, Spent)>,
    /// Results to cache.
    pub cached: Vec<(Id, Value)>,
    /// Replaces the instance's snapshot.
    pub snapshot: Option<Snapshot>,
    /// Changes to letters, in order.
    pub letters: Vec<LetterChange>,
    /// The past that is to be deleted. It comes with a snapshot that does without it.
    pub expired: Option<Expired>,
    /// Replaces the instance's card.
    pub card: Option<Arc<Card>>,
    /// Amounts to add to the sums of usage.
    pub spending: Vec<Spending>,
    /// Amounts to add to the latest periods of quotas' accounts.
    pub drawn: Vec<(Id, Drawn)>,
}

/// The oldest part of an instance's record.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Expired {
    /// Entries with a lower `seq` may go. The last one is never among them.
    pub entries_before: u64,
    /// The rows to delete.
    pub runs: Vec<Id>,
}

impl Commit {
    /// A commit that so far holds nothing.
    pub fn new(address: Address) -> Self {
        let (entries, runs, sources, charges, cached, snapshot, letters, expired, card, spending, drawn) =
            Default::default();
        Self {
            address,
            fence: 0,
            entries,
            runs,
            sources,
            charges,
            cached,
            snapshot,
            letters,
            expired,
            card,
            spending,
            drawn,
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        // Sources, amounts and cached results come only with entries.
        self.entries.is_empty()
            && self.runs.is_empty()
            && self.snapshot.is_none()
            && self.letters.is_empty()
            && self.card.is_none()
    }
}

/// The text of a definition.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Source {
    /// The text's digest.
    pub hash: Id,
    /// What the catalogue needs to build the flow.
    pub text: Arc<str>,
}

/// An instance's state, folded so that loading need not read all of its entries.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    /// The state after entry `through`.
    pub state: StateTree,
    /// The last entry folded in.
    pub through: u64,
    /// The first entry that is still needed, because its run may go on.
    pub from: u64,
    /// The signals that were kept after entry `through`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub signals: Vec<Signal>,
    /// Where old runs have expired, the instance as they left it. The journal is read from there, and not from entry 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub base: Option<Arc<Snapshot>>,
}

impl Snapshot {
    /// One without signals or a base.
    pub fn new(state: StateTree, through: u64, from: u64) -> Self {
        Self { state, through, from, signals: Vec::new(), base: None }
    }
}

/// An instance as the store holds it.
#[derive(Clone, Debug, Default)]
pub struct Stored {
    /// The latest snapshot.
    pub snapshot: Option<Snapshot>,
    /// Every entry from the snapshot's `from` on; without a snapshot, all.
    pub entries: Vec<Entry>,
    /// The rows of the unfinished runs.
    pub unfinished: Vec<RunRow>,
    /// Its card, if one was written.
    pub card: Option<Arc<Card>>,
}

/// A run's reply and present status, by which it is found without reading entries.
///
/// Its JSON leaves out the tenant and the position, so a store keeps those beside it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunRow {
    /// The run as users see it.
    #[serde(flatten)]
    pub info: RunInfo,
    /// The `seq` of the entry that accepted the run.
    pub first: u64,
    /// The `seq` of the entry at which it last ended or began to wait; 0 if it has done neither.
    pub last: u64,
    /// The run that sent its message.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<Id>,
    /// The run from outside that began the chain of messages.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub root: Option<Id>,
    /// The address, in the same tenant, of the instance that waits for its reply.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub asker: Option<String>,
    /// Whether its message came from a flow.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub from_flow: bool,
    /// Whether its reply is kept from the user.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub silent: bool,
    /// Whether it has sent any message.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub sent: bool,
    /// When a runtime that starts must load the instance for this run's sake.
    #[serde(default, skip_serializing_if = "Wake::is_now")]
    pub wake: Wake,
    /// Set from when the run is taken up again until it next waits or ends.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub suspicion: Option<Suspicion>,
    /// What was being spoken to the user when the run was cancelled.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cut_off: Words,
}

/// The tokens so far of some effects, each with its key.
pub type Words = Vec<(Arc<str>, Arc<str>)>;

/// What speaks against a run whose process has died.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Suspicion {
    /// In how many deaths in a row it was at work.
    pub(crate) deaths: u8,
    /// The process that counted last.
    pub(crate) process: u32,
}

impl RunRow {
    /// What a listing shows in place of a row that cannot be read.
    pub fn damaged(id: Id, address: Address, position: u64) -> Self {
        let advice = "restore the store from a backup, or erase the instance";
        let error =
            Error::new(crate::Code::Store, format_args!("the record of this run of {address} is damaged: {advice}"));
        let queued = RunInfo::queued(id, address, Timestamp::default());
        Self::of(RunInfo { status: Status::Failed, error: Some(error.of_damage()), position, ..queued })
    }

    pub(crate) fn of(info: RunInfo) -> Self {
        let (first, last, parent, root, asker, sent, wake, suspicion, cut_off) = Default::default();
        let (from_flow, silent) = (false, false);
        Self { info, first, last, parent, root, asker, from_flow, silent, sent, wake, suspicion, cut_off }
    }

    pub(crate) fn asker_address(&self) -> Option<Address> {
        self.info.address.resolve(self.asker.as_ref()?).ok()
    }

    /// Whether the run may have a message under way, which it would deliver again after a crash.
    pub(crate) fn may_be_sending(&self) -> bool {
        let is_parked = self.wake == Wake::OnAnswer || matches!(self.wake, Wake::At(at) if at > Timestamp::now());
        self.sent && !is_parked && !self.info.status.has_ended()
    }

    /// Such a run has become its own root.
    pub(crate) fn was_resumed_alone(&self) -> bool {
        self.parent.is_some() && self.root.is_none()
    }
}

/// When an unfinished run next needs its actor.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Wake {
    /// At once.
    #[default]
    Now,
    /// When a timer or deadline is due, or an answer comes first.
    At(Timestamp),
    /// When an answer or a signal comes.
    OnAnswer,
}

impl Wake {
    fn is_now(&self) -> bool {
        *self == Self::Now
    }
}

/// Which runs to list. Change the fields of [`RunFilter::default`], which gives the oldest 100 of all tenants.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RunFilter {
    /// Only this tenant's.
    pub tenant: Option<String>,
    /// Only this flow's.
    pub flow: Option<String>,
    /// Only this instance's.
    pub instance: Option<Address>,
    /// Only those with this status.
    pub status: Option<Status>,
    /// Only those that are queued, running or waiting.
    pub unfinished: bool,
    /// Only those with open questions.
    pub with_questions: bool,
    /// Only the unfinished ones for whose reply another run waits.
    pub awaited: bool,
    /// Lists in reverse.
    pub newest_first: bool,
    /// Goes on after the run with this [`RunInfo::position`].
    pub after: Option<u64>,
    /// The size of the page.
    pub limit: usize,
}

impl Default for RunFilter {
    fn default() -> Self {
        let (tenant, flow, instance, status, unfinished, with_questions, awaited, newest_first, after) =
            Default::default();
        Self { tenant, flow, instance, status, unfinished, with_questions, awaited, newest_first, after, limit: 100 }
    }
}

/// Which instances to list. Change the fields of [`InstanceFilter::default`], which gives the first 100 of all tenants.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct InstanceFilter {
    /// Only this tenant's.
    pub tenant: Option<String>,
    /// Only this flow's.
    pub flow: Option<String>,
    /// Only those whose last entry is older than this.
    pub updated_before: Option<Timestamp>,
    /// Only those that belong to the user with this id.
    pub user: Option<String>,
    /// Only those with this label.
    pub label: Option<String>,
    /// Lists the latest used first, and not by address.
    pub recent_first: bool,
    /// Goes on after this address.
    pub after: Option<Address>,
    /// With `recent_first`, the [`updated_at`](InstanceInfo::updated_at) that the instance of `after` was listed with.
    pub after_time: Timestamp,
    /// The size of the page.
    pub limit: usize,
}

impl Default for InstanceFilter {
    fn default() -> Self {
        let (tenant, flow, updated_before, user, label, recent_first, after, after_time) = Default::default();
        Self { tenant, flow, updated_before, user, label, recent_first, after, after_time, limit: 100 }
    }
}

/// An instance in a listing.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct InstanceInfo {
    /// Its address.
    pub address: Address,
    /// The time of its last entry.
    pub updated_at: Timestamp,
    /// The id of the user to whom it belongs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<Arc<str>>,
    /// What a list of conversations calls it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<Arc<str>>,
    /// What listings can select it by.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub labels: Vec<Arc<str>>,
}

impl InstanceInfo {
    #[doc(hidden)]
    pub fn new(address: Address, updated_at: Timestamp) -> Self {
        Self { address, updated_at, user: None, title: None, labels: Vec::new() }
    }
}
