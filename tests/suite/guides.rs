//! The guides' files and commands, as a reader would save and type them.

use std::{fs, net::TcpListener, path::Path};

use crate::batch::project::{Answer, Ended, Project};

/// Gives what the commands print.
async fn follow(guide: &str) -> String {
    let project = Project::new(&[]).await;
    project.answer(|_, messages| Answer::Say(format!("That makes {messages} messages. Answer: 84")));
    fs::create_dir(project.folder.path().join("tests")).unwrap();
    let mut script = String::from("set -e; trap 'kill $(jobs -p) 2>/dev/null || true' EXIT\n");
    for (language, text) in guide.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap()) {
        match language {
            "sh" => script += text,
            "csv" => project.write("sums.csv", text),
            _ => project.write(text.lines().next().unwrap().trim_start_matches("# "), text),
        }
    }
    let free = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let binaries = Path::new(env!("CARGO_BIN_EXE_flowact")).parent().unwrap().display();
    let mut shell = project.program("bash");
    shell.arg("-c").arg(format!("PATH='{binaries}':$PATH; {}", script.replace("127.0.0.1:8080", &free.to_string())));
    let ended = Ended::of(shell.spawn().unwrap()).await;
    assert_eq!(ended.status, 0, "{}\n{}", ended.out, ended.err);
    ended.out
}

#[tokio::test]
#[ignore = "needs bash and curl"]
async fn an_assistant_is_hosted() {
    let printed = follow(include_str!("../../docs/guides/assistant.md")).await;
    assert!(printed.contains("1 case passed") && printed.contains("That makes 6 messages"), "{printed}");
}

#[tokio::test]
#[ignore = "needs bash"]
async fn a_debate_study_is_run() {
    let printed = follow(include_str!("../../docs/guides/debate-study.md")).await;
    assert!(printed.contains("debate (agents=3, rounds=2)") && printed.contains("   4 █"), "{printed}");
}
