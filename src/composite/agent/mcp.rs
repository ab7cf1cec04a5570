//! The tools of an MCP server, as an agent's tools.

use std::{fmt::Write, sync::Arc};

use futures_util::future::LocalBoxFuture;
use serde_json::{Value as Json, json};

use super::{Approval, Source, Tool};
use crate::{
    Code, Condition, Context, Effect, Error, Expr, Flow, Message, Outline, Result, Spec, Value,
    atomic::Mcp,
    data::{alternatives, json::parse},
    mcp::{Answer, Clients, Listed},
};

/// Tools of an [MCP server](crate::mcp::McpServer), for [`Agent::mcp`](super::Agent::mcp).
///
/// The server is asked for them at each call of the agent, and the model knows each as `SERVER_TOOL`.
///
/// ```
/// # use flowact::{atomic::Chat, composite::{Agent, McpTools}};
/// let agent = Agent::new(Chat::default(), [])
///     .mcp(McpTools::of("git").only(["git_log", "git_diff"]))
///     .mcp(McpTools::of("git").only(["git_commit"]).approve().once());
/// ```
#[derive(Clone)]
pub struct McpTools {
    server: String,
    only: Option<Vec<String>>,
    except: Vec<String>,
    with: Option<Expr>,
    approval: Option<Approval>,
    background: bool,
    once: bool,
}

impl McpTools {
    /// All tools of the server.
    pub fn of(server: impl Into<String>) -> Self {
        Self {
            server: server.into(),
            only: None,
            except: Vec::new(),
            with: None,
            approval: None,
            background: false,
            once: false,
        }
    }

    /// Just these tools, by the server's names for them.
    pub fn only(self, tools: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { only: Some(tools.into_iter().map(Into::into).collect()), ..self }
    }

    /// Not these tools.
    pub fn except(self, tools: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { except: tools.into_iter().map(Into::into).collect(), ..self }
    }

    /// [`Tool::with`] for each of them.
    pub fn with(self, fields: impl Into<Expr>) -> Self {
        Self { with: Some(fields.into()), ..self }
    }

    /// [`Tool::approve`] for each of them.
    pub fn approve(self) -> Self {
        self.approval(Approval::always())
    }

    /// [`Tool::approve_if`] for each of them.
    pub fn approve_if(self, condition: impl Into<Condition>) -> Self {
        self.approval(Approval::when(condition))
    }

    /// [`Tool::approval`] for each of them.
    pub fn approval(self, approval: Approval) -> Self {
        Self { approval: Some(approval), ..self }
    }

    /// [`Tool::background`] for each of them.
    pub fn background(self) -> Self {
        Self { background: true, ..self }
    }

    /// [`Mcp::once`] for each of their calls.
    pub fn once(self) -> Self {
        Self { once: true, ..self }
    }

    pub(super) fn read(spec: &mut Spec) -> Self {
        let (with, approval) = spec.seeing(&["arguments"], |spec| (spec.fields("with"), Approval::read(spec)));
        Self {
            server: spec.mcp_server("mcp").unwrap_or_default(),
            only: spec.value("only"),
            except: spec.value("except").unwrap_or_default(),
            once: spec.value("once").unwrap_or(false),
            with,
            approval,
            background: spec.value("background").unwrap_or(false),
        }
    }

    /// Whether both would offer some tool, whatever the server has. A model could then choose the one without `approve`.
    pub(super) fn overlaps(&self, other: &Self) -> bool {
        let shares = |names: &Vec<String>| names.iter().any(|name| self.offers(name) && other.offers(name));
        self.server == other.server && self.only.as_ref().or(other.only.as_ref()).is_none_or(shares)
    }

    fn offers(&self, name: &String) -> bool {
        self.only.as_ref().is_none_or(|only| only.contains(name)) && !self.except.contains(name)
    }

    /// A name that the server lacks is an error in `except` too, where a slip would offer what was to be held back.
    fn choose(&self, mut listed: Vec<Listed>) -> Result<Vec<Listed>> {
        let names = || listed.iter().map(|tool| tool.name.as_str());
        if let Some(odd) =
            self.only.iter().flatten().chain(&self.except).find(|name| names().all(|known| known != *name))
        {
            let known = alternatives(odd, "tools", names());
            return Err(Error::new(
                Code::Tool,
                format_args!("the MCP server `{}` has no tool `{odd}`{known}", self.server),
            ));
        }
        listed.retain(|tool| self.offers(&tool.name));
        Ok(listed)
    }

    fn tool(&self, Listed { name, description, input_schema }: Listed) -> Tool {
        let call = Mcp::new(&self.server, Expr::literal(&*name));
        let call = Worded { call: if self.once { call.once() } else { call }, input: input_schema };
        #[cfg(feature = "cli")]
        let call = crate::testing::replaceable(crate::AnyFlow::new(call));
        let mut tool = Tool::new(&format!("{}.{name}", self.server), call).description(description);
        if let Some(with) = &self.with {
            tool = tool.with(with.clone());
        }
        if let Some(approval) = &self.approval {
            tool = tool.approval(approval.clone());
        }
        if self.background { tool.background() } else { tool }
    }
}

impl Source for McpTools {
    fn tools<'a>(&'a self, cx: &'a mut Context) -> LocalBoxFuture<'a, Result<Vec<Tool>>> {
        Box::pin(async move {
            let clients = cx.service::<Clients>()?;
            let input = json!({"server": self.server, "only": self.only, "except": self.except});
            let list = async |work| self.choose(clients.list(&self.server, &work).await?);
            let listed = cx
                .effect(Effect::new("mcp_tools").input(&input).needing(clients.secrets_for(&self.server)), list)
                .await?;
            Ok(listed.into_iter().map(|tool| self.tool(tool)).collect())
        })
    }

    fn outline(&self) -> Outline {
        let mut outline = Outline::stateless("mcp");
        outline.name = format!("{}.{}", self.server, self.only.as_ref().map_or("*".into(), |only| only.join("+")));
        outline.description = format!("tools of the MCP server {}", self.server);
        outline
    }

    fn works_in_background(&self) -> bool {
        self.background
    }
}

/// A call whose reply is only what the model is shown.
struct Worded {
    call: Mcp,
    input: Arc<Json>,
}

impl Flow for Worded {
    type Input = Message;
    type Output = Message;

    async fn run(&self, cx: &mut Context, arguments: Message) -> Result<Message> {
        let reply = self.call.run(cx, arguments).await?;
        let Answer { mut text, data, media } = reply.to()?;
        if !data.is_null() && !is_told(&data, &text) {
            let _ = write!(text, "\n{data}");
        }
        let (mut images, mut files) = (Vec::new(), Vec::new());
        for block in &media {
            let holder = block.get("resource").unwrap_or(block);
            let inline = holder["mimeType"].as_str().zip(holder["data"].as_str().or(holder["blob"].as_str()));
            let url = || inline.map(|(kind, data)| Value::from(format!("data:{kind};base64,{data}")));
            match (inline.map(|(kind, _)| kind), block["uri"].as_str()) {
                (Some("image/png" | "image/jpeg" | "image/gif" | "image/webp"), _) => images.extend(url()),
                (Some("application/pdf"), _) => files.extend(url()),
                (_, Some(uri)) => drop(write!(text, "\n[link: {uri}]")),
                _ => drop(write!(text, "\n[{}, which cannot be shown]", block["type"].as_str().unwrap_or("content"))),
            }
        }
        let mut reply = Message::new().with("text", text);
        reply.extend([("images", images), ("files", files)].into_iter().filter(|(_, urls)| !urls.is_empty()));
        Ok(reply)
    }

    fn outline(&self) -> Outline {
        let mut outline = self.call.outline();
        outline.input = Some(self.input.clone());
        outline
    }
}

/// Whether the text holds the structured content already, as it should. Python's SDK wraps what is no object in `result`,
/// and gives a list's items a text each.
fn is_told(data: &Json, text: &str) -> bool {
    let bare = data.get("result").filter(|_| data.as_object().is_some_and(|fields| fields.len() == 1)).unwrap_or(data);
    let items = bare.as_array().map_or(std::slice::from_ref(bare), Vec::as_slice);
    let as_json = serde_json::Deserializer::from_str(text).into_iter::<Json>().map(Result::ok);
    parse(text).is_ok_and(|told| told == *data || told == *bare)
        || as_json.take(items.len() + 1).eq(items.iter().cloned().map(Some))
        || items.iter().map(Json::as_str).collect::<Option<Vec<_>>>().is_some_and(|lines| lines.join("\n") == text)
}
