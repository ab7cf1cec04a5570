//! What a flow shows its user beside its words, and how it is kept from speaking.

use std::sync::Arc;

use super::Context;
use crate::{
    AnyFlow, EventKind, Flow, Message, Outline, Result, Usage, Value,
    event::{ANNOUNCEMENT, Announcement},
    frame::Kind,
};

impl Context {
    /// Puts a [`ToolCalled`](EventKind::ToolCalled) on record, once however often the run is replayed.
    pub fn tool_called(&mut self, tool_call_id: &str, name: &str, arguments: Value) -> Result<()> {
        self.announce_event(|| EventKind::ToolCalled {
            tool_call_id: tool_call_id.into(),
            name: name.into(),
            arguments,
        })
    }

    /// Likewise a [`ToolResult`](EventKind::ToolResult), with the tool's output or its error.
    pub fn tool_ended(&mut self, tool_call_id: &str, name: &str, outcome: Result<Message, Arc<str>>) -> Result<()> {
        let (output, error) = outcome.map_or_else(|error| (None, Some(error)), |output| (Some(output), None));
        self.announce_event(|| EventKind::ToolResult {
            tool_call_id: tool_call_id.into(),
            name: name.into(),
            output,
            error,
        })
    }

    /// Runs `body` as a [silent](AnyFlow::silent) flow would.
    #[doc(hidden)]
    pub async fn silently<T>(&mut self, body: impl AsyncFnOnce(&mut Self) -> T) -> T {
        let before = std::mem::replace(&mut self.is_silent, true);
        let outcome = body(self).await;
        self.is_silent = before;
        outcome
    }

    /// No trace shows this step, and a run that had passed here without it goes on without it.
    fn announce_event(&mut self, kind: impl FnOnce() -> EventKind) -> Result<()> {
        let (run, frame) = (&self.run, self.at.next(Kind::Effect, ANNOUNCEMENT, false)?);
        if run.take(&frame).outcome.is_some() || run.is_dry_run() || run.has_passed(&frame) {
            return Ok(());
        }
        let announcement = Value::of(&Announcement { kind: kind(), spoken: !self.is_silent })?;
        self.conclude(&frame, Ok(announcement), Usage::default()).map(drop)
    }
}

impl AnyFlow {
    /// This flow, of which the user sees nothing: no chat or agent in it speaks, and its tool calls are not shown.
    pub fn silent(self) -> Self {
        Self::new(Silent(self))
    }
}

struct Silent(AnyFlow);

impl Flow for Silent {
    type Input = Message;
    type Output = Message;

    async fn run(&self, cx: &mut Context, message: Message) -> Result<Message> {
        cx.silently(async |cx| self.0.run(cx, message).await).await
    }

    fn admit(&self, message: &Message) -> Result<()> {
        self.0.admit(message)
    }

    fn outline(&self) -> Outline {
        Outline { verbatim: false, ..self.0.outline() }
    }
}
