//! A message that is sent once, however often the batch or evaluation that sends it is started.

use flowact_actors::journal::Conditions;

use crate::{Address, Code, Id, Instance, Message, Result, Run, RunFilter, RunInfo, Runtime, Status};

pub(super) struct Job {
    /// The id of its run, which the caller derives from what stays the same between starts.
    pub id: Id,
    pub address: Address,
    pub message: Message,
    pub conditions: Option<Conditions>,
}

/// The default tenant adds nothing, so that its ids are those that earlier releases stored.
pub(super) fn id_within(tenant: &str, id: Id) -> Id {
    if tenant.is_empty() { id } else { Id::derive(&[id.as_bytes(), tenant.as_bytes()]) }
}

pub(super) struct Outcome {
    pub run: RunInfo,
    /// Whether it was only read from the store.
    pub stored: bool,
}

/// The run with that id, if an earlier start began it.
pub(super) async fn earlier_run(runtime: &Runtime, id: Id) -> Result<Option<Run>> {
    match runtime.run(id).await {
        Err(unknown) if unknown.code() == Code::NotFound => Ok(None),
        found => found.map(Some),
    }
}

impl Job {
    fn instance(&self, runtime: &Runtime) -> Instance {
        let instance = runtime.at(self.address.clone());
        match &self.conditions {
            Some(conditions) => instance.under(conditions.clone()),
            None => instance,
        }
    }

    /// [`finish`](Self::finish) for a job that no earlier start can have begun.
    pub async fn finish_new(self, runtime: &Runtime) -> Result<Outcome> {
        send(runtime, self.instance(runtime).with_new_run_id(self.id), self.message).await
    }

    /// Starts the run or continues it, and stays until it and all that it caused can go no further.
    ///
    /// Loading an instance sets its unfinished runs going, so none is loaded that this does not wait for. That is what
    /// lets a caller bound the work in hand by the number of jobs.
    pub async fn finish(self, runtime: &Runtime, retries: impl Fn(&RunInfo) -> bool) -> Result<Outcome> {
        let Some(run) = earlier_run(runtime, self.id).await? else {
            return send(runtime, self.instance(runtime).with_run_id(self.id), self.message).await;
        };
        let before = run.info().await?;
        let goes_on = match before.status {
            Status::Done => false,
            Status::Failed | Status::Cancelled => {
                retries(&before) && latest_run(runtime, &self.address).await? == Some(self.id)
            }
            _ => !before.is_blocked(),
        };
        if goes_on {
            run.resume().await?;
            if let Some(queued_last) = latest_run(runtime, &self.address).await? {
                runtime.run(queued_last).await?.wait().await?;
            }
        }
        let stored = !goes_on && before.pending == 0;
        Ok(Outcome { run: if stored { before } else { run.wait_for_all().await? }, stored })
    }
}

async fn send(runtime: &Runtime, instance: Instance, message: Message) -> Result<Outcome> {
    let mut run = instance.send(message).await?;
    if run.pending > 0 {
        run = runtime.run(run.id).await?.wait_for_all().await?;
    }
    Ok(Outcome { run, stored: false })
}

async fn latest_run(runtime: &Runtime, address: &Address) -> Result<Option<Id>> {
    let mut filter = RunFilter::default();
    (filter.instance, filter.newest_first, filter.limit) = (Some(address.clone()), true, 1);
    Ok(runtime.runs(&filter).await?.first().map(|run| run.id))
}
