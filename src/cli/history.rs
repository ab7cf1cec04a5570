//! The commands over stored runs: `runs`, `cancel`, `stop`, `rewind`, `replay` and `prune`.

use std::{
    pin::pin,
    time::{Duration, SystemTime},
};

use clap::Args;
use futures_util::TryStreamExt;
use serde::{Deserialize, de::IntoDeserializer};

use super::{
    Exit,
    session::{Session, as_text},
    style::{DIM, GOOD, complain, counted, note, out, out_json, plain, status_style},
    world::World,
};
use crate::{Address, Id, InstanceFilter, Result, RunFilter, RunInfo, Runtime, Status, Timestamp, data::excerpt};

#[derive(Args)]
pub(super) struct Runs {
    /// Only this flow's runs, or with FLOW/ID only this instance's
    #[arg(long, value_name = "FLOW[/ID]")]
    flow: Option<String>,
    /// Only those that are queued, running, waiting, done, failed or cancelled
    #[arg(long, value_parser = status)]
    status: Option<Status>,
    /// Only the latest N, newest first
    #[arg(long, value_name = "N")]
    last: Option<usize>,
    /// Print each run object as a line of JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    world: World,
}

pub(super) fn status(text: &str) -> Result<Status, serde::de::value::Error> {
    choice(text)
}

/// One of an enum's variants, in any letter case.
pub(super) fn choice<T: for<'de> Deserialize<'de>>(text: &str) -> Result<T, serde::de::value::Error> {
    T::deserialize(text.to_lowercase().into_deserializer())
}

impl Runs {
    pub async fn run(self) -> Result<Exit> {
        let mut filter = RunFilter::default();
        (filter.tenant, filter.status, filter.newest_first) =
            (self.world.tenant.clone(), self.status, self.last.is_some());
        match self.flow.as_deref().and_then(|address| address.split_once('/')) {
            Some((flow, id)) => {
                filter.instance = Some(Address::within(filter.tenant.as_deref().unwrap_or_default(), flow, id)?);
            }
            None => filter.flow = self.flow,
        }
        let print = |run: &RunInfo| if self.json { out_json(run) } else { out(line(run)) };
        each_run(&self.world.reader().await?, filter, self.last.unwrap_or(usize::MAX), print).await.map(|()| Exit::Done)
    }
}

fn line(run: &RunInfo) -> String {
    let (time, style) = (humantime::format_rfc3339_seconds(run.accepted_at.into()), status_style(run.status));
    let gist = match (&run.output, &run.error, run.questions.first()) {
        (Some(output), ..) => as_text(output),
        (_, Some(error), _) => error.message().to_owned(),
        (.., question) => question.map_or_else(|| run.signals.join(", "), |question| question.question.to_string()),
    };
    let gist = excerpt(&excerpt(&gist, 400).split_whitespace().collect::<Vec<_>>().join(" "), 60);
    format!(
        "{} {DIM}{time}{DIM:#} {style}{:9}{style:#} {} {DIM}{}{DIM:#}",
        run.id,
        run.status.to_string(),
        with_tenant(&run.address),
        plain(&gist)
    )
}

/// `TENANT/FLOW/ID`, or for the default tenant `FLOW/ID`.
fn with_tenant(address: &Address) -> &str {
    address.qualified().trim_start_matches('/')
}

/// Visits at most `most` of the runs that `filter` selects, a page at a time.
pub(super) async fn each_run(
    runtime: &Runtime,
    mut filter: RunFilter,
    mut most: usize,
    mut visit: impl FnMut(&RunInfo) -> Result<()>,
) -> Result<()> {
    while most > 0 {
        filter.limit = most.min(256);
        let page = runtime.runs_with_messages(&filter, crate::view::shortened).await?;
        page.iter().try_for_each(&mut visit)?;
        most = if page.len() < filter.limit { 0 } else { most - page.len() };
        filter.after = page.last().map(|last| last.position);
    }
    Ok(())
}

#[derive(Args)]
pub(super) struct Cancel {
    /// The run's id
    run: Id,
    /// Print the run object as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    world: World,
}

impl Cancel {
    pub async fn run(self, end: impl AsyncFnOnce(&crate::Run) -> Result<RunInfo>) -> Result<Exit> {
        let session = Session::open(&self.world, true, true).await?;
        let cancel = async {
            let info = end(&self.world.run(&session.runtime, self.run).await?).await?;
            // Whoever asked it hears of that, and the run behind it takes its turn.
            session.let_others_finish().await;
            if self.json { out_json(&info) } else { out(line(&info)) }.map(|()| Exit::Done)
        };
        let outcome = cancel.await;
        session.close(outcome).await
    }
}

#[derive(Args)]
pub(super) struct Rewind {
    /// The first run to take back. Its effects, and those of the later ones, are not undone
    run: Id,
    #[command(flatten)]
    world: World,
}

impl Rewind {
    pub async fn run(self) -> Result<Exit> {
        let session = Session::open(&self.world, true, true).await?;
        let rewind = async {
            let address = self.world.run(&session.runtime, self.run).await?.address().clone();
            session.runtime.at(address.clone()).rewind(self.run).await?;
            note(format_args!("The state of {address} is as it was before run {}.", self.run));
            Ok(Exit::Done)
        };
        let outcome = rewind.await;
        session.close(outcome).await
    }
}

#[derive(Args)]
pub(super) struct Replay {
    /// The run's id
    run: Id,
    /// Replay under the flow as it is now, to see whether a change would have altered the run
    #[arg(long)]
    current: bool,
    #[command(flatten)]
    world: World,
}

impl Replay {
    pub async fn run(self) -> Result<Exit> {
        let run = self.world.run(&self.world.reader().await?, self.run).await?;
        if let Err(difference) = if self.current { run.replay_current().await } else { run.replay().await } {
            complain(&difference);
            return Ok(Exit::Failed);
        }
        out(format_args!("{GOOD}No difference:{GOOD:#} run {} replays as it was recorded.", self.run))
            .map(|()| Exit::Done)
    }
}

#[derive(Args)]
pub(super) struct Prune {
    /// Delete the instances that were last used longer ago than this. One that an unfinished run needs is kept
    #[arg(long, value_name = "AGE", default_value = "30d", value_parser = humantime::parse_duration)]
    older_than: Duration,
    /// Only this flow's instances
    #[arg(long)]
    flow: Option<String>,
    /// List them, and delete nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    world: World,
}

impl Prune {
    pub async fn run(self) -> Result<Exit> {
        let mut filter = InstanceFilter::default();
        let cutoff = Timestamp::now().since(Timestamp::default()).saturating_sub(self.older_than);
        (filter.tenant, filter.flow) = (self.world.tenant.clone(), self.flow);
        filter.updated_before = Some(Timestamp::default() + cutoff);
        if self.dry_run {
            return list_prunable(&self.world.reader().await?, &filter).await.map(|()| Exit::Done);
        }
        let session = Session::open(&self.world, true, true).await?;
        let pruned = session.runtime.prune(&filter).await;
        let outcome = pruned.map(|count| note(format_args!("Deleted {}.", counted(count as u64, "instance"))));
        session.close(outcome.map(|()| Exit::Done)).await
    }
}

async fn list_prunable(runtime: &Runtime, filter: &InstanceFilter) -> Result<()> {
    let mut pages = pin!(runtime.prunable(filter).await?);
    while let Some(page) = pages.try_next().await? {
        for instance in page {
            let last_used = humantime::format_rfc3339_seconds(SystemTime::from(instance.updated_at));
            out(format_args!("{} {last_used}", with_tenant(&instance.address)))?;
        }
    }
    Ok(())
}
