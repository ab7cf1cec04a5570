//! The turns that a model is sent during one exchange, and how they are made to fit its context.

use std::{borrow::Cow, collections::BTreeMap, sync::Arc};

use serde_json::json;

use super::history::Recalled;
use crate::{
    Id, Result,
    model::{Reasoning, Request, Role, Turn},
};

/// A tool's result is not shortened below this many bytes.
const SHORTEST_RESULT: usize = 256;

pub(super) struct Conversation {
    /// The system message and the examples.
    lead: Vec<Turn>,
    recalled: Recalled,
    /// How many of the recalled turns are left out, since the model's context has proved too small.
    left_out: usize,
    /// The prompt and what has followed it.
    present: Vec<Present>,
    present_bytes: usize,
    /// The digest of all that is sent, up to that many present turns.
    digested: Option<(Id, usize)>,
}

struct Present {
    turn: Turn,
    /// Whether it only serves to get a fitting reply, and is not remembered.
    is_aside: bool,
    /// How many bytes of its text are sent.
    shown: usize,
}

impl Conversation {
    pub fn new(lead: Vec<Turn>, recalled: Recalled, prompt: Turn) -> Self {
        let mut conversation =
            Self { lead, recalled, left_out: 0, present: Vec::new(), present_bytes: 0, digested: None };
        conversation.push(prompt);
        conversation
    }

    pub fn set_lead(&mut self, lead: Vec<Turn>) {
        (self.lead, self.digested) = (lead, None);
    }

    /// Adds to the system message, which is the same in every exchange.
    pub fn instruct(&mut self, instruction: String) {
        let place = self.lead.iter().take_while(|turn| turn.role == Role::System).count();
        self.lead.insert(place, Turn::new(Role::System, instruction));
        self.digested = None;
    }

    pub fn last_role(&self) -> Role {
        self.present.last().map_or(Role::User, |present| present.turn.role)
    }

    pub fn push(&mut self, turn: Turn) {
        self.add(turn, false);
    }

    pub fn push_aside(&mut self, turn: Turn) {
        self.add(turn, true);
    }

    fn add(&mut self, turn: Turn, is_aside: bool) {
        self.present_bytes += bytes(&turn);
        self.present.push(Present { shown: turn.text.len(), turn, is_aside });
    }

    /// The turns that join the history, in full. Signed reasoning holds only after the very turns that it followed, so the
    /// asides before it stay.
    pub fn exchange(&self) -> impl Iterator<Item = &Turn> {
        let is_signed =
            |present: &Present| !present.is_aside && present.turn.reasoning.as_ref().is_some_and(Reasoning::is_signed);
        let (fixed, free) = self.present.split_at(self.present.iter().rposition(is_signed).unwrap_or(0));
        fixed.iter().chain(free.iter().filter(|present| !present.is_aside)).map(|present| &present.turn)
    }

    pub fn present_bytes(&self) -> usize {
        self.present_bytes
    }

    pub fn recalled(&self) -> &Recalled {
        &self.recalled
    }

    /// Puts a summary in the place of so many of the oldest turns.
    pub fn fold(&mut self, turns: usize, summary: Arc<str>) {
        self.recalled.turns.drain(..turns);
        (self.recalled.summary, self.left_out, self.digested) = (summary, self.left_out.saturating_sub(turns), None);
    }

    /// Leaves out the older half of the recalled turns or, once none is left, shortens the older of the long tool results.
    /// Returns `false` if there is nothing more to cut.
    pub fn shrink(&mut self) -> bool {
        self.digested = None;
        let past = &self.recalled.turns[self.left_out..];
        if !past.is_empty() {
            let half = past.len().div_ceil(2);
            self.left_out +=
                past[half..].iter().position(|turn| turn.role == Role::User).map_or(past.len(), |rest| half + rest);
            return true;
        }
        let is_long = |present: &&mut Present| present.turn.role == Role::Tool && present.shown > SHORTEST_RESULT;
        let mut long = Vec::from_iter(self.present.iter_mut().filter(is_long));
        // The model has not read the latest result yet, so that one goes last, and by halves.
        let Some(latest) = long.pop() else { return false };
        let older = long.len().div_ceil(2);
        if older == 0 {
            latest.shown = SHORTEST_RESULT.max(latest.shown / 2);
        }
        long.into_iter().take(older).for_each(|present| present.shown = SHORTEST_RESULT);
        true
    }

    pub fn messages(&self) -> Result<Vec<Turn>> {
        let unread = self.recalled.read_unread();
        let mut turns =
            Vec::with_capacity(self.lead.len() + self.recalled.turns.len() + unread.len() + self.present.len());
        turns.extend(self.before_the_prompt().map(Cow::into_owned));
        for turn in unread {
            turns.push(turn?);
        }
        turns.extend(self.present.iter().map(|present| present.as_sent().into_owned()));
        Ok(alternate(turns))
    }

    /// Lets go of the stored history, which can then grow without being copied.
    pub fn close(&mut self) {
        self.recalled = Recalled::default();
    }

    fn before_the_prompt(&self) -> impl Iterator<Item = Cow<'_, Turn>> {
        let Recalled { instructions, summary, turns, .. } = &self.recalled;
        // As the user's, because it may quote the user, whose words must not gain the authority of a system message.
        let summary = (!summary.is_empty())
            .then(|| Turn::new(Role::User, format!("[A summary of the conversation so far]\n{summary}")));
        let lead = self.lead.iter().chain(instructions).map(Cow::Borrowed);
        lead.chain(summary.map(Cow::Owned)).chain(turns[self.left_out..].iter().map(Cow::Borrowed))
    }

    /// Differs for any two requests. Each turn is read once, however many requests it is part of. An unread history counts
    /// by its length alone, which is enough within a run: its turns come from steps that have been compared already.
    pub fn fingerprint(&mut self, settings: &Request) -> Id {
        let (earlier, count) = self.digested.unwrap_or_else(|| {
            let unread = self.recalled.unread.as_array().map_or_else(Vec::new, |turns| turns.len().to_string().into());
            (digest(&unread, self.before_the_prompt()), 0)
        });
        let messages = digest(earlier.as_bytes(), self.present[count..].iter().map(Present::as_sent));
        self.digested = Some((messages, self.present.len()));
        if settings.schema.is_none() && settings.tools.is_empty() && settings.params.is_empty() {
            return messages;
        }
        let settings = (&settings.schema, &settings.tools, BTreeMap::from_iter(&settings.params));
        Id::derive(&[messages.as_bytes(), &serde_json::to_vec(&settings).unwrap_or_default()])
    }
}

impl Present {
    fn as_sent(&self) -> Cow<'_, Turn> {
        let text = &self.turn.text;
        if self.shown >= text.len() {
            return Cow::Borrowed(&self.turn);
        }
        let kept = &text[..text.floor_char_boundary(self.shown)];
        let text = format!("{kept}\n[shortened to fit: these are the first {} of {} bytes]", kept.len(), text.len());
        Cow::Owned(Turn { text: text.into(), ..self.turn.clone() })
    }
}

/// About how many bytes a turn takes in a request.
pub(super) fn bytes(turn: &Turn) -> usize {
    turn.text.len() + if turn.tool_calls.is_empty() { 0 } else { json!(turn.tool_calls).to_string().len() }
}

fn digest<'a>(earlier: &[u8], turns: impl Iterator<Item = Cow<'a, Turn>>) -> Id {
    let turns = Vec::from_iter(turns);
    let details = |turn: &Turn| match (&*turn.images, &*turn.tool_calls, &turn.answers) {
        details if !turn.files.is_empty() => serde_json::to_vec(&(details, &turn.files)).unwrap_or_default(),
        ([], [], None) => Vec::new(),
        details => serde_json::to_vec(&details).unwrap_or_default(),
    };
    let details = Vec::from_iter(turns.iter().map(|turn| ([turn.role as u8], details(turn))));
    let parts = turns.iter().zip(&details).flat_map(|(turn, (role, details))| [role, turn.text.as_bytes(), details]);
    Id::derive(&Vec::from_iter(parts.chain([earlier])))
}

/// Joins neighbouring turns of one role, which some providers refuse.
fn alternate(mut turns: Vec<Turn>) -> Vec<Turn> {
    let joins = |turn: &Turn, next: &Turn| {
        turn.role == next.role && turn.role != Role::Tool && turn.tool_calls.is_empty() && next.tool_calls.is_empty()
    };
    for run in turns.chunk_by_mut(joins).filter(|run| run.len() > 1) {
        run[0].text = Vec::from_iter(run.iter().map(|turn| &*turn.text)).join("\n\n").into();
        run[0].images = run.iter().flat_map(|turn| turn.images.clone()).collect();
        run[0].files = run.iter().flat_map(|turn| turn.files.clone()).collect();
    }
    turns.dedup_by(|next, first| joins(first, next));
    turns
}
