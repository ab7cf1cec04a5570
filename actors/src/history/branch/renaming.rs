//! The ids and addresses that a tenant's things have in its branch. A run's id is unique in the whole store.

use std::{collections::HashMap, sync::Arc};

use crate::{
    Address, Error, Id, Question, Result, Value,
    budget::Allowance,
    frame,
    journal::{
        Entry, Letter, Provenance, Record, RunRow, StepStart,
        recording::{STEERING, Steering},
    },
    post::delayed::Contents,
    runs::run_id,
};

pub(super) struct Renaming<'a> {
    pub tenant: &'a str,
    salt: Id,
    /// The runs that unfinished runs have caused. Their senders must find them by the ids that their steps give.
    caused: HashMap<Id, Sending>,
}

struct Sending {
    sender: Id,
    call: Arc<str>,
    attempt: u64,
    to: Address,
}

impl<'a> Renaming<'a> {
    /// `entries` are those of the unfinished runs.
    pub fn new<'e>(tenant: &'a str, entries: impl Iterator<Item = (&'e Address, &'e Entry)>) -> Self {
        let mut caused = HashMap::new();
        for (address, Entry { run: sender, record, .. }) in entries {
            let Record::Started { call, step: StepStart::Send { to, attempt, .. } } = record else { continue };
            for to in to.iter().filter_map(|to| address.resolve(to).ok()) {
                let id = run_id(*sender, call, *attempt, &to);
                caused.insert(id, Sending { sender: *sender, call: call.clone(), attempt: *attempt, to });
            }
        }
        Self { tenant, salt: Id::fresh(), caused }
    }

    pub fn address(&self, old: &Address) -> Result<Address> {
        Address::within(self.tenant, old.flow(), old.id())
    }

    pub fn run(&self, old: Id) -> Id {
        match self.caused.get(&old) {
            Some(Sending { sender, call, attempt, to }) => run_id(self.run(*sender), call, *attempt, to),
            None => Id::derive(&[self.salt.as_bytes(), old.as_bytes()]),
        }
    }

    /// `None` for a record whose whole effect is in the state already.
    pub fn record(&self, mut record: Record) -> Result<Option<Record>> {
        match &mut record {
            Record::Seeded { .. } | Record::Edited { .. } => return Ok(None),
            // The run has been resumed since.
            Record::Finished { memos, .. } => memos.clear(),
            Record::Accepted { origin: Some(origin), .. } | Record::Resumed { origin: Some(origin) } => {
                *origin = Arc::new(self.origin(origin));
            }
            // An input may hold the run's id.
            Record::Started {
                step:
                    StepStart::Effect { digest, .. } | StepStart::Send { digest, .. } | StepStart::Errand { digest, .. },
                ..
            } => *digest = None,
            Record::Completed { call, result, .. } if frame::effect_name(call) == Some(STEERING) => {
                let taken = result.to::<Vec<Steering>>()?.into_iter().map(|(run, message)| (self.run(run), message));
                *result = Value::of(&Vec::from_iter(taken))?;
            }
            _ => {}
        }
        Ok(Some(record))
    }

    /// Budgets count afresh, so that the branch spends nothing of the original's.
    fn origin(&self, old: &Provenance) -> Provenance {
        let allowances = old.allowances.iter().map(|it| Allowance { meter: self.run(it.meter), ..*it }).collect();
        Provenance { run: self.run(old.run), root: self.run(old.root), allowances, ..old.clone() }
    }

    pub fn row(&self, mut row: RunRow) -> Result<RunRow> {
        (row.parent, row.root) = (row.parent.map(|id| self.run(id)), row.root.map(|id| self.run(id)));
        (row.info.id, row.info.address) = (self.run(row.info.id), self.address(&row.info.address)?);
        for question in &mut row.info.questions {
            let asker = Question::run_of(&question.id)?;
            question.id = question.id.replacen(&asker.to_string(), &self.run(asker).to_string(), 1).into();
        }
        Ok(row)
    }

    pub fn delayed(&self, Letter { envelope, body }: Letter) -> Result<Letter> {
        let damaged = || Error::failed("a delayed message's address is damaged");
        let (from, to) = envelope.sender.zip(envelope.receiver).ok_or_else(damaged)?;
        let (from, to) = (self.address(&from)?, self.address(&to)?);
        body.to::<Contents>()?.letter(self.run(envelope.id), &from, to, envelope.due, envelope.seq)
    }
}
