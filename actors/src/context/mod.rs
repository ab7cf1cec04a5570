//! A flow's only door to the world: its state, its children, and the steps that the journal records.

mod background;
mod effect;
mod errand;
mod fan_out;
mod later;
mod memo;
mod memory;
mod opaque;
mod optional;
mod scope;
mod send;
mod signal;
mod speech;
mod spending;
mod state;
mod wait;

use std::{cell::Cell, collections::VecDeque, rc::Rc, sync::Arc};

use serde::{Serialize, de::DeserializeOwned};
use tokio::sync::oneshot;

use crate::{
    Address, Change, Child, Code, Definition, Error, EventKind, Id, Limits, Message, Moment, Result, StateTree,
    Timestamp, User, Value,
    actor_state::{ActorState, Lifetime},
    child::{Call, Reply},
    frame::{Frame, Kind, Position},
    journal::ledger::OpenRun,
    limits::{check_size, exceeded},
    meter::Meters,
    run::{Execution, Mode, Observations},
    shared::Shared,
};
pub use effect::{Effect, Interceptor, Work};
pub use errand::Errand;
pub use memory::Hold;
pub use send::Published;
pub use state::State;

/// The state field that holds the length of the list in which a flow's children have only positions.
const POSITIONS: &str = ".children";

/// What a flow is given to handle one message.
///
/// # Errors
///
/// Beside what it says itself, every step fails as `cancelled` once the run is, as `limit_exceeded` past the
/// [limits](crate::Limits) on steps and size, and as `replay` if it is not the step that was recorded. One that takes
/// an address fails as `invalid_input` if that is malformed, and one that sends now fails as
/// [`Instance`](crate::Instance) would. A call or an effect fails with the error of its work. Pass errors on with
/// `?`.
pub struct Context {
    run: Arc<Execution>,
    at: Position,
    meters: Meters,
    /// Whether the flow is a fresh child or below one, and so keeps nothing.
    is_fresh: bool,
    /// Whether what is said here is kept from the user.
    is_silent: bool,
    actor: Box<ActorState>,
}

/// A call's place in its run, as it is handed to the actor that makes it.
pub(crate) struct Assignment {
    pub run: Arc<Execution>,
    pub frame: Arc<Frame>,
    pub meters: Meters,
    pub is_fresh: bool,
    pub is_silent: bool,
}

impl Assignment {
    pub fn root(run: Arc<Execution>, meters: Meters) -> Self {
        let is_silent = run.origin.as_ref().is_some_and(|origin| origin.is_silent());
        Self { frame: Frame::root(run.turn_at), run, meters, is_fresh: false, is_silent }
    }
}

/// Runs a flow with nothing but its recording, from the state that it began with. Only on an actor's thread.
pub(crate) async fn dry_run(
    shared: &Arc<Shared>,
    address: &Address,
    definition: &Definition,
    mut run: OpenRun,
    state: StateTree,
    wanted: Observations,
) -> (Reply, Observations) {
    let execution = Execution::new(shared.clone(), address.clone(), &mut run, Mode::DryRun(Box::new(wanted.into())));
    let mut cx = Context::new(Assignment::root(execution.clone(), Meters::default()), Box::new(ActorState::new(state)));
    let reply = cx.perform(&definition.flow_for(run.origin.as_deref()), run.message, execution.halted()).await;
    (reply, execution.take_observations())
}

impl Context {
    pub(crate) fn new(
        Assignment { run, frame, meters, is_fresh, is_silent }: Assignment,
        mut actor: Box<ActorState>,
    ) -> Self {
        actor.enter_run(run.began);
        Self { run, at: Position::new(frame), meters, is_fresh, is_silent, actor }
    }

    pub(crate) fn into_actor_state(self) -> Box<ActorState> {
        self.actor
    }

    /// The address of the instance that this flow is part of.
    #[expect(clippy::misnamed_getters, reason = "a job works in the name of its instance")]
    pub fn address(&self) -> &Address {
        &self.run.home
    }

    /// The address of the instance that sent the run's message; `None` if it came from outside.
    pub fn sender(&self) -> Option<&str> {
        self.run.origin.as_ref().filter(|origin| origin.is_local()).map(|origin| origin.sender.as_str())
    }

    /// The user for whom the run works: the one who sent its message, or caused the run that did.
    pub fn user(&self) -> Option<&User> {
        self.run.user.as_deref()
    }

    #[doc(hidden)]
    pub fn shared_user(&self) -> Option<Arc<User>> {
        self.run.user.clone()
    }

    /// `FLOW/ID/CHILD` of this flow, and the key of its present step.
    #[doc(hidden)]
    pub fn place(&self) -> (Arc<str>, Arc<str>) {
        let key = self.at.frame.key();
        (crate::frame::path(&self.run.address, key), key.clone())
    }

    pub(crate) fn flow_named(&self, name: &str) -> Result<crate::AnyFlow> {
        Ok(self.run.shared.definitions.catalogue.current(name)?.flow)
    }

    /// The run's id.
    pub fn run_id(&self) -> Id {
        self.run.id
    }

    /// The time and the random numbers for this place in the run. They cost no step, and a replay finds them the same.
    pub fn moment(&self) -> Moment {
        Moment { run: self.run.id, seed: self.run.seed, frame: self.at.frame.clone() }
    }

    /// Whether the run began under a release whose built-in kinds behaved otherwise.
    #[doc(hidden)]
    pub fn began_under_earlier_release(&self) -> bool {
        !self.run.compares_inputs
    }

    /// What an experiment has fixed for this run.
    #[doc(hidden)]
    pub fn conditions(&self) -> Option<&crate::journal::Conditions> {
        self.run.conditions()
    }

    /// The runtime's bounds.
    pub fn limits(&self) -> &Limits {
        &self.run.shared.limits
    }

    /// The value of this type that the runtime was built with, such as a client or a pool. Use it within effects. Fails
    /// as `invalid_flow` if there is none.
    pub fn service<T: Send + Sync + 'static>(&self) -> Result<Arc<T>> {
        self.run.shared.service()
    }

    /// This flow's own fields, which last from run to run.
    pub fn state(&mut self) -> State<'_> {
        self.fields(Lifetime::Instance)
    }

    /// This flow's own fields that last from call to call, but only until the run ends.
    pub fn run_state(&mut self) -> State<'_> {
        self.fields(Lifetime::Run)
    }

    fn fields(&mut self, lifetime: Lifetime) -> State<'_> {
        State {
            actor: &mut self.actor,
            lifetime,
            frame: &self.at.frame,
            max_bytes: self.run.shared.limits.working_bytes,
        }
    }

    /// Tells whoever listens to the run. The event is not stored, and a replay emits it again.
    pub fn emit(&self, name: &str, data: impl Into<Value>) {
        self.run.emit(&self.at.frame, false, || EventKind::Custom { name: name.into(), data: data.into() });
    }

    /// Sends a child a message and waits for its reply. If the child fails or panics, it is left as it was before.
    pub async fn call<T: DeserializeOwned>(&mut self, child: &Child, message: &(impl Serialize + ?Sized)) -> Result<T> {
        let reply = self.forward(child, Message::of(message)?).await?;
        reply.to().map_err(|error| error.context(format_args!("the reply of `{}`", child.name)))
    }

    /// [`call`](Self::call) for messages as they are, which copies nothing.
    pub async fn forward(&mut self, child: &Child, message: Message) -> Result<Message> {
        let watch = self.watch()?;
        let outcome = match self.dispatch(child, message, false) {
            Ok((_, reply)) => self.receive(child, reply.await),
            Err(error) => Err(error),
        };
        watch.end(outcome)
    }

    fn dispatch(
        &mut self,
        child: &Child,
        message: Message,
        concurrent: bool,
    ) -> Result<(Arc<Frame>, oneshot::Receiver<Reply>)> {
        self.run.count_step()?;
        let frame = self.at.next(Kind::Call, &child.name, concurrent)?;
        let limits = &self.run.shared.limits;
        if frame.depth > limits.depth {
            return Err(exceeded(format_args!("calls are nested more than {} deep", limits.depth)));
        }
        check_size("the message to a child", &message, limits.working_bytes)?;
        self.check_position(child)?;
        let (reply, receiver) = oneshot::channel();
        let span = match self.run.is_dry_run() {
            true => tracing::Span::none(),
            false => tracing::info_span!(
                "call",
                child = &*child.name,
                call = &**frame.key(),
                "error.type" = tracing::field::Empty
            ),
        };
        let assignment = Assignment {
            run: self.run.clone(),
            frame: frame.clone(),
            meters: self.meters.clone(),
            is_fresh: self.is_fresh || child.fresh,
            is_silent: self.is_silent,
        };
        self.actor.call(child, Call { assignment, flow: child.flow.clone(), message, span, reply });
        Ok((frame, receiver))
    }

    fn receive(&mut self, child: &Child, reply: Result<Reply, oneshot::error::RecvError>) -> Result<Message> {
        self.actor.dismiss(child);
        let (message, changes) = reply.map_err(|_| Error::new(Code::Panic, "the child's actor has stopped"))??;
        self.adopt(child, changes)?;
        Ok(message)
    }

    fn adopt(&mut self, child: &Child, changes: Vec<Change>) -> Result<()> {
        if child.fresh || changes.is_empty() {
            return Ok(());
        }
        self.actor.changes.extend(changes);
        match child.one_of {
            Some(len) if !self.state().contains(POSITIONS) => self.state().replace(POSITIONS, len),
            _ => Ok(()),
        }
    }

    fn check_position(&self, child: &Child) -> Result<()> {
        let Some(len) = child.one_of else { return Ok(()) };
        match self.actor.fields(Lifetime::Instance).get(POSITIONS) {
            Some(stored) if *stored != Value::from(len) => Err(Error::new(
                Code::InvalidState,
                format_args!(
                    "this flow had {stored} children and now has {len}, so the state of unnamed child {} may be \
                     another's. Name each child; one that is named for its old position, such as \"0\", keeps that state",
                    child.name
                ),
            )),
            _ => Ok(()),
        }
    }

    /// Numbers the next step, and runs it.
    async fn step<T>(
        &mut self,
        kind: Kind,
        name: &str,
        body: impl AsyncFnOnce(&mut Self, &Arc<Frame>) -> Result<T>,
    ) -> Result<T> {
        self.run.count_step()?;
        let frame = self.at.next(kind, name, false)?;
        let watch = self.watch()?;
        // A loop of steps that never wait would otherwise starve its thread, and outlast any timeout or cancel.
        tokio::task::consume_budget().await;
        let outcome = watch.end(body(self, &frame).await);
        self.at.frame.end_step();
        outcome.map_err(|error| self.run.locate(error, &frame))
    }

    fn watch(&self) -> Result<DropWatch> {
        self.check_no_step_dropped()?;
        Ok(DropWatch(Some(self.actor.dropped_step.clone())))
    }

    fn check_no_step_dropped(&self) -> Result<()> {
        if self.actor.dropped_step.get() {
            let advice = "a race outside the context cannot be replayed, so use `fan_out` or `timeout`, not `select!`";
            return Err(Error::new(Code::Replay, format_args!("a step was dropped before it ended: {advice}")));
        }
        Ok(())
    }

    pub(crate) fn restarts(&mut self) -> &mut VecDeque<Timestamp> {
        &mut self.actor.restarts
    }
}

/// Notices when flow code drops a step's future halfway, as the losing arm of a `select!` is dropped.
struct DropWatch(Option<Rc<Cell<bool>>>);

impl DropWatch {
    fn end<T>(mut self, outcome: T) -> T {
        self.0 = None;
        outcome
    }
}

impl Drop for DropWatch {
    fn drop(&mut self) {
        if let Some(dropped) = &self.0 {
            dropped.set(true);
        }
    }
}
