//! `setqos`.

use std::process::ExitCode;

use super::maui::Common;
use crate::batch::maui::setqos::SetQos;

/// Change the QOS of jobs
#[derive(clap::Args)]
pub struct Args {
    /// One that the jobs' QLIST has
    qos: String,
    /// A job id, a regular expression or ALL
    jobs: String,
    #[command(flatten)]
    common: Common,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    change(&args.common, &args.qos, args.jobs)
}

pub fn change(common: &Common, qos: &str, jobs: String) -> anyhow::Result<ExitCode> {
    let verdicts = common.instruct(SetQos { qos: qos.into(), jobs })?;
    common.report(&verdicts, "modify", |_| "\njob QOS adjusted\n".into())
}
