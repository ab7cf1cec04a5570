//! Reads a model's arguments as it must have meant them, by their JSON Schema.

use serde_json::{Map, Value as Json};

use super::json;
use crate::Value;

/// A schema may refer to itself, and each level may branch.
const MOST_BRANCHES: usize = 256;

/// Leaves out a `null` for what is optional and cannot be null, and parses a text where the schema allows none.
pub(crate) fn mend(arguments: &mut Map<String, Json>, schema: &Json) {
    mend_fields(arguments, &branches([schema], schema), schema);
}

/// The names of the types that the schema declares in any of its branches. None means that it does not say.
#[cfg(feature = "eval")]
pub(crate) fn declared_types(schema: &Json) -> Vec<&str> {
    types_of(&branches([schema], schema))
}

/// The schemas, and all that they refer to or choose among.
fn branches<'a>(schemas: impl IntoIterator<Item = &'a Json>, root: &'a Json) -> Vec<&'a Json> {
    let (mut all, mut next) = (Vec::from_iter(schemas), 0);
    while let Some(&schema) = all.get(next).filter(|_| all.len() < MOST_BRANCHES) {
        all.extend(schema["$ref"].as_str().and_then(|target| root.pointer(target.strip_prefix('#')?)));
        all.extend(["anyOf", "oneOf", "allOf"].into_iter().flat_map(|keyword| list(schema, keyword)));
        next += 1;
    }
    all
}

fn list<'a>(schema: &'a Json, keyword: &str) -> &'a [Json] {
    schema[keyword].as_array().map_or(&[], Vec::as_slice)
}

fn types_of<'a>(branches: &[&'a Json]) -> Vec<&'a str> {
    let mut types = Vec::new();
    for &schema in branches {
        types.extend(list(schema, "type").iter().chain([&schema["type"]]).filter_map(Json::as_str));
        let choices = list(schema, "enum").iter().chain(schema.get("const"));
        types.extend(choices.map(|choice| -> &str { Value::from(choice.clone()).type_name() }));
    }
    types
}

fn mend_fields(fields: &mut Map<String, Json>, schemas: &[&Json], root: &Json) {
    fields.retain(|name, value| {
        let own = branches(schemas.iter().filter_map(|schema| schema["properties"].get(name)), root);
        mend_value(value, &own, root);
        let is_required = || schemas.iter().any(|schema| list(schema, "required").iter().any(|it| it == name));
        let refuses_null = || Some(types_of(&own)).is_some_and(|types| !types.is_empty() && !types.contains(&"null"));
        !(value.is_null() && refuses_null() && !is_required())
    });
}

fn mend_value(value: &mut Json, schemas: &[&Json], root: &Json) {
    if let Json::String(text) = value
        && let types = types_of(schemas)
        && !types.contains(&"string")
        && let Ok(parsed) = json::parse(text).or_else(|_| json::parse(&text.to_lowercase()).map(as_boolean))
    {
        let found = Value::from(parsed.clone()).type_name();
        if types.contains(&found) || (found == "integer" && types.contains(&"number")) {
            *value = parsed;
        }
    }
    match value {
        Json::Object(fields) if !schemas.is_empty() => mend_fields(fields, schemas, root),
        Json::Array(items) => {
            let schemas = branches(schemas.iter().filter_map(|schema| schema.get("items")), root);
            items.iter_mut().for_each(|item| mend_value(item, &schemas, root));
        }
        _ => {}
    }
}

/// Python writes `True`. Nothing else may lose its capitals.
fn as_boolean(parsed: Json) -> Json {
    if parsed.is_boolean() { parsed } else { "".into() }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_is_unambiguous_is_mended_at_any_depth() {
        let row = json!({"type": "object", "properties": {"n": {"type": "number"}, "note": {"type": "string"}}});
        let schema = json!({"$defs": {"row": row}, "required": ["must"], "properties": {
            "rows": {"anyOf": [{"type": "array", "items": {"$ref": "#/$defs/row"}}, {"type": "null"}]},
            "zip": {"type": ["string", "integer"]}, "on": {"type": "boolean"}, "whole": {"type": "integer"},
            "clear": {"type": ["string", "null"]}, "must": {"type": "string"}, "any": {}, "loop": {"$ref": "#/properties/loop"},
        }});
        let same = json!({"zip": "01", "whole": "1.5", "clear": null, "must": null, "any": "5", "loop": "5"});
        let with =
            |more: Json| Map::from_iter(same.as_object().into_iter().chain(more.as_object()).flat_map(Map::clone));
        let mut arguments = with(json!({"rows": r#"[{"n": "5", "note": null}]"#, "on": "True"}));
        mend(&mut arguments, &schema);
        assert_eq!(arguments, with(json!({"rows": [{"n": 5}], "on": true})));
    }
}
