//! A child of a composite: what it is sent, what is taken from its reply, and what happens if it fails.

use std::collections::HashSet;

use super::{Family, Order};
use crate::{
    AnyFlow, Child, Code, Condition, Context, Expr, Flow, Message, Outline, Result, Scope, Spec, Value,
    data::alternatives,
};

/// A child of a composite flow.
#[derive(Clone)]
pub struct Step {
    pub(crate) child: Child,
    with: Option<Expr>,
    set: Option<Expr>,
    pub(super) stop_if: Option<Condition>,
    /// The reply takes the place of the working fields, so that one which it leaves out is gone.
    pub(super) replaces_all: bool,
}

impl Step {
    /// A child that is sent all the working fields, and all of whose reply is merged into them.
    pub fn new(name: &str, flow: impl Flow) -> Self {
        Self { child: Child::new(name, flow), with: None, set: None, stop_if: None, replaces_all: false }
    }

    /// Sends the child only what this builds from the working fields.
    pub fn with(self, message: impl Into<Expr>) -> Self {
        Self { with: Some(message.into()), ..self }
    }

    /// Merges only what this builds from the working fields and `reply`.
    pub fn set(self, fields: impl Into<Expr>) -> Self {
        Self { set: Some(fields.into()), ..self }
    }

    /// Ends the parent's work normally if this holds once the reply is merged.
    pub fn stop_if(self, condition: impl Into<Condition>) -> Self {
        Self { stop_if: Some(condition.into()), ..self }
    }

    /// If the child fails, calls `handler` in its place, with `error` added to the message.
    pub fn on_error(self, handler: impl Flow) -> Self {
        let rescued = Rescued { flow: self.child.flow().clone(), handler: Child::new("on_error", handler) };
        Self { child: Child::new(self.child.name(), rescued), ..self }
    }

    pub(crate) fn name(&self) -> &str {
        self.child.name()
    }

    pub(crate) fn message(&self, scope: &Scope) -> Result<Message> {
        self.with.as_ref().map_or_else(|| Ok(scope.fields().clone()), |with| with.message(scope))
    }

    pub(crate) fn writes(&self, scope: &Scope, reply: Message) -> Result<Message> {
        match &self.set {
            Some(set) => set.message(&scope.with("reply", reply)),
            None => Ok(reply),
        }
    }

    pub(super) fn has_set(&self) -> bool {
        self.set.is_some()
    }

    pub(super) fn stops(&self, scope: &Scope) -> Result<bool> {
        self.stop_if.as_ref().map_or(Ok(false), |condition| condition.holds(scope))
    }

    /// Reads a child's keys and its flow.
    pub(crate) fn read(spec: &mut Spec, family: &Family, name: &str) -> Self {
        if let Err(misfit) = Child::check_name(name) {
            spec.mistake("name", misfit.message());
        }
        let stop_if = spec.condition("stop_if");
        if family.order.get() != Order::Any {
            spec.sees = family.earlier.get();
        }
        let with = spec.fields("with");
        let set = spec.seeing(&["reply"], |spec| spec.fields("set"));
        if let Some((settable, keys)) = family.settable.as_ref().zip(set.as_ref().and_then(Expr::keys)) {
            for key in keys.into_iter().filter(|key| settable.iter().all(|known| known != key)) {
                let known = alternatives(key, "fields", settable.iter().map(String::as_str));
                let mistake = format!("`{key}` is in neither the `state` nor the `input` of the parent{known}");
                spec.mistake_within(&["set", key], mistake);
            }
        }
        let sees = with.as_ref().map_or(spec.sees, |with| spec.names(with.keys().as_deref()));
        let (handler, flow) = spec.seeing_only(sees, |spec| {
            (spec.seeing(&["error"], |spec| spec.map("on_error", |spec| (spec.flow(), spec.replies))), spec.flow())
        });
        if family.takes_any {
            let writes = match &set {
                Some(set) => vec![Some(spec.names(set.keys().as_deref()))],
                None => [spec.replies].into_iter().chain(handler.iter().map(|(_, replies)| *replies)).collect(),
            };
            for writes in writes {
                let writes = writes.unwrap_or_else(|| spec.names(None));
                family.include(spec, writes);
            }
        }
        let step = Self { child: Child::new(name, flow), with, set, stop_if, replaces_all: false };
        handler.into_iter().fold(step, |step, (handler, _)| step.on_error(handler))
    }

    /// Reads a list of children, and `extra` of each.
    pub(crate) fn read_list<T>(
        spec: &mut Spec,
        family: &Family,
        key: &'static str,
        mut extra: impl FnMut(&mut Spec, bool) -> T,
    ) -> Vec<(Self, T)> {
        let mut names = HashSet::new();
        spec.require(key).list(key, |spec, position, len| {
            let name =
                spec.value::<Value>("name").map(|name| name.as_str().map_or_else(|| name.to_string(), Into::into));
            let label = name.clone().unwrap_or_else(|| position.to_string());
            if !names.insert(label.clone()) {
                spec.mistake("name", format!("two children are named `{label}`"));
            }
            let extra = extra(spec, position + 1 == len);
            let mut step = Self::read(spec, family, &label);
            if name.is_none() {
                step.child = Child::at(position, len, step.child.flow().clone());
            }
            (step, extra)
        })
    }

    /// [`read_list`](Self::read_list) for children without further keys.
    pub(crate) fn read_all(spec: &mut Spec, family: &Family, key: &'static str) -> Vec<Self> {
        Self::read_list(spec, family, key, |_, _| ()).into_iter().map(|(step, ())| step).collect()
    }
}

/// A flow with the one that takes its place when it fails.
struct Rescued {
    flow: AnyFlow,
    handler: Child,
}

impl Flow for Rescued {
    type Input = Message;
    type Output = Message;

    async fn run(&self, cx: &mut Context, message: Message) -> Result<Message> {
        match cx.scope("rescue", async |cx| self.flow.run(cx, message.clone()).await).await {
            // A flow that does not replay has not failed at its work, so no other route is taken.
            Err(error) if error.code() != Code::Replay => {
                let details = Message::new().with("code", error.code().to_string()).with("message", error.message());
                cx.forward(&self.handler, message.with("error", details.with("path", error.path()))).await
            }
            outcome => outcome,
        }
    }

    fn outline(&self) -> Outline {
        let mut outline = self.flow.outline();
        outline.children.push(self.handler.outline());
        outline
    }
}
