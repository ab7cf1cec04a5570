//! The keys that users' tokens are checked with. Each has its one algorithm, whatever a token says.

use std::{sync::Arc, time::Duration};

use axum::http::StatusCode;
use jsonwebtoken::{
    Algorithm, AlgorithmFamily, DecodingKey,
    jwk::{Jwk, PublicKeyUse},
};
use parking_lot::RwLock;
use reqwest::Url;
use serde_json::Value as Json;
use tokio::{
    sync::Mutex,
    time::{Instant, sleep_until, timeout},
};

use super::Users;
use crate::{
    model::{Clients, root_cause},
    server::Refusal,
};

/// So long a key that its issuer has withdrawn may still be taken.
const FRESH_FOR: Duration = Duration::from_secs(300);
/// Tokens that name unknown keys cause no more than one fetch in this time.
const FETCH_PAUSE: Duration = Duration::from_secs(1);
const FETCH_TIME: Duration = Duration::from_secs(5);
const MAX_SET_BYTES: usize = 1 << 20;
/// RFC 7518 asks for a secret as long as the hash.
const MIN_SECRET_BYTES: usize = 32;

pub(super) struct Key {
    id: Option<String>,
    pub algorithm: Algorithm,
    pub key: DecodingKey,
}

pub(super) struct KeySet {
    known: RwLock<Known>,
    issuer: Option<(Url, Clients)>,
    /// Held while the keys are fetched.
    fetching: Mutex<()>,
}

#[derive(Default)]
struct Known {
    keys: Vec<Arc<Key>>,
    /// When the latest fetch began, whether or not it has worked.
    fetched_at: Option<Instant>,
}

impl KeySet {
    pub fn new(Users { jwks_url, secret_env, previous_secret_env, .. }: &Users) -> Result<Self, String> {
        let (keys, issuer) = match (jwks_url, secret_env) {
            (Some(url), None) if previous_secret_env.is_none() => (Vec::new(), Some(issuer(url)?)),
            (None, Some(_)) => {
                (secret_env.iter().chain(previous_secret_env).map(|it| secret(it)).collect::<Result<_, _>>()?, None)
            }
            _ => return Err("give either `jwks_url` or `secret_env`".into()),
        };
        Ok(Self { known: Known { keys, fetched_at: None }.into(), issuer, fetching: Mutex::default() })
    }

    /// The keys that a token with this `kid` may be signed with. One that is unknown may be new, and is fetched.
    pub async fn candidates(&self, id: Option<&str>) -> Result<Vec<Arc<Key>>, Refusal> {
        let look = || {
            let (known, fits) =
                (self.known.read(), |key: &&Arc<Key>| id.zip(key.id.as_deref()).is_none_or(|(a, b)| a == b));
            (Vec::from_iter(known.keys.iter().filter(fits).cloned()), known.fetched_at)
        };
        let ((found, fetched_at), asked_at) = (look(), Instant::now());
        let is_fresh = !found.is_empty() && fetched_at.is_some_and(|at| at.elapsed() < FRESH_FOR);
        let Some((url, clients)) = self.issuer.as_ref().filter(|_| !is_fresh) else { return Ok(found) };
        let _turn = self.fetching.lock().await;
        // Those who have waited for one fetch share it.
        let (found, fetched_at) = look();
        if fetched_at.is_none_or(|at| at < asked_at && (found.is_empty() || at.elapsed() >= FRESH_FOR)) {
            sleep_until(fetched_at.map_or(asked_at, |at| at + FETCH_PAUSE)).await;
            self.known.write().fetched_at = Some(Instant::now());
            match timeout(FETCH_TIME, fetch(url, clients)).await.unwrap_or_else(|_| Err("no reply came".into())) {
                Ok(keys) => self.known.write().keys = keys,
                Err(why) => tracing::error!(why, "the keys at `jwks_url` cannot be fetched"),
            }
        }
        if self.known.read().keys.is_empty() {
            let why = "the keys at `jwks_url` cannot be fetched, so no token can be checked";
            return Err(Refusal::new(StatusCode::SERVICE_UNAVAILABLE, "unavailable", why));
        }
        Ok(look().0)
    }
}

/// The variable's name stays out of the errors, since a secret is easily pasted in its place.
fn secret(variable: &str) -> Result<Arc<Key>, String> {
    let secret = std::env::var(variable).map_err(|_| "a variable that is to hold a secret is not set")?;
    let key =
        DecodingKey::from_secret(secret.trim().as_bytes()).ok().filter(|_| secret.trim().len() >= MIN_SECRET_BYTES);
    let key = key.ok_or_else(|| format!("a secret must have at least {MIN_SECRET_BYTES} bytes"))?;
    Ok(Arc::new(Key { id: None, algorithm: Algorithm::HS256, key }))
}

fn issuer(url: &str) -> Result<(Url, Clients), String> {
    let is_safe = |url: &Url| match url.scheme() {
        "http" => url.host_str().is_some_and(crate::server::origin::is_loopback),
        scheme => scheme == "https",
    };
    let url =
        Url::parse(url).ok().filter(is_safe).ok_or("`jwks_url` must begin with https://, unless it is on loopback")?;
    Clients::new(&url, FETCH_TIME).map(|clients| (url, clients)).map_err(|error| error.message)
}

async fn fetch(url: &Url, clients: &Clients) -> Result<Vec<Arc<Key>>, String> {
    let response = clients.current()?.get(url.clone()).send().await.and_then(|response| response.error_for_status());
    let (mut response, mut body) = (response.map_err(root_cause)?, Vec::new());
    while let Some(chunk) = response.chunk().await.map_err(root_cause)? {
        body.extend(chunk);
        if body.len() > MAX_SET_BYTES {
            return Err(format!("they have more than {MAX_SET_BYTES} bytes"));
        }
    }
    let set: Json = serde_json::from_slice(&body).map_err(|cause| format!("they are no JSON: {cause}"))?;
    Ok(set["keys"].as_array().ok_or("they have no list `keys`")?.iter().filter_map(public_key).collect())
}

/// `None` for a key of a kind that cannot check a signature here. It must not spoil the others.
fn public_key(published: &Json) -> Option<Arc<Key>> {
    let jwk: Jwk = serde_json::from_value(published.clone()).ok()?;
    let algorithm = match (published["alg"].as_str(), published["crv"].as_str()) {
        (Some(name), _) => name.parse().ok()?,
        (None, Some("P-256")) => Algorithm::ES256,
        (None, Some("P-384")) => Algorithm::ES384,
        (None, Some(_)) => Algorithm::EdDSA,
        (None, None) => Algorithm::RS256,
    };
    // A secret that is published is none.
    let key = DecodingKey::from_jwk(&jwk).ok().filter(|key| key.family() != AlgorithmFamily::Hmac)?;
    let signs = jwk.common.public_key_use != Some(PublicKeyUse::Encryption);
    signs.then(|| Arc::new(Key { id: jwk.common.key_id, algorithm, key }))
}
