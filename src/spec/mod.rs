//! How a kind reads its keys from a flow file. Reading goes on after a mistake, so that all are reported together.

mod document;
mod names;
mod report;
mod values;

use std::{path::PathBuf, sync::Arc};

use crate::{AnyFlow, Message, Result, Value, data::alternatives};
pub(crate) use document::{Content, Element, Entry, Place};
pub use names::Names;

/// What reading a flow needs to know of the world outside its own keys.
pub(crate) trait Resolver {
    /// Reads `kind` or `use`, and the keys that every flow has.
    fn flow(&self, spec: &mut Spec<'_, '_>) -> Option<AnyFlow>;
    /// Why no flow of that name can be sent to from this file.
    fn check_receiver(&self, _name: &str, _from: &File) -> Result<(), String> {
        Ok(())
    }
    fn check_model(&self, _name: &str) -> Result<(), String> {
        Ok(())
    }
    fn check_remote(&self, _name: &str) -> Result<(), String> {
        Ok(())
    }
    #[cfg(feature = "mcp")]
    fn check_mcp_server(&self, _name: &str) -> Result<(), String> {
        Ok(())
    }
}

pub(crate) struct File {
    /// As it is shown in a report.
    pub name: String,
    pub text: Arc<str>,
    /// Where it was read, if from the disk.
    pub path: Option<PathBuf>,
}

/// The reading of one definition, with all the files that it uses.
pub(crate) struct Reading<'r> {
    pub resolver: &'r dyn Resolver,
    pub files: Vec<File>,
    pub names: names::NameTable,
    pub mistakes: Vec<(Place, String)>,
}

impl<'r> Reading<'r> {
    pub fn new(resolver: &'r dyn Resolver) -> Self {
        Self { resolver, files: Vec::new(), names: Default::default(), mistakes: Vec::new() }
    }

    pub fn add_file(&mut self, file: File) -> Option<Element> {
        let parsed = Element::parse(self.files.len(), &file.text);
        self.files.push(file);
        parsed.map_err(|mistake| self.mistakes.push(mistake)).ok()
    }

    /// Reads a map's keys, and reports those that `read` did not ask for.
    pub fn read_map<T>(&mut self, node: &Element, sees: Names, read: impl FnOnce(&mut Spec<'_, 'r>) -> T) -> Option<T> {
        let Content::Map(entries) = &node.content else {
            self.mistakes.push((node.place, "expected keys and values here".into()));
            return None;
        };
        let place = entries.first().map_or(node.place, |entry| entry.place);
        let (entries, asked) = (entries.clone(), Vec::new());
        let mut spec = Spec { reading: self, entries, place, asked, complete: true, sees, replies: None, input: None };
        let result = read(&mut spec);
        spec.report_unknown_keys();
        Some(result)
    }

    /// The report, if anything is wrong.
    pub fn check(&mut self) -> Result<()> {
        let mistakes: Vec<_> = self.mistakes.drain(..).chain(self.names.unmet_needs()).collect();
        if mistakes.is_empty() { Ok(()) } else { Err(report::report(&self.files, mistakes)) }
    }
}

/// What a key holds, as far as the format's JSON Schema tells editors.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Shape {
    Any,
    Types,
    Map,
    List,
    MapOfMaps,
    Schedules,
}

/// One flow's keys in a flow file, as a kind reads them.
///
/// Each method notes a mistake, with its place, and gives `None` where it has no value to give. A key that the kind never
/// asks for is reported as unknown, and one whose value is `null` counts as absent.
///
/// ```
/// use flowact::{Context, Expr, Flow, Message, Result, Runtime, Scope, Spec};
///
/// struct Shout(Expr);
///
/// impl Flow for Shout {
///     type Input = Message;
///     type Output = Message;
///
///     async fn run(&self, cx: &mut Context, message: Message) -> Result<Message> {
///         Ok(Message::new().with("text", self.0.text(&Scope::new(cx, message))?.to_uppercase()))
///     }
/// }
///
/// let builder = Runtime::builder().kind("shout", |spec: &mut Spec| Some(Shout(spec.require("words").template("words")?)));
/// ```
pub struct Spec<'a, 'r> {
    pub(crate) reading: &'a mut Reading<'r>,
    pub(crate) entries: Vec<Entry>,
    pub(crate) place: Place,
    pub(crate) asked: Vec<(&'static str, Shape)>,
    /// Whether every key that belongs here has been asked for, so that any other is a mistake.
    pub(crate) complete: bool,
    /// The fields that templates here can read.
    pub sees: Names,
    /// The fields of the flow's reply; `None` for any.
    pub replies: Option<Names>,
    /// The flow's `input`, for its kind to see.
    pub input: Option<crate::Types>,
}

impl<'r> Spec<'_, 'r> {
    /// Whether the key is there. This does not count as reading it.
    pub fn has(&self, key: &str) -> bool {
        self.entry(key).is_some()
    }

    /// The key's value as it is written, for a key that may have several forms. This does not count as reading it.
    pub fn written(&self, key: &str) -> Option<Value> {
        self.entry(key).map(|entry| entry.value.json().into())
    }

    /// Whether the key has been read, for instance by the kind of a child.
    pub fn was_asked(&self, key: &str) -> bool {
        self.asked.iter().any(|(asked, _)| *asked == key)
    }

    /// Notes a mistake if the key is missing.
    pub fn require(&mut self, key: &'static str) -> &mut Self {
        if !self.has(key) {
            self.mistake(key, format!("`{key}` is missing"));
        }
        self
    }

    /// Notes a mistake at the key's value or, if there is no such key, at the flow.
    pub fn mistake(&mut self, key: &str, message: impl Into<String>) {
        self.mistake_within(&[key], message);
    }

    /// Notes a mistake as far along a path of keys and positions as the file has them, such as `["nodes", "a", "next"]`.
    pub fn mistake_within(&mut self, path: &[&str], message: impl Into<String>) {
        let mut steps = path.iter();
        let mut found = steps.next().and_then(|key| self.entry(key)).map(|entry| (entry.place, &entry.value));
        while let Some(within) = found.zip(steps.next()).and_then(|((_, element), step)| element.within(step)) {
            found = Some(within);
        }
        let place = found.map_or(self.place, |(key, value)| match value.content {
            Content::Scalar(_) => value.place,
            _ => key,
        });
        self.mistake_at(place, message);
    }

    /// Declares the fields of the flow's reply, so that misspelt names are caught in the flows after it.
    pub fn replies_with<'n>(&mut self, fields: impl IntoIterator<Item = &'n str>) {
        self.replies = Some(self.reading.names.new_set(Some(fields)));
    }

    /// Reads templates that will see these fields too.
    pub fn seeing<T>(&mut self, fields: &[&str], read: impl FnOnce(&mut Self) -> T) -> T {
        let wider = self.reading.names.new_set(Some(fields.iter().copied()));
        self.reading.names.include(wider, self.sees);
        self.seeing_only(wider, read)
    }

    /// Reads templates that will see only these fields.
    pub fn seeing_only<T>(&mut self, names: Names, read: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.sees, names);
        let result = read(self);
        self.sees = outer;
        result
    }

    /// A new set of these names or, with `None`, one that may hold any.
    pub fn names(&mut self, names: Option<&[&str]>) -> Names {
        self.reading.names.new_set(names.map(|names| names.iter().copied()))
    }

    /// Adds to `set` all that `other` holds, now or later.
    pub fn include(&mut self, set: Names, other: Names) {
        self.reading.names.include(set, other);
    }

    /// Notes that the flow reads this field, although no template of the file says so.
    pub fn needs(&mut self, field: &str) {
        self.reading.names.need(self.sees, field.to_owned(), self.place);
    }

    /// Reads the keys of the map under `key`.
    pub fn map<T>(&mut self, key: &'static str, read: impl FnOnce(&mut Spec<'_, 'r>) -> T) -> Option<T> {
        let node = self.take(key, Shape::Map)?;
        self.reading.read_map(&node, self.sees, read)
    }

    /// Reads each map in the list under `key`. `read` is also given the position, and the list's length.
    pub fn list<T>(&mut self, key: &'static str, mut read: impl FnMut(&mut Spec<'_, 'r>, usize, usize) -> T) -> Vec<T> {
        match self.take(key, Shape::List).map(|node| node.content) {
            Some(Content::List(items)) if !items.is_empty() => {
                let (sees, len) = (self.sees, items.len());
                let each = items.iter().enumerate();
                each.filter_map(|(index, item)| self.reading.read_map(item, sees, |spec| read(spec, index, len)))
                    .collect()
            }
            other => self.misshapen(key, other.is_some(), "a list with at least one item"),
        }
    }

    /// Reads each map in the map under `key`. `read` is also given its name.
    pub fn named<T>(&mut self, key: &'static str, mut read: impl FnMut(&mut Spec<'_, 'r>, &str) -> T) -> Vec<T> {
        match self.take(key, Shape::MapOfMaps).map(|node| node.content) {
            Some(Content::Map(entries)) if !entries.is_empty() => {
                let read_entry = |entry: &Entry| {
                    self.reading.read_map(&entry.value, self.sees, |spec| {
                        spec.place = entry.place;
                        read(spec, &entry.key)
                    })
                };
                entries.iter().filter(|entry| !entry.value.is_null()).filter_map(read_entry).collect()
            }
            other => self.misshapen(key, other.is_some(), "a map with at least one entry"),
        }
    }

    /// Reads these keys as a flow, as in `spec.map("judge", |spec| spec.flow())`. After a mistake it never runs.
    pub fn flow(&mut self) -> AnyFlow {
        let (resolver, sees) = (self.reading.resolver, self.sees);
        let flow = self.seeing_only(sees, |spec| resolver.flow(spec));
        self.complete &= flow.is_some();
        flow.unwrap_or_else(|| AnyFlow::from_fn(async |_, message: Message| Ok(message)))
    }

    pub(crate) fn entry(&self, key: &str) -> Option<&Entry> {
        self.entries.iter().find(|entry| *entry.key == *key && !entry.value.is_null())
    }

    pub(crate) fn take(&mut self, key: &'static str, shape: Shape) -> Option<Element> {
        if !self.was_asked(key) {
            self.asked.push((key, shape));
        }
        self.entry(key).map(|entry| entry.value.clone())
    }

    pub(crate) fn mistake_at(&mut self, place: Place, message: impl Into<String>) {
        self.reading.mistakes.push((place, message.into()));
    }

    fn misshapen<T>(&mut self, key: &str, present: bool, wanted: &str) -> Vec<T> {
        if present {
            self.mistake(key, format!("`{key}` must be {wanted}"));
        }
        Vec::new()
    }

    fn report_unknown_keys(&mut self) {
        for Entry { key, place, .. } in std::mem::take(&mut self.entries) {
            if self.complete && !self.was_asked(&key) {
                let known = match &*key {
                    "schedule" | "subscribe" | "when_busy" => "; it belongs at the top of a flow file".to_owned(),
                    "on_error" | "with" | "set" | "stop_if" if self.was_asked("when_busy") => {
                        "; it belongs on a child".to_owned()
                    }
                    _ => alternatives(&key, "keys here", self.asked.iter().map(|(key, _)| *key)),
                };
                self.mistake_at(place, format!("unknown key `{key}`{known}"));
            }
        }
    }
}
