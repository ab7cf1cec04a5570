//! Models behind an HTTP API: one retry loop over three wire formats.

mod anthropic;
mod body;
mod chat;
mod chat_calls;
mod draft;
mod embeddings;
mod failure;
mod gate;
mod habits;
mod history;
mod long_text;
mod outage;
mod presets;
mod provider;
mod responses;
mod schema;
mod think;
mod tool_schema;
mod transport;

use std::borrow::Cow;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Once};
use std::time::Duration;

use dashmap::DashMap;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use reqwest::Url;
use serde_json::Value;

use self::body::Ask;
use self::draft::{Draft, Reader};
use self::failure::Failure;
use self::habits::Habits;
pub(super) use self::presets::built_in;
pub(super) use self::provider::{Provider, check};
pub(crate) use self::transport::{Clients, root_cause};
use super::{
    Completion, Fault, Finish, Listener, Model, ModelError, Request, Role, Structured, Tokens, Wire, estimate_tokens,
    extract_json,
};

/// The longest wait between attempts. A server that asks for more is not waited for.
const LONGEST_WAIT: Duration = Duration::from_secs(120);
const MOST_REMEMBERED_SCHEMAS: usize = 256;
/// How often a turn that the provider has paused is taken up again.
const MOST_PAUSES: usize = 8;

/// One model of a provider.
pub(super) struct RemoteModel {
    provider: Arc<Provider>,
    /// The name that the server knows it by.
    name: String,
    url: Url,
    /// The mode that worked for each schema that the server refused or ignored in the configured one.
    weakened: DashMap<Arc<Value>, Structured>,
    habits: Mutex<Habits>,
    /// The most texts that it embeds in one request.
    batch: AtomicUsize,
    warning: Once,
}

impl RemoteModel {
    pub fn new(provider: Arc<Provider>, name: &str) -> Result<Self, ModelError> {
        let path = match provider.wire {
            Wire::ChatCompletions => "chat/completions",
            Wire::Responses => "responses",
            Wire::Anthropic => "messages",
        };
        let url = provider.url(name, path)?;
        Ok(Self {
            name: name.to_owned(),
            url,
            weakened: DashMap::with_shard_amount(2),
            habits: Mutex::new(Habits::of(&provider)),
            batch: AtomicUsize::new(embeddings::BATCH_TEXTS),
            warning: Once::new(),
            provider,
        })
    }

    /// Anthropic pauses a turn whose own tools take long, and goes on when it is sent what it has said so far.
    async fn whole_turn(&self, request: &Request, listener: &dyn Listener) -> Result<Completion, Failure> {
        let mut reply = self.answer(request, listener).await?;
        let mut request = Cow::Borrowed(request);
        let mut latest = (reply.finish == Finish::Paused).then(|| reply.clone());
        for _ in 0..MOST_PAUSES {
            let Some(paused) = latest.take_if(|latest| latest.finish == Finish::Paused) else { break };
            request.to_mut().messages.push(paused.into());
            let next = Box::pin(self.answer(&request, listener)).await;
            let next =
                next.map_err(|failure| Failure { tokens: Tokens::sum(failure.tokens, reply.tokens), ..failure })?;
            let (text, tokens) =
                (format!("{}{}", reply.text, next.text).into(), Tokens::sum(reply.tokens, next.tokens));
            reply = Completion { text, tokens, ..latest.insert(next).clone() };
        }
        let price = self.provider.config.prices.get(&self.name);
        reply.cost = reply.tokens.zip(price).map(|(tokens, price)| price.of(tokens));
        reply.model = format!("{}/{}", self.provider.name, self.name);
        Ok(reply)
    }

    /// Signed reasoning lapses when a history window, a new prompt or another key changes what came before it.
    /// Leaving it out then keeps the conversation going.
    async fn answer(&self, request: &Request, listener: &dyn Listener) -> Result<Completion, Failure> {
        match self.negotiate(request, listener).await {
            Err(failure)
                if failure.refuses_reasoning() && request.messages.iter().any(|turn| turn.reasoning.is_some()) =>
            {
                tracing::info!("asking again without earlier reasoning: {}", self.error(&failure));
                let mut request = request.clone();
                request.messages.iter_mut().for_each(|turn| turn.reasoning = None);
                self.negotiate(&request, listener).await
            }
            outcome => outcome,
        }
    }

    /// Asks in the strongest structured mode that the server heeds for this schema.
    async fn negotiate(&self, request: &Request, listener: &dyn Listener) -> Result<Completion, Failure> {
        let Some(schema) = &request.schema else { return self.ask(request, Structured::Prompt, listener).await };
        let first = self.weakened.get(schema).map_or(self.provider.config.structured, |mode| *mode);
        let mut mode = first;
        loop {
            let is_anthropic = self.provider.wire == Wire::Anthropic;
            if (mode == Structured::JsonObject && (is_anthropic || schema["type"] != "object"))
                || (is_anthropic && schema::leaves_fields_open(schema))
            {
                mode = Structured::Prompt;
            }
            let asked = match mode {
                Structured::JsonSchema => Cow::Borrowed(request),
                _ => Cow::Owned(schema::in_prompt(request, schema, self.provider.wire)),
            };
            match self.ask(&asked, mode, listener).await {
                Err(failure) if mode != Structured::Prompt && failure.refuses_format() => {
                    tracing::info!("asking for JSON in a weaker way: {}", self.error(&failure));
                    mode = if mode == Structured::JsonSchema { Structured::JsonObject } else { Structured::Prompt };
                }
                Err(failure) => return Err(failure),
                Ok(reply) => {
                    // A server that ignores the schema never shows it to the model, so later prompts must.
                    if mode == Structured::JsonSchema
                        && reply.finish == Finish::Stop
                        && extract_json(&reply.text, |_| true).is_none()
                    {
                        mode = Structured::JsonObject;
                    }
                    if mode != first && self.weakened.len() < MOST_REMEMBERED_SCHEMAS {
                        self.weakened.insert(schema.clone(), mode);
                    }
                    return Ok(reply);
                }
            }
        }
    }

    /// Asks in the way that has worked, and in another if the refusal points to one.
    async fn ask(&self, request: &Request, mode: Structured, listener: &dyn Listener) -> Result<Completion, Failure> {
        let known = *self.habits.lock();
        let (provider, mut habits) = (&*self.provider, known);
        loop {
            let shown = history::presentable(request, provider, habits);
            match self.send(&Ask { request: &shown, mode, model: &self.name, provider, habits }, listener).await {
                Ok((reply, begins_thinking)) => {
                    let learnt = Habits { begins_thinking, ..habits };
                    if learnt != known {
                        *self.habits.lock() = learnt;
                    }
                    return Ok(reply);
                }
                Err(failure) => {
                    let Some(other) = habits.after(&failure, request, provider) else { return Err(failure) };
                    tracing::info!("asking in another way: {}", self.error(&failure));
                    habits = other;
                }
            }
        }
    }

    /// The reply, and whether it began within its thinking.
    async fn send(&self, ask: &Ask<'_>, listener: &dyn Listener) -> Result<(Completion, bool), Failure> {
        let Ask { request, provider, habits, .. } = *ask;
        let follows_tool = request
            .messages
            .iter()
            .rev()
            .take_while(|turn| turn.role != Role::Assistant)
            .any(|turn| turn.role == Role::Tool);
        let estimate = estimate_tokens(request.messages.iter().map(|turn| &*turn.text));
        if let Some(cause) = provider.config.patience.and_then(|_| provider.outage.holds_back()) {
            return Err(Failure::broken(format!("is not asked while its provider is down: {cause}")));
        }
        let wasted = &Mutex::new(None);
        let outcome = self
            .persist(&request.tenant, estimate, move || async move {
                let (body, mut reader): (_, Box<dyn Reader>) = match provider.wire {
                    Wire::ChatCompletions => (chat::body(ask)?, Box::new(chat::Reply::new(habits))),
                    Wire::Responses => (responses::body(ask)?, Box::<responses::Reply>::default()),
                    Wire::Anthropic => (anthropic::body(ask)?, Box::<anthropic::Reply>::default()),
                };
                // Dropped without a whole reply, on a deadline too, the draft takes back what it streamed.
                let mut draft = Draft::new(listener);
                let response = transport::post(provider, &self.url, body, request.stream).await?;
                transport::read(provider, response, request.stream, &mut *reader, &mut draft).await?;
                reader.close(&mut draft);
                let began_thinking = draft.began_thinking;
                draft.complete(&provider.name, follows_tool).map(|reply| (reply, began_thinking)).inspect_err(|empty| {
                    let mut wasted = wasted.lock();
                    *wasted = Tokens::sum(*wasted, empty.tokens);
                })
            })
            .await;
        let wasted = *wasted.lock();
        let (mut reply, began_thinking) = outcome.map_err(|failure| Failure { tokens: wasted, ..failure })?;
        self.warn_of_lost_context(estimate, reply.tokens);
        if let Some(tokens) = reply.tokens {
            provider.gate.settle(estimate, tokens.input.saturating_add(tokens.output));
            // llama.cpp's Responses API calls a reply completed when the limit has cut it.
            let is_at_limit = request.params.get("max_tokens").is_some_and(|limit| *limit == tokens.output);
            if is_at_limit && provider.wire == Wire::Responses && reply.finish == Finish::Stop {
                reply.finish = Finish::Length;
            }
            reply.tokens = Tokens::sum(reply.tokens, wasted);
        }
        Ok((reply, began_thinking))
    }

    fn warn_of_lost_context(&self, estimate: u64, counted: Option<Tokens>) {
        let Some(context) = self.provider.quirks.silent_context else { return };
        if estimate > context && counted.is_none_or(|tokens| tokens.input <= context) {
            self.warning.call_once(|| {
                tracing::warn!(
                    "{}/{} was sent about {estimate} tokens, and may have dropped all but {context} of them: \
                     start Ollama with a larger OLLAMA_CONTEXT_LENGTH",
                    self.provider.name,
                    self.name
                );
            });
        }
    }

    /// Makes attempts, each within the provider's limits and deadline, for as long as another may succeed.
    async fn persist<T, F>(&self, tenant: &str, tokens: u64, attempt: impl Fn() -> F) -> Result<T, Failure>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        let Provider { name, config, gate, outage, .. } = &*self.provider;
        let mut attempts = 0;
        loop {
            attempts += 1;
            let place = gate.enter(tenant, tokens).await;
            let failure = match tokio::time::timeout(config.timeout, attempt()).await {
                Ok(Ok(value)) => {
                    outage.answered(name);
                    return Ok(value);
                }
                Ok(Err(failure)) => failure,
                Err(_) => Failure::late("gave no whole reply within", config.timeout, "timeout"),
            };
            gate.settle(tokens, failure.tokens.map_or(0, |used| used.input.saturating_add(used.output)));
            if failure.may_pass() {
                outage.failed(name, &self.error(&failure).message);
            } else {
                outage.answered(name);
            }
            let wait = wait_after(&failure, attempts, config.backoff);
            if let (Some(wait), Fault::RateLimited) = (wait, failure.fault) {
                gate.pause(wait);
            }
            // Only now, so that the request that takes this place sees the pause.
            drop(place);
            let is_waited_out = || config.patience.is_some() && outage.holds_back().is_some();
            let Some(wait) = wait.filter(|_| attempts < config.attempts.get() && !is_waited_out()) else {
                return Err(Failure { attempts, ..failure });
            };
            tracing::info!(attempts, ?wait, "trying again: {}", self.error(&failure));
            tokio::time::sleep(wait).await;
        }
    }

    async fn vectors(&self, texts: &[String]) -> Result<Vec<Vec<f32>>, ModelError> {
        let provider = &*self.provider;
        if provider.wire == Wire::Anthropic {
            let advice = "makes no embeddings: name an embedding model of another provider";
            return Err(self.error(&Failure::new(Fault::Refused, advice)));
        }
        let url = &provider.url(&self.name, "embeddings")?;
        let (mut vectors, mut most) = (Vec::with_capacity(texts.len()), self.batch.load(Relaxed));
        while vectors.len() < texts.len() {
            let batch = embeddings::batch(&texts[vectors.len()..], most);
            let attempt = move || async move {
                let response = transport::post(provider, url, embeddings::body(&self.name, batch)?, false).await?;
                embeddings::read(&transport::bytes(provider, response).await?, batch.len())
            };
            let estimate = estimate_tokens(batch.iter().map(String::as_str));
            match self.persist("", estimate, attempt).await {
                Ok(made) => vectors.extend(made),
                // Servers cap a batch at sizes of their own, and word the refusal in many ways.
                Err(failure)
                    if batch.len() > 1
                        && matches!(failure.status, Some(400 | 413 | 422))
                        && failure.fault != Fault::Quota =>
                {
                    most = batch.len() / 2;
                }
                Err(failure) => return Err(self.error(&failure)),
            }
        }
        self.batch.fetch_min(most, Relaxed);
        Ok(vectors)
    }

    fn error(&self, failure: &Failure) -> ModelError {
        failure.report(&self.provider, &self.name)
    }
}

impl Model for RemoteModel {
    fn complete<'a>(
        &'a self,
        request: &'a Request,
        listener: &'a dyn Listener,
    ) -> BoxFuture<'a, Result<Completion, ModelError>> {
        Box::pin(async move { self.whole_turn(request, listener).await.map_err(|failure| self.error(&failure)) })
    }

    fn embed<'a>(&'a self, texts: &'a [String]) -> BoxFuture<'a, Result<Vec<Vec<f32>>, ModelError>> {
        Box::pin(self.vectors(texts))
    }
}

/// How long to wait after this many attempts, or `None` if another would be in vain.
fn wait_after(failure: &Failure, attempts: u32, backoff: Duration) -> Option<Duration> {
    let first = match failure.fault {
        Fault::Unavailable => backoff,
        // Rate limits are counted by the minute, and outlast a passing fault.
        Fault::RateLimited => backoff.saturating_mul(4),
        _ => return None,
    };
    match failure.retry_after {
        Some(asked) => (asked <= LONGEST_WAIT).then_some(asked),
        None => {
            let doubled = first.saturating_mul(2u32.saturating_pow(attempts - 1)).min(LONGEST_WAIT);
            Some(doubled.mul_f64(1.0 - fastrand::f64() / 4.0))
        }
    }
}
