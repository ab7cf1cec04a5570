//! Connections to the database, and statements on them that neither hang nor fail at the first hiccup.

use std::{sync::Arc, time::Duration};

use deadpool_postgres::{Hook, HookError, Manager, Object, Runtime};
use flowact_actors::{Error, Result};
use tokio::{
    runtime::Handle,
    sync::OnceCell,
    time::{Instant, sleep, timeout},
};
use tokio_postgres::{Row, types::ToSql};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{
    fault::{Fault, Outcome},
    pooler,
    url::Settings,
};

/// How long a call is tried again. A write rides out a restart of the database.
pub const BRIEFLY: Duration = Duration::from_secs(3);
pub const PATIENTLY: Duration = Duration::from_secs(30);

const CONNECTING: Duration = Duration::from_secs(5);
/// A little more than the `statement_timeout`, so that a server which is there answers first.
const ANSWERING: Duration = Duration::from_secs(35);

/// Every statement is written for an index. A plan is made once, perhaps while its table is empty, so the planner is
/// left no other choice.
const SESSION: &str = "
    SET search_path = flowact; SET default_transaction_isolation = 'read committed'; SET client_min_messages = error;
    SET statement_timeout = '30s'; SET lock_timeout = '5s'; SET idle_in_transaction_session_timeout = '5s';
    SET plan_cache_mode = force_generic_plan; SET jit = off; SET max_parallel_workers_per_gather = 0;
    SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off;
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";

/// A statement's values, owned so that they can go to the store's thread.
pub type Values = Vec<Box<dyn ToSql + Send + Sync>>;

macro_rules! values {
    ($($value:expr),*) => { vec![$(Box::new($value) as Box<dyn tokio_postgres::types::ToSql + Send + Sync>),*] };
}
pub(super) use values;

/// Opens its connections when they are first needed.
#[derive(Clone)]
pub struct Pool {
    connections: deadpool_postgres::Pool,
    thread: Handle,
    name: Arc<str>,
}

impl Pool {
    pub fn new(settings: &Settings, size: usize, thread: &Handle) -> Outcome<Self> {
        let mut config = settings.config.clone();
        if config.get_connect_timeout().is_none() {
            config.connect_timeout(CONNECTING);
        }
        if config.get_tcp_user_timeout().is_none() {
            // Otherwise a connection to a machine that has vanished looks sound for hours.
            config.tcp_user_timeout(2 * CONNECTING).keepalives_idle(CONNECTING).keepalives_interval(CONNECTING);
        }
        let each_host = config.get_connect_timeout().copied().unwrap_or(CONNECTING);
        let all_hosts = each_host.saturating_mul(config.get_hosts().len().max(1) as u32);
        let known = Arc::new((config.clone(), settings.tls.clone(), OnceCell::new()));
        let set_up = Hook::async_fn(move |client, _| {
            let known = known.clone();
            Box::pin(async move {
                let (config, tls, is_shared) = &*known;
                let look = || pooler::shares_sessions(client, config, MakeRustlsConnect::new(tls.clone()));
                if *is_shared.get_or_try_init(look).await.map_err(HookError::Backend)? {
                    return Err(HookError::message("the session is shared"));
                }
                client.batch_execute(SESSION).await.map_err(HookError::Backend)
            })
        });
        let manager = Manager::new(config, MakeRustlsConnect::new(settings.tls.clone()));
        let builder = deadpool_postgres::Pool::builder(manager).max_size(size).post_create(set_up);
        let connections = builder.runtime(Runtime::Tokio1).create_timeout(Some(all_hosts)).build();
        let connections = connections.map_err(|cause| Fault::Unstarted(cause.to_string()))?;
        Ok(Self { connections, thread: thread.clone(), name: settings.name.as_str().into() })
    }

    pub fn error(&self, fault: impl Into<Fault>) -> Error {
        fault.into().at(&self.name)
    }

    /// Runs `work` on the store's thread, to its end, whether or not anyone waits for it.
    pub fn spawn<T: Send + 'static, W: Future<Output = Outcome<T>> + Send + 'static>(
        &self,
        work: W,
    ) -> impl Future<Output = Outcome<T>> + use<T, W> {
        let task = self.thread.spawn(work);
        async { task.await.unwrap_or(Err(Fault::Closed)) }
    }

    /// Runs a statement that is harmless to repeat, from any thread.
    pub async fn query(
        &self,
        patience: Duration,
        statement: impl AsRef<str> + Send + Sync + 'static,
        values: Values,
    ) -> Outcome<Vec<Row>> {
        let pool = self.clone();
        self.spawn(async move {
            let values: Vec<_> = values.iter().map(|value| &**value as _).collect();
            retry(patience, || pool.once(statement.as_ref(), &values)).await
        })
        .await
    }

    /// Likewise, for a write that gives nothing.
    pub async fn change(&self, statement: &'static str, values: Values) -> Result<()> {
        self.query(PATIENTLY, statement, values).await.map(drop).map_err(|fault| self.error(fault))
    }

    /// Only on the store's thread.
    pub async fn connection(&self) -> Outcome<Object> {
        Ok(timeout(ANSWERING, self.connections.get()).await.map_err(|_| Fault::Silent)??)
    }

    /// One try, as a transaction of its own. Only on the store's thread.
    pub async fn once(&self, statement: &str, values: &[&(dyn ToSql + Sync)]) -> Outcome<Vec<Row>> {
        let mut doubtful = Doubtful(None);
        let client = doubtful.0.insert(self.connection().await?);
        let answer = async { Ok(client.query(&client.prepare_cached(statement).await?, values).await?) };
        let answer = timeout(ANSWERING, answer).await.unwrap_or(Err(Fault::Silent));
        if !answer.as_ref().is_err_and(Fault::is_passing) {
            doubtful.0 = None;
        }
        answer
    }
}

/// Closes a connection that may be broken or still at work, instead of handing it to the next caller.
struct Doubtful(Option<Object>);

impl Drop for Doubtful {
    fn drop(&mut self) {
        drop(self.0.take().map(Object::take));
    }
}

/// Begins no further try once `patience` has passed.
pub async fn retry<T, A: Future<Output = Outcome<T>>>(
    patience: Duration,
    mut attempt: impl FnMut() -> A,
) -> Outcome<T> {
    let (deadline, mut pause) = (Instant::now() + patience, Duration::from_millis(10));
    loop {
        match attempt().await {
            Err(fault) if fault.is_passing() && Instant::now() + pause < deadline => sleep(pause).await,
            outcome => return outcome,
        }
        pause = (2 * pause).min(Duration::from_millis(250));
    }
}
