//! Moving a run to the definition of today.

use std::collections::HashMap;

use super::Past;
use crate::{
    Code, Error, Result, Run, SpanKind, Status, Timestamp,
    command::{Appendix, Command, Receipt},
    journal::{Entry, Record, Wake, ledger::Ledger, recording::Recording},
    run::{Inputs, Observations},
};

impl Run {
    /// Like [`resume`](Self::resume), but the run goes on under the flow's present definition. Fails as `replay`, and
    /// names the first difference, unless that takes the same steps as are on record. A run that is at work cannot move.
    pub async fn resume_current(&self) -> Result<()> {
        let (shared, id, address) = (self.shared(), self.id(), self.address());
        let ((stored, _), row) = (shared.journal.load_with(address, id).await?, shared.journal.row(id).await?);
        let mut ledger = Ledger::fold(stored.snapshot, stored.entries)?;
        let (after, current) = (ledger.last_seq, shared.definitions.current(address)?);
        let mut records = Vec::new();
        if ledger.open.is_empty() && ledger.check_resumable(id).is_ok() {
            records.push(Record::Resumed { origin: None });
            ledger.apply(Entry { seq: after + 1, at: Timestamp::now(), run: id, record: records[0].clone() })?;
        }
        // A queued run takes today's definition anyway, and one that cannot be resumed is refused there.
        let Some(run) = ledger.open.pop_front().filter(|run| run.id == id && run.definition != current.hash()) else {
            return self.resume().await;
        };
        let at_work =
            || Error::new(Code::Conflict, format_args!("run {id} is at work: move it once it waits, or stop it first"));
        if row.info.status == Status::Running && row.wake == Wake::Now {
            return Err(at_work());
        }

        let (changes, behaviour) = (current.layout()?.adapt(&ledger.state)?, run.behaviour);
        let own = Past { row, run, state_before: ledger.state, changes: Vec::new() };
        let mut moved = Past { state_before: own.state_before.clone().with(&changes)?, ..own.clone() };
        moved.run.definition = current.hash();
        let (before, now) = (own.dry_run(shared, Inputs::All).await?.1, moved.dry_run(shared, Inputs::All).await?.1);
        check_same_steps(&before, &now, &own.run.recording)?;

        records.extend((!changes.is_empty()).then_some(Record::Edited { changes, before: None }));
        records.push(Record::Pinned { definition: current.hash(), behaviour });
        let appendix = Appendix { amendment: None, after, run: id, records, source: current.source };
        match shared.coordinator.request(address, Command::Append(appendix)).await? {
            Receipt::Skipped => Err(at_work()),
            _ => Ok(()),
        }
    }
}

/// Fails unless the second dry run takes each recorded effect of the first, and with the same input.
pub(super) fn check_same_steps(before: &Observations, now: &Observations, recording: &Recording) -> Result<()> {
    let inputs: HashMap<_, _> = now.spans.iter().map(|span| (&span.call, &span.input)).collect();
    for span in
        before.spans.iter().filter(|span| span.kind == SpanKind::Effect && recording.steps.contains_key(&span.call))
    {
        let how = match inputs.get(&span.call) {
            Some(input) if **input == span.input => continue,
            Some(_) => "now has another input",
            None => "is no longer taken",
        };
        let difference = format_args!("under the present definition, step `{}` {how}", span.call);
        return Err(Error::new(Code::Replay, difference).at(&span.path, &span.call));
    }
    Ok(())
}
