//! The keys that every flow has, as a flow around that of its kind.

use flowact_actors::Was;

use crate::{AnyFlow, Budget, Context, Expr, Flow, Message, Outline, Result, Retry, Scope, Spec, Supervised, Types};

pub(super) struct Common {
    flow: AnyFlow,
    kind: Option<String>,
    description: Option<String>,
    category: Option<String>,
    input: Option<Types>,
    replies: Option<Vec<String>>,
    bounds: Option<Bounds>,
    pub was: Option<Was>,
}

/// An atomic flow with an `output`. A composite builds its own, from the working fields.
struct Shaped {
    flow: AnyFlow,
    output: Expr,
}

/// Each may be a template, so they are worked out for each call.
struct Bounds {
    timeout: Option<Expr>,
    retry: Option<RetryKeys>,
    budget: Option<[Option<Expr>; 3]>,
}

struct RetryKeys {
    attempts: Option<Expr>,
    backoff: Option<Expr>,
    max_backoff: Option<Expr>,
    restart_limit: Option<(Expr, Expr)>,
}

impl Common {
    /// Reads the common keys around those that `inner` reads.
    pub fn read(
        spec: &mut Spec,
        kind: Option<String>,
        inner: impl FnOnce(&mut Spec) -> Option<AnyFlow>,
    ) -> Option<Self> {
        let (description, category, input) = (spec.value("description"), spec.value("category"), spec.types("input"));
        if let Some(input) = &input {
            if input.names().any(|name| name == "flow") {
                spec.mistake("input", "templates see `flow` as the instance, so no field can have that name");
            }
            input.required().for_each(|field| spec.needs(field));
            spec.sees = spec.reading.names.new_set(Some(input.names()));
        }
        spec.input = input.clone();
        let flow = inner(spec);
        let output =
            (!spec.was_asked("output")).then(|| spec.seeing(&["reply"], |spec| spec.fields("output"))).flatten();
        if let Some(output) = &output {
            spec.replies = Some(spec.reading.names.new_set(output.keys()));
        }
        let (replies, bounds) = (spec.replies.and_then(|set| spec.reading.names.all_of(set)), Bounds::read(spec));
        let flow = output.into_iter().fold(flow?, |flow, output| AnyFlow::new(Shaped { flow, output }));
        let flow = if !spec.was_asked("speaks") && spec.value("speaks") == Some(false) { flow.silent() } else { flow };
        Some(Self { flow, kind, description, category, input, replies, bounds, was: None })
    }
}

impl Bounds {
    fn read(spec: &mut Spec) -> Option<Self> {
        let timeout = spec.duration("timeout");
        let retry = spec.map("retry", |spec| {
            if spec.has("max_restarts") || spec.has("within") {
                spec.require("max_restarts").require("within");
            }
            RetryKeys {
                attempts: spec.require("attempts").positive("attempts"),
                backoff: spec.duration("backoff"),
                max_backoff: spec.duration("max_backoff"),
                restart_limit: spec.count("max_restarts").zip(spec.duration("within")),
            }
        });
        let budget = spec.map("budget", |spec| [spec.count("model_calls"), spec.count("tokens"), spec.amount("cost")]);
        (timeout.is_some() || retry.is_some() || budget.is_some()).then_some(Self { timeout, retry, budget })
    }

    fn around(&self, flow: &AnyFlow, scope: &Scope) -> Result<Supervised> {
        let count =
            |bound: &Option<Expr>| bound.as_ref().map(|bound| bound.count(scope).map(|count| count as u64)).transpose();
        let duration = |bound: &Option<Expr>| bound.as_ref().map(|bound| bound.duration(scope)).transpose();
        let mut flow = duration(&self.timeout)?.into_iter().fold(Supervised::new(flow.clone()), Flow::timeout);
        if let Some(keys) = &self.retry {
            let mut retry =
                Retry::attempts(count(&keys.attempts)?.map_or(1, |count| count.try_into().unwrap_or(u32::MAX)));
            retry = duration(&keys.backoff)?.into_iter().fold(retry, Retry::backoff);
            retry = duration(&keys.max_backoff)?.into_iter().fold(retry, Retry::max_backoff);
            if let Some((restarts, period)) = &keys.restart_limit {
                retry = retry.restart_limit(restarts.count(scope)?, period.duration(scope)?);
            }
            flow = flow.retry(retry);
        }
        if let Some([model_calls, tokens, cost]) = &self.budget {
            let budget = count(model_calls)?.into_iter().fold(Budget::new(), Budget::model_calls);
            let budget = cost.as_ref().map_or(Ok(budget), |cost| cost.amount(scope).map(|cost| budget.cost(cost)))?;
            flow = flow.budget(count(tokens)?.into_iter().fold(budget, Budget::tokens));
        }
        Ok(flow)
    }
}

impl Flow for Common {
    type Input = Message;
    type Output = Message;

    async fn run(&self, cx: &mut Context, message: Message) -> Result<Message> {
        let message = match &self.input {
            Some(input) => input.select(&message)?,
            None => message,
        };
        match &self.bounds {
            // Boxed, so that the calls which have no bounds do not carry this future's size.
            Some(bounds) => {
                Box::pin(bounds.around(&self.flow, &Scope::new(cx, message.clone()))?.run(cx, message)).await
            }
            None => self.flow.run(cx, message).await,
        }
    }

    fn admit(&self, message: &Message) -> Result<()> {
        match &self.input {
            Some(input) => input.admit(message).map(drop),
            None => self.flow.admit(message),
        }
    }

    fn outline(&self) -> Outline {
        let mut outline = self.flow.outline();
        outline.kind = self.kind.clone().unwrap_or(outline.kind);
        outline.description = self.description.clone().unwrap_or(outline.description);
        outline.category = self.category.clone().unwrap_or(outline.category);
        outline.input = self.input.as_ref().map(|input| input.schema().clone()).or(outline.input);
        outline.replies.clone_from(&self.replies);
        outline.was = self.was.clone().or(outline.was);
        outline
    }
}

impl Flow for Shaped {
    type Input = Message;
    type Output = Message;

    async fn run(&self, cx: &mut Context, message: Message) -> Result<Message> {
        let scope = Scope::new(cx, message.clone());
        self.output.message(&scope.with("reply", self.flow.run(cx, message).await?))
    }

    fn admit(&self, message: &Message) -> Result<()> {
        self.flow.admit(message)
    }

    fn outline(&self) -> Outline {
        let mut outline = self.flow.outline();
        outline.verbatim = false;
        outline
    }
}
