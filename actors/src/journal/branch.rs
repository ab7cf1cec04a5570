//! A copy of a tenant, on its way into a store.

use std::sync::Arc;

use super::Commit;

/// All that a new tenant begins with.
#[derive(Clone, Debug)]
pub struct Branch {
    /// The tenant that is copied.
    pub from: String,
    /// The new tenant.
    pub to: String,
    /// What `from` held when it was read.
    pub read: Extent,
    /// The first commit of each instance.
    pub commits: Vec<Arc<Commit>>,
}

/// How much a tenant holds. Every commit with entries changes it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Extent {
    /// The number of its instances.
    pub instances: u64,
    /// The sum of their last entries' `seq`.
    pub entries: u64,
}

/// What a store has made of a [`Branch`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Branched {
    /// It has kept all of it.
    Done,
    /// The original has changed since it was read.
    OriginalMoved,
    /// The new tenant has instances or collections already.
    NameTaken,
}

impl Branch {
    /// Why it cannot be kept, given what both tenants hold now.
    pub fn obstacle(&self, original: Extent, is_taken: bool) -> Option<Branched> {
        is_taken.then_some(Branched::NameTaken).or((original != self.read).then_some(Branched::OriginalMoved))
    }
}
