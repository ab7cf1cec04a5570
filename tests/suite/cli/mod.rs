//! The binary, run as users run it.

mod add;
mod documents;
#[cfg(feature = "local")]
mod hub;
mod paths;
mod signals;
mod testing;

use std::{fs, process::Stdio};

use serde_json::{Value as Json, json};
use tempfile::TempDir;
use tokio::{io::AsyncWriteExt, process::Command};

use crate::models::server::{Reply, Server};

struct Project {
    folder: TempDir,
    model: Server,
}

struct Ran {
    status: i32,
    out: String,
    err: String,
}

impl Ran {
    fn json(&self) -> Json {
        serde_json::from_str(&self.out).unwrap_or_else(|_| panic!("{}{}", self.out, self.err))
    }
}

impl Project {
    async fn new(files: &[(&str, &str)], replies: impl IntoIterator<Item = Reply>) -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("flows")).unwrap();
        files.iter().for_each(|(name, text)| fs::write(folder.path().join(name), text).unwrap());
        Self { folder, model: Server::chat(replies).await }
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_flowact"));
        command.args(arguments).current_dir(&self.folder).env_clear().kill_on_drop(true);
        command.env("FLOWACT_MODEL", "openai/m").env("OPENAI_BASE_URL", self.model.config.url.as_ref().unwrap());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    async fn run(&self, arguments: &[&str]) -> Ran {
        finish(self.command(arguments).spawn().unwrap(), "").await
    }
}

async fn finish(mut process: tokio::process::Child, input: &str) -> Ran {
    process.stdin.take().unwrap().write_all(input.as_bytes()).await.unwrap();
    let output = process.wait_with_output().await.unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran { status: output.status.code().unwrap(), out: text(output.stdout), err: text(output.stderr) }
}

const TWO_STEPS: (&str, &str) =
    ("flows/two.yaml", "{kind: sequential, steps: [{name: first, kind: chat}, {name: second, kind: chat}]}");

#[tokio::test]
async fn the_result_goes_to_standard_output_and_the_transcript_to_standard_error() {
    let project = Project::new(&[TWO_STEPS], [Reply::text("\n one \u{1b}[2J"), Reply::text("two")]).await;
    let ran = project.run(&["run", "two", "text=hi"]).await;
    assert_eq!((ran.status, &*ran.out), (0, "two\n"));
    assert!(ran.err.starts_with("first\none \u{fffd}[2J\n\nsecond\ntwo\n\ndone after "), "{:?}", ran.err);
}

#[tokio::test]
async fn colour_can_be_forced_and_no_color_wins() {
    let project = Project::new(&[], []).await;
    let list = async |variables: &[(&str, &str)]| {
        finish(project.command(&["list", "debate"]).envs(variables.to_vec()).spawn().unwrap(), "").await.out
    };
    assert!(list(&[("CLICOLOR_FORCE", "1")]).await.contains('\u{1b}'));
    let plain = list(&[("CLICOLOR_FORCE", "1"), ("NO_COLOR", "1")]).await;
    assert!(!plain.contains('\u{1b}') && plain.contains("debate topic= [agents=]"), "{plain}");
}

#[tokio::test]
async fn the_exit_status_tells_failure_from_misuse_and_from_waiting() {
    let files = [("flows/ask.yaml", "{kind: human, question: Sure}"), ("flows/bad.yaml", "kind: chatt")];
    let project = Project::new(&files, [Reply::error(400, "refused")]).await;
    for (arguments, status, said) in [
        (&["run", "assistant", "text=hi"][..], 1, "flowact resume"),
        (&["run", "assistant"], 2, "`text` is missing"),
        (&["run", "assistant", "hi there"], 2, "is not FIELD=VALUE"),
        (&["run", "assistant", "--input", "[1]"], 2, "a JSON object"),
        (&["run", "assistant", "text=a", "--id", "a/b"], 2, "holds a `/`"),
        (&["run", "asistant"], 2, "did you mean `assistant`?"),
        (&["run", "absent.yaml"], 2, "cannot read absent.yaml"),
        (&["run", "bad"], 2, "flows/bad.yaml:1:7"),
        (&["check"], 2, "Checked 2 flows: 1 with mistakes"),
        (&["list", "--flows", "absent"], 2, "no folder of flows"),
        (&["trace", "123"], 2, "no run id"),
        (&["run", "ask"], 3, "flowact answer"),
    ] {
        let ran = project.run(arguments).await;
        assert!(
            ran.status == status && format!("{}{}", ran.out, ran.err).contains(said),
            "{arguments:?}: {}{}",
            ran.out,
            ran.err
        );
    }
}

#[tokio::test]
async fn a_flag_wins_over_its_variable_which_wins_over_the_settings_file() {
    let project = Project::new(
        &[("flowact.toml", "\u{feff}model = 'openai/file'\r\nstore = 'memory'\r\n")],
        (0..3).map(|_| Reply::text("ok")),
    )
    .await;
    project.run(&["run", "assistant", "text=hi", "--model", "openai/flag"]).await;
    project.run(&["run", "assistant", "text=hi"]).await;
    finish(project.command(&["run", "assistant", "text=hi"]).env("FLOWACT_MODEL", "").spawn().unwrap(), "").await;
    assert_eq!(
        project.model.seen().iter().map(|seen| seen.body["model"].clone()).collect::<Vec<_>>(),
        ["flag", "m", "file"]
    );
    assert!(!project.folder.path().join(".flowact").exists());

    fs::write(project.folder.path().join("flowact.toml"), "\nmodle = 'x'").unwrap();
    assert!(project.run(&["list"]).await.err.contains("flowact.toml:2:1: unknown field `modle`"));
}

#[tokio::test]
async fn a_message_can_come_from_files_and_any_text_comes_back_as_json() {
    let files = [
        ("flows/echo.yaml", "{kind: fixed_reply, output: {all: '{{ [a, b, c] }}'}}"),
        ("m.json", "\u{feff}{\"a\": 1, \"b\": 2}"),
        ("c.txt", "\0\u{7f}\u{9b}é\n"),
    ];
    let project = Project::new(&files, []).await;
    let ran = project.run(&["run", "echo", "--input", "@m.json", "b=@not a file", "--file", "c=c.txt", "--json"]).await;
    assert_eq!(ran.json()["output"]["all"], json!([1, "@not a file", "\0\u{7f}\u{9b}é\n"]));
}

#[tokio::test]
async fn chat_sends_each_line_and_goes_on_in_a_later_process() {
    let project = Project::new(&[], ["one", "two", "three"].map(Reply::text)).await;
    let chat =
        async |lines| finish(project.command(&["chat", "assistant", "--id", "x"]).spawn().unwrap(), lines).await.out;
    assert_eq!((&*chat("a\r\n\nb\n").await, &*chat("c").await), ("one\ntwo\n", "three\n"));
    assert_eq!(project.model.seen()[2].body["messages"].as_array().unwrap().len(), 5);
}

#[cfg(unix)]
#[tokio::test]
async fn ctrl_c_cancels_the_run_and_resume_goes_on_from_the_call_that_it_cut() {
    let replies = [Reply::text("one"), Reply::events([]).then_silence(), Reply::text("two")];
    let project = Project::new(&[TWO_STEPS], replies).await;
    let process = project.command(&["run", "two", "text=hi", "--json"]).spawn().unwrap();
    project.model.has_seen(2).await;
    let pid = rustix::process::Pid::from_raw(process.id().unwrap().try_into().unwrap()).unwrap();
    rustix::process::kill_process(pid, rustix::process::Signal::INT).unwrap();
    let stopped = finish(process, "").await;
    assert_eq!((stopped.status, &stopped.json()["status"]), (130, &json!("cancelled")));

    let resumed = project.run(&["resume", stopped.json()["run"].as_str().unwrap()]).await;
    assert_eq!((resumed.status, &*resumed.out, project.model.seen().len()), (0, "two\n", 3));
}

#[tokio::test]
async fn a_stored_run_can_be_listed_traced_replayed_exported_forked_and_pruned() {
    let project = Project::new(&[TWO_STEPS], ["one", "two", "again"].map(Reply::text)).await;
    let run = project.run(&["run", "two", "text=hi", "--id", "x", "--json"]).await.json();
    let id = run["run"].as_str().unwrap();
    assert_eq!(project.run(&["runs", "--json", "--flow", "two/x", "--status", "done"]).await.json(), run);

    let trace = project.run(&["trace"]).await.out;
    assert!(trace.contains("[second/@model]") && trace.contains("user       one"), "{trace}");
    let exported = project.run(&["export", "--child", "second", "--where", "text == 'two'"]).await.json();
    assert_eq!(
        exported,
        json!({"messages": [{"role": "user", "content": "one"}, {"role": "assistant", "content": "two"}]})
    );

    fs::write(project.folder.path().join(TWO_STEPS.0), TWO_STEPS.1.replace("second,", "second, prompt: changed,"))
        .unwrap();
    assert_eq!(project.run(&["replay", id]).await.status, 0);
    let changed = project.run(&["replay", id, "--current"]).await;
    assert!(changed.status == 1 && changed.err.contains("second/@model"), "{}", changed.err);

    let fork = project.run(&["fork", id, "--at", "first", "--reply", r#"{"text": "other"}"#]).await;
    assert_eq!((&*fork.out, &project.model.seen()[2].body["messages"][0]["content"]), ("again\n", &json!("other")));

    assert!(project.run(&["prune"]).await.err.contains("Deleted 0 instances"));
    assert_eq!(project.run(&["prune", "--older-than", "0s", "--dry-run"]).await.out.lines().count(), 2);
    assert!(project.run(&["prune", "--older-than", "0s"]).await.err.contains("Deleted 2 instances"));
    assert_eq!(project.run(&["runs"]).await.out, "");
}

#[tokio::test]
async fn an_answer_moves_on_the_run_that_asked_the_waiting_instance() {
    let files = [
        ("flows/desk.yaml", "{kind: human, question: How many, schema: {n: integer}}"),
        ("flows/caller.yaml", "{kind: send, to: desk/1, output: {twice: '{{ reply.n * 2 }}'}}"),
    ];
    let project = Project::new(&files, []).await;
    let waiting = project.run(&["run", "caller", "--json"]).await.json();
    let question = waiting["questions"][0]["id"].as_str().unwrap();
    let answered = project.run(&["answer", question, "n=21", "--json"]).await.json();
    assert_eq!((&answered["run"], &answered["output"]), (&waiting["run"], &json!({"twice": 42})));
    assert_eq!(project.run(&["answer", question, "n=1"]).await.status, 1);
}

#[tokio::test]
async fn a_conversation_is_imported_stopped_and_rewound() {
    let files = [
        ("flows/talk.yaml", "{kind: agent, tools: [{name: ask, kind: human, question: 'Well?'}]}"),
        (
            "old.json",
            "\u{feff}[{\"role\": \"user\", \"content\": \"Hi\"},\r\n{\"role\": \"assistant\", \"content\": \"Hello\"}]\r\n",
        ),
        ("flows/wait.yaml", "{kind: human, question: 'Well?'}"),
    ];
    let project = Project::new(&files, ["one", "two"].map(Reply::text)).await;
    let first = project.run(&["run", "talk", "--id", "x", "--history", "@old.json", "text=a", "--json"]).await.json();
    assert_eq!(project.run(&["rewind", first["run"].as_str().unwrap()]).await.status, 0);
    let second = project.run(&["run", "talk", "--id", "x", "text=b", "--json"]).await.json();
    let trace = project.run(&["trace", second["run"].as_str().unwrap(), "--json"]).await.json();
    assert_eq!(trace["spans"][1]["input"]["messages"].as_array().unwrap().len(), 3);

    project.run(&["run", "wait", "--id", "x"]).await;
    let waiting = project.run(&["run", "wait", "--id", "x", "--when-busy", "Interrupt", "--json"]).await.json();
    assert_eq!(waiting["status"], "waiting");
    assert_eq!(
        project.run(&["stop", waiting["run"].as_str().unwrap(), "--json"]).await.json()["error"]["reason"],
        "stopped"
    );
}

#[tokio::test]
async fn a_waiting_run_can_be_cancelled() {
    let project = Project::new(&[("flows/ask.yaml", "{kind: human, question: Sure}")], []).await;
    let waiting = project.run(&["run", "ask", "--json"]).await.json();
    assert_eq!(
        project.run(&["cancel", waiting["run"].as_str().unwrap(), "--json"]).await.json()["status"],
        "cancelled"
    );
    assert!(project.run(&["resume"]).await.err.contains("No run is unfinished"));
}

#[tokio::test]
async fn diagrams_keep_conditions_as_text_and_shells_get_completions() {
    let flow = r#"{kind: branching, cases: [{name: big, if: 'n > 1 and s == "|"', kind: chat}, {kind: chat, on_error: {kind: chat}}]}"#;
    let project = Project::new(&[("flows/pick.yaml", flow)], []).await;
    let mermaid = project.run(&["graph", "pick"]).await.out;
    assert!(mermaid.contains(r#"-->|"n #62; 1 and s == #34;#124;#34;"|"#) && mermaid.contains("on error"), "{mermaid}");
    assert!(project.run(&["graph", "pick", "--format", "dot"]).await.out.contains(r#"[label="n > 1 and s == \"|\""]"#));
    assert!(project.run(&["completions", "zsh"]).await.out.starts_with("#compdef flowact"));
}

#[tokio::test]
async fn the_list_groups_flows_by_category_and_leaves_out_parts() {
    let files = [
        ("flows/brick.yaml", "{kind: chat, category: part, description: Says it.}"),
        ("flows/wall.yaml", "use: brick"),
        ("flows/arch.yaml", "{use: brick, category: masonry}"),
    ];
    let project = Project::new(&files, []).await;
    let listed = project.run(&["list"]).await.out;
    assert!(
        listed.starts_with("Your flows:\n  wall  Says it.\n\nYour flows, masonry:\n  arch  Says it.\n"),
        "{listed}"
    );
    assert!(listed.contains("The catalogue, coding:\n  alphacodium ") && !listed.contains("brick"), "{listed}");
    assert!(project.run(&["list", "--all"]).await.out.contains("Your flows, part:\n  brick"));
    let one = project.run(&["list", "rci"]).await.out;
    assert!(one.contains("  rounds      How often it answers. (integer, by default 3)\n"), "{one}");
    assert_eq!(project.run(&["list", "rcj"]).await.status, 2);
}

#[tokio::test]
async fn a_printed_command_carries_the_flags_that_it_needs() {
    let project = Project::new(&[("flows/ask.yaml", "{kind: human, question: Sure}")], []).await;
    let waiting = project.run(&["run", "ask", "--store", "my store.db", "--model", "openai/other"]).await;
    assert!(waiting.out.ends_with(" text=… --store 'my store.db' --model openai/other\n"), "{}", waiting.out);
    assert_eq!(project.run(&["run", "ask", "--model", "nowhere/m"]).await.status, 2);
}

#[tokio::test]
async fn the_failure_of_a_run_that_was_only_told_is_named() {
    let project = Project::new(&[("flows/tell.yaml", "{kind: send, to: assistant/1, wait: false}")], []).await;
    let ran = project.run(&["run", "tell", "txt=a"]).await;
    assert!(ran.status == 0 && ran.err.contains("assistant/1: field `text` is missing"), "{}", ran.err);
}

#[tokio::test]
async fn a_question_beside_a_timer_is_asked_while_the_timer_runs() {
    let flow = "{kind: parallel, branches: [{kind: human, question: Sure, stop_if: 'true'}, {kind: sleep, for: 1h}]}";
    let project = Project::new(&[("flows/remind.yaml", flow)], []).await;
    let ran = finish(project.command(&["chat", "remind"]).spawn().unwrap(), "hello\nthe answer\n").await;
    assert_eq!((ran.status, &*ran.out), (0, "the answer\n"));
}

#[tokio::test]
async fn a_fork_checks_its_reply_passes_by_the_cache_and_exports_only_what_is_new() {
    let flow = "{kind: sequential, steps: [{name: a, kind: chat, schema: {text: string}}, {name: b, kind: chat, cache: true}]}";
    let project =
        Project::new(&[("flows/two.yaml", flow)], ["junk", r#"{"text": "one"}"#, "two", "afresh"].map(Reply::text))
            .await;
    let run = project.run(&["run", "two", "text=hi", "--json"]).await.json();
    let id = run["run"].as_str().unwrap();
    let refused = project.run(&["fork", id, "--at", "b/@model", "--reply", r#"{"txt": "a"}"#]).await;
    assert!(
        refused.status == 2 && refused.err.contains(r#"has `text` or `tool_calls`, and this is {"txt""#),
        "{}",
        refused.err
    );
    assert_eq!(project.run(&["fork", id, "--at", "b"]).await.out, "afresh\n");

    let last_said = |line: &str| {
        serde_json::from_str::<Json>(line).unwrap()["messages"].as_array().unwrap().last().unwrap()["content"]
            .to_string()
    };
    let mut said: Vec<_> = project.run(&["export"]).await.out.lines().map(last_said).collect();
    said.sort();
    assert_eq!(said, [json!("afresh"), json!("two"), json!(r#"{"text": "one"}"#)].map(|text| text.to_string()));
}

#[tokio::test]
async fn a_refused_answer_does_not_cut_off_the_work_that_it_has_woken() {
    let flow = "{kind: parallel, branches: [{kind: human, question: Well, schema: {ok: boolean}}, {kind: chat}]}";
    let project = Project::new(&[("flows/ask.yaml", flow)], [Reply::events([]).then_silence(), Reply::text("a")]).await;
    let mut killed = project.command(&["run", "ask", "text=hi"]).spawn().unwrap();
    project.model.has_seen(1).await;
    killed.kill().await.unwrap();
    let stored = async || project.run(&["runs", "--json"]).await.json();
    let question = stored().await["questions"][0]["id"].as_str().unwrap().to_owned();
    assert_eq!(project.run(&["answer", &question, "ok=perhaps"]).await.status, 2);
    assert_eq!(stored().await["status"], "waiting");
}

#[tokio::test]
async fn a_piped_chat_fails_if_any_line_does() {
    let project = Project::new(&[], [Reply::error(400, "no"), Reply::text("two")]).await;
    let ran = finish(project.command(&["chat"]).spawn().unwrap(), "a\nb\n").await;
    assert_eq!((ran.status, &*ran.out), (1, "two\n"));
}
