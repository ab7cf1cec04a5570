//! The `memory` kind, and the catalogue flows that are built on it.

mod kind;
#[cfg(all(feature = "postgres", unix))]
mod postgres;
mod rag;
mod scale;

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use flowact::{
    Builder, Id, Message, Result, Runtime,
    model::{Completion, Fault, Listener, Model, ModelError, Models, Request},
};
use futures_util::future::BoxFuture;
use serde_json::Value as Json;

use crate::support::{builder, echo};

const DEFAULT_EMBEDDER: &str = "local/sentence-transformers/all-MiniLM-L6-v2";

/// Embeds a text as the counts of its words, hashed into `dimension` places.
#[derive(Clone)]
pub struct Words {
    dimension: usize,
    embedded: Arc<AtomicUsize>,
    /// A call that would take `embedded` past this fails.
    quota: Arc<AtomicUsize>,
}

impl Words {
    pub fn new(dimension: usize) -> Self {
        Self { dimension, embedded: Arc::default(), quota: Arc::new(usize::MAX.into()) }
    }

    fn vector(&self, text: &str) -> Vec<f32> {
        let mut vector = vec![0.0; self.dimension];
        for word in text.to_lowercase().split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()) {
            vector[usize::from(Id::derive(&[word.as_bytes()]).as_bytes()[0]) % self.dimension] += 1.0;
        }
        vector
    }
}

impl Model for Words {
    fn complete<'a>(&'a self, _: &'a Request, _: &'a dyn Listener) -> BoxFuture<'a, Result<Completion, ModelError>> {
        unreachable!("an embedder is never asked to chat")
    }

    fn embed<'a>(&'a self, texts: &'a [String]) -> BoxFuture<'a, Result<Vec<Vec<f32>>, ModelError>> {
        Box::pin(async move {
            if self.embedded.load(Relaxed) + texts.len() > self.quota.load(Relaxed) {
                return Err(ModelError::new(Fault::Quota, "out of credit"));
            }
            self.embedded.fetch_add(texts.len(), Relaxed);
            Ok(texts.iter().map(|text| self.vector(text)).collect())
        })
    }
}

pub fn models(embedder: impl Model) -> Models {
    let models = Models::default().with_model("echo", echo()).with_default("echo");
    models.with_model(DEFAULT_EMBEDDER, embedder).with_model("other", Words::new(8))
}

/// Has the flows `write` and `find`, on the collection `documents`.
fn with_memory(embedder: impl Model) -> Builder {
    let write = "{kind: memory, collection: documents, write: '{{ texts }}', model: '{{ model | default(none) }}'}";
    let find = "{kind: memory, collection: documents, query: '{{ text }}', top_k: '{{ k | default(2) }}', \
                 model: '{{ model | default(none) }}'}";
    builder(&[("write", write), ("find", find)]).models(models(embedder))
}

async fn ask(runtime: &Runtime, flow: &str, message: Json) -> Result<Message> {
    runtime.instance(flow, "x").ask(message).await
}

fn texts(reply: &Message) -> Vec<String> {
    let text = |found: &flowact::Value| found.as_object().unwrap()["text"].as_str().unwrap().to_owned();
    reply["matches"].as_array().unwrap().iter().map(text).collect()
}

async fn find(runtime: &Runtime, text: &str) -> Vec<String> {
    texts(&ask(runtime, "find", flowact::json!({"text": text})).await.unwrap())
}
