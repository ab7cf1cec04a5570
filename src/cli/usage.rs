//! `usage`: what has been spent.

use clap::Args;
use flowact_actors::journal::UsageBy;

use super::{
    Exit,
    style::{note, out, out_json, plain, spending},
    world::World,
};
use crate::{
    Result,
    usage::{Key, Selection, Sum},
};

#[derive(Args)]
pub(super) struct Usage {
    /// What each line is for: user, tenant, flow, model or day
    #[arg(long, default_value = "flow", value_parser = parse_by)]
    by: UsageBy,
    /// Only this user's
    #[arg(long)]
    user: Option<String>,
    /// Only this flow's
    #[arg(long)]
    flow: Option<String>,
    /// From this day on, in UTC
    #[arg(long, value_name = "YYYY-MM-DD")]
    since: Option<String>,
    /// Up to and including this day
    #[arg(long, value_name = "YYYY-MM-DD")]
    until: Option<String>,
    /// Print a line of JSON for each sum
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    world: World,
}

fn parse_by(word: &str) -> serde_json::Result<UsageBy> {
    serde_json::from_value(word.into())
}

impl Usage {
    pub async fn run(self) -> Result<Exit> {
        let Self { by, user, flow, since, until, json, world } = self;
        // Two tenants' users of one name are two people.
        let tenant = world.tenant.clone().or_else(|| (by != UsageBy::Tenant).then(String::new));
        let selection = Selection { by: Some(by), user, flow, since, until };
        let sums = selection.page(&world.reader().await?, tenant, None, usize::MAX).await?;
        let width = sums.iter().map(|sum| name(sum).chars().count()).max().unwrap_or_default();
        for sum in &sums {
            if json {
                out_json(sum)
            } else {
                out(format_args!("{:width$}  {}", plain(name(sum)), spending(&sum.usage)))
            }?;
        }
        if sums.is_empty() && !json {
            note("Nothing has been spent.");
        }
        Ok(Exit::Done)
    }
}

fn name(sum: &Sum) -> &str {
    match &sum.key {
        Key::User(None) => "(no user)",
        Key::Tenant(name) if name.is_empty() => "(default)",
        Key::User(Some(name)) | Key::Tenant(name) | Key::Flow(name) | Key::Model(name) | Key::Day(name) => name,
    }
}
