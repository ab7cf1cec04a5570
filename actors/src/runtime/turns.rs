//! What a view of a conversation is made from: an instance's runs with their events, and the words not yet on record.

use std::{collections::HashMap, sync::atomic::Ordering::SeqCst, time::Duration};

use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::time::timeout;

use super::{Instance, Kernel, Run};
use crate::{
    Event, EventKind, Id, Message, Result, RunFilter, RunInfo, StateTree, Status,
    command::{Command, Receipt, stopped},
    journal::{Card, Record, RunRow},
    listeners::{Heard, Listening, LiveEvents},
    runs::PAGE,
};

/// A run's node may have died, and nobody is to wait for another to take over.
const WORDS_WAIT: Duration = Duration::from_secs(2);

/// How many messages a listing holds whole at a time.
const MESSAGES_AT_ONCE: usize = 8;

impl Run {
    /// What the run is saying to its user, or was when it was cancelled: for each such effect, one token with all its words.
    #[doc(hidden)]
    pub async fn words(&self) -> Result<Vec<Event>> {
        Ok(self.words_of(self.shared().journal.row(self.id()).await?).await)
    }

    async fn words_of(&self, RunRow { info, mut cut_off, .. }: RunRow) -> Vec<Event> {
        if info.status == Status::Running {
            let asked = self.shared().coordinator.request(self.address(), Command::Words { run: info.id });
            if let Ok(Ok(Receipt::Words(words))) = timeout(WORDS_WAIT, asked).await {
                cut_off = words;
            }
        }
        let token = |(call, text)| Event::live(self.address(), info.id, &call, EventKind::Token { text, offset: 0 });
        cut_off.into_iter().map(|words| Event { spoken: true, ..token(words) }).collect()
    }
}

impl Instance {
    /// Gives `hear` the events of a page of the runs that no rewind has taken back: first all that is on record, oldest
    /// first, then for each run its [words](Run::words) and a [`Run`](EventKind::Run). Returns the position after which
    /// the next page begins, if there may be one.
    #[doc(hidden)]
    pub async fn recall(
        &self,
        card: &Card,
        after: Option<u64>,
        newest_first: bool,
        limit: usize,
        mut hear: impl FnMut(Event),
    ) -> Result<Option<u64>> {
        let (journal, address) = (&self.shared().journal, self.address()?);
        let mut filter = RunFilter {
            instance: Some(address.clone()),
            after,
            newest_first,
            limit: limit + 1,
            ..RunFilter::default()
        };
        let mut rows = Vec::new();
        while rows.len() <= limit {
            let page = journal.runs(&filter).await?;
            let is_last = page.len() < filter.limit;
            filter.after = page.last().map(|row| row.info.position);
            rows.extend(page.into_iter().filter(|row| !card.has_taken_back(row.first)));
            if is_last {
                break;
            }
        }
        let next = rows.get(limit.saturating_sub(1)).filter(|_| rows.len() > limit).map(|row| row.info.position);
        rows.truncate(limit);
        rows.sort_by_key(|row| row.info.position);

        // The words come first, since a reply that ends meanwhile is then on record.
        let mut closing = Vec::new();
        for row in &rows {
            let run = Run::new(self.kernel.clone(), row);
            closing.extend(run.words_of(row.clone()).await);
            let info = Box::new(run.listed(row.clone()).await?);
            closing.push(Event::live(address, run.id(), &"".into(), EventKind::Run { info }));
        }
        let end = |row: &RunRow| if row.info.status.has_ended() { row.last } else { u64::MAX };
        let ends: HashMap<_, _> = rows.iter().map(|row| (row.info.id, end(row))).collect();
        let mut read = 0;
        for row in &rows {
            read = read.max(row.first.saturating_sub(1));
            while read < end(row) {
                let wanted = usize::try_from(end(row) - read).map_or(PAGE, |left| left.clamp(PAGE / 8, PAGE));
                let page = journal.entries(address, read, wanted).await?;
                read = page.last().filter(|_| page.len() == wanted).map_or(u64::MAX, |entry| entry.seq);
                let own = page.iter().filter(|entry| ends.get(&entry.run).is_some_and(|end| entry.seq <= *end));
                own.filter_map(|entry| Event::of(address, entry)).for_each(&mut hear);
            }
        }
        closing.into_iter().for_each(hear);
        Ok(next)
    }

    /// The state that the instance was [seeded](Self::seed) with, and an id for that. A fork has none.
    #[doc(hidden)]
    pub async fn seeded_with(&self) -> Result<Option<(Id, StateTree)>> {
        let journal = &self.shared().journal;
        let mut first = match journal.entries(self.address()?, 0, 2).await {
            // Its first entries have expired.
            Err(missing) if missing.is_damage() => return Ok(None),
            entries => entries?.into_iter(),
        };
        Ok(first
            .next()
            .filter(|seed| first.next().is_none_or(|next| next.run != seed.run))
            .and_then(|seed| if let Record::Seeded { state } = seed.record { Some((seed.run, state)) } else { None }))
    }

    /// The title that the instance would have if a user had created it.
    #[doc(hidden)]
    pub async fn opening_words(&self) -> Option<std::sync::Arc<str>> {
        let first = self.shared().journal.entries(self.address().ok()?, 0, 2).await.ok()?;
        first.into_iter().find_map(|entry| match entry.record {
            Record::Accepted { message, .. } => crate::instance::title_of(&message),
            _ => None,
        })
    }

    /// Begins to watch for changes in the instance's list of runs.
    #[doc(hidden)]
    pub fn watch(&self) -> Result<Watch> {
        let listeners = &self.shared().listeners;
        Ok(Watch { live: listeners.watch(self.address()?), interval: listeners.watch_interval() })
    }

    /// The id of the run that a message with this [key](Self::with_key) starts.
    #[doc(hidden)]
    pub fn run_of(&self, key: &str) -> Id {
        let address = self.address().map_or("", |address| address.qualified());
        Id::derive(&[address.as_bytes(), key.as_bytes()])
    }
}

/// Tells when an instance's list of runs may have changed.
pub struct Watch {
    live: Listening<LiveEvents>,
    interval: Option<Duration>,
}

impl Watch {
    /// Waits for the next sign. Dropping the future loses none.
    pub async fn changed(&mut self) -> Result<()> {
        let LiveEvents { events, overflowed, .. } = &mut self.live.receiver;
        let Ok(mut heard) = timeout(self.interval.unwrap_or(Duration::MAX), events.recv()).await else { return Ok(()) };
        overflowed.store(false, SeqCst);
        // All the signs so far are answered by one look.
        loop {
            if let Heard::Failure(error) = *heard.ok_or_else(stopped)? {
                return Err(error);
            }
            let Ok(next) = events.try_recv() else { return Ok(()) };
            heard = Some(next);
        }
    }
}

impl Kernel {
    /// A page of runs, with what `shorten` leaves of their messages.
    #[doc(hidden)]
    pub async fn runs_with_messages(
        &self,
        filter: &RunFilter,
        shorten: fn(&Message) -> Message,
    ) -> Result<Vec<RunInfo>> {
        let describe = |row: RunRow| async move {
            let info = Run::new(self.clone(), &row).complete(row).await?;
            Ok(RunInfo { message: info.message.as_ref().map(shorten), ..info })
        };
        stream::iter(self.shared().journal.runs(filter).await?)
            .map(describe)
            .buffered(MESSAGES_AT_ONCE)
            .try_collect()
            .await
    }
}
