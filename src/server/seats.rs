//! The streams that may be open at once, and how tenants share them.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use parking_lot::Mutex;

use super::{ServerConfig, access::Caller};
use crate::{Code, Error, Result};

/// With several tenants, this part of the seats is kept for them in equal shares.
const KEPT_PART: usize = 4;
/// So many shares are kept where tokens name the tenants.
const UNKNOWN_TENANTS: usize = 16;

pub(super) struct Seats {
    all: usize,
    /// Once so many are taken, a tenant gets one only while it has fewer than `share`.
    free_for_all: usize,
    share: usize,
    of_one_user: usize,
    taken: Mutex<Taken>,
}

#[derive(Default)]
struct Taken {
    all: usize,
    by: HashMap<Holder, usize>,
}

/// A tenant, or one of its end users.
type Holder = (Arc<str>, Option<Arc<str>>);

/// One open stream.
pub(super) struct Seat(Arc<Seats>, Holder);

impl Seats {
    pub fn new(config: &ServerConfig) -> Self {
        let (all, tenants) = (config.streams, config.keys.iter().map(|key| &key.tenant).collect::<HashSet<_>>().len());
        let (of_one_user, is_open) =
            config.users.as_ref().map_or((0, false), |it| (it.streams, it.tenant_claim.is_some()));
        let tenants = if is_open { tenants.max(UNKNOWN_TENANTS) } else { tenants };
        let kept = if tenants > 1 { all.div_ceil(KEPT_PART) } else { 0 };
        Self {
            all,
            free_for_all: all - kept,
            share: kept.div_ceil(tenants.max(1)),
            of_one_user,
            taken: Mutex::default(),
        }
    }

    pub fn taken(&self) -> usize {
        self.taken.lock().all
    }

    pub fn take(self: &Arc<Self>, caller: &Caller) -> Result<Seat> {
        let (Taken { all, by }, tenant) = (&mut *self.taken.lock(), Arc::<str>::from(caller.tenant()));
        let (held, user) =
            (|holder: &Holder| by.get(holder).copied().unwrap_or(0), caller.end_user().map(|it| it.id.clone()));
        if *all >= self.all || (*all >= self.free_for_all && held(&(tenant.clone(), None)) >= self.share) {
            return Err(Error::new(Code::Overloaded, format_args!("{all} streams are open already")));
        }
        let holder = (tenant, user);
        if holder.1.is_some() && held(&holder) >= self.of_one_user {
            return Err(Error::new(
                Code::Overloaded,
                format_args!("a user may have {} streams open", self.of_one_user),
            ));
        }
        *all += 1;
        counted_for(&holder).for_each(|holder| *by.entry(holder).or_default() += 1);
        Ok(Seat(self.clone(), holder))
    }
}

fn counted_for(holder: &Holder) -> impl Iterator<Item = Holder> {
    [(holder.0.clone(), None)].into_iter().chain(holder.1.is_some().then(|| holder.clone()))
}

impl Drop for Seat {
    fn drop(&mut self) {
        let Taken { all, by } = &mut *self.0.taken.lock();
        *all -= 1;
        for holder in counted_for(&self.1) {
            if let Some(left @ 1..) = by.remove(&holder).map(|held| held - 1) {
                by.insert(holder, left);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{super::ApiKey, *};

    #[test]
    fn a_tenant_that_takes_all_it_can_leaves_seats_for_the_other() {
        let keys = ["noisy", ""].map(|tenant| ApiKey::new(format!("key-{tenant}")).tenant(tenant)).into();
        let seats = Arc::new(Seats::new(&ServerConfig { streams: 16, keys, ..ServerConfig::default() }));
        let take_all = |tenant| Vec::from_iter(std::iter::from_fn(|| seats.take(&Caller::of_tenant(tenant)).ok()));
        let (noisy, calm) = (take_all("noisy"), take_all(""));
        assert_eq!((noisy.len(), calm.len()), (12, 2));
        drop((noisy, calm));
        assert_eq!(seats.taken(), 0);
    }
}
