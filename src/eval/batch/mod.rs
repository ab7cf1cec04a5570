//! A run for each row of a file.

mod lanes;

use std::{collections::HashSet, num::NonZeroUsize};

use futures_util::{StreamExt, stream::FuturesUnordered};

use super::{
    Progress, Rows,
    job::{Job, Outcome, earlier_run, id_within},
    rows::{Columns, Row},
};
use crate::{Address, Code, Error, Id, Message, Result, RunInfo, Runtime, Value};
use lanes::Lanes;

/// What [`Runtime::batch`] is to do. Change the fields of [`Batch::new`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Batch {
    /// A flow's name, or a flow file's path.
    pub flow: String,
    /// Fields that the flow's input lacks are left out.
    pub rows: Rows,
    /// Under the same name, finished rows are read from the store and the others go on. By default, a new one.
    pub name: Option<String>,
    /// The tenant of the instances.
    pub tenant: String,
    /// Rows that share a value of this field go to the instance with that id, in order. Otherwise each has its own.
    pub id_field: Option<String>,
    /// How many rows run at once; 8 by default.
    pub concurrency: NonZeroUsize,
    /// Whether the rows that failed under this name go on, from the call that failed.
    pub retry_failed: bool,
}

/// How a row of a batch has ended.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BatchRow {
    /// Counts from 1, without the header and blank lines.
    pub row: u64,
    /// Where it begins in its file.
    pub line: u64,
    /// Its instance, unless the row names none.
    pub address: Option<Address>,
    /// Its run, which may have failed or may wait, or why none began.
    pub run: Result<RunInfo>,
    /// Whether it was only read from the store.
    pub stored: bool,
}

impl Batch {
    /// A run of the flow for each row, in a new instance.
    pub fn new(flow: impl Into<String>, rows: Rows) -> Self {
        let (name, tenant, id_field, retry_failed) = Default::default();
        Self { flow: flow.into(), rows, name, tenant, id_field, concurrency: CONCURRENCY, retry_failed }
    }
}

pub(super) const CONCURRENCY: NonZeroUsize = NonZeroUsize::MIN.saturating_add(7);

impl Runtime {
    /// Runs a flow for each row, and tells `hear` of each as it ends. A row's failure stops no other.
    ///
    /// Before anything is spent, it fails as `invalid_input` if the rows cannot be read to their end, or are not those
    /// that ran under this name, and as `not_found` or `invalid_flow` for the flow. Later it fails only as `store`.
    pub async fn batch(&self, batch: &Batch, hear: impl FnMut(Progress<BatchRow>) -> Result<()>) -> Result<()> {
        let name = batch.name.clone().unwrap_or_else(|| format!("{:032x}", fastrand::u128(..)));
        self.batch_named(batch, name, hear).await
    }

    /// `name` is the batch's own or, if it has none, one that has never been used.
    pub(crate) async fn batch_named(
        &self,
        batch: &Batch,
        name: String,
        mut hear: impl FnMut(Progress<BatchRow>) -> Result<()>,
    ) -> Result<()> {
        let flow = self.load(&batch.flow)?;
        Address::new(&flow, &name).map_err(|unfit| unfit.context("--name is part of each instance's id"))?;
        Address::within(&batch.tenant, &flow, &name)?;
        let input = Columns::of_input(self.outline(&flow)?.input.as_deref());
        let identity = id_within(&batch.tenant, Id::derive(&[b"batch", flow.as_bytes(), name.as_bytes()]));
        let running = Running { options: batch, runtime: self, flow, name, identity, input };
        hear(Progress::Begun(running.survey().await?))?;
        running.run_rows(|row| hear(Progress::Item(row))).await
    }
}

struct Running<'a> {
    options: &'a Batch,
    runtime: &'a Runtime,
    flow: String,
    name: String,
    identity: Id,
    input: Columns,
}

/// A row's number and line.
type Place = (u64, u64);

impl Running<'_> {
    /// Counts the rows. Before anything is spent, it refuses a file that cannot be read to its end, or that is not the
    /// one that ran under this name.
    async fn survey(&self) -> Result<u64> {
        let mut total = 0;
        for row in self.rows()? {
            let row = row?;
            total = row.number;
            if self.options.name.is_some()
                && let Some(run) = earlier_run(self.runtime, self.run_id(row.number)).await?
            {
                let (sent, job) = (run.message().await?, self.job(&row));
                if !job.is_ok_and(|job| job.address == *run.address() && job.message == sent) {
                    return Err(self.options.rows.fault(format_args!(
                        "row {} (line {}) is not the one that ran under the name `{}`, which sent {} to {}. Restore \
                         it and add new rows at the end, or choose another --name",
                        row.number,
                        row.line,
                        self.name,
                        crate::data::excerpt(&sent.to_string(), 200),
                        run.address()
                    )));
                }
            }
        }
        if total == 0 { Err(self.options.rows.fault("there are no rows")) } else { Ok(total) }
    }

    async fn run_rows(&self, mut hear: impl FnMut(BatchRow) -> Result<()>) -> Result<()> {
        let (mut rows, mut lanes) = (self.rows()?.fuse(), Lanes::new(self.options.concurrency.get()));
        // Instances that turned a row away for want of room. A later row must not overtake that one.
        let mut full = HashSet::new();
        let mut running = FuturesUnordered::new();
        let start = |(place, job), full: &HashSet<_>| {
            let Job { address, .. } = &job;
            let held_back = full.contains(address);
            self.run_row(place, job, held_back)
        };
        loop {
            while lanes.have_room()
                && let Some(row) = rows.next().transpose()?
            {
                let place = (row.number, row.line);
                match self.job(&row) {
                    Ok(job) => {
                        let (address, bytes) = (job.address.clone(), Value::from(job.message.clone()).bytes());
                        running.extend(lanes.enter(address, (place, job), bytes).map(|next| start(next, &full)));
                    }
                    Err(fault) => hear(ended(place, None, Err(fault)))?,
                }
            }
            let Some((place, address, outcome)) = running.next().await else { return Ok(()) };
            match &outcome {
                Err(fatal) if fatal.code() == Code::Store => return Err(fatal.clone()),
                Err(refusal) if matches!(refusal.code(), Code::Busy | Code::Overloaded) => {
                    full.extend(self.options.id_field.as_ref().map(|_| address.clone()));
                }
                _ => {}
            }
            hear(ended(place, Some(address.clone()), outcome))?;
            running.extend(lanes.advance(&address).map(|next| start(next, &full)));
            // Rows that are refused at once would otherwise keep Ctrl-C from being heard.
            tokio::task::consume_budget().await;
        }
    }

    async fn run_row(&self, place: Place, job: Job, held_back: bool) -> (Place, Address, Result<Outcome>) {
        let address = job.address.clone();
        let outcome = if held_back {
            Err(Error::new(Code::Overloaded, format_args!("not sent, as {address} had no room for an earlier row")))
        } else if self.options.name.is_none() {
            job.finish_new(self.runtime).await
        } else {
            job.finish(self.runtime, |_| self.options.retry_failed).await
        };
        (place, address, outcome)
    }

    fn rows(&self) -> Result<impl Iterator<Item = Result<Row>>> {
        self.options
            .rows
            .rows(&self.options.id_field.iter().fold(self.input.clone(), |columns, id| columns.require(id)))
    }

    /// The instance is no part of it, so that a row is recognised even if its id was changed. The row comes last,
    /// which keeps a store's index writes close together.
    fn run_id(&self, row: u64) -> Id {
        u128::from_be_bytes(*self.identity.as_bytes()).wrapping_add(row.into()).to_be_bytes().into()
    }

    fn job(&self, row: &Row) -> Result<Job> {
        let fields = row.fields.as_ref().map_err(|why| Error::new(Code::InvalidInput, why))?;
        let id = match &self.options.id_field {
            Some(field) => instance_id(fields, field)?,
            None => format!("{}-{}", self.name, row.number),
        };
        let address = Address::within(&self.options.tenant, &self.flow, &id)?;
        Ok(Job { id: self.run_id(row.number), address, message: self.input.select(fields), conditions: None })
    }
}

fn ended((row, line): Place, address: Option<Address>, outcome: Result<Outcome>) -> BatchRow {
    let stored = outcome.as_ref().is_ok_and(|outcome| outcome.stored);
    BatchRow { row, line, address, run: outcome.map(|outcome| outcome.run), stored }
}

fn instance_id(fields: &Message, field: &str) -> Result<String> {
    let value = &fields[field];
    match value.type_name() {
        "string" | "integer" => Ok(crate::data::as_text(value)),
        "null" => Err(Error::new(Code::InvalidInput, format_args!("the id field `{field}` is missing"))),
        other => Err(Error::new(
            Code::InvalidInput,
            format_args!("the id field `{field}` must be text or a whole number, and is of type {other}"),
        )),
    }
}
