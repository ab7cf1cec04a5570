//! A count of things in progress that can be waited on.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::SeqCst},
};

use tokio::sync::Notify;

/// One number holds three counts, so that they are read at one moment: what is awake, what is asleep, and above those
/// how often anything has begun, which wraps around.
const AWAKE: u64 = 1;
const ASLEEP: u64 = 1 << 24;
const BEGUN: u64 = 1 << 48;

#[derive(Clone, Default)]
pub(crate) struct Gauge(Arc<Count>);

#[derive(Default)]
struct Count {
    counts: AtomicU64,
    emptied: Notify,
}

/// Counts for as long as it lives.
pub(crate) struct Held(Arc<Count>, u64);

impl Gauge {
    pub fn hold(&self) -> Held {
        self.hold_as(AWAKE)
    }

    /// For something that only the clock, or something that is awake, can move on.
    pub fn hold_asleep(&self) -> Held {
        self.hold_as(ASLEEP)
    }

    fn hold_as(&self, unit: u64) -> Held {
        self.0.counts.fetch_add(unit + BEGUN, SeqCst);
        Held(self.0.clone(), unit)
    }

    pub fn count(&self) -> usize {
        let counts = self.0.counts.load(SeqCst) % BEGUN;
        (counts / ASLEEP + counts % ASLEEP) as usize
    }

    /// `None` while anything is awake. Two readings differ if anything has begun between them.
    pub fn reading_at_rest(&self) -> Option<u64> {
        Some(self.0.counts.load(SeqCst)).filter(|counts| counts.is_multiple_of(ASLEEP))
    }

    pub async fn zero(&self) {
        loop {
            let emptied = self.0.emptied.notified();
            if self.count() == 0 {
                return;
            }
            emptied.await;
        }
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        if self.0.counts.fetch_sub(self.1, SeqCst) % BEGUN == self.1 {
            self.0.emptied.notify_waiters();
        }
    }
}
