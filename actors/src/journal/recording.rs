//! The recorded steps of one run, which a replay uses up.

use std::{collections::BTreeMap, sync::Arc};

use super::{Entry, Record, StepStart};
use crate::{Code, Error, Id, Message, Question, Result, Timestamp, Usage, Value, frame};

/// All that the journal knows of one step.
#[derive(Clone, Default)]
pub(crate) struct Recorded {
    pub step: Option<StepStart>,
    pub outcome: Option<Result<Value>>,
    pub usage: Usage,
    pub started_at: Option<Timestamp>,
    pub ended_at: Option<Timestamp>,
    /// In a fork, when it ended in the original.
    pub original_end: Option<Timestamp>,
    /// The signal that it took.
    pub took: Option<Id>,
    /// The entries that began and ended it.
    pub started_in: u64,
    pub ended_in: Option<u64>,
    /// The run was resumed after this ask or errand began, so the work that it waits for may need resuming too.
    pub stale: bool,
    pub answered_by: Option<Arc<str>>,
}

impl Recorded {
    pub fn failure(&self) -> Option<Error> {
        self.outcome.as_ref()?.as_ref().err().cloned()
    }

    /// When it ended, as its flow knows it.
    pub fn end(&self) -> Option<Timestamp> {
        self.outcome.as_ref().and(self.original_end.or(self.ended_at))
    }

    pub fn ended_after(&self, other: &Self) -> bool {
        other.ended_in.is_some() && self.ended_in > other.ended_in
    }

    pub fn open_question(&self, run: Id, call: &str) -> Option<Question> {
        let step =
            self.step.as_ref().filter(|step| matches!(step, StepStart::Question { .. }) && self.outcome.is_none());
        Question::recorded(run, call, self.started_at?, step?.clone())
    }

    fn is_once(&self) -> bool {
        matches!(self.step, Some(StepStart::Effect { once: true, .. }))
    }
}

/// How far one or several `once` effects have come. Of several, the greatest counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum OnceEffects {
    None,
    Ended,
    InFlight,
}

/// Whom each ask went to and in which attempt, by the key of its step.
pub(crate) type Asks = BTreeMap<Arc<str>, (String, u64)>;

/// A replay uses up only the `steps`. The other tables stay, because a retry, a timeout or a cancel must still see them.
#[derive(Clone, Default)]
pub(crate) struct Recording {
    pub steps: BTreeMap<Arc<str>, Recorded>,
    pub once: BTreeMap<Arc<str>, OnceEffects>,
    /// The asks that have had no reply.
    pub asks: Asks,
    /// The asks that a retry might repeat, whether or not they have had a reply.
    pub retried_asks: Asks,
    /// The last ticket of each errand whose work may be going on.
    pub errands: BTreeMap<Arc<str>, Value>,
    /// The runs whose messages this one has taken. Each has the step that holds its message, unless that was taken back.
    pub joined: BTreeMap<Id, Option<Arc<str>>>,
    /// The signals that standing steps have taken.
    pub taken: BTreeMap<Arc<str>, Id>,
    /// Whether a call or a scope has failed.
    pub has_taken_back: bool,
    pub usage: Usage,
    pub sent: bool,
}

/// Names the step that takes [steering](crate::Context::steering) messages. Its result is a list of [`Steering`].
pub(crate) const STEERING: &str = "steering";

/// A queued run's id and message.
pub(crate) type Steering = (Id, Message);

impl Recording {
    /// Keeps the totals that hold for the whole run.
    pub fn tally(&mut self, record: &Record) {
        match record {
            Record::Completed { call, result, .. } if frame::effect_name(call) == Some(STEERING) => {
                let taken = result.to::<Vec<Steering>>().unwrap_or_default();
                self.joined.extend(taken.into_iter().map(|(run, _)| (run, Some(call.clone()))));
            }
            Record::Failed { call, .. } if frame::effect_name(call).is_none() => {
                self.has_taken_back = true;
                self.joined.values_mut().for_each(|step| drop(step.take_if(|step| frame::within(step, call))));
                self.put_back(call);
            }
            Record::Took { call, signal } => drop(self.taken.insert(call.clone(), *signal)),
            Record::PutBack { call } => self.put_back(call),
            _ => {}
        }
        match record {
            Record::Started { call, step: StepStart::Effect { once, model, .. } } => {
                self.once.extend(once.then(|| (call.clone(), OnceEffects::InFlight)));
                if *model {
                    self.usage += Usage::one_call();
                }
            }
            Record::Started { call, step: StepStart::Send { to, wait, attempt, .. } } => {
                self.sent = true;
                let ask = || to.first().filter(|_| *wait).map(|to| (call.clone(), (to.clone(), *attempt)));
                self.asks.extend(ask());
                self.retried_asks.extend(call.contains(".try").then(ask).flatten());
            }
            Record::Started { call, step: StepStart::Errand { ticket, .. } } => {
                self.errands.insert(call.clone(), ticket.clone());
            }
            Record::Completed { call, usage, .. } | Record::Failed { call, usage, .. } => {
                self.usage += *usage;
                self.asks.remove(call);
                if let Some(effect) = self.once.get_mut(call) {
                    *effect = OnceEffects::Ended;
                }
                if !matches!(record, Record::Failed { error, .. } if error.code() == Code::OutcomeUnknown) {
                    self.errands.remove(call);
                }
            }
            _ => {}
        }
    }

    fn put_back(&mut self, outer: &str) {
        let steps = Vec::from_iter(frame::below(&self.taken, outer).map(|(step, _)| step.clone()));
        steps.iter().for_each(|step| _ = self.taken.remove(step));
    }

    pub fn add(&mut self, entry: Entry) {
        self.tally(&entry.record);
        let (call, outcome, usage) = match entry.record {
            Record::Started { call, step } => {
                let usage = match (&step, self.steps.get(&call)) {
                    (StepStart::Effect { model: true, .. }, _) => Usage::one_call(),
                    // A resumed ask goes on with the same run, and what that had spent is counted.
                    (StepStart::Send { .. }, Some(before)) if before.step.as_ref() == Some(&step) => before.usage,
                    _ => Usage::default(),
                };
                let (step, started_at, started_in) = (Some(step), Some(entry.at), entry.seq);
                self.steps.insert(call, Recorded { step, usage, started_at, started_in, ..Recorded::default() });
                return;
            }
            Record::Completed { call, result, usage } => (call, Ok(result), usage),
            Record::Failed { call, error, usage } => (call, Err(error), usage),
            Record::Answered { call, by } => return self.steps.entry(call).or_default().answered_by = Some(by),
            Record::Took { call, signal } => return self.steps.entry(call).or_default().took = Some(signal),
            Record::PutBack { call } => {
                let lost = self.steps.range_mut(call.clone()..).take_while(|(step, _)| step.starts_with(&*call));
                return lost.filter(|(step, _)| frame::within(step, &call)).for_each(|(_, step)| step.took = None);
            }
            _ => return,
        };
        let recorded = self.steps.entry(call).or_default();
        recorded.outcome = Some(outcome);
        recorded.usage += usage;
        (recorded.ended_at, recorded.ended_in) = (Some(entry.at), Some(entry.seq));
    }

    /// Forgets the failure that ended the run, at every level that it passed, and the deadlines that were running.
    pub fn resume(&mut self, ended_by: &Error) {
        let stands = ended_by.call().is_some_and(|call| self.went_on_after(call));
        self.steps.retain(|call, recorded| {
            let fatal = !stands
                && recorded.failure().is_some_and(|it| (it.call(), it.code()) == (ended_by.call(), ended_by.code()));
            match recorded.step {
                _ if recorded.is_once() || (recorded.outcome.is_some() && !fatal) => true,
                Some(StepStart::Send { .. }) => {
                    (recorded.outcome, recorded.stale) = (None, true);
                    true
                }
                Some(StepStart::Errand { ref ticket, .. }) => {
                    self.errands.insert(call.clone(), ticket.clone());
                    (recorded.outcome, recorded.stale) = (None, true);
                    true
                }
                Some(StepStart::Deadline { .. }) => false,
                _ => !fatal,
            }
        });
        // The calls whose failure is forgotten have their signals again.
        let has_failed = |scope: &str| self.steps.get(scope).is_some_and(|scope| scope.failure().is_some());
        let standing = |step: &str| !step.match_indices('/').any(|(end, _)| has_failed(&step[..end]));
        let takes = self.steps.iter().filter_map(|(step, recorded)| Some((step.clone(), recorded.took?)));
        self.taken = takes.filter(|(step, _)| standing(step)).collect();
    }

    /// Whether the flow acted on a step's end. A failure that it cleaned up after cannot be made into a success.
    fn went_on_after(&self, call: &str) -> bool {
        let Some(end) = self.steps.get(call).and_then(|recorded| recorded.ended_in) else { return false };
        let mut later = self.steps.iter().filter(|(_, recorded)| recorded.ended_in.is_some_and(|seq| seq > end));
        later.any(|(key, _)| {
            frame::effect_name(key).is_some() && !frame::parting(key, call).is_some_and(frame::is_named_as_fan_out)
        })
    }

    /// The steps that have begun, and have neither ended nor been cut short, in the order in which they began.
    pub fn into_open_steps(mut self) -> Vec<(Arc<str>, Recorded)> {
        let ended = self.steps.iter().filter(|(key, step)| step.outcome.is_some() && frame::effect_name(key).is_none());
        for key in Vec::from_iter(ended.map(|(key, _)| key.clone())) {
            self.discard(frame::fan_out_stopped_by(&key).unwrap_or(&key));
        }
        let mut open = Vec::from_iter(self.steps.into_iter().filter(|(_, step)| step.outcome.is_none()));
        open.sort_unstable_by_key(|(_, step)| step.started_in);
        open
    }

    /// Takes out the steps within `outer`, which the replay will not enter.
    pub fn discard(&mut self, outer: &str) {
        let keys: Vec<_> = frame::below(&self.steps, outer).map(|(key, _)| key.clone()).collect();
        keys.iter().for_each(|key| drop(self.steps.remove(key)));
    }
}
