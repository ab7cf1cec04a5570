//! Effects: the steps that touch the world, each recorded so that it is never run twice.

use std::sync::{
    Arc,
    atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
};

use parking_lot::Mutex;
use serde::{Serialize, de::DeserializeOwned};
use tracing::Instrument;

use super::{Context, memory::LARGE_BYTES};
use crate::{
    Code, Error, EventKind, Id, Result, Timestamp, Usage, Value,
    frame::{Frame, Kind},
    journal::{Record, StepStart, recording::Recorded},
    limits::check_size,
    run::{Awaited, Execution},
    user::{RequestSecrets, SECRET_GONE},
};

/// An effect's name, and how the runtime is to treat it. A plain `&str` is an effect with no more than a name.
#[derive(Clone, Copy)]
pub struct Effect<'a> {
    name: &'a str,
    input: Option<&'a dyn Input>,
    fingerprint: Option<Id>,
    once: bool,
    model: bool,
    model_name: &'a str,
    spoken: bool,
    secrets: &'a [String],
    cache: Option<&'a str>,
}

impl<'a> Effect<'a> {
    /// An effect that is tried again, under the same [key](Work::key), if a crash cuts it off.
    pub fn new(name: &'a str) -> Self {
        Self {
            name,
            input: None,
            fingerprint: None,
            once: false,
            model: false,
            model_name: name,
            spoken: false,
            secrets: &[],
            cache: None,
        }
    }

    /// What the effect is asked to do. A trace shows it, and a replay checks it. Only its digest is stored.
    pub fn input(self, input: &'a impl Serialize) -> Self {
        Self { input: Some(input), ..self }
    }

    /// Stands for the digest of the [input](Self::input), which is then serialised only for a trace or the cache. So a
    /// flow whose input grows from step to step can replay in linear time.
    #[doc(hidden)]
    pub fn fingerprint(self, fingerprint: Id) -> Self {
        Self { fingerprint: Some(fingerprint), ..self }
    }

    /// The effect must never run twice. If it is cut off it fails as `outcome_unknown`, and no call that it started in
    /// is retried.
    pub fn once(self) -> Self {
        Self { once: true, ..self }
    }

    /// The effect counts as a model call against budgets.
    pub fn model_call(self) -> Self {
        Self { model: true, ..self }
    }

    /// A [`model_call`](Self::model_call) that the sums of usage list under this name, and not the effect's.
    #[doc(hidden)]
    pub fn call_of(self, model_name: &'a str) -> Self {
        Self { model: true, model_name, ..self }
    }

    /// The effect's tokens, and in the end its result's `text`, are said to the user, unless the flow is
    /// [silent](crate::AnyFlow::silent).
    pub fn spoken(self, spoken: bool) -> Self {
        Self { spoken, ..self }
    }

    /// The effect fails without having started if the run lacks one of these [secrets](Work::request_secrets).
    #[doc(hidden)]
    pub fn needing(self, secrets: &'a [String]) -> Self {
        Self { secrets, ..self }
    }

    /// Reuses the result from an earlier run of this flow that had the same step, input and `variant`.
    pub fn cached(self, variant: &'a str) -> Self {
        Self { cache: Some(variant), ..self }
    }
}

impl<'a> From<&'a str> for Effect<'a> {
    fn from(name: &'a str) -> Self {
        Self::new(name)
    }
}

trait Input {
    fn digest(&self) -> Result<Id>;
    /// Stored caches are keyed by this digest, which follows the order of keys.
    fn cache_digest(&self) -> Result<Id>;
    fn value(&self) -> Value;
}

impl<T: Serialize> Input for T {
    fn digest(&self) -> Result<Id> {
        Id::digest(&Value::of(self)?)
    }

    fn cache_digest(&self) -> Result<Id> {
        Id::digest_as_written(self)
    }

    fn value(&self) -> Value {
        Value::of(self).unwrap_or_default()
    }
}

/// Takes the place of effects in a test.
#[doc(hidden)]
pub trait Interceptor: Send + Sync {
    /// The outcome of the effect of that name in the flow at `path`, or `None` to let it run.
    fn intercept(&self, path: &str, name: &str, input: Value) -> Option<Result<Value>>;
}

/// An effect while it runs.
#[derive(Clone)]
pub struct Work(Arc<Running>);

struct Running {
    run: Arc<Execution>,
    frame: Arc<Frame>,
    started_at: Timestamp,
    spoken: bool,
    reasoned_bytes: AtomicUsize,
    usage: Mutex<Usage>,
    estimated_tokens: AtomicU64,
}

impl Work {
    /// An idempotency key: the same whenever this step is tried, and different for every other step.
    pub fn key(&self) -> String {
        self.0.run.id_of(self.0.frame.key(), &[]).to_string()
    }

    /// The user for whom the run works.
    pub fn user(&self) -> Option<&crate::User> {
        self.0.run.user.as_deref()
    }

    /// As [`Context::service`]. Fails as `invalid_flow` if the runtime was built without a value of this type.
    pub fn service<T: Send + Sync + 'static>(&self) -> Result<Arc<T>> {
        self.0.run.shared.service()
    }

    /// `FLOW/ID/CHILD` of the flow that runs the effect.
    #[doc(hidden)]
    pub fn path(&self) -> Arc<str> {
        crate::frame::path(&self.0.run.address, self.0.frame.key())
    }

    /// When the effect was first tried.
    pub fn started_at(&self) -> Timestamp {
        self.0.started_at
    }

    /// Waits as a run does that [sleeps](Context::sleep). If the instance is unloaded meanwhile, the effect is cut off,
    /// and is tried again when the time is up. So this is not for one that may run only [`once`](Effect::once).
    pub async fn rest(&self, duration: std::time::Duration) {
        let until = Timestamp::now() + duration;
        let _waiting = self.0.run.wait(self.0.frame.key(), Awaited::Timer(until));
        until.reached().await;
    }

    /// Waits until the runtime has memory for a request of this size, and counts it until the result is dropped.
    #[doc(hidden)]
    pub async fn reserve(&self, bytes: usize) -> impl Sized + use<> {
        if bytes < LARGE_BYTES { None } else { self.0.run.shared.backlog.reserve(bytes).await }
    }

    /// The tenant of the effect's instance.
    #[doc(hidden)]
    pub fn tenant(&self) -> &str {
        self.0.run.address.tenant()
    }

    /// Passes a piece of a model's text to whoever listens to the run.
    pub fn token(&self, text: &str) {
        let offset = self.0.run.add_words(&self.0.frame, text, self.0.spoken);
        self.emit(|| EventKind::Token { text: text.into(), offset });
    }

    /// Likewise for a piece of a model's reasoning.
    pub fn reasoning(&self, text: &str) {
        let offset = self.0.reasoned_bytes.fetch_add(text.len(), Relaxed);
        self.emit(|| EventKind::Reasoning { text: text.into(), offset });
    }

    /// Tells listeners that the tokens and the reasoning so far are void.
    pub fn discard(&self) {
        // A model takes its words back whenever it is dropped, but those that a stop or a cancel cuts off were said.
        if self.0.run.check_halt().is_err_and(|halt| halt.code() == Code::Cancelled) {
            return;
        }
        self.0.run.forget_words_within(&self.0.frame);
        self.0.reasoned_bytes.store(0, Relaxed);
        self.emit(|| EventKind::Discard);
    }

    fn emit(&self, kind: impl FnOnce() -> EventKind) {
        self.0.run.emit(&self.0.frame, self.0.spoken, kind);
    }

    /// The secrets that came with the run's request, if this process still has them.
    #[doc(hidden)]
    pub fn request_secrets(&self) -> Option<RequestSecrets> {
        self.0.run.shared.vault.of(self.0.run.id)
    }

    /// Adds to what the effect has cost.
    pub fn spend(&self, usage: Usage) {
        *self.0.usage.lock() += usage;
    }

    /// Counts tokens against budgets alone, where a model did not say what it used.
    pub fn estimate(&self, tokens: u64) {
        self.0.estimated_tokens.fetch_add(tokens, Relaxed);
    }
}

impl Context {
    /// Runs `work` and records its outcome. A replay returns that outcome and does not run it.
    ///
    /// ```
    /// # use flowact_actors::{Context, Error, Result};
    /// # async fn charge(key: String) -> std::io::Result<u64> { Ok(1) }
    /// # async fn example(cx: &mut Context) -> Result<()> {
    /// let receipt = cx.effect("charge", async |work| charge(work.key()).await.map_err(Error::failed)).await?;
    /// # Ok(()) }
    /// ```
    pub async fn effect<'a, T: Serialize + DeserializeOwned>(
        &mut self,
        effect: impl Into<Effect<'a>>,
        work: impl AsyncFnOnce(Work) -> Result<T>,
    ) -> Result<T> {
        let effect = effect.into();
        self.step(Kind::Effect, effect.name, async |cx, frame| {
            let digest = effect.fingerprint.map(Ok).or_else(|| effect.input.map(Input::digest)).transpose()?;
            let recorded = cx.replay(frame, digest, || effect.input.map(Input::value))?;
            // Only a fork has results of steps that never started.
            let given = recorded.step.is_none() && recorded.outcome.is_some();
            let result = match recorded.outcome {
                Some(outcome) => outcome?,
                None => {
                    let work =
                        async |handle| match cx.intercept(&handle, effect.name, || effect.input.map(Input::value)) {
                            Some(outcome) => outcome,
                            None => Value::of(&work(handle).await?),
                        };
                    cx.run_effect(frame, effect, digest, recorded.started_at, work).await?
                }
            };
            // Even a new result goes through its JSON, so that the flow sees what a replay would give it.
            result.to().map_err(|misfit| match given {
                true => misfit,
                false => cx.run.diverged(frame, format_args!("the result does not fit: {}", misfit.message())),
            })
        })
        .await
    }

    pub(super) async fn run_effect(
        &self,
        frame: &Arc<Frame>,
        effect: Effect<'_>,
        digest: Option<Id>,
        tried_at: Option<Timestamp>,
        work: impl AsyncFnOnce(Work) -> Result<Value>,
    ) -> Result<Value> {
        let (run, call, nothing) = (&self.run, frame.key(), Usage::default());
        let (cut_off, started_at) = (tried_at.is_some(), tried_at.unwrap_or_else(Timestamp::now));
        if cut_off && effect.once {
            let message = format_args!("`{}` may run only once, and was cut off; it may have happened", effect.name);
            return self.conclude(frame, Err(Error::new(Code::OutcomeUnknown, message)), nothing);
        }
        if let Err(gone) = self.check_secrets(effect.secrets) {
            return self.conclude(frame, Err(gone), nothing);
        }
        let spoken = effect.spoken && !self.is_silent;
        let cache_key = effect.cache.map(|variant| self.cache_key(call, variant, effect.input)).transpose()?;
        if !cut_off {
            let started = |once, model| Record::Started {
                call: call.clone(),
                step: StepStart::Effect { digest, once, model, spoken },
            };
            if let Some(key) = cache_key.filter(|_| !run.forked)
                && let Some(result) = run.stored(run.shared.journal.cached(key).await)?
            {
                run.record(started(false, false))?;
                return self.conclude(frame, Ok(result), nothing);
            }
            if effect.model
                && let Err(spent) = run.stored(self.reserve_call(call, effect.model_name).await)
            {
                return self.conclude(frame, Err(spent), nothing);
            }
            run.record(started(effect.once, effect.model))?;
        }
        run.flush().await?;

        let (usage, estimated_tokens, reasoned_bytes) = Default::default();
        let handle = Work(Arc::new(Running {
            run: run.clone(),
            frame: frame.clone(),
            started_at,
            spoken,
            reasoned_bytes,
            usage,
            estimated_tokens,
        }));
        let span =
            tracing::info_span!("effect", effect = effect.name, call = &**call, "error.type" = tracing::field::Empty);
        let outcome = work(handle.clone()).instrument(span.clone()).await.and_then(|result| {
            check_size(format_args!("the result of `{}`", effect.name), &result, run.shared.limits.message_bytes)?;
            Ok(result)
        });
        let outcome = outcome.inspect_err(|error| error.mark(&span));
        run.forget_words_within(frame);
        let usage = *handle.0.usage.lock();
        self.charge(effect.model_name, usage, handle.0.estimated_tokens.load(Relaxed))?;
        if let (Some(key), Ok(result)) = (cache_key, &outcome) {
            run.log()?.write(|commit| commit.cached.push((key, result.clone())));
        }
        let outcome = self.conclude(frame, outcome, usage);
        if cut_off {
            // What follows may be what killed the process, and would have the effect paid for at every start.
            run.flush().await?;
        }
        outcome
    }

    pub(super) fn intercept(
        &self,
        work: &Work,
        name: &str,
        input: impl FnOnce() -> Option<Value>,
    ) -> Option<Result<Value>> {
        self.run.shared.interceptor.as_ref()?.intercept(&work.path(), name, input().unwrap_or_default())
    }

    fn cache_key(&self, call: &str, variant: &str, input: Option<&dyn Input>) -> Result<Id> {
        let (address, digest) = (&self.run.address, input.map(Input::cache_digest).transpose()?);
        let [tenant, flow, call, variant] = [address.tenant(), address.flow(), call, variant].map(str::as_bytes);
        Ok(Id::derive(&[tenant, flow, call, variant, digest.as_ref().map_or(&[], |digest| digest.as_bytes())]))
    }

    fn check_secrets(&self, needed: &[String]) -> Result<()> {
        let is_held = |name: &String| self.run.shared.vault.of(self.run.id).is_some_and(|held| held.contains_key(name));
        let Some(name) = needed.iter().find(|name| !is_held(name)) else { return Ok(()) };
        let why = format_args!(
            "the secret `{name}` did not come with the request, or is gone after a restart, so nothing was sent: \
             resume the run with the header `Flowact-Secret-{name}`"
        );
        Err(Error::new(Code::InvalidInput, why).with_reason(SECRET_GONE))
    }

    /// The present time, which a replay remembers.
    pub async fn now(&mut self) -> Result<Timestamp> {
        self.observe("now", |_| Ok(Timestamp::now())).await
    }

    /// A random number, which a replay remembers. Not for secrets.
    pub async fn random(&mut self) -> Result<u64> {
        self.observe("random", |_| Ok(fastrand::u64(..))).await
    }

    /// An effect that changes nothing outside, and so need not wait for the disk.
    pub(crate) async fn observe<T: Serialize + DeserializeOwned>(
        &mut self,
        name: &str,
        read: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        self.step(Kind::Effect, name, async |cx, frame| match cx.replay(frame, None, || None)?.outcome {
            Some(outcome) => outcome?.to(),
            None => {
                let seen = read(cx).and_then(|seen| Value::of(&seen));
                cx.conclude(frame, seen, Usage::default())?.to()
            }
        })
        .await
    }

    /// What is on record of a step. Without an outcome, the step is known to be one that may run now.
    pub(super) fn replay(
        &self,
        frame: &Frame,
        digest: Option<Id>,
        input: impl FnOnce() -> Option<Value>,
    ) -> Result<Recorded> {
        let recorded = self.run.take(frame);
        self.run.observe_effect(frame, input);
        if let Some(
            StepStart::Effect { digest: before, .. }
            | StepStart::Send { digest: before, .. }
            | StepStart::Errand { digest: before, .. },
        ) = recorded.step
            && self.run.compares_inputs
            && before.is_some_and(|before| digest != Some(before))
        {
            return Err(self.run.diverged(frame, format_args!("step `{}` now has another input", frame.key())));
        }
        if recorded.outcome.is_none() {
            self.run.log()?;
            self.run.expect_replayed(frame.strand(), frame)?;
        }
        Ok(recorded)
    }

    /// Records how a step ended.
    pub(super) fn conclude(&self, frame: &Frame, outcome: Result<Value>, usage: Usage) -> Result<Value> {
        let (call, outcome) =
            (frame.key().clone(), outcome.map_err(|error| self.run.locate(error.without_call(), frame)));
        let at = self.run.record(match outcome.clone() {
            Ok(result) => Record::Completed { call, result, usage },
            Err(error) => Record::Failed { call, error, usage },
        })?;
        frame.ended_at(at);
        outcome
    }
}
