//! The model that all sides of the chat comparisons call, their clients, and the least that can be done to call it.

use std::time::Duration;

use axum::{
    Router,
    body::{Body, Bytes},
    serve::ListenerExt,
};
use flowact::{Message, Runtime, json, model::Role};
use futures_util::future::try_join_all;
use serde::{Deserialize, Serialize};

use crate::{
    Outcome,
    measure::{cost, expect},
    model::{LONG_TOKENS, StandIn, TEXT_BYTES, TOKEN, client, noise},
};

const TURNS: usize = 10;

#[derive(Serialize)]
struct Request<'a> {
    model: &'a str,
    messages: &'a [Turn],
}

#[derive(Serialize, Deserialize)]
struct Turn {
    role: String,
    content: String,
}

#[derive(Deserialize)]
struct Reply {
    choices: [Choice; 1],
}

#[derive(Deserialize)]
struct Choice {
    message: Turn,
}

/// Prints the model's base URL, and serves it for at most so many seconds.
pub async fn stand_in(seconds: usize) -> Outcome<Message> {
    let model = StandIn::start()?;
    println!("{}", model.url);
    tokio::time::sleep(Duration::from_secs(seconds.try_into()?)).await;
    Ok(Message::new())
}

/// Conversations side by side, each after so many `earlier` turns, which are held in memory and stored nowhere.
pub async fn bare_calls(conversations: usize, url: &str, earlier: usize) -> Outcome<Message> {
    let client = client()?;
    let url: reqwest::Url = format!("{url}/chat/completions").parse()?;
    let history = |_| Vec::from_iter(roles(earlier).map(|role| Turn { role: role.into(), content: noise() }));
    let converse = async |mut messages: Vec<Turn>| {
        for _ in 0..TURNS {
            messages.push(Turn { role: "user".into(), content: noise() });
            let body = serde_json::to_vec(&Request { model: "stand-in", messages: &messages })?;
            let reply = client.post(url.clone()).body(body).send().await?.bytes().await?;
            let Reply { choices: [Choice { message }] } = serde_json::from_slice(&reply)?;
            expect(message.content.len(), TEXT_BYTES)?;
            messages.push(message);
        }
        Outcome::Ok(())
    };
    let histories = Vec::from_iter((0..conversations).map(history));
    cost(conversations * TURNS, async { try_join_all(histories.into_iter().map(converse)).await.map(drop) }).await
}

fn roles(turns: usize) -> impl Iterator<Item = &'static str> {
    ["user", "assistant"].into_iter().cycle().take(2 * turns)
}

/// A runtime on SQLite whose model is the stand-in.
async fn runtime_on(url: &str) -> Outcome<Runtime> {
    let settings =
        format!("store = 'store.db'\nmodel = 'own/stand-in'\nproviders.own = {{url = '{url}', concurrency = 256}}");
    std::fs::write("flowact.toml", settings)?;
    std::fs::write("chat.yaml", "{kind: chat, stream: false}")?;
    Ok(Runtime::builder().config(flowact::Config::read("flowact.toml")?)?.flows(".").start().await?)
}

/// [`bare_calls`] as durable chats, which are loaded before the clock starts.
pub async fn long_chats(conversations: usize, url: &str, earlier: usize) -> Outcome<Message> {
    let runtime = runtime_on(url).await?;
    let chats = Vec::from_iter((0..conversations).map(|id| runtime.instance("chat", &id.to_string())));
    for chat in &chats {
        let turn = |role| flowact::model::Turn::new(if role == "user" { Role::User } else { Role::Assistant }, noise());
        runtime.import(chat, None, roles(earlier).map(turn).collect()).await?;
    }
    let converse = async |chat: &flowact::Instance, turns| {
        for _ in 0..turns {
            expect(
                chat.ask::<Message>(json!({"text": noise()})).await?["text"].as_str().map(str::len),
                Some(TEXT_BYTES),
            )?;
        }
        Outcome::Ok(())
    };
    try_join_all(chats.iter().map(|chat| converse(chat, 1))).await?;
    cost(conversations * TURNS, async { try_join_all(chats.iter().map(|chat| converse(chat, TURNS))).await.map(drop) })
        .await
}

/// Clients side by side, each of which holds a conversation with a server. `{id}` in the URL stands for its number.
pub async fn clients(conversations: usize, url: &str) -> Outcome<Message> {
    let client = client()?;
    let converse = async |id: usize| {
        for _ in 0..TURNS {
            let request = client.post(url.replace("{id}", &id.to_string())).header("content-type", "application/json");
            let reply = request.body(json!({"text": noise()}).to_string()).send().await?.error_for_status()?;
            let reply: serde_json::Value = serde_json::from_slice(&reply.bytes().await?)?;
            expect(reply["output"]["text"].as_str().map(str::len), Some(TEXT_BYTES))?;
        }
        Outcome::Ok(())
    };
    cost(conversations * TURNS, async { try_join_all((0..conversations).map(converse)).await.map(drop) }).await
}

/// Like [`clients`], for one turn each, whose every token must come as an event of its own.
pub async fn streaming_clients(conversations: usize, url: &str) -> Outcome<Message> {
    let client = client()?;
    let listen = async |id: usize| {
        let request = client.post(url.replace("{id}", &id.to_string())).header("accept", "text/event-stream");
        let events = request.body(json!({"text": noise()}).to_string()).send().await?.text().await?;
        expect(events.matches(&format!("\"{TOKEN}\"")).count(), LONG_TOKENS)
    };
    cost(conversations, async { try_join_all((0..conversations).map(listen)).await.map(drop) }).await
}

/// Passes each request on to the model, and the bytes of its reply back, unread.
pub async fn bare_proxy(port: usize, url: &str) -> Outcome<Message> {
    let (client, url) = (client()?, format!("{url}/chat/completions"));
    let pass_on = async move |body: Bytes| match client.post(url).body(body).send().await {
        Ok(reply) => Body::from_stream(reply.bytes_stream()),
        Err(cause) => cause.to_string().into(),
    };
    let listener = tokio::net::TcpListener::bind(("127.0.0.1", u16::try_from(port)?)).await?;
    axum::serve(listener.tap_io(|socket| drop(socket.set_nodelay(true))), Router::new().fallback(pass_on)).await?;
    Ok(Message::new())
}
