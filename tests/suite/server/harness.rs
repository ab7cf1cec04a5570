//! A server on loopback, a model that the prompt steers, and a client that holds every reply to the OpenAPI document.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::Duration,
};

use flowact::{
    Builder, Runtime,
    model::{Completion, Fault, Finish, Listener, Model, ModelError, Request, Tokens},
    server::{Server, ServerConfig},
};
use futures_util::{StreamExt, future::BoxFuture, stream::BoxStream};
use reqwest::{Method, RequestBuilder, Response};
use serde_json::{Value, json};
use tokio::{
    net::TcpListener,
    sync::{Notify, Semaphore, oneshot},
    task::JoinHandle,
};

pub const FLOWS: [(&str, &str); 4] = [
    ("talk", "{kind: chat, description: Talks, input: {text: string}}"),
    ("nested", "{kind: sequential, steps: [{name: first, kind: chat}, {name: last, kind: chat}]}"),
    ("approve", "{kind: human, question: Sure, schema: {ok: boolean}, input: {}}"),
    ("review", "{kind: sequential, steps: [{kind: human, question: Say}, {name: writer, kind: chat}]}"),
];

/// Answers `<number of messages>|<prompt>`, but for the prompts below.
#[derive(Clone)]
pub struct Puppet {
    /// `hold` and `flood` each wait for a permit.
    pub gate: Arc<Semaphore>,
    /// `hold` has said its first word.
    pub holding: Arc<Notify>,
    has_failed: Arc<AtomicBool>,
}

pub const FLOOD: usize = 5000;

impl Model for Puppet {
    fn embed<'a>(&'a self, texts: &'a [String]) -> BoxFuture<'a, Result<Vec<Vec<f32>>, ModelError>> {
        Box::pin(async { Ok(vec![vec![1.0]; texts.len()]) })
    }

    fn complete<'a>(
        &'a self,
        request: &'a Request,
        listener: &'a dyn Listener,
    ) -> BoxFuture<'a, Result<Completion, ModelError>> {
        Box::pin(async move {
            let say = |text: &str| {
                text.split_inclusive([' ', '|']).for_each(|piece| listener.token(piece));
                let mut completion = Completion::new(text);
                completion.tokens = Some(Tokens::new(10, 5));
                completion.cost = Some(0.25);
                completion
            };
            match request.prompt() {
                "hold" => {
                    listener.token("held ");
                    self.holding.notify_one();
                    self.gate.acquire().await.unwrap().forget();
                    listener.token("released");
                    Ok(Completion::new("held released"))
                }
                "flood" => {
                    self.gate.acquire().await.unwrap().forget();
                    Ok(say(&(0..FLOOD).map(|number| format!("{number:01000} ")).collect::<String>()))
                }
                again @ ("stumble" | "change") => {
                    say("one two ");
                    listener.discard();
                    Ok(say(if again == "stumble" { "one two three" } else { "something else" }))
                }
                "think" => {
                    listener.reasoning("Hm.");
                    Ok(serde_json::from_value(json!({"text": "So.", "reasoning": {"text": "Hm. Yes."}})).unwrap())
                }
                order if let Some(tool) = order.strip_prefix('!') => {
                    let calls = json!([{"id": "c1", "name": tool, "arguments": {}}]);
                    Ok(serde_json::from_value(json!({"text": "", "tool_calls": calls})).unwrap())
                }
                "cut" => {
                    let mut cut = say("half a");
                    cut.finish = Finish::Length;
                    Ok(cut)
                }
                "json" => Ok(say(r#"Here: {"text": "inside"}"#)),
                "fail once" if !self.has_failed.swap(true, SeqCst) => Err(ModelError::new(Fault::Refused, "no")),
                _ => Ok(say(&crate::support::echoed(request))),
            }
        })
    }
}

pub struct Served {
    pub client: Client,
    pub runtime: Runtime,
    pub model: Puppet,
    pub stop: Option<oneshot::Sender<()>>,
    pub ended: JoinHandle<flowact::Result<()>>,
}

impl Served {
    /// The server runs on the test's thread, so it writes nothing until the runs have ended.
    pub fn block_until_quiet(&self) {
        let runtime = self.runtime.clone();
        let wait = move || tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(runtime.quiet());
        std::thread::spawn(wait).join().unwrap();
    }
}

impl std::ops::Deref for Served {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

/// A server of [`FLOWS`] with these `[server]` settings.
pub async fn serve(settings: &str) -> Served {
    serve_with(settings, |builder| builder).await
}

pub async fn serve_with(settings: &str, adjust: impl FnOnce(Builder) -> Builder) -> Served {
    let model = Puppet { gate: Arc::new(Semaphore::new(0)), holding: Arc::default(), has_failed: Arc::default() };
    let builder = adjust(crate::support::builder(&FLOWS).custom_model(model.clone()).metrics());
    let runtime = builder.start().await.unwrap_or_else(|error| panic!("{error}"));
    let server = Server::new(runtime.clone(), toml::from_str::<ServerConfig>(settings).unwrap()).unwrap();
    let (listener, (stop, stopped)) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), oneshot::channel());
    let url = format!("http://{}", listener.local_addr().unwrap());
    let ended = tokio::spawn(server.serve(listener, async { drop(stopped.await) }));
    Served { client: Client::new(url).await, runtime, model, stop: Some(stop), ended }
}

#[derive(Clone)]
pub struct Client {
    pub url: String,
    http: reqwest::Client,
    headers: Vec<(&'static str, String)>,
    pub document: Arc<Value>,
}

pub fn messages(address: &str) -> String {
    let (flow, id) = address.split_once('/').unwrap();
    format!("/v1/flows/{flow}/instances/{id}/messages")
}

pub fn of_run(run: &Value, rest: &str) -> String {
    format!("/v1/runs/{}{rest}", run["run"].as_str().unwrap())
}

pub fn answer_to(run: &Value) -> String {
    format!("/v1/questions/{}/answer", run["questions"][0]["id"].as_str().unwrap())
}

/// A refusal's status and code.
pub fn refusal((status, body): (u16, Value)) -> (u16, String) {
    (status, body["error"]["code"].as_str().unwrap_or_else(|| panic!("{status}: {body}")).to_owned())
}

/// Waits for what the server does by itself, and has no event for.
pub async fn eventually(mut holds: impl AsyncFnMut() -> bool) {
    let poll = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(120), poll).await.expect("it never came to pass");
}

impl Client {
    pub async fn new(url: String) -> Self {
        #[allow(deprecated, reason = "the client wants a provider, and speaks no TLS here")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let http = reqwest::Client::builder().no_proxy().timeout(Duration::from_secs(120));
        let http = http.pool_max_idle_per_host(0).build().unwrap();
        let document = http.get(format!("{url}/openapi.json")).send().await.unwrap().bytes().await.unwrap();
        let mut document = serde_json::from_slice(&document).unwrap();
        forbid_unlisted_fields(&mut document, false);
        Self { url, http, headers: Vec::new(), document: Arc::new(document) }
    }

    pub fn with(&self, header: &'static str, value: impl Into<String>) -> Self {
        let mut client = self.clone();
        client.headers.push((header, value.into()));
        client
    }

    pub fn with_key(&self, key: &str) -> Self {
        self.with("authorization", format!("Bearer {key}"))
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.http.request(method, format!("{}{path}", self.url));
        self.headers.iter().fold(request, |request, (name, value)| request.header(*name, value))
    }

    pub async fn call(&self, method: Method, path: &str, body: impl Into<reqwest::Body>) -> (u16, Value) {
        let response = self.request(method.clone(), path).body(body).send().await.unwrap();
        let (status, text) = (response.status().as_u16(), response.text().await.unwrap());
        let body = serde_json::from_str(&text).unwrap_or_else(|_| panic!("{path}: {status}: {text}"));
        self.check(&self.schema_of(&method, path, status), &body);
        (status, body)
    }

    pub async fn get(&self, path: &str) -> (u16, Value) {
        self.call(Method::GET, path, "").await
    }

    pub async fn post(&self, path: &str, body: Value) -> (u16, Value) {
        self.call(Method::POST, path, body.to_string()).await
    }

    /// The run object of a message with this text.
    pub async fn say(&self, address: &str, text: &str) -> Value {
        let (status, run) = self.post(&messages(address), json!({"text": text})).await;
        assert_eq!(status, 200, "{run}");
        run
    }

    pub async fn metrics(&self) -> String {
        self.request(Method::GET, "/metrics").send().await.unwrap().text().await.unwrap()
    }

    /// All items of a listing, read in pages of two. `path` ends with `?` or `&`.
    pub async fn listing(&self, path: &str) -> Vec<Value> {
        let (mut items, mut after) = (Vec::new(), String::new());
        loop {
            let (_, page) = self.get(&format!("{path}limit=2&after={after}")).await;
            let found = page["items"].as_array().unwrap_or_else(|| panic!("{page}"));
            items.extend(found.iter().cloned());
            let Some(next) = page["next"].as_str() else { return items };
            assert_eq!(found.len(), 2);
            next.clone_into(&mut after);
        }
    }

    /// With a body it is a POST.
    pub async fn stream(&self, path: &str, body: Option<Value>) -> Frames {
        let request = match body {
            Some(body) => self.request(Method::POST, path).body(body.to_string()),
            None => self.request(Method::GET, path),
        };
        Frames::new(request.header("accept", "text/event-stream").send().await.unwrap()).await
    }

    fn schema_of(&self, method: &Method, path: &str, status: u16) -> Value {
        let parts: Vec<_> = path.split('?').next().unwrap().split('/').collect();
        let fits = |pattern: &str| {
            pattern.split('/').count() == parts.len()
                && pattern.split('/').zip(&parts).all(|(pattern, part)| pattern == *part || pattern.starts_with('{'))
        };
        if status >= 400 {
            return json!({"$ref": "#/components/schemas/Refusal"});
        }
        let routes = self.document["paths"].as_object().unwrap().iter().filter(|(it, _)| fits(it));
        let (_, route) = routes.min_by_key(|(it, _)| it.matches('{').count()).unwrap();
        let reply = &route[method.as_str().to_lowercase()]["responses"][status.to_string()];
        reply["content"]["application/json"]["schema"].clone()
    }

    pub fn check(&self, schema: &Value, value: &Value) {
        let schema = json!({"allOf": [schema], "components": self.document["components"]});
        jsonschema::validate(&schema, value).unwrap_or_else(|misfit| panic!("{misfit} in {value}"));
    }
}

/// So that a field which the document lacks fails a test.
fn forbid_unlisted_fields(value: &mut Value, is_part: bool) {
    match value {
        Value::Object(fields) => {
            let has_fields = fields.contains_key("properties");
            for (name, inner) in fields.iter_mut() {
                forbid_unlisted_fields(inner, name == "allOf" || (has_fields && name.ends_with("Of")));
            }
            if has_fields && !is_part {
                fields.insert("unevaluatedProperties".into(), false.into());
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| forbid_unlisted_fields(item, is_part)),
        _ => {}
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Frame {
    pub id: Option<String>,
    pub kind: String,
    /// A string, if it is no JSON.
    pub data: Value,
}

pub struct Frames {
    /// `{run}`, from the header.
    pub run: Value,
    frames: BoxStream<'static, Result<sse_stream::Sse, sse_stream::Error>>,
}

impl Frames {
    async fn new(response: Response) -> Self {
        if response.status() != 200 {
            panic!("{}", response.text().await.unwrap());
        }
        let run = json!({"run": response.headers().get("flowact-run").map(|run| run.to_str().unwrap())});
        Self { run, frames: sse_stream::SseStream::from_bytes_stream(response.bytes_stream()).boxed() }
    }

    pub async fn next(&mut self) -> Option<Frame> {
        loop {
            let frame = self.frames.next().await?.unwrap();
            let Some(data) = frame.data else { continue };
            let data = serde_json::from_str(&data).unwrap_or(Value::String(data));
            return Some(Frame { id: frame.id, kind: frame.event.unwrap_or_default(), data });
        }
    }

    pub async fn until(&mut self, kind: &str) -> Frame {
        loop {
            if let Some(frame) = Some(self.next().await.unwrap()).filter(|frame| frame.kind == kind) {
                return frame;
            }
        }
    }

    pub async fn all(mut self) -> Vec<Frame> {
        let mut all = Vec::new();
        while let Some(frame) = self.next().await {
            all.push(frame);
        }
        all
    }
}
