//! Collections that last as long as the process.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    future::ready,
    ops::Bound,
};

use flowact_actors::{Id, Result};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;

use super::{Collection, Collections, Embedded, Passage, Space, Vectors};

/// The collections of a runtime that has no store.
#[derive(Default)]
pub struct MemoryCollections(Mutex<All>);

#[derive(Default)]
struct All {
    ids: HashMap<(String, String), i64>,
    collections: HashMap<i64, Held>,
    last_id: i64,
}

#[derive(Clone, Default)]
struct Held {
    space: Option<Space>,
    passages: BTreeMap<i64, (String, Embedded)>,
    sources: HashMap<String, HashMap<Id, i64>>,
    last_position: i64,
    removals: u64,
}

impl MemoryCollections {
    fn with<T: Send + 'static>(&self, collection: i64, act: impl FnOnce(&mut Held) -> T) -> BoxFuture<'_, Result<T>> {
        Box::pin(ready(Ok(act(self.0.lock().collections.get_mut(&collection).unwrap_or(&mut Held::default())))))
    }
}

impl Collections for MemoryCollections {
    fn branched(&self, from: &str, to: &str) {
        let All { ids, collections, last_id } = &mut *self.0.lock();
        let originals = ids.iter().filter(|((tenant, _), _)| tenant == from);
        let copies = originals.filter_map(|((_, name), id)| Some((name.clone(), collections.get(id)?.clone())));
        for (name, copy) in Vec::from_iter(copies) {
            *last_id += 1;
            ids.insert((to.into(), name), *last_id);
            collections.insert(*last_id, copy);
        }
    }

    fn find<'a>(&'a self, tenant: &'a str, name: &'a str) -> BoxFuture<'a, Result<Option<Collection>>> {
        let all = self.0.lock();
        let found = all.ids.get(&(tenant.into(), name.into())).and_then(|&id| {
            let Held { space, passages, removals, .. } = all.collections.get(&id)?;
            let last = passages.last_key_value().map_or(0, |(position, _)| *position);
            Some(Collection { id, space: space.clone()?, passages: passages.len() as u64, last, removals: *removals })
        });
        Box::pin(ready(Ok(found)))
    }

    fn create<'a>(&'a self, tenant: &'a str, name: &'a str, space: Space) -> BoxFuture<'a, Result<()>> {
        let All { ids, collections, last_id } = &mut *self.0.lock();
        ids.entry((tenant.into(), name.into())).or_insert_with(|| {
            *last_id += 1;
            collections.insert(*last_id, Held { space: Some(space), ..Held::default() });
            *last_id
        });
        Box::pin(ready(Ok(())))
    }

    fn holds<'a>(&'a self, collection: i64, source: &'a str, digests: &'a [Id]) -> BoxFuture<'a, Result<Vec<bool>>> {
        self.with(collection, |held| {
            let known = held.sources.get(source);
            digests.iter().map(|digest| known.is_some_and(|known| known.contains_key(digest))).collect()
        })
    }

    fn add<'a>(&'a self, collection: i64, source: &'a str, passages: Vec<Embedded>) -> BoxFuture<'a, Result<()>> {
        self.with(collection, |held| {
            let known = held.sources.entry(source.into()).or_default();
            for passage in passages {
                known.entry(passage.digest).or_insert_with(|| {
                    held.last_position += 1;
                    held.passages.insert(held.last_position, (source.into(), passage));
                    held.last_position
                });
            }
        })
    }

    fn retain<'a>(&'a self, collection: i64, source: &'a str, digests: HashSet<Id>) -> BoxFuture<'a, Result<()>> {
        self.with(collection, |held| {
            let Some(known) = held.sources.get_mut(source) else { return };
            for (_, position) in known.extract_if(|digest, _| !digests.contains(digest)) {
                held.passages.remove(&position);
                held.removals += 1;
            }
            if known.is_empty() {
                held.sources.remove(source);
            }
        })
    }

    fn vectors(&self, collection: i64, after: i64, limit: usize) -> BoxFuture<'_, Result<Vectors>> {
        self.with(collection, |held| {
            let mut page = Vectors::default();
            for (position, (_, passage)) in held.passages.range((Bound::Excluded(after), Bound::Unbounded)).take(limit)
            {
                page.rows.push((*position, passage.digest));
                page.values.extend(&passage.vector);
            }
            page
        })
    }

    fn passages(&self, collection: i64, positions: Vec<i64>) -> BoxFuture<'_, Result<Vec<Option<Passage>>>> {
        let passage = |(source, held): &(String, Embedded)| Passage { text: held.text.clone(), source: source.clone() };
        self.with(collection, |held| positions.iter().map(|at| held.passages.get(at).map(passage)).collect())
    }

    fn delete(&self, collection: i64) -> BoxFuture<'_, Result<()>> {
        let mut all = self.0.lock();
        all.ids.retain(|_, id| *id != collection);
        all.collections.remove(&collection);
        Box::pin(ready(Ok(())))
    }
}
