//! Makes a test case of a stored run and the turns before it.

use std::collections::BTreeMap;

use serde_json::{Map, Value as Json, json};

use super::{
    file::FAILURE,
    script::{ITSELF, names_of},
};
use crate::{
    Code, Error, EventKind, Id, Result, RunInfo, Runtime, Span, SpanKind, Status, Timestamp, Trace, model::Completion,
};

const MOST_RUNS: usize = 100_000;
/// The effects that a test takes as they are, since they stay within the runtime.
const INTERNAL: [&str; 13] = [
    "ask",
    "tell",
    "publish",
    "tell later",
    "withdraw",
    "send signal",
    "sleep",
    "now",
    "random",
    "restart",
    "steering",
    "question",
    "signal",
];

/// What the world has given a run.
enum Given {
    /// The keys that begin a turn, such as `send`.
    Action(Json),
    Model {
        key: String,
        reply: Json,
    },
    Reply {
        key: String,
        reply: Json,
    },
    Tools {
        server: String,
        listed: Json,
    },
}

#[derive(Default)]
struct Turn {
    keys: Map<String, Json>,
    model: BTreeMap<String, Vec<Json>>,
    replies: BTreeMap<String, Vec<Json>>,
    tools_called: Vec<String>,
}

/// The text of a test file.
pub(crate) async fn case_from(runtime: &Runtime, id: Id) -> Result<String> {
    let (last, mut turns, mut mcp) = (runtime.run(id).await?.info().await?, Vec::<Turn>::new(), Map::new());
    for run in runs_up_to(runtime, &last).await? {
        let mut gathering = Gathering { runtime, home: &last, given: Vec::new(), latest: run.clone() };
        gathering
            .given
            .push((run.accepted_at, Given::Action(json!({"send": runtime.run(run.id).await?.message().await?}))));
        gathering.add(run.id).await?;
        gathering.given.sort_by_key(|(at, _)| *at);
        for (_, given) in gathering.given {
            match (given, turns.last_mut()) {
                (Given::Action(Json::Object(keys)), _) => turns.push(Turn { keys, ..Turn::default() }),
                (Given::Tools { server, listed }, _) => drop(mcp.insert(server, listed)),
                (Given::Reply { key, reply }, Some(turn)) => turn.replies.entry(key).or_default().push(reply),
                (Given::Model { key, reply }, Some(turn)) => {
                    let calls = reply["calls"].as_array().map_or(std::slice::from_ref(&reply), Vec::as_slice);
                    turn.tools_called.extend(calls.iter().filter_map(|call| call["call"].as_str().map(Into::into)));
                    turn.model.entry(key).or_default().push(reply);
                }
                _ => {}
            }
        }
        if let Some(turn) = turns.last_mut() {
            turn.expect_end(&gathering.latest);
        }
    }
    let mut lines =
        vec![format!("flow: {}", json!(last.address.flow())), "cases:".into(), format!("  - name: run {id}")];
    lines.push(format!("    id: {}", json!(last.address.id())));
    lines.extend(last.user.as_ref().map(|user| format!("    user: {}", json!({"id": user}))));
    lines.extend((!mcp.is_empty()).then(|| format!("    mcp: {}", Json::from(mcp))));
    lines.push("    turns:".into());
    lines.extend(turns.into_iter().flat_map(Turn::lines));
    Ok(lines.iter().map(|line| printable(line)).collect::<Vec<_>>().join("\n"))
}

/// JSON is YAML, except that YAML wants some more characters escaped.
fn printable(json: &str) -> String {
    let is_odd = |letter: char| {
        letter.is_control() || matches!(letter, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
    };
    json.chars()
        .map(|letter| if is_odd(letter) { format!("\\u{:04x}", u32::from(letter)) } else { letter.into() })
        .collect()
}

/// The instance's messages from outside that no rewind has taken back. What they caused is found through them.
async fn runs_up_to(runtime: &Runtime, last: &RunInfo) -> Result<Vec<RunInfo>> {
    let (instance, mut runs) = (runtime.at(last.address.clone()), Vec::new());
    let hear = |event: crate::Event| {
        if let EventKind::Run { info, .. } = event.kind {
            runs.push(*info);
        }
    };
    instance.recall(&instance.card().await?.unwrap_or_default(), None, false, MOST_RUNS, hear).await?;
    let rewound =
        || Error::new(Code::Conflict, format_args!("run {} was rewound, so it has no turns before it", last.id));
    runs.truncate(1 + runs.iter().position(|run| run.id == last.id).ok_or_else(rewound)?);
    let mut from_outside = Vec::new();
    for run in runs {
        let sender = match run.sent_by {
            Some(sender) => runtime.run(sender).await.ok().map(|sender| sender.address().to_string()),
            None => None,
        };
        let is_own = sender.is_some_and(|sender| sender == run.address.to_string() || sender.contains("~job/"));
        from_outside.extend((!is_own && run.status != Status::Queued).then_some(run));
    }
    Ok(from_outside)
}

struct Gathering<'a> {
    runtime: &'a Runtime,
    home: &'a RunInfo,
    given: Vec<(Timestamp, Given)>,
    /// The instance's last run among those gathered, such as the one that hears of a background result.
    latest: RunInfo,
}

impl Gathering<'_> {
    /// Adds what a run and those that it caused were given, in the order of their steps.
    async fn add(&mut self, id: Id) -> Result<()> {
        let Trace { run, spans, difference, .. } = self.runtime.run(id).await?.trace().await?;
        if let Some(difference) = difference {
            return Err(difference.context(format_args!("run {id} cannot be made a case")));
        }
        if run.address == self.home.address {
            self.latest = run;
        }
        let mut replaced = None;
        for (place, span) in spans.iter().enumerate().filter(|(_, span)| span.kind == SpanKind::Effect) {
            let (Some(at), Some(caller)) =
                (span.ended_at, spans[..place].iter().rfind(|outer| outer.depth < span.depth))
            else {
                Box::pin(self.add_caused(span)).await?;
                continue;
            };
            let (input, output, key) = (json!(span.input), json!(span.output), self.key_of(span));
            let given = match &*span.name {
                "model" | "summary" => Given::Model { key, reply: outcome(span, completion) },
                "question" if span.output.is_some() => {
                    Given::Action(json!({"answer": output, "question": opening(&input)}))
                }
                "signal" if span.output.is_some() => Given::Action(json!({"signal": input, "fields": output})),
                "mcp_tools" => {
                    Given::Tools { server: input["server"].as_str().unwrap_or_default().into(), listed: output }
                }
                name if INTERNAL.contains(&name) || name.starts_with("changed ") => {
                    Box::pin(self.add_caused(span)).await?;
                    continue;
                }
                // One reply stands for the whole call, with all its tries.
                _ if replaced.replace(&caller.call) == Some(&caller.call) => continue,
                _ => Given::Reply { key, reply: outcome(caller, |reply| reply) },
            };
            self.given.push((at, given));
        }
        Ok(())
    }

    async fn add_caused(&mut self, span: &Span) -> Result<()> {
        for id in &span.caused {
            match self.add(*id).await {
                Err(gone) if gone.code() == Code::NotFound => {}
                added => added?,
            }
        }
        Ok(())
    }

    /// The path below the tested flow, or else with its flow's name.
    fn key_of(&self, span: &Span) -> String {
        match &names_of(&span.path)[..] {
            _ if *span.path == self.home.address.to_string() => ITSELF.into(),
            [flow, children @ ..] if *flow == self.home.address.flow() && !children.is_empty() => children.join("/"),
            names => names.join("/"),
        }
    }
}

/// Enough of a question to tell it from others.
fn opening(question: &Json) -> String {
    question.as_str().unwrap_or_default().chars().take(60).collect()
}

fn outcome(span: &Span, write: fn(Json) -> Json) -> Json {
    span.error.as_ref().map_or_else(|| write(json!(span.output)), |error| json!({FAILURE: error.message()}))
}

fn completion(recorded: Json) -> Json {
    let Completion { text, tool_calls, .. } = serde_json::from_value(recorded).unwrap_or_default();
    let mut calls =
        Vec::from_iter(tool_calls.iter().map(|call| json!({"call": call.name, "arguments": call.arguments})));
    let mut reply = match calls.len() {
        0 => return json!(text),
        1 => calls.remove(0),
        _ => json!({"calls": calls}),
    };
    if !text.is_empty() {
        reply["text"] = json!(text);
    }
    reply
}

impl Turn {
    fn expect_end(&mut self, run: &RunInfo) {
        self.keys.extend(run.output.as_ref().map(|output| ("output".into(), json!(output))));
        // A cancel is nothing that a case can repeat.
        if matches!(run.status, Status::Done | Status::Failed | Status::Waiting) {
            self.keys.insert("expect".into(), json!([format!("status == '{}'", run.status)]));
        }
    }

    fn lines(mut self) -> Vec<String> {
        let mut expect = self.keys.shift_remove("expect").and_then(|all| all.as_array().cloned()).unwrap_or_default();
        let names = Vec::from_iter(
            self.tools_called.iter().map(|name| format!("'{}'", name.replace('\\', r"\\").replace('\'', r"\'"))),
        );
        expect.extend((!names.is_empty()).then(|| {
            json!(format!("tool_calls | map(attribute='name') | sort | list == [{}] | sort | list", names.join(", ")))
        }));
        let output = self.keys.shift_remove("output");
        let mut lines = Vec::from_iter(self.keys.iter().map(|(key, value)| format!("{key}: {value}")));
        let list = |lines: &mut Vec<String>, key: String, items: &[Json]| {
            let indent = " ".repeat(key.len() - key.trim_start().len());
            lines.extend((!items.is_empty()).then(|| format!("{key}:")));
            lines.extend(items.iter().map(|item| format!("{indent}  - {item}")));
        };
        if let (1, Some(only)) = (self.model.len(), self.model.values().next()) {
            list(&mut lines, "model".into(), only);
            self.model.clear();
        }
        for (name, queues) in [("model", &self.model), ("replies", &self.replies)] {
            lines.extend((!queues.is_empty()).then(|| format!("{name}:")));
            for (key, replies) in queues {
                list(&mut lines, format!("  {}", json!(key)), replies);
            }
        }
        lines.extend(output.map(|output| format!("output: {output}")));
        list(&mut lines, "expect".into(), &expect);
        lines
            .iter()
            .enumerate()
            .map(|(place, line)| format!("      {} {line}", if place == 0 { '-' } else { ' ' }))
            .collect()
    }
}
