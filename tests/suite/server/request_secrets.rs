//! Secrets that come with a request.

use axum::response::IntoResponse;
use flowact::{Builder, Secrets, atomic::HttpAccess};
use flowact_actors::journal::MemoryJournal;
use serde_json::json;

use super::harness::*;
use crate::tools::site::Site;

const HEADER: &str = "Flowact-Secret-User-Token";

fn with_secret(builder: Builder) -> Builder {
    builder.service(Secrets::default().per_request(["user_token"])).service(HttpAccess::default())
}

#[tokio::test]
async fn a_secret_reaches_an_asked_instance_is_gone_after_a_restart_and_can_be_brought_again() {
    let site = Site::start(|visit| Some(format!("{:?}", visit.headers["authorization"]).into_response())).await;
    let fetch = format!(
        "{{kind: http, once: true, url: 'http://{}', headers: {{Authorization: '{{{{ secrets.user_token }}}}'}}}}",
        site.host
    );
    let desk = "{kind: agent, tools: [{name: me, approve: true, kind: send, to: 'fetch/{{ flow.id }}'}]}";
    let store = MemoryJournal::default();
    let start = || {
        serve_with("", |it| {
            with_secret(it)
                .journal(std::sync::Arc::new(store.clone()))
                .flow_text("fetch", &fetch)
                .flow_text("desk", desk)
        })
    };
    let (api, yes) = (start().await, json!({"approved": true}));
    let mut waiting = Vec::new();
    for id in ["kept", "answered", "resumed"] {
        waiting.push(api.with(HEADER, format!("s3cr3t-{id}")).say(&format!("desk/{id}"), "!me").await);
    }
    let kept = api.post(&answer_to(&waiting[0]), yes.clone()).await.1;
    assert!(kept["output"]["text"].as_str().unwrap().contains("[secret]"), "{kept}");
    api.runtime.shutdown(std::time::Duration::ZERO).await.unwrap();

    let api = start().await;
    assert_eq!(api.with(HEADER, "s3cr3t-2").post(&answer_to(&waiting[1]), yes.clone()).await.1["status"], "done");
    let failed = api.post(&answer_to(&waiting[2]), yes).await.1;
    assert!(failed["error"]["message"].as_str().unwrap().contains("`user_token`"), "{failed}");
    assert_eq!(api.with(HEADER, "s3cr3t-3").post(&of_run(&failed, "/resume"), json!({})).await.1["status"], "done");
    let sent = Vec::from_iter(site.visits().into_iter().map(|visit| visit.headers["authorization"].clone()));
    assert_eq!(sent, ["s3cr3t-kept", "s3cr3t-2", "s3cr3t-3"]);
    for run in api.listing("/v1/runs?").await {
        let record = format!(
            "{:?}{:?}",
            api.get(&of_run(&run, "/trace")).await,
            api.stream(&of_run(&run, "/events"), None).await.all().await
        );
        assert!(!record.contains("s3cr3t"), "{record}");
    }
    assert_eq!(api.with("Flowact-Secret-Other", "x").post(&messages("talk/x"), json!({"text": "hi"})).await.0, 400);
}

#[tokio::test]
async fn a_secret_cannot_choose_a_private_host() {
    let site = Site::giving("inside").await;
    let fetch = "{kind: http, url: '{{ secrets.user_token }}'}";
    let api = serve_with("", |builder| with_secret(builder).flow_text("fetch", fetch)).await;
    let run = api.with(HEADER, format!("http://{}/", site.host)).say("fetch/x", "").await;
    assert_eq!((&run["status"], site.visits().len()), (&json!("failed"), 0));
}

#[cfg(feature = "mcp")]
#[tokio::test]
async fn each_requests_key_has_its_own_connection_to_an_mcp_server() {
    let other = serve("keys = [{key = 'key-of-a', tenant = 'a'}, {key = 'key-of-b', tenant = 'b'}]").await;
    let mut server = flowact::mcp::McpServer::url(format!("{}/mcp", other.url));
    server.key_secret = Some("user_token".into());
    let call = "{kind: mcp, server: other, tool: talk}";
    let api = serve_with("", |builder| with_secret(builder).mcp_server("other", server).flow_text("call", call)).await;
    for key in ["key-of-a", "key-of-b", "key-of-a"] {
        assert_eq!(api.with(HEADER, key).say("call/x", "hi").await["status"], "done");
    }
    let runs = async |key| other.with_key(key).listing("/v1/runs?").await.len();
    assert_eq!((runs("key-of-a").await, runs("key-of-b").await), (2, 1));
    assert_eq!(api.say("call/x", "hi").await["error"]["reason"], "secret_gone");
}
