//! A tool's call that waits for a person to agree.

use std::sync::Arc;

use serde_json::json;

use super::{Tool, toolbox::as_words};
use crate::{
    Code, Condition, Context, Error, Expr, Flow, Message, Outline, Question, Result, Scope, Spec, Types, Value,
    model::ToolCall,
};

/// The [reason](Error::reason) of a failure that came before anybody had agreed, so that the tool cannot have run.
pub(super) const UNAPPROVED: &str = "unapproved";

/// Which calls of a [`Tool`] a person must agree to, who that is, and how long they have.
///
/// ```
/// # use std::time::Duration;
/// # use flowact::composite::Approval;
/// let approval = Approval::when("arguments.amount > 50").role("manager").timeout(Duration::from_secs(86_400));
/// ```
#[derive(Clone)]
pub struct Approval {
    pub(super) condition: Condition,
    role: Option<Expr>,
    timeout: Option<Expr>,
}

impl Approval {
    /// Of every call.
    pub fn always() -> Self {
        Self::when(Condition(Expr::literal(true)))
    }

    /// Of each call for which this holds of the agent's message and `arguments`.
    pub fn when(condition: impl Into<Condition>) -> Self {
        Self { condition: condition.into(), role: None, timeout: None }
    }

    /// Who is meant to answer.
    pub fn role(self, role: impl Into<Expr>) -> Self {
        Self { role: Some(role.into()), ..self }
    }

    /// Without an answer in this time, the call is not made and the model is told so.
    pub fn timeout(self, limit: impl Into<Expr>) -> Self {
        Self { timeout: Some(limit.into()), ..self }
    }

    pub(super) fn read(spec: &mut Spec) -> Option<Self> {
        if !matches!(spec.written("approve"), Some(crate::Value::Object(_))) {
            return spec.condition("approve").map(Self::when);
        }
        spec.map("approve", |spec| Self {
            role: spec.template("role"),
            timeout: spec.duration("timeout"),
            ..spec.condition("if").map_or_else(Self::always, Self::when)
        })
    }
}

/// One call of a tool, which is made only once a person has seen its message and agreed.
#[derive(Clone)]
pub(super) struct Approved {
    pub tool: Arc<Tool>,
    pub approval: Approval,
    pub call: ToolCall,
    /// The agent's message, with the call's `arguments`.
    pub scope: Scope,
}

impl Approved {
    async fn ask(&self, cx: &mut Context, message: &Message) -> Result<Message> {
        let types = Types::new(json!({
            "approved": "boolean",
            "reason": {"type": "string", "default": ""},
            "arguments": {"type": "object", "default": null, "description": "Arguments in place of the model's."},
        }))?;
        let mut question =
            Question::new(format!("Allow `{}` with {message}?", self.tool.name()), (**types.schema()).clone());
        question.role = self.approval.role.as_ref().map(|role| role.text(&self.scope)).transpose()?;
        let tool = Message::new().with("name", self.tool.name()).with("call_id", self.call.id.as_str());
        question.tool = Some(tool.with("arguments", self.scope.fields()["arguments"].clone()).into());
        let this = self.clone();
        let check = move |answer: Message| {
            let answer = types.admit(&answer)?;
            this.amended(&answer).map(|_| answer)
        };
        let Some(limit) = &self.approval.timeout else { return cx.ask_person(question, check).await };
        cx.timeout(limit.duration(&self.scope)?, async |cx| cx.ask_person(question, check).await).await
    }

    /// The tool's message for the arguments of an answer that approves others than the model's.
    fn amended(&self, answer: &Message) -> Result<Option<Message>> {
        match (&answer["approved"], &answer["arguments"]) {
            (Value::Bool(true), given @ Value::Object(_)) if *given != self.scope.fields()["arguments"] => {
                self.tool.message(&given.to()?, &self.scope).map(|(message, _)| Some(message))
            }
            _ => Ok(None),
        }
    }
}

impl Flow for Approved {
    type Input = Message;
    type Output = Message;

    async fn run(&self, cx: &mut Context, message: Message) -> Result<Message> {
        let answer = self.ask(cx, &message).await.map_err(|error| match error.code() {
            Code::Timeout => Error::new(Code::Tool, "nobody approved this call in time, so it was not made"),
            _ => error.with_reason(UNAPPROVED),
        })?;
        if answer["approved"].as_bool() != Some(true) {
            let reason = answer["reason"].as_str().filter(|reason| !reason.is_empty());
            let reason = reason.map(|reason| format!(": {reason}")).unwrap_or_default();
            return Err(Error::new(
                Code::Tool,
                format_args!("a person declined this call, so it was not made{reason}"),
            ));
        }
        let Some(amended) = self.amended(&answer)? else { return self.tool.flow.run(cx, message).await };
        let change = format!("a person changed the arguments to {}", answer["arguments"]);
        let reply = self.tool.flow.run(cx, amended).await.map_err(|error| error.context(&change))?;
        Ok(Message::new().with("text", format!("[Before the call, {change}.]\n{}", as_words(&reply))))
    }

    fn outline(&self) -> Outline {
        self.tool.flow.outline()
    }
}
