//! Who is calling: a backend with a key, or an end user with a token.

mod caller;
mod key_set;
mod keys;
mod rate;
mod tokens;

use std::{collections::BTreeMap, sync::Arc};

use axum::{
    extract::Request,
    http::{HeaderMap, StatusCode, header::AUTHORIZATION},
    middleware::Next,
    response::{IntoResponse, Response},
};
use flowact_actors::RequestSecrets;

use super::{Api, Refusal, ServerConfig, Shared, body};
use crate::{Result, Secrets, User, data::alternatives};
pub(super) use caller::{Caller, OwnInstance, OwnRun};
pub use tokens::Users;

const SECRET_HEADER: &str = "flowact-secret-";
/// Of all the secrets of one request.
const MAX_SECRET_BYTES: usize = 16 << 10;

/// The ways in which a caller can be known.
pub(super) struct Doors {
    keys: keys::Keys,
    tokens: Option<tokens::Tokens>,
}

impl Doors {
    pub fn new(config: &ServerConfig) -> Result<Self> {
        Ok(Self { keys: keys::Keys::new(config)?, tokens: config.users.clone().map(tokens::Tokens::new).transpose()? })
    }
}

/// Finds the caller, and counts the request against their rate.
pub(super) async fn identify(api: &Api, headers: &HeaderMap) -> Result<Caller, Refusal> {
    if !api.config.is_locked() {
        return Ok(Caller { user: acted_for(headers)?, ..Caller::default() });
    }
    let offered = headers.get(AUTHORIZATION).and_then(|offered| offered.to_str().ok()?.split_once(' '));
    let offered = offered.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map_or("", |(_, it)| it.trim());
    match (api.doors.keys.find(offered), &api.doors.tokens) {
        (Some(key), _) => {
            key.rate.admit("key")?;
            Ok(Caller { tenant: key.tenant.clone(), user: acted_for(headers)?, ..Caller::default() })
        }
        (None, Some(tokens)) if offered.split('.').count() == 3 => tokens.admit(offered).await,
        _ => Err(unauthorized("send a valid key as `Authorization: Bearer KEY`")),
    }
}

/// Refuses a caller who acts for one user, or who lacks a key of that tenant.
pub(super) fn check_key_of(api: &Api, caller: &Caller, tenant: &str, offered: Option<&str>) -> Result<(), Refusal> {
    let key = offered.and_then(|offered| api.doors.keys.find(offered.trim()));
    let why = match caller.user {
        Some(_) => "a whole tenant cannot be copied for one user".to_owned(),
        None if !api.config.is_locked() || key.is_some_and(|key| *key.tenant == *tenant) => return Ok(()),
        None => format!("send a key of the new tenant as `{}`", super::branch::TARGET_KEY),
    };
    Err(Refusal::new(StatusCode::FORBIDDEN, "forbidden", why))
}

fn unauthorized(why: impl std::fmt::Display) -> Refusal {
    Refusal::new(StatusCode::UNAUTHORIZED, "unauthorized", why)
}

fn needs_key(what: &str) -> Refusal {
    Refusal::new(StatusCode::FORBIDDEN, "forbidden", format_args!("{what} needs a key, not a user's token"))
}

fn acted_for(headers: &HeaderMap) -> Result<Option<Arc<User>>, Refusal> {
    let text = |name| {
        let text = headers.get(name).map(|value| str::from_utf8(value.as_bytes())).transpose();
        text.map_err(|_| Refusal::malformed(format_args!("`{name}` must be UTF-8")))
    };
    let Some(id) = text("Flowact-User")? else { return Ok(None) };
    let user =
        User::new(id).map_err(|misfit| Refusal::malformed(format_args!("`Flowact-User`: {}", misfit.message())))?;
    let roles = text("Flowact-Roles")?.unwrap_or_default().split(',').map(str::trim).filter(|role| !role.is_empty());
    Ok(Some(user.with_roles(roles).into()))
}

/// Takes the secrets out of the headers, so that nothing further on can show them.
fn take_secrets(api: &Api, headers: &mut HeaderMap) -> Result<Option<RequestSecrets>, Refusal> {
    let mut secrets = BTreeMap::new();
    for header in Vec::from_iter(headers.keys().filter(|name| name.as_str().starts_with(SECRET_HEADER)).cloned()) {
        let (declared, given) = (api.runtime.service::<Secrets>()?, &header.as_str()[SECRET_HEADER.len()..]);
        // Some proxies drop a header whose name has an underscore.
        let is_meant = |name: &&String| name.replace('_', "-").eq_ignore_ascii_case(&given.replace('_', "-"));
        let name = declared.per_request_names().iter().find(is_meant).ok_or_else(|| {
            let known = alternatives(given, "such secrets", declared.per_request_names().iter().map(String::as_str));
            Refusal::malformed(format_args!("`{given}` is not among [secrets] with `per_request = true`{known}"))
        })?;
        let value = headers.remove(&header).and_then(|value| Some(value.to_str().ok()?.trim().to_owned()));
        let unfit = || Refusal::malformed(format_args!("the secret `{name}` must be ASCII, and not empty"));
        secrets.insert(name.clone(), value.filter(|value| !value.is_empty()).ok_or_else(unfit)?);
    }
    if secrets.values().map(String::len).sum::<usize>() > MAX_SECRET_BYTES {
        return Err(Refusal::malformed(format_args!("a request's secrets have at most {MAX_SECRET_BYTES} bytes")));
    }
    Ok((!secrets.is_empty()).then(|| secrets.into()))
}

/// Lets a request through with its [`Caller`], and its body read.
pub(super) async fn admit(api: Shared, mut request: Request, next: Next) -> Result<Response, Refusal> {
    let mut caller = identify(&api, request.headers()).await?;
    request.headers_mut().remove(AUTHORIZATION);
    caller.secrets = take_secrets(&api, request.headers_mut())?;
    let (tenant, user) = (caller.tenant.clone(), caller.user.clone());
    request.extensions_mut().insert(caller);
    let response = next.run(body::read(&api.config, request).await?).await;
    match response.extensions().get::<Refusal>().filter(|refusal| refusal.is_beyond_quota()).cloned() {
        Some(refusal) => {
            let renewal = api.runtime.quota_renewal(&tenant, user.as_deref()).await?;
            Ok(refusal.retry_after(renewal.unwrap_or_default()).into_response())
        }
        None => Ok(response),
    }
}

/// Closes a route to end users' tokens.
pub(super) async fn keys_alone(caller: Caller, request: Request, next: Next) -> Result<Response, Refusal> {
    match caller.end_user() {
        Some(_) => Err(needs_key("this route")),
        None => Ok(next.run(request).await),
    }
}
