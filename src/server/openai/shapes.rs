//! What OpenAI's clients are sent, apart from a stream's chunks.

use schemars::JsonSchema;
use serde::Serialize;

use crate::Usage;

#[derive(Serialize, JsonSchema)]
pub(in crate::server) struct Model {
    id: String,
    object: &'static str,
    created: u64,
    owned_by: &'static str,
}

impl Model {
    pub fn named(id: String) -> Self {
        Self { id, object: "model", created: 0, owned_by: "flowact" }
    }
}

#[derive(Serialize, JsonSchema)]
pub(in crate::server) struct Models {
    pub object: &'static str,
    pub data: Vec<Model>,
}

#[derive(Serialize, JsonSchema)]
pub(in crate::server) struct ChatCompletion {
    pub id: String,
    pub object: &'static str,
    pub created: u64,
    pub model: String,
    pub choices: Vec<Choice>,
    /// `null` if a model did not count.
    pub usage: Option<TokenCounts>,
}

#[derive(Serialize, JsonSchema)]
pub(in crate::server) struct Choice {
    pub index: usize,
    pub message: ChatMessage,
    pub finish_reason: &'static str,
}

#[derive(Serialize, JsonSchema)]
pub(in crate::server) struct ChatMessage {
    pub role: &'static str,
    pub content: String,
}

#[derive(Serialize, JsonSchema)]
pub(in crate::server) struct TokenCounts {
    prompt_tokens: u64,
    completion_tokens: u64,
    total_tokens: u64,
}

impl TokenCounts {
    pub fn of(usage: Usage) -> Option<Self> {
        let (prompt_tokens, completion_tokens) = usage.input_tokens.zip(usage.output_tokens)?;
        Some(Self { prompt_tokens, completion_tokens, total_tokens: prompt_tokens.saturating_add(completion_tokens) })
    }
}
