//! An instance's signals and delayed messages, from outside.

use futures_util::future::try_join_all;
use serde::Serialize;

use super::Instance;
use crate::{
    Code, Delayed, Error, Id, Message, Result, Signal, Timestamp,
    command::{Command, Signalling},
    journal::{Envelope, Letter, LetterFilter, Party},
    post::{
        DELAYED, RECEIPTS,
        delayed::{Contents, slot},
    },
};

impl Instance {
    /// Sends a signal, and returns once it is on disk. The instance keeps it until a run [takes](crate::Context::signal)
    /// it. With a [key](Self::with_key) that a signal of this name has had within 30 days, nothing is sent.
    ///
    /// Fails as `invalid_input` if the flow declares the signal and the fields do not fit, and as `overloaded` if the
    /// instance keeps [too many](crate::Limits::signals).
    pub async fn signal(&self, name: &str, fields: impl Serialize) -> Result<()> {
        let (shared, address, fields) = (self.shared(), self.address()?, Message::of(&fields)?);
        self.refuse_if_closing()?;
        shared.definitions.admit_signal(address, name, &fields)?;
        let keyed = self.run.map(|key| Id::derive(&[RECEIPTS.as_bytes(), key.as_bytes(), name.as_bytes()]));
        let signal = Signalling {
            id: keyed.unwrap_or_else(Id::fresh),
            name: name.into(),
            fields,
            may_repeat: keyed.is_some(),
            user: self.user.clone(),
        };
        shared.coordinator.request(address, Command::Signal(signal)).await.map(drop)
    }

    /// The signals that no run has taken, oldest first.
    pub async fn signals(&self) -> Result<Vec<Signal>> {
        let mut ledger = self.shared().journal.ledger(self.address()?).await?;
        let is_taken = |id| ledger.open.iter().any(|run| run.recording.taken.values().any(|taken| *taken == id));
        ledger.signals.retain(|signal| !is_taken(signal.id));
        Ok(ledger.signals)
    }

    /// Throws away those of the [signals](Self::signals) that have this name, and returns their number.
    pub async fn discard_signals(&self, name: &str) -> Result<usize> {
        let discard = Command::Discard { name: name.into() };
        Ok(self.shared().coordinator.request(self.address()?, discard).await?.count())
    }

    /// A page of the delayed messages that the instance has sent and that are still pending, soonest first. It goes on
    /// `after` the one with that [`cursor`](Delayed::cursor).
    pub async fn delayed(&self, after: Option<&str>, limit: usize) -> Result<Vec<Delayed>> {
        let (journal, party) = (&self.shared().journal, Party::Sender(self.address()?.clone()));
        let filter = LetterFilter { lane: DELAYED, party, after: after.map(position_of).transpose()?, limit };
        let envelopes = journal.envelopes(&filter).await?;
        let letters = try_join_all(envelopes.iter().map(|envelope| journal.letter(envelope.slot))).await?;
        let listed = envelopes.iter().zip(letters).filter_map(|(listed, letter)| Some((listed, letter?)));
        listed.map(|(listed, letter)| delayed(listed, letter)).collect()
    }

    /// Withdraws the [delayed](Self::delayed) message with this key or, if it has none, this id. Returns whether it was pending.
    pub async fn withdraw(&self, key_or_id: &str) -> Result<bool> {
        let (journal, address) = (&self.shared().journal, self.address()?);
        for slot in [slot(address, key_or_id)].into_iter().chain(key_or_id.parse().ok()) {
            if let Some(Letter { envelope, .. }) = journal.letter(slot).await?
                && (envelope.lane, envelope.sender.as_ref()) == (DELAYED, Some(address))
            {
                return journal.change_letter(envelope.removal()).await;
            }
        }
        Ok(false)
    }
}

/// The cursor is where the letter was `listed`, since it may have moved by the time that it is read.
fn delayed(listed: &Envelope, Letter { envelope, body }: Letter) -> Result<Delayed> {
    let (Envelope { id, due, attempts, receiver, .. }, Contents { message, key, signal, .. }) = (envelope, body.to()?);
    let to = receiver.ok_or_else(|| Error::new(Code::Store, format_args!("delayed message {id} is damaged")))?;
    let cursor = format!("{}-{}-{}", listed.due.millis(), listed.seq, listed.slot);
    Ok(Delayed { id, to, at: due, key, signal, message, attempts, cursor })
}

fn position_of(cursor: &str) -> Result<(Timestamp, u64, Id)> {
    let read = || {
        let [due, seq, slot] = Vec::from_iter(cursor.split('-')).try_into().ok()?;
        let number = |text: &str| u64::try_from(text.parse::<i64>().ok()?).ok();
        Some((Timestamp::from_millis(number(due)?), number(seq)?, slot.parse().ok()?))
    };
    read().ok_or_else(|| Error::new(Code::InvalidInput, format_args!("`{cursor}` is no cursor of this listing")))
}
