//! Spares the network the start of a prompt that it has read before, in this or an earlier request.

use std::collections::VecDeque;

use super::net::Memory;

/// What the requests that have ended may keep.
const KEPT_BYTES: usize = 1 << 30;
const KEPT_TEXTS: usize = 64;
/// A request waits for another to read their common start, if that spares it so many tokens.
const WORTH_A_WAIT: usize = 16;

/// Tokens, and what the network remembers of those that it has read.
pub(super) struct Text {
    /// Tenants share nothing, since a reply's speed would tell one what another has asked.
    pub tenant: String,
    pub tokens: Vec<u32>,
    pub memory: Memory,
}

impl Text {
    fn in_common(&self, other: &Self) -> usize {
        let same = self.tokens.iter().zip(&other.tokens).take_while(|(own, others)| own == others);
        if self.tenant == other.tenant { same.count() } else { 0 }
    }
}

/// The latest texts that have ended, oldest first.
#[derive(Default)]
pub(super) struct Prefixes(VecDeque<Text>);

impl Prefixes {
    /// The most that is known of a new text. `None` while one of those in progress is about to read much more of it.
    pub fn recall<'a>(&'a self, new: &'a Text, in_progress: impl Iterator<Item = &'a Text>) -> Option<Memory> {
        let (mut best, mut known, mut coming) = (new, 0, 0);
        for other in self.0.iter().chain(in_progress) {
            // The last token must go through the network, to give the scores of the next.
            let common = new.in_common(other).min(new.tokens.len().saturating_sub(1));
            coming = coming.max(common);
            if common.min(other.memory.length()) > known {
                (best, known) = (other, common.min(other.memory.length()));
            }
        }
        (coming < known + WORTH_A_WAIT).then(|| best.memory.prefix(known))
    }

    pub fn keep(&mut self, mut text: Text) {
        text.tokens.truncate(text.memory.length());
        self.0.retain(|older| older.in_common(&text) < older.tokens.len());
        self.0.push_back(text);
        while self.0.len() > KEPT_TEXTS || self.0.iter().map(|text| text.memory.bytes()).sum::<usize>() > KEPT_BYTES {
            self.0.pop_front();
        }
    }
}
