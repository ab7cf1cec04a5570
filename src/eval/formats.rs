//! Reads a problem from a row of CodeContests, cc_flows, HumanEval or question-and-answer data.

use std::time::Duration;

use serde::{Deserialize, de::DeserializeOwned};

use super::{
    Problem,
    choices::Choices,
    problem::{Task, id_text},
};
use crate::{Message, Value, data::answer, sandbox::Test};

type Read<T> = Result<T, String>;

impl Problem {
    /// The fields tell the format. `number` is the row's, which is the id of a question.
    pub fn read(row: &Message, number: u64) -> Read<Self> {
        let has = |name| row.get(name).is_some();
        match () {
            () if has("question") && has("answer") => question(row, number),
            () if has("problem_description") => cc_flows(row),
            () if has("description") => code_contests(row),
            () if has("prompt") => human_eval(row),
            () if has("question") => question(row, number),
            () => Err("this is no problem of a known format: it has no `description` (CodeContests), \
                       `problem_description` (cc_flows), `prompt` (HumanEval) or `question`. With --scorer, any rows will do"
                .into()),
        }
    }

    /// Its id is its `id` or `task_id`, or else its number.
    pub fn of_any_row(row: &Message, number: u64) -> Read<Self> {
        let id = id_text(&row["id"]).or_else(|| id_text(&row["task_id"])).unwrap_or_else(|| number.to_string());
        Ok(Self::new(id, String::new(), Task::Open(row.clone())))
    }

    fn new(id: String, statement: String, task: Task) -> Self {
        Self { id, statement, task, time_limit: None, memory_limit: None, several_outputs: false }
    }

    fn program(row: &Message, id: String, statement: String, public: Vec<Test>, hidden: Vec<Test>) -> Read<Self> {
        if public.is_empty() && hidden.is_empty() {
            return Err("the problem has no tests, so any program would pass".into());
        }
        let task = Task::Program { public: public.len(), tests: public.into_iter().chain(hidden).collect() };
        Ok(Self { several_outputs: optional(row, "non_unique_output")?, ..Self::new(id, statement, task) })
    }
}

fn code_contests(row: &Message) -> Read<Problem> {
    #[derive(Default, Deserialize)]
    struct Columns {
        input: Vec<String>,
        output: Vec<String>,
    }
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Time {
        seconds: u32,
        nanos: u32,
    }
    let tests = |name| match optional(row, name)? {
        Columns { input, output } if input.len() == output.len() => {
            Ok(input.into_iter().zip(output).map(|(input, output)| Test::io(input, output)).collect::<Vec<_>>())
        }
        Columns { input, output } => Err(format!("`{name}` has {} inputs and {} outputs", input.len(), output.len())),
    };
    let hidden = [tests("private_tests")?, tests("generated_tests")?].into_iter().flatten().collect();
    let problem =
        Problem::program(row, id(row, "name")?, required(row, "description")?, tests("public_tests")?, hidden)?;
    // The data set writes an unknown limit as zero.
    let Time { seconds, nanos } = optional(row, "time_limit")?;
    let time_limit = Some(Duration::new(seconds.into(), nanos)).filter(|time| !time.is_zero());
    let memory_limit = Some(optional(row, "memory_limit_bytes")?).filter(|bytes| *bytes > 0);
    Ok(Problem { time_limit, memory_limit, ..problem })
}

fn cc_flows(row: &Message) -> Read<Problem> {
    let tests = |name| {
        let pairs: Vec<(Vec<String>, String)> = optional(row, name)?;
        Read::Ok(pairs.into_iter().map(|(lines, output)| Test::io(lines.join("\n") + "\n", output)).collect())
    };
    let mut statement = paragraphs(row, "problem_description")?;
    for (name, heading) in [("input_description", "Input"), ("output_description", "Output"), ("note", "Note")] {
        let text = paragraphs(row, name)?;
        // Scraped sections begin with their heading, often with no space after it.
        let bare =
            text.strip_prefix(heading).filter(|rest| !rest.trim_start_matches(' ').starts_with(char::is_lowercase));
        if !text.is_empty() {
            statement += &format!("\n\n{heading}\n{}", bare.unwrap_or(&text).trim());
        }
    }
    let problem =
        Problem::program(row, id(row, "id")?, statement, tests("public_tests_io")?, tests("hidden_tests_io")?)?;
    let header = paragraphs(row, "header")?.to_lowercase();
    let time_limit = amount(&header, "second").and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let memory_limit = amount(&header, "megabyte").map(|size| (size * f64::from(1 << 20)) as u64);
    Ok(Problem { time_limit, memory_limit, ..problem })
}

/// The number before a unit, as in `time limit per test2 seconds`. The title before it may hold the same word.
fn amount(header: &str, unit: &str) -> Option<f64> {
    let before = header.rsplit_once(unit)?.0.trim_end();
    let digits = before.rsplit(|letter: char| !letter.is_ascii_digit() && letter != '.').next()?;
    digits.parse().ok().filter(|amount| *amount > 0.0)
}

fn human_eval(row: &Message) -> Read<Problem> {
    let (name, check): (String, String) = (required(row, "entry_point")?, required(row, "test")?);
    let test = Test::code(format!("{check}\ncheck({name})\n"));
    Ok(Problem::new(id(row, "task_id")?, required(row, "prompt")?, Task::Function { name, test }))
}

fn question(row: &Message, number: u64) -> Read<Problem> {
    // A data set may also have columns that are merely called `a` and `b`.
    let lists_options = row.get("choices").or(row.get("options")).is_some();
    if let Some(choices) = Choices::read(row) {
        match choices.letter_of(row.get("answerKey").unwrap_or(&row["answer"])) {
            Ok(letter) => {
                let task = Task::Question { answer: letter.into(), option: choices.text_of(letter) };
                return Ok(Problem::new(number.to_string(), choices.shown_after(required(row, "question")?), task));
            }
            Err(why) if lists_options => return Err(why),
            Err(_) => {}
        }
    }
    let written = match &row["answer"] {
        plain @ (Value::Number(_) | Value::Bool(_)) => plain.to_string(),
        _ => required(row, "answer")?,
    };
    match answer::expected(&written) {
        "" => Err("`answer` has no final value".into()),
        answer => Ok(Problem::new(
            number.to_string(),
            required(row, "question")?,
            Task::Question { answer: answer.into(), option: None },
        )),
    }
}

fn id(row: &Message, name: &str) -> Read<String> {
    id_text(&row[name]).ok_or_else(|| format!("the problem's id, `{name}`, is missing or is not text"))
}

fn paragraphs(row: &Message, name: &str) -> Read<String> {
    match row[name].as_array() {
        Some(_) => Ok(optional::<Vec<String>>(row, name)?.join("\n")),
        None => optional(row, name),
    }
}

fn optional<T: DeserializeOwned + Default>(row: &Message, name: &str) -> Read<T> {
    let value = row[name].to::<Option<T>>();
    value
        .map(Option::unwrap_or_default)
        .map_err(|misfit| format!("`{name}`: {}", crate::data::excerpt(misfit.message(), 200)))
}

fn required(row: &Message, name: &str) -> Read<String> {
    optional::<Option<String>>(row, name)?.ok_or_else(|| format!("`{name}` is missing"))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value as Json, json};

    use super::*;

    fn read(row: Json) -> Read<Problem> {
        Problem::read(&Message::of(&row).unwrap(), 7)
    }

    #[test]
    fn a_contest_problem_shows_only_its_public_tests_and_keeps_its_limits() {
        let problem = read(json!({
            "name": "echo", "description": "Echo.", "time_limit": {"seconds": 1, "nanos": 500_000_000},
            "memory_limit_bytes": 0, "public_tests": {"input": ["a"], "output": ["a"]}, "private_tests": null,
            "generated_tests": {"input": ["secret"], "output": ["secret"]},
        }))
        .unwrap();
        let shown = json!({"problem": "Echo.", "tests": [{"input": "a", "output": "a"}], "language": "cpp"});
        assert_eq!(problem.message("cpp").unwrap(), shown);
        assert_eq!((problem.time_limit, problem.memory_limit), (Some(Duration::from_millis(1500)), None));
        assert!(!problem.lacks_hidden_tests());
    }

    #[test]
    fn a_cc_flows_problem_is_put_together_from_its_sections() {
        let problem = read(json!({
            "id": "1_A", "header": "A. 60 Seconds time limit per test2.5 secondsmemory limit per test256 megabytes",
            "problem_description": ["Add.", "Quickly."], "input_description": "InputTwo lines.",
            "output_description": "Output the sum.", "note": null, "non_unique_output": true,
            "public_tests_io": [[["1", "2"], "3"]], "hidden_tests_io": [[["4", "5"], "9"]], "working_solution": "secret",
        }))
        .unwrap();
        let statement = "Add.\nQuickly.\n\nInput\nTwo lines.\n\nOutput\nOutput the sum.";
        let shown = json!({"problem": statement, "tests": [{"input": "1\n2\n", "output": "3"}], "language": "python"});
        assert_eq!(problem.message("python").unwrap(), shown);
        assert_eq!((problem.time_limit, problem.memory_limit), (Some(Duration::from_millis(2500)), Some(256 << 20)));
        assert!(problem.several_outputs);
    }

    #[test]
    fn a_question_is_known_by_its_row_and_shown_without_its_answer() {
        let problem = read(json!({"question": "6 times 7?", "answer": 42})).unwrap();
        assert_eq!(
            (problem.message("python").unwrap(), problem.id),
            (Message::new().with("question", "6 times 7?"), "7".into())
        );
    }

    #[test]
    fn a_multiple_choice_question_is_shown_with_its_options_in_any_usual_form() {
        for mut row in [
            json!({"choices": ["Lyon", "Paris"], "answer": 1}),
            json!({"choices": {"label": ["A", "B"], "text": ["Lyon", "Paris"]}, "answerKey": "B"}),
            json!({"options": {"A": "Lyon", "B": "Paris"}, "answer": "Paris"}),
            json!({"a": "Lyon", "b": "Paris", "c": "", "answer": "b"}),
        ] {
            row["question"] = "Capital?".into();
            let problem = read(row).unwrap();
            assert!(problem.statement.starts_with("Capital?\n\nA) Lyon\nB) Paris\n"), "{}", problem.statement);
            assert!(
                matches!(problem.task, Task::Question { answer, option: Some(text) } if answer == "B" && text == "Paris")
            );
        }
    }

    #[test]
    fn a_problem_that_cannot_be_judged_is_refused_with_the_cause() {
        for (row, cause) in [
            (json!({"title": "x"}), "no problem of a known format"),
            (json!({"name": "x", "description": ""}), "has no tests"),
            (json!({"name": "x", "description": "", "public_tests": {"input": [""], "output": []}}), "1 inputs and 0"),
            (json!({"id": "x", "problem_description": "", "hidden_tests_io": [["1", "1"]]}), "`hidden_tests_io`: "),
            (json!({"task_id": "x", "prompt": "", "test": ""}), "`entry_point` is missing"),
            (json!({"question": "x", "answer": "So ####"}), "no final value"),
        ] {
            let refusal = read(row).err().unwrap();
            assert!(refusal.contains(cause), "{refusal}");
        }
    }
}
