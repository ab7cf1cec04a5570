//! An instance's way into memory and out again.

use std::{sync::Arc, time::Duration};

use actix::{ActorContext as _, AsyncContext};
use tokio::time::Instant;

use super::{ActorContext, Cause, InstanceActor, Pace, Phase, Queued, work::Fit};
use crate::{
    Code, Error, Id, Result, Timestamp,
    actor_state::ActorState,
    command::{Appendix, Receipt, Responder},
    coordinator::WakeUp,
    journal::{Card, RunRow, Snapshot, ledger::Ledger},
    listeners::Notice,
    run::Refresh,
};

/// A snapshot is written after this many runs, or after one run for each `SNAPSHOT_BYTES_A_RUN` of state if that is
/// more. So loading reads about as much as the state is large, and snapshots cost each run a fixed amount.
const SNAPSHOT_RUNS: usize = 32;
const SNAPSHOT_BYTES_A_RUN: usize = 4096;

/// A run that waits for a timer or a reply often goes on soon, so even a full runtime keeps it for a moment.
const SHORT_STAY: Duration = Duration::from_secs(1);

/// An instance that waits for a person or a signal holds a whole suspended run, which is many times the size of an idle instance,
/// and people are slow to answer. So it leaves as soon as more than this many instances are loaded.
const ROOM_FOR_WAITING: usize = 256;

/// The pause before an instance whose store failed is loaded again.
const STORE_RETRY: Duration = Duration::from_secs(5);

/// In a cluster, a run whose definition cannot be built is tried again after this long: a node may be set up for it by then.
const DEFINITION_RETRY: Duration = Duration::from_secs(60);

/// An instance as it was read from the store.
pub(super) struct Loaded {
    pub ledger: Ledger,
    rows: Vec<RunRow>,
    card: Option<Arc<Card>>,
    /// What must take the stored snapshot's place, if the run that it was read for goes on.
    pub snapshot: Option<Snapshot>,
}

impl InstanceActor {
    pub(super) fn load(&mut self, actor: &mut ActorContext) {
        let read = self.read(None);
        self.after(actor, read, |this, read, actor| {
            this.shared.coordinator.loaded(&this.address);
            match read
                .and_then(|mut loaded| this.shared.unsaved.restore(&mut loaded.ledger, &this.log).map(|()| loaded))
            {
                Ok(loaded) => this.install(loaded, actor),
                Err(error) => this.abort(error),
            }
        });
    }

    /// Writes records that reopen or begin a run, and rebuilds the instance as a load would with them.
    pub(super) fn extend(
        &mut self,
        read: Result<Loaded>,
        appendix: Appendix,
        responder: Responder,
        actor: &mut ActorContext,
    ) {
        let Appendix { run, records, source, amendment, .. } = appendix;
        let extended = read.and_then(|mut loaded| {
            // The entries and the run's row are written in one go, so that a crash leaves both or neither.
            records.into_iter().try_for_each(|record| loaded.ledger.apply(self.log.append_copy(run, record)))?;
            self.keep_source(source.as_ref());
            self.keep_snapshot(loaded.snapshot.take());
            self.install(loaded, actor);
            if let Some(amendment) = amendment {
                self.amend_card(amendment);
            }
            Ok(())
        });
        match extended {
            Ok(()) => self.respond_when_committed(responder, Receipt::Done),
            Err(error) => {
                responder.refuse(error.clone());
                self.abort(error);
            }
        }
    }

    pub(super) fn keep_snapshot(&self, snapshot: Option<Snapshot>) {
        if snapshot.is_some() {
            self.log.write(|commit| commit.snapshot = snapshot);
        }
    }

    /// Reads far enough back to know all of the run that is to be `resumed`.
    pub(super) fn read(&self, resumed: Option<Id>) -> impl Future<Output = Result<Loaded>> + use<> {
        let (address, log, journal) = (self.address.clone(), self.log.clone(), self.shared.journal.clone());
        async move {
            log.flushed().await?;
            let (stored, snapshot) = match resumed {
                Some(run) => Box::pin(journal.load_with(&address, run)).await?,
                None => (journal.load(&address).await?, None),
            };
            let ledger = Ledger::fold(stored.snapshot, stored.entries).map_err(|error| error.context(&address))?;
            Ok(Loaded { ledger, rows: stored.unfinished, card: stored.card, snapshot })
        }
    }

    fn install(&mut self, Loaded { ledger, mut rows, card, .. }: Loaded, actor: &mut ActorContext) {
        self.card = card;
        self.log.continue_after(ledger.last_seq);
        self.runs_until_snapshot = snapshot_interval(&ledger).saturating_sub(ledger.runs_since_snapshot);
        self.fit = Fit::Loaded(Box::new(ledger.state.clone()));
        self.root = Some(Box::new(ActorState::new(ledger.state)));
        self.signals = ledger.signals.into_iter().map(|signal| self.kept(signal)).collect();
        for run in ledger.open {
            let place = rows.iter().position(|row| row.info.id == run.id);
            let row = place.map_or_else(|| self.row_of(&run), |place| rows.swap_remove(place));
            self.queue.push_back(self.queued(run, row, Cause::MaybeCancelled));
        }
        self.start_next_run(None, actor);
    }

    pub(super) fn count_towards_snapshot(&mut self, actor: &mut ActorContext) {
        self.runs_until_snapshot = self.runs_until_snapshot.saturating_sub(1);
        if self.runs_until_snapshot > 0 {
            return;
        }
        // The snapshot is folded from the journal, because the actors' own state may hold the next run's writes.
        let read = self.read(None);
        self.after(actor, read, |this, read, _| match read {
            Ok(Loaded { ledger, .. }) => {
                this.runs_until_snapshot = snapshot_interval(&ledger);
                this.keep_snapshot(Some(ledger.into_snapshot()));
            }
            Err(error) => this.abort(error),
        });
    }

    pub(super) fn notice_failed_commit(&mut self) {
        if let Some(failure) = self.log.failure() {
            self.abort(failure);
        }
    }

    /// Gives up on all work in hand and records nothing of that, so the runs go on when the instance is next loaded.
    pub(super) fn abort(&mut self, error: Error) {
        if let Phase::Aborted(_) = self.phase {
            return;
        }
        if self.shared.closing.get().is_none() {
            tracing::error!(address = %self.address, %error, "the instance stops until it is needed again");
        }
        if let Phase::Running(run) = std::mem::replace(&mut self.phase, Phase::Aborted(error.clone())) {
            run.give_up(&error);
        }
        for Queued { run, row, .. } in self.queue.drain(..) {
            let askers = row.asker.into_iter().flat_map(|_| row.parent.into_iter().chain(row.root));
            for run in askers.chain([run.id]) {
                self.shared.listeners.fail(run, &error);
                if !error.is_outage_of_store() {
                    self.shared.listeners.relay(run, || Notice::Stuck(error.clone()));
                }
            }
        }
    }

    pub(super) fn consider_leaving(&mut self, actor: &mut ActorContext) {
        let Some(stay) = self.stay().filter(|_| !actor.waiting()) else { return self.resting_since = None };
        let now = Instant::now();
        let left = stay.saturating_sub(now - *self.resting_since.get_or_insert(now));
        if left.is_zero() {
            self.leave(actor);
        } else if !std::mem::replace(&mut self.timer_armed, true) {
            actor.run_later(left, |this, actor| {
                this.timer_armed = false;
                this.refresh(actor);
            });
        }
    }

    /// How long the instance stays once it rests; `None` while it works.
    fn stay(&self) -> Option<Duration> {
        let (limits, loaded) = (&self.shared.limits, self.shared.registry.loaded.count());
        let (closing, is_full) = (self.shared.closing.get(), loaded > limits.live_instances);
        let has_many_questions = self.queue.front().is_some_and(|run| run.row.info.more_questions);
        let leaves_now = match &self.phase {
            Phase::Running(run) => match (&run.pace, closing) {
                (Pace::Working(_), _) => return None,
                (Pace::Sleeping(_), Some(grace)) if run.alarm.is_some_and(|alarm| alarm <= *grace) => return None,
                (Pace::Sleeping(_), None) if is_full => return Some(SHORT_STAY.min(limits.idle)),
                (Pace::Sleeping(_), _) => false,
                (Pace::WaitingForOutside, _) if !is_full && loaded <= ROOM_FOR_WAITING => false,
                // Loading it replays all its questions, which must not be the price of each in a stream of answers.
                (Pace::WaitingForOutside, None) if has_many_questions => return Some(SHORT_STAY.min(limits.idle)),
                (Pace::WaitingForOutside, _) => true,
            },
            Phase::Idle => is_full || self.log.last_seq() == 0 || self.shared.coordinator.is_handing_over(),
            Phase::Aborted(_) => true,
        };
        Some(if leaves_now || closing.is_some() { Duration::ZERO } else { limits.idle })
    }

    fn leave(&mut self, actor: &mut ActorContext) {
        if !self.log.is_idle() {
            let this = actor.address();
            return self.log.then(move |_| this.do_send(Refresh));
        }
        if !self.shared.coordinator.retire(&self.address, self.received, self.lease, self.wake_up()) {
            return;
        }
        let unloaded = Error::new(Code::Overloaded, "the instance was unloaded");
        if let Phase::Running(run) = std::mem::replace(&mut self.phase, Phase::Aborted(unloaded.clone())) {
            run.execution.halt(unloaded);
        }
        self.timer_armed = true;
        actor.stop();
    }

    fn wake_up(&self) -> Option<WakeUp> {
        let now = Timestamp::now();
        match &self.phase {
            Phase::Running(run) if matches!(run.pace, Pace::WaitingForOutside) => run.alarm.map(WakeUp::Deadline),
            Phase::Running(run) => run.alarm.map(WakeUp::Timer),
            Phase::Idle => (!self.queue.is_empty()).then_some(WakeUp::OtherNode(now)),
            Phase::Aborted(_) if self.shared.closing.get().is_some() => Some(WakeUp::OtherNode(now)),
            Phase::Aborted(error) if error.is_damage() => None,
            Phase::Aborted(error) if error.is_outage_of_store() => Some(WakeUp::Deadline(now + STORE_RETRY)),
            Phase::Aborted(_) => Some(WakeUp::OtherNode(now + DEFINITION_RETRY)),
        }
    }
}

pub(super) fn snapshot_interval(ledger: &Ledger) -> usize {
    SNAPSHOT_RUNS.max(ledger.state.bytes() / SNAPSHOT_BYTES_A_RUN)
}
