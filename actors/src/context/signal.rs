//! Waiting for a signal, and sending one.

use std::sync::Arc;

use serde::{Serialize, de::DeserializeOwned};

use super::{Context, Effect};
use crate::{
    Code, Error, Message, Result,
    command::{Command, Signalling},
    frame::Kind,
    journal::{Record, StepStart},
    run::Awaited,
    signal::check_name,
};

impl Context {
    /// Takes the instance's oldest signal of this name, and waits for one however long that takes. For a deadline, wait
    /// within [`timeout`](Self::timeout).
    ///
    /// If the call fails later, the signal is put back. One that is no `T` is passed over, and stays with the instance.
    ///
    /// ```
    /// # use flowact_actors::{Context, Result};
    /// #[derive(serde::Deserialize)]
    /// struct Paid {
    ///     amount: u64,
    /// }
    /// # async fn example(cx: &mut Context) -> Result<()> {
    /// let Paid { amount } = cx.signal("paid").await?;
    /// # Ok(()) }
    /// ```
    pub async fn signal<T: DeserializeOwned + 'static>(&mut self, name: &str) -> Result<T> {
        self.checked_signal(name, |fields| fields.to::<T>().map(|_| fields)).await?.to()
    }

    /// [`signal`](Self::signal), where `check` says which signals fit, and may fill in defaults.
    pub async fn checked_signal(
        &mut self,
        name: &str,
        check: impl Fn(Message) -> Result<Message> + Send + 'static,
    ) -> Result<Message> {
        self.step(Kind::Effect, "signal", async |cx, frame| {
            check_name("signal's name", name)?;
            cx.refuse_in_job("wait for a signal")?;
            let name = Arc::<str>::from(name);
            let recorded = cx.replay(frame, None, || Some(name.clone().into()))?;
            match (recorded.step, recorded.outcome) {
                (Some(StepStart::Signal { name: before }), _) if before != name => {
                    return Err(cx.run.diverged(frame, format_args!("it had waited for `{before}`, and not `{name}`")));
                }
                // A fork's signal has not been checked yet.
                (None, Some(outcome)) => return check(outcome?.try_into()?),
                (Some(_), Some(outcome)) => return outcome?.try_into(),
                (Some(_), None) => {}
                (None, None) => {
                    let step = StepStart::Signal { name: name.clone() };
                    cx.run.record(Record::Started { call: frame.key().clone(), step })?;
                }
            }
            cx.wait_for(frame, |came| Awaited::Signal { name, check: Box::new(check), came }).await
        })
        .await
    }

    /// Sends a signal to the instance `FLOW/ID`, and returns once that has it on disk.
    pub async fn send_signal(&mut self, to: &str, name: &str, fields: &(impl Serialize + ?Sized)) -> Result<()> {
        let (run, fields) = (self.run.clone(), Message::of(fields)?);
        let to = run.address.resolve(to)?;
        let input = Message::new().with("to", to.as_str()).with("signal", name).with("fields", fields.clone());
        self.effect(Effect::new("send signal").input(&input), async |work| {
            run.shared.definitions.admit_signal(&to, name, &fields)?;
            let signal =
                Signalling { user: None, id: work.key().parse()?, name: name.into(), fields, may_repeat: true };
            run.stored(run.shared.coordinator.request(&to, Command::Signal(signal)).await).map(drop)
        })
        .await
    }

    pub(super) fn refuse_in_job(&self, what: &str) -> Result<()> {
        if self.run.address.is_job() {
            return Err(Error::new(Code::InvalidFlow, format_args!("work in the background cannot {what}")));
        }
        Ok(())
    }
}
