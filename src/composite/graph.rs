//! `graph`: a state machine whose nodes are children.

use std::collections::HashMap;

use super::{Composite, Family, Route, Step, Working, outline_of};
use crate::{Code, Condition, Context, Error, Expr, Outline, Result, Spec, data::alternatives};

/// The target of an edge that ends a graph.
pub const END: &str = "end";

const DEFAULT_MAX_STEPS: usize = 100;

/// A state machine: after each node, the first of its edges whose condition holds leads on. Without one, the graph ends.
pub type Graph = Composite<Machine>;

pub struct Machine {
    start: usize,
    nodes: Vec<Vertex>,
    max_steps: Expr,
}

struct Vertex {
    step: Step,
    /// `None` is the end.
    next: Vec<(Option<Condition>, Option<usize>)>,
}

/// Gathers a [`Graph`]'s nodes and edges.
pub struct GraphBuilder {
    start: String,
    nodes: Vec<Step>,
    edges: Vec<Edge>,
    max_steps: Expr,
}

struct Edge {
    from: String,
    to: String,
    condition: Option<Condition>,
}

/// The part of a graph that a mistake is in.
enum Part {
    Start,
    Vertex(usize),
    Edge(usize),
}

impl Graph {
    /// A graph that begins at the node `start`.
    pub fn builder(start: &str) -> GraphBuilder {
        GraphBuilder { start: start.into(), nodes: Vec::new(), edges: Vec::new(), max_steps: DEFAULT_MAX_STEPS.into() }
    }

    pub(crate) fn read(spec: &mut Spec) -> Option<Self> {
        Self::read_with(spec, read_machine)
    }
}

impl GraphBuilder {
    /// Adds a node, under its step's name.
    pub fn node(mut self, step: Step) -> Self {
        self.nodes.push(step);
        self
    }

    /// Adds an edge to a node, or to [`END`].
    pub fn edge(self, from: &str, to: &str) -> Self {
        self.link(from, to, None)
    }

    /// Adds an edge that is taken if the condition holds, and no edge added before it is.
    pub fn edge_if(self, from: &str, to: &str, condition: impl Into<Condition>) -> Self {
        self.link(from, to, Some(condition.into()))
    }

    fn link(mut self, from: &str, to: &str, condition: Option<Condition>) -> Self {
        self.edges.push(Edge { from: from.into(), to: to.into(), condition });
        self
    }

    /// A call that needs more node calls than this fails as `limit_exceeded`. By default, 100.
    pub fn max_steps(self, max_steps: impl Into<Expr>) -> Self {
        Self { max_steps: max_steps.into(), ..self }
    }

    /// Checks that every edge has its nodes, and that every node can be reached and can reach the end. Fails as
    /// `invalid_flow` with all mistakes.
    pub fn build(self) -> Result<Graph> {
        let mut mistakes = Vec::new();
        let machine = self.connect(|_, mistake| mistakes.push(mistake));
        if mistakes.is_empty() {
            Ok(Graph::of(machine))
        } else {
            Err(Error::new(Code::InvalidFlow, mistakes.join("\n")))
        }
    }

    fn connect(self, mut mistake: impl FnMut(Part, String)) -> Machine {
        let mut places = HashMap::new();
        for (place, step) in self.nodes.iter().enumerate() {
            if places.insert(step.name().to_owned(), place).is_some() || step.name() == END {
                mistake(Part::Vertex(place), format!("the name `{}` is taken", step.name()));
            }
        }
        let mut find = |part, name: &str| {
            if !places.contains_key(name) {
                mistake(
                    part,
                    format!("unknown node `{name}`{}", alternatives(name, "nodes", self.nodes.iter().map(Step::name))),
                );
            }
            places.get(name).copied()
        };
        let start = find(Part::Start, &self.start);
        let mut next = vec![Vec::new(); self.nodes.len()];
        for (place, Edge { from, to, condition }) in self.edges.into_iter().enumerate() {
            let to = if to == END { None } else { find(Part::Edge(place), &to) };
            find(Part::Edge(place), &from).into_iter().for_each(|from| next[from].push((condition.clone(), to)));
        }
        let nodes: Vec<_> = self.nodes.into_iter().zip(next).map(|(step, next)| Vertex { step, next }).collect();

        let edges = || {
            nodes
                .iter()
                .enumerate()
                .flat_map(|(from, node)| node.next.iter().filter_map(move |(_, to)| Some((from, (*to)?))))
        };
        let reached = spread(nodes.len(), start, edges());
        let exits = (0..nodes.len()).filter(|place| nodes[*place].can_end());
        let ending = spread(nodes.len(), exits, edges().map(|(from, to)| (to, from)));
        for (place, node) in nodes.iter().enumerate() {
            if start.is_some() && !reached[place] {
                mistake(Part::Vertex(place), format!("node `{}` cannot be reached from the start", node.step.name()));
            } else if !ending[place] {
                mistake(Part::Vertex(place), format!("no way leads from node `{}` to `{END}`", node.step.name()));
            }
        }
        Machine { start: start.unwrap_or(0), nodes, max_steps: self.max_steps }
    }
}

/// Which nodes can be reached from the given ones.
fn spread(len: usize, from: impl IntoIterator<Item = usize>, edges: impl Iterator<Item = (usize, usize)>) -> Vec<bool> {
    let (mut reached, mut onward, mut open) = (vec![false; len], vec![Vec::new(); len], Vec::from_iter(from));
    edges.for_each(|(from, to)| onward[from].push(to));
    while let Some(node) = open.pop() {
        reached[node] = true;
        open.append(&mut onward[node]);
    }
    reached
}

impl Vertex {
    fn falls_through(&self) -> bool {
        self.next.iter().all(|(condition, _)| condition.is_some())
    }

    fn can_end(&self) -> bool {
        self.step.stop_if.is_some() || self.falls_through() || self.next.iter().any(|(_, to)| to.is_none())
    }

    fn successor(&self, working: &Working<'_>) -> Result<Option<usize>> {
        for (condition, to) in &self.next {
            if condition.as_ref().map_or(Ok(true), |condition| condition.holds(working.scope()))? {
                return Ok(*to);
            }
        }
        Ok(None)
    }
}

impl Route for Machine {
    async fn route(&self, cx: &mut Context, working: &mut Working<'_>) -> Result<()> {
        let (max_steps, mut node) = (self.max_steps.count(working.scope())?, &self.nodes[self.start]);
        for _ in 0..max_steps {
            if working.call(cx, &node.step).await? {
                return Ok(());
            }
            let Some(next) = node.successor(working)? else { return Ok(()) };
            node = &self.nodes[next];
        }
        let stuck =
            format_args!("the graph needs more than its `max_steps` of {max_steps}; `{}` was next", node.step.name());
        Err(Error::new(Code::LimitExceeded, stuck))
    }

    fn outline(&self) -> Outline {
        let mut outline = outline_of("graph", self.nodes.iter().map(|node| &node.step));
        let name = |node: usize| self.nodes[node].step.name();
        outline.edge(None, Some(name(self.start)), "");
        for node in &self.nodes {
            let from = Some(node.step.name());
            node.step.stop_if.iter().for_each(|stop| outline.edge(from, None, stop.to_string()));
            for (condition, to) in &node.next {
                outline.edge(from, to.map(name), condition.as_ref().map(Condition::to_string).unwrap_or_default());
            }
            if node.falls_through() {
                outline.edge(from, None, "");
            }
        }
        outline
    }
}

fn read_machine(spec: &mut Spec, family: &Family) -> Option<Machine> {
    let (start, max_steps) = (spec.require("start").value::<String>("start"), spec.positive("max_steps"));
    let mut graph = Graph::builder(&start.clone().unwrap_or_default())
        .max_steps(max_steps.unwrap_or_else(|| DEFAULT_MAX_STEPS.into()));
    let (mut node_names, mut edge_places) = (Vec::new(), Vec::new());
    spec.require("nodes").named("nodes", |spec, name| {
        node_names.push(name.to_owned());
        for (position, to, condition) in read_next(spec) {
            edge_places.push((name.to_owned(), position.to_string()));
            graph.edges.push(Edge { from: name.into(), to, condition });
        }
        graph.nodes.push(Step::read(spec, family, name));
    });
    Some(graph.connect(|part, mistake| match part {
        Part::Start if start.is_none() => {}
        Part::Start => spec.mistake("start", mistake),
        Part::Vertex(node) => spec.mistake_within(&["nodes", &node_names[node]], mistake),
        Part::Edge(edge) => {
            let (node, position) = &edge_places[edge];
            spec.mistake_within(&["nodes", node, "next", position, "to"], mistake);
        }
    }))
}

/// Each edge with its position in the list.
fn read_next(spec: &mut Spec) -> Vec<(usize, String, Option<Condition>)> {
    if !matches!(spec.written("next"), Some(crate::Value::Array(_))) {
        return spec.value("next").map(|to| (0, to, None)).into_iter().collect();
    }
    let edges = spec.list("next", |spec, position, len| {
        match (spec.has("if"), position + 1 == len) {
            (true, true) => spec.mistake("if", "the last entry of `next` has no `if`: add one, such as `{to: end}`"),
            (false, false) => spec.mistake("if", "`if` is missing: only the last entry of `next` goes without"),
            _ => {}
        }
        let condition = spec.condition("if");
        spec.require("to").value("to").map(|to| (position, to, condition))
    });
    edges.into_iter().flatten().collect()
}
