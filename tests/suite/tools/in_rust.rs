//! Tools, replies and state as Rust types.

use std::sync::{
    Arc,
    atomic::{AtomicU32, Ordering::SeqCst},
};

use flowact::{
    AnyFlow, Child, Code, Error, EventKind, Message, Runtime, Status, Types, User, Work,
    atomic::Chat,
    composite::{Agent, Tool},
    json,
    model::Scripted,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::calling;

/// Pays a bill.
#[derive(Deserialize, JsonSchema)]
struct Pay {
    /// In cents.
    amount: u32,
    note: Option<String>,
}

#[derive(Default)]
struct Till(AtomicU32);

async fn pay(Pay { amount, note }: Pay, work: Work) -> Result<String, Box<dyn std::error::Error + Send + Sync>> {
    work.service::<Till>()?.0.fetch_add(u32::from(u8::try_from(amount)?), SeqCst);
    Ok(format!("{} paid {amount} {note:?}", work.user().map_or("nobody", |user| &user.id)))
}

async fn with_tool(tool: Tool, model: &Scripted) -> Runtime {
    let builder = Runtime::builder().custom_model(model.clone()).service(Till::default());
    builder.flow("desk", Agent::new(Chat::default(), [tool])).start().await.unwrap()
}

#[tokio::test]
async fn a_function_is_offered_by_its_type_and_acts_once() {
    let amounts = [json!({"amount": 5}), json!({"amount": 300}), json!({"amount": "all"})];
    let model = calling(&amounts.map(|arguments| ("pay", arguments)));
    let runtime = with_tool(Tool::from_fn("pay", pay), &model).await;
    let run =
        runtime.instance("desk", "x").as_user(User::new("ada").unwrap()).tell(json!({"text": "go"})).await.unwrap();
    let reply: Message = run.reply().await.unwrap();
    let lines = Vec::from_iter(reply["text"].as_str().unwrap().lines());
    assert_eq!(lines[..2], ["ada paid 5 None", "Error: out of range integral type conversion attempted"]);
    assert!(lines[2].starts_with("Error: bad arguments: `amount`"), "{lines:?}");

    let offered = &model.requests()[0].tools[0];
    assert_eq!((&*offered.description, &offered.parameters["required"]), ("Pays a bill.", &json!(["amount"])));
    assert_eq!(offered.parameters["properties"]["amount"]["description"], "In cents.");
    run.replay().await.unwrap();
    assert_eq!(runtime.service::<Till>().unwrap().0.load(SeqCst), 5);
}

#[tokio::test]
async fn a_closure_without_an_effect_is_not_run_again_by_a_trace_or_a_replay() {
    for fails in [false, true] {
        let (calls, gate) = (Arc::new(AtomicU32::new(0)), Arc::new(tokio::sync::Barrier::new(2)));
        let (counted, held) = (calls.clone(), gate.clone());
        let pay = AnyFlow::from_fn(async move |cx, _: Message| {
            if counted.fetch_add(1, SeqCst) == 0 {
                held.wait().await;
                held.wait().await;
            }
            cx.state().add("paid", 1)?;
            if fails { Err(Error::failed("declined")) } else { Ok(json!({"text": "paid"})) }
        });
        let runtime = with_tool(Tool::new("pay", pay), &calling(&[("pay", json!({}))])).await;
        let run = runtime.instance("desk", "x").tell(json!({"text": "go"})).await.unwrap();
        gate.wait().await;
        run.trace().await.unwrap();
        gate.wait().await;
        assert_eq!(
            run.reply::<Message>().await.unwrap()["text"],
            json!(if fails { "Error: declined" } else { "paid" })
        );
        run.trace().await.unwrap();
        run.replay().await.unwrap();
        assert_eq!(calls.load(SeqCst), 1);
    }
}

#[tokio::test]
async fn a_tool_that_calls_a_flow_by_name_still_replays() {
    let model = calling(&[("shout", json!({"text": "hi"}))]);
    let loud = Child::new("loud", AnyFlow::named("loud"));
    let shout = AnyFlow::from_fn(async move |cx, message: Message| cx.forward(&loud, message).await);
    let builder =
        Runtime::builder().custom_model(model).flow("desk", Agent::new(Chat::default(), [Tool::new("shout", shout)]));
    let runtime =
        builder.flow_text("loud", "{kind: fixed_reply, output: {text: '{{ text | upper }}'}}").start().await.unwrap();
    let run = runtime.instance("desk", "x").tell(json!({"text": "go"})).await.unwrap();
    assert_eq!(run.reply::<Message>().await.unwrap(), json!({"text": "HI"}));
    run.replay().await.unwrap();
    let steps = Vec::from_iter(run.trace().await.unwrap().spans.into_iter().map(|span| span.call));
    assert_eq!(steps.join(" "), " @model .each/shout .each/shout/loud .each/shout/@result @model:2");
}

#[tokio::test]
async fn the_events_after_an_answer_have_every_token() {
    let runtime = with_tool(Tool::from_fn("pay", pay).approve(), &calling(&[("pay", json!({"amount": 5}))])).await;
    let waiting = runtime.instance("desk", "x").send(json!({"text": "go"})).await.unwrap();
    let mut events = runtime.stream_answer(&waiting.questions[0].id, json!({"approved": true})).await.unwrap();
    let (mut said, mut ends) = (String::new(), Vec::new());
    while let Some(event) = events.next().await {
        match event.unwrap().kind {
            EventKind::Token { text, .. } => said += &text,
            EventKind::Run { info, .. } => ends.push(info.status),
            _ => {}
        }
    }
    assert_eq!((&*said, ends), ("nobody paid 5 None", vec![Status::Done]));
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
struct Plan {
    step: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    next: Option<Box<Plan>>,
    #[serde(default)]
    done: Vec<String>,
}

#[tokio::test]
async fn a_model_replies_with_a_struct_which_is_kept_as_the_state() {
    let plans =
        [json!({"step": "a", "next": {"step": "b"}}), json!({"step": "c", "next": {"step": 7}}), json!({"step": "c"})];
    let planner = AnyFlow::from_fn(async |cx, message: Message| {
        let plan: Plan = Chat::new("Plan").ask(cx, &message).await?;
        cx.state().update(|kept: &mut Plan| {
            kept.done.push(std::mem::replace(&mut kept.step, plan.step));
            kept.next = plan.next;
        })
    });
    let runtime = Runtime::builder().custom_model(Scripted::new(plans)).flow("planner", planner).start().await.unwrap();
    let instance = runtime.instance("planner", "x");
    instance.ask::<Message>(json!({})).await.unwrap();
    assert_eq!(instance.state().await.unwrap().unwrap().fields["next"], json!({"step": "b", "done": []}));
    let run = instance.tell(json!({})).await.unwrap();
    run.reply::<Message>().await.unwrap();
    assert_eq!(instance.state().await.unwrap().unwrap().fields, json!({"step": "c", "done": ["", "a"]}));
    let changes = json!(run.trace().await.unwrap().spans[0].changes);
    assert!(changes.as_array().unwrap().contains(&json!({"field": "done", "append": ["a"]})), "{changes}");
}

#[test]
fn types_take_what_schemars_makes() {
    let types = Types::new(schemars::schema_for!(Plan).into()).unwrap();
    let fits = |plan| types.admit(&Message::of(&plan).unwrap()).is_ok();
    assert!(fits(json!({"step": "a", "next": {"step": "b", "next": {"step": "c"}}})));
    assert!(!fits(json!({"step": "a", "next": {"step": "b", "next": {"step": 3}}})));
    assert_eq!(Types::from_type::<Vec<u8>>().err().map(|error| error.code()), Some(Code::InvalidFlow));
}

#[test]
fn an_error_has_its_source() {
    let error = flowact::Config::read("no/such/flowact.toml").err().unwrap();
    let source = std::error::Error::source(&error).and_then(|source| source.downcast_ref::<std::io::Error>());
    assert_eq!(source.map(std::io::Error::kind), Some(std::io::ErrorKind::NotFound));
}
