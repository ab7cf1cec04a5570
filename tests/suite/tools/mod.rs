//! The kinds by which flows act, and the catalogue flows that show them.

mod agent;
mod agent_waits;
#[cfg(all(feature = "sandbox", target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod code;
mod http;
mod http_guards;
mod in_rust;
#[cfg(feature = "cli")]
mod killed;
pub mod site;
mod slips;
mod support_flow;
mod tree_search;

use flowact::{
    Builder, Config, Runtime,
    model::{Request, Role, Scripted, ScriptedReply},
};
use serde_json::Value as Json;

use crate::support::builder;

/// A model that answers each of the user's messages with these calls, and then with their results, a line each.
pub fn calling(calls: &[(&'static str, Json)]) -> Scripted {
    let calls = calls.to_vec();
    Scripted::from_fn(move |request| match results(request) {
        results if results.is_empty() => ScriptedReply::calls(calls.clone()),
        results => results.join("\n").into(),
    })
}

/// The tools' results that the request ends with.
fn results(request: &Request) -> Vec<String> {
    let start = request.messages.iter().rposition(|turn| turn.role != Role::Tool).unwrap() + 1;
    request.messages[start..].iter().map(|turn| turn.text.to_string()).collect()
}

async fn start(flow: &str, model: &Scripted) -> Runtime {
    builder(&[("flow", flow)]).custom_model(model.clone()).start().await.unwrap_or_else(|error| panic!("{error}"))
}

fn configured(builder: Builder, settings: &str) -> flowact::Result<Builder> {
    builder.config(toml::from_str::<Config>(settings).unwrap())
}
