//! `showhold`.

use std::process::ExitCode;

use itertools::Itertools;

use super::maui::{Common, Page, put};
use crate::batch::maui::holds::{HeldJob, ListHolds};
use crate::model::Hold;

/// List the jobs that are held or deferred
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    common: Common,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    args.common.show(&args.common.ask(ListHolds)?, |jobs| render(jobs))
}

fn render(jobs: &[HeldJob]) -> String {
    let mut page = Page::default();
    put!(page, "{:>16} {:>10}", "JOBNAME", "HOLDS");
    page.blank();
    for job in jobs {
        let has = |hold| job.holds.contains(&hold);
        let columns = [
            ("User", has(Hold::User)),
            ("System", has(Hold::System)),
            ("Batch", has(Hold::Batch) || has(Hold::Stranded)),
            ("Defer", job.deferred_until.is_some()),
            ("Operator", has(Hold::Operator)),
        ];
        let mut cells =
            columns.iter().map(|(name, set)| format!("{:>6} ", if *set { name } else { "" }));
        put!(page, "{:>16} {:6} {}", job.id.to_string(), "", cells.join(""));
    }
    page.finish()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{JobId, Timestamp};

    #[test]
    fn each_hold_has_mauis_column() {
        let job = |id, holds: &[Hold], deferred_until| HeldJob {
            id: JobId(id),
            holds: holds.iter().copied().collect(),
            deferred_until,
            comment: None,
        };
        let jobs = [
            job(7, &[], Some(Timestamp(1))),
            job(9, &[Hold::User, Hold::System, Hold::Batch], Some(Timestamp(1))),
        ];
        let lines = [
            "         JOBNAME      HOLDS",
            "",
            "               7                              Defer        ",
            "               9          User System  Batch  Defer        ",
        ];
        assert_eq!(render(&jobs).lines().collect_vec(), lines);
    }
}
