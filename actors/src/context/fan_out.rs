//! Calls that run side by side, with the outcome of every race on record.

use std::{collections::VecDeque, sync::Arc};

use foldhash::{HashMap, HashMapExt};
use futures_util::{FutureExt, StreamExt, stream::FuturesUnordered};
use serde::{Serialize, de::DeserializeOwned};

use super::Context;
use crate::{
    Child, Error, Message, Result, Usage, Value,
    actor_state::Tick,
    frame::{Frame, Kind, STOPPED},
    journal::Record,
    limits::exceeded,
};

impl Context {
    /// Calls all the children at once, and gives their replies in the same order. The first failure cancels the rest.
    pub async fn call_all<'a, T: DeserializeOwned>(
        &mut self,
        calls: impl IntoIterator<Item = (&'a Child, impl Serialize)>,
    ) -> Result<Vec<T>> {
        let calls = calls.into_iter().map(|(child, message)| Ok((child.clone(), Message::of(&message)?)));
        let replies = self.fan_out(calls.collect::<Result<_>>()?, usize::MAX, |_, _| Ok(false)).await?;
        replies.iter().flatten().map(Message::to).collect()
    }

    /// Makes all the calls at once, and gives each one's outcome in the same order. A failure cancels no other call.
    /// Calls to one child take turns.
    pub async fn call_each(&mut self, calls: Vec<(Child, Message)>) -> Result<Vec<Result<Message>>> {
        self.check_fan_out(calls.len())?;
        self.scope("each", async |cx| {
            let (mut replies, mut failures) = (vec![None; calls.len()], HashMap::new());
            let calls = calls.into_iter().map(Ok).enumerate();
            cx.race(calls, usize::MAX, &mut replies, Some(&mut failures), |_, _| Ok(false)).await?;
            let outcomes = replies.into_iter().enumerate();
            Ok(outcomes.filter_map(|(index, reply)| reply.map(Ok).or(failures.remove(&index).map(Err))).collect())
        })
        .await
    }

    /// Makes the calls side by side, at most `concurrency` at a time and starting in order. Calls to one child take turns.
    ///
    /// `stop` sees each call's index and reply as it comes, and cancels the rest by returning `true`; their replies are
    /// `None`. It must depend on nothing but its arguments. The first failure cancels the rest too, and then none of the
    /// calls has changed anything.
    pub async fn fan_out(
        &mut self,
        calls: Vec<(Child, Message)>,
        concurrency: usize,
        stop: impl Fn(usize, &Message) -> Result<bool>,
    ) -> Result<Vec<Option<Message>>> {
        self.fan_out_lazily(calls.into_iter().map(Ok), concurrency, stop).await
    }

    /// [`fan_out`](Self::fan_out) that makes each call only when its turn has come, so that few are in memory.
    #[doc(hidden)]
    pub async fn fan_out_lazily(
        &mut self,
        calls: impl ExactSizeIterator<Item = Result<(Child, Message)>>,
        concurrency: usize,
        stop: impl Fn(usize, &Message) -> Result<bool>,
    ) -> Result<Vec<Option<Message>>> {
        self.check_fan_out(calls.len())?;
        self.scope("all", async |cx| {
            let verdict = cx.at.next(Kind::Scope, STOPPED, false)?;
            let mut replies = vec![None; calls.len()];
            let calls = calls.enumerate();
            if let Some(finished) = cx.run.take(&verdict).outcome {
                let finished: Vec<usize> = finished?.to()?;
                let calls = calls.filter(|(index, _)| finished.binary_search(index).is_ok());
                cx.race(calls, concurrency, &mut replies, None, |_, _| Ok(false)).await?;
            } else if let Some(losers) = cx.race(calls, concurrency, &mut replies, None, stop).await? {
                let finished = replies.iter().enumerate().filter_map(|(index, reply)| reply.as_ref().map(|_| index));
                let (result, usage) = (Value::Array(finished.collect()), Usage::default());
                cx.run.record(Record::Completed { call: verdict.key().clone(), result, usage })?;
                losers.iter().try_for_each(|loser| cx.run.put_back(loser))?;
            } else {
                return Ok(replies);
            }
            cx.run.abandon(&cx.at.frame, false).await?;
            Ok(replies)
        })
        .await
    }

    fn check_fan_out(&self, calls: usize) -> Result<()> {
        let most = self.limits().fan_out;
        if calls > most {
            return Err(exceeded(format_args!("{calls} calls side by side are more than the limit of {most}")));
        }
        Ok(())
    }

    /// If `stop` ended it, returns the calls that were cut short. The first failure ends it too, unless `failures` collects them.
    async fn race(
        &mut self,
        mut calls: impl Iterator<Item = (usize, Result<(Child, Message)>)>,
        concurrency: usize,
        replies: &mut [Option<Message>],
        mut failures: Option<&mut HashMap<usize, Error>>,
        stop: impl Fn(usize, &Message) -> Result<bool>,
    ) -> Result<Option<Vec<Arc<Frame>>>> {
        let (mut running, mut ready) = (FuturesUnordered::new(), VecDeque::new());
        let mut busy: HashMap<Arc<str>, Busy> = HashMap::new();
        let mut branches = self.run.branches();
        let (mut first_failure, mut latest) = (None, self.at.frame.now());
        self.run.observe_fan_out(&self.at.frame);
        loop {
            while running.len() < concurrency.max(1)
                && let Some((index, call)) = ready.pop_front().or_else(|| calls.next())
            {
                let (child, message) = match call {
                    Err(error) if self.run.is_dry_run() => {
                        first_failure.get_or_insert(error);
                        continue;
                    }
                    call => call?,
                };
                if let Some(busy) = busy.get_mut(&child.name) {
                    busy.next.push_back((index, (child, message)));
                    continue;
                }
                let since = Tick::next();
                let (frame, reply) = self.dispatch(&child, message, true)?;
                busy.insert(child.name.clone(), Busy { child: child.clone(), frame, since, next: VecDeque::new() });
                running.push(reply.map(move |reply| (index, child, reply)));
            }
            branches.set_running(running.len());
            let Some((index, child, reply)) = running.next().await else { break };
            if let Some(Busy { frame, next, .. }) = busy.remove(&child.name) {
                latest = latest.max(frame.now());
                next.into_iter().rev().for_each(|(index, call)| ready.push_front((index, Ok(call))));
            }
            let reply = match self.receive(&child, reply) {
                Ok(reply) => replies[index].insert(reply),
                Err(error) if let Some(failures) = &mut failures => {
                    failures.insert(index, error);
                    continue;
                }
                // A dry run follows every branch as far as it went.
                Err(error) if self.run.is_dry_run() => {
                    first_failure.get_or_insert(error);
                    continue;
                }
                Err(error) => return Err(error),
            };
            if !self.run.is_dry_run() && stop(index, reply)? {
                let _stopping = self.run.stopping();
                drop(running);
                let mut losers = Vec::from_iter(busy.into_values());
                losers.sort_unstable_by_key(|loser| loser.since);
                for Busy { child, since, .. } in &losers {
                    self.actor.revert_child(child, *since).await;
                }
                self.at.frame.ended_at(latest);
                return Ok(Some(losers.into_iter().map(|loser| loser.frame).collect()));
            }
        }
        // Only now, or a call that starts late would see a time that depends on the order of the replies.
        self.at.frame.ended_at(latest);
        first_failure.map_or(Ok(None), Err)
    }
}

/// A child with a call in progress, and the calls that wait for it.
struct Busy {
    child: Child,
    frame: Arc<Frame>,
    since: Tick,
    next: VecDeque<(usize, (Child, Message))>,
}
