//! A problem: what a flow may see of it, and how a solution is judged.

use std::{borrow::Cow, sync::Arc, time::Duration};

use super::{Rules, docstring};
use crate::{
    Code, Error, Message, Result, Runtime, Value,
    data::answer,
    sandbox::{Program, Sandbox, Test, TestOptions, Verdict},
};

pub(crate) struct Problem {
    pub id: String,
    pub(super) statement: String,
    pub(super) task: Task,
    pub(super) time_limit: Option<Duration>,
    pub(super) memory_limit: Option<u64>,
    /// Whether the data set says that other outputs than the expected ones may be right.
    pub several_outputs: bool,
}

pub(super) enum Task {
    /// A program from standard input to standard output. The first `public` tests may be shown.
    Program { tests: Arc<[Test]>, public: usize },
    /// A Python function, whose signature is in the statement.
    Function { name: String, test: Test },
    Question {
        answer: String,
        /// Where the answer is a letter, the text of its option, which is right too.
        option: Option<String>,
    },
    /// Any row, for a scorer to rate the reply to.
    Open(Message),
}

/// An id is text or a whole number, and `7` is the same id as `"7"`.
pub(crate) fn id_text(id: &Value) -> Option<String> {
    id.as_str().map(Into::into).or_else(|| id.as_i64().map(|number| number.to_string()))
}

impl Problem {
    /// All that a flow may know. Hidden tests and answers reach only the [`Judge`].
    pub fn message(&self, language: &str) -> Result<Message> {
        let (problem, tests) = match &self.task {
            Task::Open(row) => return Ok(row.clone()),
            Task::Question { .. } => return Ok(Message::new().with("question", self.statement.as_str())),
            Task::Program { tests, public } => (self.statement.clone(), Value::of(&&tests[..*public])?),
            Task::Function { name, .. } => {
                let task = "It is called directly, so it reads no input and prints nothing";
                let problem = format!("Write the whole Python function `{name}`. {task}.\n\n{}", self.statement);
                (problem, Value::of(&docstring::tests(&self.statement, name))?)
            }
        };
        let message = Message::new().with("problem", problem).with("tests", tests);
        Ok(message.with("language", self.language(language)))
    }

    /// Whether that answers it, if it is a question.
    pub fn is_answered_by(&self, solution: &str) -> Option<bool> {
        let Task::Question { answer, option } = &self.task else { return None };
        Some([answer].into_iter().chain(option).any(|it| answer::is_correct(it, solution)))
    }

    /// The field of a flow's reply that holds the solution.
    pub fn reply_field(&self) -> &'static str {
        if matches!(self.task, Task::Question { .. }) { "answer" } else { "code" }
    }

    /// What to judge of a flow's solution. A short answer that opens with a number was stated as such, so that number
    /// counts, and not the last one in it.
    pub fn as_stated<'a>(&self, solution: &'a str) -> Cow<'a, str> {
        let opens_with_number =
            solution.trim_start_matches(['$', '€', '£', '-', '*', ' ']).starts_with(char::is_numeric);
        let is_short = answer::is_short(solution) && !solution.trim().ends_with('.');
        let is_stated = matches!(self.task, Task::Question { .. }) && opens_with_number && is_short;
        if is_stated { format!("Answer: {solution}").into() } else { solution.into() }
    }

    /// Whether every test is one that a flow sees.
    pub fn lacks_hidden_tests(&self) -> bool {
        matches!(&self.task, Task::Program { tests, public } if tests.len() == *public)
    }

    /// The language of its solutions, if they are code.
    pub fn code_language<'a>(&self, chosen: &'a str) -> Option<&'a str> {
        matches!(self.task, Task::Program { .. } | Task::Function { .. }).then(|| self.language(chosen))
    }

    fn language<'a>(&self, chosen: &'a str) -> &'a str {
        if matches!(self.task, Task::Function { .. }) { "python" } else { chosen }
    }
}

pub(crate) struct Judge {
    pub sandbox: Sandbox,
    pub language: String,
    options: TestOptions,
    /// These two win over a problem's own.
    time_limit: Option<Duration>,
    memory_limit: Option<u64>,
}

impl Judge {
    pub fn new(runtime: &Runtime, rules: &Rules) -> Result<Self> {
        let Rules { language, ignore_case, float_tolerance, time_limit, memory_limit } = rules.clone();
        let options = TestOptions { ignore_case, float_tolerance, stop_at_first_failure: true };
        Ok(Self { sandbox: Sandbox::clone(&*runtime.service()?), language, options, time_limit, memory_limit })
    }

    /// Only the verdict leaves here, because the sandbox's feedback quotes hidden tests.
    pub async fn verdict(&self, problem: &Problem, solution: &str) -> Result<Verdict> {
        let (source, tests) = match &problem.task {
            _ if problem.is_answered_by(solution) == Some(true) => return Ok(Verdict::Accepted),
            Task::Question { .. } | Task::Open(_) => return Ok(Verdict::WrongAnswer),
            Task::Program { tests, .. } => (solution.to_owned(), tests.clone()),
            Task::Function { name, test } => (completed(&problem.statement, name, solution), [test.clone()].into()),
        };
        let mut program = Program::new(problem.language(&self.language), source);
        let (time, memory) = self.limits(problem);
        program = memory.into_iter().fold(time.into_iter().fold(program, Program::time_limit), Program::memory_limit);
        let report = self.sandbox.test(program, tests, self.options).await;
        report.map(|report| report.verdict).map_err(|cause| Error::new(Code::Tool, cause).context(&problem.id))
    }

    /// The rules of the verdict as keys of `code_test`, so that a flow does not mend code that would be accepted.
    pub fn rules(&self, problem: &Problem) -> Message {
        let ((time, memory), mut rules) = (self.limits(problem), Message::new());
        rules.extend(time.map(|time| ("time_limit", humantime::format_duration(time).to_string())));
        rules.extend(memory.map(|bytes| ("memory_limit", bytes)));
        rules.extend(self.options.ignore_case.then_some(("ignore_case", true)));
        rules.extend(self.options.float_tolerance.map(|tolerance| ("float_tolerance", tolerance)));
        rules
    }

    fn limits(&self, problem: &Problem) -> (Option<Duration>, Option<u64>) {
        (self.time_limit.or(problem.time_limit), self.memory_limit.or(problem.memory_limit))
    }

    /// Fails if code in that language cannot be judged here, or not with these settings.
    pub async fn check(&self, language: &str) -> Result<()> {
        let mut empty = self.time_limit.into_iter().fold(Program::new(language, ""), Program::time_limit);
        empty = self.memory_limit.into_iter().fold(empty, Program::memory_limit);
        self.sandbox.test(empty, [], self.options).await.map(drop).map_err(|cause| {
            let is_usage = matches!(cause, crate::sandbox::SandboxError::Invalid(_));
            Error::new(if is_usage { Code::InvalidInput } else { Code::Tool }, cause)
        })
    }
}

/// A completion continues the prompt, or defines the function anew below the prompt's imports and helpers.
fn completed(prompt: &str, name: &str, completion: &str) -> String {
    let opening = format!("def {name}(");
    let starts_at_margin =
        completion.lines().find(|line| !line.trim().is_empty()).is_some_and(|line| line == line.trim_start());
    if !(starts_at_margin && completion.lines().any(|line| line.starts_with(&opening))) {
        return format!("{prompt}{completion}");
    }
    let preamble = prompt.lines().take_while(|line| !line.starts_with(&opening));
    // Python takes these only at the top of a file.
    let (future, rest): (Vec<_>, Vec<_>) = completion.lines().partition(|line| line.starts_with("from __future__ "));
    future.into_iter().chain(preamble).chain(rest).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_completion_continues_the_prompt_or_takes_the_place_of_its_function() {
        let prompt = "import math\ndef root(n):\n    'Doc'\n";
        assert_eq!(completed(prompt, "root", "    return 1\n"), format!("{prompt}    return 1\n"));
        assert_eq!(
            completed(prompt, "root", "from __future__ import annotations\ndef root(n):\n    return 1\n"),
            "from __future__ import annotations\nimport math\ndef root(n):\n    return 1"
        );
    }
}
