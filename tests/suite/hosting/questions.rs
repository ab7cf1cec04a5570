//! A run with thousands of open questions: an answer costs what it does among few, and the run object lists them all.

use flowact::{Question, RunInfo, Runtime, Status, json};

use crate::guarantees::world::*;

const MANY: &str = "{kind: map, over: range(n), concurrency: 5000, flow: {kind: human, question: '{{ item }}?'}}";
const ASKER: &str = "{kind: send, to: many/x}";

fn words(questions: &[Question]) -> Vec<&str> {
    questions.iter().map(|open| &*open.question).collect()
}

async fn info(runtime: &Runtime, run: &RunInfo) -> RunInfo {
    runtime.run(run.id).await.unwrap().info().await.unwrap()
}

#[test]
fn an_answer_among_thousands_writes_and_reads_what_one_among_hundreds_does() {
    let cost = |flow: &str, n: usize| {
        // No room is left for an instance that waits.
        let world = World::new().file("many", MANY).file("asker", ASKER).limit(|limits| limits.live_instances = 0);
        paused(world.life(async |runtime| {
            let run = send(runtime, flow, json!({"n": n})).await;
            assert_eq!(run.questions.len(), n);
            let (commits, loads) = (world.disk.commits().len(), world.disk.loads());
            for open in run.questions.iter().step_by(n / 10) {
                let run = runtime.answer(&open.id, text("yes")).await.unwrap().brief().wait().await.unwrap();
                assert_eq!((run.address.flow(), run.questions.len(), run.more_questions), (flow, 100, true));
            }
            assert_eq!(world.disk.loads(), loads);
            world.disk.commits()[commits..]
                .iter()
                .map(|commit| json!([commit.entries, commit.runs]).to_string().len())
                .sum()
        }))
    };
    for flow in ["many", "asker"] {
        let (few, many): (usize, usize) = (cost(flow, 300), cost(flow, 3000));
        assert!(many < few + few / 10, "{flow}: {few} and {many} bytes");
    }
}

#[test]
fn all_open_questions_are_listed_whether_or_not_the_instances_are_in_memory() {
    // Beside the open ones are questions that have timed out, lost a race, or belong to instances that were asked.
    let mixed = "{kind: parallel, branches: [
        {name: own, use: many, with: {n: 150}},
        {name: far, kind: send, to: many/far, message: {n: 120}},
        {name: again, kind: send, to: many/far, message: {n: 1}},
        {name: one, kind: send, to: many/one, message: {n: 1}},
        {name: late, kind: human, question: late, timeout: 1s, on_error: {kind: fixed_reply, output: {}}},
        {name: race, kind: parallel, branches: [
            {name: loser, kind: human, question: loser}, {name: winner, kind: sleep, for: 1s, stop_if: true}]}]}";
    let world = World::new().file("many", MANY).file("mixed", mixed);
    let loaded = async |runtime: &Runtime| {
        let run = send(runtime, "mixed", json!({})).await;
        assert_eq!(run.questions.len(), 271);
        let mut left = run.questions.clone();
        for answered in [left.remove(260), left.remove(140), left.remove(0)] {
            let now = runtime.answer(&answered.id, text("yes")).await.unwrap().wait().await.unwrap();
            assert!(now.id == run.id && !now.questions.contains(&answered));
        }
        let queued = send(runtime, "mixed", json!({})).await;
        assert_eq!((queued.status, words(&queued.questions)), (Status::Queued, words(&left)));
        (info(runtime, &run).await, queued, left)
    };
    paused(async {
        let (run, queued, left) = world.life(loaded).await;
        assert!(run.questions == left && !run.more_questions);
        let from_the_store = async |runtime: &Runtime| {
            for run in [&run, &queued] {
                let listed = info(runtime, run).await.questions;
                assert_eq!(words(&listed[..100]), words(&left[..100]));
                assert!(listed.len() == left.len() && left.iter().all(|open| listed.contains(open)));
            }
            assert_eq!(runtime.live_instances(), 0);
        };
        life(world.builder().recover(false), from_the_store).await;
    });
}

#[test]
fn an_unloaded_asker_hears_of_an_answer_to_a_question_that_its_row_does_not_list() {
    let twice = "{kind: map, over: range(150), concurrency: 150, flow: {kind: sequential, steps: [
        {name: first, kind: human, question: first}, {name: second, kind: human, question: second}]}}";
    World::new().file("many", twice).file("asker", ASKER).test(async |runtime| {
        let run = send(runtime, "asker", json!({})).await;
        pass(61).await;
        assert_eq!(runtime.live_instances(), 0);
        let run = runtime.answer(&run.questions[149].id, text("yes")).await.unwrap().wait().await.unwrap();
        assert_eq!((run.address.flow(), &words(&run.questions)[148..]), ("asker", &["first", "second"][..]));
    });
}
