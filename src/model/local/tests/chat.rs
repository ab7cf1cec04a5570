//! Replies, from the network's numbers to many callers at once.

use futures_util::future::{join_all, select};
use safetensors::Dtype;
use serde_json::{Value, json};

use super::tiny::Tiny;
use super::{Heard, SMOL, ask, assert_close};
use crate::model::local::LocalModel;
use crate::model::local::engine::SEATS;
use crate::model::local::net::{Decoder, DecoderConfig, Feed};
use crate::model::{Completion, Fault, Finish, Model, Request, Tokens};

async fn reply(model: &LocalModel, text: &str, params: Value) -> Completion {
    model.complete(&ask(text, params), &()).await.unwrap()
}

/// The expected scores are those of Python's transformers, in float32, for the same folders and tokens.
#[test]
fn each_family_scores_as_transformers_does() {
    let scaling = json!({
        "rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0,
        "original_max_position_embeddings": 128,
    });
    let linear = json!({"rope_parameters": {"rope_type": "linear", "factor": 2.0, "rope_theta": 50.0}});
    let cases = [
        (Tiny::llama(), [-0.3459, -1.7128, -0.6544, -1.9229]),
        (Tiny::llama().set("config.json", json!({"rope_scaling": scaling})), [-0.6927, 0.3396, -0.6225, -2.5733]),
        (Tiny::llama().set("config.json", linear), [-0.7243, 1.9801, 2.0382, -1.5294]),
        (Tiny::decoder("qwen2", Dtype::F16), [1.2210, -2.1053, -1.4090, 0.4474]),
        (Tiny::decoder("qwen3", Dtype::F32), [-0.2332, -0.4595, -1.1985, -0.5204]),
    ];
    let tokens: Vec<u32> = (0..70).map(|index| index * 37 % 258).collect();
    for (tiny, expected) in cases {
        let decoder = Decoder::load(&DecoderConfig::read(&tiny.files()).unwrap(), &tiny.files()).unwrap();
        for size in [1, 33, 70] {
            let memory = &mut decoder.memory();
            let steps = tokens.chunks(size).map(|tokens| decoder.step(&mut [Feed { tokens, memory }]).unwrap());
            assert_close(&steps.last().unwrap()[0], &expected);
        }
    }
}

#[tokio::test]
async fn a_reply_is_streamed_counted_and_cut_at_max_tokens() {
    let (tiny, heard) = (Tiny::llama(), Heard::default());
    let reply = tiny.model().complete(&ask("Hi", json!({"max_tokens": 30, "seed": 1})), &heard).await.unwrap();
    let pieces = heard.pieces.into_inner().unwrap();
    assert!(pieces.len() > 1);
    assert_eq!(pieces.concat(), *reply.text);
    assert_eq!((reply.finish, reply.tokens), (Finish::Length, Some(Tokens::new(20, 30))));
    assert!(reply.model.starts_with("local/"));
}

#[tokio::test]
async fn a_prompts_start_is_read_once_for_a_tenant_and_changes_no_reply() {
    let (tiny, start) = (Tiny::llama(), "The same long start of a prompt. ".repeat(3));
    let model = tiny.model();
    let complete = async |model: &LocalModel, tenant: &str, end: &str| {
        let request = ask(&format!("{start}{end}"), json!({"max_tokens": 20, "seed": 1}));
        let reply = model.complete(&Request { tenant: tenant.into(), ..request }, &()).await.unwrap();
        (reply.text, reply.tokens.unwrap().cached as usize > start.len() / 2)
    };
    let together = join_all(["one", "two", "two"].map(|end| complete(&model, "", end))).await;
    assert_eq!(Vec::from_iter(together.iter().map(|(_, was_known)| *was_known)), [false, true, true]);
    let (afresh, _) = complete(&tiny.model(), "", "two").await;
    assert!(together[1].0 == afresh && together[2].0 == afresh && together[0].0 != afresh);
    assert_eq!(complete(&model, "", "two").await, (afresh.clone(), true));
    assert_eq!(complete(&model, "other", "two").await, (afresh, false));
}

#[tokio::test]
async fn replies_differ_unless_a_seed_is_given() {
    let tiny = Tiny::llama();
    let model = tiny.model();
    let text = async |seed: Value| reply(&model, "Hi", json!({"max_tokens": 40, "seed": seed})).await.text;
    assert_eq!(text(json!(7)).await, text(json!(7)).await);
    assert_ne!(text(Value::Null).await, text(Value::Null).await);
}

#[tokio::test]
async fn any_end_token_of_either_file_ends_a_reply_but_not_at_its_start() {
    for file in ["config.json", "generation_config.json"] {
        let tiny = Tiny::llama().set(file, json!({"eos_token_id": Vec::from_iter(1..258)}));
        let reply = reply(&tiny.model(), "Hi", json!({"temperature": 100, "top_k": 0, "seed": 1})).await;
        assert_eq!((&*reply.text, reply.finish, reply.tokens.unwrap().output), ("!", Finish::Stop, 2));
    }
}

#[tokio::test]
async fn even_a_model_of_random_weights_fits_a_schema_of_choices_and_numbers() {
    let properties = json!({"ok": {"type": "boolean"}, "n": {"type": "integer"}, "to": {"enum": ["<|end|>", "b"]}});
    let schema = json!({"type": "object", "properties": properties, "required": ["ok", "n", "to"]});
    let tiny = Tiny::llama();
    let (model, heard) = (tiny.model(), Heard::default());
    let request = Request { schema: Some(schema.clone().into()), ..ask("Hi", json!({"seed": 1})) };
    let reply = model.complete(&request, &heard).await.unwrap();
    assert!(jsonschema::is_valid(&schema, &serde_json::from_str(&reply.text).unwrap()), "{reply:?}");
    assert_eq!((heard.pieces.into_inner().unwrap().concat(), reply.finish), (reply.text.to_string(), Finish::Stop));
}

#[tokio::test]
async fn many_requests_at_once_get_what_each_would_get_alone() {
    let tiny = Tiny::llama();
    let model = tiny.model();
    let nth = async |n: usize| reply(&model, &"ab".repeat(n * 3), json!({"max_tokens": 4 + n % 7, "seed": n})).await;
    for (n, together) in join_all((0..2 * SEATS + 1).map(nth)).await.into_iter().enumerate() {
        let alone = nth(n).await;
        assert_eq!((together.text, together.finish), (alone.text, alone.finish));
    }
}

#[tokio::test]
async fn dropped_requests_give_up_their_room() {
    let tiny = Tiny::llama().set("config.json", json!({"max_position_embeddings": 32_768}));
    let model = tiny.model();
    // Each takes all the room, and left alone would keep it for minutes.
    let endless = ask("Hi", json!({"max_tokens": u64::MAX}));
    for _ in 0..=SEATS {
        let heard = Heard::default();
        drop(select(model.complete(&endless, &heard), Box::pin(heard.something.notified())).await);
        assert!(heard.pieces.into_inner().unwrap().len() < 10_000);
    }
    assert_eq!(reply(&model, "Hi", json!({"max_tokens": 1})).await.finish, Finish::Length);
}

#[tokio::test]
async fn the_context_cuts_a_reply_and_refuses_a_prompt() {
    let tiny = Tiny::llama().set("config.json", json!({"max_position_embeddings": 32}));
    let model = tiny.model();
    assert_eq!(reply(&model, &"a".repeat(13), json!({})).await.tokens, Some(Tokens::new(31, 1)));
    for length in [14, 5_000_000] {
        let error = model.complete(&ask(&"a".repeat(length), json!({})), &()).await.unwrap_err();
        assert!(error.fault == Fault::ContextOverflow && error.message.contains("32 tokens"), "{error}");
    }
}

#[tokio::test]
async fn a_bad_request_is_refused_before_anything_is_loaded() {
    let mut picture = ask("What is this?", json!({}));
    picture.messages[0].images.push("data:image/png;base64,".into());
    let unknown = ask("Hi", json!({"logit_bias": {}}));
    for (request, cause) in [(picture, "images"), (unknown, "`logit_bias`"), (Request::default(), "no message")] {
        let error = LocalModel::new("./nowhere").complete(&request, &()).await.unwrap_err();
        assert!(error.fault == Fault::Refused && error.message.contains(cause), "{error}");
    }
}

#[tokio::test]
async fn a_model_that_cannot_run_says_why() {
    let config = |keys| Tiny::llama().set("config.json", keys);
    let outside = json!({"weight_map": {"a": "../model.safetensors"}});
    for (tiny, cause) in [
        (Tiny::bert(), "type `bert` cannot chat"),
        (config(json!({"quantization_config": {}})), "quantised"),
        (config(json!({"rope_scaling": {"type": "yarn"}})), "`yarn`"),
        (config(json!({"num_attention_heads": 0})), "config.json"),
        (config(json!({"num_key_value_heads": 3})), "heads"),
        (config(json!({"hidden_size": 25})), "embed_tokens.weight has the shape"),
        (config(json!({"tie_word_embeddings": false})), "lm_head.weight is missing"),
        (Tiny::llama().write("model.safetensors", "version 1\noid sha256:0"), "no safetensors file"),
        (Tiny::llama().write("tokenizer_config.json", "{}"), "no chat template"),
        (Tiny::llama().write("chat_template.jinja", "{% if"), "chat template cannot be read"),
        (Tiny::llama().set("model.safetensors.index.json", outside), "inside the model's folder"),
    ] {
        let error = tiny.model().complete(&ask("Hi", json!({})), &()).await.unwrap_err();
        assert!(error.fault == Fault::Setup && error.message.contains(cause), "{error}");
    }
}

#[tokio::test]
async fn a_failed_load_is_tried_again_and_a_good_one_is_kept() {
    let tiny = Tiny::llama().write("generation_config.json", "{");
    let (model, request) = (tiny.model(), ask("Hi", json!({"max_tokens": 1})));
    assert!(model.complete(&request, &()).await.is_err());
    let tiny = tiny.write("generation_config.json", "\u{feff}{\r\n}\r\n");
    assert!(model.complete(&request, &()).await.is_ok());
    drop(tiny);
    assert!(model.complete(&request, &()).await.is_ok());
}

/// The expected text is the greedy output of Python's transformers in float32.
#[tokio::test]
#[ignore = "downloads a model"]
async fn real_model_writes_what_transformers_writes() {
    let expected = "The sky is blue because of a process called Rayleigh scattering. This is the scattering of light \
        by tiny particles in the atmosphere, specifically nitrogen and oxygen molecules. When sunlight enters the \
        Earth's atmosphere,";
    let greedy = json!({"temperature": 0, "repetition_penalty": 1, "max_tokens": 40});
    assert_eq!(&*reply(&LocalModel::new(SMOL), "Why is the sky blue?", greedy).await.text, expected);
}

#[tokio::test]
#[ignore = "downloads a model"]
async fn real_model_streams_whole_characters_and_answers_a_schema_with_json() {
    let (model, heard) = (LocalModel::new(SMOL), Heard::default());
    let request = ask("Translate 'good morning' into Japanese.", json!({"temperature": 0, "max_tokens": 40}));
    let text = model.complete(&request, &heard).await.unwrap().text;
    assert!(!text.is_ascii() && !text.contains(char::REPLACEMENT_CHARACTER), "{text}");
    assert_eq!(heard.pieces.into_inner().unwrap().concat(), *text);

    let properties = json!({"city": {"type": "string"}, "country": {"type": "string"}});
    let schema = json!({"type": "object", "properties": properties, "required": ["city", "country"]});
    let request = ask("Where is the Eiffel Tower?", json!({"temperature": 0}));
    let text = model.complete(&Request { schema: Some(schema.into()), ..request }, &()).await.unwrap().text;
    assert_eq!(serde_json::from_str(&text).ok(), Some(json!({"city": "Paris", "country": "France"})), "{text}");
}
