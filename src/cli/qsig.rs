//! `qsig`.

use std::process::ExitCode;

use super::each_job::{self, JobRequest};
use crate::wire::Body;

/// Send a signal to running jobs
#[derive(clap::Args)]
pub struct Args {
    /// A name such as USR1 or SIGUSR1, or a number; for operators also suspend or resume
    #[arg(short, default_value = "SIGTERM")]
    signal: String,
    /// Do not wait for Torque's server to pass it on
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
    const COMMAND: &str = "qsig";

    fn body(&self, job: &str) -> Body {
        let (job, signal) = (job.into(), self.signal.clone());
        if self.asynchronous {
            Body::AsyncSignalJob { job, signal }
        } else {
            Body::SignalJob { job, signal }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cli::each_job::tests::sent;

    #[test]
    fn the_signal_travels_as_typed() {
        assert_eq!(sent::<Args>("-s CONT"), "+2+22+18+5carol+61.head+4CONT+0");
        assert_eq!(sent::<Args>(""), "+2+22+18+5carol+61.head+7SIGTERM+0");
    }
}
