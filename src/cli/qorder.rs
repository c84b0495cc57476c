//! `qorder`.

use std::process::ExitCode;

use anyhow::ensure;

use super::each_job::{self, JobRequest};
use crate::wire::{Body, Rejection};

/// Let two waiting jobs trade places
#[derive(clap::Args)]
pub struct Args {
    /// A job id, such as 12 or 12.head
    #[arg(value_name = "JOB")]
    first: String,
    /// The job whose place it takes
    #[arg(value_name = "OTHER")]
    second: String,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let second = &args.second;
    ensure!(each_job::is_job_id(second), "illegally formed job identifier: {second}");
    let server = |job: &String| job.split_once('@').map(|(_, server)| server.to_owned());
    ensure!(server(&args.first) == server(second), "both jobs ids must specify the same server");
    Ok(each_job::send(&args, std::slice::from_ref(&args.first)))
}

impl JobRequest for Args {
    const COMMAND: &str = "qorder";

    /// Torque's server knows the second job, too, only by its full id.
    fn body(&self, job: &str) -> Body {
        let second = self.second.split('@').next().unwrap_or_default();
        let second = match job.split_once('.') {
            Some((_, server)) if !second.contains('.') => format!("{second}.{server}"),
            _ => second.into(),
        };
        Body::OrderJob { first: job.into(), second }
    }

    fn refusal(&self, _: &str, rejection: &Rejection) -> String {
        format!("{rejection} ")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_second_id_is_completed_like_the_first() {
        let args = Args { first: "1".into(), second: "2".into() };
        let whole = Body::OrderJob { first: "1.head".into(), second: "2.head".into() };
        assert_eq!(args.body("1.head"), whole);
    }
}
