//! Code that may have touched the world without saying so, such as a tool that is a plain closure.

use serde::{Deserialize, Serialize};

use super::Context;
use crate::{AnyFlow, Change, Flow, Message, Result, Update, Usage, Value, actor_state::Lifetime, frame::Kind};

/// What is on record of such code.
#[derive(Serialize, Deserialize)]
struct Outcome {
    /// `None` if it called children or wrote to its run state, so that only running it again gives the same.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    reply: Option<Message>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    changes: Vec<Change>,
}

impl Context {
    /// Runs the flow in this call. If that takes no step, its reply and its writes are recorded as an effect's result is,
    /// and no replay or trace runs it again.
    #[doc(hidden)]
    pub async fn run_opaque(&mut self, flow: &AnyFlow, message: Message) -> Result<Message> {
        let frame = self.at.next(Kind::Effect, "result", false)?;
        let recorded = self.run.take(&frame).outcome.map(|outcome| outcome?.to::<Outcome>()).transpose()?;
        if let Some(Outcome { reply: Some(reply), changes }) = recorded {
            changes.into_iter().try_for_each(|change| self.write_again(change))?;
            return Ok(reply);
        }
        // A run of the first release has no such record, whatever its tool did.
        if recorded.is_some() || self.run.has_steps_within(&self.at.frame) || self.began_under_earlier_release() {
            return flow.run(self, message).await;
        }
        // A dry run ends here, if the code failed or has yet to end.
        self.run.log()?;
        let steps = |cx: &Self| [Kind::Effect, Kind::Call, Kind::Scope].map(|kind| cx.at.count(kind));
        let (before, written, run_state) =
            (steps(self), self.actor.changes.len(), self.actor.fields(Lifetime::Run).clone());
        let reply = flow.run(self, message).await?;
        let is_plain = steps(self) == before && *self.actor.fields(Lifetime::Run) == run_state;
        let outcome = match is_plain {
            true => Outcome { reply: Some(reply.clone()), changes: self.actor.changes[written..].into() },
            // Its own effects tell a dry run that there is something to replay.
            false if steps(self)[0] > before[0] => return Ok(reply),
            false => Outcome { reply: None, changes: Vec::new() },
        };
        self.conclude(&frame, Value::of(&outcome), Usage::default()).map(|_| reply)
    }

    fn write_again(&mut self, Change { field, update, .. }: Change) -> Result<()> {
        let mut state = self.state();
        match update {
            Update::Replace(value) => state.replace(&field, value)?,
            Update::Append(items) => items.iter().try_for_each(|item| state.append(&field, item.clone()))?,
            Update::Remove => drop(state.remove(&field)),
            // Only a rewind truncates.
            Update::Truncate(_) => {}
        }
        Ok(())
    }
}
