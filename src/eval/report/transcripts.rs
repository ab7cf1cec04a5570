//! The attempts that a report shows, with what was said in them, within a size that a browser can open.

use serde::Serialize;

use crate::{Result, Runtime, Trace, data::excerpt, eval::Attempt, export::model_calls};

const MOST_ATTEMPTS: usize = 5_000;
const MOST_BYTES: usize = 16 << 20;
const TEXT_BYTES: usize = 4_000;

#[derive(Default)]
pub(in crate::eval) struct Transcripts {
    attempts: Vec<Shown>,
    bytes: usize,
}

#[derive(Serialize)]
pub(super) struct Shown {
    /// The places of its problem and of its flow.
    #[serde(skip)]
    place: (usize, usize),
    #[serde(flatten)]
    attempt: Attempt,
    /// `None` if there was no room for them.
    calls: Option<Vec<Call>>,
}

#[derive(Serialize)]
struct Call {
    path: String,
    prompt: String,
    reply: String,
}

impl Transcripts {
    pub async fn add(&mut self, runtime: &Runtime, place: (usize, usize), mut attempt: Attempt) -> Result<()> {
        if self.attempts.len() == MOST_ATTEMPTS {
            return Ok(());
        }
        let has_room = self.bytes < MOST_BYTES;
        let most = if has_room { TEXT_BYTES } else { 100 };
        (attempt.completion, attempt.feedback) =
            (excerpt(&attempt.completion, most), attempt.feedback.map(|feedback| excerpt(&feedback, most)));
        let trace = if has_room { runtime.run(attempt.run).await?.trace().await.ok() } else { None };
        let calls = trace.as_ref().map(calls);
        self.bytes += calls.iter().flatten().map(|call| call.prompt.len() + call.reply.len() + 200).sum::<usize>();
        self.bytes += attempt.completion.len();
        self.attempts.push(Shown { place, attempt, calls: calls.filter(|_| self.bytes < MOST_BYTES) });
        Ok(())
    }

    pub(super) fn in_order(&self) -> Vec<&Shown> {
        let mut attempts = Vec::from_iter(&self.attempts);
        attempts.sort_by_key(|shown| (shown.place, shown.attempt.sample));
        attempts
    }
}

/// In the order in which they were made, so that a debate reads round by round.
fn calls(trace: &Trace) -> Vec<Call> {
    let mut made = Vec::from_iter(model_calls(trace));
    made.sort_by_key(|(span, ..)| span.started_at);
    let mut calls = Vec::new();
    for (span, request, reply) in made {
        let path = span.path.strip_prefix(trace.run.address.as_str()).unwrap_or_default().trim_start_matches('/');
        let reply = reply.map(|reply| {
            let calls = reply.tool_calls.iter().map(|call| format!("\n[calls {}]", call.name));
            format!("{}{}", reply.text, calls.collect::<String>())
        });
        let reply = reply.or_else(|| span.error.as_ref().map(|error| format!("[{}]", error.message())));
        calls.push(Call {
            path: path.to_owned(),
            prompt: excerpt(request.as_ref().map_or("", |request| request.prompt()), TEXT_BYTES),
            reply: excerpt(&reply.unwrap_or_default(), TEXT_BYTES),
        });
    }
    calls
}
