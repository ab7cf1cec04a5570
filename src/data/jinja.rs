//! The Jinja environment, and values' way into it and back without being copied.

use std::{
    collections::HashMap,
    io,
    sync::{Arc, LazyLock},
};

use minijinja::{
    Environment, Error as JinjaError, ErrorKind, State, Template, UndefinedBehavior, Value as Jinja, filters,
    syntax::SyntaxConfig,
    value::{Enumerator, Kwargs, Object, ObjectRepr, StringInput, ValueKind},
};
use serde::Serialize;
use serde_json::{Serializer, ser::PrettyFormatter};

use super::{
    Scope,
    moment::{FlowFacts, UNSHADOWED},
    text::{code_block, matches},
};
use crate::{List, Message, Value};

/// The instructions that one template may run: enough for a long body over 100,000 items.
const FUEL: u64 = 20_000_000;
const MAX_TEXT_BYTES: usize = 256 << 20;
const MAX_NESTING: usize = 128;
const TOO_DEEP: &str = "a value is nested more than 128 deep, or holds itself";
const TOO_MANY: &str = "a value holds more than 4,000,000 others";
/// A short template can name one list many times within another.
const MAX_VALUES: usize = 4_000_000;
const MAX_INDENT: usize = 16;

pub(super) static ENVIRONMENT: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_auto_escape_callback(|_| minijinja::AutoEscape::None);
    environment.set_syntax(SyntaxConfig::builder().keep_trailing_newline(true).build().unwrap_or_default());
    environment.set_fuel(Some(FUEL));
    environment.set_recursion_limit(100);
    // Minijinja's own let an undefined value within a list or an object pass.
    environment.set_formatter(|out, state, value| minijinja::escape_formatter(out, state, defined(value)?));
    environment.set_unknown_method_callback(|state, value, method, arguments| {
        arguments.iter().filter(|_| method == "join").try_for_each(|items| defined(items).map(drop))?;
        minijinja_contrib::pycompat::unknown_method_callback(state, value, method, arguments)
    });
    environment.add_filter(
        "join",
        |state: &mut State, items: &Jinja, joiner: Option<StringInput>, attribute: Option<&str>, more: Kwargs| {
            check_items(state, items, attribute, &more)?;
            filters::join(state, items, joiner, attribute, more)
        },
    );
    environment.add_filter(
        "sum",
        |state: &mut State, items: &Jinja, attribute: Option<&str>, start: Option<Jinja>, more: Kwargs| {
            check_items(state, items, attribute, &more)?;
            filters::sum(state, items.clone(), attribute, start, more)
        },
    );
    environment.add_filter("tojson", to_json);
    environment.add_filter("truncate", |state: &mut State, text: &Jinja, more: Kwargs| {
        minijinja_contrib::filters::truncate(state, from_jinja(text).and(Ok(text))?, more)
    });
    environment.add_filter("most_common", most_common);
    environment.add_filter("fromjson", from_json);
    environment.add_filter("find_all", find_all);
    environment.add_filter("code_block", |text: &str, more: Kwargs| {
        let block = code_block(text, more.get::<Option<bool>>("sure")?.unwrap_or_default());
        more.assert_all_used().map(|()| block)
    });
    super::debates::install(&mut environment);
    super::moment::install(&mut environment);
    super::guards::install(&mut environment);
    environment
});

pub(super) fn render(template: &Template<'_, '_>, context: Jinja) -> Result<Value, JinjaError> {
    let mut text = Bounded(Vec::new());
    match template.render_captured_to(context, &mut text) {
        Ok(_) => Ok(String::from_utf8_lossy(&text.0).as_ref().into()),
        Err(cause) if cause.kind() == ErrorKind::WriteFailure => {
            Err(JinjaError::new(ErrorKind::InvalidOperation, format!("the text is longer than {MAX_TEXT_BYTES} bytes")))
        }
        Err(cause) => Err(cause),
    }
}

struct Bounded(Vec<u8>);

impl io::Write for Bounded {
    fn write(&mut self, more: &[u8]) -> io::Result<usize> {
        if self.0.len() + more.len() > MAX_TEXT_BYTES {
            Err(io::ErrorKind::FileTooLarge.into())
        } else {
            self.0.write(more)
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn defined(value: &Jinja) -> Result<&Jinja, JinjaError> {
    let may_hold_others = matches!(value.kind(), ValueKind::Seq | ValueKind::Iterable | ValueKind::Map);
    match may_hold_others.then(|| from_jinja(value)) {
        Some(Err(undefined)) if undefined.kind() == ErrorKind::UndefinedError => Err(undefined),
        Some(Err(endless)) if matches!(endless.detail(), Some(TOO_DEEP | TOO_MANY)) => Err(endless),
        _ => Ok(value),
    }
}

/// Refuses items that are undefined, or that lack the attribute which a filter is to read.
fn check_items(state: &mut State, items: &Jinja, attribute: Option<&str>, more: &Kwargs) -> Result<(), JinjaError> {
    let Some(attribute) = attribute.or(more.peek("attribute")?) else { return defined(items).map(drop) };
    let chosen = Kwargs::from_iter([("attribute", Jinja::from(attribute))]);
    defined(&state.apply_filter("map", &[items.clone(), chosen.into()])?).map(drop)
}

/// Without the escapes for HTML that Jinja's has, which would garble a prompt.
fn to_json(value: &Jinja, indent: Option<usize>, more: Kwargs) -> Result<String, JinjaError> {
    let (value, indent) = (from_jinja(value)?, indent.or(more.get("indent")?));
    more.assert_all_used()?;
    let Some(indent) = indent else { return Ok(value.to_string()) };
    let (mut json, indent) = (Vec::new(), " ".repeat(indent.min(MAX_INDENT)));
    let mut writer = Serializer::with_formatter(&mut json, PrettyFormatter::with_indent(indent.as_bytes()));
    value.serialize(&mut writer).map_err(|cause| JinjaError::new(ErrorKind::InvalidOperation, cause.to_string()))?;
    Ok(String::from_utf8_lossy(&json).into_owned())
}

/// The value that a JSON text, such as a program's output, stands for.
fn from_json(text: &str) -> Result<Jinja, JinjaError> {
    let unfit = |cause| JinjaError::new(ErrorKind::InvalidOperation, format!("the text is no JSON: {cause}"));
    serde_json::from_str(text).map(|value| to_jinja(&value)).map_err(unfit)
}

fn find_all(text: &str, pattern: &str) -> Result<Jinja, JinjaError> {
    let unfit = |cause| JinjaError::new(ErrorKind::InvalidOperation, format!("`find_all` has a bad pattern: {cause}"));
    matches(text, pattern).map(|found| to_jinja(&found)).map_err(unfit)
}

/// The item that occurs most often. A tie goes to the first, `none` is no vote, and no votes give `none`.
fn most_common(items: &Jinja) -> Result<Jinja, JinjaError> {
    if items.is_undefined() {
        return Err(ErrorKind::UndefinedError.into());
    }
    #[allow(clippy::mutable_key_type, reason = "no value changes while it is counted")]
    let mut votes = HashMap::new();
    for (place, item) in items.try_iter()?.enumerate().filter(|(_, item)| !item.is_none()) {
        votes.entry(item).or_insert((0, std::cmp::Reverse(place))).0 += 1;
    }
    Ok(votes.into_iter().max_by_key(|(_, rank)| *rank).map_or_else(|| ().into(), |(item, _)| item))
}

pub(super) fn to_jinja(value: &Value) -> Jinja {
    match value {
        Value::Null => ().into(),
        Value::Bool(truth) => (*truth).into(),
        Value::Number(number) => number
            .as_i128()
            .map_or_else(|| number.as_f64().into(), |whole| i64::try_from(whole).map_or(whole.into(), Jinja::from)),
        Value::String(text) => text.into(),
        Value::Array(items) => Jinja::from_object(Items(items.clone())),
        Value::Object(fields) => Jinja::from_object(Fields(fields.clone())),
    }
}

/// Bounds a walk through a value that a template has built.
#[derive(Default)]
pub(super) struct Walk {
    pub values: usize,
    pub text_bytes: usize,
}

impl Walk {
    pub fn visit(&mut self, depth: usize) -> Result<(), JinjaError> {
        self.values += 1;
        let excess = (depth > MAX_NESTING).then_some(TOO_DEEP).or((self.values > MAX_VALUES).then_some(TOO_MANY));
        excess.map_or(Ok(()), |excess| Err(JinjaError::new(ErrorKind::InvalidOperation, excess)))
    }
}

pub(super) fn is_from_message(value: &Jinja) -> bool {
    value.downcast_object_ref::<Items>().is_some() || value.downcast_object_ref::<Fields>().is_some()
}

pub(super) fn from_jinja(value: &Jinja) -> Result<Value, JinjaError> {
    convert(value, 0, &mut Walk::default())
}

fn convert(value: &Jinja, depth: usize, walk: &mut Walk) -> Result<Value, JinjaError> {
    walk.visit(depth)?;
    let unfit = |why: String| JinjaError::new(ErrorKind::InvalidOperation, why);
    if let Some(Items(items)) = value.downcast_object_ref() {
        return Ok(items.clone().into());
    }
    if let Some(Fields(fields)) = value.downcast_object_ref() {
        return Ok(fields.clone().into());
    }
    Ok(match value.kind() {
        ValueKind::Undefined => return Err(ErrorKind::UndefinedError.into()),
        ValueKind::None => Value::Null,
        ValueKind::Bool => value.is_true().into(),
        ValueKind::Number => {
            let number = match value.is_integer() {
                true => i128::try_from(value.clone()).ok().and_then(serde_json::Number::from_i128),
                false => serde_json::Number::from_f64(f64::try_from(value.clone())?),
            };
            Value::Number(number.ok_or_else(|| unfit(format!("{value} is no number that JSON can hold")))?)
        }
        ValueKind::String => value.to_str().into(),
        ValueKind::Seq | ValueKind::Iterable => Value::Array(
            value.try_iter()?.checked().map(|item| convert(&item?, depth + 1, walk)).collect::<Result<_, _>>()?,
        ),
        ValueKind::Map => {
            let field = |name: Jinja| Ok((name.to_string(), convert(&value.get_item(&name)?, depth + 1, walk)?));
            Value::Object(value.try_iter()?.map(field).collect::<Result<_, JinjaError>>()?)
        }
        _ => return Err(unfit(format!("{value} is no JSON value"))),
    })
}

#[derive(Debug)]
struct Items(List);

impl Object for Items {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Seq
    }

    fn get_value(self: &Arc<Self>, index: &Jinja) -> Option<Jinja> {
        self.0.get(index.as_usize()?).map(to_jinja)
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Seq(self.0.len())
    }
}

#[derive(Debug)]
struct Fields(Message);

impl Object for Fields {
    fn get_value(self: &Arc<Self>, name: &Jinja) -> Option<Jinja> {
        self.get_value_by_str(name.as_str()?)
    }

    fn get_value_by_str(self: &Arc<Self>, name: &str) -> Option<Jinja> {
        self.0.get(name).map(to_jinja)
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Values(self.0.iter().map(|(name, _)| name.into()).collect())
    }
}

impl Object for Scope {
    fn get_value(self: &Arc<Self>, name: &Jinja) -> Option<Jinja> {
        self.get_value_by_str(name.as_str()?)
    }

    fn get_value_by_str(self: &Arc<Self>, name: &str) -> Option<Jinja> {
        // `flow` goes first, so that no message can pose as another sender.
        match name {
            "flow" | UNSHADOWED => Some(Jinja::from_object(FlowFacts(self.clone()))),
            _ => self.fields().get(name).map(to_jinja),
        }
    }
}
