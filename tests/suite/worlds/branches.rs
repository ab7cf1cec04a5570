//! A copy of a tenant, on each store.

use flowact::{Address, Code, Id, Instance, Message, RunFilter, Runtime, json, model::Scripted};
use serde_json::Value as Json;

use super::NOTES;
use crate::{
    memory::{Words, models},
    support::builder,
};

const FLOWS: [(&str, &str); 8] = [
    ("notes", NOTES),
    ("write", "{kind: memory, collection: facts, write: '{{ text }}'}"),
    ("find", "{kind: memory, collection: facts, query: any, top_k: 9}"),
    ("later", "{kind: send, to: notes/x, after: 1d, key: soon, message: {word: late}}"),
    ("listener", "{kind: signal, signal: go}"),
    ("person", "{kind: sequential, steps: [{kind: chat}, {kind: human, question: 'Well?'}]}"),
    (
        "asker",
        "{kind: sequential, steps: [{kind: send, to: person/x}, {kind: send, to: notes/x, message: {word: '{{ text }}'}}]}",
    ),
    ("busy", "{kind: chat, model: stuck}"),
];

fn at(runtime: &Runtime, tenant: &str, flow: &str) -> Instance {
    runtime.at(Address::within(tenant, flow, "x").unwrap())
}

async fn ask(runtime: &Runtime, tenant: &str, flow: &str, message: Json) -> Json {
    at(runtime, tenant, flow).ask(message).await.unwrap()
}

/// Answers the tenant's open question, and gives its notes once the run that was waiting for that has ended.
async fn answer(runtime: &Runtime, tenant: &str, text: &str) -> Json {
    let mut open = RunFilter::default();
    (open.tenant, open.unfinished) = (Some(tenant.into()), true);
    let runs = runtime.runs(&open).await.unwrap();
    let of = |flow| runs.iter().find(|run| run.address.flow() == flow).unwrap();
    runtime.answer(&of("person").questions[0].id, json!({"text": text})).await.unwrap();
    runtime.run(of("asker").id).await.unwrap().reply::<Message>().await.unwrap();
    json!(at(runtime, tenant, "notes").state().await.unwrap().unwrap().fields["words"])
}

async fn a_branch_has_all_that_its_original_had_and_goes_its_own_way(store: &str) {
    let (model, asked) = (crate::support::echo(), std::sync::Arc::new(tokio::sync::Notify::new()));
    let heard = asked.clone();
    let stuck = Scripted::from_async(move |_| (heard.notify_one(), std::future::pending::<String>()).1);
    let models = models(Words::new(8)).with_model("echo", model.clone()).with_model("stuck", stuck);
    let runtime = &builder(&FLOWS).models(models).store(store).start().await.unwrap();
    ask(runtime, "base", "notes", json!({"word": "before"})).await;
    ask(runtime, "base", "write", json!({"text": "shared"})).await;
    ask(runtime, "base", "later", json!({})).await;
    at(runtime, "base", "listener").signal("go", json!({"n": 1})).await.unwrap();
    assert!(at(runtime, "base", "asker").send(json!({"text": "hi"})).await.unwrap().is_blocked());
    assert_eq!(runtime.branch("base", "copy").await.unwrap(), 6);

    assert_eq!(answer(runtime, "copy", "left").await, json!(["before", "left"]));
    assert_eq!(answer(runtime, "base", "right").await, json!(["before", "right"]));
    assert_eq!(model.prompts(), ["hi"]);
    ask(runtime, "copy", "write", json!({"text": "own"})).await;
    for (tenant, facts) in [("copy", 2), ("base", 1)] {
        assert_eq!(ask(runtime, tenant, "find", json!({})).await["matches"].as_array().unwrap().len(), facts);
        assert_eq!(ask(runtime, tenant, "listener", json!({})).await, json!({"n": 1}));
        assert!(at(runtime, tenant, "later").withdraw("soon").await.unwrap());
    }

    at(runtime, "base", "busy").tell(json!({"text": "hi"})).await.unwrap();
    asked.notified().await;
    for (from, to, code) in
        [("copy", "base", Code::Conflict), ("nowhere", "new", Code::NotFound), ("base", "new", Code::Conflict)]
    {
        assert_eq!(runtime.branch(from, to).await.unwrap_err().code(), code, "{from} to {to}");
    }
    assert!(at(runtime, "new", "notes").state().await.unwrap().is_none());
}

#[tokio::test]
async fn in_memory() {
    a_branch_has_all_that_its_original_had_and_goes_its_own_way("memory").await;
}

#[tokio::test]
async fn on_sqlite() {
    let folder = tempfile::tempdir().unwrap();
    a_branch_has_all_that_its_original_had_and_goes_its_own_way(folder.path().join("a.db").to_str().unwrap()).await;
}

#[cfg(all(feature = "postgres", unix))]
#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn on_postgres() {
    a_branch_has_all_that_its_original_had_and_goes_its_own_way(&crate::store::postgres::shared().database()).await;
}

#[tokio::test]
async fn a_society_follows_its_seed_and_a_branch_that_is_left_alone_matches_its_original() {
    // It depends on all that it is sent, and on nothing else.
    let steady = Scripted::from_fn(|request| {
        let digest = Id::derive(&[json!([request.messages, request.params]).to_string().as_bytes()]);
        format!("{digest} Answer: {}", digest.as_bytes()[0] % 3)
    });
    let runtime = &builder(&[]).threads(2).custom_model(steady).start().await.unwrap();
    let live = async |tenant: &str, ticks: u32, seed: u32, news: &str| {
        let message =
            json!({"topic": "?", "agents": 9, "topology": {"random": 2}, "ticks": ticks, "seed": seed, "news": news});
        (ask(runtime, tenant, "society", message).await, json!(at(runtime, tenant, "society").state().await.unwrap()))
    };
    live("base", 2, 1, "").await;
    for copy in ["alone", "told"] {
        runtime.branch("base", copy).await.unwrap();
    }
    let history = live("base", 2, 1, "").await;
    assert_eq!(history.0["measures"].as_array().unwrap().len(), 4);
    assert!(history == live("alone", 2, 1, "").await && history == live("again", 4, 1, "").await);
    assert!(history != live("told", 2, 1, "Rain.").await && history != live("other", 4, 2, "").await);
}
