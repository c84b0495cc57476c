//! `schedctl`.

use std::process::ExitCode;

use super::maui::Common;
use crate::batch::maui::schedctl::Schedctl;

/// Pause or resume the scheduler
#[derive(clap::Args)]
pub struct Args {
    /// Start no more jobs
    #[arg(short = 's', required_unless_present = "resume", conflicts_with = "resume")]
    pause: bool,
    /// Start jobs again
    #[arg(short = 'r')]
    resume: bool,
    #[command(flatten)]
    common: Common,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    args.common.instruct(if args.pause { Schedctl::Pause } else { Schedctl::Resume })?;
    Ok(ExitCode::SUCCESS)
}
