//! Tools that are written in Rust.

use std::{marker::PhantomData, sync::Arc};

use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value as Json;

use super::Tool;
use crate::{AnyFlow, Code, Context, Effect, Error, Flow, Message, Outline, Result, Value, Work, data::schema_of};

type AnyError = Box<dyn std::error::Error + Send + Sync>;

const KIND: &str = "function";

impl Tool {
    /// A tool made of an async function, each call of which is an effect.
    ///
    /// The model is offered the fields of `A`, which is a struct, with its doc comments as descriptions. It is shown the
    /// result, or the error. [`Work`] has the user, the runtime's services and an idempotency key.
    ///
    /// ```
    /// # use flowact::{Work, composite::Tool};
    /// /// Books a table for tonight.
    /// #[derive(serde::Deserialize, schemars::JsonSchema)]
    /// struct Book {
    ///     /// How many people will come.
    ///     seats: u8,
    /// }
    ///
    /// async fn book(Book { seats }: Book, work: Work) -> Result<String, std::io::Error> {
    ///     Ok(format!("A table for {seats}, under the number {}.", work.key()))
    /// }
    ///
    /// let tool = Tool::from_fn("book", book).approve();
    /// ```
    pub fn from_fn<A, T, E>(name: &str, run: impl AsyncFn(A, Work) -> Result<T, E> + Send + Sync + 'static) -> Self
    where
        A: DeserializeOwned + JsonSchema + 'static,
        T: Serialize + 'static,
        E: Into<AnyError> + 'static,
    {
        let mut schema = schema_of::<A>();
        let description = schema.shift_remove("description").and_then(|text| text.as_str().map(str::to_owned));
        Self::new(name, Function { run, schema: Arc::new(schema.into()), types: PhantomData::<fn(A) -> (T, E)> })
            .description(description.unwrap_or_default())
    }
}

struct Function<F, Types> {
    run: F,
    schema: Arc<Json>,
    types: PhantomData<Types>,
}

impl<F, A, T, E> Flow for Function<F, fn(A) -> (T, E)>
where
    F: AsyncFn(A, Work) -> Result<T, E> + Send + Sync + 'static,
    A: DeserializeOwned + 'static,
    T: Serialize + 'static,
    E: Into<AnyError> + 'static,
{
    type Input = Message;
    type Output = Message;

    async fn run(&self, cx: &mut Context, message: Message) -> Result<Message> {
        let arguments = message.to()?;
        let call = async |work| Value::of(&(self.run)(arguments, work).await.map_err(|error| failure(error.into()))?);
        cx.effect(Effect::new(KIND).input(&message), call).await.map(as_reply)
    }

    fn outline(&self) -> Outline {
        let mut outline = Outline::stateless(KIND);
        outline.input = Some(self.schema.clone());
        outline
    }
}

fn failure(error: AnyError) -> Error {
    error.downcast().map_or_else(|other| Error::new(Code::Tool, &other).with_source(other), |own| *own)
}

fn as_reply(result: Value) -> Message {
    match result {
        Value::Object(fields) => fields,
        Value::String(text) => Message::new().with("text", text),
        Value::Null => Message::new().with("text", "done"),
        other => Message::new().with("text", other.to_string()),
    }
}

/// A flow of the program's own may act without an effect, and must not do so again when its run is replayed or traced.
pub(super) fn guarded(flow: AnyFlow, outline: &Outline) -> AnyFlow {
    if outline.kind == KIND || crate::definition::is_built_in(&outline.kind) {
        flow
    } else {
        AnyFlow::new(Opaque(flow))
    }
}

struct Opaque(AnyFlow);

impl Flow for Opaque {
    type Input = Message;
    type Output = Message;

    async fn run(&self, cx: &mut Context, message: Message) -> Result<Message> {
        cx.run_opaque(&self.0, message).await
    }

    fn admit(&self, message: &Message) -> Result<()> {
        self.0.admit(message)
    }

    fn outline(&self) -> Outline {
        self.0.outline()
    }
}
