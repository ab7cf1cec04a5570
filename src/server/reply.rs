//! The three ways to reply with a run: once it rests, at once, or as its events.

use std::{convert::Infallible, sync::Arc};

use axum::{
    Json,
    extract::FromRequestParts,
    http::{StatusCode, header::ACCEPT, request::Parts},
    response::{
        IntoResponse, Response,
        sse::{Event as Frame, KeepAlive, Sse},
    },
};
use futures_util::{Stream, StreamExt};
use serde::Deserialize;

use super::{Api, Refusal, access::Caller, chat, refusal::Query, seats::Seat};
use crate::{Error, Event, EventKind, Events, Id, Instance, Message, Result, Run, RunInfo, Runtime, Status};

/// Names the run of a stream, so that a client can come back to it even if no event arrives.
pub(super) const RUN_HEADER: &str = "flowact-run";

/// How the caller wants to hear of the run. It is settled first, so that a refusal leaves nothing started.
pub(super) struct Manner {
    way: Way,
    is_brief: bool,
    pub caller: Caller,
    runtime: Runtime,
}

enum Way {
    Wait,
    AtOnce,
    Stream(Seat),
}

#[derive(Deserialize, schemars::JsonSchema)]
pub(super) struct Waiting {
    /// With `false`, the reply comes as soon as the request is safely kept.
    wait: Option<bool>,
    /// With `true`, the run object lists at most a hundred questions.
    brief: Option<bool>,
}

impl FromRequestParts<Arc<Api>> for Manner {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, api: &Arc<Api>) -> Result<Self, Refusal> {
        let Query(Waiting { wait, brief }) = Query::from_request_parts(parts, api).await?;
        let mut accepted = parts.headers.get_all(ACCEPT).iter().filter_map(|accepted| accepted.to_str().ok());
        let wants_events = accepted.any(|accepted| accepted.to_ascii_lowercase().contains("text/event-stream"));
        let caller = Caller::from_request_parts(parts, api).await?;
        let way = match wait {
            Some(false) => Way::AtOnce,
            _ if wants_events => Way::Stream(api.seats.take(&caller)?),
            _ => Way::Wait,
        };
        Ok(Self { way, is_brief: brief == Some(true), caller, runtime: api.runtime.clone() })
    }
}

impl Manner {
    pub async fn send(self, instance: Instance, message: Message) -> Result<Response, Refusal> {
        match self.way {
            Way::Wait if !self.is_brief => self.rested(instance.send(message).await?).await,
            Way::Wait | Way::AtOnce => self.reply(instance.tell(message).await?, None).await,
            Way::Stream(_) => {
                let events = instance.stream(message).await?;
                self.reply(events.run().clone(), Some(events)).await
            }
        }
    }

    /// Starts to listen before the run is moved on, so that a stream misses none of its tokens.
    pub async fn listen(&self, run: &Run) -> Result<Option<Events>> {
        Ok(if matches!(self.way, Way::Stream(_)) { Some(run.events().await?) } else { None })
    }

    pub async fn reply(self, run: Run, heard: Option<Events>) -> Result<Response, Refusal> {
        let run = if self.is_brief { run.brief() } else { run };
        let seat = match self.way {
            Way::Wait => return self.rested(run.wait().await?).await,
            Way::AtOnce => return self.with_status(StatusCode::ACCEPTED, run.info().await?).await,
            Way::Stream(seat) => seat,
        };
        let events = match heard.filter(|events| events.run().id() == run.id()) {
            Some(events) => events,
            None => run.events().await?,
        };
        // Raw events hold all that a flow keeps from its user.
        Ok(match self.caller.end_user() {
            Some(_) => chat::updates::of_run(seat, chat::Follower::new(self.runtime, self.caller, events)),
            None => seat.events(events),
        })
    }

    async fn rested(&self, run: RunInfo) -> Result<Response, Refusal> {
        self.with_status(if run.status == Status::Queued { StatusCode::ACCEPTED } else { StatusCode::OK }, run).await
    }

    async fn with_status(&self, status: StatusCode, run: RunInfo) -> Result<Response, Refusal> {
        Ok((status, Json(self.caller.shown(&self.runtime, run).await?)).into_response())
    }
}

pub(super) fn error_frame(error: Error) -> Frame {
    Frame::default().event("error").data(serde_json::json!(Refusal::from(error).body()).to_string())
}

impl Seat {
    pub fn events(self, events: Events) -> Response {
        let run = events.run().id();
        let frames = events.into_stream().filter_map(async |event| match event.and_then(frame) {
            Ok(frame) => frame,
            Err(error) => Some(error_frame(error)),
        });
        self.stream(Some(run), frames)
    }

    /// Frames are made only as the connection takes them. The comments between them find a client that has vanished.
    pub fn stream(self, run: Option<Id>, frames: impl Stream<Item = Frame> + Send + 'static) -> Response {
        let frames = frames.map(move |frame| {
            let _held = &self;
            Ok::<_, Infallible>(frame)
        });
        let run = run.map(|run| [(RUN_HEADER, run.to_string())]);
        (run, [("x-accel-buffering", "no")], Sse::new(frames).keep_alive(KeepAlive::new())).into_response()
    }
}

/// `None` for a live event that streams leave out.
fn frame(event: Event) -> Result<Option<Frame>> {
    let is_live = matches!(
        event.kind,
        EventKind::Token { .. } | EventKind::Reasoning { .. } | EventKind::Discard | EventKind::Lagged
    );
    if event.id.is_none() && !is_live {
        return Ok(None);
    }
    let frame = event.id.iter().fold(Frame::default(), |frame, id| frame.id(id.to_string()));
    let frame = match &event.kind {
        EventKind::Run { info, .. } => frame.event("run").json_data(info),
        // By far the most common, so it is spared the detour that finds the other events' names.
        EventKind::Token { .. } => frame.event("token").json_data(&event),
        _ => {
            let data = serde_json::to_value(&event).map_err(Error::failed)?;
            frame.event(data["type"].as_str().unwrap_or_default()).json_data(&data)
        }
    };
    frame.map(Some).map_err(Error::failed)
}
