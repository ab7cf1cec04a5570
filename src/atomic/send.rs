//! `send`: a message to another instance, now or later, or to a topic.

use super::{signal::read_name, sleep::When};
use crate::{Code, Context, Delay, Error, Expr, Flow, Message, Outline, Result, Scope, Spec};

/// Sends its message on to another instance, now or later, or to a topic.
pub struct SendTo {
    target: Expr,
    manner: Manner,
    message: Option<Expr>,
    later: Option<When>,
    key: Option<Expr>,
}

enum Manner {
    Ask,
    Tell,
    Signal(Expr),
    Publish,
    Withdraw,
}

impl SendTo {
    /// Asks the instance `FLOW/ID`, and replies with its reply.
    pub fn ask(address: impl Into<Expr>) -> Self {
        Self { target: address.into(), manner: Manner::Ask, message: None, later: None, key: None }
    }

    /// Tells the instance `FLOW/ID` without waiting, and replies with nothing.
    pub fn tell(address: impl Into<Expr>) -> Self {
        Self { manner: Manner::Tell, ..Self::ask(address) }
    }

    /// Sends the instance `FLOW/ID` the signal of that name, and replies with nothing.
    pub fn signal(address: impl Into<Expr>, name: impl Into<Expr>) -> Self {
        Self { manner: Manner::Signal(name.into()), ..Self::ask(address) }
    }

    /// Tells every other instance that subscribes to the topic, and replies with `delivered` and `skipped`.
    pub fn topic(topic: impl Into<Expr>) -> Self {
        Self { manner: Manner::Publish, ..Self::ask(topic) }
    }

    /// Withdraws the delayed message with that [key](Self::key), if it is still pending, and replies with nothing.
    pub fn withdraw(key: impl Into<Expr>) -> Self {
        Self { manner: Manner::Withdraw, ..Self::ask(key) }
    }

    /// Sends what this builds, and not the whole message.
    pub fn message(self, message: impl Into<Expr>) -> Self {
        Self { message: Some(message.into()), ..self }
    }

    /// Makes what it [tells](Self::tell) or [signals](Self::signal) a [delayed](Context::tell_later) message.
    pub fn after(self, duration: impl Into<Expr>) -> Self {
        Self { later: Some(When::After(duration.into())), ..self }
    }

    /// Likewise, for a [`Timestamp`](crate::Timestamp) or a time in RFC 3339.
    pub fn at(self, time: impl Into<Expr>) -> Self {
        Self { later: Some(When::At(time.into())), ..self }
    }

    /// The delayed message's [key](Delay::key).
    pub fn key(self, key: impl Into<Expr>) -> Self {
        Self { key: Some(key.into()), ..self }
    }

    pub(crate) fn read(spec: &mut Spec) -> Option<Self> {
        let (to, topic, withdraw) = (spec.address("to"), spec.template("topic"), spec.template("withdraw"));
        let (message, wait, signal) = (spec.fields("message"), spec.value("wait"), read_name(spec));
        let (later, key) = (When::read(spec, "after", "at"), spec.template("key"));
        let send = match (to, topic, withdraw, signal) {
            (Some(to), None, None, Some(name)) => Self::signal(to, name),
            (Some(to), None, None, None) if wait.unwrap_or(later.is_none()) => Self::ask(to),
            (Some(to), None, None, None) => Self::tell(to),
            (None, Some(topic), None, None) => Self::topic(topic),
            (None, None, Some(key), None) => Self::withdraw(key),
            (None, .., Some(_)) => Self::mistaken(spec, "signal", "a signal needs `to`"),
            _ => Self::mistaken(spec, "to", "`send` needs either `to` or `topic`, or else `withdraw`"),
        };
        let send = Self { message, later, key, ..send };
        match send.manner {
            Manner::Ask => {}
            Manner::Publish if wait == Some(true) => spec.mistake("wait", "a topic never waits"),
            _ if wait == Some(true) => spec.mistake("wait", "there is no reply to wait for"),
            Manner::Publish => spec.replies_with(["delivered", "skipped"]),
            _ => spec.replies_with([]),
        }
        if let Some((key, why)) = send.clash() {
            spec.mistake(key, why);
        }
        Some(send)
    }

    fn mistaken(spec: &mut Spec, key: &str, why: &str) -> Self {
        spec.mistake(key, why);
        Self::tell("")
    }

    /// The key that does not go with the others, and why.
    fn clash(&self) -> Option<(&'static str, &'static str)> {
        match (&self.manner, &self.later) {
            (Manner::Withdraw, _) if self.message.is_some() => Some(("message", "`withdraw` sends no message")),
            (Manner::Ask, Some(_)) => Some(("wait", "nobody can wait for a delayed message's reply")),
            (Manner::Publish | Manner::Withdraw, Some(_)) => Some(("after", "only a message with `to` can be delayed")),
            (_, None) if self.key.is_some() => Some(("key", "`key` names a delayed message: add `after` or `at`")),
            _ => None,
        }
    }

    fn delay(&self, when: &When, scope: &Scope) -> Result<Delay> {
        let mut delay = match when {
            When::After(duration) => Delay::after(duration.duration(scope)?),
            When::At(time) => Delay::until(time.time(scope)?),
        };
        if let Some(key) = &self.key {
            delay = delay.key(key.text(scope)?);
        }
        Ok(if let Manner::Signal(name) = &self.manner { delay.as_signal(name.text(scope)?) } else { delay })
    }
}

impl Flow for SendTo {
    type Input = Message;
    type Output = Message;

    async fn run(&self, cx: &mut Context, message: Message) -> Result<Message> {
        self.clash().map_or(Ok(()), |(_, why)| Err(Error::new(Code::InvalidFlow, why)))?;
        let scope = Scope::new(cx, message);
        let target = self.target.text(&scope)?;
        let message =
            self.message.as_ref().map_or_else(|| Ok(scope.fields().clone()), |message| message.message(&scope))?;
        match (&self.manner, &self.later) {
            (_, Some(when)) => cx.tell_later(&target, &message, self.delay(when, &scope)?).await.map(drop)?,
            (Manner::Ask, _) => return cx.ask(&target, &message).await,
            (Manner::Tell, _) => cx.tell(&target, &message).await.map(drop)?,
            (Manner::Signal(name), _) => cx.send_signal(&target, &name.text(&scope)?, &message).await?,
            (Manner::Publish, _) => return Message::of(&cx.publish(&target, &message).await?),
            (Manner::Withdraw, _) => cx.withdraw(&target).await?,
        }
        Ok(Message::new())
    }

    fn outline(&self) -> Outline {
        let (mut outline, target) = (Outline::stateless("send"), &self.target);
        outline.description = match &self.manner {
            Manner::Ask | Manner::Tell => format!("to {target}"),
            Manner::Signal(name) => format!("signal {name} to {target}"),
            Manner::Publish => format!("topic {target}"),
            Manner::Withdraw => format!("withdraws {target}"),
        };
        match &self.later {
            Some(When::After(duration)) => outline.description += &format!(", after {duration}"),
            Some(When::At(time)) => outline.description += &format!(", at {time}"),
            None => {}
        }
        outline
    }
}
