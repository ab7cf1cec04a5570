//! The contract of every journal, and what is particular to each store.

mod accounts;
mod collections;
mod contract;
#[cfg(feature = "sqlite")]
mod failures;
#[cfg(feature = "sqlite")]
mod files;
#[cfg(feature = "sqlite")]
mod format;
#[cfg(all(feature = "cli", feature = "mcp", target_os = "linux"))]
mod frozen;
#[cfg(feature = "sqlite")]
mod kernel;
mod letters;
#[cfg(all(feature = "postgres", unix))]
pub mod postgres;
mod records;
#[cfg(feature = "sqlite")]
mod released;
