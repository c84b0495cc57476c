//! `checknode`.

use std::process::ExitCode;

use itertools::Itertools;

use super::maui::format::{
    NONE, Span, amounts, bracketed, duration, node_state, offset, percent, reservation_type,
};
use super::maui::{Common, Page, gpus, put};
use crate::batch::maui::checknode::{
    CheckNode, GpuConflict, NodeReport, NodeReservation, NodeState, Readings,
};
use crate::batch::maui::claim::Resources;
use crate::model::{Bytes, HostName};

/// Show what a node has, and who holds or has reserved it
#[derive(clap::Args)]
pub struct Args {
    /// As pbsnodes lists it
    node: HostName,
    /// Start with one line of NAME=value pairs
    #[arg(short = 'A')]
    pairs: bool,
    /// Add the partition
    #[arg(short)]
    verbose: bool,
    #[command(flatten)]
    common: Common,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let node = args.common.ask(args.question())?;
    args.common.show(&node, |node| args.render(node))
}

impl Args {
    pub(super) fn question(&self) -> CheckNode {
        CheckNode { node: self.node.clone() }
    }

    pub(super) fn render(&self, node: &NodeReport) -> String {
        let mut page = Page::default();
        let nothing = Readings::default();
        let readings = node.readings.as_ref().unwrap_or(&nothing);
        page.blank();
        page.blank();
        if self.pairs {
            pairs(&mut page, node, readings);
        } else {
            self.describe(&mut page, node, readings);
            gres(&mut page, node);
            times(&mut page, node);
        }
        page.blank();
        page.line("Reservations:");
        node.reservations.iter().for_each(|it| reservation(&mut page, it, node));
        if node.reservations.is_empty() {
            page.line("NOTE:  no reservations on node");
        }
        if !node.jobs.is_empty() {
            put!(page, "JobList:  {}", node.jobs.iter().join(","));
        }
        alerts(&mut page, node);
        page.blank();
        page.finish()
    }

    fn describe(&self, page: &mut Page, node: &NodeReport, readings: &Readings) {
        let (swap, cores) = (readings.virtual_memory.unwrap_or_default(), node.configured.cores);
        let used_swap =
            Bytes(swap.0.saturating_sub(readings.free_virtual_memory.unwrap_or(swap).0));
        let disk = node.disk.unwrap_or_default();
        let used_disk = Bytes(disk.0.saturating_sub(readings.free_disk.unwrap_or(disk).0));
        // Maui counts cores as utilized only on a full node.
        let utilized = if node.state == NodeState::Full { cores } else { 0 };
        let utilized = Resources { cores: utilized, ..Resources::default() };

        put!(page, "checking node {}", node.name);
        page.blank();
        let age = node.state_since.map(|since| duration(node.now.since(since)));
        let age = age.map(|age| format!("  (in current state for {age})")).unwrap_or_default();
        put!(page, "State:  {:>8}{age}", node_state(node.state));
        put!(page, "Configured Resources: {}", amounts(&node.configured, swap, disk));
        put!(page, "Utilized   Resources: {}", amounts(&utilized, used_swap, used_disk));
        put!(page, "Dedicated  Resources: {}", amounts(&node.in_use, Bytes(0), Bytes(0)));
        put!(
            page,
            "Opsys:      {:>8}  Arch:      {:>6}",
            or_none(&readings.os),
            or_none(&readings.arch)
        );
        let remarks = [
            node.max_load.map(|most| format!(" (MaxLoad: {most:.2})")),
            (node.megahertz > 0).then(|| format!(" (ProcSpeed: {})", node.megahertz)),
        ];
        let (load, remarks) = (readings.load.unwrap_or(0.0), remarks.iter().flatten().join(""));
        put!(page, "Speed:    {:6.2}  Load:      {load:6.3}{remarks}", node.speed);
        if self.verbose {
            // As in Maui, a node without a place stands at the first.
            let (frame, slot) = (node.frame.as_deref().unwrap_or("1"), node.slot.unwrap_or(1));
            put!(page, "Location:   Partition: {}  Frame/Slot:  {frame}/{slot}", node.partition);
        }
        page.line("Network:    [DEFAULT]");
        put!(page, "Features:   {}", bracketed(&node.features));
        node.node_type.iter().for_each(|name| put!(page, "NodeType:   {name}"));
        page.line("Attributes: [Batch]");
        let classes = (node.queues.iter())
            .map(|it| format!("{} {}:{cores}", it.name, cores.saturating_sub(it.cores_in_use)));
        put!(page, "Classes:    {}", bracketed(classes));
        let limits = [("MAXJOB", node.max_jobs), ("MAXJOBPERUSER", node.max_jobs_per_user)];
        let written = |(name, most): (&str, Option<u64>)| Some(format!("{name}={}  ", most?));
        let limits = limits.into_iter().filter_map(written).join("");
        if !limits.is_empty() {
            put!(page, "Policies:   {limits}");
        }
    }
}

fn or_none(text: &Option<String>) -> &str {
    text.as_deref().unwrap_or(NONE)
}

fn pairs(page: &mut Page, node: &NodeReport, readings: &Readings) {
    let is_open = !matches!(node.state, NodeState::Down | NodeState::Offline);
    put!(
        page,
        "NAME={};STATE={};OS={};ARCH={};CPROC={};APROC={};SPEED={:.2};CPULOAD={:.2};",
        node.name,
        node_state(node.state),
        or_none(&readings.os),
        or_none(&readings.arch),
        node.configured.cores,
        if is_open { node.configured.cores.saturating_sub(node.in_use.cores) } else { 0 },
        node.speed,
        readings.load.unwrap_or(0.0)
    );
}

fn gres(page: &mut Page, node: &NodeReport) {
    for (name, count) in &node.configured.gres {
        let in_use = node.in_use.gres.get(name).unwrap_or(&0);
        put!(page, "GRES:       {name}: {count} configured, {in_use} in use");
    }
    for gpu in &node.gpus {
        put!(page, "{:<11} {}", format!("GPU {}:", gpu.number), gpus::describe(gpu));
    }
}

fn times(page: &mut Page, node: &NodeReport) {
    let total = node.time_known;
    if total.0 > 0 {
        let [up, active] = [node.time_up, node.time_busy]
            .map(|part| format!("{} ({})", duration(part), percent(part.0, total.0)));
        page.blank();
        put!(page, "Total Time: {}  Up: {up}  Active: {active}", duration(total));
    }
}

fn reservation(page: &mut Page, reservation: &NodeReservation, node: &NodeReport) {
    let NodeReservation { claim, unused } = reservation;
    let Span { start, end, length } = Span::of(claim, node.now);
    for share in &claim.nodes {
        let (kind, name, tasks) = (reservation_type(claim), &claim.name, share.tasks);
        put!(page, "  {kind} '{name}'(x{tasks})  {start} -> {end} ({length})");
        for step in unused {
            let blocked = fractions(&step.resources, &share.resources);
            put!(page, "    Blocked Resources@{:<11} {blocked}", offset(step.from, node.now));
        }
    }
}

/// `Procs: 1/2 (50.00%)`, for each resource of `whole`.
fn fractions(part: &Resources, whole: &Resources) -> String {
    let gres = (whole.gres.iter())
        .map(|(name, count)| (name.as_str(), *part.gres.get(name).unwrap_or(&0), *count));
    [("Procs", part.cores, whole.cores), ("Mem", part.memory.mb(), whole.memory.mb())]
        .into_iter()
        .chain(gres)
        .filter(|(_, _, whole)| *whole > 0)
        .map(|(name, part, whole)| format!("{name}: {part}/{whole} ({})", percent(part, whole)))
        .join("  ")
}

fn alerts(page: &mut Page, node: &NodeReport) {
    if matches!(node.state, NodeState::Down | NodeState::Offline) && !node.jobs.is_empty() {
        put!(page, "ALERT:  jobs active on node but state is {}", node_state(node.state));
    }
    if let Some(note) = &node.note {
        put!(page, "NOTE:    node message '{note}'");
    }
    node.avoided.iter().for_each(|it| put!(page, "ALERT:  node {it}"));
    node.failed_start.iter().for_each(|it| put!(page, "ALERT:  node failed to start {it}"));
    for excess in &node.overcommitted {
        let at = offset(excess.from, node.now);
        put!(page, "ALERT:  node is overcommitted at time {at} (P: -{})", excess.cores);
    }
    if !node.unknown_jobs.is_empty() {
        let jobs = node.unknown_jobs.join(", ");
        put!(page, "ALERT:  no job starts here until these unknown jobs have ended: {jobs}");
    }
    node.disagreements.iter().for_each(|it| put!(page, "ALERT:  {it}"));
    node.gres_problems.iter().for_each(|it| put!(page, "ALERT:  on the node, {it}"));
    if let Some(GpuConflict { nodes_file, maui_cfg, origin }) = &node.gpu_conflict {
        put!(
            page,
            "ALERT:  the nodes file has gpus={nodes_file} but NODECFG has gpu:{maui_cfg} \
             ({origin}); the smaller count holds"
        );
    }
}
