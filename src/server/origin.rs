//! Which names the server answers to, and which web pages may call it.

use std::{net::IpAddr, time::Duration};

use axum::{
    extract::Request,
    http::{
        HeaderName, Method, StatusCode,
        header::{HOST, ORIGIN, RETRY_AFTER},
        uri::Authority,
    },
};
use tower_http::cors::{AllowHeaders, AllowOrigin, CorsLayer};

use super::{Refusal, ServerConfig};

/// A `Host` without its port.
pub(super) fn host_of(authority: &str) -> Option<String> {
    authority.parse::<Authority>().ok().map(|authority| authority.host().to_owned())
}

pub(super) fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host.eq_ignore_ascii_case("localhost") || address.is_ok_and(|address| address.to_canonical().is_loopback())
}

fn lists(names: &[String], name: &[u8]) -> bool {
    names.iter().any(|listed| listed == "*" || listed.as_bytes().eq_ignore_ascii_case(name))
}

/// Without keys, any page in the user's browser could reach the server: directly, which shows in `Origin`, or by pointing
/// its own name at loopback, which shows in `Host`. With keys, such a page has none to send.
pub(super) fn check(config: &ServerConfig, request: &Request) -> Result<(), Refusal> {
    let (headers, has_keys) = (request.headers(), config.is_locked());
    let forbidden = |message: &str| Refusal::new(StatusCode::FORBIDDEN, "forbidden", message);
    // HTTP/2 has the authority in the URI. A request with neither is no browser's.
    let authority = headers.get(HOST).map(|host| host.to_str().unwrap_or_default());
    let authority = authority.or(request.uri().authority().map(Authority::as_str)).unwrap_or("localhost");
    let is_ours = |host: String| is_loopback(&host) || lists(&config.hosts, host.as_bytes());
    if !(has_keys && config.hosts.is_empty() || host_of(authority).is_some_and(is_ours)) {
        return Err(forbidden("the server does not answer to this `Host`: add it to `hosts` under [server]"));
    }
    if let Some(origin) = headers.get(ORIGIN).filter(|_| !has_keys) {
        let page = origin.to_str().ok().and_then(|origin| origin.split_once("://"));
        let is_own_page = page.is_some_and(|(_, page)| page.eq_ignore_ascii_case(authority));
        if !is_own_page && !lists(&config.origins, origin.as_bytes()) {
            return Err(forbidden(
                "pages of this `Origin` may not call the server: add it to `origins` under [server]",
            ));
        }
    }
    Ok(())
}

pub(super) fn cors(config: &ServerConfig) -> CorsLayer {
    let origins = config.origins.clone();
    CorsLayer::new()
        .allow_origin(AllowOrigin::predicate(move |origin, _| lists(&origins, origin.as_bytes())))
        .allow_methods([Method::GET, Method::POST, Method::PUT, Method::PATCH, Method::DELETE])
        .allow_headers(AllowHeaders::mirror_request())
        .expose_headers([
            RETRY_AFTER,
            HeaderName::from_static(super::reply::RUN_HEADER),
            HeaderName::from_static(super::chat::ai_sdk::VERSION_HEADER),
        ])
        .max_age(Duration::from_secs(600))
}
