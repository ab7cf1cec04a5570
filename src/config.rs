//! `flowact.toml`.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use serde::Deserialize;

use crate::{
    Builder, Code, Error, Limits, Result, Secrets,
    atomic::{HttpAccess, RemoteServer},
    model::{Alias, Models, ModelsConfig, ProviderConfig},
};

/// The settings of a `flowact.toml`, which [`Builder::config`] applies.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub(crate) store: Option<PathBuf>,
    pub(crate) nats: Option<String>,
    pub(crate) model: Option<String>,
    pub(crate) flows: Option<PathBuf>,
    providers: BTreeMap<String, ProviderConfig>,
    aliases: BTreeMap<String, Alias>,
    fallbacks: BTreeMap<String, Vec<String>>,
    limits: LimitKeys,
    secrets: BTreeMap<String, crate::secrets::Source>,
    http: HttpKeys,
    remotes: BTreeMap<String, RemoteServer>,
    #[cfg(feature = "mcp")]
    mcp: crate::mcp::Settings,
    memory: crate::atomic::memory::Settings,
    #[cfg(feature = "sandbox")]
    sandbox: crate::sandbox::SandboxConfig,
    /// The `[server]` table, for [`Server::new`](crate::server::Server::new).
    #[cfg(feature = "server")]
    pub server: crate::server::ServerConfig,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct LimitKeys {
    mailbox: Option<usize>,
    mailbox_bytes: Option<usize>,
    signals: Option<usize>,
    backlog: Option<usize>,
    memory: Option<usize>,
    message_bytes: Option<usize>,
    working_bytes: Option<usize>,
    depth: Option<usize>,
    fan_out: Option<usize>,
    steps: Option<u64>,
    hops: Option<u32>,
    live_instances: Option<usize>,
    #[serde(deserialize_with = "crate::data::read_duration")]
    idle: Option<Duration>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct HttpKeys {
    allow: Vec<String>,
}

impl Config {
    /// The same flows, models and limits, without a store, keys of tools, or anybody to report to.
    #[cfg(feature = "cli")]
    pub(crate) fn sealed_off(mut self) -> Self {
        (self.store, self.nats) = (Some("memory".into()), None);
        self.secrets.clear();
        #[cfg(feature = "server")]
        self.server.webhooks.clear();
        self
    }

    /// Reads a settings file. Its paths are relative to its own folder. Fails as `invalid_flow` if it cannot be read,
    /// with the place of the mistake.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let mistake =
            |cause: &dyn std::fmt::Display| Error::new(Code::InvalidFlow, format_args!("{}: {cause}", path.display()));
        let text = fs::read_to_string(path).map_err(|cause| mistake(&cause).with_source(cause))?;
        let mut config: Self = toml::from_str(&text).map_err(|cause| {
            // The line itself is not shown, since it may hold a key.
            let before = cause.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
            let (line, column) =
                (before.matches('\n').count() + 1, before.rsplit('\n').next().unwrap_or_default().chars().count() + 1);
            Error::new(Code::InvalidFlow, format_args!("{}:{line}:{column}: {}", path.display(), cause.message()))
        })?;
        let is_file =
            |store: &&mut PathBuf| store.to_str().is_none_or(|store| store != "memory" && !store.contains("://"));
        for relative in config.store.iter_mut().filter(is_file).chain(&mut config.flows) {
            *relative = path.with_file_name("").join(&relative);
        }
        #[cfg(feature = "mcp")]
        config.mcp.anchor(&path.with_file_name(""));
        Ok(config)
    }

    pub(crate) fn limits(&self) -> Limits {
        let (keys, mut limits) = (&self.limits, Limits::default());
        macro_rules! set {
            ($($limit:ident),+) => {$(limits.$limit = keys.$limit.unwrap_or(limits.$limit);)+};
        }
        set!(mailbox, mailbox_bytes, signals, backlog, memory, message_bytes, working_bytes);
        set!(depth, fan_out, steps, hops, live_instances, idle);
        limits
    }
}

impl Builder {
    /// Applies a settings file. Set after this whatever should win over it. Fails as `invalid_flow` if a setting cannot
    /// be used.
    pub fn config(mut self, config: Config) -> Result<Self> {
        self = self.limits(config.limits());
        self =
            self.service(Secrets::from_settings(&config.secrets)?).service(HttpAccess::allowing(&config.http.allow)?);
        #[cfg(feature = "sandbox")]
        {
            let sandbox = crate::sandbox::Sandbox::new(config.sandbox);
            self = self.service(sandbox.map_err(|mistake| Error::new(Code::InvalidFlow, mistake))?);
        }
        self = config.remotes.into_iter().try_fold(self, |builder, (name, server)| builder.remote(&name, server))?;
        self.memory = config.memory;
        #[cfg(feature = "server")]
        {
            // A run that a command ends is reported too, by the next server to start.
            self = config.server.webhooks.into_iter().fold(self, Self::webhook);
        }
        #[cfg(feature = "mcp")]
        {
            self =
                config.mcp.servers.into_iter().fold(self, |builder, (name, server)| builder.mcp_server(&name, server));
            if let Some(flows) = config.mcp.flows {
                self = self.mcp_flows(flows);
            }
        }
        let mut models = ModelsConfig::of_aliases(config.aliases);
        (models.providers, models.fallbacks) = (config.providers, config.fallbacks);
        self = self.models(Models::new(models).map_err(|mistake| Error::new(Code::InvalidFlow, mistake))?);
        if let Some(model) = config.model {
            self = self.model(model);
        }
        if let Some(store) = config.store {
            self = self.store(store);
        }
        if let Some(nats) = config.nats {
            self = self.nats(nats);
        }
        if let Some(folder) = config.flows {
            self = self.flows(folder);
        }
        Ok(self)
    }
}
