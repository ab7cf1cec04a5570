//! Resuming many failed runs, as after a provider's outage.

use futures_util::future::join_all;

use super::Kernel;
use crate::{
    Code, Id, Result, RunFilter, Status, Timestamp, command::Command, journal::RunRow, probation::SET_ASIDE, runs::PAGE,
};

/// Which failed runs to resume. Change the fields of [`FailureFilter::default`], which selects those of all tenants.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct FailureFilter {
    /// Only this tenant's.
    pub tenant: Option<String>,
    /// Only this flow's.
    pub flow: Option<String>,
    /// Only those that failed with this code. A run that was set aside is selected only by its code, `panic`.
    pub code: Option<Code>,
    /// Only those that failed at this time or later.
    pub since: Option<Timestamp>,
    /// Only those that failed before this time.
    pub until: Option<Timestamp>,
}

/// What [`Kernel::resume_failed`] has done.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Resumed {
    /// The runs that go on, oldest first.
    pub runs: Vec<Id>,
    /// Those that cannot, as when a later run has changed the state.
    pub skipped: Vec<Id>,
}

impl FailureFilter {
    /// An asked run is left to its asker, which resumes it if it still needs the reply.
    fn selects(&self, RunRow { info, asker, .. }: &RunRow) -> bool {
        let (Some(error), Some(at), None) = (&info.error, info.ended_at, asker) else { return false };
        self.code.map_or(error.reason() != Some(SET_ASIDE), |code| code == error.code())
            && self.since.is_none_or(|since| since <= at)
            && self.until.is_none_or(|until| at < until)
    }
}

impl Kernel {
    /// [Resumes](crate::Run::resume) the failed runs that `wanted` selects, oldest first. Returns once they are under way.
    pub async fn resume_failed(&self, wanted: &FailureFilter) -> Result<Resumed> {
        let (shared, tenant, flow) = (self.shared(), wanted.tenant.clone(), wanted.flow.clone());
        let mut filter = RunFilter { tenant, flow, status: Some(Status::Failed), limit: PAGE, ..RunFilter::default() };
        let mut resumed = Resumed::default();
        loop {
            let mut page = shared.journal.runs(&filter).await?;
            let Some(last) = page.last() else { return Ok(resumed) };
            filter.after = Some(last.info.position);
            shared.backlog.slow_down(last.info.address.tenant()).await;
            page.retain(|row| wanted.selects(row));
            let resume = |RunRow { info, .. }: &RunRow| {
                shared
                    .coordinator
                    .request(&info.address, Command::Resume { run: info.id, origin: None, ended_in: None })
            };
            for (row, receipt) in page.iter().zip(join_all(page.iter().map(resume)).await) {
                match receipt {
                    Ok(_) => resumed.runs.push(row.info.id),
                    Err(error) if error.is_outage_of_store() => return Err(error),
                    Err(_) => resumed.skipped.push(row.info.id),
                }
            }
        }
    }
}
