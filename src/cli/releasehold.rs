//! `releasehold`.

use std::process::ExitCode;

use super::sethold::HoldOptions;
use crate::batch::maui::holds::Direction;

/// Release jobs from holds, and end their deferral
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    holds: HoldOptions,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    args.holds.adjust(Direction::Release)
}
