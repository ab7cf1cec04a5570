//! `http`: a request to a web API.

mod access;
mod exchange;
mod request;
mod url;

use std::{collections::BTreeSet, time::Duration};

use crate::{
    Code, Context, Effect, Error, Expr, Flow, Message, Outline, Result, Scope, Secrets, Spec, Value, Work,
    data::excerpt, secrets::HIDDEN,
};
pub use access::HttpAccess;
use exchange::Exchange;
pub(super) use exchange::describe;
use request::{Draft, Request, parse_method};
use url::{Filled, UrlTemplate};

const DEFAULT_TIME_LIMIT: Duration = Duration::from_secs(60);
const DEFAULT_MAX_REPLY: usize = 4 << 20;

/// Sends an HTTP request, and replies with `{status, body}`. A JSON body is parsed.
///
/// A value in the URL is encoded for its place. A host that a value or a redirect chooses must be in the runtime's
/// [`HttpAccess`]. Templates see the runtime's [`Secrets`] as `secrets.NAME`, and no secret is stored or shown.
///
/// ```
/// # use flowact::{atomic::Http, json};
/// let close = Http::new("PATCH", "https://tracker.example/issues/{{ id }}")
///     .headers(json!({"Authorization": "Bearer {{ secrets.tracker }}"}))
///     .body(json!({"state": "closed"}));
/// ```
pub struct Http {
    method: Expr,
    url: UrlTemplate,
    query: Option<Expr>,
    headers: Option<Expr>,
    body: Option<Expr>,
    time_limit: Expr,
    max_reply: Expr,
    once: bool,
    require_success: bool,
}

impl Http {
    /// A request without a body.
    pub fn new(method: impl Into<Expr>, url: impl Into<Expr>) -> Self {
        Self {
            method: method.into(),
            url: UrlTemplate::new(url.into()),
            query: None,
            headers: None,
            body: None,
            time_limit: DEFAULT_TIME_LIMIT.into(),
            max_reply: DEFAULT_MAX_REPLY.into(),
            once: false,
            require_success: false,
        }
    }

    /// Fields that are added to the URL's query. A list repeats its name, and `null` leaves it out.
    pub fn query(self, fields: impl Into<Expr>) -> Self {
        Self { query: Some(fields.into()), ..self }
    }

    /// The headers, as fields like those of the query.
    pub fn headers(self, fields: impl Into<Expr>) -> Self {
        Self { headers: Some(fields.into()), ..self }
    }

    /// The body. A string is sent as it is, and anything else as JSON, or as a form if `Content-Type` says so.
    pub fn body(self, body: impl Into<Expr>) -> Self {
        Self { body: Some(body.into()), ..self }
    }

    /// The time for the whole exchange. By default a minute.
    pub fn time_limit(self, time: impl Into<Expr>) -> Self {
        Self { time_limit: time.into(), ..self }
    }

    /// The largest body that is read, as bytes or as `"4MiB"`, which is the default.
    pub fn max_reply(self, size: impl Into<Expr>) -> Self {
        Self { max_reply: size.into(), ..self }
    }

    /// The request must never be sent twice. If it is cut off, it fails as `outcome_unknown`.
    pub fn once(self) -> Self {
        Self { once: true, ..self }
    }

    /// Whether a status other than 2xx is a failure. By default it is a reply.
    pub fn require_success(self, require_success: bool) -> Self {
        Self { require_success, ..self }
    }

    pub(crate) fn read(spec: &mut Spec) -> Option<Self> {
        spec.replies_with(["status", "body"]);
        let (url, query, headers, body) = spec.seeing(&["secrets"], |spec| {
            (spec.require("url").template("url"), spec.fields("query"), spec.fields("headers"), spec.template("body"))
        });
        let method = spec.template("method").unwrap_or_else(|| if body.is_some() { "POST" } else { "GET" }.into());
        if let Some(Err(why)) = method.as_literal().map(|_| parse_method(&method.to_string())) {
            spec.mistake("method", why);
        }
        if let Some(written) = url.as_ref().filter(|url| url.as_literal().is_some())
            && let Err(why) = Filled::written(&written.to_string()).target(|_| false)
        {
            spec.mistake("url", why);
        }
        let (time_limit, max_reply) = (spec.duration("time_limit"), spec.size("max_reply"));
        let [once, require_success] = ["once", "require_success"].map(|key| spec.value(key).unwrap_or(false));
        let http = Self { query, headers, body, once, require_success, ..Self::new(method, url?) };
        Some(max_reply.into_iter().fold(time_limit.into_iter().fold(http, Self::time_limit), Self::max_reply))
    }

    fn secret_names(&self) -> BTreeSet<String> {
        let templates = [&self.query, &self.headers, &self.body].into_iter().flatten().chain([&self.url.template]);
        templates.flat_map(secrets_in).collect()
    }

    fn draft(&self, scope: &Scope, secrets: Message) -> Result<Draft> {
        let (method, scope) = (self.method.text(scope)?, scope.with("secrets", secrets));
        let fields =
            |fields: &Option<Expr>| fields.as_ref().map_or(Ok(Message::new()), |fields| fields.message(&scope));
        Ok(Draft {
            method,
            url: self.url.fill(&scope)?,
            query: fields(&self.query)?,
            headers: fields(&self.headers)?,
            body: self.body.as_ref().map_or(Ok(Value::Null), |body| body.value(&scope))?,
        })
    }

    fn request(&self, scope: &Scope, secrets: &Secrets, key: &str) -> Result<Request> {
        let named = self.secret_names().into_iter().map(|name| secrets.get(&name).map(|value| (name, value)));
        let named: Message = named.collect::<Result<_>>()?;
        // The template's own error could quote a part of a secret, which no redaction would find.
        let unfit = |_| Error::new(Code::Template, "a template that reads a secret cannot use its value");
        let draft = self.draft(scope, named.clone()).map_err(unfit)?;
        // A request's secret is a stranger's text, and must not pass for a host that the flow's author has written.
        let is_set_here = |name: &str| !secrets.per_request_names().iter().any(|other| other == name);
        let is_secret = |value: &str| named.iter().any(|(name, it)| it.as_str() == Some(value) && is_set_here(name));
        draft.build(key, is_secret).map_err(|why| Error::new(Code::InvalidInput, why))
    }

    async fn send(&self, mut exchange: Exchange<'_>, request: Request, time_limit: Duration) -> Result<Message> {
        let (code, why) = match tokio::time::timeout(time_limit, exchange.send(request)).await {
            Ok(Ok((status, body))) if status.is_success() || !self.require_success => {
                return Ok(Message::new().with("status", u32::from(status.as_u16())).with("body", body));
            }
            Ok(Ok((status, body))) => {
                (Code::Tool, format!("the status is {status}: {}", excerpt(&body.to_string(), 500)))
            }
            Ok(Err(why)) => (Code::Tool, why),
            Err(_) => (Code::Timeout, format!("no whole reply within {time_limit:?}, which is its `time_limit`")),
        };
        Err(match self.once && exchange.in_doubt {
            true => {
                Error::new(Code::OutcomeUnknown, format_args!("{why}. It may run only once, and may have happened"))
            }
            false => Error::new(code, why),
        })
    }
}

fn secrets_in(template: &Expr) -> Vec<String> {
    let name = |path: &String| Some(path.strip_prefix("secrets.")?.split('.').next()?.to_owned());
    template.paths().iter().filter_map(name).collect()
}

impl Flow for Http {
    type Input = Message;
    type Output = Message;

    async fn run(&self, cx: &mut Context, message: Message) -> Result<Message> {
        let (scope, access, secrets) = (Scope::new(cx, message), cx.service::<HttpAccess>()?, cx.service::<Secrets>()?);
        let (time_limit, max_reply) = (self.time_limit.duration(&scope)?, self.max_reply.size(&scope)?);
        // Only the effect sees the secrets, so a replay needs none, and a new key changes no step.
        let draft = self.draft(&scope, self.secret_names().into_iter().map(|name| (name, HIDDEN)).collect())?;
        let (shown, body_has_secret) = (draft.shown(), self.body.iter().any(|body| !secrets_in(body).is_empty()));
        let needed =
            Vec::from_iter(self.secret_names().into_iter().filter(|it| secrets.per_request_names().contains(it)));
        let effect = Effect::new("http").input(&shown).needing(&needed);
        let send = async |work: Work| {
            let secrets = secrets.of(&work)?;
            let exchange = Exchange { access: &access, secrets: &secrets, max_reply, body_has_secret, in_doubt: false };
            let sent = async { self.send(exchange, self.request(&scope, &secrets, &work.key())?, time_limit).await };
            sent.await.map_err(|error| {
                let request = excerpt(&format!("{} {}", draft.method, draft.url.shown()), 300);
                Error::new(error.code(), secrets.redact(error.message())).context(request)
            })
        };
        cx.effect(if self.once { effect.once() } else { effect }, send).await
    }

    fn outline(&self) -> Outline {
        Outline::stateless("http")
    }
}
