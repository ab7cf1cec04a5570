//! One life of a simulated node: its connection to the store, and the faults that strike it there.

use std::{
    collections::BTreeMap,
    future::{pending, poll_fn},
    pin::{Pin, pin},
    sync::Arc,
    task::{Poll, ready},
    time::Duration,
};

use flowact::{Address, Code, Error, Id, InstanceFilter, InstanceInfo, Result, RunFilter, Timestamp, Value};
use flowact_actors::{
    cluster::{Ask, Bound, Directory, Lease, NodeId},
    journal::{
        Branch, Branched, Commit, Entry, Envelope, Journal, Letter, LetterChange, LetterFilter, MemoryJournal, RunRow,
        Source, Spent, Stored,
    },
};
use futures_util::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;
use tokio::time::{Sleep, sleep};

use super::store::{LEASE_TIME, Store};

/// What strikes a process at one of its writes, which is `kept` or not.
#[derive(Clone, Copy, Debug)]
pub enum Fault {
    Crash {
        kept: bool,
    },
    Error {
        kept: bool,
    },
    /// The write is kept, and the process stands still for so many seconds before it hears so.
    Pause(u64),
}

/// The faults of a trial, by the number of the write that each strikes.
#[derive(Default)]
pub struct Schedule {
    pub faults: BTreeMap<usize, Fault>,
    pub writes: usize,
}

#[derive(Default)]
enum Health {
    #[default]
    Running,
    Paused(Pin<Box<Sleep>>),
    Dead,
}

#[derive(Clone)]
pub struct Process {
    store: Arc<Mutex<Store>>,
    journal: MemoryJournal,
    schedule: Arc<Mutex<Schedule>>,
    health: Arc<Mutex<Health>>,
    /// The node's number, and until when it is certain of its lease.
    membership: Arc<Mutex<(NodeId, Timestamp)>>,
}

impl Process {
    pub fn join(store: &Arc<Mutex<Store>>, schedule: &Arc<Mutex<Schedule>>) -> Self {
        let membership = Arc::new(Mutex::new((store.lock().renew(None), Timestamp::now() + LEASE_TIME)));
        let journal = store.lock().journal.clone();
        Self { store: store.clone(), journal, schedule: schedule.clone(), health: Arc::default(), membership }
    }

    /// Drives the work of the process, except while it is paused, until it crashes.
    pub async fn live(&self, work: impl Future<Output = ()>) {
        let mut work = pin!(async { tokio::join!(work, self.keep_renewing()) });
        poll_fn(|cx| {
            if let Health::Paused(pause) = &mut *self.health.lock() {
                ready!(pause.poll_unpin(cx));
            }
            *self.health.lock() = Health::Running;
            let _ = work.poll_unpin(cx);
            match &mut *self.health.lock() {
                Health::Running => Poll::Pending,
                Health::Paused(_) => {
                    cx.waker().wake_by_ref();
                    Poll::Pending
                }
                Health::Dead => Poll::Ready(()),
            }
        })
        .await;
    }

    async fn keep_renewing(&self) {
        loop {
            sleep(LEASE_TIME / 5).await;
            let mut membership = self.membership.lock();
            *membership = (self.store.lock().renew(Some(membership.0)), Timestamp::now() + LEASE_TIME);
        }
    }

    /// Takes up to a few milliseconds, so that calls overtake each other. A dead process gets no further.
    async fn travel(&self) {
        sleep(Duration::from_millis(fastrand::u64(..4))).await;
        if matches!(*self.health.lock(), Health::Dead) {
            pending::<()>().await;
        }
    }

    fn read<'a, T: Send + 'a>(
        &'a self,
        read: impl FnOnce() -> BoxFuture<'a, Result<T>> + Send + 'a,
    ) -> BoxFuture<'a, Result<T>> {
        Box::pin(async move {
            self.travel().await;
            let found = read().await;
            self.travel().await;
            found
        })
    }

    fn write<'a, T: Send + 'a>(
        &'a self,
        write: impl FnOnce(&mut Store) -> Result<T> + Send + 'a,
    ) -> BoxFuture<'a, Result<T>> {
        Box::pin(async move {
            self.travel().await;
            let fault = {
                let Schedule { faults, writes } = &mut *self.schedule.lock();
                *writes += 1;
                faults.remove(writes)
            };
            let lost = || Err(Error::new(Code::Store, "the connection was lost"));
            let is_kept = !matches!(fault, Some(Fault::Crash { kept: false } | Fault::Error { kept: false }));
            let mut outcome = if is_kept { write(&mut self.store.lock()) } else { lost() };
            match fault {
                Some(Fault::Crash { .. }) => *self.health.lock() = Health::Dead,
                Some(Fault::Pause(seconds)) => {
                    *self.health.lock() = Health::Paused(Box::pin(sleep(Duration::from_secs(seconds))))
                }
                Some(Fault::Error { .. }) => outcome = lost(),
                None => {}
            }
            self.travel().await;
            outcome
        })
    }

    fn change<'a, T: Send + 'a>(
        &'a self,
        change: impl FnOnce(&mut Store) -> T + Send + 'a,
    ) -> BoxFuture<'a, Result<T>> {
        self.write(|store| Ok(change(store)))
    }
}

impl Journal for Process {
    fn accounts(&self) -> &dyn flowact_actors::journal::Accounts {
        &self.journal
    }

    fn commit(&self, commit: Arc<Commit>) -> BoxFuture<'_, Result<()>> {
        self.write(move |store| store.commit(&commit))
    }

    fn erase<'a>(&'a self, address: &'a Address, fence: u64) -> BoxFuture<'a, Result<()>> {
        self.write(move |store| {
            store.check_fence(address, fence)?;
            store.journal.erase(address, fence).now_or_never().unwrap()
        })
    }

    fn branch(&self, branch: Branch) -> BoxFuture<'_, Result<Branched>> {
        self.write(move |store| store.journal.branch(branch).now_or_never().unwrap())
    }

    fn directory(&self) -> Option<Arc<dyn Directory>> {
        Some(Arc::new(self.clone()))
    }

    fn load<'a>(&'a self, address: &'a Address) -> BoxFuture<'a, Result<Stored>> {
        self.read(|| self.journal.load(address))
    }

    fn entries<'a>(&'a self, address: &'a Address, after: u64, limit: usize) -> BoxFuture<'a, Result<Vec<Entry>>> {
        self.read(move || self.journal.entries(address, after, limit))
    }

    fn run(&self, id: Id) -> BoxFuture<'_, Result<Option<RunRow>>> {
        self.read(move || self.journal.run(id))
    }

    fn runs<'a>(&'a self, filter: &'a RunFilter) -> BoxFuture<'a, Result<Vec<RunRow>>> {
        self.read(|| self.journal.runs(filter))
    }

    fn pending(&self, id: Id) -> BoxFuture<'_, Result<u64>> {
        self.read(move || self.journal.pending(id))
    }

    fn instances<'a>(&'a self, filter: &'a InstanceFilter) -> BoxFuture<'a, Result<Vec<InstanceInfo>>> {
        self.read(|| self.journal.instances(filter))
    }

    fn source(&self, hash: Id) -> BoxFuture<'_, Result<Option<Source>>> {
        self.read(move || self.journal.source(hash))
    }

    fn spent(&self, meter: Id) -> BoxFuture<'_, Result<Spent>> {
        self.read(move || self.journal.spent(meter))
    }

    fn cached(&self, key: Id) -> BoxFuture<'_, Result<Option<Value>>> {
        self.read(move || self.journal.cached(key))
    }

    fn letter(&self, slot: Id) -> BoxFuture<'_, Result<Option<Letter>>> {
        self.read(move || self.journal.letter(slot))
    }

    // A poll, like `due`.
    fn envelopes<'a>(&'a self, filter: &'a LetterFilter) -> BoxFuture<'a, Result<Vec<Envelope>>> {
        self.journal.envelopes(filter)
    }

    fn change_letter(&self, change: LetterChange) -> BoxFuture<'_, Result<bool>> {
        self.write(move |store| store.journal.change_letter(change).now_or_never().unwrap())
    }
}

impl Directory for Process {
    fn cluster(&self) -> Id {
        Id::derive(&[])
    }

    fn lease_time(&self) -> Duration {
        LEASE_TIME
    }

    fn node(&self) -> Option<NodeId> {
        let (node, certain_until) = *self.membership.lock();
        (Timestamp::now() < certain_until).then_some(node)
    }

    fn claim<'a>(&'a self, address: &'a Address) -> BoxFuture<'a, Result<Lease>> {
        let node = self.membership.lock().0;
        self.write(move |store| store.claim(node, address))
    }

    fn release<'a>(&'a self, address: &'a Address, fence: u64, due: Option<Timestamp>) -> BoxFuture<'a, Result<()>> {
        self.change(move |store| store.release(address, fence, due))
    }

    // The two polls are no places for faults, which would otherwise nearly all strike an idle node.
    fn due(&self, limit: usize) -> BoxFuture<'_, Result<Vec<Address>>> {
        std::future::ready(Ok(self.store.lock().due(limit))).boxed()
    }

    fn notifications(&self, limit: usize) -> BoxFuture<'_, Result<Vec<(Id, u64)>>> {
        std::future::ready(Ok(self.store.lock().notifications(limit))).boxed()
    }

    fn begin_ask<'a>(&'a self, ask: &'a Ask) -> BoxFuture<'a, Result<Option<Vec<Address>>>> {
        self.change(|store| store.begin_ask(ask))
    }

    fn end_ask(&self, run: Id) -> BoxFuture<'_, Result<()>> {
        self.change(move |store| store.end_ask(run))
    }

    fn told(&self, run: Id, mark: u64) -> BoxFuture<'_, Result<()>> {
        self.change(move |store| store.told(run, mark))
    }

    fn reserve<'a>(
        &'a self,
        _: &'a Address,
        step: Id,
        bounds: &'a [Bound],
    ) -> BoxFuture<'a, Result<Option<(usize, Spent)>>> {
        self.change(move |store| store.reserve(step, bounds))
    }

    fn post_parcel(&self, id: Id, bytes: Vec<u8>) -> BoxFuture<'_, Result<()>> {
        self.change(move |store| drop(store.parcels.insert(id, bytes)))
    }

    fn collect_parcel(&self, id: Id) -> BoxFuture<'_, Result<Option<Vec<u8>>>> {
        self.change(move |store| store.parcels.remove(&id))
    }
}
