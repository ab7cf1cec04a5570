//! `test`: runs test files, or makes one of a stored run.

use std::{fs, path::PathBuf, thread};

use clap::Args;
use tokio::{runtime::Handle, sync::oneshot};
use walkdir::WalkDir;

use super::{
    Exit,
    settings::Settings,
    style::{BAD, DIM, GOOD, complain, counted, out, plain},
};
use crate::{
    Code, Error, Id, Result,
    testing::{SCHEMA, TestFile, Verdict, case_from, junit, try_case},
};

const FOLDER: &str = "tests";
/// All of a case's actors share its thread.
const STACK_BYTES: usize = 16 << 20;

#[derive(Args)]
pub(super) struct Test {
    /// Test files, or folders in which to find *.test.yaml [default: tests]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Only the cases whose name has these words
    #[arg(long, value_name = "WORDS")]
    case: Option<String>,
    /// Ask the real model in place of the scripted one. Tools stay scripted
    #[arg(long)]
    live_model: bool,
    /// Also write the results there, as JUnit's XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Print a case made from a stored run and the turns before it
    #[arg(long, value_name = "RUN", conflicts_with_all = ["paths", "case", "live_model", "junit"])]
    from: Option<Id>,
    /// Print the JSON Schema of test files, for editors
    #[arg(long, conflicts_with_all = ["paths", "from"])]
    schema: bool,
    #[command(flatten)]
    settings: Settings,
}

impl Test {
    pub async fn run(self) -> Result<Exit> {
        if self.schema {
            return out(SCHEMA.trim_end()).map(|()| Exit::Done);
        }
        if let Some(run) = self.from {
            return out(case_from(&self.settings.reader().await?, run).await?).map(|()| Exit::Done);
        }
        // A mistake in the settings is told once, and not for each file.
        self.settings.config()?;
        // Cases have a clock and a thread of their own, while this one serves the live models.
        let (live, (done, exit)) = (self.live_model.then(Handle::current), oneshot::channel());
        let cases = move || drop(done.send(self.try_all(live.as_ref())));
        thread::Builder::new().stack_size(STACK_BYTES).spawn(cases).map_err(Error::failed)?;
        exit.await.map_err(|_| Error::new(Code::Panic, "the tests' thread has stopped"))?
    }

    fn try_all(&self, live: Option<&Handle>) -> Result<Exit> {
        let (mut results, mut broken) = (Vec::new(), 0);
        for path in self.files()? {
            let name = path.display().to_string();
            let verdicts =
                TestFile::read(&path).and_then(|file| self.try_file(&file, live)).unwrap_or_else(|mistakes| {
                    complain(&mistakes);
                    broken += 1;
                    vec![Verdict {
                        name: name.clone(),
                        failures: vec![mistakes.message().into()],
                        ..Verdict::default()
                    }]
                });
            results.push((name, verdicts));
        }
        if let Some(path) = &self.junit {
            fs::write(path, junit(&results))
                .map_err(|cause| Error::failed(format_args!("cannot write {}: {cause}", path.display())))?;
        }
        let (passed, failed): (Vec<_>, Vec<_>) =
            results.iter().flat_map(|(_, verdicts)| verdicts).partition(|it| it.failures.is_empty());
        match (passed.len(), failed.len()) {
            (0, 0) => Err(Error::new(Code::NotFound, "no case has those words in its name")),
            (passed, 0) => {
                out(format_args!("{GOOD}{} passed.{GOOD:#}", counted(passed as u64, "case"))).map(|()| Exit::Done)
            }
            (passed, failed) => {
                out(format_args!("{BAD}{failed} failed{BAD:#}, and {passed} passed."))?;
                Ok(if broken > 0 { Exit::Usage } else { Exit::Failed })
            }
        }
    }

    fn try_file(&self, file: &TestFile, live: Option<&Handle>) -> Result<Vec<Verdict>> {
        out(format_args!("{DIM}{}{DIM:#}", plain(&file.name)))?;
        let mut verdicts = Vec::new();
        for case in file.cases.iter().filter(|case| self.case.as_ref().is_none_or(|words| case.name.contains(words))) {
            let builder = self.settings.builder_with(self.settings.config()?.sealed_off())?;
            let verdict = try_case(builder, file, case, live.cloned())?;
            let (style, word) = if verdict.failures.is_empty() { (GOOD, "ok    ") } else { (BAD, "FAILED") };
            out(format_args!("  {style}{word}{style:#} {}", plain(&verdict.name)))?;
            let mut lines = verdict.failures.iter().chain(&verdict.notes).flat_map(|remark| remark.lines());
            lines.try_for_each(|line| out(format_args!("    {}", plain(line))))?;
            verdicts.push(verdict);
        }
        Ok(verdicts)
    }

    fn files(&self) -> Result<Vec<PathBuf>> {
        let (usual, mut files) = ([self.settings.project().join(FOLDER)], Vec::new());
        for root in if self.paths.is_empty() { &usual } else { &self.paths[..] } {
            let before = files.len();
            for entry in WalkDir::new(root).follow_links(true).sort_by_file_name() {
                let entry = entry
                    .map_err(|cause| Error::new(Code::NotFound, format_args!("cannot look for tests: {cause}")))?;
                let name = entry.file_name().to_string_lossy().to_lowercase();
                let is_test = entry.depth() == 0 || [".test.yaml", ".test.yml"].iter().any(|end| name.ends_with(end));
                files.extend((is_test && entry.file_type().is_file()).then(|| entry.into_path()));
            }
            if files.len() == before {
                return Err(Error::new(Code::NotFound, format_args!("there is no *.test.yaml in {}", root.display())));
            }
        }
        Ok(files)
    }
}
