//! `eval`: flows work on the same problems, and their scores are compared.

mod flags;
mod table;

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use clap::Args;
use serde_json::Value as Json;

use super::{
    Exit,
    progress::{Bar, tokens},
    session::Session,
    style::{BAD, NOTICE, counted, note, out, plain},
    world::World,
};
use crate::{
    Error, Result, Usage,
    eval::{Attempt, Progress, Report},
};

const ATTEMPTS: &str = "attempts.jsonl";
const SUMMARY: &str = "summary.json";
const REPORT: &str = "report.html";
/// How many failed runs are explained on standard error. An outage would otherwise fill the screen.
const FAILURES_SHOWN: u64 = 10;

#[derive(Args)]
pub(super) struct Eval {
    /// The folder for summary.json, report.html and attempts.jsonl
    #[arg(long, value_name = "DIR", default_value = "evaluation")]
    out: PathBuf,
    #[command(flatten)]
    flags: flags::Flags,
    #[command(flatten)]
    world: World,
}

impl Eval {
    pub async fn run(self) -> Result<Exit> {
        let mut evaluation = self.flags.evaluation(&self.out)?;
        evaluation.tenant = self.world.tenant().into();
        let (session, mut results) = (Session::open(&self.world, true, true).await?, Results::new(&self.out));
        let evaluated = session.runtime.evaluate(&evaluation, |progress| results.hear(progress));
        let outcome = session.attend(&self.world, evaluated).await.and_then(|report| results.finish(report));
        session.close(outcome).await
    }
}

/// The folder of results, and the counts so far.
struct Results<'a> {
    folder: &'a Path,
    attempts: Option<File>,
    bar: Bar,
    counted: u64,
    points: f64,
    failed: u64,
    stored: u64,
    usage: Usage,
}

impl<'a> Results<'a> {
    fn new(folder: &'a Path) -> Self {
        let (attempts, counted, points, failed, stored, usage) = Default::default();
        Self { folder, attempts, bar: Bar::new(), counted, points, failed, stored, usage }
    }

    fn hear(&mut self, progress: Progress<Attempt>) -> Result<()> {
        let written = match progress {
            Progress::Begun(total) => self.begin(total),
            Progress::Item(attempt) => self.add(&attempt),
        };
        written.map_err(|cause| self.cannot_write(ATTEMPTS, cause))
    }

    fn begin(&mut self, total: u64) -> io::Result<()> {
        fs::create_dir_all(self.folder)?;
        self.attempts = Some(File::create(self.folder.join(ATTEMPTS))?);
        // An older evaluation's results must not pass for those of one that is cut short.
        [SUMMARY, REPORT].into_iter().for_each(|file| drop(fs::remove_file(self.folder.join(file))));
        self.bar.begin(total);
        Ok(())
    }

    fn add(&mut self, attempt: &Attempt) -> io::Result<()> {
        self.counted += u64::from(attempt.score.is_some());
        self.points += attempt.score.unwrap_or_default();
        self.failed += u64::from(attempt.error.is_some());
        self.stored += u64::from(attempt.stored);
        self.usage += attempt.usage;
        if let Some(error) = attempt.error.as_ref().filter(|_| self.failed <= FAILURES_SHOWN) {
            let what = format!("of {} on {}: {}", attempt.flow, attempt.task_id, error.message());
            self.bar.note(format_args!("{BAD}{}{BAD:#} {}", attempt.verdict, plain(&what)));
        }
        let mean = Report::figure(self.points / self.counted.max(1) as f64, attempt.passed.is_none());
        self.bar.advance(attempt.stored, format_args!("{mean}, {} runs failed · {}", self.failed, tokens(&self.usage)));
        let line = serde_json::to_string(attempt)? + "\n";
        self.attempts.iter_mut().try_for_each(|file| file.write_all(line.as_bytes()))
    }

    fn finish(mut self, report: Option<Report>) -> Result<Exit> {
        self.bar = Bar::new();
        let Some(report) = report else {
            note("Stopped. The same command goes on from here.");
            return Ok(Exit::Interrupted);
        };
        let summary = report.summary();
        for (file, text) in [(SUMMARY, format!("{summary:#}\n")), (REPORT, report.html()?)] {
            fs::write(self.folder.join(file), text).map_err(|cause| self.cannot_write(file, cause))?;
        }
        out(table::tables(summary))?;
        note("");
        caveats(summary, self.stored);
        note(format_args!("The report is {}", self.folder.join(REPORT).display()));
        Ok(if total(summary, "/waiting") > 0 { Exit::Waiting } else { Exit::Done })
    }

    fn cannot_write(&self, file: &str, cause: io::Error) -> Error {
        Error::failed(format_args!("cannot write {}: {cause}", self.folder.join(file).display()))
    }
}

/// The sum over all flows of the count at a JSON pointer.
fn total(summary: &Json, count: &str) -> u64 {
    table::fields(&summary["flows"]).filter_map(|(_, flow)| flow.pointer(count)?.as_u64()).sum()
}

/// What a reader of the table must know.
fn caveats(summary: &Json, stored: u64) {
    let attempts = |count| (total(summary, count), "attempt");
    let problems = |list: &str| (summary[list].as_array().map_or(0, Vec::len) as u64, "problem");
    for ((count, noun), remark) in [
        ((stored, "attempt"), "read from the store; another --name makes new ones"),
        (attempts("/provider_failures"), "left out, as the provider failed; the same command tries again"),
        (attempts("/scorer_failures"), "left out, as the scorer gave no score"),
        (attempts("/waiting"), "left out until a person answers; see `flowact runs --status waiting`"),
        (attempts("/verdicts/no_solution"), "counted as unsolved, as the reply had no `code` or `answer`"),
        (problems("several_outputs"), "with several right outputs, where a right one may be judged wrong"),
        (problems("without_hidden_tests"), "without hidden tests, where flows saw every test"),
    ] {
        if count > 0 {
            note(format_args!("{NOTICE}{}{NOTICE:#} {remark}.", counted(count, noun)));
        }
    }
}
