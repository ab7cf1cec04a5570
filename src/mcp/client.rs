//! The service by which flows reach MCP servers. It connects when a server is first needed, and again if that is lost.

use std::{
    collections::{BTreeMap, HashMap},
    fmt::Display,
    sync::{Arc, OnceLock},
    thread,
    time::{Duration, Instant},
};

use futures_util::future::join_all;
use rmcp::{
    ServiceError,
    model::{CallToolRequestParams, CallToolResult},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};
use tokio::{
    runtime::{self, Handle},
    sync::{Mutex, oneshot, watch},
    time::timeout,
};

use super::{
    McpServer, Settings,
    connection::{Connection, is_too_large},
    settings,
};
use crate::{
    Code, Error, Message, Result, Secrets, Value, Work,
    data::{excerpt, json, lenient},
    gen_ai,
};

const TIMEOUT: Duration = Duration::from_secs(60);
const MAX_LIST_PAGES: usize = 100;
/// The connections under requests' own keys that are kept for another call. The least recently used goes first.
const MAX_KEYED: usize = 256;

pub(crate) struct Clients {
    servers: BTreeMap<String, Arc<Server>>,
    keyed: parking_lot::Mutex<Keyed>,
    pub(super) offered_flows: Option<Vec<String>>,
    /// Connections have a thread of their own, so that they can still take their leave once the actors have stopped.
    thread: OnceLock<Result<Handle>>,
    /// Says when to close. Whatever must end before flowact does holds a receiver.
    closing: watch::Sender<bool>,
}

/// By the server's name and the key, each with the time of its last use.
type Keyed = HashMap<[String; 2], (Instant, Arc<Server>)>;

struct Server {
    name: String,
    settings: McpServer,
    secrets: Secrets,
    link: Mutex<Link>,
    closing: watch::Sender<bool>,
}

#[derive(Default)]
enum Link {
    #[default]
    None,
    Open(Arc<Connection>),
    Failed(Instant, Error),
}

/// A tool as its server describes it.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Listed {
    pub name: String,
    #[serde(default)]
    pub description: String,
    pub input_schema: Arc<Json>,
}

/// A tool's result.
#[derive(Serialize, Deserialize)]
pub(crate) struct Answer {
    /// Its texts, a line apart.
    pub text: String,
    /// Its structured content.
    pub data: Json,
    /// Its content that is not text, as the server sent it.
    pub media: Vec<Json>,
}

impl Clients {
    pub fn new(settings: Settings) -> Result<Self> {
        settings.check()?;
        let closing = watch::Sender::new(false);
        let server = |(name, settings): (String, McpServer)| {
            let (secrets, link, closing) = (settings.secrets()?, Mutex::default(), closing.clone());
            Ok((name.clone(), Arc::new(Server { name, settings, secrets, link, closing })))
        };
        let servers = settings.servers.into_iter().map(server).collect::<Result<_>>()?;
        Ok(Self { servers, keyed: Default::default(), offered_flows: settings.flows, thread: OnceLock::new(), closing })
    }

    /// The secrets that must have come with the request, for any call of that server.
    pub fn secrets_for(&self, server: &str) -> &[String] {
        self.servers.get(server).map_or(&[], |server| server.settings.key_secret.as_slice())
    }

    pub async fn list(&self, server: &str, work: &Work) -> Result<Vec<Listed>> {
        let server = self.server(server, work)?;
        self.on_own_thread(async move { server.list(&server.connect().await?).await }).await
    }

    /// Dropping the future tells the server to stop. With `once`, a call that gets no answer fails as `outcome_unknown`.
    pub async fn call(&self, server: &str, tool: &str, arguments: &Message, work: &Work, once: bool) -> Result<Answer> {
        let (server, tool, mut arguments) = (self.server(server, work)?, tool.to_owned(), json::fields_of(arguments));
        let mut meta = json!({"flowact/idempotency-key": work.key()});
        gen_ai::traceparent().into_iter().for_each(|parent| meta["traceparent"] = parent.into());
        self.on_own_thread(async move {
            let (connection, what) = (server.connect().await?, format!("`{tool}`"));
            // Over HTTP, the library learns from the list which arguments a server wants as headers too.
            let needs_schema = server.settings.url.is_some() || arguments.values().any(Json::is_null);
            if needs_schema && !connection.schemas.lock().contains_key(&tool) {
                let _ = server.list(&connection).await;
            }
            let schema = connection.schemas.lock().get(&tool).cloned().unwrap_or_default();
            arguments.retain(|name, value| {
                !value.is_null() || schema["properties"][name].get("default") != Some(&Json::Null)
            });
            lenient::mend(&mut arguments, &schema);
            let call = json!({"name": tool, "arguments": arguments, "_meta": meta});
            let call: CallToolRequestParams = serde_json::from_value(call).map_err(Error::failed)?;
            server.answer(&tool, server.request(&connection, &what, once, connection.service.call_tool(call)).await?)
        })
        .await
    }

    /// Returns once every connection is closed and every server's processes are gone.
    pub async fn close(&self) {
        self.closing.send_replace(true);
        self.closing.closed().await;
    }

    fn server(&self, name: &str, work: &Work) -> Result<Arc<Server>> {
        let unknown = || Error::new(Code::InvalidFlow, settings::unknown(name, self.servers.keys()));
        let server = self.servers.get(name).ok_or_else(unknown)?;
        let Some(secret) = &server.settings.key_secret else { return Ok(server.clone()) };
        let key = work.request_secrets().and_then(|held| held.get(secret).cloned());
        let key = key.ok_or_else(|| Error::new(Code::InvalidInput, format_args!("the secret `{secret}` is gone")))?;
        let (keyed, place) = (&mut *self.keyed.lock(), [name.to_owned(), key.clone()]);
        let server = match keyed.remove(&place) {
            Some((_, server)) => server,
            None => {
                let settings = McpServer { key: Some(key), ..server.settings.clone() };
                let (secrets, link, closing) = (settings.secrets()?, Mutex::default(), self.closing.clone());
                Arc::new(Server { name: name.into(), settings, secrets, link, closing })
            }
        };
        if keyed.len() >= MAX_KEYED {
            let oldest = keyed.values().map(|(used_at, _)| *used_at).min();
            keyed.retain(|_, (used_at, _)| Some(*used_at) != oldest);
        }
        keyed.insert(place, (Instant::now(), server.clone()));
        Ok(server)
    }

    async fn on_own_thread<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        let (mut closing, (mut reply, outcome)) = (self.closing.subscribe(), oneshot::channel());
        self.thread.get_or_init(|| self.start_thread()).clone()?.spawn(async move {
            tokio::select! {
                biased;
                _ = closing.wait_for(|closing| *closing) => {}
                () = reply.closed() => {}
                outcome = work => drop(reply.send(outcome)),
            }
        });
        outcome.await.map_err(|_| Error::new(Code::Overloaded, "the connections to MCP servers have closed"))?
    }

    fn start_thread(&self) -> Result<Handle> {
        let failed = |cause| Error::new(Code::Overloaded, format_args!("cannot start a thread: {cause}"));
        let (servers, closing): (Vec<_>, _) = (self.servers.values().cloned().collect(), self.closing.clone());
        let (mut alive, (started, handle)) = (closing.subscribe(), std::sync::mpsc::channel());
        let serve = async move {
            let _ = alive.wait_for(|closing| *closing).await;
            join_all(servers.iter().map(|server| server.close())).await;
            drop(alive);
            closing.closed().await;
        };
        // Built on its own thread, because a runtime cannot be dropped within another.
        let run = move || match runtime::Builder::new_current_thread().enable_all().build() {
            Ok(runtime) => {
                let _ = started.send(Ok(runtime.handle().clone()));
                runtime.block_on(serve);
            }
            Err(cause) => drop(started.send(Err(cause))),
        };
        thread::Builder::new().name("flowact-mcp".into()).spawn(run).map_err(failed)?;
        handle.recv().map_err(std::io::Error::other).flatten().map_err(failed)
    }
}

impl Drop for Clients {
    fn drop(&mut self) {
        self.closing.send_replace(true);
    }
}

impl Server {
    async fn connect(&self) -> Result<Arc<Connection>> {
        let asked_at = Instant::now();
        let mut link = self.link.lock().await;
        match &*link {
            Link::Open(connection) if connection.is_open() => return Ok(connection.clone()),
            // Calls that waited for one attempt share its failure, and do not each start the server in turn.
            Link::Failed(at, error) if *at > asked_at => return Err(error.clone()),
            _ => *link = Link::None,
        }
        let (limit, alive) = (self.settings.start_timeout.unwrap_or(TIMEOUT), self.closing.subscribe());
        let late = |_| format!("it was not ready within its `start_timeout` of {}", humantime::format_duration(limit));
        let opened = timeout(limit, Connection::open(&self.name, &self.settings, &alive)).await.map_err(late).flatten();
        let opened =
            opened.map(Arc::new).map_err(|why| self.failure(Code::Tool, format_args!("cannot be reached: {why}")));
        *link = opened.clone().map_or_else(|error| Link::Failed(Instant::now(), error), Link::Open);
        opened
    }

    async fn list(&self, connection: &Arc<Connection>) -> Result<Vec<Listed>> {
        let listing = connection.service.list_all_tools_with_max_pages(MAX_LIST_PAGES);
        let tools: Vec<Listed> =
            self.plain(self.request(connection, "its list of tools", false, listing).await?.items)?;
        *connection.schemas.lock() = tools.iter().map(|tool| (tool.name.clone(), tool.input_schema.clone())).collect();
        Ok(tools)
    }

    async fn request<T>(
        &self,
        connection: &Arc<Connection>,
        what: &str,
        once: bool,
        request: impl Future<Output = Result<T, ServiceError>>,
    ) -> Result<T> {
        let limit = self.settings.timeout.unwrap_or(TIMEOUT);
        let too_large = || format!("it is larger than `result_bytes`, {}", self.settings.most_bytes());
        let (code, why) = match timeout(limit, request).await {
            Ok(Ok(answer)) => return Ok(answer),
            Ok(Err(ServiceError::McpError(refusal))) => {
                return Err(self.failure(Code::Tool, format_args!("refused {what}: {}", refusal.message)));
            }
            Ok(Err(error)) if is_too_large(&error) => (Code::LimitExceeded, too_large()),
            Ok(Err(error @ (ServiceError::TransportSend(_) | ServiceError::TransportClosed))) => {
                // An HTTP server that was restarted may no longer know the session.
                let mut link = self.link.lock().await;
                if matches!(&*link, Link::Open(current) if Arc::ptr_eq(current, connection)) {
                    *link = Link::None;
                }
                drop(link);
                (Code::Tool, connection.explain(&error).await)
            }
            Ok(Err(other)) => (Code::Tool, other.to_string()),
            Err(_) => (Code::Timeout, format!("its `timeout` of {} has passed", humantime::format_duration(limit))),
        };
        let (code, doubt) = if once { (Code::OutcomeUnknown, ", which may have run") } else { (code, "") };
        Err(self.failure(code, format_args!("gave no usable answer for {what}{doubt}: {why}")))
    }

    fn answer(&self, tool: &str, result: CallToolResult) -> Result<Answer> {
        let (mut texts, mut media) = (Vec::new(), Vec::new());
        for block in self.plain::<Vec<Json>>(&result.content)? {
            match block["text"].as_str().or(block["resource"]["text"].as_str()) {
                Some(text) => texts.push(text.to_owned()),
                None => media.push(block),
            }
        }
        let data: Json = self.plain(&result.structured_content)?;
        let text = if texts.is_empty() && !data.is_null() { data.to_string() } else { texts.join("\n") };
        if result.is_error == Some(true) {
            return Err(self.failure(Code::Tool, format_args!("says that `{tool}` failed: {}", excerpt(&text, 8000))));
        }
        Ok(Answer { text, data, media })
    }

    /// What the server sent, without its keys and in flowact's own types.
    fn plain<T: serde::de::DeserializeOwned>(&self, sent: impl Serialize) -> Result<T> {
        let plain = Value::of(&sent).and_then(|sent| self.secrets.redact_value(&sent).to());
        plain.map_err(|misfit| self.failure(Code::Tool, format_args!("sent what cannot be read: {}", misfit.message())))
    }

    fn failure(&self, code: Code, what: impl Display) -> Error {
        let mut words = format!("the MCP server `{}` {what}", self.name);
        // Some services put the key in the URL, which errors of the connection quote.
        if let Some(mut url) = self.settings.url.as_deref().and_then(|url| reqwest::Url::parse(url).ok()) {
            let origin = url.origin().ascii_serialization();
            words = words.replace(url.as_str(), &origin);
            let _ = (url.set_username(""), url.set_password(None));
            words = words.replace(url.as_str(), &origin);
        }
        Error::new(code, self.secrets.redact(&words))
    }

    async fn close(&self) {
        let link = std::mem::take(&mut *self.link.lock().await);
        // Lets the calls that were cut off let go of the connection.
        tokio::task::yield_now().await;
        if let Link::Open(connection) = link
            && let Some(connection) = Arc::into_inner(connection)
        {
            connection.close().await;
        }
    }
}
