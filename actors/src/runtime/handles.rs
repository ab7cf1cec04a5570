//! Handles on an instance and on a run, usable from any thread.

use std::sync::Arc;

use serde::{Serialize, de::DeserializeOwned};

use super::{Events, Kernel};
use crate::{
    Address, Code, Error, Id, Message, Result, RunInfo, StateTree, User,
    command::{Appendix, Command, Delivery, Manner, Receipt, stopped},
    journal::{Amendment, Conditions, Record, RunRow, WhenBusy},
    shared::Shared,
    threads::Placement,
    user::RequestSecrets,
};

/// An instance, whether or not it exists yet: its first message creates it.
///
/// # Errors
///
/// Every method fails as `invalid_input` if the address is malformed, and as `store` if the store does. One that
/// sends also fails as `not_found` or `invalid_flow` for the flow, as `invalid_input` or `limit_exceeded` for the
/// message, as `budget_exceeded` for a spent quota, and as `busy` or `overloaded` if there is no room. Only after
/// `store` may the message have been accepted. A run that fails is no error, except to [`ask`](Self::ask).
#[derive(Clone)]
pub struct Instance {
    pub(super) kernel: Kernel,
    /// A malformed address is reported by the first use.
    pub(super) address: Result<Address>,
    /// The id of the run that a message through this handle starts, or has started.
    pub(super) run: Option<Id>,
    pub(super) maybe_known: bool,
    pub(super) hops: u32,
    pub(super) when_busy: Option<WhenBusy>,
    pub(super) trace: Option<Arc<str>>,
    pub(super) user: Option<Arc<User>>,
    pub(super) secrets: Option<RequestSecrets>,
    pub(super) conditions: Option<Box<Conditions>>,
}

impl Instance {
    pub(super) fn new(kernel: Kernel, address: Result<Address>) -> Self {
        Self {
            kernel,
            address,
            run: None,
            maybe_known: false,
            hops: 0,
            when_busy: None,
            trace: None,
            user: None,
            secrets: None,
            conditions: None,
        }
    }

    /// The same instance, with an idempotency key for what is sent through this handle. If the instance has accepted a
    /// message with that key, sending gives that message's run and starts nothing.
    pub fn with_key(&self, key: impl Into<Arc<str>>) -> Self {
        self.with_run_id(self.run_of(&key.into()))
    }

    /// Like [`with_key`](Self::with_key), for a caller that must find the run again without knowing its instance. The
    /// caller sees to it that no other instance is given the same id.
    #[doc(hidden)]
    pub fn with_run_id(&self, id: Id) -> Self {
        Self { run: Some(id), maybe_known: true, ..self.clone() }
    }

    /// Like [`with_run_id`](Self::with_run_id), for one message whose id the caller knows to be new. That spares a look
    /// in the store.
    #[doc(hidden)]
    pub fn with_new_run_id(self, id: Id) -> Self {
        Self { run: Some(id), maybe_known: false, ..self }
    }

    /// The same instance, whose runs for what is sent through this handle have these conditions.
    #[doc(hidden)]
    pub fn under(self, conditions: Conditions) -> Self {
        Self { conditions: Some(Box::new(conditions)), ..self }
    }

    /// The same instance, which treats what is sent through this handle in this way and not in its definition's.
    pub fn when_busy(&self, when_busy: WhenBusy) -> Self {
        Self { when_busy: Some(when_busy), ..self.clone() }
    }

    /// The same instance, whose runs for what is sent through this handle join the trace that a W3C `traceparent` names.
    /// One that is malformed is ignored, as the standard says.
    pub fn with_traceparent(&self, traceparent: &str) -> Self {
        let lengths =
            traceparent.split('-').map(|part| part.bytes().all(|byte| byte.is_ascii_hexdigit()).then_some(part.len()));
        Self { trace: lengths.eq([2, 32, 16, 2].map(Some)).then(|| traceparent.into()), ..self.clone() }
    }

    /// Sends a message and waits for the reply, however long a person takes to answer. Dropping the future does not
    /// cancel the run. Fails with the run's error, or as `invalid_input` if the reply is no `T`.
    pub async fn ask<T: DeserializeOwned>(&self, message: impl Serialize) -> Result<T> {
        self.send_and_wait(Message::of(&message)?, |info| info.status.has_ended()).await?.reply()
    }

    /// Sends a message, and gives the run object once the run has ended or only a person or a signal can move it on.
    pub async fn send(&self, message: impl Serialize) -> Result<RunInfo> {
        self.send_and_wait(Message::of(&message)?, is_at_rest).await
    }

    /// Sends a message, and returns as soon as it is safely accepted.
    pub async fn tell(&self, message: impl Serialize) -> Result<Run> {
        let row = self.deliver(self.delivery(Message::of(&message)?).await?).await?;
        Ok(Run::new(self.kernel.clone(), &row))
    }

    /// Sends a message, and gives all of its run's events.
    pub async fn stream(&self, message: impl Serialize) -> Result<Events> {
        let delivery = self.delivery(Message::of(&message)?).await?;
        let live = self.kernel.shared().listeners.listen(delivery.id);
        let (row, is_new) = self.shared().coordinator.deliver(self.address()?, delivery, Placement::Anywhere).await?;
        let events = Events::new(Run::new(self.kernel.clone(), &row), live, &row, 0);
        Ok(if is_new { events.skip_journal() } else { events })
    }

    /// The state of the instance's flows after its last finished run; `None` if it does not exist.
    pub async fn state(&self) -> Result<Option<StateTree>> {
        let ledger = self.shared().journal.ledger(self.address()?).await?;
        Ok((ledger.last_seq > 0).then(|| ledger.state.without_bookkeeping()))
    }

    /// The state fields that no flow of the present definition owns, each as `PATH/FIELD`. They are kept, and a flow can
    /// [take them over](crate::AnyFlow::was).
    pub async fn unowned_state(&self) -> Result<Vec<Arc<str>>> {
        let (state, definition) = (
            self.shared().journal.ledger(self.address()?).await?.state,
            self.shared().definitions.current(self.address()?)?,
        );
        let layout = definition.layout()?;
        Ok(layout.unowned(&state.clone().with(&layout.adapt(&state)?)?))
    }

    /// Creates the instance with these fields as its root flow's state. Fails as `conflict` if it exists.
    pub async fn seed(&self, fields: Message) -> Result<()> {
        self.seed_at("", fields).await
    }

    /// [`seed`](Self::seed) for the flow at a path of children's names.
    #[doc(hidden)]
    pub async fn seed_at(&self, path: &str, fields: Message) -> Result<()> {
        let (shared, address, mut state) = (self.shared(), self.address()?, StateTree::default());
        crate::limits::check_size("the state", &fields, shared.limits.working_bytes)?;
        state.descend(path).fields = fields;
        let amendment =
            self.user.as_ref().map(|user| Amendment { owner: Some(user.id.clone()), ..Amendment::default() });
        let records = vec![Record::Seeded { state }];
        let appendix = Appendix { after: 0, run: Id::fresh(), records, source: None, amendment };
        match shared.coordinator.request(address, Command::Append(appendix)).await? {
            Receipt::Skipped => Err(Error::new(Code::Conflict, format_args!("{address} exists already"))),
            _ => Ok(()),
        }
    }

    /// The instance's address, or why it is malformed.
    pub fn address(&self) -> Result<&Address> {
        self.address.as_ref().map_err(Error::clone)
    }

    pub(crate) fn shared(&self) -> &Arc<Shared> {
        self.kernel.shared()
    }

    pub(super) fn refuse_if_closing(&self) -> Result<()> {
        let closing = self.shared().closing.get();
        closing.map_or(Ok(()), |_| Err(Error::new(Code::Overloaded, "the runtime is shutting down")))
    }

    async fn delivery(&self, message: Message) -> Result<Delivery> {
        let (address, id) = (self.address()?, self.run.unwrap_or_else(Id::fresh));
        self.refuse_if_closing()?;
        let delivery = Delivery {
            id,
            message,
            origin: self.origin(id)?,
            maybe_known: self.maybe_known,
            when_busy: self.when_busy,
            trace: self.trace.clone(),
            user: self.user.clone(),
            secrets: self.secrets.clone(),
        };
        self.shared().screen(address, &delivery).await.map(|()| delivery)
    }

    pub(super) async fn deliver(&self, delivery: Delivery) -> Result<RunRow> {
        Ok(self.shared().coordinator.deliver(self.address()?, delivery, Placement::Anywhere).await?.0)
    }

    async fn send_and_wait(&self, message: Message, until: fn(&RunInfo) -> bool) -> Result<RunInfo> {
        let delivery = self.delivery(message).await?;
        let mut waiting = self.kernel.shared().listeners.await_row(delivery.id, until);
        let message = (!delivery.maybe_known).then(|| delivery.message.clone());
        let mut row = self.deliver(delivery).await?;
        if !until(&row.info) {
            waiting.knows_row();
            row = (&mut waiting.receiver).await.map_err(|_| stopped())??;
        }
        row.info.message = message;
        Run::new(self.kernel.clone(), &row).complete(row).await
    }
}

fn is_at_rest(info: &RunInfo) -> bool {
    info.status.has_ended() || info.is_blocked()
}

/// An accepted run. Dropping the handle does not stop it.
///
/// # Errors
///
/// Every method fails as `not_found` once the run has been erased, and as `store` if the store fails or the runtime
/// stops. A run that fails is no error, except to [`reply`](Self::reply).
#[derive(Clone)]
pub struct Run {
    pub(crate) kernel: Kernel,
    id: Id,
    address: Address,
    is_brief: bool,
}

impl Run {
    pub(crate) fn new(kernel: Kernel, row: &RunRow) -> Self {
        Self { kernel, id: row.info.id, address: row.info.address.clone(), is_brief: false }
    }

    /// The run's id.
    pub fn id(&self) -> Id {
        self.id
    }

    /// The address of its instance.
    pub fn address(&self) -> &Address {
        &self.address
    }

    /// The same run, whose run objects list at most a hundred questions, and so cost the same however many are open.
    pub fn brief(self) -> Self {
        Self { is_brief: true, ..self }
    }

    /// The run object as it is now. This never waits for the run.
    pub async fn info(&self) -> Result<RunInfo> {
        self.complete(self.shared().journal.row(self.id).await?).await
    }

    /// The run object, once the run has ended or only a person or a signal can move it on.
    pub async fn wait(&self) -> Result<RunInfo> {
        self.until(is_at_rest).await
    }

    /// Like [`wait`](Self::wait), and then the same for every run that this one caused. Those that a restart left
    /// standing go on.
    pub async fn wait_for_all(&self) -> Result<RunInfo> {
        let (shared, info) = (self.shared(), self.wait().await?);
        if info.pending == 0 {
            return Ok(info);
        }
        let mut caused = shared.journal.caused_by(self.id).await?;
        while let Some((address, id)) = caused.pop() {
            let Some(row) = shared.journal.run(id).await? else { continue };
            if !is_at_rest(&row.info) {
                shared.coordinator.post(&address, Command::Wake);
                Run::new(self.kernel.clone(), &row).wait().await?;
            }
            caused.extend(shared.journal.caused_by(id).await?);
        }
        self.wait().await
    }

    /// The message that began the run.
    pub async fn message(&self) -> Result<Message> {
        let journal = &self.shared().journal;
        journal.opening(&journal.row(self.id).await?).await.map(|(message, _)| message)
    }

    /// The reply, however long a person takes to answer. Fails with the run's error, or as `invalid_input` if the reply
    /// is no `T`.
    pub async fn reply<T: DeserializeOwned>(&self) -> Result<T> {
        self.until(|info| info.status.has_ended()).await?.reply()
    }

    /// The run's events from its start. Of the past, these are the ones with an id.
    pub async fn events(&self) -> Result<Events> {
        self.events_after(0).await
    }

    /// The run's events after the one with that id.
    pub async fn events_after(&self, id: u64) -> Result<Events> {
        let live = self.shared().listeners.listen(self.id);
        Events::new(self.clone(), live, &self.shared().journal.row(self.id).await?, id).read_past().await
    }

    /// Stops the run and every run that it caused, and returns once they have stopped. One that has ended stays as it is.
    pub async fn cancel(&self) -> Result<RunInfo> {
        self.end(Manner::Cancel).await
    }

    /// Like [`cancel`](Self::cancel), but each flow that was at work is left its [memo](crate::Context::memo). So a chat
    /// or an agent keeps the user's message, and its own words so far.
    pub async fn stop(&self) -> Result<RunInfo> {
        self.end(Manner::Stop).await
    }

    async fn end(&self, manner: Manner) -> Result<RunInfo> {
        self.shared()
            .coordinator
            .cancel(&*self.shared().journal, vec![(self.address.clone(), self.id)], manner)
            .await?;
        self.info().await
    }

    /// Makes the run go on: an unfinished one from where it stands, and any other from the step that failed or was
    /// cancelled, with new deadlines and budgets. Returns at once; [`wait`](Self::wait) for it.
    ///
    /// A failed run can be resumed until a later one changes the state, and a cancelled one while it is the latest.
    pub async fn resume(&self) -> Result<()> {
        self.shared()
            .coordinator
            .request(&self.address, Command::Resume { run: self.id, origin: None, ended_in: None })
            .await
            .map(drop)
    }

    pub(crate) fn shared(&self) -> &Arc<Shared> {
        self.kernel.shared()
    }

    /// The run object of a row, with the message from the journal.
    pub(super) async fn complete(&self, mut row: RunRow) -> Result<RunInfo> {
        if row.info.message.is_none() {
            match self.shared().journal.opening(&row).await {
                // The rows of earlier releases name no definition.
                Ok((message, accepted_by)) => {
                    (row.info.message, row.info.definition) = (Some(message), row.info.definition.or(accepted_by))
                }
                Err(error) if error.is_outage_of_store() => return Err(error),
                Err(_) => {}
            }
        }
        self.listed(row).await
    }

    /// A row holds neither `pending`, which changes as other instances work, nor more than its first questions.
    pub(super) async fn listed(
        &self,
        RunRow { mut info, sent, parent, from_flow, silent, .. }: RunRow,
    ) -> Result<RunInfo> {
        (info.sent_by, info.is_from_flow, info.is_silent) = (parent, from_flow || parent.is_some(), silent);
        if sent {
            info.pending = self.shared().journal.pending(info.id).await?;
        }
        if info.unlisted.take().is_some() && !self.is_brief {
            Box::pin(self.shared().list_all_questions(&mut info)).await?;
        }
        Ok(info)
    }

    async fn until(&self, until: fn(&RunInfo) -> bool) -> Result<RunInfo> {
        let mut waiting = self.shared().listeners.await_row(self.id, until);
        let mut row = self.shared().journal.row(self.id).await?;
        if !until(&row.info) {
            if self.shared().closing.get().is_some() && self.shared().registry.loaded.count() == 0 {
                return Err(stopped());
            }
            waiting.knows_row();
            row = (&mut waiting.receiver).await.map_err(|_| stopped())??;
        }
        self.complete(row).await
    }
}

impl std::fmt::Debug for Run {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Run({} of {})", self.id, self.address)
    }
}
