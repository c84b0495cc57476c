//! `lanai shepherd`, which a mom starts for each job.

use std::path::PathBuf;
use std::process::ExitCode;

use crate::mom::shepherd::{self, Duty};

/// Look after one job, for a mom
#[derive(clap::Args)]
pub struct Args {
    duty: Duty,
    /// The job's folder in the mom's spool
    folder: PathBuf,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    shepherd::run(args.duty, args.folder)?;
    Ok(ExitCode::SUCCESS)
}
