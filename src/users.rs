//! Erasing all of a user.

use serde::Serialize;

use crate::{Result, Runtime, User, Value, atomic::memory::Archive};

/// What went with a user.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "server", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct ErasedUser {
    /// How many instances, forks among them.
    pub instances: usize,
    /// How many collections.
    pub collections: usize,
}

impl Runtime {
    /// Erases the user's instances with their forks, timers and signals, and the collections whose
    /// [`owner`](crate::atomic::Memory::owner) they are. What they have spent stays in the sums, as nobody's.
    /// The default tenant's name is empty.
    ///
    /// Fails if the store does, or if the user sends a message meanwhile. It is safe to repeat.
    pub async fn erase_user(&self, tenant: &str, user: &User) -> Result<ErasedUser> {
        // Their runs go first, so that none writes to a collection afterwards.
        let (instances, archive) = (self.erase_instances_of(tenant, user).await?, &self.service::<Archive>()?);
        let delete = |name: Value| async move { archive.delete_collection(tenant, name.to()?).await };
        Ok(ErasedUser { instances, collections: self.erase_marked(tenant, user, delete).await? })
    }
}
