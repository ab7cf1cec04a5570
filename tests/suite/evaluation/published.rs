//! Graders against the verdicts of GSM8K's publisher and HumanEval's solutions, from the folder that `FLOWACT_TEST_DATA` names.

use std::{env, fs, path::PathBuf};

use serde_json::{Value, json};

use super::lines;
use crate::batch::project::Project;

const MODELS: [&str; 4] = ["6b_finetuning", "6b_verification", "175b_finetuning", "175b_verification"];

#[tokio::test]
#[ignore = "needs FLOWACT_TEST_DATA"]
async fn answers_are_graded_as_their_publisher_graded_them() {
    let folder = PathBuf::from(env::var_os("FLOWACT_TEST_DATA").expect("FLOWACT_TEST_DATA is not set")).join("gsm8k");
    let [problems, answered] =
        ["test.jsonl", "model_solutions.jsonl"].map(|file| fs::read_to_string(folder.join(file)).unwrap());
    let rows = answered.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let answers: Vec<_> = rows.zip(1..).flat_map(|(row, id)| MODELS.map(|model| (id, row[model].clone()))).collect();
    let samples = lines(answers.iter().map(|(id, answer)| json!({"task_id": id, "completion": answer["solution"]})));

    let project = Project::new(&[("problems.jsonl", &problems), ("samples.jsonl", &samples)]).await;
    let verdicts = project.run("judge problems.jsonl samples.jsonl", 0).await.lines();
    let differences: Vec<_> = answers
        .iter()
        .zip(&verdicts)
        .filter(|((_, answer), verdict)| answer["is_correct"] != verdict["passed"])
        .collect();
    assert_eq!((verdicts.len(), differences), (1200, Vec::new()));
}

#[tokio::test]
#[ignore = "needs python3 and FLOWACT_TEST_DATA"]
async fn the_examples_in_human_evals_docstrings_are_passed_by_its_own_solutions() {
    let file = PathBuf::from(env::var_os("FLOWACT_TEST_DATA").unwrap()).join("humaneval/HumanEval.jsonl.gz");
    let show = "{kind: fixed_reply, output: {code: '{{ tests | tojson }}'}}";
    let project = Project::new(&[("flows/show.yaml", show)]).await;
    project.run(&format!("eval {} --flow show", file.display()), 0).await;
    let attempts = super::read(&project, "attempts.jsonl");
    let attempts = Vec::from_iter(attempts.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));

    let problems = std::process::Command::new("gzip").arg("-dc").arg(file).output().unwrap().stdout;
    let rows =
        serde_json::Deserializer::from_slice(&problems).into_iter::<Value>().map(Result::unwrap).map(|problem| {
            let shown =
                &attempts.iter().find(|attempt| attempt["task_id"] == problem["task_id"]).unwrap()["completion"];
            let code = ["prompt", "canonical_solution"].map(|part| problem[part].as_str().unwrap()).concat();
            json!({"code": code, "tests": serde_json::from_str::<Value>(shown.as_str().unwrap()).unwrap()})
        });
    let rows = Vec::from_iter(rows);
    let with_tests = rows.iter().filter(|row| row["tests"] != json!([])).count();
    project.write("rows.jsonl", &lines(rows));
    let results = project.run("batch run_tests rows.jsonl", 0).await.lines();
    let failing = Vec::from_iter((0..164).filter(|number| results[*number]["output"]["failing"] != json!([])));
    // These docstrings have an example that is wrong or, in 130, a sequence with the function's name.
    assert_eq!((with_tests, failing), (138, vec![47, 116, 130, 148]));
}
