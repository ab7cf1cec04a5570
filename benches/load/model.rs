//! A stand-in for a Chat Completions server. It streams its replies, except under `/whole` and `/uneven`.

use std::{convert::Infallible, time::Duration};

use axum::{
    Json, Router,
    body::{Body, Bytes},
    http::header::CONTENT_TYPE,
    routing::post,
    serve::ListenerExt,
};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::{net::TcpSocket, sync::watch};

use crate::Outcome;

pub const REQUEST_TIME: Duration = Duration::from_secs(15);

/// A prompt with this word is answered token by token, and held after the first.
pub const SLOWLY: &str = "slowly";
pub const TOKEN: &str = "token ";
pub const TOKENS: usize = 40;
const BETWEEN_TOKENS: Duration = Duration::from_millis(100);
pub const TEXT_BYTES: usize = 200;
/// Under `/long`, which writes one each five milliseconds.
pub const LONG_TOKENS: usize = 200;
const WHOLE_REPLY_TIME: Duration = Duration::from_millis(50);

pub struct StandIn {
    pub url: String,
    released: watch::Sender<bool>,
    client: reqwest::Client,
}

pub fn client() -> Outcome<reqwest::Client> {
    #[allow(deprecated, reason = "the client wants a provider, and speaks no TLS here")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    Ok(reqwest::Client::builder().no_proxy().build()?)
}

/// A message that no store's compression can shorten.
pub fn noise() -> String {
    std::iter::repeat_with(fastrand::alphanumeric).take(TEXT_BYTES).collect()
}

async fn whole_reply(time: Duration) -> Json<Value> {
    tokio::time::sleep(time).await;
    let choice = json!({"index": 0, "message": {"role": "assistant", "content": noise()}, "finish_reason": "stop"});
    Json(json!({"choices": [choice], "usage": {"prompt_tokens": 50, "completion_tokens": 50}}))
}

fn delta(text: &str) -> String {
    format!("data: {}\n\n", json!({"choices": [{"index": 0, "delta": {"content": text}}]}))
}

fn ending() -> String {
    let usage = json!({"prompt_tokens": 50, "completion_tokens": TOKENS});
    format!("data: {}\n\ndata: [DONE]\n\n", json!({"choices": [{"finish_reason": "stop"}], "usage": usage}))
}

fn slow_reply(released: watch::Receiver<bool>) -> Body {
    let tokens = stream::unfold((0, released), async |(sent, mut released)| {
        if sent > 0 {
            released.wait_for(|released| *released).await.ok()?;
            tokio::time::sleep(BETWEEN_TOKENS).await;
        }
        Some((delta(TOKEN), (sent + 1, released)))
    });
    Body::from_stream(tokens.take(TOKENS).chain(stream::iter([ending()])).map(Ok::<_, Infallible>))
}

fn long_reply() -> Body {
    let token = async |_| {
        tokio::time::sleep(Duration::from_millis(5)).await;
        delta(TOKEN)
    };
    Body::from_stream(stream::iter(0..LONG_TOKENS).then(token).chain(stream::iter([ending()])).map(Ok::<_, Infallible>))
}

impl StandIn {
    pub fn start() -> Outcome<Self> {
        let ((released, release), quick) = (watch::channel(false), delta(&TOKEN.repeat(TOKENS)) + &ending());
        let answer = async move |request: String| {
            let body = if request.contains(SLOWLY) { slow_reply(release) } else { quick.into() };
            ([(CONTENT_TYPE, "text/event-stream")], body)
        };
        let socket = TcpSocket::new_v4()?;
        socket.bind(([127, 0, 0, 1], 0).into())?;
        let url = format!("http://{}", socket.local_addr()?);
        let listener = socket.listen(8192)?.tap_io(|socket| drop(socket.set_nodelay(true)));
        // These replies come one at a time, so that a client cannot take in many at each waking.
        let uneven = |_: Bytes| whole_reply(Duration::from_millis(fastrand::u64(100..1000)));
        let routes = Router::new()
            .route("/chat/completions", post(answer))
            .route("/whole/chat/completions", post(|_: Bytes| whole_reply(WHOLE_REPLY_TIME)))
            .route("/uneven/chat/completions", post(uneven))
            .route(
                "/long/chat/completions",
                post(async |_: Bytes| ([(CONTENT_TYPE, "text/event-stream")], long_reply())),
            );
        tokio::spawn(axum::serve(listener, routes).into_future());
        Ok(Self { url, released, client: client()? })
    }

    /// Lets the held replies go on.
    pub fn release(&self) {
        self.released.send_replace(true);
    }

    /// One request without flowact in between.
    pub fn ask(&self) -> impl Future<Output = Outcome> + use<> {
        let request = self.client.post(format!("{}/chat/completions", self.url)).timeout(REQUEST_TIME);
        async { Ok(request.send().await?.bytes().await.map(drop)?) }
    }
}
