//! A view's updates as the chunks of a UI message stream.

use futures_util::{Stream, StreamExt, stream};
use serde_json::{Value, json};

use super::messages::{approval_of, is_denied, plain_part, reply_id, with_speaker};
use crate::{
    Result, RunInfo, Status,
    server::{Refusal, chat::Follower},
    view::{Ending, Part, Update, View},
};

pub(super) fn of(follower: Follower) -> impl Stream<Item = Value> + Send {
    let (run, mut encoder) = (follower.id(), Encoder::default());
    let start = json!({"type": "start", "messageId": reply_id(run), "messageMetadata": {"run": run, "status": Status::Running}});
    stream::iter([start]).chain(follower.encoded(move |view, update| encoder.chunks(view, update)))
}

#[derive(Default)]
struct Encoder {
    /// The texts and reasonings that have begun in this stream and not ended.
    open: Vec<usize>,
    is_in_step: bool,
    /// A client looks at the last step to tell whether the model has yet to answer its tools.
    has_results: bool,
    is_cut: bool,
}

impl Encoder {
    fn chunks(&mut self, view: &View, update: Result<Update>) -> Vec<Value> {
        let kind = |index: usize| if matches!(view.parts[index], Part::Reasoning(_)) { "reasoning" } else { "text" };
        let speech =
            |index: usize, phase: &str| json!({"type": format!("{}-{phase}", kind(index)), "id": index.to_string()});
        let mut chunks = Vec::new();
        match update {
            Ok(Update::Added(index, Part::Text(said) | Part::Reasoning(said))) => {
                self.enter_step(&mut chunks);
                self.open.push(index);
                chunks.push(with_speaker(speech(index, "start"), said.source.speaker.as_deref()));
            }
            Ok(Update::Grown(index, text)) if self.open.contains(&index) => {
                chunks.push(speech(index, "delta"));
                chunks[0]["delta"] = json!(text);
            }
            Ok(Update::Ended(index, ending)) if self.open.contains(&index) => {
                self.open.retain(|other| *other != index);
                self.is_cut = ending == Ending::TokenLimit;
                chunks.push(speech(index, "end"));
                // The protocol cannot take words back, so the part is marked.
                if ending == Ending::Void {
                    chunks[0]["providerMetadata"] = json!({"flowact": {"void": true}});
                }
            }
            Ok(Update::Added(_, Part::ToolCall(call))) => {
                self.enter_step(&mut chunks);
                let (id, name) = (call.tool_call_id, call.name);
                chunks.push(json!({"type": "tool-input-available", "toolCallId": id, "toolName": name, "input": call.arguments}));
            }
            Ok(Update::Settled(_, Part::ToolCall(call))) => {
                let id = &call.tool_call_id;
                self.has_results = true;
                chunks.push(match (&call.output, approval_of(&call, &view.parts)) {
                    (Some(output), _) => json!({"type": "tool-output-available", "toolCallId": id, "output": output}),
                    (_, Some(asked)) if is_denied(asked) => json!({"type": "tool-output-denied", "toolCallId": id}),
                    _ => json!({"type": "tool-output-error", "toolCallId": id, "errorText": call.error}),
                });
            }
            Ok(Update::Added(_, Part::Question(asked))) if asked.tool_call_id.is_some() => {
                chunks.push(json!({"type": "tool-approval-request", "approvalId": asked.question.id, "toolCallId": asked.tool_call_id}));
            }
            Ok(Update::Added(_, part) | Update::Settled(_, part)) => chunks.extend(plain_part(&part)),
            Ok(Update::Rested(run)) => self.finish(&run, &mut chunks),
            Ok(_) => {}
            Err(error) => chunks.push(json!({"type": "error", "errorText": Refusal::from(error).message()})),
        }
        chunks
    }

    /// The end of a step would end all open parts.
    fn enter_step(&mut self, chunks: &mut Vec<Value>) {
        if !self.is_in_step || (self.has_results && self.open.is_empty()) {
            chunks.extend(self.is_in_step.then(|| json!({"type": "finish-step"})));
            chunks.push(json!({"type": "start-step"}));
            (self.is_in_step, self.has_results) = (true, false);
        }
    }

    fn finish(&self, run: &RunInfo, chunks: &mut Vec<Value>) {
        let metadata = json!({"run": run.id, "status": run.status});
        chunks.extend(self.is_in_step.then(|| json!({"type": "finish-step"})));
        let reason = match run.status {
            Status::Done if self.is_cut => "length",
            Status::Done => "stop",
            Status::Failed => "error",
            _ => "other",
        };
        chunks.push(json!({"type": "finish", "finishReason": reason, "messageMetadata": metadata}));
        // A client reads nothing after an error.
        let error = run.error.as_ref().filter(|_| run.status == Status::Failed);
        chunks.extend(error.map(|error| json!({"type": "error", "errorText": error.message()})));
    }
}
