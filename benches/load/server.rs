//! `flowact serve` in a process of its own, and the requests that it is sent.

use std::{fs, path::Path, process::Stdio};

use futures_util::TryStreamExt;
use reqwest::RequestBuilder;
use serde_json::{Value, json};
use sse_stream::SseStream;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
};

use crate::{
    Outcome,
    model::{REQUEST_TIME, SLOWLY, TOKEN, TOKENS, client},
};

#[derive(Clone, Copy, PartialEq)]
pub enum Route {
    Events,
    AiSdk,
}

pub struct Server {
    process: Child,
    url: String,
    client: reqwest::Client,
}

fn expect_reply(run: &[u8]) -> Outcome {
    let run: Value = serde_json::from_slice(run)?;
    if run["output"]["text"] == TOKEN.repeat(TOKENS) { Ok(()) } else { Err(run.to_string().into()) }
}

impl Server {
    /// With the default settings, and its store in `folder`.
    pub async fn start(folder: &Path, model_url: &str) -> Outcome<Self> {
        let mut command = Command::new(env!("CARGO_BIN_EXE_flowact"));
        command.args(["serve", "--listen", "127.0.0.1:0", "--model", "openai/stand-in"]).current_dir(folder);
        command.env_clear().env("OPENAI_BASE_URL", model_url).stderr(Stdio::piped()).kill_on_drop(true);
        let mut process = command.spawn()?;
        let (mut log, mut line) = (BufReader::new(process.stderr.take().ok_or("no log")?), String::new());
        log.read_line(&mut line).await?;
        let url = line.split_once("listening on ").ok_or(line.as_str())?.1.trim().to_owned();
        tokio::spawn(async move { tokio::io::copy(&mut log, &mut tokio::io::stderr()).await });
        Ok(Self { process, url, client: client()? })
    }

    pub async fn stop(mut self) -> Outcome {
        Ok(self.process.kill().await?)
    }

    /// A field of the process's status, such as `VmRSS`.
    pub fn megabytes(&self, field: &str) -> Outcome<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.process.id().ok_or("the server has ended")?))?;
        let kibibytes = status.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().nth(1));
        Ok(kibibytes.ok_or("the server has ended")?.parse::<f64>()? * 1024.0 / 1e6)
    }

    fn message(&self, instance: &str, word: &str) -> RequestBuilder {
        let request = self.client.post(format!("{}/v1/flows/assistant/instances/{instance}/messages", self.url));
        request.body(json!({"text": format!("{word} ").repeat(30)}).to_string())
    }

    pub fn turn(&self, instance: String) -> impl Future<Output = Outcome> + use<> {
        let request = self.message(&instance, "please").timeout(REQUEST_TIME);
        async { expect_reply(&request.send().await?.bytes().await?) }
    }

    /// A streamed turn, which must bring every token and then the run.
    pub async fn stream(&self, route: Route, number: usize, on_first_token: impl Fn()) -> Outcome {
        let request = match route {
            Route::Events => self.message(&format!("stream-{number}"), SLOWLY).header("accept", "text/event-stream"),
            Route::AiSdk => {
                let parts = json!([{"type": "text", "text": format!("{SLOWLY} ").repeat(30)}]);
                let body =
                    json!({"id": format!("chat-{number}"), "messages": [{"id": "1", "role": "user", "parts": parts}]});
                self.client.post(format!("{}/v1/flows/assistant/ai-sdk", self.url)).body(body.to_string())
            }
        };
        let bytes = request.send().await?.error_for_status()?.bytes_stream();
        let (mut events, mut tokens) = (std::pin::pin!(SseStream::from_bytes_stream(bytes)), 0);
        while let Some(event) = events.try_next().await? {
            // The AI SDK's chunks begin with their type.
            match event.event.as_deref().or_else(|| event.data.as_deref()?.split('"').nth(3)) {
                Some("finish") if tokens == TOKENS => return Ok(()),
                Some("token" | "text-delta") => {
                    tokens += 1;
                    (tokens == 1).then(&on_first_token);
                }
                Some("run") if tokens == TOKENS => return expect_reply(event.data.unwrap_or_default().as_bytes()),
                Some("run" | "error") => return Err(format!("after {tokens} tokens: {:?}", event.data).into()),
                _ => {}
            }
        }
        Err("the stream ended before its run".into())
    }
}
