//! The events that tell of a tool's call and its result.

use super::toolbox::{as_words, cut, is_obstacle};
use crate::{AnyFlow, Code, Context, Flow, Message, Outline, Result, Value, model::ToolCall};

pub(super) fn called(cx: &mut Context, call: &ToolCall) -> Result<()> {
    let arguments = call.malformed.as_deref().map_or_else(|| Value::of(&call.arguments), |raw| Ok(raw.into()))?;
    cx.tool_called(&call.id, &call.name, arguments)
}

/// The result is cut to the size that the model is shown.
pub(super) fn ended(cx: &mut Context, call: &ToolCall, outcome: &Result<Message>, max_output: usize) -> Result<()> {
    let outcome = match outcome {
        Ok(reply) if Value::from(reply.clone()).bytes() <= max_output => Ok(reply.clone()),
        Ok(reply) => Ok(Message::new().with("text", cut(as_words(reply), max_output))),
        Err(error) => Err(cut(error.message().to_owned(), max_output).into()),
    };
    cx.tool_ended(&call.id, &call.name, outcome)
}

/// A tool's flow, whose result is told as soon as it is there, whatever the calls beside it take.
pub(super) struct Reported {
    pub flow: AnyFlow,
    pub call: ToolCall,
    pub max_output: usize,
}

impl Flow for Reported {
    type Input = Message;
    type Output = Message;

    async fn run(&self, cx: &mut Context, message: Message) -> Result<Message> {
        let outcome = cx.silently(async |cx| self.flow.run(cx, message).await).await;
        // After an obstacle the call is yet to end, if the run is resumed. Not every panic passes here.
        if !outcome.as_ref().is_err_and(|error| is_obstacle(error) || error.code() == Code::Panic) {
            ended(cx, &self.call, &outcome, self.max_output)?;
        }
        outcome
    }

    fn outline(&self) -> Outline {
        self.flow.outline()
    }
}
