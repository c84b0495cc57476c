//! `diagnose -S` and `-R`.

use std::process::ExitCode;

use super::Args;
use crate::batch::maui::system::{DescribeSystem, System};
use crate::cli::maui::format::duration;
use crate::cli::maui::{Page, put};

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    args.common.show(&args.common.ask(DescribeSystem)?, |system| {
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
        page.finish()
    })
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
