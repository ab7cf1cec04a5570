//! The flows that answer a question by prompting, voting, searching or computing.

use serde_json::{Value as Json, json};

use super::{play, with};

fn question() -> Json {
    json!({"question": "What is 30 * 40?"})
}

#[tokio::test]
async fn few_shot_shows_the_examples_as_earlier_turns() {
    let message = with(question(), "examples", json!([{"user": "What is 2 * 3?", "assistant": "6"}]));
    let played = play("few_shot", message, &[("30 * 40", "1200")]).await;
    played.went(".").replied("answer", "1200");
    assert_eq!(played.conversation(0), "What is 2 * 3?\n6\nWhat is 30 * 40?");
}

#[tokio::test]
async fn chain_of_thought_shows_examples_that_reason() {
    let played = play("chain_of_thought", question(), &[("30 * 40", "3 * 4 = 12.\nAnswer: 1200")]).await;
    played.went(".").showed(0, "48 - 29 = 19 … Answer: 19 … 30 * 40").replied("answer", "1200");
}

#[tokio::test]
async fn tree_of_thoughts_follows_the_best_rated_step_and_drops_dead_ends() {
    let script = [
        ("choices for step 1", "Choices:\n1. Add them\r\n2. Take 3 * 4\n"),
        ("Step 1: Add them … Rating", "Rating: 0"),
        ("Step 1: Take 3 * 4 … Rating", "Rating: 8"),
        ("Step 1: Take 3 * 4 … choices for step 2", "- One zero. Answer: 120\n- Two zeros. Answer: 1200"),
        ("Step 2: One zero … Rating", "Rating: 2"),
        ("Step 2: Two zeros … Rating", "**Rating:** 10"),
        ("Step 1: Take 3 * 4\nStep 2: Two zeros … Finish", "Answer: 1200"),
    ];
    let played = play("tree_of_thoughts", question(), &script).await;
    played.went("search/expand#1 search/score#2 search/score#3 search/expand#4 search/score#5 search/score#6 conclude");
    played.replied("answer", "1200");
}

#[tokio::test]
#[ignore = "needs python3"]
async fn toolchain_program_of_thoughts_answers_with_what_the_program_prints_last() {
    let script = [("30 * 40 … Python program", "```python\nprint('so:')\nprint(30 * 40)\n```")];
    play("program_of_thoughts", question(), &script).await.went("programmer interpreter").replied("answer", "1200");
    play("program_of_thoughts", question(), &[("Python program", "1 / 0")]).await.replied("answer", "");
}

#[tokio::test]
async fn multimodal_cot_shows_the_pictures_at_both_stages() {
    let message = with(question(), "images", json!(["data:image/png;base64,AA=="]));
    let script = [("Do not answer yet", "A grid of 30 by 40."), ("A grid of 30 by 40. … decide", "Answer: 1200")];
    let played = play("multimodal_cot", message, &script).await;
    played.went("rationale inference").replied("answer", "1200");
    assert!(played.requests.iter().all(|request| request.messages[0].images.len() == 1));
}

#[tokio::test]
async fn meta_reasoning_reads_the_facts_of_all_chains() {
    let script = [
        ("Ask the one", "What is 3 * 4?"),
        ("Ask the one", "What is 10 * 10?"),
        ("A table. … one sentence: What is 3 * 4?", "Twelve."),
        ("one sentence: What is 10 * 10?", "A hundred."),
        ("A: Twelve. … Ask the one", "Done."),
        ("A: A hundred. … Ask the one", "done"),
        ("A: Twelve. … A: A hundred. … Pick the facts", "Answer: 1200"),
    ];
    let played = play("meta_reasoning", with(with(question(), "chains", 2), "context", "A table."), &script).await;
    let chain = |number| format!("chains/{number}/decomposer chains/{number}/answerer chains/{number}/decomposer");
    played.went(&format!("{} {} meta_reasoner", chain(0), chain(1))).replied("answer", "1200");
}
