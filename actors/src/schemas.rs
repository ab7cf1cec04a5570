//! The JSON Schemas of the types whose JSON is written by hand.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};

use crate::{Address, Id, List, Message, Timestamp, Value};

macro_rules! schemas {
    ($($name:ident: $schema:tt),+) => {$(
        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }

            fn inline_schema() -> bool {
                true
            }
        }
    )+};
}

schemas! {
    Address: {"type": "string", "description": "FLOW/ID"},
    Id: {"type": "string", "pattern": "^[0-9a-f]{32}$"},
    Timestamp: {"type": "integer", "minimum": 0, "description": "Milliseconds since the Unix epoch"},
    Value: {},
    List: {"type": "array", "items": {}},
    Message: {"type": "object", "additionalProperties": true}
}
