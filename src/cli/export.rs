//! `export`: stored model calls, as training data or for analysis.

use std::pin::pin;

use clap::{Args, ValueEnum};
use futures_util::{StreamExt, TryStreamExt};

use super::{
    Exit,
    history::status,
    style::{counted, note, out_json},
    world::World,
};
use crate::{ExportFilter, Result, Status};

#[derive(Args)]
pub(super) struct Export {
    /// What each line holds
    #[arg(long, default_value = "chat")]
    format: Format,
    /// Only this flow's runs
    #[arg(long)]
    flow: Option<String>,
    /// Only the calls of this child and those under it, such as panel/critic
    #[arg(long, value_name = "PATH")]
    child: Option<String>,
    /// Only runs with this outcome: done, failed or cancelled [default: done, or with `--format calls` any]
    #[arg(long, visible_alias = "outcome", value_parser = status)]
    status: Option<Status>,
    /// Only runs of whose reply this holds, such as 'approved and score > 3'
    #[arg(long = "where", value_name = "EXPRESSION")]
    condition: Option<String>,
    #[command(flatten)]
    world: World,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// A conversation, for fine-tuning
    Chat,
    /// A call with its run, path, model, usage and labels, for analysis
    Calls,
}

impl Export {
    pub async fn run(self) -> Result<Exit> {
        let mut filter = ExportFilter::default();
        (filter.tenant, filter.flow, filter.child) = (self.world.tenant.clone(), self.flow, self.child);
        filter.status = self.status.unwrap_or(Status::Done);
        filter.any_status = self.status.is_none() && matches!(self.format, Format::Calls);
        let condition = self.condition.as_deref().map(crate::Expr::expression).transpose();
        filter.condition = condition
            .map_err(|mistake| crate::Error::new(crate::Code::InvalidInput, mistake.context("--where").message()))?
            .map(crate::Condition);
        let (runtime, mut count) = (self.world.reader().await?, 0);
        let mut examples = pin!(match self.format {
            Format::Chat => runtime.export(filter).left_stream(),
            Format::Calls => runtime.export_calls(filter).right_stream(),
        });
        while let Some(example) = examples.try_next().await? {
            out_json(&example)?;
            count += 1;
        }
        note(format_args!("Exported {}.", counted(count, "model call")));
        Ok(Exit::Done)
    }
}
