//! One HTTP exchange with a model server, bounded in silence and in size.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use dashmap::DashMap;
use futures_util::{StreamExt, TryStreamExt, stream};
use reqwest::header::CONTENT_TYPE;
use reqwest::{Client, ClientBuilder, Method, Response, Url, redirect};
use rustls::crypto::{CryptoProvider, ring};
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::BuilderVerifierExt;
use sse_stream::SseByteStream;
use tokio::runtime::{self, Handle};
use tokio::time::timeout;

use super::draft::{Draft, Reader};
use super::failure::Failure;
use super::provider::Provider;
use crate::data::json;
use crate::model::{Fault, ModelError, Wire};

const LONGEST_ERROR_BODY: usize = 64 << 10;
/// How long a finished stream may take to close. Only a closed one leaves its connection fit for reuse.
const LINGER: Duration = Duration::from_millis(100);
/// How much of a stream's end is searched for an error.
const TAIL_BYTES: usize = 1024;
const MOST_RUNTIMES: usize = 1024;

/// A connection pool for each tokio runtime. A connection is driven by the runtime that opened it, so a shared pool
/// would wake another thread for each token, and fail requests when that runtime stops.
pub(crate) struct Clients {
    by_runtime: DashMap<runtime::Id, Client>,
    tls: ClientConfig,
    is_loopback: bool,
    connect_timeout: Duration,
}

impl Clients {
    pub fn new(url: &Url, connect_timeout: Duration) -> Result<Self, ModelError> {
        let (is_https, is_loopback) = Self::class(url);
        let tls = tls(is_https).map_err(|error| {
            ModelError::setup(format!("HTTPS cannot be set up ({error}): install the system's CA certificates"))
        })?;
        Ok(Self { by_runtime: DashMap::new(), tls, is_loopback, connect_timeout })
    }

    /// Whether the URL is HTTPS, and whether it is on this machine. URLs of one class can share clients.
    pub fn class(url: &Url) -> (bool, bool) {
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        (url.scheme() == "https", host == "localhost" || host.parse().is_ok_and(|host: IpAddr| host.is_loopback()))
    }

    pub fn builder(&self) -> ClientBuilder {
        let builder = Client::builder()
            .tls_backend_preconfigured(self.tls.clone())
            .connect_timeout(self.connect_timeout)
            // HTTP/2 would put every stream on one connection, where servers allow about a hundred at once.
            .http1_only()
            // A redirect would carry a key in a custom header to another host.
            .redirect(redirect::Policy::none());
        if self.is_loopback { builder.no_proxy() } else { builder }
    }

    pub fn current(&self) -> Result<Client, String> {
        let runtime = Handle::try_current().map_err(|error| error.to_string())?.id();
        if let Some(client) = self.by_runtime.get(&runtime) {
            return Ok(client.clone());
        }
        // Nothing says when a runtime has stopped.
        if self.by_runtime.len() >= MOST_RUNTIMES {
            self.by_runtime.clear();
        }
        let client = self.builder().build().map_err(|error| error.to_string())?;
        Ok(self.by_runtime.entry(runtime).or_insert(client).clone())
    }
}

/// Why a request failed, without its URL, which may hold a secret.
pub(crate) fn root_cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}

/// Uses the program's own crypto provider if it has installed one, and installs none. Plain HTTP needs no roots,
/// which are slow to load and absent from small containers.
#[allow(deprecated, reason = "ring lacks post-quantum key exchange; a program that wants it installs its own provider")]
fn tls(with_roots: bool) -> Result<ClientConfig, rustls::Error> {
    let crypto = CryptoProvider::get_default().cloned().unwrap_or_else(|| Arc::new(ring::default_provider()));
    let builder = ClientConfig::builder_with_provider(crypto).with_safe_default_protocol_versions()?;
    let builder = if with_roots {
        builder.with_platform_verifier()?
    } else {
        builder.with_root_certificates(RootCertStore::empty())
    };
    Ok(builder.with_no_client_auth())
}

/// Sends the request, and gives the reply if its status is a success.
pub(super) async fn post(provider: &Provider, url: &Url, body: Vec<u8>, streamed: bool) -> Result<Response, Failure> {
    let client =
        provider.clients.current().map_err(|why| Failure::new(Fault::Setup, format!("cannot be called: {why}")))?;
    let request = client.request(Method::POST, url.clone()).headers(provider.headers.clone());
    let sent = crate::gen_ai::in_trace(request).body(body).send();
    // A reply that is not streamed is silent for as long as the model writes.
    let mut response = if streamed { unless_silent(provider, sent).await? } else { sent.await? };
    if response.status().is_success() {
        return Ok(response);
    }
    let mut body = Vec::new();
    while body.len() < LONGEST_ERROR_BODY
        && let Ok(Some(chunk)) = unless_silent(provider, response.chunk()).await
    {
        body.extend_from_slice(&chunk);
    }
    Err(Failure::from_reply(response.status().as_u16(), response.headers(), &body))
}

/// Reads the reply into `draft`. Some servers stream or not regardless of what they were asked.
pub(super) async fn read(
    provider: &Provider,
    response: Response,
    streamed: bool,
    reader: &mut dyn Reader,
    draft: &mut Draft<'_>,
) -> Result<(), Failure> {
    let kind = response.headers().get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok()).unwrap_or_default();
    if kind.contains("html") {
        return Err(Failure::new(Fault::Setup, "sent a web page: check the provider's URL (most end in /v1)"));
    }
    if kind.contains("event-stream") || (streamed && !kind.contains("json")) {
        read_events(provider, response, reader, draft).await
    } else {
        reader.whole(&json::whole_characters(&bytes(provider, response).await?), draft)
    }
}

pub(super) async fn bytes(provider: &Provider, mut response: Response) -> Result<Vec<u8>, Failure> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        within_cap(provider, body.len() + chunk.len())?;
        body.extend_from_slice(&chunk);
    }
    if body.trim_ascii().is_empty() { Err(Failure::broken("sent an empty reply")) } else { Ok(body) }
}

async fn read_events(
    provider: &Provider,
    response: Response,
    reader: &mut dyn Reader,
    draft: &mut Draft<'_>,
) -> Result<(), Failure> {
    let mut tail = Vec::new();
    // This lets go of the headers, which would keep the buffer that they were read into for as long as the stream lasts.
    let chunks = stream::try_unfold((response.bytes_stream(), 0), |(mut body, read)| async move {
        let Some(chunk) = unless_silent(provider, body.try_next()).await? else { return Ok::<_, Failure>(None) };
        let read = within_cap(provider, read + chunk.len())?;
        Ok(Some((chunk, (body, read))))
    });
    let chunks = chunks.inspect_ok(|chunk| keep_tail(&mut tail, chunk));
    // The decoder drops a last event that no blank line follows.
    let mut events = SseByteStream::new(chunks.chain(stream::iter([Ok("\n\n".into())])).boxed());
    while let Some(event) = events.next().await {
        let event = event.map_err(|error| match error {
            sse_stream::Error::Body(cause) => cause.downcast().map_or_else(|_| cut_short(), |failure| *failure),
            other => Failure::broken(format!("sent a broken stream ({other})")),
        })?;
        let Some(data) = event.data.as_deref().map(str::trim).filter(|data| !data.is_empty()) else { continue };
        match event.event.as_deref() {
            Some("error") => return Err(Failure::from_body(None, data.as_bytes())),
            Some(name) if !name.is_empty() && name != "message" && !reader.knows(name) => {}
            _ if data == "[DONE]" && provider.wire == Wire::ChatCompletions => draft.ended = true,
            _ if data == "[DONE]" => break,
            _ => reader.event(&json::whole_characters(data.as_bytes()), draft)?,
        }
        draft.tell_thinking();
        if draft.ended {
            let _ = timeout(LINGER, events.by_ref().count()).await;
            break;
        }
    }
    drop(events);
    match draft.finish {
        Some(_) => Ok(()),
        None if let Some(error) = stray_error(&tail) => Err(Failure::from_body(None, error)),
        None if draft.ended => Ok(()),
        None => Err(cut_short()),
    }
}

fn keep_tail(tail: &mut Vec<u8>, chunk: &[u8]) {
    let chunk = &chunk[chunk.len().saturating_sub(TAIL_BYTES)..];
    tail.drain(..(tail.len() + chunk.len()).saturating_sub(TAIL_BYTES));
    tail.extend_from_slice(chunk);
}

/// An error that is no event, and that the decoder has therefore passed over: a line of bare JSON, or one after
/// `error:`, as some builds of llama.cpp write it.
fn stray_error(tail: &[u8]) -> Option<&[u8]> {
    let whole_lines = tail.split(|byte| *byte == b'\n').skip(usize::from(tail.len() == TAIL_BYTES));
    let mut errors =
        whole_lines.filter_map(|line| line.strip_prefix(b"error:").or(line.starts_with(b"{").then_some(line)));
    errors.next().map(<[u8]>::trim_ascii)
}

fn cut_short() -> Failure {
    Failure::broken("ended its stream before the reply was whole")
}

async fn unless_silent<T>(provider: &Provider, next: impl Future<Output = reqwest::Result<T>>) -> Result<T, Failure> {
    let idle = provider.config.idle_timeout;
    Ok(timeout(idle, next).await.map_err(|_| Failure::late("was silent for", idle, "idle_timeout"))??)
}

fn within_cap(provider: &Provider, read: usize) -> Result<usize, Failure> {
    let cap = provider.config.max_reply_bytes;
    if read > cap {
        let what = format!("sent more than {cap} bytes: set `max_tokens`, or raise the provider's `max_reply_bytes`");
        return Err(Failure::new(Fault::Refused, what));
    }
    Ok(read)
}
