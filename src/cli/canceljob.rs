//! `canceljob`.

use std::process::ExitCode;

use itertools::Itertools;

use super::maui::{Common, Refusal};
use super::output;
use crate::batch::maui::mjobctl::{Action, ControlJobs, Selection};

/// Cancel jobs
#[derive(clap::Args)]
pub struct Args {
    /// Job ids, such as 12 or 12.head
    #[arg(value_name = "JOB", required = true)]
    jobs: Vec<String>,
    #[command(flatten)]
    common: Common,
}

pub fn run(Args { jobs, common }: Args) -> anyhow::Result<ExitCode> {
    let (mut verdicts, mut all_found) = (Vec::new(), true);
    for id in jobs {
        match common.instruct(ControlJobs { jobs: Selection::Id(id), action: Action::Cancel }) {
            Ok(verdict) => verdicts.extend(verdict),
            Err(error) => {
                let refusal = error.downcast::<Refusal>()?.to_string();
                output::complain(format_args!("ERROR:  {}", output::printable(&refusal)));
                all_found = false;
            }
        }
    }
    let exit_code = common.report(&verdicts, "cancel", |ids| {
        format!("\n\n{}\n", ids.iter().map(|id| format!("job '{id}' cancelled\n")).join(""))
    })?;
    Ok(if all_found { exit_code } else { ExitCode::FAILURE })
}
