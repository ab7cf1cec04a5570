//! Delayed messages, and the receipts that keep a signal from being taken twice.

use std::{future::ready, sync::Arc, time::Duration};

use futures_util::{FutureExt, Stream, TryStreamExt, future::LocalBoxFuture};
use serde::{Deserialize, Serialize};

use super::{
    DELAYED, RECEIPTS,
    courier::{Duty, backoff},
};
use crate::{
    Address, Error, Id, Message, Result, Timestamp, User, Value,
    command::Command,
    journal::{Envelope, Journal, Letter},
    shared::Shared,
};

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// How long a signal's idempotency key holds.
const RECEIPTS_KEPT: Duration = Duration::from_secs(30 * 86_400);

/// The body of a delayed message's letter.
#[derive(Serialize, Deserialize)]
pub(crate) struct Contents {
    pub message: Message,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<Arc<str>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signal: Option<Arc<str>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user: Option<Arc<User>>,
}

impl Contents {
    pub fn letter(&self, id: Id, from: &Address, to: Address, due: Timestamp, seq: u64) -> Result<Letter> {
        let slot = self.key.as_ref().map_or(id, |key| slot(from, key));
        let (sender, receiver) = (Some(from.clone()), Some(to));
        let envelope = Envelope { slot, seq, sender, receiver, ..Envelope::new(DELAYED, id, due) };
        Ok(Letter { envelope, body: Value::of(self)? })
    }
}

pub(crate) fn slot(sender: &Address, key: &str) -> Id {
    Id::derive(&[DELAYED.as_bytes(), sender.qualified().as_bytes(), key.as_bytes()])
}

/// The pending messages of a tenant's instances, earliest first.
pub(crate) fn of_tenant<'a>(journal: &'a dyn Journal, tenant: &'a str) -> impl Stream<Item = Result<Envelope>> + 'a {
    let is_own = move |envelope: &Envelope| envelope.receiver.as_ref().is_some_and(|to| to.tenant() == tenant);
    journal.lane(DELAYED).try_filter(move |envelope| ready(is_own(envelope)))
}

pub(crate) fn receipt(signal: Id, receiver: &Address) -> Letter {
    let envelope = Envelope::new(RECEIPTS, signal, Timestamp::now() + RECEIPTS_KEPT);
    Letter { envelope: Envelope { receiver: Some(receiver.clone()), ..envelope }, body: Value::Null }
}

/// Only tells the receiver, which takes the letter out of the store in the commit that accepts it.
pub(super) struct Delivering;

impl Duty for Delivering {
    fn lane(&self) -> Id {
        DELAYED
    }

    fn at_once(&self) -> usize {
        128
    }

    fn has_room(&self, shared: &Shared) -> bool {
        !shared.backlog.is_full() && !shared.coordinator.is_handing_over()
    }

    fn perform<'a>(&'a self, shared: &'a Shared, envelope: &'a mut Envelope) -> LocalBoxFuture<'a, Result<()>> {
        let collect = Command::Collect { slot: envelope.slot, id: envelope.id };
        let receipt = envelope.receiver.as_ref().map(|to| shared.coordinator.request(to, collect));
        Box::pin(async { receipt.ok_or_else(|| Error::failed("its address is damaged"))?.await.map(drop) })
    }

    fn after_failure(&self, envelope: &Envelope, error: &Error) -> Option<Duration> {
        if envelope.attempts == 0 || envelope.attempts.is_power_of_two() {
            let (to, attempts) = (envelope.receiver.as_ref().map(Address::as_str), envelope.attempts + 1);
            tracing::warn!(to, attempts, %error, "a delayed message is not yet delivered");
        }
        Some(backoff(envelope, FIRST_PAUSE, LONGEST_PAUSE))
    }
}

pub(super) struct Forgetting;

impl Duty for Forgetting {
    fn lane(&self) -> Id {
        RECEIPTS
    }

    fn at_once(&self) -> usize {
        32
    }

    fn perform<'a>(&'a self, shared: &'a Shared, envelope: &'a mut Envelope) -> LocalBoxFuture<'a, Result<()>> {
        shared.journal.change_letter(envelope.removal()).map(|removed| removed.map(drop)).boxed_local()
    }

    fn after_failure(&self, _: &Envelope, _: &Error) -> Option<Duration> {
        Some(LONGEST_PAUSE)
    }
}
