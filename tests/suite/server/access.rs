//! Keys, tenants, rates, and the checks of `Host` and `Origin`.

use flowact::server::{Server, ServerConfig};
use reqwest::Method;
use serde_json::json;

use super::harness::*;

const KEYS: &str =
    "keys = [{key = 'ops'}, {key = 'a1', tenant = 'a'}, {key = 'a2', tenant = 'a'}, {key = 'b1', tenant = 'b'}]";

/// Every documented route, with its path filled in.
pub fn routes(api: &Client, run: &str, question: &str) -> Vec<(Method, String)> {
    let paths = api.document["paths"]
        .as_object()
        .unwrap()
        .iter()
        .filter(|(path, _)| !["/healthz", "/readyz"].contains(&path.as_str()));
    let routes = paths.flat_map(|(path, methods)| {
        let path = path.replace("{flow}", "approve").replace("{id}", "x").replace("{run}", run);
        let path = path.replace("{question}", question);
        methods.as_object().unwrap().keys().map(move |method| (method.to_uppercase().parse().unwrap(), path.clone()))
    });
    routes.collect()
}

#[tokio::test]
async fn every_route_with_data_needs_a_key() {
    let api = serve(KEYS).await;
    for stranger in [api.client.clone(), api.with_key("a"), api.with_key("a11"), api.with("authorization", "Basic a1")]
    {
        for (method, path) in routes(&api, "run", "question") {
            assert_eq!(refusal(stranger.call(method, &path, "{}").await), (401, "unauthorized".into()), "{path}");
        }
    }
    assert_eq!((api.get("/healthz").await.0, api.get("/readyz").await.0), (200, 200));
    assert_eq!(api.with("authorization", "bearer  a1").get("/v1/runs").await.0, 200);
}

#[tokio::test]
async fn a_tenant_reaches_nothing_of_anothers_by_any_route() {
    let api = serve(KEYS).await;
    let (_, run) = api.with_key("a1").post(&messages("approve/x"), json!({})).await;
    let (id, question) = (run["run"].as_str().unwrap(), run["questions"][0]["id"].as_str().unwrap());
    for other in [api.with_key("b1"), api.with_key("ops")] {
        let names_it = |(_, path): &(Method, String)| {
            path.contains(id) || path.ends_with("/instances/x") || path.ends_with("/rewind")
        };
        let routes: Vec<_> = routes(&api, id, question)
            .into_iter()
            .filter(names_it)
            .filter(|(method, _)| method != Method::PUT)
            .collect();
        assert_eq!(routes.len(), 15);
        for (method, path) in routes {
            let body = match path.rsplit('/').next() {
                _ if method == Method::PATCH => json!({"title": "mine"}),
                Some("fork") => json!({"at": ""}),
                Some("rewind") => json!({"before": id}),
                _ => json!({"ok": true}),
            }
            .to_string();
            assert_eq!(refusal(other.call(method, &path, body).await), (404, "not_found".into()), "{path}");
        }
        for path in ["/v1/runs?", "/v1/runs?flow=approve&instance=x&", "/v1/questions?", "/v1/flows/approve/instances?"]
        {
            assert!(other.listing(path).await.is_empty(), "{path}");
        }
    }
    assert_eq!(api.with_key("a2").get(&of_run(&run, "")).await.1, run);
    assert_eq!(refusal(api.with_key("a1").get("/metrics").await), (403, "forbidden".into()));
    assert!(api.with_key("ops").metrics().await.contains("flowact_live_instances"));
}

#[tokio::test]
async fn addresses_keys_sends_and_topics_stay_within_a_tenant() {
    let api = serve_with(KEYS, |all| {
        all.flow_text("listener", "{kind: chat, subscribe: [news]}")
            .flow_text("caller", "{kind: send, to: listener/x}")
            .flow_text("crier", "{kind: send, topic: news}")
    })
    .await;
    let (one, other) = (api.with_key("a1"), api.with_key("b1"));
    let first = one.with("idempotency-key", "k").say("listener/x", "secret").await;
    other.say("crier/x", "hear this").await;
    assert_eq!(other.say("caller/x", "hi").await["output"]["text"], "1|hi");
    assert_eq!(other.with("idempotency-key", "k").say("listener/x", "mine").await["output"]["text"], "3|mine");
    let chat = json!({"model": "listener", "messages": [{"role": "user", "content": "more"}]});
    let (_, reply) = other.with("flowact-instance", "x").post("/v1/chat/completions", chat).await;
    assert_eq!(reply["choices"][0]["message"]["content"], "5|more");
    assert_eq!(one.listing("/v1/runs?").await, [first]);
}

#[tokio::test]
async fn each_key_has_its_own_rate() {
    let api =
        serve("requests_per_minute = 1\nkeys = [{key = 'slow'}, {key = 'quick', requests_per_minute = 100}]").await;
    assert_eq!(api.with_key("slow").get("/v1/runs").await.0, 200);
    let refused = api.with_key("slow").request(Method::GET, "/v1/runs").send().await.unwrap();
    let wait: u64 = refused.headers()["retry-after"].to_str().unwrap().parse().unwrap();
    assert!(refused.status() == 429 && (1..=60).contains(&wait));
    for _ in 0..3 {
        assert_eq!(api.with_key("quick").get("/v1/runs").await.0, 200);
    }
}

#[tokio::test]
async fn without_a_key_a_foreign_host_or_origin_is_refused() {
    let api = serve("hosts = ['flows.test']\norigins = ['https://app.test']").await;
    for (header, value, status) in [
        ("host", "localhost:1", 200),
        ("host", "[::1]:8080", 200),
        ("host", "FLOWS.test:443", 200),
        ("host", "other.test", 403),
        ("host", "localhost.other.test", 403),
        ("origin", &*api.url, 200),
        ("origin", "https://app.test", 200),
        ("origin", "http://app.test", 403),
        ("origin", "http://127.0.0.1:1", 403),
        ("origin", "null", 403),
    ] {
        assert_eq!(api.with(header, value).get("/v1/runs").await.0, status, "{header}: {value}");
    }
    assert_eq!(api.with("host", "other.test").get("/healthz").await.0, 200);
}

#[tokio::test]
async fn only_listed_origins_get_cors_headers_and_a_preflight_needs_no_key() {
    let api = serve(&format!("origins = ['https://app.test']\n{KEYS}")).await;
    for (origin, is_allowed) in [("https://app.test", true), ("https://other.test", false)] {
        let page = api.with("origin", origin).with("host", "any.test");
        let asking = page.with("access-control-request-method", "POST");
        let asking = asking.with("access-control-request-headers", "authorization");
        let preflight = asking.request(Method::OPTIONS, &messages("talk/x")).send().await.unwrap();
        assert_eq!(preflight.headers()["access-control-allow-headers"], "authorization");
        let refused = page.request(Method::GET, "/v1/runs").send().await.unwrap();
        for (reply, status) in [(preflight, 200), (refused, 401)] {
            assert_eq!(reply.status(), status);
            assert_eq!(reply.headers().contains_key("access-control-allow-origin"), is_allowed);
        }
    }
}

#[tokio::test]
async fn a_mistake_in_the_settings_is_named_without_the_key() {
    let runtime = crate::support::builder(&[]).start().await.unwrap();
    for (settings, cause) in [
        ("keys = [{key = 'SECRET'}, {key = 'SECRET', tenant = 'b'}]", "key 2: it is the same"),
        ("keys = [{key = 'SECRET', tenant = 'a/b'}]", "holds a `/`"),
        ("keys = [{key = 'SECRET ä'}]", "only ASCII"),
        ("keys = [{key = 'SECRET', requests_per_minute = 0}]", "at least 1"),
        ("keys = [{key_env = 'SECRET_OF_NO_VARIABLE'}]", "is not set"),
        ("keys = [{key = ' '}]", "it is empty"),
        ("keys = [{tenant = 'a'}]", "either `key` or `key_env`"),
        ("origins = ['*']", "add a key"),
        ("origins = ['https://app.test/']", "without a path"),
        ("hosts = ['flows.test:80']", "a bare name"),
        ("streams = 0", "`streams` must be from 1"),
        ("drain = '1000years'", "at most a day"),
    ] {
        let config: ServerConfig = toml::from_str(settings).unwrap();
        let error = Server::new(runtime.clone(), config).err().unwrap();
        assert!(error.message().contains(cause) && !error.message().contains("SECRET"), "{settings}: {error}");
    }
}

#[tokio::test]
async fn clients_reach_only_the_flows_that_are_offered() {
    let with_part = |all: flowact::Builder| {
        all.flow_text("part", "{kind: chat, category: part}").flow_text("front", "{kind: send, to: part/x}")
    };
    let hello = || json!({"text": "hi"});
    for (settings, hidden) in [("", &["part", "support_orders"][..]), ("flows = ['front']", &["part", "talk"])] {
        let api = serve_with(settings, with_part).await;
        let listed = api.listing("/v1/flows?").await;
        for flow in hidden {
            assert!(listed.iter().all(|listed| listed["name"] != *flow));
            assert_eq!(api.post(&messages(&format!("{flow}/x")), hello()).await.0, 404);
            let chat = json!({"model": flow, "messages": [{"role": "user", "content": "hi"}]});
            assert_eq!(api.post("/v1/chat/completions", chat).await.0, 404);
        }
        assert_eq!(api.say("front/x", "hi").await["output"]["text"], "1|hi");
        let within = &api.listing("/v1/runs?flow=part&").await[0];
        assert_eq!(api.post(&of_run(within, "/fork"), json!({"at": "@model"})).await.0, 404);
    }
    let api = serve_with("flows = ['part']", with_part).await;
    assert_eq!(api.post(&messages("part/x"), hello()).await.0, 200);
}

#[tokio::test]
async fn a_part_stays_hidden_when_a_file_of_its_name_builds_on_it() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("support_orders.yaml"), "use: support_orders").unwrap();
    let api = serve_with("", |all| all.flows(folder.path())).await;
    assert_eq!(api.post(&messages("support_orders/ada"), json!({"refund": 1002})).await.0, 404);
}

#[tokio::test]
async fn a_tenant_is_branched_only_into_one_whose_key_the_caller_has() {
    let api = serve(KEYS).await;
    let (own, to_b) = (api.with_key("a1"), json!({"to": "b"}));
    own.say("talk/x", "hello").await;
    for caller in [
        own.clone(),
        own.with("flowact-target-key", "a2"),
        own.with("flowact-target-key", "b1").with("flowact-user", "ann"),
    ] {
        assert_eq!(refusal(caller.post("/v1/branch", to_b.clone()).await), (403, "forbidden".into()));
    }
    let entitled = own.with("flowact-target-key", "b1");
    assert_eq!(entitled.post("/v1/branch", to_b.clone()).await, (200, json!({"instances": 1})));
    assert_eq!(entitled.post("/v1/branch", to_b).await.0, 409);
    assert_eq!(api.with_key("b1").get("/v1/flows/talk/instances/x").await.0, 200);
}
