//! Messages from another runtime, which count their hops and can be cancelled before they arrive.

use std::sync::Arc;

use super::{Instance, Run};
use crate::{Id, Result, RunInfo, command::Delivery, journal::Provenance, limits::exceeded};

impl Instance {
    /// The same instance, for a message that ends a chain of so many [hops](crate::Context::hops) in other runtimes. The
    /// chain goes on counting here, so runtimes that call each other reach the limit.
    #[doc(hidden)]
    pub fn with_hops(&self, hops: u32) -> Self {
        Self { hops, ..self.clone() }
    }

    /// Cancels the run of the message with that [key](Self::with_key). If that message has not come, it is put on record
    /// as cancelled, and so starts nothing when it does.
    #[doc(hidden)]
    pub async fn cancel_key(&self, key: &str) -> Result<RunInfo> {
        let (address, id) = (self.address()?, self.run_of(key));
        if let Ok(known) = self.kernel.run(id).await {
            return known.cancel().await;
        }
        self.shared().definitions.current(address)?;
        let row = self.deliver(Delivery::withdrawal(id)).await?;
        // The message may have come first after all.
        Run::new(self.kernel.clone(), &row).cancel().await
    }

    pub(super) fn origin(&self, run: Id) -> Result<Option<Arc<Provenance>>> {
        let most = self.shared().limits.hops;
        if self.hops > most {
            return Err(exceeded(format_args!("a chain of messages has passed {most} hops")));
        }
        let origin = || Provenance { conditions: self.conditions.clone(), ..Provenance::foreign(run, self.hops) };
        Ok((self.hops > 0 || self.conditions.is_some()).then(|| Arc::new(origin())))
    }
}
