//! Cards, sums and quotas in memory.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use futures_util::future::BoxFuture;

use super::{MemoryJournal, now};
use crate::{
    Address, Id, Result, Timestamp, Usage,
    journal::{
        Account, Accounts, Card, Commit, Drawn, InstanceFilter, InstanceInfo, Period, Spending, UsageBy, UsageFilter,
    },
};

#[derive(Default)]
pub(super) struct Money {
    sums: HashMap<Key, Usage, foldhash::fast::RandomState>,
    periods: HashMap<Id, Period>,
}

#[derive(PartialEq, Eq, Hash)]
struct Key {
    tenant: String,
    flow: String,
    user: Arc<str>,
    model: Arc<str>,
    day: u32,
}

impl Money {
    pub fn add(&mut self, Commit { address, spending, drawn, .. }: &Commit) {
        for Spending { user, model, day, usage } in spending.iter().cloned() {
            let key = Key { tenant: address.tenant().into(), flow: address.definition().into(), user, model, day };
            *self.sums.entry(key).or_default() += usage;
        }
        for (account, more) in drawn {
            let Some(Period { drawn, .. }) = self.periods.get_mut(account) else { continue };
            drawn.model_calls += more.model_calls;
            drawn.tokens = drawn.tokens.saturating_add(more.tokens);
            drawn.cost += more.cost;
        }
    }
}

impl MemoryJournal {
    fn card(&self, address: &Address) -> Option<Card> {
        let instance = self.0.instances.get(address).filter(|instance| !instance.entries.is_empty())?;
        Some(instance.card.as_deref().cloned().unwrap_or_default())
    }
}

impl Accounts for MemoryJournal {
    fn cards<'a>(&'a self, addresses: &'a [Address]) -> BoxFuture<'a, Result<Vec<Option<Card>>>> {
        now(addresses.iter().map(|address| self.card(address)).collect())
    }

    fn search<'a>(&'a self, filter: &'a InstanceFilter) -> BoxFuture<'a, Result<Vec<InstanceInfo>>> {
        let rank = |time, address: &Address| (Reverse(filter.recent_first.then_some(time)), address.clone());
        let cursor = filter.after.as_ref().map(|after| rank(filter.after_time, after));
        let has_tags = |card: Card| filter.tags().iter().all(|wanted| card.tags().any(|tag| tag == *wanted));
        let mut found = self.0.instances(&InstanceFilter { after: None, limit: usize::MAX, ..filter.clone() });
        found.retain(|it| Some(rank(it.updated_at, &it.address)) > cursor);
        found.retain(|it| self.card(&it.address).is_some_and(has_tags));
        found.sort_by_key(|it| rank(it.updated_at, &it.address));
        found.truncate(filter.limit);
        now(found)
    }

    fn usage<'a>(&'a self, filter: &'a UsageFilter) -> BoxFuture<'a, Result<Vec<(String, Usage)>>> {
        let mut sums = BTreeMap::<_, Usage>::new();
        for (Key { tenant, flow, user, model, day }, usage) in &self.0.money.lock().sums {
            let bounds = [(&filter.tenant, &**tenant), (&filter.flow, flow), (&filter.user, user)];
            if filter.days.contains(day) && bounds.iter().all(|(only, it)| only.as_ref().is_none_or(|only| only == it))
            {
                let key = match filter.by {
                    UsageBy::User => user.to_string(),
                    UsageBy::Tenant => tenant.clone(),
                    UsageBy::Flow => flow.clone(),
                    UsageBy::Model => model.to_string(),
                    UsageBy::Day => day.to_string(),
                };
                *sums.entry(key).or_default() += *usage;
            }
        }
        now(sums.into_iter().filter(|(key, _)| Some(key) > filter.after.as_ref()).take(filter.limit).collect())
    }

    fn forget_user<'a>(&'a self, tenant: &'a str, user: &'a str) -> BoxFuture<'a, Result<()>> {
        let sums = &mut self.0.money.lock().sums;
        for (key, usage) in Vec::from_iter(sums.extract_if(|key, _| key.tenant == tenant && *key.user == *user)) {
            *sums.entry(Key { user: Arc::default(), ..key }).or_default() += usage;
        }
        now(())
    }

    fn period(&self, account: Id) -> BoxFuture<'_, Result<Option<Period>>> {
        now(self.0.money.lock().periods.get(&account).copied())
    }

    fn draw(&self, account: Account, at: Timestamp) -> BoxFuture<'_, Result<bool>> {
        let (periods, fresh) = (&mut self.0.money.lock().periods, Period { since: at, drawn: Drawn::default() });
        let period = periods.entry(account.id).or_insert(fresh);
        if period.since <= account.cutoff(at) {
            *period = fresh;
        }
        let is_allowed = account.budget.used_up(period.drawn).is_none();
        period.drawn.model_calls += u64::from(is_allowed);
        now(is_allowed)
    }
}
