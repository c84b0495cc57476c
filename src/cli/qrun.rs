//! `qrun`.

use std::process::ExitCode;

use super::each_job::{self, JobRequest};
use crate::wire::{Body, Code, Rejection};

/// Start jobs now, whatever their turn (for operators)
#[derive(clap::Args)]
pub struct Args {
    /// Where to start them: n1:ppn=2:gpus=1+n2:ppn=2 [default: the server chooses]
    #[arg(short = 'H', value_parser = clap::builder::NonEmptyStringValueParser::new())]
    hosts: Option<String>,
    /// Do not wait until the node has the job
    #[arg(short)]
    asynchronous: bool,
    /// Job ids, such as 12 or 12.head
    #[arg(value_name = "JOB", required = true)]
    jobs: Vec<String>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    Ok(each_job::send(&args, &args.jobs))
}

impl JobRequest for Args {
    const COMMAND: &str = "qrun";

    fn body(&self, job: &str) -> Body {
        let (job, hosts) = (job.into(), self.hosts.clone().unwrap_or_default());
        if self.asynchronous {
            Body::AsyncRunJob { job, hosts }
        } else {
            Body::RunJob { job, hosts }
        }
    }

    fn refusal(&self, job: &str, rejection: &Rejection) -> String {
        match (rejection.code, &self.hosts) {
            (Code::UNKNOWN_NODE, Some(hosts)) => {
                let detail = rejection.text.split_once("MSG=").map(|(_, it)| format!("\n{it}"));
                let detail = detail.unwrap_or_default();
                format!("Unknown node in hostlist '{hosts:.16}...' for job {job}{detail}")
            }
            _ => format!("{rejection} {job}"),
        }
    }

    fn exit_code(_: Code) -> ExitCode {
        ExitCode::from(2)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cli::each_job::tests::sent;

    #[test]
    fn the_request_is_torques() {
        assert_eq!(sent::<Args>("-H node2"), "+2+22+15+5carol+61.head+5node2+0+0");
        assert_eq!(sent::<Args>("-a"), "+2+22+23+5carol+61.head+0+0+0");
    }
}
