//! The routes of runs.

use std::cmp::Reverse;

use axum::{
    Json,
    http::HeaderMap,
    response::{IntoResponse, Response},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Api, Refusal, Shared,
    access::{Caller, OwnRun},
    body::JsonBody,
    instances::Belonging,
    listing::{MAX_LIMIT, Page, Paging, position},
    refusal::Query,
    reply::Manner,
};
use crate::{
    Address, Code, Error, FailureFilter, Fork, Result, RunFilter, RunInfo, Status, Timestamp, Trace, TracePage, Value,
    view::shortened,
};

/// The runs of a user or a label are gathered from so many of its instances, the latest used.
const MAX_INSTANCES: usize = 1000;
const MAX_SEARCHED: usize = 100_000;
const MAX_REACHED: usize = 2000;

/// For work of several steps, which a client that hangs up must not leave half done.
pub(super) async fn to_the_end<T: Send + 'static>(work: impl Future<Output = Result<T>> + Send + 'static) -> Result<T> {
    tokio::spawn(work).await.map_err(Error::failed)?
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Selection {
    /// Only this flow's.
    pub flow: Option<String>,
    /// Only those of the instance with this id; needs `flow`.
    instance: Option<String>,
}

impl Selection {
    pub fn instance(&self, caller: &Caller) -> Result<Option<Address>, Refusal> {
        match (&self.flow, &self.instance) {
            (Some(flow), Some(id)) => Ok(Some(caller.address(flow, id)?)),
            (None, Some(_)) => Err(Refusal::malformed("`instance` is an id, so it needs `flow` beside it")),
            (_, None) => Ok(None),
        }
    }
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Standing {
    /// Only those with this status.
    status: Option<Status>,
    /// Only the newest whose id ends so, among the latest 100,000.
    id_ends: Option<String>,
}

pub(super) async fn list(
    api: Shared,
    caller: Caller,
    Query(selection): Query<Selection>,
    Query(Standing { status, id_ends }): Query<Standing>,
    Query(belonging): Query<Belonging>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<RunInfo>>, Refusal> {
    let (limit, mut filter) = (paging.limit()?, RunFilter::default());
    (filter.instance, filter.tenant) = (selection.instance(&caller)?, Some(caller.tenant().to_owned()));
    (filter.flow, filter.status, filter.newest_first, filter.limit) = (selection.flow, status, true, limit + 1);
    filter.after = paging.after.as_deref().map(position).transpose()?;
    let mut owners = belonging.filter(&caller, filter.flow.clone())?;
    let runs = if let Some(end) = id_ends.filter(|_| caller.user.is_none()) {
        Vec::from_iter(with_id_ending(&api, filter, &end.to_lowercase()).await?)
    } else if owners.user.is_none() && owners.label.is_none() {
        api.runtime.runs_with_messages(&filter, shortened).await?
    } else {
        (owners.recent_first, owners.limit) = (true, MAX_INSTANCES);
        let instances = api.runtime.instances(&owners).await?.into_iter().map(|instance| instance.address);
        gathered(&api, &caller, filter, instances.collect()).await?
    };
    Ok(Json(Page::new(runs, limit, |run| run.position.to_string())))
}

async fn with_id_ending(api: &Api, mut filter: RunFilter, end: &str) -> Result<Option<RunInfo>> {
    filter.limit = MAX_LIMIT;
    for _ in 0..MAX_SEARCHED / MAX_LIMIT {
        let page = api.runtime.runs(&filter).await?;
        filter.after = page.last().map(|run| run.position);
        match page.into_iter().find(|run| run.id.to_string().ends_with(end)) {
            None if filter.after.is_some() => {}
            found => return Ok(found),
        }
    }
    Ok(None)
}

/// The page that the filter selects among the runs of these instances.
async fn gathered(
    api: &Api,
    caller: &Caller,
    mut filter: RunFilter,
    mut instances: Vec<Address>,
) -> Result<Vec<RunInfo>> {
    instances.retain(|it| {
        filter.instance.as_ref().is_none_or(|only| only == it) && caller.check_listed(api, it.flow()).is_ok()
    });
    let (mut runs, mut shown) = (Vec::new(), Vec::new());
    for instance in instances {
        filter.instance = Some(instance);
        runs.extend(api.runtime.runs(&filter).await?);
        runs.sort_by_key(|run| Reverse(run.position));
        runs.truncate(filter.limit);
    }
    for mut run in runs {
        run.message = api.runtime.run(run.id).await?.message().await.ok().as_ref().map(shortened);
        shown.push(caller.shown(&api.runtime, run).await?);
    }
    Ok(shown)
}

pub(super) async fn show(api: Shared, caller: Caller, OwnRun(run): OwnRun) -> Result<Json<RunInfo>, Refusal> {
    Ok(Json(caller.shown(&api.runtime, run.info().await?).await?))
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct TracePart {
    /// The `next` of the page before.
    after: Option<usize>,
    /// The size of the page.
    limit: Option<usize>,
    /// With `false`, prompts are left out.
    inputs: Option<bool>,
}

pub(super) async fn trace(OwnRun(run): OwnRun, Query(part): Query<TracePart>) -> Result<Json<Trace>, Refusal> {
    let mut page = TracePage::default();
    page.after = part.after.unwrap_or(page.after);
    page.limit = part.limit.unwrap_or(page.limit).max(1);
    page.inputs = part.inputs.unwrap_or(page.inputs);
    Ok(Json(run.trace_page(page).await?))
}

pub(super) async fn events(
    api: Shared,
    caller: Caller,
    OwnRun(run): OwnRun,
    headers: HeaderMap,
) -> Result<Response, Refusal> {
    let after = match headers.get("last-event-id").filter(|id| !id.is_empty()) {
        None => 0,
        Some(id) => (id.to_str().ok().and_then(|id| position(id).ok()))
            .ok_or_else(|| Refusal::malformed("`Last-Event-ID` must be the id of an event, which is a number"))?,
    };
    Ok(api.seats.take(&caller)?.events(run.events_after(after).await?))
}

/// The runs that a run has caused, at any remove.
#[derive(Serialize, JsonSchema)]
pub(super) struct Reach {
    /// The nearest 2,000, with their messages and replies cut short.
    items: Vec<Reached>,
    has_more: bool,
}

#[derive(Serialize, JsonSchema)]
struct Reached {
    /// The step of the run `sent_by` that sent the message.
    step: std::sync::Arc<str>,
    #[serde(flatten)]
    run: RunInfo,
}

pub(super) async fn reach(OwnRun(run): OwnRun) -> Result<Json<Reach>, Refusal> {
    let reached = run.reach(MAX_REACHED + 1, shortened).await?;
    let has_more = reached.len() > MAX_REACHED;
    Ok(Json(Reach {
        items: reached.into_iter().take(MAX_REACHED).map(|(step, run)| Reached { step, run }).collect(),
        has_more,
    }))
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Resumable {
    resumable: bool,
    /// The flow has changed since, so `current` would make a difference.
    outdated: bool,
}

pub(super) async fn resumable(OwnRun(run): OwnRun) -> Result<Json<Resumable>, Refusal> {
    Ok(Json(match run.check_resumable().await {
        Err(refusal) if refusal.code() == Code::Conflict => Resumable { resumable: false, outdated: false },
        outdated => Resumable { resumable: true, outdated: outdated? },
    }))
}

pub(super) async fn cancel(OwnRun(run): OwnRun) -> Result<Json<RunInfo>, Refusal> {
    Ok(Json(to_the_end(async move { run.cancel().await }).await?))
}

pub(super) async fn stop(api: Shared, caller: Caller, OwnRun(run): OwnRun) -> Result<Json<RunInfo>, Refusal> {
    Ok(Json(caller.shown(&api.runtime, to_the_end(async move { run.stop().await }).await?).await?))
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Definition {
    /// Go on under the flow as it is now.
    #[serde(default)]
    current: bool,
}

pub(super) async fn resume(
    OwnRun(run): OwnRun,
    Query(Definition { current }): Query<Definition>,
    manner: Manner,
) -> Result<Response, Refusal> {
    let heard = manner.listen(&run).await?;
    if let Some(secrets) = &manner.caller.secrets {
        run.confide(secrets.clone()).await?;
    }
    if current { run.resume_current().await } else { run.resume().await }?;
    manner.reply(run, heard).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Failures {
    flow: Option<String>,
    code: Option<Code>,
    since: Option<Timestamp>,
    until: Option<Timestamp>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Resumed {
    resumed: usize,
    skipped: usize,
}

pub(super) async fn resume_failed(
    api: Shared,
    caller: Caller,
    JsonBody(Failures { flow, code, since, until }): JsonBody<Failures>,
) -> Result<Json<Resumed>, Refusal> {
    let mut filter = FailureFilter::default();
    (filter.tenant, filter.flow) = (Some(caller.tenant().to_owned()), flow);
    (filter.code, filter.since, filter.until) = (code, since, until);
    let done = to_the_end(async move { api.runtime.resume_failed(&filter).await }).await?;
    Ok(Json(Resumed { resumed: done.runs.len(), skipped: done.skipped.len() }))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Fork")]
pub(super) struct Branch {
    at: String,
    reply: Option<Value>,
    id: Option<String>,
}

pub(super) async fn fork(
    api: Shared,
    OwnRun(run): OwnRun,
    Query(Definition { current }): Query<Definition>,
    manner: Manner,
    JsonBody(Branch { at, reply, id }): JsonBody<Branch>,
) -> Result<Response, Refusal> {
    manner.caller.check_offered(&api, run.address().flow())?;
    let mut fork = if current { Fork::at(at).current() } else { Fork::at(at) };
    if let Some(reply) = reply {
        fork = fork.reply(reply);
    }
    if let Some(id) = id {
        fork = fork.id(id);
    }
    let warning = api.runtime.fork_warning(&run).await?.map(|warning| [("flowact-warning", warning)]);
    Ok((warning, manner.reply(run.fork(fork).await?, None).await?).into_response())
}
