//! `lanai task`, which a job's shepherd starts as the job's user.

use std::process::ExitCode;

use crate::mom::task::{agent, runner};

/// Run one task of a job, for its shepherd
#[derive(clap::Args)]
pub struct Args {
    /// Serve the job's TM requests instead
    #[arg(long)]
    agent: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    if args.agent { agent::run() } else { runner::run() }.map(|()| ExitCode::SUCCESS)
}
