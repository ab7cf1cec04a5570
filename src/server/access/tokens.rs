//! End users' tokens: JSON Web Tokens that the application's own login has signed.

use std::{collections::HashMap, sync::Arc};

use jsonwebtoken::{Validation, errors::ErrorKind};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value as Json;

use super::{Caller, key_set::KeySet, rate::Rate, unauthorized};
use crate::{
    Address, Quota, Result, Timestamp, User,
    server::{Refusal, config},
};

/// Clocks differ by a little.
const LEEWAY_SECONDS: u64 = 5;

/// `[server.users]`: how end users' tokens are checked, and what they allow. Change the fields of [`Users::default`].
#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Users {
    /// Where the issuer publishes its public keys.
    pub jwks_url: Option<String>,
    /// In its place, the environment variable that holds a secret for HS256.
    pub secret_env: Option<String>,
    /// The variable that holds the secret before that one, whose tokens are still taken.
    pub previous_secret_env: Option<String>,
    /// What the claim `iss` must be.
    pub issuer: Option<String>,
    /// What the claim `aud` must hold. Without this, a token must have no `aud`.
    pub audience: Option<String>,
    /// The flows that users may talk to.
    pub flows: Vec<String>,
    /// The claim that names the user's tenant. Without it, all are of the default tenant.
    pub tenant_claim: Option<String>,
    /// The claim that lists the user's roles. `roles`.
    pub roles_claim: String,
    /// What each user may spend.
    #[serde(deserialize_with = "config::quota")]
    pub quota: Option<Quota>,
    /// Requests that one user may make in a minute. 6,000.
    pub requests_per_minute: u32,
    /// Event streams that one user may have open. 256.
    pub streams: usize,
}

impl Default for Users {
    fn default() -> Self {
        let (jwks_url, secret_env, previous_secret_env, issuer, audience, flows, tenant_claim, quota) =
            Default::default();
        let (roles_claim, requests_per_minute, streams) = ("roles".into(), 6_000, 256);
        Self {
            jwks_url,
            secret_env,
            previous_secret_env,
            issuer,
            audience,
            flows,
            tenant_claim,
            roles_claim,
            quota,
            requests_per_minute,
            streams,
        }
    }
}

pub(super) struct Tokens {
    settings: Users,
    keys: KeySet,
    /// By tenant and user.
    rates: Mutex<HashMap<[Arc<str>; 2], Rate>>,
}

impl Tokens {
    pub fn new(settings: Users) -> Result<Self> {
        let mistake = |why: &str| config::mistake(format_args!("`users`: {why}"));
        if settings.requests_per_minute == 0 || settings.streams == 0 {
            return Err(mistake("`requests_per_minute` and `streams` must be at least 1"));
        }
        // The crate would panic where a program has enabled both of its providers, and chosen none.
        let _ = jsonwebtoken::crypto::rust_crypto::DEFAULT_PROVIDER.install_default();
        Ok(Self { keys: KeySet::new(&settings).map_err(|why| mistake(&why))?, settings, rates: Mutex::default() })
    }

    pub async fn admit(&self, token: &str) -> Result<Caller, Refusal> {
        let caller =
            self.caller(&self.verify(token).await?).map_err(|why| unauthorized(format_args!("the token {why}")))?;
        let (rates, who) =
            (&mut *self.rates.lock(), caller.user.iter().map(|user| [caller.tenant.clone(), user.id.clone()]));
        // Before the table grows, it forgets the users who have been quiet.
        if rates.len() == rates.capacity() {
            rates.retain(|_, rate| !rate.is_full());
            rates.reserve(rates.len());
        }
        for (who, fresh) in who.zip(Rate::new(self.settings.requests_per_minute)) {
            rates.entry(who).or_insert(fresh).admit("user")?;
        }
        Ok(caller)
    }

    async fn verify(&self, token: &str) -> Result<Json, Refusal> {
        let header = jsonwebtoken::decode_header(token).map_err(|_| unauthorized("the token is no signed JWT"))?;
        let Users { issuer, audience, .. } = &self.settings;
        for key in self.keys.candidates(header.kid.as_deref()).await? {
            let mut rules = Validation::new(key.algorithm);
            (rules.leeway, rules.validate_nbf) = (LEEWAY_SECONDS, true);
            issuer.iter().for_each(|issuer| rules.set_issuer(&[issuer]));
            audience.iter().for_each(|audience| rules.set_audience(&[audience]));
            let required = [issuer.as_ref().map(|_| "iss"), audience.as_ref().map(|_| "aud")];
            rules.required_spec_claims.extend(required.into_iter().flatten().map(Into::into));
            let why = match jsonwebtoken::decode(token, &key.key, &rules).map_err(|error| error.into_kind()) {
                Ok(verified) => return Ok(verified.claims),
                Err(ErrorKind::ExpiredSignature) => "has expired".into(),
                Err(ErrorKind::ImmatureSignature) => "is not yet valid".into(),
                Err(ErrorKind::InvalidIssuer) => "has another `iss` than `issuer` under [server.users]".into(),
                Err(ErrorKind::InvalidAudience) => "has another `aud` than `audience` under [server.users]".into(),
                Err(ErrorKind::MissingRequiredClaim(claim)) => format!("lacks the claim `{claim}`"),
                Err(ErrorKind::InvalidClaimFormat(claim)) => format!("has a malformed claim `{claim}`"),
                Err(_) => continue,
            };
            return Err(unauthorized(format_args!("the token {why}")));
        }
        Err(unauthorized("the token is not signed by a known key, with that key's algorithm"))
    }

    fn caller(&self, claims: &Json) -> Result<Caller, String> {
        let name = |claim: &str| match find_claim(claims, claim) {
            Json::String(name) if !name.is_empty() => Ok(name.clone()),
            Json::Number(number) => Ok(number.to_string()),
            _ => Err(format!("lacks the claim `{claim}`")),
        };
        let unfit = |error: crate::Error| format!("does not fit: {}", error.message());
        let tenant = self.settings.tenant_claim.as_deref().map(name).transpose()?.unwrap_or_default();
        Address::within(&tenant, "flow", "id").map_err(unfit)?;
        let roles: Vec<_> = match find_claim(claims, &self.settings.roles_claim) {
            Json::String(roles) => roles.split_whitespace().collect(),
            roles => roles.as_array().into_iter().flatten().filter_map(Json::as_str).collect(),
        };
        let user = User::new(&name("sub")?).map_err(unfit)?.with_roles(roles);
        let expiry =
            Timestamp::from_millis(((claims["exp"].as_f64().unwrap_or_default() + LEEWAY_SECONDS as f64) * 1e3) as u64);
        Ok(Caller {
            tenant: tenant.into(),
            user: Some(user.into()),
            token_expires_at: Some(expiry),
            ..Caller::default()
        })
    }
}

/// A claim's name may be a URL, or a path such as `realm_access.roles`.
fn find_claim<'a>(claims: &'a Json, name: &str) -> &'a Json {
    claims.get(name).unwrap_or_else(|| name.split('.').fold(claims, |claims, step| &claims[step]))
}
