//! What a run's waits come to. It is kept up as they change, so that a look at a run costs the same however many it has.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    hash::BuildHasher,
    sync::Arc,
};

use super::Awaited;
use crate::{Question, Timestamp};

#[derive(Default)]
pub(super) struct Tally {
    /// The strands that wait, and of those the ones that wait for a person or a signal.
    pub held: usize,
    pub on_outside: usize,
    pub asks: usize,
    pub alarms: BTreeSet<(Timestamp, u64)>,
    /// How many waits each signal holds up.
    pub signals: BTreeMap<Arc<str>, usize>,
    /// The steps that questions hold up, in the order in which they began to wait.
    pub with_questions: BTreeMap<u64, Arc<str>>,
    /// The step that has put each of the run's own questions.
    pub by_question: HashMap<Arc<str>, Arc<str>, foldhash::fast::RandomState>,
    /// The sum of all the questions' digests.
    pub digest: u32,
}

impl Tally {
    pub fn add(&mut self, call: &Arc<str>, order: u64, awaited: &Awaited) {
        self.count(awaited, 1);
        self.alarms.extend(awaited.alarm().map(|at| (at, order)));
        if !awaited.questions().is_empty() {
            self.with_questions.insert(order, call.clone());
            self.digest = self.digest.wrapping_add(digest(awaited));
        }
        if let Awaited::Answer { question, .. } = awaited {
            self.by_question.insert(question.id.clone(), call.clone());
        }
    }

    pub fn remove(&mut self, order: u64, awaited: &Awaited) {
        self.count(awaited, -1);
        if let Some(at) = awaited.alarm() {
            self.alarms.remove(&(at, order));
        }
        if self.with_questions.remove(&order).is_some() {
            self.digest = self.digest.wrapping_sub(digest(awaited));
        }
        if let Awaited::Answer { question, .. } = awaited {
            self.by_question.remove(&question.id);
        }
    }

    fn count(&mut self, awaited: &Awaited, by: isize) {
        let count = |total: &mut usize, applies| *total = total.wrapping_add_signed(if applies { by } else { 0 });
        count(&mut self.held, !matches!(awaited, Awaited::Deadline(_) | Awaited::Reply { blocked_on: None, .. }));
        count(&mut self.on_outside, !awaited.questions().is_empty() || !awaited.signals().is_empty());
        count(&mut self.asks, matches!(awaited, Awaited::Reply { .. }));
        for name in awaited.signals() {
            let waits = self.signals.entry(name.clone()).or_default();
            count(waits, true);
            if *waits == 0 {
                self.signals.remove(name);
            }
        }
    }
}

fn digest(awaited: &Awaited) -> u32 {
    let of = |question: &Question| foldhash::quality::FixedState::default().hash_one(&question.id) as u32;
    awaited.unlisted().unwrap_or_else(|| awaited.questions().iter().map(of).fold(0, u32::wrapping_add))
}
