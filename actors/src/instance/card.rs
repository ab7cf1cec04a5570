//! Whose an instance is, and what listings call it.

use std::sync::Arc;

use super::InstanceActor;
use crate::{
    Address, Code, Error, Message, Result, User,
    command::{Receipt, Responder},
    journal::Amendment,
};

/// So much of a user's first message is their conversation's title until it is given another.
const TITLE_CHARACTERS: usize = 80;

/// Another user's instance gives the same error.
pub(crate) fn absent(address: &Address) -> Error {
    Error::new(Code::NotFound, format_args!("there is no instance {address}"))
}

/// The start of the message's `text`, or else of its first string.
pub(crate) fn title_of(message: &Message) -> Option<Arc<str>> {
    let words = message["text"].as_str().or_else(|| message.iter().find_map(|(_, value)| value.as_str()))?;
    Some(String::from_iter(words.trim().lines().next()?.chars().take(TITLE_CHARACTERS)).into())
}

impl InstanceActor {
    pub(super) fn check_owner(&self, user: Option<&User>) -> Result<()> {
        let owner = self.card.as_ref().and_then(|card| card.owner.as_ref());
        let is_allowed = self.log.last_seq() == 0 || user.is_none_or(|user| Some(&user.id) == owner);
        if is_allowed { Ok(()) } else { Err(absent(&self.address)) }
    }

    /// Makes the instance the user's, if it is about to be created by their message.
    pub(super) fn claim(&mut self, user: Option<&User>, message: &Message) {
        if let Some(user) = user.filter(|_| self.log.last_seq() == 0) {
            self.amend_card(Amendment {
                owner: Some(user.id.clone()),
                title: title_of(message),
                ..Amendment::default()
            });
        }
    }

    pub(super) fn amend(&mut self, amendment: Amendment, responder: Responder) {
        if self.log.last_seq() == 0 {
            return responder.refuse(absent(&self.address));
        }
        self.amend_card(amendment);
        self.respond_when_committed(responder, Receipt::Done);
    }

    pub(super) fn amend_card(&mut self, amendment: Amendment) {
        Arc::make_mut(self.card.get_or_insert_default()).amend(amendment);
        self.log.write(|commit| commit.card.clone_from(&self.card));
    }
}
