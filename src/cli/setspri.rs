//! `setspri`.

use std::process::ExitCode;

use super::maui::Common;
use crate::batch::maui::setspri::SetPriority;
use crate::model::SystemPriority;

/// Put jobs ahead of all others, or adjust their priority
#[derive(clap::Args)]
pub struct Args {
    /// Add PRIORITY, which may be negative, to the priority that the policy gives
    #[arg(short = 'r')]
    relative: bool,
    /// From 1 to 1000, highest first; 0 undoes setspri
    #[arg(allow_negative_numbers = true)]
    priority: i64,
    /// A job id, a regular expression or ALL
    jobs: String,
    #[command(flatten)]
    common: Common,
}

pub fn run(Args { relative, priority, jobs, common }: Args) -> anyhow::Result<ExitCode> {
    let kind = if relative { SystemPriority::Relative } else { SystemPriority::Absolute };
    set(&common, jobs, kind(priority))
}

pub fn set(common: &Common, jobs: String, priority: SystemPriority) -> anyhow::Result<ExitCode> {
    let adjusted = common.instruct(SetPriority { jobs, priority })?;
    common.show(&adjusted, |_| "\njob system priority adjusted\n".into())
}
