//! The trait that every flow implements.

use std::{any::type_name, sync::Arc, time::Duration};

use futures_util::future::LocalBoxFuture;
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    Budget, Context, Message, Outline, Result, Retry, Supervised, Was,
    value::{from_message, into_message},
};

/// A unit of work that has private state and talks only through messages.
///
/// A flow is a definition: it never changes, and all its instances share it. What an instance remembers is in
/// [`Context::state`].
///
/// # Three rules make a flow durable
///
/// After a crash or an unload, an unfinished run starts again from the top, and the steps that it had taken return what
/// they returned before. So:
///
/// 1. Whatever is not a function of the message and the state goes through the context: [`Context::effect`] for
///    models, files and networks, [`Context::now`], [`Context::random`] and [`Context::sleep`].
/// 2. So does concurrency: [`Context::fan_out`] and [`Context::timeout`], never `select!` or `tokio::spawn`.
/// 3. State changes only through [`Context::state`], never through a field of the flow.
///
/// A flow that does not take its recorded steps again fails with [`Code::Replay`](crate::Code::Replay), which names the
/// step. Its journal and state stay as they were.
///
/// ```
/// use flowact_actors::{Context, Flow, Result};
///
/// #[derive(serde::Serialize, serde::Deserialize)]
/// struct Amount {
///     amount: i64,
/// }
///
/// struct Counter;
///
/// impl Flow for Counter {
///     type Input = Amount;
///     type Output = Amount;
///
///     async fn run(&self, cx: &mut Context, input: Amount) -> Result<Amount> {
///         cx.state().add("total", input.amount)?;
///         Ok(Amount { amount: cx.state().get("total").to()? })
///     }
/// }
/// ```
pub trait Flow: Send + Sync + 'static {
    /// The message: a struct, a map, [`Message`] for any fields, or `()` for none.
    type Input: DeserializeOwned + 'static;
    /// The reply, of the same kinds of type.
    type Output: Serialize + 'static;

    /// Handles one message. The future stays on one thread, so it need not be `Send`, and it must not block.
    fn run(&self, cx: &mut Context, input: Self::Input) -> impl Future<Output = Result<Self::Output>>;

    /// Checks a message from outside the runtime, before it is accepted.
    fn admit(&self, message: &Message) -> Result<()> {
        from_message::<Self::Input>(message.clone()).map(drop)
    }

    /// Describes the flow for listings and diagrams.
    fn outline(&self) -> Outline {
        let name = type_name::<Self>().split('<').next().unwrap_or_default();
        Outline::new(name.rsplit("::").next().unwrap_or(name))
    }

    /// This flow, called again when it fails.
    fn retry(self, retry: Retry) -> Supervised
    where
        Self: Sized,
    {
        Supervised::new(self).retry(retry)
    }

    /// This flow, failing when a call takes longer than `limit`.
    fn timeout(self, limit: Duration) -> Supervised
    where
        Self: Sized,
    {
        Supervised::new(self).timeout(limit)
    }

    /// This flow, with a bound on what one call and all that it causes may spend.
    fn budget(self, budget: Budget) -> Supervised
    where
        Self: Sized,
    {
        Supervised::new(self).budget(budget)
    }
}

/// Any flow, with its types hidden. Cheap to clone.
#[derive(Clone)]
pub struct AnyFlow(Arc<dyn Erased>);

impl AnyFlow {
    /// Hides a flow's types.
    pub fn new(flow: impl Flow) -> Self {
        match (&flow as &dyn std::any::Any).downcast_ref::<Self>() {
            Some(hidden) => hidden.clone(),
            None => Self(Arc::new(flow)),
        }
    }

    /// This flow, taking over the state that an instance has at `path`, where the flow was before a deploy. The path is
    /// children's names joined by `/`, and `.` is the root. The flows above must list it in their [`Outline`].
    pub fn was(self, path: &str) -> Self {
        Self::new(Moved(self, Was { path: path.to_owned(), ..Was::default() }))
    }

    /// The flow that the runtime knows by this name, such as a flow file or one of the catalogue.
    ///
    /// It is looked up at each call, which fails as `not_found` or `invalid_flow` if there is none or it is broken. Like
    /// code in Rust, it is not stored with a run, so a change to its file concerns unfinished runs too.
    ///
    /// ```
    /// # use flowact_actors::{AnyFlow, Child};
    /// let panel = Child::new("panel", AnyFlow::named("debate"));
    /// ```
    pub fn named(name: &str) -> Self {
        Self::new(Named(name.to_owned()))
    }

    /// A flow made of an async closure.
    ///
    /// ```
    /// # use flowact_actors::{AnyFlow, Message};
    /// let echo = AnyFlow::from_fn(async |_cx, message: Message| Ok(message));
    /// ```
    pub fn from_fn<I, O>(run: impl AsyncFn(&mut Context, I) -> Result<O> + Send + Sync + 'static) -> Self
    where
        I: DeserializeOwned + 'static,
        O: Serialize + 'static,
    {
        Self::new(Function(run, std::marker::PhantomData))
    }
}

struct Named(String);

impl Flow for Named {
    type Input = Message;
    type Output = Message;

    async fn run(&self, cx: &mut Context, message: Message) -> Result<Message> {
        cx.flow_named(&self.0)?.0.run(cx, message).await
    }

    fn outline(&self) -> Outline {
        Outline::new(&self.0)
    }
}

/// A flow that takes over the state of an earlier place.
struct Moved(AnyFlow, Was);

impl Flow for Moved {
    type Input = Message;
    type Output = Message;

    async fn run(&self, cx: &mut Context, message: Message) -> Result<Message> {
        self.0.0.run(cx, message).await
    }

    fn admit(&self, message: &Message) -> Result<()> {
        self.0.0.admit(message)
    }

    fn outline(&self) -> Outline {
        Outline { was: Some(self.1.clone()), ..self.0.0.outline() }
    }
}

impl std::fmt::Debug for AnyFlow {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("AnyFlow")
    }
}

impl Flow for AnyFlow {
    type Input = Message;
    type Output = Message;

    async fn run(&self, cx: &mut Context, message: Message) -> Result<Message> {
        self.0.run(cx, message).await
    }

    fn admit(&self, message: &Message) -> Result<()> {
        self.0.admit(message)
    }

    fn outline(&self) -> Outline {
        self.0.outline()
    }
}

trait Erased: Send + Sync {
    fn run<'a>(&'a self, cx: &'a mut Context, message: Message) -> LocalBoxFuture<'a, Result<Message>>;
    fn admit(&self, message: &Message) -> Result<()>;
    fn outline(&self) -> Outline;
}

impl<F: Flow> Erased for F {
    fn run<'a>(&'a self, cx: &'a mut Context, message: Message) -> LocalBoxFuture<'a, Result<Message>> {
        Box::pin(async move { into_message(Flow::run(self, cx, from_message(message)?).await?) })
    }

    fn admit(&self, message: &Message) -> Result<()> {
        Flow::admit(self, message)
    }

    fn outline(&self) -> Outline {
        Flow::outline(self)
    }
}

struct Function<F, I, O>(F, std::marker::PhantomData<fn(I) -> O>);

impl<F, I, O> Flow for Function<F, I, O>
where
    F: AsyncFn(&mut Context, I) -> Result<O> + Send + Sync + 'static,
    I: DeserializeOwned + 'static,
    O: Serialize + 'static,
{
    type Input = I;
    type Output = O;

    async fn run(&self, cx: &mut Context, input: I) -> Result<O> {
        (self.0)(cx, input).await
    }
}
