//! `flowact eval` and `flowact judge`, through the binary.

mod in_rust;
mod published;
mod sweeps;
mod toolchain;

use serde_json::{Value, json};

use crate::batch::project::{Answer, Project};

const ASK: (&str, &str) = (
    "flows/ask.yaml",
    "{kind: chat, input: {question: string}, prompt: '{{ question }}', output: {answer: '{{ reply.text }}'}}",
);
const SEVEN: (&str, &str) = ("flows/seven.yaml", "{kind: fixed_reply, output: {answer: 7}}");
const SUMS: (&str, &str) = (
    "sums.jsonl",
    r##"{"question": "3+4", "answer": "SECRET\n#### 7", "level": 1, "date": "2021-01-05"}
{"question": "1+1", "answer": "SECRET\n#### 2", "level": 1, "date": "2021-03-05"}
{"question": "9*9", "answer": "SECRET\n#### 81", "level": 2, "date": "2021-04-05"}
{"question": "8*8", "answer": "SECRET\n#### 64", "level": 2, "date": "2021-05-05"}
"##,
);

fn lines(rows: impl IntoIterator<Item = Value>) -> String {
    rows.into_iter().map(|row| format!("{row}\n")).collect()
}

fn read(project: &Project, file: &str) -> String {
    std::fs::read_to_string(project.folder.path().join("evaluation").join(file)).unwrap()
}

fn summary(project: &Project) -> Value {
    serde_json::from_str(&read(project, "summary.json")).unwrap()
}

/// Right but for `8*8`.
fn calculator(prompt: &str, _: usize) -> Answer {
    let value = [("3+4", 7), ("1+1", 2), ("9*9", 81)].into_iter().find(|(sum, _)| prompt.starts_with(sum));
    Answer::Say(format!("It is {}.", value.map_or(0, |(_, value)| value)))
}

#[tokio::test]
async fn flows_are_compared_on_the_same_questions_and_never_see_the_answers() {
    let spy = ("flows/spy.yaml", "{kind: sequential, steps: [{kind: send, to: seven/x}]}");
    let project = Project::new(&[ASK, SEVEN, spy, SUMS]).await;
    project.answer(calculator);
    let eval = "eval sums.jsonl --flow spy --flow ask --samples 2 --bucket level --cutoff 2021-04-01";
    let table = project.run(eval, 0).await.out;
    assert!(table.contains("75.0% [") && table.contains("+50.0 ["), "{table}");

    let summary = summary(&project);
    assert_eq!([&summary["flows"]["spy"]["pass@1"], &summary["flows"]["ask"]["pass@2"]], [0.25, 0.75]);
    assert_eq!(summary["flows"]["ask"]["usage"], json!({"model_calls": 8, "input_tokens": 80, "output_tokens": 40}));
    assert_eq!(summary["buckets"]["level"][1]["flows"]["ask"]["mean"], 0.5);
    assert_eq!(summary["buckets"]["cutoff"][0]["flows"]["ask"]["mean"], 1.0);
    assert!(read(&project, "report.html").contains("cutoff 2021-04-01"));

    let attempts = read(&project, "attempts.jsonl");
    let attempts: Vec<Value> = attempts.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let spied = attempts.iter().find(|attempt| attempt["flow"] == "spy" && attempt["task_id"] == "1").unwrap();
    let store = project.folder.path().join(".flowact/flowact.db");
    let reader = flowact::Runtime::builder().store(store).read_only().threads(1).start().await.unwrap();
    let run = reader.run(spied["run"].as_str().unwrap().parse().unwrap()).await.unwrap();
    assert_eq!(run.message().await.unwrap(), json!({"question": "3+4"}));

    let again = project.run("judge sums.jsonl evaluation/attempts.jsonl", 0).await;
    assert_eq!(again.each("/passed"), attempts.iter().map(|attempt| attempt["passed"].clone()).collect::<Value>());
}

#[tokio::test]
async fn a_providers_failure_is_counted_apart_and_is_all_that_a_second_start_pays_for() {
    let project = Project::new(&[ASK, SUMS]).await;
    project.answer(|prompt, count| if prompt == "8*8" { Answer::Refuse } else { calculator(prompt, count) });
    let ended = project.run("eval sums.jsonl --flow ask", 0).await;
    assert!(ended.err.contains("1 attempt left out, as the provider failed"), "{}", ended.err);
    let flow = &summary(&project)["flows"]["ask"];
    assert_eq!(json!([flow["pass@1"], flow["provider_failures"], flow["verdicts"]]), json!([1.0, 1, {"accepted": 3}]));

    project.answer(calculator);
    project.run("eval sums.jsonl --flow ask", 0).await;
    assert_eq!(summary(&project)["flows"]["ask"]["pass@1"], 0.75);
    assert_eq!(project.prompts()[4..], ["8*8"]);
}

#[tokio::test]
async fn another_flow_model_or_name_makes_new_attempts() {
    let project = Project::new(&[ASK, SUMS]).await;
    for (flags, calls) in [("", 1), ("", 1), (" --samples 2", 2), (" --name again", 3), (" --model openai/other", 4)] {
        project.run(&format!("eval sums.jsonl --flow ask --limit 1{flags}"), 0).await;
        assert_eq!(project.prompts().len(), calls, "{flags}");
    }
    project.write(ASK.0, &ASK.1.replace("{{ question }}", "{{ question }}?"));
    project.run("eval sums.jsonl --flow ask --limit 1", 0).await;
    assert_eq!(project.prompts()[4..], ["3+4?"]);
}

#[tokio::test]
async fn a_flows_own_failure_counts_against_it_and_a_question_to_a_person_does_not() {
    let unfit = ("flows/unfit.yaml", "{kind: chat, prompt: '{{ question }}', schema: {answer: integer}}");
    let mute = ("flows/mute.yaml", "{kind: fixed_reply, output: {}}");
    let person = ("flows/person.yaml", "{kind: human, question: '{{ question }}', schema: {answer: integer}}");
    let project = Project::new(&[unfit, mute, person, SUMS]).await;
    let eval = "eval sums.jsonl --limit 1 --flow unfit --flow mute --flow person";
    project.run(eval, 3).await;
    let flows = &summary(&project)["flows"];
    assert_eq!(json!([flows["unfit"]["verdicts"], flows["unfit"]["pass@1"]]), json!([{"flow_error": 1}, 0.0]));
    assert_eq!(json!([flows["mute"]["verdicts"], flows["person"]["pass@1"]]), json!([{"no_solution": 1}, null]));

    let question = &project.run("runs --json --status waiting", 0).await.each("/questions/0/id")[0];
    project.run(&format!("answer {} answer=7", question.as_str().unwrap()), 0).await;
    project.run(eval, 0).await;
    assert_eq!(summary(&project)["flows"]["person"]["pass@1"], 1.0);
}

#[tokio::test]
async fn plans_go_only_to_the_flows_that_they_are_for() {
    let flow = "{kind: fixed_reply, input: {question: string, plan: {type: string, default: ''}}, output: {answer: '{{ plan }}'}}";
    let (plans, more) = (("plans.csv", "id,plan\n2,Say 2\n3,Say 81\n"), ("more.jsonl", r#"{"id": 2, "kind": "sum"}"#));
    let project = Project::new(&[("flows/a.yaml", flow), ("flows/b.yaml", flow), SUMS, plans, more]).await;
    let eval = "eval sums.jsonl --flow a --flow b --plans plans.csv --plans-for b --metadata more.jsonl --bucket kind";
    assert!(project.run(eval, 0).await.out.contains("b + plans"));
    let summary = summary(&project);
    assert_eq!([&summary["flows"]["a"]["pass@1"], &summary["flows"]["b"]["pass@1"]], [0.0, 1.0]);
    assert_eq!(json!([summary["problems"], summary["buckets"]["kind"][0]["label"]]), json!([2, "sum"]));
}

#[tokio::test]
async fn mistakes_are_named_before_anything_is_spent() {
    let oracle = ("flows/oracle.yaml", "{kind: fixed_reply, input: {question: string, plan: string}, output: {}}");
    let broken = format!("{}{{\"question\": \"2+2\"}}", SUMS.1);
    let samples = ("samples.jsonl", "{\"task_id\": 1, \"completion\": \"7\"}\n{\"task_id\": 5, \"completion\": \"7\"}");
    let project = Project::new(&[ASK, oracle, SUMS, ("broken.jsonl", &broken), samples]).await;
    for (arguments, cause) in [
        ("eval broken.jsonl --flow ask", "broken.jsonl: row 5 (line 5): `answer` is missing"),
        ("eval sums.jsonl --flow ask --flow oracle", "flow `oracle` needs a `plan`, which --plans gives"),
        ("eval sums.jsonl --flow ask --flow ask", "two flows are named `ask`"),
        ("eval sums.jsonl --flow ask --bucket levle", "no problem has the field `levle`"),
        ("eval sums.jsonl --flow ask --date-field level", "problem `1`: `1` is no date"),
        ("eval sums.jsonl --flow ask --cutoff 01/02/2021", "no date of the form"),
        ("judge sums.jsonl samples.jsonl", "row 2: sums.jsonl has no problem with the id `5`"),
    ] {
        let ended = project.run(arguments, 2).await;
        assert!(ended.err.contains(cause) && ended.out.is_empty(), "{arguments}: {}", ended.err);
    }
    assert!(project.prompts().is_empty());
}

#[tokio::test]
async fn a_debate_is_compared_with_self_consistency_and_a_single_call() {
    let project = Project::new(&[SUMS]).await;
    project.answer(|_, _| Answer::Say("Answer: 7".into()));
    project.run("eval sums.jsonl --flow single_call --flow self_consistency --flow debate", 0).await;
    let flows = &summary(&project)["flows"];
    assert_eq!(["single_call", "self_consistency", "debate"].map(|flow| &flows[flow]["pass@1"]), [0.25; 3]);
    assert_eq!(flows["debate"]["usage"]["model_calls"], 24);
}

#[tokio::test]
async fn a_stated_answer_is_graded_by_its_own_number_and_set_reaches_the_flows_with_that_field() {
    let project = Project::new(&[SEVEN, SUMS]).await;
    project.answer(|prompt, _| match &prompt[..3] {
        "3+4" => Answer::Say("<think>Answer: 8</think>**Answer:**\n\\[\n\\boxed{7}\n\\]".into()),
        _ => Answer::Say("Answer: 2 apples in 1 bag".into()),
    });
    project.run("eval sums.jsonl --flow single_call --flow seven --limit 2 --set max_tokens=77", 0).await;
    assert_eq!(summary(&project)["flows"]["single_call"]["pass@1"], 1.0);
    let run = project.run("runs --flow single_call --last 1 --json", 0).await.lines()[0]["run"].clone();
    let trace = project.run(&format!("trace {} --json", run.as_str().unwrap()), 0).await.out;
    assert!(trace.contains(r#""max_tokens":77"#), "{trace}");
    assert!(project.run("eval sums.jsonl --flow seven --set max_tokens=77", 2).await.err.contains("none of the flows"));
}
