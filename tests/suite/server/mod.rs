//! The HTTP API, from a client's side.

mod access;
mod api;
#[cfg(all(feature = "cli", unix))]
mod command;
mod conversations;
mod harness;
mod hosting;
mod issuer;
mod limits;
mod money;
mod openai;
mod operation;
#[cfg(all(feature = "cli", unix))]
mod remote;
mod request_secrets;
mod signals;
mod streams;
mod tokens;
mod transcript;
mod users;
mod webhooks;
