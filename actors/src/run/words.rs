//! The words that a run's models have said of replies which are not whole yet.

use std::sync::Arc;

use super::Execution;
use crate::{
    frame::{self, Frame},
    journal::Words,
};

#[derive(Default)]
pub(super) struct Said {
    text: String,
    /// Of all tokens, also those for which the text had no room.
    bytes: usize,
    spoken: bool,
}

impl Execution {
    /// Returns how many bytes came before.
    pub fn add_words(&self, effect: &Frame, text: &str, spoken: bool) -> usize {
        let mut inner = self.inner.lock();
        let said = inner.words.entry(effect.key().clone()).or_default();
        (said.bytes, said.spoken) = (said.bytes + text.len(), spoken);
        if said.bytes <= self.shared.limits.message_bytes {
            said.text.push_str(text);
        }
        said.bytes - text.len()
    }

    /// The words of the effects in flight that speak to the user.
    pub fn spoken_words(&self) -> Words {
        let inner = self.inner.lock();
        let spoken = inner.words.iter().filter(|(_, said)| said.spoken);
        spoken.map(|(effect, said)| (effect.clone(), said.text.as_str().into())).collect()
    }

    /// Forgets the words of a step that has ended, or are void. A halted run keeps them, for its run object.
    pub fn forget_words_within(&self, step: &Frame) {
        let words = &mut self.inner.lock().words;
        if !words.is_empty() && self.check_halt().is_ok() && words.remove(step.key()).is_none() {
            words.retain(|effect, _| !frame::within(effect, step.key()));
        }
    }

    /// The words of all effects in flight.
    pub fn said(&self) -> Option<Arc<str>> {
        let inner = self.inner.lock();
        let said = Vec::from_iter(inner.words.values().map(|said| said.text.as_str())).join("\n\n");
        (!said.is_empty()).then(|| said.into())
    }

    /// The words of the effects in flight that a call runs itself, and not through its children.
    pub fn said_by(&self, call: &str) -> Option<Arc<str>> {
        let inner = self.inner.lock();
        let mut own =
            frame::below(&inner.words, call).filter(|(effect, _)| frame::child_path(effect) == frame::child_path(call));
        own.next().map(|(_, said)| said.text.as_str().into())
    }
}
