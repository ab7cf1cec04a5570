//! How many requests a caller may make.

use std::time::Duration;

use axum::http::StatusCode;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::server::Refusal;

const MINUTE: Duration = Duration::from_secs(60);

/// A bucket that holds a minute's requests and fills evenly.
pub(super) struct Rate {
    per_minute: u32,
    interval: Duration,
    full_at: Mutex<Instant>,
}

impl Rate {
    pub fn new(per_minute: u32) -> Option<Self> {
        Some(Self { per_minute, interval: MINUTE.checked_div(per_minute)?, full_at: Mutex::new(Instant::now()) })
    }

    pub fn is_full(&self) -> bool {
        *self.full_at.lock() <= Instant::now()
    }

    /// Takes one request of this key or user.
    pub fn admit(&self, whose: &str) -> Result<(), Refusal> {
        self.take().map_err(|wait| {
            let message = format_args!("this {whose} may make {} requests a minute", self.per_minute);
            Refusal::new(StatusCode::TOO_MANY_REQUESTS, "rate_limited", message).retry_after(wait)
        })
    }

    /// Takes one request, or says how long until there is one.
    fn take(&self) -> Result<(), Duration> {
        let (mut full_at, now) = (self.full_at.lock(), Instant::now());
        let later = now.max(*full_at) + self.interval;
        if later > now + MINUTE {
            return Err(later - (now + MINUTE));
        }
        *full_at = later;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_rate_allows_a_minutes_requests_at_once_and_then_refills_evenly() {
        let rate = Rate::new(6).unwrap();
        tokio::time::advance(MINUTE * 10).await;
        assert_eq!((0..10).filter(|_| rate.take().is_ok()).count(), 6);
        assert_eq!(rate.take(), Err(Duration::from_secs(10)));
        tokio::time::advance(Duration::from_secs(25)).await;
        assert_eq!((0..10).filter(|_| rate.take().is_ok()).count(), 2);
    }
}
