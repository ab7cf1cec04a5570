//! What an evaluation comes to: figures, and one HTML page that needs no script, font or network.

mod transcripts;

use minijinja::{AutoEscape, Environment, context, value::Serde};
use serde::Serialize;
use serde_json::Value as Json;

use super::{Grouping, Study, buckets};
use crate::{Error, Result};
pub(super) use transcripts::Transcripts;

/// The results of an [`Evaluation`](super::Evaluation).
pub struct Report {
    summary: Json,
    /// The day, and its place on the timeline, which has a window for each month.
    cutoff: Option<(String, f64)>,
    transcripts: Transcripts,
}

impl Report {
    pub(super) fn new(study: &Study, transcripts: Transcripts) -> Result<Self> {
        let cutoff = study.groupings.iter().find_map(|grouping| match grouping {
            Grouping::Cutoff(date) => {
                Some((date.to_string(), date.months_after(buckets::windows(&study.problems).first()?.0)))
            }
            Grouping::Field(_) => None,
        });
        Ok(Self { summary: serde_json::to_value(study.summary()).map_err(Error::failed)?, cutoff, transcripts })
    }

    /// The figures, as `summary.json` has them.
    pub fn summary(&self) -> &Json {
        &self.summary
    }

    /// Tables, plots and transcripts in one page. Fails only for a fault of flowact's own.
    pub fn html(&self) -> Result<String> {
        let (mut environment, is_scored) = (Environment::new(), !self.summary["scorer"].is_null());
        environment.set_auto_escape_callback(|_| AutoEscape::Html);
        environment.add_filter("percent", |fraction: f64| Self::figure(fraction, false));
        environment.add_filter("score", move |score: f64| Self::figure(score, is_scored));
        environment.add_filter("gain", move |gain: f64| Self::gain(gain, is_scored));
        environment.add_filter("count", |count: u64| indicatif::HumanCount(count).to_string());
        environment.add_filter("round_up", round_up);
        environment.add_filter("brief", |number: f64| ((number * 1e9).round() / 1e9).to_string());
        let page = context! {
            study => Serde(&self.summary),
            cutoff => Serde(&self.cutoff),
            scale => Serde(&Scale::of(&self.summary)),
            attempts => Serde(&self.transcripts.in_order()),
        };
        let template = concat!(include_str!("parts.html"), include_str!("plots.html"), include_str!("page.html"));
        environment.render_str(template, page).map_err(Error::failed)
    }

    /// A scorer's score as it is, and a rate in percent.
    pub(crate) fn figure(score: f64, is_scored: bool) -> String {
        if is_scored { format!("{score:.3}") } else { format!("{:.1}%", score * 100.0) }
    }

    /// A difference of scores, or of rates in percentage points.
    pub(crate) fn gain(gain: f64, is_scored: bool) -> String {
        if is_scored { format!("{gain:+.3}") } else { format!("{:+.1}", gain * 100.0) }
    }
}

/// The ends of the axis of scores: 0 and 1, unless a scorer has gone beyond them.
#[derive(Serialize)]
struct Scale {
    least: f64,
    most: f64,
}

impl Scale {
    fn of(summary: &Json) -> Self {
        let mut scale = Self { least: 0.0, most: 1.0 };
        ["flows", "buckets", "timeline"].into_iter().for_each(|part| scale.cover(&summary[part]));
        Self { least: -round_up(-scale.least) + 0.0, most: round_up(scale.most) }
    }

    fn cover(&mut self, part: &Json) {
        if let Some((low, high)) = part["low"].as_f64().zip(part["high"].as_f64()) {
            (self.least, self.most) = (self.least.min(low), self.most.max(high));
        }
        let fields = part.as_object().into_iter().flatten().filter(|(key, _)| *key != "vary").map(|(_, value)| value);
        fields.chain(part.as_array().into_iter().flatten()).for_each(|inner| self.cover(inner));
    }
}

/// The next number at which an axis with four steps can end.
fn round_up(number: f64) -> f64 {
    let power = 10_f64.powf(number.log10().floor());
    [1.0, 2.0, 4.0, 6.0, 8.0, 10.0].into_iter().map(|step| step * power).find(|end| *end >= number).unwrap_or(0.0)
}
