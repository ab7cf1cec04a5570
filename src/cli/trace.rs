//! `trace`: one run as a tree that people can read.

use clap::Args;

use super::{
    Exit,
    session::as_text,
    style::{BAD, BOLD, DIM, NOTICE, elapsed, out, out_json, plain, spending, status_style},
    world::World,
};
use crate::{
    Id, Result, Span, SpanKind, Update, Value,
    data::excerpt,
    model::{Completion, Finish, Request, Turn},
};

/// Messages between flows are cut to this many bytes. Prompts and models' replies never are.
const GLIMPSE: usize = 160;

#[derive(Args)]
pub(super) struct Trace {
    /// The run's id [default: the latest run]
    run: Option<Id>,
    /// Show whole messages, replies and state changes between flows too
    #[arg(long)]
    full: bool,
    /// Print the trace as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    world: World,
}

impl Trace {
    pub async fn run(self) -> Result<Exit> {
        let runtime = self.world.reader().await?;
        let mut latest = crate::RunFilter::default();
        (latest.tenant, latest.newest_first, latest.limit) = (self.world.tenant.clone(), true, 1);
        let id = if self.run.is_some() { self.run } else { runtime.runs(&latest).await?.first().map(|run| run.id) };
        let id = id.ok_or_else(|| crate::Error::new(crate::Code::NotFound, "the store holds no run yet"))?;
        let trace = self.world.run(&runtime, id).await?.trace().await?;
        if self.json {
            return out_json(&trace).map(|()| Exit::Done);
        }
        let (run, style) = (&trace.run, status_style(trace.run.status));
        out(format_args!(
            "run {id} {style}{}{style:#} {DIM}{}{DIM:#}",
            run.status,
            humantime::format_rfc3339_seconds(run.accepted_at.into())
        ))?;
        trace.spans.iter().try_for_each(|span| self.print(span))?;
        if let Some(difference) = &trace.difference {
            out(format_args!(
                "{NOTICE}Prompts and messages may be missing:{NOTICE:#} {}",
                plain(difference.message())
            ))?;
        }
        Ok(Exit::Done)
    }

    fn print(&self, span: &Span) -> Result<()> {
        let indent = format!("{DIM}{}{DIM:#}", "│ ".repeat(span.depth));
        out(format_args!("{indent}{}", heading(span)))?;
        let line = |label: &str, text: &str| {
            let text = plain(text).replace('\n', &format!("\n{indent}{DIM}│{DIM:#} {:11}", ""));
            out(format_args!("{indent}{DIM}│ {label:10}{DIM:#} {text}"))
        };
        let glimpse = |value: &Value| {
            let text = crate::data::as_text(value);
            if self.full || span.depth == 0 || span.kind == SpanKind::Effect { text } else { excerpt(&text, GLIMPSE) }
        };
        if span.kind == SpanKind::Effect && span.name == "model" {
            model_lines(span).iter().try_for_each(|(label, text)| line(label, text))?;
        } else {
            let labels = if span.kind == SpanKind::Call { ["message", "reply"] } else { ["input", "result"] };
            for (label, value) in labels.into_iter().zip([&span.input, &span.output]) {
                value
                    .iter()
                    .filter(|value| **value != Value::Null)
                    .try_for_each(|value| line(label, &glimpse(value)))?;
            }
        }
        for change in &span.changes {
            match &change.update {
                Update::Replace(value) => line("state", &format!("{} = {}", change.field, glimpse(value)))?,
                // A chat's new turns are its prompt and reply, which are shown already.
                Update::Append(items) if self.full || *change.field != *"history" => {
                    line("state", &format!("{} += {}", change.field, glimpse(&items.clone().into())))?;
                }
                _ => {}
            }
        }
        span.caused
            .iter()
            .take(if self.full { usize::MAX } else { 10 })
            .try_for_each(|run| line("caused", &format!("run {run}")))?;
        span.error.iter().try_for_each(|error| {
            out(format_args!("{indent}{DIM}│{DIM:#} {BAD}{}{BAD:#}: {}", error.code(), plain(error.message())))
        })
    }
}

fn heading(span: &Span) -> String {
    let (name, what) = match span.kind {
        SpanKind::Call if span.depth == 0 => (span.path.to_string(), span.name.clone()),
        SpanKind::Call => (span.path.rsplit('/').next().unwrap_or_default().to_owned(), span.name.clone()),
        _ => (
            format!("@{}", span.name),
            span.output
                .as_ref()
                .and_then(Value::as_object)
                .filter(|_| span.name == "model")
                .and_then(|reply| reply["model"].as_str())
                .unwrap_or_default()
                .into(),
        ),
    };
    let took = span.started_at.zip(span.ended_at).map(|(start, end)| elapsed(end.since(start)));
    let unfinished = (span.output.is_none() && span.error.is_none()).then(|| "unfinished".to_owned());
    let spent = (!span.usage.is_zero()).then(|| spending(&span.usage));
    let key = (!span.call.is_empty()).then(|| format!("[{}]", span.call));
    let details: Vec<_> =
        [Some(what).filter(|what| !what.is_empty()), took, spent, unfinished, key].into_iter().flatten().collect();
    format!("{BOLD}{}{BOLD:#} {DIM}{}{DIM:#}", plain(&name), plain(&details.join(" · ")))
}

/// The exact request and reply of a model call, each part under its label.
fn model_lines(span: &Span) -> Vec<(String, String)> {
    let request: Request = span.input.as_ref().and_then(|input| input.to().ok()).unwrap_or_default();
    let mut lines = Vec::new();
    if !request.params.is_empty() {
        lines.push(("params".into(), as_text(&request.params.into_iter().collect())));
    }
    lines.extend(request.schema.map(|schema| ("schema".into(), schema.to_string())));
    lines.extend(request.tools.iter().map(|tool| ("offers".into(), format!("{}: {}", tool.name, tool.description))));
    for turn in &request.messages {
        turn_lines(format!("{:?}", turn.role).to_lowercase(), turn, &mut lines);
    }
    if let Some(reply) = span.output.as_ref().and_then(|output| output.to::<Completion>().ok()) {
        let finish = reply.finish;
        lines.extend(
            reply
                .reasoning
                .iter()
                .filter(|thought| !thought.text.is_empty())
                .map(|thought| ("thinks".into(), thought.text.clone())),
        );
        turn_lines("reply".into(), &reply.into(), &mut lines);
        lines.extend(
            matches!(finish, Finish::Length | Finish::Filtered)
                .then(|| ("finish".into(), format!("{finish:?}").to_lowercase())),
        );
    }
    lines
}

fn turn_lines(label: String, turn: &Turn, lines: &mut Vec<(String, String)>) {
    lines.push((label, turn.text.to_string()));
    lines.extend(turn.images.iter().map(|image| ("image".into(), excerpt(image, GLIMPSE))));
    lines.extend(
        turn.tool_calls.iter().map(|call| {
            ("calls".into(), format!("{} {}", call.name, serde_json::Value::Object(call.arguments.clone())))
        }),
    );
}
