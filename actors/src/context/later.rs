//! What a run leaves for after its end: delayed messages, and the run that it goes on as.

use serde::Serialize;

use super::Context;
use crate::{
    Code, Delay, Error, Id, Message, Result, Usage, User, Value,
    frame::Kind,
    journal::{LetterChange, Record, StepStart},
    limits::check_size,
    post::delayed::{self, Contents},
    signal::check_name,
    user::{mark, place_of_marks},
};

impl Context {
    /// Leaves a message for the instance `FLOW/ID`, which may be this one, and returns at once with the id of its run.
    ///
    /// The message waits in the store. It holds no run open, outlasts a cancel, and begins a new chain of hops. It is
    /// dropped if either instance is erased. A runtime delivers it once it has [recovered](crate::Kernel::recover).
    ///
    /// ```
    /// # use flowact_actors::{Context, Delay, Result};
    /// # async fn example(cx: &mut Context) -> Result<()> {
    /// let (own, day) = (cx.address().to_string(), std::time::Duration::from_secs(86_400));
    /// cx.tell_later(&own, &(), Delay::after(day).key("follow up")).await?;
    /// # Ok(()) }
    /// ```
    pub async fn tell_later(&mut self, to: &str, message: &(impl Serialize + ?Sized), delay: Delay) -> Result<Id> {
        let (to, message) = (self.run.address.resolve(to)?, Message::of(message)?);
        let input = Message::new().with("to", to.as_str()).with("message", message.clone());
        let post = |cx: &Self, id| {
            let (shared, due) = (&cx.run.shared, delay.due());
            delay.key.iter().try_for_each(|key| check_name("key", key))?;
            check_size("the message", &message, shared.limits.message_bytes)?;
            match &delay.signal {
                Some(name) => shared.definitions.admit_signal(&to, name, &message)?,
                None => shared.screen_address(&to)?,
            }
            let contents = Contents { message, key: delay.key, signal: delay.signal, user: cx.run.user.clone() };
            let letter = contents.letter(id, &cx.run.home, to, due, cx.run.log()?.last_seq())?;
            Ok((LetterChange::Put(letter), id.to_string().into()))
        };
        self.change_letter("tell later", input.into(), post).await?.to()
    }

    /// Withdraws the delayed message that this instance has sent with that [key](Delay::key), if it is still pending.
    pub async fn withdraw(&mut self, key: &str) -> Result<()> {
        let slot = delayed::slot(&self.run.home, key);
        let withdraw = |_: &Self, _| Ok((LetterChange::Remove { slot, id: None }, Value::Null));
        self.change_letter("withdraw", key.into(), withdraw).await.map(drop)
    }

    /// Notes that a thing outside the instance is to be erased with that user. The note is safe before the next effect starts.
    #[doc(hidden)]
    pub fn mark_as_owned(&self, user: &User, thing: Value) -> Result<()> {
        if self.run.is_dry_run() {
            return Ok(());
        }
        let mark = mark(self.address().tenant(), place_of_marks(user), thing)?;
        self.run.log()?.write(|commit| commit.letters.push(LetterChange::Put(mark)));
        Ok(())
    }

    /// The change is in one commit with the step's record, so it is made exactly once and nothing waits for the disk.
    async fn change_letter(
        &mut self,
        name: &str,
        input: Value,
        change: impl FnOnce(&Self, Id) -> Result<(LetterChange, Value)>,
    ) -> Result<Value> {
        self.step(Kind::Effect, name, async |cx, frame| {
            let digest = Some(Id::digest(&input)?);
            if let Some(outcome) = cx.replay(frame, digest, || Some(input))?.outcome {
                return outcome;
            }
            let step = StepStart::Effect { digest, once: false, model: false, spoken: false };
            cx.run.record(Record::Started { call: frame.key().clone(), step })?;
            let outcome = change(cx, cx.run.id_of(frame.key(), &[])).and_then(|(change, result)| {
                cx.run.log()?.write(|commit| commit.letters.push(change));
                Ok(result)
            });
            cx.conclude(frame, outcome, Usage::default())
        })
        .await
    }

    /// If this run ends well, the commit that ends it also accepts this message as a new run of the instance. So a loop
    /// without an end keeps no long record to replay. Messages that have come meanwhile are handled first.
    ///
    /// Only the instance's root flow can do this. Cancelling any run of such a series ends the series.
    ///
    /// ```
    /// # use flowact_actors::{AnyFlow, Message};
    /// let watch = AnyFlow::from_fn(async |cx, message: Message| {
    ///     cx.sleep(std::time::Duration::from_secs(60)).await?;
    ///     cx.continue_with(&message)
    /// });
    /// ```
    pub fn continue_with(&mut self, message: &(impl Serialize + ?Sized)) -> Result<()> {
        self.refuse_in_job("go on as a new run")?;
        if !self.at.frame.call().is_root() {
            return Err(Error::new(Code::InvalidFlow, "only an instance's root flow can go on as a new run"));
        }
        let message = Message::of(message)?;
        check_size("the next run's message", &message, self.limits().message_bytes)?;
        self.run.set_sequel(&self.at.frame, message);
        Ok(())
    }
}
