//! What all the instances of a runtime share.

use std::{
    any::{Any, TypeId, type_name},
    collections::HashMap,
    sync::{Arc, OnceLock},
};

use crate::{
    Address, Code, Error, Limits, Result, Timestamp, User,
    backlog::Backlog,
    catalogue::Definitions,
    command::Delivery,
    coordinator::Coordinator,
    journal::{Account, Journal},
    listeners::Listeners,
    meter::MeterTable,
    post::Post,
    probation::Probation,
    quota::{self, Quotas},
    registry::Registry,
    threads::Threads,
    unsaved::Unsaved,
    user::Vault,
};

pub(crate) type Services = HashMap<TypeId, Arc<dyn Any + Send + Sync>>;

pub(crate) struct Shared {
    pub limits: Limits,
    pub journal: Arc<dyn Journal>,
    pub definitions: Definitions,
    pub coordinator: Arc<dyn Coordinator>,
    pub registry: Arc<Registry>,
    pub threads: Arc<Threads>,
    pub listeners: Arc<Listeners>,
    pub meters: MeterTable,
    pub backlog: Arc<Backlog>,
    pub probation: Probation,
    pub unsaved: Unsaved,
    pub post: Post,
    pub vault: Vault,
    pub quotas: OnceLock<Quotas>,
    /// Set on shutdown, to the time until which work may go on.
    pub closing: OnceLock<Timestamp>,
    pub services: Services,
    pub interceptor: Option<Arc<dyn crate::Interceptor>>,
}

impl Shared {
    pub fn service<T: Send + Sync + 'static>(&self) -> Result<Arc<T>> {
        let service = self.services.get(&TypeId::of::<T>()).and_then(|service| service.clone().downcast().ok());
        let missing =
            || Error::new(Code::InvalidFlow, format_args!("the runtime was built without a {}", type_name::<T>()));
        service.ok_or_else(missing)
    }

    pub fn accounts(&self, tenant: &str, user: Option<&User>) -> Vec<(&'static str, Account)> {
        self.quotas.get().map(|quotas| quotas.accounts(tenant, user)).unwrap_or_default()
    }

    /// Refuses an address that no message could reach.
    pub fn screen_address(&self, to: &Address) -> Result<()> {
        refuse_job(to)?;
        self.definitions.admit(to, None)
    }

    /// Refuses a message that its flow does not take or that is beyond a quota, unless it was accepted before that was so.
    pub async fn screen(&self, to: &Address, delivery: &Delivery) -> Result<()> {
        // A run's message is checked by the flow that handles it, so that the failure is on record there.
        let is_from_run = delivery.origin.as_ref().is_some_and(|origin| origin.is_local());
        if delivery.origin.as_ref().is_none_or(|origin| origin.entrance.is_none()) {
            refuse_job(to)?;
        }
        let mut verdict = self.definitions.admit(to, Some(&delivery.message).filter(|_| !is_from_run));
        if !is_from_run
            && verdict.is_ok()
            && let accounts @ [_, ..] = &self.accounts(to.tenant(), delivery.user.as_deref())[..]
            && let Some((refusal, _)) = Box::pin(quota::used_up(self.journal.accounts(), accounts)).await?
        {
            verdict = Err(refusal);
        }
        match verdict {
            Err(_) if delivery.maybe_known && self.journal.run(delivery.id).await?.is_some() => Ok(()),
            verdict => verdict,
        }
    }
}

pub(crate) fn refuse_job(to: &Address) -> Result<()> {
    if to.is_job() {
        return Err(Error::new(Code::NotFound, format_args!("{to} works for another instance, and takes no message")));
    }
    Ok(())
}
