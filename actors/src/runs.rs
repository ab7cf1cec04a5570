//! Questions about stored runs that the journal alone can answer: their entries, what they caused, who waits for them.

use std::{collections::HashMap, sync::Arc};

use crate::{
    Address, Code, Error, Id, Message, Result, RunFilter, Status, Timestamp, frame,
    journal::{
        Entry, Journal, Record, RunRow, Snapshot, StepStart, Stored,
        ledger::Ledger,
        recording::{OnceEffects, Recording},
    },
};

/// How many entries or rows are read at a time.
pub(crate) const PAGE: usize = 512;

/// The id of the run that a step's message starts. The same step gives the same id, so a message is delivered once.
pub(crate) fn run_id(sender: Id, call: &str, attempt: u64, to: &Address) -> Id {
    Id::derive(&[sender.as_bytes(), call.as_bytes(), &attempt.to_le_bytes(), to.as_str().as_bytes()])
}

impl dyn Journal {
    pub(crate) async fn row(&self, id: Id) -> Result<RunRow> {
        self.run(id).await?.ok_or_else(|| Error::new(Code::NotFound, format_args!("there is no run {id}")))
    }

    /// The run's message, and the definition that accepted it.
    pub(crate) async fn opening(&self, RunRow { info, first, .. }: &RunRow) -> Result<(Message, Option<Id>)> {
        let entry = self.entries(&info.address, first.saturating_sub(1), 1).await?.pop();
        match entry.filter(|entry| entry.run == info.id).map(|entry| entry.record) {
            Some(Record::Accepted { message, definition, .. }) => Ok((message, definition)),
            _ => Err(Error::new(Code::NotFound, format_args!("run {} was erased", info.id))),
        }
    }

    pub(crate) async fn each_row(&self, mut filter: RunFilter, mut visit: impl FnMut(&RunRow)) -> Result<()> {
        filter.limit = PAGE;
        loop {
            let page = self.runs(&filter).await?;
            page.iter().for_each(&mut visit);
            match page.last() {
                Some(last) if page.len() == PAGE => filter.after = Some(last.info.position),
                _ => return Ok(()),
            }
        }
    }

    pub(crate) async fn ledger(&self, address: &Address) -> Result<Ledger> {
        let stored = self.load(address).await?;
        Ledger::fold(stored.snapshot, stored.entries)
    }

    /// A ledger for reading all that is left of an instance's journal.
    pub(crate) async fn ledger_at_start(&self, address: &Address) -> Result<Ledger> {
        Ok(Ledger::at_start(self.load(address).await?.snapshot.as_ref()))
    }

    /// The instance with all entries of a run that may have ended. If those reach back further than the snapshot says,
    /// also gives the snapshot to store when the run is resumed.
    pub(crate) async fn load_with(&self, address: &Address, run: Id) -> Result<(Stored, Option<Snapshot>)> {
        let (mut stored, row) = (self.load(address).await?, self.run(run).await?);
        let first = row.filter(|row| row.info.status != Status::Done).map_or(u64::MAX, |row| row.first.max(1));
        let Some(snapshot) = stored.snapshot.as_mut().filter(|snapshot| first < snapshot.from) else {
            return Ok((stored, None));
        };
        let earlier = self.entries(address, first - 1, (snapshot.from - first) as usize).await?;
        snapshot.from = first;
        stored.entries.splice(..0, earlier);
        let snapshot = stored.snapshot.clone();
        Ok((stored, snapshot))
    }

    async fn entries_of(&self, row: &RunRow) -> Result<Vec<Entry>> {
        let (mut entries, mut after) = (Vec::new(), row.first.saturating_sub(1));
        let last = if row.info.status.has_ended() { row.last } else { u64::MAX };
        while after < last {
            let limit = usize::try_from(last - after).map_or(PAGE, |left| left.min(PAGE));
            let page = self.entries(&row.info.address, after, limit).await?;
            after = page.last().map_or(last, |entry| entry.seq);
            entries.extend(page.into_iter().filter(|entry| entry.run == row.info.id));
        }
        Ok(entries)
    }

    /// The runs that a run's own messages have started, or would have.
    pub(crate) async fn caused_by(&self, id: Id) -> Result<Vec<(Address, Id)>> {
        let Some(row) = self.run(id).await? else { return Ok(Vec::new()) };
        self.caused_by_row(&row).await
    }

    pub(crate) async fn caused_by_row(&self, row: &RunRow) -> Result<Vec<(Address, Id)>> {
        Ok(self.sendings(row).await?.into_iter().map(|(_, to, run)| (to, run)).collect())
    }

    /// The same, each with the step that sent its message.
    pub(crate) async fn sendings(&self, row: &RunRow) -> Result<Vec<(Arc<str>, Address, Id)>> {
        let (id, mut caused) = (row.info.id, Vec::new());
        if !row.sent {
            return Ok(caused);
        }
        for entry in self.entries_of(row).await? {
            let Record::Started { call, step: StepStart::Send { to, attempt, .. } } = entry.record else { continue };
            let receivers = to.iter().filter_map(|to| row.info.address.resolve(to).ok());
            caused.extend(receivers.map(|to| (call.clone(), to.clone(), run_id(id, &call, attempt, &to))));
        }
        Ok(caused)
    }

    /// Whom the run's messages went to, of those whose step has not completed. One that failed may be resumed.
    pub(crate) async fn unsettled_receivers(&self, row: &RunRow) -> Result<Vec<Address>> {
        let mut open = HashMap::new();
        for entry in self.entries_of(row).await? {
            match entry.record {
                Record::Started { call, step: StepStart::Send { to, .. } } => drop(open.insert(call, to)),
                Record::Completed { call, .. } => drop(open.remove(&call)),
                _ => {}
            }
        }
        open.values().flatten().map(|to| row.info.address.resolve(to)).collect()
    }

    /// The `once` effects of the runs, and of all that they caused.
    pub(crate) async fn once_effects(&self, mut runs: Vec<Id>) -> Result<OnceEffects> {
        let mut found = OnceEffects::None;
        while let Some(id) = runs.pop() {
            let Some(row) = self.run(id).await? else { continue };
            let mut recording = Recording::default();
            self.entries_of(&row).await?.iter().for_each(|entry| recording.tally(&entry.record));
            found = recording.once.values().copied().fold(found, Ord::max);
            if row.info.error.is_some_and(|error| error.code() == Code::OutcomeUnknown) {
                found = found.max(OnceEffects::Ended);
            }
            runs.extend(self.caused_by(id).await?.into_iter().map(|(_, caused)| caused));
        }
        Ok(found)
    }

    /// The row of the run that put a question, and then that of each run which waits for the one before.
    pub(crate) async fn held_up_by(&self, question: &str, row: RunRow) -> Result<Vec<RunRow>> {
        // A run that was resumed alone still names its asker, which has gone its own way.
        let is_held_up = |RunRow { info, .. }: &RunRow, asked: &RunRow| match info.status {
            Status::Waiting => info.lists(question) || (info.more_questions && !asked.was_resumed_alone()),
            status => !status.has_ended(),
        };
        let mut rows = vec![row];
        while let Some(asked) = rows.last()
            && let Some(asker) = asked.parent.filter(|_| asked.asker.is_some())
            && let Some(asker) = self.run(asker).await?.filter(|asker| is_held_up(asker, asked))
        {
            rows.push(asker);
        }
        Ok(rows)
    }

    /// Whether a timeout around the asker's ask has passed, whether or not the asker has noticed.
    pub(crate) async fn has_timed_out(&self, asker: &RunRow, asked: &RunRow) -> Result<bool> {
        let (id, ledger) = (asker.info.id, self.ledger(&asker.info.address).await?);
        let Some(recording) = ledger.open.iter().find(|run| run.id == id).map(|run| &run.recording) else {
            return Ok(false);
        };
        let mut asks = recording.asks.iter();
        let ask = asks.find(|(call, (_, attempt))| run_id(id, call, *attempt, &asked.info.address) == asked.info.id);
        let Some((ask, _)) = ask else { return Ok(false) };
        Ok(recording.steps.iter().any(|(scope, recorded)| match recorded.step {
            Some(StepStart::Deadline { until }) if recorded.outcome.is_none() => {
                until <= Timestamp::now() && frame::within(ask, scope)
            }
            _ => false,
        }))
    }
}
