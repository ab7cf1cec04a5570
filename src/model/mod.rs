//! Language models behind one trait.

mod config;
mod error;
mod extract;
mod fallback;
#[cfg(feature = "local")]
mod local;
mod media;
mod preset_params;
mod registry;
mod remote;
mod scripted;
pub(crate) mod tool_names;
mod types;

use futures_util::future::BoxFuture;

pub(crate) use config::Alias;
pub use config::{ModelsConfig, Price, ProviderConfig, Structured, Wire};
pub use error::{Fault, ModelError};
pub(crate) use extract::{asking_for_json, extract_json};
pub use registry::Models;
#[cfg(feature = "cli")]
pub(crate) use registry::{Resolved, Understudy};
pub(crate) use remote::{Clients, root_cause};
pub use scripted::{Scripted, ScriptedReply};
pub use types::{Completion, Finish, Reasoning, Request, Role, Tokens, ToolCall, ToolSpec, Turn};

/// The hosted model that messages and help name as an example.
pub(crate) const EXAMPLE: &str = "openai/gpt-6.1-terra";

/// A language model. Implement it to bring your own.
pub trait Model: Send + Sync + 'static {
    /// Answers one request, telling `listener` of the text as it comes. Dropping the future stops the work.
    fn complete<'a>(
        &'a self,
        request: &'a Request,
        listener: &'a dyn Listener,
    ) -> BoxFuture<'a, Result<Completion, ModelError>>;

    /// One vector for each text, in order.
    fn embed<'a>(&'a self, texts: &'a [String]) -> BoxFuture<'a, Result<Vec<Vec<f32>>, ModelError>> {
        let _ = texts;
        Box::pin(async { Err(ModelError::new(Fault::Refused, "this model makes no embeddings")) })
    }
}

/// Hears a reply while it is made.
pub trait Listener: Sync {
    /// The next piece of the reply's text.
    fn token(&self, text: &str);

    /// The next piece of the model's reasoning.
    fn reasoning(&self, text: &str) {
        let _ = text;
    }

    /// The pieces so far are void, because the request is tried again.
    fn discard(&self);
}

impl Listener for () {
    fn token(&self, _: &str) {}
    fn discard(&self) {}
}

/// A guess, for limits that must hold before or without the server's own count.
pub(crate) fn estimate_tokens<'a>(texts: impl Iterator<Item = &'a str>) -> u64 {
    texts.map(|text| text.len() as u64 / 4 + 1).sum()
}
