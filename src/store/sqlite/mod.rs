//! The journal in one SQLite file.

mod accounts;
mod branch;
mod collections;
mod fault;
mod files;
mod format;
mod letters;
mod pace;
mod pool;
mod read;
mod reader;
mod reserve;
mod sql;
mod write;
mod writer;

use std::{
    fmt,
    path::{self, Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
};

use crossbeam_channel::unbounded;
use flowact_actors::{
    Address, Id, Result, Value,
    journal::{
        Branch, Branched, Commit, Entry, Envelope, InstanceFilter, InstanceInfo, Journal, Letter, LetterChange,
        LetterFilter, RunFilter, RunRow, Source, Spent, Stored,
    },
};
use futures_util::future::BoxFuture;
use rusqlite::Connection;
use tokio::sync::oneshot;

use self::{
    fault::{Fault, Outcome},
    pool::Pool,
    reader::Reader,
    write::Change,
    writer::{Job, Writer},
};
use super::{class, codec, letters::ChangeRow, questions::restored};

/// Enough that loading a large instance does not hold up the short reads of others.
const READERS: usize = 3;

type Query = Box<dyn FnOnce(&mut Reader) + Send>;

/// A store in one SQLite file, which has one writer at a time and any number of readers.
///
/// A commit returns once it would survive a power loss. Dropping the store waits for the commits in flight and releases
/// its lock, as [`Journal::close`] does without blocking.
///
/// ```
/// use flowact::store::Sqlite;
///
/// # let folder = tempfile::tempdir()?;
/// let path = folder.path().join("app.db");
/// let store = Sqlite::open(&path)?;
/// assert!(Sqlite::open(&path).is_err());
/// assert!(Sqlite::open_read_only(&path).is_ok());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Sqlite {
    path: PathBuf,
    threads: Arc<Threads>,
    is_full: Arc<AtomicBool>,
}

/// The readers stop first, because only the last connection to close can remove the write-ahead log.
struct Threads {
    readers: Pool<Query>,
    writer: Option<Pool<Job>>,
}

impl Sqlite {
    /// Opens the store for writing, and creates it and its folders, private to the user, if they are missing. Blocks.
    ///
    /// Fails as [`Busy`](flowact_actors::Code::Busy) while another writer has it open. A file that is not a store, or
    /// has a newer format, is refused and left untouched.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let open = |path: &Path| {
            // A connection that can write may change a file merely by closing, so the first look is read-only.
            Reader::new(&resolve(path)?, false).read(|_| Ok(()))?;
            files::create(path)?;
            let path = resolve(path)?;
            let (writer, (queue, jobs)) = (Writer::open(&path)?, unbounded());
            let is_full = writer.reserve.is_spent.clone();
            Self::start(path, Some(Pool::start("flowact-writer", queue, [move || writer.serve(&jobs)])?), is_full)
        };
        open(path.as_ref()).map_err(|fault| fault.at(path.as_ref()))
    }

    /// Opens the store for reading, with or without a writer at work, and never changes it. Blocks.
    ///
    /// A missing file reads as an empty store. Commits and erasures fail.
    pub fn open_read_only(path: impl AsRef<Path>) -> Result<Self> {
        let open = |path: &Path| {
            let path = resolve(path)?;
            Reader::new(&path, false).read(|_| Ok(()))?;
            Self::start(path, None, Arc::default())
        };
        open(path.as_ref()).map_err(|fault| fault.at(path.as_ref()))
    }

    fn start(path: PathBuf, writer: Option<Pool<Job>>, is_full: Arc<AtomicBool>) -> Outcome<Self> {
        let (queue, queries) = unbounded::<Query>();
        let workers = (0..READERS).map(|_| {
            let (queries, mut reader) = (queries.clone(), Reader::new(&path, writer.is_some()));
            move || queries.into_iter().for_each(|query| query(&mut reader))
        });
        let readers = Pool::start("flowact-reader", queue, workers)?;
        Ok(Self { path, threads: Arc::new(Threads { readers, writer }), is_full })
    }

    fn read<T: Send + 'static>(
        &self,
        query: impl Fn(&Connection) -> Outcome<T> + Send + 'static,
    ) -> BoxFuture<'_, Result<T>> {
        let (reply, answer) = oneshot::channel();
        self.threads.readers.submit(Box::new(move |reader| {
            if !reply.is_closed() {
                let _ = reply.send(reader.read(query));
            }
        }));
        Box::pin(async { answer.await.unwrap_or(Err(Fault::Closed)).map_err(|fault| fault.at(&self.path)) })
    }

    /// The change is queued before this returns, and is made whether or not anyone waits for it.
    fn write(&self, change: Outcome<Change>) -> BoxFuture<'_, Result<()>> {
        let (done, result) = oneshot::channel();
        match (&self.threads.writer, change) {
            (Some(writer), Ok(change)) => writer.submit(Job { change, done }),
            (Some(_), Err(fault)) => drop(done.send(Err(fault.at(&self.path)))),
            (None, _) => drop(done.send(Err(Fault::OpenedToRead.at(&self.path)))),
        }
        Box::pin(async { result.await.unwrap_or_else(|_| Err(Fault::Closed.at(&self.path))) })
    }
}

/// Follows links, so that all names of a store lead to the same lock and log.
fn resolve(path: &Path) -> Outcome<PathBuf> {
    Ok(path.canonicalize().or_else(|_| path::absolute(path))?)
}

impl fmt::Debug for Sqlite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sqlite").field("path", &self.path).field("read_only", &self.threads.writer.is_none()).finish()
    }
}

impl Journal for Sqlite {
    fn commit(&self, commit: Arc<Commit>) -> BoxFuture<'_, Result<()>> {
        self.write(Change::commit(commit))
    }

    fn load<'a>(&'a self, address: &'a Address) -> BoxFuture<'a, Result<Stored>> {
        let address = address.clone();
        Box::pin(restored(self, self.read(move |db| read::load(db, &address)), |stored| &mut stored.unfinished))
    }

    fn entries<'a>(&'a self, address: &'a Address, after: u64, limit: usize) -> BoxFuture<'a, Result<Vec<Entry>>> {
        let address = address.clone();
        self.read(move |db| read::entries(db, &address, after, limit))
    }

    fn run(&self, id: Id) -> BoxFuture<'_, Result<Option<RunRow>>> {
        Box::pin(restored(self, self.read(move |db| read::run(db, id)), Option::as_mut_slice))
    }

    fn runs<'a>(&'a self, filter: &'a RunFilter) -> BoxFuture<'a, Result<Vec<RunRow>>> {
        let filter = filter.clone();
        Box::pin(restored(self, self.read(move |db| read::runs(db, &filter)), Vec::as_mut_slice))
    }

    fn any_cancelled<'a>(&'a self, ids: &'a [Id]) -> BoxFuture<'a, Result<bool>> {
        let ids = ids.to_vec();
        self.read(move |db| read::any_cancelled(db, &ids))
    }

    fn pending(&self, id: Id) -> BoxFuture<'_, Result<u64>> {
        self.read(move |db| read::pending(db, id))
    }

    fn instances<'a>(&'a self, filter: &'a InstanceFilter) -> BoxFuture<'a, Result<Vec<InstanceInfo>>> {
        let filter = filter.clone();
        self.read(move |db| read::instances(db, &filter))
    }

    fn source(&self, hash: Id) -> BoxFuture<'_, Result<Option<Source>>> {
        self.read(move |db| Ok(read::record(db, sql::SOURCE, [hash.as_bytes()])?.map(|text| Source { hash, text })))
    }

    fn spent(&self, meter: Id) -> BoxFuture<'_, Result<Spent>> {
        self.read(move |db| read::spent(db, meter))
    }

    fn cached(&self, key: Id) -> BoxFuture<'_, Result<Option<Value>>> {
        self.read(move |db| read::record(db, sql::CACHED, [key.as_bytes()]))
    }

    fn letter(&self, slot: Id) -> BoxFuture<'_, Result<Option<Letter>>> {
        self.read(move |db| letters::letter(db, slot))
    }

    fn envelopes<'a>(&'a self, filter: &'a LetterFilter) -> BoxFuture<'a, Result<Vec<Envelope>>> {
        let filter = filter.clone();
        self.read(move |db| letters::envelopes(db, &filter))
    }

    fn change_letter(&self, change: LetterChange) -> BoxFuture<'_, Result<bool>> {
        let held = Arc::<AtomicBool>::default();
        let written =
            self.write(ChangeRow::of(&change).map(|row| Change::Letter(row, held.clone())).map_err(Fault::from));
        Box::pin(async move { written.await.map(|()| held.load(Relaxed)) })
    }

    fn erase<'a>(&'a self, address: &'a Address, _fence: u64) -> BoxFuture<'a, Result<()>> {
        self.write(Ok(Change::Erase(address.clone())))
    }

    fn branch(&self, branch: Branch) -> BoxFuture<'_, Result<Branched>> {
        let outcome = Arc::new(parking_lot::Mutex::new(Branched::Done));
        let written = self.write(branch::Branching::new(branch, outcome.clone()).map(Change::Branch));
        Box::pin(async move { written.await.map(|()| *outcome.lock()) })
    }

    fn accounts(&self) -> &dyn flowact_actors::journal::Accounts {
        self
    }

    fn has_room(&self) -> bool {
        !self.is_full.load(Relaxed)
    }

    fn close(&self) -> BoxFuture<'_, Result<()>> {
        let (threads, (done, closed)) = (self.threads.clone(), oneshot::channel());
        let closing = thread::Builder::new().name("flowact-close".into()).spawn(move || {
            threads.stop();
            let _ = done.send(());
        });
        Box::pin(async {
            closing.map_err(|cause| Fault::from(cause).at(&self.path))?;
            closed.await.map_err(|_| Fault::Closed.at(&self.path))
        })
    }
}

impl Drop for Sqlite {
    fn drop(&mut self) {
        self.threads.stop();
    }
}

impl Threads {
    fn stop(&self) {
        self.readers.stop();
        self.writer.iter().for_each(Pool::stop);
    }
}
