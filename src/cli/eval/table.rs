//! An evaluation's summary as text for the terminal.

use serde_json::Value as Json;

use crate::{cli::style::plain, eval::Report};

pub(super) fn tables(summary: &Json) -> String {
    let is_scored = !summary["scorer"].is_null();
    let score = |estimate: &Json| interval(estimate, |score| Report::figure(score, is_scored));
    let (mut tables, baseline) = (vec![flows(summary, score)], &summary["differences"][0]["baseline"]);
    if let Some(name) = baseline.as_str() {
        let against_first = items(&summary["differences"]).filter(|difference| difference["baseline"] == *baseline);
        let gain = |it: &Json| interval(it, |gain| Report::gain(gain, is_scored));
        let rows = against_first.map(|it| vec![text(&it["flow"]).into(), gain(it), problems(it)]);
        let unit = if is_scored { "score" } else { "points" };
        tables.push(table(vec![format!("against {name}"), unit.into(), "problems".into()], rows));
    }
    for (field, buckets) in fields(&summary["buckets"]) {
        let rows = items(buckets).flat_map(|bucket| {
            let label = text(&bucket["label"]);
            fields(&bucket["flows"]).map(move |(flow, it)| vec![format!("{label}: {flow}"), score(it), problems(it)])
        });
        let unit = if is_scored { "score" } else { "pass@1" };
        tables.push(table(vec![field.clone(), unit.into(), "problems".into()], rows));
    }
    tables.join("\n\n")
}

fn flows(summary: &Json, score: impl Fn(&Json) -> String) -> String {
    fn estimates(flow: &Json) -> Vec<(&str, &Json)> {
        let rates = Vec::from_iter(fields(&flow["estimates"]).map(|(k, estimate)| (k.as_str(), estimate)));
        if rates.is_empty() { vec![("score", &flow["score"])] } else { rates }
    }
    let ks = fields(&summary["flows"]).take(1).flat_map(|(_, flow)| estimates(flow)).map(|(k, _)| k);
    let header = ["flow"].into_iter().chain(ks).chain(["problems", "provider failures", "calls", "tokens", "cost"]);
    let rows = fields(&summary["flows"]).map(|(name, flow)| {
        let usage = &flow["usage"];
        let tokens = usage["input_tokens"].as_u64().zip(usage["output_tokens"].as_u64());
        let mut row = vec![format!("{name}{}", if flow["given_plans"] == true { " + plans" } else { "" })];
        row.extend(estimates(flow).into_iter().map(|(_, estimate)| score(estimate)));
        row.extend([problems(&flow["score"]), flow["provider_failures"].to_string(), usage["model_calls"].to_string()]);
        row.push(tokens.map_or("-".into(), |(input, output)| input.saturating_add(output).to_string()));
        row.push(usage["cost"].as_f64().map_or("-".into(), |cost| format!("{cost:.4}")));
        row
    });
    table(header.map(Into::into).collect(), rows)
}

fn interval(estimate: &Json, show: impl Fn(f64) -> String) -> String {
    match ["mean", "low", "high"].map(|key| estimate[key].as_f64().map(&show)) {
        [Some(mean), Some(low), Some(high)] => format!("{mean} [{low}, {high}]"),
        _ => "-".into(),
    }
}

fn problems(estimate: &Json) -> String {
    estimate["problems"].as_u64().unwrap_or_default().to_string()
}

pub(super) fn fields(object: &Json) -> impl Iterator<Item = (&String, &Json)> {
    object.as_object().into_iter().flatten()
}

fn items(array: &Json) -> impl Iterator<Item = &Json> {
    array.as_array().into_iter().flatten()
}

fn text(value: &Json) -> &str {
    value.as_str().unwrap_or_default()
}

/// The first column holds names, and the others numbers.
fn table(header: Vec<String>, rows: impl Iterator<Item = Vec<String>>) -> String {
    let rows: Vec<_> = [header].into_iter().chain(rows).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or_default().min(120);
    let widths: Vec<_> = (0..rows[0].len()).map(width).collect();
    let cell = |(column, (text, width)): (usize, (&String, &usize))| match column {
        0 => format!("{:<width$}", plain(text)),
        _ => format!("  {text:>width$}"),
    };
    let line = |row: &Vec<String>| row.iter().zip(&widths).enumerate().map(cell).collect::<String>();
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}
