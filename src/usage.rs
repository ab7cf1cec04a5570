//! The sums of usage, as the API and the command line show them.

use flowact_actors::journal::{UsageBy, UsageFilter};
use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use crate::{Code, Error, Result, Runtime, Usage};

const FIRST_DAY: Date = Date::constant(1970, 1, 1);

/// Which sums are wanted.
#[derive(Deserialize)]
#[cfg_attr(feature = "server", derive(schemars::JsonSchema))]
pub(crate) struct Selection {
    /// What each sum is for; by default the tenant.
    pub by: Option<UsageBy>,
    /// Only this user's.
    pub user: Option<String>,
    /// Only this flow's.
    pub flow: Option<String>,
    /// From this day on, such as `2027-01-31`, in UTC.
    pub since: Option<String>,
    /// Up to and including this day.
    pub until: Option<String>,
}

/// What has been spent by one user, tenant, flow or model, or on one day.
#[derive(Serialize)]
#[cfg_attr(feature = "server", derive(schemars::JsonSchema))]
pub(crate) struct Sum {
    #[serde(flatten)]
    pub key: Key,
    pub usage: Usage,
    #[serde(skip)]
    #[cfg_attr(not(feature = "server"), expect(dead_code, reason = "the command prints all sums at once"))]
    pub cursor: String,
}

#[derive(Serialize)]
#[cfg_attr(feature = "server", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub(crate) enum Key {
    /// `null` for what was spent for no user, or for one who is erased.
    User(Option<String>),
    Tenant(String),
    Flow(String),
    Model(String),
    Day(String),
}

impl Selection {
    /// A page of one tenant's sums, or of all tenants'.
    pub async fn page(
        &self,
        runtime: &Runtime,
        tenant: Option<String>,
        after: Option<String>,
        limit: usize,
    ) -> Result<Vec<Sum>> {
        let (by, user, flow) = (self.by.unwrap_or(UsageBy::Tenant), self.user.clone(), self.flow.clone());
        let [since, until] = [&self.since, &self.until].map(|day| day.as_deref().map(day_number).transpose());
        let days = since?.unwrap_or(0)..until?.map_or(u32::MAX, |last| last + 1);
        // The mark keeps the cursor after an empty key from being empty too.
        let after = after.map(|after| after.strip_prefix('.').map_or(after.clone(), str::to_owned));
        let sum = |(key, usage): (String, Usage)| Sum { cursor: format!(".{key}"), key: Key::of(by, key), usage };
        Ok(runtime
            .usage(&UsageFilter { by, tenant, user, flow, days, after, limit })
            .await?
            .into_iter()
            .map(sum)
            .collect())
    }
}

impl Key {
    fn of(by: UsageBy, key: String) -> Self {
        match by {
            UsageBy::User => Self::User(Some(key).filter(|user| !user.is_empty())),
            UsageBy::Tenant => Self::Tenant(key),
            UsageBy::Flow => Self::Flow(key),
            UsageBy::Model => Self::Model(key),
            UsageBy::Day => {
                let since_first = jiff::SignedDuration::from_hours(24 * key.parse::<i64>().unwrap_or_default());
                Self::Day(FIRST_DAY.saturating_add(since_first).to_string())
            }
        }
    }
}

fn day_number(day: &str) -> Result<u32> {
    let unfit = |_| Error::new(Code::InvalidInput, format_args!("`{day}` is no day: write one such as 2027-01-31"));
    Ok((day.parse::<Date>().map_err(unfit)?.duration_since(FIRST_DAY).as_hours() / 24).try_into().unwrap_or(0))
}
