//! A request's `response_format`: how a flow is asked for JSON, and how its reply is held to that.

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::super::Refusal;
use crate::{
    Message,
    model::{asking_for_json, extract_json},
};

#[derive(Deserialize, Serialize, schemars::JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum Wanted {
    Text,
    JsonObject,
    JsonSchema { json_schema: Json },
}

pub(super) struct JsonReply {
    schema: Json,
    validator: jsonschema::Validator,
}

impl Wanted {
    pub fn json(&self) -> Result<Option<JsonReply>, Refusal> {
        let any_object = serde_json::json!({"type": "object"});
        let schema = match self {
            Self::Text => return Ok(None),
            Self::JsonObject => any_object,
            Self::JsonSchema { json_schema } => json_schema.get("schema").cloned().unwrap_or(any_object),
        };
        let invalid =
            |cause| Refusal::malformed(format_args!("this is no valid JSON Schema: {cause}")).about("response_format");
        Ok(Some(JsonReply { validator: jsonschema::validator_for(&schema).map_err(invalid)?, schema }))
    }
}

impl JsonReply {
    pub fn asked_in(&self, text: &str) -> String {
        format!("{text}\n\n{}", asking_for_json(&self.schema))
    }

    /// The JSON in the reply's `text` or, if it has no `text`, its fields. The error says why that does not fit.
    pub fn content(&self, reply: &Message) -> Result<String, String> {
        let json = match reply["text"].as_str() {
            Some(text) => extract_json(text, |found| self.validator.is_valid(found)).ok_or("its text holds no JSON")?,
            None => serde_json::json!(reply),
        };
        self.validator.validate(&json).map_err(|misfit| misfit.masked().to_string())?;
        Ok(json.to_string())
    }
}
