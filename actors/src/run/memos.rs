//! What the calls that were taken back leave for their flows to know.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, atomic::Ordering::Relaxed},
};

use serde::{Deserialize, Serialize};

use super::Execution;
use crate::{
    Change, Id, List, Result, Update, Value,
    frame::{self, Frame},
    journal::{StepStart, recording::Recording},
    state::MEMOS,
};

/// What one call of a flow had [noted](crate::Context::memo) before it was taken back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Memo {
    /// The run that the call was part of.
    pub run: Id,
    /// The notes, in order.
    pub notes: List,
    /// Whether the call was at work when its run was [stopped](crate::Run::stop).
    #[serde(default)]
    pub stopped: bool,
    /// If so, the tokens so far of the effect that it was running.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub said: Option<Arc<str>>,
}

/// The notes that a dry run has made.
#[derive(Default)]
pub(crate) struct Notes {
    notes: Vec<Note>,
    /// The calls that came to their own end, in success or failure.
    ended: HashSet<Arc<str>>,
}

struct Note {
    /// The key of the call that made it.
    call: Arc<str>,
    value: Value,
    is_taken_back: bool,
}

impl Notes {
    pub fn add(&mut self, at: &Frame, value: Value) {
        self.notes.push(Note { call: at.call().key().clone(), value, is_taken_back: false });
    }

    pub fn count(&self) -> usize {
        self.notes.len()
    }

    /// Takes back the notes from that count on which were made within a step. Those of branches beside it stay.
    pub fn take_back(&mut self, from: usize, step: &Frame) {
        let is_within = |note: &&mut Note| note.call == *step.call().key() || frame::within(&note.call, step.key());
        self.notes.iter_mut().skip(from).filter(is_within).for_each(|note| note.is_taken_back = true);
    }

    pub fn end_call(&mut self, call: &Frame) {
        if !self.notes.is_empty() {
            self.ended.insert(call.key().clone());
        }
    }

    /// Takes the call that made the last note as still at work.
    pub fn reopen_last_call(&mut self) {
        if let Some(last) = self.notes.last() {
            self.ended.remove(&last.call);
        }
    }

    /// The changes that leave each flow its memos.
    pub fn left_by(
        self,
        run: &Execution,
        recording: &Recording,
        has_failed: bool,
        is_stopped: bool,
    ) -> Result<Vec<Change>> {
        // A flow that went on to succeed, as after a retry, has its own account of what happened.
        let standing = self.notes.iter().enumerate().filter(|(_, note)| !has_failed && !note.is_taken_back);
        let last_standing: HashMap<_, _> =
            standing.map(|(place, note)| (frame::child_path(&note.call), place)).collect();
        let (mut calls, mut places) = (Vec::<(Arc<str>, List)>::new(), HashMap::new());
        for (place, Note { call, value, .. }) in self.notes.into_iter().enumerate() {
            if last_standing.get(&frame::child_path(&call)).is_none_or(|last| place > *last) {
                let place = *places.entry(call.clone()).or_insert(calls.len());
                calls.extend((place == calls.len()).then(|| (call, List::default())));
                calls[place].1.push(value);
            }
        }
        // The effects of a job came before the run that brings its result.
        let brings_result =
            run.origin.as_ref().is_some_and(|origin| origin.entrance.is_some()) && !run.address.is_job();
        let mut changes = Vec::new();
        for (call, notes) in calls {
            let stopped = is_stopped && !self.ended.contains(&call);
            if stopped || brings_result || has_acted(recording, &call) {
                let memo = Memo { run: run.id, notes, stopped, said: run.said_by(&call).filter(|_| stopped) };
                let update = Update::Append(vec![Value::of(&memo)?].into());
                changes.push(Change { child: frame::child_path(&call), field: MEMOS.into(), update });
            }
        }
        Ok(changes)
    }
}

/// Whether an effect started within a call, other than the flow's own model calls, sleeps and waits for signals.
fn has_acted(recording: &Recording, call: &str) -> bool {
    frame::below(&recording.steps, call).any(|(key, recorded)| match recorded.step {
        None | Some(StepStart::Deadline { .. }) => false,
        Some(StepStart::Effect { model: true, .. } | StepStart::Timer { .. } | StepStart::Signal { .. }) => {
            frame::child_path(key) != frame::child_path(call)
        }
        Some(_) => true,
    })
}

impl Execution {
    pub fn expect_memos(&self) {
        self.has_memos.store(true, Relaxed);
    }

    /// Whether it is worth a dry run to find out.
    pub fn may_leave_memos(&self, has_failed: bool) -> bool {
        (self.recovered || self.has_memos.load(Relaxed)) && (has_failed || self.inner.lock().recording.has_taken_back)
    }
}
