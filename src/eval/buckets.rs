//! Groups problems: by a field, by a cutoff date, and in a window that slides over their dates.

use std::collections::BTreeMap;

use super::{Date, Facts};
use crate::{Value, data::as_text};

/// One way to split the problems.
pub(crate) enum Grouping {
    Field(String),
    Cutoff(Date),
}

/// A group's label, and the places of its problems.
pub(super) type Group = (String, Vec<usize>);

const NO_VALUE: &str = "(none)";

impl Grouping {
    pub(super) fn name(&self) -> &str {
        match self {
            Self::Field(name) => name,
            Self::Cutoff(_) => "cutoff",
        }
    }

    /// A problem whose field is a list is in the group of each element.
    pub(super) fn groups(&self, problems: &[Facts]) -> Vec<Group> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for (place, problem) in problems.iter().enumerate() {
            let mut labels = self.labels(problem);
            labels.sort();
            labels.dedup();
            labels.extend(labels.is_empty().then(|| NO_VALUE.to_owned()));
            labels.into_iter().for_each(|label| groups.entry(label).or_default().push(place));
        }
        // Numbers in their order, then words, and last the problems without a value.
        let mut groups: Vec<Group> = groups.into_iter().collect();
        let number = |label: &str| label.parse().unwrap_or(f64::INFINITY);
        groups.sort_by(|(a, _), (b, _)| (a == NO_VALUE).cmp(&(b == NO_VALUE)).then(number(a).total_cmp(&number(b))));
        groups
    }

    fn labels(&self, problem: &Facts) -> Vec<String> {
        match self {
            Self::Cutoff(cutoff) => {
                let side = |date| format!("{} {cutoff}", if date < *cutoff { "before" } else { "from" });
                problem.date.map(side).into_iter().collect()
            }
            Self::Field(name) => match &problem.fields[name] {
                Value::Null => Vec::new(),
                Value::Array(values) => values.iter().map(as_text).collect(),
                value => vec![as_text(value)],
            },
        }
    }
}

/// Windows of two calendar months, a month apart, each with the day in its middle. Some may be empty.
pub(super) fn windows(problems: &[Facts]) -> Vec<(Date, Vec<usize>)> {
    let mut months = BTreeMap::<_, Vec<_>>::new();
    for (place, problem) in problems.iter().enumerate() {
        problem.date.into_iter().for_each(|date| months.entry(date.month).or_default().push(place));
    }
    let Some((&first, &last)) = months.keys().next().zip(months.keys().last()) else { return Vec::new() };
    let within = |middle: u32| months.range(middle - 1..=middle).flat_map(|(_, places)| places).copied().collect();
    (first + 1..=last.max(first + 1)).map(|middle| (Date::first_of(middle), within(middle))).collect()
}
