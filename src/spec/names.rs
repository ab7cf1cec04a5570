//! Which field names can reach each template, so that one that nothing provides is reported at load.

use std::collections::{BTreeSet, HashSet};

use super::Place;
use crate::data::alternatives;

/// A set of field names, from [`Spec::names`](super::Spec::names). It may go on growing until the whole definition is
/// read, and then each name that a template uses must be in the set that the template sees.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Names(usize);

#[derive(Default)]
struct Set {
    own: Vec<String>,
    included: Vec<Names>,
    /// It may hold any name, so nothing can be said.
    open: bool,
}

#[derive(Default)]
pub(crate) struct NameTable {
    sets: Vec<Set>,
    needs: Vec<(Names, String, Place)>,
}

impl NameTable {
    /// `None` gives a set that may hold any name.
    pub fn new_set<'a>(&mut self, names: Option<impl IntoIterator<Item = &'a str>>) -> Names {
        let open = names.is_none();
        self.sets.push(Set { own: names.into_iter().flatten().map(Into::into).collect(), included: Vec::new(), open });
        Names(self.sets.len() - 1)
    }

    pub fn include(&mut self, set: Names, other: Names) {
        self.sets[set.0].included.push(other);
    }

    /// The names of a set that stands alone.
    pub fn all_of(&self, set: Names) -> Option<Vec<String>> {
        Some(&self.sets[set.0]).filter(|set| !set.open && set.included.is_empty()).map(|set| set.own.clone())
    }

    pub fn need(&mut self, set: Names, name: String, place: Place) {
        self.needs.push((set, name, place));
    }

    pub fn unmet_needs(&self) -> impl Iterator<Item = (Place, String)> {
        self.needs.iter().filter_map(|(set, name, place)| {
            let known = self.known_without(*set, name)?;
            Some((*place, format!("nothing provides `{name}` here{}", alternatives(name, "fields", known))))
        })
    }

    /// All the names in the set, unless `name` is or may be one.
    fn known_without(&self, set: Names, name: &str) -> Option<BTreeSet<&str>> {
        let (mut known, mut seen, mut open) = (Vec::new(), HashSet::new(), vec![set]);
        while let Some(next) = open.pop() {
            let set = &self.sets[next.0];
            if set.open || set.own.iter().any(|own| own == name) {
                return None;
            }
            known.push(&set.own);
            open.extend(set.included.iter().rev().filter(|included| seen.insert(**included)));
        }
        Some(known.into_iter().flatten().map(String::as_str).collect())
    }
}
