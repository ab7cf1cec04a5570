//! Runs and tests untrusted programs, confined to a scratch folder and held to limits.
//!
//! ```no_run
//! use flowact::sandbox::{Program, Sandbox, SandboxConfig, SandboxError, Test, TestOptions};
//!
//! # async fn example() -> Result<(), SandboxError> {
//! let sandbox = Sandbox::new(SandboxConfig::default())?;
//! let double = Program::new("python", "print(2 * int(input()))");
//! assert_eq!(sandbox.run(double.clone(), "21").await?.stdout, "42\n");
//!
//! let report = sandbox.test(double, [Test::io("4", "8")], TestOptions::default()).await?;
//! assert!(report.passed, "{}", report.feedback);
//! # Ok(())
//! # }
//! ```

mod compare;
mod config;
mod error;
mod feedback;
mod job;
mod language;
mod limits;
mod process;
mod program;
mod report;
mod scratch;
mod testing;
mod toolchain;
mod unconfined;

#[cfg_attr(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")), path = "linux/mod.rs")]
mod confinement;

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use tokio::sync::Semaphore;

pub use config::{LanguageConfig, SandboxConfig};
pub use error::SandboxError;
pub use limits::Limit;
pub use program::{Execution, Program};
pub use report::{Test, TestOptions, TestReport, TestResult, Verdict};

use confinement::Confinement;
use job::Job;
use language::Language;

/// Runs programs, a bounded number at a time. Clones share that bound.
///
/// Its futures need a tokio runtime of any kind and never block it. Dropping one kills its processes.
#[derive(Clone, Debug)]
pub struct Sandbox(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    languages: BTreeMap<String, Arc<Language>>,
    readable: Vec<PathBuf>,
    allow_unconfined: bool,
    confinement: OnceLock<Confinement>,
    slots: Arc<Semaphore>,
    concurrency: usize,
}

impl Default for Sandbox {
    fn default() -> Self {
        Self::checked(SandboxConfig::default())
    }
}

impl Sandbox {
    /// Checks the settings. Toolchains and the kernel are examined when a program first needs them. Fails if a setting
    /// is out of range.
    pub fn new(config: SandboxConfig) -> Result<Self, SandboxError> {
        config.check().map(|()| Self::checked(config))
    }

    fn checked(config: SandboxConfig) -> Self {
        let cores = || std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        let concurrency = config.concurrency.unwrap_or_else(cores);
        Self(Arc::new(Shared {
            languages: language::all(config.languages),
            readable: config.readable,
            allow_unconfined: config.allow_unconfined,
            confinement: OnceLock::new(),
            slots: Arc::new(Semaphore::new(concurrency)),
            concurrency,
        }))
    }

    /// How many programs run at once. The rest wait, and waiting does not count against their time.
    pub fn concurrency(&self) -> usize {
        self.0.concurrency
    }

    /// Fails, naming the known languages, unless `name` is one of them.
    pub fn check_language(&self, name: &str) -> Result<(), SandboxError> {
        self.language(name).map(drop)
    }

    /// Compiles the program and runs it once.
    ///
    /// A program that fails, passes a limit or does not compile is an [`Execution`], not an error.
    pub async fn run(&self, program: Program, stdin: impl Into<String>) -> Result<Execution, SandboxError> {
        let stdin = stdin.into();
        self.submit(program, move |job| {
            let outcome = match job.build(None)? {
                Ok(build) => job.run(&build, &stdin)?,
                Err(compiler) => compiler,
            };
            Ok(Execution::from(outcome))
        })
        .await
    }

    /// Compiles the program and runs it on each test in turn, each in a fresh folder and with the full limits. Fails
    /// only if the program cannot be run here; a test that it does not pass is a verdict.
    pub async fn test(
        &self,
        program: Program,
        tests: impl Into<Arc<[Test]>>,
        options: TestOptions,
    ) -> Result<TestReport, SandboxError> {
        let tests = tests.into();
        options.check()?;
        self.submit(program, move |job| testing::test(job, &tests, options)).await
    }

    fn language(&self, name: &str) -> Result<Arc<Language>, SandboxError> {
        language::find(&self.0.languages, name).cloned().ok_or_else(|| {
            let known = self.0.languages.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
            SandboxError::Invalid(format!(
                "unknown language `{name}`: use one of {known}, or add it under [sandbox.languages] in flowact.toml"
            ))
        })
    }

    async fn submit<T: Send + 'static>(
        &self,
        program: Program,
        work: impl FnOnce(&Job) -> Result<T, SandboxError> + Send + 'static,
    ) -> Result<T, SandboxError> {
        program.check()?;
        let language = self.language(&program.language)?;
        let shared = self.0.clone();
        let slot = shared.slots.clone().acquire_owned().await.map_err(SandboxError::system("wait for a turn"))?;
        let cancel = CancelOnDrop(Arc::default());
        let cancelled = cancel.0.clone();
        let task = tokio::task::spawn_blocking(move || {
            // Held here, so that a cancelled job keeps its slot until its processes are gone.
            let _slot = slot;
            let confinement = shared.confinement()?;
            let toolchain = language.toolchain()?;
            let readable = [shared.readable.as_slice(), &toolchain.readable].concat();
            work(&Job { program, language: &language.config, toolchain, readable, confinement, cancelled: &cancelled })
        });
        task.await.map_err(SandboxError::system("finish the job"))?
    }
}

impl Shared {
    /// Only success is remembered, since a trial can also fail for a passing reason such as a full disk.
    fn confinement(&self) -> Result<Option<&Confinement>, SandboxError> {
        if let Some(known) = self.confinement.get() {
            return Ok(Some(known));
        }
        match Confinement::detect() {
            Ok(found) => Ok(Some(self.confinement.get_or_init(|| found))),
            Err(SandboxError::Unenforceable(reason)) if self.allow_unconfined => {
                tracing::warn!(%reason, "running code without a sandbox, as `allow_unconfined` permits");
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }
}

struct CancelOnDrop(Arc<AtomicBool>);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}
