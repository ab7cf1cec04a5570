//! Looking back: traces, replays and forks. All three run the flow again from its recorded steps, so that prompts,
//! messages between flows and states never need to be stored.

mod branch;
mod current;
mod fork;
mod rewind;
mod trace;

use std::sync::Arc;

use futures_util::{Stream, TryFutureExt, stream};
use tokio::sync::oneshot;

use crate::{
    Change, Code, Error, Instance, Message, Result, Run, StateTree, Status,
    child::Reply,
    context::dry_run,
    journal::{
        BEHAVIOUR, Entry, Record, RunRow,
        ledger::{Ledger, OpenRun},
    },
    probation::SET_ASIDE,
    run::{Inputs, Observations},
    runs::PAGE,
    shared::Shared,
    state::coalesce,
};
pub use fork::Fork;
pub use trace::{Span, SpanKind, Trace, TracePage};

/// A run, with all that is needed to run it again.
#[derive(Clone)]
struct Past {
    row: RunRow,
    run: OpenRun,
    state_before: StateTree,
    changes: Vec<Change>,
}

/// Reads an instance's journal once, stopping at the end of each run.
struct Reader {
    instance: Instance,
    ledger: Ledger,
    page: std::vec::IntoIter<Entry>,
}

impl Reader {
    fn new(instance: Instance, ledger: Ledger) -> Self {
        Self { instance, ledger, page: Vec::new().into_iter() }
    }

    /// The next run that ended and that `wanted` picks; after the last of those, the unfinished ones.
    async fn next(&mut self, wanted: impl Fn(&OpenRun) -> bool) -> Result<Option<Past>> {
        let shared = self.instance.shared();
        loop {
            if self.page.len() == 0 {
                self.page =
                    shared.journal.entries(self.instance.address()?, self.ledger.last_seq, PAGE).await?.into_iter();
            }
            let Some(entry) = self.page.next() else { break };
            let mut past = None;
            if let Record::Finished { .. } | Record::Withdrawn | Record::Joined { .. } = &entry.record
                && self.ledger.is_new(&entry)
                && let Some(run) = self.ledger.open.iter().find(|run| run.id == entry.run && wanted(run))
            {
                // An end that was resumed from is not the run's last word.
                let row = Some(shared.journal.row(run.id).await?)
                    .filter(|row| row.last == entry.seq && row.info.status.has_ended());
                let changes =
                    if let Record::Finished { changes, .. } = &entry.record { changes.clone() } else { Vec::new() };
                past = row.map(|row| Past { row, run: run.clone(), state_before: self.ledger.state.clone(), changes });
            }
            self.ledger.apply(entry)?;
            if past.is_some() {
                return Ok(past);
            }
        }
        let Some(run) = std::iter::from_fn(|| self.ledger.open.pop_front()).find(wanted) else { return Ok(None) };
        Ok(Some(Past {
            row: shared.journal.row(run.id).await?,
            run,
            state_before: self.ledger.state.clone(),
            changes: Vec::new(),
        }))
    }
}

impl Past {
    /// Runs the flow with nothing but the recording, and notes each step that it takes.
    async fn dry_run(&self, shared: &Arc<Shared>, inputs: Inputs) -> Result<(Reply, Observations)> {
        if self.row.info.error.as_ref().is_some_and(|error| error.reason() == Some(SET_ASIDE)) {
            return Err(Error::new(Code::Replay, "the run is set aside, so its flow is not run again"));
        }
        let address = self.row.info.address.clone();
        let definition =
            shared.definitions.pinned(&address, shared.definitions.current(&address), self.run.definition).await?;
        let (run, state, for_thread) = (self.run.clone(), self.state_before.clone(), shared.clone());
        let (done, outcome) = oneshot::channel();
        shared.threads.spawn(async move || {
            let _ =
                done.send(dry_run(&for_thread, &address, &definition, run, state, Observations::with(inputs)).await);
        });
        outcome.await.map_err(|_| crate::command::stopped())
    }

    async fn trace(self, shared: &Arc<Shared>, inputs: Inputs) -> Trace {
        let (difference, seen) = self.observe(shared, inputs).await;
        Trace::assemble(self, seen.spans, difference)
    }

    async fn observe(&self, shared: &Arc<Shared>, inputs: Inputs) -> (Option<Error>, Observations) {
        let has_run = matches!(self.row.info.status, Status::Done | Status::Failed) && self.row.info.joined.is_none();
        if !self.run.began && !has_run {
            return Default::default();
        }
        match self.dry_run(shared, inputs).await {
            Ok((reply, seen)) => (self.difference(reply), seen),
            Err(obstacle) => (Some(obstacle), Observations::default()),
        }
    }

    /// The first way in which a dry run's end is not the run's.
    fn difference(&self, outcome: Reply) -> Option<Error> {
        let info = &self.row.info;
        let differs = |how: std::fmt::Arguments<'_>| Some(Error::new(Code::Replay, how));
        let show = |reply: &Option<Message>| reply.as_ref().map_or_else(|| "nothing".to_owned(), Message::to_string);
        // Errors and histories hold flowact's own words, which another release may have put differently.
        let same_words = self.run.behaviour == BEHAVIOUR;
        let is_recorded = |error: &Error| match &info.error {
            Some(recorded) if !same_words => (recorded.code(), recorded.call()) == (error.code(), error.call()),
            recorded => recorded.as_ref() == Some(error),
        };
        match (outcome, info.status) {
            (Ok((reply, _)), Status::Done | Status::Failed) if Some(&reply) != info.output.as_ref() => {
                differs(format_args!("the reply is now {reply}, and was {}", show(&info.output)))
            }
            (Ok((_, changes)), Status::Done) if same_words => {
                let changes = coalesce(changes);
                let odd = changes.iter().find(|it| !self.changes.contains(it));
                let odd = odd.or_else(|| self.changes.iter().find(|it| !changes.contains(it)))?;
                differs(format_args!(
                    "state field `{}` of {}/{} now ends up otherwise",
                    odd.field, info.address, odd.child
                ))
            }
            (Err(error), Status::Done) => Some(error),
            (Err(error), Status::Failed) if !is_recorded(&error) => Some(error),
            // An unfinished run's recording just ends.
            _ => None,
        }
    }
}

impl Run {
    /// The run's calls and effects, with the message, reply, time and cost of each. Runs no effect.
    pub async fn trace(&self) -> Result<Trace> {
        Ok(self.past().await?.trace(self.shared(), Inputs::All).await)
    }

    /// A part of the [trace](Self::trace), in bounded memory however long the run's prompts have grown.
    pub async fn trace_page(&self, TracePage { after, limit, inputs }: TracePage) -> Result<Trace> {
        let (shared, past, none) = (self.shared(), self.past().await?, || Inputs::Of(Default::default()));
        let inputs = match inputs {
            false => none(),
            true if after == 0 && limit == usize::MAX => Inputs::First,
            // Which steps are on the page shows only once all are in order.
            true => {
                let spans = past.clone().trace(shared, none()).await.spans;
                Inputs::Of(spans.into_iter().skip(after).take(limit).map(|span| span.call).collect())
            }
        };
        let mut trace = past.trace(shared, inputs).await;
        trace.next = after.checked_add(limit).filter(|next| *next < trace.spans.len());
        trace.spans = trace.spans.into_iter().skip(after).take(limit).collect();
        Ok(trace)
    }

    /// Runs the flow again from the recorded effects alone. The error is the first difference from what was recorded.
    pub async fn replay(&self) -> Result<()> {
        self.trace_page(TracePage { inputs: false, ..TracePage::default() }).await?.difference.map_or(Ok(()), Err)
    }

    /// Like [`replay`](Self::replay), but under the flow's present definition and not the one that the run began with.
    pub async fn replay_current(&self) -> Result<()> {
        let mut past = self.past().await?;
        let (own, recorded) = (past.observe(self.shared(), Inputs::All).await.1, past.run.recording.clone());
        past.run.definition = None;
        let (difference, now) = past.observe(self.shared(), Inputs::All).await;
        difference.map_or_else(|| current::check_same_steps(&own, &now, &recorded), Err)
    }

    async fn past(&self) -> Result<Past> {
        let shared = self.shared();
        let (row, stored) = (shared.journal.row(self.id()).await?, shared.journal.load(self.address()).await?);
        // The snapshot saves reading from the start, if it is older than the run.
        let ledger = match stored.snapshot {
            Some(snapshot) if snapshot.through < row.first => {
                let folded = stored.entries.into_iter().take_while(|entry| entry.seq < row.first).collect();
                Ledger::fold(Some(snapshot), folded)?
            }
            latest => Ledger::at_start(latest.as_ref()),
        };
        let past = Reader::new(self.kernel.at(self.address().clone()), ledger).next(|run| run.id == self.id()).await?;
        past.ok_or_else(|| Error::new(Code::NotFound, format_args!("run {} was erased", self.id())))
    }
}

impl Instance {
    /// The traces of all the instance's runs, oldest first, for the cost of reading its journal once.
    pub fn traces(&self) -> impl Stream<Item = Result<Trace>> + Send + use<> {
        let instance = self.clone();
        let start = async move {
            let ledger = instance.shared().journal.ledger_at_start(instance.address()?).await?;
            Ok::<_, Error>(stream::try_unfold(Reader::new(instance, ledger), async |mut reader| {
                let Some(past) = reader.next(|_| true).await? else { return Ok(None) };
                Ok(Some((past.trace(reader.instance.shared(), Inputs::All).await, reader)))
            }))
        };
        start.try_flatten_stream()
    }
}
