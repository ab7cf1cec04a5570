//! A run in progress: what all the actors that work on it share.

mod dry_run;
mod errands;
mod memos;
mod once;
mod signals;
mod steering;
mod tally;
mod waits;
mod words;

use std::{
    collections::{BTreeMap, HashSet},
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
};

use actix::Recipient;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::{
    Address, Code, Error, Event, EventKind, Id, Message, Result, Signal, Timestamp, User,
    actor_state::Tick,
    backlog::Share,
    command::{Command, Delivery, Manner},
    frame::{self, Frame},
    journal::{
        BEHAVIOUR, Conditions, Provenance, Record,
        ledger::OpenRun,
        recording::{Recorded, Recording, Steering},
    },
    limits::exceeded,
    log::Log,
    runs::run_id,
    shared::Shared,
    threads::Placement,
};
pub(crate) use dry_run::{Inputs, Observations};
pub use errands::Cancellers;
pub use memos::Memo;
pub(crate) use once::ASKED_ONCE;
pub(crate) use waits::{Awaited, Came, Progress};

/// Asks an instance to look at its run's progress, which may change its status or let it leave memory.
pub(crate) struct Refresh;

impl actix::Message for Refresh {
    type Result = ();
}

pub(crate) enum Mode {
    Live {
        log: Arc<Log>,
        instance: Recipient<Refresh>,
    },
    /// Runs from the recording alone, writes nothing, and notes every step.
    DryRun(Box<Mutex<Observations>>),
}

pub(crate) struct Execution {
    pub id: Id,
    pub address: Address,
    /// The instance that the run works for: its own or, in a job, the one that detached it.
    pub home: Address,
    pub origin: Option<Arc<Provenance>>,
    pub user: Option<Arc<User>>,
    /// Part of what is derived from the id, since an idempotency key gives the same id again once its run is erased.
    pub accepted_at: Timestamp,
    pub turn_at: Timestamp,
    pub seed: Id,
    pub epoch: u32,
    /// Whether the run began under this [`BEHAVIOUR`], so that its steps' inputs can be compared with the recorded ones.
    pub compares_inputs: bool,
    pub forked: bool,
    pub began: Tick,
    pub shared: Arc<Shared>,
    pub mode: Mode,
    /// Whether the run had steps on record when it was loaded.
    pub recovered: bool,
    /// The bytes of its [holds](crate::Hold), and the shares of those that are kept.
    pub held_bytes: AtomicUsize,
    pub kept: Mutex<Vec<Share>>,
    /// Whether some recorded steps are still unused. This spares the steps of a new run the lock.
    replaying: AtomicBool,
    steps: AtomicU64,
    has_memos: AtomicBool,
    halt: OnceLock<Error>,
    halted: Notify,
    inner: Mutex<Inner>,
}

#[derive(Default)]
struct Inner {
    recording: Recording,
    waits: waits::Waits,
    /// The queued messages that the flow at work may take.
    steering: Vec<Steering>,
    /// The instance's signals, with those that this run has taken.
    signals: Vec<Signal>,
    /// The message with which the run is to go on as a new one, and the step within which it said so.
    sequel: Option<(Arc<Frame>, Message)>,
    /// The tokens so far of each effect in flight.
    words: BTreeMap<Arc<str>, words::Said>,
    /// Whether anything new has been recorded. Until then the stored status still holds.
    advanced: bool,
    refresh_pending: bool,
}

impl Execution {
    pub fn new(shared: Arc<Shared>, address: Address, run: &mut OpenRun, mode: Mode) -> Arc<Self> {
        let recording = std::mem::take(&mut run.recording);
        let recovered = !recording.steps.is_empty();
        let home =
            run.origin.as_ref().filter(|_| address.is_job()).and_then(|origin| address.resolve(&origin.sender).ok());
        Arc::new(Self {
            id: run.id,
            home: home.unwrap_or_else(|| address.clone()),
            address,
            origin: run.origin.clone(),
            user: run.user.clone(),
            accepted_at: run.accepted_at,
            turn_at: run.turn_at,
            seed: run.seed(),
            epoch: run.epoch,
            compares_inputs: run.behaviour == BEHAVIOUR,
            forked: run.forked,
            began: Tick::next(),
            shared,
            mode,
            recovered,
            held_bytes: AtomicUsize::new(0),
            kept: Mutex::default(),
            replaying: AtomicBool::new(recovered),
            steps: AtomicU64::new(0),
            has_memos: AtomicBool::new(false),
            halt: OnceLock::new(),
            halted: Notify::new(),
            inner: Mutex::new(Inner { recording, ..Inner::default() }),
        })
    }

    /// The run from outside that caused this one, or this one itself.
    pub fn root(&self) -> Id {
        self.origin.as_ref().map_or(self.id, |origin| origin.root)
    }

    pub fn conditions(&self) -> Option<&Conditions> {
        self.origin.as_ref()?.conditions.as_deref()
    }

    /// The conditions for a run that this one causes. `cause` tells it from the others.
    pub fn conditions_for(&self, cause: [&str; 2]) -> Option<Box<Conditions>> {
        let Conditions { seed, fields } = self.conditions()?;
        let seed = seed.map(|seed| Id::derive(&[seed.as_bytes(), cause[0].as_bytes(), cause[1].as_bytes()]));
        Some(Box::new(Conditions { seed, fields: fields.clone() }))
    }

    /// An id of the step's own, which no step of any other run has.
    pub fn id_of(&self, call: &str, variant: &[u8]) -> Id {
        Id::derive(&[self.id.as_bytes(), &self.accepted_at.millis().to_le_bytes(), call.as_bytes(), variant])
    }

    /// Stops the whole run in a way that no flow can catch. Nothing more of it is recorded. Returns the first reason.
    pub fn halt(&self, reason: Error) -> Error {
        let reason = self.halt.get_or_init(|| reason).clone();
        self.halted.notify_one();
        reason
    }

    /// Halts the run if the one that caused it is cancelled, unless it has been resumed on its own since.
    pub async fn heed_cancelled_cause(&self) -> Result<()> {
        if let Some(origin) = self.origin.as_ref().filter(|origin| self.epoch == 0 || origin.root != self.id)
            && self.shared.journal.any_cancelled(&[origin.run, origin.root]).await?
        {
            self.halt(Manner::foreseen());
        }
        Ok(())
    }

    pub fn check_halt(&self) -> Result<()> {
        self.halt.get().map_or(Ok(()), |reason| Err(reason.clone()))
    }

    pub async fn halted(&self) {
        if self.halt.get().is_none() {
            self.halted.notified().await;
        }
    }

    /// An outage of the store is no outcome of the run, so it halts the run, which goes on when the store is back.
    pub fn stored<T>(&self, result: Result<T>) -> Result<T> {
        result.map_err(|error| if error.is_outage_of_store() { self.halt(error) } else { error })
    }

    pub fn count_step(&self) -> Result<()> {
        let most = self.shared.limits.steps;
        // All of a run's actors share a thread, so counting need not be one atomic step.
        let taken = self.steps.load(Relaxed);
        self.steps.store(taken + 1, Relaxed);
        if taken >= most {
            return Err(exceeded(format_args!("the run has taken {most} steps")));
        }
        self.bound_dry_run();
        self.check_halt()
    }

    pub fn locate(&self, error: Error, frame: &Frame) -> Error {
        error.at(&frame::path(&self.address, frame.key()), frame.key())
    }

    fn is_replaying(&self) -> bool {
        self.replaying.load(Relaxed)
    }

    pub fn is_dry_run(&self) -> bool {
        matches!(self.mode, Mode::DryRun(_))
    }

    fn replay<R: Default>(&self, use_up: impl FnOnce(&mut Recording) -> R) -> R {
        if !self.is_replaying() {
            return R::default();
        }
        let mut inner = self.inner.lock();
        let result = use_up(&mut inner.recording);
        if inner.recording.steps.is_empty() {
            self.replaying.store(false, Relaxed);
            self.request_refresh(&mut inner);
        }
        result
    }

    /// Uses up what is recorded of a step.
    pub fn take(&self, frame: &Frame) -> Recorded {
        let recorded = self.replay(|recording| recording.steps.remove(frame.key()).unwrap_or_default());
        recorded.end().filter(|_| frame.is_effect()).inspect(|end| frame.ended_at(*end));
        recorded
    }

    pub fn set_sequel(&self, at: &Arc<Frame>, message: Message) {
        self.inner.lock().sequel = Some((at.clone(), message));
    }

    pub fn take_sequel(&self, within: &str) -> Option<Message> {
        self.inner.lock().sequel.take_if(|(at, _)| frame::within(at.key(), within)).map(|(_, message)| message)
    }

    /// Clears away what is left within a step that was cut short: recorded steps, and runs that were asked.
    ///
    /// Those are cancelled only once the step's end is safe, and the run goes on only once they are. So whenever a crash
    /// comes, a replay either waits for them again or gets here `again`.
    pub async fn abandon(&self, frame: &Frame, again: bool) -> Result<()> {
        self.replay(|recording| recording.discard(frame.key()));
        self.forget_words_within(frame);
        self.abandon_errands(frame).await?;
        let (mut calls, mut asked) = (Vec::new(), Vec::new());
        for (call, (to, attempt)) in frame::below(&self.inner.lock().recording.asks, frame.key()) {
            let to = self.address.resolve(to)?;
            asked.push((to.clone(), run_id(self.id, call, *attempt, &to)));
            calls.push(call.clone());
        }
        if asked.is_empty() || self.is_dry_run() {
            return Ok(());
        }
        self.flush().await?;
        // Only now, since a node that has lost the instance must not touch the asks of its new owner.
        for (_, run) in &asked {
            self.stored(self.shared.coordinator.withdraw_ask(&self.address, *run).await)?;
        }
        if again {
            let runs: Vec<_> = asked.iter().map(|(_, run)| *run).collect();
            let rows = self.stored(self.shared.journal.rows(&runs).await)?;
            let freed: HashSet<_> = rows.iter().filter(|row| row.was_resumed_alone()).map(|row| row.info.id).collect();
            asked.retain(|(_, run)| !freed.contains(run));
        }
        if let Err(error) = self.stored(self.cancel_asked(asked).await) {
            tracing::warn!(%error, "an abandoned run was not cancelled");
        }
        calls.iter().for_each(|call| drop(self.inner.lock().recording.asks.remove(call)));
        self.check_halt()
    }

    async fn cancel_asked(&self, asked: Vec<(Address, Id)>) -> Result<()> {
        let Shared { coordinator, journal, definitions, .. } = &*self.shared;
        // A message that is still on its way between nodes would start a run that nothing cancels.
        for (to, run) in asked.iter().filter(|(to, _)| coordinator.may_reorder() && definitions.current(to).is_ok()) {
            if journal.run(*run).await?.is_none() {
                coordinator.deliver(to, Delivery::withdrawal(*run), Placement::Anywhere).await?;
            }
        }
        // A run whose resume is still on its way looks ended. This cancel arrives behind it.
        for (to, run) in asked.iter().filter(|_| self.epoch > 0) {
            if journal.run(*run).await?.is_some_and(|row| row.info.error.is_some()) {
                coordinator.request(to, Command::Cancel { run: *run, manner: Manner::Cancel }).await?;
            }
        }
        coordinator.cancel(&**journal, asked, Manner::Cancel).await
    }

    /// Whether the run has been further than this step before, so that what it did here is settled.
    pub fn has_passed(&self, at: &Frame) -> bool {
        self.replay(|recording| frame::below(&recording.steps, at.strand().key()).next().is_some())
    }

    /// Whether steps within `outer` are on record and yet to be taken again. Announcements do not count.
    pub fn has_steps_within(&self, outer: &Frame) -> bool {
        let counts = |key: &str| frame::effect_name(key) != Some(crate::event::ANNOUNCEMENT);
        self.replay(|recording| frame::below(&recording.steps, outer.key()).any(|(key, _)| counts(key)))
    }

    /// Halts the run if a step within `outer` is on record but was not taken again.
    pub fn expect_replayed(&self, outer: &Frame, at: &Frame) -> Result<()> {
        let missed =
            self.replay(|recording| frame::below(&recording.steps, outer.key()).next().map(|(key, _)| key.clone()));
        missed.map_or(Ok(()), |missed| Err(self.diverged(at, format_args!("it did not take step `{missed}` again"))))
    }

    pub fn diverged(&self, at: &Frame, how: std::fmt::Arguments<'_>) -> Error {
        let cause = "It has changed, or depends on something outside the context";
        let advice = if self.is_dry_run() { "" } else { ". Restore the code and resume" };
        let error = Error::new(Code::Replay, format_args!("the flow no longer replays: {how}. {cause}{advice}"));
        let error = self.locate(error, at);
        // A dry run also enters calls that were cut short, where a difference is no fault.
        if self.is_dry_run() { error } else { self.halt(error) }
    }

    /// The log, unless the run may no longer write to it.
    pub fn log(&self) -> Result<&Arc<Log>> {
        self.check_halt()?;
        match &self.mode {
            Mode::Live { log, .. } => Ok(log),
            Mode::DryRun(_) => Err(Error::new(Code::Replay, "this step has no recorded result")),
        }
    }

    /// Returns the entry's time.
    pub fn record(&self, record: Record) -> Result<Timestamp> {
        let inner = &mut *self.inner.lock();
        let (taken, at) = (inner.recording.taken.len(), self.record_locked(inner, record)?);
        if inner.recording.taken.len() < taken {
            self.hand_out_signals(inner);
        }
        Ok(at)
    }

    fn record_locked(&self, inner: &mut Inner, record: Record) -> Result<Timestamp> {
        let log = self.log()?;
        let shown = |inner: &Inner| (inner.advanced, inner.recording.usage, inner.recording.sent);
        let before = shown(inner);
        inner.recording.tally(&record);
        inner.advanced = true;
        if shown(inner) != before {
            self.request_refresh(inner);
        }
        let (_, at) = log.append(self.id, record);
        if self.root() != self.id && self.shared.listeners.has_streams() {
            log.echo_to_root(self.id, self.root());
        }
        Ok(at)
    }

    /// Waits until all that the run has recorded is safe.
    pub async fn flush(&self) -> Result<()> {
        self.stored(self.log()?.flushed().await)?;
        self.check_halt()
    }

    /// The instance is about to look at the run's progress, and so need not be asked to.
    pub fn expect_refresh(&self) {
        self.inner.lock().refresh_pending = true;
    }

    /// Asks the instance to look at the run's progress, once however much changes before it does.
    fn request_refresh(&self, inner: &mut Inner) {
        if let (Mode::Live { instance, .. }, false) = (&self.mode, std::mem::replace(&mut inner.refresh_pending, true))
        {
            instance.do_send(Refresh);
        }
    }

    pub fn emit(&self, frame: &Frame, spoken: bool, kind: impl FnOnce() -> EventKind) {
        if self.shared.listeners.has_any() && !self.is_dry_run() {
            self.shared
                .listeners
                .publish(self.root(), Event { spoken, ..Event::live(&self.address, self.id, frame.key(), kind()) });
        }
    }

    /// Like [`emit`](Self::emit), for the events that a pure loop makes by the million, and a replay would repeat.
    pub fn emit_call(&self, frame: &Frame, kind: impl FnOnce() -> EventKind) {
        if self.shared.listeners.has_streams() && !self.is_replaying() && !self.is_dry_run() {
            let event = || Event::live(&self.address, self.id, frame.key(), kind());
            self.shared.listeners.offer(self.root(), self.steps.load(Relaxed), event);
        }
    }
}
