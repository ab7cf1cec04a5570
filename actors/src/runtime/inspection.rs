//! What an operator asks about a run: whom it has reached, and whether it can go on.

use std::{collections::HashSet, sync::Arc};

use super::Run;
use crate::{Message, Result, RunInfo, journal::ledger::Ledger};

impl Run {
    /// At most so many of the runs that this one has caused, nearest first, each with its sender's step. `shorten`
    /// is applied to their messages and replies.
    #[doc(hidden)]
    pub async fn reach(&self, most: usize, shorten: fn(&Message) -> Message) -> Result<Vec<(Arc<str>, RunInfo)>> {
        let journal = &self.shared().journal;
        let (mut senders, mut seen, mut reached) =
            (std::collections::VecDeque::from([self.id()]), HashSet::new(), Vec::new());
        while let Some(sender) = senders.pop_front() {
            let Some(sender) = journal.run(sender).await? else { continue };
            for (step, _, run) in journal.sendings(&sender).await? {
                if reached.len() == most {
                    return Ok(reached);
                }
                let Some(row) = journal.run(run).await?.filter(|_| seen.insert(run)) else { continue };
                senders.extend(row.sent.then_some(run));
                let mut info = self.complete(row).await?;
                (info.message, info.output) = (info.message.as_ref().map(shorten), info.output.as_ref().map(shorten));
                reached.push((step, info));
            }
        }
        Ok(reached)
    }

    /// Fails as [`resume`](Self::resume) would for a run that has ended. Otherwise tells whether its flow has changed since.
    #[doc(hidden)]
    pub async fn check_resumable(&self) -> Result<bool> {
        let (shared, address) = (self.shared(), self.address());
        let (stored, _) = shared.journal.load_with(address, self.id()).await?;
        Ledger::fold(stored.snapshot, stored.entries)?.check_resumable(self.id())?;
        let pinned = self.info().await?.definition;
        Ok(shared.definitions.current(address).is_ok_and(|current| current.hash() != pinned))
    }
}
