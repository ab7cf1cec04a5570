//! A tenant's time, which jumps to the next timer whenever nothing else can advance.

use std::{pin::pin, time::Duration};

use futures_util::TryStreamExt;

use super::Kernel;
use crate::{
    Id, InstanceFilter, Result, RunFilter, Status, Timestamp, Value,
    clock::skipping,
    command::Command,
    journal::{Envelope, Letter, LetterChange, RunRow, Wake},
    post::{CLOCKS, delayed},
};

const LOOK_AGAIN: Duration = Duration::from_millis(1);

/// It moves the clock of the whole process, which must therefore work for no other tenant.
#[derive(Clone)]
pub struct VirtualClock {
    kernel: Kernel,
    tenant: String,
    end: Timestamp,
}

/// The letter which notes that a tenant's clock stands at `time`.
pub(crate) fn clock_letter(tenant: &str, time: Timestamp) -> Letter {
    let slot = Id::derive(&[CLOCKS.as_bytes(), tenant.as_bytes()]);
    Letter { envelope: Envelope::new(CLOCKS, slot, time), body: Value::Null }
}

impl Kernel {
    /// Sets the clock to where the tenant's was left, and takes up its unfinished runs. It is to go on for `span`.
    #[doc(hidden)]
    pub async fn virtual_clock(&self, tenant: &str, span: Duration) -> Result<VirtualClock> {
        let latest = InstanceFilter { tenant: Some(tenant.into()), recent_first: true, limit: 1, ..Default::default() };
        let last_used = self.instances(&latest).await?.pop().map(|instance| instance.updated_at);
        skipping::turn_on();
        skipping::skip_to(self.virtual_time(tenant).await?.max(last_used).unwrap_or_default());
        self.recover_runs_of(tenant).await?;
        Ok(VirtualClock { kernel: self.clone(), tenant: tenant.into(), end: Timestamp::now() + span })
    }

    pub(crate) async fn virtual_time(&self, tenant: &str) -> Result<Option<Timestamp>> {
        let slot = clock_letter(tenant, Timestamp::default()).envelope.slot;
        Ok(self.shared().journal.letter(slot).await?.map(|letter| letter.envelope.due))
    }

    /// [`recover_runs`](Self::recover_runs) for one tenant.
    #[doc(hidden)]
    pub async fn recover_runs_of(&self, tenant: &str) -> Result<()> {
        let shared = self.shared();
        let unfinished = RunFilter { tenant: Some(tenant.into()), unfinished: true, ..RunFilter::default() };
        let wake = |row: &RunRow| {
            if row.needs_waking() {
                shared.coordinator.post(&row.info.address, Command::Wake);
            }
        };
        shared.journal.each_row(unfinished, wake).await
    }
}

impl RunRow {
    /// Whether the run's instance must be loaded although nobody sends it anything.
    pub fn needs_waking(&self) -> bool {
        !self.info.status.has_ended() && self.info.status != Status::Queued && self.wake != Wake::OnAnswer
    }
}

impl VirtualClock {
    /// Lets time pass, until nothing can advance and no timer or delayed message is due within the clock's span.
    pub async fn run(&self) -> Result<()> {
        let shared = self.kernel.shared();
        loop {
            self.come_to_rest().await;
            let letter = pin!(delayed::of_tenant(&*shared.journal, &self.tenant)).try_next().await?;
            let timer = skipping::next_due();
            let Some(due) = timer.into_iter().chain(letter.as_ref().map(|letter| letter.due)).min() else {
                return Ok(());
            };
            if due > self.end {
                skipping::skip_to(self.end);
                return shared
                    .journal
                    .change_letter(LetterChange::Put(clock_letter(&self.tenant, self.end)))
                    .await
                    .map(drop);
            }
            skipping::skip_to(due);
            if let Some(Envelope { slot, id, receiver: Some(to), .. }) = letter.filter(|_| timer != Some(due)) {
                let collected = shared.coordinator.request(&to, Command::Collect { slot, id }).await;
                collected.map_err(|refusal| refusal.context(format_args!("a delayed message to {to}")))?;
            }
        }
    }

    async fn come_to_rest(&self) {
        let shared = self.kernel.shared();
        loop {
            // A timer that has just ended does not count as activity until its instance has heard of it.
            let before = shared.registry.activity.reading_at_rest();
            shared.threads.let_tasks_run().await;
            if before.is_some() && before == shared.registry.activity.reading_at_rest() {
                return;
            }
            tokio::time::sleep(LOOK_AGAIN).await;
        }
    }
}
