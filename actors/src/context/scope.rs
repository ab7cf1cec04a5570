//! Scopes: stretches of work that fail as a whole, change nothing when they do, and fail the same way on replay.

use std::{any::Any, future::pending, panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures_util::FutureExt;

use super::Context;
use crate::{
    AnyFlow, Budget, Code, Error, EventKind, Flow, Message, Result, Span, Timestamp, Usage, Value,
    actor_state::Tick,
    child::Reply,
    frame::{Frame, Kind, Position},
    journal::{
        Record, StepStart,
        recording::{OnceEffects, Recorded},
    },
    limits::check_size,
    run::{ASKED_ONCE, Awaited},
};

/// Why a scope is cut short from outside.
pub(super) enum Interrupt {
    /// Its time is up.
    Timeout(Duration),
    /// An enclosing scope has ended, and records why.
    Abandoned,
}

/// A scope's failure as it is on record.
pub(super) struct Failure(Error, Timestamp);

impl Failure {
    fn of(recorded: &Recorded) -> Option<Self> {
        Some(Self(recorded.failure()?, recorded.end()?))
    }

    fn replay(&self, frame: &Frame) -> Error {
        frame.ended_at(self.1);
        self.0.clone()
    }
}

impl Context {
    /// Runs `body` so that a failure or panic in it changes nothing, here or in any child, and can be handled.
    pub async fn scope<T>(&mut self, name: &str, body: impl AsyncFnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.step(Kind::Scope, name, async |cx, frame| {
            cx.guard(frame, Failure::of(&cx.run.take(frame)), pending(), body).await
        })
        .await
    }

    /// A scope that also says whether a `once` effect started in it, or in a run that it asked.
    pub(crate) async fn attempt<T>(
        &mut self,
        started_once: &mut bool,
        body: impl AsyncFnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        self.step(Kind::Scope, "try", async |cx, frame| {
            let verdict = Position::new(frame.clone()).next(Kind::Scope, ASKED_ONCE, false)?;
            let (recorded, known) = (cx.run.take(frame), cx.run.take(&verdict));
            let outcome = cx.guard(frame, Failure::of(&recorded), pending(), body).await;
            *started_once = match &known.outcome {
                _ if outcome.is_ok() => false,
                _ if cx.run.once_within(frame) != OnceEffects::None => true,
                // A verdict from before the attempt was resumed says nothing of its present failure.
                Some(Ok(started)) if known.ended_after(&recorded) => started.to()?,
                _ => Box::pin(cx.run.asked_once(frame, &verdict)).await?,
            };
            outcome
        })
        .await
    }

    /// A [`scope`](Self::scope) that fails as `timeout` after `limit`, counting the time that the runtime is down.
    pub async fn timeout<T>(&mut self, limit: Duration, body: impl AsyncFnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.step(Kind::Scope, "timeout", async |cx, frame| {
            let recorded = cx.run.take(frame);
            if recorded.outcome.is_some() || cx.run.is_dry_run() {
                return cx.guard(frame, Failure::of(&recorded), pending(), body).await;
            }
            let call = frame.key().clone();
            let until = if let Some(StepStart::Deadline { until }) = recorded.step {
                until
            } else {
                let until = Timestamp::now() + limit;
                cx.run.record(Record::Started { call: call.clone(), step: StepStart::Deadline { until } })?;
                until
            };
            let _deadline = cx.run.wait(&call, Awaited::Deadline(until));
            let result = cx.guard(frame, None, until.reached().map(|()| Interrupt::Timeout(limit)), body).await?;
            // Without this, a replay after the deadline would time out work that was done in time.
            cx.run.record(Record::Completed { call, result: Value::Null, usage: Usage::default() })?;
            Ok(result)
        })
        .await
    }

    /// A [`scope`](Self::scope) whose model calls, and those of every run that it causes, count against `budget`. A
    /// call beyond it fails as `budget_exceeded`.
    pub async fn budget<T>(&mut self, budget: Budget, body: impl AsyncFnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.scope("budget", async |cx| {
            let run = &cx.run;
            let meter = run.id_of(cx.at.frame.key(), &run.epoch.to_le_bytes());
            let journal = run.recovered.then_some(&*run.shared.journal);
            for allowance in budget.allowances(meter) {
                cx.meters = cx.meters.and(run.stored(run.shared.meters.open(allowance, journal).await)?);
            }
            body(cx).await
        })
        .await
    }

    /// Makes the call that this context was assigned, unless `abandoned` ends first.
    pub(crate) async fn perform(&mut self, flow: &AnyFlow, message: Message, abandoned: impl Future) -> Reply {
        let frame = self.at.frame.clone();
        let recorded = self.run.take(&frame);
        self.run.emit_call(&frame, || EventKind::Called { message: message.clone() });
        let span = self.run.observe(|| Span::call(&self.run.address, frame.key(), flow.outline().kind, &message));
        let limits = &self.run.shared.limits;
        let max_bytes = if frame.is_root() { limits.message_bytes } else { limits.working_bytes };
        let work = async |cx: &mut Self| {
            while let Some(until) = crate::heavy::rests_until(&cx.run.home) {
                Box::pin(tokio::time::sleep_until(until)).await;
            }
            let reply = flow.run(cx, message).await?;
            check_size("the reply", &reply, max_bytes)?;
            Ok(reply)
        };
        let reply = match recorded.outcome {
            // A fork put this reply in the call's place.
            Some(Ok(reply)) => reply.try_into(),
            _ => self.guard(&frame, Failure::of(&recorded), abandoned.map(|_| Interrupt::Abandoned), work).await,
        };
        let changes = std::mem::take(&mut self.actor.changes);
        if !reply.as_ref().is_err_and(|error| matches!(error.code(), Code::Replay | Code::Cancelled)) {
            self.run.with_notes(|notes| notes.end_call(&frame));
        }
        self.run.amend(span, |span| span.end(reply.clone().map(Value::from), &changes));
        if let (Err(error), false) = (&reply, self.run.is_dry_run()) {
            error.mark(&tracing::Span::current());
        }
        let reply = reply?;
        self.run.emit_call(&frame, || EventKind::Replied { reply: reply.clone() });
        Ok((reply, changes))
    }

    /// The one place where failures are caught, taken back and recorded.
    pub(super) async fn guard<T>(
        &mut self,
        frame: &Arc<Frame>,
        recorded_failure: Option<Failure>,
        interrupt: impl Future<Output = Interrupt>,
        body: impl AsyncFnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        // A dry run goes in all the same, to show what happened there.
        if let (Some(failure), false) = (&recorded_failure, self.run.is_dry_run()) {
            // Boxed, here and below, so that the calls which succeed do not carry these futures' size.
            Box::pin(self.run.abandon(frame, true)).await?;
            return Err(failure.replay(frame));
        }
        let (since, changes) = (Tick::next(), self.actor.changes.len());
        let notes_before = self.run.with_notes(|notes| notes.count()).unwrap_or_default();
        let outer = (std::mem::replace(&mut self.at, Position::new(frame.clone())), self.meters.clone());
        // The race is caught as a whole, because dropping the body runs the flow's code too.
        let race = async {
            tokio::select! {
                biased;
                interrupt = interrupt => Err(interrupt),
                outcome = body(self) => Ok(outcome),
            }
        };
        let ended = AssertUnwindSafe(race).catch_unwind().await.unwrap_or_else(|panic| Ok(Err(panicked(&*panic))));
        (self.at, self.meters) = outer;
        let ended = match (ended, &recorded_failure) {
            (Ok(Ok(result)), None) => match self.check_end(frame) {
                Ok(()) => return Ok(result),
                Err(error) => Ok(error),
            },
            (_, Some(failure)) => Ok(failure.replay(frame)),
            (Ok(Err(error)), None) => Ok(error),
            (Err(interrupt), None) => Err(interrupt),
        };

        let stopping = self.run.stopping();
        self.actor.dropped_step.set(false);
        self.actor.changes.truncate(changes);
        self.run.take_sequel(frame.key());
        self.run.with_notes(|notes| notes.take_back(notes_before, frame));
        Box::pin(self.actor.revert(since)).await;
        drop(stopping);

        let error = match ended {
            Ok(error) => error,
            Err(Interrupt::Abandoned) => return Err(Error::new(Code::Cancelled, "the call was cancelled")),
            Err(Interrupt::Timeout(limit)) if Box::pin(self.run.is_amid_once(frame)).await? => Error::new(
                Code::OutcomeUnknown,
                format_args!("the timeout of {limit:?} cut off an effect that may run only once; it may have happened"),
            ),
            Err(Interrupt::Timeout(limit)) => Error::new(Code::Timeout, format_args!("no reply within {limit:?}")),
        };
        let error = self.run.locate(error, frame);
        if !frame.is_root() && !self.run.is_dry_run() {
            let (call, usage) = (frame.key().clone(), Usage::default());
            frame.ended_at(self.run.record(Record::Failed { call, error: error.clone(), usage })?);
        }
        Box::pin(self.run.abandon(frame, false)).await?;
        Err(error)
    }

    fn check_end(&self, frame: &Frame) -> Result<()> {
        self.run.check_halt()?;
        self.check_no_step_dropped()?;
        self.run.expect_replayed(frame, frame)
    }
}

fn panicked(panic: &(dyn Any + Send)) -> Error {
    let text = panic.downcast_ref::<&str>().copied().or_else(|| panic.downcast_ref::<String>().map(String::as_str));
    Error::new(Code::Panic, format_args!("the flow panicked: {}", text.unwrap_or("no message")))
}
