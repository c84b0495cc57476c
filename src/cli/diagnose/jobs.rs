//! `diagnose -j`.

use std::process::ExitCode;

use super::Args;
use crate::batch::maui::Progress;
use crate::batch::maui::diagnose_jobs::{DiagnoseJobs, DiagnosedJob};
use crate::cli::maui::format::{NONE, bracketed, duration, server_state};
use crate::cli::maui::{Page, put};
use crate::model::Bytes;

const HEADING: &str = "Name                  State Par Proc QOS     WCLimit R  Min     User    \
    Group  Account  QueuedTime  Network  Opsys   Arch    Mem   Disk  Procs       Class Features";

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let partition = args.topic.partition.clone().flatten();
    let question = DiagnoseJobs { jobs: args.name.clone(), partition, explain: args.verbose };
    args.common.show(&args.common.ask(question)?, |jobs| {
        let mut page = Page::default();
        page.line(HEADING);
        page.blank();
        for job in jobs {
            row(&mut page, job);
            remarks(&mut page, job);
        }
        page.blank();
        if args.name.is_none() {
            let active = jobs.iter().filter(|job| job.state == Progress::Running).count();
            page.blank();
            put!(page, "Total Jobs: {}  Active Jobs: {active}", jobs.len());
            page.blank();
        }
        page.finish()
    })
}

fn row(page: &mut Page, job: &DiagnosedJob) {
    let at_least = |size: Bytes| format!(">={}", size.mb());
    put!(
        page,
        "{:<18} {:>8} {:>3.3} {cores:4} {:>3.3} {:>11} {} {cores:4} {:>8} {:>8} {:>8} {:>11} \
         {NONE:>8} {:>6} {:>6} {:>6} {:>6}    NC0 {:>11} {}",
        job.id,
        server_state(job.state),
        job.partition.as_ref().map_or("ALL", |name| name.as_str()),
        job.qos.as_str(),
        duration(job.walltime),
        u8::from(job.has_reservation),
        job.user.as_str(),
        job.group.as_str(),
        job.account.as_ref().map_or("-", |name| name.as_str()),
        duration(job.since_eligible),
        job.opsys.as_deref().unwrap_or(NONE),
        job.arch.as_deref().unwrap_or(NONE),
        at_least(job.memory_per_task),
        at_least(job.disk_per_task),
        format!("[{}:1]", job.queue),
        bracketed(&job.features),
        cores = job.cores,
    );
}

fn remarks(page: &mut Page, job: &DiagnosedJob) {
    let DiagnosedJob { id, cores, .. } = job;
    if let Some(reason) = &job.reason {
        put!(page, "NOTE:  job '{id}' waits because {}", reason.text);
    }
    let Some(usage) = job.usage else { return };
    let mut warn = |what: &str, used: String, held: u64| {
        put!(page, "WARNING:  job '{id}' utilizes more {what} than dedicated ({used} > {held})");
    };
    // Both times are in whole seconds, so the job may have run for one more.
    if usage.cpu_time.0 > cores.saturating_mul(usage.walltime.0.saturating_add(1)) {
        let load = usage.cpu_time.0 as f64 / usage.walltime.0.max(1) as f64;
        warn("procs", format!("{load:.2}"), *cores);
    }
    if job.memory.0 > 0 && usage.memory.mb() > job.memory.mb() {
        warn("memory", usage.memory.mb().to_string(), job.memory.mb());
    }
}
