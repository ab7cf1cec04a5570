//! Conversations as their users see them: the transcript, its updates, and the protocols of chat front ends.

pub(super) mod ag_ui;
pub(super) mod ai_sdk;
mod follower;
mod message;
pub(super) mod transcript;
pub(super) mod updates;

use std::sync::Arc;

use crate::{Event, EventKind};
pub(super) use follower::Follower;

/// The text of a run's [words](crate::Run::words), if there is any.
pub(super) fn words_in(words: &[Event]) -> Option<Arc<str>> {
    let text = |event: &Event| if let EventKind::Token { text, .. } = &event.kind { Some(text.clone()) } else { None };
    let said = Vec::from_iter(words.iter().filter_map(text)).join("\n\n");
    (!said.is_empty()).then(|| said.into())
}
