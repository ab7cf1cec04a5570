//! A flow's description of itself, for listings, diagrams and tools.

use std::sync::Arc;

use serde::Serialize;

use crate::{AnyFlow, Message, Result};

/// What a flow is made of.
#[derive(Clone, Debug, Default, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Outline {
    /// The name that its parent calls it by; empty for a root.
    pub name: String,
    /// Its kind, such as `chat` or `graph`.
    pub kind: String,
    /// What it does, in the author's words.
    pub description: String,
    /// The heading that listings show it under; empty for none. `part` marks a building block of other flows.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub category: String,
    /// The JSON Schema of its message, where that is declared.
    pub input: Option<Arc<serde_json::Value>>,
    /// Its children, in written order. A child named `*` stands for one child for each element of a list.
    pub children: Vec<Outline>,
    /// The ways that work can take among the children.
    pub edges: Vec<Edge>,
    /// Whether the flow itself is known to keep nothing from call to call. Its children may.
    #[serde(skip)]
    pub stateless: bool,
    /// Whether its reply's `text` is known to be the tokens of its one model call, so that those can be shown as the reply.
    #[serde(skip)]
    pub verbatim: bool,
    /// Whether the flow is known to read `text`, where it declares no input.
    #[doc(hidden)]
    #[serde(skip)]
    pub needs_text: bool,
    /// The state fields that the flow keeps, if these and its children are known to be all.
    #[doc(hidden)]
    #[serde(skip)]
    pub keeps: Option<Vec<Arc<str>>>,
    /// The fields of its reply, if they are known.
    #[doc(hidden)]
    #[serde(skip)]
    pub replies: Option<Vec<String>>,
    /// The earlier place whose state the flow takes over.
    #[doc(hidden)]
    #[serde(skip)]
    pub was: Option<Was>,
    /// Further ways into the flow, by name, for [work in the background](crate::Context::detach).
    #[doc(hidden)]
    #[serde(skip)]
    pub entrances: Vec<(&'static str, AnyFlow)>,
    /// The signal that the flow waits for.
    #[doc(hidden)]
    #[serde(skip)]
    pub signal: Option<Arc<dyn Expected>>,
}

/// A signal that a flow waits for, so that one which it cannot take is refused when it is sent.
pub trait Expected: Send + Sync {
    /// Its name.
    fn name(&self) -> &str;

    /// The JSON Schema of its fields, where that is declared.
    fn schema(&self) -> Option<&serde_json::Value>;

    /// Fails if the fields do not fit.
    fn check(&self, fields: &Message) -> Result<()>;
}

impl std::fmt::Debug for dyn Expected {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name())
    }
}

/// Where a flow's state was before a deploy.
#[derive(Clone, Debug, Default)]
pub struct Was {
    /// Children's names joined by `/`; `.` is the root.
    pub path: String,
    /// How many levels above the flow the path starts. `None` for the instance's root.
    pub from_above: Option<usize>,
    /// The present name of each field that had another.
    pub renamed: std::collections::BTreeMap<String, String>,
}

impl Outline {
    /// The outline of a flow of that kind, so far without children.
    pub fn new(kind: impl Into<String>) -> Self {
        Self { kind: kind.into(), ..Self::default() }
    }

    /// The outline of a flow that keeps nothing from call to call, so that copies of it may work side by side.
    pub fn stateless(kind: impl Into<String>) -> Self {
        Self { stateless: true, ..Self::new(kind) }
    }

    /// Adds a way from one child to another. `None` is the flow's start, or its end.
    pub fn edge(&mut self, from: Option<&str>, to: Option<&str>, label: impl Into<String>) {
        self.edges.push(Edge { from: from.map(Into::into), to: to.map(Into::into), label: label.into() });
    }
}

/// A way from one child of a flow to another.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Edge {
    /// A child's name, or `None` for the flow's start.
    pub from: Option<String>,
    /// A child's name, or `None` for the flow's end.
    pub to: Option<String>,
    /// When this way is taken; empty for always.
    pub label: String,
}
