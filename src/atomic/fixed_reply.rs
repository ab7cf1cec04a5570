//! `fixed_reply`: a reply built from the message alone.

use crate::{Context, Expr, Flow, Message, Outline, Result, Scope, Spec};

/// Replies with what a template or closure builds from the message.
pub struct FixedReply(Expr);

impl FixedReply {
    /// A flow whose reply is `output`.
    pub fn new(output: impl Into<Expr>) -> Self {
        Self(output.into())
    }

    pub(crate) fn read(spec: &mut Spec) -> Option<Self> {
        let output = spec.require("output").fields("output").unwrap_or_else(|| Expr::literal(Message::new()));
        spec.replies = Some(spec.names(output.keys().as_deref()));
        Some(Self(output))
    }
}

impl Flow for FixedReply {
    type Input = Message;
    type Output = Message;

    async fn run(&self, cx: &mut Context, message: Message) -> Result<Message> {
        self.0.message(&Scope::new(cx, message))
    }

    fn outline(&self) -> Outline {
        Outline::stateless("fixed_reply")
    }
}
