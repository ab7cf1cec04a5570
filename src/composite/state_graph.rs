//! A graph over a typed state, with closures as nodes and as conditional edges.

use std::marker::PhantomData;

use serde::{Serialize, de::DeserializeOwned};

use super::{Graph, GraphBuilder, Step};
use crate::{AnyFlow, Condition, Context, Expr, Flow, Message, Outline, Result};

/// A [`Graph`] whose message, working fields and reply are one struct.
///
/// ```
/// use flowact::composite::{END, StateGraph};
///
/// #[derive(serde::Serialize, serde::Deserialize)]
/// struct Count {
///     n: u32,
/// }
///
/// let graph = StateGraph::builder("double")
///     .node("double", async |_cx, count: Count| Ok(Count { n: count.n * 2 }))
///     .edge_if("double", END, |count| count.n > 100)
///     .edge("double", "double")
///     .build()?;
/// # Ok::<(), flowact::Error>(())
/// ```
pub struct StateGraph<S>(Graph, PhantomData<fn(S) -> S>);

/// Gathers a [`StateGraph`]'s nodes and edges.
pub struct StateGraphBuilder<S>(GraphBuilder, PhantomData<fn(S) -> S>);

impl<S: Serialize + DeserializeOwned + 'static> StateGraph<S> {
    /// A graph that begins at the node `start`.
    pub fn builder(start: &str) -> StateGraphBuilder<S> {
        StateGraphBuilder(Graph::builder(start), PhantomData)
    }
}

impl<S: Serialize + DeserializeOwned + 'static> StateGraphBuilder<S> {
    /// Adds a node that takes the state and gives the next one. Like any child, it is an actor of its own.
    pub fn node(self, name: &str, run: impl AsyncFn(&mut Context, S) -> Result<S> + Send + Sync + 'static) -> Self {
        let mut node = Step::new(name, AnyFlow::from_fn(run));
        node.replaces_all = true;
        self.step(node)
    }

    /// Adds any flow as a node, such as a chat. Its reply, or what its [`set`](Step::set) builds, is merged into the state.
    pub fn step(self, step: Step) -> Self {
        Self(self.0.node(step), PhantomData)
    }

    /// Adds an edge to a node, or to [`END`](super::END).
    pub fn edge(self, from: &str, to: &str) -> Self {
        Self(self.0.edge(from, to), PhantomData)
    }

    /// Adds an edge that is taken if `test` holds, and no edge added before it is.
    pub fn edge_if(self, from: &str, to: &str, test: impl Fn(&S) -> bool + Send + Sync + 'static) -> Self {
        let condition = Condition(Expr::try_from_fn(move |fields| Ok(test(&fields.to()?).into())));
        Self(self.0.edge_if(from, to, condition), PhantomData)
    }

    /// A call that needs more node calls than this fails as `limit_exceeded`. By default, 100.
    pub fn max_steps(self, max_steps: usize) -> Self {
        Self(self.0.max_steps(max_steps), PhantomData)
    }

    /// Checks that every edge has its nodes, and that every node can be reached and can reach the end. Fails as
    /// `invalid_flow` with all mistakes.
    pub fn build(self) -> Result<StateGraph<S>> {
        Ok(StateGraph(self.0.build()?.output(|fields: &Message| fields.clone()), PhantomData))
    }
}

impl<S: Serialize + DeserializeOwned + 'static> Flow for StateGraph<S> {
    type Input = S;
    type Output = S;

    async fn run(&self, cx: &mut Context, state: S) -> Result<S> {
        self.0.run(cx, Message::of(&state)?).await?.to()
    }

    fn outline(&self) -> Outline {
        self.0.outline()
    }
}
