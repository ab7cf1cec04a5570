//! What real providers refuse, send and charge, each as a scripted server has it.

use flowact::{Config, Runtime, model::*};
use serde_json::{Value, json};

use super::server::*;

/// A reply that all three wire formats can read, with 1,000 tokens read, of which 800 were cached.
fn in_any_wire() -> Reply {
    let text = json!([{"type": "text", "text": "hi"}]);
    let cached = json!({"cached_tokens": 800});
    Reply::json(
        200,
        json!({
            "choices": [{"message": {"content": "hi"}, "finish_reason": "stop"}],
            "output": [{"type": "message", "content": text}],
            "content": text,
            "usage": {
                "prompt_tokens": 1000, "completion_tokens": 0, "prompt_tokens_details": cached,
                "input_tokens": 1000, "output_tokens": 0, "input_tokens_details": cached,
            },
        }),
    )
}

/// The server under a built-in provider's name.
fn posing_as(server: &Server, provider: &str, model: &str) -> std::sync::Arc<dyn Model> {
    let models = Models::new(ModelsConfig::default().with_provider(provider, server.config.clone())).unwrap();
    models.resolve(Some(&format!("{provider}/{model}"))).unwrap()
}

/// Each call in a turn of its own, with its result.
fn after_calls(calls: &[(&str, &str)]) -> Request {
    let mut request = hello();
    for (id, name) in calls {
        let (mut turn, call) = (Turn::new(Role::Assistant, " "), ToolCall::new(*id, *name, Default::default()));
        turn.tool_calls.push(call.clone());
        request.messages.extend([turn, result_of(&call)]);
    }
    request
}

#[tokio::test]
async fn a_flows_params_win_over_an_aliass_and_those_over_a_providers() {
    let server = Server::start(Wire::Responses, [in_any_wire()]).await;
    let settings = format!(
        "model = 'deep'\naliases.deep = {{model = 'p/m', params = {{reasoning_effort = 'high', seed = 1}}}}\n\
         [providers.p]\nurl = '{}'\nwire = 'responses'\nparams = {{reasoning_effort = 'low', top_p = 0.5}}",
        server.config.url.as_ref().unwrap()
    );
    let builder = Runtime::builder().config(toml::from_str::<Config>(&settings).unwrap()).unwrap();
    let runtime = builder.flow_text("f", "{kind: chat, params: {seed: 2, top_p: null}}").start().await.unwrap();
    runtime.instance("f", "x").ask::<Value>(json!({"text": "a"})).await.unwrap();
    let body = &server.seen()[0].body;
    assert_eq!(json!([body["reasoning"], body["seed"], body["top_p"]]), json!([{"effort": "high"}, 2, 0.5]));
}

#[tokio::test]
async fn a_refused_token_limit_goes_under_its_other_name_from_then_on() {
    let server = Server::chat([Reply::error(400, "Unsupported parameter: 'max_tokens'"), Reply::text("hi")]).await;
    let model = posing_as(&server, "p", "m");
    for _ in 0..2 {
        model.complete(&with_params(json!({"max_tokens": 9})), &()).await.unwrap();
    }
    let limits =
        server.seen().into_iter().map(|seen| json!([seen.body["max_tokens"], seen.body["max_completion_tokens"]]));
    assert_eq!(limits.collect::<Value>(), json!([[9, null], [null, 9], [null, 9]]));
}

#[tokio::test]
async fn calls_go_back_with_allowed_names_ids_of_their_own_and_no_empty_text() {
    let server = Server::chat([Reply::text("hi")]).await;
    let request = after_calls(&[("functions.add:0", "functions.add"), ("functions.add:0", "add")]);
    for provider in ["p", "mistral", "deepseek"] {
        posing_as(&server, provider, "m").complete(&request, &()).await.unwrap();
        let turns = server.seen().pop().unwrap().body["messages"].take();
        let ids = [1, 3].map(|place| turns[place]["tool_calls"][0]["id"].as_str().unwrap());
        assert_eq!(json!(ids), json!([turns[2]["tool_call_id"], turns[4]["tool_call_id"]]));
        assert!(ids[0] != ids[1] && ids[1].len() == 9 && (ids[0].len() == 9) == (provider == "mistral"), "{ids:?}");
        assert_eq!(
            json!([turns[1]["content"], turns[1]["tool_calls"][0]["function"]["name"]]),
            json!([null, "functions_add"])
        );
        assert_eq!(turns[1].get("reasoning_content").is_some(), provider == "deepseek");
    }
}

#[tokio::test]
async fn a_reasoning_field_that_came_empty_goes_back_empty() {
    let call = json!({"id": "1", "function": {"name": "weather", "arguments": "{}"}});
    let server = Server::chat([Reply::message(json!({"reasoning_content": "", "tool_calls": [call]}))]).await;
    let (own, other) = server.send_back(server.ask(&hello()).await.unwrap()).await;
    assert_eq!([own, other].map(|body| body["messages"][1]["reasoning_content"].clone()), [json!(""), json!(null)]);
}

#[tokio::test]
async fn errors_are_read_as_their_providers_word_them() {
    for (status, message, fault) in [
        (400, "Your request exceeded model token limit: 8192", Fault::ContextOverflow),
        (400, "Range of input length should be [1, 30720]", Fault::ContextOverflow),
        (400, "Prompt exceeds max length", Fault::ContextOverflow),
        (400, "You have reached your specified API usage limits.", Fault::Quota),
        (400, "tool_use_failed: Failed to call a function.", Fault::Slip),
    ] {
        let error = Server::chat([Reply::error(status, message)]).await.ask(&hello()).await.unwrap_err();
        assert_eq!(error.fault, fault, "{message}");
    }
    // A wait of over two minutes is not sat out, which shows that it was read.
    let details =
        json!([{"error": {"code": 429, "message": "Quota exceeded", "details": [{"retryDelay": "500.25s"}]}}]);
    for reply in [Reply::json(429, details), Reply::error(429, "Please try again in 7m12.5s. Need more?")] {
        let server = Server::chat([reply]).await;
        assert_eq!((server.ask(&hello()).await.unwrap_err().fault, server.seen().len()), (Fault::RateLimited, 1));
    }
}

#[tokio::test]
async fn a_batch_of_embeddings_is_halved_until_the_server_takes_it() {
    let vectors =
        Reply::json(200, json!({"data": [{"index": 0, "embedding": [1.0]}, {"index": 1, "embedding": [2.0]}]}));
    let server = Server::chat([Reply::error(400, "batch size is invalid"), vectors]).await;
    let (model, texts) = (posing_as(&server, "p", "m"), ["a", "b", "c", "d"].map(String::from));
    for _ in 0..2 {
        assert_eq!(model.embed(&texts).await.unwrap().len(), 4);
    }
    let sizes = server.seen().into_iter().map(|seen| seen.body["input"].as_array().unwrap().len());
    assert_eq!(sizes.collect::<Vec<_>>(), [4, 2, 2, 2, 2]);
}

#[tokio::test]
async fn thinking_before_a_lone_tag_is_taken_back_and_the_next_time_held_back() {
    let pieces = ["Lyon? No.\n</th", "ink>", "\n\nParis", "."].map(|piece| json!({"content": piece}));
    let server = Server::chat([Reply::deltas(pieces, "stop")]).await;
    let (model, heard) = (posing_as(&server, "p", "m"), [Heard::default(), Heard::default()]);
    for heard in &heard {
        assert_eq!(&*model.complete(&hello(), heard).await.unwrap().text, "Paris.");
    }
    assert!(heard[0].all().ends_with(&["<discard>".into(), "Paris.".into()]));
    assert_eq!(heard[1].all(), ["Paris", "."]);
}

#[tokio::test]
async fn cached_tokens_are_counted_and_priced_and_openrouter_is_asked_to_cache_for_claude() {
    for wire in [Wire::ChatCompletions, Wire::Responses] {
        let (mut server, mut price) = (Server::start(wire, [in_any_wire()]).await, Price::new(1000.0, 0.0));
        price.cached_input = Some(100.0);
        server.config.prices.insert("m".into(), price);
        let reply = server.ask(&hello()).await.unwrap();
        assert_eq!((reply.tokens.unwrap().cached, reply.cost), (800, Some(0.28)));
    }
    let server = Server::chat([in_any_wire()]).await;
    for model in ["anthropic/claude", "openai/gpt"] {
        posing_as(&server, "openrouter", model).complete(&after_calls(&[("1", "add")]), &()).await.unwrap();
    }
    assert_eq!(
        Vec::from_iter(server.seen().iter().map(|seen| seen.body.get("cache_control").is_some())),
        [true, false]
    );
}

#[tokio::test]
async fn a_pdf_and_a_failed_tools_picture_go_as_each_wire_wants() {
    let (pdf, png) = ("data:application/pdf;base64,AAAA", "data:image/png;base64,BBBB");
    let mut request = after_calls(&[("1", "look")]);
    request.messages[0].images = vec!["data:application/pdf;name=a%20b.pdf;base64,AAAA".into()];
    (request.messages[2].images, request.messages[2].is_error) = (vec![png.into()], true);
    let document =
        json!({"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": "AAAA"}});
    for (wire, places) in [
        (
            Wire::ChatCompletions,
            vec![
                ("/messages/0/content/1", json!({"type": "file", "file": {"filename": "a b.pdf", "file_data": pdf}})),
                ("/messages/2/content", json!("sunny")),
                ("/messages/3/content/1/image_url/url", json!(png)),
            ],
        ),
        (
            Wire::Responses,
            vec![
                ("/input/0/content/1", json!({"type": "input_file", "filename": "a b.pdf", "file_data": pdf})),
                ("/input/2/output/1/image_url", json!(png)),
            ],
        ),
        (
            Wire::Anthropic,
            vec![
                ("/messages/0/content/0", document),
                ("/messages/2/content/0/content/0/source/data", json!("BBBB")),
                ("/messages/2/content/0/is_error", json!(true)),
            ],
        ),
    ] {
        let server = Server::start(wire, [in_any_wire()]).await;
        server.ask(&request).await.unwrap();
        let body = &server.seen()[0].body;
        places.iter().for_each(|(place, wanted)| assert_eq!(body.pointer(place), Some(wanted), "{body}"));
    }
    let blind = Server::chat([Reply::error(400, "image input is not supported"), Reply::text("hi")]).await;
    blind.ask(&request).await.unwrap();
    assert!(!blind.seen()[1].body.to_string().contains("BBBB"));
}

#[tokio::test]
async fn a_model_that_takes_no_seed_is_asked_without() {
    let server =
        Server::start(Wire::Anthropic, [Reply::error(400, "seed: Extra inputs are not permitted"), in_any_wire()])
            .await;
    server.ask(&with_params(json!({"seed": 7}))).await.unwrap();
    assert_eq!(Vec::from_iter(server.seen().iter().map(|seen| seen.body.get("seed").is_some())), [true, false]);
}
