//! A flow's private fields, the changes to them, and how to take a change back.

use std::{
    collections::{BTreeMap, hash_map::Entry},
    sync::Arc,
};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::{Code, Error, List, Message, Result, Value};

/// The field in which a flow's [memos](crate::Memo) wait for its next call.
pub(crate) const MEMOS: &str = ".memos";
/// The root's field that lists the moves of state which have been made, so that none is made twice.
pub(crate) const MOVED: &str = ".moved";
/// The root's field that lists the state which was last reported as unowned.
pub(crate) const UNOWNED: &str = ".unowned";

/// What restores a field.
pub(crate) enum Undo {
    Restore(Option<Value>),
    Truncate(usize),
}

pub(crate) fn append(fields: &mut Message, field: &str, items: &List) -> Result<Undo> {
    let appended = fields.update(field, |value| match value {
        Value::Array(list) => {
            let len = list.len();
            list.extend(items.iter().cloned());
            Ok(Undo::Truncate(len))
        }
        other => Err(Error::new(
            Code::InvalidState,
            format_args!("cannot append to `{field}`, whose type is {}", other.type_name()),
        )),
    });
    appended.unwrap_or_else(|| Ok(Undo::Restore(fields.insert(field, items.clone()))))
}

impl Undo {
    pub fn apply(self, fields: &mut Message, field: Arc<str>) {
        match self {
            Self::Restore(Some(old)) => drop(fields.insert(field, old)),
            Self::Restore(None) => drop(fields.remove(&field)),
            Self::Truncate(len) => drop(fields.update(&field, |value| {
                if let Value::Array(list) = value {
                    list.truncate(len);
                }
            })),
        }
    }
}

/// One write to the state of a flow within an instance.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Change {
    /// The flow's path below the instance, such as `panel/critic`; empty for the root.
    #[serde(default, skip_serializing_if = "str::is_empty")]
    pub child: Arc<str>,
    /// The field's name.
    pub field: Arc<str>,
    /// What happened to it.
    #[serde(flatten)]
    pub update: Update,
}

/// What a [`Change`] does to its field.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Update {
    /// The field now holds this.
    Replace(Value),
    /// The array gained these items.
    Append(List),
    /// The array kept only so many of its first items.
    Truncate(usize),
    /// The field is gone.
    Remove,
}

/// One change for each field, with the same result as all of them in turn.
pub(crate) fn coalesce(changes: Vec<Change>) -> Vec<Change> {
    let mut net: Vec<Change> = Vec::new();
    let mut places = HashMap::default();
    for change in changes {
        match places.entry((change.child.clone(), change.field.clone())) {
            Entry::Vacant(place) => {
                place.insert(net.len());
                net.push(change);
            }
            Entry::Occupied(place) => match (&mut net[*place.get()].update, change.update) {
                (Update::Append(list) | Update::Replace(Value::Array(list)), Update::Append(more)) => {
                    list.extend(more.iter().cloned());
                }
                (update @ Update::Remove, Update::Append(items)) => *update = Update::Replace(items.into()),
                (update, later) => *update = later,
            },
        }
    }
    net
}

/// The state of a flow and of every flow under it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct StateTree {
    /// The flow's own fields.
    #[serde(skip_serializing_if = "Message::is_empty")]
    pub fields: Message,
    /// The children that have any state, by name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty", with = "flat")]
    #[cfg_attr(feature = "schemars", schemars(with = "BTreeMap<String, Message>"))]
    pub children: BTreeMap<Arc<str>, StateTree>,
}

impl StateTree {
    pub(crate) fn apply(&mut self, change: &Change) -> Result<()> {
        let fields = &mut self.descend(&change.child).fields;
        match &change.update {
            Update::Replace(value) => drop(fields.insert(change.field.clone(), value.clone())),
            Update::Append(items) => drop(append(fields, &change.field, items)?),
            Update::Truncate(len) => Undo::Truncate(*len).apply(fields, change.field.clone()),
            Update::Remove => drop(fields.remove(&change.field)),
        }
        Ok(())
    }

    pub(crate) fn with(mut self, changes: &[Change]) -> Result<Self> {
        changes.iter().try_for_each(|change| self.apply(change)).map(|()| self)
    }

    /// Every field's value, by its flow's path and its name.
    pub(crate) fn flatten(&self) -> BTreeMap<(Arc<str>, Arc<str>), Value> {
        let (mut flat, mut open) = (BTreeMap::new(), vec![(Arc::<str>::default(), self)]);
        while let Some((path, tree)) = open.pop() {
            open.extend(tree.children.iter().map(|(name, tree)| (join(&path, name), tree)));
            flat.extend(tree.fields.iter().map(|(name, value)| ((path.clone(), name.clone()), value.clone())));
        }
        flat
    }

    /// The changes that make this state into `target`. A list that only gets shorter is not written again.
    pub(crate) fn changes_to(&self, target: &Self) -> Vec<Change> {
        let (mut present, mut changes) = (self.flatten(), Vec::new());
        for (place, value) in target.flatten() {
            let update = match (present.remove(&place), value) {
                (Some(old), value) if old == value => continue,
                (Some(Value::Array(old)), Value::Array(list)) if old.starts_with(&list) => Update::Truncate(list.len()),
                (_, value) => Update::Replace(value),
            };
            changes.push(Change { child: place.0, field: place.1, update });
        }
        changes.extend(present.into_keys().map(|(child, field)| Change { child, field, update: Update::Remove }));
        changes
    }

    /// Drops the memos of a run that goes on after all.
    pub(crate) fn forget_memos_of(&mut self, run: &Value) {
        if let Some(Value::Array(memos)) = self.fields.remove(MEMOS) {
            let is_other = |memo: &&Value| memo.as_object().is_none_or(|memo| memo["run"] != *run);
            let others: List = memos.iter().filter(is_other).cloned().collect();
            self.fields.extend((!others.is_empty()).then_some((MEMOS, others)));
        }
        self.children.values_mut().for_each(|child| child.forget_memos_of(run));
    }

    /// The state as the flows know it, without what the kernel keeps beside it.
    pub(crate) fn without_bookkeeping(mut self) -> Self {
        [MEMOS, MOVED, UNOWNED].into_iter().for_each(|field| drop(self.fields.remove(field)));
        let children = self.children.into_iter().map(|(name, child)| (name, child.without_bookkeeping()));
        Self { children: children.filter(|(_, child)| *child != Self::default()).collect(), ..self }
    }

    pub(crate) fn descend(&mut self, path: &str) -> &mut Self {
        let names = path.split('/').filter(|name| !name.is_empty());
        names.fold(self, |tree, name| tree.children.entry(name.into()).or_default())
    }

    pub(crate) fn bytes(&self) -> usize {
        Value::Object(self.fields.clone()).bytes() + self.children.values().map(Self::bytes).sum::<usize>()
    }
}

/// The path of a flow below another. That of the root is empty.
pub(crate) fn join(outer: &str, inner: &str) -> Arc<str> {
    if outer.is_empty() || inner.is_empty() { [outer, inner].concat() } else { [outer, inner].join("/") }.into()
}

/// Children are written as a map from path to fields, because nested JSON would pass a parser's depth limit.
mod flat {
    use serde::{Deserializer, Serializer};

    use super::*;

    type Children = BTreeMap<Arc<str>, StateTree>;

    pub fn serialize<S: Serializer>(children: &Children, serializer: S) -> Result<S::Ok, S::Error> {
        let mut flat = BTreeMap::new();
        let mut open: Vec<_> = children.iter().map(|(name, tree)| (name.to_string(), tree)).collect();
        while let Some((path, tree)) = open.pop() {
            open.extend(tree.children.iter().map(|(name, tree)| (format!("{path}/{name}"), tree)));
            if !tree.fields.is_empty() {
                flat.insert(path, &tree.fields);
            }
        }
        flat.serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Children, D::Error> {
        let mut root = StateTree::default();
        for (path, fields) in BTreeMap::<String, Message>::deserialize(deserializer)? {
            root.descend(&path).fields = fields;
        }
        Ok(root.children)
    }
}
