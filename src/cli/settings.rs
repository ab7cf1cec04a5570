//! The settings that commands share: a flag wins over its variable, which wins over `flowact.toml`.

use std::path::{Path, PathBuf};

use clap::Args;

use super::add::Lock;
use crate::{Builder, Code, Config, Error, Result, Runtime};

const CONFIG: &str = "flowact.toml";
const STORE: &str = ".flowact/flowact.db";
const FLOWS: &str = "flows";

#[derive(Args)]
#[command(next_help_heading = "Settings")]
pub(super) struct Settings {
    /// A SQLite file, a postgres:// URL, or `memory` [default: .flowact/flowact.db]
    #[arg(long, env = "FLOWACT_STORE", value_name = "PATH|URL", hide_env_values = true)]
    store: Option<String>,
    /// The NATS server between the nodes that share a PostgreSQL store
    #[arg(long, env = "FLOWACT_NATS", value_name = "URL", hide_env_values = true)]
    nats: Option<String>,
    #[arg(help = format!("The model for flows that name none, such as {} or ollama/qwen3", crate::model::EXAMPLE))]
    #[arg(long, env = "FLOWACT_MODEL", value_name = "PROVIDER/NAME")]
    model: Option<String>,
    /// The folder of flow files [default: flows]
    #[arg(long, env = "FLOWACT_FLOWS", value_name = "DIR")]
    flows: Option<String>,
    /// A flow file from elsewhere, as when going on with what `run FILE` began
    #[arg(long, value_name = "FILE")]
    load: Option<String>,
    /// The settings file [default: flowact.toml]
    #[arg(long, env = "FLOWACT_CONFIG", value_name = "FILE")]
    config: Option<String>,
}

/// A variable that is set to nothing counts as not set.
fn given(setting: &Option<String>) -> Option<&str> {
    setting.as_deref().filter(|value| !value.is_empty())
}

/// As it is typed in a shell, after a space.
pub(super) fn flag(name: &str, value: &str) -> String {
    format!(" --{name} {}", quoted(value))
}

/// As one word for a shell.
pub(super) fn quoted(value: &str) -> String {
    let is_plain =
        !value.is_empty() && value.chars().all(|letter| letter.is_alphanumeric() || "/._-:".contains(letter));
    if is_plain { value.to_owned() } else { format!("'{}'", value.replace('\'', r"'\''")) }
}

impl Settings {
    /// All settings, with the command line's defaults filled in.
    pub fn config(&self) -> Result<Config> {
        let file = given(&self.config).or(Path::new(CONFIG).exists().then_some(CONFIG));
        let mut config = file.map(Config::read).transpose()?.unwrap_or_default();
        config.store = given(&self.store).map(PathBuf::from).or(config.store).or_else(|| Some(STORE.into()));
        config.nats = given(&self.nats).map(Into::into).or(config.nats);
        config.model = given(&self.model).map(Into::into).or(config.model);
        config.flows = given(&self.flows).map(PathBuf::from).or(config.flows);
        if let Some(folder) = config.flows.as_ref().filter(|folder| !folder.is_dir()) {
            return Err(Error::new(
                Code::NotFound,
                format_args!("there is no folder of flows at {}", folder.display()),
            ));
        }
        config.flows.get_or_insert_with(|| FLOWS.into());
        Ok(config)
    }

    /// The settings that were given as flags, for a command that the user is told to run next. `None` if nothing is stored.
    pub fn flags(&self) -> Result<Option<String>> {
        // A login is not shown, so whoever has one gives the flag again.
        let nats = self.nats.clone().filter(|url| !url.contains('@'));
        let settings = [
            ("store", &self.store),
            ("nats", &nats),
            ("model", &self.model),
            ("flows", &self.flows),
            ("load", &self.load),
            ("config", &self.config),
        ];
        let flags = settings.into_iter().filter_map(|(name, value)| {
            let variable = std::env::var(format!("FLOWACT_{}", name.to_uppercase()));
            let value = given(value).filter(|value| variable.as_deref() != Ok(value))?;
            #[cfg(feature = "postgres")]
            let value = &crate::store::postgres::url::without_password(value);
            Some(flag(name, value))
        });
        Ok((self.config()?.store != Some("memory".into())).then(|| flags.collect()))
    }

    /// A command continues only the runs that it is asked to, so nothing is recovered at the start.
    pub fn builder(&self) -> Result<Builder> {
        self.builder_with(self.config()?)
    }

    pub fn builder_with(&self, config: Config) -> Result<Builder> {
        let (builder, shared) = (Runtime::builder().config(config)?, Lock::read(self.project())?.folders());
        if !shared.iter().all(|folder| folder.is_dir()) {
            tracing::warn!("flowact.lock pins flows that are not installed; `flowact add` installs them");
        }
        let builder = given(&self.load).into_iter().fold(builder, Builder::flow_file);
        Ok(shared.into_iter().fold(builder, Builder::flows).recover(false))
    }

    /// The folder of the settings file, which also holds the lock file.
    pub fn project(&self) -> &Path {
        Path::new(given(&self.config).unwrap_or(CONFIG)).parent().unwrap_or(Path::new(""))
    }

    /// For commands that only read the store.
    pub async fn reader(&self) -> Result<Runtime> {
        self.builder()?.read_only().threads(1).start().await
    }

    /// For commands that need flows and no store.
    pub async fn library(&self) -> Result<Runtime> {
        self.builder()?.store("memory").read_only().threads(1).start().await
    }
}
