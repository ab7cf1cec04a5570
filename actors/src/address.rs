//! The name by which an instance is reached.

use std::{fmt, str::FromStr, sync::Arc};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Code, Error, Id, Result};

const MAX_PART_BYTES: usize = 512;

/// Ends the flow's name in the address of a job. A job is an instance that does one piece of another's work.
const JOB: &str = "~job";

/// An instance's address, `FLOW/ID`, within a tenant. The default tenant's name is empty.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Address(
    /// `TENANT/FLOW/ID`.
    Arc<str>,
);

impl Address {
    /// The address `flow/id` of the default tenant. Fails as `invalid_input` for a part with `/` or a control
    /// character, or of over 512 bytes.
    pub fn new(flow: &str, id: &str) -> Result<Self> {
        Self::within("", flow, id)
    }

    /// The address `flow/id` of the given tenant. Fails as `invalid_input` for a part with `/` or a control character,
    /// or of over 512 bytes.
    pub fn within(tenant: &str, flow: &str, id: &str) -> Result<Self> {
        if !tenant.is_empty() {
            check_part("tenant", tenant)?;
        }
        check_part("flow name", flow)?;
        check_part("instance id", id)?;
        Ok(Self([tenant, flow, id].join("/").into()))
    }

    /// The address that `FLOW/ID` means to this instance: one of the same tenant.
    pub(crate) fn resolve(&self, text: &str) -> Result<Self> {
        Self::parse_within(self.tenant(), text)
    }

    fn parse_within(tenant: &str, text: &str) -> Result<Self> {
        let malformed = || Error::new(Code::InvalidInput, format_args!("`{text}` is no address: write FLOW/ID"));
        let (flow, id) = split(text).ok_or_else(malformed)?;
        Self::within(tenant, flow, id)
    }

    /// The address of a job of this instance. Those of one instance follow each other in a listing, from the empty `name` on.
    pub(crate) fn job(&self, name: &str) -> Result<Self> {
        Self::within(
            self.tenant(),
            &[self.definition(), JOB].concat(),
            &format!("{}-{name}", Id::derive(&[self.id().as_bytes()])),
        )
    }

    pub(crate) fn is_job(&self) -> bool {
        self.flow().ends_with(JOB)
    }

    /// Whether this is that instance, or one of its jobs.
    #[doc(hidden)]
    pub fn works_for(&self, instance: &Self) -> bool {
        self == instance || instance.job("").is_ok_and(|jobs| self.0.starts_with(&*jobs.0))
    }

    /// The name under which the catalogue has the instance's flow.
    #[doc(hidden)]
    pub fn definition(&self) -> &str {
        self.flow().strip_suffix(JOB).unwrap_or(self.flow())
    }

    /// The tenant's name.
    pub fn tenant(&self) -> &str {
        split(&self.0).unwrap_or_default().0
    }

    /// The flow's name.
    pub fn flow(&self) -> &str {
        split(self.as_str()).unwrap_or_default().0
    }

    /// The instance's id.
    pub fn id(&self) -> &str {
        split(self.as_str()).unwrap_or_default().1
    }

    /// `FLOW/ID`.
    pub fn as_str(&self) -> &str {
        split(&self.0).unwrap_or_default().1
    }

    /// `TENANT/FLOW/ID`, which is unique in a store.
    #[doc(hidden)]
    pub fn qualified(&self) -> &str {
        &self.0
    }

    /// Reads what [`qualified`](Self::qualified) wrote.
    #[doc(hidden)]
    pub fn from_qualified(text: &str) -> Result<Self> {
        let (tenant, rest) = split(text).unwrap_or(("", text));
        Self::parse_within(tenant, rest)
    }
}

/// At the first `/`. The parts are too short for `split_once` to earn back the time that it takes to set up.
fn split(text: &str) -> Option<(&str, &str)> {
    let slash = text.bytes().position(|byte| byte == b'/')?;
    Some((&text[..slash], &text[slash + 1..]))
}

pub(crate) fn check_part(what: &str, part: &str) -> Result<()> {
    let fault = match part {
        "" => "is empty".to_owned(),
        _ if part.len() > MAX_PART_BYTES => format!("is longer than {MAX_PART_BYTES} bytes"),
        _ if split(part).is_some() => format!("`{part}` holds a `/`"),
        _ if part.contains(char::is_control) => format!("{part:?} holds a control character"),
        _ => return Ok(()),
    };
    Err(Error::new(Code::InvalidInput, format_args!("the {what} {fault}")))
}

impl FromStr for Address {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse_within("", text)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.trim_start_matches('/'))
    }
}

/// As `FLOW/ID`. The tenant is left out, because whoever reads an address is within it.
impl Serialize for Address {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

impl<'de> Deserialize<'de> for Address {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}
