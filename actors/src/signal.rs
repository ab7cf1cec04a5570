//! Signals and delayed messages, as programs see them.

use std::{sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{Address, Code, Error, Id, Message, Result, Timestamp};

const MAX_NAME_BYTES: usize = 512;

/// Word from the world that an instance keeps until a run [takes](crate::Context::signal) it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Signal {
    /// Its id.
    pub id: Id,
    /// What it is a signal of, such as `paid`.
    pub name: Arc<str>,
    /// What it says.
    pub fields: Message,
    /// When it came.
    pub at: Timestamp,
}

/// When a message that is [sent for later](crate::Context::tell_later) is due.
#[derive(Clone, Debug)]
pub struct Delay {
    due: Due,
    pub(crate) key: Option<Arc<str>>,
    pub(crate) signal: Option<Arc<str>>,
}

#[derive(Clone, Copy, Debug)]
enum Due {
    After(Duration),
    At(Timestamp),
}

impl Delay {
    /// So long after it is sent.
    pub fn after(duration: Duration) -> Self {
        Self { due: Due::After(duration), key: None, signal: None }
    }

    /// At that time, or at once if it has passed.
    pub fn until(time: Timestamp) -> Self {
        Self { due: Due::At(time), key: None, signal: None }
    }

    /// The message replaces a pending one that its instance has sent with this key, and can be
    /// [withdrawn](crate::Context::withdraw).
    pub fn key(self, key: impl Into<Arc<str>>) -> Self {
        Self { key: Some(key.into()), ..self }
    }

    /// The message arrives as the signal of this name, and starts no run.
    pub fn as_signal(self, name: impl Into<Arc<str>>) -> Self {
        Self { signal: Some(name.into()), ..self }
    }

    pub(crate) fn due(&self) -> Timestamp {
        match self.due {
            Due::After(duration) => Timestamp::now() + duration,
            Due::At(time) => time + Duration::ZERO,
        }
    }
}

/// A delayed message that has not been delivered.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Delayed {
    /// Its id, which the run that it starts will have.
    pub id: Id,
    /// Its receiver.
    pub to: Address,
    /// When it is due.
    pub at: Timestamp,
    /// Its [key](Delay::key).
    pub key: Option<Arc<str>>,
    /// The signal that it arrives [as](Delay::as_signal).
    pub signal: Option<Arc<str>>,
    /// Its fields.
    pub message: Message,
    /// How often its receiver has refused it.
    pub attempts: u32,
    /// What a listing goes on after.
    #[serde(skip)]
    pub cursor: String,
}

/// For a signal's name, or a delayed message's key.
pub(crate) fn check_name(what: &str, name: &str) -> Result<()> {
    let fault = match name {
        "" => "is empty".to_owned(),
        _ if name.len() > MAX_NAME_BYTES => format!("is longer than {MAX_NAME_BYTES} bytes"),
        _ if name.contains(char::is_control) => format!("{name:?} holds a control character"),
        _ => return Ok(()),
    };
    Err(Error::new(Code::InvalidInput, format_args!("the {what} {fault}")))
}
