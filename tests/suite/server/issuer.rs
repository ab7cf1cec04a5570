//! A login service that signs users' tokens, and publishes its keys on loopback.

use std::sync::Arc;

use axum::{Json, response::IntoResponse};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use flowact::{Builder, Timestamp};
use parking_lot::Mutex;
use ring::signature::{Ed25519KeyPair, KeyPair};
use serde_json::{Value, json};

use super::harness::*;
use crate::tools::site::Site;

pub struct Issuer {
    pub site: Site,
    /// The numbers of the keys that it publishes.
    pub published: Arc<Mutex<Vec<u8>>>,
}

pub fn key(number: u8) -> Ed25519KeyPair {
    Ed25519KeyPair::from_seed_unchecked(&[number; 32]).unwrap()
}

/// A token for `ada` that is good for an hour, but for these claims. One that is `null` is left out.
pub fn signed(header: Value, changes: Value, sign: impl Fn(&[u8]) -> Vec<u8>) -> String {
    let mut claims =
        json!({"sub": "ada", "iss": "login", "aud": "app", "exp": Timestamp::now().millis() / 1000 + 3600});
    claims.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    claims.as_object_mut().unwrap().retain(|_, claim| !claim.is_null());
    let text = [header, claims].map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    format!("{text}.{}", URL_SAFE_NO_PAD.encode(sign(text.as_bytes())))
}

pub fn token_by(number: u8, changes: Value) -> String {
    signed(json!({"alg": "EdDSA", "kid": number.to_string()}), changes, |text| key(number).sign(text).as_ref().into())
}

impl Client {
    pub fn as_user(&self, id: &str, roles: &[&str]) -> Self {
        self.with_key(&token_by(1, json!({"sub": id, "roles": roles})))
    }
}

/// A server with the key `ops`, whose users may talk to these flows. `more` goes on under `[users]`.
pub async fn serve_users(flows: &[&str], more: &str, adjust: impl FnOnce(Builder) -> Builder) -> (Served, Issuer) {
    let published = Arc::new(Mutex::new(vec![1]));
    let numbers = published.clone();
    let site = Site::start(move |_| {
        let jwk = |number: &u8| {
            let x = URL_SAFE_NO_PAD.encode(key(*number).public_key());
            json!({"kty": "OKP", "crv": "Ed25519", "kid": number.to_string(), "x": x})
        };
        let others =
            [json!({"kty": "new"}), json!({"kty": "oct", "kid": "shared", "alg": "HS256", "k": "A".repeat(43)})];
        Some(
            Json(json!({"keys": Vec::from_iter(others.into_iter().chain(numbers.lock().iter().map(jwk)))}))
                .into_response(),
        )
    })
    .await;
    let users =
        format!("jwks_url = 'http://{}/keys'\nissuer = 'login'\naudience = 'app'\nflows = {flows:?}", site.host);
    (
        serve_with(&format!("keys = [{{key = 'ops'}}]\n[users]\n{users}\n{more}"), adjust).await,
        Issuer { site, published },
    )
}
