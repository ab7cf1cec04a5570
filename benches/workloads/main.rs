//! flowact's side of each workload that `benches/run.py` measures. One process does one, and prints its figures as JSON.
//!
//! `cargo bench --bench workloads -- steps 200000 memory` does one alone, as for a profiler.

mod actors;
mod flows;
mod http;
mod longevity;
mod measure;
#[allow(dead_code, reason = "the load benchmark uses the rest")]
#[path = "../load/model.rs"]
mod model;
mod stores;

use std::env;

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// As in the `flowact` binary.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Outcome {
    let arguments: Vec<String> = env::args().skip(1).filter(|argument| !argument.starts_with("--")).collect();
    let [name, size, rest @ ..] = &arguments[..] else {
        println!("benches/run.py runs these workloads. To do one alone, give its name and size.");
        return Ok(());
    };
    let (size, place) = (size.parse()?, rest.first().map_or("memory", String::as_str));
    let figures = match name.as_str() {
        "steps" => flows::steps(size, place, 0).await,
        "steps-with-field" => flows::steps(size, place, 1 << 20).await,
        "rust-steps" => flows::rust_steps(size).await,
        "effects" => flows::effects(size, place).await,
        "map" => flows::map(size).await,
        "nesting" => flows::nesting(size).await,
        "asks" => actors::asks(size, 1, false).await,
        "asks-apart" => actors::asks(size, 1, true).await,
        "many-asks-apart" => actors::asks(size, 256, true).await,
        "idle" => actors::idle(size).await,
        "independent" => actors::independent(size).await,
        "neighbour" => actors::neighbour(size).await,
        "conversation" => stores::conversation(size, place, "talk").await,
        "windowed-conversation" => stores::conversation(size, place, "windowed").await,
        "loading" => stores::loading(size, place).await,
        "crowd" => stores::crowd(size, place).await,
        "create-waiting" => stores::create_waiting(size, place).await,
        "recover-waiting" => stores::recover_waiting(place).await,
        "waking-agent" => longevity::waking(size, place, "agent").await,
        "waking-interview" => longevity::waking(size, place, "interview").await,
        "answers" => longevity::answers(size, place).await,
        "ticks" => longevity::ticks(size, place).await,
        "create-delayed" => longevity::create_delayed(size, place).await,
        "start-with-delayed" => longevity::start_with_delayed(size, place).await,
        "stand-in" => http::stand_in(size).await,
        "bare-calls" => http::bare_calls(size, place, 0).await,
        "long-bare-calls" => http::bare_calls(size, place, 400).await,
        "long-chats" => http::long_chats(size, place, 400).await,
        "clients" => http::clients(size, place).await,
        "streaming-clients" => http::streaming_clients(size, place).await,
        "bare-proxy" => http::bare_proxy(size, place).await,
        _ => return Err(format!("there is no workload `{name}`").into()),
    };
    println!("{}", figures?);
    Ok(())
}
