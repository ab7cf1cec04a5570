//! The keys beside `use`, laid over those of the flow that is used.

use super::Kinds;
use crate::{
    data::alternatives,
    spec::{Content, Element, Entry, Place},
};

/// The keys that say how a parent treats its child, whichever flow that is.
pub(super) const CHILD_KEYS: [&str; 11] =
    ["name", "with", "set", "stop_if", "on_error", "if", "next", "approve", "parameters", "fresh", "background"];

/// The keys that give each of some fields a type.
const TYPED_KEYS: [&str; 4] = ["input", "state", "schema", "parameters"];

pub(super) struct Merger<'a> {
    pub kinds: &'a Kinds,
    pub mistakes: &'a mut Vec<(Place, String)>,
}

impl Merger<'_> {
    /// Maps merge deeply, a map reaches into a flow's list of children by their names, and all else is replaced.
    pub fn merge(&mut self, base: &mut Vec<Entry>, overrides: Vec<Entry>) {
        let is_flow = flow_named(base, self.kinds).is_some();
        for over in overrides {
            let Some(under) = base.iter_mut().find(|under| under.key == over.key) else {
                base.push(over);
                continue;
            };
            match (&mut under.value.content, over.value.content) {
                (Content::Map(under), Content::Map(fields)) => {
                    if TYPED_KEYS.contains(&&*over.key) {
                        spell_out_types(under, &fields);
                    }
                    self.merge_child(under, fields);
                }
                (Content::List(children), Content::Map(named)) if is_flow && children.iter().any(is_child) => {
                    self.merge_by_name(children, named);
                }
                (_, content) => *under = Entry { value: Element { content, ..over.value }, ..over },
            }
        }
    }

    fn merge_child(&mut self, under: &mut Vec<Entry>, over: Vec<Entry>) {
        // One kind's keys make no sense on another.
        if flow_named(&over, self.kinds).zip(flow_named(under, self.kinds)).is_some_and(|(new, old)| new != old) {
            under.retain(|entry| CHILD_KEYS.contains(&&*entry.key));
        }
        self.merge(under, over);
    }

    /// `null` removes a child.
    fn merge_by_name(&mut self, children: &mut Vec<Element>, overrides: Vec<Entry>) {
        let names = Vec::from_iter(children.iter().enumerate().map(|(position, child)| name_of(child, position)));
        for Entry { key, place, value } in overrides {
            let used = || children.iter().position(|child| text_at(child, "use").is_some_and(|used| used == *key));
            let Some(position) = names.iter().position(|name| *name == *key).or_else(used) else {
                let known = alternatives(&key, "children", names.iter().map(String::as_str));
                self.mistakes.push((place, format!("the flow that is used has no child named `{key}`{known}")));
                continue;
            };
            match (&mut children[position].content, value.content) {
                (Content::Map(under), Content::Map(over)) => self.merge_child(under, over),
                (_, content) => children[position] = Element { content, ..value },
            }
        }
        children.retain(|child| !child.is_null());
    }
}

fn is_child(item: &Element) -> bool {
    ["kind", "use", "name"].iter().any(|key| item.within(key).is_some())
}

fn name_of(child: &Element, position: usize) -> String {
    text_at(child, "name").unwrap_or_else(|| position.to_string())
}

fn text_at(map: &Element, key: &str) -> Option<String> {
    map.within(key).map(|(_, value)| value.as_str().map_or_else(|| value.json().to_string(), Into::into))
}

/// Writes `n: integer` as `n: {type: integer}` where more is said of `n`, so that a new default keeps the type.
fn spell_out_types(fields: &mut [Entry], overrides: &[Entry]) {
    let is_refined =
        |name| overrides.iter().any(|over| over.key == name && matches!(over.value.content, Content::Map(_)));
    for field in fields.iter_mut().filter(|field| field.value.as_str().is_some() && is_refined(field.key.clone())) {
        field.value.content = Content::Map(vec![Entry { key: "type".into(), ..field.clone() }]);
    }
}

/// What kind of flow a map stands for, if it stands for one. Every `use` counts as the same.
fn flow_named<'a>(entries: &'a [Entry], kinds: &Kinds) -> Option<&'a str> {
    entries.iter().find_map(|entry| match (&*entry.key, entry.value.as_str()?) {
        ("kind", kind) => kinds.get(kind).map(|_| kind),
        ("use", _) => Some("use"),
        _ => None,
    })
}
