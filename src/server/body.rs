//! Reading a request's body, within the limits of size and time.

use axum::{
    body::{Body, BodyDataStream, Bytes, HttpBody},
    extract::{FromRequest, Request},
    http::{StatusCode, header::EXPECT},
};
use futures_util::StreamExt;
use serde::de::DeserializeOwned;
use tokio::time::{Instant, timeout_at};

use super::{Refusal, ServerConfig};
use crate::{Code, Error};

/// Reads the whole body before any route sees the request.
pub(super) async fn read(config: &ServerConfig, request: Request) -> Result<Request, Refusal> {
    let (limit, time) = (config.body_bytes, config.body_timeout);
    let ((parts, body), deadline) = (request.into_parts(), Instant::now() + time);
    let announces_too_much = body.size_hint().lower() > limit as u64;
    let mut chunks = body.into_data_stream();
    let late = |_| {
        let message = format_args!("the body did not arrive within {}", humantime::format_duration(time));
        Refusal::new(StatusCode::REQUEST_TIMEOUT, Code::Timeout, message)
    };
    if !announces_too_much
        && let Some(bytes) = timeout_at(deadline, up_to(limit, &mut chunks)).await.map_err(late)??
    {
        return Ok(Request::from_parts(parts, Body::from(bytes)));
    }
    // Most clients send all before they read, and would see a reset connection in place of the refusal.
    if !(announces_too_much && parts.headers.contains_key(EXPECT)) {
        tokio::spawn(timeout_at(deadline, async move { while let Some(Ok(_)) = chunks.next().await {} }));
    }
    Err(Error::new(Code::LimitExceeded, format_args!("the body has more than {limit} bytes")).into())
}

async fn up_to(limit: usize, chunks: &mut BodyDataStream) -> Result<Option<Vec<u8>>, Refusal> {
    let mut bytes = Vec::new();
    while let Some(chunk) = chunks.next().await {
        let chunk = chunk.map_err(|cause| Refusal::malformed(format_args!("the body broke off: {cause}")))?;
        if chunk.len() > limit - bytes.len() {
            return Ok(None);
        }
        bytes.extend_from_slice(&chunk);
    }
    Ok(Some(bytes))
}

/// The body as JSON, whatever its `Content-Type`. An empty one is `{}`.
pub(super) struct JsonBody<T>(pub T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for JsonBody<T> {
    type Rejection = Refusal;

    async fn from_request(request: Request, _: &S) -> Result<Self, Refusal> {
        let bytes: Bytes = axum::body::to_bytes(request.into_body(), usize::MAX).await.map_err(Refusal::malformed)?;
        let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
        serde_json::from_slice(if text.trim_ascii().is_empty() { b"{}" } else { text }).map(Self).map_err(|cause| {
            if cause.is_data() {
                let cause = crate::data::excerpt(&cause.to_string(), 1000).to_string();
                Error::new(Code::InvalidInput, format_args!("the body does not fit: {cause}")).into()
            } else {
                Refusal::malformed(format_args!("the body cannot be read as JSON: {cause}"))
            }
        })
    }
}
