//! What a model's refusals teach about how it wants to be asked.

use super::failure::Failure;
use super::presets::CallIds;
use super::provider::Provider;
use crate::model::{Request, Role, Wire};

const CALL_ID: [&str; 6] = ["tool call id", "tool_call_id", "call_id", "].id'", "tool_use.id", "tool_use_id"];
const UNKNOWN: [&str; 6] = ["unsupported", "not supported", "unrecognized", "unknown", "not permitted", "forbidden"];
const NO_EYES: [&str; 7] = ["image", "vision", "multimodal", "multi-modal", "document", "file", "must be a string"];

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Habits {
    /// It takes Chat Completions' limit on tokens under the other of its two names.
    pub renames_limit: bool,
    pub call_ids: CallIds,
    pub refuses_cache_mark: bool,
    pub refuses_seed: bool,
    /// It cannot be shown the pictures and files that tools give.
    pub is_blind: bool,
    /// Its chat template opens the `<think>` block, so that a reply has only the closing tag.
    pub begins_thinking: bool,
}

impl Habits {
    pub fn of(provider: &Provider) -> Self {
        let least = if provider.wire == Wire::ChatCompletions { CallIds::Any } else { CallIds::Plain };
        Self { call_ids: provider.quirks.call_ids.max(least), ..Self::default() }
    }

    /// Another way to send the request, if the failure points to one that has not been tried.
    pub fn after(self, failure: &Failure, request: &Request, provider: &Provider) -> Option<Self> {
        let (says, turns) = (|words: &[&str]| failure.objects_to(words), || request.messages.iter());
        let names_both = says(&["max_tokens"]) && says(&["max_completion_tokens"]);
        let is_about_limit = names_both || (says(&["max_tokens", "max_completion_tokens"]) && says(&UNKNOWN));
        if is_about_limit && provider.wire == Wire::ChatCompletions && !self.renames_limit {
            Some(Self { renames_limit: true, ..self })
        } else if says(&["cache_control"]) && !self.refuses_cache_mark {
            Some(Self { refuses_cache_mark: true, ..self })
        } else if says(&["seed"]) && says(&UNKNOWN) && request.params.contains_key("seed") && !self.refuses_seed {
            tracing::warn!("a model takes no `seed`, and is asked without: its replies will differ from run to run");
            Some(Self { refuses_seed: true, ..self })
        } else if says(&CALL_ID) && self.call_ids != CallIds::Nine && turns().any(|turn| turn.role == Role::Tool) {
            Some(Self { call_ids: CallIds::Nine, ..self })
        } else if says(&NO_EYES) && !self.is_blind && turns().any(|turn| turn.role == Role::Tool && turn.has_media()) {
            Some(Self { is_blind: true, ..self })
        } else {
            None
        }
    }
}
