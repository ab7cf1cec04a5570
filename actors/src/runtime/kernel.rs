//! Starting, reaching and stopping a runtime.

use std::{
    any::TypeId,
    sync::{Arc, Weak},
    time::Duration,
};

use futures_util::future::try_join_all;
use serde::Serialize;

use super::{Instance, Run};
use crate::{
    Address, Catalogue, Code, Definition, Error, Event, Id, Limits, Message, Question, Reporter, Result, RunInfo,
    Status, Timestamp,
    backlog::Backlog,
    catalogue::Definitions,
    command::{Answer, Command, Receipt, stopped},
    coordinator::Alarms,
    coordinator::{
        Cluster, Coordinator, Local,
        cluster::{Bus, BusRelay, ThisNode},
    },
    instance::InstanceActor,
    journal::{InstanceFilter, InstanceInfo, Journal, MemoryJournal, RunFilter, RunRow},
    limits::check_size,
    listeners::{Listeners, Observer},
    post::Scheduled,
    registry::Registry,
    shared::{Services, Shared},
    threads::Threads,
};

const MAX_NAME_BYTES: usize = 512;

/// Sets up a [`Kernel`].
pub struct KernelBuilder {
    journal: Arc<dyn Journal>,
    limits: Limits,
    services: Services,
    observers: Vec<Observer>,
    bus: Option<Arc<dyn Bus>>,
    interceptor: Option<Arc<dyn crate::Interceptor>>,
    /// `None` for the caller's own thread.
    threads: Option<usize>,
}

impl KernelBuilder {
    /// Where instances are kept. By default, in memory.
    pub fn journal(self, journal: Arc<dyn Journal>) -> Self {
        Self { journal, ..self }
    }

    /// How this node reaches the others that share its journal.
    #[doc(hidden)]
    pub fn bus(self, bus: Arc<dyn Bus>) -> Self {
        Self { bus: Some(bus), ..self }
    }

    /// The bounds on every run.
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// A value that flows can get by its type, with [`Context::service`](crate::Context::service).
    pub fn service<T: Send + Sync + 'static>(mut self, service: T) -> Self {
        self.services.insert(TypeId::of::<T>(), Arc::new(service));
        self
    }

    /// Calls `observer` with the events of all runs, on the actors' threads.
    pub fn observer(mut self, observer: impl Fn(&Event) + Send + Sync + 'static) -> Self {
        self.observers.push(Box::new(observer));
        self
    }

    /// How many threads run actors. By default, one for each core.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// Runs all actors on the caller's [`LocalSet`](tokio::task::LocalSet), where they follow its paused clock. For tests;
    /// starting outside a `LocalSet` panics.
    pub fn current_thread(self) -> Self {
        Self { threads: None, ..self }
    }

    /// Offers it every effect before that runs.
    pub fn interceptor(self, interceptor: Arc<dyn crate::Interceptor>) -> Self {
        Self { interceptor: Some(interceptor), ..self }
    }

    /// Starts the runtime. It loads no instance until one is sent something, or [`Kernel::recover`] is called.
    pub async fn start(self, catalogue: Arc<dyn Catalogue>) -> Result<Kernel> {
        let Self { journal, limits, services, observers, bus, interceptor, threads } = self;
        let threads =
            Arc::new(if let Some(count) = threads { Threads::arbiters(count).await? } else { Threads::local_set() });
        let relay = bus.clone().map(|bus| Box::new(BusRelay(bus, threads.clone())) as _);
        let listeners = Arc::new(Listeners::new(journal.clone(), relay, observers));
        let backlog = Arc::new(Backlog::new(&limits));
        let shared = Arc::new_cyclic(|shared: &Weak<Shared>| {
            let shared = shared.clone();
            let registry = Arc::new(Registry::new(Box::new(move |address, lease, placement, loaded| {
                InstanceActor::start_in(shared.upgrade(), address, lease, placement, loaded)
            })));
            let coordinator: Arc<dyn Coordinator> = {
                let (journal, registry, threads) = (journal.clone(), registry.clone(), threads.clone());
                let (listeners, backlog, limits) = (listeners.clone(), backlog.clone(), limits.clone());
                let alarms = Alarms::new(registry.clone(), backlog.clone(), limits.live_instances);
                match journal.directory() {
                    Some(directory) => {
                        let node = ThisNode { journal, registry, threads, listeners, backlog, limits };
                        Arc::new(Cluster::new(directory, bus, node, alarms))
                    }
                    None => Arc::new(Local::new(journal, registry, threads, alarms)),
                }
            };
            let (stored, meters, closing, probation, unsaved) = Default::default();
            let definitions = Definitions { catalogue, journal: journal.clone(), stored };
            Shared {
                limits,
                journal,
                definitions,
                coordinator,
                registry,
                threads,
                listeners,
                meters,
                backlog,
                probation,
                unsaved,
                post: Default::default(),
                vault: Default::default(),
                quotas: Default::default(),
                closing,
                services,
                interceptor,
            }
        });
        let kernel = Kernel(Arc::new(Owner(shared)));
        kernel.shared().coordinator.clone().start().await?;
        Ok(kernel)
    }
}

/// A running runtime. Clones are handles on the same one.
///
/// When the last handle is dropped the actors stop where they stand, as in a crash; [`shutdown`](Self::shutdown) lets
/// them finish first.
///
/// # Errors
///
/// Beside what it says itself, every async method fails as `store` if the store does.
#[derive(Clone)]
pub struct Kernel(Arc<Owner>);

struct Owner(Arc<Shared>);

impl Drop for Owner {
    fn drop(&mut self) {
        // Actors on the caller's own thread have no arbiter whose end would stop them.
        self.0.closing.get_or_init(Timestamp::now);
        self.0.registry.close();
        self.0.coordinator.close();
        drop(self.0.threads.stop());
    }
}

impl Kernel {
    /// A builder with the default settings.
    #[doc(hidden)]
    pub fn builder() -> KernelBuilder {
        KernelBuilder {
            journal: Arc::new(MemoryJournal::default()),
            limits: Limits::default(),
            services: Services::default(),
            observers: Vec::new(),
            bus: None,
            interceptor: None,
            threads: Some(std::thread::available_parallelism().map_or(1, usize::from)),
        }
    }

    pub(crate) fn shared(&self) -> &Arc<Shared> {
        &self.0.0
    }

    /// The instance `flow/id`.
    pub fn instance(&self, flow: &str, id: &str) -> Instance {
        Instance::new(self.clone(), Address::new(flow, id))
    }

    /// The instance at an address, which may be of any tenant.
    pub fn at(&self, address: Address) -> Instance {
        Instance::new(self.clone(), Ok(address))
    }

    /// The run with that id, or `not_found`.
    pub async fn run(&self, id: Id) -> Result<Run> {
        Ok(Run::new(self.clone(), &self.shared().journal.row(id).await?))
    }

    /// A page of the stored runs, without their messages.
    pub async fn runs(&self, filter: &RunFilter) -> Result<Vec<RunInfo>> {
        let rows = self.shared().journal.runs(filter).await?;
        try_join_all(rows.into_iter().map(async |row| Run::new(self.clone(), &row).listed(row).await)).await
    }

    /// A page of the stored instances.
    pub async fn instances(&self, filter: &InstanceFilter) -> Result<Vec<InstanceInfo>> {
        self.shared().journal.find_instances(filter).await
    }

    /// Answers an open question, and returns once the answer is safely kept. An answer that does not fit is refused as
    /// `invalid_input` and leaves the question open; a second one is a `conflict`.
    ///
    /// Gives the run that the question held up: the one that asked it or, if others wait for that one, the outermost.
    pub async fn answer(&self, question: &str, answer: impl Serialize) -> Result<Run> {
        self.give_answer(None, question, Message::of(&answer)?).await
    }

    /// Like [`answer`](Self::answer), and puts on record who gave it, in at most 512 bytes.
    pub async fn answer_as(&self, person: &str, question: &str, answer: impl Serialize) -> Result<Run> {
        check_size("the person's name", &crate::Value::from(person), MAX_NAME_BYTES + "\"\"".len())?;
        self.give_answer(Some(person.into()), question, Message::of(&answer)?).await
    }

    /// Like [`answer`](Self::answer), and gives that run's events from the answer on, with every token. Fails as
    /// `conflict` if the question is not open, and as `invalid_input` if the answer does not fit.
    pub async fn stream_answer(&self, question: &str, answer: impl Serialize) -> Result<super::Events> {
        let journal = &self.shared().journal;
        let asking = journal.row(Question::run_of(question)?).await?;
        let held_up = journal.held_up_by(question, asking.clone()).await?.pop().unwrap_or(asking);
        let events = Run::new(self.clone(), &held_up).events_after(held_up.last).await?;
        self.answer(question, answer).await.map(|_| events)
    }

    /// The open question with that id among those that `run` shows, if that is the run which put it.
    #[doc(hidden)]
    pub async fn question_of(&self, run: &RunInfo, id: &str) -> Result<Option<Question>> {
        let listed = run.questions.iter().find(|open| *open.id == *id);
        if listed.is_some() || !run.more_questions {
            return Ok(listed.cloned());
        }
        let receipt = self.shared().coordinator.request(&run.address, Command::Question { id: id.into() }).await?;
        Ok(if let Receipt::Question(Some(question)) = receipt { Some(*question) } else { None })
    }

    async fn give_answer(&self, by: Option<Arc<str>>, question: &str, fields: Message) -> Result<Run> {
        let (shared, question) = (self.shared(), question.to_owned());
        check_size("the answer", &fields, shared.limits.message_bytes)?;
        let mut row = shared.journal.row(Question::run_of(&question)?).await?;
        let (id, runs) = (question.clone(), shared.journal.held_up_by(&question, row.clone()).await?);
        for [asked, asker] in runs.array_windows() {
            // An asker that is in memory notices its own timeout.
            if !shared.registry.is_loaded(&asker.info.address) && shared.journal.has_timed_out(asker, asked).await? {
                shared.coordinator.post(&asker.info.address, Command::Wake);
                let late = format_args!("question {id} is not open: the timeout of {} has passed", asker.info.address);
                return Err(Error::new(Code::Conflict, late));
            }
        }
        shared.coordinator.request(&row.info.address, Command::Answer(Answer { question, fields, by })).await?;
        for before in runs.iter().skip(1) {
            // An asker hears a moment later, and until then its run object would show the question as open.
            let mut moved_on = shared.listeners.await_row(before.info.id, |_| true);
            let Some(asker) = shared.journal.run(before.info.id).await? else { break };
            row = asker;
            let is_unmoved = |row: &RunRow| row.info.status == Status::Waiting && row.last == before.last;
            while row.info.lists(&id) || (row.info.more_questions && is_unmoved(&row)) {
                (&mut moved_on.receiver).await.map_err(|_| stopped())??;
                moved_on = shared.listeners.await_row(row.info.id, |_| true);
                row = shared.journal.row(row.info.id).await?;
            }
        }
        Ok(Run::new(self.clone(), &row))
    }

    /// Goes on with every unfinished run in the store. Those that wait for a person, a signal or a timer stay unloaded
    /// until then. From now on, delayed messages are delivered too.
    ///
    /// On a store that several nodes share, this node from now on takes up the runs that no other node holds.
    pub async fn recover(&self) -> Result<()> {
        self.recover_runs().await?;
        self.shared().post.start(self.shared());
        Ok(())
    }

    /// [`recover`](Self::recover) for a program that does not stay, and so begins nothing new.
    #[doc(hidden)]
    pub async fn recover_runs(&self) -> Result<()> {
        self.shared().coordinator.recover().await
    }

    /// Follows the schedules of these flows and no others, once the runtime has [recovered](Self::recover).
    #[doc(hidden)]
    pub fn set_schedules(&self, flows: &[(String, Definition)]) {
        let schedules = flows.iter().flat_map(|(flow, definition)| Scheduled::all_of(flow, definition));
        self.shared().post.set_schedules(schedules.collect());
    }

    /// From now on, runs that end or begin to wait are reported there.
    #[doc(hidden)]
    pub fn add_reporter(&self, reporter: Arc<dyn Reporter>) {
        self.shared().post.add_reporter(self.shared(), reporter);
    }

    /// Ends when no run can advance: each has ended, or waits for a person or a signal.
    pub async fn quiet(&self) {
        self.shared().registry.activity.zero().await;
    }

    /// How many instances are in memory.
    pub fn live_instances(&self) -> usize {
        self.shared().registry.loaded.count()
    }

    /// Whether the runtime can take messages: it is not shutting down, its store has room and, on a shared store, it holds its lease.
    pub fn is_ready(&self) -> bool {
        let shared = self.shared();
        shared.closing.get().is_none() && shared.journal.has_room() && shared.coordinator.is_ready()
    }

    /// The value of this type that the runtime was built with. Fails as `invalid_flow` if there is none.
    pub fn service<T: Send + Sync + 'static>(&self) -> Result<Arc<T>> {
        self.shared().service()
    }

    /// Ahead of a [`shutdown`](Self::shutdown), in a cluster: gives up each instance once its run in hand has ended.
    /// Returns whether there may be other nodes to take them.
    #[doc(hidden)]
    pub fn hand_over(&self) -> bool {
        self.shared().coordinator.hand_over();
        self.shared().coordinator.is_handing_over()
    }

    /// Refuses new messages, gives the runs in hand until `grace` has passed, and closes the store. A run that is cut off
    /// is not failed: it goes on when a runtime next recovers from the store.
    pub async fn shutdown(&self, grace: Duration) -> Result<()> {
        let shared = self.shared();
        self.hand_over();
        let deadline = *shared.closing.get_or_init(|| Timestamp::now() + grace);
        shared.registry.drain();
        tokio::select! {
            biased;
            () = shared.registry.loaded.zero() => {}
            () = deadline.reached() => {}
        }
        shared.registry.close();
        shared.coordinator.close();
        shared.registry.loaded.zero().await;
        shared.listeners.fail_all(&stopped());
        shared.threads.stop().await;
        shared.journal.close().await
    }
}
