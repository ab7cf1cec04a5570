//! The `[server]` settings of `flowact.toml`.

use std::{net::SocketAddr, time::Duration};

use axum::http::Uri;
use flowact_actors::Quotas;
use serde::{Deserialize, Deserializer};
use tokio::sync::Semaphore;

use super::Users;
use crate::{Budget, Code, Error, Quota, Result, Webhook};

const LONGEST_WAIT: Duration = Duration::from_secs(86_400);

/// The server's settings. Change the fields of [`ServerConfig::default`].
#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ServerConfig {
    /// Where `flowact serve` listens. `127.0.0.1:8080`.
    pub listen: SocketAddr,
    /// With any key, every route with data needs one.
    #[serde(deserialize_with = "keys")]
    pub keys: Vec<ApiKey>,
    /// How end users' tokens are checked, and what they allow. By default none is taken.
    pub users: Option<Users>,
    /// The flows that clients may send messages to. By default all but those with `category: part`.
    pub flows: Option<Vec<String>>,
    /// The names, besides loopback's, that `Host` may have. With a key and none listed, it may have any.
    pub hosts: Vec<String>,
    /// The web origins, such as `https://app.example.com`, whose pages may call the API. `*`, for all, needs a key.
    pub origins: Vec<String>,
    /// Requests that one key may make in a minute, unless it has its own rate. 60,000.
    pub requests_per_minute: u32,
    /// The size of a request's body. 8 MiB.
    pub body_bytes: usize,
    /// Event streams that are open at once. 16,384.
    pub streams: usize,
    /// Connections that are open at once. 32,768.
    pub connections: usize,
    /// The time for a request's headers to arrive, and for which an idle connection is kept. 75 s.
    #[serde(deserialize_with = "duration")]
    pub header_timeout: Duration,
    /// The time for a request's body to arrive. 60 s.
    #[serde(deserialize_with = "duration")]
    pub body_timeout: Duration,
    /// A client that takes nothing of its reply for so long is cut off. 60 s.
    #[serde(deserialize_with = "duration")]
    pub write_timeout: Duration,
    /// How long the requests and runs in hand may go on when the server stops. 25 s.
    #[serde(deserialize_with = "duration")]
    pub drain: Duration,
    /// Whether changed flow files are read again. They are.
    pub reload: bool,
    /// An instance that has been idle for so long is erased. By default none is.
    #[serde(deserialize_with = "crate::data::read_duration")]
    pub expire: Option<Duration>,
    /// A run that ended so long ago is deleted, though its instance lives on. By default none is.
    #[serde(deserialize_with = "crate::data::read_duration")]
    pub expire_runs: Option<Duration>,
    /// Where runs that end or begin to wait are reported.
    pub webhooks: Vec<Webhook>,
    /// Whether `flowact serve` logs a JSON object a line. It does not.
    pub json_logs: bool,
}

impl Default for ServerConfig {
    fn default() -> Self {
        Self {
            listen: ([127, 0, 0, 1], 8080).into(),
            keys: Vec::new(),
            users: None,
            flows: None,
            hosts: Vec::new(),
            origins: Vec::new(),
            requests_per_minute: 60_000,
            body_bytes: 8 << 20,
            streams: 16_384,
            connections: 32_768,
            // Longer than the minute for which proxies keep a connection, so that they are the ones to close it.
            header_timeout: Duration::from_secs(75),
            body_timeout: Duration::from_secs(60),
            write_timeout: Duration::from_secs(60),
            drain: Duration::from_secs(25),
            reload: true,
            expire: None,
            expire_runs: None,
            webhooks: Vec::new(),
            json_logs: false,
        }
    }
}

fn duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    crate::data::read_duration(deserializer).map(Option::unwrap_or_default)
}

/// Reads `{model_calls, tokens, cost, per}`.
pub(super) fn quota<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Quota>, D::Error> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Keys {
        model_calls: Option<u64>,
        tokens: Option<u64>,
        cost: Option<f64>,
        #[serde(deserialize_with = "duration")]
        per: Duration,
    }
    let Keys { model_calls, tokens, cost, per } = Keys::deserialize(deserializer)?;
    let budget = model_calls.into_iter().fold(Budget::new(), Budget::model_calls);
    let budget = cost.into_iter().fold(tokens.into_iter().fold(budget, Budget::tokens), Budget::cost);
    if budget == Budget::new() || per.is_zero() || cost.is_some_and(|cost| cost.is_nan() || cost < 0.0) {
        let rule = "a quota has `model_calls`, `tokens` or `cost`, none below zero, and a `per` that is above zero";
        return Err(serde::de::Error::custom(rule));
    }
    Ok(Some(Quota::new(budget, per)))
}

pub(super) fn mistake(what: impl std::fmt::Display) -> Error {
    Error::new(Code::InvalidFlow, format_args!("[server]: {what}"))
}

impl ServerConfig {
    pub(super) fn check(&self) -> Result<()> {
        for (name, count) in
            [("body_bytes", self.body_bytes), ("streams", self.streams), ("connections", self.connections)]
        {
            if !(1..=Semaphore::MAX_PERMITS).contains(&count) {
                return Err(mistake(format_args!("`{name}` must be from 1 to {}", Semaphore::MAX_PERMITS)));
            }
        }
        let waits = [
            ("header_timeout", self.header_timeout),
            ("body_timeout", self.body_timeout),
            ("write_timeout", self.write_timeout),
            ("drain", self.drain),
        ];
        if let Some((name, _)) = waits.iter().find(|(_, wait)| wait.is_zero() || *wait > LONGEST_WAIT) {
            return Err(mistake(format_args!("`{name}` must be more than zero and at most a day")));
        }
        if self.expire.is_some_and(|age| age.is_zero()) {
            return Err(mistake("`expire` must be more than zero; leave it out to keep instances"));
        }
        if self.expire_runs.is_some_and(|age| age.is_zero()) {
            return Err(mistake("`expire_runs` must be more than zero; leave it out to keep runs"));
        }
        Webhook::check(&self.webhooks).map_err(|error| mistake(error.message()))?;
        if let Some(host) = self.hosts.iter().find(|host| super::origin::host_of(host) != Some((*host).clone())) {
            return Err(mistake(format_args!("`hosts` has `{host}`: write a bare name, such as flows.example.com")));
        }
        self.origins.iter().try_for_each(|origin| self.check_origin(origin))
    }

    /// Whether a request must say who makes it.
    pub(super) fn is_locked(&self) -> bool {
        !self.keys.is_empty() || self.users.is_some()
    }

    /// `None` if there are none.
    pub(super) fn quotas(&self) -> Result<Option<Quotas>> {
        let mut quotas = Quotas { each_user: self.users.as_ref().and_then(|users| users.quota), ..Quotas::default() };
        for (tenant, quota) in self.keys.iter().filter_map(|key| Some((&key.tenant, key.quota?))) {
            if quotas.tenants.insert(tenant.clone(), quota).is_some_and(|other| other != quota) {
                return Err(mistake(format_args!("two keys give the tenant `{tenant}` different quotas")));
            }
        }
        Ok((quotas.each_user.is_some() || !quotas.tenants.is_empty()).then_some(quotas))
    }

    pub(crate) fn check_listener(&self, address: SocketAddr) -> Result<()> {
        if !self.is_locked() && !address.ip().to_canonical().is_loopback() {
            let advice = "set FLOWACT_API_KEY, add [[server.keys]] to flowact.toml, or listen on 127.0.0.1";
            return Err(Error::new(Code::InvalidFlow, format_args!("listening on {address} needs a key: {advice}")));
        }
        Ok(())
    }

    fn check_origin(&self, origin: &str) -> Result<()> {
        let bare = |uri: Uri| Some(format!("{}://{}", uri.scheme()?, uri.authority()?));
        match origin {
            "*" if !self.is_locked() => Err(mistake("`origins` has `*`, which lets in every web page: add a key")),
            "*" => Ok(()),
            _ if origin.parse().ok().and_then(bare).is_some_and(|bare| bare.eq_ignore_ascii_case(origin)) => Ok(()),
            _ => Err(mistake(format_args!(
                "`origins` has `{origin}`: write a scheme and a host without a path, such as https://app.example.com"
            ))),
        }
    }
}

/// A key to the API. Its holder reaches only the instances of its tenant.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ApiKey {
    pub(super) key: Option<String>,
    pub(super) key_env: Option<String>,
    pub(super) tenant: String,
    pub(super) requests_per_minute: Option<u32>,
    #[serde(deserialize_with = "quota")]
    quota: Option<Quota>,
}

/// The usual message for a wrong type quotes the value, which here may be a key.
fn keys<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<ApiKey>, D::Error> {
    let shape = "each of `keys` is a table with `key` or `key_env` and optionally `tenant`, all in quotes, and \
                 optionally `requests_per_minute` and `quota = {model_calls, tokens, cost, per}`";
    Vec::deserialize(deserializer).map_err(|_| serde::de::Error::custom(shape))
}

impl ApiKey {
    /// A key of the default tenant, which is also the command line's.
    pub fn new(key: impl Into<String>) -> Self {
        Self { key: Some(key.into()), ..Self::default() }
    }

    /// The tenant whose instances the key reaches.
    pub fn tenant(self, tenant: impl Into<String>) -> Self {
        Self { tenant: tenant.into(), ..self }
    }

    /// What the key's tenant may spend, by whichever key or user.
    pub fn quota(self, quota: Quota) -> Self {
        Self { quota: Some(quota), ..self }
    }

    /// The key's own rate, in place of [`ServerConfig::requests_per_minute`].
    pub fn requests_per_minute(self, requests: u32) -> Self {
        Self { requests_per_minute: Some(requests), ..self }
    }
}
