//! Reporting an instruction that was carried out for some jobs and refused for others.

use std::process::ExitCode;

use super::Common;
use crate::batch::maui::mjobctl::Verdict;
use crate::cli::output;
use crate::model::JobId;

impl Common {
    /// Prints what `render` makes of the jobs that it worked for. Any other makes it a failure.
    pub fn report(
        &self,
        verdicts: &[Verdict],
        verb: &str,
        render: impl FnOnce(&[JobId]) -> String,
    ) -> anyhow::Result<ExitCode> {
        let mut done = Vec::new();
        for Verdict { id, error } in verdicts {
            match error {
                None => done.push(*id),
                Some(error) => output::complain(format_args!(
                    "ERROR:  cannot {verb} job '{id}': {}",
                    output::printable(error)
                )),
            }
        }
        self.show(&verdicts, |_| if done.is_empty() { String::new() } else { render(&done) })?;
        Ok(if done.len() == verdicts.len() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}
