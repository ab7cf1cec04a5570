//! No one client, run or outage takes the rest down.

mod deaths;
mod memory;
mod outages;
mod questions;
#[cfg(feature = "sqlite")]
mod records;
mod templates;
