//! Webhooks: runs reported to a URL, signed as the Standard Webhooks specification says.

use std::{
    fmt,
    sync::{Arc, OnceLock},
    time::Duration,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use flowact_actors::{Report, Reporter};
use futures_util::future::LocalBoxFuture;
use hmac::{Hmac, KeyInit, Mac};
use reqwest::Url;
use serde::Deserialize;
use serde_json::json;
use sha2::Sha256;

use crate::{
    Code, Error, Id, Result, RunInfo, Status, Timestamp,
    data::{alternatives, time},
    model::Clients,
};

const EVENTS: [&str; 4] = ["run.done", "run.failed", "run.cancelled", "run.waiting"];
const CONNECTING: Duration = Duration::from_secs(10);

/// A URL that is told, at least once, of each run that ends or begins to wait.
///
/// ```
/// # use flowact::{Runtime, Status, Webhook};
/// let secret = "whsec_Zmxvd2FjdCdzIGV4YW1wbGUgc2VjcmV0LCAzMiBiLg==";
/// let failures = Webhook::new("https://app.example.com/hooks/flows", secret)?.statuses([Status::Failed]);
/// let builder = Runtime::builder().webhook(failures);
/// # Ok::<(), flowact::Error>(())
/// ```
#[derive(Clone, Deserialize)]
#[serde(try_from = "Keys")]
pub struct Webhook {
    url: Url,
    /// A command that delivers nothing need not have the secret.
    key: Result<Arc<[u8]>>,
    events: Option<Vec<String>>,
    pub(crate) flows: Option<Vec<String>>,
    clients: Arc<OnceLock<Result<Clients, String>>>,
}

/// A `[[server.webhooks]]` table.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Keys {
    url: String,
    secret_env: String,
    events: Option<Vec<String>>,
    flows: Option<Vec<String>>,
}

fn mistake(what: impl fmt::Display) -> Error {
    Error::new(Code::InvalidFlow, what)
}

fn key_of(secret: &str) -> Result<Arc<[u8]>> {
    let secret = secret.trim();
    let key =
        BASE64_STANDARD.decode(secret.strip_prefix("whsec_").unwrap_or(secret)).ok().filter(|key| !key.is_empty());
    let rule = "a webhook's secret is `whsec_` and then Base64, as from: echo whsec_$(openssl rand -base64 32)";
    key.map(Into::into).ok_or_else(|| mistake(rule))
}

impl TryFrom<Keys> for Webhook {
    type Error = String;

    fn try_from(Keys { url, secret_env, events, flows }: Keys) -> Result<Self, String> {
        if let Some(odd) = events.iter().flatten().find(|event| !EVENTS.contains(&event.as_str())) {
            return Err(format!("unknown event `{odd}`{}", alternatives(odd, "events", EVENTS)));
        }
        // The variable is not named, since a user may have written the secret itself in its place.
        let unset = |_| mistake("the environment variable that `secret_env` names is not set");
        let key = std::env::var(secret_env).map_err(unset).and_then(|secret| key_of(&secret));
        Ok(Self { events, flows, ..Self::with_key(&url, key).map_err(|error| error.message().to_owned())? })
    }
}

impl Webhook {
    /// One for all flows and events. The `secret` is `whsec_` followed by Base64. Fails as `invalid_flow` if that or
    /// the URL is malformed.
    pub fn new(url: &str, secret: &str) -> Result<Self> {
        Self::with_key(url, Ok(key_of(secret)?))
    }

    fn with_key(url: &str, key: Result<Arc<[u8]>>) -> Result<Self> {
        let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or_else(|| mistake("a webhook's `url` begins with http:// or https://, and names a host"))?;
        Ok(Self { url, key, events: None, flows: None, clients: Arc::default() })
    }

    /// Only the runs that come to have one of these statuses.
    pub fn statuses(self, statuses: impl IntoIterator<Item = Status>) -> Self {
        Self { events: Some(statuses.into_iter().map(event_of).collect()), ..self }
    }

    /// Only the runs of these flows.
    pub fn flows(self, flows: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { flows: Some(flows.into_iter().map(Into::into).collect()), ..self }
    }

    /// Fails if any has no secret, or if a URL has two.
    #[cfg(feature = "server")]
    pub(crate) fn check(all: &[Self]) -> Result<()> {
        for webhook in all {
            webhook.key.as_ref().map_err(|error| error.clone().context(webhook))?;
            if all.iter().any(|other| other.url == webhook.url && other.key.is_ok() && other.key != webhook.key) {
                return Err(mistake("its URL is listed again, with another secret").context(webhook));
            }
        }
        Ok(())
    }

    fn signature(&self, signed: &str) -> Result<String> {
        let mac = Hmac::<Sha256>::new_from_slice(&self.key.clone()?).map_err(Error::failed)?;
        Ok(format!("v1,{}", BASE64_STANDARD.encode(mac.chain_update(signed).finalize().into_bytes())))
    }

    async fn post(&self, Report { id, at, run }: Report) -> Result<()> {
        let mut body = json!({"type": event_of(run.status), "timestamp": time::exactly(at), "data": run});
        if !run.address.tenant().is_empty() {
            body["tenant"] = run.address.tenant().into();
        }
        let (id, now, body) = (format!("msg_{id}"), Timestamp::now().millis() / 1000, body.to_string());
        let clients = self.clients.get_or_init(|| Clients::new(&self.url, CONNECTING).map_err(|error| error.message));
        let client = clients.as_ref().map_err(Error::failed)?.current().map_err(Error::failed)?;
        let request = client
            .post(self.url.clone())
            .header("content-type", "application/json")
            .header("webhook-signature", self.signature(&format!("{id}.{now}.{body}"))?)
            .header("webhook-id", id)
            .header("webhook-timestamp", now);
        let response =
            request.body(body).send().await.map_err(|error| Error::failed(crate::model::root_cause(error)))?;
        match response.status() {
            status if status.is_success() => Ok(()),
            status => Err(Error::failed(format_args!("it answered {status}"))),
        }
    }
}

fn event_of(status: Status) -> String {
    format!("run.{status}")
}

/// Only the server, since the rest of a URL may be a secret.
impl fmt::Display for Webhook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the webhook at {}", self.url.origin().ascii_serialization())
    }
}

impl Reporter for Webhook {
    fn lane(&self) -> Id {
        Id::derive(&[b"webhook", self.url.as_str().as_bytes()])
    }

    fn wants(&self, run: &RunInfo) -> bool {
        self.flows.as_ref().is_none_or(|flows| flows.iter().any(|flow| flow == run.address.flow()))
            && self.events.as_ref().is_none_or(|events| events.contains(&event_of(run.status)))
    }

    fn can_deliver(&self) -> bool {
        self.key.is_ok()
    }

    fn deliver(&self, report: Report) -> LocalBoxFuture<'_, Result<()>> {
        Box::pin(self.post(report))
    }
}
