//! Moves the whole process's clock ahead, and knows the times that are waited for.

use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::Timestamp;

static IS_ON: AtomicBool = AtomicBool::new(false);
static SKIPPED_MILLIS: AtomicU64 = AtomicU64::new(0);
static SLEEPS_BEGUN: AtomicU64 = AtomicU64::new(0);
/// Dropping a sender ends its sleep.
static SLEEPS: Mutex<BTreeMap<(Timestamp, u64), oneshot::Sender<()>>> = Mutex::new(BTreeMap::new());

/// Only the sleeps that begin from now on can be skipped.
pub fn turn_on() {
    IS_ON.store(true, SeqCst);
}

pub(super) fn is_on() -> bool {
    IS_ON.load(SeqCst)
}

pub(super) fn skipped_millis() -> u64 {
    SKIPPED_MILLIS.load(SeqCst)
}

/// Ends after `pause`, or when the clock skips to `due`.
pub(super) async fn sleep(due: Timestamp, pause: Duration) {
    struct Listed((Timestamp, u64));

    impl Drop for Listed {
        fn drop(&mut self) {
            SLEEPS.lock().remove(&self.0);
        }
    }

    let ((end, ended), listed) = (oneshot::channel(), Listed((due, SLEEPS_BEGUN.fetch_add(1, SeqCst))));
    SLEEPS.lock().insert(listed.0, end);
    let _ = tokio::time::timeout(pause, ended).await;
}

/// The earliest time that is waited for.
pub fn next_due() -> Option<Timestamp> {
    SLEEPS.lock().first_key_value().map(|((due, _), _)| *due)
}

/// Makes `time` the present unless it has passed, and ends the sleeps that last until then.
pub fn skip_to(time: Timestamp) {
    let mut sleeps = SLEEPS.lock();
    SKIPPED_MILLIS.fetch_add(time.0.saturating_sub(Timestamp::now().0), SeqCst);
    *sleeps = sleeps.split_off(&(time, u64::MAX));
}
