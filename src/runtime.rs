//! The handle by which a program starts flowact and reaches its flows.

use std::{
    ops::Deref,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
};

use flowact_actors::{Catalogue, Kernel, KernelBuilder, cluster::Bus, journal::Journal};

use crate::{
    Code, Definition, Error, Event, Flow, FlowInfo, Limits, Outline, Result, Spec, Value, Webhook,
    atomic::{
        RemoteServer,
        memory::{self, Archive},
    },
    definition::Library,
    model::{Model, Models},
    store::collections::{Collections, MemoryCollections},
};

/// A running flowact. It is `Send + Sync`, and its clones are handles on the same runtime.
///
/// It dereferences to the [`Kernel`], which has the methods for instances, runs, questions and shutdown.
///
/// ```
/// use flowact::{Message, Runtime, json, model::Scripted};
///
/// # #[tokio::main] async fn main() -> flowact::Result<()> {
/// let runtime = Runtime::builder().custom_model(Scripted::new(["Hello, Ada."])).start().await?;
/// let reply: Message = runtime.instance("assistant", "ada").ask(json!({"text": "Hello"})).await?;
/// assert_eq!(reply, json!({"text": "Hello, Ada."}));
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Runtime {
    kernel: Kernel,
    library: Arc<Library>,
    has_recovered: Arc<AtomicBool>,
}

/// Sets up a [`Runtime`].
pub struct Builder {
    kernel: KernelBuilder,
    pub(crate) library: Library,
    store: Option<PathBuf>,
    nats: Option<String>,
    collections: Arc<dyn Collections>,
    pub(crate) memory: memory::Settings,
    read_only: bool,
    recover: bool,
    /// Flows given as text, which are checked at the start.
    texts: Vec<String>,
    webhooks: Vec<Webhook>,
}

impl Runtime {
    /// A builder for a runtime that keeps its instances in memory and knows the catalogue's flows.
    pub fn builder() -> Builder {
        let kernel = Kernel::builder().service(crate::Secrets::default()).service(crate::atomic::HttpAccess::default());
        #[cfg(feature = "sandbox")]
        let kernel = kernel.service(crate::sandbox::Sandbox::default());
        Builder {
            kernel,
            library: Library::default(),
            store: None,
            nats: None,
            collections: Arc::new(MemoryCollections::default()),
            memory: memory::Settings::default(),
            read_only: false,
            recover: true,
            texts: Vec::new(),
            webhooks: Vec::new(),
        }
    }

    /// Loads the flow that a name or a file's path stands for, and gives the name to address it by. The error reports
    /// every mistake in it.
    pub fn load(&self, name_or_path: &str) -> Result<String> {
        self.library.load(name_or_path).inspect(|_| self.follow_schedules())
    }

    /// [`Kernel::recover`], after which the flows' schedules fire too. Fails as `store` if the store does.
    pub async fn recover(&self) -> Result<()> {
        self.has_recovered.store(true, SeqCst);
        self.follow_schedules();
        self.kernel.recover().await
    }

    fn follow_schedules(&self) {
        if self.has_recovered.load(SeqCst) {
            self.set_schedules(&self.library.scheduled());
        }
    }

    /// What the flow of that name is made of. Fails as `not_found`, or as `invalid_flow` if its file has mistakes.
    pub fn outline(&self, flow: &str) -> Result<Outline> {
        Ok(self.library.current(flow)?.flow().outline())
    }

    #[cfg(any(feature = "server", feature = "mcp"))]
    pub(crate) fn is_internal(&self, flow: &str) -> bool {
        self.library.is_internal(flow)
    }

    /// Fails if the message does not fit the flow's input.
    #[cfg(any(feature = "eval", feature = "server"))]
    pub(crate) fn admit(&self, flow: &str, message: &crate::Message) -> Result<()> {
        self.library.current(flow)?.flow().admit(message)
    }

    /// Changes whenever the flow's file does, or one that it uses.
    #[cfg(feature = "eval")]
    pub(crate) fn definition_hash(&self, flow: &str) -> Result<Option<crate::Id>> {
        Ok(self.library.current(flow)?.hash())
    }

    #[cfg(feature = "cli")]
    pub(crate) fn schedules(&self, flow: &str) -> Vec<Arc<dyn flowact_actors::Timetable>> {
        self.library.current(flow).map(|definition| definition.schedules().into()).unwrap_or_default()
    }

    /// What a flow in one of the runtime's folders is made of, and what it can do.
    #[cfg(feature = "cli")]
    pub(crate) fn survey(
        &self,
        folder: &Path,
        flow: &str,
    ) -> Result<(Outline, std::collections::BTreeSet<crate::definition::Power>)> {
        self.library.survey(folder, flow)
    }

    /// All flows that can be addressed, by name.
    pub fn flows(&self) -> Vec<FlowInfo> {
        self.library.list()
    }

    #[cfg(feature = "server")]
    pub(crate) fn load_new(&self, known: &mut std::collections::BTreeSet<String>) -> Vec<(String, Error)> {
        self.library.load_new(known)
    }

    /// Reads changed flow files again; runs that have begun finish under their own definition. A file that is now broken
    /// keeps its last good definition, and its mistakes are returned.
    pub fn reload(&self) -> Vec<Error> {
        let mistakes = self.library.reload();
        self.follow_schedules();
        mistakes
    }

    /// [`Kernel::shutdown`], after which the MCP servers that were started are stopped. Fails as `store` if the store
    /// does.
    pub async fn shutdown(&self, grace: std::time::Duration) -> Result<()> {
        let stopped = self.kernel.shutdown(grace).await;
        #[cfg(feature = "mcp")]
        self.service::<crate::mcp::Clients>()?.close().await;
        stopped
    }

    /// The JSON Schema of flow files, with the kinds that this runtime knows.
    pub fn flow_file_schema(&self) -> serde_json::Value {
        self.library.schema()
    }
}

impl Deref for Runtime {
    type Target = Kernel;

    fn deref(&self) -> &Kernel {
        &self.kernel
    }
}

impl Builder {
    /// Keeps instances in the SQLite file at this path, or in the database at this `postgres://` URL, so that they
    /// outlive the process. `memory` keeps them in memory.
    pub fn store(self, store: impl AsRef<Path>) -> Self {
        Self { store: Some(store.as_ref().to_owned()), ..self }
    }

    /// Reaches the other nodes of a PostgreSQL [store](Self::store) through the NATS server at this URL. Several servers
    /// of one NATS cluster have commas between them.
    pub fn nats(self, url: impl Into<String>) -> Self {
        Self { nats: Some(url.into()), ..self }
    }

    /// Opens the store only to read it, which works beside the process that writes to it.
    pub fn read_only(self) -> Self {
        Self { read_only: true, recover: false, ..self }
    }

    /// Whether the store's unfinished runs go on at the start. By default they do; otherwise each goes on when its
    /// instance is next used, and delayed messages, schedules and webhooks wait for [`Runtime::recover`].
    pub fn recover(self, recover: bool) -> Self {
        Self { recover, ..self }
    }

    /// The model for flows that name none, as `PROVIDER/NAME` or an alias.
    pub fn model(mut self, name: impl Into<String>) -> Self {
        self.library.models = self.library.models.with_default(name);
        self
    }

    /// A model of your own, such as a [`Scripted`](crate::model::Scripted) one, for flows that name none.
    pub fn custom_model(mut self, model: impl Model) -> Self {
        self.library.models = self.library.models.with_model("custom", model).with_default("custom");
        self
    }

    /// All providers, aliases and models, in place of those set so far.
    pub fn models(mut self, models: Models) -> Self {
        self.library.models = models;
        self
    }

    /// Names an MCP server, whose tools flows can then call.
    #[cfg(feature = "mcp")]
    pub fn mcp_server(mut self, name: &str, server: crate::mcp::McpServer) -> Self {
        self.library.mcp.servers.insert(name.to_owned(), server);
        self
    }

    /// The flows that are offered as MCP tools. By default, all.
    #[cfg(feature = "mcp")]
    pub fn mcp_flows(mut self, flows: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.library.mcp.flows = Some(flows.into_iter().map(Into::into).collect());
        self
    }

    /// Names another flowact server, whose flows a [`Remote`](crate::atomic::Remote) can then call. Only its URL is
    /// checked now. Fails as `invalid_flow` if that is malformed.
    pub fn remote(mut self, name: &str, server: RemoteServer) -> Result<Self> {
        self.library.remotes.add(name, server)?;
        Ok(self)
    }

    /// What cancels the work of your own [errands](crate::Context::errand) of that name, given their last ticket.
    ///
    /// It may be given the same ticket again, and the work may not have started or may have ended. The run waits for it,
    /// so it must bound its own time. Its error is logged.
    pub fn canceller<F>(mut self, name: &str, cancel: impl Fn(Value) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<()>> + 'static,
    {
        self.library.cancellers.add(name, cancel);
        self
    }

    /// Adds a flow written in Rust. A [`Definition`] also sets its topics.
    pub fn flow(mut self, name: &str, flow: impl Into<Definition>) -> Self {
        self.library.rust.insert(name.to_owned(), flow.into());
        self
    }

    /// Adds a flow from the text of a flow file. Its mistakes are reported by [`start`](Self::start).
    pub fn flow_text(mut self, name: &str, text: &str) -> Self {
        self.library.add_text(name, text);
        self.texts.push(name.to_owned());
        self
    }

    /// Adds a folder of flow files. Each is read when it is first used.
    pub fn flows(self, folder: impl AsRef<Path>) -> Self {
        self.library.add_folder(folder.as_ref());
        self
    }

    /// Adds a kind that flow files can name. `read` builds the flow from its keys; see [`Spec`].
    pub fn kind<F: Flow>(mut self, name: &str, read: impl Fn(&mut Spec) -> Option<F> + Send + Sync + 'static) -> Self {
        self.library.kinds.add(name, read);
        self
    }

    #[cfg(feature = "cli")]
    pub(crate) fn flow_file(self, path: &str) -> Self {
        self.library.add_file(path.as_ref());
        self
    }

    /// A value that flows can get by its type, with [`Context::service`](crate::Context::service).
    pub fn service<T: Send + Sync + 'static>(self, service: T) -> Self {
        Self { kernel: self.kernel.service(service), ..self }
    }

    /// Reports there the runs that end or begin to wait.
    pub fn webhook(mut self, webhook: Webhook) -> Self {
        self.webhooks.push(webhook);
        self
    }

    /// The bounds on every run.
    pub fn limits(self, limits: Limits) -> Self {
        Self { kernel: self.kernel.limits(limits), ..self }
    }

    /// Calls `observer` with every run's events but `Called` and `Replied`; with `Run` only when one ends. It runs on
    /// the actors' threads, so it must be quick. Its panic is logged, and harms no run.
    pub fn observer(self, observer: impl Fn(&Event) + Send + Sync + 'static) -> Self {
        Self { kernel: self.kernel.observer(observer), ..self }
    }

    /// How many threads run actors. By default, one for each core.
    pub fn threads(self, threads: usize) -> Self {
        Self { kernel: self.kernel.threads(threads), ..self }
    }

    /// Runs all actors on the caller's [`LocalSet`](tokio::task::LocalSet), where a test's paused clock governs sleeps,
    /// timeouts and back-off. Starting outside a `LocalSet` panics.
    pub fn current_thread(self) -> Self {
        Self { kernel: self.kernel.current_thread(), ..self }
    }

    /// Keeps instances in this journal, for tests of the runtime itself.
    #[doc(hidden)]
    pub fn journal(self, journal: Arc<dyn Journal>) -> Self {
        Self { kernel: self.kernel.journal(journal), store: None, ..self }
    }

    /// Reaches other nodes through this bus, for tests of the runtime itself.
    #[doc(hidden)]
    pub fn bus(self, bus: Arc<dyn Bus>) -> Self {
        Self { kernel: self.kernel.bus(bus), ..self }
    }

    /// Keeps the `memory` kind's collections here, unless there is a [store](Self::store).
    #[doc(hidden)]
    pub fn collections(self, collections: Arc<dyn Collections>) -> Self {
        Self { collections, ..self }
    }

    /// Lets the script reply for models, children and tools, and refuse every other effect on the outside.
    #[cfg(feature = "cli")]
    pub(crate) fn scripted(mut self, script: Arc<crate::testing::Script>) -> Self {
        self.library.wrap = Some(crate::testing::replaceable);
        self.library.models.understudy = Some(script.clone());
        Self { kernel: self.kernel.interceptor(script.clone()).service(script), ..self }
    }

    /// Refuses a default model that no provider has, before any run fails on it.
    #[cfg(feature = "cli")]
    pub(crate) fn check_model(&self) -> Result<()> {
        let models = &self.library.models;
        // Without local models there is no default, and a flow that needs no model must still run.
        let chosen = Some(models.default_name()).filter(|name| *name != Models::default().default_name());
        chosen.map_or(Ok(()), |name| models.check(name)).map_err(|mistake| Error::new(Code::InvalidFlow, mistake))
    }

    /// Opens the store and starts the actors' threads. Fails as `invalid_flow` for a mistake in a flow's text or a
    /// setting, as `busy` if another process holds the store, and as `store` if that cannot be opened.
    pub async fn start(self) -> Result<Runtime> {
        let Self { mut kernel, mut library, store, nats, mut collections, memory, read_only, recover, texts, webhooks } =
            self;
        let mistakes: Vec<_> = texts.iter().filter_map(|name| library.current(name).err()).collect();
        if !mistakes.is_empty() {
            return Err(Error::new(
                Code::InvalidFlow,
                mistakes.iter().map(Error::message).collect::<Vec<_>>().join("\n"),
            ));
        }
        #[cfg(feature = "mcp")]
        {
            kernel = kernel.service(crate::mcp::Clients::new(library.mcp.clone())?);
        }
        let mut journal = None;
        if let Some(path) = store.filter(|store| store != Path::new("memory")) {
            let opened = open(path, read_only).await?;
            (journal, collections) = (Some(opened.0), opened.1);
        }
        if let Some(url) = nats.filter(|_| !read_only) {
            kernel = kernel.bus(connect(&url, journal.as_deref()).await?);
        }
        if let Some(journal) = journal {
            kernel = kernel.journal(journal);
        }
        kernel = kernel.service(Archive::new(collections, library.models.clone(), memory));
        kernel = library.remotes.install(kernel, std::mem::take(&mut library.cancellers));
        let library = Arc::new(library);
        let kernel = kernel.service(library.models.clone()).start(library.clone()).await?;
        webhooks.into_iter().for_each(|webhook| kernel.add_reporter(Arc::new(webhook)));
        let runtime = Runtime { kernel, library, has_recovered: Arc::default() };
        if recover {
            runtime.recover().await?;
        }
        Ok(runtime)
    }
}

async fn connect(url: &str, journal: Option<&dyn Journal>) -> Result<Arc<dyn Bus>> {
    let alone = || Error::new(Code::InvalidFlow, "NATS joins nodes that share a store: give a postgres:// store too");
    let cluster = journal.and_then(Journal::directory).ok_or_else(alone)?.cluster();
    #[cfg(feature = "cluster")]
    return Ok(Arc::new(crate::nats::Nats::connect(url, cluster).await?));
    #[cfg(not(feature = "cluster"))]
    {
        let _ = (url, cluster);
        Err(Error::new(Code::InvalidFlow, "this build has no NATS client: turn on flowact's `cluster` feature"))
    }
}

async fn open(path: PathBuf, read_only: bool) -> Result<(Arc<dyn Journal>, Arc<dyn Collections>)> {
    #[cfg(feature = "postgres")]
    if let Some(url) = path.to_str().filter(|store| crate::store::postgres::url::is_url(store)) {
        use crate::store::Postgres;
        let store = Arc::new(if read_only { Postgres::open_read_only(url).await } else { Postgres::open(url).await }?);
        return Ok((store.clone(), store));
    }
    // A URL may hold a password, so only its scheme is shown.
    if let Some((scheme, _)) = path.to_string_lossy().split_once("://") {
        let postgres = if cfg!(feature = "postgres") { "" } else { " (with flowact's `postgres` feature)" };
        return Err(Error::new(
            Code::Store,
            format_args!(
                "a store is `memory`, a SQLite file's path or a postgres:// URL{postgres}, not this {scheme} URL"
            ),
        ));
    }
    #[cfg(feature = "sqlite")]
    {
        use crate::store::Sqlite;
        let open = move || if read_only { Sqlite::open_read_only(path) } else { Sqlite::open(path) };
        let store = Arc::new(tokio::task::spawn_blocking(open).await.map_err(|cause| Error::new(Code::Store, cause))??);
        Ok((store.clone(), store))
    }
    #[cfg(not(feature = "sqlite"))]
    {
        let _ = read_only;
        Err(Error::new(Code::Store, "this build has no SQLite store: turn on flowact's `sqlite` feature"))
    }
}
