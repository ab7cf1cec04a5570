//! The world that a command works in, which is a tenant with its clock, and the commands `state` and `branch`.

use std::{ops::Deref, time::Duration};

use clap::{Args, ValueEnum};
use flowact_actors::VirtualClock;

use super::{
    Exit,
    settings::{Settings, flag},
    style::{counted, note, out_json},
};
use crate::{Address, Code, Error, Id, Instance, Result, Run, Runtime};

const WITHOUT_END: Duration = Duration::from_secs(100 * 365 * 86_400);

/// The settings of a command that sends or reads.
#[derive(Args)]
pub(super) struct World {
    /// The tenant to work in; '' is the default one [default: that one, or all for a command that lists or deletes]
    #[arg(long)]
    pub tenant: Option<String>,
    /// With `virtual`, time jumps to the tenant's next timer whenever nothing else can advance
    #[arg(long, default_value = "real")]
    clock: Clock,
    /// How much virtual time may pass, such as 30d [default: until no timer is left]
    #[arg(long = "for", value_name = "DURATION", value_parser = humantime::parse_duration)]
    pub span: Option<Duration>,
    #[command(flatten)]
    settings: Settings,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Clock {
    Real,
    Virtual,
}

impl Deref for World {
    type Target = Settings;

    fn deref(&self) -> &Settings {
        &self.settings
    }
}

impl World {
    pub fn tenant(&self) -> &str {
        self.tenant.as_deref().unwrap_or_default()
    }

    pub fn instance(&self, runtime: &Runtime, flow: &str, id: &str) -> Result<Instance> {
        Ok(runtime.at(Address::within(self.tenant(), flow, id)?))
    }

    /// The one tenant that may be touched, if not all.
    pub fn only_tenant(&self) -> Option<String> {
        (self.tenant.is_some() || self.clock == Clock::Virtual).then(|| self.tenant().into())
    }

    pub async fn run(&self, runtime: &Runtime, id: Id) -> Result<Run> {
        let run = runtime.run(id).await?;
        match run.address().tenant() {
            other if self.only_tenant().is_some_and(|own| own != other) => {
                Err(Error::new(Code::NotFound, format_args!("run {id} is in another world:{}", flag("tenant", other))))
            }
            _ => Ok(run),
        }
    }

    /// [`Settings::flags`], with those of the world.
    pub fn flags(&self) -> Result<Option<String>> {
        let tenant = if self.tenant().is_empty() { String::new() } else { flag("tenant", self.tenant()) };
        let clock = if self.clock == Clock::Virtual { " --clock virtual" } else { "" };
        Ok(self.settings.flags()?.map(|flags| flags + &tenant + clock))
    }

    pub async fn start_clock(&self, runtime: &Runtime) -> Result<Option<VirtualClock>> {
        let misuse = |why| Err(Error::new(Code::InvalidInput, why));
        match (self.clock, self.span) {
            (Clock::Real, None) => Ok(None),
            (Clock::Real, Some(_)) => misuse("--for bounds virtual time: add --clock virtual"),
            _ if self.config()?.nats.is_some() => misuse("a virtual clock is one process's own: leave out `nats`"),
            (Clock::Virtual, span) => runtime.virtual_clock(self.tenant(), span.unwrap_or(WITHOUT_END)).await.map(Some),
        }
    }
}

#[derive(Args)]
pub(super) struct State {
    /// The instance
    #[arg(value_name = "FLOW/ID")]
    address: Address,
    #[command(flatten)]
    world: World,
}

impl State {
    pub async fn run(self) -> Result<Exit> {
        let Self { address, world } = self;
        let state = world.instance(&world.reader().await?, address.flow(), address.id())?.state().await?;
        let state = state.ok_or_else(|| Error::new(Code::NotFound, format_args!("there is no instance {address}")))?;
        out_json(&serde_json::json!({"fields": state.fields, "children": state.children})).map(|()| Exit::Done)
    }
}

#[derive(Args)]
pub(super) struct Branch {
    /// The tenant to copy, in which no run may be at work; '' is the default one
    from: String,
    /// The new tenant
    to: String,
    #[command(flatten)]
    settings: Settings,
}

impl Branch {
    pub async fn run(self) -> Result<Exit> {
        let runtime = self.settings.builder()?.start().await?;
        let branched = runtime.branch(&self.from, &self.to).await;
        let closed = runtime.shutdown(Duration::ZERO).await;
        let instances = counted(branched.and_then(|count| closed.map(|()| count))? as u64, "instance");
        note(format_args!("Copied {instances}. Work in the copy with{}", flag("tenant", &self.to)));
        Ok(Exit::Done)
    }
}
