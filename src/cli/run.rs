//! The commands that start a run or move one on: `run`, `answer` and `fork`.

use clap::Args;
use serde_json::Value as Json;

use super::{
    Exit,
    fields::{Fields, json_argument},
    session::Session,
    style::{NOTICE, note},
    world::World,
};
use crate::{Code, Error, Id, Instance, Question, Result, Runtime, WhenBusy};

#[derive(Args)]
pub(super) struct Output {
    /// Print the run object as JSON, and no transcript
    #[arg(long)]
    pub json: bool,
    /// Show no transcript
    #[arg(long, short)]
    pub quiet: bool,
}

impl Output {
    /// Opens a session, starts a run in it, follows that and reports on it.
    pub async fn follow(
        &self,
        world: &World,
        start: impl AsyncFnOnce(&mut Session) -> Result<crate::Run>,
    ) -> Result<Exit> {
        let mut session = Session::open(world, self.json, self.quiet).await?;
        let run = match start(&mut session).await {
            Ok(run) => run,
            Err(refusal) => return session.refuse(refusal).await,
        };
        let outcome = session.follow(&run).await.and_then(|info| session.report(&info));
        if !self.json {
            session.mention_delayed(run.address()).await;
        }
        session.close(outcome).await
    }
}

/// An instance's id, for a command that was given none.
pub(super) fn new_id() -> String {
    std::iter::repeat_with(|| fastrand::digit(36)).take(12).collect()
}

#[derive(Args)]
pub(super) struct Import {
    /// Create the instance with this conversation, a list of {role, text}
    #[arg(long, value_name = "JSON|@FILE")]
    history: Option<String>,
    /// The chat or agent whose history that is, where the flow has several
    #[arg(long, value_name = "PATH", requires = "history")]
    history_at: Option<String>,
}

impl Import {
    pub async fn apply(&self, runtime: &Runtime, instance: &Instance) -> Result<()> {
        let Some(history) = &self.history else { return Ok(()) };
        let turns = json_argument("--history", history)?.to().map_err(|misfit| misfit.context("--history"))?;
        runtime.import(instance, self.history_at.as_deref(), turns).await
    }
}

#[derive(Args)]
pub(super) struct Run {
    /// A flow's name, or a flow file's path
    flow: String,
    #[command(flatten)]
    fields: Fields,
    /// The instance, which keeps its state from run to run [default: a new one]
    #[arg(long)]
    id: Option<String>,
    /// If the instance has an unfinished run: queue, reject, interrupt or steer [default: the flow's own]
    #[arg(long, value_name = "HOW", value_parser = super::history::choice::<WhenBusy>)]
    when_busy: Option<WhenBusy>,
    #[command(flatten)]
    import: Import,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    world: World,
}

impl Run {
    pub async fn run(self) -> Result<Exit> {
        let start = async |session: &mut Session| {
            let flow = session.load(&self.flow)?;
            let message = self.fields.message(session.runtime.outline(&flow)?.input.as_deref())?;
            let instance = self.world.instance(&session.runtime, &flow, &self.id.clone().unwrap_or_else(new_id))?;
            session.address(instance.address()?);
            self.import.apply(&session.runtime, &instance).await?;
            let instance = self.when_busy.map(|when_busy| instance.when_busy(when_busy)).unwrap_or(instance);
            instance.tell(message).await.map_err(as_usage)
        };
        self.output.follow(&self.world, start).await
    }
}

/// A message that is too large is the user's to mend, like any other wrong input.
pub(super) fn as_usage(refusal: Error) -> Error {
    if refusal.code() == Code::LimitExceeded { Error::new(Code::InvalidInput, refusal.message()) } else { refusal }
}

#[derive(Args)]
pub(super) struct Answer {
    /// The question's id
    question: String,
    #[command(flatten)]
    fields: Fields,
    /// Who answers, for the record
    #[arg(long, value_name = "NAME")]
    by: Option<String>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    world: World,
}

impl Answer {
    pub async fn run(self) -> Result<Exit> {
        let start = async |session: &mut Session| {
            let asker = self.world.run(&session.runtime, Question::run_of(&self.question)?).await?;
            let open = asker.info().await?.questions.into_iter().find(|open| *open.id == self.question);
            let schema = open.as_ref().map(|question| Json::from(&question.schema));
            session.address(asker.address());
            session.person.clone_from(&self.by);
            if self.fields.is_empty() && session.asks && open.is_some() {
                return asker.resume().await.map(|()| asker);
            }
            session.answer(&self.question, self.fields.message(schema.as_ref())?).await.map_err(as_usage)
        };
        self.output.follow(&self.world, start).await
    }
}

#[derive(Args)]
pub(super) struct Fork {
    /// The run to branch from
    run: Id,
    /// The call or effect at which to branch, as `trace` shows it. It is made afresh
    #[arg(long, value_name = "CALL")]
    at: String,
    /// Give it this reply instead
    #[arg(long, value_name = "JSON|@FILE")]
    reply: Option<String>,
    /// Go on under the flow as it is now
    #[arg(long)]
    current: bool,
    /// The new instance's id
    #[arg(long)]
    id: Option<String>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    world: World,
}

impl Fork {
    pub async fn run(self) -> Result<Exit> {
        let reply = self.reply.as_deref().map(|reply| json_argument("--reply", reply)).transpose()?;
        let mut fork = if self.current { crate::Fork::at(self.at).current() } else { crate::Fork::at(self.at) };
        if let Some(reply) = reply {
            fork = fork.reply(reply);
        }
        let start = async |session: &mut Session| {
            let original = self.world.run(&session.runtime, self.run).await?;
            let id = self.id.unwrap_or_else(new_id);
            session.address(&format_args!("{}/{id}", original.address().flow()));
            if let Some(warning) = session.runtime.fork_warning(&original).await? {
                note(format_args!("{NOTICE}warning{NOTICE:#}: {warning}"));
            }
            original.fork(fork.id(id)).await
        };
        self.output.follow(&self.world, start).await
    }
}
