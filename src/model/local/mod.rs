//! Models that run in the process, on the CPU.

mod embedder;
mod engine;
mod files;
mod hub;
mod lazy;
mod net;
mod outline;
mod prefixes;
mod prompt;
mod reply;
mod sampling;
#[cfg(test)]
mod tests;

use std::fmt;

use futures_util::future::BoxFuture;

use self::embedder::Embedder;
use self::engine::Engine;
use self::files::Files;
use self::hub::Hub;
use self::lazy::Lazy;
use super::{Completion, Fault, Listener, Model, ModelError, Request, Role};

/// No text is read beyond this many bytes for each token that the model can take. Prose has about four.
const MOST_BYTES_A_TOKEN: usize = 32;

/// A Llama or Qwen model that chats, or a BERT model that makes embeddings, run on threads of its own.
pub(super) struct LocalModel {
    source: String,
    hub: Hub,
    engine: Lazy<Engine>,
    embedder: Lazy<Embedder>,
}

impl LocalModel {
    /// The model in that folder or, if there is no such folder, in the Hugging Face repository `OWNER/NAME`.
    ///
    /// Nothing is read or downloaded before the first request.
    pub fn new(repo_or_folder: &str) -> Self {
        Self { source: repo_or_folder.into(), hub: Hub::from_env(), engine: Lazy::new(), embedder: Lazy::new() }
    }

    fn files(&self) -> Result<Files, ModelError> {
        Files::find(&self.source, &self.hub)
    }

    fn name(&self) -> String {
        format!("local/{}", self.source)
    }

    fn named(&self, error: ModelError) -> ModelError {
        ModelError::new(error.fault, format!("{}: {error}", self.name()))
    }
}

impl Model for LocalModel {
    fn complete<'a>(
        &'a self,
        request: &'a Request,
        listener: &'a dyn Listener,
    ) -> BoxFuture<'a, Result<Completion, ModelError>> {
        let answer = async move {
            // Checked first, so that a mistake in the request costs no download.
            if request.messages.iter().any(|turn| turn.has_media() && turn.role != Role::Tool) {
                return Err(refused(
                    "local models read no images or files: leave them out, or choose a provider's model",
                ));
            }
            if request.messages.is_empty() {
                return Err(refused("the request holds no message"));
            }
            let params = sampling::Params::read(&request.params)?;
            let engine = self.engine.get(|| self.files(), Engine::start).await?;
            let completion = engine.complete(request, params, listener).await?;
            Ok(Completion { model: self.name(), ..completion })
        };
        Box::pin(async move { answer.await.map_err(|error| self.named(error)) })
    }

    fn embed<'a>(&'a self, texts: &'a [String]) -> BoxFuture<'a, Result<Vec<Vec<f32>>, ModelError>> {
        let vectors = async move { self.embedder.get(|| self.files(), Embedder::load).await?.embed(texts).await };
        Box::pin(async move { vectors.await.map_err(|error| self.named(error)) })
    }
}

fn refused(message: impl Into<String>) -> ModelError {
    ModelError::new(Fault::Refused, message)
}

/// A failure inside the model, which is not the request's fault.
fn failed(cause: impl fmt::Display) -> ModelError {
    ModelError::new(Fault::Unavailable, format!("the model failed: {cause}"))
}
