//! The actor of one instance. It holds the root flow's state and the queue of runs, and its handlers return at once, so
//! that a cancel or an answer never waits behind work.

mod card;
mod commands;
mod expiry;
mod lifecycle;
mod queue;
mod resume;
mod signals;
mod work;

use std::{collections::VecDeque, sync::Arc};

use actix::{Actor, ActorFutureExt, Addr, AsyncContext, Handler, Recipient, WrapFuture, dev::channel};
use tokio::time::Instant;

use crate::{
    Address, Error, Id, Result, Signal, Timestamp,
    actor_state::ActorState,
    backlog::{Load, Share},
    command::{Answer, Command, Mail, Receipt, Responder},
    gauge::Held,
    journal::{Card, Commit, Lease, RunRow, ledger::OpenRun},
    log::Log,
    probation::OnTrial,
    registry::Inbound,
    run::{Execution, Refresh},
    shared::Shared,
    threads::Placement,
};

pub(crate) use card::{absent, title_of};

type ActorContext = actix::Context<InstanceActor>;

pub(crate) struct InstanceActor {
    address: Address,
    lease: Option<Lease>,
    shared: Arc<Shared>,
    log: Arc<Log>,
    card: Option<Arc<Card>>,
    /// The root flow's state. It is lent to the run in progress.
    root: Option<Box<ActorState>>,
    fit: work::Fit,
    /// The unfinished runs. The first is the one in progress.
    queue: VecDeque<Queued>,
    /// Oldest first, with those that the run in progress has taken.
    signals: Vec<(Signal, Share)>,
    phase: Phase,
    runs_until_snapshot: usize,
    /// How much the registry has sent so far. While it has sent more, the instance may not leave.
    received: u64,
    resting_since: Option<Instant>,
    timer_armed: bool,
    _loaded: Held,
}

enum Phase {
    Idle,
    Running(Box<ActiveRun>),
    /// The instance cannot work. It refuses everything and leaves, and the next command loads it afresh.
    Aborted(Error),
}

struct Queued {
    run: OpenRun,
    row: RunRow,
    cause: Cause,
    share: Share,
}

/// What is known of the run that caused a queued one.
#[derive(Clone, Copy, PartialEq)]
enum Cause {
    JustHeardFrom,
    /// The queued run was loaded from the store, or stood behind a run that was cancelled.
    MaybeCancelled,
}

/// The run in progress.
struct ActiveRun {
    execution: Arc<Execution>,
    pace: Pace,
    alarm: Option<Timestamp>,
    on_trial: Option<OnTrial>,
    cancellers: Vec<Responder>,
    /// Answers to questions that the replay has yet to reach.
    early_answers: Vec<(Answer, Responder)>,
}

/// Whether the run in progress can move. Unless it waits for a person or a signal, it counts as activity.
enum Pace {
    Working(#[expect(dead_code, reason = "it counts until it is dropped")] Held),
    /// Every strand waits, and some for the clock or another instance.
    Sleeping(#[expect(dead_code, reason = "it counts until it is dropped")] Held),
    WaitingForOutside,
}

impl ActiveRun {
    /// Halts the run without a record of that, and refuses the commands that wait for it.
    fn give_up(self, why: &Error) {
        self.execution.halt(why.clone());
        let responders = self.early_answers.into_iter().map(|(_, responder)| responder).chain(self.cancellers);
        responders.for_each(|responder| responder.refuse(why.clone()));
    }
}

impl Phase {
    fn run(&mut self) -> Option<&mut ActiveRun> {
        if let Self::Running(run) = self { Some(run) } else { None }
    }
}

impl InstanceActor {
    /// The mailbox exists before the actor does, so that no sender waits for another thread. Without a runtime, it is closed.
    pub fn start_in(
        shared: Option<Arc<Shared>>,
        address: Address,
        lease: Option<Lease>,
        placement: Placement,
        loaded: Held,
    ) -> Recipient<Inbound> {
        // Capacity 0 is unbounded: actix's own bound does not hold, so the instance counts what it admits.
        let (sender, mailbox) = channel::channel(0);
        if let Some(shared) = shared {
            shared.threads.clone().run(placement, move || {
                let context = actix::Context::with_receiver(mailbox);
                let actor = Self::new(address, lease, shared, loaded, context.address());
                context.run(actor);
            });
        }
        Addr::<Self>::new(sender).recipient()
    }

    fn new(address: Address, lease: Option<Lease>, shared: Arc<Shared>, loaded: Held, this: Addr<Self>) -> Self {
        let (journal, activity, for_log) = (shared.journal.clone(), shared.registry.activity.clone(), shared.clone());
        let on_commit = move |commit: &Commit, roots: &[(Id, Id)], result: &Result<()>| match result {
            Ok(()) => {
                for source in &commit.sources {
                    for_log.definitions.stored.insert(source.hash);
                }
                for_log.listeners.committed(commit, roots);
                for_log.post.committed(commit);
            }
            Err(error) => {
                for_log.unsaved.keep(commit);
                // It may have been kept all the same, with letters that nothing else would have looked for.
                for_log.post.committed(commit);
                commit.runs.iter().for_each(|row| for_log.listeners.fail(row.info.id, error));
                this.do_send(Refresh);
            }
        };
        let fence = lease.map_or(0, |lease| lease.fence);
        Self {
            log: Arc::new(Log::new(address.clone(), fence, journal, activity, Box::new(on_commit))),
            address,
            lease,
            shared,
            card: None,
            root: None,
            fit: work::Fit::Unknown,
            queue: VecDeque::new(),
            signals: Vec::new(),
            phase: Phase::Idle,
            runs_until_snapshot: 0,
            received: 0,
            resting_since: None,
            timer_armed: false,
            _loaded: loaded,
        }
    }

    /// Reads from the store and then goes on. No mail is handled in between.
    fn after<T: 'static>(
        &mut self,
        actor: &mut ActorContext,
        read: impl Future<Output = T> + 'static,
        then: impl FnOnce(&mut Self, T, &mut ActorContext) + 'static,
    ) {
        let active = self.shared.registry.activity.hold();
        actor.wait(read.into_actor(self).map(move |result, this, actor| {
            then(this, result, actor);
            this.refresh(actor);
            drop(active);
        }));
    }

    fn queued(&self, run: OpenRun, row: RunRow, cause: Cause) -> Queued {
        let share = self.shared.backlog.hold(self.address.tenant(), row.root, Load::message(run.message.footprint()));
        Queued { run, row, cause, share }
    }

    fn respond_when_committed(&self, responder: Responder, receipt: Receipt) {
        self.log.then(move |committed| responder.send(committed.map(|()| receipt)));
    }

    fn receive(&mut self, Mail { command, responder, _activity }: Mail, actor: &mut ActorContext) {
        if let Some(run) = self.phase.run() {
            run.execution.expect_refresh();
        }
        let is_unreadable = self.root.is_none() && self.log.last_seq() == 0;
        match (&self.phase, command) {
            (Phase::Aborted(_), Command::Erase { before: None }) if is_unreadable => {
                self.delete(None, responder, actor)
            }
            (Phase::Aborted(error), _) => responder.refuse(error.clone()),
            (_, command) => self.serve(command, responder, actor),
        }
        self.refresh(actor);
    }
}

impl Actor for InstanceActor {
    type Context = ActorContext;

    fn started(&mut self, actor: &mut ActorContext) {
        self.load(actor);
    }
}

impl Handler<Inbound> for InstanceActor {
    type Result = ();

    fn handle(&mut self, inbound: Inbound, actor: &mut ActorContext) {
        self.received += 1;
        self.resting_since = None;
        self.notice_failed_commit();
        match inbound {
            Inbound::Mail(mail) => self.receive(mail, actor),
            Inbound::Drain(_activity) => self.refresh(actor),
            Inbound::Abort(error, _activity) => {
                self.abort(error);
                self.refresh(actor);
            }
        }
    }
}

impl Handler<Refresh> for InstanceActor {
    type Result = ();

    fn handle(&mut self, _: Refresh, actor: &mut ActorContext) {
        self.notice_failed_commit();
        self.refresh(actor);
    }
}
