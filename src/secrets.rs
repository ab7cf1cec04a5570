//! Named secrets, and the means to keep them out of whatever is stored or shown.

use std::{borrow::Cow, collections::BTreeMap, sync::Arc};

use regex::{Regex, RegexBuilder};
use serde::Deserialize;

use crate::{Code, Error, Result, Value, Work};

/// What stands in a text where a secret was.
pub(crate) const HIDDEN: &str = "[secret]";

/// The secrets that an `http` flow's templates name as `secrets.NAME`: the [service](crate::Builder::service) that
/// `[secrets]` in `flowact.toml` sets up. Your own effects can use it too.
///
/// ```
/// let secrets = flowact::Secrets::new([("tracker", "k3y/42")])?;
/// assert_eq!(secrets.redact("GET /?key=k3y%2F42 was refused"), "GET /?key=[secret] was refused");
/// # Ok::<(), flowact::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct Secrets {
    /// Empty where the variable is not set, which matters only to a flow that needs it.
    values: BTreeMap<String, Arc<str>>,
    pattern: Option<Regex>,
    /// The names of those that come with each request.
    per_request: Vec<String>,
}

/// Where one of `[secrets]` comes from.
#[derive(Clone, Deserialize)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "a secret is an environment variable's name, or {per_request = true}"
)]
pub(crate) enum Source {
    Variable(String),
    Request { per_request: bool },
}

impl Secrets {
    /// Secrets by name. White space around a value is no part of it. Fails as `invalid_flow` if they are too long.
    pub fn new(secrets: impl IntoIterator<Item = (impl Into<String>, impl AsRef<str>)>) -> Result<Self> {
        let values: BTreeMap<String, Arc<str>> =
            secrets.into_iter().map(|(name, value)| (name.into(), value.as_ref().trim().into())).collect();
        let mut known: Vec<_> = values.values().filter(|value| !value.is_empty()).collect();
        // One secret may be the start of another.
        known.sort_by_key(|value| std::cmp::Reverse(value.len()));
        let patterns: Vec<String> = known.iter().map(|value| value.chars().map(spellings).collect()).collect();
        let pattern = (!known.is_empty()).then(|| RegexBuilder::new(&patterns.join("|")).size_limit(256 << 20).build());
        let pattern = pattern.transpose().map_err(|_| Error::new(Code::InvalidFlow, "the secrets are too long"))?;
        Ok(Self { values, pattern, per_request: Vec::new() })
    }

    pub(crate) fn from_env(variables: &BTreeMap<String, String>) -> Result<Self> {
        Self::new(variables.iter().map(|(name, variable)| (name, std::env::var(variable).unwrap_or_default())))
    }

    pub(crate) fn from_settings(sources: &BTreeMap<String, Source>) -> Result<Self> {
        let (mut variables, mut per_request) = (BTreeMap::new(), Vec::new());
        for (name, source) in sources {
            match source {
                Source::Variable(variable) => drop(variables.insert(name.clone(), variable.clone())),
                Source::Request { per_request: true } => per_request.push(name.clone()),
                Source::Request { .. } => {
                    let why =
                        format_args!("[secrets] {name}: name an environment variable, or set `per_request = true`");
                    return Err(Error::new(Code::InvalidFlow, why));
                }
            }
        }
        Ok(Self::from_env(&variables)?.per_request(per_request))
    }

    /// Adds secrets whose values come with each request, as the header `Flowact-Secret-NAME`.
    pub fn per_request(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.per_request.extend(names.into_iter().map(Into::into));
        self
    }

    pub(crate) fn per_request_names(&self) -> &[String] {
        &self.per_request
    }

    /// These secrets, and those that came with the request for which the effect works.
    pub fn of(&self, work: &Work) -> Result<Cow<'_, Self>> {
        let Some(more) = work.request_secrets() else { return Ok(Cow::Borrowed(self)) };
        let more = more.iter().map(|(name, value)| (name, value.as_str()));
        let all = Self::new(self.values.iter().map(|(name, value)| (name, &**value)).chain(more))?;
        Ok(Cow::Owned(all.per_request(&self.per_request)))
    }

    /// The secret's value. Use it within an effect, and return nothing that has not been [redacted](Self::redact).
    /// Fails as `invalid_flow` if it is not set.
    pub fn get(&self, name: &str) -> Result<&str> {
        // The variable is not named, since a user may have written the secret itself in its place.
        let why = match self.values.get(name) {
            Some(value) if !value.is_empty() => return Ok(value),
            Some(_) => "has no value: set the environment variable that [secrets] in flowact.toml names for it".into(),
            None => format!(
                "is unknown: under [secrets] in flowact.toml, add {name} = \"{}\", and set that environment variable",
                name.to_uppercase()
            ),
        };
        Err(Error::new(Code::InvalidFlow, format_args!("the secret `{name}` {why}")))
    }

    /// The text without any secret, whether that is plain or escaped for a URL, JSON or HTML.
    pub fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.pattern.as_ref().map_or(text.into(), |pattern| pattern.replace_all(text, HIDDEN))
    }

    pub(crate) fn are_in(&self, text: &str) -> bool {
        self.pattern.as_ref().is_some_and(|pattern| pattern.is_match(text))
    }

    pub(crate) fn redact_value(&self, value: &Value) -> Value {
        match value {
            _ if self.pattern.is_none() => value.clone(),
            Value::String(text) => (*self.redact(text)).into(),
            Value::Number(number) if self.are_in(&number.to_string()) => HIDDEN.into(),
            Value::Array(items) => Value::Array(items.iter().map(|item| self.redact_value(item)).collect()),
            Value::Object(fields) => Value::Object(
                fields.iter().map(|(name, field)| (self.redact(name), self.redact_value(field))).collect(),
            ),
            _ => value.clone(),
        }
    }
}

/// A pattern for the ways in which a server may echo the character. A host's name comes back in lower case.
fn spellings(letter: char) -> String {
    if letter.is_ascii_alphanumeric() {
        return format!("(?i-u:{letter})");
    }
    let (plain, code) = (letter.to_string(), u32::from(letter));
    let percent: String = plain.bytes().map(|byte| format!("%(?:25)?{byte:02x}")).collect();
    let json: String = letter.encode_utf16(&mut [0; 2]).iter().map(|unit| format!(r"\\u{unit:04x}")).collect();
    let named = match letter {
        ' ' => r"|\+",
        '\n' => r"|\\n",
        '&' => "|&amp;",
        '"' => "|&quot;",
        '\'' => "|&apos;",
        '<' => "|&lt;",
        '>' => "|&gt;",
        _ => "",
    };
    format!(r"(?i:{percent}|{json}|&#0*{code};|&#x0*{code:x};{named}|\\?{})", regex::escape(&plain))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_found_however_it_is_escaped() {
        let secrets = Secrets::new([("short", "Ab/"), ("long", "Ab/c é&\r\n"), ("unset", "")]).unwrap();
        for echo in ["Ab/c é&", "Ab%2fc+%C3%A9%26", r"Ab\/c \u00E9\u0026", "ab&#x2F;c%2520&#233;&amp;"] {
            assert_eq!(secrets.redact(&format!("<{echo}>")), "<[secret]>");
        }
        assert_eq!(secrets.redact("Ab c"), "Ab c");
    }

    #[test]
    fn a_secret_is_found_in_names_and_numbers() {
        let echo = Value::from(serde_json::json!({"90210": [90210, "pin 90210", 7]}));
        let redacted = Secrets::new([("pin", "90210")]).unwrap().redact_value(&echo);
        assert_eq!(redacted, serde_json::json!({"[secret]": ["[secret]", "pin [secret]", 7]}));
    }
}
