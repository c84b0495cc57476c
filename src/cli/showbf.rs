//! `showbf`.

use std::process::ExitCode;

use nix::unistd::Gid;

use super::maui::format::{INFINITY, duration};
use super::maui::{Common, Page, gpus, put};
use crate::batch::maui::showbf::{Closed, FindWindows, GpuWindow, NodeWindows, Window, Windows};
use crate::model::{
    AccountName, Bytes, Comparison, GroupName, QosName, QueueName, Seconds, UserName,
};
use crate::policy::{ShownUnit, reserving};
use crate::sched::{Blocker, Seeker};
use crate::syntax::Diagnostic;
use crate::syntax::values::{self, Word};
use crate::sys::{accounts, clock};

/// Show how many cores and GPUs a job could get at once, and for how long
#[derive(clap::Args)]
pub struct Args {
    /// For whatever user and group a reservation admits
    #[arg(short = 'A')]
    anybody: bool,
    /// For this user [default: you]
    #[arg(short)]
    user: Option<UserName>,
    /// For this group [default: yours]
    #[arg(short)]
    group: Option<GroupName>,
    /// For this account [default: any]
    #[arg(short)]
    account: Option<AccountName>,
    /// For this queue [default: any]
    #[arg(short)]
    class: Option<QueueName>,
    /// For this QOS [default: any]
    #[arg(short)]
    qos: Option<QosName>,
    /// Only in this partition
    #[arg(short)]
    partition: Option<String>,
    /// Only windows of at least this length: [DD:]HH:MM:SS
    #[arg(short, value_parser = length)]
    duration: Option<Seconds>,
    /// Only windows of at least this many nodes
    #[arg(short, value_name = "COUNT")]
    nodes: Option<u64>,
    /// Only windows of at least this many cores
    #[arg(short = 'r', value_name = "COUNT")]
    cores: Option<u64>,
    /// Only nodes with at least this many MB; a comparison such as == may come first
    #[arg(short = 'm', value_name = "MEMORY", value_parser = node_memory)]
    node_memory: Option<(Comparison, Bytes)>,
    /// With this many MB for each core
    #[arg(short = 'M', value_name = "MEMORY", value_parser = size)]
    memory_per_core: Option<Bytes>,
    /// Only nodes with all of a:b, or with one of a|b
    #[arg(short)]
    features: Option<String>,
    /// Node by node
    #[arg(short = 'S')]
    by_node: bool,
    /// Add each group of TOPOLOGYCFG, and say what limits each node
    #[arg(short)]
    verbose: bool,
    #[command(flatten)]
    common: Common,
}

fn value<T>(text: &str, read: impl FnOnce(&Word) -> Result<T, Diagnostic>) -> Result<T, String> {
    read(&Word::given("", text)).map_err(|problem| problem.help.unwrap_or(problem.message))
}

fn length(text: &str) -> Result<Seconds, String> {
    value(text, |word| values::duration(word, &mut Vec::new()))
}

fn size(text: &str) -> Result<Bytes, String> {
    value(text, values::size)
}

fn node_memory(text: &str) -> Result<(Comparison, Bytes), String> {
    value(text, |word| {
        let (comparison, size) = reserving::compared(word)?;
        Ok((comparison.unwrap_or(Comparison::AtLeast), values::size(&size)?))
    })
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let seeker = args.seeker();
    let windows = args.common.ask(FindWindows {
        seeker: seeker.clone(),
        partition: args.partition.clone(),
        features: args.features.clone(),
        node_memory: args.node_memory,
        duration: args.duration.unwrap_or_default(),
        nodes: args.nodes.unwrap_or(0),
    })?;
    args.common.show(&windows, |windows| match args.by_node {
        true => by_node(windows),
        false => args.in_all(windows, &seeker),
    })
}

impl Args {
    fn seeker(&self) -> Seeker {
        let own_group = || accounts::group_name(Gid::effective());
        Seeker {
            user: self.user.clone().or_else(|| (!self.anybody).then(accounts::own_name)),
            group: self.group.clone().or_else(|| (!self.anybody).then(own_group)),
            account: self.account.clone(),
            class: self.class.clone(),
            qos: self.qos.clone(),
            cores: self.cores.unwrap_or(0),
            memory_per_core: self.memory_per_core.unwrap_or_default(),
        }
    }

    fn in_all(&self, windows: &Windows, seeker: &Seeker) -> String {
        let mut page = Page::default();
        put!(
            page,
            "backfill window (user: '{}' group: '{}' partition: {}) {}",
            seeker.user.as_ref().map_or("[ALL]", UserName::as_str),
            seeker.group.as_ref().map_or("[ALL]", GroupName::as_str),
            self.partition.as_deref().unwrap_or("ALL"),
            clock::local_zone().format(windows.now)
        );
        page.blank();
        let is_one = self.partition.as_deref().is_some_and(|name| name != "ALL");
        if !is_one {
            put_windows(&mut page, &windows.windows, windows.shown_unit);
        }
        if is_one || self.partition.is_none() && windows.partitions.len() > 1 {
            for partition in &windows.partitions {
                page.blank();
                put!(page, "partition {}:", partition.name);
                put_windows(&mut page, &partition.windows, windows.shown_unit);
            }
        }
        if let Some(gpu_windows) = &windows.gpu_windows {
            page.blank();
            gpu_windows.iter().for_each(|window| put!(page, "  {}", gpu_window(window)));
            if gpu_windows.is_empty() {
                page.line("no GPUs available");
            }
        }
        if self.verbose {
            for group in &windows.groups {
                page.blank();
                put!(page, "{} {}:", group.level, group.name);
                put_windows(&mut page, &group.windows, windows.shown_unit);
            }
            page.blank();
            page.blank();
            windows.nodes.iter().for_each(|node| put_limits(&mut page, node));
        }
        page.finish() + "\n\n\n"
    }
}

fn put_windows(page: &mut Page, windows: &[Window], unit: ShownUnit) {
    let noun = if unit == ShownUnit::Nodes { "node" } else { "proc" };
    for &Window { cores, nodes, duration: length } in windows {
        let count = if unit == ShownUnit::Nodes { nodes } else { cores };
        let amount = format!("{count:3} {noun}{}", if count == 1 { "" } else { "s" });
        match length {
            Some(length) => put!(page, "{amount} available for   {:>11}", duration(length)),
            None => put!(page, "{amount} available with no timelimit"),
        }
    }
    if windows.is_empty() {
        put!(page, "no {noun}s available");
    }
}

fn gpu_window(&GpuWindow { gpus, duration: length }: &GpuWindow) -> String {
    let limit = length.map_or("with no timelimit".into(), |it| format!("for {}", duration(it)));
    format!("{gpus} {} available {limit}", gpus::noun(gpus))
}

fn put_limits(page: &mut Page, node: &NodeWindows) {
    let blocked = |blocker: &Blocker, after| match blocker {
        Blocker::Job(id) => format!("is blocked by reservation {id} in {}", duration(after)),
        Blocker::Reservation(it) => {
            format!("is blocked by reservation {it} in {}", duration(after))
        }
    };
    let closed = node.closed.as_ref().map(|closed| match closed {
        Closed::Down => "is unavailable (state 'Down')".into(),
        Closed::Offline => "is unavailable (state 'Drained')".into(),
        Closed::Busy => "is unavailable (state 'Busy')".into(),
        Closed::Features => "does not meet requirements (Features)".into(),
        Closed::Memory => "does not meet requirements (Memory)".into(),
        Closed::Policy => "does not meet requirements (Policy)".into(),
        Closed::Reserved(blocker) => blocked(blocker, Seconds(0)),
    });
    let open = node.openings.iter().map(|it| match (&it.ended_by, it.duration) {
        (Some(blocker), Some(after)) => blocked(blocker, after),
        (None, Some(length)) => format!("is available for {}", duration(length)),
        (_, None) => "is available with no timelimit".into(),
    });
    let gpus = node.gpu_windows.iter().map(|window| format!("has {}", gpu_window(window)));
    let limits = closed.into_iter().chain(open).chain(gpus);
    limits.for_each(|limit| put!(page, "node {} {limit}", node.name));
}

fn by_node(windows: &Windows) -> String {
    let row = |[host, cores, memory, disk, swap, time]: [&str; 6]| {
        format!("{host:>20} {cores:>5} {memory:>6} {disk:>7} {swap:>7}   {time:>14}")
    };
    let mut page = Page::default();
    page.line(row(["HostName", "Procs", "Memory", "Disk", "Swap", "Time Available"]));
    page.line(row([10, 5, 6, 7, 7, 14].map(|width| &"--------------"[..width])));
    for node in windows.nodes.iter().filter(|node| !node.openings.is_empty()) {
        page.blank();
        for opening in &node.openings {
            let [memory, disk, swap] = [opening.memory, opening.disk, opening.swap]
                .map(|size| size.map_or("-".into(), |size| size.mb().to_string()));
            let (cores, time) =
                (opening.cores.to_string(), opening.duration.map_or(INFINITY.into(), duration));
            page.line(row([node.name.as_str(), &cores, &memory, &disk, &swap, &time]));
        }
    }
    page.finish() + "\n"
}
