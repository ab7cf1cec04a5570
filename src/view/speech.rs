//! A model's words as parts of a view. They add up to the recorded reply, also if tokens were missed or came twice.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use super::{Ending, Part, Speech, Update, View, is_within};
use crate::{Event, Value};

#[derive(Default)]
pub(super) struct Speaking {
    /// By the effect's key.
    open: BTreeMap<Arc<str>, Indices>,
    /// Words that were asked for may arrive after their effect's result.
    ended: HashSet<Arc<str>>,
    /// The index of the latest text that was said to its end.
    last_whole: Option<usize>,
    has_gap: bool,
}

/// Where an effect's parts are, once they have begun.
#[derive(Clone, Copy, Default)]
struct Indices {
    reasoning: Option<usize>,
    text: Option<usize>,
}

impl View {
    /// Whether tokens have been missed since this was last asked. The run's [words](crate::Run::words) fill the gap.
    pub fn take_gap(&mut self) -> bool {
        std::mem::take(&mut self.speaking.has_gap)
    }

    pub(super) fn begin_speech(&mut self, event: &Event) {
        self.speaking.ended.remove(&event.call);
        self.speaking.open.entry(event.call.clone()).or_default();
    }

    pub(super) fn hear_token(&mut self, event: &Event, offset: usize, text: &str) {
        let Some(mut indices) = self.indices(event) else { return };
        self.speaking.has_gap |= !self.write(&mut indices.text, Part::Text, event, offset, text) && event.spoken;
        self.speaking.open.insert(event.call.clone(), indices);
    }

    /// What is missed of the reasoning comes with the result.
    pub(super) fn hear_reasoning(&mut self, event: &Event, offset: usize, text: &str) {
        let Some(mut indices) = self.indices(event) else { return };
        self.write(&mut indices.reasoning, Part::Reasoning, event, offset, text);
        self.speaking.open.insert(event.call.clone(), indices);
    }

    fn indices(&self, event: &Event) -> Option<Indices> {
        let open = self.speaking.open.get(&event.call).copied();
        open.or_else(|| (!self.speaking.ended.contains(&event.call)).then(Indices::default))
    }

    /// `is_heard` is for an effect that was not known to speak.
    pub(super) fn complete_speech(&mut self, event: &Event, is_heard: bool, result: &Value) {
        let open = self.speaking.open.remove(&event.call);
        let Some(mut indices) = open.or_else(|| is_heard.then(Indices::default)) else { return };
        self.speaking.ended.insert(event.call.clone());
        let field = |value: &Value, name| value.as_object().map(|fields| fields[name].clone()).unwrap_or_default();
        let ending =
            if field(result, "finish").as_str() == Some("length") { Ending::TokenLimit } else { Ending::Whole };
        let reasoning = field(&field(result, "reasoning"), "text");
        self.finish(
            &mut indices.reasoning,
            Part::Reasoning,
            event,
            reasoning.as_str().unwrap_or_default(),
            Ending::Whole,
        );
        self.finish(&mut indices.text, Part::Text, event, field(result, "text").as_str().unwrap_or_default(), ending);
        self.speaking.last_whole = indices.text.or(self.speaking.last_whole);
    }

    fn finish(
        &mut self,
        index: &mut Option<usize>,
        kind: fn(Speech) -> Part,
        event: &Event,
        whole: &str,
        ending: Ending,
    ) {
        // A provider may trim what it has streamed, which is no cause to say it again.
        if self.text_at(*index).trim() != whole.trim() {
            if !whole.starts_with(self.text_at(*index)) {
                self.end(index.take(), Ending::Void);
            }
            self.write(index, kind, event, 0, whole);
        }
        self.end(*index, ending);
    }

    /// Writes the text at that offset of a part, and returns `false` if that would leave a gap.
    fn write(
        &mut self,
        index: &mut Option<usize>,
        kind: fn(Speech) -> Part,
        event: &Event,
        offset: usize,
        text: &str,
    ) -> bool {
        let Some((before, known)) = self.text_at(*index).split_at_checked(offset) else { return false };
        let new: Arc<str> = match text.strip_prefix(known) {
            _ if known.starts_with(text) => return true,
            Some(more) => more.into(),
            // The effect was cut off, and has begun again with other words.
            None => {
                let again = format!("{before}{text}").into();
                self.end(index.take(), Ending::Void);
                again
            }
        };
        let index = *index.get_or_insert_with(|| {
            self.add(kind(Speech { text: String::new(), source: self.source(event), cut: false }))
        });
        self.grow(index, new);
        true
    }

    fn text_at(&self, index: Option<usize>) -> &str {
        match index.map(|index| &self.parts[index]) {
            Some(Part::Text(speech) | Part::Reasoning(speech)) => &speech.text,
            _ => "",
        }
    }

    fn grow(&mut self, index: usize, more: Arc<str>) {
        self.parts[index].speech_mut().into_iter().for_each(|speech| speech.text.push_str(&more));
        self.updates.push_back(Update::Grown(index, more));
    }

    fn end(&mut self, index: Option<usize>, ending: Ending) {
        let Some(index) = index else { return };
        match (self.parts[index].speech_mut(), ending) {
            (Some(speech), Ending::Void) => speech.text = String::new(),
            (Some(speech), Ending::TokenLimit) => speech.cut = true,
            _ => {}
        }
        self.updates.push_back(Update::Ended(index, ending));
    }

    /// The effect goes on, and begins its words anew.
    pub(super) fn take_back(&mut self, effect: &str) {
        if let Some(Indices { reasoning, text }) = self.speaking.open.get_mut(effect).map(std::mem::take) {
            [reasoning, text].into_iter().for_each(|index| self.end(index, Ending::Void));
        }
    }

    /// Cuts off whoever is speaking within a step.
    pub(super) fn end_speeches(&mut self, step: &str, ending: Ending) {
        let is_cut_off = |effect: &Arc<str>, _: &mut Indices| is_within(effect, step);
        for (effect, Indices { reasoning, text }) in Vec::from_iter(self.speaking.open.extract_if(.., is_cut_off)) {
            [reasoning, text].into_iter().for_each(|index| self.end(index, ending));
            self.speaking.ended.insert(effect);
        }
    }

    pub(super) fn say_unless_just_said(&mut self, text: &str) {
        if !text.trim().is_empty() && text.trim() != self.text_at(self.speaking.last_whole).trim() {
            let index = self.add(Part::text(""));
            self.grow(index, text.into());
            self.end(Some(index), Ending::Whole);
        }
    }
}
