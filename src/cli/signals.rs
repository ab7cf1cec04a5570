//! `signal` and `delayed`.

use clap::Args;
use serde_json::Value as Json;

use super::{
    Exit,
    fields::Fields,
    run::{Output, as_usage},
    session::Session,
    style::{DIM, counted, note, out, out_json, plain},
    world::World,
};
use crate::{
    Address, Code, Error, Outline, Result, Run, RunFilter, Runtime,
    data::{excerpt, time::to_the_second},
};

#[derive(Args)]
pub(super) struct Signal {
    /// The instance
    #[arg(value_name = "FLOW/ID")]
    address: Address,
    /// The signal's name
    name: String,
    #[command(flatten)]
    fields: Fields,
    /// An idempotency key: a repeat sends nothing
    #[arg(long)]
    key: Option<String>,
    /// Send nothing, and throw away the signals of this name that no run has taken
    #[arg(long, conflicts_with_all = ["key", "pairs", "files", "input"])]
    discard: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    world: World,
}

impl Signal {
    pub async fn run(self) -> Result<Exit> {
        let mut session = Session::open(&self.world, self.output.json, self.output.quiet).await?;
        session.address(&self.address);
        let outcome = match self.send(&session.runtime).await {
            Ok(Some(woken)) => session.follow(&woken).await.and_then(|info| session.report(&info)),
            Ok(None) => {
                session.let_others_finish().await;
                Ok(Exit::Done)
            }
            Err(refusal) => return session.refuse(refusal).await,
        };
        session.close(outcome).await
    }

    /// Gives the run that was waiting for the signal.
    async fn send(&self, runtime: &Runtime) -> Result<Option<Run>> {
        let (instance, name) = (self.world.instance(runtime, self.address.flow(), self.address.id())?, &*self.name);
        if self.discard {
            note(format_args!("Threw away {}.", counted(instance.discard_signals(name).await? as u64, "signal")));
            return Ok(None);
        }
        let mut first = RunFilter::default();
        (first.instance, first.unfinished, first.limit) = (Some(instance.address()?.clone()), true, 1);
        let waiting = runtime.runs(&first).await?.pop().filter(|run| run.signals.iter().any(|it| **it == *name));
        let fields = self.fields.message(schema_of(&runtime.outline(self.address.flow())?, name))?;
        let keyed = self.key.as_deref().map(|key| instance.with_key(key));
        keyed.unwrap_or(instance).signal(name, fields).await.map_err(as_usage)?;
        let Some(waiting) = waiting else {
            note(format_args!("No run of {} waits for `{}`, so it is kept until one does.", self.address, plain(name)));
            return Ok(None);
        };
        runtime.run(waiting.id).await.map(Some)
    }
}

fn schema_of<'a>(flow: &'a Outline, name: &str) -> Option<&'a Json> {
    let own = flow.signal.as_ref().filter(|signal| signal.name() == name).and_then(|signal| signal.schema());
    own.or_else(|| flow.children.iter().find_map(|child| schema_of(child, name)))
}

#[derive(Args)]
pub(super) struct Delayed {
    /// The instance
    #[arg(value_name = "FLOW/ID")]
    address: Address,
    /// Withdraw the one with this key or, if it has none, this id
    #[arg(long, value_name = "KEY")]
    withdraw: Option<String>,
    /// Print each as a line of JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    world: World,
}

impl Delayed {
    pub async fn run(self) -> Result<Exit> {
        let Some(key) = &self.withdraw else { return self.list().await.map(|()| Exit::Done) };
        let session = Session::open(&self.world, true, true).await?;
        let withdraw = async {
            let absent = format!("{} has no pending message `{key}`", self.address);
            let was_pending =
                self.world.instance(&session.runtime, self.address.flow(), self.address.id())?.withdraw(key).await?;
            was_pending.then_some(Exit::Done).ok_or_else(|| Error::new(Code::NotFound, absent))
        };
        let outcome = withdraw.await;
        session.close(outcome).await
    }

    async fn list(&self) -> Result<()> {
        let (instance, mut after) =
            (self.world.instance(&self.world.reader().await?, self.address.flow(), self.address.id())?, None);
        loop {
            let page = instance.delayed(after.as_deref(), 256).await?;
            page.iter().try_for_each(|delayed| if self.json { out_json(delayed) } else { out(line(delayed)) })?;
            let Some(last) = page.last() else { return Ok(()) };
            after = Some(last.cursor.clone());
        }
    }
}

fn line(crate::Delayed { id, to, at, key, signal, message, .. }: &crate::Delayed) -> String {
    let key = key.as_deref().map_or_else(|| id.to_string(), str::to_owned);
    let signal = signal.as_ref().map(|name| format!(" as the signal {name}")).unwrap_or_default();
    let what = format!("{} {key} to {to}{signal}", to_the_second(*at));
    format!("{} {DIM}{}{DIM:#}", plain(&what), plain(&excerpt(&message.to_string(), 60)))
}
