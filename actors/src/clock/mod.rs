//! Wall-clock time that follows tokio's clock when a test pauses it.

pub(crate) mod skipping;

use std::{
    cell::Cell,
    ops::Add,
    time::{Duration, Instant, SystemTime, UNIX_EPOCH},
};

use serde::{Deserialize, Serialize};

/// A moment, in milliseconds since the Unix epoch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Timestamp(u64);

/// Timers look at the wall clock again after this long, since a machine that sleeps stops tokio's.
const RECHECK: Duration = Duration::from_secs(3600);

thread_local! {
    /// The last reading, and the stretch of tokio's clock for which it holds.
    static LAST: Cell<Option<(Timestamp, Instant, Instant)>> = const { Cell::new(None) };
    /// In a simulation, one moment on both clocks.
    static ANCHOR: Cell<Option<(Timestamp, Instant)>> = const { Cell::new(None) };
}

impl Timestamp {
    /// The present. A flow reads it through [`Context::now`](crate::Context::now) instead, so that it replays.
    pub fn now() -> Self {
        Self(Self::unskipped().0.saturating_add(skipping::skipped_millis()))
    }

    fn unskipped() -> Self {
        let seen = tokio::time::Instant::now().into_std();
        if let Some((now, ..)) = LAST.get().filter(|(_, from, until)| (*from..*until).contains(&seen)) {
            return now;
        }
        if let Some((then, at)) = ANCHOR.get() {
            return then + seen.saturating_duration_since(at);
        }
        let (wall, real, seen) = (SystemTime::now(), Instant::now(), tokio::time::Instant::now().into_std());
        let shifted = wall + seen.saturating_duration_since(real) - real.saturating_duration_since(seen);
        let exact = shifted.duration_since(UNIX_EPOCH).unwrap_or_default();
        let (now, left) =
            (Self(0) + exact, Duration::from_nanos((1_000_000 - exact.subsec_nanos() % 1_000_000).into()));
        LAST.set(Some((now, seen, seen + left)));
        now
    }

    /// Makes this moment the present on this thread, which then follows tokio's clock alone. `None` undoes that.
    #[doc(hidden)]
    pub fn simulate(present: Option<Self>) {
        LAST.set(None);
        ANCHOR.set(present.map(|present| (present, tokio::time::Instant::now().into_std())));
    }

    /// The moment so many milliseconds after the Unix epoch.
    pub fn from_millis(millis: u64) -> Self {
        Self(millis)
    }

    /// Milliseconds since the Unix epoch.
    pub fn millis(self) -> u64 {
        self.0
    }

    /// The time from `earlier` to this moment, or zero if that one is later.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0))
    }

    /// Ends when this moment has come.
    pub(crate) async fn reached(self) {
        while let left @ 1.. = self.0.saturating_sub(Self::now().0) {
            let pause = Duration::from_millis(left).min(RECHECK);
            if skipping::is_on() {
                Box::pin(skipping::sleep(self, pause)).await;
            } else {
                tokio::time::sleep(pause).await;
            }
        }
    }
}

impl Add<Duration> for Timestamp {
    type Output = Self;

    /// Saturates where a signed 64-bit column would.
    fn add(self, duration: Duration) -> Self {
        let sum = i64::try_from(u128::from(self.0) + duration.as_millis()).unwrap_or(i64::MAX);
        Self(sum.unsigned_abs())
    }
}

impl From<Timestamp> for SystemTime {
    fn from(time: Timestamp) -> Self {
        UNIX_EPOCH + Duration::from_millis(time.0)
    }
}
