//! `qmove`.

use std::process::ExitCode;

use super::each_job::{self, JobRequest};
use crate::wire::Body;

/// Move waiting jobs to another queue
#[derive(clap::Args)]
pub struct Args {
    /// The queue, as QUEUE or QUEUE@SERVER
    destination: String,
    /// Job ids, such as 12 or 12.head
    #[arg(value_name = "JOB", required = true)]
    jobs: Vec<String>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    Ok(each_job::send(&args, &args.jobs))
}

impl JobRequest for Args {
    const COMMAND: &str = "qmove";

    fn body(&self, job: &str) -> Body {
        Body::MoveJob { job: job.into(), destination: self.destination.clone() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cli::each_job::tests::sent;

    #[test]
    fn the_request_is_torques() {
        assert_eq!(sent::<Args>("gpu"), "+2+22+12+5carol+61.head+3gpu+0");
    }
}
