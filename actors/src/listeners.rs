//! Those who wait for a run or listen to it. They are kept here, and not in its actor, so that they outlast an unload.

use std::collections::HashSet;
use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
};
use std::time::Duration;

use dashmap::{DashMap, mapref::one::RefMut};
use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, oneshot};

use crate::{
    Address, Code, Error, Event, EventKind, Id, Result, RunInfo, Value,
    error::contained,
    gauge::{Gauge, Held},
    journal::{Commit, Entry, Journal, Record, RunRow},
};

/// Events that a listener may be behind by. A run never waits for one; a slower one catches up from the journal.
const STREAM_BUFFER: usize = 1024;

/// Nobody knows whether another node listens, so it is offered the calls of a run's first steps only, if they are small.
const RELAYED_STEPS: u64 = 256;
const RELAYED_BYTES: usize = 16 * 1024;

pub(crate) type Observer = Box<dyn Fn(&Event) + Send + Sync>;

/// Carries notices about runs between nodes. It may lose any of them.
pub(crate) trait Relay: Send + Sync {
    fn publish(&self, run: Id, notice: &Notice);

    /// Lets the listeners [hear](Listeners::hear) what other nodes publish about the run, until the channel closes.
    fn subscribe(&self, run: Id, listeners: Arc<Listeners>, until: oneshot::Receiver<()>);
}

/// What a node publishes about a run.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Notice {
    /// An event that the journal does not hold.
    Live(Box<Event>),
    /// The run has entries up to `through`, and its row may have `moved`. Listeners read both from the store, so a
    /// notice that is lost leaves no gap, and one that is late tells nothing outdated.
    Committed { through: u64, moved: bool },
    /// The run cannot go on for now, and would not on another node.
    Stuck(Error),
}

pub(crate) struct Listeners {
    journal: Arc<dyn Journal>,
    /// Whether others write to the journal too. A stream then reads every event with an id from there.
    has_other_writers: bool,
    relay: Option<Box<dyn Relay>>,
    observers: Vec<Observer>,
    by_run: DashMap<Id, Audience>,
    streams: Gauge,
    /// Counts the listeners that have come, to tell who was there before a look into the store.
    arrivals: AtomicU64,
}

struct Audience {
    arrival: u64,
    /// Since when the run is known to have had a row. If it has none later, it was erased.
    known: Option<u64>,
    _subscription: Option<oneshot::Sender<()>>,
    waiters: Vec<Waiter>,
    streams: Vec<Stream>,
}

struct Waiter {
    arrival: u64,
    until: fn(&RunInfo) -> bool,
    tell: oneshot::Sender<Result<RunRow>>,
}

#[allow(clippy::large_enum_variant, reason = "it is sent in a box")]
pub(crate) enum Heard {
    Event(Event),
    /// The journal holds more of the run.
    Journal {
        through: u64,
    },
    Failure(Error),
}

struct Stream {
    events: mpsc::Sender<Box<Heard>>,
    overflowed: Arc<AtomicBool>,
}

impl Stream {
    fn send(&self, event: Heard) {
        if self.overflowed.load(SeqCst) {
            return;
        }
        if let Err(mpsc::error::TrySendError::Full(event)) = self.events.try_send(Box::new(event)) {
            self.overflowed.store(true, SeqCst);
            // The reader may have emptied the buffer and gone to sleep just before the flag was set.
            let _ = self.events.try_send(event);
        }
    }
}

/// A listener's end of its channel, which takes the listener off the list when it is dropped.
pub(crate) struct Listening<R> {
    pub receiver: R,
    // After the receiver, so that the channel is closed by the time the list is swept.
    sweep: Sweep,
}

impl<R> Listening<R> {
    pub fn knows_row(&self) {
        let Sweep(listeners, run) = &self.sweep;
        if listeners.has_other_writers
            && let Some(mut audience) = listeners.by_run.get_mut(run)
        {
            audience.known.get_or_insert_with(|| listeners.mark());
        }
    }
}

pub(crate) struct LiveEvents {
    pub events: mpsc::Receiver<Box<Heard>>,
    pub overflowed: Arc<AtomicBool>,
    _counted: Held,
}

struct Sweep(Arc<Listeners>, Id);

impl Drop for Sweep {
    fn drop(&mut self) {
        self.0.by_run.remove_if_mut(&self.1, |_, audience| {
            audience.waiters.retain(|waiter| !waiter.tell.is_closed());
            audience.streams.retain(|stream| !stream.events.is_closed());
            audience.waiters.is_empty() && audience.streams.is_empty()
        });
    }
}

/// Those who watch an instance are listed as the audience of a run with this id.
fn watch_key(instance: &Address) -> Id {
    Id::derive(&[b"watch", instance.qualified().as_bytes()])
}

impl Listeners {
    pub fn new(journal: Arc<dyn Journal>, relay: Option<Box<dyn Relay>>, observers: Vec<Observer>) -> Self {
        let (has_other_writers, (by_run, streams, arrivals)) = (journal.directory().is_some(), Default::default());
        Self { journal, has_other_writers, relay, observers, by_run, streams, arrivals }
    }

    pub fn await_row(
        self: &Arc<Self>,
        run: Id,
        until: fn(&RunInfo) -> bool,
    ) -> Listening<oneshot::Receiver<Result<RunRow>>> {
        let (tell, receiver) = oneshot::channel();
        let arrival = self.mark();
        self.audience(run).waiters.push(Waiter { arrival, until, tell });
        Listening { receiver, sweep: Sweep(self.clone(), run) }
    }

    pub fn listen(self: &Arc<Self>, run: Id) -> Listening<LiveEvents> {
        let ((sender, events), overflowed) = (mpsc::channel(STREAM_BUFFER), Arc::<AtomicBool>::default());
        let receiver = LiveEvents { events, overflowed: overflowed.clone(), _counted: self.streams.hold() };
        self.audience(run).streams.push(Stream { events: sender, overflowed });
        Listening { receiver, sweep: Sweep(self.clone(), run) }
    }

    fn audience(self: &Arc<Self>, run: Id) -> RefMut<'_, Id, Audience> {
        self.by_run.entry(run).or_insert_with(|| Audience {
            arrival: self.mark(),
            known: None,
            _subscription: self.relay.as_ref().map(|relay| {
                let (subscription, until) = oneshot::channel();
                relay.subscribe(run, self.clone(), until);
                subscription
            }),
            waiters: Vec::new(),
            streams: Vec::new(),
        })
    }

    pub async fn hear(&self, run: Id, notice: Notice) {
        match notice {
            Notice::Live(event) => self.tell_here(run, &event),
            Notice::Committed { through, moved } => {
                self.point_to_journal(run, through);
                if moved && self.by_run.get(&run).is_some_and(|audience| !audience.waiters.is_empty()) {
                    // If the store fails now, the next tick looks again.
                    let _ = self.look_up(&[run]).await;
                }
            }
            Notice::Stuck(error) => self.fail(run, &error),
        }
    }

    /// Tells the listeners of runs that other nodes may have moved on what the store says of them.
    pub async fn look_up(&self, runs: &[Id]) -> Result<()> {
        // One who comes during the read may know of something later than it shows.
        let before = self.mark();
        let rows = self.journal.rows(runs).await?;
        let found: HashSet<_> = rows.iter().map(|row| row.info.id).collect();
        for run in runs.iter().filter(|run| !found.contains(run)) {
            if self.by_run.get(run).is_some_and(|audience| audience.known.is_some_and(|at| at < before)) {
                self.fail(*run, &Error::new(Code::NotFound, format_args!("run {run} was erased")));
            }
        }
        for row in rows {
            self.point_to_journal(row.info.id, row.last);
            self.wake_waiters(&row, before);
        }
        Ok(())
    }

    pub fn mark(&self) -> u64 {
        if self.has_other_writers { self.arrivals.fetch_add(1, SeqCst) } else { 0 }
    }

    /// The runs that have had a listener since before the mark, in the order in which those came.
    pub fn awaited_before(&self, mark: u64) -> Vec<Id> {
        let mut runs = Vec::from_iter(self.by_run.iter().map(|audience| (audience.arrival, *audience.key())));
        runs.sort_unstable();
        runs.into_iter().take_while(|(arrival, _)| *arrival < mark).map(|(_, run)| run).collect()
    }

    /// Whether anyone on this node waits for the run, or follows it.
    pub fn is_heard(&self, run: Id) -> bool {
        self.by_run.contains_key(&run)
    }

    pub fn has_streams(&self) -> bool {
        self.streams.count() > 0 || self.relay.is_some()
    }

    pub fn has_any(&self) -> bool {
        self.has_streams() || !self.observers.is_empty()
    }

    /// Tells the observers, the listeners of the event's run, and those of the run from outside that caused it.
    pub fn publish(&self, root: Id, event: Event) {
        self.observe(&event);
        if !self.has_streams() {
            return;
        }
        if event.id.is_none() || !self.has_other_writers {
            self.tell(event.run, &event);
        }
        if root != event.run {
            self.tell(root, &Event { id: None, ..event });
        }
    }

    fn observe(&self, event: &Event) {
        for observer in &self.observers {
            let observe = || {
                observer(event);
                Ok(())
            };
            if let Err(error) = contained("an observer", observe) {
                tracing::error!(run = %event.run, %error, "an event went unobserved");
            }
        }
    }

    fn tell(&self, run: Id, event: &Event) {
        self.tell_here(run, event);
        self.relay(run, || Notice::Live(Box::new(event.clone())));
    }

    fn tell_here(&self, run: Id, event: &Event) {
        self.each_stream(run, |stream| stream.send(Heard::Event(event.clone())));
    }

    fn point_to_journal(&self, run: Id, through: u64) {
        self.each_stream(run, |stream| stream.send(Heard::Journal { through }));
    }

    pub fn relay(&self, run: Id, notice: impl FnOnce() -> Notice) {
        if let Some(relay) = &self.relay {
            relay.publish(run, &notice());
        }
    }

    /// Tells only those listeners that are keeping up.
    pub fn offer(&self, run: Id, steps: u64, event: impl FnOnce() -> Event) {
        let event = std::cell::LazyCell::new(event);
        self.each_stream(run, |stream| {
            if stream.events.capacity() > STREAM_BUFFER / 2 {
                stream.send(Heard::Event(event.clone()));
            }
        });
        if self.relay.is_some()
            && steps <= RELAYED_STEPS
            && let EventKind::Called { message } | EventKind::Replied { reply: message } = &event.kind
            && Value::from(message.clone()).bytes() <= RELAYED_BYTES
        {
            self.relay(run, || Notice::Live(Box::new(event.clone())));
        }
    }

    fn each_stream(&self, run: Id, send: impl FnMut(&Stream)) {
        self.by_run.get(&run).iter().flat_map(|audience| &audience.streams).for_each(send);
    }

    /// Hears whenever a run joins the instance's queue or is withdrawn, or the instance is rewound or erased.
    pub fn watch(self: &Arc<Self>, instance: &Address) -> Listening<LiveEvents> {
        self.listen(watch_key(instance))
    }

    pub fn tell_watchers(&self, instance: &Address) {
        if self.has_streams() {
            let key = watch_key(instance);
            self.point_to_journal(key, 0);
            self.relay(key, || Notice::Committed { through: 0, moved: false });
        }
    }

    /// How often a watcher must look for itself, since another node's notice may not come.
    pub fn watch_interval(&self) -> Option<Duration> {
        self.has_other_writers.then(|| Duration::from_secs(if self.relay.is_some() { 10 } else { 1 }))
    }

    pub fn committed(&self, commit: &Commit, roots: &[(Id, Id)]) {
        use Record::{Accepted, Edited, Resumed, Withdrawn};
        if commit
            .entries
            .iter()
            .any(|it| matches!(it.record, Accepted { .. } | Resumed { .. } | Edited { .. } | Withdrawn))
        {
            self.tell_watchers(&commit.address);
        }
        if self.has_any() {
            for event in commit.entries.iter().filter_map(|entry| Event::of(&commit.address, entry)) {
                let root = roots.iter().find(|(run, _)| *run == event.run && !event.is_rest());
                self.publish(root.map_or(event.run, |(_, root)| *root), event);
            }
        }
        if self.has_other_writers {
            for entries in commit.entries.chunk_by(|entry, next| entry.run == next.run) {
                let Some(&Entry { run, seq: through, .. }) = entries.last() else { continue };
                self.point_to_journal(run, through);
                let moved = || commit.runs.iter().any(|row| row.info.id == run && row.last > 0);
                self.relay(run, || Notice::Committed { through, moved: moved() });
            }
        }
        for row in &commit.runs {
            if row.info.status.has_ended() && !self.observers.is_empty() {
                let ended = EventKind::Run { info: Box::new(row.info.clone()) };
                let event = Event::live(&commit.address, row.info.id, &Arc::default(), ended);
                self.observe(&event);
            }
            self.wake_waiters(row, u64::MAX);
        }
    }

    fn wake_waiters(&self, row: &RunRow, arrived_before: u64) {
        let Some(mut audience) = self.by_run.get_mut(&row.info.id) else { return };
        let is_met = |waiter: &mut Waiter| waiter.arrival < arrived_before && (waiter.until)(&row.info);
        audience.waiters.extract_if(.., is_met).for_each(|waiter| drop(waiter.tell.send(Ok(row.clone()))));
    }

    /// Tells the run's audience that nothing more will be heard of it for now.
    pub fn fail(&self, run: Id, error: &Error) {
        if let Some((_, audience)) = self.by_run.remove(&run) {
            audience.waiters.into_iter().for_each(|waiter| drop(waiter.tell.send(Err(error.clone()))));
            audience.streams.iter().for_each(|stream| stream.send(Heard::Failure(error.clone())));
        }
    }

    pub fn fail_all(&self, error: &Error) {
        self.awaited_before(u64::MAX).into_iter().for_each(|run| self.fail(run, error));
    }
}
