//! The work of one run, from finding its definition to knowing how it has ended.

use std::sync::Arc;

use super::Cause;
use crate::{
    Change, Code, Context, Definition, Id, Message, Result, StateTree, Status,
    actor_state::ActorState,
    child::Reply,
    command::Manner,
    context::{Assignment, dry_run},
    frame::Frame,
    journal::{Record, ledger::Ledger},
    layout::Layout,
    log::Log,
    meter::Meters,
    probation::Terms,
    run::{Execution, Observations},
    state::{UNOWNED, coalesce},
};

/// What is known of whether the instance's state fits the definition of its next run.
pub(super) enum Fit {
    Unknown,
    /// No run has touched the state since it was read, as this.
    Loaded(Box<StateTree>),
    To(Arc<Layout>),
}

pub(super) struct Work {
    pub run: Arc<Execution>,
    pub log: Arc<Log>,
    pub root: Box<ActorState>,
    pub fit: Fit,
}

/// What a run is started with.
pub(super) struct Order {
    pub message: Message,
    pub current: Result<Definition>,
    pub pinned: Option<Id>,
    pub cause: Cause,
    /// Whether the run has steps on record, which depend on the state as it is.
    pub began: bool,
    pub terms: Option<Terms>,
}

pub(super) struct Ending {
    pub status: Status,
    pub reply: Result<Message>,
    pub changes: Vec<Change>,
    pub memos: Vec<Change>,
}

impl Work {
    /// The error is an obstacle that leaves the run unfinished, such as a store that fails.
    pub async fn perform(&mut self, Order { message, current, pinned, cause, began, terms }: Order) -> Result<Ending> {
        let run = self.run.clone();
        if let Some(terms) = terms
            && let Some(error) = Box::pin(terms.meet(&self.log, run.halted())).await?
        {
            tracing::error!(run = %run.id, address = %run.address, "{}", error.message());
            return self.ending(Ok(Err(error)));
        }
        let (definition, reply) = match self.prepare(current, pinned, cause, began).await {
            Ok((definition, meters)) => {
                let flow = definition.flow_for(run.origin.as_deref());
                let mut cx = Context::new(Assignment::root(run.clone(), meters), std::mem::take(&mut self.root));
                let reply = cx.perform(&flow, message, run.halted()).await;
                self.root = cx.into_actor_state();
                (Some(definition), Ok(reply))
            }
            Err(obstacle) => (None, Err(obstacle)),
        };
        // From here on a cancel comes too late.
        let manner = run.check_halt().err().and_then(|halt| Manner::of(&halt));
        let mut ending = self.ending(reply)?;
        if manner.is_some() {
            // Also those from the run's earlier life, which its replay has not reached.
            Box::pin(run.cancel_all_errands()).await;
        }
        if manner == Some(Manner::Interrupt) {
            Box::pin(self.stop_caused_runs()).await?;
        }
        let is_stopped = matches!(manner, Some(Manner::Stop | Manner::Interrupt));
        let replays = ending.reply.as_ref().err().is_none_or(|error| error.code() != Code::Replay);
        if let Some(definition) = definition
            && (is_stopped || replays && run.may_leave_memos(ending.status != Status::Done))
        {
            Box::pin(self.leave_memos(&definition, &mut ending, is_stopped)).await?;
        }
        Ok(ending)
    }

    fn ending(&self, reply: Result<Reply>) -> Result<Ending> {
        let failed = |status, error| Ending { status, reply: Err(error), changes: Vec::new(), memos: Vec::new() };
        match (self.run.check_halt(), reply) {
            (Err(halt), _) => match halt.code() {
                Code::Cancelled => Ok(failed(Status::Cancelled, self.run.locate(halt, &Frame::root(self.run.turn_at)))),
                Code::Replay => Ok(failed(Status::Failed, halt)),
                _ => Err(halt),
            },
            (Ok(()), Err(obstacle)) => Err(obstacle),
            (Ok(()), Ok(Err(error))) => Ok(failed(Status::Failed, error)),
            (Ok(()), Ok(Ok((reply, changes)))) => {
                Ok(Ending { status: Status::Done, reply: Ok(reply), changes: coalesce(changes), memos: Vec::new() })
            }
        }
    }

    /// Finds the run's definition and the budgets that it inherits, and fits the state to the definition.
    async fn prepare(
        &mut self,
        current: Result<Definition>,
        pinned: Option<Id>,
        cause: Cause,
        began: bool,
    ) -> Result<(Definition, Meters)> {
        let (run, mut meters) = (self.run.clone(), Meters::default());
        let (shared, fit) = (&run.shared, std::mem::replace(&mut self.fit, Fit::Unknown));
        let definition = shared.definitions.pinned(&run.address, current, pinned).await?;
        definition.obstacle.clone().map_or(Ok(()), Err)?;
        if !began && !run.address.is_job() {
            self.adapt_state(definition.layout()?, fit).await?;
        }
        let Some(origin) = &run.origin else { return Ok((definition, meters)) };
        // A crash may have come between the cancel of the run that caused this one and the cancel of this one. Between
        // nodes, the cancel of this one may also have overtaken its message, or its resume.
        if cause == Cause::MaybeCancelled {
            self.log.flushed().await?;
        }
        if cause == Cause::MaybeCancelled || shared.coordinator.may_reorder() {
            run.heed_cancelled_cause().await?;
        }
        for allowance in &origin.allowances {
            meters = meters.and(shared.meters.open(*allowance, Some(&*shared.journal)).await?);
        }
        Ok((definition, meters))
    }

    async fn adapt_state(&mut self, layout: &Arc<Layout>, fit: Fit) -> Result<()> {
        let state = match fit {
            Fit::To(known) if Arc::ptr_eq(&known, layout) => None,
            Fit::Loaded(state) => Some(*state),
            _ => Some(Box::pin(self.ledger()).await?.state),
        };
        if let Some(state) = state
            && let changes = layout.adapt(&state)?
            && !changes.is_empty()
        {
            // A halted run may write nothing, so the next one does this.
            let Ok(log) = self.run.log() else { return Ok(()) };
            let adapted = state.with(&changes)?;
            let unowned = layout.unowned(&adapted).join(", ");
            if !unowned.is_empty() && changes.iter().any(|change| *change.field == *UNOWNED) {
                let advice = "It is kept, and `was` lets a flow take it over";
                tracing::warn!(address = %self.run.address, "no flow owns this state any more: {unowned}. {advice}");
            }
            log.append(self.run.id, Record::Edited { changes, before: None });
            *self.root = ActorState::new(adapted);
        }
        self.fit = Fit::To(layout.clone());
        Ok(())
    }

    async fn ledger(&self) -> Result<Ledger> {
        self.log.flushed().await?;
        self.run.shared.journal.ledger(&self.run.address).await
    }

    /// Nobody waits for an interrupt as for a cancel. So this comes before the run's end, and a crash repeats it.
    async fn stop_caused_runs(&self) -> Result<()> {
        self.log.flushed().await?;
        let (shared, journal) = (&self.run.shared, &*self.run.shared.journal);
        shared.coordinator.cancel(journal, journal.caused_by(self.run.id).await?, Manner::Stop).await
    }

    /// The memos come from a dry run, because the live one may have been cancelled before its replay had got anywhere,
    /// and does not enter the calls whose failure is on record.
    async fn leave_memos(&mut self, definition: &Definition, ending: &mut Ending, is_stopped: bool) -> Result<()> {
        let (run, Ledger { state, open, .. }) = (&self.run, self.ledger().await?);
        let Some(open) = open.into_iter().find(|open| open.id == run.id) else { return Ok(()) };
        let (recording, wanted) = (open.recording.clone(), Observations::of_memos());
        let (reply, mut seen) = dry_run(&run.shared, &run.address, definition, open, state, wanted).await;
        if reply.is_ok() {
            // The stop came after the last step, but before anyone had the reply.
            seen.memos.reopen_last_call();
        }
        ending.memos = seen.memos.left_by(run, &recording, ending.status != Status::Done, is_stopped)?;
        ending.memos.iter().for_each(|memo| self.root.apply(memo.clone()));
        Ok(())
    }
}
