//! A run's events as a stream that misses nothing which the journal holds.

use std::{collections::VecDeque, sync::atomic::Ordering::SeqCst};

use futures_util::{Stream, stream};

use super::Run;
use crate::{
    Event, EventKind, Result,
    command::stopped,
    journal::RunRow,
    listeners::{Heard, Listening, LiveEvents},
    runs::PAGE,
};

/// The events of one run. The last is [`EventKind::Run`], when the run has ended or waits for a person.
///
/// A slow reader never slows the run. It loses live events, is told so, and reads the rest from the journal.
pub struct Events {
    run: Run,
    live: Listening<LiveEvents>,
    /// Events that come before any live one.
    backlog: VecDeque<Event>,
    /// While the journal is being read: how far, and the last entry that can be this run's.
    reading: Option<(u64, u64)>,
    /// The last entry that was read, of whichever run.
    read: u64,
    seen: u64,
    ended: bool,
    goes_past_waits: bool,
}

impl Events {
    /// `live` was opened before `row` was read, or before the run's message was delivered, so that nothing falls between.
    pub(super) fn new(run: Run, live: Listening<LiveEvents>, row: &RunRow, after: u64) -> Self {
        live.knows_row();
        let seen = after.max(row.first.saturating_sub(1));
        let last = if row.info.status.has_ended() { row.last } else { u64::MAX };
        Self {
            run,
            live,
            backlog: VecDeque::new(),
            reading: Some((seen, last)),
            read: seen,
            seen,
            ended: seen >= last,
            goes_past_waits: false,
        }
    }

    /// For a run that is known to be new, all of whose events come live.
    pub(super) fn skip_journal(mut self) -> Self {
        self.reading = None;
        self
    }

    /// Reads the first page now. Read later, it would hold steps whose tokens are still among the live events.
    pub(super) async fn read_past(mut self) -> Result<Self> {
        if !self.ended {
            self.refill().await?;
        }
        Ok(self)
    }

    /// Goes on when the run waits, and so ends only with the run.
    #[doc(hidden)]
    pub fn past_waits(self) -> Self {
        Self { goes_past_waits: true, ..self }
    }

    /// The run that the events are of.
    pub fn run(&self) -> &Run {
        &self.run
    }

    /// The next event. Dropping the future loses none.
    pub async fn next(&mut self) -> Option<Result<Event>> {
        while !self.ended {
            match self.advance().await {
                Ok(None) => {}
                Ok(Some(event)) => return Some(Ok(event)),
                Err(error) => {
                    self.ended = true;
                    return Some(Err(error));
                }
            }
        }
        None
    }

    /// The same events as a [`Stream`].
    pub fn into_stream(self) -> impl Stream<Item = Result<Event>> + Send {
        stream::unfold(self, async |mut events| Some((events.next().await?, events)))
    }

    async fn advance(&mut self) -> Result<Option<Event>> {
        let Some(event) = self.backlog.front_mut() else { return self.refill().await.map(|()| None) };
        if event.id.is_some_and(|id| id <= self.seen) {
            // A reader that claims to have seen more than there is would otherwise wait for ever.
            if event.is_rest() && event.id < Some(self.seen) {
                let row = self.run.shared().journal.row(event.run).await?;
                self.ended = row.info.status.has_ended() && row.last <= self.seen;
            }
            return Ok(self.backlog.pop_front().and(None));
        }
        if event.is_rest() {
            let row = self.run.shared().journal.row(event.run).await?;
            if Some(row.last) == event.id && (row.info.status.has_ended() || row.info.is_blocked()) {
                let is_last = row.info.status.has_ended() || !self.goes_past_waits;
                event.kind = EventKind::Run { info: Box::new(self.run.complete(row).await?) };
                self.ended = is_last;
            }
        }
        self.seen = event.id.unwrap_or(self.seen);
        Ok(self.backlog.pop_front())
    }

    async fn refill(&mut self) -> Result<()> {
        let (id, address) = (self.run.id(), self.run.address());
        let live = &mut self.live.receiver;
        if let Some((after, last)) = self.reading {
            let limit = usize::try_from(last.saturating_sub(after)).map_or(PAGE, |left| left.min(PAGE));
            let page = self.run.shared().journal.entries(address, after, limit).await?;
            self.read = page.last().map_or(after, |entry| entry.seq);
            self.reading =
                page.last().filter(|entry| page.len() == PAGE && entry.seq < last).map(|entry| (entry.seq, last));
            self.backlog
                .extend(page.iter().filter(|entry| entry.run == id).filter_map(|entry| Event::of(address, entry)));
        } else if live.events.is_empty() && live.overflowed.swap(false, SeqCst) {
            self.reading = Some((self.seen, u64::MAX));
            self.backlog.push_back(Event::live(address, id, &"".into(), EventKind::Lagged));
        } else {
            match *live.events.recv().await.ok_or_else(stopped)? {
                Heard::Event(event) => self.backlog.push_back(event),
                Heard::Journal { through } => self.reading = (through > self.read).then_some((self.read, through)),
                Heard::Failure(error) => return Err(error),
            }
        }
        Ok(())
    }
}
