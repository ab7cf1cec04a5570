//! A folder in which the binary runs, with a model server on loopback that tests can hold up or make refuse.

use std::{
    fs,
    process::Stdio,
    sync::{Arc, Mutex},
};

use axum::{Json, http::StatusCode};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::{
    process::{Child, Command},
    sync::watch,
};

pub enum Answer {
    Say(String),
    Refuse,
    Never,
}

type Script = Box<dyn Fn(&str, usize) -> Answer + Send>;

pub struct Project {
    pub folder: TempDir,
    url: String,
    script: Arc<Mutex<Script>>,
    prompts: watch::Receiver<Vec<String>>,
}

pub struct Ended {
    pub status: i32,
    pub out: String,
    pub err: String,
}

/// `<number of messages>|<last message>`.
pub fn echo(prompt: &str, messages: usize) -> Answer {
    Answer::Say(format!("{messages}|{prompt}"))
}

impl Project {
    pub async fn new(files: &[(&str, &str)]) -> Self {
        let script = Arc::new(Mutex::new(Box::new(echo) as Script));
        let ((record, prompts), current) = (watch::channel(Vec::new()), script.clone());
        let serve = move |Json(request): Json<Value>| async move {
            let messages = request["messages"].as_array().unwrap();
            let prompt = messages.last().unwrap()["content"].as_str().unwrap();
            let answer = current.lock().unwrap()(prompt, messages.len());
            record.send_modify(|prompts| prompts.push(prompt.to_owned()));
            match answer {
                Answer::Say(text) => {
                    let choice = json!({"message": {"role": "assistant", "content": text}, "finish_reason": "stop"});
                    let usage = json!({"prompt_tokens": 10, "completion_tokens": 5});
                    (StatusCode::OK, Json(json!({"choices": [choice], "usage": usage})))
                }
                Answer::Refuse => (StatusCode::BAD_REQUEST, Json(json!({"error": {"message": "not today"}}))),
                Answer::Never => std::future::pending().await,
            }
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/v1", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(serve)).into_future());
        let project = Self { folder: tempfile::tempdir().unwrap(), url, script, prompts };
        fs::create_dir(project.folder.path().join("flows")).unwrap();
        files.iter().for_each(|(name, text)| project.write(name, text));
        project
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::write(self.folder.path().join(name), text).unwrap();
    }

    /// The script gets the last message, and how many there are.
    pub fn answer(&self, script: impl Fn(&str, usize) -> Answer + Send + 'static) {
        *self.script.lock().unwrap() = Box::new(script);
    }

    pub fn prompts(&self) -> Vec<String> {
        self.prompts.borrow().clone()
    }

    pub async fn has_been_asked(&self, times: usize) {
        self.prompts.clone().wait_for(|prompts| prompts.len() >= times).await.unwrap();
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = self.program(env!("CARGO_BIN_EXE_flowact"));
        command.args(arguments.split(' '));
        command
    }

    pub fn program(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.folder).env_clear().kill_on_drop(true);
        command.envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command.env("FLOWACT_MODEL", "openai/test").env("OPENAI_BASE_URL", &self.url);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub async fn run(&self, arguments: &str, status: i32) -> Ended {
        let ended = Ended::of(self.command(arguments).spawn().unwrap()).await;
        assert_eq!(ended.status, status, "{arguments}\n{}\n{}", ended.out, ended.err);
        ended
    }
}

impl Ended {
    pub async fn of(child: Child) -> Self {
        let output = child.wait_with_output().await.unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { status: output.status.code().unwrap_or(-1), out: text(output.stdout), err: text(output.stderr) }
    }

    /// The lines of JSON, in the order of their `row` if they have one.
    pub fn lines(&self) -> Vec<Value> {
        let mut lines: Vec<Value> = self.out.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        lines.sort_by_key(|line| line["row"].as_u64());
        lines
    }

    /// What is at a JSON pointer in each line.
    pub fn each(&self, pointer: &str) -> Value {
        self.lines().iter().map(|line| line.pointer(pointer).cloned().unwrap_or_default()).collect()
    }
}
