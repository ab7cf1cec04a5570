//! Deleting instances: one by name, or all that have been idle for long. And deleting old runs.

use std::{
    collections::{BTreeSet, HashSet},
    pin::pin,
    sync::Arc,
};

use futures_util::{Stream, TryStreamExt, future::join_all, stream};

use super::{Instance, Kernel};
use crate::{
    Address, Code, Error, Result, Status, Timestamp,
    command::{Command, Manner, Receipt},
    journal::{InstanceFilter, InstanceInfo, LetterFilter, Party, RunFilter, RunRow},
    post::DELAYED,
    run_info::Blockers,
    runs::PAGE,
    shared::Shared,
};

impl Instance {
    /// Cancels the instance's unfinished runs and all that its messages have set going, and deletes all that is stored of
    /// it and of its work in the background. Returns whether there was anything.
    ///
    /// An instance whose record is damaged is deleted too. The runs that it had caused are then unknown, and go on.
    pub async fn erase(&self) -> Result<bool> {
        // A job's result would bring the instance back, and a run that is being cancelled may yet start a job.
        self.erase_jobs().await?;
        let erased = self.erase_alone().await?;
        self.erase_jobs().await.map(|()| erased)
    }

    async fn erase_jobs(&self) -> Result<()> {
        let Some(first) = self.address()?.job("").ok().filter(|_| !self.address().is_ok_and(Address::is_job)) else {
            return Ok(());
        };
        let (tenant, flow) = (Some(first.tenant().into()), Some(first.flow().into()));
        let mut filter = InstanceFilter { tenant, flow, after: Some(first.clone()), limit: 16, ..Default::default() };
        loop {
            let page = self.shared().journal.instances(&filter).await?;
            for job in &page {
                if !job.address.id().starts_with(first.id()) {
                    return Ok(());
                }
                self.kernel.at(job.address.clone()).erase_alone().await?;
            }
            let Some(last) = page.last() else { return Ok(()) };
            filter.after = Some(last.address.clone());
        }
    }

    async fn erase_alone(&self) -> Result<bool> {
        let (shared, address) = (self.shared(), self.address()?);
        // The rows may be what is damaged. Where the whole store is at fault, the deletion fails too.
        let unfinished = unfinished_runs(shared, address, usize::MAX).await.unwrap_or_default();
        if let Err(obstacle) = cancel(shared, address, &unfinished).await {
            match self.state().await {
                Ok(_) => return Err(obstacle),
                Err(_) => write_off(shared, unfinished).await?,
            }
        }
        cancel_what_was_sent(shared, address).await.or_else(unless_damaged)?;
        if let Receipt::Done = shared.coordinator.request(address, Command::Erase { before: None }).await? {
            return Ok(true);
        }
        match self.state().await?.is_none() {
            true => Ok(false),
            false => {
                Err(Error::new(Code::Busy, format_args!("{address} was sent a message while it was being erased")))
            }
        }
    }
}

fn unless_damaged<T: Default>(error: Error) -> Result<T> {
    if error.is_damage() { Ok(T::default()) } else { Err(error) }
}

/// A run that was told something may outlast its sender, and bring the sender's words back.
async fn cancel_what_was_sent(shared: &Shared, instance: &Address) -> Result<()> {
    let (filter, mut senders) = (RunFilter { instance: Some(instance.clone()), ..RunFilter::default() }, Vec::new());
    shared.journal.each_row(filter, |row| senders.extend(row.sent.then(|| (instance.clone(), row.info.id)))).await?;
    shared.coordinator.cancel(&*shared.journal, senders, Manner::Cancel).await
}

async fn unfinished_runs(shared: &Shared, instance: &Address, limit: usize) -> Result<Vec<RunRow>> {
    let filter = RunFilter { instance: Some(instance.clone()), unfinished: true, limit, ..RunFilter::default() };
    shared.journal.runs(&filter).await
}

async fn is_in_use(shared: &Shared, instance: &Address) -> Result<bool> {
    let sent =
        shared.post.report_lanes().into_iter().chain([DELAYED]).map(|lane| (lane, Party::Sender(instance.clone())));
    for (lane, party) in Vec::from_iter(sent.chain([(DELAYED, Party::Receiver(instance.clone()))])) {
        if !shared.journal.envelopes(&LetterFilter { lane, party, after: None, limit: 1 }).await?.is_empty() {
            return Ok(true);
        }
    }
    Ok(!unfinished_runs(shared, instance, 1).await?.is_empty())
}

async fn cancel(shared: &Arc<Shared>, address: &Address, runs: &[RunRow]) -> Result<()> {
    shared
        .coordinator
        .cancel(&*shared.journal, runs.iter().map(|row| (address.clone(), row.info.id)).collect(), Manner::Cancel)
        .await?;
    // An asker that had missed the end would find no run, and send its message again.
    for row in runs.iter().filter(|row| row.asker.is_some()) {
        if let Some(ended) = shared.journal.run(row.info.id).await? {
            shared.coordinator.notify_asker(ended).await?;
        }
        shared.coordinator.notified(row.info.id).await?;
    }
    Ok(())
}

/// Ends the wait for runs whose instance cannot be loaded, and so cannot cancel them.
async fn write_off(shared: &Arc<Shared>, runs: Vec<RunRow>) -> Result<()> {
    for mut row in runs {
        let lost = Error::new(Code::Cancelled, format_args!("{} was damaged, and is erased", row.info.address));
        shared.listeners.fail(row.info.id, &lost);
        (row.info.status, row.info.error) = (Status::Cancelled, Some(lost));
        row.info.set_blockers(Blockers::default());
        shared.coordinator.notify_asker(row).await?;
    }
    Ok(())
}

impl Kernel {
    /// Erases the instances that `filter` selects, however many pages they are, and returns their number. It keeps those
    /// with an unfinished run, a pending delayed message or an undelivered webhook, and those that have had a message
    /// which its sender might otherwise send again.
    ///
    /// One that cannot be erased holds up no other. The first such failure is the error.
    pub async fn prune(&self, filter: &InstanceFilter) -> Result<usize> {
        let (shared, before) = (self.shared(), filter.updated_before);
        let erase = async |instance: &InstanceInfo| {
            let erased = shared.coordinator.request(&instance.address, Command::Erase { before }).await;
            erased.map_err(|error| error.context(&instance.address))
        };
        let (mut pages, mut count, mut failure) = (pin!(self.prunable(filter).await?), 0, None);
        while let Some(page) = pages.try_next().await? {
            for erased in join_all(page.iter().map(erase)).await {
                match erased {
                    Ok(receipt) => count += usize::from(matches!(receipt, Receipt::Done)),
                    Err(error) => drop(failure.get_or_insert(error)),
                }
            }
        }
        failure.map_or(Ok(count), |error| Err(error.context(format_args!("erased {count}, but not all"))))
    }

    /// Deletes the runs that ended before that time, of the tenant, flow or instance that `filter` names, and returns
    /// their number. Their instances keep their state. With a run go its trace and its idempotency key.
    ///
    /// An instance that cannot be read holds up no other. The first such failure is the error.
    pub async fn expire_runs(&self, filter: &RunFilter, before: Timestamp) -> Result<usize> {
        let (shared, RunFilter { tenant, flow, instance, .. }) = (self.shared(), filter.clone());
        let expire = async |address: Address| {
            let mut count = 0;
            while let more @ 1.. = shared.coordinator.request(&address, Command::Expire { before }).await?.count() {
                count += more;
            }
            Ok(count)
        };
        let mut filter = RunFilter { tenant, flow, instance, limit: PAGE, ..RunFilter::default() };
        let (mut count, mut failure) = (0, None::<Error>);
        loop {
            let page = shared.journal.runs(&filter).await?;
            let Some(last) = page.last() else { break };
            filter.after = Some(last.info.position);
            let old = page.iter().filter(|row| row.info.ended_at.is_some_and(|at| at < before));
            let instances = BTreeSet::from_iter(old.map(|row| row.info.address.clone()));
            for expired in join_all(instances.into_iter().map(expire)).await {
                count +=
                    expired.inspect_err(|error: &Error| _ = failure.get_or_insert_with(|| error.clone())).unwrap_or(0);
            }
            if last.info.accepted_at >= before {
                break;
            }
        }
        failure.map_or(Ok(count), |error| Err(error.context(format_args!("expired {count}, but not all"))))
    }

    /// What [`prune`](Self::prune) would erase, a page at a time. It loads no instance, which would make its runs go on.
    #[doc(hidden)]
    pub async fn prunable(&self, filter: &InstanceFilter) -> Result<impl Stream<Item = Result<Vec<InstanceInfo>>>> {
        let (shared, unsettled) = (self.shared(), self.unsettled_receivers(filter.tenant.clone()).await?);
        let first = InstanceFilter { limit: PAGE, recent_first: false, ..filter.clone() };
        Ok(stream::try_unfold((first, unsettled), async move |(mut filter, unsettled)| {
            let mut page = shared.journal.find_instances(&filter).await?;
            let Some(last) = page.last() else { return Ok(None) };
            filter.after = Some(last.address.clone());
            page.retain(|instance| !unsettled.contains(&instance.address));
            let busy = join_all(page.iter().map(|instance| is_in_use(shared, &instance.address))).await;
            let mut busy = busy.into_iter().collect::<Result<Vec<_>>>()?.into_iter();
            page.retain(|_| busy.next() == Some(false));
            Ok(Some((page, (filter, unsettled))))
        }))
    }

    /// The receivers of messages that unfinished runs have sent, and have not recorded as done. Such a run
    /// delivers its message again when it goes on, and only the receiver's record makes that start nothing.
    async fn unsettled_receivers(&self, tenant: Option<String>) -> Result<HashSet<Address>> {
        let (mut senders, mut receivers) = (Vec::new(), HashSet::new());
        let note = |row: &RunRow| senders.extend(row.may_be_sending().then(|| row.clone()));
        self.shared().journal.each_row(RunFilter { tenant, unfinished: true, ..RunFilter::default() }, note).await?;
        for sender in &senders {
            let unsettled = self.shared().journal.unsettled_receivers(sender).await.or_else(unless_damaged);
            receivers.extend(unsettled.map_err(|error| error.context(&sender.info.address))?);
        }
        Ok(receivers)
    }
}
