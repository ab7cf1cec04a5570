//! Which flow of a definition is at which path, and so who owns each part of an instance's state.

use std::sync::Arc;

use crate::{
    AnyFlow, Change, Child, Code, Error, Expected, List, Message, Outline, Result, StateTree, Update, Value, Was,
    frame::within,
    journal::Entrance,
    state::{MEMOS, MOVED, UNOWNED, join},
};

pub(crate) struct Layout {
    root: Outline,
    /// The path of each flow that has moved, with its earlier place.
    moves: Vec<(Arc<str>, Was)>,
    signals: Vec<Arc<dyn Expected>>,
}

#[derive(PartialEq, PartialOrd)]
enum Ownership {
    None,
    /// The field is at or below a flow that does not say what it keeps.
    Possible,
    Declared,
}

impl Layout {
    pub fn new(root: Outline) -> Self {
        let (mut moves, mut open) = (Vec::new(), vec![(Arc::<str>::default(), &root)]);
        let mut signals = Vec::new();
        while let Some((path, flow)) = open.pop() {
            signals.extend(flow.signal.clone());
            open.extend(flow.children.iter().map(|child| (join(&path, &child.name), child)));
            if let Some(was) = &flow.was {
                let names = Vec::from_iter(path.split('/'));
                let start = was.from_above.map_or(0, |levels| names.len().saturating_sub(levels));
                let earlier = join(&names[..start].join("/"), if was.path == "." { "" } else { &was.path }).to_string();
                moves.push((path, Was { path: earlier, ..was.clone() }));
            }
        }
        Self { root, moves, signals }
    }

    /// Refuses a signal that none of the flows which are known to wait for it can take.
    pub fn check_signal(&self, name: &str, fields: &Message) -> Result<()> {
        let verdicts = self.signals.iter().filter(|it| it.name() == name).map(|it| it.check(fields));
        verdicts.reduce(|first, other| other.or(first)).unwrap_or(Ok(()))
    }

    /// The flow at a path, or else the last one on the way there.
    fn find(&self, path: &str) -> Result<&Outline, &Outline> {
        path.split('/').filter(|name| !name.is_empty()).try_fold(&self.root, |flow, name| {
            let named = |name| flow.children.iter().find(|child| child.name == name);
            named(name).or_else(|| named("*")).ok_or(flow)
        })
    }

    fn ownership(&self, path: &str, field: &str) -> Ownership {
        let found = self.find(path);
        let (Ok(flow) | Err(flow)) = found;
        match &flow.keeps {
            None if !flow.stateless => Ownership::Possible,
            Some(kept) if found.is_ok() && kept.iter().any(|name| **name == *field || field == MEMOS) => {
                Ownership::Declared
            }
            _ => Ownership::None,
        }
    }

    /// The fields that no flow owns, each as `PATH/FIELD`.
    pub fn unowned(&self, state: &StateTree) -> Vec<Arc<str>> {
        let places = state.flatten().into_keys().filter(|(_, field)| !field.starts_with('.'));
        places
            .filter(|(path, field)| self.ownership(path, field) == Ownership::None)
            .map(|(path, field)| join(&path, &field))
            .collect()
    }

    /// The changes that fit a state to this layout: they make each move once, and note what is left unowned.
    pub fn adapt(&self, state: &StateTree) -> Result<Vec<Change>> {
        let (mut changes, at_root) =
            (Vec::new(), |field: &str, update| Change { child: "".into(), field: field.into(), update });
        for (to, was) in &self.moves {
            let mark = Value::from(format!("{} -> {to}", was.path));
            if !state.fields[MOVED].as_array().is_some_and(|made| made.contains(&mark)) {
                changes.extend(self.take_over(state, to, was));
                changes.push(at_root(MOVED, Update::Append(vec![mark].into())));
            }
        }
        // Fields are vacated before any is filled, so that two flows can swap places.
        changes.sort_by_key(|change| change.update != Update::Remove);
        let unowned: List = self.unowned(&state.clone().with(&changes)?).into_iter().collect();
        if state.fields[UNOWNED].as_array().map_or(!unowned.is_empty(), |noted| *noted != unowned) {
            changes.push(at_root(UNOWNED, Update::Replace(unowned.into())));
        }
        Ok(changes)
    }

    fn take_over(&self, state: &StateTree, to: &str, was: &Was) -> Vec<Change> {
        let (fields, mut changes) = (state.flatten(), Vec::new());
        let is_vacated = |path: &str| self.moves.iter().any(|(to, was)| was.path == path && **to != *path);
        for ((path, field), value) in fields.iter().filter(|((path, _), _)| within(path, &was.path)) {
            let below = path[was.path.len()..].trim_start_matches('/');
            let renamed = was.renamed.get(&**field).filter(|_| below.is_empty());
            let place = (join(to, below), renamed.map_or(field.clone(), |name| name.as_str().into()));
            let is_claimed = match self.ownership(&place.0, &place.1) {
                Ownership::Declared => true,
                Ownership::Possible => self.ownership(path, field) == Ownership::None && !field.starts_with('.'),
                Ownership::None => false,
            };
            if is_claimed && (!fields.contains_key(&place) || is_vacated(&place.0)) {
                changes.push(Change { child: path.clone(), field: field.clone(), update: Update::Remove });
                changes.push(Change { child: place.0, field: place.1, update: Update::Replace(value.clone()) });
            }
        }
        changes
    }

    /// A root flow that goes straight down to an entrance, so that this works on the state at its own path.
    pub fn enter(&self, Entrance { path, name, .. }: &Entrance) -> Result<AnyFlow> {
        let moved = self.moves.iter().filter(|(_, was)| was.path == **path).map(|(to, _)| to);
        let found = moved.chain([path]).find_map(|path| {
            let (_, flow) = self.find(path).ok()?.entrances.iter().find(|(known, _)| *known == name)?;
            Some((path, flow.clone()))
        });
        let missing = format_args!("the flow's outline has nothing at `{path}` that works in the background");
        let (path, entrance) = found.ok_or_else(|| Error::new(Code::InvalidFlow, missing))?;
        Ok(path.rsplit('/').filter(|name| !name.is_empty()).fold(entrance, |inner, name| {
            let child = Child::new(name, inner);
            AnyFlow::from_fn(async move |cx, message: Message| cx.forward(&child, message).await)
        }))
    }
}
