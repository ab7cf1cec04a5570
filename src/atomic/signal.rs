//! `signal`: a wait for word from the world.

use std::sync::Arc;

use flowact_actors::Expected;

use crate::{Context, Expr, Flow, Message, Outline, Result, Scope, Spec, Types};

/// Takes the instance's oldest signal of a name, and replies with its fields. The run waits for as long as that takes, or
/// until a [`timeout`](Flow::timeout).
#[derive(Clone)]
pub struct AwaitSignal {
    name: Expr,
    fields: Option<Types>,
}

impl AwaitSignal {
    /// Takes a signal with any fields.
    pub fn new(name: impl Into<Expr>) -> Self {
        Self { name: name.into(), fields: None }
    }

    /// The signal's fields. One that lacks any is refused when it is sent, and further fields are left out of the reply.
    pub fn schema(self, fields: Types) -> Self {
        Self { fields: Some(fields), ..self }
    }

    pub(crate) fn read(spec: &mut Spec) -> Option<Self> {
        let (name, fields) = (read_name(spec.require("signal")), spec.types("schema"));
        fields.iter().for_each(|fields| spec.replies_with(fields.names()));
        Some(Self { name: name.unwrap_or_else(|| "".into()), fields })
    }

    fn select(&self, fields: Message) -> Result<Message> {
        self.fields.as_ref().map(|types| types.select(&fields)).unwrap_or(Ok(fields))
    }
}

pub(super) fn read_name(spec: &mut Spec) -> Option<Expr> {
    let name = spec.template("signal")?;
    if spec.written("signal")?.as_str().is_none_or(str::is_empty) {
        spec.mistake("signal", "`signal` must be a name, such as `paid`");
    }
    Some(name)
}

impl Flow for AwaitSignal {
    type Input = Message;
    type Output = Message;

    async fn run(&self, cx: &mut Context, message: Message) -> Result<Message> {
        let (name, this) = (self.name.text(&Scope::new(cx, message))?, self.clone());
        cx.checked_signal(&name, move |fields| this.select(fields)).await
    }

    fn outline(&self) -> Outline {
        let mut outline = Outline::stateless("signal");
        outline.description = format!("waits for {}", self.name);
        outline.signal = self.name.as_literal().map(|_| Arc::new(self.clone()) as _);
        outline
    }
}

impl Expected for AwaitSignal {
    fn name(&self) -> &str {
        self.name.as_literal().and_then(|name| name.as_str()).unwrap_or_default()
    }

    fn schema(&self) -> Option<&serde_json::Value> {
        Some(self.fields.as_ref()?.schema())
    }

    fn check(&self, fields: &Message) -> Result<()> {
        self.select(fields.clone()).map(drop)
    }
}
