//! Quotas, budgets of cost, and the sums of usage.

use futures_util::future::join_all;
use reqwest::Method;
use serde_json::json;

use super::{harness::*, issuer::*};

#[tokio::test]
async fn a_users_quota_holds_for_messages_at_once_for_what_they_cause_and_after_an_erasure() {
    let relay = "{kind: send, to: 'talk/{{ flow.id }}'}";
    let (api, _issuer) =
        serve_users(&["relay"], "quota = {model_calls = 5, per = '1h'}", |it| it.flow_text("relay", relay)).await;
    let (ada, ops, hi) = (api.as_user("ada", &[]), api.with_key("ops"), json!({"text": "hi"}));
    let first = ada.with("idempotency-key", "k").say("relay/first", "hi").await;
    let send = async |id| ada.post(&messages(&format!("relay/{id}")), hi.clone()).await.1;
    let (done, refused): (Vec<_>, _) =
        join_all((0..20).map(send)).await.into_iter().partition(|run| run["status"] == "done");
    assert_eq!(done.len(), 4);
    assert!(refused.iter().all(|refusal| refusal["error"]["code"] == "budget_exceeded"), "{refused:?}");
    assert_eq!(ada.with("idempotency-key", "k").say("relay/first", "hi").await, first);
    assert_eq!(api.as_user("bo", &[]).say("relay/his", "hi").await["status"], "done");

    let usage = json!({"model_calls": 5, "input_tokens": 50, "output_tokens": 25, "cost": 1.25});
    assert_eq!(ops.listing("/v1/usage?by=user&").await[0], json!({"user": "ada", "usage": usage}));
    assert_eq!(ops.listing("/v1/usage?by=flow&user=ada&").await, [json!({"flow": "talk", "usage": usage})]);
    let today = ops.listing("/v1/usage?by=day&").await.pop().unwrap();
    assert_eq!(
        ops.listing(&format!("/v1/usage?by=day&since={0}&until={0}&", today["day"].as_str().unwrap())).await,
        [today]
    );
    assert_eq!((ops.get("/v1/usage?since=soon").await.0, ops.get("/v1/usage?bye=user").await.0), (422, 400));

    assert_eq!(ops.call(Method::DELETE, "/v1/users/ada", "").await.0, 200);
    let again = ada.request(Method::POST, &messages("relay/anew")).body(hi.to_string()).send().await.unwrap();
    let renewal: u64 = again.headers()["retry-after"].to_str().unwrap().parse().unwrap();
    assert!(again.status() == 429 && (3000..=3600).contains(&renewal), "{again:?}");
}

#[tokio::test]
async fn a_tenants_quota_counts_the_cost_of_all_its_keys() {
    let keys = "keys = [{key = 'a1', tenant = 'a', quota = {cost = 0.5, per = '1day'}}, {key = 'a2', tenant = 'a'}, {key = 'b'}]";
    let api = serve(keys).await;
    let mut statuses = Vec::new();
    for key in ["a1", "a2", "a2", "b"] {
        statuses.push(api.with_key(key).post(&messages("talk/x"), json!({"text": "hi"})).await.0);
    }
    assert_eq!(statuses, [200, 200, 429, 200]);
    assert_eq!(api.with_key("b").listing("/v1/usage?by=tenant&").await[0]["usage"]["model_calls"], 1);
}

#[tokio::test]
async fn a_budget_of_cost_reaches_the_instances_that_are_asked() {
    let steps = ["{kind: send, to: talk/x}"; 4].join(", ");
    let spender = format!("{{kind: sequential, budget: {{cost: 0.6, tokens: 1000}}, steps: [{steps}]}}");
    let run = serve_with("", |builder| builder.flow_text("spender", &spender)).await.say("spender/x", "hi").await;
    assert_eq!((&run["error"]["code"], &run["usage"]["cost"]), (&json!("budget_exceeded"), &json!(0.75)));
    assert!(run["error"]["message"].as_str().unwrap().contains("0.6 in cost"), "{run}");
}
