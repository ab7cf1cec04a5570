//! Work that outlasts its run. It goes on in a job, an instance of the same definition, while its own takes other messages.

use super::Context;
use crate::{Code, Error, Id, Message, Result, frame, journal::Entrance};

impl Context {
    /// Starts a job, in which this flow's [entrance](crate::Outline::entrances) of that name handles the message.
    #[doc(hidden)]
    pub async fn detach(&mut self, entrance: &str, message: Message) -> Result<Id> {
        if self.is_fresh || self.run.address.is_job() {
            let why = "this flow keeps nothing from call to call, so no result could come back to it";
            return Err(Error::new(Code::InvalidFlow, format_args!("nothing can go on in the background: {why}")));
        }
        let place = self.at.next(frame::Kind::Scope, "job", false)?;
        let job = self.run.address.job(&format!("{:.12}", self.run.id_of(place.key(), &[]).to_string()))?;
        self.tell_at(job, Some(self.entrance(entrance)), message).await
    }

    /// From a job, starts a run at an entrance of this same flow in the instance that detached it.
    #[doc(hidden)]
    pub async fn call_back(&mut self, entrance: &str, message: Message) -> Result<Id> {
        self.tell_at(self.run.home.clone(), Some(self.entrance(entrance)), message).await
    }

    fn entrance(&self, name: &str) -> Entrance {
        Entrance { path: frame::child_path(self.at.frame.key()), name: name.to_owned(), is_silent: self.is_silent }
    }
}
