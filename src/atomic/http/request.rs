//! A request's filled templates, and the bytes and headers that they stand for.

use std::sync::Arc;

use reqwest::{
    Method,
    header::{self, HeaderMap, HeaderName, HeaderValue},
};

use super::url::{Filled, Target, encode};
use crate::{Message, Value};

/// Headers by which a value could reach another site behind the host, or pass for a second request.
const RESERVED: [HeaderName; 3] = [header::HOST, header::CONTENT_LENGTH, header::TRANSFER_ENCODING];

pub(super) struct Draft {
    pub method: Arc<str>,
    pub url: Filled,
    pub query: Message,
    pub headers: Message,
    pub body: Value,
}

pub(super) struct Request {
    pub method: Method,
    pub target: Target,
    pub headers: HeaderMap,
    pub body: Option<String>,
}

impl Draft {
    /// As the trace shows it.
    pub fn shown(&self) -> Message {
        let mut shown = Message::new().with("method", self.method.clone()).with("url", self.url.shown());
        let maps = [("query", &self.query), ("headers", &self.headers)];
        shown.extend(maps.into_iter().filter(|(_, map)| !map.is_empty()).map(|(name, map)| (name, map.clone())));
        shown.extend((self.body != Value::Null).then(|| ("body", self.body.clone())));
        shown
    }

    pub fn build(&self, key: &str, is_secret: impl Fn(&str) -> bool) -> Result<Request, String> {
        let (mut target, query) = (self.url.target(is_secret)?, form(&self.query));
        if !query.is_empty() {
            let written = target.url.query().filter(|written| !written.is_empty());
            let query = written.map_or_else(|| query.clone(), |written| format!("{written}&{query}"));
            target.url.set_query(Some(&query));
        }
        let mut headers = HeaderMap::new();
        for (name, value) in pairs(&self.headers) {
            let (name, value) = parse_header(name, &value)?;
            headers.try_append(name, value).map_err(|_| "there are too many headers")?;
        }
        let is_form = headers.get(header::CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
        let is_form = is_form.is_some_and(|kind| kind.to_lowercase().contains("x-www-form-urlencoded"));
        let (body, kind) = match &self.body {
            Value::Null => (None, None),
            Value::String(text) => (Some(text.to_string()), Some("text/plain; charset=utf-8")),
            Value::Object(fields) if is_form => (Some(form(fields)), None),
            json => (Some(json.to_string()), Some("application/json")),
        };
        let agent = concat!("flowact/", env!("CARGO_PKG_VERSION"));
        for (name, value) in [("content-type", kind), ("user-agent", Some(agent)), ("idempotency-key", Some(key))] {
            // A flow takes one of these away by giving it as `null`.
            if let Some(value) = value.filter(|_| self.headers.iter().all(|(own, _)| !own.eq_ignore_ascii_case(name))) {
                headers.extend([parse_header(name, value)?]);
            }
        }
        Ok(Request { method: parse_method(&self.method)?, target, headers, body })
    }
}

pub(super) fn parse_method(name: &str) -> Result<Method, String> {
    let method = Method::from_bytes(name.to_uppercase().as_bytes()).ok().filter(|method| method != Method::CONNECT);
    method.ok_or_else(|| "`method` must be one such as GET or POST".into())
}

fn parse_header(name: &str, value: &str) -> Result<(HeaderName, HeaderValue), String> {
    let name = HeaderName::try_from(name).map_err(|_| format!("{name:?} cannot name a header"))?;
    if RESERVED.contains(&name) {
        return Err(format!("the header `{name}` follows from the URL and the body, and cannot be set"));
    }
    let mut value = HeaderValue::try_from(value)
        .map_err(|_| format!("the value of the header `{name}` holds a line break or another control character"))?;
    value.set_sensitive(true);
    Ok((name, value))
}

/// A list repeats its name, and `null` leaves it out.
fn pairs(fields: &Message) -> impl Iterator<Item = (&str, String)> {
    fields.iter().flat_map(|(name, value)| {
        let values = value.as_array().map_or(std::slice::from_ref(value), |items| items);
        let text = crate::data::as_text;
        values.iter().filter(|value| **value != Value::Null).map(move |value| (&**name, text(value)))
    })
}

fn form(fields: &Message) -> String {
    pairs(fields).map(|(name, value)| format!("{}={}", encode(name), encode(&value))).collect::<Vec<_>>().join("&")
}
