//! A composite's own typed fields, and how a write merges into one.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value as Json;

use crate::{Code, Error, FieldType, Result, Spec, Value};

/// A field of a composite's state.
///
/// ```
/// # use flowact::{composite::StateField, json};
/// let total = StateField::new(json!({"type": "integer", "default": 0}))?.adding().kept();
/// # Ok::<(), flowact::Error>(())
/// ```
#[derive(Clone)]
pub struct StateField {
    pub(super) field: FieldType,
    pub(super) merge: Merge,
    pub(super) keep: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Merge {
    #[default]
    Replace,
    Append,
    Add,
}

impl StateField {
    /// A field of that [type](FieldType::new). It starts from its `default` in each call, and a write replaces it.
    /// Fails as `invalid_flow` if that is no type.
    pub fn new(schema: Json) -> Result<Self> {
        Ok(Self { field: FieldType::new(schema)?, merge: Merge::Replace, keep: false })
    }

    /// A write is an array, whose items are added at the end.
    pub fn appending(self) -> Self {
        Self { merge: Merge::Append, ..self }
    }

    /// A write is a number, which is added.
    pub fn adding(self) -> Self {
        Self { merge: Merge::Add, ..self }
    }

    /// The value carries over to the next call, and to the instance's next run.
    pub fn kept(self) -> Self {
        Self { keep: true, ..self }
    }

    pub(super) fn initial(&self) -> Option<Value> {
        match (self.field.default(), self.merge) {
            (None | Some(Value::Null), Merge::Append) => Some(Vec::new().into()),
            (None | Some(Value::Null), Merge::Add) => Some(0.into()),
            (default, _) => default.cloned(),
        }
    }

    /// Merges a write into the field's value, and checks the result.
    pub(super) fn write(&self, name: &str, value: &mut Value, written: Value) -> Result<()> {
        let refuse = |why: String| Err(Error::new(Code::InvalidState, format_args!("state field `{name}` {why}")));
        match (self.merge, &mut *value, written) {
            (Merge::Replace, value, written) => *value = written,
            (Merge::Append, Value::Array(items), Value::Array(more)) => {
                // The items that are there have been checked, so a long array does not make each write slower.
                if self.field.checks_items_alone() {
                    let misfit = self.field.misfit(&more.clone().into());
                    items.extend(more.iter().cloned());
                    return misfit.map_or(Ok(()), refuse);
                }
                items.extend(more.iter().cloned());
            }
            (Merge::Append, _, other) => {
                return refuse(format!("appends arrays, and was given a {}", other.type_name()));
            }
            (Merge::Add, value, amount) => match value.checked_add(&amount) {
                Some(sum) => *value = sum,
                None => {
                    return refuse(format!(
                        "adds numbers, and cannot add {} to {value}",
                        crate::data::excerpt(&amount.to_string(), 80)
                    ));
                }
            },
        }
        self.field.misfit(value).map_or(Ok(()), refuse)
    }
}

pub(super) fn read(spec: &mut Spec) -> Vec<(Arc<str>, StateField)> {
    let mut state = Vec::new();
    for (name, mut schema) in spec.schemas("state").unwrap_or_default() {
        let mut take = |key| schema.as_object_mut().and_then(|schema| schema.shift_remove(key));
        let merge = take("merge").map_or(Ok(Merge::Replace), Merge::deserialize);
        let keep = take("keep").map_or(Ok(false), bool::deserialize);
        let field = FieldType::new(schema).unwrap_or_else(|mistake| {
            spec.mistake_within(&["state", &name], format!("field `{name}`: {}", mistake.message()));
            FieldType::any()
        });
        let mistake = match (&merge, &keep, field.name()) {
            (Err(cause), ..) => Some(format!("`merge`: {cause}")),
            (_, Err(cause), _) => Some(format!("`keep`: {cause}")),
            (Ok(Merge::Append), _, Some(other)) if other != "array" => Some("only an array can append".into()),
            (Ok(Merge::Add), _, Some(other)) if !["integer", "number"].contains(&other) => {
                Some("only a number can add".into())
            }
            _ if spec.input.iter().any(|input| input.names().any(|input| *input == *name)) => {
                Some("`input` has a field of this name too; rename one".into())
            }
            _ => None,
        };
        if let Some(mistake) = mistake {
            spec.mistake_within(&["state", &name], format!("state field `{name}`: {mistake}"));
        }
        state.push((name, StateField { field, merge: merge.unwrap_or_default(), keep: keep.unwrap_or_default() }));
    }
    state
}
