//! `qrerun`.

use std::process::ExitCode;

use super::each_job::{self, JobRequest};
use crate::wire::{Body, JobAction};

/// Queue running or completed jobs again (for operators)
#[derive(clap::Args)]
pub struct Args {
    /// Queue the job even if its node is down, where it may still run
    #[arg(short)]
    force: bool,
    /// Say why, in the job's comment
    #[arg(short, value_name = "TEXT", conflicts_with = "force")]
    message: Option<String>,
    /// Job ids, or `all` for every job that may run again
    #[arg(value_name = "JOB", required = true)]
    jobs: Vec<String>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    Ok(each_job::send(&args, &args.jobs))
}

impl JobRequest for Args {
    const COMMAND: &str = "qrerun";

    fn body(&self, job: &str) -> Body {
        Body::Job(JobAction::Rerun, job.into())
    }

    fn extension(&self) -> Option<String> {
        self.force.then(|| "force".into()).or(self.message.clone())
    }

    fn accepts(job: &str) -> bool {
        job.eq_ignore_ascii_case("all") || each_job::is_job_id(job)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cli::each_job::tests::sent;

    #[test]
    fn force_travels_as_the_extension() {
        assert_eq!(sent::<Args>("-f"), "+2+22+14+5carol+61.head+1+5force");
    }
}
