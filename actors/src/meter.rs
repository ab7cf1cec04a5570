//! The live counts by which a budget holds across calls and instances.

use std::sync::{Arc, Weak};

use dashmap::DashMap;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use crate::{
    Id, Result,
    budget::{Allowance, Spent},
    journal::{Bound, Drawn, Journal},
};

/// The live count for an allowance. The journal keeps the same count, so a meter that nobody holds can be dropped.
pub(crate) struct Meter {
    pub allowance: Allowance,
    spent: OnceCell<Mutex<Spent>>,
    table: MeterTable,
}

#[derive(Clone, Default)]
pub(crate) struct MeterTable(Arc<DashMap<Id, Weak<Meter>>>);

impl MeterTable {
    /// The meter that all users of the allowance share. `journal` is `None` where nothing can have been spent yet.
    pub async fn open(&self, allowance: Allowance, journal: Option<&dyn Journal>) -> Result<Arc<Meter>> {
        let meter = {
            let mut slot = self.0.entry(allowance.meter).or_default();
            slot.upgrade().unwrap_or_else(|| {
                let meter = Arc::new(Meter { allowance, spent: OnceCell::new(), table: self.clone() });
                *slot = Arc::downgrade(&meter);
                meter
            })
        };
        let stored = async || match journal {
            Some(journal) => journal.spent(allowance.meter).await.map(Mutex::new),
            None => Ok(Mutex::default()),
        };
        meter.spent.get_or_try_init(stored).await?;
        Ok(meter)
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        self.table.0.remove_if(&self.allowance.meter, |_, meter| meter.strong_count() == 0);
    }
}

/// The meters that a step counts against, outermost first.
#[derive(Clone, Default)]
pub(crate) struct Meters(pub Vec<Arc<Meter>>);

impl Meters {
    pub fn and(&self, inner: Arc<Meter>) -> Self {
        Self(self.0.iter().cloned().chain([inner]).collect())
    }

    /// Counts one model call against every meter, or against none if one is used up.
    pub fn reserve_call(&self) -> Result<()> {
        // Every chain lists shared meters in the same order, so holding several locks is safe.
        let counts = self.0.iter().filter_map(|meter| Some((meter.allowance, meter.spent.get()?.lock())));
        let mut counts: Vec<_> = counts.collect();
        counts.iter().try_for_each(|(allowance, spent)| allowance.allows_call(**spent))?;
        counts.iter_mut().for_each(|(_, spent)| spent.model_calls += 1);
        Ok(())
    }

    pub fn bounds(&self) -> Vec<Bound> {
        let bound = |it: Allowance| Bound { meter: it.meter, most: it.count(it.budget.ceiling()) };
        self.0.iter().map(|meter| bound(meter.allowance)).collect()
    }

    /// Fails if the meter at that place allows no call after so much was spent.
    pub fn check(&self, place: usize, spent: Spent) -> Result<()> {
        self.0.get(place).map_or(Ok(()), |meter| meter.allowance.allows_call(spent))
    }

    pub fn charge(&self, more: Drawn) {
        for meter in &self.0 {
            meter.spent.get().into_iter().for_each(|spent| *spent.lock() += meter.allowance.count(more));
        }
    }
}
