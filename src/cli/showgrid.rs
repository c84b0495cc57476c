//! `showgrid`.

use std::process::ExitCode;

use itertools::Itertools;

use super::maui::{Common, Page, put};
use crate::batch::maui::showgrid::{Grid, GridStatistics};
use crate::model::{Seconds, Tally, Zone, quotient};
use crate::sys::clock;

/// Show a statistic of finished jobs by their cores and their walltime
#[derive(clap::Args)]
pub struct Args {
    /// The statistic
    #[arg(value_name = "TYPE", ignore_case = true)]
    figure: Figure,
    #[command(flatten)]
    common: Common,
}

#[derive(Clone, Copy, clap::ValueEnum)]
#[value(rename_all = "UPPER")]
enum Figure {
    AvgXFactor,
    MaxXFactor,
    AvgQTime,
    AvgBypass,
    MaxBypass,
    JobCount,
    PhRequest,
    PhRun,
    WcAccuracy,
    BfCount,
    BfPhRun,
    JobEfficiency,
    QosDelivered,
}

pub fn run(Args { figure, common }: Args) -> anyhow::Result<ExitCode> {
    common.show(&common.ask(GridStatistics)?, |grid| render(grid, figure, &clock::local_zone()))
}

const HOUR: f64 = 3600.0;

impl Figure {
    fn title(self) -> &'static str {
        match self {
            Self::AvgXFactor => "Average XFactor Grid",
            Self::MaxXFactor => "Maximum XFactor (hours)",
            Self::AvgQTime => "Average QueueTime (hours)",
            Self::AvgBypass => "Average Bypass (bypass count)",
            Self::MaxBypass => "Maximum Bypass (bypass count)",
            Self::JobCount => "Job Count (jobs)",
            Self::PhRequest => "ProcHour Request (percent of total)",
            Self::PhRun => "ProcHour Run (percent of total)",
            Self::WcAccuracy => "WallClock Accuracy (percent)",
            Self::BfCount => "BackFill (percent of jobs run)",
            Self::BfPhRun => "BackFill (percent of prochours delivered)",
            Self::JobEfficiency => "Average Job Efficiency (percent CPU utilization)",
            Self::QosDelivered => "Quality of Service Delivered (percent of jobs meeting QOS)",
        }
    }

    fn of(self, it: &Tally, all: &Tally) -> f64 {
        let jobs = it.jobs as f64;
        let (part, whole) = match self {
            Self::AvgXFactor => (it.expansion, jobs),
            Self::MaxXFactor => (it.max_expansion, 1.0),
            Self::AvgQTime => (it.queue_seconds as f64 / HOUR, jobs),
            Self::AvgBypass => (it.bypasses as f64, jobs),
            Self::MaxBypass => (it.max_bypasses as f64, 1.0),
            Self::JobCount => (jobs, 1.0),
            Self::PhRequest => (100.0 * it.requested_core_seconds, all.requested_core_seconds),
            Self::PhRun => (100.0 * it.core_seconds, all.core_seconds),
            Self::WcAccuracy => (100.0 * it.core_seconds, it.requested_core_seconds),
            Self::BfCount => (100.0 * it.backfilled as f64, jobs),
            Self::BfPhRun => (100.0 * it.backfilled_core_seconds, it.core_seconds),
            Self::JobEfficiency => (100.0 * it.cpu_seconds, it.core_seconds),
            Self::QosDelivered => (100.0 * it.on_target as f64, jobs),
        };
        quotient(part, whole).unwrap_or(0.0)
    }

    fn cell(self, it: &Tally, all: &Tally) -> String {
        match (self, it.jobs) {
            (_, 0) => "[------------]".into(),
            (Self::JobCount, jobs) => format!("[  {jobs:8}  ]"),
            (Self::MaxBypass, jobs) => format!("[{:7} {jobs:4}]", it.max_bypasses),
            (_, jobs) => format!("[{:7.2} {jobs:4}]", self.of(it, all)),
        }
    }

    /// The label and the figures of each line below the grid.
    fn totals(self, all: &Tally) -> Vec<(&'static str, String)> {
        let value = self.of(all, all);
        let fine = |value: f64| format!("{value:8.4}");
        let of_jobs = |count: u64| format!("{value:8.4} ({count} / {})", all.jobs);
        let of_time = |part: f64, unit: f64| {
            format!("{value:8.4} ({:6.2} / {:6.2})", part / unit, all.core_seconds / unit)
        };
        let hours = |seconds: f64| format!("{:8.2}", seconds / HOUR);
        let line = match self {
            Self::AvgXFactor => {
                let mean = |sum, weight| fine(quotient(sum, weight).unwrap_or(0.0));
                return vec![
                    ("Job Weighted XFactor:", fine(value)),
                    ("Proc Weighted XFactor:", mean(all.expansion_by_cores, all.cores as f64)),
                    ("PS Weighted XFactor:", mean(all.expansion_by_core_seconds, all.core_seconds)),
                ];
            }
            Self::MaxXFactor => ("Overall Max XFactor:", fine(value)),
            Self::AvgQTime => ("Job Weighted QueueTime:", fine(value)),
            Self::AvgBypass => ("Job Weighted X Bypass:", fine(value)),
            Self::MaxBypass => ("Overall Max Bypass:", format!("{value:8}")),
            Self::JobCount => ("Total Jobs:", format!("{value:8}")),
            Self::PhRequest => ("Total PH Requested:", hours(all.requested_core_seconds)),
            Self::PhRun => ("Total PH Run", hours(all.core_seconds)),
            Self::WcAccuracy => ("Overall WallClock Accuracy:", format!("{value:8.3}")),
            Self::BfCount => ("Job Weighted BackFill Job Percent:", of_jobs(all.backfilled)),
            Self::BfPhRun => {
                ("PS Weighted BackFill PS Percent:", of_time(all.backfilled_core_seconds, 1.0))
            }
            Self::JobEfficiency => {
                ("PS Weighted Job Efficiency Percent:", of_time(all.cpu_seconds, HOUR))
            }
            Self::QosDelivered => ("Job Weighted QOS Success Rate:", of_jobs(all.on_target)),
        };
        vec![line]
    }
}

fn render(grid: &Grid, figure: Figure, zone: &Zone) -> String {
    let (mut page, all) = (Page::default(), grid.sum(|_| true));
    page.blank();
    page.blank();
    put!(page, "statistics since {}", zone.format(grid.since));
    page.blank();
    page.line(figure.title());
    page.blank();
    let heading = |&Seconds(it): &Seconds| {
        format!("[{:>10}  ]", format!("{}:{:02}:{:02}", it / 3600, it / 60 % 60, it % 60))
    };
    put!(page, "[ PROCS ]{}[     TOTAL  ]", grid.walltimes.iter().map(heading).join(""));
    // `None` stands for all.
    let cell = |cores: Option<u64>, walltime: Option<Seconds>| {
        let tally = grid.sum(|cell| {
            cores.is_none_or(|it| it == cell.cores) && walltime.is_none_or(|it| it == cell.walltime)
        });
        figure.cell(&tally, &all)
    };
    let row = |cores| grid.walltimes.iter().map(|walltime| cell(cores, Some(*walltime))).join("");
    for &cores in &grid.cores {
        put!(page, "[ {cores:4}  ]{}{}", row(Some(cores)), cell(Some(cores), None));
    }
    put!(page, "[ TOTAL ]{}", row(None));
    for (label, figures) in figure.totals(&all) {
        put!(page, "{label:26} {figures}");
    }
    put!(page, "{:26} {:8}", "Total Samples:", all.jobs);
    page.finish() + "\n\n\n"
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::batch::maui::showgrid::Cell;
    use crate::model::Timestamp;

    #[test]
    fn rows_and_columns_have_their_totals() {
        let cell = |cores, jobs, backfilled| {
            let completed = Tally { jobs, backfilled, ..Tally::default() };
            Cell { cores, walltime: Seconds(120), completed }
        };
        let grid = Grid {
            since: Timestamp(0),
            cores: vec![1, 16],
            walltimes: vec![Seconds(120), Seconds(360_000)],
            cells: vec![cell(1, 3, 3), cell(16, 1, 0)],
        };
        let lines = [
            "[ PROCS ][   0:02:00  ][ 100:00:00  ][     TOTAL  ]",
            "[    1  ][ 100.00    3][------------][ 100.00    3]",
            "[   16  ][   0.00    1][------------][   0.00    1]",
            "[ TOTAL ][  75.00    4][------------]",
            "Job Weighted BackFill Job Percent:  75.0000 (3 / 4)",
            "Total Samples:                    4",
        ];
        let text = render(&grid, Figure::BfCount, &Zone::utc());
        assert_eq!(text.trim_end().lines().skip(6).collect_vec(), lines);
    }
}
