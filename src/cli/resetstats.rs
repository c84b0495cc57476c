//! `resetstats`.

use std::process::ExitCode;

use super::maui::Common;
use crate::batch::maui::showstats::ResetStatistics;
use crate::sys::clock;

/// Begin the statistics of showstats and showgrid anew
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    common: Common,
}

pub fn run(Args { common }: Args) -> anyhow::Result<ExitCode> {
    common.show(&common.instruct(ResetStatistics)?, |reset| {
        format!("statistics reset on {}\n\n", clock::local_zone().format(reset.since))
    })
}
