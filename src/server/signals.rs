//! The routes of an instance's signals and delayed messages.

use axum::{
    Json,
    http::{HeaderMap, StatusCode},
};
use schemars::JsonSchema;
use serde::Serialize;

use super::{
    Refusal, Shared,
    access::OwnInstance,
    body::JsonBody,
    flows::{idempotency_key, keyed},
    listing::{Page, Paging},
    refusal::{Path, Query},
};
use crate::{Address, Code, Delayed, Error, Message, Signal, data::excerpt};

type Named = Path<(String, String, String)>;

#[derive(Serialize, JsonSchema)]
pub(super) struct Signalled {
    address: Address,
    signal: String,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Discarded {
    discarded: usize,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Withdrawn {
    withdrawn: bool,
}

pub(super) async fn send(
    api: Shared,
    own: OwnInstance,
    Path((_, _, name)): Named,
    headers: HeaderMap,
    JsonBody(fields): JsonBody<Message>,
) -> Result<(StatusCode, Json<Signalled>), Refusal> {
    own.check_offered(&api)?;
    let OwnInstance { instance, address, .. } = own;
    keyed(instance, idempotency_key(&headers)?).signal(&name, fields).await?;
    Ok((StatusCode::ACCEPTED, Json(Signalled { address, signal: name })))
}

pub(super) async fn list(own: OwnInstance, Query(paging): Query<Paging>) -> Result<Json<Page<Signal>>, Refusal> {
    let mut signals = own.instance.signals().await?;
    // Signals leave from the front, so a cursor that is gone was before most of those that are left.
    let last_seen = signals.iter().position(|signal| Some(signal.id.to_string()) == paging.after);
    signals.drain(..last_seen.map_or(0, |place| place + 1));
    Ok(Json(Page::new(signals, paging.limit()?, |signal| signal.id.to_string())))
}

pub(super) async fn discard(
    api: Shared,
    own: OwnInstance,
    Path((_, _, name)): Named,
) -> Result<Json<Discarded>, Refusal> {
    own.check_offered(&api)?;
    Ok(Json(Discarded { discarded: own.instance.discard_signals(&name).await? }))
}

pub(super) async fn delayed(own: OwnInstance, Query(paging): Query<Paging>) -> Result<Json<Page<Delayed>>, Refusal> {
    let (limit, after) = (paging.limit()?, paging.after.as_deref().filter(|after| !after.is_empty()));
    let found = own.instance.delayed(after, limit + 1).await?;
    Ok(Json(Page::new(found, limit, |delayed| delayed.cursor.clone())))
}

pub(super) async fn withdraw(
    api: Shared,
    own: OwnInstance,
    Path((_, _, key)): Named,
) -> Result<Json<Withdrawn>, Refusal> {
    own.check_offered(&api)?;
    let OwnInstance { instance, address, .. } = own;
    if !instance.withdraw(&key).await? {
        let absent = format_args!("{address} has no pending message `{}`", excerpt(&key, 80));
        return Err(Error::new(Code::NotFound, absent).into());
    }
    Ok(Json(Withdrawn { withdrawn: true }))
}
