//! Scorers, combinations of fields, and what an evaluation lays over its model calls.

use serde_json::{Value, json};

use super::{SUMS, read, summary};
use crate::batch::project::{Answer, Project};

const POET: (&str, &str) = (
    "flows/poet.yaml",
    "{kind: chat, input: {topic: string, lines: {type: integer, default: 1}}, params: {temperature: 1},
      prompt: '{{ topic * lines }}'}",
);
const LENGTH: (&str, &str) = (
    "flows/length.yaml",
    "{kind: fixed_reply, output: {score: '{{ output.text | length * row.weight | int }}', feedback: <b>long</b>}}",
);
const TOPICS: (&str, &str) = ("topics.csv", "Poems\r\nid;Topic;weight\r\nfirst;a;1\r\nsecond;bb;10\r\n");

async fn calls(project: &Project) -> Vec<Value> {
    project.run("export --format calls", 0).await.lines()
}

#[tokio::test]
async fn a_scorer_rates_every_combination_and_a_wider_sweep_pays_only_for_what_is_new() {
    let project = Project::new(&[POET, LENGTH, TOPICS]).await;
    project.answer(|prompt, _| Answer::Say(prompt.into()));
    let eval = "eval topics.csv --flow poet --scorer length --vary model=openai/x,openai/y --vary lines=1";
    project.run(eval, 0).await;
    let table = project.run(&format!("{eval},3"), 0).await.out;
    assert!(project.prompts().len() == 8 && table.contains("+21.000 [+2.000, +40.000]"), "{table}");

    let (summary, page) = (summary(&project), read(&project, "report.html"));
    let entry = &summary["flows"]["poet (model=openai/y, lines=3)"];
    assert_eq!(entry["vary"], json!({"model": "openai/y", "lines": 3}));
    assert_eq!(entry["score"], json!({"mean": 31.5, "low": 3.0, "high": 60.0, "problems": 2}));
    assert_eq!(summary["differences"].as_array().unwrap().len(), 6);
    assert!(["against Tokens an attempt", "bbbbbb", "&lt;b&gt;long"].iter().all(|part| page.contains(part)));

    let calls = calls(&project).await;
    let call = calls.iter().find(|call| call["text"] == "bbbbbb" && call["model"] == "openai/y").unwrap();
    assert_eq!((&call["labels"]["problem"], &call["labels"]["combination"]), (&json!("second"), &entry["vary"]));
    assert_eq!((calls.len(), &call["messages"]), (8, &json!([{"role": "user", "content": "bbbbbb"}])));
}

#[tokio::test]
async fn params_and_seeds_reach_calls_in_other_instances_and_are_the_same_in_another_store() {
    let relay =
        ("flows/relay.yaml", "{kind: map, over: range(2), flow: {kind: send, to: 'poet/{{ flow.id }}-{{ item }}'}}");
    let one = ("flows/one.yaml", "{kind: fixed_reply, output: {score: true}}");
    let seeds = async |seed: u32| {
        let project = Project::new(&[POET, TOPICS, relay, one]).await;
        project.write("rows.jsonl", r#"{"topic": "a"}"#);
        let eval = "eval rows.jsonl --flow relay --scorer one --samples 2 --param temperature=0.5 --model-seed";
        project.run(&format!("{eval} {seed}"), 0).await;
        let calls = calls(&project).await;
        assert!(calls.iter().all(|call| call["params"]["temperature"] == 0.5 && call["labels"]["flow"] == "relay"));
        std::collections::BTreeSet::from_iter(calls.iter().map(|call| call["params"]["seed"].as_u64().unwrap()))
    };
    let first = seeds(7).await;
    assert!(first.len() == 4 && first == seeds(7).await && first.is_disjoint(&seeds(8).await), "{first:?}");
}

#[tokio::test]
async fn the_cache_serves_a_sample_in_another_evaluation_and_never_another_sample() {
    let guess = ("flows/guess.yaml", "{kind: chat, cache: true, prompt: '{{ question }}', output: {answer: 1}}");
    let project = Project::new(&[guess, SUMS]).await;
    for name in ["one", "two"] {
        project
            .run(&format!("eval sums.jsonl --flow guess --limit 1 --samples 3 --concurrency 1 --name {name}"), 0)
            .await;
        assert_eq!(project.prompts().len(), 3);
    }
}

#[tokio::test]
async fn each_flow_is_crossed_only_with_its_own_fields_and_debates_are_followed_by_round() {
    let project = Project::new(&[SUMS]).await;
    let said = std::sync::atomic::AtomicU32::new(0);
    project.answer(move |_, messages| {
        let first = said.fetch_add(1, std::sync::atomic::Ordering::Relaxed) == 0;
        Answer::Say(if first || messages > 1 { "Answer: $7" } else { "Answer: 8" }.into())
    });
    let flows = "--flow debate --flow self_consistency --vary agents=4 --vary samples=1,2";
    project.run(&format!("eval sums.jsonl --limit 1 --concurrency 1 {flows}"), 0).await;
    let flows = summary(&project)["flows"].clone();
    let names = ["debate (agents=4)", "self_consistency (samples=1)", "self_consistency (samples=2)"];
    assert!(flows.as_object().unwrap().keys().eq(names));
    let rounds = flows[names[0]]["by_round"].as_array().unwrap().iter();
    let shares = Value::from_iter(rounds.map(|round| json!([round["agreement"]["mean"], round["accuracy"]["mean"]])));
    assert_eq!(shares, json!([[0.75, 0.25], [1.0, 1.0]]));
    assert!(read(&project, "report.html").contains("accuracy by round"));
}

#[tokio::test]
async fn a_flow_that_fails_scores_nought_and_an_attempt_without_a_score_is_left_out() {
    let broken = ("flows/broken.yaml", "{kind: fixed_reply, output: {text: '{{ missing }}'}}");
    let mute = ("flows/mute.yaml", "{kind: fixed_reply, output: {score: high}}");
    let project = Project::new(&[POET, TOPICS, broken, mute]).await;
    let ended = project.run("eval topics.csv --flow poet --flow broken --scorer mute", 0).await;
    assert!(ended.err.contains("2 attempts left out, as the scorer gave no score"), "{}", ended.err);
    let flows = &summary(&project)["flows"];
    assert_eq!(json!([flows["poet"]["score"], flows["broken"]["score"]["mean"]]), json!([null, 0.0]));
}

#[tokio::test]
async fn a_mistaken_sweep_is_refused_before_anything_is_spent() {
    let project = Project::new(&[POET, LENGTH, TOPICS]).await;
    let many = Vec::from_iter((0..300).map(|number| number.to_string())).join(",");
    for (flags, cause) in [
        ("length --vary line=1,2", "--vary names `line`, which none"),
        ("length --vary lines=1,two", "poet (lines=two) on `first`"),
        ("length --vary lines=1,1", "two flows are named `poet (lines=1)`"),
        ("length --vary lines=", "must give `lines` its values"),
        ("length --vary model=openai/x,nobody/y", "unknown provider"),
        (&format!("length --vary lines={many}"), "more than 256 combinations"),
        ("poet", "the scorer `poet` needs `topic`"),
    ] {
        let ended = project.run(&format!("eval topics.csv --flow poet --scorer {flags}"), 2).await;
        assert!(ended.err.contains(cause), "{flags}: {}", ended.err);
    }
    assert!(project.prompts().is_empty());
}
