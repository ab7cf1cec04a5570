//! A runtime at the terminal: it shows who says what, asks a run's questions, and cancels on Ctrl-C.

use std::{
    collections::HashSet,
    io::{self, IsTerminal},
    sync::Arc,
    time::Duration,
};

use flowact_actors::VirtualClock;
use parking_lot::Mutex;
use serde_json::Value as Json;
use tokio::{
    io::{AsyncBufReadExt, BufReader, Lines, Stdin},
    signal::ctrl_c,
};

use super::{
    Exit,
    asides::{Asides, announce_background_question},
    settings::{flag, quoted},
    style::{BOLD, DIM, NOTICE, complain, counted, elapsed, note, out, out_json, plain, show, spending},
    transcript::Transcript,
    world::World,
};
use crate::{
    Address, Code, Error, FieldType, Message, Question, Result, Run, RunInfo, Runtime, Status, Value, data, eval::typed,
};

const GRACE_AFTER_REFUSAL: Duration = Duration::from_secs(60);

pub(super) struct Session {
    pub runtime: Runtime,
    pub clock: Option<VirtualClock>,
    transcript: Arc<Mutex<Transcript>>,
    asides: Arc<Mutex<Asides>>,
    /// The flags that a later command needs to reach the same runs; `None` if none can.
    flags: Option<String>,
    lines: Lines<BufReader<Stdin>>,
    json: bool,
    /// Whether questions are asked here, and not left open.
    pub asks: bool,
    /// In a chat Ctrl-C stops a run in place of cancelling it, and the runs that it caused go on behind the prompt.
    pub is_chat: bool,
    /// Who answers the questions.
    pub person: Option<String>,
    /// Whether Ctrl-C ended the last wait.
    pub interrupted: bool,
    /// Whether reading stopped before the input's end.
    pub has_lost_input: bool,
}

impl Session {
    /// With `json` no transcript is shown, and with `quiet` nothing of other runs either.
    pub async fn open(world: &World, json: bool, quiet: bool) -> Result<Self> {
        let (transcript, asides) = (Arc::<Mutex<Transcript>>::default(), Arc::<Mutex<Asides>>::default());
        let mut builder = world.builder()?;
        builder.check_model()?;
        if !quiet {
            let (transcript, asides, flags) = (transcript.clone(), asides.clone(), world.flags()?);
            builder = builder.observer(move |event| {
                asides.lock().hear(event);
                if !json {
                    // The lock is held while printing, so that pieces from two threads keep their order.
                    let mut transcript = transcript.lock();
                    show(transcript.hear(event));
                    announce_background_question(event, flags.as_deref());
                }
            });
        }
        let (runtime, lines) = (builder.start().await?, BufReader::new(tokio::io::stdin()).lines());
        Ok(Self {
            clock: world.start_clock(&runtime).await?,
            runtime,
            transcript,
            asides,
            flags: world.flags()?,
            lines,
            json,
            asks: io::stdin().is_terminal() && io::stderr().is_terminal(),
            is_chat: false,
            person: None,
            interrupted: false,
            has_lost_input: false,
        })
    }

    /// Loads a flow, and gives its name. A later command must be told of one that was given by its path.
    pub fn load(&mut self, flow: &str) -> Result<String> {
        let name = self.runtime.load(flow)?;
        if let Some(flags) = self.flags.as_mut().filter(|flags| name != flow && !flags.contains(" --load ")) {
            *flags += &flag("load", flow);
        }
        Ok(name)
    }

    /// Names the instance whose children speak under their own short names.
    pub fn address(&self, home: &impl ToString) {
        self.transcript.lock().home = home.to_string();
    }

    /// Stays until nothing can advance, asking what questions it may. Ctrl-C cancels the run.
    pub async fn follow(&mut self, run: &Run) -> Result<RunInfo> {
        self.interrupted = false;
        let mut shown = HashSet::new();
        loop {
            let rested = async {
                if let Some(clock) = &self.clock {
                    clock.run().await?;
                    return run.info().await;
                }
                run.wait().await?;
                if !self.is_chat || run.info().await?.is_blocked() {
                    self.runtime.quiet().await;
                }
                // A run that waited for a moment may have been moved on by one that it had caused.
                run.wait().await
            };
            // A question is open to answer also while another branch works or sleeps.
            let has_news = |info: &RunInfo| {
                info.status == Status::Running && info.questions.iter().any(|open| !shown.contains(&open.id))
            };
            let info = tokio::select! {
                info = rested => info?,
                info = poll(run, has_news) => info?,
                _ = ctrl_c() => return self.interrupt(run).await,
            };
            let is_running = info.status == Status::Running;
            match info.questions.iter().find(|open| !(is_running && shown.contains(&open.id))) {
                Some(question) if self.asks && self.ask(question, run).await? => continue,
                _ if self.interrupted => return self.interrupt(run).await,
                Some(_) if is_running => {
                    for open in info.questions.iter().filter(|open| !shown.contains(&open.id)) {
                        note(format_args!(
                            "{NOTICE}?{NOTICE:#} {} (open while the run goes on)",
                            plain(&open.question)
                        ));
                    }
                    shown = info.questions.into_iter().map(|open| open.id).collect();
                }
                _ => {
                    self.asides.lock().tell(&info, !self.is_chat);
                    return Ok(info);
                }
            }
        }
    }

    /// Returns once nothing can advance.
    pub async fn come_to_rest(&self) -> Result<()> {
        match &self.clock {
            Some(clock) => clock.run().await?,
            None => self.runtime.quiet().await,
        }
        Ok(())
    }

    pub async fn let_others_finish(&self) {
        tokio::select! {
            rested = self.come_to_rest() => rested.unwrap_or_else(|error| complain(&error)),
            _ = ctrl_c() => {}
        }
    }

    /// Does work that starts many runs, while a virtual clock keeps them from sleeping. `None` on Ctrl-C.
    pub async fn attend<T>(&self, world: &World, work: impl Future<Output = Result<T>>) -> Result<Option<T>> {
        if world.span.is_some() {
            return Err(Error::new(Code::InvalidInput, "this command stays for each run's end: leave out --for"));
        }
        let keep_time = async {
            let Some(clock) = &self.clock else { return std::future::pending().await };
            loop {
                clock.run().await?;
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
        };
        tokio::select! {
            done = work => done.map(Some),
            failed = keep_time => failed,
            _ = ctrl_c() => Ok(None),
        }
    }

    pub async fn answer(&self, question: &str, answer: Message) -> Result<Run> {
        match &self.person {
            Some(person) => self.runtime.answer_as(person, question, answer).await,
            None => self.runtime.answer(question, answer).await,
        }
    }

    async fn interrupt(&mut self, run: &Run) -> Result<RunInfo> {
        self.interrupted = true;
        tokio::select! {
            info = async { if self.is_chat { run.stop().await } else { run.cancel().await } } => info,
            _ = ctrl_c() => Err(Error::new(Code::Cancelled, "stopped without waiting for the cancel")),
        }
    }

    /// Returns whether the question is settled, by an answer or because its run moved on.
    async fn ask(&mut self, question: &Question, run: &Run) -> Result<bool> {
        note(format_args!("{NOTICE}?{NOTICE:#} {BOLD}{}{BOLD:#}", plain(&question.question)));
        let schema = Json::from(&question.schema);
        loop {
            let answer = tokio::select! {
                answer = self.fill_in(&schema) => answer,
                closed = poll(run, |info| !info.questions.contains(question)) => {
                    break closed.map(|_| note("\nThe question is no longer open."))?;
                }
            };
            let Some(answer) = answer else { return Ok(false) };
            match self.answer(&question.id, answer).await {
                Err(misfit) if misfit.code() == Code::InvalidInput => complain(&misfit),
                Err(late) if late.code() == Code::Conflict => break complain(&late),
                answered => break answered.map(drop)?,
            }
        }
        note("");
        Ok(true)
    }

    /// Asks for each field of the schema until it fits. `None` at the end of input, or on Ctrl-C.
    async fn fill_in(&mut self, schema: &Json) -> Option<Message> {
        let (fields, mut message) =
            (Vec::from_iter(schema["properties"].as_object().into_iter().flatten()), Message::new());
        if fields.is_empty() {
            self.read_line("(press Enter) ").await?;
        }
        for &(name, field) in &fields {
            let is_lone_text = fields.len() == 1 && name == "text";
            let prompt = if is_lone_text { "> ".to_owned() } else { format!("{}{}> ", plain(name), hint(field)) };
            loop {
                let line = self.read_line(&prompt).await?;
                if line.is_empty() && field.get("default").is_some() {
                    break;
                }
                let value = typed(&line, Some(field));
                match FieldType::new(field.clone()).ok().and_then(|field| field.misfit(&value)) {
                    Some(why) => note(plain(&format!("That {why}."))),
                    None => break drop(message.insert(name.as_str(), value)),
                }
            }
        }
        Some(message)
    }

    /// `None` at the end of input, or on Ctrl-C.
    pub async fn read_line(&mut self, prompt: &str) -> Option<String> {
        let at_terminal = io::stdin().is_terminal();
        if at_terminal {
            show(format_args!("{BOLD}{prompt}{BOLD:#}"));
        }
        let line = tokio::select! {
            line = self.lines.next_line() => line.unwrap_or_else(|cause| {
                complain(&Error::failed(format_args!("cannot read standard input: {cause}")));
                self.has_lost_input = true;
                None
            }),
            _ = ctrl_c() => {
                self.interrupted = true;
                None
            }
        };
        if line.is_none() && at_terminal {
            note("");
        }
        line
    }

    /// Prints how a run stands, and what can be done about it.
    pub fn report(&self, run: &RunInfo) -> Result<Exit> {
        if self.json {
            out_json(run)?;
        } else {
            self.print_outcome(run)?;
            note(format_args!("{DIM}{}{DIM:#}", summary(run)));
        }
        Ok(if self.interrupted { Exit::Interrupted } else { Exit::of(run) })
    }

    /// Leaves out the models that do not speak to the user.
    pub fn show_only_what_is_spoken(&self) {
        self.transcript.lock().is_for_user = true;
    }

    pub fn print_outcome(&self, run: &RunInfo) -> Result<()> {
        match (&run.output, &run.error) {
            (Some(output), _) => {
                let (mut unseen, said) = (output.clone(), std::mem::take(&mut self.transcript.lock().last_said));
                // On a terminal, a text that has just streamed past is not printed again.
                let has_streamed = output["text"].as_str().is_some_and(|text| text.trim() == said.trim());
                if has_streamed && io::stdout().is_terminal() && io::stderr().is_terminal() {
                    unseen.remove("text");
                }
                if !unseen.is_empty() {
                    out(plain(&as_text(&unseen)))?;
                }
            }
            (_, Some(error)) => {
                complain(error);
                if let Some(flags) = self.flags.as_ref().filter(|_| is_worth_resuming(error)) {
                    note(format_args!("To go on from there: flowact resume {}{flags}", run.id));
                }
            }
            _ => {
                for Question { id, question, schema, .. } in &run.questions {
                    let schema = Json::from(schema);
                    let fields =
                        schema["properties"].as_object().into_iter().flatten().map(|(name, _)| format!(" {name}=…"));
                    out(format_args!("{NOTICE}?{NOTICE:#} {}", plain(question)))?;
                    match &self.flags {
                        Some(flags) => {
                            out(format_args!("  flowact answer {id}{}{flags}", plain(&fields.collect::<String>())))?
                        }
                        None => note("With `--store memory`, a question can be answered only at a terminal."),
                    }
                }
                for name in &run.signals {
                    out(format_args!("{NOTICE}Waiting{NOTICE:#} for the signal `{}`", plain(name)))?;
                    if let Some(flags) = &self.flags {
                        let words = [run.address.as_str(), name].map(quoted).join(" ");
                        out(format_args!("  flowact signal {}{flags}", plain(&words)))?;
                    }
                }
            }
        }
        Ok(())
    }

    /// A command does not stay for what an instance has left for later.
    pub async fn mention_delayed(&self, address: &Address) {
        if self.runtime.at(address.clone()).delayed(None, 1).await.is_ok_and(|pending| !pending.is_empty()) {
            let fate = match (&self.flags, &self.clock) {
                (None, _) => "are lost with `--store memory`",
                (_, Some(_)) => "`flowact resume --clock virtual` delivers",
                _ => "`flowact serve` delivers",
            };
            note(format_args!("{DIM}{address} has delayed messages, which {fate}.{DIM:#}"));
        }
    }

    /// Like [`close`](Self::close), for a request that was refused. It may have loaded an instance whose run was due to go
    /// on, and an effect of that must not be cut off.
    pub async fn refuse(self, refusal: Error) -> Result<Exit> {
        tokio::select! {
            _ = self.runtime.shutdown(GRACE_AFTER_REFUSAL) => Err(refusal),
            _ = ctrl_c() => self.close(Err(refusal)).await,
        }
    }

    /// Closes the store, and then gives the command's outcome.
    pub async fn close(self, outcome: Result<Exit>) -> Result<Exit> {
        let closed = self.runtime.shutdown(Duration::ZERO).await;
        outcome.and_then(|exit| closed.map(|()| exit))
    }
}

/// The run object, once `wanted` holds of it. For changes that are no rest of the run, and that only a person awaits.
async fn poll(run: &Run, wanted: impl Fn(&RunInfo) -> bool) -> Result<RunInfo> {
    loop {
        tokio::time::sleep(Duration::from_millis(250)).await;
        let info = run.info().await?;
        if wanted(&info) {
            return Ok(info);
        }
    }
}

/// Whether the step that failed might go another way if it is taken again.
fn is_worth_resuming(error: &Error) -> bool {
    use Code::{InvalidInput, InvalidState, LimitExceeded, OutcomeUnknown, Template};
    !matches!(error.code(), InvalidInput | InvalidState | LimitExceeded | OutcomeUnknown | Template)
}

fn hint(field: &Json) -> String {
    let choices = field["enum"]
        .as_array()
        .map(|choices| choices.iter().map(|choice| Value::from(choice.clone())).map(|choice| data::as_text(&choice)));
    let kind = match (choices, field["type"].as_str()) {
        (Some(choices), _) => format!(" ({})", choices.collect::<Vec<_>>().join("/")),
        (_, Some("boolean")) => " (yes/no)".to_owned(),
        (_, Some("string") | None) => String::new(),
        (_, Some(other)) => format!(" ({other})"),
    };
    plain(&field.get("default").map_or(kind.clone(), |default| format!("{kind} [{default}]"))).into_owned()
}

/// A reply for people: a lone `text` as it is, and otherwise a line for each field.
pub(super) fn as_text(reply: &Message) -> String {
    if let (1, Some(text)) = (reply.len(), reply["text"].as_str()) {
        return text.to_owned();
    }
    let field = |(name, value): (&Arc<str>, &Value)| match value {
        Value::Array(items) if value.bytes() > 80 => items.iter().fold(format!("{name}:"), |list, item| {
            format!("{list}\n  - {}", data::as_text(item).replace('\n', "\n    "))
        }),
        _ => format!("{name}: {}", data::as_text(value).trim_end().replace('\n', "\n  ")),
    };
    reply.iter().map(field).collect::<Vec<_>>().join("\n")
}

fn summary(run: &RunInfo) -> String {
    let mut parts = vec![match (run.status, run.ended_at) {
        (Status::Queued, _) => "queued behind a run that waits".to_owned(),
        (status, Some(ended_at)) => format!("{status} after {}", elapsed(ended_at.since(run.accepted_at))),
        (status, None) => status.to_string(),
    }];
    if run.usage.model_calls > 0 {
        parts.extend([counted(run.usage.model_calls, "model call"), spending(&run.usage)]);
    }
    parts.extend((run.pending > 0).then(|| format!("{} still pending", counted(run.pending, "run"))));
    parts.push(format!("run {} of {}", run.id, run.address));
    parts.join(" · ")
}
