//! Values to and from serde's world.

use std::any::Any;

use serde::{
    Deserializer, Serialize, Serializer,
    de::{
        DeserializeOwned, IntoDeserializer, Visitor,
        value::{MapAccessDeserializer, MapDeserializer, SeqDeserializer},
    },
};
use serde_json::Value as Json;

use super::{List, Message, Value, build::Builder};
use crate::{Code, Error, Result};

impl Value {
    /// The JSON form of anything serializable. Fails as `invalid_input` if it has none.
    pub fn of(source: &(impl Serialize + ?Sized)) -> Result<Self> {
        source.serialize(Builder).map_err(|cause| Error::new(Code::InvalidInput, cause))
    }

    /// Reads the value as a `T`. The error names the field that does not fit.
    pub fn to<T: DeserializeOwned>(&self) -> Result<T> {
        // Tracking the place costs time, so it is done only once there is an error to explain.
        T::deserialize(self)
            .or_else(|_| serde_path_to_error::deserialize(self))
            .map_err(|cause| Error::new(Code::InvalidInput, cause))
    }
}

impl Message {
    /// The message that a struct or map stands for. `()` is the empty message. Fails as `invalid_input`
    /// for any other value.
    pub fn of(source: &(impl Serialize + ?Sized)) -> Result<Self> {
        Value::of(source)?.try_into()
    }

    /// Reads the message as a `T`. The error names the field that does not fit.
    pub fn to<T: DeserializeOwned>(&self) -> Result<T> {
        Value::Object(self.clone()).to()
    }
}

/// Like [`Message::to`], but free when `T` is `Message`.
pub(crate) fn from_message<T: DeserializeOwned + 'static>(message: Message) -> Result<T> {
    cast(message).or_else(|message: Option<Message>| Value::from(message).to())
}

/// Like [`Message::of`], but free when `T` is `Message`.
pub(crate) fn into_message<T: Serialize + 'static>(source: T) -> Result<Message> {
    cast(source).or_else(|source| Message::of(&source))
}

fn cast<From: 'static, To: 'static>(source: From) -> Result<To, Option<From>> {
    let mut slot = Some(source);
    (&mut slot as &mut dyn Any).downcast_mut::<Option<To>>().and_then(Option::take).ok_or(slot)
}

impl TryFrom<Value> for Message {
    type Error = Error;

    fn try_from(value: Value) -> Result<Self> {
        match value {
            Value::Object(message) => Ok(message),
            Value::Null => Ok(Self::new()),
            other => Err(Error::new(
                Code::InvalidInput,
                format_args!("a message is a JSON object with named fields, but this is a JSON {}", other.type_name()),
            )),
        }
    }
}

impl From<Json> for Value {
    fn from(json: Json) -> Self {
        match json {
            Json::Null => Self::Null,
            Json::Bool(truth) => Self::Bool(truth),
            Json::Number(number) => Self::Number(number),
            Json::String(text) => text.into(),
            Json::Array(items) => Self::Array(items.into_iter().collect()),
            Json::Object(fields) => Self::Object(fields.into_iter().collect()),
        }
    }
}

impl From<&Value> for Json {
    fn from(value: &Value) -> Self {
        serde_json::to_value(value).unwrap_or_default()
    }
}

impl PartialEq<Json> for Value {
    fn eq(&self, json: &Json) -> bool {
        Json::from(self).eq(json)
    }
}

impl PartialEq<Json> for Message {
    fn eq(&self, json: &Json) -> bool {
        Value::Object(self.clone()) == *json
    }
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => serializer.serialize_unit(),
            Self::Bool(truth) => truth.serialize(serializer),
            Self::Number(number) => number.serialize(serializer),
            Self::String(text) => text.serialize(serializer),
            Self::Array(items) => items.serialize(serializer),
            Self::Object(fields) => fields.serialize(serializer),
        }
    }
}

impl Serialize for List {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter())
    }
}

impl Serialize for Message {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl<'de> IntoDeserializer<'de, serde_json::Error> for &'de Value {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

fn entries(fields: &Message) -> impl Iterator<Item = (Key<'_>, &Value)> {
    fields.iter().map(|(name, value)| (Key(name), value))
}

impl<'de> Deserializer<'de> for &'de Value {
    type Error = serde_json::Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Self::Error> {
        match self {
            Value::Null => visitor.visit_unit(),
            Value::Bool(truth) => visitor.visit_bool(*truth),
            Value::Number(number) => number.deserialize_any(visitor),
            Value::String(text) => visitor.visit_borrowed_str(text),
            Value::Array(items) => SeqDeserializer::new(items.iter()).deserialize_any(visitor),
            Value::Object(fields) => MapDeserializer::new(entries(fields)).deserialize_any(visitor),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Self::Error> {
        if *self == Value::Null { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    /// Whoever asks for `()` has no use for the value.
    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Self::Error> {
        visitor.visit_unit()
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Self::Error> {
        visitor.visit_unit()
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Self::Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value, Self::Error> {
        match self {
            Value::String(variant) => visitor.visit_enum((**variant).into_deserializer()),
            Value::Object(fields) => {
                visitor.visit_enum(MapAccessDeserializer::new(MapDeserializer::new(entries(fields))))
            }
            other => other.deserialize_any(visitor),
        }
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf
        seq tuple tuple_struct map struct identifier ignored_any
    }
}

/// A field's name. JSON writes a map's integer keys as text, so they are read back from it.
struct Key<'de>(&'de str);

impl<'de> IntoDeserializer<'de, serde_json::Error> for Key<'de> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

macro_rules! parse_key {
    ($($method:ident)+) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Self::Error> {
            serde_json::Deserializer::from_str(self.0).$method(visitor)
        }
    )+};
}

impl<'de> Deserializer<'de> for Key<'de> {
    type Error = serde_json::Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Self::Error> {
        visitor.visit_borrowed_str(self.0)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Self::Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value, Self::Error> {
        visitor.visit_enum(self.0.into_deserializer())
    }

    parse_key! {
        deserialize_bool deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64
        deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64
    }

    serde::forward_to_deserialize_any! {
        i128 u128 f32 f64 char str string bytes byte_buf option unit unit_struct
        seq tuple tuple_struct map struct identifier ignored_any
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use serde::Deserialize;

    use super::*;

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    enum Mood {
        Calm,
        Loud { volume: u8 },
    }

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Panel {
        moods: BTreeMap<u32, Mood>,
        chair: Option<String>,
    }

    #[test]
    fn typed_data_comes_back_as_it_was() {
        let panel = Panel { moods: [(1, Mood::Calm), (2, Mood::Loud { volume: 9 })].into(), chair: None };
        assert_eq!(Message::of(&panel).unwrap().to::<Panel>().unwrap(), panel);
    }

    #[test]
    fn a_misfit_names_its_field() {
        let message = Message::new().with("moods", Message::new()).with("chair", 5);
        assert!(message.to::<Panel>().unwrap_err().message().starts_with("chair: invalid type"));
    }

    #[test]
    fn size_and_depth_follow_changes() {
        let mut message = Message::new().with("a", vec![Value::from(vec![])]).with("b", "text");
        message.insert("a", 1);
        message.update("b", |text| *text = "longer text".into());
        let (changed, fresh) = (Value::from(message), Value::from(serde_json::json!({"a": 1, "b": "longer text"})));
        assert_eq!((changed.bytes(), changed.nesting()), (fresh.bytes(), 1));
    }
}
