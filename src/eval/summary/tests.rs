use serde_json::{Value as Json, json};

use super::*;
use crate::{Usage, eval::Report, sandbox::Verdict};

/// A flow has a word for each problem, and in it a letter for each attempt: passed, wrong, or provider failure.
fn study(flows: &[(&str, &str)]) -> Study {
    let facts = |(id, date, fields): (&str, &str, Json)| Facts {
        id: id.into(),
        date: date.parse().ok(),
        fields: Message::of(&fields).unwrap(),
        several_outputs: id == "c",
        lacks_hidden_tests: false,
    };
    let problems = [
        ("a", "2021-08-31", json!({"level": 1000, "tags": ["dp", "math"]})),
        ("b", "2021-09-01", json!({"level": 800, "tags": ["dp"]})),
        ("c", "2021-12-15", json!({"level": 800, "tags": []})),
        ("d", "", json!({})),
    ];
    let attempts = |(name, words): &(&str, &str)| {
        let mut attempts = Attempts::new(name, name, Message::new(), false, problems.len());
        for (problem, letter) in words.split(' ').enumerate().flat_map(|(n, word)| word.chars().map(move |it| (n, it)))
        {
            let ending = match letter {
                'p' => Ending::Judged(Verdict::Accepted),
                'w' => Ending::Judged(Verdict::WrongAnswer),
                _ => Ending::ProviderFailure,
            };
            let (usage, scorer_usage) = (Usage::tokens(Some(2), Some(1)), Usage::default());
            attempts.add(problem, &AttemptResult { ending, usage, scorer_usage, rounds: Vec::new() });
        }
        attempts
    };
    let (flows, cutoff) = (flows.iter().map(attempts).collect(), Grouping::Cutoff("2021-09-01".parse().unwrap()));
    let groupings = vec![Grouping::Field("level".into()), Grouping::Field("tags".into()), cutoff];
    let (source, model, scorer, params, model_seed) = Default::default();
    Study {
        source,
        model,
        scorer,
        params,
        model_seed,
        samples: 2,
        seed: 0,
        groupings,
        problems: problems.map(facts).into(),
        flows,
    }
}

fn rates(buckets: &Json) -> Json {
    buckets.as_array().unwrap().iter().map(|bucket| json!([bucket["label"], bucket["flows"]["x"]["mean"]])).collect()
}

#[test]
fn a_providers_failure_is_neither_a_pass_nor_a_miss() {
    let summary = json!(study(&[("x", "pw p! ww !!"), ("down", "!! !! !! !!")]).summary());
    let flow = &summary["flows"]["x"];
    assert_eq!(json!([flow["pass@1"], flow["estimates"]["pass@1"]["problems"]]), json!([0.5, 3]));
    assert_eq!(json!([flow["pass@2"], flow["estimates"]["pass@2"]["problems"]]), json!([0.5, 2]));
    assert_eq!(flow["verdicts"], json!({"accepted": 2, "wrong_answer": 3}));
    assert_eq!(json!([flow["provider_failures"], flow["usage"]["input_tokens"]]), json!([3, 16]));
    assert_eq!(json!([summary["flows"]["down"]["pass@1"], summary["differences"]]), json!([null, []]));
}

#[test]
fn a_difference_is_paired_so_that_a_constant_gain_has_no_spread() {
    let summary = json!(study(&[("x", "ww pw ww !!"), ("y", "pw pp wp ww")]).summary());
    let wanted = json!([{"flow": "y", "baseline": "x", "mean": 0.5, "low": 0.5, "high": 0.5, "problems": 3}]);
    assert_eq!(summary["differences"], wanted);
}

#[test]
fn problems_are_grouped_by_field_by_cutoff_and_by_two_months() {
    let summary = json!(study(&[("x", "pp pw ww pp")]).summary());
    let buckets = &summary["buckets"];
    assert_eq!(rates(&buckets["level"]), json!([["800", 0.25], ["1000", 1.0], ["(none)", 1.0]]));
    assert_eq!(rates(&buckets["tags"]), json!([["dp", 0.75], ["math", 1.0], ["(none)", 0.5]]));
    assert_eq!(
        rates(&buckets["cutoff"]),
        json!([["before 2021-09-01", 1.0], ["from 2021-09-01", 0.25], ["(none)", 1.0]])
    );
    let windows = json!([["2021-09-01", 0.75], ["2021-10-01", 0.5], ["2021-11-01", null], ["2021-12-01", 0.0]]);
    assert_eq!(rates(&summary["timeline"]), windows);
    assert_eq!(summary["several_outputs"], json!(["c"]));
}

#[test]
fn the_report_keeps_text_from_the_data_as_text_and_loads_nothing() {
    let mut study = study(&[("<b>x", "pp pw ww pp"), ("down", "!! !! !! !!"), ("y", "pp pp pw ww")]);
    study.problems[2].id = "<script>alert(1)</script>".into();
    study.problems[0].fields.insert("level", "\"><img src=x>");
    let page = Report::new(&study, Default::default()).unwrap().html().unwrap();
    assert!(
        ["&lt;script&gt;alert(1)", "&lt;b&gt;x", "&lt;img", "62.5%", "<svg"].iter().all(|part| page.contains(part))
    );
    assert!(["<script", "<img", "<b>x", "<link", "http", "NaN"].iter().all(|part| !page.contains(part)));
}
