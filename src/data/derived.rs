//! Types that schemars derives from Rust's.

use schemars::{JsonSchema, generate::SchemaSettings};
use serde_json::{Map, Value as Json, json};

use super::Types;
use crate::{Code, Error, Result};

/// Only a recursive type has references, which small models follow badly.
pub(crate) fn schema_of<T: JsonSchema>() -> Map<String, Json> {
    let settings = SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true);
    let mut schema = settings.into_generator().into_root_schema_for::<T>().as_object().cloned().unwrap_or_default();
    schema.retain(|keyword, _| keyword != "$schema" && keyword != "title");
    schema
}

impl Types {
    /// The fields of a struct, with its doc comments as descriptions. Fails as `invalid_flow` if `T` is no struct.
    pub fn from_type<T: JsonSchema>() -> Result<Self> {
        Self::from_object_schema(schema_of::<T>()).map_err(|misfit| misfit.context(std::any::type_name::<T>()))
    }

    pub(super) fn from_object_schema(mut whole: Map<String, Json>) -> Result<Self> {
        if whole.get("type") != Some(&json!("object")) {
            return Err(Error::new(Code::InvalidFlow, "this is no object with fields: put it in a struct"));
        }
        // Each field becomes a document of its own, in which `#` would mean the field.
        whole.values_mut().for_each(point_root_at_definition);
        let mut definitions = whole.shift_remove("$defs").unwrap_or_else(|| json!({}));
        whole.shift_remove("$schema");
        let refers =
            |schema: &Json, target: &str| schema.to_string().contains(&format!(r##""$ref":"#/$defs/{target}"##));
        let whole = Json::Object(whole);
        if let Some(named) = [&whole, &definitions]
            .iter()
            .any(|schema| refers(schema, ROOT))
            .then(|| definitions.as_object_mut())
            .flatten()
        {
            named.insert(ROOT.into(), whole.clone());
        }
        let field = |(name, schema): (&String, &Json)| {
            let mut field = schema.as_object().cloned().unwrap_or_default();
            if refers(schema, "") {
                field.insert("$defs".into(), definitions.clone());
            }
            if whole["required"].as_array().is_none_or(|required| !required.contains(&json!(name))) {
                field.entry("default").or_insert(Json::Null);
            }
            (name.clone(), Json::Object(field))
        };
        Self::new(whole["properties"].as_object().into_iter().flatten().map(field).collect())
    }
}

const ROOT: &str = "_root";

fn point_root_at_definition(schema: &mut Json) {
    match schema {
        Json::Object(keywords) if keywords.get("$ref").is_some_and(|target| target == "#") => {
            keywords.insert("$ref".into(), format!("#/$defs/{ROOT}").into());
        }
        Json::Object(keywords) => keywords.values_mut().for_each(point_root_at_definition),
        Json::Array(items) => items.iter_mut().for_each(point_root_at_definition),
        _ => {}
    }
}
