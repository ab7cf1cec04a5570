//! The routes of flows, and of the messages to their instances.

use std::sync::Arc;

use axum::{
    Json,
    http::{HeaderMap, HeaderValue},
    response::Response,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Api, Refusal, Shared,
    access::{Caller, OwnInstance},
    body::JsonBody,
    listing::{Page, Paging},
    refusal::{Path, Query},
    reply::Manner,
};
use crate::{Error, FlowInfo, Instance, Message, Outline, Result, RunInfo, WhenBusy};

const MAX_KEY_BYTES: usize = 512;

/// The first listing reads every flow file, which is no work for a thread that serves requests.
pub(super) async fn offered(api: &Api, caller: &Caller) -> Result<Vec<FlowInfo>> {
    let runtime = api.runtime.clone();
    let mut flows = tokio::task::spawn_blocking(move || runtime.flows()).await.map_err(Error::failed)?;
    flows.retain(|flow| caller.check_offered(api, &flow.name).is_ok());
    Ok(flows)
}

/// A flow in a listing.
#[derive(Serialize, JsonSchema)]
pub(super) struct Flow {
    name: String,
    #[serde(flatten)]
    facts: Facts,
}

#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
enum Facts {
    Sound { kind: String, description: String, category: String, input: Option<Arc<serde_json::Value>> },
    Broken { error: Error },
}

pub(super) async fn list(
    api: Shared,
    caller: Caller,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<Flow>>, Refusal> {
    let item = |FlowInfo { name, outline, .. }| match outline {
        Ok(Outline { kind, description, category, input, .. }) => {
            Flow { name, facts: Facts::Sound { kind, description, category, input } }
        }
        Err(error) => Flow { name, facts: Facts::Broken { error } },
    };
    let later = offered(&api, &caller).await?.into_iter().filter(|flow| Some(&flow.name) > paging.after.as_ref());
    Ok(Json(Page::new(later.map(item).collect(), paging.limit()?, |flow| flow.name.clone())))
}

pub(super) fn named_outline(api: &Api, flow: &str) -> Result<Outline> {
    let mut outline = api.runtime.outline(flow)?;
    flow.clone_into(&mut outline.name);
    Ok(outline)
}

pub(super) async fn show(api: Shared, Path(flow): Path<String>) -> Result<Json<Outline>, Refusal> {
    Ok(Json(named_outline(&api, &flow)?))
}

pub(super) fn idempotency_key(headers: &HeaderMap) -> Result<Option<&str>, Refusal> {
    let Some(key) = headers.get("idempotency-key") else { return Ok(None) };
    let key = key.to_str().ok().filter(|key| (1..=MAX_KEY_BYTES).contains(&key.len()));
    let rule = || Refusal::malformed(format_args!("an `Idempotency-Key` has 1 to {MAX_KEY_BYTES} ASCII characters"));
    key.map(Some).ok_or_else(rule)
}

pub(super) fn keyed(instance: Instance, key: Option<&str>) -> Instance {
    key.map(|key| instance.with_key(key)).unwrap_or(instance)
}

pub(super) fn traced(instance: Instance, headers: &HeaderMap) -> Instance {
    let parent = headers.get("traceparent").and_then(|parent| parent.to_str().ok());
    parent.map(|parent| instance.with_traceparent(parent)).unwrap_or(instance)
}

/// How long the chain of messages is that this one ends, if a flow on another server sent it.
fn hops(headers: &HeaderMap) -> Result<Option<u32>, Refusal> {
    let number = |hops: &HeaderValue| hops.to_str().ok()?.parse().ok();
    let hops = headers.get("flowact-hops").map(number);
    hops.map(|hops| hops.ok_or_else(|| Refusal::malformed("`Flowact-Hops` must be a whole number"))).transpose()
}

/// A flow sends all its working fields, as it would to a child, which leaves out those that it does not declare.
fn declared_fields(flow: &Outline, message: Message) -> Message {
    let Some(declared) = flow.input.as_ref().and_then(|input| input["properties"].as_object()) else { return message };
    declared.keys().filter_map(|name| Some((name.as_str(), message.get(name)?.clone()))).collect()
}

pub(super) async fn cancel(api: Shared, own: OwnInstance, headers: HeaderMap) -> Result<Json<RunInfo>, Refusal> {
    own.check_offered(&api)?;
    let missing = || Refusal::malformed("give the message's `Idempotency-Key`, or cancel a run by its id");
    let key = idempotency_key(&headers)?.ok_or_else(missing)?.to_owned();
    Ok(Json(super::runs::to_the_end(async move { own.instance.cancel_key(&key).await }).await?))
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Urgency {
    /// In place of the flow's own.
    when_busy: Option<WhenBusy>,
}

impl Urgency {
    pub fn applied_to(&self, instance: Instance) -> Instance {
        self.when_busy.map(|when_busy| instance.when_busy(when_busy)).unwrap_or(instance)
    }
}

pub(super) async fn message(
    api: Shared,
    own: OwnInstance,
    headers: HeaderMap,
    Query(urgency): Query<Urgency>,
    manner: Manner,
    JsonBody(message): JsonBody<Message>,
) -> Result<Response, Refusal> {
    own.check_offered(&api)?;
    let instance = urgency.applied_to(traced(keyed(own.instance, idempotency_key(&headers)?), &headers));
    let (instance, message) = match hops(&headers)? {
        Some(hops) => (instance.with_hops(hops), declared_fields(&api.runtime.outline(own.address.flow())?, message)),
        None => (instance, message),
    };
    manner.send(instance, message).await
}
