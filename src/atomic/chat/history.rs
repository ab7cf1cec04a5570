//! What a chat remembers of its conversation, and how much of that it sends.

use std::sync::Arc;

use super::{
    cut_off::{self, Note},
    summary::Summariser,
};
use crate::{Child, Code, Context, Error, Expr, Flow, List, Outline, Result, Scope, Spec, State, Value, model::Turn};

/// The state fields that hold the turns, and the summary of those before them.
pub(crate) const FIELD: &str = "history";
const SUMMARY: &str = "summary";

/// A rough size of a token, for a window that must work without the model's tokenizer.
pub(super) const BYTES_A_TOKEN: usize = 4;

/// How much of its conversation a [`Chat`](super::Chat) sends again. The default is all of it.
#[derive(Clone, Default)]
pub struct History(Policy);

#[derive(Clone, Default)]
enum Policy {
    #[default]
    All,
    Run,
    None,
    Window {
        last: Option<Expr>,
        max_tokens: Option<Expr>,
        of: Span,
    },
    Summarised(Summariser, Span),
    Given(Expr),
}

/// What a chat is reminded of before its prompt.
#[derive(Default)]
pub(super) struct Recalled {
    /// The system messages that open the history. They are always sent.
    pub instructions: Vec<Turn>,
    pub summary: Arc<str>,
    pub turns: Vec<Turn>,
    /// In place of all these, a history without a bound, as it is stored. It is read only for a request that is sent, or
    /// replaying a run would take the square of its length.
    pub unread: Value,
}

impl Recalled {
    pub fn read_unread(&self) -> impl ExactSizeIterator<Item = Result<Turn>> {
        self.unread.as_array().map_or(&[][..], |turns| turns).iter().map(read)
    }
}

/// The exchanges that a window looks at.
#[derive(Clone, Copy, Default, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
enum Span {
    #[default]
    All,
    Run,
}

impl History {
    /// The exchanges of the present run.
    pub fn run() -> Self {
        Self(Policy::Run)
    }

    /// Nothing: each call starts afresh.
    pub fn none() -> Self {
        Self(Policy::None)
    }

    /// The latest whole exchanges that have at most so many messages. All are still stored.
    pub fn last(messages: usize) -> Self {
        Self(Policy::Window { last: Some(messages.into()), max_tokens: None, of: Span::All })
    }

    /// The latest whole exchanges that have at most so many tokens, counted as four bytes each. All are still stored.
    pub fn max_tokens(tokens: usize) -> Self {
        Self(Policy::Window { last: None, max_tokens: Some(tokens.into()), of: Span::All })
    }

    /// Up to so many tokens. Beyond them, the chat's own model folds the oldest exchanges into a running summary.
    pub fn summarised(max_tokens: usize) -> Self {
        Self(Policy::Summarised(Summariser { max_tokens: max_tokens.into(), flow: None }, Span::All))
    }

    /// The same with a flow that writes the summary. It gets `summary` and `messages`, and replies with `text`.
    pub fn summarised_by(max_tokens: usize, flow: impl Flow) -> Self {
        let flow = Some(Child::fresh(Summariser::CHILD, flow));
        Self(Policy::Summarised(Summariser { max_tokens: max_tokens.into(), flow }, Span::All))
    }

    /// What this builds, as `[{role, text}]`. The chat keeps no history of its own.
    pub fn given(turns: impl Into<Expr>) -> Self {
        Self(Policy::Given(turns.into()))
    }

    pub(super) fn read(spec: &mut Spec) -> Self {
        if let Some(Value::Object(_)) = spec.written("history") {
            let window = |spec: &mut Spec| {
                let of = spec.value("of").unwrap_or_default();
                match Summariser::read(spec) {
                    Some(summariser) => Policy::Summarised(summariser, of),
                    None => Policy::Window { last: spec.count("last"), max_tokens: spec.count("max_tokens"), of },
                }
            };
            return Self(spec.map("history", window).unwrap_or_default());
        }
        let Some(history) = spec.template("history") else { return Self::default() };
        Self(match history.as_literal().map(Value::as_str) {
            None => Policy::Given(history),
            Some(Some("all")) => Policy::All,
            Some(Some("run")) => Policy::Run,
            Some(Some("none")) => Policy::None,
            Some(_) => {
                spec.mistake(
                    "history",
                    "`history` is `all`, `run`, `none`, `{last: N}`, `{max_tokens: N}` or a template",
                );
                Policy::All
            }
        })
    }

    pub(super) fn keeps_nothing(&self) -> bool {
        matches!(self.0, Policy::None | Policy::Given(_))
    }

    /// Whether turns may be left out or shortened when the model's context is too small.
    pub(super) fn is_window(&self) -> bool {
        matches!(self.0, Policy::Window { .. } | Policy::Summarised(..))
    }

    pub(super) fn summariser(&self) -> Option<&Summariser> {
        if let Policy::Summarised(summariser, _) = &self.0 { Some(summariser) } else { None }
    }

    fn span(&self) -> Option<Span> {
        match self.0 {
            Policy::None | Policy::Given(_) => None,
            Policy::All => Some(Span::All),
            Policy::Run => Some(Span::Run),
            Policy::Window { of, .. } | Policy::Summarised(_, of) => Some(of),
        }
    }

    fn outlasts_runs(&self) -> bool {
        matches!(self.span(), Some(Span::All))
    }

    fn state<'c>(&self, cx: &'c mut Context) -> Option<State<'c>> {
        Some(if let Span::All = self.span()? { cx.state() } else { cx.run_state() })
    }

    pub(super) fn describe(&self, outline: &mut Outline) {
        let summary = self.summariser().map(|_| SUMMARY);
        outline.keeps =
            Some([FIELD].into_iter().chain(summary).filter(|_| self.outlasts_runs()).map(Into::into).collect());
        if let Some(child) = self.summariser().and_then(|summariser| summariser.flow.as_ref()) {
            outline.children.push(child.outline());
            outline.verbatim = false;
        }
    }

    pub(super) fn note(&self, cx: &mut Context, note: &Note) -> Result<()> {
        if self.outlasts_runs() { cx.memo(note) } else { Ok(()) }
    }

    /// Makes the exchanges that were cut off part of the history.
    pub(crate) fn catch_up(&self, cx: &mut Context) -> Result<()> {
        for memo in if self.outlasts_runs() { cx.take_memos()? } else { Vec::new() } {
            let turns = cut_off::take_in(cx, memo)?;
            self.remember(cx, turns.iter())?;
        }
        Ok(())
    }

    pub(super) fn recall(&self, cx: &mut Context, scope: &Scope, may_defer: bool) -> Result<Recalled> {
        let (stored, summary) = match (&self.0, self.state(cx)) {
            (Policy::Given(turns), _) => (turns.value(scope)?, Value::Null),
            (Policy::Summarised(..), Some(state)) => (state.get(FIELD), state.get(SUMMARY)),
            (Policy::All | Policy::Run, Some(state)) if may_defer => {
                return Ok(Recalled { unread: state.get(FIELD), ..Recalled::default() });
            }
            (_, Some(state)) => (state.get(FIELD), Value::Null),
            (_, None) => return Ok(Recalled::default()),
        };
        if let Policy::Given(_) = self.0 {
            let misfit = |misfit: Error| {
                Error::new(Code::Template, format_args!("`history` must give [{{role, text}}]: {}", misfit.message()))
            };
            stored.to::<Vec<Turn>>().map_err(misfit)?;
        }
        let (instructions, mut turns) = split_instructions(&stored);
        if let Policy::Window { last, max_tokens, .. } = &self.0 {
            let bound = |bound: &Option<Expr>| bound.as_ref().map_or(Ok(usize::MAX), |bound| bound.count(scope));
            turns = window(turns, bound(last)?, bound(max_tokens)?.saturating_mul(BYTES_A_TOKEN));
        }
        Ok(Recalled {
            instructions: instructions.iter().map(read).collect::<Result<_>>()?,
            summary: summary.as_str().unwrap_or_default().into(),
            turns: turns.iter().map(read).collect::<Result<_>>()?,
            unread: Value::Null,
        })
    }

    pub(super) fn remember<'t>(&self, cx: &mut Context, mut turns: impl Iterator<Item = &'t Turn>) -> Result<()> {
        let Some(mut state) = self.state(cx) else { return Ok(()) };
        turns.try_for_each(|turn| state.append(FIELD, Value::of(turn)?))
    }

    /// Puts a summary in the place of so many of the oldest turns. Their text stays in the journal.
    pub(super) fn fold(&self, cx: &mut Context, folded: usize, summary: &Arc<str>) -> Result<()> {
        let Some(mut state) = self.state(cx) else { return Ok(()) };
        let stored = state.get(FIELD);
        let (instructions, turns) = split_instructions(&stored);
        state.replace(FIELD, List::from_iter(instructions.iter().chain(turns.iter().skip(folded)).cloned()))?;
        state.replace(SUMMARY, summary.clone())
    }
}

/// The system messages that open a history, and the rest.
fn split_instructions(history: &Value) -> (&[Value], &[Value]) {
    let turns = history.as_array().map_or(&[][..], |turns| turns);
    let is_instruction = |turn: &&Value| turn.as_object().is_some_and(|turn| turn["role"].as_str() == Some("system"));
    turns.split_at(turns.iter().take_while(is_instruction).count())
}

fn read(turn: &Value) -> Result<Turn> {
    let misfit = |misfit: Error| {
        Error::new(Code::InvalidState, format_args!("the stored `{FIELD}` is no conversation: {}", misfit.message()))
    };
    plain(turn).map_or_else(|| turn.to().map_err(misfit), Ok)
}

/// A stored turn that is only text, which it then shares with the state. Each call reads all of the history.
fn plain(turn: &Value) -> Option<Turn> {
    let fields = turn.as_object().filter(|fields| fields.len() == 2)?;
    let Value::String(text) = &fields["text"] else { return None };
    Some(Turn::new(fields["role"].to().ok()?, text.clone()))
}

/// The latest turns within both bounds. They start with the user's or the system's, so a tool call is never parted from its result.
fn window(turns: &[Value], most: usize, max_bytes: usize) -> &[Value] {
    let (mut start, mut bytes) = (turns.len(), 0);
    for (place, turn) in turns.iter().enumerate().rev().take(most) {
        let Some(turn) = turn.as_object() else { break };
        bytes += turn["text"].as_str().map_or(0, str::len) + turn.get("tool_calls").map_or(0, Value::bytes);
        if bytes > max_bytes {
            break;
        }
        if matches!(turn["role"].as_str(), Some("user" | "system")) {
            start = place;
        }
    }
    &turns[start..]
}
