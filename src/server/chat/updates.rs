//! The transcript's changes as server-sent events: of one run, or of an instance across its runs.

use std::{collections::VecDeque, future::pending, sync::Arc};

use axum::response::{Response, sse::Event as Frame};
use flowact_actors::Watch;
use futures_util::{StreamExt, stream, stream::BoxStream};
use serde_json::json;

use super::{
    Follower,
    message::unfinished_runs,
    transcript::{Item, Sight, field_of},
};
use crate::{
    Id, Result, RunFilter, RunInfo, Timestamp,
    server::{
        Api, Refusal, Shared,
        access::{Caller, OwnInstance, OwnRun},
        refusal::Query,
        reply::error_frame,
        seats::Seat,
    },
    view::{Ending, Update, View},
};

fn frame(name: &str, data: serde_json::Value) -> Frame {
    Frame::default().event(name).data(data.to_string())
}

fn frames(run: Id, view: &View, update: Result<Update>) -> Vec<Frame> {
    let part = |index: usize, part| vec![frame("part", json!({"run": run, "index": index, "part": part}))];
    match update {
        Ok(Update::Added(index, new) | Update::Settled(index, new)) => part(index, &new),
        Ok(Update::Ended(index, Ending::Void)) => part(index, &view.parts[index]),
        Ok(Update::Ended(..)) => Vec::new(),
        Ok(Update::Grown(index, text)) => vec![frame("delta", json!({"run": run, "index": index, "text": text}))],
        Ok(Update::Rested(info)) => {
            let reply =
                (!view.parts.is_empty() && info.joined.is_none()).then(|| Item::reply(&info, view.parts.clone()));
            reply.map(|reply| frame("item", json!(reply))).into_iter().chain([frame("run", json!(info))]).collect()
        }
        Err(error) => vec![error_frame(error)],
    }
}

pub(in crate::server) fn of_run(seat: Seat, follower: Follower) -> Response {
    let run = follower.id();
    seat.stream(Some(run), follower.encoded(move |view, update| frames(run, view, update)))
}

/// All that is said and done in a run, from its start to its end.
pub(in crate::server) async fn of_whole_run(
    api: Shared,
    mut caller: Caller,
    OwnRun(run): OwnRun,
) -> Result<Response, Refusal> {
    caller.see_all()?;
    let (seat, events) = (api.seats.take(&caller)?, run.events().await?.past_waits());
    Ok(of_run(seat, Follower::new(api.runtime.clone(), caller, events).catching_up().await?))
}

pub(in crate::server) async fn of_instance(
    api: Shared,
    mut own: OwnInstance,
    Query(sight): Query<Sight>,
) -> Result<Response, Refusal> {
    sight.grant(&mut own.caller)?;
    // A tab may listen before its first message.
    if own.instance.card().await?.is_none() {
        own.check_offered(&api)?;
        api.runtime.outline(own.address.flow())?;
    }
    let (seat, watch, field) =
        (api.seats.take(&own.caller)?, own.instance.watch()?, field_of(&api, own.address.flow()));
    let (known, newest, waiting, current, ready) = Default::default();
    let mut listener = Box::new(Listener { api: api.0, own, field, watch, known, newest, waiting, current, ready });
    listener.look().await?;
    let frames = stream::unfold(Some(listener), |listener| async {
        let mut listener = listener?;
        Some(match listener.next().await {
            Ok(frame) => (frame?, Some(listener)),
            Err(error) => (error_frame(error), None),
        })
    });
    Ok(seat.stream(None, frames))
}

/// Follows an instance's runs one after the other, as the instance handles them.
struct Listener {
    api: Arc<Api>,
    own: OwnInstance,
    field: String,
    watch: Watch,
    /// How often the instance had been rewound at the last look, or `Some(None)` if it did not exist.
    known: Option<Option<usize>>,
    /// The latest run that has been seen, with its position.
    newest: Option<(Id, u64)>,
    /// The runs whose message has been told, and whose reply is yet to be.
    waiting: VecDeque<Id>,
    current: Option<(Id, BoxStream<'static, Frame>)>,
    ready: VecDeque<Frame>,
}

impl Listener {
    /// `None` once the caller's token has expired.
    async fn next(&mut self) -> Result<Option<Frame>> {
        loop {
            if let Some(frame) = self.ready.pop_front() {
                return Ok(Some(frame));
            }
            if self.current.is_none()
                && let Some(run) = self.waiting.pop_front()
            {
                self.current = Some((run, Box::pin(self.follow(run)).await?));
            }
            let reply = async {
                match &mut self.current {
                    Some((_, frames)) => frames.next().await,
                    None => pending().await,
                }
            };
            let left = self.own.caller.token_expires_at.map(|expiry| expiry.since(Timestamp::now()));
            tokio::select! {
                biased;
                () = tokio::time::sleep(left.unwrap_or_default()), if left.is_some() => return Ok(None),
                changed = self.watch.changed() => {
                    changed?;
                    Box::pin(self.look()).await?;
                }
                frame = reply => match frame {
                    Some(frame) => return Ok(Some(frame)),
                    // The run may have been resumed just as it ended.
                    None => {
                        self.current = None;
                        Box::pin(self.look()).await?;
                    }
                },
            }
        }
    }

    async fn follow(&mut self, run: Id) -> Result<BoxStream<'static, Frame>> {
        let events = self.api.runtime.run(run).await?.events().await?.past_waits();
        let follower = Follower::new(self.api.runtime.clone(), self.own.caller.clone(), events).catching_up().await?;
        Ok(follower.encoded(move |view, update| frames(run, view, update)).boxed())
    }

    /// Finds what has changed in the list of runs. It fails if the address has passed to another user.
    async fn look(&mut self) -> Result<()> {
        let (runtime, mut filter) = (self.api.runtime.clone(), RunFilter::default());
        let rewound = self.own.instance.card().await?.map(|card| card.times_rewound());
        let was_erased = match self.newest {
            Some((run, _)) => runtime.run(run).await.is_err(),
            None => false,
        };
        filter.instance = Some(self.own.address.clone());
        let is_created = self.known == Some(None) && rewound == Some(0);
        let mut runs = if was_erased || (self.known != Some(rewound) && !is_created) {
            (filter.newest_first, filter.limit) = (true, 1);
            self.newest = runtime.runs(&filter).await?.first().map(|run| (run.id, run.position));
            (self.waiting, self.current) = Default::default();
            self.ready.push_back(frame("reset", json!({})));
            Vec::new()
        } else {
            (filter.after, filter.limit) = (self.newest.map(|(_, position)| position), usize::MAX);
            runtime.runs(&filter).await?
        };
        self.known = Some(rewound);
        let unfinished = unfinished_runs(&self.api, &self.own.instance).await?;
        // A run that has ended while it was queued is told of at once.
        let has_ended = |run: &Id| unfinished.iter().all(|open| open.id != *run);
        if self.current.as_ref().is_some_and(|(run, _)| !has_ended(run)) {
            for run in Vec::from_iter(self.waiting.iter().copied().filter(has_ended)) {
                let info = self.own.caller.shown(&runtime, runtime.run(run).await?.info().await?).await?;
                self.ready.push_back(frame("run", json!(info)));
                self.waiting.retain(|other| *other != run);
            }
        }
        // A run that has come between the two listings is left to the next look.
        self.newest = runs.last().map(|run| (run.id, run.position)).or(self.newest);
        runs.splice(
            ..0,
            unfinished.into_iter().filter(|run| self.newest.is_some_and(|(_, newest)| run.position <= newest)),
        );
        runs.sort_by_key(|run| run.position);
        for run in runs {
            if !self.waiting.contains(&run.id) && self.current.as_ref().is_none_or(|(current, _)| *current != run.id) {
                self.tell_message(run).await?;
            }
        }
        Ok(())
    }

    async fn tell_message(&mut self, run: RunInfo) -> Result<()> {
        let (runtime, caller) = (&self.api.runtime, &self.own.caller);
        let (message, run) = (runtime.run(run.id).await?.message().await?, caller.shown(runtime, run).await?);
        self.ready.extend(Item::message(&run, &message, &self.field, caller).map(|item| frame("item", json!(item))));
        self.waiting.push_back(run.id);
        Ok(())
    }
}
