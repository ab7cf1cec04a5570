//! `mcp`: one tool of an MCP server.

use crate::{Context, Effect, Expr, Flow, Message, Outline, Result, Scope, Spec, Work, mcp::Clients};

/// Calls a tool of an [MCP server](crate::mcp::McpServer), and replies with its `text`, `data` and `media`.
///
/// ```
/// # use flowact::{atomic::Mcp, json};
/// let log = Mcp::new("git", "git_log").arguments(json!({"repo_path": "{{ path }}"}));
/// ```
#[derive(Clone)]
pub struct Mcp {
    server: String,
    tool: Expr,
    arguments: Option<Expr>,
    once: bool,
}

impl Mcp {
    /// A call whose arguments are the whole message.
    pub fn new(server: impl Into<String>, tool: impl Into<Expr>) -> Self {
        Self { server: server.into(), tool: tool.into(), arguments: None, once: false }
    }

    /// Sends what this builds, and not the whole message.
    pub fn arguments(self, arguments: impl Into<Expr>) -> Self {
        Self { arguments: Some(arguments.into()), ..self }
    }

    /// The call is never made twice. If it is cut off or gets no answer, it fails as `outcome_unknown`.
    pub fn once(self) -> Self {
        Self { once: true, ..self }
    }

    pub(crate) fn read(spec: &mut Spec) -> Option<Self> {
        let (server, tool) = (spec.require("server").mcp_server("server"), spec.require("tool").template("tool"));
        let (arguments, once) = (spec.fields("arguments"), spec.value("once").unwrap_or(false));
        spec.replies_with(["text", "data", "media"]);
        Some(Self { server: server?, tool: tool?, arguments, once })
    }
}

impl Flow for Mcp {
    type Input = Message;
    type Output = Message;

    async fn run(&self, cx: &mut Context, message: Message) -> Result<Message> {
        let (clients, scope) = (cx.service::<Clients>()?, Scope::new(cx, message));
        let tool = self.tool.text(&scope)?;
        let arguments =
            self.arguments.as_ref().map_or_else(|| Ok(scope.fields().clone()), |given| given.message(&scope))?;
        let input = Message::new().with("server", &*self.server).with("tool", tool.clone());
        let input = input.with("arguments", arguments.clone());
        let effect = Effect::new("mcp").input(&input).needing(clients.secrets_for(&self.server));
        let call =
            async |work: Work| Message::of(&clients.call(&self.server, &tool, &arguments, &work, self.once).await?);
        cx.effect(if self.once { effect.once() } else { effect }, call).await
    }

    fn outline(&self) -> Outline {
        let mut outline = Outline::stateless("mcp");
        outline.description = format!("{} of {}", self.tool, self.server);
        outline
    }
}
