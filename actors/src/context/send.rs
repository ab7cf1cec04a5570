//! Messages to other instances: ask, tell and topics, each delivered once.

use std::sync::Arc;

use futures_util::{StreamExt, stream};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::sync::oneshot;

use super::Context;
use crate::{
    Address, Code, Id, Message, Result, RunInfo, Status, Usage, Value,
    backlog::FLOOD,
    command::{Command, Delivery, Manner},
    frame::{Frame, Kind},
    journal::{
        Ask, Entrance, InstanceFilter, Provenance, Record, StepStart, WhenBusy,
        recording::{OnceEffects, Recorded},
    },
    limits::exceeded,
    run::Awaited,
    runs::run_id,
    threads::Placement,
};

/// How many of a topic's deliveries wait for their commit at a time.
const DELIVERIES_AT_ONCE: usize = 512;

/// Whom a published message reached.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Published {
    /// How many instances accepted it.
    pub delivered: usize,
    /// The addresses of those that were full, busy or damaged.
    pub skipped: Vec<String>,
}

/// One step's message on its way.
struct Sending<'a> {
    frame: &'a Frame,
    message: &'a Message,
    to: Vec<Address>,
    digest: Id,
    wait: bool,
    attempt: u64,
    /// Whether an earlier incarnation may have delivered it.
    again: bool,
    entrance: Option<Entrance>,
}

impl Context {
    /// Sends a message to the instance `FLOW/ID`, creating it if need be, and waits for its reply.
    /// Fails at once, as `deadlock`, if that instance is waiting for this one.
    pub async fn ask<T: DeserializeOwned>(&mut self, to: &str, message: &(impl Serialize + ?Sized)) -> Result<T> {
        let (to, message) = (self.run.address.resolve(to)?, Message::of(message)?);
        self.step(Kind::Effect, "ask", async |cx, frame| {
            let (recorded, mut sending) = cx.prepare(frame, &message, vec![to.clone()], true)?;
            if let Some(outcome) = recorded.outcome {
                return outcome;
            }
            let (to, attempt) = (sending.to.first().unwrap_or(&to).clone(), sending.attempt);
            match cx.run.stored(cx.await_reply(&mut sending, &to, recorded.stale).await) {
                Ok(info) => {
                    let counted = if sending.attempt == attempt { recorded.usage } else { Usage::default() };
                    cx.conclude(frame, info.outcome().map(Value::from), info.usage.beyond(counted))
                }
                Err(refusal) => cx.conclude(frame, Err(refusal), Usage::default()),
            }
        })
        .await?
        .to()
    }

    /// Sends a message to the instance `FLOW/ID`, and returns the id of its run as soon as that is accepted.
    pub async fn tell(&mut self, to: &str, message: &(impl Serialize + ?Sized)) -> Result<Id> {
        self.tell_at(self.run.address.resolve(to)?, None, Message::of(message)?).await
    }

    pub(super) async fn tell_at(&mut self, to: Address, entrance: Option<Entrance>, message: Message) -> Result<Id> {
        self.step(Kind::Effect, "tell", async |cx, frame| {
            let (recorded, sending) = cx.prepare(frame, &message, vec![to.clone()], false)?;
            let sending = Sending { entrance, ..sending };
            if let Some(outcome) = recorded.outcome {
                return outcome;
            }
            cx.announce(&sending).await?;
            let accepted = cx.run.stored(cx.deliver(&sending, &to, cx.run_at(&sending, &to)).await);
            cx.conclude(frame, accepted.map(|info| info.id.to_string().into()), Usage::default())
        })
        .await?
        .to()
    }

    /// Sends a message to every other existing instance of the flows that subscribe to `topic`, without waiting for them.
    pub async fn publish(&mut self, topic: &str, message: &(impl Serialize + ?Sized)) -> Result<Published> {
        let message = Message::of(message)?;
        self.step(Kind::Effect, "publish", async |cx, frame| {
            let (recorded, mut sending) = cx.prepare(frame, &message, Vec::new(), false)?;
            if let Some(outcome) = recorded.outcome {
                return outcome;
            }
            let published = cx.run.stored(cx.broadcast(&mut sending, topic).await);
            cx.conclude(frame, published.and_then(|published| Value::of(&published)), Usage::default())
        })
        .await?
        .to()
    }

    fn prepare<'a>(
        &self,
        frame: &'a Frame,
        message: &'a Message,
        mut to: Vec<Address>,
        wait: bool,
    ) -> Result<(Recorded, Sending<'a>)> {
        let digest = Id::digest(&message.clone().into())?;
        let recorded = self.replay(frame, Some(digest), || Some(message.clone().into()))?;
        let mut attempt = self.run.accepted_at.millis();
        if let Some(StepStart::Send { to: before, attempt: recorded_attempt, digest, .. }) = &recorded.step {
            let before = before.iter().map(|to| self.run.address.resolve(to)).collect::<Result<Vec<_>>>()?;
            // In a branch there is no digest, and an address may have been made from the id that the run had before.
            if !to.is_empty() && to != before && digest.is_some() {
                return Err(self
                    .run
                    .diverged(frame, format_args!("it had sent to {before:?}, and now sends to {to:?}")));
            }
            (to, attempt) = (before, *recorded_attempt);
        }
        let again = recorded.step.is_some();
        Ok((recorded, Sending { frame, message, to, digest, wait, attempt, again, entrance: None }))
    }

    /// Puts the receivers on record before they hear anything, so that a cancel finds them and a crash repeats nothing.
    async fn announce(&self, sending: &Sending<'_>) -> Result<()> {
        if !sending.again {
            self.record_sending(sending)?;
        }
        self.run.flush().await
    }

    fn record_sending(&self, &Sending { frame, ref to, digest, wait, attempt, .. }: &Sending<'_>) -> Result<()> {
        let step = StepStart::Send {
            to: to.iter().map(|to| to.as_str().to_owned()).collect(),
            digest: Some(digest),
            wait,
            attempt,
        };
        self.run.record(Record::Started { call: frame.key().clone(), step }).map(drop)
    }

    fn next_hop(&self) -> Result<u32> {
        let run = &self.run;
        let hops = run.origin.as_ref().map_or(0, |origin| origin.hops) + 1;
        if hops > run.shared.limits.hops {
            return Err(exceeded(format_args!("a chain of messages has passed {} hops", run.shared.limits.hops)));
        }
        Ok(hops)
    }

    fn origin(&self, sending: &Sending<'_>, to: &Address) -> Result<Arc<Provenance>> {
        let (run, hops) = (&self.run, self.next_hop()?);
        let one_of_many = if sending.to.len() > 1 { to.as_str() } else { "" };
        Ok(Arc::new(Provenance {
            sender: run.address.as_str().to_owned(),
            run: run.id,
            root: run.root(),
            hops,
            reply_to: sending.wait.then(|| sending.frame.key().clone()),
            allowances: self.meters.0.iter().map(|meter| meter.allowance).collect(),
            withdrawn: false,
            entrance: sending.entrance.clone(),
            conditions: run.conditions_for([sending.frame.key(), one_of_many]),
        }))
    }

    fn run_at(&self, sending: &Sending<'_>, to: &Address) -> Id {
        run_id(self.run.id, sending.frame.key(), sending.attempt, to)
    }

    async fn deliver(&self, sending: &Sending<'_>, to: &Address, id: Id) -> Result<RunInfo> {
        let (shared, origin) = (&self.run.shared, Some(self.origin(sending, to)?));
        // A job's result neither interrupts the conversation nor is refused by it.
        let when_busy = sending.entrance.as_ref().map(|_| WhenBusy::Queue);
        let delivery = Delivery {
            origin,
            maybe_known: sending.again,
            when_busy,
            user: self.run.user.clone(),
            secrets: shared.vault.of(self.run.id),
            ..Delivery::new(id, sending.message.clone())
        };
        shared.screen(to, &delivery).await?;
        shared.backlog.slow_down(to.tenant()).await;
        self.run.check_halt()?;
        let rests = sending.wait && sending.frame.strand().is_root();
        let placement = if rests { Placement::Nearby } else { Placement::Anywhere };
        Ok(shared.coordinator.deliver(to, delivery, placement).await?.0.info)
    }

    async fn await_reply(&self, sending: &mut Sending<'_>, to: &Address, resumed: bool) -> Result<RunInfo> {
        let (run, shared) = (&self.run, &self.run.shared);
        let known = if sending.again { shared.journal.run(self.run_at(sending, to)).await? } else { None };
        let status = known.map(|row| row.info.status);
        if resumed {
            if matches!(status, Some(Status::Failed | Status::Cancelled)) {
                Box::pin(self.resume_asked(sending, to)).await?;
            }
            // From here on, a failure of the asked run is its outcome, and no cause to resume it again.
            self.record_sending(sending)?;
        }
        self.announce(sending).await?;

        let id = self.run_at(sending, to);
        // Any other unfinished run has had its place in the graph since it was asked, or since the runtime started.
        if status.is_none() || (resumed && status != Some(Status::Done)) {
            shared
                .coordinator
                .begin_ask(Ask { asker: run.address.clone(), by: run.id, asked: to.clone(), run: id })
                .await?;
        }
        let mut info = self.await_end(sending, to, run.take_early_end(id).filter(|_| !resumed)).await;
        // Word of the end from before the resume may have been held up on its way, so the store has the last word.
        while (resumed || run.epoch > 0)
            && let Ok(heard) = &info
            && shared.journal.run(id).await?.is_some_and(|row| row.info.ended_at != heard.ended_at)
        {
            sending.again = true;
            info = self.await_end(sending, to, None).await;
        }
        // A cancel that the asked run foresaw is no outcome: it concerns this run too, or has been undone by a resume.
        let reason = info.as_ref().ok().and_then(|info| info.error.as_ref()?.reason());
        if reason.is_some_and(|reason| Some(reason) == Manner::foreseen().reason()) {
            run.heed_cancelled_cause().await?;
            run.check_halt()?;
            sending.again = true;
            return Box::pin(self.await_reply(sending, to, true)).await;
        }
        // A halted run is still waiting when it is loaded again.
        run.check_halt()?;
        match info {
            Ok(_) => shared.coordinator.end_ask(&run.address, id),
            Err(_) => shared.coordinator.withdraw_ask(&run.address, id).await?,
        }
        info
    }

    /// Delivers the message, unless its run is known to have `ended`, and waits for the end.
    async fn await_end(&self, sending: &Sending<'_>, to: &Address, ended: Option<RunInfo>) -> Result<RunInfo> {
        let (call, id, (tell, end)) = (sending.frame.key(), self.run_at(sending, to), oneshot::channel());
        let _waiting = self.run.wait(call, Awaited::Reply { run: id, blocked_on: None, ended: tell });
        let accepted = match ended {
            Some(ended) => ended,
            None => self.run.stored(self.deliver(sending, to, id).await)?,
        };
        self.run.hear(Some(call), accepted, true);
        end.await.map_err(|_| crate::Error::new(Code::Cancelled, "the ask was withdrawn"))
    }

    /// The asked run goes on from where it failed. If its instance has moved on since, the message is sent anew,
    /// unless that could repeat a `once` effect.
    async fn resume_asked(&self, sending: &mut Sending<'_>, to: &Address) -> Result<()> {
        let (run, origin) = (self.run_at(sending, to), Some(self.origin(sending, to)?));
        let journal = &self.run.shared.journal;
        // The asked run must not find this one still cancelled.
        self.run.flush().await?;
        if let Some(secrets) = self.run.shared.vault.of(self.run.id) {
            self.run.shared.coordinator.request(to, Command::Confide { run, secrets }).await?;
        }
        let ended_in = journal.run(run).await?.filter(|row| row.info.status.has_ended()).map(|row| row.last);
        // Or that end could be from a cancel by this run's successor on another node.
        self.run.log()?.flushed_and_still_ours().await?;
        match self.run.shared.coordinator.request(to, Command::Resume { run, origin, ended_in }).await {
            Err(refusal) if refusal.code() == Code::Conflict => {
                // Between nodes a command may be repeated, and the first one may have finished the run by then.
                let is_done = journal.run(run).await?.is_some_and(|row| row.info.status == Status::Done);
                sending.attempt += u64::from(!is_done && journal.once_effects(vec![run]).await? == OnceEffects::None);
            }
            resumed => drop(resumed?),
        }
        Ok(())
    }

    async fn broadcast(&self, sending: &mut Sending<'_>, topic: &str) -> Result<Published> {
        self.next_hop()?;
        if !sending.again {
            sending.to = self.subscribers(topic).await?;
        }
        self.announce(sending).await?;
        let sending = &*sending;
        let deliveries =
            stream::iter(&sending.to).map(async |to| (to, self.deliver(sending, to, self.run_at(sending, to)).await));
        let mut deliveries = deliveries.buffered(DELIVERIES_AT_ONCE);
        let mut published = Published::default();
        while let Some((to, accepted)) = deliveries.next().await {
            match accepted {
                Ok(_) => published.delivered += 1,
                Err(refusal)
                    if matches!(refusal.code(), Code::Busy | Code::Overloaded)
                        || refusal.is_damage()
                        || refusal.reason() == Some(FLOOD) =>
                {
                    published.skipped.push(to.to_string());
                }
                Err(error) => return Err(error),
            }
        }
        Ok(published)
    }

    async fn subscribers(&self, topic: &str) -> Result<Vec<Address>> {
        let (shared, own) = (&self.run.shared, &self.run.address);
        let (most, mut found) = (shared.limits.fan_out, Vec::new());
        for flow in shared.definitions.catalogue.subscribers(topic) {
            let (tenant, flow, limit) = (Some(own.tenant().into()), Some(flow), most.saturating_add(2));
            let instances =
                shared.journal.instances(&InstanceFilter { tenant, flow, limit, ..Default::default() }).await?;
            found.extend(instances.into_iter().map(|instance| instance.address).filter(|address| address != own));
            if found.len() > most {
                return Err(exceeded(format_args!("topic `{topic}` has more than {most} subscribers")));
            }
        }
        Ok(found)
    }
}
