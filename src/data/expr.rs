//! Values that are built from a message's fields, by a template or by a closure.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use flowact_actors::heavy::weigh;
use minijinja::{Environment, ErrorKind, Expression, Value as Jinja};

use super::{
    alternatives, excerpt,
    guards::guarded,
    jinja::{ENVIRONMENT, from_jinja, render, to_jinja},
    source::{check_chains, check_filters},
    time::{TIME, as_time, exactly},
};
use crate::{Address, Code, Context, Error, Message, Moment, Result, Timestamp, Value};

/// What a template sees: some fields, and `flow`.
#[derive(Clone, Debug)]
pub struct Scope {
    fields: Message,
    pub(super) address: Address,
    pub(super) sender: Option<Arc<str>>,
    pub(super) user: Option<Arc<crate::User>>,
    pub(super) moment: Moment,
}

impl Scope {
    /// These fields, within the run that `cx` belongs to.
    pub fn new(cx: &Context, fields: Message) -> Self {
        Self {
            fields,
            address: cx.address().clone(),
            sender: cx.sender().map(Into::into),
            user: cx.shared_user(),
            moment: cx.moment(),
        }
    }

    pub(crate) fn outside(address: Address, moment: Moment, fields: Message) -> Self {
        Self { fields, address, sender: None, user: None, moment }
    }

    /// A copy with one more field.
    pub fn with(&self, name: impl Into<Arc<str>>, value: impl Into<Value>) -> Self {
        Self { fields: self.fields.clone().with(name, value), ..self.clone() }
    }

    /// The fields.
    pub fn fields(&self) -> &Message {
        &self.fields
    }

    pub(crate) fn fields_mut(&mut self) -> &mut Message {
        &mut self.fields
    }
}

/// Builds a value from a [`Scope`].
///
/// Make one from a Jinja template, from JSON whose strings are templates, from a number, or from a closure over the
/// fields. A template that is exactly one `{{ expression }}` keeps that expression's type. A template with a syntax error
/// fails when it is used; [`Expr::template`] reports the error at once.
///
/// ```
/// # use flowact::{Expr, Message, json};
/// let text = Expr::from("Write on {{ topic }}");
/// let message = Expr::from(json!({"draft": "{{ reply.text }}"}));
/// let length = Expr::from(|fields: &Message| fields["draft"].as_str().map_or(0, str::len));
/// ```
///
/// # Errors
///
/// Each method that evaluates it fails as `template` if a name is undefined, a filter refuses its input, a limit is
/// passed, or the value is not of the kind that is asked for.
#[derive(Clone)]
pub struct Expr(Arc<Repr>);

enum Repr {
    Literal(Value),
    /// An expression that is only a field's name, which needs no interpreter.
    Field(Arc<str>),
    Expression(String, Expression<'static, 'static>),
    Text(String, Box<Environment<'static>>),
    List(Vec<Expr>),
    Object(Vec<(Arc<str>, Expr)>),
    Closure(Box<Build>),
}

type Build = dyn Fn(&Message) -> Result<Value> + Send + Sync;

const TEMPLATE_NAME: &str = "template";

impl Expr {
    /// A value that is taken as it is, even if it looks like a template.
    pub fn literal(value: impl Into<Value>) -> Self {
        Self(Arc::new(Repr::Literal(value.into())))
    }

    /// A Jinja template. Fails as `template` for a mistake in its syntax.
    pub fn template(source: &str) -> Result<Self> {
        if !["{{", "{%", "{#"].iter().any(|opener| source.contains(opener)) {
            return Ok(Self::literal(source));
        }
        check_chains(source)?;
        let mut environment = ENVIRONMENT.clone();
        environment.add_template_owned(TEMPLATE_NAME, source.to_owned()).map_err(syntax_error)?;
        check_filters(source)?;
        let guarded = guarded(source);
        if guarded != source {
            environment.add_template_owned(TEMPLATE_NAME, guarded.into_owned()).map_err(syntax_error)?;
        }
        let inner = source.strip_prefix("{{").and_then(|rest| rest.strip_suffix("}}"));
        let inner = inner.map(|inner| inner.strip_prefix(['-', '+']).unwrap_or(inner).trim_end_matches(['-', '+']));
        let single = inner.and_then(|inner| Self::expression(inner).ok());
        Ok(single.unwrap_or_else(|| Self(Arc::new(Repr::Text(source.to_owned(), Box::new(environment))))))
    }

    /// A Jinja expression without braces, such as `range(5)`. Fails as `template` for a mistake in its syntax.
    pub fn expression(source: &str) -> Result<Self> {
        let source = source.trim();
        let tag = format!("{{{{ {source} }}}}");
        check_chains(&tag)?;
        let compiled = ENVIRONMENT.compile_expression_owned(source.to_owned()).map_err(syntax_error)?;
        check_filters(&tag)?;
        let is_field = compiled.undeclared_variables(false).contains(source) && source != "flow";
        Ok(Self(Arc::new(if is_field {
            Repr::Field(source.into())
        } else {
            Repr::Expression(source.into(), compiled)
        })))
    }

    /// A closure that can fail.
    pub fn try_from_fn(build: impl Fn(&Message) -> Result<Value> + Send + Sync + 'static) -> Self {
        Self(Arc::new(Repr::Closure(Box::new(build))))
    }

    pub(crate) fn list(items: Vec<Self>) -> Self {
        Self(Arc::new(Repr::List(items)))
    }

    pub(crate) fn object(fields: Vec<(Arc<str>, Self)>) -> Self {
        Self(Arc::new(Repr::Object(fields)))
    }

    /// The same text template, but with each value that it prints passed through `escape`. `None` for anything else.
    pub(crate) fn escaping(&self, escape: fn(&str) -> String) -> Option<Self> {
        let Repr::Text(source, environment) = &*self.0 else { return None };
        let mut environment = environment.clone();
        environment.set_formatter(move |out, _, value| {
            if value.is_none() {
                return Err(minijinja::Error::new(ErrorKind::InvalidOperation, "a value is null"));
            }
            Ok(out.write_str(&escape(&value.to_string()))?)
        });
        Some(Self(Arc::new(Repr::Text(source.clone(), environment))))
    }

    fn or_failing(made: Result<Self>) -> Self {
        made.unwrap_or_else(|error| Self::try_from_fn(move |_| Err(error.clone())))
    }

    /// The value.
    pub fn value(&self, scope: &Scope) -> Result<Value> {
        let context = || Jinja::from_object(scope.clone());
        let evaluated = match &*self.0 {
            Repr::Literal(value) => Ok(value.clone()),
            Repr::Field(name) => scope.fields.get(name).cloned().ok_or_else(|| ErrorKind::UndefinedError.into()),
            Repr::Expression(_, expression) => {
                weigh(&scope.address, || expression.eval(context()).and_then(|value| from_jinja(&value)))
            }
            Repr::Text(_, environment) => environment
                .get_template(TEMPLATE_NAME)
                .and_then(|template| weigh(&scope.address, || render(&template, context()))),
            Repr::List(items) => {
                return items.iter().map(|item| item.value(scope)).collect::<Result<_>>().map(Value::Array);
            }
            Repr::Object(fields) => {
                let fields = fields.iter().map(|(name, field)| Ok((name.clone(), field.value(scope)?)));
                return fields.collect::<Result<_>>().map(Value::Object);
            }
            Repr::Closure(build) => return build(&scope.fields),
        };
        evaluated.map_err(|cause| self.failure(&cause, scope))
    }

    /// The value as text.
    pub fn text(&self, scope: &Scope) -> Result<Arc<str>> {
        Ok(match self.value(scope)? {
            Value::String(text) => text,
            other => to_jinja(&other).to_string().into(),
        })
    }

    /// The value, which must be an object.
    pub fn message(&self, scope: &Scope) -> Result<Message> {
        self.convert(scope, "an object", |value| value.as_object().cloned())
    }

    /// The value, which must be an array.
    pub fn items(&self, scope: &Scope) -> Result<crate::List> {
        self.convert(scope, "an array", |value| value.as_array().cloned())
    }

    /// The value, which must be a whole number that is not negative.
    pub fn count(&self, scope: &Scope) -> Result<usize> {
        self.convert(scope, COUNT, as_count)
    }

    /// The value, which must be a duration such as `500ms` or `2h`.
    pub fn duration(&self, scope: &Scope) -> Result<Duration> {
        self.convert(scope, DURATION, as_duration)
    }

    /// The value, which must be a time in RFC 3339, such as `2027-01-31T09:00:00Z`.
    pub fn time(&self, scope: &Scope) -> Result<Timestamp> {
        self.convert(scope, TIME, as_time)
    }

    /// The value, which must be a size such as `256MiB`, in bytes.
    pub(crate) fn amount(&self, scope: &Scope) -> Result<f64> {
        let value = self.value(scope)?;
        as_amount(&value)
            .ok_or_else(|| Error::new(Code::Template, format_args!("expected {AMOUNT}, and found {value}")))
    }

    /// A number of bytes, from a size such as `256MiB`. Fails as `template` on any other value.
    pub fn size(&self, scope: &Scope) -> Result<u64> {
        self.convert(scope, SIZE, as_size)
    }

    /// The value as a `T`. Fails as `template`, naming `key`, if it is none.
    pub fn typed<T: serde::de::DeserializeOwned>(&self, scope: &Scope, key: &str) -> Result<T> {
        let misfit = |misfit: Error| Error::new(Code::Template, format_args!("`{key}`: {}", misfit.message()));
        self.value(scope)?.to().map_err(misfit)
    }

    fn convert<T>(&self, scope: &Scope, wanted: &str, convert: impl FnOnce(&Value) -> Option<T>) -> Result<T> {
        let value = self.value(scope)?;
        convert(&value).ok_or_else(|| {
            let (source, value) = (excerpt(&self.to_string(), 120), excerpt(&value.to_string(), 120));
            Error::new(Code::Template, format_args!("`{source}` must give {wanted}, and gave {value}"))
        })
    }

    fn failure(&self, cause: &minijinja::Error, scope: &Scope) -> Error {
        let missing = self.names().into_iter().find(|name| scope.fields.get(name).is_none());
        let why = match (cause.kind(), missing) {
            (ErrorKind::UndefinedError, Some(name)) => {
                let known = scope.fields.iter().map(|(name, _)| &**name);
                format!("`{name}` is not defined{}", alternatives(&name, "fields", known))
            }
            (ErrorKind::UndefinedError, None) => {
                let objects = self.names().into_iter().filter_map(|name| {
                    let fields: Vec<_> =
                        scope.fields[&*name].as_object()?.iter().take(20).map(|(field, _)| &**field).collect();
                    Some(format!(
                        "; `{name}` has {}",
                        if fields.is_empty() { "no fields".into() } else { fields.join(", ") }
                    ))
                });
                format!("it reads an attribute or item that is not there{}", objects.collect::<String>())
            }
            _ => describe(cause),
        };
        Error::new(Code::Template, format_args!("in `{}`: {why}", excerpt(&self.to_string(), 120)))
    }

    /// The fields that a template needs. One that it tests for, or gives a default, is not among them.
    pub(crate) fn names(&self) -> BTreeSet<String> {
        let (source, names) = match &*self.0 {
            Repr::Field(name) => return [name.to_string()].into(),
            Repr::Expression(source, expression) => (source, expression.undeclared_variables(false)),
            Repr::Text(source, environment) => {
                let template = environment.get_template(TEMPLATE_NAME);
                (source, template.map(|template| template.undeclared_variables(false)).unwrap_or_default())
            }
            _ => return BTreeSet::new(),
        };
        let compact: String = source.split_whitespace().collect();
        let guards = ["|default", "|d(", "isdefined", "isnotdefined", "isundefined"];
        let optional = |name: &str| guards.iter().any(|guard| compact.contains(&format!("{name}{guard}")));
        let built_in = |name: &str| name == "flow" || ENVIRONMENT.globals().any(|(global, _)| global == name);
        names.into_iter().filter(|name| !built_in(name) && !optional(name)).collect()
    }

    /// All that its templates read, as paths such as `order.id`.
    pub(crate) fn paths(&self) -> BTreeSet<String> {
        match &*self.0 {
            Repr::Field(name) => [name.to_string()].into(),
            Repr::Expression(_, expression) => expression.undeclared_variables(true).into_iter().collect(),
            Repr::Text(_, environment) => {
                let template = environment.get_template(TEMPLATE_NAME);
                template.iter().flat_map(|template| template.undeclared_variables(true)).collect()
            }
            Repr::List(items) => items.iter().flat_map(Self::paths).collect(),
            Repr::Object(fields) => fields.iter().flat_map(|(_, field)| field.paths()).collect(),
            Repr::Literal(_) | Repr::Closure(_) => BTreeSet::new(),
        }
    }

    /// The fields that it builds, if they are written out.
    pub(crate) fn as_fields(&self) -> Option<&[(Arc<str>, Self)]> {
        if let Repr::Object(fields) = &*self.0 { Some(fields) } else { None }
    }

    /// The value, if it does not depend on any field.
    pub(crate) fn as_literal(&self) -> Option<&Value> {
        if let Repr::Literal(value) = &*self.0 { Some(value) } else { None }
    }

    /// The names of the fields, if it is a map that is written out.
    pub fn keys(&self) -> Option<Vec<&str>> {
        if let Repr::Object(fields) = &*self.0 { Some(fields.iter().map(|(name, _)| &**name).collect()) } else { None }
    }
}

pub(crate) const COUNT: &str = "a whole number, 0 or more";
pub(crate) const DURATION: &str = "a duration with its unit, such as 500ms, 30s or 2h";
pub(crate) const SIZE: &str = "a size, such as 64KiB or 256MiB, or a number of bytes";

pub(crate) fn as_size(value: &Value) -> Option<u64> {
    let Some(text) = value.as_str() else { return as_count(value).map(|bytes| bytes as u64) };
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let unit = match unit.trim().to_lowercase().as_str() {
        "" | "b" => 1,
        "kb" => 1_000,
        "mb" => 1_000_000,
        "gb" => 1_000_000_000,
        "kib" => 1 << 10,
        "mib" => 1 << 20,
        "gib" => 1 << 30,
        _ => return None,
    };
    let number = number.trim().parse().ok().filter(|number: &f64| *number >= 0.0)?;
    Some((number * f64::from(unit)) as u64)
}

pub(crate) const AMOUNT: &str = "an amount of money, such as 0.25";

pub(crate) fn as_amount(value: &Value) -> Option<f64> {
    value.to().ok().filter(|amount| *amount >= 0.0)
}

pub(crate) fn as_count(value: &Value) -> Option<usize> {
    let whole =
        value.as_i64().or_else(|| value.as_f64().filter(|number| number.fract() == 0.0).map(|number| number as i64));
    usize::try_from(whole?).ok()
}

pub(crate) fn as_duration(value: &Value) -> Option<Duration> {
    humantime::parse_duration(value.as_str()?).ok()
}

fn describe(cause: &minijinja::Error) -> String {
    cause.detail().map_or_else(|| cause.kind().to_string(), |detail| format!("{}: {detail}", cause.kind()))
}

fn syntax_error(cause: minijinja::Error) -> Error {
    let line = cause.line().filter(|line| *line > 1).map(|line| format!(" (in its line {line})")).unwrap_or_default();
    Error::new(Code::Template, format_args!("the template has a {}{line}", describe(&cause)))
}

/// The source, as far as there is one.
impl std::fmt::Display for Expr {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &*self.0 {
            Repr::Literal(Value::String(text)) | Repr::Field(text) => f.write_str(text),
            Repr::Literal(value) => value.fmt(f),
            Repr::Expression(source, _) | Repr::Text(source, _) => f.write_str(source),
            Repr::List(_) => f.write_str("[…]"),
            Repr::Object(_) => f.write_str("{…}"),
            Repr::Closure(_) => f.write_str("…"),
        }
    }
}

impl From<&str> for Expr {
    fn from(template: &str) -> Self {
        Self::or_failing(Self::template(template))
    }
}

impl From<serde_json::Value> for Expr {
    fn from(json: serde_json::Value) -> Self {
        use serde_json::Value as Json;
        match json {
            Json::String(template) => template.as_str().into(),
            Json::Array(items) => Self::list(items.into_iter().map(Self::from).collect()),
            Json::Object(fields) => {
                Self::object(fields.into_iter().map(|(name, field)| (name.into(), field.into())).collect())
            }
            plain => Self::literal(plain),
        }
    }
}

impl From<usize> for Expr {
    fn from(count: usize) -> Self {
        Self::literal(count)
    }
}

impl From<Duration> for Expr {
    fn from(duration: Duration) -> Self {
        Self::literal(humantime::format_duration(duration).to_string())
    }
}

impl From<Timestamp> for Expr {
    fn from(time: Timestamp) -> Self {
        Self::literal(exactly(time))
    }
}

impl<F: Fn(&Message) -> T + Send + Sync + 'static, T: Into<Value>> From<F> for Expr {
    fn from(build: F) -> Self {
        Self::try_from_fn(move |fields| Ok(build(fields).into()))
    }
}

/// A test of the fields: a Jinja expression without braces, such as `score > 3`, or a closure.
#[derive(Clone)]
pub struct Condition(pub(crate) Expr);

impl Condition {
    /// Whether it holds. As in Jinja, `false`, `none`, zero and what is empty do not. Fails as an [`Expr`] does.
    pub fn holds(&self, scope: &Scope) -> Result<bool> {
        let value = self.0.value(scope)?;
        Ok(value.as_bool().unwrap_or_else(|| to_jinja(&value).is_true()))
    }
}

impl std::fmt::Display for Condition {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

impl From<&str> for Condition {
    fn from(expression: &str) -> Self {
        Self(Expr::or_failing(Expr::expression(expression)))
    }
}

impl<F: Fn(&Message) -> bool + Send + Sync + 'static> From<F> for Condition {
    fn from(test: F) -> Self {
        Self(test.into())
    }
}
