//! Which hosts may be reached although no flow names them, and the connections to all hosts.

use std::{sync::Arc, time::Duration};

use dashmap::DashMap;
use reqwest::{Client, Url};

use crate::{Code, Error, Result, model::Clients};

const CONNECT: Duration = Duration::from_secs(10);

/// The hosts that an [`Http`](super::Http) flow may reach by a template or a redirect: the
/// [service](crate::Builder::service) that `[http]` in `flowact.toml` sets up. By default there are none.
#[derive(Default)]
pub struct HttpAccess {
    allowed: Vec<Rule>,
    clients: DashMap<(bool, bool), Arc<Clients>>,
}

struct Rule {
    host: String,
    /// The rule is for the hosts under `host`.
    subdomains: bool,
    /// `None` for the scheme's own.
    port: Option<u16>,
}

impl HttpAccess {
    /// Allows each `HOST`, `HOST:PORT` or `*.DOMAIN`. Without a port, only the scheme's own is allowed. Fails as
    /// `invalid_flow` for any other form.
    pub fn allowing(hosts: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self> {
        let rule = |host: &str| {
            let forms = "write `HOST`, `HOST:PORT` or `*.DOMAIN`, without a scheme or a path";
            let mistake = || Error::new(Code::InvalidFlow, format_args!("[http] cannot allow `{host}`: {forms}"));
            Rule::parse(host.trim()).ok_or_else(mistake)
        };
        let allowed = hosts.into_iter().map(|host| rule(host.as_ref())).collect::<Result<_>>()?;
        Ok(Self { allowed, ..Self::default() })
    }

    /// `how` says in what way the flow came to the URL.
    pub(super) fn check(&self, url: &Url, how: &str) -> Result<(), String> {
        if self.allowed.iter().any(|rule| rule.allows(url)) {
            return Ok(());
        }
        let (host, port) = (url.host_str().unwrap_or_default(), url.port().map(|port| format!(":{port}")));
        Err(format!(
            "{how} `{host}{}`, which the flow does not name. To let it, add that to `allow` under [http] in flowact.toml",
            port.unwrap_or_default()
        ))
    }

    pub(super) fn client(&self, url: &Url) -> Result<Client, String> {
        let open = || Clients::new(url, CONNECT).map(Arc::new).map_err(|error| error.message);
        let clients = self.clients.entry(Clients::class(url)).or_try_insert_with(open)?.clone();
        clients.current()
    }
}

impl Rule {
    fn parse(written: &str) -> Option<Self> {
        let authority = written.strip_prefix("*.").unwrap_or(written);
        let parse = |scheme| Url::parse(&format!("{scheme}://{authority}")).ok();
        // A URL forgets its scheme's own port, so it takes both schemes to learn which port was written.
        let (http, https) = (parse("http")?, parse("https")?);
        let host = http.host_str().filter(|_| !authority.contains(['/', '\\', '*', '@', '?', '#']))?;
        Some(Self { host: host.into(), subdomains: authority != written, port: http.port().or(https.port()) })
    }

    fn allows(&self, url: &Url) -> bool {
        let under = |domain: &str| domain.strip_suffix(&self.host).is_some_and(|rest| rest.ends_with('.'));
        let host = if self.subdomains { url.domain().is_some_and(under) } else { url.host_str() == Some(&self.host) };
        host && self.port.map_or(url.port().is_none(), |port| url.port_or_known_default() == Some(port))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_allows_its_own_host_and_port_alone() {
        let access = HttpAccess::allowing(["A.test", "*.b.test", "c.test:443", "[::1]:81"]).unwrap();
        let allows = |url| access.check(&Url::parse(url).unwrap(), "").is_ok();
        for url in ["http://a.test/x", "https://a.TEST:443", "https://x.y.b.test", "https://c.test", "http://[::1]:81"]
        {
            assert!(allows(url), "{url}");
        }
        for url in ["http://a.test:81", "http://x.a.test", "http://b.test", "http://xb.test", "http://c.test"] {
            assert!(!allows(url), "{url}");
        }
    }

    #[test]
    fn what_is_no_host_is_refused() {
        for host in ["*", "https://a.test", "a.test/x", "", "a.*.test", "a.test:x"] {
            assert!(HttpAccess::allowing([host]).is_err(), "{host}");
        }
    }
}
