//! An agent inside actix-web, with typed tools over a pool, streaming and an approval. `cargo run`, then
//! `curl -N localhost:3000/chat/ada --json '{"text": "Refund order 7"}'`. It asks the model `ollama/qwen3`.

use actix_web::{App, HttpResponse, HttpServer, error::ErrorBadRequest, post, web};
use deadpool::unmanaged::Pool;
use flowact::{
    Builder, Events, Message, Runtime, Work,
    atomic::Chat,
    composite::{Agent, Tool},
    json,
};
use futures_util::TryStreamExt;
use schemars::JsonSchema;
use serde::Deserialize;

type Failure = Box<dyn std::error::Error + Send + Sync>;

/// Stands for a connection to your database. It holds the orders that are paid.
struct Connection(Vec<u32>);

#[derive(Deserialize, JsonSchema)]
struct Order {
    /// The number on the customer's receipt.
    number: u32,
}

async fn is_paid(order: Order, work: Work) -> Result<bool, Failure> {
    Ok(work.service::<Pool<Connection>>()?.get().await?.0.contains(&order.number))
}

async fn refund(order: Order, work: Work) -> Result<String, Failure> {
    work.service::<Pool<Connection>>()?.get().await?.0.retain(|paid| *paid != order.number);
    Ok(format!("Order {} is refunded.", order.number))
}

fn shop(pool: Pool<Connection>) -> Builder {
    let tools = [
        Tool::from_fn("is_paid", is_paid).description("Tells whether an order is paid."),
        Tool::from_fn("refund", refund).description("Pays an order back.").approve(),
    ];
    let clerk = Agent::new(Chat::default().system("You work in a shop."), tools);
    Runtime::builder().service(pool).flow("clerk", clerk)
}

/// The last event has the reply, or the question that waits for a manager.
fn streamed(events: flowact::Result<Events>) -> actix_web::Result<HttpResponse> {
    let lines =
        events.map_err(ErrorBadRequest)?.into_stream().map_ok(|event| format!("data: {}\n\n", json!(event)).into());
    Ok(HttpResponse::Ok().content_type("text/event-stream").streaming(lines))
}

#[post("/chat/{user}")]
async fn chat(
    shop: web::Data<Runtime>,
    user: web::Path<String>,
    said: web::Json<Message>,
) -> actix_web::Result<HttpResponse> {
    streamed(shop.instance("clerk", &user).stream(&*said).await)
}

#[post("/approve/{question}")]
async fn approve(shop: web::Data<Runtime>, question: web::Path<String>) -> actix_web::Result<HttpResponse> {
    streamed(shop.stream_answer(&question, json!({"approved": true})).await)
}

#[actix_web::main]
async fn main() -> Result<(), Failure> {
    let runtime = shop(Pool::from([Connection(vec![7])])).store("shop.db").model("ollama/qwen3").start().await?;
    let shop = web::Data::new(runtime.clone());
    let app = move || App::new().app_data(shop.clone()).service(chat).service(approve);
    HttpServer::new(app).bind("127.0.0.1:3000")?.run().await?;
    Ok(runtime.shutdown(std::time::Duration::from_secs(10)).await?)
}

#[actix_web::test]
async fn a_refund_waits_for_a_manager() -> Result<(), Failure> {
    use flowact::model::{Scripted, ScriptedReply};
    let model = Scripted::new([ScriptedReply::call("refund", json!({"number": 7})), "It is done.".into()]);
    let pool = Pool::from([Connection(vec![7])]);
    let runtime = shop(pool.clone()).custom_model(model).start().await?;
    let waiting = runtime.instance("clerk", "ada").send(json!({"text": "Refund order 7"})).await?;
    assert_eq!(pool.get().await?.0, [7]);

    let response = streamed(runtime.stream_answer(&waiting.questions[0].id, json!({"approved": true})).await);
    let events = actix_web::body::to_bytes(response.unwrap().into_body()).await.unwrap();
    assert!(str::from_utf8(&events)?.contains(r#""text":"done.""#) && pool.get().await?.0.is_empty());
    Ok(())
}
