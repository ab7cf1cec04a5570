//! A journal that a test can watch, slow down and break.

use std::{future::pending, sync::Arc, time::Duration};

use flowact::{Address, Code, Error, Id, InstanceFilter, InstanceInfo, Result, RunFilter, Value};
use flowact_actors::journal::{
    Branch, Branched, Commit, Entry, Envelope, Journal, Letter, LetterChange, LetterFilter, MemoryJournal, RunRow,
    Source, Spent, Stored,
};
use futures_util::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;
use tokio::sync::Notify;

/// What happens at one commit, which is `kept` or not.
#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// The process dies: no commit returns until [`Disk::mend`].
    Crash { kept: bool },
    /// The commit reports an error.
    Error { kept: bool },
}

#[derive(Default)]
pub struct Disk {
    journal: MemoryJournal,
    state: Mutex<State>,
    pub crashed: Notify,
}

#[derive(Default)]
struct State {
    kept: Vec<Arc<Commit>>,
    /// The fault, and how many commits come before it.
    fault: Option<(usize, Fault)>,
    dead: bool,
    is_full: bool,
    delays: Option<fastrand::Rng>,
    loads: usize,
    entries_loaded: usize,
}

impl Disk {
    /// From now on reads and commits take up to a few milliseconds, so that they overtake each other.
    pub fn stagger(&self, seed: u64) {
        self.state.lock().delays = Some(fastrand::Rng::with_seed(seed));
    }

    pub fn break_after(&self, commits: usize, fault: Fault) {
        self.state.lock().fault = Some((commits, fault));
    }

    pub fn fail_until_mended(&self) {
        self.state.lock().is_full = true;
    }

    pub fn mend(&self) {
        let mut state = self.state.lock();
        (state.fault, state.dead, state.is_full) = (None, false, false);
        self.crashed.notified().now_or_never();
    }

    pub fn commits(&self) -> Vec<Arc<Commit>> {
        self.state.lock().kept.clone()
    }

    pub fn entries(&self) -> Vec<Entry> {
        self.commits().iter().flat_map(|commit| commit.entries.clone()).collect()
    }

    pub fn loads(&self) -> usize {
        self.state.lock().loads
    }

    /// How many entries the latest load read.
    pub fn entries_loaded(&self) -> usize {
        self.state.lock().entries_loaded
    }

    async fn delay(&self) {
        let millis = self.state.lock().delays.as_mut().map_or(0, |delays| delays.u64(..4));
        if millis > 0 {
            tokio::time::sleep(Duration::from_millis(millis)).await;
        }
    }

    fn next_fault(&self) -> Option<Fault> {
        let mut state = self.state.lock();
        let fault = match state.fault.take() {
            _ if state.dead => Some(Fault::Crash { kept: false }),
            _ if state.is_full => Some(Fault::Error { kept: false }),
            Some((0, fault)) => Some(fault),
            later => {
                state.fault = later.map(|(commits, fault)| (commits - 1, fault));
                None
            }
        };
        state.dead = matches!(fault, Some(Fault::Crash { .. }));
        fault
    }
}

impl Journal for Disk {
    fn accounts(&self) -> &dyn flowact_actors::journal::Accounts {
        &self.journal
    }

    fn branch(&self, branch: Branch) -> BoxFuture<'_, Result<Branched>> {
        self.journal.branch(branch)
    }

    fn commit(&self, commit: Arc<Commit>) -> BoxFuture<'_, Result<()>> {
        Box::pin(async move {
            self.delay().await;
            let fault = self.next_fault();
            if let None | Some(Fault::Crash { kept: true } | Fault::Error { kept: true }) = fault {
                self.journal.commit(commit.clone()).await.unwrap();
                self.state.lock().kept.push(commit);
            }
            if let Some(Fault::Crash { .. }) = fault {
                self.crashed.notify_one();
                pending::<()>().await;
            }
            self.delay().await;
            fault.map_or(Ok(()), |_| Err(Error::new(Code::Store, "the disk is full")))
        })
    }

    fn load<'a>(&'a self, address: &'a Address) -> BoxFuture<'a, Result<Stored>> {
        Box::pin(async move {
            self.delay().await;
            let stored = self.journal.load(address).await?;
            self.state.lock().loads += 1;
            self.state.lock().entries_loaded = stored.entries.len();
            Ok(stored)
        })
    }

    fn entries<'a>(&'a self, address: &'a Address, after: u64, limit: usize) -> BoxFuture<'a, Result<Vec<Entry>>> {
        self.journal.entries(address, after, limit)
    }

    fn run(&self, id: Id) -> BoxFuture<'_, Result<Option<RunRow>>> {
        Box::pin(async move {
            let row = self.journal.run(id).await;
            self.delay().await;
            row
        })
    }

    fn runs<'a>(&'a self, filter: &'a RunFilter) -> BoxFuture<'a, Result<Vec<RunRow>>> {
        self.journal.runs(filter)
    }

    fn pending(&self, id: Id) -> BoxFuture<'_, Result<u64>> {
        self.journal.pending(id)
    }

    fn instances<'a>(&'a self, filter: &'a InstanceFilter) -> BoxFuture<'a, Result<Vec<InstanceInfo>>> {
        self.journal.instances(filter)
    }

    fn source(&self, hash: Id) -> BoxFuture<'_, Result<Option<Source>>> {
        self.journal.source(hash)
    }

    fn spent(&self, meter: Id) -> BoxFuture<'_, Result<Spent>> {
        self.journal.spent(meter)
    }

    fn cached(&self, key: Id) -> BoxFuture<'_, Result<Option<Value>>> {
        self.journal.cached(key)
    }

    fn letter(&self, slot: Id) -> BoxFuture<'_, Result<Option<Letter>>> {
        self.journal.letter(slot)
    }

    fn envelopes<'a>(&'a self, filter: &'a LetterFilter) -> BoxFuture<'a, Result<Vec<Envelope>>> {
        self.journal.envelopes(filter)
    }

    fn change_letter(&self, change: LetterChange) -> BoxFuture<'_, Result<bool>> {
        self.journal.change_letter(change)
    }

    fn erase<'a>(&'a self, address: &'a Address, fence: u64) -> BoxFuture<'a, Result<()>> {
        self.journal.erase(address, fence)
    }
}
