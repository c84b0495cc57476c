//! `lanai shepherd`, which a mom starts, and which forks once for each job.

use std::process::ExitCode;

use crate::mom::nursery;

/// Look after jobs, for a mom
#[derive(clap::Args)]
pub struct Args {
    /// Leave loading the user database's modules to each shepherd
    #[arg(long)]
    no_preload: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    nursery::run(!args.no_preload)?;
    Ok(ExitCode::SUCCESS)
}
