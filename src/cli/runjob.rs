//! `runjob`.

use std::process::ExitCode;

use itertools::Itertools;

use super::maui::Common;
use crate::batch::maui::runjob::{Ran, RunJob};
use crate::sched::Disregard;

/// Start a job now, out of turn
#[derive(clap::Args)]
pub struct Args {
    /// A job id, such as 12 or 12.head
    job: String,
    /// Ignore limits
    #[arg(short = 'f')]
    force: bool,
    /// Ignore limits and reservations
    #[arg(short = 'x')]
    force_more: bool,
    /// Use only these nodes
    #[arg(short = 'n', value_name = "NODES")]
    nodes: Option<String>,
    /// Use only this partition
    #[arg(short = 'p', value_name = "PARTITION")]
    partition: Option<String>,
    /// If it cannot start, let it preempt
    #[arg(short = 's')]
    preempt: bool,
    /// Has no effect: a failed start leaves nothing to clear
    #[arg(short = 'c')]
    _clear: bool,
    #[command(flatten)]
    common: Common,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let nodes = args.nodes.iter().flat_map(|list| list.split([',', ':', '+', ' ']));
    let ran = args.common.instruct(RunJob {
        disregard: match (args.force_more, args.force) {
            (true, _) => Disregard::Reservations,
            (_, true) => Disregard::Limits,
            _ => Disregard::Order,
        },
        nodes: nodes.filter(|name| !name.is_empty()).map(Into::into).collect(),
        partition: args.partition.as_deref().map(Into::into),
        preempt: args.preempt,
        job: args.job,
    })?;
    args.common.show(&ran, |ran| match ran {
        Ran::Started { job, procs: 1 } => format!("\n\njob '{job}' started on 1 proc\n\n"),
        Ran::Started { job, procs } => format!("\n\njob '{job}' started on {procs} procs\n\n"),
        Ran::Preempting { job, victims } => {
            format!(
                "\n\njob '{job}' starts once it has preempted {}\n\n",
                victims.iter().join(", ")
            )
        }
    })
}
