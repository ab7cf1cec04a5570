//! Errands: effects whose work goes on elsewhere, whether or not this runtime does.

use std::{pin::pin, sync::Arc, time::Duration};

use serde::{Serialize, de::DeserializeOwned};

use super::{Context, Effect, Work};
use crate::{
    Id, Result, Timestamp, Value,
    frame::{Frame, Kind},
    journal::{Record, StepStart},
    run::{Awaited, Execution},
};

/// An [errand](Context::errand) while it runs.
pub struct Errand {
    work: Work,
    run: Arc<Execution>,
    frame: Arc<Frame>,
    digest: Id,
    ticket: Option<Value>,
    resumed: bool,
}

impl Errand {
    /// The step's key, and where its tokens and costs go.
    pub fn work(&self) -> &Work {
        &self.work
    }

    /// The ticket that was last [kept](Self::keep), also before a restart or a resume.
    pub fn ticket<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        self.ticket.as_ref().map(Value::to).transpose()
    }

    /// Whether the run has been resumed since the last ticket was kept, so that work which failed or was cancelled
    /// should go on too.
    pub fn is_resumed(&self) -> bool {
        self.resumed
    }

    /// Stores all that it takes to find the work or to cancel it. Keep a ticket before the work can have started.
    pub async fn keep(&mut self, ticket: &impl Serialize) -> Result<()> {
        let ticket = Value::of(ticket)?;
        let again = self.ticket.replace(ticket.clone()).is_some();
        self.resumed = false;
        let step = StepStart::Errand { digest: Some(self.digest), ticket, again };
        self.run.record(Record::Started { call: self.frame.key().clone(), step })?;
        self.run.flush().await
    }

    /// Waits for something slow. Meanwhile the instance may leave memory; it is then loaded again within `recheck`, and
    /// the errand starts over with its ticket.
    pub async fn idle<T>(&self, recheck: Duration, slow: impl Future<Output = T>) -> T {
        let mut slow = pin!(slow);
        loop {
            let until = Timestamp::now() + recheck;
            let _waiting = self.run.wait(self.frame.key(), Awaited::Timer(until));
            tokio::select! {
                biased;
                outcome = &mut slow => return outcome,
                () = until.reached() => {}
            }
        }
    }
}

impl Context {
    /// An [effect](Self::effect) that starts work elsewhere and waits for it, such as a job on another server.
    ///
    /// After a crash, a shutdown or an unload the work goes on, and `follow` is called again with the ticket that it had
    /// [kept](Errand::keep). When nobody will wait any more, the ticket goes to the builder's canceller of that
    /// `name`: on a cancel, a timeout, a lost race, a sibling's failure, or the errand's own failure as `outcome_unknown`.
    pub async fn errand<T: Serialize + DeserializeOwned>(
        &mut self,
        name: &str,
        input: &impl Serialize,
        follow: impl AsyncFnOnce(Errand) -> Result<T>,
    ) -> Result<T> {
        self.step(Kind::Effect, name, async |cx, frame| {
            let input = Value::of(input)?;
            let digest = Id::digest(&input)?;
            let recorded = cx.replay(frame, Some(digest), || Some(input))?;
            if let Some(outcome) = recorded.outcome {
                return outcome;
            }
            let ticket = if let Some(StepStart::Errand { ticket, .. }) = recorded.step { Some(ticket) } else { None };
            let follow = async |work| {
                if let Some(outcome) = cx.intercept(&work, name, || None) {
                    return outcome;
                }
                let (run, frame, resumed) = (cx.run.clone(), frame.clone(), recorded.stale);
                Value::of(&follow(Errand { work, run, frame, digest, ticket, resumed }).await?)
            };
            // Its first ticket is the record of its start.
            cx.run_effect(frame, Effect::new(name), None, Some(crate::Timestamp::now()), follow).await
        })
        .await?
        .to()
    }

    /// How many messages from instance to instance led to this run. Send one more with a call to another runtime, for its
    /// [`Instance::with_hops`](crate::Instance::with_hops).
    #[doc(hidden)]
    pub fn hops(&self) -> u32 {
        self.run.origin.as_ref().map_or(0, |origin| origin.hops)
    }
}
