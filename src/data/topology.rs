//! Who hears whom, among the members of a group or a society.

use std::collections::{BTreeSet, HashMap};

use super::{alternatives, excerpt};
use crate::{Id, Message, Value};

const MAX_LINKS: usize = 1_000_000;
const FORMS: &str = "`all`, `ring`, `star`, `{random: N}`, or for each member's name a list of those that it hears";

pub(crate) enum Topology {
    All,
    /// Each hears the one before it and the one after it.
    Ring,
    /// The first hears all, and the others hear only the first.
    Star,
    /// Each hears so many others.
    Random(usize),
    /// A member that is not listed hears nobody.
    Listed(Message),
}

impl Topology {
    pub fn read(value: &Value) -> Result<Self, String> {
        let random = |fields: &Message| usize::try_from(fields["random"].as_i64().filter(|_| fields.len() == 1)?).ok();
        match (value.as_str(), value) {
            (Some("all"), _) | (_, Value::Null) => Ok(Self::All),
            (Some("ring"), _) => Ok(Self::Ring),
            (Some("star"), _) => Ok(Self::Star),
            (_, Value::Object(fields)) if let Some(count) = random(fields) => Ok(Self::Random(count)),
            (_, Value::Object(fields)) if fields.iter().all(|(_, heard)| heard.as_array().is_some()) => {
                Ok(Self::Listed(fields.clone()))
            }
            _ => Err(format!("a topology is {FORMS}, and not {}", excerpt(&value.to_string(), 80))),
        }
    }

    /// For each member, the positions of those that it hears, in order.
    pub fn links(&self, names: &[&str], seed: u64) -> Result<Vec<BTreeSet<usize>>, String> {
        let count = names.len();
        let each = match self {
            Self::All => count.saturating_sub(1),
            Self::Random(heard) => count.saturating_sub(1).min(*heard),
            Self::Ring | Self::Star => 2,
            Self::Listed(lists) => return listed(lists, names),
        };
        if count.saturating_mul(each) > MAX_LINKS {
            return Err(format!("a topology has at most {MAX_LINKS} links, and this has {count} times {each}"));
        }
        let heard_by = |member: usize| {
            let mut heard = match self {
                Self::Ring => BTreeSet::from([(member + count - 1) % count, (member + 1) % count]),
                Self::Star if member > 0 => BTreeSet::from([0]),
                Self::Random(_) => drawn(member, each, count, seed),
                _ => (0..count).collect(),
            };
            heard.remove(&member);
            heard
        };
        Ok((0..count).map(heard_by).collect())
    }
}

/// Floyd's sampling, by digests so that a seed gives the same graph in every release.
fn drawn(member: usize, wanted: usize, count: usize, seed: u64) -> BTreeSet<usize> {
    let mut chosen = BTreeSet::new();
    for last in count - 1 - wanted..count - 1 {
        let digest = Id::derive(&[&seed.to_le_bytes(), &(member as u64).to_le_bytes(), &(last as u64).to_le_bytes()]);
        if !chosen.insert((u128::from_be_bytes(*digest.as_bytes()) % (last as u128 + 1)) as usize) {
            chosen.insert(last);
        }
    }
    chosen.into_iter().map(|other| other + usize::from(other >= member)).collect()
}

fn listed(lists: &Message, names: &[&str]) -> Result<Vec<BTreeSet<usize>>, String> {
    let positions: HashMap<_, _> = names.iter().copied().zip(0..).collect();
    let position = |name: &str| {
        let known = || alternatives(name, "members", names.iter().copied());
        positions
            .get(name)
            .copied()
            .ok_or_else(|| format!("the topology names `{name}`, which is no member{}", known()))
    };
    let mut links = vec![BTreeSet::new(); names.len()];
    for (name, heard) in lists.iter() {
        let member: usize = position(name)?;
        for other in heard.as_array().into_iter().flat_map(|others| others.iter()) {
            links[member].insert(position(&super::as_text(other))?);
        }
        links[member].remove(&member);
    }
    Ok(links)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value as Json, json};

    use super::*;

    fn links(topology: Json, names: &[&str], seed: u64) -> Result<Json, String> {
        Ok(json!(Topology::read(&topology.into())?.links(names, seed)?))
    }

    #[test]
    fn each_form_gives_its_links_and_nobody_hears_itself() {
        for (topology, wanted) in [
            (json!("all"), json!([[1, 2, 3], [0, 2, 3], [0, 1, 3], [0, 1, 2]])),
            (json!({"random": 9}), json!([[1, 2, 3], [0, 2, 3], [0, 1, 3], [0, 1, 2]])),
            (json!("ring"), json!([[1, 3], [0, 2], [1, 3], [0, 2]])),
            (json!("star"), json!([[1, 2, 3], [0], [0], [0]])),
            (json!({"b": ["d", "a", "b"]}), json!([[], [0, 3], [], []])),
        ] {
            assert_eq!(links(topology, &["a", "b", "c", "d"], 0), Ok(wanted));
        }
        assert_eq!(links(json!("ring"), &["a"], 0), Ok(json!([[]])));
    }

    #[test]
    fn a_random_graph_has_its_degree_and_follows_its_seed() {
        let graph = |seed| Topology::Random(3).links(&["x"; 50], seed).unwrap();
        assert!(graph(1).iter().enumerate().all(|(member, heard)| heard.len() == 3 && !heard.contains(&member)));
        assert!(graph(1) == graph(1) && graph(1) != graph(2));
    }

    #[test]
    fn a_mistake_is_named() {
        assert!(links(json!("circle"), &["a"], 0).unwrap_err().contains("and not \"circle\""));
        assert!(links(json!({"ann": ["bop"]}), &["ann", "bob"], 0).unwrap_err().contains("did you mean `bob`"));
        assert!(links(json!("all"), &["x"; 1001], 0).unwrap_err().contains("at most 1000000 links"));
    }
}
