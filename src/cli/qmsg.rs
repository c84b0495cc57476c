//! `qmsg`.

use std::process::ExitCode;

use super::each_job::{self, JobRequest};
use crate::wire::Body;

/// Add a line to the output of running jobs
#[derive(clap::Args)]
pub struct Args {
    /// To stdout
    #[arg(short = 'O')]
    stdout: bool,
    /// To stderr (the default)
    #[arg(short = 'E')]
    stderr: bool,
    /// The line
    message: String,
    /// Job ids, such as 12 or 12.head
    #[arg(value_name = "JOB", required = true)]
    jobs: Vec<String>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    Ok(each_job::send(&args, &args.jobs))
}

impl JobRequest for Args {
    const COMMAND: &str = "qmsg";

    fn body(&self, job: &str) -> Body {
        let streams = u8::from(self.stdout) | u8::from(self.stderr || !self.stdout) << 1;
        Body::MessageJob { job: job.into(), streams, text: self.message.as_str().into() }
    }
}
