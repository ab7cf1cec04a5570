//! From each attempt's ending to the figures that compare flows. [`Summary`] is what `summary.json` holds.

mod attempts;

use serde::{Serialize, Serializer};

use super::{Date, Estimate, Grouping, buckets, statistics::RESAMPLES};
use crate::Message;
pub(crate) use attempts::{AttemptResult, Attempts, Ending, Round};

/// What the statistics need to know of a problem.
pub(crate) struct Facts {
    pub id: String,
    pub date: Option<Date>,
    /// The fields that problems are grouped by.
    pub fields: Message,
    pub several_outputs: bool,
    pub lacks_hidden_tests: bool,
}

/// The flows' attempts at the same problems.
pub(crate) struct Study {
    /// The problems' file.
    pub source: String,
    pub model: String,
    pub scorer: Option<String>,
    pub params: Message,
    pub model_seed: Option<u64>,
    pub samples: u32,
    pub seed: u64,
    pub groupings: Vec<Grouping>,
    pub problems: Vec<Facts>,
    pub flows: Vec<Attempts>,
}

/// Pairs that are written as a JSON object, in their order.
struct Named<T>(Vec<(String, T)>);

impl<T: Serialize> Serialize for Named<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(name, value)| (name, value)))
    }
}

#[derive(Serialize)]
pub(crate) struct Summary<'a> {
    source: &'a str,
    model: &'a str,
    scorer: Option<&'a str>,
    params: &'a Message,
    model_seed: Option<u64>,
    problems: usize,
    samples: u32,
    seed: u64,
    resamples: usize,
    flows: Named<FlowSummary<'a>>,
    differences: Vec<Difference<'a>>,
    buckets: Named<Vec<Bucket>>,
    timeline: Vec<Bucket>,
    several_outputs: Vec<&'a str>,
    without_hidden_tests: Vec<&'a str>,
}

#[derive(Serialize)]
struct FlowSummary<'a> {
    score: Option<Estimate>,
    solve_rate: Option<f64>,
    #[serde(flatten)]
    means: Named<Option<f64>>,
    estimates: Named<Option<Estimate>>,
    #[serde(flatten)]
    attempts: &'a Attempts,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    by_round: Vec<RoundSummary>,
}

#[derive(Serialize)]
struct RoundSummary {
    round: usize,
    agreement: Option<Estimate>,
    accuracy: Option<Estimate>,
}

/// By how much `flow` scores more than `baseline`, on the problems that count for both.
#[derive(Serialize)]
struct Difference<'a> {
    flow: &'a str,
    baseline: &'a str,
    #[serde(flatten)]
    estimate: Estimate,
}

/// Each flow's score on some of the problems.
#[derive(Serialize)]
struct Bucket {
    label: String,
    problems: usize,
    flows: Named<Option<Estimate>>,
}

impl Study {
    pub fn summary(&self) -> Summary<'_> {
        let ids =
            |flagged: fn(&Facts) -> bool| self.problems.iter().filter(|it| flagged(it)).map(|it| &*it.id).collect();
        let split = |grouping: &Grouping| {
            let groups = grouping.groups(&self.problems).into_iter();
            (grouping.name().to_owned(), groups.map(|(label, places)| self.bucket(label, &places)).collect())
        };
        let windows = buckets::windows(&self.problems).into_iter();
        Summary {
            source: &self.source,
            model: &self.model,
            scorer: self.scorer.as_deref(),
            params: &self.params,
            model_seed: self.model_seed,
            problems: self.problems.len(),
            samples: self.samples,
            seed: self.seed,
            resamples: RESAMPLES,
            flows: Named(self.flows.iter().map(|flow| (flow.name.clone(), self.flow_summary(flow))).collect()),
            differences: self.differences(),
            buckets: Named(self.groupings.iter().map(split).collect()),
            timeline: windows.map(|(middle, places)| self.bucket(middle.to_string(), &places)).collect(),
            several_outputs: ids(|problem| problem.several_outputs),
            without_hidden_tests: ids(|problem| problem.lacks_hidden_tests),
        }
    }

    fn flow_summary<'a>(&self, attempts: &'a Attempts) -> FlowSummary<'a> {
        let ks = [1, 5, 10, 100].into_iter().filter(|k| *k < self.samples).chain([self.samples]);
        let ks = ks.filter(|_| self.scorer.is_none());
        let estimate = |k| self.over_all(|problem| attempts.pass_at(k, problem));
        let estimates: Vec<_> = ks.map(|k| (format!("pass@{k}"), estimate(k))).collect();
        let means: Vec<_> = estimates.iter().map(|(name, it)| (name.clone(), it.map(|it| it.mean))).collect();
        let round = |round| RoundSummary {
            round: round + 1,
            agreement: self.over_all(|problem| attempts.in_round(round, problem, |it| Some(it.agreement))),
            accuracy: self.over_all(|problem| attempts.in_round(round, problem, |it| it.accuracy)),
        };
        FlowSummary {
            score: self.over_all(|problem| attempts.score(problem)),
            solve_rate: means.first().and_then(|(_, mean)| *mean),
            means: Named(means),
            estimates: Named(estimates),
            attempts,
            by_round: (0..attempts.most_rounds()).map(round).collect(),
        }
    }

    fn differences(&self) -> Vec<Difference<'_>> {
        let mut differences = Vec::new();
        for (place, baseline) in self.flows.iter().enumerate() {
            for flow in &self.flows[place + 1..] {
                let gain = self.over_all(|problem| Some(flow.score(problem)? - baseline.score(problem)?));
                differences.extend(gain.map(|estimate| Difference {
                    flow: &flow.name,
                    baseline: &baseline.name,
                    estimate,
                }));
            }
        }
        differences
    }

    fn over_all(&self, score: impl Fn(usize) -> Option<f64>) -> Option<Estimate> {
        Estimate::of((0..self.problems.len()).filter_map(score), self.seed)
    }

    fn bucket(&self, label: String, places: &[usize]) -> Bucket {
        let rate = |flow: &Attempts| Estimate::of(places.iter().filter_map(|place| flow.score(*place)), self.seed);
        let flows = Named(self.flows.iter().map(|flow| (flow.name.clone(), rate(flow))).collect());
        Bucket { label, problems: places.len(), flows }
    }
}

#[cfg(test)]
mod tests;
