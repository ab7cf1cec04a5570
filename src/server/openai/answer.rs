//! A run's view as pieces of text that add up to exactly its reply's `text`.
//!
//! OpenAI's protocol cannot take back what was sent. So tokens are passed on only from a flow whose reply is known to be
//! its tokens, and only while none has been voided. Whatever is left comes in one piece at the end.

use std::sync::Arc;

use axum::http::StatusCode;
use futures_util::{Stream, stream};

use super::format::JsonReply;
use crate::{
    Code, Error, RunInfo, Status, Usage,
    atomic::chat::Setback,
    server::{Refusal, chat::Follower},
    view::{self, Part, Update},
};

pub(super) enum Piece {
    Text(Arc<str>),
    End(Ending),
}

pub(super) struct Ending {
    /// The part of the reply that was not sent yet.
    pub rest: String,
    pub finish: &'static str,
    pub usage: Usage,
}

pub(super) struct Answer {
    follower: Follower,
    is_live: bool,
    json: Option<JsonReply>,
    sent: String,
    /// The index of the latest text of the flow itself, which is what `sent` came from.
    speech: Option<usize>,
    finish: &'static str,
}

impl Answer {
    pub fn new(follower: Follower, is_live: bool, json: Option<JsonReply>) -> Self {
        Self { follower, is_live: is_live && json.is_none(), json, sent: String::new(), speech: None, finish: "stop" }
    }

    pub fn pieces(self) -> impl Stream<Item = Result<Piece, Refusal>> + Send {
        stream::unfold(Some(self), async |answer| {
            let mut answer = answer?;
            let piece = answer.next().await;
            let goes_on = matches!(piece, Ok(Piece::Text(_)));
            Some((piece, goes_on.then_some(answer)))
        })
    }

    /// For an answer that is not live, whose ending holds all of the text.
    pub async fn ending(mut self) -> Result<Ending, Refusal> {
        loop {
            if let Piece::End(ending) = self.next().await? {
                return Ok(ending);
            }
        }
    }

    async fn next(&mut self) -> Result<Piece, Refusal> {
        while let Some(update) = self.follower.next().await.transpose()? {
            match update {
                Update::Added(index, Part::Text(speech)) if speech.source.speaker.is_none() => {
                    // A retry starts the text again, in a new part.
                    self.is_live &= self.speech.replace(index).is_none();
                }
                Update::Grown(index, text) if self.is_live && self.speech == Some(index) => {
                    self.sent.push_str(&text);
                    return Ok(Piece::Text(text));
                }
                Update::Ended(index, ending) if self.speech == Some(index) => {
                    self.finish = if ending == view::Ending::TokenLimit { "length" } else { "stop" };
                }
                Update::Rested(info) => return self.end(&info).map(Piece::End),
                _ => {}
            }
        }
        Err(Error::new(Code::Store, "the run's events ended before the run did").into())
    }

    fn end(&self, run: &RunInfo) -> Result<Ending, Refusal> {
        let failed = |code, why: &dyn std::fmt::Display| {
            Refusal::new(StatusCode::BAD_GATEWAY, code, format_args!("run {} {why}", run.id))
        };
        if run.error.as_ref().and_then(Setback::of) == Some(Setback::Filtered) {
            return Ok(Ending { rest: String::new(), finish: "content_filter", usage: run.usage });
        }
        let Some(output) = run.output.as_ref().filter(|_| run.status == Status::Done) else {
            return Err(match &run.error {
                Some(error) => failed(error.code(), &format_args!("failed: {error}")),
                None => {
                    let waits = format_args!("run {} waits for a person: answer it through /v1/questions", run.id);
                    Refusal::new(StatusCode::CONFLICT, "waiting", waits)
                }
            });
        };
        if let Some(json) = &self.json {
            let misfit = |why| {
                failed(Code::Model, &format_args!("is done, but its reply does not fit `response_format`: {why}"))
            };
            let rest = json.content(output).map_err(|why| misfit(why).about("response_format"))?;
            return Ok(Ending { rest, finish: self.finish, usage: run.usage });
        }
        let text = output["text"].as_str().ok_or_else(|| failed(Code::InvalidFlow, &"replied without `text`"))?;
        let began_again = "is done, but its model broke off and began again, so the text sent so far is void";
        let rest = text.strip_prefix(&self.sent).ok_or_else(|| failed(Code::Model, &began_again))?;
        Ok(Ending { rest: rest.to_owned(), finish: self.finish, usage: run.usage })
    }
}
