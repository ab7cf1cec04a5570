//! How an instance serves each command.

use super::{ActorContext, Cause, InstanceActor, Phase, Queued};
use crate::{
    Code, Definition, Error, Id, Question, Result, RunInfo, Status, Timestamp,
    command::{Answer, Appendix, Command, Delivery, Manner, Receipt, Responder},
    journal::{BEHAVIOUR, Record, RunRow, WhenBusy, ledger::OpenRun},
    limits::check_size,
};

impl InstanceActor {
    pub(super) fn serve(&mut self, command: Command, responder: Responder, actor: &mut ActorContext) {
        if let Err(anothers) = self.check_owner(command.user()) {
            return responder.refuse(anothers);
        }
        match command {
            Command::Deliver(delivery) => self.deliver(delivery, responder, actor),
            Command::Wake => responder.send(Ok(Receipt::Done)),
            Command::Notify { run, call, about } => {
                if let Some(active) = self.phase.run().filter(|active| active.execution.id == run)
                    && let Ok(about) = active.execution.stored(about)
                {
                    active.execution.hear(call.as_ref(), *about, false);
                }
                responder.send(Ok(Receipt::Done));
            }
            Command::Answer(answer) => self.answer(answer, responder),
            Command::Signal(signal) => self.signal(signal, responder, actor),
            Command::Discard { name } => self.discard(&name, responder),
            Command::Collect { slot, id } => self.collect(slot, id, responder, actor),
            Command::Expire { before } => self.expire(before, responder, actor),
            Command::Cancel { run, manner } => self.cancel(run, manner, responder),
            Command::Resume { run, origin, ended_in } => self.resume(run, origin, ended_in, responder, actor),
            Command::Confide { run, secrets } => {
                self.shared.vault.keep(run, secrets);
                responder.send(Ok(Receipt::Done));
            }
            Command::Words { run } => {
                let active = self.phase.run().filter(|active| active.execution.id == run);
                responder.send(Ok(Receipt::Words(active.map(|it| it.execution.spoken_words()).unwrap_or_default())));
            }
            Command::Holdups => {
                let holdups = self.phase.run().and_then(|active| active.execution.holdups());
                self.respond_when_committed(responder, holdups.map_or(Receipt::Skipped, Receipt::Holdups));
            }
            Command::Question { id } => {
                let question = self.phase.run().and_then(|active| active.execution.question(&id));
                responder.send(Ok(Receipt::Question(question.map(Box::new))));
            }
            Command::Amend(amendment) => self.amend(amendment, responder),
            Command::Append(appendix) => self.append(appendix, responder, actor),
            Command::Erase { before } => self.erase(before, responder, actor),
        }
    }

    fn deliver(&mut self, delivery: Delivery, responder: Responder, actor: &mut ActorContext) {
        if !delivery.maybe_known {
            return self.accept(delivery, responder, actor);
        }
        if let Some(queued) = self.queue.iter().find(|queued| queued.run.id == delivery.id) {
            if let Some(secrets) = delivery.secrets {
                self.shared.vault.keep(delivery.id, secrets);
            }
            return self.respond_when_committed(responder, Receipt::Known(queued.row.clone().into()));
        }
        let (id, log, journal) = (delivery.id, self.log.clone(), self.shared.journal.clone());
        let look_up = async move {
            if log.holds_row(id) {
                log.flushed().await?;
            }
            journal.run(id).await
        };
        self.after(actor, look_up, |this, known, actor| match known.transpose() {
            Some(known) => responder.send(known.map(|row| Receipt::Known(row.into()))),
            None => this.accept(delivery, responder, actor),
        });
    }

    fn accept(&mut self, delivery: Delivery, responder: Responder, actor: &mut ActorContext) {
        if delivery.origin.as_ref().is_some_and(|origin| origin.withdrawn) {
            // The run's id is taken by a run that ends without having begun, and so cannot be resumed.
            let Some(queued) = self.record_acceptance(Delivery { origin: None, ..delivery }, None, WhenBusy::Queue)
            else {
                return;
            };
            let row = queued.row.clone();
            let cancelled = Error::new(Code::Cancelled, "the run was cancelled before its message came");
            self.end(queued, Record::Withdrawn, Status::Cancelled, Err(cancelled));
            return self.respond_when_committed(responder, Receipt::Accepted(row.into()));
        }
        match self.enqueue(delivery, actor).map(|()| self.queue.back()) {
            Ok(None) => {}
            Ok(Some(accepted)) => {
                self.respond_when_committed(responder, Receipt::Accepted(accepted.row.clone().into()))
            }
            Err(refusal) => responder.refuse(refusal),
        }
    }

    pub(super) fn enqueue(&mut self, delivery: Delivery, actor: &mut ActorContext) -> Result<()> {
        let (definition, when_busy) = self.admit(&delivery)?;
        self.keep_source(definition.source.as_ref());
        let is_from_outside = delivery.origin.as_ref().is_none_or(|origin| !origin.is_local());
        self.claim(delivery.user.as_deref().filter(|_| is_from_outside), &delivery.message);
        let Some(mut queued) = self.record_acceptance(delivery, definition.hash(), when_busy) else { return Ok(()) };
        if when_busy != WhenBusy::Interrupt {
            queued.row.info.set_blockers(self.blockers_ahead());
        }
        self.queue.reserve_exact(usize::from(self.queue.capacity() == 0));
        self.queue.push_back(queued);
        if self.queue.len() == 1 {
            self.start_next_run(Some(definition), actor);
        } else {
            self.store_row(self.queue.len() - 1);
            self.heed_queue_from(self.queue.len() - 1);
        }
        Ok(())
    }

    pub(super) fn record_acceptance(
        &self,
        delivery: Delivery,
        definition: Option<Id>,
        when_busy: WhenBusy,
    ) -> Option<Queued> {
        let Delivery { id, message, origin, trace, user, secrets, .. } = delivery;
        if let Some(secrets) = secrets {
            self.shared.vault.keep(id, secrets);
        }
        let entry = self.log.append_copy(
            id,
            Record::Accepted { message, definition, origin, behaviour: BEHAVIOUR, when_busy, trace, user },
        );
        let run = OpenRun::accepted(&entry)?;
        let row = self.row_of(&run);
        Some(self.queued(run, row, Cause::JustHeardFrom))
    }

    /// Gives the definition for the message, and what it does to the runs ahead of it.
    fn admit(&self, delivery: &Delivery) -> Result<(Definition, WhenBusy)> {
        let (address, limits) = (&self.address, &self.shared.limits);
        let definition = self.shared.definitions.current(address)?;
        let when_busy =
            if self.queue.is_empty() { WhenBusy::Queue } else { delivery.when_busy.unwrap_or(definition.when_busy) };
        check_size("the message", &delivery.message, limits.message_bytes)?;
        let (bytes, queued_bytes) =
            (delivery.message.footprint(), self.queue.iter().map(|it| it.share.load.bytes).sum::<usize>());
        let root = delivery.origin.as_ref().filter(|origin| origin.is_local()).map(|origin| origin.root);
        if delivery.maybe_known && matches!(self.phase, Phase::Idle) && !self.queue.is_empty() {
            // It could not leave while messages keep coming. This one is safe to repeat, and another node does so.
            Err(Error::new(Code::Store, format_args!("{address} is on its way to another node")))
        } else if when_busy == WhenBusy::Reject {
            Err(Error::new(Code::Busy, format_args!("{address} is busy, and takes no message until it has finished")))
        } else if self.queue.len() >= limits.mailbox {
            Err(Error::new(Code::Overloaded, format_args!("the mailbox of {address} is full ({})", limits.mailbox)))
        } else if queued_bytes > 0 && queued_bytes + bytes > limits.mailbox_bytes {
            let most = limits.mailbox_bytes;
            Err(Error::new(Code::Overloaded, format_args!("the mailbox of {address} is full ({most} `mailbox_bytes`)")))
        } else {
            self.shared.backlog.admit(address.tenant(), root, bytes).map(|()| (definition, when_busy))
        }
    }

    pub(super) fn row_of(&self, run: &OpenRun) -> RunRow {
        let origin = run.origin.as_deref().filter(|origin| origin.is_local());
        let info = RunInfo {
            usage: run.recording.usage,
            user: run.user.as_ref().map(|user| user.id.clone()),
            definition: run.definition,
            forked_from: run.forked_from.clone(),
            ..RunInfo::queued(run.id, self.address.clone(), run.accepted_at)
        };
        RunRow {
            first: run.first,
            parent: origin.map(|origin| origin.run).filter(|parent| *parent != run.id),
            root: origin.map(|origin| origin.root).filter(|root| *root != run.id),
            asker: origin.filter(|origin| origin.reply_to.is_some()).map(|origin| origin.sender.clone()),
            from_flow: origin.is_some(),
            silent: origin.is_some_and(|origin| origin.is_silent()),
            sent: run.recording.sent,
            ..RunRow::of(info)
        }
    }

    pub(super) fn answer(&mut self, answer: Answer, responder: Responder) {
        let (asker, question) = (Question::run_of(&answer.question).ok(), &answer.question);
        if let Some(active) = self.phase.run().filter(|active| Some(active.execution.id) == asker) {
            match active.execution.answer(&answer) {
                Some(Ok(())) => return self.respond_when_committed(responder, Receipt::Done),
                Some(Err(refusal)) => return responder.refuse(refusal),
                None if active.execution.question(question).is_some() => {
                    return active.early_answers.push((answer, responder));
                }
                None => {}
            }
        }
        let why = "it was answered, its time is up, or its run has ended";
        responder.refuse(Error::new(Code::Conflict, format_args!("question {question} is not open: {why}")));
    }

    fn cancel(&mut self, run: Id, manner: Manner, responder: Responder) {
        let cancelled = manner.error();
        if let Some(active) = self.phase.run().filter(|active| active.execution.id == run) {
            active.execution.halt(cancelled);
            return active.cancellers.push(responder);
        }
        if let Some(queued) = self.take_from_queue(run) {
            self.end(queued, Record::Withdrawn, Status::Cancelled, Err(cancelled));
        }
        if let Some(active) = self.phase.run() {
            active.execution.withdraw_steering(run);
        }
        self.respond_when_committed(responder, Receipt::Done);
    }

    fn append(&mut self, appendix: Appendix, responder: Responder, actor: &mut ActorContext) {
        if self.log.last_seq() != appendix.after {
            return responder.send(Ok(Receipt::Skipped));
        }
        // The sender has seen that no effect is in flight. The runs are taken up again from the journal.
        if let Phase::Running(active) = std::mem::replace(&mut self.phase, Phase::Idle) {
            active.give_up(&Error::new(Code::Overloaded, "the run was moved to another definition just then"));
        }
        self.queue.clear();
        let resumes = appendix.records.iter().any(|record| matches!(record, Record::Resumed { .. }));
        let read = self.read(resumes.then_some(appendix.run));
        self.after(actor, read, move |this, read, actor| {
            this.extend(read, appendix, responder, actor);
        });
    }

    fn erase(&mut self, before: Option<Timestamp>, responder: Responder, actor: &mut ActorContext) {
        if !self.queue.is_empty() || self.log.last_seq() == 0 {
            return responder.send(Ok(Receipt::Skipped));
        }
        self.delete(before, responder, actor);
    }

    pub(super) fn delete(&mut self, before: Option<Timestamp>, responder: Responder, actor: &mut ActorContext) {
        let (log, journal) = (self.log.clone(), self.shared.journal.clone());
        let fence = self.lease.map_or(0, |lease| lease.fence);
        let erase = async move {
            log.flushed().await?;
            if let Some(before) = before
                && journal.entries(log.address(), log.last_seq() - 1, 1).await?.iter().any(|last| last.at >= before)
            {
                return Ok(Receipt::Skipped);
            }
            journal.erase(log.address(), fence).await.map(|()| Receipt::Done)
        };
        self.after(actor, erase, |this, erased, actor| {
            responder.send(erased);
            this.shared.listeners.tell_watchers(&this.address);
            this.phase = Phase::Idle;
            this.load(actor);
        });
    }
}
