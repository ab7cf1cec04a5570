//! The kernel on the SQLite store: what outlasts a restart, and how much room it takes.

use std::{path::Path, sync::Arc, time::Duration};

use flowact::store::Sqlite;
use flowact_actors::{
    AnyFlow, Catalogue, Code, Context, Definition, Effect, InstanceFilter, Kernel, Message, Result, Status, Value,
    journal::{Journal, Source},
};
use serde_json::json;

use super::{files::*, records::*};

struct Flows;

impl Catalogue for Flows {
    fn current(&self, flow: &str) -> Result<Definition> {
        let built = match flow {
            "chat" => AnyFlow::from_fn(chat),
            "relay" => AnyFlow::from_fn(async |cx, message: Message| cx.ask::<Message>("approve/a", &message).await),
            _ => AnyFlow::from_fn(approve),
        };
        Ok(Definition::new(built).with_source(flow))
    }

    fn restore(&self, _: &str, source: &Source) -> Result<Definition> {
        self.current(&source.text)
    }

    fn subscribers(&self, _: &str) -> Vec<String> {
        Vec::new()
    }
}

async fn chat(cx: &mut Context, message: Message) -> Result<Message> {
    let text = message["text"].as_str().unwrap();
    let answer = async |_| Ok(text.chars().rev().collect::<String>());
    let reply = cx.effect(Effect::new("model").input(&message).model_call(), answer).await?;
    cx.state().append("history", json!({"role": "user", "content": text}))?;
    cx.state().append("history", json!({"role": "assistant", "content": reply}))?;
    Ok(Message::new().with("text", reply))
}

async fn approve(cx: &mut Context, _: Message) -> Result<Message> {
    cx.question("Ship it?", Value::Null, Ok).await
}

async fn start(path: &Path) -> Kernel {
    Kernel::builder().journal(Arc::new(Sqlite::open(path).unwrap())).start(Arc::new(Flows)).await.unwrap()
}

#[tokio::test]
async fn a_chat_of_400_turns_outlasts_restarts_in_well_under_a_megabyte() {
    let (folder, path) = place();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..4 {
        let kernel = start(&path).await;
        for _ in 0..100 {
            kernel.instance("chat", "a").ask::<Message>(json!({"text": noise(&mut random, 200)})).await.unwrap();
        }
        kernel.shutdown(Duration::from_secs(60)).await.unwrap();
    }
    println!("400 turns take {} bytes", size(&folder));
    assert!(size(&folder) < 950_000);
    let kernel = start(&path).await;
    let state = kernel.instance("chat", "a").state().await.unwrap().unwrap();
    assert_eq!(state.fields["history"].as_array().unwrap().len(), 800);
    let stored = Sqlite::open_read_only(&path).unwrap().load(&address("/chat/a")).await.unwrap();
    assert!(stored.entries.len() < 400, "loading read {} entries", stored.entries.len());
}

#[tokio::test]
async fn a_question_is_answered_after_a_restart() {
    let (_folder, path) = place();
    let kernel = start(&path).await;
    assert_eq!(kernel.instance("approve", "a").send(()).await.unwrap().status, Status::Waiting);
    kernel.shutdown(Duration::from_secs(60)).await.unwrap();

    let kernel = start(&path).await;
    kernel.recover().await.unwrap();
    let open = kernel.runs(&filter(|filter| filter.with_questions = true)).await.unwrap();
    let run = kernel.answer(&open[0].questions[0].id, json!({"ok": true})).await.unwrap();
    assert_eq!(run.reply::<Message>().await.unwrap(), json!({"ok": true}));
}

/// Overwrites the entries of the first instance of `flow`.
fn damage(path: &Path, flow: &str) {
    let first = "SELECT min(id) FROM instances WHERE address LIKE '/' || ?1 || '/%'";
    let lose = format!("UPDATE entries SET body = x'00' WHERE instance = ({first})");
    assert!(rusqlite::Connection::open(path).unwrap().execute(&lose, [flow]).unwrap() > 0);
}

#[tokio::test]
async fn a_damaged_instance_can_be_erased_and_its_asker_hears_of_it() {
    let (_folder, path) = place();
    let kernel = start(&path).await;
    let asker = kernel.instance("relay", "a").send(()).await.unwrap();
    kernel.shutdown(Duration::from_secs(60)).await.unwrap();
    damage(&path, "approve");

    let kernel = start(&path).await;
    let damaged = kernel.instance("approve", "a");
    assert_says(&damaged.send(()).await.unwrap_err(), &path, "is damaged");
    assert_eq!(damaged.erase().await, Ok(true));
    let ended = kernel.run(asker.id).await.unwrap().reply::<Message>().await.unwrap_err();
    assert!(ended.code() == Code::Cancelled && ended.message().contains("approve/a was damaged"), "{ended}");
    assert_eq!(damaged.state().await, Ok(None));
    assert_eq!(damaged.send(()).await.unwrap().status, Status::Waiting);
}

#[tokio::test]
async fn a_damaged_instance_keeps_no_other_from_being_pruned() {
    let (_folder, path) = place();
    let kernel = start(&path).await;
    // More than a page.
    let chats = (0..600).map(async |id| kernel.instance("chat", &id.to_string()).send(json!({"text": "hi"})).await);
    futures_util::future::try_join_all(chats).await.unwrap();
    kernel.shutdown(Duration::from_secs(60)).await.unwrap();
    damage(&path, "chat");

    let (kernel, mut old) = (start(&path).await, InstanceFilter::default());
    old.updated_before = Some(flowact::Timestamp::now() + Duration::from_secs(60));
    let error = kernel.prune(&old).await.unwrap_err();
    let [left] = &kernel.instances(&old).await.unwrap()[..] else { panic!("one instance should be left") };
    assert_says(&error, &path, &format!("erased 599, but not all: {}: ", left.address));
}
