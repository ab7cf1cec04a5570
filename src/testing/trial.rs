//! Runs one case, turn by turn.

use std::{sync::Arc, time::Duration};

use tokio::{runtime::Handle, task::LocalSet, time::sleep};

use super::{
    file::{Action, Case, TestFile, Turn},
    script::{Script, Seen},
};
use crate::{
    Builder, Code, Condition, Error, Expr, Instance, Kernel, Message, Moment, Question, Result, RunFilter, RunInfo,
    Runtime, Scope, StateTree, Status, Timestamp, Value, data::excerpt, json, spec::Place,
};

/// On a paused clock, a sleep ends only once nothing else can advance.
const SETTLING: Duration = Duration::from_millis(1);
const SHOWN_BYTES: usize = 2000;

/// How a case has gone.
#[derive(Default)]
pub(crate) struct Verdict {
    pub name: String,
    /// Each begins with its place.
    pub failures: Vec<String>,
    /// Where a live model's reply differs from the recorded one.
    pub notes: Vec<String>,
    pub took: Duration,
}

/// Blocks its thread. With `live`, real models are called there. Fails if the flow cannot be loaded.
pub(crate) fn try_case(builder: Builder, file: &TestFile, case: &Case, live: Option<Handle>) -> Result<Verdict> {
    let (began, is_live, script) = (std::time::Instant::now(), live.is_some(), Arc::new(Script::new(case, live)));
    let clock = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    LocalSet::new().block_on(&clock.map_err(Error::failed)?, async {
        let listener = script.clone();
        let builder = builder.scripted(script.clone()).observer(move |event| listener.hear(event));
        let runtime = builder.current_thread().start().await?;
        // Delayed messages are delivered, and schedules are not followed.
        Kernel::recover(&runtime).await?;
        let instance = runtime.instance(&runtime.load(&file.flow)?, &case.id);
        let instance = case.user.clone().map_or(instance.clone(), |user| instance.as_user(user));
        let address = instance.address()?.to_string();
        script.address.get_or_init(|| address);

        let mut trial = Trial { file, runtime, instance, is_live, verdict: Verdict::default() };
        for turn in &case.turns {
            script.begin(turn);
            let acted = trial.act(&turn.action).await;
            sleep(SETTLING).await;
            trial.judge(turn, acted.err(), script.end()).await?;
            if !trial.verdict.failures.is_empty() {
                break;
            }
        }
        Ok(Verdict { name: case.name.clone(), took: began.elapsed(), ..trial.verdict })
    })
}

struct Trial<'a> {
    file: &'a TestFile,
    runtime: Runtime,
    instance: Instance,
    is_live: bool,
    verdict: Verdict,
}

impl Trial<'_> {
    /// Lasts until the run has ended, or waits for a person or a signal.
    async fn act(&self, action: &Action) -> Result<()> {
        match action {
            Action::Send(message) => drop(self.instance.send(message).await?),
            Action::Answer { words, fields } => {
                let open = self.questions().await?;
                let none = || {
                    Error::new(
                        Code::NotFound,
                        format_args!(
                            "no such question is open; these are: {}",
                            json!(Vec::from_iter(open.iter().map(|it| &it.question)))
                        ),
                    )
                };
                let question = open.iter().find(|open| open.question.contains(words)).ok_or_else(none)?;
                self.runtime.answer(&question.id, fields).await?.wait().await?;
            }
            Action::Signal { name, fields } => {
                self.instance.signal(name, fields).await?;
                sleep(SETTLING).await;
                if let Some(run) = self.latest_run().await? {
                    self.runtime.run(run.id).await?.wait().await?;
                }
            }
            Action::Wait(time) => sleep(*time).await,
        }
        Ok(())
    }

    async fn latest_run(&self) -> Result<Option<RunInfo>> {
        let mut filter = RunFilter::default();
        (filter.instance, filter.newest_first, filter.limit) = (Some(self.instance.address()?.clone()), true, 1);
        Ok(self.runtime.runs(&filter).await?.pop())
    }

    /// Of all instances, oldest run first.
    async fn questions(&self) -> Result<Vec<Question>> {
        let mut filter = RunFilter::default();
        (filter.with_questions, filter.limit) = (true, usize::MAX);
        let own = |run: RunInfo| run.questions.into_iter().filter(move |open| Question::run_of(&open.id) == Ok(run.id));
        Ok(self.runtime.runs(&filter).await?.into_iter().flat_map(own).collect())
    }

    async fn judge(&mut self, turn: &Turn, refusal: Option<Error>, seen: Seen) -> Result<()> {
        let (run, state) = (self.latest_run().await?, self.instance.state().await?.unwrap_or_default());
        let (status, output, error) = match (refusal, run) {
            (Some(refusal), _) => (json!("refused"), None, Some(refusal)),
            (None, Some(run)) => (json!(run.status), run.output, run.error.filter(|_| run.status == Status::Failed)),
            (None, None) => Default::default(),
        };
        let fields = Message::of(&json!({
            "status": status,
            "output": output,
            "error": error,
            "questions": self.questions().await?,
            "state": nested(state),
            "prompts": Vec::from_iter(seen.requests.iter().map(|request| request.prompt())),
            "requests": seen.requests,
            "tool_calls": seen.tool_calls,
            "replaced": seen.replaced,
        }))?;
        let scope =
            Scope::outside(self.instance.address()?.clone(), Moment::new([0; 16].into(), Timestamp::now()), fields);

        let at = |Place { line, column, .. }: Place, what: &str| format!("{}:{line}:{column}: {what}", self.file.name);
        let Verdict { failures, notes, .. } = &mut self.verdict;
        failures.extend(seen.faults.iter().map(|fault| at(turn.place, fault)));
        let foresees_errors =
            turn.expect.iter().flat_map(|(_, it)| it.0.names()).any(|name| name == "status" || name == "error");
        if let Some(error) =
            error.filter(|error| !foresees_errors && seen.faults.iter().all(|it| !error.message().contains(it)))
        {
            failures.push(at(turn.place, &format!("the turn failed: {error}")));
        }
        if let Some((place, wanted)) = turn.output.as_ref().filter(|(_, wanted)| Some(wanted) != output.as_ref()) {
            let difference =
                at(*place, &format!("expected the output {}\n  got {}", shown(wanted), shown(&json!(output))));
            if self.is_live { notes.push(difference) } else { failures.push(difference) }
        }
        failures.extend(
            turn.expect.iter().filter_map(|(place, expected)| Some(at(*place, &disappointment(expected, &scope)?))),
        );
        Ok(())
    }
}

/// The expression with the values that it reads, unless it holds.
fn disappointment(expected: &Condition, scope: &Scope) -> Option<String> {
    let trouble = match expected.holds(scope) {
        Ok(true) => return None,
        Ok(false) => String::new(),
        Err(error) => format!("\n  {}", error.message()),
    };
    // Where a path leads nowhere, the nearest value on the way tells why.
    let nearest = |path: &str| {
        let mut outward = std::iter::successors(Some(path), |path| Some(path.rsplit_once('.')?.0));
        outward.find_map(|path| {
            Some(format!("\n  got {path} = {}", shown(&Expr::expression(path).ok()?.value(scope).ok()?)))
        })
    };
    let mut got = Vec::from_iter(expected.0.paths().iter().filter_map(|path| nearest(path)));
    got.dedup();
    Some(format!("expected {}{trouble}{}", expected.to_string().trim_matches(['{', '}', ' ']), got.concat()))
}

fn shown(value: &impl ToString) -> String {
    excerpt(&value.to_string(), SHOWN_BYTES)
}

/// A flow's fields, and beside them each child's under its name.
fn nested(StateTree { mut fields, children, .. }: StateTree) -> Message {
    for (name, child) in children {
        if fields.get(&name).is_none() {
            fields.insert(name, Value::from(nested(child)));
        }
    }
    fields
}
