//! `[mcp]` in `flowact.toml`.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    time::Duration,
};

use reqwest::Url;
use serde::Deserialize;

use crate::{Code, Error, Result, Secrets, data::alternatives};

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Settings {
    pub servers: BTreeMap<String, McpServer>,
    /// The flows that are offered as tools. By default, all.
    pub flows: Option<Vec<String>>,
}

/// How to reach an MCP server: a program that speaks on its standard streams, or a streamable HTTP endpoint.
///
/// ```
/// # use flowact::{Runtime, mcp::McpServer};
/// let mut git = McpServer::command("uvx", ["mcp-server-git"]);
/// git.pass_env = vec!["PATH".into(), "HOME".into()];
/// let builder = Runtime::builder().mcp_server("git", git);
/// ```
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct McpServer {
    /// The program: a path from `cwd`, or a name that is looked up in flowact's own `PATH`. No shell reads it.
    pub command: Option<PathBuf>,
    /// The program's arguments.
    pub args: Vec<String>,
    /// The program's working folder. By default that of the settings file, or else flowact's own.
    pub cwd: Option<PathBuf>,
    /// Variables that the program gets. It inherits none.
    pub env: BTreeMap<String, String>,
    /// Variables of flowact's that the program gets too, where they are set.
    pub pass_env: Vec<String>,
    /// The same for variables that hold keys. They must be set, and are blanked in all that the server sends.
    pub secret_env: Vec<String>,
    /// The endpoint, in place of a `command`.
    pub url: Option<String>,
    /// The variable that holds the endpoint's key, which is blanked in all that the server sends.
    pub key_env: Option<String>,
    /// In its place, one of `[secrets]` that comes with each request. Each value gets a connection of its own.
    pub key_secret: Option<String>,
    /// That secret's value, in the settings of such a connection.
    #[serde(skip)]
    pub(super) key: Option<String>,
    /// The header that carries the bare key, in place of `Authorization: Bearer KEY`.
    pub key_header: Option<String>,
    /// Further headers of each request.
    pub headers: BTreeMap<String, String>,
    /// Opens with `initialize`, as revisions before 2026-07-28 do, and does not first ask for a later one.
    pub legacy: bool,
    /// The time for one call. A minute by default.
    #[serde(deserialize_with = "crate::data::read_duration")]
    pub timeout: Option<Duration>,
    /// The time to start and connect. A minute by default.
    #[serde(deserialize_with = "crate::data::read_duration")]
    pub start_timeout: Option<Duration>,
    /// The size of one message from the server. 4 MiB by default.
    pub result_bytes: Option<usize>,
}

impl McpServer {
    /// A program that flowact starts when it is first needed.
    pub fn command(program: impl Into<PathBuf>, args: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { command: Some(program.into()), args: args.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    /// A streamable HTTP endpoint.
    pub fn url(url: impl Into<String>) -> Self {
        Self { url: Some(url.into()), ..Self::default() }
    }

    pub(super) fn most_bytes(&self) -> usize {
        self.result_bytes.unwrap_or(4 << 20)
    }

    /// The keys that must not be kept or shown if the server repeats them.
    pub(super) fn secrets(&self) -> Result<Secrets> {
        if let Some(key) = &self.key {
            return Secrets::new([("key", key)]);
        }
        Secrets::from_env(
            &self.secret_env.iter().chain(&self.key_env).map(|name| (name.clone(), name.clone())).collect(),
        )
    }

    fn mistake(&self) -> Option<&'static str> {
        let for_command =
            !(self.args.is_empty() && self.env.is_empty() && self.pass_env.is_empty() && self.secret_env.is_empty());
        let for_url = self.key_env.is_some()
            || self.key_secret.is_some()
            || self.key_header.is_some()
            || !self.headers.is_empty();
        let is_http = |url: &str| Url::parse(url).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
        Some(match (&self.command, &self.url) {
            (None, None) | (Some(_), Some(_)) => "give either `command` or `url`",
            (Some(_), _) if for_url => {
                "`key_env`, `key_secret`, `key_header` and `headers` go with `url`; a program gets `secret_env`"
            }
            (_, Some(_)) if for_command => "`args`, `env`, `pass_env` and `secret_env` go with `command`",
            (_, Some(url)) if !is_http(url) => "`url` must begin with http:// or https://",
            _ if self.key_header.is_some() && self.key_env.is_none() && self.key_secret.is_none() => {
                "`key_header` needs `key_env` or `key_secret`"
            }
            _ if self.key_env.is_some() && self.key_secret.is_some() => "give either `key_env` or `key_secret`",
            _ if self.result_bytes == Some(0) || [self.timeout, self.start_timeout].contains(&Some(Duration::ZERO)) => {
                "`timeout`, `start_timeout` and `result_bytes` must be more than zero"
            }
            _ => return None,
        })
    }
}

impl Settings {
    /// Makes paths relative to the folder of the settings file.
    pub fn anchor(&mut self, folder: &Path) {
        for server in self.servers.values_mut() {
            server.cwd = Some(folder.join(server.cwd.as_deref().unwrap_or(Path::new("."))));
        }
    }

    pub fn check(&self) -> Result<()> {
        match self.servers.iter().find_map(|(name, server)| Some((name, server.mistake()?))) {
            Some((name, why)) => Err(Error::new(Code::InvalidFlow, format_args!("[mcp.servers.{name}]: {why}"))),
            None => Ok(()),
        }
    }

    pub fn check_name(&self, name: &str) -> Result<(), String> {
        if self.servers.contains_key(name) { Ok(()) } else { Err(unknown(name, self.servers.keys())) }
    }
}

pub(super) fn unknown<'a>(name: &str, known: impl Iterator<Item = &'a String>) -> String {
    let known = alternatives(name, "MCP servers", known.map(String::as_str));
    format!("flowact.toml has no [mcp.servers.{name}]{known}")
}

/// A key's value. The error leaves the variable's name out, since a key is easily pasted in its place.
pub(super) fn key(variable: &str, setting: &str) -> Result<String, String> {
    let key = std::env::var(variable).ok().map(|key| key.trim().to_owned()).filter(|key| !key.is_empty());
    key.ok_or_else(|| format!("a variable that its `{setting}` names is not set"))
}
