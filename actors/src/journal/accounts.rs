//! What a store keeps beside the journals: whose each instance is, what has been spent, and what quotas have left.

use std::{ops::Range, sync::Arc, time::Duration};

use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};

use super::{InstanceFilter, InstanceInfo, Journal};
use crate::{Address, Budget, Code, Error, Id, Result, Timestamp, Usage};

const MAX_TITLE_BYTES: usize = 1024;
const MAX_LABELS: usize = 64;
const MAX_LABEL_BYTES: usize = 256;

/// The part of a store that answers for users and money. [Commits](super::Commit) write most of it.
pub trait Accounts: Send + Sync {
    /// For each address its instance's card, which may be blank, or `None` if there is no such instance.
    fn cards<'a>(&'a self, addresses: &'a [Address]) -> BoxFuture<'a, Result<Vec<Option<Card>>>>;

    /// Like [`Journal::instances`], and heeds the filter's user, label and order.
    fn search<'a>(&'a self, filter: &'a InstanceFilter) -> BoxFuture<'a, Result<Vec<InstanceInfo>>>;

    /// A page of sums, in the byte order of their keys. A day's key is its [number](Spending::day).
    fn usage<'a>(&'a self, filter: &'a UsageFilter) -> BoxFuture<'a, Result<Vec<(String, Usage)>>>;

    /// Counts what the user has spent as nobody's.
    fn forget_user<'a>(&'a self, tenant: &'a str, user: &'a str) -> BoxFuture<'a, Result<()>>;

    /// An account's latest period, which may be over.
    fn period(&self, account: Id) -> BoxFuture<'_, Result<Option<Period>>>;

    /// Counts a model call unless the account's period is used up, in one step. A period that is over begins anew.
    fn draw(&self, account: Account, now: Timestamp) -> BoxFuture<'_, Result<bool>>;
}

/// What is known of an instance apart from its state.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Card {
    /// The id of the user who created it.
    pub owner: Option<Arc<str>>,
    /// What a listing calls it.
    pub title: Option<Arc<str>>,
    /// What listings can select it by.
    pub labels: Vec<Arc<str>>,
    /// For each rewind, the entries from the first run that it took back up to itself.
    pub(crate) rewinds: Vec<Range<u64>>,
}

impl Card {
    /// What a store finds the instance by.
    pub fn tags(&self) -> impl Iterator<Item = Id> {
        tags(self.owner.as_deref(), self.labels.iter().map(|label| &**label))
    }

    /// How often the instance was rewound.
    pub fn times_rewound(&self) -> usize {
        self.rewinds.len()
    }

    /// A rewind to a run that was itself taken back undoes the rewinds since that run.
    pub(crate) fn has_taken_back(&self, seq: u64) -> bool {
        let mut standing_before = u64::MAX;
        self.rewinds.iter().rev().any(|rewind| {
            let stands = rewind.end <= standing_before;
            standing_before = if stands { rewind.start } else { standing_before };
            stands && rewind.contains(&seq)
        })
    }

    pub(crate) fn amend(&mut self, Amendment { owner, title, labels, rewind }: Amendment) {
        self.owner = self.owner.take().or(owner);
        self.title = title.or(self.title.take()).filter(|title| !title.is_empty());
        if let Some(mut labels) = labels {
            labels.sort();
            labels.dedup();
            self.labels = labels;
        }
        self.rewinds.extend(rewind);
    }
}

fn tags<'a>(owner: Option<&str>, labels: impl Iterator<Item = &'a str>) -> impl Iterator<Item = Id> {
    let owner = owner.map(|owner| Id::derive(&[b"owner", owner.as_bytes()]));
    owner.into_iter().chain(labels.map(|label| Id::derive(&[b"label", label.as_bytes()])))
}

/// A change to a card. What it leaves out stays.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Amendment {
    pub owner: Option<Arc<str>>,
    pub title: Option<Arc<str>>,
    pub labels: Option<Vec<Arc<str>>>,
    pub rewind: Option<Range<u64>>,
}

impl Amendment {
    pub fn check(&self) -> Result<()> {
        let labels = self.labels.as_deref().unwrap_or_default();
        let excess = if self.title.as_ref().is_some_and(|title| title.len() > MAX_TITLE_BYTES) {
            format!("a title has at most {MAX_TITLE_BYTES} bytes")
        } else if labels.len() > MAX_LABELS || labels.iter().any(|it| !(1..=MAX_LABEL_BYTES).contains(&it.len())) {
            format!("an instance has at most {MAX_LABELS} labels, each of 1 to {MAX_LABEL_BYTES} bytes")
        } else {
            return Ok(());
        };
        Err(Error::new(Code::InvalidInput, excess))
    }
}

impl InstanceFilter {
    /// The [tags](Card::tags) that an instance must have.
    #[doc(hidden)]
    pub fn tags(&self) -> Vec<Id> {
        tags(self.user.as_deref(), self.label.as_deref().into_iter()).collect()
    }
}

/// An amount to add to the sums of the commit's tenant and flow.
#[derive(Clone, Debug, PartialEq)]
pub struct Spending {
    /// Empty for none.
    pub user: Arc<str>,
    /// The model or, for another effect, its name.
    pub model: Arc<str>,
    /// Counted from 1970-01-01, in UTC.
    pub day: u32,
    /// Tokens that are unknown count as none.
    pub usage: Usage,
}

/// Which sums to list.
#[derive(Clone, Debug)]
pub struct UsageFilter {
    /// What each sum is for.
    pub by: UsageBy,
    /// Only this tenant's.
    pub tenant: Option<String>,
    /// Only this user's.
    pub user: Option<String>,
    /// Only this flow's.
    pub flow: Option<String>,
    /// Only of these days.
    pub days: Range<u32>,
    /// Goes on after this key.
    pub after: Option<String>,
    /// The size of the page.
    pub limit: usize,
}

/// What usage is summed by.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs, reason = "each is named for its key")]
pub enum UsageBy {
    User,
    Tenant,
    Flow,
    Model,
    Day,
}

impl UsageBy {
    /// The name of the key.
    pub fn name(self) -> &'static str {
        match self {
            Self::User => "user",
            Self::Tenant => "tenant",
            Self::Flow => "flow",
            Self::Model => "model",
            Self::Day => "day",
        }
    }
}

/// One tenant's or user's count against a quota.
#[derive(Clone, Copy, Debug)]
pub struct Account {
    /// A digest, so that the count names nobody and can outlast an erasure.
    pub id: Id,
    /// What one period allows.
    pub budget: Budget,
    /// The length of a period, which begins with its first model call.
    pub per: Duration,
}

impl Account {
    /// A period that began at or before this time is over.
    pub fn cutoff(&self, now: Timestamp) -> Timestamp {
        Timestamp::from_millis(now.millis().saturating_sub(self.per.as_millis().try_into().unwrap_or(u64::MAX)))
    }
}

/// What an account has spent since a time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Period {
    /// When it began.
    pub since: Timestamp,
    /// What it has spent.
    pub drawn: Drawn,
}

/// What counts against a quota.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Drawn {
    /// Model calls started.
    pub model_calls: u64,
    /// Tokens read and written.
    pub tokens: u64,
    /// The cost of the calls whose price is known.
    pub cost: f64,
}

impl dyn Journal {
    /// A page of instances with their cards.
    pub(crate) async fn find_instances(&self, filter: &InstanceFilter) -> Result<Vec<InstanceInfo>> {
        let is_search = filter.recent_first || filter.user.is_some() || filter.label.is_some();
        let mut page = if is_search { self.accounts().search(filter) } else { self.instances(filter) }.await?;
        let addresses = Vec::from_iter(page.iter().map(|instance| instance.address.clone()));
        for (instance, card) in page.iter_mut().zip(self.accounts().cards(&addresses).await?) {
            let Card { owner, title, labels, .. } = card.unwrap_or_default();
            (instance.user, instance.title, instance.labels) = (owner, title, labels);
        }
        Ok(page)
    }

    pub(crate) async fn card(&self, address: &Address) -> Result<Option<Card>> {
        Ok(self.accounts().cards(std::slice::from_ref(address)).await?.pop().flatten())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rewind_to_a_run_that_was_taken_back_brings_its_past_back() {
        let standing = |rewinds: &[Range<u64>]| {
            let card = Card { rewinds: rewinds.into(), ..Card::default() };
            Vec::from_iter([10, 20, 30, 40, 50].into_iter().filter(|run| !card.has_taken_back(*run)))
        };
        assert_eq!(standing(&[20..35, 50..55]), [10, 40]);
        assert_eq!(standing(&[20..35, 30..45]), [10, 20, 50]);
    }
}
