//! Pages of a listing.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Refusal;

const DEFAULT_LIMIT: usize = 100;
pub(super) const MAX_LIMIT: usize = 1000;

/// `?limit=&after=`.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Paging {
    /// The size of the page: 100 by default, and at most 1,000.
    limit: Option<usize>,
    /// The `next` of the page before.
    pub after: Option<String>,
}

impl Paging {
    pub fn limit(&self) -> Result<usize, Refusal> {
        match self.limit.unwrap_or(DEFAULT_LIMIT) {
            limit @ 1..=MAX_LIMIT => Ok(limit),
            _ => Err(Refusal::malformed(format_args!("`limit` must be from 1 to {MAX_LIMIT}"))),
        }
    }
}

/// Reads a run's place in the store's listing from a cursor.
pub(super) fn position(cursor: &str) -> Result<u64, Refusal> {
    let position = cursor.parse::<i64>().ok().and_then(|position| position.try_into().ok());
    position.ok_or_else(|| Refusal::malformed("`after` must be the `next` of an earlier page"))
}

#[derive(Serialize, JsonSchema)]
#[schemars(inline)]
pub(super) struct Page<T> {
    pub items: Vec<T>,
    /// `null` on the last page.
    pub next: Option<String>,
}

impl<T> Page<T> {
    /// `items` has more than `limit` if there is a next page.
    pub fn new(mut items: Vec<T>, limit: usize, cursor: impl FnOnce(&T) -> String) -> Self {
        let has_more = items.len() > limit;
        items.truncate(limit);
        Self { next: items.last().filter(|_| has_more).map(cursor), items }
    }
}
