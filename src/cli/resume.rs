//! `resume`: going on with one run, with all unfinished ones, or with many that have failed.

use std::pin::pin;

use clap::Args;
use futures_util::{StreamExt, TryStreamExt, stream};

use super::{Exit, run::Output, session::Session, style::note, world::World};
use crate::{Code, FailureFilter, Id, Result, RunFilter, Runtime, Status, Timestamp, Value};

#[derive(Args)]
pub(super) struct Resume {
    /// One run, which may also have failed or been cancelled
    run: Option<Id>,
    /// Go on under the flow as it is now, if that takes the same steps as the run has taken
    #[arg(long, requires = "run")]
    current: bool,
    #[command(flatten)]
    failures: Failures,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    world: World,
}

#[derive(Args)]
struct Failures {
    /// Also resume the runs that have failed, oldest first
    #[arg(long, conflicts_with = "run")]
    failed: bool,
    /// Only this flow's failed runs
    #[arg(long, requires = "failed")]
    flow: Option<String>,
    /// Only those that failed with this code, such as `model`
    #[arg(long, requires = "failed", value_parser = |code: &str| Value::from(code).to::<Code>())]
    code: Option<Code>,
    /// Only those that failed within this time, such as 2h, or since this moment, such as 2027-01-31T09:00:00Z
    #[arg(long, requires = "failed", value_name = "TIME", value_parser = moment)]
    since: Option<Timestamp>,
    /// Only those that failed before this time
    #[arg(long, requires = "failed", value_name = "TIME", value_parser = moment)]
    until: Option<Timestamp>,
}

fn moment(text: &str) -> Result<Timestamp, humantime::TimestampError> {
    let ago = match humantime::parse_duration(text) {
        Ok(ago) => ago,
        Err(_) => humantime::parse_rfc3339_weak(text)?.elapsed().unwrap_or_default(),
    };
    let now = Timestamp::now().millis();
    Ok(Timestamp::from_millis(now.saturating_sub(ago.as_millis().try_into().unwrap_or(u64::MAX))))
}

impl Failures {
    async fn resume(self, runtime: &Runtime, tenant: Option<String>) -> Result<Vec<Id>> {
        if !self.failed {
            return Ok(Vec::new());
        }
        let mut filter = FailureFilter::default();
        (filter.flow, filter.code, filter.since, filter.until) = (self.flow, self.code, self.since, self.until);
        filter.tenant = tenant;
        let resumed = runtime.resume_failed(&filter).await?;
        note(format_args!("Failed runs that go on: {}. That cannot: {}.", resumed.runs.len(), resumed.skipped.len()));
        Ok(resumed.runs)
    }
}

impl Resume {
    pub async fn run(self) -> Result<Exit> {
        let Some(id) = self.run else {
            let mut session = Session::open(&self.world, self.output.json, self.output.quiet).await?;
            let outcome = resume_all(&mut session, self.failures, self.world.only_tenant()).await;
            return session.close(outcome).await;
        };
        let start = async |session: &mut Session| {
            let run = self.world.run(&session.runtime, id).await?;
            session.address(run.address());
            if run.info().await?.status != Status::Done {
                if self.current { run.resume_current().await } else { run.resume().await }?;
            }
            Ok(run)
        };
        self.output.follow(&self.world, start).await
    }
}

/// How many resumed runs are watched at a time.
const AT_ONCE: usize = 1024;

async fn resume_all(session: &mut Session, failures: Failures, tenant: Option<String>) -> Result<Exit> {
    let (runtime, mut exit) = (session.runtime.clone(), Exit::Done);
    let mut unfinished = unfinished(&runtime, tenant.clone()).await?;
    unfinished.extend(failures.resume(&runtime, tenant.clone()).await?);
    if unfinished.is_empty() {
        note("No run is unfinished.");
    }
    match &tenant {
        Some(tenant) => runtime.recover_runs_of(tenant).await?,
        None => runtime.recover_runs().await?,
    }
    // Each run is printed as it ends, since another may sleep for a day. Those that may yet change wait for the rest.
    let is_virtual = session.clock.is_some();
    let rest = async |id| {
        let run = runtime.run(id).await?;
        if is_virtual { run.info().await } else { run.wait().await }
    };
    let rested = stream::iter(unfinished).map(rest).buffer_unordered(AT_ONCE);
    let mut open = Vec::new();
    let all = async {
        if let Some(clock) = &session.clock {
            clock.run().await?;
        }
        let mut rested = pin!(rested);
        while let Some(info) = rested.try_next().await? {
            if info.status.has_ended() && info.pending == 0 {
                exit = exit.max(session.report(&info)?);
            } else {
                open.push(info.id);
            }
        }
        session.come_to_rest().await
    };
    tokio::select! {
        ended = all => ended?,
        _ = tokio::signal::ctrl_c() => {
            note("\nStopped. The runs are kept, and `flowact resume` goes on with them.");
            return Ok(Exit::Interrupted);
        }
    }
    for id in open {
        let run = runtime.run(id).await?;
        let mut info = run.info().await?;
        if session.asks && info.is_blocked() {
            info = session.follow(&run).await?;
        }
        exit = exit.max(session.report(&info)?);
        if exit == Exit::Interrupted {
            break;
        }
    }
    Ok(exit)
}

async fn unfinished(runtime: &Runtime, tenant: Option<String>) -> Result<Vec<Id>> {
    let (mut filter, mut ids) = (RunFilter::default(), Vec::new());
    (filter.tenant, filter.unfinished) = (tenant, true);
    super::history::each_run(runtime, filter, usize::MAX, |run| {
        ids.push(run.id);
        Ok(())
    })
    .await?;
    Ok(ids)
}
