//! Typed fields: of a message, a state, a model's reply or a person's answer.

use std::sync::Arc;

use serde_json::{Map, Value as Json, json};

use super::{alternatives, excerpt};
use crate::{Code, Error, Message, Result, Value};

const TYPE_NAMES: [&str; 8] = ["string", "integer", "number", "boolean", "array", "object", "null", "any"];

/// JSON Schema keywords that describe a field and constrain nothing.
const ANNOTATIONS: [&str; 9] =
    ["default", "description", "title", "examples", "deprecated", "readOnly", "writeOnly", "$comment", "$schema"];

/// A schema ignores a keyword that it does not know, so a misspelt one would silently check nothing.
const CONSTRAINTS: &str = "type enum const format pattern minLength maxLength minimum maximum exclusiveMinimum \
    exclusiveMaximum multipleOf items prefixItems contains minContains maxContains minItems maxItems uniqueItems \
    unevaluatedItems properties patternProperties additionalProperties unevaluatedProperties propertyNames required \
    dependentRequired dependentSchemas minProperties maxProperties allOf anyOf oneOf not if then else $ref $defs $id \
    $anchor definitions contentMediaType contentEncoding contentSchema";

/// One field's type.
#[derive(Clone)]
pub struct FieldType {
    schema: Arc<Json>,
    /// The name of the type, if the schema gives exactly one.
    name: Option<&'static str>,
    /// `None` where the name says all, which spares converting the value.
    validator: Option<Arc<jsonschema::Validator>>,
    default: Option<Value>,
}

impl FieldType {
    /// From a JSON Schema, or just a type's name. With a `default` the field is optional, and with a `default` of
    /// `null` it may be `null`. Fails as `invalid_flow` if the schema is invalid.
    pub fn new(schema: Json) -> Result<Self> {
        let mistake = |what: String| Error::new(Code::InvalidFlow, what);
        let mut schema = match schema {
            Json::Object(schema) => schema,
            Json::String(_) => Map::from_iter([("type".to_owned(), schema)]),
            other => return Err(mistake(format!("a type is a name such as `string`, or a JSON Schema, not {other}"))),
        };
        let keywords = || CONSTRAINTS.split(' ').chain(ANNOTATIONS);
        if let Some(odd) = schema.keys().find(|key| !key.starts_with("x-") && keywords().all(|known| known != *key)) {
            let advice = match super::suggestion(odd, keywords()) {
                none if none.is_empty() => {
                    "; write a type for each field's name, and a nested object as `{type: object, properties: …}`"
                        .to_owned()
                }
                nearest => nearest,
            };
            return Err(mistake(format!("`{odd}` is no JSON Schema keyword{advice}")));
        }
        let name = schema.get("type").and_then(Json::as_str).map(|name| {
            let unknown = || mistake(format!("unknown type `{name}`{}", alternatives(name, "types", TYPE_NAMES)));
            TYPE_NAMES.into_iter().find(|known| *known == name).ok_or_else(unknown)
        });
        let mut name = name.transpose()?;
        if name.take_if(|name| *name == "any").is_some() {
            schema.shift_remove("type");
        }
        let is_plain =
            schema.keys().all(|key| ANNOTATIONS.contains(&key.as_str()) || (key == "type" && name.is_some()));
        let (default, schema) = (schema.get("default").cloned().map(Value::from), Json::Object(schema));
        let validator = (!is_plain).then(|| jsonschema::validator_for(&schema).map(Arc::new)).transpose();
        let validator = validator.map_err(|cause| mistake(format!("this is no valid JSON Schema: {cause}")))?;
        let field = Self { schema: Arc::new(schema), name, validator, default };
        match field.default.as_ref().and_then(|default| field.misfit(default)) {
            Some(why) => Err(mistake(format!("the default {why}"))),
            None => Ok(field),
        }
    }

    pub(crate) fn any() -> Self {
        Self { schema: Arc::new(json!({})), name: None, validator: None, default: None }
    }

    pub(crate) fn default(&self) -> Option<&Value> {
        self.default.as_ref()
    }

    pub(crate) fn name(&self) -> Option<&str> {
        self.name
    }

    /// JSON Schema counts `4.0` as an integer, and a template would not.
    fn normal(&self, value: &Value) -> Value {
        let is_float = self.name == Some("integer") && value.type_name() == "number";
        let exact = value.as_f64().filter(|number| is_float && number.abs() < 2f64.powi(53));
        exact.map_or_else(|| value.clone(), |number| Value::from(number as i64))
    }

    /// Whether an array fits if its parts do.
    pub(crate) fn checks_items_alone(&self) -> bool {
        let mut keywords = self.schema.as_object().into_iter().flat_map(Map::keys).map(String::as_str);
        keywords.all(|keyword| ["type", "items"].contains(&keyword) || ANNOTATIONS.contains(&keyword))
    }

    /// What is wrong with the value, as the end of a sentence about the field.
    pub(crate) fn misfit(&self, value: &Value) -> Option<String> {
        if *value == Value::Null && self.default == Some(Value::Null) {
            return None;
        }
        let fits = match (self.name, value.type_name()) {
            (None, _) | (Some("number"), "integer") => true,
            (Some("integer"), "number") => value.as_f64().is_some_and(|number| number.fract() == 0.0),
            (Some(wanted), found) => wanted == found,
        };
        if !fits {
            let (wanted, found) = (self.name.unwrap_or_default(), excerpt(&value.to_string(), 80));
            return Some(format!("must be of type {wanted}, and is {found}"));
        }
        let (validator, json) = (self.validator.as_ref()?, Json::from(value));
        let cause = validator.validate(&json).err()?;
        let place = Some(cause.instance_path().to_string()).filter(|place| !place.is_empty());
        let why = if value.bytes() > 200 { cause.masked().to_string() } else { cause.to_string() };
        Some(format!("does not fit{}: {why}", place.map(|place| format!(" at {place}")).unwrap_or_default()))
    }
}

/// The names and types of an object's fields.
///
/// ```
/// # use flowact::{Types, json};
/// let verdict = Types::new(json!({"approved": "boolean", "note": {"type": "string", "default": ""}}))?;
/// # Ok::<(), flowact::Error>(())
/// ```
#[derive(Clone)]
pub struct Types {
    fields: Arc<[(Arc<str>, FieldType)]>,
    schema: Arc<Json>,
}

impl Types {
    /// From an object that gives each field's [type](FieldType::new), or from an object's whole JSON Schema with `$schema`,
    /// as schemars makes. Fails as `invalid_flow`, naming the field.
    pub fn new(fields: Json) -> Result<Self> {
        let Json::Object(fields) = fields else {
            return Err(Error::new(Code::InvalidFlow, "types are an object with a type for each field's name"));
        };
        if fields.get("$schema").and_then(Json::as_str).is_some_and(|draft| draft.contains("://")) {
            return Self::from_object_schema(fields);
        }
        let typed = |(name, schema): (String, Json)| match FieldType::new(schema) {
            Ok(field) => Ok((name.into(), field)),
            Err(error) => Err(error.context(format_args!("field `{name}`"))),
        };
        fields.into_iter().map(typed).collect::<Result<_>>().map(Self::of)
    }

    pub(crate) fn of(fields: Vec<(Arc<str>, FieldType)>) -> Self {
        let (mut properties, mut definitions) = (Map::new(), Map::new());
        for (place, (name, field)) in fields.iter().enumerate() {
            // Each field's schema was a document of its own, and providers want definitions at the root.
            let mut schema = (*field.schema).clone();
            move_references(&mut schema, name, place);
            if let Some(Json::Object(own)) = schema.as_object_mut().and_then(|schema| schema.shift_remove("$defs")) {
                definitions.extend(own.into_iter().map(|(name, schema)| (format!("f{place}_{name}"), schema)));
            }
            properties.insert(name.to_string(), schema);
        }
        let required: Vec<_> =
            fields.iter().filter(|(_, field)| field.default.is_none()).map(|(name, _)| name).collect();
        let mut schema =
            json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false});
        if !definitions.is_empty() {
            schema["$defs"] = definitions.into();
        }
        Self { fields: fields.into(), schema: Arc::new(schema) }
    }

    /// The JSON Schema of the whole object.
    pub fn schema(&self) -> &Arc<Json> {
        &self.schema
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.fields.iter().map(|(name, _)| &**name)
    }

    pub(crate) fn required(&self) -> impl Iterator<Item = &str> {
        self.fields.iter().filter(|(_, field)| field.default.is_none()).map(|(name, _)| &**name)
    }

    /// The declared fields of `message`, checked and with defaults filled in. Any others are left out. Fails as
    /// `invalid_input` if one is missing or does not fit.
    pub fn select(&self, message: &Message) -> Result<Message> {
        self.check(message, Vec::new())
    }

    /// Like [`select`](Self::select), but refuses a field that is not declared.
    pub fn admit(&self, message: &Message) -> Result<Message> {
        let unknown = message.iter().filter(|(name, _)| self.schema["properties"].get(&***name).is_none()).take(10);
        let complain = |name: &str| {
            format!("unknown field `{}`{}", excerpt(name, 80), alternatives(&excerpt(name, 80), "fields", self.names()))
        };
        self.check(message, unknown.map(|(name, _)| complain(name)).collect())
    }

    fn check(&self, message: &Message, mut faults: Vec<String>) -> Result<Message> {
        let mut selected = Message::new();
        for (name, field) in self.fields.iter() {
            match (message.get(name), &field.default) {
                (Some(value), _) if let Some(why) = field.misfit(value) => faults.push(format!("field `{name}` {why}")),
                (Some(value), _) | (None, Some(value)) => drop(selected.insert(name.clone(), field.normal(value))),
                (None, None) => faults.push(format!("field `{name}` is missing")),
            }
        }
        if faults.is_empty() {
            Ok(selected)
        } else {
            Err(Error::new(Code::InvalidInput, faults.join(". ").replace("?. ", "? ")))
        }
    }
}

/// Points the references within a field's schema to where their targets are in the schema of the whole object.
fn move_references(schema: &mut Json, field: &str, place: usize) {
    match schema {
        Json::Object(keywords) => {
            for (keyword, value) in keywords {
                match value.as_str().filter(|_| keyword == "$ref").and_then(|target| target.strip_prefix('#')) {
                    Some(target) if let Some(name) = target.strip_prefix("/$defs/") => {
                        *value = format!("#/$defs/f{place}_{name}").into();
                    }
                    Some(target) if target.is_empty() || target.starts_with('/') => {
                        *value = format!("#/properties/{field}{target}").into();
                    }
                    _ => move_references(value, field, place),
                }
            }
        }
        Json::Array(schemas) => schemas.iter_mut().for_each(|schema| move_references(schema, field, place)),
        _ => {}
    }
}
