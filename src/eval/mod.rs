//! Running flows over many rows: batches, evaluations that compare flows, and verdicts on given solutions.
//!
//! These are what `flowact batch`, `eval` and `judge` do, for flows in Rust too. Each field stands for the flag of that
//! name. With a store, work that was cut off goes on where it stopped, and nothing is paid for twice.
//!
//! ```
//! use flowact::{Runtime, eval::{Evaluation, Rows}, json, model::Scripted};
//!
//! # #[tokio::main] async fn main() -> flowact::Result<()> {
//! let runtime = Runtime::builder().custom_model(Scripted::from_fn(|_| "Answer: 4")).start().await?;
//! let rows = Rows::of([json!({"question": "2 + 2?", "answer": 4}), json!({"question": "2 + 3?", "answer": 5})])?;
//! let mut evaluation = Evaluation::new(rows, ["single_call", "debate"]);
//! evaluation.vary.push(("agents".into(), vec![2.into(), 3.into()]));
//! let report = runtime.evaluate(&evaluation, |_progress| Ok(())).await?;
//! assert_eq!(report.summary()["flows"]["debate (agents=3)"]["score"]["mean"], 0.5);
//! # Ok(()) }
//! ```

mod batch;
mod buckets;
mod choices;
mod date;
mod docstring;
mod evaluation;
mod formats;
mod job;
mod judging;
mod problem;
mod report;
mod rows;
mod statistics;
mod summary;

pub use batch::{Batch, BatchRow};
use buckets::Grouping;
use date::Date;
pub use evaluation::{Attempt, Evaluation};
pub use judging::{Judged, Rules};
use problem::{Judge, Problem, id_text};
pub use report::Report;
pub use rows::Rows;
pub(crate) use rows::typed;
use statistics::Estimate;
use summary::{Attempts, Ending, Facts, Study};

/// What a caller hears while rows are worked on. An error that it returns stops the work.
#[derive(Debug)]
#[non_exhaustive]
pub enum Progress<T> {
    /// All that can be checked beforehand is in order, and so many items will follow.
    Begun(u64),
    /// One more has ended.
    Item(T),
}
