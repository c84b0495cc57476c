//! `qdel`.

use std::process::ExitCode;

use super::client::{Client, ClientError};
use super::each_job::{self, JobRequest};
use super::output;
use crate::sys::clock;
use crate::wire::{Body, Code, Manage, ManageAction, ObjectKind, Rejection, Verb};

/// Delete jobs
#[derive(clap::Args)]
pub struct Args {
    /// Say why, in the job's comment
    #[arg(short, value_name = "TEXT", conflicts_with_all = ["purge", "delay"])]
    message: Option<String>,
    /// Forget all completed jobs (for operators)
    #[arg(short, conflicts_with_all = ["message", "purge", "delay", "jobs"])]
    completed: bool,
    /// How long to wait for a server that is down
    #[arg(short = 'b', value_name = "SECONDS")]
    patience: Option<u64>,
    /// Do not wait for the job's node, as is the rule anyway
    #[arg(short = 'a', hide = true)]
    _asynchronous: bool,
    /// Forget the job without waiting for its node (for operators)
    #[arg(short)]
    purge: bool,
    /// The time between SIGTERM and SIGKILL
    #[arg(short = 'W', value_name = "SECONDS", conflicts_with = "purge")]
    delay: Option<u32>,
    /// Only these members of an array, such as 1,5-9
    #[arg(short = 't', value_name = "INDEXES", conflicts_with_all = ["message", "purge", "delay"])]
    range: Option<String>,
    /// Job ids, or `all` for every job that you may delete
    #[arg(value_name = "JOB", required_unless_present = "completed")]
    jobs: Vec<String>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    if !args.completed {
        return Ok(each_job::send(&args, &args.jobs));
    }
    let before_now = format!("purgecomplete={}", clock::now().0);
    match Client::connect_within(None, args.patience)?.call(args.body(""), Some(&before_now)) {
        Err(ClientError::Rejected(refusal)) => {
            output::complain(format_args!("qdel: {refusal}"));
            Ok(output::exit_code(refusal.code))
        }
        answer => Ok(answer.map(|_| ExitCode::SUCCESS)?),
    }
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
            .or(self.message.clone())
            .or(each_job::array_range(self.range.as_deref()))
    }

    fn patience(&self) -> Option<u64> {
        self.patience
    }

    fn accepts(job: &str) -> bool {
        ["all", "ALL"].contains(&job) || each_job::is_job_id(job)
    }

    fn refusal(&self, job: &str, rejection: &Rejection) -> String {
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
