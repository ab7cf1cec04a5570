//! What each failure of a model server is taken for, and whether it is tried again.

use std::num::NonZeroU32;
use std::time::Duration;

use flowact::model::*;
use serde_json::json;

use super::server::*;

/// The fault, and how many requests were made.
async fn outcome(wire: Wire, reply: Reply) -> (Fault, usize) {
    let server = Server::start(wire, [reply]).await;
    (server.ask(&hello()).await.unwrap_err().fault, server.seen().len())
}

#[tokio::test]
async fn an_error_means_the_same_as_a_status_inside_a_200_and_inside_a_stream() {
    let cases = [
        (400, json!({"type": "invalid_request_error", "message": "no"}), Fault::Refused, 1),
        (401, json!({"type": "authentication_error", "message": "who?"}), Fault::Setup, 1),
        (404, json!({"code": 404, "message": "no such model"}), Fault::Setup, 1),
        (
            429,
            json!({"code": "rate_limit_exceeded", "message": "context window of tokens a minute"}),
            Fault::RateLimited,
            4,
        ),
        (429, json!({"code": "rate_limit_exceeded", "message": "Request too large for m"}), Fault::ContextOverflow, 1),
        (429, json!({"code": "insufficient_quota", "message": "pay"}), Fault::Quota, 1),
        (400, json!({"type": "invalid_request_error", "message": "Your credit balance is too low"}), Fault::Quota, 1),
        (400, json!({"code": "context_length_exceeded", "message": "long"}), Fault::ContextOverflow, 1),
        (500, json!({"message": "The prompt is longer than the maximum model length of 8"}), Fault::ContextOverflow, 1),
        (400, json!({"message": "prompt is too long: 9 tokens > 8 maximum"}), Fault::ContextOverflow, 1),
        (500, json!({"code": 500, "message": "Context size has been exceeded."}), Fault::ContextOverflow, 1),
        (529, json!({"type": "overloaded_error", "message": "Overloaded"}), Fault::Unavailable, 4),
        (500, json!("it broke"), Fault::Unavailable, 4),
    ];
    for wire in [Wire::ChatCompletions, Wire::Responses, Wire::Anthropic] {
        for (status, error, fault, requests) in &cases {
            let (body, event) = (json!({"error": error}), json!({"type": "error", "error": error}));
            let statuses = [*status, 200].map(|status| Reply::json(status, body.clone()));
            for reply in statuses.into_iter().chain([Reply::events([body]), Reply::events([event])]) {
                assert_eq!(outcome(wire, reply).await, (*fault, *requests), "{wire:?} {error}");
            }
        }
    }
}

#[tokio::test]
async fn listeners_discard_what_a_failed_attempt_streamed() {
    let half = delta(json!({"content": "half"}));
    let broken = Reply::events([half.clone(), json!({"error": {"code": 502, "message": "upstream"}})]);
    let whole = Reply::deltas([json!({"content": "whole"})], "stop");
    let server = Server::chat([broken, Reply::error(503, "busy"), Reply::events([half]), whole]).await;
    let heard = Heard::default();
    assert_eq!(&*server.ask_heard(&hello(), &heard).await.unwrap().text, "whole");
    assert_eq!(heard.all(), ["half", "<discard>", "half", "<discard>", "whole"]);
}

#[tokio::test]
async fn listeners_keep_the_words_that_a_stop_cuts_off_as_the_conversation_does() {
    let server = Server::chat([Reply::events([delta(json!({"content": "half"}))]).then_silence()]).await;
    let runtime = crate::support::builder(&[("chat", "kind: chat")]).models(server.models()).start().await.unwrap();
    let mut events = runtime.instance("chat", "x").stream(json!({"text": "hi"})).await.unwrap();
    while !matches!(events.next().await.unwrap().unwrap().kind, flowact::EventKind::Token { .. }) {}
    assert_eq!(events.run().stop().await.unwrap().said.as_deref(), Some("half"));
    while let Some(event) = events.next().await {
        assert!(!matches!(event.unwrap().kind, flowact::EventKind::Discard));
    }
}

#[tokio::test]
async fn a_stream_cut_at_any_byte_is_never_a_short_answer() {
    let whole = Reply::deltas([json!({"content": "né"}), json!({"content": "e"})], "stop").chunks.remove(0);
    let cuts = (0..whole.len() - "\n\n".len()).map(|end| Reply::raw(200, "text/event-stream", &whole[..end]));
    let count = cuts.len();
    let mut server = Server::chat(cuts).await;
    server.config.attempts = NonZeroU32::MIN;
    let model = server.models().resolve(None).unwrap();
    for end in 0..count {
        assert_eq!(model.complete(&hello(), &()).await.unwrap_err().fault, Fault::Unavailable, "{end}");
    }
}

#[tokio::test]
async fn silence_meets_the_idle_or_the_total_deadline() {
    for setting in ["idle_timeout", "timeout"] {
        let mut server = Server::chat([Reply::events([delta(json!({"content": "half"}))]).then_silence()]).await;
        let deadline = if setting == "timeout" { &mut server.config.timeout } else { &mut server.config.idle_timeout };
        *deadline = Duration::from_millis(20);
        let error = server.ask(&hello()).await.unwrap_err();
        assert_eq!(error.fault, Fault::Unavailable);
        assert!(error.message.ends_with(&format!("20ms (the provider's `{setting}`) (4 attempts)")), "{error}");
    }
}

#[tokio::test]
async fn a_server_that_never_finishes_connecting_meets_the_connect_deadline() {
    let mute = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let origin = format!("https://{}", mute.local_addr().unwrap());
    let mut server = Server::chat([]).await;
    server.config.url = Some(format!("{origin}/v1?key=hush"));
    server.config.connect_timeout = Duration::from_millis(20);
    let error = server.ask(&hello()).await.unwrap_err();
    assert_eq!(error.fault, Fault::Unavailable, "{error}");
    assert!(
        error.message.contains(&format!("cannot be reached at {origin}:")) && !error.message.contains("hush"),
        "{error}"
    );
}

#[tokio::test]
async fn an_empty_200_is_an_error() {
    let bare = [Reply::raw(200, "application/json", ""), Reply::json(200, json!({})), Reply::events([])];
    for wire in [Wire::ChatCompletions, Wire::Responses, Wire::Anthropic] {
        for reply in bare.iter().cloned().chain([Reply::text(""), Reply::deltas([], "stop")]) {
            assert_eq!(outcome(wire, reply).await, (Fault::Unavailable, 4));
        }
    }
}

#[tokio::test]
async fn a_reply_that_spent_its_tokens_on_thinking_says_so_and_is_not_retried() {
    let server = Server::chat([Reply::deltas([json!({"reasoning": "hm"})], "length")]).await;
    assert!(server.ask(&hello()).await.unwrap_err().message.contains("raise `max_tokens`"));
    assert_eq!(server.seen().len(), 1);
}

#[tokio::test]
async fn a_429_slows_every_caller_of_the_provider() {
    let mut server = Server::chat([Reply::error(429, "slow").header("retry-after-ms", "200"), Reply::text("hi")]).await;
    server.config.attempts = NonZeroU32::MIN;
    let models = server.models();
    assert_eq!(models.resolve(None).unwrap().complete(&hello(), &()).await.unwrap_err().fault, Fault::RateLimited);
    models.clone().resolve(Some("p/another")).unwrap().complete(&hello(), &()).await.unwrap();
    assert!(server.seen()[1].at - server.seen()[0].at >= Duration::from_millis(200));
}

#[tokio::test]
async fn a_junk_retry_after_is_ignored_and_an_endless_one_fails_at_once() {
    let limited = |after| Reply::error(429, "slow").header("retry-after", after);
    assert_eq!(outcome(Wire::ChatCompletions, limited("-inf")).await, (Fault::RateLimited, 4));
    assert_eq!(outcome(Wire::ChatCompletions, limited("9999999999999999999")).await, (Fault::RateLimited, 1));
}

#[tokio::test]
async fn a_reply_past_the_size_cap_is_refused_streamed_or_not() {
    for kind in ["application/json", "text/event-stream"] {
        let mut server = Server::chat([Reply::raw(200, kind, "x".repeat(5000)).then_silence()]).await;
        server.config.max_reply_bytes = 4096;
        assert!(server.ask(&hello()).await.unwrap_err().message.contains("more than 4096 bytes"));
        assert_eq!(server.seen().len(), 1);
    }
}

#[tokio::test]
async fn an_error_is_one_short_line_without_the_key() {
    let mut server = Server::chat([Reply::error(401, &"Bad key sk-0123456789\n\u{1b}".repeat(999))]).await;
    server.config = server.config.with_key("sk-0123456789");
    let message = server.ask(&hello()).await.unwrap_err().message;
    assert!(message.starts_with("p/m answered 401: Bad key [key] Bad") && message.len() < 1000, "{message}");
    assert!(!format!("{message} {:?}", server.config).contains("sk-") && !message.contains(char::is_control));
}

#[tokio::test]
async fn a_redirect_or_a_web_page_points_to_the_url() {
    for reply in [Reply::raw(307, "text/plain", "").header("location", "/v2"), Reply::raw(200, "text/html", "<p>")] {
        let server = Server::chat([reply]).await;
        let error = server.ask(&hello()).await.unwrap_err();
        assert!(error.fault == Fault::Setup && error.message.contains("URL") && server.seen().len() == 1, "{error}");
    }
}

#[tokio::test]
async fn an_error_in_any_form_after_the_first_tokens_is_no_short_answer() {
    let error = json!({"object": "error", "code": 400, "message": "the request exceeds the context size"});
    for line in [format!("data: {error}"), format!("error: {error}"), error.to_string()] {
        let stream = format!("data: {}\n\n{line}\n\ndata: [DONE]\n\n", delta(json!({"content": "The answer is"})));
        let reply = Reply::raw(200, "text/event-stream", stream);
        assert_eq!(outcome(Wire::ChatCompletions, reply).await, (Fault::ContextOverflow, 1), "{line}");
    }
}

#[tokio::test]
async fn tokens_that_went_on_reasoning_alone_count_against_the_budget() {
    let choice = json!({"message": {"reasoning_content": "hm"}, "finish_reason": "length"});
    let reply = json!({"choices": [choice], "usage": {"prompt_tokens": 500, "completion_tokens": 8000}});
    let server = Server::chat([Reply::json(200, reply)]).await;
    let flow = "{kind: chat, model: p/m, retry: {attempts: 5, backoff: 1ms}, budget: {tokens: 1000}}";
    let runtime = crate::support::builder(&[("flow", flow)]).models(server.models()).start().await.unwrap();
    let run = runtime.instance("flow", "x").send(json!({"text": "a"})).await.unwrap();
    assert_eq!((run.usage.output_tokens, server.seen().len()), (Some(8000), 1));
}

#[tokio::test]
async fn an_error_does_not_quote_the_values_of_the_query_or_the_headers() {
    let mut server = Server::chat([Reply::error(404, "no /v1?key=in-the-query for in-a-header")]).await;
    server.config.query.insert("key".into(), "in-the-query".into());
    server.config.headers.insert("x-token".into(), "in-a-header".into());
    let error = server.ask(&hello()).await.unwrap_err();
    assert!(error.message.contains("no /v1?key=[key] for [key]"), "{error}");
}

#[tokio::test]
async fn the_tokens_of_empty_replies_are_added_to_those_of_the_answer() {
    let reply = |text| {
        let choice = json!({"message": {"content": text}, "finish_reason": "stop"});
        Reply::json(200, json!({"choices": [choice], "usage": {"prompt_tokens": 100, "completion_tokens": 1}}))
    };
    let server = Server::chat([reply(""), reply(""), reply("hi")]).await;
    assert_eq!(server.ask(&hello()).await.unwrap().tokens, Some(Tokens::new(300, 3)));
}

#[tokio::test]
async fn with_patience_runs_outlast_an_outage_and_few_requests_try_the_provider() {
    let replies = std::iter::repeat_n(Reply::error(503, "down"), 9).chain([Reply::text("back")]);
    let mut server = Server::chat(replies).await;
    (server.config.patience, server.config.attempts) = (Some(Duration::from_secs(600)), NonZeroU32::new(8).unwrap());
    let chat = "{kind: chat, stream: false, budget: {model_calls: 1}}";
    let runtime = flowact::Runtime::builder().models(server.models()).flow_text("chat", chat).start().await.unwrap();
    let tell = async |id: usize| runtime.instance("chat", &id.to_string()).tell(json!({"text": "hi"})).await.unwrap();
    let mut runs = vec![tell(0).await];
    server.has_seen(9).await;
    for id in 1..20 {
        runs.push(tell(id).await);
    }
    for run in runs {
        assert_eq!(run.reply::<serde_json::Value>().await.unwrap()["text"], "back");
    }
    let seen = server.seen();
    assert!(seen.len() == 29 && seen[9].at - seen[7].at >= Duration::from_secs(2));
}

#[tokio::test]
async fn a_refused_request_gives_its_tokens_back() {
    let mut server = Server::chat([Reply::error(400, "prompt is too long"), Reply::text("fine")]).await;
    server.config.tokens_per_minute = NonZeroU32::new(1000);
    let model = server.models().resolve(None).unwrap();
    let long = Request::new(vec![Turn::new(Role::User, "word ".repeat(40_000))]);
    assert_eq!(model.complete(&long, &()).await.unwrap_err().fault, Fault::ContextOverflow);
    // The estimate would hold the next request for fifty minutes.
    tokio::time::timeout(Duration::from_secs(60), model.complete(&hello(), &())).await.unwrap().unwrap();
}
