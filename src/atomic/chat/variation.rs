//! What an experiment lays over every model call of a run, and of the runs that it causes.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};

use crate::{Context, Message, Result, model::Request};

/// It is stored with the run, as the fields of its conditions.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Variation {
    /// Takes the place of the runtime's default model.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// These win over a flow's own.
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub params: Map<String, Json>,
    /// Runs with different numbers share no cached reply.
    pub sample: u32,
    /// What an export says of the run.
    pub labels: Message,
}

impl Variation {
    pub fn of(cx: &Context) -> Result<Option<Box<Self>>> {
        cx.conditions().map(|conditions| conditions.fields.to()).transpose()
    }

    /// Makes the request that of the experiment's next call.
    pub(super) fn apply(&self, cx: &Context, request: &mut Request) {
        request.params.extend(self.params.clone());
        request.params.retain(|_, value| !value.is_null());
        if cx.conditions().is_some_and(|conditions| conditions.seed.is_some()) {
            // Some servers take no more than a signed 32-bit number.
            request.params.insert("seed".into(), (cx.moment().draw() >> 33).into());
        }
    }
}
