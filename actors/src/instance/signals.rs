//! What reaches an instance past its queue, or after a delay.

use std::sync::Arc;

use super::{ActorContext, InstanceActor};
use crate::{
    Code, Error, Id, Message, Result, Signal, User,
    backlog::{Load, Share},
    command::{Delivery, Receipt, Responder, Signalling},
    journal::{Letter, LetterChange, Provenance, Record, Wake, WhenBusy},
    limits::check_size,
    post::delayed::{Contents, receipt},
    run::Progress,
};

impl InstanceActor {
    pub(super) fn signal(&mut self, signal: Signalling, responder: Responder, actor: &mut ActorContext) {
        let Signalling { id, name, fields, may_repeat, user } = signal;
        if !may_repeat {
            let kept = self.keep_signal(id, name, fields, user.as_deref());
            return self.respond_to(kept, responder);
        }
        self.after(actor, self.read_letter(id), move |this, known, _| {
            let kept = known.and_then(|known| {
                if known.is_none() {
                    this.keep_signal(id, name, fields, user.as_deref())?;
                    this.log.write(|commit| commit.letters.push(LetterChange::Put(receipt(id, &this.address))));
                }
                Ok(())
            });
            this.respond_to(kept, responder);
        });
    }

    /// The letter leaves the store in the commit that accepts its message, so any number of nodes may ask for this.
    pub(super) fn collect(&mut self, slot: Id, id: Id, responder: Responder, actor: &mut ActorContext) {
        self.after(actor, self.read_letter(slot), move |this, letter, actor| {
            let opened = letter.and_then(|letter| match letter.filter(|letter| letter.envelope.id == id) {
                Some(letter) => this.open_letter(letter, actor),
                None => Ok(()),
            });
            this.respond_to(opened, responder);
        });
    }

    fn open_letter(&mut self, Letter { envelope, body }: Letter, actor: &mut ActorContext) -> Result<()> {
        let (id, Contents { message, signal, user, .. }) = (envelope.id, body.to()?);
        if let Some(name) = signal {
            self.keep_signal(id, name, message, None)?;
        } else {
            // Its sender is long gone, and could not be told of a refusal.
            let (origin, when_busy) =
                (envelope.sender.as_ref().map(|it| Provenance::delayed(id, it).into()), Some(WhenBusy::Queue));
            self.enqueue(Delivery { origin, maybe_known: true, when_busy, user, ..Delivery::new(id, message) }, actor)?;
        }
        self.log.write(|commit| commit.letters.push(envelope.removal()));
        Ok(())
    }

    fn read_letter(&self, slot: Id) -> impl Future<Output = Result<Option<Letter>>> + use<> {
        let (log, journal) = (self.log.clone(), self.shared.journal.clone());
        async move {
            if log.holds_letter(slot) {
                log.flushed().await?;
            }
            journal.letter(slot).await
        }
    }

    fn respond_to(&self, outcome: Result<()>, responder: Responder) {
        match outcome {
            Ok(()) => self.respond_when_committed(responder, Receipt::Done),
            Err(refusal) => responder.refuse(refusal),
        }
    }

    fn keep_signal(&mut self, id: Id, name: Arc<str>, fields: Message, user: Option<&User>) -> Result<()> {
        self.admit_signal(&fields)?;
        self.claim(user, &Message::new());
        let (_, at) = self.log.append(id, Record::Signalled { name: name.clone(), fields: fields.clone() });
        self.expect_progress(&name);
        let signal = Signal { id, name, fields, at };
        self.phase.run().into_iter().for_each(|run| run.execution.offer_signals([signal.clone()]));
        self.signals.push(self.kept(signal));
        Ok(())
    }

    fn admit_signal(&self, fields: &Message) -> Result<()> {
        let (address, limits, bytes) = (&self.address, &self.shared.limits, fields.footprint());
        check_size("the signal", fields, limits.message_bytes)?;
        let full = |limit| {
            Err(Error::new(Code::Overloaded, format_args!("{address} keeps all the signals that {limit} allows")))
        };
        let kept_bytes: usize = self.signals.iter().map(|(_, share)| share.load.bytes).sum();
        if self.signals.len() >= limits.signals {
            full(format!("`signals` ({})", limits.signals))
        } else if kept_bytes > 0 && kept_bytes + bytes > limits.mailbox_bytes {
            full(format!("`mailbox_bytes` ({})", limits.mailbox_bytes))
        } else if self.queue.front().is_some_and(|front| !front.row.info.signals.is_empty()) {
            // Like an answer, it may be what frees the memory.
            Ok(())
        } else {
            self.shared.backlog.admit(address.tenant(), None, bytes)
        }
    }

    pub(super) fn kept(&self, signal: Signal) -> (Signal, Share) {
        let load = Load { messages: 0, bytes: signal.fields.footprint() };
        (signal, self.shared.backlog.hold(self.address.tenant(), None, load))
    }

    /// The run may still be replaying. If a crash came before it took the signal, a row that waits would leave it asleep.
    fn expect_progress(&mut self, name: &Arc<str>) {
        let Some(row) = self.queue.front().map(|front| &front.row).filter(|row| row.info.signals.contains(name)) else {
            return;
        };
        let (mut blockers, usage, sent) = (row.info.blockers(), row.info.usage, row.sent);
        blockers.signals.retain(|awaited| awaited != name);
        self.show(Progress {
            parked: false,
            waiting: false,
            current: true,
            blockers,
            alarm: None,
            wake: Wake::Now,
            usage,
            sent,
        });
    }

    pub(super) fn discard(&mut self, name: &str, responder: Responder) {
        let mut taken = self.phase.run().map(|run| run.execution.taken_signals()).unwrap_or_default();
        taken.extend(self.queue.iter().flat_map(|queued| queued.run.recording.taken.values()));
        let is_free = |(signal, _): &mut (Signal, Share)| *signal.name == *name && !taken.contains(&signal.id);
        let signals = Vec::from_iter(self.signals.extract_if(.., is_free).map(|(signal, _)| signal.id));
        self.phase.run().into_iter().for_each(|run| run.execution.withdraw_signals(&signals));
        let count = signals.len();
        if count > 0 {
            self.log.append(Id::fresh(), Record::Discarded { signals });
        }
        self.respond_when_committed(responder, Receipt::Count(count));
    }
}
