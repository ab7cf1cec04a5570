//! A member of a group: what it has heard, and how a chair names it.

use std::{collections::HashSet, sync::Arc};

use crate::{List, Scope, Value, composite::Step};

pub(super) struct Member {
    pub step: Step,
    element: Option<(Arc<str>, Value)>,
    /// How much of the transcript has been looked through for it.
    has_heard: usize,
    /// `None` if it hears all.
    earshot: Option<Earshot>,
}

struct Earshot {
    speakers: HashSet<String>,
    /// Their turns and its own.
    transcript: List,
}

impl Member {
    pub fn new(step: Step, element: Option<(Arc<str>, Value)>) -> Self {
        Self { step, element, has_heard: 0, earshot: None }
    }

    pub fn hear_only(&mut self, speakers: HashSet<String>) {
        self.earshot = Some(Earshot { speakers, transcript: List::default() });
    }

    /// What it sees at its turn, after which none of the transcript is new to it.
    pub fn catch_up(&mut self, around: &Scope, transcript: &List) -> Scope {
        let (name, mut heard) = (self.step.name(), List::default());
        for turn in &transcript[std::mem::replace(&mut self.has_heard, transcript.len())..] {
            let speaker = turn.as_object().and_then(|turn| turn["speaker"].as_str()).unwrap_or_default();
            match &mut self.earshot {
                Some(earshot) if speaker != name && !earshot.speakers.contains(speaker) => continue,
                Some(earshot) => earshot.transcript.push(turn.clone()),
                None => {}
            }
            if speaker != name {
                heard.push(turn.clone());
            }
        }
        let known = self.earshot.as_ref().map_or(transcript, |earshot| &earshot.transcript);
        let mut scope = around.with("transcript", known.clone());
        scope.fields_mut().extend(
            [("speaker".into(), name.into()), ("heard".into(), heard.into())].into_iter().chain(self.element.clone()),
        );
        scope
    }
}

type Likeness<'a> = &'a dyn Fn(&[String]) -> bool;

/// The one member whose name is what a chair wrote, whatever its case and marks, or is within it, or is a letter away.
pub(super) fn member_meant(written: &str, names: &[&str]) -> Option<usize> {
    let words = |name: &str| {
        name.split(|letter: char| !letter.is_alphanumeric())
            .filter(|word| !word.is_empty())
            .map(str::to_lowercase)
            .collect::<Vec<_>>()
    };
    let (written, names) = (words(written), Vec::from_iter(names.iter().map(|name| words(name))));
    let is_within =
        |part: &[String], whole: &[String]| !part.is_empty() && whole.windows(part.len()).any(|it| it == part);
    let (joined, has_digits) = (written.concat(), written.concat().contains(char::is_numeric));
    let likenesses: [Likeness; 3] =
        [&|name| name.concat() == joined, &|name| is_within(name, &written) || is_within(&written, name), &|name| {
            (5..100).contains(&joined.len()) && !has_digits && strsim::osa_distance(&name.concat(), &joined) == 1
        }];
    let mut alike =
        likenesses.iter().map(|is_like| Vec::from_iter((0..names.len()).filter(|place| is_like(&names[*place]))));
    alike.find(|places| !places.is_empty()).filter(|places| places.len() == 1).map(|places| places[0])
}
