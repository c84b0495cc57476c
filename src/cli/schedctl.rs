//! `schedctl`.

use std::process::ExitCode;

use anyhow::bail;

use super::maui::format::{NONE, bracketed};
use super::maui::{Common, Page, format, put};
use super::{changeparam, showconfig};
use crate::batch::maui::DaemonRequest;
use crate::batch::maui::nodes::{ListNodes, Stock};
use crate::batch::maui::schedctl::Schedctl;
use crate::batch::maui::system::DescribeSystem;
use crate::model::{Bytes, Seconds};

/// Pause, resume, reload or stop the scheduler
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    action: Action,
    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct Action {
    /// Start no more jobs
    #[arg(short = 's', num_args = 0..=1, value_name = "ITERATION")]
    pause: Option<Option<String>>,
    /// Run one pass, then start no more jobs
    #[arg(short = 'S', num_args = 0..=1, value_name = "COUNT")]
    step: Option<Option<String>>,
    /// Start jobs again, now or after this long
    #[arg(short = 'r', num_args = 0..=1, value_name = "SECONDS")]
    resume: Option<Option<u32>>,
    /// Read the site's files again
    #[arg(short = 'R')]
    reload: bool,
    /// Stop the server
    #[arg(short = 'k')]
    stop: bool,
    /// List the configuration, as showconfig does
    #[arg(short = 'l')]
    list: bool,
    /// Change a parameter, as changeparam does
    #[arg(short = 'm', value_name = "'NAME VALUE'")]
    change: Option<String>,
    /// Print the nodes as a trace for a simulator
    #[arg(short = 'n')]
    node_trace: bool,
    #[arg(short = 'f', short_aliases = ['i', 'j'], num_args = 0..=1, hide = true)]
    simulation: Option<Option<String>>,
}

pub fn run(Args { action, common }: Args) -> anyhow::Result<ExitCode> {
    let switch = |switch: Schedctl, words: &str| {
        common.show(&common.instruct(switch)?, |it| {
            format!("scheduling will {words} at iteration {}\n\n", it.iteration)
        })
    };
    match action {
        Action { pause: Some(_), .. } => switch(Schedctl::Pause, "stop immediately"),
        Action { step: Some(_), .. } => switch(Schedctl::Step, "stop in 00:00:00"),
        Action { resume: Some(after), .. } => {
            let after = Seconds(after.unwrap_or(0).into());
            let when = if after.0 == 0 {
                "immediately".into()
            } else {
                format!("in {}", format::duration(after))
            };
            common.show(&common.instruct(Schedctl::Resume { after })?, |_| {
                format!("scheduling will resume {when}\n\n")
            })
        }
        Action { reload: true, .. } => changeparam::show(
            &common,
            &common.tell_daemon(DaemonRequest::Reload)?,
            "configuration reloaded\n\n",
        ),
        Action { stop: true, .. } => changeparam::show(
            &common,
            &common.tell_daemon(DaemonRequest::Stop)?,
            "scheduler will be shutdown immediately\n\n",
        ),
        Action { list: true, .. } => showconfig::list(&common, None, false),
        Action { change: Some(line), .. } => {
            changeparam::change(&common, line, "parameters modified\n\n")
        }
        Action { node_trace: true, .. } => node_trace(&common),
        _ => bail!("-f, -i and -j served Maui's simulator and LSF, and have no use here"),
    }
}

/// Maui's resource trace, of 21 fields a node.
fn node_trace(common: &Common) -> anyhow::Result<ExitCode> {
    let manager = common.ask(DescribeSystem)?.resource_manager;
    common.show(&common.ask(ListNodes::default())?.nodes, |nodes| {
        let size = |stock: Option<Stock>| stock.map_or(0, |it| Bytes(it.configured).mb());
        let word = |text: Option<&str>| text.unwrap_or(NONE).replace(char::is_whitespace, "_");
        let mut page = Page::default();
        for node in nodes {
            let cores = node.cores.configured;
            put!(
                page,
                "COMPUTENODE AVAILABLE 0 {} {manager} {}M {}M {}M {cores} {} {} {} {} {} {} {} \
                 [DEFAULT] {NONE} {NONE} {NONE} {NONE}",
                node.name,
                size(node.virtual_memory),
                size(node.memory),
                size(node.disk),
                node.frame.as_deref().unwrap_or("1"),
                node.slot.unwrap_or(1),
                // Maui gives 0 for a node of the usual height.
                if node.slots_filled > 1 { node.slots_filled } else { 0 },
                word(node.opsys.as_deref()),
                word(node.arch.as_deref()),
                bracketed(&node.features),
                bracketed(node.queues.iter().map(|queue| format!("{}:{cores}", queue.name))),
            );
        }
        page.blank();
        page.finish()
    })
}
