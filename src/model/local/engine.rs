//! The thread that writes replies: all those in progress advance by a token in one pass through the network.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, mpsc};

use serde::Deserialize;
use serde_json::Value;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::failed;
use super::files::Files;
use super::net::{Decoder, DecoderConfig, Feed};
use super::outline::Outline;
use super::prefixes::{Prefixes, Text};
use super::prompt::{Prompt, Prompter};
use super::reply::Reply;
use super::sampling::{Params, Sampler, Sampling, one_or_many, restrict};
use crate::model::{Completion, Finish, Listener, ModelError, Request, Tokens};

/// The most requests in progress. The others wait in order.
pub(super) const SEATS: usize = 8;
/// The most tokens that the requests in progress may come to together, which bounds their memory.
const ROOM: usize = 32_768;
/// The most tokens of prompts that one pass reads. No reply stalls, and no cancel waits, for longer than a pass.
const PROMPT_TOKENS_A_PASS: usize = 96;
const USUAL_MAX_TOKENS: usize = 4096;

/// The thread ends, and frees the weights, when this is dropped.
pub(super) struct Engine {
    jobs: mpsc::Sender<Job>,
    seats: Arc<Semaphore>,
}

struct Job {
    request: Request,
    params: Params,
    caller: Caller,
}

struct Caller {
    events: UnboundedSender<Event>,
    _seat: OwnedSemaphorePermit,
}

enum Event {
    Text(String),
    End(Box<Result<Completion, ModelError>>),
}

impl Caller {
    /// A caller that has left is noticed before the next pass.
    fn tell(&self, event: Event) {
        let _ = self.events.send(event);
    }
}

impl Engine {
    pub fn start(files: &Files) -> Result<Self, ModelError> {
        let writer = Writer::load(files)?;
        let (jobs, inbox) = mpsc::channel();
        // A panic in a library fails the requests in progress, by dropping them, and spares later ones.
        let serve = move || while catch_unwind(AssertUnwindSafe(|| writer.serve(&inbox))).is_err() {};
        std::thread::Builder::new().name("flowact-model".into()).spawn(serve).map_err(failed)?;
        Ok(Self { jobs, seats: Arc::new(Semaphore::new(SEATS)) })
    }

    pub async fn complete(
        &self,
        request: &Request,
        params: Params,
        listener: &dyn Listener,
    ) -> Result<Completion, ModelError> {
        let seat = self.seats.clone().acquire_owned().await.map_err(failed)?;
        let (events, mut heard) = unbounded_channel();
        let job = Job { request: request.clone(), params, caller: Caller { events, _seat: seat } };
        self.jobs.send(job).map_err(failed)?;
        loop {
            match heard.recv().await.ok_or_else(|| failed("it panicked"))? {
                Event::Text(text) if text.is_empty() => {}
                Event::Text(text) => listener.token(&text),
                Event::End(result) => return *result,
            }
        }
    }
}

struct Writer {
    decoder: Decoder,
    prompter: Prompter,
    advised: Sampling,
    end_tokens: Vec<u32>,
    context: usize,
}

#[derive(Default, Deserialize)]
struct Generation {
    #[serde(default)]
    eos_token_id: Value,
    #[serde(flatten)]
    sampling: Sampling,
}

/// One request in progress.
struct Sequence {
    caller: Caller,
    /// The prompt, then what is written.
    text: Text,
    prompt_length: usize,
    most_tokens: usize,
    /// How many of the prompt's tokens the network had read before. `None` until the sequence has begun.
    recalled: Option<usize>,
    sampler: Sampler,
    spelling: Spelling,
    outline: Option<Outline>,
    reply: Reply,
}

/// What the tokenizer keeps between tokens so as to give whole characters.
#[derive(Default)]
struct Spelling {
    tokens: Vec<u32>,
    prefix: String,
    prefix_index: usize,
}

impl Writer {
    /// The weights come last, so that a model that cannot run costs no long download.
    fn load(files: &Files) -> Result<Self, ModelError> {
        let config = DecoderConfig::read(files)?;
        let generation: Generation = files.settings("generation_config.json")?;
        let prompter = Prompter::load(files, config.vocab_size)?;
        let listed = [&config.eos_token_id, &generation.eos_token_id].into_iter().flat_map(one_or_many);
        Ok(Self {
            end_tokens: listed.filter_map(|id| u32::deserialize(id).ok()).chain(prompter.end_token).collect(),
            advised: generation.sampling,
            context: config.context().min(ROOM),
            decoder: Decoder::load(&config, files)?,
            prompter,
        })
    }

    fn serve(&self, inbox: &mpsc::Receiver<Job>) {
        let (mut sequences, mut prefixes) = (VecDeque::new(), Prefixes::default());
        loop {
            if sequences.is_empty() {
                let Ok(job) = inbox.recv() else { return };
                sequences.extend(self.begin(job));
            }
            sequences.extend(inbox.try_iter().take(SEATS).filter_map(|job| self.begin(job)));
            sequences.retain(|sequence| !sequence.caller.events.is_closed());

            // The oldest have the room, so one that has begun keeps it.
            let mut taken = 0;
            let fitting = sequences.iter().take_while(|sequence| {
                taken += sequence.most_tokens;
                taken <= ROOM
            });
            let mut active: Vec<_> = sequences.drain(..fitting.count()).collect();
            recall(&prefixes, &mut active);
            // From inside the pool, each of a pass's many small tasks starts without waking a thread.
            rayon::scope(|_| self.pass(&mut active, &mut prefixes));
            active.into_iter().rev().for_each(|sequence| sequences.push_front(sequence));
        }
    }

    fn begin(&self, Job { request, params, caller }: Job) -> Option<Sequence> {
        let prompt = self.prompter.prompt(&request, params.enable_thinking, self.context);
        let Prompt { tokens, opening, outline } =
            prompt.map_err(|error| caller.tell(Event::End(Err(error).into()))).ok()?;
        let structured = request.schema.is_some() || !request.tools.is_empty();
        Some(Sequence {
            caller,
            prompt_length: tokens.len(),
            most_tokens: tokens.len().saturating_add(params.max_tokens.unwrap_or(USUAL_MAX_TOKENS)).min(self.context),
            text: Text { tenant: request.tenant, tokens, memory: self.decoder.memory() },
            recalled: None,
            sampler: Sampler::new(&params, self.advised, structured),
            spelling: Spelling::default(),
            outline,
            reply: Reply::new(&opening, params.stop, request.tools.into_iter().map(|tool| tool.name).collect()),
        })
    }

    /// Takes every sequence that has begun a step further, and removes those that end.
    fn pass(&self, sequences: &mut Vec<Sequence>, prefixes: &mut Prefixes) {
        let begun = Vec::from_iter(sequences.iter_mut().filter(|sequence| sequence.recalled.is_some()));
        let reading = begun.iter().filter(|sequence| sequence.text.memory.length() < sequence.prompt_length).count();
        let share = PROMPT_TOKENS_A_PASS / reading.max(1);
        let mut feeds = Vec::new();
        for Sequence { text: Text { tokens, memory, .. }, .. } in begun {
            feeds.push(Feed { tokens: &tokens[memory.length()..tokens.len().min(memory.length() + share)], memory });
        }
        if feeds.is_empty() {
            return;
        }
        let mut scores = self.decoder.step(&mut feeds).map(Vec::into_iter);
        let mut ends = |sequence: &mut Sequence| {
            let scores = scores.as_mut().map(|scores| scores.next().unwrap_or_default()).map_err(failed);
            let end = scores.and_then(|scores| self.write(sequence, scores)).transpose();
            end.map(|end| sequence.end(end)).is_some()
        };
        for ended in sequences.extract_if(.., |sequence| sequence.recalled.is_some() && ends(sequence)) {
            prefixes.keep(ended.text);
        }
    }

    /// Adds a token to the reply once the prompt is read, and says whether that ends it.
    fn write(&self, sequence: &mut Sequence, mut scores: Vec<f32>) -> Result<Option<Finish>, ModelError> {
        if sequence.text.memory.length() < sequence.text.tokens.len() {
            return Ok(None);
        }
        let written = &sequence.text.tokens[sequence.prompt_length..];
        if let Some(admits) = sequence.outline.as_ref().and_then(|outline| outline.filter(sequence.reply.written())) {
            restrict(&mut scores, self.prompter.pieces().iter().map(|piece| admits(piece)));
        } else if written.is_empty() {
            // A small model sometimes ends its turn before it has said anything.
            restrict(&mut scores, (0..).map(|token| !self.end_tokens.contains(&token)));
        }
        let token = sequence.sampler.choose(scores, written).ok_or_else(|| failed("its weights give no numbers"))?;
        sequence.text.tokens.push(token);
        if self.end_tokens.contains(&token) {
            return Ok(Some(Finish::Stop));
        }
        let Spelling { tokens, prefix, prefix_index } = &mut sequence.spelling;
        let tokenizer = &self.prompter.tokenizer;
        let piece = tokenizers::step_decode_stream(tokenizer, vec![token], true, tokens, prefix, prefix_index);
        let piece = piece.map_err(failed)?.unwrap_or_default();
        let steered = sequence.outline.as_mut().and_then(|outline| outline.steer(sequence.reply.written(), &piece));
        if let Some((piece, false)) = &steered {
            sequence.text.tokens.pop();
            sequence.text.tokens.extend(self.prompter.plain(piece)?);
            sequence.text.tokens.truncate(sequence.most_tokens);
        }
        let (piece, closed) = steered.unwrap_or((piece, false));
        if sequence.reply.push(&piece) || closed {
            return Ok(Some(Finish::Stop));
        }
        sequence.caller.tell(Event::Text(sequence.reply.fresh()));
        Ok((sequence.text.tokens.len() >= sequence.most_tokens).then_some(Finish::Length))
    }
}

/// Begins the new sequences, each from as much of its prompt as has been read before.
fn recall(prefixes: &Prefixes, sequences: &mut [Sequence]) {
    for place in 0..sequences.len() {
        let begun = sequences.iter().filter(|other| other.recalled.is_some()).map(|other| &other.text);
        if sequences[place].recalled.is_none()
            && let Some(memory) = prefixes.recall(&sequences[place].text, begun)
        {
            sequences[place].recalled = Some(memory.length());
            sequences[place].text.memory = memory;
        }
    }
}

impl Sequence {
    fn end(&self, finish: Result<Finish, ModelError>) {
        let completion = finish.map(|finish| {
            let (rest, completion) = self.reply.finish(finish);
            self.caller.tell(Event::Text(rest));
            let written = self.text.tokens.len() - self.prompt_length;
            let cached = self.recalled.unwrap_or_default() as u64;
            let tokens = Tokens { cached, ..Tokens::new(self.prompt_length as u64, written as u64) };
            Completion { tokens: Some(tokens), ..completion }
        });
        self.caller.tell(Event::End(completion.into()));
    }
}
