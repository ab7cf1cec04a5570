//! The OpenAPI document, derived from the table of routes, their Rust types, and the flows on offer.

use axum::{Json, http::HeaderMap};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use schemars::{SchemaGenerator, generate::SchemaSettings};
use serde_json::{Map, Value, json};

use super::{
    Refusal, Shared, access, flows,
    openai::shapes::ChatCompletion,
    refusal::Refused,
    routes::{self, MESSAGES, Reply, Route, shape},
};
use crate::{Event, FlowInfo, Outline, RunInfo};

const SCHEMAS: &str = "/components/schemas";
const IN_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'-').remove(b'.');

const HEADERS: [(&str, &str); 7] = [
    ("Idempotency-Key", "A repeat gives the first run, and starts nothing"),
    ("Flowact-Hops", "From a flow: the length of its chain of messages"),
    ("traceparent", "The W3C trace that the run joins"),
    ("Last-Event-ID", "Only the events after this one"),
    ("Flowact-Instance", "The id of a stored instance, whose own history is used"),
    ("Flowact-User", "The user for whom a key acts"),
    ("Flowact-Roles", "That user's roles, with commas between them"),
];

/// A field that may be left out of a request is always there in a reply, so the two are described apart.
struct Schemas {
    requests: SchemaGenerator,
    replies: SchemaGenerator,
}

/// Anyone may read the routes. The flows are only for a caller to whom they are offered.
pub(super) async fn show(api: Shared, headers: HeaderMap) -> Result<Json<Value>, Refusal> {
    let offered = match access::identify(&api, &headers).await {
        Ok(caller) => flows::offered(&api, &caller).await?,
        Err(_) => Vec::new(),
    };
    Ok(Json(document(offered)))
}

fn document(flows: Vec<FlowInfo>) -> Value {
    let settings = SchemaSettings::draft2020_12().with(|settings| settings.definitions_path = SCHEMAS.into());
    let mut schemas =
        Schemas { requests: settings.clone().into_generator(), replies: settings.for_serialize().into_generator() };
    let status = json!({"type": "object", "required": ["status"], "properties": {"status": {"type": "string"}}});
    let health = json!({"200": reply("The server is up", json_of(status))});
    let probe =
        |id, summary| json!({"get": {"operationId": id, "summary": summary, "security": [], "responses": health}});
    let mut paths = json!({
        "/healthz": probe("getHealth", "Whether the server is up"),
        "/readyz": probe("getReadiness", "Whether the server can take messages; 503 if not"),
    });
    for route in routes::table() {
        paths[route.path][route.method.as_str().to_lowercase()] = operation(&route, &mut schemas);
    }
    shape::<Event>(&mut schemas.replies);
    let mut named = schemas.requests.take_definitions(true);
    named.extend(schemas.replies.take_definitions(true));
    for FlowInfo { name, outline, .. } in flows {
        let Ok(outline) = outline else { continue };
        let path = MESSAGES.replace("{flow}", &utf8_percent_encode(&name, IN_PATH).to_string());
        paths[path]["post"] = typed_message(paths[MESSAGES]["post"].clone(), &name, &outline, &mut named);
    }
    let bearer = |about: &str| json!({"type": "http", "scheme": "bearer", "description": about});
    json!({
        "openapi": "3.1.0",
        "info": {"title": "flowact", "version": env!("CARGO_PKG_VERSION"), "description": env!("CARGO_PKG_DESCRIPTION")},
        // Relative to this document, so that it holds wherever the router is mounted.
        "servers": [{"url": "."}],
        "security": [{"key": []}, {}],
        "paths": paths,
        "components": {"schemas": named, "securitySchemes": {"key": bearer("An API key"), "user": bearer("An end user's JWT")}},
    })
}

fn operation(route: &Route, schemas: &mut Schemas) -> Value {
    let text = json!({"type": "string"});
    let in_path = route.path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
    let in_path = in_path.map(|name| json!({"name": name, "in": "path", "required": true, "schema": text}));
    let in_query = route.query.iter().map(|(name, schema)| {
        json!({"name": name, "in": "query", "schema": schema, "description": schema["description"].as_str().unwrap_or_default()})
    });
    let is_read = |name: &&str| route.headers.contains(name) || ["Flowact-User", "Flowact-Roles"].contains(name);
    let headers = HEADERS.iter().filter(|(name, _)| is_read(name));
    let headers =
        headers.map(|(name, about)| json!({"name": name, "in": "header", "schema": text, "description": about}));
    let mut operation = json!({
        "operationId": route.name,
        "summary": route.summary,
        "parameters": in_path.chain(in_query).chain(headers).collect::<Vec<_>>(),
        "responses": replies(&route.reply, &mut schemas.replies),
    });
    if route.is_for_users {
        operation["security"] = json!([{"key": []}, {"user": []}, {}]);
    }
    if let Some(body) = route.body {
        operation["requestBody"] = json!({"required": true, "content": json_of(body(&mut schemas.requests))});
    }
    operation
}

/// The operation that sends a message, for one flow and with its types.
fn typed_message(mut operation: Value, name: &str, flow: &Outline, named: &mut Map<String, Value>) -> Value {
    let word = name.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
    let word =
        if word == name { word } else { format!("{word}_{:.6}", crate::Id::derive(&[name.as_bytes()]).to_string()) };
    let mut define = |what: &str, mut schema: Value| {
        let key = format!("{word}_{what}");
        let place = format!("#{SCHEMAS}/{key}");
        rebase(&mut schema, &place);
        named.insert(key, schema);
        json!({"$ref": place})
    };
    let mut input = match &flow.input {
        Some(declared) => (**declared).clone(),
        None => object_with(flow.needs_text.then_some("text")),
    };
    // `default: null` makes a field optional, but OpenAPI wants a default to be of the field's type.
    for field in input
        .get_mut("properties")
        .and_then(Value::as_object_mut)
        .into_iter()
        .flat_map(Map::values_mut)
        .filter_map(Value::as_object_mut)
    {
        field.retain(|key, value| key != "default" || !value.is_null());
    }
    let output = define("output", object_with(flow.replies.iter().flatten().map(String::as_str)));
    let run = json!({"properties": {"output": {"anyOf": [output, {"type": "null"}]}}});
    let run = json!({"allOf": [{"$ref": format!("#{SCHEMAS}/Run")}, run]});
    (operation["operationId"], operation["summary"]) =
        (format!("sendMessageTo_{word}").into(), flow.description.clone().into());
    operation["requestBody"]["content"] = json_of(define("input", input));
    operation["responses"]["200"]["content"]["application/json"]["schema"] = run;
    if let Some(parameters) = operation["parameters"].as_array_mut() {
        parameters.retain(|parameter| parameter["name"] != "flow");
    }
    operation
}

/// Of a field that is known only by its name, only `text` has a known type.
fn object_with<'a>(fields: impl IntoIterator<Item = &'a str>) -> Value {
    let typed = |name: &str| (name.to_owned(), if name == "text" { json!({"type": "string"}) } else { json!({}) });
    let properties = Map::from_iter(fields.into_iter().map(typed));
    json!({"type": "object", "required": Vec::from_iter(properties.keys()), "properties": properties, "additionalProperties": true})
}

/// A flow's schema refers to its own parts from its own root, which is now at that place.
fn rebase(schema: &mut Value, place: &str) {
    match schema {
        Value::Object(fields) => {
            fields.iter_mut().for_each(|(name, value)| match value.as_str().and_then(|it| it.strip_prefix('#')) {
                Some(within) if name == "$ref" => *value = format!("{place}{within}").into(),
                _ => rebase(value, place),
            })
        }
        Value::Array(items) => items.iter_mut().for_each(|item| rebase(item, place)),
        _ => {}
    }
}

fn json_of(schema: impl Into<Value>) -> Value {
    json!({"application/json": {"schema": schema.into()}})
}

fn or_events(mut content: Value) -> Value {
    content["text/event-stream"] = json!({"schema": {"type": "string"}});
    content
}

fn reply(description: &str, content: Value) -> Value {
    json!({"description": description, "content": content})
}

fn replies(kind: &Reply, schemas: &mut SchemaGenerator) -> Value {
    let (status, run) = (if let Reply::Accepted(_) = kind { "202" } else { "200" }, json_of(shape::<RunInfo>(schemas)));
    let mut replies = json!({status: match kind {
        Reply::Accepted(shape) => reply("Safely kept", json_of(shape(schemas))),
        Reply::Json(shape) => reply("Done", json_of(shape(schemas))),
        Reply::Run => reply("The run once it has ended or waits, or else its events", or_events(run.clone())),
        Reply::Events(about) => reply(about, or_events(json!({}))),
        Reply::Completion => reply("The reply, or with `stream` its chunks", or_events(json_of(shape::<ChatCompletion>(schemas)))),
        Reply::Metrics => reply("The metrics", json!({"application/openmetrics-text": {"schema": {"type": "string"}}})),
    }});
    if let Reply::Run = kind {
        replies["202"] = reply("Accepted: with `wait=false`, or queued behind a run that waits", run);
    }
    replies["default"] = reply("Refused", json_of(shape::<Refused>(schemas)));
    replies
}
