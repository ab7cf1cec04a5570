//! The service behind every `memory` flow, which joins the store, the embedding models and the cache.

use std::{collections::HashSet, num::NonZero, sync::Arc, thread, time::Duration};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;

use super::{
    cache::{Cache, PAGE_BYTES, last_position},
    nearest::{Nearest, normalize},
    off_the_actors,
};
use crate::{
    Code, Error, Id, Message, Result,
    model::Models,
    store::collections::{Collection, Collections, Embedded, Space, Vectors},
};

/// The passages that are embedded and committed together. A write that is cut off keeps its finished batches.
const BATCH: usize = 256;

const WRITE_ATTEMPTS: u32 = 10;

/// `[memory]` in `flowact.toml`.
#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Settings {
    model: Option<String>,
    cache_bytes: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self { model: None, cache_bytes: 1 << 30 }
    }
}

pub(crate) struct Archive {
    store: Arc<dyn Collections>,
    models: Models,
    default_model: Option<String>,
    cache: Mutex<Cache>,
    /// Held while a page is read, so that searches which start together read it once.
    reading: tokio::sync::Mutex<()>,
    searches: Semaphore,
}

/// What a call is about.
#[derive(Clone, Serialize)]
pub(super) struct Subject {
    #[serde(skip)]
    pub tenant: String,
    pub collection: Arc<str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<Arc<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<Arc<str>>,
}

impl Archive {
    pub fn new(store: Arc<dyn Collections>, models: Models, settings: Settings) -> Self {
        Self {
            store,
            models,
            default_model: settings.model,
            cache: Mutex::new(Cache::new(settings.cache_bytes)),
            reading: Default::default(),
            searches: Semaphore::new(thread::available_parallelism().map_or(1, NonZero::get)),
        }
    }

    /// Returns how many of the passages were new.
    pub(super) async fn write(&self, subject: &Subject, passages: Vec<(Id, Arc<str>)>) -> Result<usize> {
        for attempt in 0..WRITE_ATTEMPTS {
            let (collection, added) = self.add(subject, &passages).await?;
            // Last, so that a search never finds the document missing.
            if self.keep_only(subject, collection, &passages).await? {
                return Ok(added);
            }
            // At random, so that two writers do not meet again.
            tokio::time::sleep(Duration::from_millis(fastrand::u64(..20 << attempt))).await;
        }
        Err(Error::new(Code::Conflict, "other writes to this source kept taking its place: write again"))
    }

    /// Removes the source's other passages. Returns whether its own are all there, which another write of the source,
    /// on any node, may have removed in the same way.
    async fn keep_only(
        &self,
        subject: &Subject,
        collection: Option<Collection>,
        passages: &[(Id, Arc<str>)],
    ) -> Result<bool> {
        let source = subject.source.as_deref().filter(|source| !source.is_empty());
        let Some((collection, source)) = collection.zip(source) else { return Ok(true) };
        let digests: Vec<_> = passages.iter().map(|(digest, _)| *digest).collect();
        self.store.retain(collection.id, source, digests.iter().copied().collect()).await?;
        Ok(!self.store.holds(collection.id, source, &digests).await?.contains(&false))
    }

    /// Returns the collection, and how many of the passages were new to it.
    async fn add(&self, subject: &Subject, passages: &[(Id, Arc<str>)]) -> Result<(Option<Collection>, usize)> {
        let source = subject.source.as_deref().unwrap_or_default();
        let mut collection = self.find(subject).await?;
        let model = self.model(subject, collection.as_ref())?;
        let mut added = 0;
        for batch in passages.chunks(BATCH) {
            let digests: Vec<_> = batch.iter().map(|(digest, _)| *digest).collect();
            let held = match &collection {
                Some(collection) => self.store.holds(collection.id, source, &digests).await?,
                None => vec![false; batch.len()],
            };
            let new: Vec<_> = batch.iter().zip(held).filter(|(_, held)| !held).map(|(passage, _)| passage).collect();
            if new.is_empty() {
                continue;
            }
            let (space, vectors) = self.embed(&model, new.iter().map(|(_, text)| text.to_string()).collect()).await?;
            if collection.is_none() {
                self.store.create(&subject.tenant, &subject.collection, space.clone()).await?;
                collection = self.find(subject).await?;
            }
            let Some(collection) = &collection else {
                return Err(Error::new(Code::Conflict, "the collection was deleted during this write: write again"));
            };
            check_space(subject, collection, &space)?;
            added += new.len();
            let embedded = new.into_iter().cloned().zip(vectors);
            let embedded = embedded.map(|((digest, text), vector)| Embedded { text, digest, vector }).collect();
            self.store.add(collection.id, source, embedded).await?;
        }
        Ok((collection, added))
    }

    pub(super) async fn search(&self, subject: &Subject, query: &str, wanted: usize) -> Result<Vec<Message>> {
        let Some(collection) = self.find(subject).await? else { return Ok(Vec::new()) };
        let model = self.model(subject, Some(&collection))?;
        let (space, mut vectors) = self.embed(&model, vec![query.to_owned()]).await?;
        check_space(subject, &collection, &space)?;

        let _turn = self.searches.acquire().await;
        let (mut nearest, mut position) = (Nearest::new(vectors.pop().unwrap_or_default(), wanted), 0);
        while position < collection.last {
            let pages = self.pages_after(&collection, position).await?;
            let Some(last) = pages.last() else { break };
            position = last_position(last);
            let scan = move || {
                pages.iter().for_each(|page| nearest.scan(page));
                nearest
            };
            nearest = off_the_actors(scan).await?;
        }
        let positions = nearest.found.iter().map(|found| found.position).collect();
        let passages = self.store.passages(collection.id, positions).await?;
        let matches = nearest.found.iter().zip(passages).filter_map(|(found, passage)| {
            // The digits beyond these are noise of the arithmetic.
            let (passage, score) = (passage?, (f64::from(found.score) * 1e5).round() / 1e5);
            let source = Some(passage.source).filter(|source| !source.is_empty());
            Some(Message::new().with("text", passage.text).with("score", score).with("source", source))
        });
        Ok(matches.collect())
    }

    pub fn branched(&self, from: &str, to: &str) {
        self.store.branched(from, to);
    }

    pub async fn delete_collection(&self, tenant: &str, collection: Arc<str>) -> Result<()> {
        self.delete(&Subject { tenant: tenant.into(), collection, model: None, source: None }).await.map(drop)
    }

    /// Returns how many passages have gone.
    pub(super) async fn delete(&self, subject: &Subject) -> Result<u64> {
        let Some(before) = self.find(subject).await? else { return Ok(0) };
        let Some(source) = &subject.source else {
            self.store.delete(before.id).await?;
            self.cache.lock().forget(before.id);
            return Ok(before.passages);
        };
        self.store.retain(before.id, source, HashSet::new()).await?;
        Ok(self.find(subject).await?.map_or(0, |after| after.removals.saturating_sub(before.removals)))
    }

    async fn find(&self, subject: &Subject) -> Result<Option<Collection>> {
        self.store.find(&subject.tenant, &subject.collection).await
    }

    /// The model that the flow names, else the collection's own, else the default.
    fn model(&self, subject: &Subject, collection: Option<&Collection>) -> Result<String> {
        let own = collection.map(|collection| collection.space.model.as_str());
        let model = self.models.embedder_name(subject.model.as_deref().or(own).or(self.default_model.as_deref()));
        match own {
            Some(own) if own != model => Err(other_model(subject, own, model)),
            _ => Ok(model.to_owned()),
        }
    }

    async fn embed(&self, model: &str, texts: Vec<String>) -> Result<(Space, Vec<Vec<f32>>)> {
        let failed = |why: &dyn std::fmt::Display| {
            Error::new(Code::Model, format_args!("cannot embed with `{model}`, the `model` of this memory: {why}"))
        };
        let embedder = self.models.resolve_embedder(Some(model)).map_err(|error| failed(&error))?;
        let mut vectors = embedder.embed(&texts).await.map_err(|error| failed(&error))?;
        let dimension = vectors.first().map_or(0, Vec::len);
        let is_sound = |vector: &Vec<f32>| vector.len() == dimension && vector.iter().all(|value| value.is_finite());
        if vectors.len() != texts.len() || dimension == 0 || !vectors.iter().all(is_sound) {
            return Err(failed(&"it did not give each text a vector of finite numbers, all of one length"));
        }
        vectors.iter_mut().for_each(|vector| normalize(vector));
        Ok((Space { model: model.to_owned(), dimension }, vectors))
    }

    /// What the cache has past that position, or else one page from the store. Nothing at the end.
    async fn pages_after(&self, collection: &Collection, position: i64) -> Result<Vec<Arc<Vectors>>> {
        let cached = || Some(self.cache.lock().after(collection, position)).filter(|pages| !pages.is_empty());
        if let Some(pages) = cached() {
            return Ok(pages);
        }
        let _reading = self.reading.lock().await;
        if let Some(pages) = cached() {
            return Ok(pages);
        }
        let rows = PAGE_BYTES.div_ceil(collection.space.dimension * size_of::<f32>());
        let mut page = self.store.vectors(collection.id, position, rows).await?;
        if page.rows.is_empty() {
            return Ok(Vec::new());
        }
        page.rows.shrink_to_fit();
        page.values.shrink_to_fit();
        let page = Arc::new(page);
        self.cache.lock().keep(collection, position, &page);
        Ok(vec![page])
    }
}

fn check_space(subject: &Subject, collection: &Collection, space: &Space) -> Result<()> {
    let own = &collection.space;
    if own.model != space.model {
        return Err(other_model(subject, &own.model, &space.model));
    }
    if own.dimension != space.dimension {
        return Err(Error::new(
            Code::Conflict,
            format_args!(
                "the collection `{}` holds vectors of {} numbers, but `{}` now gives {}, so it is no longer the same \
                 model: restore that one, or delete the collection and write it again",
                subject.collection, own.dimension, own.model, space.dimension
            ),
        ));
    }
    Ok(())
}

fn other_model(subject: &Subject, own: &str, other: &str) -> Error {
    Error::new(
        Code::Conflict,
        format_args!(
            "the collection `{}` was embedded with `{own}`, whose vectors cannot be compared with those of `{other}`: \
             leave `model` out, use another collection, or delete this one and write it again",
            subject.collection
        ),
    )
}
