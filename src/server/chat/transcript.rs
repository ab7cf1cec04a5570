//! A conversation so far.

use std::collections::HashMap;

use axum::Json;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::message::text_field;
use crate::{
    Error, EventKind, Id, Instance, Message, Result, RunInfo, StateTree, Status, Timestamp,
    atomic::chat::HISTORY,
    model::{self, Turn},
    server::{
        Api, Refusal, Shared,
        access::{Caller, OwnInstance},
        instances::Ordering,
        listing::{Page, Paging, position},
        refusal::Query,
    },
    view::{Part, View, Viewer},
};

/// A run's message, or its reply.
#[derive(Serialize, JsonSchema)]
pub(in crate::server) struct Item {
    pub run: Id,
    pub role: Speaker,
    /// The run's.
    pub status: Status,
    pub parts: Vec<Part>,
    /// When the message was accepted. The turns of a history from elsewhere have no time.
    #[serde(skip_serializing_if = "Option::is_none")]
    at: Option<Timestamp>,
    /// Why the run failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Error>,
    /// With `view=all`, a message has its run object, and in that all of its fields.
    #[serde(skip_serializing_if = "Option::is_none")]
    info: Option<Box<RunInfo>>,
}

#[derive(Deserialize, JsonSchema)]
pub(in crate::server) struct Sight {
    /// With `all`, a key is shown every model and effect, and not only what is meant for the user.
    view: Option<All>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum All {
    All,
}

impl Sight {
    pub fn grant(self, caller: &mut Caller) -> Result<(), Refusal> {
        self.view.map_or(Ok(()), |All::All| caller.see_all())
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(in crate::server) enum Speaker {
    User,
    Assistant,
    /// A message from a flow, such as a follow-up. End users are not shown it.
    Flow,
}

impl Item {
    fn new(run: &RunInfo, role: Speaker, parts: Vec<Part>) -> Self {
        let error = run.error.clone().filter(|_| run.status == Status::Failed);
        Self { run: run.id, role, status: run.status, parts, at: Some(run.accepted_at), error, info: None }
    }

    pub fn is_imported(&self) -> bool {
        self.at.is_none()
    }

    pub fn reply(run: &RunInfo, parts: Vec<Part>) -> Self {
        Self::new(run, Speaker::Assistant, parts)
    }

    /// `None` where the caller is not to see the message. `field` is the one with the user's words.
    pub fn message(run: &RunInfo, message: &Message, field: &str, caller: &Caller) -> Option<Self> {
        let words = message[field].as_str().map_or_else(|| message.to_string(), Into::into);
        let words = (!message.is_empty() && !words.is_empty()).then(|| Part::text(&words));
        let role = if run.is_from_flow { Speaker::Flow } else { Speaker::User };
        let mut info = matches!(caller.viewer(), Viewer::Developer).then(|| Box::new(run.clone()));
        info.iter_mut().for_each(|info| info.message = Some(message.clone()));
        (role == Speaker::User || caller.end_user().is_none())
            .then(|| Self { info, ..Self::new(run, role, Part::files_of(message).chain(words).collect()) })
    }
}

/// The field of the flow's messages that has the user's words.
pub(super) fn field_of(api: &Api, flow: &str) -> String {
    api.runtime.outline(flow).map_or_else(|_| "text".into(), |outline| text_field(&outline).into())
}

pub(in crate::server) async fn show(
    api: Shared,
    mut own: OwnInstance,
    Query(sight): Query<Sight>,
    Query(order): Query<Ordering>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<Item>>, Refusal> {
    sight.grant(&mut own.caller)?;
    let after = paging.after.as_deref().map(position).transpose()?;
    Ok(Json(page(&api, &own, after, order.is_recent_first(), paging.limit()?).await?.ok_or_else(|| own.absent())?))
}

/// The items of so many runs. `None` if the instance does not exist.
pub(super) async fn page(
    api: &Api,
    own: &OwnInstance,
    after: Option<u64>,
    newest_first: bool,
    runs: usize,
) -> Result<Option<Page<Item>>> {
    let OwnInstance { instance, address, caller } = own;
    let Some(card) = instance.card().await? else { return Ok(None) };
    let (mut views, mut messages, mut rests) = (HashMap::new(), HashMap::new(), Vec::new());
    let hear = |event: crate::Event| match event.kind {
        EventKind::Accepted { message, .. } => drop(messages.insert(event.run, message)),
        EventKind::Run { .. } => rests.push(event),
        _ => {
            let view = views.entry(event.run).or_insert_with(|| View::new(event.run, caller.viewer()));
            view.hear(&event);
            view.updates.clear();
        }
    };
    let next = instance.recall(&card, after, newest_first, runs, hear).await?;
    let has_start = if newest_first { next.is_none() } else { after.is_none() };
    let (mut items, field) =
        (if has_start { imported(instance).await? } else { Vec::new() }, field_of(api, address.flow()));
    for mut rest in rests {
        let EventKind::Run { info, .. } = &mut rest.kind else { continue };
        **info = caller.shown(&api.runtime, (**info).clone()).await?;
        let (run, mut view) =
            (info.clone(), views.remove(&rest.run).unwrap_or_else(|| View::new(rest.run, caller.viewer())));
        view.hear(&rest);
        let message = messages.remove(&run.id).and_then(|message| Item::message(&run, &message, &field, caller));
        // A message that has steered another run comes before the reply that they share.
        if let Some(host) = run.joined {
            let reply = items.iter().rposition(|item| item.run == host && item.role == Speaker::Assistant);
            let place = reply.unwrap_or(items.len());
            items.splice(place..place, message);
        } else {
            items.extend(message);
            items.extend(Some(Item::reply(&run, view.into_parts())).filter(|reply| !reply.parts.is_empty()));
        }
    }
    Ok(Some(Page { items, next: next.map(|position| position.to_string()) }))
}

/// The words of a history with which the instance was created.
async fn imported(instance: &Instance) -> Result<Vec<Item>> {
    fn history(state: &StateTree) -> Option<Vec<Turn>> {
        state.fields[HISTORY].to().ok().or_else(|| state.children.values().find_map(history))
    }
    let Some((run, state)) = instance.seeded_with().await? else { return Ok(Vec::new()) };
    let item = |turn: Turn| {
        let role = match turn.role {
            model::Role::User => Speaker::User,
            model::Role::Assistant if !turn.text.is_empty() => Speaker::Assistant,
            _ => return None,
        };
        let parts = Part::files_of(&Message::of(&turn).ok()?).chain([Part::text(&turn.text)]).collect();
        Some(Item { run, role, status: Status::Done, parts, at: None, error: None, info: None })
    };
    Ok(history(&state).into_iter().flatten().filter_map(item).collect())
}
