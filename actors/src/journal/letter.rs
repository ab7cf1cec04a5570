//! What a store keeps for a later time: delayed messages, reports to the outside, and the like.

use futures_util::{Stream, TryStreamExt, stream};

use super::Journal;
use crate::{Address, Error, Id, Result, Timestamp, Value};

const PAGE: usize = 128;

/// What is known of a [`Letter`] without reading its body.
#[derive(Clone, Debug, PartialEq)]
pub struct Envelope {
    /// Its place, which holds one letter at a time.
    pub slot: Id,
    /// Tells it from an earlier or later letter in that place.
    pub id: Id,
    /// The queue that it is in. Each lane is worked through apart from the others.
    pub lane: Id,
    /// When it is next to be dealt with.
    pub due: Timestamp,
    /// Orders the letters of one sender that are due together.
    pub seq: u64,
    /// How often dealing with it has failed.
    pub attempts: u32,
    /// The letter is erased with this instance.
    pub sender: Option<Address>,
    /// And with this one.
    pub receiver: Option<Address>,
}

impl Envelope {
    pub(crate) fn new(lane: Id, id: Id, due: Timestamp) -> Self {
        Self { slot: id, id, lane, due, seq: 0, attempts: 0, sender: None, receiver: None }
    }

    /// Its place in a listing.
    pub fn position(&self) -> (Timestamp, u64, Id) {
        (self.due, self.seq, self.slot)
    }

    pub(crate) fn removal(&self) -> LetterChange {
        LetterChange::Remove { slot: self.slot, id: Some(self.id) }
    }

    pub(crate) fn move_to(&self, due: Timestamp, attempts: u32) -> LetterChange {
        LetterChange::Move { slot: self.slot, id: self.id, from: self.due, to: due, attempts }
    }
}

/// Something to be done at a time. It takes no memory until then.
#[derive(Clone, Debug, PartialEq)]
pub struct Letter {
    /// Where it is, and when it is due.
    pub envelope: Envelope,
    /// What its lane needs to deal with it.
    pub body: Value,
}

/// A write to one slot.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs, reason = "each variant's sentence names its fields")]
pub enum LetterChange {
    /// Keeps the letter, in place of any other in its slot.
    Put(Letter),
    /// Keeps the letter if its slot is empty.
    Add(Letter),
    /// Empties the `slot`; with an `id`, only if it holds that letter.
    Remove { slot: Id, id: Option<Id> },
    /// If the `slot` holds the letter `id` and that is due at `from`, makes it due at `to` and sets its `attempts`.
    Move { slot: Id, id: Id, from: Timestamp, to: Timestamp, attempts: u32 },
}

impl LetterChange {
    /// The slot that it writes to.
    pub fn slot(&self) -> Id {
        match self {
            Self::Put(letter) | Self::Add(letter) => letter.envelope.slot,
            Self::Remove { slot, .. } | Self::Move { slot, .. } => *slot,
        }
    }
}

/// Which envelopes to list, in the order of their [position](Envelope::position).
#[derive(Clone, Debug)]
pub struct LetterFilter {
    /// Only this lane's.
    pub lane: Id,
    /// Only this instance's.
    pub party: Party,
    /// Goes on after this position.
    pub after: Option<(Timestamp, u64, Id)>,
    /// The size of the page.
    pub limit: usize,
}

impl dyn Journal + '_ {
    /// All envelopes of a lane, in order.
    pub(crate) fn lane(&self, lane: Id) -> impl Stream<Item = Result<Envelope>> + Send + '_ {
        let first = LetterFilter { lane, party: Party::Any, after: None, limit: PAGE };
        let pages = stream::try_unfold(first, move |mut filter| async move {
            let page = self.envelopes(&filter).await?;
            filter.after = page.last().map(Envelope::position);
            Ok::<_, Error>(filter.after.map(|_| (stream::iter(page.into_iter().map(Ok)), filter)))
        });
        pages.try_flatten()
    }
}

/// Whose letters.
#[derive(Clone, Debug)]
pub enum Party {
    /// Everyone's.
    Any,
    /// Those from this instance.
    Sender(Address),
    /// Those to this instance.
    Receiver(Address),
}
