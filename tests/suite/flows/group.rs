//! Conversations among named flows.

use flowact::{Code, Message, json};

use crate::support::{echo, mistakes_in, reply_of, run_on};

const LISTENER: &str = r#"kind: fixed_reply, output: {heard: "{{ heard | map(attribute='speaker') | join }}"}"#;

fn turns(reply: &Message) -> Vec<String> {
    let turns: Vec<serde_json::Value> = reply["transcript"].to().unwrap();
    turns
        .iter()
        .map(|turn| format!("{}{}:{}", turn["round"], turn["speaker"], turn["heard"]).replace('"', ""))
        .collect()
}

fn group(keys: &str) -> String {
    format!(
        "{{kind: group, {keys}, members: [{{name: a, {LISTENER}}}, {{name: b, {LISTENER}}}, {{name: c, {LISTENER}}}]}}"
    )
}

#[tokio::test]
async fn in_turn_each_hears_what_the_others_said_since_it_last_spoke() {
    let reply = reply_of(&group("max_rounds: 2"), json!({})).await;
    assert_eq!(turns(&reply), ["1a:", "1b:a", "1c:ab", "2a:bc", "2b:ca", "2c:ab"]);
}

#[tokio::test]
async fn together_all_answer_the_round_before() {
    let reply = reply_of(&group("turns: together, max_rounds: 9, until: transcript | length > 3"), json!({})).await;
    assert_eq!(turns(&reply), ["1a:", "1b:", "1c:", "2a:bc", "2b:ac", "2c:ab"]);
}

#[tokio::test]
async fn a_flow_chooses_each_speaker_and_ends_with_none() {
    let flow = group(r#"max_rounds: 9, turns: {kind: fixed_reply, output: {speaker: "{{ order[round - 1] }}"}}"#);
    assert_eq!(turns(&reply_of(&flow, json!({"order": ["c", "a", "c", null]})).await), ["1c:", "2a:c", "3c:a"]);
    let error = run_on(&echo(), &flow, json!({"order": ["nobody"]})).await.error.unwrap();
    assert!(error.message().contains("no member is named `nobody`; the members are a, b, c"), "{error}");
}

#[tokio::test]
async fn a_members_stop_if_ends_the_conversation_after_its_turn() {
    let flow =
        format!("{{kind: group, max_rounds: 9, members: [{{{LISTENER}, stop_if: round == 2}}, {{{LISTENER}}}]}}");
    assert_eq!(turns(&reply_of(&flow, json!({})).await), ["10:", "11:0", "20:1"]);
}

#[tokio::test]
async fn members_made_from_a_list_are_named_by_a_template_and_keep_their_own_history() {
    let flow = r#"{kind: group, over: names, as: who, max_rounds: 2, flow: {name: "{{ who }}", kind: chat, prompt: "{{ speaker }}"}}"#;
    let reply = reply_of(flow, json!({"names": ["x", "y"]})).await;
    assert_eq!(reply["transcript"].as_array().unwrap()[3], json!({"speaker": "y", "round": 2, "text": "3|y"}));
    assert_eq!(run_on(&echo(), flow, json!({"names": ["x", "x"]})).await.error.unwrap().code(), Code::Template);
}

#[tokio::test]
async fn a_topology_hides_the_others_turns_also_in_the_transcript_that_a_member_sees() {
    let reply = reply_of(&group("max_rounds: 2, topology: star"), json!({})).await;
    assert_eq!(turns(&reply), ["1a:", "1b:a", "1c:a", "2a:bc", "2b:a", "2c:a"]);
    let flow = group("max_rounds: 2, topology: {c: [b]}").replace("{{ heard |", "{{ transcript |");
    assert_eq!(turns(&reply_of(&flow, json!({})).await), ["1a:", "1b:", "1c:b", "2a:a", "2b:b", "2c:bcb"]);
    assert!(mistakes_in(&group("max_rounds: 1, topology: {c: [z]}")).await.contains("names `z`, which is no member"));
}
