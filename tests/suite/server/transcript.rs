//! The transcript, and the stream of its changes.

use reqwest::Method;
use serde_json::{Value, json};

use super::harness::*;

fn of(address: &str, rest: &str) -> String {
    messages(address).replace("messages", rest)
}

/// Each item as its role, its status and its parts in short.
async fn lines(api: &Client, address: &str) -> Vec<String> {
    let short = |part: &Value| match part["type"].as_str().unwrap() {
        "text" => {
            part["speaker"].as_str().map(|it| format!("{it}: ")).unwrap_or_default() + part["text"].as_str().unwrap()
        }
        "tool_call" => {
            format!("<{} {}>", part["tool_call_id"].as_str().unwrap(), part.get("output").unwrap_or(&part["error"]))
        }
        other => format!("<{other}>"),
    };
    let (mut lines, mut after) = (Vec::new(), Some(String::new()));
    while let Some(cursor) = after {
        let (_, page) = api.get(&format!("{}?limit=2&after={cursor}", of(address, "transcript"))).await;
        for item in page["items"].as_array().unwrap() {
            let parts = Vec::from_iter(item["parts"].as_array().unwrap().iter().map(short)).join(" + ");
            lines.push(format!("{} {} {parts}", item["role"].as_str().unwrap(), item["status"].as_str().unwrap()));
        }
        after = page["next"].as_str().map(Into::into);
    }
    lines
}

async fn tell(api: &Client, address: &str, text: &str) -> Value {
    api.post(&format!("{}?wait=false", messages(address)), json!({"text": text})).await.1
}

#[tokio::test]
async fn it_has_the_turn_in_progress_queued_messages_and_stopped_turns_and_not_what_was_rewound() {
    let api = serve("").await;
    let history = json!({"history": [{"role": "user", "text": "Old."}, {"role": "assistant", "text": "Older."}]});
    api.call(Method::PUT, "/v1/flows/talk/instances/x", history.to_string()).await;
    let held = tell(&api, "talk/x", "hold").await;
    api.model.holding.notified().await;
    let queued = tell(&api, "talk/x", "change").await;
    let start = ["user done Old.", "assistant done Older."];
    assert_eq!(
        lines(&api, "talk/x").await,
        [&start[..], &["user running hold", "assistant running held ", "user queued change"]].concat()
    );

    api.post(&of_run(&held, "/stop"), json!({})).await;
    api.say("talk/x", "think").await;
    let start = [&start[..], &["user cancelled hold", "assistant cancelled held "]].concat();
    let rest =
        ["user done change", "assistant done something else", "user done think", "assistant done <reasoning> + So."];
    assert_eq!(lines(&api, "talk/x").await, [&start[..], &rest].concat());

    api.post(&of("talk/x", "rewind"), json!({"before": queued["run"]})).await;
    api.say("talk/x", "anew").await;
    assert_eq!(lines(&api, "talk/x").await, [&start[..], &["user done anew", "assistant done 5|anew"]].concat());
    assert_eq!(
        (api.get(&of("talk/y", "transcript")).await.0, api.get(&of("talk/x", "transcript?limt=1")).await.0),
        (404, 400)
    );
}

#[tokio::test]
async fn only_those_speak_who_are_meant_to_and_the_reply_is_said_unless_it_just_was() {
    let cases = [
        ("{kind: sequential, steps: [{name: a, kind: chat}, {name: b, kind: chat}]}", "hi", "a: 1|hi + b: 1|1|hi"),
        ("{kind: sequential, steps: [{name: a, kind: chat, speaks: false}, {name: b, kind: chat}]}", "hi", "b: 1|1|hi"),
        ("{kind: sequential, speaks: false, steps: [{kind: chat}, {kind: chat}]}", "hi", "1|1|hi"),
        ("{kind: chat, output: {text: '{{ reply.text | upper }}'}}", "hi", "1|hi + 1|HI"),
        ("{kind: chat, schema: {text: string}}", "json", "inside"),
        ("{kind: send, to: talk/asked}", "hi", "1|hi"),
        (
            "{kind: agent, tools: [{name: t, kind: chat, prompt: inner, output: {text: ok}}]}",
            "!t",
            r#"<c1 {"text":"ok"}> + 3|ok"#,
        ),
        (
            "{kind: agent, tools: [{name: t, kind: fixed_reply, output: {text: '!u'}}]}",
            "!t",
            r#"<c1 {"text":"!u"}> + <c1-2 "there is no tool `u`"#,
        ),
        ("{kind: agent, speaks: false, tools: [{name: t, kind: fixed_reply, output: {text: ok}}]}", "!t", "3|ok"),
    ];
    for (flow, text, reply) in cases {
        let api = serve_with("", |builder| builder.flow_text("flow", flow)).await;
        api.say("flow/x", text).await;
        let said = lines(&api, "flow/x").await.pop().unwrap();
        assert!(
            said == format!("assistant done {reply}") || (reply.ends_with('`') && said.contains(reply)),
            "{flow}: {said}"
        );
    }
}

#[tokio::test]
async fn a_call_is_told_once_however_often_its_run_is_replayed_and_a_fork_keeps_it() {
    let desk = "{kind: agent, tools: [{name: t, kind: fixed_reply, output: {text: '!pay'}}, {name: pay, approve: true, kind: fixed_reply, output: {text: paid}}]}";
    let mut limits = flowact::Limits::default();
    limits.idle = std::time::Duration::ZERO;
    let api = serve_with("", |builder| builder.limits(limits).flow_text("desk", desk)).await;
    let run = api.post(&answer_to(&api.say("desk/x", "!t").await), json!({"approved": true})).await.1;
    let events = api.stream(&of_run(&run, "/events"), None).await.all().await;
    let told = Vec::from_iter(
        events.iter().filter(|it| it.kind.starts_with("tool_")).map(|it| format!("{} {}", it.kind, it.data["name"])),
    );
    assert_eq!(told, [r#"tool_called "t""#, r#"tool_result "t""#, r#"tool_called "pay""#, r#"tool_result "pay""#]);
    api.post(&of_run(&run, "/fork"), json!({"at": "@model:3", "id": "fork"})).await;
    let reply = r#"assistant done <c1 {"text":"!pay"}> + <c1-2 {"text":"paid"}> + <question> + 5|paid"#;
    assert_eq!(lines(&api, "desk/x").await[1], reply);
    assert_eq!(lines(&api, "desk/fork").await[1], reply.replace(" + <question>", ""));
}

#[tokio::test]
async fn a_tab_that_joins_in_mid_reply_gets_the_words_so_far_and_follows_on_across_runs() {
    let api = serve("").await;
    let held = tell(&api, "talk/x", "hold").await;
    api.model.holding.notified().await;
    let mut tab = api.stream(&of("talk/x", "events"), None).await;
    assert_eq!(tab.next().await.unwrap().kind, "reset");
    assert_eq!(tab.until("item").await.data["parts"], json!([{"type": "text", "text": "hold"}]));
    assert_eq!(tab.until("delta").await.data, json!({"run": held["run"], "index": 0, "text": "held "}));
    api.model.gate.add_permits(1);
    assert_eq!(tab.until("delta").await.data["text"], "released");
    assert_eq!(tab.until("run").await.data["status"], "done");

    api.say("talk/x", "think").await;
    assert_eq!(tab.until("item").await.data["role"], "user");
    assert_eq!(
        tab.until("item").await.data["parts"],
        json!([{"type": "reasoning", "text": "Hm. Yes."}, {"type": "text", "text": "So."}])
    );
    api.post(&of("talk/x", "rewind"), json!({"before": held["run"]})).await;
    tab.until("reset").await;
    api.call(Method::DELETE, "/v1/flows/talk/instances/x", "").await;
    tab.until("reset").await;
}

#[tokio::test]
async fn a_tab_that_has_fallen_behind_still_gets_every_word_once() {
    let api = serve("").await;
    let mut tab = api.stream(&of("talk/x", "events"), None).await;
    tell(&api, "talk/x", "flood").await;
    tab.until("item").await;
    api.model.gate.add_permits(1);
    api.block_until_quiet();
    let mut text = String::new();
    while let Some(frame) = tab.next().await.filter(|frame| frame.kind != "item") {
        text += frame.data["text"].as_str().unwrap_or_default();
    }
    assert!(text.len() == FLOOD * 1001 && text == tab.until("run").await.data["output"]["text"]);
}

#[tokio::test]
async fn run_objects_name_their_message_their_sender_and_their_definition() {
    let api = serve_with("", |builder| builder.flow_text("relay", "{kind: send, to: talk/x}")).await;
    let long = "word ".repeat(100);
    let run = api.say("relay/x", &long).await;
    assert_eq!((&run["message"]["text"], api.get(&of_run(&run, "")).await.1), (&json!(long), run.clone()));
    let asked = api.listing("/v1/runs?flow=talk&").await.remove(0);
    assert_eq!((&asked["sent_by"], &asked["message"]["text"]), (&run["run"], &json!(format!("{}…", &long[..200]))));
    assert!(asked["definition"].is_string() && asked["definition"] != run["definition"]);
}

#[tokio::test]
async fn view_all_has_the_silent_models_and_the_effects_with_their_steps() {
    let flow = "{kind: sequential, steps: [{name: a, kind: chat, speaks: false}, {name: b, kind: send, to: talk/x}]}";
    let api = serve_with("", |builder| builder.flow_text("flow", flow)).await;
    let run = api.say("flow/x", "hi").await;
    let items = api.get(&of("flow/x", "transcript?view=all")).await.1["items"].take();
    let parts = json!([
        {"type": "text", "text": "1|hi", "speaker": "a", "step": "a/@model"},
        {"type": "effect", "name": "ask", "open": false, "speaker": "b", "step": "b/@ask"},
        {"type": "text", "text": "1|1|hi"},
    ]);
    assert_eq!((&items[0]["info"], &items[1]["parts"]), (&run, &parts));
    assert_eq!(api.stream(&of_run(&run, "/transcript"), None).await.until("item").await.data["parts"], parts);

    let reached = api.get(&of_run(&run, "/reach")).await.1["items"][0].take();
    assert_eq!(
        json!([reached["step"], reached["address"], reached["output"]]),
        json!(["b/@ask", "talk/x", run["output"]])
    );
    let found = api.listing(&format!("/v1/runs?id_ends={}&", &run["run"].as_str().unwrap()[24..])).await;
    assert_eq!(Vec::from_iter(found.iter().map(|found| &found["run"])), [&run["run"]]);
}
