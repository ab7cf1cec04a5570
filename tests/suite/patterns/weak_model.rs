//! Every pattern runs to its end, within its limit on replies, whatever the model says.

use flowact::{FlowInfo, Outline, model::Scripted};
use serde_json::{Value as Json, json};

use super::builder;

const CATEGORIES: [&str; 5] = ["agents", "coding", "reasoning", "refining", "simulation"];

fn runs_code(outline: &Outline) -> bool {
    outline.kind.starts_with("code") || outline.children.iter().any(runs_code)
}

/// The fields that a flow needs, and those that `eval` would give it.
fn message(outline: &Outline) -> Json {
    let fields = outline.input.as_ref().unwrap()["properties"].as_object().unwrap();
    let value = |(name, field): (&String, &Json)| match name.as_str() {
        "tests" => Some((name.clone(), super::problem()["tests"].clone())),
        "max_tokens" => Some((name.clone(), json!(33))),
        _ => (name == "plan" || field.get("default").is_none()).then(|| (name.clone(), json!("Double {{ it }}."))),
    };
    Json::Object(fields.iter().filter_map(value).collect())
}

async fn all_end(with_code: bool, replies: &[&'static str]) {
    for &reply in replies {
        let model = Scripted::from_fn(move |_| reply);
        let runtime = builder(&model).start().await.unwrap();
        for FlowInfo { name, outline, .. } in runtime.flows() {
            let outline = outline.unwrap();
            let is_bounded =
                outline.input.as_ref().is_some_and(|input| input["properties"].get("max_tokens").is_some());
            if CATEGORIES.contains(&&*outline.category) && is_bounded && runs_code(&outline) == with_code {
                let run = runtime.instance(&name, "x").send(message(&outline)).await.unwrap();
                assert!(run.output.is_some(), "{name} on {reply:?}: {:?}", run.error);
            }
        }
        assert!(
            model.requests().len() > 50 && model.requests().iter().all(|request| request.params["max_tokens"] == 33)
        );
    }
}

const RAMBLING: &str = "1. I am {{ a }} model (after 1, 9):\n2. ```\nf(x): é [Calculator(]\nAnswer:";

#[tokio::test]
async fn the_patterns_end_when_the_model_keeps_no_format() {
    all_end(false, &["I am a model.", " ", RAMBLING]).await;
}

#[tokio::test]
#[ignore = "needs python3"]
async fn toolchain_the_patterns_that_run_code_end_when_the_model_keeps_no_format() {
    all_end(true, &["I am a model.", " ", RAMBLING]).await;
}
