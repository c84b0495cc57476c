//! `showconfig`.

use std::process::ExitCode;

use super::maui::Common;
use crate::batch::maui::configuration::ListParameters;
use crate::policy::Parameter;

/// Maui printed these, and the weights and caps, with the index of the whole cluster.
const BY_PARTITION: [&str; 14] = [
    "BACKFILL",
    "BF",
    "ENABLE",
    "JOBMAXSTARTTIME",
    "JOBNODEMATCHPOLICY",
    "NODEALLOCATIONPOLICY",
    "NODEAVAILABILITYPOLICY",
    "NODESET",
    "PREEMPTPOLICY",
    "REJECTNEGPRIOJOBS",
    "RESERVATION",
    "RESOURCELIMITPOLICY",
    "SYSTEMMAX",
    "XFMINWCLIMIT",
];

/// Show the parameters in force
#[derive(clap::Args)]
pub struct Args {
    /// Only the parameters whose names hold this
    name: Option<String>,
    /// Say where each value is written
    #[arg(short = 'v')]
    verbose: bool,
    #[command(flatten)]
    common: Common,
}

pub fn run(Args { name, verbose, common }: Args) -> anyhow::Result<ExitCode> {
    list(&common, name, verbose)
}

pub fn list(common: &Common, name: Option<String>, verbose: bool) -> anyhow::Result<ExitCode> {
    common.show(&common.ask(ListParameters { name })?, |parameters| {
        let lines: String = parameters.iter().map(|parameter| line(parameter, verbose)).collect();
        format!("# Lanai version {}\n# global policies\n\n{lines}\n", env!("CARGO_PKG_VERSION"))
    })
}

fn line(parameter: &Parameter, verbose: bool) -> String {
    let Parameter { name, index, value, origin } = parameter;
    let by_partition = name.ends_with("WEIGHT")
        || name.ends_with("CAP")
        || BY_PARTITION.iter().any(|it| name.starts_with(it));
    let text = match index.as_deref().or(by_partition.then_some("0")) {
        Some(index) if parameter.has_attributes() => format!("{name}[{index}] {value}"),
        Some(index) => format!("{:<33} {value}", format!("{name}[{index}]")),
        None => format!("{name:<31} {value}"),
    };
    match origin.as_ref().filter(|_| verbose) {
        Some(origin) => format!("{text}  # {origin}\n"),
        None => format!("{text}\n"),
    }
}
