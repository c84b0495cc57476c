//! `changeparam`.

use std::process::ExitCode;

use super::maui::Common;
use super::output;
use crate::batch::maui::configuration::{ChangeParameter, Reconfigured};

/// Change a parameter of maui.cfg while the server runs
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    common: Common,
    /// The parameter, as in QUEUETIMEWEIGHT or 'USERCFG[bob]'
    name: String,
    /// Its value, as in maui.cfg
    #[arg(required = true, allow_hyphen_values = true, trailing_var_arg = true)]
    value: Vec<String>,
}

pub fn run(Args { common, name, value }: Args) -> anyhow::Result<ExitCode> {
    change(&common, format!("{name} {}", value.join(" ")), "\n\nparameters modified\n\n")
}

pub fn change(common: &Common, line: String, done: &str) -> anyhow::Result<ExitCode> {
    show(common, &common.instruct(ChangeParameter { line })?, done)
}

pub fn show(common: &Common, answer: &Reconfigured, done: &str) -> anyhow::Result<ExitCode> {
    answer.warnings.iter().for_each(output::complain);
    common.show(answer, |_| done.into())
}
