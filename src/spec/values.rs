//! Reading a key as a plain value, a template, a bound or a set of types.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::Value as Json;

use super::{Content, Element, Shape, Spec};
use crate::{
    Condition, Expr, FieldType, Result, Types, Value,
    data::{
        COUNT, DURATION, SIZE, as_count, as_duration, as_size,
        time::{TIME, as_time},
    },
};

impl Spec<'_, '_> {
    /// The key's value as it is written, in which nothing is a template.
    pub fn value<T: DeserializeOwned>(&mut self, key: &'static str) -> Option<T> {
        let value = Value::from(self.take(key, Shape::Any)?.json());
        value.to().map_err(|misfit| self.mistake(key, format!("`{key}`: {}", misfit.message()))).ok()
    }

    /// The key's value, in which every string is a template.
    pub fn template(&mut self, key: &'static str) -> Option<Expr> {
        let node = self.take(key, Shape::Any)?;
        Some(self.templates_in(&node))
    }

    /// A [template](Self::template) that must give an object.
    pub fn fields(&mut self, key: &'static str) -> Option<Expr> {
        let fields = self.template(key)?;
        if fields.as_literal().is_some() || matches!(self.entry(key)?.value.content, Content::List(_)) {
            self.mistake(key, format!("`{key}` must be a map of fields, or one `{{{{ expression }}}}` that gives one"));
        }
        Some(fields)
    }

    /// A Jinja expression. Braces around it are allowed, and a list or a number stands for itself.
    pub fn expression(&mut self, key: &'static str) -> Option<Expr> {
        let node = self.take(key, Shape::Any)?;
        let Some(source) = node.as_str().map(str::trim) else { return Some(self.templates_in(&node)) };
        let bare = source.strip_prefix("{{").and_then(|rest| rest.strip_suffix("}}"));
        Some(self.compiled(&node, Expr::expression(bare.unwrap_or(source))))
    }

    /// An [expression](Self::expression) that is tested for truth.
    pub fn condition(&mut self, key: &'static str) -> Option<Condition> {
        if self.entry(key).is_some_and(|entry| !matches!(entry.value.content, Content::Scalar(_))) {
            self.mistake(key, format!("`{key}` must be an expression, such as `score > 3`"));
        }
        self.expression(key).map(Condition)
    }

    /// A whole number, or a template that gives one. Evaluate it with [`Expr::count`].
    pub fn count(&mut self, key: &'static str) -> Option<Expr> {
        self.bound(key, COUNT, |value| as_count(value).is_some())
    }

    /// A duration such as `30s`, or a template that gives one. Evaluate it with [`Expr::duration`].
    pub fn duration(&mut self, key: &'static str) -> Option<Expr> {
        self.bound(key, DURATION, |value| as_duration(value).is_some())
    }

    /// A time in RFC 3339, or a template that gives one. Evaluate it with [`Expr::time`].
    pub fn time(&mut self, key: &'static str) -> Option<Expr> {
        self.bound(key, TIME, |value| as_time(value).is_some())
    }

    /// A size such as `256MiB`, or a template that gives one. Evaluate it with [`Expr::size`].
    pub fn size(&mut self, key: &'static str) -> Option<Expr> {
        self.bound(key, SIZE, |value| as_size(value).is_some())
    }

    /// A [template](Self::template) that must give a `T`, which is checked at once where it is all written out. Evaluate it
    /// with [`Expr::typed`].
    pub fn template_of<T: DeserializeOwned>(&mut self, key: &'static str) -> Option<Expr> {
        let template = self.template(key)?;
        let written = self.entry(key)?.value.json().to_string();
        if !written.contains("{{") && !written.contains("{%") {
            self.value::<T>(key);
        }
        Some(template)
    }

    /// A [count](Self::count) that is not zero.
    pub fn positive(&mut self, key: &'static str) -> Option<Expr> {
        self.bound(key, "a whole number, 1 or more", |value| as_count(value).is_some_and(|count| count > 0))
    }

    /// A map from field names to their types.
    pub fn types(&mut self, key: &'static str) -> Option<Types> {
        let fields = self.schemas(key)?;
        let typed = |(name, schema): (Arc<str>, Json)| {
            let field = FieldType::new(schema).unwrap_or_else(|mistake| {
                self.mistake_within(&[key, &name], format!("field `{name}`: {}", mistake.message()));
                FieldType::any()
            });
            (name, field)
        };
        Some(Types::of(fields.into_iter().map(typed).collect()))
    }

    /// A model's name, or a template that gives one.
    pub fn model(&mut self, key: &'static str) -> Option<Expr> {
        let model = self.template(key)?;
        if let Some(name) = model.as_literal()
            && let Err(why) = self.reading.resolver.check_model(name.as_str().unwrap_or_default())
        {
            self.mistake(key, why);
        }
        Some(model)
    }

    /// The name of a remote server that the settings have.
    pub fn remote(&mut self, key: &'static str) -> Option<String> {
        let name: String = self.value(key)?;
        self.reading.resolver.check_remote(&name).unwrap_or_else(|why| self.mistake(key, why));
        Some(name)
    }

    /// The name of an MCP server that the settings have.
    #[cfg(feature = "mcp")]
    pub fn mcp_server(&mut self, key: &'static str) -> Option<String> {
        let name: String = self.value(key)?;
        self.reading.resolver.check_mcp_server(&name).unwrap_or_else(|why| self.mistake(key, why));
        Some(name)
    }

    /// [`types`](Self::types) as they are written, for a kind that has keywords of its own among them.
    pub fn schemas(&mut self, key: &'static str) -> Option<Vec<(Arc<str>, Json)>> {
        let Content::Map(entries) = self.take(key, Shape::Types)?.content else {
            self.mistake(key, format!("`{key}` must give a type for each field's name, as in `{{topic: string}}`"));
            return None;
        };
        Some(entries.into_iter().map(|entry| (entry.key, entry.value.json())).collect())
    }

    /// A [template](Self::template) that gives `FLOW/ID`. As much of it as is written out is checked.
    pub fn address(&mut self, key: &'static str) -> Option<Expr> {
        let (template, node) = (self.template(key)?, self.entry(key)?.value.clone());
        let address = node.as_str().unwrap_or_default();
        let written = address.split('{').next().unwrap_or_default();
        let checked = match written.split_once('/') {
            _ if written == address
                && let Err(malformed) = address.parse::<crate::Address>() =>
            {
                Err(malformed.message().to_owned())
            }
            Some((flow, _)) => self.reading.resolver.check_receiver(flow, &self.reading.files[node.place.file]),
            None => Ok(()),
        };
        checked.unwrap_or_else(|why| self.mistake(key, why));
        Some(template)
    }

    pub(crate) fn amount(&mut self, key: &'static str) -> Option<Expr> {
        self.bound(key, crate::data::AMOUNT, |value| crate::data::as_amount(value).is_some())
    }

    fn bound(&mut self, key: &'static str, wanted: &str, fits: impl Fn(&Value) -> bool) -> Option<Expr> {
        let bound = self.template(key)?;
        let is_scalar = matches!(self.entry(key)?.value.content, Content::Scalar(_));
        if !is_scalar || bound.as_literal().is_some_and(|value| !fits(value)) {
            self.mistake(key, format!("`{key}` must be {wanted}"));
        }
        Some(bound)
    }

    fn templates_in(&mut self, node: &Element) -> Expr {
        match &node.content {
            Content::Scalar(Json::String(source)) => self.compiled(node, Expr::template(source)),
            Content::Scalar(plain) => Expr::literal(plain.clone()),
            Content::List(items) => Expr::list(items.iter().map(|item| self.templates_in(item)).collect()),
            Content::Map(entries) => {
                Expr::object(entries.iter().map(|entry| (entry.key.clone(), self.templates_in(&entry.value))).collect())
            }
        }
    }

    pub(crate) fn compiled(&mut self, node: &Element, compiled: Result<Expr>) -> Expr {
        match compiled {
            Ok(expr) => {
                expr.names().into_iter().for_each(|name| self.reading.names.need(self.sees, name, node.place));
                expr
            }
            Err(mistake) => {
                self.mistake_at(node.place, mistake.message());
                Expr::try_from_fn(move |_| Err(mistake.clone()))
            }
        }
    }
}
