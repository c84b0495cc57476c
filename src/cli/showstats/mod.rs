//! `showstats`.

mod credentials;
mod nodes;
mod scheduler;

use std::process::ExitCode;

use super::maui::Common;
use crate::batch::maui::showstats::{CredentialStatistics, NodeStatistics, SchedulerStatistics};
use crate::model::CredentialKind;
use crate::sys::clock;

const HOUR: f64 = 3600.0;

/// Show the statistics of the scheduler, of credentials or of nodes
#[derive(clap::Args)]
pub struct Args {
    /// By account
    #[arg(short, group = "subject", value_name = "ACCOUNT")]
    account: Option<Option<String>>,
    /// By queue
    #[arg(short, group = "subject", value_name = "CLASS")]
    class: Option<Option<String>>,
    /// By group
    #[arg(short, group = "subject", value_name = "GROUP")]
    group: Option<Option<String>>,
    /// By QOS
    #[arg(short, group = "subject", value_name = "QOS")]
    qos: Option<Option<String>>,
    /// By user
    #[arg(short, group = "subject", value_name = "USER")]
    user: Option<Option<String>>,
    /// By node
    #[arg(short, group = "subject")]
    nodes: bool,
    /// Of the scheduler, which is the default
    #[arg(short, group = "subject")]
    scheduler: bool,
    /// With -n, only the summaries
    #[arg(short = 'S')]
    summary: bool,
    /// Maui's flags as a number; an odd one is -S
    #[arg(short = 'd', value_name = "FLAGS", default_value_t = 0, hide_default_value = true)]
    flags: u32,
    /// More figures, and credentials without jobs
    #[arg(short)]
    verbose: bool,
    #[command(flatten)]
    common: Common,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (common, zone) = (&args.common, clock::local_zone());
    let kinds = [
        (CredentialKind::Account, args.account),
        (CredentialKind::Class, args.class),
        (CredentialKind::Group, args.group),
        (CredentialKind::Qos, args.qos),
        (CredentialKind::User, args.user),
    ];
    if let Some((kind, name)) = kinds.into_iter().find_map(|(kind, name)| Some((kind, name?))) {
        let report = common.ask(CredentialStatistics { kind, name, all: args.verbose })?;
        common.show(&report, |report| credentials::render(report, args.verbose, &zone))
    } else if args.nodes {
        let lists_nodes = !args.summary && args.flags.is_multiple_of(2);
        common.show(&common.ask(NodeStatistics)?, |classes| nodes::render(classes, lists_nodes))
    } else {
        let report = common.ask(SchedulerStatistics)?;
        common.show(&report, |report| scheduler::render(report, args.verbose, &zone))
    }
}

/// Of nothing, it is none.
fn percent(part: f64, whole: f64) -> f64 {
    crate::model::quotient(100.0 * part, whole).unwrap_or(0.0)
}
