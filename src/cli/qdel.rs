//! `qdel`.

use std::process::ExitCode;

use super::each_job::{self, JobRequest};
use crate::wire::{Body, Code, Manage, ManageAction, ObjectKind, Rejection, Verb};

/// Delete jobs
#[derive(clap::Args)]
pub struct Args {
    /// Forget the job without waiting for its node (for operators)
    #[arg(short)]
    purge: bool,
    /// The time between SIGTERM and SIGKILL
    #[arg(short = 'W', value_name = "SECONDS", conflicts_with = "purge")]
    delay: Option<u32>,
    /// Only these members of an array, such as 1,5-9
    #[arg(short = 't', value_name = "INDEXES", conflicts_with_all = ["purge", "delay"])]
    range: Option<String>,
    /// Job ids, or `all` for every job that you may delete
    #[arg(value_name = "JOB", required = true)]
    jobs: Vec<String>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    Ok(each_job::send(&args, &args.jobs))
}

impl JobRequest for Args {
    const COMMAND: &str = "qdel";

    fn body(&self, job: &str) -> Body {
        let (verb, kind, attributes) = (Verb::Delete, ObjectKind::Job, Vec::new());
        Body::Manage(ManageAction::DeleteJob, Manage { verb, kind, name: job.into(), attributes })
    }

    fn extension(&self) -> Option<String> {
        let delay = self.delay.map(|seconds| format!("deldelay={seconds}"));
        self.purge
            .then(|| "delpurge=1".into())
            .or(delay)
            .or(each_job::array_range(self.range.as_deref()))
    }

    fn accepts(job: &str) -> bool {
        ["all", "ALL"].contains(&job) || each_job::is_job_id(job)
    }

    fn refusal(job: &str, rejection: &Rejection) -> String {
        match rejection.code {
            Code::UNKNOWN_JOB => format!("nonexistent job id: {job}"),
            _ => format!("{rejection} {job}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cli::each_job::tests::sent;

    #[test]
    fn options_travel_as_the_extension() {
        assert_eq!(sent::<Args>(""), "+2+2+6+5carol+1+2+61.head+0+0");
        assert_eq!(sent::<Args>("-p"), "+2+2+6+5carol+1+2+61.head+0+12+10delpurge=1");
        assert_eq!(sent::<Args>("-W 30"), "+2+2+6+5carol+1+2+61.head+0+12+11deldelay=30");
    }
}
