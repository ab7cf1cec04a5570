//! An instance's writes on their way to the journal: gathered while a commit is in flight, then committed together.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::{
    Address, Code, Error, Id, Result, Timestamp,
    gauge::Gauge,
    journal::{Commit, Drawn, Entry, Journal, Record, RunRow},
    meter::{Meter, Meters},
};

/// Hears how each commit went, with the [roots](Batch::roots) of its runs.
type OnCommit = Box<dyn Fn(&Commit, &[(Id, Id)], &Result<()>) + Send + Sync>;
type Then = Box<dyn FnOnce(Result<()>) + Send>;

/// Used only on the instance's thread. Once a commit has failed, nothing more is written.
pub(crate) struct Log {
    address: Address,
    fence: u64,
    journal: Arc<dyn Journal>,
    activity: Gauge,
    on_commit: OnCommit,
    inner: Mutex<Inner>,
}

#[derive(Default)]
struct Inner {
    last_seq: u64,
    next: Option<Box<Batch>>,
    in_flight: Option<Arc<Commit>>,
    flushing: bool,
    failure: Option<Error>,
}

struct Batch {
    commit: Commit,
    then: Vec<Then>,
    /// A meter that was dropped before its charge is stored would be opened again without it.
    meters: Vec<Arc<Meter>>,
    /// The outside run on whose behalf each run with entries here works, whose listeners hear them too.
    roots: Vec<(Id, Id)>,
}

impl Log {
    pub fn new(address: Address, fence: u64, journal: Arc<dyn Journal>, activity: Gauge, on_commit: OnCommit) -> Self {
        Self { address, fence, journal, activity, on_commit, inner: Mutex::default() }
    }

    pub fn address(&self) -> &Address {
        &self.address
    }

    pub fn last_seq(&self) -> u64 {
        self.inner.lock().last_seq
    }

    pub fn continue_after(&self, seq: u64) {
        self.inner.lock().last_seq = seq;
    }

    pub fn is_idle(&self) -> bool {
        !self.inner.lock().flushing
    }

    pub fn failure(&self) -> Option<Error> {
        self.inner.lock().failure.clone()
    }

    /// Whether the run's row has a write that readers of the journal cannot see yet.
    pub fn holds_row(&self, run: Id) -> bool {
        self.holds(|commit| commit.runs.iter().any(|row| row.info.id == run))
    }

    pub fn holds_letter(&self, slot: Id) -> bool {
        self.holds(|commit| commit.letters.iter().any(|change| change.slot() == slot))
    }

    fn holds(&self, write: impl FnMut(&Commit) -> bool) -> bool {
        let inner = self.inner.lock();
        inner.failure.is_some()
            || inner.next.iter().map(|batch| &batch.commit).chain(inner.in_flight.as_deref()).any(write)
    }

    /// Returns the entry's place and time.
    pub fn append(self: &Arc<Self>, run: Id, record: Record) -> (u64, Timestamp) {
        self.batch(|batch, last_seq| {
            *last_seq += 1;
            let (seq, at) = (*last_seq, Timestamp::now());
            batch.commit.entries.push(Entry { seq, at, run, record });
            (seq, at)
        })
    }

    /// [`append`](Self::append) for a caller that goes on to use the entry.
    pub fn append_copy(self: &Arc<Self>, run: Id, record: Record) -> Entry {
        let (seq, at) = self.append(run, record.clone());
        Entry { seq, at, run, record }
    }

    pub fn echo_to_root(self: &Arc<Self>, run: Id, root: Id) {
        self.batch(|batch, _| {
            if !batch.roots.contains(&(run, root)) {
                batch.roots.push((run, root));
            }
        });
    }

    pub fn put_row(self: &Arc<Self>, row: RunRow) {
        self.write(|commit| match commit.runs.iter_mut().rfind(|earlier| earlier.info.id == row.info.id) {
            Some(earlier) => *earlier = row,
            None => commit.runs.push(row),
        });
    }

    pub fn charge(self: &Arc<Self>, meters: &Meters, spent: Drawn) {
        self.batch(|batch, _| {
            batch
                .commit
                .charges
                .extend(meters.0.iter().map(|meter| (meter.allowance.meter, meter.allowance.count(spent))));
            batch.meters.extend(meters.0.iter().cloned());
        });
    }

    pub fn write(self: &Arc<Self>, write: impl FnOnce(&mut Commit)) {
        self.batch(|batch, _| write(&mut batch.commit));
    }

    /// Calls `then` once all that was written so far is committed.
    pub fn then(self: &Arc<Self>, then: impl FnOnce(Result<()>) + Send + 'static) {
        self.batch(|batch, _| batch.then.push(Box::new(then)));
    }

    pub async fn flushed(self: &Arc<Self>) -> Result<()> {
        if self.is_idle() {
            return self.failure().map_or(Ok(()), Err);
        }
        let (done, outcome) = oneshot::channel();
        self.then(|result| drop(done.send(result)));
        outcome.await.unwrap_or_else(|_| Err(Error::new(Code::Store, "the runtime stopped during a commit")))
    }

    /// As [`flushed`](Self::flushed), and also fails if another node has written to the instance. Otherwise a node that
    /// has lost its lease finds that out only with its next commit.
    pub async fn flushed_and_still_ours(self: &Arc<Self>) -> Result<()> {
        let last = || self.inner.lock().last_seq;
        if self.journal.entries(&self.address, last(), 1).await?.first().is_some_and(|later| later.seq > last()) {
            return Err(Error::new(Code::Store, format_args!("another node has taken over {}", self.address)));
        }
        self.flushed().await
    }

    fn batch<R>(self: &Arc<Self>, add: impl FnOnce(&mut Batch, &mut u64) -> R) -> R {
        let inner = &mut *self.inner.lock();
        if !std::mem::replace(&mut inner.flushing, true) {
            let (log, active) = (self.clone(), self.activity.hold());
            actix::spawn(async move {
                log.flush().await;
                drop(active);
            });
        }
        let commit = || Commit { fence: self.fence, ..Commit::new(self.address.clone()) };
        let empty = || Batch { commit: commit(), then: vec![], meters: vec![], roots: vec![] };
        add(inner.next.get_or_insert_with(|| Box::new(empty())), &mut inner.last_seq)
    }

    async fn flush(&self) {
        loop {
            // Every actor that is ready goes first, so that the pure steps after a write ride along with it.
            if self.journal.has_costly_commits() {
                tokio::task::yield_now().await;
            }
            let Some((commit, then, meters, roots)) = self.inner.lock().next.take().map(|batch| {
                // Kept by value, the commit would make each flush's task several times as large.
                let Batch { commit, then, meters, roots } = *batch;
                (Arc::new(commit), then, meters, roots)
            }) else {
                return;
            };
            let result = self.commit(commit, &roots).await;
            drop(meters);
            let more = {
                let mut inner = self.inner.lock();
                inner.flushing = inner.next.is_some();
                inner.flushing
            };
            then.into_iter().for_each(|then| then(result.clone()));
            if !more {
                return;
            }
        }
    }

    async fn commit(&self, commit: Arc<Commit>, roots: &[(Id, Id)]) -> Result<()> {
        if commit.is_empty() {
            return self.failure().map_or(Ok(()), Err);
        }
        self.inner.lock().in_flight = Some(commit.clone());
        let result = match self.failure() {
            Some(earlier) => Err(earlier),
            None => self.journal.commit(commit.clone()).await,
        };
        self.inner.lock().in_flight = None;
        self.inner.lock().failure = result.clone().err();
        (self.on_commit)(&commit, roots, &result);
        result
    }
}
