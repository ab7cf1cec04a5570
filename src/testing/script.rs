//! What stands in for models, children and tools while a case runs.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
};

use flowact_actors::Interceptor;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::runtime::Handle;

use super::file::{Case, Queues, Turn};
use crate::{
    AnyFlow, Code, Context, Error, Event, EventKind, Flow, Id, Message, Outline, Result, Value, json,
    model::{Completion, Fault, Listener, Model, ModelError, Request, Resolved, Scripted, Understudy},
};

const STAND_IN: &str = "stand-in";
/// The effects that are let through: the first two go to the scripted model, and the last stays within the runtime.
const HARMLESS: [&str; 4] = ["model", "summary", STAND_IN, "send signal"];
/// The key that stands for the tested flow itself.
pub(super) const ITSELF: &str = ".";

pub(crate) struct Script {
    /// The instance under test.
    pub(super) address: OnceLock<String>,
    mcp: Message,
    /// Where the real models are called, if they are.
    live: Option<Handle>,
    turn: Mutex<Stage>,
    /// The key that has replaced each call, if any has. A replay in a later turn must decide the same.
    decided: Mutex<HashMap<Call, Option<String>>>,
}

/// A run, and the key of a step in it.
type Call = (Id, Arc<str>);

#[derive(Default)]
struct Stage {
    model: Queues<Result<Completion, ModelError>>,
    replies: Queues<Result<Message>>,
    /// Counts across turns, so that no two tool calls share an id.
    calls_made: usize,
    /// Calls of earlier turns that have no result yet, as when they wait for approval.
    open_calls: Vec<Message>,
    seen: Seen,
}

/// What has happened in one turn.
#[derive(Default)]
pub(super) struct Seen {
    pub requests: Vec<Request>,
    pub tool_calls: Vec<Message>,
    pub replaced: Vec<Message>,
    /// Where the script and the flow have not matched. A flow may handle the error that it got, so these are kept here.
    pub faults: Vec<String>,
}

impl Script {
    pub(super) fn new(case: &Case, live: Option<Handle>) -> Self {
        let mut mcp = case.mcp.clone();
        // A server that the case does not describe has the tools that it replies for.
        let mut implied = HashMap::<_, std::collections::BTreeSet<_>>::new();
        for key in case.turns.iter().flat_map(|turn| turn.replies.keys()) {
            if let Some((server, tool)) = key.rsplit('/').next().and_then(|name| name.split_once('.')) {
                implied.entry(server).or_default().insert(tool);
            }
        }
        for (server, tools) in implied.into_iter().filter(|(server, _)| case.mcp.get(server).is_none()) {
            let listed = tools.into_iter().map(|name| json!({"name": name, "inputSchema": {"type": "object"}}));
            mcp.insert(server, serde_json::Value::from_iter(listed));
        }
        Self { address: OnceLock::new(), mcp, live, turn: Mutex::default(), decided: Mutex::default() }
    }

    pub(super) fn begin(&self, turn: &Turn) {
        let stage = &mut *self.turn.lock();
        stage.model = if self.live.is_some() { Queues::new() } else { turn.model.clone() };
        stage.replies = turn.replies.clone();
    }

    pub(super) fn end(&self) -> Seen {
        let stage = &mut *self.turn.lock();
        let mut seen = std::mem::take(&mut stage.seen);
        stage.open_calls.extend(seen.tool_calls.iter().filter(|call| call.get("output").is_none()).cloned());
        let of_model = stage.model.iter().map(|(key, left)| (format!("the model{}", within(key)), left.len()));
        let of_others = stage.replies.iter().map(|(key, left)| (format!("`{key}`"), left.len()));
        for (who, left) in of_model.chain(of_others).filter(|(_, left)| *left > 0) {
            let replies = if left == 1 { "1 reply is".into() } else { format!("{left} replies are") };
            seen.faults.push(format!("{replies} left over for {who}"));
        }
        seen
    }

    pub(super) fn hear(&self, event: &Event) {
        let Stage { open_calls, seen: Seen { tool_calls: calls, .. }, .. } = &mut *self.turn.lock();
        match &event.kind {
            EventKind::ToolCalled { tool_call_id, name, arguments, .. } => {
                let call = Message::new().with("id", tool_call_id.clone()).with("name", name.clone());
                calls.push(call.with("arguments", arguments.clone()));
            }
            EventKind::ToolResult { tool_call_id, output, error, .. } => {
                let is_answered = |call: &Message| call["id"].as_str() == Some(tool_call_id);
                calls.extend(open_calls.extract_if(.., |call| is_answered(call)));
                if let Some(call) = calls.iter_mut().rfind(|call| is_answered(call)) {
                    call.insert("output", output.clone().map_or(Value::Null, Value::from));
                    call.insert("error", error.clone().map_or(Value::Null, Value::from));
                }
            }
            _ => {}
        }
    }

    fn key_of_reply(&self, path: &str) -> Option<String> {
        let replies = &self.turn.lock().replies;
        if self.address.get().is_some_and(|address| address == path) {
            return replies.contains_key(ITSELF).then(|| ITSELF.into());
        }
        best_key(replies, &names_of(path))
    }

    fn reply(&self, key: &str, path: &str, message: Message) -> Result<Message> {
        let stage = &mut *self.turn.lock();
        stage.seen.replaced.push(Message::new().with("name", key).with("message", message));
        let reply = stage.replies.get_mut(key).and_then(|replies| replies.pop_front());
        reply.unwrap_or_else(|| Err(stage.fault(format!("{path} is called again, and `{key}` has no reply left"))))
    }
}

impl Stage {
    fn fault(&mut self, what: String) -> Error {
        let error = Error::new(Code::Failed, &what);
        if !self.seen.faults.contains(&what) {
            self.seen.faults.push(what);
        }
        error
    }
}

fn within(key: &str) -> String {
    if key.is_empty() { String::new() } else { format!(" of `{key}`") }
}

/// The flow's name and those of the children, without the instance's id. Copies of a tool share its name.
pub(super) fn names_of(path: &str) -> Vec<&str> {
    let names = path.split('/').enumerate().filter(|(place, _)| *place != 1);
    names.map(|(_, name)| name.split('#').next().unwrap_or(name).trim_end_matches("~job")).collect()
}

/// The longest key that the names end with.
fn best_key<T>(queues: &Queues<T>, names: &[&str]) -> Option<String> {
    (0..names.len()).map(|start| names[start..].join("/")).find(|key| queues.contains_key(key))
}

impl Understudy for Script {
    fn model(&self, path: &str, request: &Request, real: &dyn Fn() -> Resolved) -> Resolved {
        let (stage, names) = (&mut *self.turn.lock(), names_of(path));
        stage.seen.requests.push(request.clone());
        if let Some(runtime) = self.live.clone() {
            return Ok(Arc::new(Live { model: real()?, runtime }));
        }
        // A list for a composite serves all models within it.
        let key = (1..=names.len()).rev().find_map(|depth| best_key(&stage.model, &names[..depth]));
        let key = key.or_else(|| stage.model.contains_key(ITSELF).then(|| ITSELF.into())).unwrap_or_default();
        let Some(mut reply) = stage.model.get_mut(&key).and_then(|replies| replies.pop_front()) else {
            let prompt = crate::data::excerpt(request.prompt(), 200);
            let fault = stage.fault(format!("`model` has no reply left for {path}, which asks {prompt:?}"));
            return Err(ModelError::new(Fault::Refused, fault.message()));
        };
        for call in reply.iter_mut().flat_map(|reply| &mut reply.tool_calls) {
            stage.calls_made += 1;
            call.id = format!("call_{}", stage.calls_made);
        }
        Ok(Arc::new(Scripted::new([reply])))
    }
}

/// A real model, on the real clock. The virtual one stands still while a blocking task runs.
struct Live {
    model: Arc<dyn Model>,
    runtime: Handle,
}

impl Model for Live {
    fn complete<'a>(
        &'a self,
        request: &'a Request,
        _: &'a dyn Listener,
    ) -> BoxFuture<'a, Result<Completion, ModelError>> {
        let (model, request) = (self.model.clone(), request.clone());
        let (asked, runtime) =
            (self.runtime.spawn(async move { model.complete(&request, &()).await }), self.runtime.clone());
        Box::pin(async move {
            let outcome = tokio::task::spawn_blocking(move || runtime.block_on(asked)).await.flatten();
            outcome.map_err(|cause| ModelError::new(Fault::Refused, cause.to_string()))?
        })
    }
}

impl Interceptor for Script {
    fn intercept(&self, path: &str, name: &str, input: Value) -> Option<Result<Value>> {
        if HARMLESS.contains(&name) {
            return None;
        }
        if name == "mcp_tools" {
            let server = input.as_object().and_then(|input| input["server"].as_str()).unwrap_or_default();
            return Some(Ok(self.mcp.get(server).cloned().unwrap_or_else(|| json!([]).into())));
        }
        let is_itself = self.address.get().is_some_and(|address| address == path);
        let key = names_of(path).pop().filter(|_| !is_itself).unwrap_or(ITSELF);
        Some(Err(self
            .turn
            .lock()
            .fault(format!("{path} would run `{name}` for real: give `{key}` a reply under `replies`"))))
    }
}

/// The flow, unless a test has a reply for its place.
pub(crate) fn replaceable(flow: AnyFlow) -> AnyFlow {
    AnyFlow::new(Replaceable(flow))
}

struct Replaceable(AnyFlow);

impl Flow for Replaceable {
    type Input = Message;
    type Output = Message;

    async fn run(&self, cx: &mut Context, message: Message) -> Result<Message> {
        let Ok(script) = cx.service::<Arc<Script>>() else { return self.0.run(cx, message).await };
        let (path, step) = cx.place();
        let key =
            script.decided.lock().entry((cx.run_id(), step)).or_insert_with(|| script.key_of_reply(&path)).clone();
        match key {
            Some(key) => cx.effect(STAND_IN, async |_| script.reply(&key, &path, message)).await,
            None => self.0.run(cx, message).await,
        }
    }

    fn admit(&self, message: &Message) -> Result<()> {
        self.0.admit(message)
    }

    fn outline(&self) -> Outline {
        self.0.outline()
    }
}
