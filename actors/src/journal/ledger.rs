//! Folds an instance's entries into its state and its unfinished runs.

use std::{
    collections::{HashSet, VecDeque},
    sync::Arc,
};

use super::{Conditions, Entry, Provenance, Record, Snapshot, WhenBusy, recording::Recording};
use crate::{Code, Error, Id, Message, Result, Signal, StateTree, Timestamp, User};

/// A run that has not ended, or may be resumed.
#[derive(Clone)]
pub(crate) struct OpenRun {
    pub id: Id,
    pub first: u64,
    pub accepted_at: Timestamp,
    /// When the run ahead of it ended, or else when it was accepted.
    pub turn_at: Timestamp,
    /// In a fork, what the original drew its random numbers from.
    pub seed: Option<Id>,
    pub message: Message,
    pub definition: Option<Id>,
    pub behaviour: u32,
    pub when_busy: WhenBusy,
    pub trace: Option<Arc<str>>,
    pub user: Option<Arc<User>>,
    pub origin: Option<Arc<Provenance>>,
    /// Whether anything it did is on record, which binds it to its definition.
    pub began: bool,
    /// Whether it is a fork, whose steps are taken afresh and not from the cache.
    pub forked: bool,
    pub forked_from: Option<Box<crate::ForkPoint>>,
    /// How often it was resumed.
    pub epoch: u32,
    pub recording: Recording,
}

impl OpenRun {
    pub fn accepted(entry: &Entry) -> Option<Self> {
        let Record::Accepted { message, definition, origin, behaviour, when_busy, trace, user } = entry.record.clone()
        else {
            return None;
        };
        let (id, first, accepted_at, recording) = (entry.run, entry.seq, entry.at, Recording::default());
        Some(Self {
            id,
            first,
            accepted_at,
            turn_at: accepted_at,
            seed: None,
            message,
            definition,
            behaviour,
            when_busy,
            trace,
            user,
            origin,
            began: false,
            forked: false,
            forked_from: None,
            epoch: 0,
            recording,
        })
    }

    pub fn seed(&self) -> Id {
        self.seed.or_else(|| self.conditions()?.seed).unwrap_or_else(|| Self::own_seed(self.id, self.accepted_at))
    }

    pub fn conditions(&self) -> Option<&Conditions> {
        self.origin.as_ref()?.conditions.as_deref()
    }

    /// An idempotency key gives the same id again once its run is erased.
    fn own_seed(id: Id, accepted_at: Timestamp) -> Id {
        (u128::from_be_bytes(*id.as_bytes()) ^ u128::from(accepted_at.millis())).to_be_bytes().into()
    }
}

/// A run that ended with an error, and after which no later run has changed the state.
struct FailedRun {
    run: OpenRun,
    error: Error,
    /// Whether the state has changed in another way, as by an earlier run that was resumed.
    has_lost_its_state: bool,
}

#[derive(Default)]
pub(crate) struct Ledger {
    pub state: StateTree,
    /// Oldest first, with those that unfinished runs have taken.
    pub signals: Vec<Signal>,
    pub base: Option<Arc<Snapshot>>,
    /// In the order of their turn.
    pub open: VecDeque<OpenRun>,
    /// In the order in which they ended. Those from before the snapshot's `from` are missing.
    failed: Vec<FailedRun>,
    pub last_seq: u64,
    /// Entries up to here are already in `state`.
    folded: u64,
    seeded_for: Option<Id>,
    pub runs_since_snapshot: usize,
}

impl Ledger {
    /// It is whole once the entries up to the snapshot's `through` are applied.
    pub fn starting_from(snapshot: Option<Snapshot>) -> Self {
        let Some(Snapshot { state, through, from, signals, base }) = snapshot else { return Self::default() };
        Self { state, signals, base, last_seq: from.saturating_sub(1), folded: through, ..Self::default() }
    }

    /// For reading all that is left of a journal whose latest snapshot this is.
    pub fn at_start(latest: Option<&Snapshot>) -> Self {
        Self::starting_from(latest.and_then(|latest| latest.base.as_deref().cloned()))
    }

    /// Whether the entry comes after those that the ledger started with.
    pub fn is_new(&self, entry: &Entry) -> bool {
        entry.seq > self.folded
    }

    pub fn fold(snapshot: Option<Snapshot>, entries: Vec<Entry>) -> Result<Self> {
        let mut ledger = Self::starting_from(snapshot);
        entries.into_iter().try_for_each(|entry| ledger.apply(entry))?;
        if ledger.last_seq < ledger.folded {
            return Err(missing(ledger.last_seq + 1));
        }
        Ok(ledger)
    }

    pub fn apply(&mut self, entry: Entry) -> Result<()> {
        self.last_seq += 1;
        if entry.seq != self.last_seq {
            return Err(missing(self.last_seq));
        }
        let new = self.is_new(&entry);
        let place = self.open.iter().position(|run| run.id == entry.run);
        match entry.record {
            Record::Seeded { state } if new => (self.state, self.seeded_for) = (state, Some(entry.run)),
            Record::Accepted { .. } => {
                let forked = self.seeded_for == Some(entry.run);
                self.open.extend(OpenRun::accepted(&entry).map(|run| OpenRun { forked, ..run }));
            }
            Record::Finished { changes, error, memos } => {
                let run = place.and_then(|place| self.open.remove(place));
                self.failed.pop_if(|latest| latest.error.code() == Code::Cancelled);
                self.open.front_mut().into_iter().for_each(|next| next.turn_at = entry.at);
                let took = run.iter().filter(|_| error.is_none()).flat_map(|run| run.recording.taken.values());
                let took = HashSet::<_>::from_iter(took.copied());
                self.signals.retain(|signal| !(new && took.contains(&signal.id)));
                if !changes.is_empty() || !memos.is_empty() || !took.is_empty() {
                    self.note_change_by(run.as_ref().map_or(0, |run| run.first));
                }
                self.failed.extend(run.zip(error).map(|(run, error)| FailedRun {
                    run,
                    error,
                    has_lost_its_state: false,
                }));
                if new {
                    changes.iter().chain(&memos).try_for_each(|change| self.state.apply(change))?;
                    self.runs_since_snapshot += 1;
                }
            }
            Record::Edited { changes, before } => {
                self.note_change_by(if before.is_some() { entry.seq } else { 0 });
                changes.iter().filter(|_| new).try_for_each(|change| self.state.apply(change))?;
            }
            Record::Withdrawn | Record::Joined { .. } => drop(place.and_then(|place| self.open.remove(place))),
            Record::Resumed { origin } => {
                if new {
                    self.state.forget_memos_of(&entry.run.to_string().into());
                }
                self.reopen(entry.run, origin);
            }
            Record::Signalled { name, fields } if new => {
                self.signals.push(Signal { id: entry.run, name, fields, at: entry.at });
            }
            Record::Discarded { signals } => self.signals.retain(|signal| !(new && signals.contains(&signal.id))),
            Record::Seeded { .. } | Record::Signalled { .. } | Record::Waiting => {}
            Record::Pinned { .. }
            | Record::Forked { .. }
            | Record::Took { .. }
            | Record::PutBack { .. }
            | Record::Answered { .. }
            | Record::Started { .. }
            | Record::Completed { .. }
            | Record::Failed { .. } => {
                // A run that ended before the snapshot may have entries after its `from`.
                let Some(run) = place.map(|place| &mut self.open[place]) else { return Ok(()) };
                run.began = true;
                match entry.record {
                    Record::Pinned { definition, behaviour } => {
                        (run.definition, run.behaviour) = (definition, behaviour)
                    }
                    Record::Forked { seed, began, ended, from } => {
                        (run.seed, run.turn_at, run.forked_from) = (Some(seed), began, from);
                        for (call, at) in ended {
                            run.recording.steps.entry(call).or_default().original_end = Some(at);
                        }
                    }
                    _ => run.recording.add(entry),
                }
            }
        }
        Ok(())
    }

    /// `first` is the entry that accepted the run which changed the state.
    fn note_change_by(&mut self, first: u64) {
        self.failed.retain(|failed| failed.run.first > first);
        self.failed.iter_mut().for_each(|failed| failed.has_lost_its_state = true);
    }

    /// A run's recorded steps hold only for the state that it had, so one without any can also begin from another.
    pub fn check_resumable(&self, id: Id) -> Result<()> {
        let refuse =
            |why| Err(Error::new(Code::Conflict, format_args!("run {id} cannot be resumed: {why}; fork it instead")));
        let Some(FailedRun { run, error, has_lost_its_state }) = self.failed.iter().rfind(|failed| failed.run.id == id)
        else {
            return refuse(
                "a failed run can until a later one changes the state, and a cancelled one while it is the latest",
            );
        };
        let mut recording = run.recording.clone();
        recording.resume(error);
        if self.open.iter().any(|open| open.first > run.first) {
            refuse("a later run of its instance is unfinished")
        } else if (*has_lost_its_state || !self.open.is_empty()) && !recording.steps.is_empty() {
            refuse("the steps that it has finished began from a state that its instance has left")
        } else {
            Ok(())
        }
    }

    /// Puts a failed run behind the unfinished ones.
    pub fn reopen(&mut self, id: Id, origin: Option<Arc<Provenance>>) {
        let Some(place) = self.failed.iter().rposition(|failed| failed.run.id == id) else { return };
        let FailedRun { mut run, error, has_lost_its_state } = self.failed.remove(place);
        run.recording.resume(&error);
        run.epoch += 1;
        // It has had its chance to interrupt or steer the runs ahead of it.
        run.when_busy = WhenBusy::Queue;
        run.origin = origin.or_else(|| Some(Arc::new(run.origin?.renewed(run.id, run.epoch))));
        run.began &= !has_lost_its_state && self.open.is_empty();
        self.open.push_back(run);
    }

    pub fn into_snapshot(self) -> Snapshot {
        let from = self.open.iter().map(|run| run.first).min().unwrap_or(self.last_seq + 1);
        Snapshot { state: self.state, through: self.last_seq, from, signals: self.signals, base: self.base }
    }
}

fn missing(seq: u64) -> Error {
    Error::new(Code::Store, format_args!("the journal is damaged: entry {seq} is missing; restore it from a backup"))
        .of_damage()
}
