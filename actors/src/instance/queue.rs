//! An instance's runs, one at a time: starting one, following its status, and ending it.

use std::sync::Arc;

use actix::{ActorFutureExt, AsyncContext, WrapFuture};
use tracing::Instrument;

use super::{
    ActiveRun, ActorContext, Cause, InstanceActor, Pace, Phase, Queued,
    work::{Ending, Fit, Order, Work},
};
use crate::{
    Definition, Id, Message, Result, Status, Timestamp,
    command::{Command, Delivery, Manner, Receipt},
    journal::{BEHAVIOUR, Provenance, Record, RunRow, Source, Suspicion, Wake, WhenBusy},
    run::{Execution, Mode, Progress},
    run_info::Blockers,
};

impl InstanceActor {
    /// `current` spares a look in the catalogue.
    pub(super) fn start_next_run(&mut self, current: Option<Definition>, actor: &mut ActorContext) {
        let Some(&mut Queued { ref mut run, ref mut row, cause, .. }) = self.queue.front_mut() else { return };
        let current = current.map_or_else(|| self.shared.definitions.current(&self.address), Ok);
        // A run that has not begun takes the definition of today, whichever one accepted its message.
        let is_newer = |current: &&Definition| (current.hash(), BEHAVIOUR) != (run.definition, run.behaviour);
        let repinned = current.as_ref().ok().filter(|_| !run.began).filter(is_newer);
        if let Some(current) = repinned {
            (run.definition, run.behaviour) = (current.hash(), BEHAVIOUR);
            self.log.append(run.id, Record::Pinned { definition: run.definition, behaviour: BEHAVIOUR });
            row.info.definition = run.definition;
        }
        let (terms, on_trial) = self.shared.probation.examine(row, &run.recording).unzip();
        let mode = Mode::Live { log: self.log.clone(), instance: actor.address().recipient() };
        let execution = Execution::new(self.shared.clone(), self.address.clone(), run, mode);
        let (message, pinned, began) = (std::mem::take(&mut run.message), run.definition, run.began);
        let trace = run.trace.clone();
        if row.info.status == Status::Queued {
            row.info.status = Status::Running;
            row.info.set_blockers(Blockers::default());
            self.store_row(0);
        }
        if !self.signals.is_empty() {
            execution.offer_signals(self.signals.iter().map(|(signal, _)| signal.clone()));
        }
        self.keep_source(repinned.and_then(|current| current.source.as_ref()));

        let span = tracing::info_span!(parent: None, "run", run = %execution.id, address = %self.address, traceparent = trace.as_deref(), "error.type" = tracing::field::Empty);
        let (root, fit) = (self.root.take().unwrap_or_default(), std::mem::replace(&mut self.fit, Fit::Unknown));
        let mut work = Work { run: execution.clone(), log: self.log.clone(), root, fit };
        let perform =
            async move { (work.perform(Order { message, current, pinned, cause, began, terms }).await, work) };
        actor.spawn(perform.instrument(span).into_actor(self).map(|(ending, work), this, actor| {
            // The instance may have given the run up, and even have started it anew.
            if this.phase.run().is_some_and(|active| Arc::ptr_eq(&active.execution, &work.run)) {
                (this.root, this.fit) = (Some(work.root), work.fit);
                match ending {
                    Ok(ending) => this.finish_run(ending, actor),
                    Err(obstacle) => this.abort(obstacle),
                }
            }
            this.refresh(actor);
        }));
        let (pace, (cancellers, early_answers)) =
            (Pace::Working(self.shared.registry.activity.hold()), Default::default());
        self.phase =
            Phase::Running(Box::new(ActiveRun { execution, pace, alarm: None, on_trial, cancellers, early_answers }));
        self.heed_queue_from(1);
    }

    /// Lets the queued messages from that place on interrupt or steer the run in progress.
    pub(super) fn heed_queue_from(&mut self, place: usize) {
        let Some(ActiveRun { execution, .. }) = self.phase.run() else { return };
        for Queued { run, .. } in self.queue.iter().skip(place) {
            match run.when_busy {
                WhenBusy::Interrupt => drop(execution.halt(Manner::Interrupt.error())),
                WhenBusy::Steer => execution.offer_steering(run.id, run.message.clone()),
                WhenBusy::Queue | WhenBusy::Reject => {}
            }
        }
    }

    fn finish_run(&mut self, Ending { status, reply, changes, memos }: Ending, actor: &mut ActorContext) {
        let Phase::Running(active) = std::mem::replace(&mut self.phase, Phase::Idle) else { return };
        let Some(mut queued) = self.queue.pop_front() else { return };
        let (execution, progress) = (&active.execution, active.execution.progress());
        (queued.row.info.usage, queued.row.sent) = (progress.usage, progress.sent);
        queued.row.info.said = (status == Status::Cancelled).then(|| execution.said()).flatten();
        if status == Status::Cancelled {
            queued.row.cut_off = execution.spoken_words();
        }
        let sequel = execution.take_sequel("").filter(|_| status == Status::Done);
        let sequel = sequel.map(|message| self.sequel_of(execution, message));
        queued.row.info.continued = sequel.as_ref().map(|sequel| sequel.id);
        let finished = Record::Finished { changes, error: reply.as_ref().err().cloned(), memos };
        let ended_at = self.end(queued, finished, status, reply.clone());
        self.queue.front_mut().into_iter().for_each(|next| next.run.turn_at = ended_at);
        if status == Status::Done && !self.signals.is_empty() {
            let taken = execution.taken_signals();
            self.signals.retain(|(signal, _)| !taken.contains(&signal.id));
        }
        for run in execution.joined() {
            if let Some(mut joined) = self.take_from_queue(run) {
                joined.row.info.joined = Some(execution.id);
                self.end(joined, Record::Joined { into: execution.id }, status, reply.clone());
            }
        }

        active.cancellers.into_iter().for_each(|responder| self.respond_when_committed(responder, Receipt::Done));
        active.early_answers.into_iter().for_each(|(answer, responder)| self.answer(answer, responder));
        self.show_queue_blocked_on(&Blockers::default());
        if let Some(sequel) = sequel {
            self.accept_sequel(sequel);
        }
        if status == Status::Cancelled {
            self.queue.iter_mut().for_each(|behind| behind.cause = Cause::MaybeCancelled);
        }
        if self.queue.is_empty() {
            // An idle instance keeps no room for runs.
            self.queue = Default::default();
        }
        if !self.shared.coordinator.is_handing_over() {
            self.start_next_run(None, actor);
        }
        self.count_towards_snapshot(actor);
    }

    fn sequel_of(&self, run: &Execution, message: Message) -> Delivery {
        let id = run.id_of("", b"sequel");
        let conditions = run.conditions_for(["", "sequel"]);
        let origin = Some(Provenance { conditions, ..Provenance::delayed(id, &self.address) }.into());
        Delivery { origin, user: run.user.clone(), secrets: self.shared.vault.of(run.id), ..Delivery::new(id, message) }
    }

    /// It takes the place of the run that has ended, and so no limit can refuse it.
    fn accept_sequel(&mut self, delivery: Delivery) {
        // Its definition is pinned when it begins.
        if let Some(queued) = self.record_acceptance(delivery, None, WhenBusy::Queue) {
            self.queue.push_back(queued);
            self.store_row(self.queue.len() - 1);
        }
    }

    pub(super) fn take_from_queue(&mut self, run: Id) -> Option<Queued> {
        self.queue.remove(self.queue.iter().position(|queued| queued.run.id == run)?)
    }

    pub(super) fn end(
        &mut self,
        queued: Queued,
        record: Record,
        status: Status,
        outcome: Result<Message>,
    ) -> Timestamp {
        let Queued { run, mut row, .. } = queued;
        let (seq, at) = self.log.append(run.id, record);
        (row.info.status, row.info.output, row.info.error) = (status, outcome.as_ref().ok().cloned(), outcome.err());
        row.info.set_blockers(Blockers::default());
        row.info.ended_at = Some(at);
        (row.last, row.wake, row.suspicion) = (seq, Wake::Now, None);
        self.shared.coordinator.run_ended(&row);
        self.shared.vault.take(run.id);
        self.notify_asker(run.origin.as_deref(), &row);
        self.shared.post.report(&self.log, &row);
        if let (Status::Failed, Some(error), None) = (status, &row.info.error, &row.asker)
            && !self.shared.listeners.is_heard(run.id)
        {
            // The message stays out, since it may quote users' text.
            let (address, code, path) = (&self.address, error.code(), error.path());
            tracing::warn!(target: "flowact::unheard", run = %run.id, %address, %code, path, "a run failed, and nobody waits for it");
        }
        self.log.put_row(row);
        at
    }

    /// Brings the stored status up to date with the run, and leaves memory if there is nothing to stay for.
    pub(super) fn refresh(&mut self, actor: &mut ActorContext) {
        for (answer, responder) in
            self.phase.run().map(|run| std::mem::take(&mut run.early_answers)).unwrap_or_default()
        {
            self.answer(answer, responder);
        }
        if let Some(run) = self.phase.run() {
            let (progress, activity) = (run.execution.progress(), &self.shared.registry.activity);
            let is_halted = run.execution.check_halt().is_err();
            let pace = match progress.parked && !is_halted {
                true if progress.waiting => Pace::WaitingForOutside,
                true => Pace::Sleeping(activity.hold_asleep()),
                false => Pace::Working(activity.hold()),
            };
            // The run counts as activity until its new status is on its way to the store.
            let _earlier = std::mem::replace(&mut run.pace, pace);
            run.alarm = progress.alarm;
            if progress.current && !is_halted {
                let on_trial = run.on_trial.take();
                self.show(progress);
                if on_trial.is_some() {
                    self.log.then(move |_| drop(on_trial));
                }
            }
        }
        self.consider_leaving(actor);
    }

    pub(super) fn show(&mut self, progress: Progress) {
        let none = Blockers::default();
        self.show_queue_blocked_on(if progress.waiting { &progress.blockers } else { &none });
        let Some(Queued { row, .. }) = self.queue.front_mut() else { return };
        // The run has come further, so only a death from now on counts against it.
        let suspicion =
            row.suspicion.filter(|_| !progress.parked).map(|it| Suspicion { deaths: it.deaths.min(1), ..it });
        let is_cleared = std::mem::replace(&mut row.suspicion, suspicion) != suspicion;
        let status = if progress.waiting { Status::Waiting } else { Status::Running };
        let moved = row.info.status != status || !row.info.has_blockers(&progress.blockers);
        if moved || is_cleared || (row.wake, row.info.usage, row.sent) != (progress.wake, progress.usage, progress.sent)
        {
            let concerns_asker = moved && (row.info.status == Status::Waiting || progress.waiting);
            row.info.set_blockers(progress.blockers);
            (row.info.status, row.info.usage, row.wake, row.sent) =
                (status, progress.usage, progress.wake, progress.sent);
            self.store_row(0);
            if moved && progress.waiting {
                self.shared.post.report(&self.log, &self.queue[0].row);
            }
            if concerns_asker {
                self.notify_asker(self.queue[0].run.origin.as_deref(), &self.queue[0].row);
            }
        }
    }

    /// What holds up a run that joins the queue now.
    pub(super) fn blockers_ahead(&self) -> Blockers {
        let waiting = self.queue.front().filter(|ahead| ahead.row.info.status == Status::Waiting);
        waiting.map(|ahead| ahead.row.info.blockers()).unwrap_or_default()
    }

    /// The runs behind a waiting one show what it waits for, and so do the runs that asked them.
    fn show_queue_blocked_on(&mut self, blockers: &Blockers) {
        if self.queue.back().is_none_or(|last| last.row.info.has_blockers(blockers)) {
            return;
        }
        for place in usize::from(self.phase.run().is_some())..self.queue.len() {
            self.queue[place].row.info.set_blockers(blockers.clone());
            self.store_row(place);
            self.notify_asker(self.queue[place].run.origin.as_deref(), &self.queue[place].row);
        }
    }

    pub(super) fn store_row(&mut self, place: usize) {
        let Some(Queued { row, .. }) = self.queue.get_mut(place) else { return };
        if row.info.is_blocked() {
            (row.last, _) = self.log.append(row.info.id, Record::Waiting);
        }
        self.log.put_row(row.clone());
    }

    fn notify_asker(&self, origin: Option<&Provenance>, row: &RunRow) {
        let Some(Provenance { sender, run, reply_to: Some(call), .. }) = origin else { return };
        let Ok(asker) = self.address.resolve(sender) else { return };
        let (run, call, about) = (*run, Some(call.clone()), Box::new(row.info.clone()));
        let coordinator = self.shared.coordinator.clone();
        // A commit that fails may yet have been kept, and then no later notification comes. So the asker must look again.
        self.log.then(move |kept| coordinator.post(&asker, Command::Notify { run, call, about: kept.map(|()| about) }));
    }

    pub(super) fn keep_source(&self, source: Option<&Source>) {
        if let Some(source) = source.filter(|source| !self.shared.definitions.stored.contains(&source.hash)) {
            self.log.write(|commit| commit.sources.push(source.clone()));
        }
    }
}
