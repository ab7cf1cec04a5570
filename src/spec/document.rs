//! YAML or JSON as a tree in which every key and value knows its place.

use std::{fmt, sync::Arc};

use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, SeqAccess, Visitor},
};
use serde_json::Value as Json;
use serde_saphyr::{Location, Spanned};

/// Unoptimised, the parser takes about 35 KB for each level of nesting, and the caller's thread may have only 2 MB.
const PARSER_STACK_BYTES: usize = 16 << 20;

const MAX_VALUES: usize = 250_000;

/// A stretch of one of a definition's files.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place {
    pub file: usize,
    pub line: usize,
    pub column: usize,
    pub len: usize,
}

impl Place {
    fn start_of(file: usize) -> Self {
        Self { file, line: 1, column: 1, len: 1 }
    }

    fn of(file: usize, location: Location) -> Self {
        let number = |count: u64| usize::try_from(count).unwrap_or(usize::MAX).max(1);
        Self {
            file,
            line: number(location.line()),
            column: number(location.column()),
            len: number(location.span().len()),
        }
    }
}

#[derive(Clone)]
pub(crate) struct Element {
    pub place: Place,
    pub content: Content,
}

#[derive(Clone)]
pub(crate) enum Content {
    Scalar(Json),
    List(Vec<Element>),
    Map(Vec<Entry>),
}

#[derive(Clone)]
pub(crate) struct Entry {
    pub key: Arc<str>,
    pub place: Place,
    pub value: Element,
}

impl Element {
    pub fn parse(file: usize, text: &str) -> Result<Self, (Place, String)> {
        std::thread::scope(|scope| {
            let parser = std::thread::Builder::new().stack_size(PARSER_STACK_BYTES);
            let failed = |cause: &str| (Place::start_of(file), format!("the file cannot be read: {cause}"));
            let parsing = parser.spawn_scoped(scope, || Self::read(file, text));
            parsing.map_err(|cause| failed(&cause.to_string()))?.join().map_err(|_| failed("the parser panicked"))?
        })
    }

    fn read(file: usize, text: &str) -> Result<Self, (Place, String)> {
        // `no` and `on` are words, not booleans.
        let options = serde_saphyr::options! {
            strict_booleans: true,
            // The count of values bounds what aliases expand to, so one anchor may be used any number of times.
            budget: serde_saphyr::budget! {
                max_nodes: MAX_VALUES,
                max_aliases: MAX_VALUES,
                max_anchors: MAX_VALUES,
                max_merge_keys: MAX_VALUES,
                enforce_alias_anchor_ratio: false,
            },
        };
        let parsed = serde_saphyr::from_str_with_options::<Spanned<Raw>>(text, options);
        parsed.map(|root| Self::place(file, text, root)).map_err(|cause| {
            let message = cause.without_snippet().render_with_formatter(&serde_saphyr::UserMessageFormatter);
            let message = message.split(" at line ").next().unwrap_or_default().to_owned();
            let place = cause.location().map_or(Place::start_of(file), |location| Place::of(file, location));
            let before: Vec<_> = text.lines().take(place.line).collect();
            let hint = match before.last() {
                Some(line) if line.contains(": {{") => "; a value that starts with `{{` needs quotes",
                _ if before.iter().any(|line| line.contains(":\u{a0}")) => {
                    "; a colon above has a no-break space after it"
                }
                _ => "",
            };
            if message.contains("breached: Nodes") {
                return (
                    place,
                    format!("a flow file has at most {MAX_VALUES} keys and values, with aliases written out"),
                );
            }
            (place, format!("{message}{hint}"))
        })
    }

    fn place(file: usize, text: &str, raw: Spanned<Raw>) -> Self {
        let span = raw.defined.span();
        let range = span.byte_offset().zip(span.byte_len()).map(|(start, len)| start as usize..(start + len) as usize);
        let written = range.and_then(|range| text.get(range)).unwrap_or_default();
        let is_code =
            written.len() > 1 && written.starts_with('0') && written.bytes().all(|byte| byte.is_ascii_digit());
        let content = match raw.value {
            // `007` is meant as it is written, and not as seven.
            Raw::Scalar(Json::Number(_)) if is_code => Content::Scalar(written.into()),
            Raw::Scalar(value) => Content::Scalar(value),
            Raw::List(items) => Content::List(items.into_iter().map(|item| Self::place(file, text, item)).collect()),
            Raw::Map(entries) => {
                let entry = |(key, value): (Spanned<String>, _)| Entry {
                    key: key.value.into(),
                    place: Place::of(file, key.defined),
                    value: Self::place(file, text, value),
                };
                Content::Map(entries.into_iter().map(entry).collect())
            }
        };
        Self { place: Place::of(file, raw.defined), content }
    }

    pub fn as_str(&self) -> Option<&str> {
        if let Content::Scalar(value) = &self.content { value.as_str() } else { None }
    }

    /// The value under a key or at a position, with the place where its key, or else itself, is written.
    pub fn within(&self, step: &str) -> Option<(Place, &Self)> {
        match &self.content {
            Content::Map(entries) => entries.iter().find(|entry| *entry.key == *step).map(|it| (it.place, &it.value)),
            Content::List(items) => items.get(step.parse::<usize>().ok()?).map(|item| (item.place, item)),
            Content::Scalar(_) => None,
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(self.content, Content::Scalar(Json::Null))
    }

    pub fn json(&self) -> Json {
        match &self.content {
            Content::Scalar(value) => value.clone(),
            Content::List(items) => items.iter().map(Self::json).collect(),
            Content::Map(entries) => entries.iter().map(|entry| (entry.key.to_string(), entry.value.json())).collect(),
        }
    }
}

enum Raw {
    Scalar(Json),
    List(Vec<Spanned<Raw>>),
    Map(Vec<(Spanned<String>, Spanned<Raw>)>),
}

impl<'de> Deserialize<'de> for Raw {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(RawVisitor)
    }
}

struct RawVisitor;

macro_rules! visit_scalars {
    ($($method:ident: $type:ty),+) => {$(
        fn $method<E>(self, value: $type) -> Result<Raw, E> {
            Ok(Raw::Scalar(value.into()))
        }
    )+};
}

impl<'de> Visitor<'de> for RawVisitor {
    type Value = Raw;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value that JSON can hold")
    }

    visit_scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E>(self) -> Result<Raw, E> {
        Ok(Raw::Scalar(Json::Null))
    }

    fn visit_none<E>(self) -> Result<Raw, E> {
        Ok(Raw::Scalar(Json::Null))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Raw, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).collect::<Result<_, _>>().map(Raw::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Raw, A::Error> {
        std::iter::from_fn(|| entries.next_entry().transpose()).collect::<Result<_, _>>().map(Raw::Map)
    }
}
