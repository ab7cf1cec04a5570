//! The journal in a PostgreSQL database, which several nodes can share.

mod accounts;
mod batch;
mod branch;
mod collections;
mod column;
mod commit;
#[cfg(feature = "cli")]
pub(crate) mod copy;
mod directory;
mod fault;
mod format;
mod letters;
mod membership;
mod node;
mod pool;
mod pooler;
mod read;
mod thread;
mod tls;
pub(crate) mod url;

use std::{fmt, sync::Arc};

use flowact_actors::{
    Address, Id, Result, Value,
    cluster::Directory,
    journal::{
        Branch, Branched, Commit, Entry, Envelope, InstanceFilter, InstanceInfo, Journal, Letter, LetterChange,
        LetterFilter, RunFilter, RunRow, Source, Spent, Stored,
    },
};
use futures_util::{
    TryFutureExt,
    future::{self, BoxFuture},
};
use tokio_postgres::{Row, error::SqlState};

use self::{
    column::{bytes, count},
    fault::{Fault, Outcome},
    node::Node,
    pool::{BRIEFLY, PATIENTLY, Pool, Values, values},
    thread::Thread,
    url::Settings,
};
use super::{
    class,
    codec::{Packed, integer},
    letters::{ChangeRow, FIRST_FORMAT},
    questions::restored,
};

/// A store in the schema `flowact` of a PostgreSQL database. Each process that opens it for writing is a node.
///
/// A commit returns once it would survive a power loss. Dropping the store waits for the commits in flight and hands
/// its instances over, as [`Journal::close`] does without blocking.
///
/// ```no_run
/// # #[tokio::main] async fn main() -> flowact::Result<()> {
/// let store = flowact::store::Postgres::open("postgres://app@db.internal/app?sslmode=verify-full").await?;
/// # Ok(()) }
/// ```
pub struct Postgres {
    name: String,
    pool: Pool,
    /// `None` if the store is only read.
    node: Option<Arc<Node>>,
    /// Whether tables were missing when it was opened, as no writer of this format had set the database up.
    lacked_tables: bool,
    thread: Thread,
}

impl Postgres {
    /// Sets the schema up if it is missing or older, and joins the store's nodes. The database must exist.
    ///
    /// A schema that is not a store, or has a newer format, is refused and left untouched.
    pub async fn open(url: &str) -> Result<Self> {
        let (mut store, settings) = Self::connect(url)?;
        let pool = store.pool.clone();
        let node = store.pool.spawn(async move { Node::join(&settings, pool).await }).await;
        store.node = Some(Arc::new(node.map_err(|fault| store.pool.error(fault))?));
        Ok(store)
    }

    /// Opens the store for reading, joins nothing and never changes it.
    ///
    /// A database without the schema reads as an empty store. Commits and erasures fail.
    pub async fn open_read_only(url: &str) -> Result<Self> {
        let (mut store, _) = Self::connect(url)?;
        let pool = store.pool.clone();
        store.lacked_tables = match store.pool.spawn(async move { format::of(&pool).await }).await {
            Ok(format) => format < FIRST_FORMAT.into(),
            Err(fault) => return Err(store.pool.error(fault)),
        };
        Ok(store)
    }

    fn connect(url: &str) -> Result<(Self, Settings)> {
        let mut settings = Settings::read(url)?;
        // By this name a peer finds the connections of a node that it revokes.
        settings.config.application_name(format!("flowact {:016x}", fastrand::u64(..)));
        let thread = Thread::start().map_err(|fault| fault.at(&settings.name))?;
        let pool =
            Pool::new(&settings, settings.pool_size, &thread.handle).map_err(|fault| fault.at(&settings.name))?;
        Ok((Self { name: settings.name.clone(), pool, node: None, lacked_tables: false, thread }, settings))
    }

    fn node(&self) -> Result<&Node> {
        self.node.as_deref().ok_or_else(|| self.pool.error(Fault::OpenedToRead))
    }

    /// The rows are unpacked on the caller's thread.
    fn read<'a, T>(
        &'a self,
        query: impl AsRef<str> + Send + Sync + 'static,
        values: Values,
        unpack: impl FnOnce(&[Row]) -> Outcome<T> + Send + 'a,
    ) -> BoxFuture<'a, Result<T>> {
        Box::pin(async move {
            let answer = match self.pool.query(BRIEFLY, query, values).await {
                Err(fault) if self.lacked_tables && fault.state() == Some(&SqlState::UNDEFINED_TABLE) => unpack(&[]),
                rows => rows.and_then(|rows| unpack(&rows)),
            };
            answer.map_err(|fault| self.pool.error(fault))
        })
    }

    fn first<'a, T>(
        &'a self,
        query: &'static str,
        values: Values,
        unpack: impl FnOnce(&Row) -> Outcome<T> + Send + 'a,
    ) -> BoxFuture<'a, Result<Option<T>>> {
        self.read(query, values, |rows| rows.first().map(unpack).transpose())
    }

    fn list<T: Send + 'static>(
        &self,
        query: Option<(&'static str, Values)>,
        unpack: fn(&Row) -> Outcome<T>,
    ) -> BoxFuture<'_, Result<Vec<T>>> {
        match query {
            Some((query, values)) => self.read(query, values, move |rows| rows.iter().map(unpack).collect()),
            None => Box::pin(future::ok(Vec::new())),
        }
    }

    fn stop(&self) {
        let node = self.node.clone();
        self.thread.stop_after(Box::pin(async move {
            if let Some(node) = node {
                node.leave().await;
            }
        }));
    }
}

impl fmt::Debug for Postgres {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Postgres").field("url", &self.name).field("read_only", &self.node.is_none()).finish()
    }
}

impl Journal for Postgres {
    fn commit(&self, commit: Arc<Commit>) -> BoxFuture<'_, Result<()>> {
        let packed = Packed::new(commit).map_err(Fault::from).and_then(commit::check);
        match (self.node(), packed.map_err(|fault| self.pool.error(fault))) {
            (Ok(node), Ok(packed)) => node.submit(&node.commits, packed),
            (Err(error), _) | (_, Err(error)) => Box::pin(future::err(error)),
        }
    }

    fn load<'a>(&'a self, address: &'a Address) -> BoxFuture<'a, Result<Stored>> {
        let query = if self.lacked_tables { read::LOAD_FORMAT_1 } else { read::LOAD };
        let stored = self.read(query, values![address.qualified().to_owned()], read::stored);
        Box::pin(restored(self, stored, |stored| &mut stored.unfinished))
    }

    fn entries<'a>(&'a self, address: &'a Address, after: u64, limit: usize) -> BoxFuture<'a, Result<Vec<Entry>>> {
        let values = values![address.qualified().to_owned(), integer(after), read::end_of_page(after, limit)];
        self.read(read::ENTRIES, values, move |rows| {
            read::entries(rows, rows.first().map_or(Ok(0), |row| count(row, 0))?, after, limit)
        })
    }

    fn run(&self, id: Id) -> BoxFuture<'_, Result<Option<RunRow>>> {
        Box::pin(restored(self, self.first(read::ROWS, values![vec![bytes(&id)]], read::run), Option::as_mut_slice))
    }

    fn rows<'a>(&'a self, ids: &'a [Id]) -> BoxFuture<'a, Result<Vec<RunRow>>> {
        let query = (!ids.is_empty()).then(|| (read::ROWS, values![Vec::from_iter(ids.iter().map(bytes))]));
        Box::pin(restored(self, self.list(query, read::listed_run), Vec::as_mut_slice))
    }

    fn runs<'a>(&'a self, filter: &'a RunFilter) -> BoxFuture<'a, Result<Vec<RunRow>>> {
        Box::pin(restored(self, self.list(read::runs_query(filter), read::listed_run), Vec::as_mut_slice))
    }

    fn any_cancelled<'a>(&'a self, ids: &'a [Id]) -> BoxFuture<'a, Result<bool>> {
        let values = values![Vec::from_iter(ids.iter().map(bytes)), i16::from(class::CANCELLED)];
        Box::pin(self.first(read::RUNS_FROM_CLASS, values, |_| Ok(())).map_ok(|found| found.is_some()))
    }

    fn pending(&self, id: Id) -> BoxFuture<'_, Result<u64>> {
        Box::pin(self.first(read::PENDING, values![bytes(&id)], |row| count(row, 0)).map_ok(Option::unwrap_or_default))
    }

    fn instances<'a>(&'a self, filter: &'a InstanceFilter) -> BoxFuture<'a, Result<Vec<InstanceInfo>>> {
        self.list(read::instances_query(filter), read::instance)
    }

    fn source(&self, hash: Id) -> BoxFuture<'_, Result<Option<Source>>> {
        self.first(read::SOURCE, values![bytes(&hash)], move |row| Ok(Source { hash, text: column::record(row, 0)? }))
    }

    fn spent(&self, meter: Id) -> BoxFuture<'_, Result<Spent>> {
        let spent = |row: &Row| Ok(Spent { model_calls: count(row, 0)?, tokens: count(row, 1)? });
        Box::pin(self.first(read::SPENT, values![bytes(&meter)], spent).map_ok(Option::unwrap_or_default))
    }

    fn cached(&self, key: Id) -> BoxFuture<'_, Result<Option<Value>>> {
        self.first(read::CACHED, values![bytes(&key)], |row| column::record(row, 0))
    }

    fn letter(&self, slot: Id) -> BoxFuture<'_, Result<Option<Letter>>> {
        self.first(letters::LETTER, values![bytes(&slot)], letters::letter)
    }

    fn envelopes<'a>(&'a self, filter: &'a LetterFilter) -> BoxFuture<'a, Result<Vec<Envelope>>> {
        self.list(Some(letters::page_query(filter)), letters::envelope)
    }

    fn change_letter(&self, change: LetterChange) -> BoxFuture<'_, Result<bool>> {
        Box::pin(async move {
            self.node()?;
            let values = letters::values_of(ChangeRow::of(&change).map_err(|flaw| self.pool.error(flaw))?);
            let held = self.pool.query(PATIENTLY, letters::CHANGE, values).await;
            held.map(|rows| !rows.is_empty()).map_err(|fault| self.pool.error(fault))
        })
    }

    fn erase<'a>(&'a self, address: &'a Address, fence: u64) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            self.node()?;
            let values = values![address.qualified().to_owned(), integer(fence)];
            let refusals = self.pool.query(PATIENTLY, "SELECT WHERE NOT erase_instance($1, $2)", values).await;
            let erased = refusals.and_then(|any| any.is_empty().then_some(()).ok_or(Fault::Fenced(address.clone())));
            erased.map_err(|fault| self.pool.error(fault))
        })
    }

    fn branch(&self, branch: Branch) -> BoxFuture<'_, Result<Branched>> {
        Box::pin(async move {
            self.node()?;
            let pack = |commit: &Arc<Commit>| commit::check(Packed::new(commit.clone())?);
            let commits =
                branch.commits.iter().map(pack).collect::<Outcome<_>>().map_err(|fault| self.pool.error(fault))?;
            self.pool
                .spawn(branch::keep(self.pool.clone(), branch, commits))
                .await
                .map_err(|fault| self.pool.error(fault))
        })
    }

    fn accounts(&self) -> &dyn flowact_actors::journal::Accounts {
        self
    }

    fn directory(&self) -> Option<Arc<dyn Directory>> {
        Some(self.node.clone()?)
    }

    fn close(&self) -> BoxFuture<'_, Result<()>> {
        self.stop();
        Box::pin(async {
            self.thread.stopped().await;
            Ok(())
        })
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.stop();
    }
}
