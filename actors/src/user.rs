//! The person for whom a run works, and the secrets that came with their request.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use dashmap::DashMap;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::{
    Id, Result, Timestamp, Value,
    address::check_part,
    journal::{Envelope, Letter},
};

/// An end user of the application. Flows [see](crate::Context::user) the user for whom they work.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct User {
    /// What the application calls them. It is unique within a tenant.
    pub id: Arc<str>,
    /// What they may do, such as `manager`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub roles: Vec<Arc<str>>,
}

impl User {
    /// A user without roles. Fails if the id is empty, is very long or holds a control character.
    pub fn new(id: &str) -> Result<Self> {
        // Unlike a part of an address, it may be a URL.
        check_part("user's id", &id.replace('/', "-")).map(|()| Self { id: id.into(), roles: Vec::new() })
    }

    /// The same user, with these roles.
    pub fn with_roles(self, roles: impl IntoIterator<Item = impl Into<Arc<str>>>) -> Self {
        Self { roles: roles.into_iter().map(Into::into).collect(), ..self }
    }
}

/// The marks on what belongs to a tenant's users are letters in this lane, which no courier works through.
pub(crate) fn lane_of_marks(tenant: &str) -> Id {
    Id::derive(&[b"owned", tenant.as_bytes()])
}

/// The `seq` of a user's marks, which keeps them together in their lane. It is above 0, and fits a signed column.
pub(crate) fn place_of_marks(user: &User) -> u64 {
    (u128::from_be_bytes(*Id::derive(&[user.id.as_bytes()]).as_bytes()) as u64 >> 1).max(1)
}

pub(crate) fn mark(tenant: &str, place: u64, thing: Value) -> Result<Letter> {
    let lane = lane_of_marks(tenant);
    let slot = Id::derive(&[lane.as_bytes(), &place.to_le_bytes(), Id::digest(&thing)?.as_bytes()]);
    Ok(Letter { envelope: Envelope { seq: place, ..Envelope::new(lane, slot, Timestamp::default()) }, body: thing })
}

/// Values by name that must never be stored.
pub type RequestSecrets = Arc<BTreeMap<String, String>>;

/// The [reason](crate::Error::reason) of a step's failure for lack of a request's secret.
pub const SECRET_GONE: &str = "secret_gone";

/// Bounds what is left behind by the runs that end on another node.
const KEPT_FOR: Duration = Duration::from_secs(86_400);
const SWEPT_EVERY: Duration = Duration::from_secs(600);

/// The secrets of the unfinished runs. They are kept here so that they outlast an unload.
#[derive(Default)]
pub(crate) struct Vault {
    by_run: DashMap<Id, (Timestamp, RequestSecrets)>,
    swept_at: Mutex<Timestamp>,
}

impl Vault {
    /// Lays the secrets over those that the run has.
    pub fn keep(&self, run: Id, mut secrets: RequestSecrets) {
        if let Some(earlier) = self.of(run) {
            secrets = Arc::new(earlier.iter().chain(&*secrets).map(|(name, it)| (name.clone(), it.clone())).collect());
        }
        let (now, swept_at) = (Timestamp::now(), &mut *self.swept_at.lock());
        if now.since(*swept_at) > SWEPT_EVERY {
            self.by_run.retain(|_, (kept_at, _)| now.since(*kept_at) < KEPT_FOR);
            *swept_at = now;
        }
        self.by_run.insert(run, (now, secrets));
    }

    pub fn of(&self, run: Id) -> Option<RequestSecrets> {
        self.by_run.get(&run).filter(|kept| Timestamp::now().since(kept.0) < KEPT_FOR).map(|kept| kept.1.clone())
    }

    pub fn take(&self, run: Id) -> Option<RequestSecrets> {
        self.by_run.remove(&run).map(|(_, (_, secrets))| secrets)
    }
}
