//! A chat client sends its whole conversation with each request. Storing each in a fresh instance would take the square
//! of its length, so a request goes to the instance that has just had that very conversation, if there is one.
//!
//! A run's id derives from its instance and the turns before it. So an instance takes one sequel to each conversation,
//! and an edit or a second try goes elsewhere.

use axum::http::HeaderMap;
use dashmap::DashSet;

use super::super::{Api, access::Caller, flows::traced};
use crate::{Code, Events, Id, Instance, Message, Result, Status, Value, model::Turn};

/// How many instances are tried for conversations that begin alike.
const BRANCHES: u8 = 8;

/// The runs that this process is about to start, so that two equal requests get a reply each.
#[derive(Default)]
pub(in crate::server) struct Claims(DashSet<Id>);

struct Claim<'a>(&'a Claims, Id);

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        self.0.0.remove(&self.1);
    }
}

/// `None` if the message needs an instance of its own.
pub(super) async fn send(
    api: &Api,
    caller: &Caller,
    flow: &str,
    headers: &HeaderMap,
    history: &Value,
    message: &Message,
) -> Result<Option<Events>> {
    let Some(turns @ [before_last_exchange @ .., _, _]) = history.as_array().map(|turns| &turns[..]) else {
        return Ok(None);
    };
    let digest = |turns: &[Value]| Id::derive(&[Value::from(turns.to_vec()).to_string().as_bytes()]);
    // Conversations that have parted are told apart each time that their length doubles.
    let (opening, earlier, whole) =
        (digest(&turns[..1 << turns.len().ilog2()]), digest(before_last_exchange), digest(turns));
    for branch in 0..BRANCHES {
        let address = caller.address(flow, &format!("openai-{}", Id::derive(&[opening.as_bytes(), &[branch]])))?;
        let run_after = |turns: Id| Id::derive(&[address.qualified().as_bytes(), turns.as_bytes()]);
        let (instance, id) = (traced(api.runtime.at(address.clone()), headers), run_after(whole));
        let Some(_claim) = api.claims.0.insert(id).then(|| Claim(&api.claims, id)) else { continue };
        let is_ready = match instance.seed(Message::new().with("history", history.clone())).await {
            Err(taken) if taken.code() == Code::Conflict => {
                status(api, run_after(earlier)).await? == Some(Status::Done)
                    && status(api, id).await?.is_none()
                    && ends_like(&instance, turns).await?
            }
            seeded => seeded.map(|()| true)?,
        };
        if is_ready {
            let events = instance.with_run_id(id).stream(message).await?;
            // Another node may have been quicker.
            if events.run().message().await? == *message {
                return Ok(Some(events));
            }
        }
    }
    Ok(None)
}

async fn status(api: &Api, run: Id) -> Result<Option<Status>> {
    match api.runtime.run(run).await {
        Err(unknown) if unknown.code() == Code::NotFound => Ok(None),
        run => Ok(Some(run?.info().await?.status)),
    }
}

/// Whether the instance remembers the last exchange as the client does. It does not if it has reworded it or used tools.
async fn ends_like(instance: &Instance, turns: &[Value]) -> Result<bool> {
    let last_exchange = |turns: &[Value]| {
        let said = |turn: &Value| turn.to().ok().map(|turn: Turn| (turn.role, turn.text, turn.images, turn.files));
        turns.last_chunk::<2>().map(|exchange| exchange.each_ref().map(said))
    };
    let state = instance.state().await?.unwrap_or_default();
    Ok(state.fields["history"].as_array().is_some_and(|kept| last_exchange(kept) == last_exchange(turns)))
}
