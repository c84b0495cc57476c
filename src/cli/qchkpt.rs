//! `qchkpt`.

use std::process::ExitCode;

use super::each_job::{self, JobRequest};
use crate::wire::{Body, Manage, ManageAction, ObjectKind, Verb};

/// Ask for a checkpoint of running jobs, which only a Torque with BLCR takes
#[derive(clap::Args)]
pub struct Args {
    /// Job ids, such as 12 or 12.head
    #[arg(value_name = "JOB", required = true)]
    jobs: Vec<String>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    Ok(each_job::send(&args, &args.jobs))
}

impl JobRequest for Args {
    const COMMAND: &str = "qchkpt";

    fn body(&self, job: &str) -> Body {
        let (verb, kind, attributes) = (Verb::Set, ObjectKind::Job, Vec::new());
        let job = Manage { verb, kind, name: job.into(), attributes };
        Body::Manage(ManageAction::CheckpointJob, job)
    }
}
