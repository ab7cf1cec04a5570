//! What an end user reaches, route by route, and what goes when one is erased.

use flowact::{Builder, Message};
use reqwest::Method;
use serde_json::{Value, json};

use super::{harness::*, issuer::*};

const ASKING: &str = "{kind: sequential, steps: [{name: talk, kind: chat}, {kind: human, question: Sure, role: user}]}";

/// What a route gives the owner of what it names, and another user.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Access {
    Keys,
    Owner,
    /// Everyone is let in, and sees only their own.
    Each,
}

fn expected(operation: &str) -> Access {
    match operation {
        "listInstances" | "listRuns" | "listQuestions" => Access::Each,
        "sendMessage" | "labelInstance" | "eraseInstance" | "rewindInstance" | "getTranscript" | "followInstance" => {
            Access::Owner
        }
        "aiSdkSend" | "aiSdkHistory" | "aiSdkRejoin" | "agUiRun" | "getRun" | "stopRun" | "answerQuestion" => {
            Access::Owner
        }
        _ => Access::Keys,
    }
}

#[tokio::test]
async fn every_route_gives_each_caller_what_the_table_says() {
    let (api, _issuer) = serve_users(&["asking"], "", |builder| builder.flow_text("asking", ASKING)).await;
    let (ada, bo, ops) = (api.as_user("ada", &[]), api.as_user("bo", &["user"]), api.with_key("ops"));
    let paths = api.document["paths"]
        .as_object()
        .unwrap()
        .iter()
        .filter(|(path, _)| path.matches('/').count() > 1 || *path == "/metrics");
    let routes = paths
        .flat_map(|(path, methods)| methods.as_object().unwrap().iter().map(move |(method, it)| (path, method, it)));
    let mut cells = 0;
    for (number, (path, method, operation)) in routes.enumerate() {
        let (name, id) = (operation["operationId"].as_str().unwrap(), format!("c{number}"));
        let run = ada.say(&format!("asking/{id}"), "hers").await;
        let path = path.replace("{flow}", "asking").replace("{id}", &id).replace("{run}", run["run"].as_str().unwrap());
        let path = path.replace("{question}", run["questions"][0]["id"].as_str().unwrap());
        let body = match name {
            "aiSdkSend" => json!({"id": id, "messages": [{"id": "m", "role": "user", "parts": []}]}),
            "agUiRun" => {
                json!({"threadId": id, "runId": "r", "messages": [{"id": "m", "role": "user", "content": "hi"}]})
            }
            "rewindInstance" => json!({"before": run["run"]}),
            "sendMessage" | "answerQuestion" => json!({"text": "hi"}),
            _ => json!({}),
        };
        let call = |caller: &Client| {
            caller.request(method.to_uppercase().parse().unwrap(), &path).body(body.to_string()).send()
        };
        assert_eq!(call(&api).await.unwrap().status(), 401, "{name}");
        let (stranger, owner) = (call(&bo).await.unwrap(), call(&ada).await.unwrap().status().as_u16());
        match expected(name) {
            Access::Keys => assert_eq!((stranger.status().as_u16(), owner), (403, 403), "{name}"),
            Access::Owner => {
                assert!(stranger.status() == 404 && (owner < 300 || owner == 409), "{name}: {stranger:?}, {owner}")
            }
            Access::Each => assert_eq!(
                (stranger.text().await.unwrap(), owner),
                (r#"{"items":[],"next":null}"#.into(), 200),
                "{name}"
            ),
        }
        assert!(![401, 403].contains(&call(&ops).await.unwrap().status().as_u16()), "{name}");
        cells += 4;
    }
    assert_eq!(cells, 4 * 42);
    assert_eq!(ada.request(Method::POST, "/mcp").send().await.unwrap().status(), 403);
    assert_eq!(refusal(ada.post(&messages("talk/x"), json!({"text": "hi"})).await), (404, "not_found".into()));
}

#[tokio::test]
async fn of_two_who_create_one_instance_at_once_only_one_does() {
    let runtime = crate::support::builder(&FLOWS).custom_model(crate::support::echo()).start().await.unwrap();
    let send = async |user| {
        runtime
            .instance("talk", "x")
            .as_user(flowact::User::new(user).unwrap())
            .ask::<Message>(json!({"text": user}))
            .await
    };
    let (first, second) = tokio::join!(send("ada"), send("bo"));
    assert_eq!((first.is_ok(), second.unwrap_err().code()), (true, flowact::Code::NotFound));
}

#[tokio::test]
async fn a_run_object_shows_its_user_nothing_that_the_transcript_hides() {
    let guarded = "{kind: sequential, steps: [{kind: chat, speaks: false, output: {draft: '{{ reply.text }}'}},
        {kind: fixed_reply, output: {text: \"{{ 'fine' if text == 'hi' else {}[draft] }}\"}}]}";
    let (api, _issuer) = serve_users(&["guarded"], "", |builder| builder.flow_text("guarded", guarded)).await;
    let ada = api.as_user("ada", &[]);
    assert_eq!(ada.say("guarded/x", "hi").await["output"], json!({"text": "fine"}));
    assert_eq!(
        ada.say("guarded/x", "no").await["error"],
        json!({"code": "template", "message": "the reply could not be made"})
    );

    let heard = ada.stream(&messages("guarded/x"), Some(json!({"text": "hold"}))).await;
    api.model.holding.notified().await;
    let (_, stopped) = ada.post(&of_run(&heard.run, "/stop"), json!({})).await;
    assert_eq!(api.with_key("ops").get(&of_run(&stopped, "")).await.1["said"], "held ");
    let seen = format!("{stopped} {:?} {:?}", heard.all().await, ada.listing("/v1/runs?").await);
    assert!(!seen.contains("held") && !seen.contains('|'), "{seen}");
    for route in ["transcript?view=all", "events?view=all"] {
        assert_eq!(ada.get(&messages("guarded/x").replace("messages", route)).await.0, 403);
    }
}

#[tokio::test]
async fn a_role_decides_who_sees_and_answers_also_in_the_background() {
    let desk = "{kind: agent, tools: [{name: pay, background: true, approve: {role: manager}, kind: fixed_reply, output: {text: '{{ flow.user.id }} is paid'}}]}";
    let (api, _issuer) = serve_users(&["desk"], "", |builder| builder.flow_text("desk", desk)).await;
    let (ada, manager) = (api.as_user("ada", &[]), api.as_user("mo", &["manager"]));
    let mut tab = ada.stream("/v1/flows/desk/instances/x/events", None).await;
    ada.say("desk/x", "!pay").await;
    tab.until("run").await;
    api.runtime.quiet().await;
    assert_eq!(ada.listing("/v1/questions?").await, [Value::Null; 0]);
    assert_eq!(manager.listing("/v1/questions?flow=desk&instance=y&").await, [Value::Null; 0]);
    let questions = json!({"questions": manager.listing("/v1/questions?flow=desk&instance=x&").await});
    assert_eq!(ada.post(&answer_to(&questions), json!({"approved": true})).await.0, 404);
    let (status, run) = manager.post(&answer_to(&questions), json!({"approved": true})).await;
    assert_eq!((status, &run["output"], &run["message"]), (202, &Value::Null, &Value::Null));
    let unasked = tab.until("item").await.data;
    assert!(
        unasked["role"] == "assistant" && unasked["parts"][0]["text"].as_str().unwrap().ends_with("ada is paid"),
        "{unasked}"
    );
}

#[tokio::test]
async fn a_role_decides_also_among_more_questions_than_a_brief_reply_lists() {
    let claims = "{kind: map, over: range(150), concurrency: 150, flow: {kind: human, question: Pay?, role: manager}}";
    let (api, _issuer) = serve_users(&["claims"], "", |builder| builder.flow_text("claims", claims)).await;
    let (ada, ops) = (api.as_user("ada", &[]), api.with_key("ops"));
    ada.say("claims/x", "Please.").await;
    let open = ops.listing("/v1/questions?").await;
    let run = ops.get(&of_run(&open[0], "")).await.1;
    let answer = |place: usize| answer_to(&json!({"questions": [run["questions"][place]]}));
    let (manager, yes) = (api.as_user("mo", &["manager"]), json!({"text": "yes"}));
    assert_eq!(ada.post(&answer(149), yes.clone()).await.0, 404);
    assert_eq!(manager.post(&answer(149), yes.clone()).await.0, 202);
    assert_eq!(manager.post(&answer(149), yes.clone()).await.0, 409);

    let listed = |run: &Value| (run["questions"].as_array().unwrap().len(), run["more_questions"].as_bool());
    assert_eq!(listed(&ops.post(&format!("{}?brief=true", answer(148)), yes.clone()).await.1), (100, Some(true)));
    assert_eq!(listed(&ops.post(&answer(147), yes).await.1), (147, None));
}

#[tokio::test]
async fn a_key_acts_for_a_user_and_one_request_erases_all_of_theirs() {
    let keeper = "{kind: sequential, steps: [
        {kind: memory, collection: 'notes {{ flow.user.id }}', owner: '{{ flow.user.id }}', write: '{{ text }}'},
        {kind: send, to: talk/later, after: 1h, message: {text: '{{ text }}'}}, {name: talk, kind: chat}]}";
    let recall = "{kind: memory, collection: 'notes {{ text }}', query: tea}";
    let models = crate::memory::models(crate::memory::Words::new(8));
    let with_flows = |builder: Builder| builder.models(models).flow_text("keeper", keeper).flow_text("recall", recall);
    let (api, _issuer) = serve_users(&["keeper"], "", with_flows).await;
    let ops = api.with_key("ops");
    let (for_ada, for_bo) = (ops.with("flowact-user", "ada"), ops.with("flowact-user", "bo"));
    let run = for_ada.say("keeper/a", "Tea, please.\nNo milk.").await;
    for_bo.say("keeper/b", "Coffee.").await;
    assert_eq!(for_bo.get("/v1/flows/keeper/instances/a").await.0, 404);
    assert_eq!(for_ada.post("/v1/flows/keeper/instances/s/signals/go", json!({})).await.0, 202);
    assert_eq!(ops.post(&of_run(&run, "/fork"), json!({"at": "talk/@model", "id": "fork"})).await.0, 200);
    let patch =
        api.as_user("ada", &[]).call(Method::PATCH, "/v1/flows/keeper/instances/a", r#"{"labels": ["star"]}"#).await.1;
    assert_eq!(patch, json!({"address": "keeper/a", "user": "ada", "title": "Tea, please.", "labels": ["star"]}));
    let ids = async |query: &str| {
        Vec::from_iter(
            ops.listing(&format!("/v1/flows/keeper/instances?{query}&")).await.iter().map(|it| it["id"].clone()),
        )
    };
    assert_eq!(
        (ids("user=ada").await, ids("label=star").await),
        (vec![json!("a"), json!("fork"), json!("s")], vec![json!("a")])
    );
    assert_eq!(ops.listing("/v1/runs?label=star&").await[0]["run"], run["run"]);

    assert_eq!(ops.call(Method::DELETE, "/v1/users/ada", "").await.1, json!({"instances": 3, "collections": 1}));
    assert_eq!(ids("order=recent").await, ["b"]);
    let delayed = async |id| ops.listing(&format!("/v1/flows/keeper/instances/{id}/delayed?")).await.len();
    let matches = async |user| ops.say("recall/x", user).await["output"]["matches"].as_array().unwrap().len();
    assert_eq!((delayed("a").await, delayed("b").await, matches("ada").await, matches("bo").await), (0, 1, 0, 1));
    assert!(!json!(ops.listing("/v1/usage?by=user&").await).to_string().contains("ada"));
}
