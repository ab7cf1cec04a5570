//! Model replies as a transcript. One speaker streams at a time, and those who speak meanwhile follow whole.

use std::{
    collections::{HashMap, VecDeque},
    fmt::Write,
    sync::Arc,
};

use anstyle::AnsiColor::{Blue, Cyan, Green, Magenta, Yellow};

use super::style::{DIM, plain};
use crate::{
    Event, EventKind, Id,
    view::{Ending, Part, Update, View, Viewer},
};

#[derive(Default)]
pub(super) struct Transcript {
    /// The instance that the user addressed, whose name is left off its children's.
    pub home: String,
    /// Whether the models that do not speak to the user are left out.
    pub is_for_user: bool,
    views: HashMap<Id, View>,
    /// The first has the floor.
    speeches: VecDeque<Speech>,
    /// How often each flow has spoken in each unfinished run.
    turns: HashMap<Id, HashMap<Arc<str>, usize>>,
    /// The flow of the latest speech, unless its run has ended.
    last_speaker: Option<Arc<str>>,
    /// The latest reply that was shown whole.
    pub last_said: String,
}

struct Speech {
    /// The run, and the index of the part.
    part: (Id, usize),
    path: Arc<str>,
    /// `None` where the same speaker goes on.
    speaker: Option<String>,
    /// Which of the speaker's turns in the run this is, from 1.
    turn: usize,
    text: String,
    /// How much of the text has been searched for words.
    seen: usize,
    /// How much of the text has been shown, once its heading has been.
    shown: Option<usize>,
    /// What follows the text, once there is no more of it.
    ending: Option<String>,
}

impl Transcript {
    /// Takes an event, and gives what can now be shown.
    pub fn hear(&mut self, event: &Event) -> String {
        let mut shown = String::new();
        // The user is not shown the instances that work for this one.
        let is_elsewhere =
            !event.path.strip_prefix(&self.home).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
        // A loop may start effects without end, and none of those is shown.
        if (self.is_for_user && is_elsewhere) || (matches!(event.kind, EventKind::Started { .. }) && !event.spoken) {
            return shown;
        }
        let viewer = if self.is_for_user { Viewer::Operator } else { Viewer::Developer };
        let view = self.views.entry(event.run).or_insert_with(|| View::new(event.run, viewer));
        view.hear(event);
        for update in std::mem::take(&mut view.updates) {
            self.apply(event, update);
        }
        while let Some(speech) = self.speeches.front_mut() {
            speech.show(&mut shown);
            let Some(ended) = self.speeches.pop_front_if(|speech| speech.ending.is_some()) else { break };
            if !ended.text.is_empty() {
                self.last_said = ended.text;
            }
        }
        shown
    }

    fn apply(&mut self, event: &Event, update: Update) {
        match update {
            // What a view says at the end is the run's reply, which is printed apart.
            Update::Added(..) if matches!(event.kind, EventKind::Run { .. }) => {}
            Update::Added(index, Part::Text(_)) => self.begin(event, index, None),
            Update::Added(index, Part::ToolCall(call)) => {
                self.begin(event, index, Some(format!("[calls {} {}]", call.name, call.arguments)));
            }
            Update::Grown(index, text) if let Some(speech) = self.find(event.run, index) => speech.text.push_str(&text),
            Update::Ended(index, ending) if let Some(speech) = self.find(event.run, index) => {
                let words = match ending {
                    Ending::Whole => "",
                    Ending::TokenLimit => "[cut at the token limit]",
                    Ending::Stopped => "[stopped]",
                    Ending::Void => "[withdrawn]",
                };
                speech.ending = Some(words.into());
                // Words that are withdrawn were no turn.
                let path = speech.path.clone();
                let turns = self.turns.entry(event.run).or_default().entry(path).or_default();
                *turns = turns.saturating_sub(usize::from(ending == Ending::Void));
            }
            Update::Rested(_) => {
                self.views.remove(&event.run);
                self.turns.remove(&event.run);
                self.last_speaker = None;
            }
            _ => {}
        }
    }

    fn find(&mut self, run: Id, index: usize) -> Option<&mut Speech> {
        self.speeches.iter_mut().rfind(|speech| speech.part == (run, index))
    }

    /// A tool's call is a speech without words, which has its ending at once.
    fn begin(&mut self, event: &Event, index: usize, call: Option<String>) {
        let name = match event.path.strip_prefix(&self.home) {
            Some("") => self.home.split('/').next().unwrap_or_default(),
            Some(child) if child.starts_with('/') => &child[1..],
            _ => &event.path,
        };
        let goes_on =
            self.last_speaker.replace(event.path.clone()).is_some_and(|last| last == event.path) && call.is_some();
        let turn = self.turns.entry(event.run).or_default().entry(event.path.clone()).or_default();
        *turn += usize::from(!goes_on);
        let (part, speaker, turn) = ((event.run, index), (!goes_on).then(|| name.into()), *turn);
        self.speeches.push_back(Speech {
            part,
            path: event.path.clone(),
            speaker,
            turn,
            text: String::new(),
            seen: 0,
            shown: None,
            ending: call,
        });
    }
}

impl Speech {
    fn show(&mut self, out: &mut String) {
        // White space is held back until words follow it, so that speeches are evenly spaced.
        let (seen, words) = (self.seen, self.text[self.seen..].trim_end().len());
        let end = if words > 0 { seen + words } else { self.shown.unwrap_or_default() };
        self.seen = self.text.len();
        let ending = self.ending.as_deref().map(plain);
        if self.shown.is_none() && (end > 0 || ending.as_ref().is_some_and(|ending| !ending.is_empty())) {
            if let Some(speaker) = &self.speaker {
                let colours = [Cyan, Magenta, Green, Yellow, Blue];
                let style =
                    colours[speaker.bytes().map(usize::from).sum::<usize>() % colours.len()].on_default().bold();
                let turn = if self.turn > 1 { format!(" {DIM}(turn {}){DIM:#}", self.turn) } else { String::new() };
                let _ = writeln!(out, "{style}{}{style:#}{turn}", plain(speaker));
            }
            self.shown = Some(end - self.text[..end].trim_start().len());
        }
        let Some(shown) = &mut self.shown else { return };
        out.push_str(&plain(&self.text[std::mem::replace(shown, end)..end]));
        let _ = match ending {
            Some(ending) if ending.is_empty() => write!(out, "\n\n"),
            Some(ending) => write!(out, "{}{DIM}{ending}{DIM:#}\n\n", if end > 0 { " " } else { "" }),
            None => Ok(()),
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Runtime, json, model::Scripted};

    #[tokio::test]
    async fn those_who_speak_at_once_are_shown_one_after_the_other() {
        let flow =
            "{kind: group, turns: together, max_rounds: 1, members: [{name: a, kind: chat}, {name: b, kind: chat}]}";
        let (model, runtime) = (Scripted::from_fn(|_| "word"), Runtime::builder().threads(1).flow_text("panel", flow));
        let runtime = runtime.custom_model(model).start().await.unwrap();
        let mut stream = runtime.instance("panel", "x").stream(json!({"text": "go"})).await.unwrap();
        let mut events = Vec::new();
        while let Some(event) = stream.next().await {
            events.push(event.unwrap());
        }
        let of = |speaker: &str, kind| {
            let mut event =
                events.iter().find(|event| event.call.ends_with(&format!("{speaker}/@model"))).unwrap().clone();
            event.kind = serde_json::from_value(kind).unwrap();
            event
        };
        let token =
            |speaker, offset: usize, text: &str| of(speaker, json!({"type": "token", "text": text, "offset": offset}));
        let usage = crate::Usage::default();
        let end = |speaker, text: &str| {
            of(speaker, json!({"type": "completed", "effect": "model", "result": {"text": text}, "usage": usage}))
        };

        let mut transcript = Transcript { home: "panel/x".into(), ..Transcript::default() };
        let heard = [
            token("b", 0, "B1 "),
            token("a", 0, "void"),
            of("a", json!({"type": "discard"})),
            token("a", 0, "A1"),
            token("b", 3, "B2"),
            end("b", "B1 B2"),
            token("a", 2, " A2"),
            end("a", "A1 A2"),
        ];
        let shown = heard.map(|event| anstream::adapter::strip_str(&transcript.hear(&event)).to_string());
        assert_eq!(shown, ["b\nB1", "", "", "", " B2", "\n\na\nvoid [withdrawn]\n\na\nA1", " A2", "\n\n"]);
    }
}
