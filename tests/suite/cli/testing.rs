//! `flowact test` and `flowact new`.

use super::*;

const DESK: (&str, &str) = (
    "flows/desk.yaml",
    "{kind: agent, tools: [{name: book, kind: http, input: {seats: integer}, url: 'http://127.0.0.1:9/book'},
      {name: refund, approve: {role: manager, timeout: 3d}, background: true, kind: send, to: till/main}]}",
);
const TILL: (&str, &str) =
    ("flows/till.yaml", "{kind: sequential, steps: [{name: pay, kind: http, url: 'http://127.0.0.1:9/pay', retry: {attempts: 2, backoff: 1ms},
      on_error: {kind: fixed_reply, output: {text: later}}}]}");

async fn test(flows: &[(&str, &str)], cases: &str) -> Ran {
    let project = Project::new(&[flows, &[("a.test.yaml", cases)]].concat(), []).await;
    project.run(&["test", "."]).await
}

fn of_desk(turns: &str) -> String {
    format!("flow: desk\ncases:\n  - name: the case\n    turns:\n{turns}")
}

#[tokio::test]
async fn the_catalogue_passes_its_own_cases() {
    let cases = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/catalogue");
    let ran = Project::new(&[], []).await.run(&["test", cases]).await;
    assert_eq!(ran.status, 0, "{}{}", ran.out, ran.err);
}

#[tokio::test]
async fn a_new_project_passes_its_tests_and_they_fit_their_schema() {
    let project = Project::new(&[], []).await;
    assert_eq!(project.run(&["new", "inn"]).await.status, 0);
    assert_eq!(project.run(&["new", "inn"]).await.status, 2);
    let inn = project.folder.path().join("inn");
    let ran = finish(project.command(&["test"]).current_dir(&inn).spawn().unwrap(), "").await;
    assert!(ran.status == 0 && ran.out.ends_with("2 cases passed.\n"), "{}{}", ran.out, ran.err);
    assert!(!inn.join(".flowact").exists());

    let schema = project.run(&["test", "--schema"]).await.json();
    let mut cases: Json =
        serde_saphyr::from_str(&fs::read_to_string(inn.join("tests/desk.test.yaml")).unwrap()).unwrap();
    assert!(jsonschema::is_valid(&schema, &cases));
    cases["cases"][0]["turns"][0]["wait"] = json!("1h");
    assert!(!jsonschema::is_valid(&schema, &cases));
}

#[tokio::test]
async fn each_kind_of_failure_names_its_case_its_place_and_its_cause() {
    let book = "[{call: book, arguments: {seats: 2}}, Done.]";
    for (keys, told) in [
        (
            "model: [Hi.]\n        expect: output.text == 'Bye.'".into(),
            "a.test.yaml:7:17: expected output.text == 'Bye.'\n      got output.text = \"Hi.\"",
        ),
        (
            "model: [Hi.]\n        output: {text: Bye.}".into(),
            "expected the output {\"text\":\"Bye.\"}\n      got {\"text\":\"Hi.\"}",
        ),
        ("model: [Hi., More.]".into(), "a.test.yaml:5:9: 1 reply is left over for the model"),
        ("model: [Hi.]\n        replies: {book: [a, b]}".into(), "2 replies are left over for `book`"),
        (format!("model: {book}"), "desk/test/book would run `http` for real: give `book` a reply"),
        ("expect: status == 'failed'".into(), "`model` has no reply left for desk/test, which asks \"Hello\""),
        ("model: [{$error: down}]".into(), "the turn failed: model at desk/test: down"),
    ] {
        let keys: String = keys;
        let ran = test(&[DESK, TILL], &of_desk(&format!("      - send: {{text: Hello}}\n        {keys}"))).await;
        assert!(
            ran.status == 1 && ran.out.contains("FAILED the case") && ran.out.contains(told),
            "{keys}\n{}{}",
            ran.out,
            ran.err
        );
    }
}

#[tokio::test]
async fn mistakes_in_a_test_file_are_all_reported() {
    let ran = test(&[DESK, TILL], &of_desk("      - {sned: {}}\n      - {wait: soon, expect: outptu.text}")).await;
    assert_eq!(ran.status, 2);
    for told in ["5:10: unknown key `sned`", "a turn has one of", "`wait` must be", "outptu"] {
        assert!(ran.err.contains(told), "{told}: {}", ran.err);
    }
}

#[tokio::test]
async fn time_passes_and_answers_and_signals_come_in_a_file_as_windows_saves_it() {
    let order = "{kind: sequential, steps: [{name: nap, kind: sleep, for: 2h}, {name: paid, kind: signal, signal: paid, timeout: 30d,
        on_error: {kind: fixed_reply, output: {sum: 0}}}, {name: thanks, kind: parallel, branches: [
          {name: a, kind: chat, prompt: '{{ sum }}', output: {a: '{{ reply.text }}'}}, {name: b, kind: chat, prompt: '{{ flow.user.id }}', output: {b: '{{ reply.text }}'}}]}]}";
    let cases = "\u{feff}flow: order
cases:
  - name: paid
    user: {id: ada}
    turns:
      - {send: {}, expect: status == 'waiting'}
      - {wait: 29d, expect: status == 'waiting'}
      - {signal: paid, fields: {sum: 7}, model: {b: [two], thanks/a: [one]}, expect: [output.a == 'one', \"prompts == ['7', 'ada']\", state.thanks.b.history | length == 2]}
  - name: never paid
    user: {id: ada}
    turns:
      - send: {}
      - {wait: 31d, model: {thanks: [x, y]}, expect: \"prompts[0] == '0'\"}
";
    let ran = test(&[("flows/order.yaml", order)], &cases.replace('\n', "\r\n")).await;
    assert!(ran.status == 0 && ran.out.ends_with("2 cases passed.\n"), "{}{}", ran.out, ran.err);
}

#[tokio::test]
async fn a_stored_conversation_with_work_in_the_background_becomes_a_case() {
    let calls = |name: &str| {
        let call = json!({"index": 0, "id": "c", "function": {"name": name, "arguments": r#"{"seats": 2}"#}});
        Reply::deltas([json!({"tool_calls": [call]})], "tool_calls")
    };
    let texts = ["No \"table\"\u{85}\n{{ today }}", "Asked.", "Refunded."].map(Reply::text);
    let [no_table, asked, refunded] = texts;
    let project =
        Project::new(&[DESK, TILL], [calls("book"), no_table, calls("refund"), asked, refunded, Reply::text("Live.")])
            .await;
    let first = project.run(&["run", "desk", "--id", "ada", "text=Book", "--json"]).await.json();
    let second = project.run(&["run", "desk", "--id", "ada", "text=Refund", "--json"]).await.json();
    let waiting = project.run(&["runs", "--status", "waiting", "--json"]).await.json();
    project.run(&["answer", waiting["questions"][0]["id"].as_str().unwrap(), "approved=true"]).await;

    let case = project.run(&["test", "--from", second["run"].as_str().unwrap()]).await;
    assert!(case.out.contains(r#"output: {"text":"Refunded."}"#), "{}{}", case.out, case.err);
    fs::write(project.folder.path().join("kept.test.yaml"), &case.out).unwrap();
    let ran = project.run(&["test", "kept.test.yaml", "--junit", "report.xml"]).await;
    assert_eq!(ran.status, 0, "{}\n{}{}", case.out, ran.out, ran.err);
    let report = || fs::read_to_string(project.folder.path().join("report.xml")).unwrap();
    assert!(report().contains(r#"<testsuite name="kept.test.yaml" tests="1" failures="0">"#), "{}", report());

    // The live model calls no tool, so the recorded one is left over.
    let case = project.run(&["test", "--from", first["run"].as_str().unwrap()]).await;
    fs::write(project.folder.path().join("kept.test.yaml"), &case.out).unwrap();
    let ran = project.run(&["test", "kept.test.yaml", "--live-model", "--junit", "report.xml"]).await;
    assert!(ran.status == 1 && ran.out.contains(r#"got {"text":"Live."}"#), "{}{}", ran.out, ran.err);
    assert!(report().contains("left over for `book`") && report().contains("[&#x27;book&#x27;]"), "{}", report());
}
