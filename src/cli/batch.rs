//! `batch`: a run for each row of a file.

use std::{fmt, num::NonZeroUsize, path::PathBuf};

use clap::Args;
use serde::Serialize;
use serde_json::json;

use super::{
    Exit,
    progress::{Bar, tokens},
    run::new_id,
    session::Session,
    style::{BAD, DIM, counted, note, plain},
    world::World,
};
use crate::{
    Result, RunInfo, Usage,
    eval::{self, BatchRow, Progress, Rows},
};

#[derive(Args)]
pub(super) struct Batch {
    /// A flow's name, or a flow file's path
    flow: String,
    /// A JSON Lines or CSV file, or - for standard input. Columns that the flow's input lacks are left out
    rows: PathBuf,
    /// Rows that share a value of this field go to the instance with that id, in order [default: an instance a row]
    #[arg(long, value_name = "FIELD")]
    id_field: Option<String>,
    /// How many rows run at once
    #[arg(long, value_name = "N", default_value = "8")]
    concurrency: NonZeroUsize,
    /// Under the same name, finished rows are printed from the store and the others go on [default: a new name]
    #[arg(long)]
    name: Option<String>,
    /// Also go on with the rows that failed under this name, from the call that failed
    #[arg(long, requires = "name")]
    retry_failed: bool,
    #[command(flatten)]
    world: World,
}

impl Batch {
    pub async fn run(self) -> Result<Exit> {
        let mut batch = eval::Batch::new(self.flow, Rows::file(self.rows)?);
        (batch.name, batch.tenant, batch.id_field) = (self.name, self.world.tenant().into(), self.id_field);
        (batch.concurrency, batch.retry_failed) = (self.concurrency, self.retry_failed);
        let (name, mut bar, mut tally) = (batch.name.clone().unwrap_or_else(new_id), Bar::new(), Tally::default());
        let hear = |progress| match progress {
            Progress::Begun(total) => {
                note(format_args!("{DIM}Running {} as --name {}{DIM:#}", counted(total, "row"), plain(&name)));
                bar.begin(total);
                Ok(())
            }
            Progress::Item(row) => tally.add(&bar, row),
        };
        let session = Session::open(&self.world, true, true).await?;
        let finished = session.attend(&self.world, session.runtime.batch_named(&batch, name.clone(), hear)).await;
        drop(bar);
        session.close(finished.map(|finished| tally.sum_up(&plain(&name), finished.is_none()))).await
    }
}

#[derive(Default)]
struct Tally {
    done: u64,
    failed: u64,
    refused: u64,
    waiting: u64,
    usage: Usage,
}

#[derive(Serialize)]
struct Line<'a> {
    row: u64,
    #[serde(flatten)]
    run: &'a RunInfo,
}

impl Tally {
    fn add(&mut self, bar: &Bar, BatchRow { row, line, address, run, stored }: BatchRow) -> Result<()> {
        match run.as_ref().map(Exit::of) {
            Ok(Exit::Done) => self.done += 1,
            Ok(Exit::Waiting) => self.waiting += 1,
            Ok(_) => self.failed += 1,
            Err(_) => self.refused += 1,
        }
        self.usage += run.as_ref().map(|run| run.usage).unwrap_or_default();
        if let Some(error) = run.as_ref().map_or_else(Some, |run| run.error.as_ref()) {
            bar.note(format_args!("{BAD}row {row}{BAD:#} (line {line}): {}", plain(error.message())));
        }
        bar.advance(stored, &*self);
        match run {
            Ok(run) => bar.out_json(&Line { row, run: &run }),
            // A row that began no run is printed in the shape of one that failed.
            Err(why) => bar.out_json(&json!({
                "row": row, "run": null, "address": address, "status": "failed", "output": null, "error": why,
                "questions": [], "pending": 0, "usage": Usage::default(),
            })),
        }
    }

    fn sum_up(&self, name: &str, was_interrupted: bool) -> Exit {
        note(self);
        if was_interrupted {
            note(format_args!("Stopped. To go on, run the same command with --name {name}"));
            return Exit::Interrupted;
        }
        if self.failed > 0 {
            note(format_args!("To try the failed runs again, add --name {name} --retry-failed"));
        }
        if self.waiting > 0 {
            note("`flowact answer` takes each waiting row's `questions`, and goes on with its run.");
        }
        match (self.failed + self.refused, self.waiting) {
            (0, 0) => Exit::Done,
            (0, _) => Exit::Waiting,
            _ => Exit::Failed,
        }
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} done, {} failed", self.done, self.failed + self.refused)?;
        if self.waiting > 0 {
            write!(f, ", {} waiting", self.waiting)?;
        }
        write!(f, " · {}", tokens(&self.usage))
    }
}
