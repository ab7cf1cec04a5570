//! Names, aliases, fallbacks and the scripted model.

use std::sync::Arc;

use flowact::model::*;
use serde_json::json;

use super::server::*;

async fn ask(models: &Models, name: &str) -> Result<Completion, ModelError> {
    models.resolve(Some(name))?.complete(&hello(), &()).await
}

fn failing(fault: Fault) -> Scripted {
    Scripted::from_fn(move |_| ModelError::new(fault, format!("{fault:?}")))
}

#[tokio::test]
async fn aliases_lead_to_a_model_that_is_made_once_and_can_be_replaced() {
    let config = ModelsConfig::default().with_alias("fast", "small").with_alias("small", "ollama/org/m:1b");
    let models = Models::new(config).unwrap().with_default("fast");
    assert!(Arc::ptr_eq(&models.resolve(None).unwrap(), &models.clone().resolve(Some("fast")).unwrap()));
    let models = models.with_model("small", Scripted::new(["mine"]));
    assert_eq!(&*ask(&models, "fast").await.unwrap().text, "mine");
}

#[test]
fn a_wrong_name_says_what_would_be_right() {
    let config = ModelsConfig::default().with_alias("fast", "openai/m").with_fallback("ollama/m", "opnai/m");
    let models = Models::new(config).unwrap();
    assert!(["fast", "anthropic/m", "local/org/m"].iter().all(|name| models.check(name).is_ok()));
    for (name, advice) in [("gpt-5", "or `fast`"), ("openai/", "PROVIDER/NAME"), ("ollama/m", "[providers.opnai]")] {
        let error = models.check(name).unwrap_err();
        assert!(error.fault == Fault::Setup && error.message.contains(advice), "{error}");
    }
}

#[test]
fn without_a_choice_the_model_is_the_local_demonstration_one() {
    let models = Models::default();
    assert_eq!(models.default_name(), "local/HuggingFaceTB/SmolLM2-360M-Instruct");
    let error = models.resolve(None).err();
    assert_eq!(error.is_none(), cfg!(feature = "local"));
    assert!(error.is_none_or(|error| error.message.contains("FLOWACT_MODEL")));
}

#[tokio::test]
async fn fallbacks_are_asked_in_turn_unless_the_fault_is_the_users() {
    let config = ModelsConfig::default().with_alias("main", "a").with_fallback("a", "b").with_fallback("a", "c");
    let with_first = |fault| {
        let models = Models::new(config.clone()).unwrap().with_model("a", failing(fault));
        models.with_model("b", failing(Fault::Refused)).with_model("c", Scripted::new(["from c"]))
    };
    for fault in [Fault::Unavailable, Fault::RateLimited, Fault::Quota, Fault::ContextOverflow] {
        let models = with_first(fault);
        let reply = ask(&models, "main").await.unwrap();
        assert_eq!((&*reply.text, &*reply.model), ("from c", "c"));
        let error = ask(&models, "main").await.unwrap_err();
        assert!(error.fault == fault && error.message.contains("Refused"), "{error}");
    }
    for fault in [Fault::Setup, Fault::Refused] {
        assert_eq!(ask(&with_first(fault), "main").await.unwrap_err().fault, fault);
    }
}

#[tokio::test]
async fn a_scripted_model_gives_text_calls_and_errors_and_records_requests() {
    let down = ModelError::new(Fault::Unavailable, "down");
    let model = Scripted::new(["two words".into(), ScriptedReply::call("add", json!({"a": 1})), down.into()]);
    let heard = Heard::default();
    assert_eq!(model.complete(&hello(), &heard).await.unwrap().tokens, Some(Tokens::new(1, 2)));
    assert_eq!(heard.all(), ["two ", "words"]);
    let reply = model.complete(&hello(), &()).await.unwrap();
    assert_eq!((calls(&reply), &*reply.tool_calls[0].id), (json!([["add", {"a": 1}]]), "call_2_0"));
    assert_eq!(model.complete(&hello(), &()).await.unwrap_err().message, "down");
    assert!(model.complete(&hello(), &()).await.unwrap_err().message.contains("used its 3 replies"));
    assert_eq!(model.clone().prompts(), ["hello"; 4]);
}

#[tokio::test]
async fn a_script_may_wait() {
    let model = Scripted::from_async(async |request: Request| {
        tokio::task::yield_now().await;
        json!({"heard": request.prompt()})
    });
    assert_eq!(&*model.complete(&hello(), &()).await.unwrap().text, r#"{"heard":"hello"}"#);
}
