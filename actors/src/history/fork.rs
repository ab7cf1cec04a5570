//! Branching a run into a new instance.

use std::{collections::HashSet, sync::Arc};

use super::{Past, current::check_same_steps};
use crate::{
    Address, Code, Error, ForkPoint, Id, Message, Result, Run, SpanKind, Trace, Usage, Value,
    command::{Appendix, Command, Receipt},
    event::ANNOUNCEMENT,
    frame::{effect_name, parting, with_enclosing_steps, within},
    journal::{Amendment, Entry, Record, RunRow, StepStart, WhenBusy, ledger::Ledger},
    limits::check_size,
    run::{ASKED_ONCE, Inputs},
    shared::Shared,
};

/// Where a run is to branch, and how.
#[derive(Clone, Debug)]
pub struct Fork {
    call: String,
    reply: Option<Value>,
    id: Option<String>,
    current: bool,
}

impl Fork {
    /// Branches at the step whose [`Span::call`](field@crate::Span::call) this is, and takes that step afresh.
    pub fn at(call: impl Into<String>) -> Self {
        Self { call: call.into(), reply: None, id: None, current: false }
    }

    /// Gives the step this reply instead of taking it.
    pub fn reply(self, reply: impl Into<Value>) -> Self {
        Self { reply: Some(reply.into()), ..self }
    }

    /// Goes on under the flow's present definition. The fork fails as `replay` unless that takes the steps which it keeps.
    pub fn current(self) -> Self {
        Self { current: true, ..self }
    }

    /// The new instance's id. By default it is the old one's with a suffix.
    pub fn id(self, id: impl Into<String>) -> Self {
        Self { id: Some(id.into()), ..self }
    }
}

impl Run {
    /// Starts a new instance that has this one's state from before the run, and this run's steps up to the fork. From
    /// there the new run goes its own way; this one is not touched.
    pub async fn fork(&self, Fork { call, reply, id, current }: Fork) -> Result<Run> {
        let (shared, past) = (self.shared(), self.past().await?);
        let current = current.then(|| shared.definitions.current(self.address())).transpose()?;
        let (mut state, mut run, row) = (past.state_before.clone(), past.run.clone(), past.row.clone());
        let (difference, seen) = past.observe(shared, Inputs::All).await;
        let trace = Trace::assemble(past, seen.spans.clone(), difference);
        if let Some(current) = &current {
            (state, run.definition) = (state.clone().with(&current.layout()?.adapt(&state)?)?, current.hash());
        }
        let unknown =
            || Error::new(Code::NotFound, format_args!("run {} has no call `{call}`; its trace lists them", self.id()));
        let place = trace.spans.iter().position(|span| *span.call == call).ok_or_else(unknown)?;

        // What came before the fork is kept, and so is what ran beside it.
        let (before, after) = trace.spans.split_at(place);
        let ran_beside = |key: &str| parting(key, &call).is_some_and(|scope| seen.fan_outs.contains(scope));
        let kept = before.iter().chain(after.iter().filter(|span| ran_beside(&span.call)));
        let kept: HashSet<&str> = kept.flat_map(|span| with_enclosing_steps(&span.call)).collect();
        // A trace leaves announcements out. Those are kept that were made before the step was taken.
        let steps = &run.recording.steps;
        let taken_in = steps.iter().filter(|(key, _)| within(key, &call)).filter_map(|(_, step)| step.ended_in).min();
        let is_earlier = |key: &str, ended_in: Option<u64>| {
            effect_name(key) == Some(ANNOUNCEMENT)
                && ended_in < taken_in
                && key.rsplit_once('/').is_none_or(|(outer, _)| kept.contains(outer) || within(&call, outer))
        };
        let keeps = |key: &str| {
            // A verdict goes with the scope that it is about.
            let verdict = key.rsplit_once("/.").filter(|(_, name)| [crate::frame::STOPPED, ASKED_ONCE].contains(name));
            let subject = verdict.map_or(key, |(scope, _)| scope);
            kept.contains(subject) && !within(&call, subject)
        };

        let from = Some(Box::new(ForkPoint { run: self.id(), at: call.clone(), given: reply.is_some() }));
        let was_spoken =
            matches!(steps.get(&*call).and_then(|it| it.step.as_ref()), Some(StepStart::Effect { spoken: true, .. }));
        let (new_run, seed, began) = (Id::fresh(), run.seed(), run.turn_at);
        let origin = run.origin.map(|origin| Arc::new(origin.forked(new_run)));
        let mut records = vec![
            Record::Seeded { state },
            Record::Accepted {
                message: run.message,
                definition: run.definition,
                origin,
                behaviour: run.behaviour,
                when_busy: WhenBusy::Queue,
                trace: None,
                user: run.user,
            },
            Record::Pinned { definition: run.definition, behaviour: run.behaviour },
        ];
        let mut inherited = Vec::from_iter(
            run.recording.steps.into_iter().filter(|(key, step)| keeps(key) || is_earlier(key, step.ended_in)),
        );
        inherited.sort_by_key(|(_, recorded)| recorded.ended_in.unwrap_or(u64::MAX));
        let ended = inherited.iter().filter_map(|(key, recorded)| Some((key.clone(), recorded.end()?))).collect();
        for (key, recorded) in inherited {
            // The digests go, because an input may hold the instance's address. The fork has paid for none of it.
            if let Some(StepStart::Effect { once, spoken, .. }) = recorded.step
                && (once || spoken && recorded.outcome.is_some())
            {
                records.push(Record::Started {
                    call: key.clone(),
                    step: StepStart::Effect { digest: None, once, model: false, spoken },
                });
            }
            records.extend(recorded.outcome.map(|outcome| match outcome {
                Ok(result) => Record::Completed { call: key, result, usage: Usage::default() },
                Err(error) => Record::Failed { call: key, error, usage: Usage::default() },
            }));
        }
        records.push(Record::Forked { seed, began, ended, from });
        if current.is_some() {
            let forked = as_past(row.clone(), &records)?;
            check_same_steps(&seen, &forked.dry_run(shared, Inputs::All).await?.1, &forked.run.recording)?;
        }
        if let Some(mut result) = reply {
            check_size("the reply", &result, shared.limits.message_bytes)?;
            if trace.spans[place].kind == SpanKind::Call {
                result = Message::try_from(result)?.into();
            }
            records.push(Record::Completed { call: call.as_str().into(), result, usage: Usage::default() });
            check_reply(shared, as_past(row, &records)?, &call).await?;
            if was_spoken {
                let step = StepStart::Effect { digest: None, once: false, model: false, spoken: true };
                records.insert(records.len() - 1, Record::Started { call: call.as_str().into(), step });
            }
        }

        let old = self.address();
        let id = id.unwrap_or_else(|| format!("{}-{}", old.id(), &new_run.to_string()[24..]));
        let address = Address::within(old.tenant(), old.flow(), &id)?;
        // Erasing the user must find the fork.
        let owner = shared.journal.card(old).await?.and_then(|card| card.owner);
        let amendment = owner.is_some().then(|| Amendment { owner, ..Amendment::default() });
        let source = current.and_then(|current| current.source);
        let appendix = Appendix { after: 0, run: new_run, records, source, amendment };
        // Between nodes the command may come twice, and only the second receipt arrive.
        if let Receipt::Skipped = shared.coordinator.request(&address, Command::Append(appendix)).await?
            && shared.journal.run(new_run).await?.is_none()
        {
            return Err(Error::new(Code::Conflict, format_args!("{address} exists already")));
        }
        self.kernel.run(new_run).await
    }
}

/// The fork's run as it would begin, at the address of the original.
fn as_past(row: RunRow, records: &[Record]) -> Result<Past> {
    let entry = |(seq, record): (u64, &Record)| Entry {
        seq,
        at: row.info.accepted_at,
        run: row.info.id,
        record: record.clone(),
    };
    let mut ledger = Ledger::fold(None, (1..).zip(records).map(entry).collect())?;
    let run = ledger.open.pop_front().ok_or_else(|| Error::failed("the fork has no run"))?;
    Ok(Past { row, run, state_before: ledger.state, changes: Vec::new() })
}

/// Makes a dry run of the fork, so that a reply which its step cannot take is refused before an instance is made.
async fn check_reply(shared: &Arc<Shared>, fork: Past, call: &str) -> Result<()> {
    let (reply, seen) = fork.dry_run(shared, Inputs::All).await?;
    let errors = seen.spans.into_iter().filter_map(|span| span.error).chain(reply.err());
    match errors.into_iter().find(|error| error.call() == Some(call)) {
        Some(misfit) => {
            Err(Error::new(Code::InvalidInput, format_args!("`{call}` cannot take this reply: {}", misfit.message())))
        }
        None => Ok(()),
    }
}
