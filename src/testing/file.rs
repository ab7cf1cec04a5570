//! Reads a `*.test.yaml`.

use std::{
    collections::{BTreeMap, VecDeque},
    path::Path,
    time::Duration,
};

use serde_json::Map;

use crate::{
    AnyFlow, Code, Condition, Error, Expr, Message, Result, Spec, User, Value,
    data::{DURATION, as_duration},
    definition::{is_path, read_text},
    model::{Completion, Fault, Finish, ModelError, ToolCall},
    spec::{Content, Element, File, Place, Reading, Resolver, Shape},
};

pub(crate) const SCHEMA: &str = include_str!("schema.json");

/// What `expect` can read.
const SEEN: [&str; 9] =
    ["output", "status", "error", "questions", "state", "prompts", "requests", "tool_calls", "replaced"];
/// The key of a scripted reply that is a failure.
pub(super) const FAILURE: &str = "$error";

pub(crate) struct TestFile {
    /// As it is shown in a report.
    pub name: String,
    /// A flow's name, or a file's path.
    pub flow: String,
    pub cases: Vec<Case>,
}

pub(crate) struct Case {
    pub name: String,
    pub id: String,
    pub user: Option<User>,
    /// What each MCP server lists.
    pub mcp: Message,
    pub turns: Vec<Turn>,
}

pub(crate) struct Turn {
    pub place: Place,
    pub action: Action,
    pub model: Queues<Result<Completion, ModelError>>,
    pub replies: Queues<Result<Message>>,
    pub output: Option<(Place, Message)>,
    pub expect: Vec<(Place, Condition)>,
}

/// By a child's name or path. The model's replies under the empty key are for any child without its own.
pub(crate) type Queues<T> = BTreeMap<String, VecDeque<T>>;

pub(crate) enum Action {
    Send(Message),
    /// For the first open question that has these words.
    Answer {
        words: String,
        fields: Message,
    },
    Signal {
        name: String,
        fields: Message,
    },
    Wait(Duration),
}

impl TestFile {
    /// The error reports every mistake in the file.
    pub fn read(path: &Path) -> Result<Self> {
        let (name, mut reading) = (path.display().to_string(), Reading::new(&NoFlows));
        let root = reading.add_file(File { name: name.clone(), text: read_text(path)?.into(), path: None });
        let seen = reading.names.new_set(Some(SEEN));
        let read = |spec: &mut Spec| {
            spec.take("$schema", Shape::Any);
            let flow = spec.require("flow").value::<String>("flow");
            (flow, spec.require("cases").list("cases", |spec, _, _| read_case(spec)))
        };
        let (flow, cases) = root.and_then(|root| reading.read_map(&root, seen, read)).unwrap_or_default();
        reading.check()?;
        let flow = flow.unwrap_or_default();
        let flow = if is_path(&flow) { path.with_file_name("").join(flow).display().to_string() } else { flow };
        Ok(Self { name, flow, cases })
    }
}

fn read_case(spec: &mut Spec) -> Case {
    let read_user = |spec: &mut Spec| {
        let (id, roles) = (spec.require("id").value::<String>("id"), spec.value::<Vec<String>>("roles"));
        let user = User::new(&id?).map_err(|misfit| spec.mistake("id", misfit.message())).ok()?;
        Some(user.with_roles(roles.unwrap_or_default()))
    };
    Case {
        name: spec.require("name").value("name").unwrap_or_default(),
        id: spec.value("id").unwrap_or_else(|| "test".into()),
        user: spec.map("user", read_user).flatten(),
        mcp: spec.value("mcp").unwrap_or_default(),
        turns: spec.require("turns").list("turns", |spec, _, _| read_turn(spec)),
    }
}

fn read_turn(spec: &mut Spec) -> Turn {
    let (action, place) = (read_action(spec), spec.place);
    let model = match spec.take("model", Shape::Any) {
        Some(list @ Element { content: Content::List(_), .. }) => {
            [(String::new(), queue(spec, &list, read_completion))].into()
        }
        by_child => queues(spec, by_child, "`model` is a list of replies, or a list for each child", read_completion),
    };
    let replies = spec.take("replies", Shape::Any);
    let replies = queues(spec, replies, "`replies` has a reply, or a list of them, for each child or tool", read_reply);
    let output = spec.entry("output").map(|entry| entry.place).zip(spec.value("output"));
    let expect =
        spec.take("expect", Shape::Any).map_or_else(Vec::new, |all| queue(spec, &all, read_expectation).into());
    Turn { place, action, model, replies, output, expect }
}

fn read_action(spec: &mut Spec) -> Action {
    let (words, name) = (spec.value("question").unwrap_or_default(), spec.value::<String>("signal"));
    let (sent, answer, fields) = (spec.value("send"), spec.value("answer"), spec.value("fields").unwrap_or_default());
    let wait = spec.value::<Value>("wait").map(|wait| as_duration(&wait));
    if wait == Some(None) {
        spec.mistake("wait", format!("`wait` must be {DURATION}"));
    }
    if ["send", "answer", "signal", "wait"].into_iter().filter(|key| spec.has(key)).count() != 1 {
        spec.mistake_at(spec.place, "a turn has one of `send`, `answer`, `signal` and `wait`");
    }
    for (key, owner) in [("question", "answer"), ("fields", "signal")] {
        if spec.has(key) && !spec.has(owner) {
            spec.mistake(key, format!("`{key}` goes with `{owner}`"));
        }
    }
    match (sent, answer, name) {
        (Some(message), ..) => Action::Send(message),
        (_, Some(fields), _) => Action::Answer { words, fields },
        (.., Some(name)) => Action::Signal { name, fields },
        _ => Action::Wait(wait.flatten().unwrap_or_default()),
    }
}

type Read<T> = fn(&mut Spec, &Element) -> Option<T>;

/// One item stands for a list of one.
fn queue<T>(spec: &mut Spec, items: &Element, read: Read<T>) -> VecDeque<T> {
    let items = if let Content::List(items) = &items.content { items } else { std::slice::from_ref(items) };
    items.iter().filter_map(|item| read(spec, item)).collect()
}

fn queues<T>(spec: &mut Spec, map: Option<Element>, shape: &str, read: Read<T>) -> Queues<T> {
    match map {
        Some(Element { content: Content::Map(entries), .. }) => {
            entries.iter().map(|entry| (entry.key.to_string(), queue(spec, &entry.value, read))).collect()
        }
        other => {
            other.inspect(|odd| spec.mistake_at(odd.place, shape));
            Queues::new()
        }
    }
}

fn read_completion(spec: &mut Spec, item: &Element) -> Option<Result<Completion, ModelError>> {
    if let Content::Scalar(words) = &item.content {
        return Some(Ok(Completion::new(words.as_str().map_or_else(|| words.to_string(), Into::into))));
    }
    let read_call = |spec: &mut Spec| {
        let (name, arguments) = (spec.value::<String>("call"), spec.value::<Map<_, _>>("arguments"));
        Some(ToolCall::new("", name?, arguments.unwrap_or_default()))
    };
    spec.reading.read_map(item, spec.sees, |spec| {
        let (text, json) = (spec.value::<String>("text"), spec.value::<Value>("json"));
        let mut reply = Completion::new(text.or(json.map(|json| json.to_string())).unwrap_or_default());
        let several = spec.list("calls", |spec, _, _| read_call(spec.require("call")));
        reply.tool_calls = several.into_iter().chain([read_call(spec)]).flatten().collect();
        reply.finish = if reply.tool_calls.is_empty() { Finish::Stop } else { Finish::ToolCalls };
        spec.value::<String>(FAILURE).map_or(Ok(reply), |why| Err(ModelError::new(Fault::Refused, why)))
    })
}

fn read_reply(spec: &mut Spec, item: &Element) -> Option<Result<Message>> {
    match Value::from(item.json()) {
        Value::String(text) => Some(Ok(Message::new().with("text", text))),
        Value::Object(fields) => {
            Some(fields[FAILURE].as_str().map(|why| Error::new(Code::Tool, why)).map_or(Ok(fields.clone()), Err))
        }
        _ => {
            spec.mistake_at(item.place, "a reply is a text, or fields such as `{total: 3}`");
            None
        }
    }
}

fn read_expectation(spec: &mut Spec, item: &Element) -> Option<(Place, Condition)> {
    let source = item.as_str().ok_or_else(|| Error::failed("`expect` is an expression, or a list of them"));
    Some((item.place, Condition(spec.compiled(item, source.and_then(Expr::expression)))))
}

/// A test file defines no flows.
struct NoFlows;

impl Resolver for NoFlows {
    fn flow(&self, _: &mut Spec) -> Option<AnyFlow> {
        None
    }
}
