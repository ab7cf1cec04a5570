//! The options of a multiple-choice question, in the forms that data sets have them.

use std::fmt::Write;

use crate::{Message, Value};

/// Each option's letter and text, and whether they came as a list.
pub(super) struct Choices(Vec<(String, String)>, bool);

fn text_of(value: &Value) -> String {
    crate::data::as_text(value).trim().into()
}

impl Choices {
    /// A list under `choices` or `options`, ARC's `{label, text}`, a map from letters, or the columns `A`, `B` and so on.
    pub fn read(row: &Message) -> Option<Self> {
        let letters = || ('A'..='Z').map(String::from);
        let list = |value: &Value| Some(Vec::from_iter(value.as_array()?.iter().map(text_of)));
        let columns = |fields: &Message| {
            let named = |letter: String| {
                let is_named = |name: &str| {
                    ["", "option_", "option ", "choice_"]
                        .iter()
                        .any(|it| name.eq_ignore_ascii_case(&format!("{it}{letter}")))
                };
                let text = fields.iter().find(|(name, _)| is_named(name)).map(|(_, text)| text_of(text))?;
                (!text.is_empty()).then_some((letter, text))
            };
            Vec::from_iter(letters().map_while(named))
        };
        let given = row.get("choices").or(row.get("options"));
        // A table's cell holds the list as JSON.
        let parsed = given.and_then(Value::as_str).and_then(|cell| serde_json::from_str(cell).ok());
        let choices = match parsed.as_ref().or(given) {
            Some(Value::Object(fields)) => match list(&fields["label"]).zip(list(&fields["text"])) {
                Some((labels, texts)) => labels.into_iter().zip(texts).collect(),
                None => columns(fields),
            },
            Some(listed) => letters().zip(list(listed)?).collect(),
            None => columns(row),
        };
        (choices.len() > 1).then_some(Self(choices, given.is_some()))
    }

    /// The letter of an answer that is a letter, an option's text, or as a number in JSON a place from 0.
    pub fn letter_of(&self, answer: &Value) -> Result<&str, String> {
        let written = text_of(answer);
        let by_place = || self.0.get(usize::try_from(answer.as_i64().filter(|_| self.1)?).ok()?);
        let by_letter =
            || self.0.iter().find(|(letter, _)| letter.eq_ignore_ascii_case(written.trim_matches(['(', ')', '.'])));
        let found = by_letter().or_else(by_place).or_else(|| self.0.iter().find(|(_, text)| *text == written));
        found
            .map(|(letter, _)| &**letter)
            .ok_or_else(|| "`answer` is neither the letter nor the text of an option".into())
    }

    pub fn text_of(&self, letter: &str) -> Option<String> {
        self.0.iter().find(|(known, _)| known == letter).map(|(_, text)| text.clone())
    }

    pub fn shown_after(&self, mut question: String) -> String {
        question.push('\n');
        for (letter, text) in &self.0 {
            let _ = write!(question, "\n{letter}) {text}");
        }
        question + "\n\nAnswer with the letter of one option."
    }
}
