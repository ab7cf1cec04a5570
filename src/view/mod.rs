//! One projection from a run's events to what a user sees of it.
//!
//! The transcript, the chat protocols and the terminal are encoders of a [`View`]'s parts, or of its [`Update`]s.

#![cfg_attr(not(feature = "server"), allow(dead_code, reason = "the terminal needs only some of it"))]

mod part;
mod speech;

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    sync::Arc,
};

use crate::{Event, EventKind, Id, Question, RunInfo, Status, User};
pub(crate) use part::{Asked, Call, Deed, Part, Source, Speech, shortened};
use speech::Speaking;

/// The role of a question that is for the user whose instance asks it.
pub(crate) const OWNER: &str = "user";

/// Who looks at a run.
#[derive(Clone)]
pub(crate) enum Viewer {
    /// The instance's owner, who sees only the questions that they may answer.
    Owner(Arc<User>),
    /// Sees the same, and every question.
    Operator,
    /// Sees the whole run: also the models that do not speak to the user, and every other effect.
    Developer,
}

impl Viewer {
    fn sees(&self, question: &Question) -> bool {
        let Self::Owner(user) = self else { return true };
        question.role.as_ref().is_some_and(|role| **role == *OWNER || user.roles.contains(role))
    }

    fn hears_all(&self) -> bool {
        matches!(self, Self::Developer)
    }
}

/// A change to the part at an index.
#[derive(Debug)]
pub(crate) enum Update {
    /// A text or a reasoning begins empty.
    Added(usize, Part),
    Grown(usize, Arc<str>),
    /// A text or a reasoning has no more to come.
    Ended(usize, Ending),
    /// A call has its result, or a question is closed.
    Settled(usize, Part),
    /// The run has ended or waits.
    Rested(Box<RunInfo>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Ending {
    Whole,
    TokenLimit,
    Stopped,
    /// The words do not count, and the part is empty again.
    Void,
}

/// The reply of one run so far.
pub(crate) struct View {
    run: Id,
    viewer: Viewer,
    pub parts: Vec<Part>,
    /// What has changed, until an encoder takes it.
    pub updates: VecDeque<Update>,
    speaking: Speaking,
    /// The calls without a result, each with the id that its model gave it.
    open_calls: Vec<(Arc<str>, usize)>,
    /// How often each such id has been given.
    call_ids: HashMap<Arc<str>, usize>,
    /// By the question's id.
    open_questions: HashMap<Arc<str>, usize>,
    /// The id of the question that each step has asked.
    questions_by_step: HashMap<Arc<str>, Arc<str>>,
    /// By their step.
    open_effects: BTreeMap<Arc<str>, usize>,
}

impl View {
    pub fn new(run: Id, viewer: Viewer) -> Self {
        let (parts, updates, speaking, open_calls, call_ids, open_questions, questions_by_step) = Default::default();
        Self {
            run,
            viewer,
            parts,
            updates,
            speaking,
            open_calls,
            call_ids,
            open_questions,
            questions_by_step,
            open_effects: BTreeMap::new(),
        }
    }

    /// Takes an event. Those of the runs that this one has caused are another conversation's.
    pub fn hear(&mut self, event: &Event) {
        if event.run != self.run {
            return;
        }
        let is_shown = event.spoken || self.viewer.hears_all();
        match &event.kind {
            EventKind::Started { effect, .. } if event.spoken || (is_shown && **effect == *"model") => {
                self.begin_speech(event)
            }
            EventKind::Started { effect, .. } if is_shown && !self.open_effects.contains_key(&event.call) => {
                let index = self.add(Part::Effect(Deed {
                    name: effect.clone(),
                    source: self.source(event),
                    open: true,
                    error: None,
                }));
                self.open_effects.insert(event.call.clone(), index);
            }
            EventKind::Token { text, offset, .. } if is_shown => self.hear_token(event, *offset, text),
            EventKind::Reasoning { text, offset, .. } if is_shown => self.hear_reasoning(event, *offset, text),
            EventKind::Discard => self.take_back(&event.call),
            EventKind::ToolCalled { tool_call_id, name, arguments, .. } if is_shown => {
                let nth = self.call_ids.entry(tool_call_id.clone()).and_modify(|nth| *nth += 1).or_insert(1);
                // Some servers number each turn's calls anew, and clients need an id to be unique.
                let unique = if *nth == 1 { tool_call_id.clone() } else { format!("{tool_call_id}-{nth}").into() };
                let (name, arguments, source) = (name.clone(), arguments.clone(), self.source(event));
                let call = Call { tool_call_id: unique, name, arguments, output: None, error: None, source };
                let index = self.add(Part::ToolCall(call));
                self.open_calls.push((tool_call_id.clone(), index));
            }
            EventKind::ToolResult { tool_call_id, output, error, .. } if is_shown => {
                if let Some(place) = self.open_calls.iter().position(|(id, _)| id == tool_call_id) {
                    let (_, index) = self.open_calls.remove(place);
                    self.settle_call(index, output.clone(), error.clone());
                }
            }
            EventKind::Asked { question, .. } if self.viewer.sees(question) => {
                self.questions_by_step.insert(event.call.clone(), question.id.clone());
                self.ask(question, self.source(event));
            }
            EventKind::Completed { .. } if self.open_effects.contains_key(&event.call) => {
                self.end_effects(&event.call, None)
            }
            EventKind::Completed { effect, result, .. } => match self.questions_by_step.remove(&event.call) {
                Some(question) => self.close_question(&question, Some(result.clone())),
                None => self.complete_speech(event, self.viewer.hears_all() && **effect == *"model", result),
            },
            EventKind::Failed { error, .. } if !event.call.is_empty() => {
                self.end_speeches(&event.call, Ending::Void);
                self.end_effects(&event.call, Some(error.message()));
            }
            EventKind::Run { info, .. } => self.rest(info),
            _ => {}
        }
    }

    /// The parts, without those that were taken back.
    pub fn into_parts(mut self) -> Vec<Part> {
        self.parts.retain_mut(|part| part.speech_mut().is_none_or(|speech| !speech.text.is_empty()));
        self.parts
    }

    fn add(&mut self, part: Part) -> usize {
        self.updates.push_back(Update::Added(self.parts.len(), part.clone()));
        self.parts.push(part);
        self.parts.len() - 1
    }

    /// An event's path is `FLOW/ID/CHILD`.
    fn source(&self, event: &Event) -> Source {
        let step = self.viewer.hears_all().then(|| event.call.clone());
        Source { speaker: event.path.splitn(3, '/').nth(2).map(Into::into), step }
    }

    fn end_effects(&mut self, within: &str, error: Option<&str>) {
        for (_, index) in self.open_effects.extract_if(.., |effect, _| is_within(effect, within)) {
            if let Part::Effect(deed) = &mut self.parts[index] {
                (deed.open, deed.error) = (false, error.map(Into::into));
            }
            self.updates.push_back(Update::Settled(index, self.parts[index].clone()));
        }
    }

    fn settle_call(&mut self, index: usize, output: Option<crate::Message>, error: Option<Arc<str>>) {
        if let Part::ToolCall(call) = &mut self.parts[index] {
            (call.output, call.error) = (output, error);
        }
        self.updates.push_back(Update::Settled(index, self.parts[index].clone()));
    }

    fn ask(&mut self, question: &Question, source: Source) {
        let about = question.tool.as_ref().and_then(|tool| tool.as_object()?["call_id"].as_str());
        let waiting = self.open_calls.iter().find(|(id, _)| Some(&**id) == about).map(|(_, index)| &self.parts[*index]);
        let tool_call_id =
            if let Some(Part::ToolCall(call)) = waiting { Some(call.tool_call_id.clone()) } else { None };
        let index = self.add(Part::Question(Asked {
            question: question.clone(),
            open: true,
            answer: None,
            tool_call_id,
            source,
        }));
        self.open_questions.insert(question.id.clone(), index);
    }

    fn close_question(&mut self, id: &str, answer: Option<crate::Value>) {
        let Some(index) = self.open_questions.remove(id) else { return };
        if let Part::Question(asked) = &mut self.parts[index] {
            (asked.open, asked.answer) = (false, answer);
        }
        self.updates.push_back(Update::Settled(index, self.parts[index].clone()));
    }

    /// The run object must hold only questions that the viewer may see.
    fn rest(&mut self, info: &RunInfo) {
        // A queued run shows the questions of the one ahead, and a running one may not yet show its latest.
        if info.status == Status::Waiting || info.status.has_ended() {
            let mut gone = self.open_questions.clone();
            for question in &info.questions {
                if gone.remove(&question.id).is_none() && Question::run_of(&question.id) != Ok(self.run) {
                    self.ask(question, Source::default());
                }
            }
            let mut gone = Vec::from_iter(gone);
            gone.sort_by_key(|(_, index)| *index);
            gone.into_iter().for_each(|(question, _)| self.close_question(&question, None));
        }
        if info.status.has_ended() {
            self.end_speeches("", if info.status == Status::Cancelled { Ending::Stopped } else { Ending::Void });
            self.end_effects("", Some("it was cut off"));
            for (_, index) in std::mem::take(&mut self.open_calls) {
                self.settle_call(index, None, Some("the call was cut off before its result".into()));
            }
        }
        if let Some(reply) = info.output.as_ref().filter(|_| !info.is_silent) {
            self.say_unless_just_said(reply["text"].as_str().unwrap_or_default());
            Part::files_of(reply).for_each(|file| _ = self.add(file));
        }
        self.updates.push_back(Update::Rested(Box::new(info.clone())));
    }
}

fn is_within(key: &str, step: &str) -> bool {
    step.is_empty() || key.strip_prefix(step).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}
