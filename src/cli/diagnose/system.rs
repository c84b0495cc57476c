//! `diagnose -S` and `-R`.

use std::fmt::Display;
use std::process::ExitCode;

use itertools::Itertools;
use serde::Serialize;

use super::Args;
use crate::batch::maui::figures::{Durations, Figures, QueueLoad};
use crate::batch::maui::system::{DescribeSystem, System};
use crate::cli::maui::format::duration;
use crate::cli::maui::{Page, gpus, put};
use crate::model::Seconds;

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    system: System,
    figures: Figures,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let report =
        Report { system: args.common.ask(DescribeSystem)?, figures: args.common.measure()? };
    args.common.show(&report, |Report { system, figures }| {
        let System { name, host, version, passes, queues, nodes, jobs, running_jobs, .. } = system;
        let state = if system.scheduling { "Active" } else { "Paused" };
        let mut page = Page::default();
        // Maui's counters of a grid interface, which Lanai lacks.
        page.line(
            "Initialized: S:FALSE/I:FALSE  CCount: 0  FCount: 0  QCount: 0  JCount: 0  RCount: 0",
        );
        if !system.scheduling {
            page.blank();
            page.line("NOTE:  scheduler is currently stopped");
        }
        page.blank();
        put!(page, "Scheduler[{name}]  host: '{host}'  version: '{version}'  state: '{state}'");
        put!(page, "  Uptime: {}  Passes: {passes}", duration(system.uptime).trim_start());
        put!(page, "  Classes: {queues}  Nodes: {nodes}  Jobs: {jobs} ({running_jobs} active)");
        page.blank();
        put_figures(&mut page, figures);
        page.blank();
        page.finish()
    })
}

fn put_figures(page: &mut Page, figures: &Figures) {
    let load = &figures.load;
    let time = |span| duration(span).trim_start().to_owned();
    for (name, queue @ QueueLoad { wanted_cores, wanted_gpus, .. }) in &load.queues {
        put!(page, "  Queue[{name}]  {}", counts(queue.by_state()));
        if queue.eligible > 0 {
            let longest = time(queue.longest_wait);
            put!(
                page,
                "    Wanted cores: {wanted_cores}  Wanted GPUs: {wanted_gpus}  Longest wait: {longest}"
            );
        }
    }
    if !load.blocked_by.is_empty() {
        put!(page, "  Blocked by:   {}", counts(load.blocked_by.clone()));
    }
    put!(page, "  Node states:  {}", counts(load.nodes.by_state()));
    put!(page, "  Cores:        {}", counts(load.cores.by_state()));
    let by_state = gpus::by_state(&load.gpus).map(|(count, state)| (state, count));
    put!(page, "  GPUs:         {}", counts(by_state));
    put!(page, "  Missed GPUs:  {} stranded while a job waits for one", load.missed_gpus);
    let milliseconds = |seconds: f64| format!("{:.1} ms", seconds * 1000.0);
    put!(page, "  Pass time:    {}", summary(&figures.pass_seconds, milliseconds));
    put!(page, "  Commit time:  {}", summary(&figures.commit_seconds, milliseconds));
    let waits = summary(&figures.wait_seconds, |seconds| time(Seconds(seconds.round() as u64)));
    put!(page, "  Job waits:    {waits}");
    let endpoint = figures.endpoint.map(|address| format!("http://{address}/metrics"));
    put!(page, "  Metrics:      {}", endpoint.as_deref().unwrap_or("off"));
}

/// `3 free, 1 used`.
fn counts(states: impl IntoIterator<Item = (impl Display, u64)>) -> String {
    states.into_iter().map(|(state, count)| format!("{count} {state}")).join(", ")
}

fn summary(durations: &Durations, shown: impl Fn(f64) -> String) -> String {
    let &Durations { count, sum, last, longest, .. } = durations;
    if count == 0 {
        return "none yet".into();
    }
    let [last, mean, longest] = [last, sum / count as f64, longest].map(shown);
    format!("last {last}, mean {mean}, longest {longest}, of {count}")
}

/// The resource manager is the server that answers, so it is always active.
pub fn manager(args: &Args) -> anyhow::Result<ExitCode> {
    args.common.show(&args.common.ask(DescribeSystem)?, |system| {
        let System { resource_manager, host, nodes, nodes_reporting, .. } = system;
        let mut page = Page::default();
        put!(page, "RM[{resource_manager}]  type: 'PBS'  state: 'Active'");
        put!(page, "  Built in, on {host}:  {nodes_reporting} of {nodes} nodes report");
        page.blank();
        page.blank();
        page.finish()
    })
}
