//! `qrls`.

use std::process::ExitCode;

use super::each_job::{self, Holds, JobRequest};
use crate::wire::{Body, ManageAction};

/// Release held jobs
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    holds: Holds,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    Ok(each_job::send(&args, &args.holds.jobs))
}

impl JobRequest for Args {
    const COMMAND: &str = "qrls";

    fn body(&self, job: &str) -> Body {
        self.holds.body(ManageAction::ReleaseJob, job)
    }

    fn extension(&self) -> Option<String> {
        self.holds.extension()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cli::each_job::tests::sent;

    #[test]
    fn the_request_is_torques() {
        assert_eq!(sent::<Args>(""), "+2+22+13+5carol+2+2+61.head+12+132+10Hold_Types+0+1u+0+0");
    }
}
