//! `--clock virtual`, `--tenant`, `state` and `branch`, through the binary.

use serde_json::{Value, json};

use super::NOTES;
use crate::batch::project::Project;

const FLOWS: [(&str, &str); 4] = [
    ("flows/notes.yaml", NOTES),
    (
        "flows/plan.yaml",
        "{kind: parallel, branches: [{kind: send, to: notes/x, after: 3d, message: {word: third}},
          {kind: sequential, steps: [{kind: sleep, for: 9d}, {kind: send, to: notes/x, message: {word: ninth}}]},
          {kind: sequential, steps: [{kind: sleep, for: 1d}, {kind: send, to: notes/x, message: {word: first}}]},
          {kind: send, to: notes/x, after: 20d, message: {word: last}}]}",
    ),
    ("flows/nap.yaml", "{kind: sequential, steps: [{kind: sleep, for: 30d}], output: {answer: 7}}"),
    (
        "flows/relay.yaml",
        "{kind: sequential, steps: [{name: a, kind: chat}, {kind: send, to: notes/x, message: {word: '{{ text }}'}}]}",
    ),
];

async fn noted(project: &Project, tenant: &str) -> Value {
    project.run(&format!("state notes/x --tenant {tenant}"), 0).await.each("/fields/words")[0].clone()
}

#[tokio::test]
async fn a_world_stops_at_a_time_and_each_branch_goes_on_from_there() {
    let project = Project::new(&FLOWS).await;
    project.run("run plan --tenant base --clock virtual --for 5d", 3).await;
    assert_eq!(noted(&project, "base").await, json!(["first", "third"]));
    project.run("branch base copy", 0).await;
    project.run("resume --tenant copy --clock virtual --for 5d", 0).await;
    assert_eq!(noted(&project, "copy").await, json!(["first", "third", "ninth"]));
    assert_eq!(noted(&project, "base").await, json!(["first", "third"]));
    project.run("resume --tenant base --clock virtual", 0).await;
    assert_eq!(noted(&project, "base").await, json!(["first", "third", "ninth", "last"]));
    assert!(project.run("state notes/x", 2).await.err.contains("there is no instance notes/x"));
}

#[tokio::test]
async fn a_batch_and_an_evaluation_do_not_sleep_and_stay_in_their_tenant() {
    let project = Project::new(&FLOWS).await;
    project.write("rows.jsonl", &"{\"question\": \"3+4\", \"answer\": 7}\n".repeat(3));
    project.run("batch nap rows.jsonl --concurrency 2 --clock virtual --tenant lab", 0).await;
    project.run("eval rows.jsonl --flow nap --clock virtual --tenant lab", 0).await;
    assert_eq!(project.run("runs --json --tenant lab --status done", 0).await.lines().len(), 6);
    assert!(project.run("run nap --for 1d", 2).await.err.contains("add --clock virtual"));
}

#[tokio::test]
async fn a_run_is_not_reached_from_another_tenant_and_its_fork_says_what_it_shares() {
    let project = Project::new(&FLOWS).await;
    let run = project.run("run relay text=hi --json --tenant lab", 0).await.lines()[0]["run"].clone();
    let run = run.as_str().unwrap();
    assert!(project.run(&format!("trace {run} --tenant other"), 2).await.err.contains("--tenant lab"));
    let forked = project.run(&format!("fork {run} --at a --tenant lab"), 0).await;
    assert!(forked.err.contains("The other instances that it reaches are the original's own"), "{}", forked.err);
}
