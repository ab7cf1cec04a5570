//! `memory`: texts that are kept in the store and found by their meaning.

mod archive;
mod cache;
mod markdown;
mod nearest;
mod split;

use std::{
    collections::{BTreeMap, HashSet},
    fmt::Display,
    sync::Arc,
};

use serde::{Deserialize, Serialize};

use crate::{Code, Context, Effect, Error, Expr, Flow, Id, List, Message, Outline, Result, Scope, Spec, Value};
use archive::Subject;
pub(crate) use archive::{Archive, Settings};

const TOP_K: usize = 5;
const MAX_TOP_K: usize = 1000;
const MAX_TEXT_BYTES: usize = 64 << 10;
/// In characters, so that a passage is within [`MAX_TEXT_BYTES`] in any script.
const MAX_SPLIT: usize = MAX_TEXT_BYTES / 4;
const MIN_SPLIT: usize = 20;
const MAX_NAME_BYTES: usize = 2048;

/// Writes texts to a collection, finds those nearest in meaning to a query, or deletes them.
///
/// A collection lives in the store and outlives instances. All flows of a tenant that use its name share it.
///
/// ```
/// # use flowact::atomic::Memory;
/// let learn = Memory::write("handbook", "{{ text }}").source("{{ title }}").split(800);
/// let recall = Memory::query("handbook", "{{ question }}").top_k(3);
/// ```
#[derive(Clone)]
pub struct Memory {
    collection: Expr,
    action: Action,
    model: Option<Expr>,
    source: Option<Expr>,
    split: Option<Expr>,
    overlap: Option<Expr>,
    top_k: Option<Expr>,
    owner: Option<Expr>,
}

#[derive(Clone)]
enum Action {
    Write(Expr),
    Query(Expr),
    Delete,
}

impl Memory {
    /// Adds a text, or a list of texts or of `{source, text}`, and replies with how many `passages` they make and how many were `added`.
    pub fn write(collection: impl Into<Expr>, texts: impl Into<Expr>) -> Self {
        Self { action: Action::Write(texts.into()), ..Self::delete(collection) }
    }

    /// Replies with `matches`, the nearest first, each with `text`, `score` and `source`.
    pub fn query(collection: impl Into<Expr>, query: impl Into<Expr>) -> Self {
        Self { action: Action::Query(query.into()), ..Self::delete(collection) }
    }

    /// Deletes the collection, or one [`source`](Self::source) of it, and replies with how many passages were `deleted`.
    pub fn delete(collection: impl Into<Expr>) -> Self {
        let (model, source, split, overlap, top_k) = Default::default();
        Self {
            collection: collection.into(),
            action: Action::Delete,
            owner: None,
            model,
            source,
            split,
            overlap,
            top_k,
        }
    }

    /// The embedding model. By default the collection's own, and for a new one all-MiniLM-L6-v2 in the process.
    pub fn model(self, model: impl Into<Expr>) -> Self {
        Self { model: Some(model.into()), ..self }
    }

    /// The document that is written or deleted. A write takes the place of what that document held before.
    pub fn source(self, source: impl Into<Expr>) -> Self {
        Self { source: Some(source.into()), ..self }
    }

    /// Cuts what is written into passages of at most this many characters. A block of code or a table's row in
    /// Markdown stays whole up to four times as many.
    pub fn split(self, characters: impl Into<Expr>) -> Self {
        Self { split: Some(characters.into()), ..self }
    }

    /// How many characters a passage may repeat from the one before. By default, a fifth of [`split`](Self::split).
    pub fn overlap(self, characters: impl Into<Expr>) -> Self {
        Self { overlap: Some(characters.into()), ..self }
    }

    /// How many matches a query gives at most. By default, five.
    pub fn top_k(self, count: impl Into<Expr>) -> Self {
        Self { top_k: Some(count.into()), ..self }
    }

    /// The id of the user with whom the collection is to be erased, or `null` for none.
    pub fn owner(self, user: impl Into<Expr>) -> Self {
        Self { owner: Some(user.into()), ..self }
    }

    pub(crate) fn read(spec: &mut Spec) -> Option<Self> {
        let collection = spec.require("collection").template("collection");
        let (model, source) = (spec.model("model"), spec.template("source"));
        let (split, overlap, top_k) = (spec.positive("split"), spec.count("overlap"), spec.positive("top_k"));
        let (action, replies, idle): (_, &[_], &[_]) =
            match (spec.template("write"), spec.template("query"), spec.value("delete").unwrap_or(false)) {
                (Some(texts), None, false) => (Action::Write(texts), &["passages", "added"], &["top_k"]),
                (None, Some(query), false) => (Action::Query(query), &["matches"], &["source", "split", "overlap"]),
                (None, None, true) => (Action::Delete, &["deleted"], &["model", "split", "overlap", "top_k"]),
                _ => {
                    spec.mistake("query", "`memory` needs exactly one of `write`, `query` and `delete: true`");
                    return None;
                }
            };
        spec.replies_with(replies.iter().copied());
        for key in idle {
            if spec.has(key) {
                spec.mistake(key, format!("`{key}` has no use beside `{}`", action.name()));
            }
        }
        if overlap.is_some() && split.is_none() && matches!(action, Action::Write(_)) {
            spec.mistake("overlap", "`overlap` needs `split`");
        }
        Some(Self {
            owner: spec.template("owner"),
            collection: collection?,
            action,
            model,
            source,
            split,
            overlap,
            top_k,
        })
    }

    fn subject(&self, cx: &Context, scope: &Scope) -> Result<Subject> {
        let name = |key: &str, expr: Option<&Expr>| match expr.map(|expr| expr.value(scope)).transpose()? {
            None | Some(Value::Null) => Ok(None),
            Some(Value::Number(number)) => Ok(Some(number.to_string().into())),
            Some(Value::String(name)) if name.len() <= MAX_NAME_BYTES => Ok(Some(name)),
            Some(_) => Err(unfit(format_args!("`{key}` must be a name of at most {MAX_NAME_BYTES} bytes"))),
        };
        let filled = |name: &Arc<str>| !name.is_empty();
        let source = name("source", self.source.as_ref())?;
        if matches!(self.action, Action::Delete) && source.as_deref() == Some("") {
            return Err(unfit("`source` is empty: name a document, or leave it out to delete the whole collection"));
        }
        Ok(Subject {
            tenant: cx.address().tenant().to_owned(),
            collection: name("collection", Some(&self.collection))?
                .filter(filled)
                .ok_or_else(|| unfit("`collection` is empty: give it a name"))?,
            model: name("model", self.model.as_ref())?.filter(filled),
            source: source.filter(filled),
        })
    }

    fn writing(&self, texts: &Expr, scope: &Scope) -> Result<Request> {
        let write = match texts.value(scope)? {
            Value::Array(texts) => texts.to_vec(),
            text => vec![text],
        };
        let text = |value: Value| {
            let wanted = "a text, or a list of texts or of {source, text}";
            match value.to() {
                Ok(Written::Document { source, .. }) if !(1..=MAX_NAME_BYTES).contains(&source.len()) => {
                    Err(unfit(format_args!("a `source` must be a name of at most {MAX_NAME_BYTES} bytes")))
                }
                read => read.map_err(|_| unfit(format_args!("`write` must give {wanted}, not {}", value.type_name()))),
            }
        };
        let split =
            self.split.as_ref().map(|size| within("split", size.count(scope)?, MIN_SPLIT, MAX_SPLIT)).transpose()?;
        let overlap = match (split, &self.overlap) {
            (Some(size), Some(overlap)) => Some(within("overlap", overlap.count(scope)?, 0, size / 2)?),
            (size, _) => size.map(|size| size / 5),
        };
        Ok(Request::Write { write: write.into_iter().map(text).collect::<Result<_>>()?, split, overlap })
    }

    fn request(&self, scope: &Scope) -> Result<Request> {
        match &self.action {
            Action::Write(texts) => self.writing(texts, scope),
            Action::Query(query) => {
                let (query, top_k) = (query.text(scope)?, self.top_k.as_ref().map_or(Ok(TOP_K), |k| k.count(scope))?);
                if query.trim().is_empty() {
                    return Err(unfit("`query` is empty: say what to look for"));
                }
                check_length(&query, "shorten the query")?;
                Ok(Request::Query { query, top_k: within("top_k", top_k, 1, MAX_TOP_K)? })
            }
            Action::Delete => Ok(Request::Delete {}),
        }
    }
}

impl Action {
    fn name(&self) -> &'static str {
        match self {
            Self::Write(_) => "write",
            Self::Query(_) => "query",
            Self::Delete => "delete",
        }
    }
}

/// An action with its templates filled in.
#[derive(Serialize)]
#[serde(untagged)]
enum Request {
    Write { write: Vec<Written>, split: Option<usize>, overlap: Option<usize> },
    Query { query: Arc<str>, top_k: usize },
    Delete {},
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Written {
    Text(Arc<str>),
    Document { source: Arc<str>, text: Arc<str> },
}

/// What a trace shows of a call.
#[derive(Serialize)]
struct Call {
    #[serde(flatten)]
    subject: Subject,
    #[serde(flatten)]
    request: Request,
}

impl Call {
    async fn make(&self, archive: &Archive) -> Result<Message> {
        match &self.request {
            Request::Write { write, split, overlap } => {
                let mut sources = BTreeMap::<_, Vec<_>>::new();
                for written in write {
                    match written {
                        Written::Text(text) => {
                            sources.entry(self.subject.source.clone()).or_default().push(text.clone())
                        }
                        Written::Document { source, text } => {
                            sources.entry(Some(source.clone())).or_default().push(text.clone())
                        }
                    }
                }
                // Writing nothing empties the source.
                sources.extend(write.is_empty().then(|| (self.subject.source.clone(), Vec::new())));
                let (cut, mut all, mut added) = (split.zip(*overlap), 0, 0);
                for (source, texts) in sources {
                    let passages = off_the_actors(move || passages(texts, cut)).await??;
                    all += passages.len();
                    added += archive.write(&Subject { source, ..self.subject.clone() }, passages).await?;
                }
                Ok(Message::new().with("passages", all).with("added", added))
            }
            Request::Query { query, top_k } => {
                let matches: List = archive.search(&self.subject, query, *top_k).await?.into_iter().collect();
                Ok(Message::new().with("matches", matches))
            }
            Request::Delete {} => Ok(Message::new().with("deleted", archive.delete(&self.subject).await?)),
        }
    }
}

/// The distinct passages that are not blank, each with its digest.
fn passages(mut texts: Vec<Arc<str>>, cut: Option<(usize, usize)>) -> Result<Vec<(Id, Arc<str>)>> {
    if let Some((size, overlap)) = cut {
        texts = texts.iter().flat_map(|text| markdown::split(text, size, overlap)).map(Into::into).collect();
    }
    texts.iter().try_for_each(|text| check_length(text, "cut it into passages, as with `split: 800`"))?;
    let mut seen = HashSet::new();
    let texts = texts.into_iter().filter(|text| !text.trim().is_empty());
    Ok(texts.map(|text| (Id::derive(&[text.as_bytes()]), text)).filter(|(digest, _)| seen.insert(*digest)).collect())
}

fn check_length(text: &str, advice: &str) -> Result<()> {
    if text.len() > MAX_TEXT_BYTES {
        let why =
            format_args!("a text of {} bytes is over the {MAX_TEXT_BYTES} that can be embedded: {advice}", text.len());
        return Err(Error::new(Code::LimitExceeded, why));
    }
    Ok(())
}

fn within(key: &str, count: usize, least: usize, most: usize) -> Result<usize> {
    if (least..=most).contains(&count) {
        return Ok(count);
    }
    Err(unfit(format_args!("`{key}` must be from {least} to {most}, and is {count}")))
}

fn unfit(why: impl Display) -> Error {
    Error::new(Code::InvalidInput, why)
}

async fn off_the_actors<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|cause| Error::new(Code::Panic, cause))
}

impl Flow for Memory {
    type Input = Message;
    type Output = Message;

    async fn run(&self, cx: &mut Context, message: Message) -> Result<Message> {
        let (archive, scope) = (cx.service::<Archive>()?, Scope::new(cx, message));
        let call = Call { subject: self.subject(cx, &scope)?, request: self.request(&scope)? };
        if let (Action::Write(_), Some(owner)) = (&self.action, &self.owner)
            && let Some(owner) = owner.typed::<Option<String>>(&scope, "owner")?
        {
            cx.mark_as_owned(&crate::User::new(&owner)?, call.subject.collection.clone().into())?;
        }
        cx.effect(Effect::new(self.action.name()).input(&call), async |_| call.make(&archive).await).await
    }

    fn outline(&self) -> Outline {
        let mut outline = Outline::stateless("memory");
        outline.description = format!("{} {}", self.action.name(), self.collection);
        outline
    }
}
