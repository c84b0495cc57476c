//! `diagnose -q`.

use std::process::ExitCode;

use itertools::Itertools;

use super::Args;
use crate::batch::maui::Progress;
use crate::batch::maui::blocked::{BlockedJob, ListBlocked};
use crate::cli::maui::policy_level;
use crate::cli::maui::{Page, put};
use crate::model::Hold;
use crate::sched::{Level, Wait};

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let level = args.level.as_deref().map_or(Ok(Some(Level::Soft)), policy_level)?;
    let partition = args.topic.partition.clone().flatten();
    let question = ListBlocked { level, partition: partition.clone(), jobs: args.name.clone() };
    args.common.show(&args.common.ask(question)?, |jobs| {
        let mut page = Page::default();
        let shown = level.map_or("OFF".into(), |level| level.to_string());
        let partition = partition.as_deref().unwrap_or("ALL");
        put!(page, "Diagnosing blocked jobs (policylevel {shown}  partition {partition})");
        page.blank();
        for job in jobs {
            if !in_maui_words(&mut page, job, level) || args.verbose {
                put!(page, "job {:<20} waits because {}", job.id, job.reason.text);
            }
        }
        page.blank();
        page.finish()
    })
}

/// Whether Maui had words for the job's reason.
fn in_maui_words(page: &mut Page, job: &BlockedJob, level: Option<Level>) -> bool {
    let id = job.id;
    let held = |page: &mut Page, holds: &str| {
        put!(page, "job {id:<20} has the following hold(s) in place:  {holds}");
    };
    let expected = |page: &mut Page, state: &str| {
        put!(page, "job {id:<20} has non-idle expected state (expected state: {state})");
    };
    match &job.reason.wait {
        Wait::Limit(breach) => {
            put!(page, "job {id} {}", breach.in_maui_words(level.unwrap_or(breach.level)));
        }
        Wait::Retry { .. } => {
            held(page, "Defer");
            expected(page, "Deferred");
        }
        Wait::Held { holds, .. } if job.state == Progress::BatchHeld => {
            let name = |hold: &Hold| match hold {
                Hold::User => "User",
                Hold::Batch | Hold::Stranded => "Batch",
                _ => "System",
            };
            held(page, &holds.iter().map(name).dedup().join(" "));
        }
        _ if job.state == Progress::Held => expected(page, "Hold"),
        _ => return false,
    }
    true
}
