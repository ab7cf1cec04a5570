//! A value that was written as text, in a table's cell or on the command line.

use serde_json::Value as Json;

use crate::{Value, data::lenient::declared_types};

/// Text as the type that a field's schema declares. Text that is no such value stays text, for the type check to refuse.
pub(crate) fn typed(text: &str, field: Option<&Json>) -> Value {
    let (types, trimmed) = (field.map(declared_types).unwrap_or_default(), text.trim());
    let allows = |name: &str| types.contains(&name);
    let parsed = match trimmed.to_lowercase().as_str() {
        _ if types.is_empty() || allows("string") => None,
        "true" | "yes" | "y" if allows("boolean") => Some(true.into()),
        "false" | "no" | "n" if allows("boolean") => Some(false.into()),
        _ if allows("integer") || allows("number") => {
            let number = trimmed.parse::<f64>().ok().filter(|number| number.is_finite()).map(Value::from);
            trimmed.parse::<i64>().ok().map(Value::from).or_else(|| serde_json::from_str(trimmed).ok()).or(number)
        }
        _ => serde_json::from_str(trimmed).ok(),
    };
    parsed.unwrap_or_else(|| text.into())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn text_is_read_as_the_declared_type_and_otherwise_stays_text() {
        for (text, schema, wanted) in [
            ("007", json!({"type": "string"}), json!("007")),
            ("007", json!({"type": "integer"}), json!(7)),
            ("007", json!(null), json!("007")),
            (".5", json!({"type": "number"}), json!(0.5)),
            ("Yes", json!({"type": "boolean"}), json!(true)),
            ("perhaps", json!({"type": "boolean"}), json!("perhaps")),
            ("[1, 2]", json!({"type": "array"}), json!([1, 2])),
            ("2", json!({"enum": [1, 2]}), json!(2)),
            ("null", json!({"type": ["integer", "null"]}), json!(null)),
        ] {
            assert_eq!(typed(text, Some(&schema)), wanted, "{text} as {schema}");
        }
    }
}
