//! All integration tests, in one binary so that they link once.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

#[cfg(feature = "cli")]
mod batch;
#[cfg(all(feature = "postgres", unix))]
mod certificates;
#[cfg(feature = "cli")]
mod cli;
#[cfg(all(feature = "cli", feature = "cluster", feature = "server", target_os = "linux"))]
mod cluster;
mod conversations;
mod crashes;
#[cfg(feature = "cli")]
mod evaluation;
mod flows;
mod guarantees;
#[cfg(all(feature = "cli", feature = "server"))]
mod guides;
mod history;
mod hosting;
mod longevity;
#[cfg(all(feature = "mcp", target_os = "linux"))]
mod mcp;
mod memory;
mod models;
#[cfg(feature = "sandbox")]
mod patterns;
#[cfg(all(feature = "postgres", unix))]
mod postgres_server;
#[cfg(all(feature = "sandbox", target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod sandbox;
#[cfg(feature = "server")]
mod server;
mod simulation;
mod store;
mod support;
mod tools;
#[cfg(feature = "cli")]
mod worlds;
