//! What a run is waiting for, and whether anything in it can still move by itself.

use std::{
    collections::{BTreeMap, HashSet},
    slice,
    sync::Arc,
};

use tokio::sync::oneshot;

use super::{Execution, tally::Tally};
use crate::{
    Id, Message, Question, Result, RunInfo, Timestamp, Usage,
    command::Answer,
    journal::{Record, Wake},
    questions::{Holdup, LISTED},
    run_info::Blockers,
};

/// Checks an answer or a signal, and fills in what it may leave out.
pub(crate) type Check = Box<dyn Fn(Message) -> Result<Message> + Send>;

/// Takes what has come, with the time of its record, to the step that waits.
pub(crate) type Came = oneshot::Sender<(Message, Timestamp)>;

pub(crate) enum Awaited {
    Timer(Timestamp),
    /// Holds up no strand: it only needs the instance loaded in time.
    Deadline(Timestamp),
    Answer {
        question: Question,
        check: Check,
        came: Came,
    },
    Signal {
        name: Arc<str>,
        check: Check,
        came: Came,
    },
    /// `blocked_on` is `None` until the message is known to be accepted.
    Reply {
        run: Id,
        blocked_on: Option<Blockers>,
        ended: oneshot::Sender<RunInfo>,
    },
}

impl Awaited {
    pub(super) fn alarm(&self) -> Option<Timestamp> {
        if let Self::Timer(until) | Self::Deadline(until) = self { Some(*until) } else { None }
    }

    pub(super) fn questions(&self) -> &[Question] {
        match self {
            Self::Answer { question, .. } => slice::from_ref(question),
            Self::Reply { blocked_on: Some(blockers), .. } => &blockers.questions,
            _ => &[],
        }
    }

    pub(super) fn signals(&self) -> &[Arc<str>] {
        match self {
            Self::Signal { name, .. } => slice::from_ref(name),
            Self::Reply { blocked_on: Some(blockers), .. } => &blockers.signals,
            _ => &[],
        }
    }

    pub(super) fn unlisted(&self) -> Option<u32> {
        if let Self::Reply { blocked_on: Some(blockers), .. } = self { blockers.unlisted } else { None }
    }
}

/// A run is one strand of work, and one more for each further branch of a fan-out. When as many steps wait as there
/// are strands, the run is parked: only an answer, a signal, a reply or the clock can move it, so it can be unloaded.
#[derive(Default)]
pub(super) struct Waits {
    /// Each wait has its place in the order in which they began, which is the order in which questions are shown.
    open: BTreeMap<Arc<str>, (u64, Awaited)>,
    opened: u64,
    tally: Tally,
    /// The asked runs that ended before the replay reached their asks. By then they may have been erased.
    ended_early: BTreeMap<Id, RunInfo>,
    branches: usize,
    /// While calls are being stopped, their waits are counted but their strands are not.
    stopping: usize,
}

impl Waits {
    pub fn get(&self, call: &str) -> Option<&Awaited> {
        self.open.get(call).map(|(_, awaited)| awaited)
    }

    pub fn remove(&mut self, call: &str) -> Option<Awaited> {
        let (order, awaited) = self.open.remove(call)?;
        self.tally.remove(order, &awaited);
        Some(awaited)
    }

    fn insert(&mut self, call: &Arc<str>, awaited: Awaited) {
        self.remove(call);
        self.opened += 1;
        self.tally.add(call, self.opened, &awaited);
        self.open.insert(call.clone(), (self.opened, awaited));
    }

    fn set_blockers(&mut self, call: &Arc<str>, blockers: Blockers) {
        let Some((order, awaited)) = self.open.get_mut(call) else { return };
        self.tally.remove(*order, awaited);
        if let Awaited::Reply { blocked_on, .. } = awaited {
            *blocked_on = Some(blockers);
        }
        self.tally.add(call, *order, awaited);
    }

    fn is_parked(&self) -> bool {
        self.stopping == 0 && self.tally.held == self.branches + 1
    }

    fn with_questions(&self) -> impl Iterator<Item = &Awaited> {
        self.tally.with_questions.values().filter_map(|call| self.get(call))
    }

    fn blockers(&self) -> Blockers {
        let (mut seen, mut has_more) = (HashSet::new(), false);
        let waits = self.with_questions().inspect(|awaited| has_more |= awaited.unlisted().is_some());
        // Two asks of one instance are held up by the same questions.
        let mut all = waits.flat_map(Awaited::questions).filter(|question| seen.insert(&question.id));
        let questions = all.by_ref().take(LISTED).cloned().collect();
        let unlisted = (all.next().is_some() || has_more).then_some(self.tally.digest);
        Blockers { questions, signals: self.tally.signals.keys().cloned().collect(), unlisted }
    }

    /// The steps that wait for a signal, in the order in which they began to.
    pub fn for_signals(&self) -> Vec<Arc<str>> {
        let waits = self.open.iter().filter(|(_, (_, awaited))| matches!(awaited, Awaited::Signal { .. }));
        BTreeMap::from_iter(waits.map(|(call, (order, _))| (*order, call.clone()))).into_values().collect()
    }

    fn asker_of(&self, asked: Id) -> Option<&Arc<str>> {
        let asks = |awaited: &Awaited| matches!(awaited, Awaited::Reply { run, .. } if *run == asked);
        self.open.iter().find(|(_, (_, awaited))| asks(awaited)).map(|(call, _)| call)
    }
}

pub(crate) struct Progress {
    pub parked: bool,
    /// Whether the run is parked, and on people and signals alone.
    pub waiting: bool,
    /// Whether the other fields are newer than what the store has. During a replay it is not.
    pub current: bool,
    pub blockers: Blockers,
    pub alarm: Option<Timestamp>,
    pub wake: Wake,
    pub usage: Usage,
    pub sent: bool,
}

impl Execution {
    fn change_waits<R>(&self, change: impl FnOnce(&mut Waits) -> R) -> R {
        let mut inner = self.inner.lock();
        let was_waiting = !inner.waits.open.is_empty();
        let result = change(&mut inner.waits);
        if was_waiting || !inner.waits.open.is_empty() {
            self.request_refresh(&mut inner);
        }
        result
    }

    pub fn wait(self: &Arc<Self>, call: &Arc<str>, awaited: Awaited) -> Waiting {
        let is_for_signal = matches!(awaited, Awaited::Signal { .. });
        self.change_waits(|waits| waits.insert(call, awaited));
        if is_for_signal {
            self.offer_signals([]);
        }
        Waiting { run: self.clone(), call: call.clone() }
    }

    pub fn branches(self: &Arc<Self>) -> Branches {
        Branches { run: self.clone(), count: 0 }
    }

    pub fn stopping(self: &Arc<Self>) -> Stopping {
        self.change_waits(|waits| waits.stopping += 1);
        Stopping(self.clone())
    }

    pub fn progress(&self) -> Progress {
        let inner = &mut *self.inner.lock();
        inner.refresh_pending = false;
        let (waits, tally) = (&inner.waits, &inner.waits.tally);
        let (parked, alarm) = (waits.is_parked(), tally.alarms.first().map(|(at, _)| *at));
        Progress {
            parked,
            waiting: parked && tally.on_outside == tally.held,
            current: parked || inner.advanced,
            blockers: if tally.on_outside == 0 { Blockers::default() } else { waits.blockers() },
            alarm,
            // A crash may have swallowed the notification that an asked run has ended, so an asker always looks again.
            wake: if !parked || tally.asks > 0 { Wake::Now } else { alarm.map_or(Wake::OnAnswer, Wake::At) },
            usage: inner.recording.usage,
            sent: inner.recording.sent,
        }
    }

    /// All that holds the run up with a question. `None` during a replay, which may not have reached it all.
    pub fn holdups(&self) -> Option<Vec<Holdup>> {
        let (inner, mut holdups) = (self.inner.lock(), Vec::new());
        if !inner.recording.steps.is_empty() || !(inner.advanced || inner.waits.is_parked()) {
            return None;
        }
        for awaited in inner.waits.with_questions() {
            match awaited {
                Awaited::Reply { run, .. } if awaited.unlisted().is_some() => holdups.push(Holdup::Asked(*run)),
                _ => holdups.extend(awaited.questions().iter().cloned().map(Holdup::Question)),
            }
        }
        Some(holdups)
    }

    /// Hears how a run stands that the step `call` asked. `first` marks the delivery's receipt, which anything later outdates.
    pub fn hear(&self, call: Option<&Arc<str>>, about: RunInfo, first: bool) {
        self.change_waits(|waits| {
            let call = call.or_else(|| waits.asker_of(about.id)).filter(|call| waits.open.contains_key(*call));
            let Some(call) = &call.cloned() else {
                let is_early = self.recovered && about.status.has_ended();
                return waits.ended_early.extend(is_early.then_some((about.id, about)));
            };
            let Some(Awaited::Reply { run, blocked_on, .. }) = waits.get(call) else { return };
            if *run != about.id {
                return;
            }
            if !about.status.has_ended() {
                if !first || blocked_on.is_none() {
                    waits.set_blockers(call, if about.is_blocked() { about.blockers() } else { Blockers::default() });
                }
            } else if let Some(Awaited::Reply { ended, .. }) = waits.remove(call) {
                let _ = ended.send(about);
            }
        });
    }

    pub fn take_early_end(&self, asked: Id) -> Option<RunInfo> {
        self.inner.lock().waits.ended_early.remove(&asked)
    }

    /// Records the answer to an open question. `None` if there is no such question now.
    pub fn answer(&self, Answer { question: id, fields, by }: &Answer) -> Option<Result<()>> {
        let inner = &mut *self.inner.lock();
        let call = inner.waits.tally.by_question.get(id.as_str())?.clone();
        let Awaited::Answer { check, .. } = inner.waits.get(&call)? else { return None };
        let checked = crate::error::contained("checking the answer", || check(fields.clone()));
        Some(checked.and_then(|answer| {
            if let Some(by) = by.clone() {
                self.record_locked(inner, Record::Answered { call: call.clone(), by })?;
            }
            self.end_wait(inner, call, answer)
        }))
    }

    /// One of the run's own open questions, whether or not the replay has reached it.
    pub fn question(&self, id: &str) -> Option<Question> {
        let inner = self.inner.lock();
        match inner.waits.tally.by_question.get(id) {
            Some(call) => inner.waits.get(call)?.questions().first().cloned(),
            None => {
                let recorded = inner.recording.steps.iter();
                recorded.filter_map(|(call, step)| step.open_question(self.id, call)).find(|open| *open.id == *id)
            }
        }
    }
}

/// A step's wait, which ends when this is dropped.
pub(crate) struct Waiting {
    run: Arc<Execution>,
    call: Arc<str>,
}

impl Drop for Waiting {
    fn drop(&mut self) {
        self.run.change_waits(|waits| waits.remove(&self.call));
    }
}

/// The strands that a fan-out adds to its run.
pub(crate) struct Branches {
    run: Arc<Execution>,
    count: usize,
}

impl Branches {
    pub fn set_running(&mut self, running: usize) {
        let (before, now) = (self.count, running.saturating_sub(1));
        self.count = now;
        self.run.change_waits(|waits| waits.branches = waits.branches + now - before);
    }
}

impl Drop for Branches {
    fn drop(&mut self) {
        self.set_running(0);
    }
}

/// Keeps the run from counting as parked while calls are being stopped.
pub(crate) struct Stopping(Arc<Execution>);

impl Drop for Stopping {
    fn drop(&mut self) {
        self.0.change_waits(|waits| waits.stopping -= 1);
    }
}
