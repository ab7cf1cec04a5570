//! Stores that keep a runtime's journals beyond the life of its process.

#[cfg(any(feature = "postgres", feature = "sqlite"))]
mod accounts;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
mod class;
#[cfg(any(feature = "postgres", feature = "sqlite"))]
mod codec;
pub mod collections;
#[cfg(any(feature = "postgres", feature = "sqlite"))]
mod letters;
#[cfg(feature = "postgres")]
pub(crate) mod postgres;
#[cfg(any(feature = "postgres", feature = "sqlite"))]
mod questions;
#[cfg(feature = "sqlite")]
mod sqlite;

#[cfg(feature = "postgres")]
pub use postgres::Postgres;
#[cfg(feature = "sqlite")]
pub use sqlite::Sqlite;
