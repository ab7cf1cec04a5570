//! The command line: its commands, and how their outcomes become exit statuses.

mod add;
mod asides;
mod batch;
mod chat;
#[cfg(feature = "postgres")]
mod copy;
mod diagram;
mod documents;
mod eval;
mod export;
mod fields;
mod flows;
mod history;
mod judge;
mod list;
#[cfg(feature = "mcp")]
mod mcp;
mod new;
mod progress;
mod resume;
mod run;
#[cfg(feature = "server")]
mod serve;
mod session;
mod settings;
mod signals;
mod style;
mod test;
mod trace;
mod transcript;
mod usage;
mod world;

use std::{
    io::{self, IsTerminal},
    process::ExitCode,
    time::Duration,
};

use clap::{CommandFactory, Parser, Subcommand};
use tokio::runtime::Builder;
use tracing_subscriber::{EnvFilter, Layer, prelude::*};

use crate::{Code, Error, Result, RunInfo, Status, Traces};
use style::{complain, out};

/// Runs AI flows as durable actors.
#[derive(Parser)]
#[command(
    name = "flowact",
    version,
    after_help = "Exit status: 0 done, 1 failed, 2 wrong usage, flow file or input, 3 waiting."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Send one message to a flow, and show who says what
    Run(run::Run),
    /// Hold a conversation with a flow
    Chat(chat::Chat),
    /// Run a flow for each row of a JSON Lines or CSV file
    Batch(batch::Batch),
    /// Test given solutions against their problems
    Judge(judge::Judge),
    /// Let flows solve problems or have a scorer rate them, and compare how they do
    Eval(Box<eval::Eval>),
    /// Report every mistake in flow files
    Check(flows::Check),
    /// Run flows' tests, with scripted models and tools
    Test(test::Test),
    /// Write a small project with a flow and its tests
    New(new::New),
    /// List the flows that can be run by name
    List(list::List),
    /// Install flows from a git repository, or restore those in flowact.lock
    Add(add::Add),
    /// Draw a flow, for Mermaid or Graphviz
    Graph(flows::Graph),
    /// List the stored runs
    Runs(history::Runs),
    /// Show a run's calls, with their prompts, replies, time and tokens
    Trace(trace::Trace),
    /// Go on with every unfinished run, or with one that failed
    Resume(resume::Resume),
    /// Answer an open question, and go on with its run
    Answer(run::Answer),
    /// Send an instance a signal, and go on with the run that waits for it
    Signal(signals::Signal),
    /// List an instance's delayed messages, or withdraw one
    Delayed(signals::Delayed),
    /// Show what has been spent, by user, tenant, flow, model or day
    Usage(usage::Usage),
    /// End a run and all that it caused
    Cancel(history::Cancel),
    /// Cancel a run, and keep the user's message and the words so far in its conversation
    Stop(history::Cancel),
    /// Put an instance's state back to before one of its runs
    Rewind(history::Rewind),
    /// Run a run again from its recorded effects alone, and report the first difference
    Replay(history::Replay),
    /// Branch a run into a new instance
    Fork(run::Fork),
    /// Print an instance's state as JSON
    State(world::State),
    /// Copy a tenant, with its instances, collections, timers and signals
    Branch(world::Branch),
    /// Print model calls as JSON Lines, for fine-tuning or for analysis
    Export(export::Export),
    /// Delete old instances
    Prune(history::Prune),
    /// Copy a SQLite store into an empty PostgreSQL store
    #[cfg(feature = "postgres")]
    Copy(copy::Copy),
    /// Serve flows over HTTP, with a web page that shows them at work
    #[cfg(feature = "server")]
    Serve(serve::Serve),
    /// Offer flows as MCP tools, on standard input and output
    #[cfg(feature = "mcp")]
    Mcp(mcp::Mcp),
    /// Print the JSON Schema of flow files, for editors
    Schema,
    /// Print a shell's completion script
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

/// How a command ended. Of several runs, the one that comes last here decides.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Exit {
    Done,
    Waiting,
    Failed,
    Usage,
    Interrupted,
}

impl Exit {
    fn of(run: &RunInfo) -> Self {
        match run.status {
            Status::Done => Self::Done,
            Status::Failed | Status::Cancelled => Self::Failed,
            _ => Self::Waiting,
        }
    }

    fn of_refusal(error: &Error) -> Self {
        let is_usage = matches!(error.code(), Code::InvalidInput | Code::InvalidFlow | Code::NotFound);
        if is_usage { Self::Usage } else { Self::Failed }
    }
}

/// Runs the command that the process was started with.
pub fn main() -> ExitCode {
    let command = Cli::parse().command;
    // The actors have threads of their own, so only a server has more to do than wait and print.
    // HTTP is a third of its work, and workers that have too little to do spend their time waking each other.
    let mut threads = if command.is_server() { Builder::new_multi_thread() } else { Builder::new_current_thread() };
    threads.worker_threads(std::thread::available_parallelism().map_or(1, |cores| cores.get().div_ceil(2)));
    let outcome = threads.enable_all().build().map_err(Error::failed).and_then(|runtime| {
        let outcome = runtime.block_on(command.run_traced());
        // A read of the terminal may still be blocked.
        runtime.shutdown_timeout(Duration::ZERO);
        outcome
    });
    let exit = outcome.unwrap_or_else(|error| {
        complain(&error);
        Exit::of_refusal(&error)
    });
    ExitCode::from(match exit {
        Exit::Done => 0,
        Exit::Failed => 1,
        Exit::Usage => 2,
        Exit::Waiting => 3,
        Exit::Interrupted => 130,
    })
}

impl Command {
    fn is_server(&self) -> bool {
        #[cfg(feature = "server")]
        if let Self::Serve(_) = self {
            return true;
        }
        false
    }

    async fn run_traced(self) -> Result<Exit> {
        let traces = match Traces::from_environment() {
            // The variables may be meant for other programs, and only a server is set up once for all its runs.
            Err(mistake) if !self.is_server() => {
                complain(&mistake.context("no traces are sent"));
                None
            }
            traces => traces?,
        };
        let outcome = self.run(traces.as_ref()).await;
        if let Some(traces) = traces {
            traces.flush().await;
        }
        outcome
    }

    async fn run(self, traces: Option<&Traces>) -> Result<Exit> {
        // A server's settings say how it logs.
        if !self.is_server() {
            // A command reports its runs' failures itself.
            report_to(traces, "warn,flowact::unheard=off", false);
        }
        allow_many_connections();
        match self {
            Self::Run(command) => command.run().await,
            Self::Chat(command) => command.run().await,
            Self::Batch(command) => command.run().await,
            Self::Judge(command) => command.run().await,
            Self::Eval(command) => command.run().await,
            Self::Check(command) => command.run().await,
            Self::Test(command) => command.run().await,
            Self::New(command) => command.run(),
            Self::List(command) => command.run().await,
            Self::Add(command) => command.run().await,
            Self::Graph(command) => command.run().await,
            Self::Runs(command) => command.run().await,
            Self::Trace(command) => command.run().await,
            Self::Resume(command) => command.run().await,
            Self::Answer(command) => command.run().await,
            Self::Usage(command) => command.run().await,
            Self::Signal(command) => command.run().await,
            Self::Delayed(command) => command.run().await,
            Self::Cancel(command) => command.run(crate::Run::cancel).await,
            Self::Stop(command) => command.run(crate::Run::stop).await,
            Self::Rewind(command) => command.run().await,
            Self::Replay(command) => command.run().await,
            Self::Fork(command) => command.run().await,
            Self::State(command) => command.run().await,
            Self::Branch(command) => command.run().await,
            Self::Export(command) => command.run().await,
            Self::Prune(command) => command.run().await,
            #[cfg(feature = "postgres")]
            Self::Copy(command) => command.run().await,
            #[cfg(feature = "server")]
            Self::Serve(command) => command.run(traces).await,
            #[cfg(feature = "mcp")]
            Self::Mcp(command) => command.run().await,
            Self::Schema => flows::schema().await,
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "flowact", &mut script);
                out(String::from_utf8_lossy(&script).trim_end()).map(|()| Exit::Done)
            }
        }
    }
}

/// Sends spans to `traces`, and logs to standard error what `FLOWACT_LOG` selects, or else `level`.
fn report_to(traces: Option<&Traces>, level: &str, json: bool) {
    // These libraries log what flowact reports anyway, and the MCP one does not blank the keys in it.
    let filter = EnvFilter::try_from_env("FLOWACT_LOG").unwrap_or_else(|_| EnvFilter::new(level));
    let filter = ["rmcp=off", "deadpool=off"].into_iter().flat_map(str::parse).fold(filter, EnvFilter::add_directive);
    let colour = io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let lines = tracing_subscriber::fmt::layer().with_writer(io::stderr).with_target(false);
    let lines = if json { lines.json().flatten_event(true).boxed() } else { lines.with_ansi(colour).boxed() };
    let layers: Vec<_> = traces.map(Traces::layer).into_iter().chain([lines.with_filter(filter).boxed()]).collect();
    let _ = tracing_subscriber::registry().with(layers).try_init();
}

/// Each model call in flight holds a socket, and the usual soft limit allows about a thousand.
fn allow_many_connections() {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
        let limit = getrlimit(Resource::Nofile);
        let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_commands_and_flags_are_consistent() {
        <super::Cli as clap::CommandFactory>::command().debug_assert();
    }
}
