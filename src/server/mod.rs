//! The HTTP API: on its own with [`Server::serve`], or within your program's routes with [`Server::router`].

mod access;
mod body;
mod branch;
mod chat;
mod config;
mod connections;
mod flows;
mod instances;
mod listing;
mod metrics;
mod openai;
mod openapi;
mod origin;
mod page;
mod questions;
mod refusal;
mod reply;
mod routes;
mod runs;
mod seats;
mod signals;
mod upkeep;
mod users;

use std::{sync::Arc, time::Duration};

use axum::{
    Router,
    extract::Request,
    http::StatusCode,
    middleware::{Next, from_fn_with_state},
    response::{IntoResponse, Response},
    routing::get,
};
use tokio::{
    net::TcpListener,
    time::{Instant, sleep, timeout, timeout_at},
};

use crate::{Error, Result, Runtime};
pub use access::Users;
pub use config::{ApiKey, ServerConfig};
use refusal::Refusal;

/// How long the last replies may take to reach their clients once the runs have stopped.
const LAST_REPLIES: Duration = Duration::from_secs(1);

/// A runtime's flows behind HTTP.
///
/// ```
/// use flowact::{
///     Runtime,
///     server::{ApiKey, Server, ServerConfig},
/// };
///
/// # #[tokio::main] async fn main() -> flowact::Result<()> {
/// let runtime = Runtime::builder().metrics().start().await?;
/// let mut config = ServerConfig::default();
/// config.keys.push(ApiKey::new("a-long-random-secret").tenant("acme"));
/// let flows = Server::new(runtime, config)?.router();
/// let app: axum::Router = axum::Router::new().nest("/ai", flows);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Server(Arc<Api>);

/// What the routes share.
struct Api {
    runtime: Runtime,
    config: ServerConfig,
    doors: access::Doors,
    seats: Arc<seats::Seats>,
    claims: openai::sequel::Claims,
    unanswered: openai::retries::Unanswered,
    metrics: Arc<metrics::Metrics>,
}

type Shared = axum::extract::State<Arc<Api>>;

impl Server {
    /// Fails if the settings have a mistake.
    pub fn new(runtime: Runtime, config: ServerConfig) -> Result<Self> {
        config.check()?;
        let named = config
            .webhooks
            .iter()
            .map(|webhook| &webhook.flows)
            .chain([&config.flows])
            .flatten()
            .chain(config.users.iter().map(|users| &users.flows))
            .flatten();
        if let Some(unknown) = named.into_iter().find_map(|flow| runtime.outline(flow).err()) {
            return Err(config::mistake(format_args!("`flows`: {}", unknown.message())));
        }
        config.webhooks.iter().for_each(|webhook| runtime.add_reporter(Arc::new(webhook.clone())));
        let (doors, seats) = (access::Doors::new(&config)?, Arc::new(seats::Seats::new(&config)));
        if let Some(quotas) = config.quotas()? {
            runtime.set_quotas(quotas)?;
        }
        let metrics = runtime.service::<Arc<_>>().map(Arc::unwrap_or_clone).unwrap_or_default();
        Ok(Self(Arc::new(Api {
            runtime,
            config,
            doors,
            seats,
            claims: Default::default(),
            unanswered: Default::default(),
            metrics,
        })))
    }

    /// All routes, with their checks of key, `Host`, `Origin`, rate and size.
    ///
    /// Whoever serves the router sets the limits on connections, and calls [`Runtime::reload`],
    /// [`prune`](crate::Kernel::prune) and [`shutdown`](crate::Kernel::shutdown) as needed.
    pub fn router(&self) -> Router {
        let api = &self.0;
        // Routes with data. Each request here carries its `access::Caller` as an extension, and has been read in full.
        let guarded = routes::router();
        #[cfg(feature = "mcp")]
        let guarded =
            guarded.route("/mcp", axum::routing::any(mcp).layer(axum::middleware::from_fn(access::keys_alone)));
        let guarded = guarded.with_state(api.clone()).route_layer(from_fn_with_state(api.clone(), access::admit));
        // Routes that need no key.
        let open = page::router();
        guarded
            .merge(open)
            .route("/openapi.json", get(openapi::show).with_state(api.clone()))
            .fallback(async || Refusal::new(StatusCode::NOT_FOUND, "not_found", "no such route: see /openapi.json"))
            .method_not_allowed_fallback(async || {
                Refusal::new(
                    StatusCode::METHOD_NOT_ALLOWED,
                    "method_not_allowed",
                    "see `Allow` for this route's methods",
                )
            })
            .layer(origin::cors(&api.config))
            .layer(from_fn_with_state(api.clone(), receive))
            // Probes come by address, and not by any name that `hosts` lists.
            .route("/healthz", get(async || axum::Json(serde_json::json!({"status": "ok"}))))
            .route("/readyz", get(readiness).with_state(api.clone()))
    }

    /// Serves until `stop` ends, reloading changed flow files and erasing what has expired meanwhile. Then it lets the
    /// requests and runs in hand finish, within [`drain`](ServerConfig::drain), and shuts the runtime down.
    ///
    /// Without a key, it refuses a listener that is not on loopback.
    pub async fn serve(self, listener: TcpListener, stop: impl Future<Output = ()>) -> Result<()> {
        let Api { runtime, config, metrics, .. } = &*self.0;
        config.check_listener(listener.local_addr().map_err(Error::failed)?)?;
        let connections = connections::Connections::new(self.router(), config, metrics.connections.clone());
        tokio::select! {
            () = stop => {}
            never = connections.accept(listener) => match never {},
            never = upkeep::reload(runtime, config.reload) => match never {},
            never = upkeep::expire_instances(runtime, config.expire) => match never {},
            never = upkeep::expire_runs(runtime, config.expire_runs) => match never {},
        }
        tracing::info!("draining");
        let others_go_on = runtime.hand_over();
        let deadline = Instant::now() + config.drain;
        // Replies read the store, so it stays open for them. Once no run can advance, a stream has nothing more to say.
        let nothing_to_come = async {
            runtime.quiet().await;
            sleep(LAST_REPLIES).await;
        };
        tokio::select! {
            _ = timeout_at(deadline, connections.close()) => {}
            () = nothing_to_come, if !others_go_on => {}
        }
        let stopped = runtime.shutdown(deadline.saturating_duration_since(Instant::now())).await;
        let _ = timeout(LAST_REPLIES, connections.close()).await;
        stopped
    }
}

/// What is done for every request but a probe. It is one layer, as axum clones all that is within each for every call.
async fn receive(api: Shared, request: Request, next: Next) -> Response {
    let (asked, is_openai) = (metrics::Asked::by(&request), openai::serves(request.uri().path()));
    let mut response = match origin::check(&api.config, &request) {
        Ok(()) => next.run(request).await,
        Err(refusal) => refusal.into_response(),
    };
    if let Some(refusal) = response.extensions_mut().remove::<Refusal>().filter(|_| is_openai) {
        openai::reword(&refusal, &mut response);
    }
    api.metrics.count(asked, response.status());
    response
}

async fn readiness(api: Shared) -> Result<axum::Json<serde_json::Value>, Refusal> {
    let why = "this node is stopping, its disk is full, or it cannot renew its lease in the store";
    match api.runtime.is_ready() {
        true => Ok(axum::Json(serde_json::json!({"status": "ok"}))),
        false => Err(Refusal::new(StatusCode::SERVICE_UNAVAILABLE, "store", why)),
    }
}

#[cfg(feature = "mcp")]
async fn mcp(api: Shared, caller: access::Caller, request: Request) -> Response {
    crate::mcp::answer_http(api.runtime.clone(), caller.tenant().to_owned(), api.config.flows.clone(), request).await
}
