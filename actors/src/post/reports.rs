//! Tells the outside, at least once, that a run has ended or has begun to wait.

use std::{collections::BTreeSet, fmt::Display, sync::Arc, time::Duration};

use futures_util::future::LocalBoxFuture;
use serde::{Deserialize, Serialize};

use super::{
    Post,
    courier::{Duty, backoff},
};
use crate::{
    Error, Id, Result, RunInfo, Timestamp, Value,
    journal::{Envelope, Letter, LetterChange, RunRow},
    log::Log,
    shared::Shared,
};

const FIRST_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(86_400);
/// With those pauses, about a week.
const ATTEMPTS: u32 = 21;

/// The time that a receiver has. Other nodes leave the report alone for that long, and a little more.
const TIMEOUT: Duration = Duration::from_secs(15);

/// Somewhere that hears of runs. It displays as the log is to name it.
pub trait Reporter: Display + Send + Sync + 'static {
    /// Stands for where the reports go, and stays the same across restarts.
    fn lane(&self) -> Id;

    /// Whether it is to hear of a run that has just come to stand so.
    fn wants(&self, run: &RunInfo) -> bool;

    /// `false` in a process that lacks what it takes, and leaves its reports to another.
    fn can_deliver(&self) -> bool;

    /// A report that fails is given again later.
    fn deliver(&self, report: Report) -> LocalBoxFuture<'_, Result<()>>;
}

/// How a run stood at one time.
#[derive(Serialize, Deserialize)]
pub struct Report {
    /// The same in each attempt.
    pub id: Id,
    /// When the run came to stand so.
    pub at: Timestamp,
    /// The run object.
    pub run: RunInfo,
}

impl Post {
    /// Reporters of one lane share their reports, which the first that can delivers.
    pub fn add_reporter(&self, shared: &Arc<Shared>, reporter: Arc<dyn Reporter>) {
        let mut reporters = self.reporters.write();
        if reporter.can_deliver() && !reporters.iter().any(|it| it.lane() == reporter.lane() && it.can_deliver()) {
            self.add_courier(shared, Reporting(reporter.clone()));
        }
        reporters.push(reporter);
    }

    pub fn report_lanes(&self) -> Vec<Id> {
        self.reporters.read().iter().map(|reporter| reporter.lane()).collect()
    }

    /// Adds the reports to the commit that holds the row.
    pub fn report(&self, log: &Arc<Log>, RunRow { info, last, .. }: &RunRow) {
        for lane in BTreeSet::from_iter(self.reporters.read().iter().filter(|it| it.wants(info)).map(|it| it.lane())) {
            let at = Timestamp::now();
            let id =
                Id::derive(&[lane.as_bytes(), info.id.as_bytes(), &last.to_le_bytes(), &at.millis().to_le_bytes()]);
            let Ok(body) = Value::of(&Report { id, at, run: RunInfo { unlisted: None, ..info.clone() } }) else {
                continue;
            };
            let envelope = Envelope { seq: *last, sender: Some(info.address.clone()), ..Envelope::new(lane, id, at) };
            log.write(|commit| commit.letters.push(LetterChange::Put(Letter { envelope, body })));
        }
    }
}

struct Reporting(Arc<dyn Reporter>);

impl Duty for Reporting {
    fn lane(&self) -> Id {
        self.0.lane()
    }

    fn at_once(&self) -> usize {
        32
    }

    fn perform<'a>(&'a self, shared: &'a Shared, envelope: &'a mut Envelope) -> LocalBoxFuture<'a, Result<()>> {
        Box::pin(async {
            let journal = &shared.journal;
            if journal.directory().is_some() {
                let claimed_until = Timestamp::now() + TIMEOUT + FIRST_PAUSE;
                if !journal.change_letter(envelope.move_to(claimed_until, envelope.attempts)).await? {
                    return Ok(());
                }
                envelope.due = claimed_until;
            }
            let Some(Letter { envelope: Envelope { sender, .. }, body }) = journal.letter(envelope.slot).await? else {
                return Ok(());
            };
            let mut report: Report = body.to()?;
            // In JSON, an address loses its tenant.
            report.run.address = sender.unwrap_or(report.run.address);
            report.run.pending = journal.pending(report.run.id).await?;
            // The run may have expired since.
            if let Some(row) = journal.run(report.run.id).await? {
                (report.run.message, report.run.sent_by) = (Some(journal.opening(&row).await?.0), row.parent);
            }
            let late = |_| Error::failed(format_args!("no answer within {TIMEOUT:?}"));
            tokio::time::timeout(TIMEOUT, self.0.deliver(report)).await.map_err(late)??;
            journal.change_letter(envelope.removal()).await.map(drop)
        })
    }

    fn after_failure(&self, envelope: &Envelope, error: &Error) -> Option<Duration> {
        let (to, id, attempts, cause) = (&self.0, envelope.id, envelope.attempts + 1, error.message());
        if attempts >= ATTEMPTS {
            tracing::error!(%to, %id, attempts, cause, "a report was never taken, and is dropped");
            return None;
        }
        tracing::warn!(%to, %id, attempts, cause, "a report was not taken, and will be sent again");
        Some(backoff(envelope, FIRST_PAUSE, LONGEST_PAUSE))
    }
}
