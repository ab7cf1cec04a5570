//! Bounds on what a tenant or a user may spend in a period, across all instances.

use std::{collections::HashMap, time::Duration};

use crate::{
    Budget, Code, Error, Id, Result, Timestamp, User,
    journal::{Account, Accounts},
};

/// A [`Budget`] that is renewed. A period begins with its first model call.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Quota {
    budget: Budget,
    per: Duration,
}

impl Quota {
    /// So much in each period of that length.
    pub fn new(budget: Budget, per: Duration) -> Self {
        Self { budget, per }
    }
}

/// The quotas of a runtime.
#[derive(Default)]
pub struct Quotas {
    /// By the tenant's name.
    pub tenants: HashMap<String, Quota>,
    /// For each user apart.
    pub each_user: Option<Quota>,
}

impl Quotas {
    /// The accounts that a run's model calls count against, each with whose it is.
    pub(crate) fn accounts(&self, tenant: &str, user: Option<&User>) -> Vec<(&'static str, Account)> {
        let account = |user: &str, Quota { budget, per }| Account {
            id: Id::derive(&[b"quota", tenant.as_bytes(), user.as_bytes()]),
            budget,
            per,
        };
        let users = user.zip(self.each_user).map(|(user, quota)| ("user", account(&user.id, quota)));
        users.into_iter().chain(self.tenants.get(tenant).map(|quota| ("tenant", account("", *quota)))).collect()
    }
}

/// The refusal by the first account that is used up, and the time until it is renewed.
pub(crate) async fn used_up(store: &dyn Accounts, accounts: &[(&str, Account)]) -> Result<Option<(Error, Duration)>> {
    for (whose, account) in accounts {
        let now = Timestamp::now();
        let period = store.period(account.id).await?.filter(|period| period.since > account.cutoff(now));
        if let Some(bound) = account.budget.used_up(period.map(|period| period.drawn).unwrap_or_default()) {
            let left = period.map_or(account.per, |period| period.since.since(account.cutoff(now)));
            let why =
                format_args!("this {whose}'s quota of {bound} is spent, and is renewed in {} s", left.as_secs() + 1);
            return Ok(Some((Error::new(Code::BudgetExceeded, why), left)));
        }
    }
    Ok(None)
}

/// Counts one model call against each account, or fails as `budget_exceeded`.
pub(crate) async fn draw(store: &dyn Accounts, accounts: &[(&str, Account)]) -> Result<()> {
    for one in accounts.chunks(1) {
        let account = one[0].1;
        // A period may end between the two looks.
        while account.budget.used_up(Default::default()).is_some() || !store.draw(account, Timestamp::now()).await? {
            used_up(store, one).await?.map_or(Ok(()), |(refusal, _)| Err(refusal))?;
        }
    }
    Ok(())
}
