//! One route: who may call it, what it takes and what it gives.

use std::sync::Arc;

use axum::{
    extract::Request,
    handler::Handler,
    http::Method,
    middleware::{Next, from_fn},
    routing::{self, MethodFilter, MethodRouter},
};
use schemars::{JsonSchema, Schema, SchemaGenerator, generate::SchemaSettings};
use serde_json::{Map, Value};

use crate::{
    data::alternatives,
    server::{
        Api, Refusal, access,
        listing::{Page, Paging},
        reply::Waiting,
    },
};

/// Gives the schema of a Rust type.
pub(in crate::server) type Shape = fn(&mut SchemaGenerator) -> Schema;

pub(in crate::server) struct Route {
    pub method: Method,
    pub path: &'static str,
    handler: MethodRouter<Arc<Api>>,
    pub name: &'static str,
    pub summary: &'static str,
    /// The schema of each query parameter.
    pub query: Map<String, Value>,
    pub headers: Vec<&'static str>,
    pub body: Option<Shape>,
    pub reply: Reply,
    pub is_for_users: bool,
    ignores_unknown_parameters: bool,
}

pub(in crate::server) enum Reply {
    Json(Shape),
    /// With status 202.
    Accepted(Shape),
    /// A run, in the manner that the caller asks for.
    Run,
    /// Server-sent events, of which this tells.
    Events(&'static str),
    Completion,
    Metrics,
}

pub(in crate::server) fn shape<T: JsonSchema>(schemas: &mut SchemaGenerator) -> Schema {
    schemas.subschema_for::<T>()
}

impl Route {
    /// A route for keys alone, which refuses a query parameter that it does not know.
    pub fn new<T: 'static>(method: Method, path: &'static str, handler: impl Handler<T, Arc<Api>>) -> Self {
        let handler = routing::on(MethodFilter::try_from(method.clone()).unwrap_or(MethodFilter::GET), handler);
        let (name, summary, query, headers, body, is_for_users, ignores_unknown_parameters) = Default::default();
        let reply = Reply::Metrics;
        Self {
            method,
            path,
            handler,
            name,
            summary,
            query,
            headers,
            body,
            reply,
            is_for_users,
            ignores_unknown_parameters,
        }
    }

    pub fn about(self, name: &'static str, summary: &'static str) -> Self {
        Self { name, summary, ..self }
    }

    /// Lets end users' tokens in. The handler must keep them to what is theirs.
    pub fn for_users(self) -> Self {
        Self { is_for_users: true, ..self }
    }

    /// For a route that was released without the check, whose clients may rely on that.
    pub fn lenient(self) -> Self {
        Self { ignores_unknown_parameters: true, ..self }
    }

    pub fn body<T: JsonSchema>(self) -> Self {
        Self { body: Some(shape::<T>), ..self }
    }

    /// Adds the fields of a struct as query parameters.
    pub fn query<T: JsonSchema>(mut self) -> Self {
        let schemas =
            SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true).into_generator();
        if let Some(Value::Object(fields)) = schemas.into_root_schema_for::<T>().remove("properties") {
            self.query.extend(fields);
        }
        self
    }

    pub fn headers(self, headers: &[&'static str]) -> Self {
        Self { headers: headers.into(), ..self }
    }

    pub fn replying(self, reply: Reply) -> Self {
        Self { reply, ..self }
    }

    pub fn json<T: JsonSchema>(self) -> Self {
        self.replying(Reply::Json(shape::<T>))
    }

    pub fn page<T: JsonSchema>(self) -> Self {
        self.query::<Paging>().json::<Page<T>>()
    }

    pub fn run(self) -> Self {
        self.query::<Waiting>().replying(Reply::Run)
    }

    /// The handler behind the route's checks.
    pub fn into_handler(self) -> MethodRouter<Arc<Api>> {
        let (mut handler, known) = (self.handler, Arc::new(self.query));
        if !self.ignores_unknown_parameters {
            handler = handler.route_layer(from_fn(move |request: Request, next: Next| {
                let checked = check_parameters(request.uri().query().unwrap_or_default(), &known);
                async move { Ok::<_, Refusal>(checked.map(|()| next.run(request))?.await) }
            }));
        }
        if self.is_for_users { handler } else { handler.route_layer(from_fn(access::keys_alone)) }
    }
}

fn check_parameters(query: &str, known: &Map<String, Value>) -> Result<(), Refusal> {
    let mut names = query.split('&').filter_map(|pair| pair.split('=').next());
    let Some(unknown) = names.find(|name| !name.is_empty() && !known.contains_key(*name)) else { return Ok(()) };
    let known = alternatives(unknown, "query parameters", known.keys().map(String::as_str));
    Err(Refusal::malformed(format_args!("this route has no query parameter `{unknown}`{known}")))
}
