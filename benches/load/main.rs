//! `flowact serve` under load, on loopback, with a stand-in model and the SQLite store. It needs Linux, for `/proc`.
//!
//! `cargo bench --bench load -- 10` runs it at a tenth of the size. The exit status says whether all targets were met.

mod model;
mod server;

use std::{
    env,
    num::NonZeroUsize,
    path::Path,
    process::ExitCode,
    time::{Duration, Instant},
};

use futures_util::{StreamExt, future::join_all, stream};
use tokio::{sync::Semaphore, time::timeout};

use model::{REQUEST_TIME, StandIn};
use server::{Route, Server};

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

const STREAMS: usize = 5_000;
const CONVERSATIONS: usize = 200_000;
const TURNS_A_SECOND: usize = 500;

// With the steady load, these keep the whole under six minutes.
const STREAMS_TIME: Duration = Duration::from_secs(60);
const CONVERSATIONS_TIME: Duration = Duration::from_secs(210);
const STEADY_SECONDS: usize = 20;

/// How many clients work through the conversations.
const CLIENTS: usize = 256;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Outcome<ExitCode> {
    let divisor = env::args().skip(1).find(|argument| !argument.starts_with("--"));
    let divisor = divisor.map_or(Ok(NonZeroUsize::MIN), |divisor| divisor.parse())?;
    let scaled = |size: usize| (size / divisor).max(10);
    allow_many_connections()?;
    // The system's temporary folder may be in memory.
    let (folder, model) = (tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?, StandIn::start()?);

    println!("| Load | Measured | Target |\n|---|--:|---|");
    let mut met = true;
    for route in [Route::Events, Route::AiSdk] {
        let model = StandIn::start()?;
        let server = Server::start(folder.path(), &model.url).await?;
        met &= hold_streams(&server, &model, route, scaled(STREAMS)).await?;
        server.stop().await?;
    }
    // A new process, so that what the streams took cannot hide growth.
    let server = Server::start(folder.path(), &model.url).await?;
    met &= pass_through(&server, scaled(CONVERSATIONS)).await?;
    met &= steady_turns(&server, &model, folder.path(), scaled(TURNS_A_SECOND)).await?;
    server.stop().await?;
    Ok(if met { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn allow_many_connections() -> Outcome {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
        let limit = getrlimit(Resource::Nofile);
        setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit })?;
    }
    Ok(())
}

fn report(figure: &str, measured: impl std::fmt::Display, target: impl std::fmt::Display, is_met: bool) -> bool {
    println!("| {figure} | {measured} | {target}: {} |", if is_met { "met" } else { "**missed**" });
    is_met
}

fn note(figure: &str, measured: impl std::fmt::Display) {
    println!("| {figure} | {measured} | |");
}

fn report_errors<T>(outcomes: &[Outcome<T>]) -> bool {
    let errors: Vec<_> = outcomes.iter().filter_map(|outcome| outcome.as_ref().err()).collect();
    errors.first().inspect(|error| eprintln!("the first error: {error:?}"));
    report("Errors", errors.len(), 0, errors.is_empty())
}

/// The model holds every reply after its first token until each client has had that, so all are open at once.
async fn hold_streams(server: &Server, model: &StandIn, route: Route, count: usize) -> Outcome<bool> {
    let through = if route == Route::AiSdk { " through the AI SDK route" } else { "" };
    note(&format!("**{count} conversations streaming at once{through}**"), "");
    let begun = Semaphore::new(0);
    let converse = async |number| timeout(STREAMS_TIME, server.stream(route, number, || begun.add_permits(1))).await?;
    let release = async {
        let all = timeout(STREAMS_TIME * 2 / 3, begun.acquire_many(count.try_into()?)).await.is_ok();
        model.release();
        Outcome::Ok(if all { count } else { begun.available_permits() })
    };
    let (outcomes, at_once) = tokio::join!(join_all((0..count).map(converse)), release);
    let (at_once, peak) = (at_once?, server.megabytes("VmHWM")?);
    Ok(report("Streams open at once", at_once, count, at_once == count)
        & report_errors(&outcomes)
        & report("The server's peak memory", format!("{peak:.0} MB"), "under 500 MB", peak < 500.0))
}

async fn pass_through(server: &Server, count: usize) -> Outcome<bool> {
    note(&format!("**{count} distinct conversations, {CLIENTS} at a time**"), "");
    let (began, mut outcomes, mut memory) = (Instant::now(), Vec::new(), Vec::new());
    let turns = stream::iter(0..count).map(|number| server.turn(format!("once-{number}"))).buffer_unordered(CLIENTS);
    let mut turns = std::pin::pin!(turns.take_until(tokio::time::sleep(CONVERSATIONS_TIME)));
    while let Some(outcome) = turns.next().await {
        outcomes.push(outcome);
        if outcomes.len() % (count / 10) == 0 {
            memory.push(server.megabytes("VmRSS")?);
        }
    }
    note("Turns a second", format!("{:.0}", outcomes.len() as f64 / began.elapsed().as_secs_f64()));
    note("The server's memory at the end", format!("{:.0} MB", server.megabytes("VmRSS")?));
    // At full size the caches are full by the end of the second tenth. In a small run they are still filling.
    let growth = memory.last().zip(memory.get(1)).map_or(f64::NAN, |(last, early)| (last / early - 1.0) * 100.0);
    Ok(report("Conversations", outcomes.len(), count, outcomes.len() == count)
        & report_errors(&outcomes)
        & report("Its growth since the first fifth", format!("{growth:.1}%"), "under 10%", growth < 10.0))
}

async fn steady_turns(server: &Server, model: &StandIn, folder: &Path, rate: usize) -> Outcome<bool> {
    note(&format!("**{rate} turns a second for {STEADY_SECONDS} s, in conversations of five turns**"), "");
    let mut commits = commit_times(&folder.join("before.db"))?;
    let (alone, _) = at_rate(rate, rate * 2, |_| model.ask()).await;
    let (count, before) = (rate * STEADY_SECONDS, cpu_ticks()?);
    let (turns, outcomes) =
        at_rate(rate, count, |number| server.turn(format!("steady-{}", number % (count / 5)))).await;
    let [stolen, all] = cpu_ticks().map(|after| [0, 1].map(|kind| after[kind] - before[kind]))?;
    commits.extend(commit_times(&folder.join("after.db"))?);

    for (what, times) in [("One disk commit", &commits), ("The model alone", &alone), ("A turn", &turns)] {
        let (median, slow) = (percentile(times, 50), percentile(times, 99));
        note(&format!("{what}: median, and 99th percentile"), format!("{median:.2?}, {slow:.2?}"));
    }
    note("The cores' time that a virtual machine's host took away", format!("{:.1}%", 100.0 * stolen / all));
    let added = percentile(&turns, 99).saturating_sub(percentile(&alone, 50));
    let commits = added.div_duration_f64(percentile(&commits, 50));
    Ok(report_errors(&outcomes)
        & report(
            "Added at the 99th percentile, in median commits",
            format!("{commits:.1}"),
            "under 25",
            commits < 25.0,
        ))
}

/// Starts requests on schedule, whether or not the earlier ones have ended, so that a stall counts for all that it delays.
async fn at_rate<F>(rate: usize, count: usize, request: impl Fn(usize) -> F) -> (Vec<Duration>, Vec<Outcome>)
where
    F: Future<Output = Outcome> + Send + 'static,
{
    let (mut ticks, mut started) = (tokio::time::interval(Duration::from_secs(1).div_f64(rate as f64)), Vec::new());
    for number in 0..count {
        ticks.tick().await;
        let (began, request) = (Instant::now(), request(number));
        started.push(tokio::spawn(async move {
            let outcome = request.await;
            (began.elapsed(), outcome)
        }));
    }
    join_all(started)
        .await
        .into_iter()
        .map(|ended| ended.unwrap_or_else(|lost| (REQUEST_TIME, Err(lost.into()))))
        .unzip()
}

/// Commits of one row each, as durable as the store's and on the same disk.
fn commit_times(file: &Path) -> Outcome<Vec<Duration>> {
    let database = rusqlite::Connection::open(file)?;
    database.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE rows (body BLOB)")?;
    let commit = |_| {
        let began = Instant::now();
        database.execute("INSERT INTO rows VALUES (zeroblob(200))", [])?;
        Ok(began.elapsed())
    };
    (0..200).map(commit).collect()
}

/// Of all cores since the machine started: the time that its host has given to others, and all time.
fn cpu_ticks() -> Outcome<[f64; 2]> {
    let counters = std::fs::read_to_string("/proc/stat")?;
    let ticks = counters.split_whitespace().skip(1).take(8).map(str::parse).collect::<Result<Vec<f64>, _>>()?;
    Ok([ticks.last().copied().unwrap_or_default(), ticks.iter().sum()])
}

fn percentile(times: &[Duration], percent: usize) -> Duration {
    let mut sorted = times.to_vec();
    sorted.sort_unstable();
    sorted.get((sorted.len() * percent).div_ceil(100).saturating_sub(1)).copied().unwrap_or_default()
}
