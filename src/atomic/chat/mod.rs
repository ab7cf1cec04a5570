//! `chat`: one exchange with a model, in a conversation that the flow remembers.

mod call;
mod conversation;
mod cut_off;
mod exchange;
mod history;
mod reply;
mod review;
mod setback;
mod summary;
mod variation;

use std::sync::Arc;

use serde::Deserialize;

use crate::{
    Code, Context, Error, Expr, Flow, Message, Outline, Result, Scope, Spec, Types,
    model::{Request, Role, Turn},
};
#[cfg(feature = "eval")]
pub(crate) use call::is_provider_failure;
pub(crate) use exchange::Exchange;
use exchange::Voice;
pub use history::History;
#[cfg(feature = "server")]
pub(crate) use setback::Setback;
pub(crate) use {cut_off::Note, history::FIELD as HISTORY, variation::Variation};

/// Sends a prompt to a model, and replies with `{text}` or with the fields of a [`schema`](Self::schema).
///
/// It sends no system message and no sampling value that was not set here.
///
/// ```
/// # use flowact::{atomic::{Chat, History}, json};
/// let writer = Chat::new("Write on {{ topic }}")
///     .followup("Revise it: {{ feedback }}")
///     .params(json!({"max_tokens": 300}))
///     .history(History::last(20));
/// ```
#[derive(Clone)]
pub struct Chat {
    model: Option<Expr>,
    system: Option<Expr>,
    prompt: Expr,
    followup: Option<Expr>,
    examples: Option<Expr>,
    images: Option<Expr>,
    files: Option<Expr>,
    params: Option<Expr>,
    pub(crate) history: History,
    reply: reply::Reply,
    cache: bool,
    stream: bool,
}

/// A chat whose prompt is the message's `text`.
impl Default for Chat {
    fn default() -> Self {
        Self::new("{{ text }}")
    }
}

impl Chat {
    /// A chat with this prompt, on the runtime's default model.
    pub fn new(prompt: impl Into<Expr>) -> Self {
        let (model, system, followup, examples, images, files, params, history, reply) = Default::default();
        Self {
            model,
            system,
            prompt: prompt.into(),
            followup,
            examples,
            images,
            files,
            params,
            history,
            reply,
            cache: false,
            stream: true,
        }
    }

    /// The model, as `PROVIDER/NAME` or an alias. `null` stands for the default one.
    pub fn model(self, model: impl Into<Expr>) -> Self {
        Self { model: Some(model.into()), ..self }
    }

    /// The system message.
    pub fn system(self, system: impl Into<Expr>) -> Self {
        Self { system: Some(system.into()), ..self }
    }

    /// The prompt from the second call within a run.
    pub fn followup(self, followup: impl Into<Expr>) -> Self {
        Self { followup: Some(followup.into()), ..self }
    }

    /// Exchanges that are shown before the history, as `[{user, assistant}]`.
    pub fn examples(self, examples: impl Into<Expr>) -> Self {
        Self { examples: Some(examples.into()), ..self }
    }

    /// Pictures that go with the prompt, as a list of `https:` or `data:` URLs.
    pub fn images(self, images: impl Into<Expr>) -> Self {
        Self { images: Some(images.into()), ..self }
    }

    /// Documents that go with the prompt, such as PDF files, as a list of `https:` or `data:` URLs.
    pub fn files(self, files: impl Into<Expr>) -> Self {
        Self { files: Some(files.into()), ..self }
    }

    /// Sampling values, such as `{"temperature": 0.2}`.
    pub fn params(self, params: impl Into<Expr>) -> Self {
        Self { params: Some(params.into()), ..self }
    }

    /// How much of the conversation is sent again. By default, all of it.
    pub fn history(self, history: History) -> Self {
        Self { history, ..self }
    }

    /// Asks for these fields as JSON. A reply that does not fit is asked for again, at most twice.
    pub fn schema(mut self, schema: Types) -> Self {
        self.reply.schema = Some(schema);
        self
    }

    /// Adds a field to the reply: the first group of the pattern's first match in the text, or `null`. Fails as
    /// `invalid_flow` if it is no regular expression.
    pub fn extract(mut self, field: &str, pattern: &str) -> Result<Self> {
        self.reply.extract(field, pattern).map_err(|why| Error::new(Code::InvalidFlow, why))?;
        Ok(self)
    }

    /// Reuses the model's reply to an identical request at the same step of an earlier run of this flow.
    pub fn cache(self, cache: bool) -> Self {
        Self { cache, ..self }
    }

    /// Whether the provider is asked to send the text piece by piece. By default it is.
    pub fn stream(self, stream: bool) -> Self {
        Self { stream, ..self }
    }

    /// From within a flow, asks the model for a struct, whose schema takes the place of any other. The chat is a child
    /// named `chat` that remembers nothing. Fails as `model` if the reply does not fit, also when asked again.
    ///
    /// ```
    /// # use flowact::{Context, Result, atomic::Chat, json};
    /// #[derive(serde::Deserialize, schemars::JsonSchema)]
    /// struct Verdict {
    ///     is_spam: bool,
    /// }
    ///
    /// # async fn example(cx: &mut Context) -> Result<()> {
    /// let verdict: Verdict = Chat::new("Is this spam? {{ mail }}").ask(cx, &json!({"mail": "You won!"})).await?;
    /// # Ok(()) }
    /// ```
    pub async fn ask<T>(&self, cx: &mut Context, message: &(impl serde::Serialize + ?Sized)) -> Result<T>
    where
        T: serde::de::DeserializeOwned + schemars::JsonSchema,
    {
        cx.call(&crate::Child::fresh("chat", self.clone().schema(Types::from_type::<T>()?)), message).await
    }

    pub(crate) fn read(spec: &mut Spec) -> Option<Self> {
        if !spec.has("prompt") {
            spec.needs("text");
        }
        Some(Self::read_keys(spec))
    }

    /// Reads a chat that an agent may hand its conversation to. Without a `prompt`, it has the agent's.
    pub(crate) fn read_following(spec: &mut Spec, first: &Self) -> Self {
        if spec.has("history") {
            spec.mistake("history", "all of an agent's hand-offs share its `history`");
        }
        let (own, Self { prompt, followup, images, files, .. }) = (Self::read_keys(spec), first.clone());
        if spec.has("prompt") {
            own
        } else {
            Self {
                prompt,
                followup: own.followup.or(followup),
                images: own.images.or(images),
                files: own.files.or(files),
                ..own
            }
        }
    }

    /// This chat, on the other's model unless it names its own.
    pub(crate) fn or_model_of(self, other: &Self) -> Self {
        Self { model: self.model.or_else(|| other.model.clone()), ..self }
    }

    fn read_keys(spec: &mut Spec) -> Self {
        Self {
            model: spec.model("model"),
            system: spec.template("system"),
            prompt: spec.template("prompt").unwrap_or_else(|| Self::default().prompt),
            followup: spec.template("followup"),
            examples: spec.template("examples"),
            images: spec.template("images"),
            files: spec.template("files"),
            params: spec.fields("params"),
            history: History::read(spec),
            reply: reply::Reply::read(spec),
            cache: spec.value("cache").unwrap_or(false),
            stream: spec.value("stream").unwrap_or(true),
        }
    }

    /// How the model is asked about a message, with the system message and the examples.
    fn voice(&self, scope: &Scope) -> Result<(Voice<'_>, Vec<Turn>)> {
        let mut request = Request { stream: self.stream, schema: self.reply.json_schema(), ..Request::default() };
        if let Some(params) = &self.params {
            request.params = params.message(scope)?.to()?;
            request.params.retain(|_, value| !value.is_null());
        }
        let system = self.system.as_ref().map(|system| system.text(scope)).transpose()?;
        let mut lead = Vec::from_iter(system.filter(|text| !text.is_empty()).map(|text| Turn::new(Role::System, text)));
        for Example { user, assistant } in typed::<Vec<_>>(&self.examples, scope, "examples")? {
            lead.extend([Turn::new(Role::User, user.text()), Turn::new(Role::Assistant, assistant.text())]);
        }
        Ok((Voice { chat: self, model: typed(&self.model, scope, "model")?, settings: request }, lead))
    }

    fn prompt(&self, cx: &mut Context, scope: &Scope) -> Result<Turn> {
        let follows_up = self.followup.is_some() && cx.run_state().contains("called");
        if self.followup.is_some() && !follows_up {
            cx.run_state().replace("called", true)?;
        }
        self.render(self.followup.as_ref().filter(|_| follows_up).unwrap_or(&self.prompt), scope)
    }

    /// A message that steers is made for the instance's root. Where the prompt reads none of its fields, it goes as it is.
    fn steering_prompt(&self, scope: &Scope, message: &Message) -> Result<Turn> {
        if self.prompt.names().iter().any(|name| message.get(name).is_some()) {
            let scope =
                message.iter().fold(scope.clone(), |scope, (name, value)| scope.with(name.clone(), value.clone()));
            return self.render(&self.prompt, &scope);
        }
        Ok(Turn::new(Role::User, message["text"].as_str().map_or_else(|| message.to_string(), Into::into)))
    }

    fn render(&self, prompt: &Expr, scope: &Scope) -> Result<Turn> {
        let (images, files) = (typed(&self.images, scope, "images")?, typed(&self.files, scope, "files")?);
        Ok(Turn { images, files, ..Turn::new(Role::User, prompt.text(scope)?) })
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Example {
    user: Words,
    assistant: Words,
}

/// An example's side may be JSON, as it is where the reply has a schema.
#[derive(Deserialize)]
struct Words(crate::Value);

impl Words {
    fn text(&self) -> Arc<str> {
        self.0.as_str().map_or_else(|| self.0.to_string().into(), Into::into)
    }
}

fn typed<T: serde::de::DeserializeOwned + Default>(expr: &Option<Expr>, scope: &Scope, key: &str) -> Result<T> {
    expr.as_ref().map_or_else(|| Ok(T::default()), |expr| expr.typed(scope, key))
}

impl Flow for Chat {
    type Input = Message;
    type Output = Message;

    async fn run(&self, cx: &mut Context, message: Message) -> Result<Message> {
        self.history.catch_up(cx)?;
        let mut exchange = Exchange::open(cx, &self.history, self, Scope::new(cx, message), None)?;
        loop {
            let Some(completion) = exchange.ask(cx).await? else { continue };
            if let Some(reply) = exchange.settle(cx, completion)? {
                return Ok(reply);
            }
        }
    }

    fn outline(&self) -> Outline {
        let mut outline = Outline::new("chat");
        outline.stateless = self.followup.is_none() && self.history.keeps_nothing();
        outline.verbatim = self.reply.is_verbatim();
        outline.needs_text = self.prompt.names().contains("text");
        self.history.describe(&mut outline);
        outline
    }
}
