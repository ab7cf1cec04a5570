//! The view of one run, kept up to date for one caller.

use futures_util::{Stream, stream};

use crate::{
    Event, EventKind, Events, Id, Result, Run, Runtime, Status,
    server::access::Caller,
    view::{Update, View},
};

pub(in crate::server) struct Follower {
    runtime: Runtime,
    caller: Caller,
    events: Events,
    pub view: View,
    /// Words that were said before the follower came. Each waits for the start of its effect.
    earlier_words: Vec<Event>,
    known: Known,
}

/// What the client has seen already, and is not told again.
enum Known {
    Nothing,
    /// All up to the wait that followed this question.
    UpToQuestion(String),
    UpToWait,
}

impl Follower {
    pub fn new(runtime: Runtime, caller: Caller, events: Events) -> Self {
        let view = View::new(events.run().id(), caller.viewer());
        Self { runtime, caller, events, view, earlier_words: Vec::new(), known: Known::Nothing }
    }

    /// For a run that may be in the middle of a reply.
    pub async fn catching_up(self) -> Result<Self> {
        Ok(Self { earlier_words: self.run().words().await?, ..self })
    }

    /// For a client that has followed the run until it waited for this question.
    pub fn after_question(self, question: &str) -> Self {
        let is_own = crate::Question::run_of(question) == Ok(self.id());
        Self { known: if is_own { Known::UpToQuestion(question.into()) } else { Known::UpToWait }, ..self }
    }

    pub fn run(&self) -> &Run {
        self.events.run()
    }

    pub fn id(&self) -> Id {
        self.run().id()
    }

    pub async fn next(&mut self) -> Option<Result<Update>> {
        loop {
            if let Some(update) = self.view.updates.pop_front() {
                return Some(Ok(update));
            }
            let event = self.events.next().await?;
            // Boxed, since thousands of streams wait here at once.
            if let Err(error) = Box::pin(async { self.hear(event?).await }).await {
                return Some(Err(error));
            }
        }
    }

    /// What `encode` makes of each update. It may look at the view's parts.
    pub fn encoded<T: Send, I: IntoIterator<Item = T, IntoIter: Send>>(
        self,
        encode: impl FnMut(&View, Result<Update>) -> I + Send,
    ) -> impl Stream<Item = T> + Send {
        let pieces = stream::unfold((Box::new(self), encode), |(mut follower, mut encode)| async move {
            let update = follower.next().await?;
            Some((stream::iter(encode(&follower.view, update)), (follower, encode)))
        });
        futures_util::StreamExt::flatten(pieces)
    }

    async fn hear(&mut self, mut event: Event) -> Result<()> {
        if let EventKind::Run { info, .. } = &mut event.kind {
            if info.status == Status::Cancelled && info.said.is_some() {
                self.catch_up().await?;
            }
            **info = self.caller.shown(&self.runtime, (**info).clone()).await?;
            self.known = Known::Nothing;
        }
        self.view.hear(&event);
        if matches!(event.kind, EventKind::Started { .. }) {
            self.earlier_words
                .extract_if(.., |words| words.call == event.call)
                .for_each(|words| self.view.hear(&words));
        }
        if self.view.take_gap() {
            self.catch_up().await?;
        }
        if !matches!(self.known, Known::Nothing) {
            self.view.updates.clear();
        }
        match (&self.known, &event.kind) {
            (Known::UpToQuestion(id), EventKind::Asked { question, .. }) if *question.id == **id => {
                self.known = Known::UpToWait
            }
            (Known::UpToWait, EventKind::Waited) => self.known = Known::Nothing,
            _ => {}
        }
        Ok(())
    }

    async fn catch_up(&mut self) -> Result<()> {
        self.run().words().await?.iter().for_each(|words| self.view.hear(words));
        Ok(())
    }
}
