//! Flows as models for OpenAI's clients.

mod answer;
mod format;
mod request;
pub(super) mod retries;
pub(super) mod sequel;
pub(super) mod shapes;

use axum::{
    Json,
    http::{HeaderMap, header::CONTENT_LENGTH},
    response::{IntoResponse, Response, sse::Event as Frame},
};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};

use super::{
    Api, Refusal, Shared,
    access::Caller,
    body::JsonBody,
    chat::Follower,
    flows::{self, idempotency_key, keyed, traced},
    refusal::Path,
    reply::RUN_HEADER,
    seats::Seat,
};
use crate::{Code, Events, Id, Message, Outline, Timestamp};
use answer::{Answer, Ending, Piece};
pub(super) use request::ChatRequest;
use request::{Translation, speaks, takes_text};
use shapes::{ChatCompletion, ChatMessage, Choice, Model, Models, TokenCounts};

/// Names a stored instance to talk to.
const INSTANCE_HEADER: &str = "flowact-instance";

fn is_model(flow: &Outline) -> bool {
    takes_text(flow).is_ok() && speaks(flow)
}

pub(super) fn serves(path: &str) -> bool {
    ["/v1/chat/", "/v1/models"].iter().any(|ours| path.starts_with(ours))
}

/// Gives a refusal the form of OpenAI's, whichever check has made it.
pub(super) fn reword(refusal: &Refusal, response: &mut Response) {
    response.headers_mut().remove(CONTENT_LENGTH);
    *response.body_mut() = refusal.openai_body().to_string().into();
}

pub(super) async fn models(api: Shared, caller: Caller) -> Result<Json<Models>, Refusal> {
    let usable =
        flows::offered(&api, &caller).await?.into_iter().filter(|flow| flow.outline.as_ref().is_ok_and(is_model));
    Ok(Json(Models { object: "list", data: usable.map(|flow| Model::named(flow.name)).collect() }))
}

pub(super) async fn show_model(api: Shared, caller: Caller, Path(flow): Path<String>) -> Result<Json<Model>, Refusal> {
    caller.check_offered(&api, &flow)?;
    takes_text(&api.runtime.outline(&flow)?)?;
    Ok(Json(Model::named(flow)))
}

pub(super) async fn complete(
    api: Shared,
    caller: Caller,
    headers: HeaderMap,
    JsonBody(request): JsonBody<ChatRequest>,
) -> Result<Response, Refusal> {
    let outline = caller.check_offered(&api, &request.model).and_then(|()| api.runtime.outline(&request.model));
    let (outline, key) = (outline.map_err(|error| Refusal::from(error).about("model"))?, idempotency_key(&headers)?);
    let stored = headers.get(INSTANCE_HEADER).map(|id| str::from_utf8(id.as_bytes())).transpose();
    let stored = stored.map_err(|_| Refusal::malformed("`Flowact-Instance` must be UTF-8"))?;
    let mut translation = request.translate(&outline, stored.is_some())?;
    let seat = request.is_streamed().then(|| api.seats.take(&caller)).transpose()?;

    // A stream begins at once, and its client does not try again after that.
    let is_retry = retries::is_retry(&headers).filter(|_| key.is_none() && seat.is_none());
    let digest =
        is_retry.map(|_| Id::derive(&[json!([caller.tenant(), caller.user, stored, request]).to_string().as_bytes()]));
    let json = translation.json.take();
    let events = match digest.filter(|_| is_retry == Some(true)).and_then(|digest| api.unanswered.run_of(digest)) {
        Some(run) => api.runtime.run(run).await?.events().await?,
        None => start(&api, &caller, &request.model, stored, &headers, translation).await?,
    };
    let run = events.run().id();
    digest.into_iter().for_each(|digest| api.unanswered.note(digest, run));
    let heading = Heading { run, model: request.model.clone(), at: Timestamp::now() };
    let answer =
        Answer::new(Follower::new(api.runtime.clone(), caller, events), outline.verbatim && seat.is_some(), json);
    let response = match seat {
        Some(seat) => streamed(seat, heading, answer, request.wants_usage()),
        None => whole(heading, answer).await,
    };
    digest.into_iter().for_each(|digest| api.unanswered.answered(digest, run));
    Ok(response)
}

async fn start(
    api: &Api,
    caller: &Caller,
    flow: &str,
    stored: Option<&str>,
    headers: &HeaderMap,
    Translation { message, history, .. }: Translation,
) -> Result<Events, Refusal> {
    let key = idempotency_key(headers)?;
    // A request that is about to be refused must leave nothing behind.
    let history = history.filter(|_| api.runtime.admit(flow, &message).is_ok());
    // An instance that is found by its history alone may be anybody's.
    let is_anonymous = key.is_none() && caller.user.is_none() && caller.secrets.is_none();
    if let Some((_, turns)) = history.as_ref().filter(|(path, _)| path.is_empty() && is_anonymous)
        && let Some(events) = Box::pin(sequel::send(api, caller, flow, headers, turns, &message)).await?
    {
        return Ok(events);
    }
    let id = stored.map_or_else(|| fresh_id(key), str::to_owned);
    let instance = traced(keyed(caller.instance(api, flow, &id).await?, key), headers);
    if let Some((path, turns)) = history {
        match instance.seed_at(&path, Message::new().with("history", turns)).await {
            Err(repeated) if repeated.code() == Code::Conflict && key.is_some() => {}
            seeded => seeded?,
        }
    }
    Ok(instance.stream(message).await?)
}

/// The same for a repeated request, so that it finds its first run.
fn fresh_id(key: Option<&str>) -> String {
    let random = || Id::from((u128::from(Timestamp::now().millis()) << 80 | fastrand::u128(..1 << 80)).to_be_bytes());
    format!("openai-{}", key.map_or_else(random, |key| Id::derive(&[key.as_bytes()])))
}

/// What every reply and chunk begins with.
struct Heading {
    run: Id,
    model: String,
    at: Timestamp,
}

impl Heading {
    fn id(&self) -> String {
        format!("chatcmpl-{}", self.run)
    }

    fn created(&self) -> u64 {
        self.at.millis() / 1000
    }

    fn with(&self, choices: Value) -> Value {
        json!({"id": self.id(), "object": "chat.completion.chunk", "created": self.created(), "model": self.model, "choices": choices})
    }

    fn chunk(&self, delta: Value, finish: Option<&str>) -> Value {
        self.with(json!([{"index": 0, "delta": delta, "finish_reason": finish}]))
    }
}

async fn whole(heading: Heading, answer: Answer) -> Response {
    let run = [(RUN_HEADER, heading.run.to_string())];
    match answer.ending().await {
        Ok(Ending { rest, finish, usage: spent }) => {
            let choice =
                Choice { index: 0, message: ChatMessage { role: "assistant", content: rest }, finish_reason: finish };
            let (id, created, usage) = (heading.id(), heading.created(), TokenCounts::of(spent));
            let reply = ChatCompletion {
                id,
                object: "chat.completion",
                created,
                model: heading.model,
                choices: vec![choice],
                usage,
            };
            (run, Json(reply)).into_response()
        }
        // The official clients would otherwise send the message again, and so repeat what the run has done.
        Err(refusal) => (run, [("x-should-retry", "false")], refusal).into_response(),
    }
}

fn streamed(seat: Seat, heading: Heading, answer: Answer, wants_usage: bool) -> Response {
    let (run, opening) = (heading.run, heading.chunk(json!({"role": "assistant", "content": ""}), None));
    let chunks = answer.pieces().flat_map(move |piece| {
        stream::iter(match piece {
            Ok(Piece::Text(text)) => vec![heading.chunk(json!({"content": text}), None)],
            Ok(Piece::End(Ending { rest, finish, usage: spent })) => {
                let rest = (!rest.is_empty()).then(|| heading.chunk(json!({"content": rest}), None));
                let mut counts = heading.with(json!([]));
                counts["usage"] = json!(TokenCounts::of(spent));
                let closing = heading.chunk(json!({}), Some(finish));
                rest.into_iter().chain([closing]).chain(wants_usage.then_some(counts)).collect()
            }
            Err(refusal) => vec![refusal.openai_body()],
        })
    });
    let data = stream::iter([opening]).chain(chunks).map(|chunk| chunk.to_string());
    seat.stream(Some(run), data.chain(stream::iter(["[DONE]".to_owned()])).map(|data| Frame::default().data(data)))
}
