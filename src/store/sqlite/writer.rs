//! The one connection that writes, which commits all waiting changes together and so shares each wait for the disk.

use std::{
    iter,
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

use crossbeam_channel::{Receiver, RecvTimeoutError};
use flowact_actors::Result;
use rusqlite::{Connection, MAIN_DB, OpenFlags};
use tokio::sync::oneshot;

use super::{
    fault::{Fault, Outcome},
    files::Lock,
    format,
    pace::Pace,
    read,
    reserve::Reserve,
    sql,
    write::{Change, execute},
};

/// Bounds how long the first change of a group waits for the last.
const LARGEST_GROUP: usize = 512;
/// So many share a sync well enough not to wait for more.
const AMPLE_GROUP: usize = 64;
/// How long a commit waits for another program that holds one of SQLite's locks.
const PATIENCE: Duration = Duration::from_secs(5);
/// How long all commits may be held up by readers that keep the log from being emptied.
const PATIENCE_WITH_READERS: Duration = Duration::from_millis(100);
const EMPTY_LOG_RETRY: Duration = Duration::from_secs(2);
/// All commits wait while the log is copied into the file. Left to SQLite, which copies 1,000 pages at a time, that
/// takes as long as thirty small commits.
const GROUPS_BETWEEN_COPIES: u64 = 32;

pub struct Job {
    pub change: Change,
    pub done: oneshot::Sender<Result<()>>,
}

pub struct Writer {
    db: Connection,
    path: PathBuf,
    /// Counted here, so that erasing the newest run does not hand its position to another while a reader is paging.
    last_position: i64,
    /// When to try emptying the log, while it holds erased text.
    empty_log_at: Option<Instant>,
    pub reserve: Reserve,
    /// Last, so that it is released after the connection has closed.
    _lock: Lock,
}

impl Writer {
    pub fn open(path: &Path) -> Outcome<Self> {
        let lock = Lock::take(path)?;
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let mut db = Connection::open_with_flags(path, flags)?;
        if db.is_readonly(MAIN_DB)? {
            return Err(Fault::Unwritable);
        }
        db.busy_timeout(PATIENCE)?;
        db.set_prepared_statement_cache_capacity(sql::COUNT);
        if format::of(&db)? == 0 {
            db.execute_batch("PRAGMA auto_vacuum = FULL")?;
        }
        // `fullfsync` is for macOS, whose plain sync leaves data in the drive's cache. `temp_store` keeps users' text
        // out of temporary files.
        db.execute_batch(
            "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA journal_mode = WAL; PRAGMA secure_delete = ON;
             PRAGMA temp_store = MEMORY; PRAGMA journal_size_limit = 8388608; PRAGMA cache_size = -8192",
        )?;
        format::upgrade(&mut db)?;
        let last_position = read::integers(&db, sql::LAST_POSITION, [])?.pop().unwrap_or(0);
        Ok(Self {
            db,
            path: path.into(),
            last_position,
            empty_log_at: None,
            reserve: Reserve::beside(path),
            _lock: lock,
        })
    }

    /// Works until the last sender is gone, then folds the log into the file.
    pub fn serve(mut self, jobs: &Receiver<Job>) {
        let (mut pace, mut last_began) = (Pace::default(), Instant::now());
        for count in 1u64.. {
            let wait = self.empty_log_at.map_or(Duration::MAX, |at| at.saturating_duration_since(Instant::now()));
            let wait = if self.reserve.is_spent() { wait.min(EMPTY_LOG_RETRY) } else { wait };
            let group: Vec<_> = match jobs.recv_timeout(wait) {
                Ok(first) => {
                    if jobs.len() < AMPLE_GROUP {
                        thread::sleep(pace.spacing().saturating_sub(last_began.elapsed()));
                    }
                    iter::once(first).chain(jobs.try_iter()).take(LARGEST_GROUP).collect()
                }
                Err(RecvTimeoutError::Timeout) => Vec::new(),
                Err(RecvTimeoutError::Disconnected) => break,
            };
            last_began = Instant::now();
            self.reserve.renew();
            let results = self.commit(&group);
            if group.iter().any(|job| job.change.erases()) {
                self.empty_log_at.get_or_insert_with(Instant::now);
            }
            if self.empty_log_at.is_some_and(|at| at <= Instant::now()) {
                self.empty_log();
            }
            for (job, result) in group.into_iter().zip(results) {
                let _ = job.done.send(result);
                if let Change::Commit(packed) = job.change {
                    pace.note(packed.commit.runs.iter().map(|row| (row.info.id, row.info.status)));
                }
            }
            if count.is_multiple_of(GROUPS_BETWEEN_COPIES) {
                // Failing loses nothing, and a fault that lasts is met by a commit.
                let _ = self.db.query_row("PRAGMA wal_checkpoint(PASSIVE)", [], |_| Ok(()));
            }
        }
        self.empty_log();
    }

    /// A group that fails is tried again in halves, until each fault is left with the change that meets it.
    fn commit(&mut self, group: &[Job]) -> Vec<Result<()>> {
        let may_grow = !self.reserve.is_spent();
        match group {
            [] => return Vec::new(),
            [job] if !may_grow && !job.change.may_use_reserve() => return vec![Err(Fault::Full.at(&self.path))],
            [_, _, ..] if !may_grow => return group.chunks(1).flat_map(|job| self.commit(job)).collect(),
            _ => {}
        }
        if let Err(fault) = self.begin() {
            return vec![Err(fault.at(&self.path)); group.len()];
        }
        let Err(fault) = self.apply(group) else { return vec![Ok(()); group.len()] };
        if fault.is_lack_of_room() && may_grow {
            self.reserve.spend();
            self.empty_log();
            // One large change may not fit where the others do.
            self.reserve.renew();
        }
        match group {
            [job] if fault.is_lack_of_room() && may_grow && job.change.may_use_reserve() => {
                self.reserve.spend();
                self.commit(group)
            }
            [_] => vec![Err(fault.at(&self.path))],
            _ => group.chunks(group.len().div_ceil(2)).flat_map(|half| self.commit(half)).collect(),
        }
    }

    fn apply(&mut self, group: &[Job]) -> Outcome<()> {
        let applied = group.iter().try_for_each(|job| job.change.apply(&self.db, &mut self.last_position));
        // After some faults SQLite has rolled back already. If that fails for another reason, so does the next `begin`.
        applied
            .and_then(|()| execute(&self.db, sql::COMMIT, []))
            .inspect_err(|_| drop(execute(&self.db, sql::ROLLBACK, [])))
    }

    fn begin(&self) -> Outcome<()> {
        // SQLite would go on writing to a file that nobody can open again.
        if !self.path.try_exists()? {
            return Err(Fault::Removed);
        }
        execute(&self.db, sql::BEGIN_WRITE, [])
    }

    /// Failing loses nothing: what is in the log is read from there.
    fn empty_log(&mut self) {
        let checkpoint = || self.db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get::<_, bool>(0));
        let blocked = self.db.busy_timeout(PATIENCE_WITH_READERS).and_then(|()| checkpoint());
        let _ = self.db.busy_timeout(PATIENCE);
        self.empty_log_at = (!matches!(blocked, Ok(false))).then(|| Instant::now() + EMPTY_LOG_RETRY);
        if let Err(cause) = blocked {
            tracing::warn!(error = %Fault::from(cause).at(&self.path), "the write-ahead log was not emptied");
        }
    }
}

#[cfg(test)]
mod tests {
    use flowact_actors::{Address, Id, journal::Commit};

    use super::*;

    fn job(name: &str, bytes: usize) -> Job {
        let mut random = fastrand::Rng::with_seed(1);
        let text: String = (0..bytes).map(|_| random.alphanumeric()).collect();
        let mut commit = Commit::new(Address::new("chat", name).unwrap());
        commit.cached.push((Id::derive(&[name.as_bytes()]), text.into()));
        Job { change: Change::commit(commit.into()).unwrap(), done: oneshot::channel().0 }
    }

    fn open(folder: &tempfile::TempDir) -> Writer {
        let path = folder.path().join("store.db");
        super::super::files::create(&path).unwrap();
        Writer::open(&path).unwrap()
    }

    #[test]
    fn every_commit_is_synced_to_the_log() {
        let folder = tempfile::tempdir().unwrap();
        let query = "SELECT * FROM pragma_journal_mode, pragma_synchronous";
        let settings = open(&folder).db.query_row(query, [], |row| <(String, u8)>::try_from(row)).unwrap();
        assert_eq!(settings, ("wal".into(), 2));
    }

    #[test]
    fn a_change_that_does_not_fit_fails_alone_and_leaves_no_trace() {
        let folder = tempfile::tempdir().unwrap();
        let mut writer = open(&folder);
        writer.db.execute_batch("PRAGMA max_page_count = 50").unwrap();
        let group = [job("a", 100), job("large", 500_000), job("b", 100)];
        let results = writer.commit(&group);
        assert!(results[0].is_ok() && results[2].is_ok());
        assert!(results[1].as_ref().unwrap_err().message().contains("the disk is full"));
        assert_eq!(read::integers(&writer.db, "SELECT count(*) FROM instances", []).unwrap(), [2]);

        writer.db.execute_batch("PRAGMA max_page_count = 5000").unwrap();
        assert_eq!(writer.commit(&group[1..2]), [Ok(())]);
    }
}
