//! What a store must do to hold the `memory` kind's collections of texts and their vectors.

mod memory;

use std::{collections::HashSet, sync::Arc};

use flowact_actors::{Id, Result};
use futures_util::future::BoxFuture;

pub use memory::MemoryCollections;

/// Collections of passages. Each change is atomic, is durable once it returns, and is harmless to repeat.
///
/// A collection that has been deleted reads as empty and ignores changes.
pub trait Collections: Send + Sync + 'static {
    /// The tenant's collection of that name.
    fn find<'a>(&'a self, tenant: &'a str, name: &'a str) -> BoxFuture<'a, Result<Option<Collection>>>;

    /// Makes an empty collection, unless the tenant has one of that name.
    fn create<'a>(&'a self, tenant: &'a str, name: &'a str, space: Space) -> BoxFuture<'a, Result<()>>;

    /// For each digest, whether the source has a passage with it.
    fn holds<'a>(&'a self, collection: i64, source: &'a str, digests: &'a [Id]) -> BoxFuture<'a, Result<Vec<bool>>>;

    /// Adds the passages whose digests the source does not have yet.
    fn add<'a>(&'a self, collection: i64, source: &'a str, passages: Vec<Embedded>) -> BoxFuture<'a, Result<()>>;

    /// Removes the source's passages, but for those with these digests.
    fn retain<'a>(&'a self, collection: i64, source: &'a str, digests: HashSet<Id>) -> BoxFuture<'a, Result<()>>;

    /// The first `limit` vectors after that position, in order.
    fn vectors(&self, collection: i64, after: i64, limit: usize) -> BoxFuture<'_, Result<Vectors>>;

    /// The passage at each position, if it is still there.
    fn passages(&self, collection: i64, positions: Vec<i64>) -> BoxFuture<'_, Result<Vec<Option<Passage>>>>;

    /// Deletes a collection with all its passages.
    fn delete(&self, collection: i64) -> BoxFuture<'_, Result<()>>;

    /// Hears that a tenant's journals have been branched. A store that keeps those too has copied its collections with them.
    fn branched(&self, _from: &str, _to: &str) {}
}

/// A collection at one moment.
#[derive(Clone, Debug, PartialEq)]
pub struct Collection {
    /// Greater than that of any earlier collection, deleted ones included.
    pub id: i64,
    /// What made its vectors.
    pub space: Space,
    /// How many passages it holds.
    pub passages: u64,
    /// The position of its newest passage, or 0. A passage that is added later gets a greater one.
    pub last: i64,
    /// How many passages have been removed. While it stays the same, vectors that were read earlier still hold.
    pub removals: u64,
}

/// Vectors can be compared only if they have this in common.
#[derive(Clone, Debug, PartialEq)]
pub struct Space {
    /// The embedding model's name.
    pub model: String,
    /// The length of each vector.
    pub dimension: usize,
}

/// A passage on its way into a collection.
#[derive(Clone, Debug)]
pub struct Embedded {
    /// The passage.
    pub text: Arc<str>,
    /// The digest of its text.
    pub digest: Id,
    /// Its embedding.
    pub vector: Vec<f32>,
}

/// A stored passage.
#[derive(Clone, Debug, PartialEq)]
pub struct Passage {
    /// The passage.
    pub text: Arc<str>,
    /// The document that it is from; empty if none was named.
    pub source: String,
}

/// Consecutive passages of a collection, without their texts.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Vectors {
    /// Each one's position and digest.
    pub rows: Vec<(i64, Id)>,
    /// Their vectors, end to end.
    pub values: Vec<f32>,
}
