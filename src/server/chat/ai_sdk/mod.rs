//! The UI message protocol of Vercel's AI SDK, as `useChat` speaks it with its default transport.
//!
//! A client sends all of its messages each time. Only the last is read, so the stored history cannot be forged.

mod chunks;
mod messages;

use axum::{
    Json,
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response, sse::Event as Frame},
};
use futures_util::{StreamExt, stream};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{
    Follower,
    message::{self, Said, unfinished_runs},
    transcript,
};
use crate::{
    Code, Error, Id, Instance, Message, Result, Run, RunFilter,
    server::{
        Api, Refusal, Shared,
        access::{Caller, OwnInstance},
        body::JsonBody,
        flows::{Urgency, traced},
        listing::{MAX_LIMIT, Page},
        refusal::{Path, Query},
        runs::to_the_end,
        seats::Seat,
    },
};
pub(in crate::server) use messages::UiMessage;

pub(in crate::server) const VERSION_HEADER: &str = "x-vercel-ai-ui-message-stream";

/// What `useChat` sends. Of any further fields, the flow gets those that its input declares.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(in crate::server) struct AiSdkRequest {
    /// The instance's id.
    id: String,
    messages: Vec<UiMessage>,
    #[serde(default)]
    trigger: Trigger,
    /// The message that is edited.
    message_id: Option<String>,
    #[serde(flatten)]
    more: Map<String, Value>,
}

#[derive(Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Trigger {
    #[default]
    SubmitMessage,
    RegenerateMessage,
}

pub(in crate::server) async fn send(
    api: Shared,
    caller: Caller,
    Path(flow): Path<String>,
    headers: HeaderMap,
    Query(urgency): Query<Urgency>,
    JsonBody(request): JsonBody<AiSdkRequest>,
) -> Result<Response, Refusal> {
    caller.check_offered(&api, &flow)?;
    let (outline, seat) = (api.runtime.outline(&flow)?, api.seats.take(&caller)?);
    let instance = urgency.applied_to(traced(caller.instance(&api, &flow, &request.id).await?, &headers));
    let unfit = |why| Refusal::from(Error::new(Code::InvalidInput, why)).about("messages");
    let AiSdkRequest { messages, trigger, message_id, more, .. } = request;
    let named = messages.iter().rfind(|message| Some(&message.id) == message_id.as_ref());
    let last = named.filter(|_| trigger == Trigger::SubmitMessage).or(messages.last());
    let last = last.ok_or_else(|| unfit("`messages` is empty"))?;
    if last.role == "assistant" && trigger == Trigger::SubmitMessage {
        return Ok(respond(seat, Box::pin(message::answer(&api, &caller, &instance, last.approvals())).await?));
    } else if last.role != "user" {
        return Err(unfit("the last of `messages` must be the user's"));
    }
    let message = Said::from(last).into_message(&outline, &more)?;
    let instance = match Box::pin(run_of(&api, &instance, &last.id)).await? {
        None => instance.with_key(&*last.id),
        Some(run)
            if trigger == Trigger::RegenerateMessage
                || (message_id.is_some() && !is_repeat(&api, &run, &message).await?) =>
        {
            Box::pin(check_sendable(&api, &caller, &flow, &message)).await?;
            to_the_end(take_back(api.0.clone(), instance, run)).await?
        }
        Some(run) => return Ok(respond(seat, Some(rejoined(&api, caller, &run).await?))),
    };
    Ok(respond(seat, Some(message::send(&api, caller, instance, message).await?)))
}

/// The latest run of a client's message. Its id is the client's own or, in a history from here, a run's.
async fn run_of(api: &Api, instance: &Instance, message: &str) -> Result<Option<Run>> {
    let find = async |id: Id| match api.runtime.run(id).await {
        Err(error) if error.code() == Code::NotFound => Ok(None),
        run => run.map(|run| (Ok(run.address()) == instance.address()).then_some(run)),
    };
    let mut latest = None;
    for id in message.parse().into_iter().chain([instance.run_of(message)]) {
        latest = if latest.is_some() { latest } else { find(id).await? };
    }
    while let Some(run) = &latest
        && let Some(later) = find(instance.run_of(&key_after(run))).await?
    {
        latest = Some(later);
    }
    Ok(latest)
}

/// The key of the run that takes this one's place.
fn key_after(run: &Run) -> String {
    format!("in place of {}", run.id())
}

/// Whether an edit has been made already, so that this request is its repeat.
async fn is_repeat(api: &Api, run: &Run, message: &Message) -> Result<bool> {
    let mut filter = RunFilter::default();
    (filter.instance, filter.newest_first, filter.limit) = (Some(run.address().clone()), true, 1);
    Ok(run.message().await? == *message && api.runtime.runs(&filter).await?.iter().all(|last| last.id == run.id()))
}

/// A message that would be refused must take nothing back.
async fn check_sendable(api: &Api, caller: &Caller, flow: &str, message: &Message) -> Result<()> {
    if api.runtime.quota_renewal(caller.tenant(), caller.user.as_deref()).await?.is_some() {
        return Err(Error::new(Code::BudgetExceeded, "the quota is spent, so the message stays as it was"));
    }
    match api.runtime.admit(flow, message).is_ok() {
        true => Ok(()),
        false => Err(Error::new(Code::InvalidInput, "the new message does not fit the flow's input")),
    }
}

/// Rewinds to before the run, and gives the handle for the message in its place.
async fn take_back(api: std::sync::Arc<Api>, instance: Instance, run: Run) -> Result<Instance> {
    for unfinished in unfinished_runs(&api, &instance).await?.iter().rev() {
        api.runtime.run(unfinished.id).await?.stop().await?;
    }
    instance.rewind(run.id()).await.map(|()| instance.with_key(key_after(&run)))
}

async fn rejoined(api: &Api, caller: Caller, run: &Run) -> Result<Follower> {
    Box::pin(Follower::new(api.runtime.clone(), caller, run.events().await?).catching_up()).await
}

/// The reply in progress from its start, or 204 if there is none.
pub(in crate::server) async fn rejoin(api: Shared, own: OwnInstance) -> Result<Response, Refusal> {
    let at_work = unfinished_runs(&api, &own.instance).await?.into_iter().next().filter(|run| !run.is_blocked());
    let Some(run) = at_work else { return Ok(StatusCode::NO_CONTENT.into_response()) };
    let seat = api.seats.take(&own.caller)?;
    Ok(respond(seat, Some(rejoined(&api, own.caller, &api.runtime.run(run.id).await?).await?)))
}

/// The conversation so far, for `useChat` to begin with.
pub(in crate::server) async fn history(api: Shared, own: OwnInstance) -> Result<Json<Vec<UiMessage>>, Refusal> {
    let (mut items, mut after) = (Vec::new(), None);
    while let Some(Page { items: more, next }) = transcript::page(&api, &own, after, false, MAX_LIMIT).await? {
        items.extend(more);
        after = next.and_then(|next| next.parse().ok());
        if after.is_none() {
            break;
        }
    }
    Ok(Json(messages::of(items)))
}

fn respond(seat: Seat, follower: Option<Follower>) -> Response {
    let run = follower.as_ref().map(Follower::id);
    let chunks = match follower {
        Some(follower) => chunks::of(follower).boxed(),
        None => stream::iter([json!({"type": "finish"})]).boxed(),
    };
    let data = chunks.map(|chunk| chunk.to_string()).chain(stream::iter(["[DONE]".to_owned()]));
    ([(VERSION_HEADER, "v1")], seat.stream(run, data.map(|data| Frame::default().data(data)))).into_response()
}
