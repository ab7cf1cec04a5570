//! The pieces that the data rule is made of: templates, conditions and typed fields.

pub(crate) mod answer;
mod debates;
mod derived;
mod expr;
mod guards;
mod jinja;
pub(crate) mod json;
pub(crate) mod lenient;
mod moment;
mod ratings;
mod source;
mod text;
pub(crate) mod time;
pub(crate) mod topology;
mod types;

use std::time::Duration;

use serde::{Deserialize, Deserializer};

pub(crate) use derived::schema_of;
pub(crate) use expr::{AMOUNT, COUNT, DURATION, SIZE, as_amount, as_count, as_duration, as_size};
pub use expr::{Condition, Expr, Scope};
pub use types::{FieldType, Types};

/// Reads a setting's duration, such as `30s`.
pub(crate) fn read_duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
    humantime::parse_duration(&String::deserialize(deserializer)?).map(Some).map_err(serde::de::Error::custom)
}

/// `; did you mean …?` if one of `known` is close to `word`, and otherwise nothing.
pub(crate) fn suggestion<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let word = word.to_lowercase();
    let distances = known.into_iter().map(|name| (strsim::osa_distance(&word, &name.to_lowercase()), name));
    let nearest = distances.min().filter(|(distance, _)| *distance <= word.len().div_ceil(3));
    nearest.map(|(_, name)| format!("; did you mean `{name}`?")).unwrap_or_default()
}

/// A [`suggestion`] if there is one, and otherwise the list of what is `known`.
pub(crate) fn alternatives<'a>(word: &str, what: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<_> = known.into_iter().collect();
    match suggestion(word, known.iter().copied()) {
        none if none.is_empty() && known.is_empty() => format!("; there are no {what}"),
        none if none.is_empty() => format!("; the {what} are {}", excerpt(&known.join(", "), 400)),
        nearest => nearest,
    }
}

/// A text as it is, and any other value as JSON.
pub(crate) fn as_text(value: &crate::Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

/// The start of a text, for an error message.
pub(crate) fn excerpt(text: &str, most: usize) -> String {
    if text.len() <= most { text.to_owned() } else { format!("{}…", &text[..text.floor_char_boundary(most)]) }
}
