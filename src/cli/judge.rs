//! `judge`: verdicts on given solutions. Its flags also serve `eval`.

use std::{path::PathBuf, time::Duration};

use clap::Args;

use super::{Exit, progress::Bar, settings::Settings, style::note};
use crate::{
    Result,
    eval::{self, Judged, Progress, Rows},
};

#[derive(Args)]
#[command(next_help_heading = "Judging")]
pub(super) struct Rules {
    /// The language of programs: python, cpp, rust, or one from flowact.toml
    #[arg(long, default_value = "python")]
    language: String,
    /// Take YES for yes
    #[arg(long)]
    ignore_case: bool,
    /// The absolute or relative difference allowed between numbers, such as 1e-6
    #[arg(long, value_name = "DIFFERENCE")]
    float_tolerance: Option<f64>,
    /// The time for each test, such as 2s [default: the problem's, or 10s]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    time_limit: Option<Duration>,
    /// The memory for each test, such as 256MiB [default: the problem's, or 512MiB]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    memory_limit: Option<u64>,
}

fn size(text: &str) -> Result<u64, &'static str> {
    crate::data::as_size(&text.into()).ok_or("write a size such as 256MiB")
}

impl From<Rules> for eval::Rules {
    fn from(Rules { language, ignore_case, float_tolerance, time_limit, memory_limit }: Rules) -> Self {
        Self { language, ignore_case, float_tolerance, time_limit, memory_limit }
    }
}

#[derive(Args)]
pub(super) struct Judge {
    /// Problems as CodeContests, cc_flows, HumanEval or question-and-answer rows
    problems: PathBuf,
    /// Solutions, as rows of `task_id` and `completion`
    samples: PathBuf,
    #[command(flatten)]
    rules: Rules,
    #[command(flatten)]
    settings: Settings,
}

impl Judge {
    pub async fn run(self) -> Result<Exit> {
        let (runtime, rules) = (self.settings.library().await?, self.rules.into());
        let (samples, problems) = (Rows::file(self.samples)?, Rows::file(self.problems)?);
        let (mut bar, mut passed, mut total) = (Bar::new(), 0, 0);
        let hear = |progress: Progress<Judged>| match progress {
            Progress::Begun(all) => {
                total = all;
                bar.begin(all);
                Ok(())
            }
            Progress::Item(judged) => {
                passed += u64::from(judged.passed);
                bar.advance(false, format_args!("{passed} passed"));
                bar.out_json(&judged)
            }
        };
        tokio::select! {
            judged = runtime.judge(&problems, &samples, &rules, hear) => judged?,
            _ = tokio::signal::ctrl_c() => return Ok(Exit::Interrupted),
        }
        drop(bar);
        note(format_args!("{passed} of {total} passed."));
        Ok(Exit::Done)
    }
}
