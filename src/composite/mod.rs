//! Flows that coordinate other flows. All follow one rule for data, and differ only in whom they call next.

mod agent;
mod branching;
mod circular;
mod graph;
mod group;
mod map;
mod parallel;
mod sequential;
mod state;
mod state_graph;
mod step;
mod tree_search;
mod working;

use std::{cell::Cell, sync::Arc};

use crate::{Context, Expr, Flow, Message, Names, Outline, Result, Spec};
#[cfg(feature = "mcp")]
pub use agent::McpTools;
pub use agent::{Agent, Approval, OnLimit, Tool};
pub use branching::Branching;
pub use circular::Circular;
pub use graph::{END, Graph, GraphBuilder};
pub use group::Group;
pub use map::Map;
pub use parallel::Parallel;
pub use sequential::Sequential;
pub use state::StateField;
pub use state_graph::{StateGraph, StateGraphBuilder};
pub use step::Step;
pub use tree_search::{Strategy, TreeSearch};
pub(crate) use working::Working;

/// What makes a kind of composite: the order in which it calls its children.
pub(crate) trait Route: Send + Sync + 'static {
    async fn route(&self, cx: &mut Context, working: &mut Working<'_>) -> Result<()>;
    fn outline(&self) -> Outline;
}

/// A composite flow; the types in this module name its kinds.
///
/// During a call it holds *working fields*: its message's fields and its [state](Self::state). It sends them to each
/// child, merges the child's reply into them, and replies with those that were written. A [`Step`] and
/// [`output`](Self::output) narrow each of these.
pub struct Composite<R> {
    route: R,
    data: Data,
}

#[derive(Default)]
pub(crate) struct Data {
    state: Vec<(Arc<str>, StateField)>,
    output: Option<Expr>,
}

impl<R> Composite<R> {
    pub(crate) fn of(route: R) -> Self {
        Self { route, data: Data::default() }
    }

    /// Declares a state field. A composite with state takes from replies only its state's and its message's fields.
    pub fn state(mut self, name: &str, field: StateField) -> Self {
        self.data.state.push((name.into(), field));
        self
    }

    /// Builds the reply from the working fields.
    pub fn output(mut self, output: impl Into<Expr>) -> Self {
        self.data.output = Some(output.into());
        self
    }

    /// Reads `state` and `output` around a kind's own keys.
    pub(crate) fn read_with(spec: &mut Spec, route: impl FnOnce(&mut Spec, &Family) -> Option<R>) -> Option<Self> {
        let state = state::read(spec);
        let own = Vec::from_iter(state.iter().map(|(name, _)| &**name));
        let (working, entry, written) = (spec.names(Some(&own)), spec.names(Some(&own)), spec.names(Some(&[])));
        spec.include(working, spec.sees);
        spec.include(working, written);
        spec.include(entry, spec.sees);
        let input = spec.input.iter().flat_map(|input| input.names());
        let settable = (!state.is_empty()).then(|| input.chain(own).map(Into::into).collect());
        let family = Family {
            written,
            settable,
            takes_any: state.is_empty(),
            order: Cell::new(Order::Any),
            earlier: Cell::new(entry),
        };
        let (route, output) = spec.seeing_only(working, |spec| (route(spec, &family), spec.fields("output")));
        spec.replies = match &output {
            Some(output) => Some(spec.names(output.keys().as_deref())),
            None => Some(if state.is_empty() { written } else { working }),
        };
        Some(Self { route: route?, data: Data { state, output } })
    }
}

/// What a composite's children need to know of it while they are read.
pub(crate) struct Family {
    written: Names,
    /// The names that a `set` may have, if not any.
    settable: Option<Vec<String>>,
    /// Whether a reply can add a name to the working fields.
    takes_any: bool,
    order: Cell<Order>,
    /// The names that are there before the next child is called, unless the order is `Any`.
    earlier: Cell<Names>,
}

/// Whose replies a child can see.
#[derive(Clone, Copy, PartialEq)]
enum Order {
    /// Any sibling's, since a loop may come round to it.
    Any,
    /// Those of the siblings before it.
    InTurn,
    /// None.
    Apart,
}

impl Family {
    /// For children whose replies go to the kind itself, and not into the working fields.
    fn apart(&self) -> Self {
        Self {
            written: self.written,
            settable: None,
            takes_any: false,
            order: Cell::new(Order::Any),
            earlier: self.earlier.clone(),
        }
    }

    fn ordered(&self, order: Order) -> &Self {
        self.order.set(order);
        self
    }

    /// Notes what a child writes.
    fn include(&self, spec: &mut Spec, writes: Names) {
        spec.include(self.written, writes);
        if self.order.get() == Order::InTurn {
            let later = spec.names(Some(&[]));
            spec.include(later, self.earlier.replace(later));
            spec.include(later, writes);
        }
    }

    /// Notes a field that the kind itself writes.
    pub fn writes(&self, spec: &mut Spec, field: &str) {
        let field = spec.names(Some(&[field]));
        self.include(spec, field);
    }
}

#[allow(private_bounds, reason = "the kinds of composite are flowact's own")]
impl<R: Route> Flow for Composite<R> {
    type Input = Message;
    type Output = Message;

    async fn run(&self, cx: &mut Context, message: Message) -> Result<Message> {
        let mut working = Working::open(cx, &self.data, message)?;
        self.route.route(cx, &mut working).await?;
        working.close(cx)
    }

    fn outline(&self) -> Outline {
        let mut outline = self.route.outline();
        let kept = Vec::from_iter(self.data.state.iter().filter(|(_, field)| field.keep).map(|(name, _)| name.clone()));
        (outline.stateless, outline.keeps) = (kept.is_empty(), Some(kept));
        outline
    }
}

/// An outline with these children, so far without edges.
pub(crate) fn outline_of<'a>(kind: &str, steps: impl IntoIterator<Item = &'a Step>) -> Outline {
    let mut outline = Outline::new(kind);
    outline.children = steps.into_iter().map(|step| step.child.outline()).collect();
    outline
}

/// An outline in which each child follows the one before, up to the last.
fn chain_of(kind: &str, steps: &[Step]) -> Outline {
    let mut outline = outline_of(kind, steps);
    let mut from = None;
    for step in steps {
        outline.edge(from, Some(step.name()), "");
        step.stop_if.iter().for_each(|stop| outline.edge(Some(step.name()), None, stop.to_string()));
        from = Some(step.name());
    }
    outline
}

/// Reads `max_rounds`, without which a loop would have no bound.
fn read_max_rounds(spec: &mut Spec) -> Expr {
    if !spec.has("max_rounds") {
        spec.mistake("max_rounds", "`max_rounds` is missing: every loop needs a bound");
    }
    spec.positive("max_rounds").unwrap_or_else(|| 1.into())
}
