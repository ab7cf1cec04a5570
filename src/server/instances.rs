//! The routes of instances.

use std::sync::Arc;

use axum::Json;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Api, Refusal, Shared,
    access::{Caller, OwnInstance},
    body::JsonBody,
    flows::named_outline,
    listing::{Page, Paging, position},
    refusal::{Path, Query},
};
use crate::{Address, Code, Id, InstanceFilter, InstanceInfo, Outline, StateTree, Timestamp, model::Turn};

/// Whose instances a listing is about.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Belonging {
    /// Only those of the user with this id.
    user: Option<String>,
    /// Only those with this label.
    label: Option<String>,
}

impl Belonging {
    /// Fails if the caller acts for one user, and asks about another.
    pub fn filter(self, caller: &Caller, flow: Option<String>) -> Result<InstanceFilter, Refusal> {
        let (own, mut filter) = (caller.user.as_ref().map(|user| user.id.to_string()), InstanceFilter::default());
        if own.is_some() && self.user.is_some() && own != self.user {
            return Err(crate::Error::new(Code::NotFound, "`user` names another than the caller").into());
        }
        (filter.tenant, filter.flow) = (Some(caller.tenant().to_owned()), flow);
        (filter.user, filter.label) = (own.or(self.user), self.label);
        Ok(filter)
    }
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Ordering {
    /// With `recent`, the latest come first.
    order: Option<Order>,
}

impl Ordering {
    pub fn is_recent_first(&self) -> bool {
        self.order == Some(Order::Recent)
    }
}

#[derive(PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Order {
    Recent,
}

/// An instance in a listing.
#[derive(Serialize, JsonSchema)]
pub(super) struct InstanceSummary {
    address: Address,
    id: String,
    updated_at: Timestamp,
    #[serde(flatten)]
    card: Card,
}

#[derive(Serialize, JsonSchema)]
struct Card {
    /// The user to whom it belongs.
    user: Option<Arc<str>>,
    title: Option<Arc<str>>,
    labels: Vec<Arc<str>>,
}

pub(super) async fn list(
    api: Shared,
    caller: Caller,
    Path(flow): Path<String>,
    Query(belonging): Query<Belonging>,
    Query(order): Query<Ordering>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<InstanceSummary>>, Refusal> {
    caller.check_listed(&api, &flow)?;
    let (limit, mut filter) = (paging.limit()?, belonging.filter(&caller, Some(flow.clone()))?);
    (filter.recent_first, filter.limit) = (order.is_recent_first(), limit + 1);
    if let Some(after) = &paging.after {
        let (time, id) = if filter.recent_first { after.split_once('.').unwrap_or_default() } else { ("0", &**after) };
        (filter.after_time, filter.after) = (Timestamp::from_millis(position(time)?), Some(caller.address(&flow, id)?));
    }
    let mut found = api.runtime.instances(&filter).await?;
    // The instances of a flow whose file has gone can still be listed, read and erased.
    if found.is_empty()
        && let Err(unknown) = api.runtime.outline(&flow)
        && unknown.code() == Code::NotFound
    {
        return Err(unknown.into());
    }
    // A list of conversations is of little use without their titles.
    for untitled in found.iter_mut().filter(|instance| filter.recent_first && instance.title.is_none()) {
        untitled.title = api.runtime.at(untitled.address.clone()).opening_words().await;
    }
    let item = |InstanceInfo { address, updated_at, user, title, labels, .. }| InstanceSummary {
        id: address.id().to_owned(),
        address,
        updated_at,
        card: Card { user, title, labels },
    };
    let cursor = |item: &InstanceSummary| match filter.recent_first {
        true => format!("{}.{}", item.updated_at.millis(), item.id),
        false => item.id.clone(),
    };
    Ok(Json(Page::new(found.into_iter().map(item).collect(), limit, cursor)))
}

/// An instance. Only a key is shown its `state` and its `tree`.
#[derive(Serialize, JsonSchema)]
pub(super) struct Instance {
    address: Address,
    #[serde(flatten)]
    card: Card,
    #[serde(flatten)]
    inside: Option<Inside>,
}

#[derive(Serialize, JsonSchema)]
struct Inside {
    state: StateTree,
    tree: Option<Outline>,
    /// The state fields that no flow owns any more.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    unowned: Vec<Arc<str>>,
}

pub(super) async fn show(api: Shared, own: OwnInstance) -> Result<Json<Instance>, Refusal> {
    shown(&api, own).await
}

async fn shown(api: &Api, own: OwnInstance) -> Result<Json<Instance>, Refusal> {
    let (card, mut inside) = (own.instance.card().await?.ok_or_else(|| own.absent())?, None);
    if own.caller.end_user().is_none() {
        let (state, tree) = (own.instance.state().await?, named_outline(api, own.address.flow()).ok());
        let unowned = if tree.is_some() { own.instance.unowned_state().await? } else { Vec::new() };
        inside = Some(Inside { state: state.ok_or_else(|| own.absent())?, tree, unowned });
    }
    let card = Card { user: card.owner, title: card.title, labels: card.labels };
    Ok(Json(Instance { address: own.address, card, inside }))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Import {
    history: Vec<Turn>,
    /// The path of the chat or agent that the history is for, where the flow has several.
    at: Option<String>,
}

pub(super) async fn create(
    api: Shared,
    own: OwnInstance,
    JsonBody(Import { history, at }): JsonBody<Import>,
) -> Result<Json<Instance>, Refusal> {
    own.check_offered(&api)?;
    api.runtime.import(&own.instance, at.as_deref(), history).await?;
    shown(&api, own).await
}

/// What is left out stays as it is.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Labelling {
    title: Option<Arc<str>>,
    labels: Option<Vec<Arc<str>>>,
}

pub(super) async fn label(
    api: Shared,
    own: OwnInstance,
    JsonBody(Labelling { title, labels }): JsonBody<Labelling>,
) -> Result<Json<Instance>, Refusal> {
    own.instance.label(title, labels).await?;
    shown(&api, own).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Rewind {
    before: Id,
}

pub(super) async fn rewind(
    api: Shared,
    own: OwnInstance,
    JsonBody(Rewind { before }): JsonBody<Rewind>,
) -> Result<Json<Instance>, Refusal> {
    // Rewinding a part could make it forget what it guards, such as that an order is refunded.
    own.check_offered(&api)?;
    own.instance.rewind(before).await?;
    shown(&api, own).await
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Erased {
    address: Address,
    erased: bool,
}

pub(super) async fn erase(own: OwnInstance) -> Result<Json<Erased>, Refusal> {
    let instance = own.instance.clone();
    match super::runs::to_the_end(async move { instance.erase().await }).await? {
        true => Ok(Json(Erased { address: own.address, erased: true })),
        false => Err(own.absent()),
    }
}
