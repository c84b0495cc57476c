//! `diagnose -n`, `-m` and `-t`.

use std::process::ExitCode;

use itertools::Itertools;
use serde::Serialize;

use super::{Args, credentials};
use crate::batch::maui::checknode::NodeState;
use crate::batch::maui::credentials::Lister;
use crate::batch::maui::nodes::{ListNodes, ListedNode, NodeList, Stock, by_frame};
use crate::batch::maui::showgres::{GpuState, GpuTotals, ListedGpu};
use crate::cli::maui::format::{NONE, bracketed, duration, node_state, percent};
use crate::cli::maui::{Page, gpus, put};
use crate::model::{Bytes, Load, PartitionName, QueueName, Seconds};

/// The sizes of Maui's tables, which its headings give. Lanai's grow beyond them.
const NODE_SLOTS: usize = 5120;
const FRAME_SLOTS: usize = 48;

fn ask(args: &Args, node: Option<&str>) -> anyhow::Result<NodeList> {
    let partition = args.topic.partition.clone().flatten();
    args.common.ask(ListNodes { node: node.map(Into::into), partition })
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let list = ask(args, args.name.as_deref())?;
    args.common.show(&list.nodes, |nodes| render_nodes(nodes, args.verbose))
}

pub fn frames(args: &Args) -> anyhow::Result<ExitCode> {
    let mut frames = Frame::all(&ask(args, None)?);
    if let Some(name) = &args.name {
        frames.retain(|it| it.name.trim_start_matches('0') == name.trim_start_matches('0'));
        anyhow::ensure!(!frames.is_empty(), "cannot locate frame '{name}'");
    }
    args.common.show(&frames, |frames| render_frames(frames))
}

pub fn partitions(args: &Args) -> anyhow::Result<ExitCode> {
    args.common.show(&Partitions::of(&ask(args, None)?), render_partitions)
}

/// Cores count as free whatever the load, which has a column of its own.
fn figures(node: &ListedNode) -> [(u64, u64); 4] {
    let idle =
        if node.is_up() { node.cores.configured.saturating_sub(node.cores.dedicated) } else { 0 };
    let megabytes = |it: Option<Stock>| {
        it.map_or((0, 0), |it| (Bytes(it.free()).mb(), Bytes(it.configured).mb()))
    };
    [
        (idle, node.cores.configured),
        megabytes(node.memory),
        megabytes(node.disk),
        megabytes(node.virtual_memory),
    ]
}

fn columns([(free, cores), sizes @ ..]: [(u64, u64); 4]) -> String {
    let sizes = sizes.iter().map(|(free, all)| format!("{free:6}:{all:<6}")).join(" ");
    format!("{free:3}:{cores:<3} {sizes}")
}

/// `4  (1 free, 3 used, 0 reserved, 0 stranded)`.
fn gpu_totals<'a>(devices: impl IntoIterator<Item = &'a ListedGpu>) -> String {
    let totals = GpuTotals::of(devices);
    let mut counts = gpus::by_state(&totals).map(|(count, state)| format!("{count} {state}"));
    format!("{}  ({})", totals.total, counts.join(", "))
}

fn render_nodes(nodes: &[ListedNode], verbose: bool) -> String {
    let mut page = Page::default();
    put!(page, "diagnosing node table ({} slots)", nodes.len().max(NODE_SLOTS));
    put!(
        page,
        "Name                    State  Procs     Memory         Disk          Swap      Speed  \
         Opsys   Arch Par   Load Res {:30} {:30} {:22}",
        "Classes",
        "Network",
        "Features"
    );
    page.blank();
    let mut totals = [(0, 0); 4];
    for node in nodes {
        let ListedNode { name, partition, reservations, speed, .. } = node;
        let cores = node.cores.configured;
        let classes = (node.queues.iter())
            .map(|it| format!("{}_{}:{cores}", it.name, cores.saturating_sub(it.cores_in_use)));
        let load = node.load.map_or(0.0, Load::value);
        let middle = match verbose {
            true => format!("{partition:>3} {load:6.2} {reservations:3}"),
            false => format!("{partition:>3.3} {load:6.2} {reservations:03}"),
        };
        put!(
            page,
            "{name:20} {:>8} {} {speed:5.2} {:>6} {:>6} {middle} {:30} {:30} {:20}",
            node_state(node.state),
            columns(figures(node)),
            node.opsys.as_deref().unwrap_or(NONE),
            node.arch.as_deref().unwrap_or(NONE),
            bracketed(classes),
            "[DEFAULT]",
            bracketed(&node.features)
        );
        if let Some(reason) = &node.closed_because {
            put!(page, "WARNING:  node '{name}' {reason}");
        } else if load > node.cores.dedicated as f64 + 1.0 {
            let state = node_state(node.state);
            put!(
                page,
                "WARNING:  node '{name}' has excessive load (state: '{state}'  load: {load:.3})"
            );
        }
        for gpu in node.devices.iter().filter(|gpu| gpu.state == GpuState::Withheld) {
            put!(page, "WARNING:  node '{name}' GPU {} is {}", gpu.number, gpus::describe(gpu));
        }
        if verbose && !node.devices.is_empty() {
            put!(page, "  GPUs: {}", gpu_totals(&node.devices));
        }
        for (total, (free, all)) in totals.iter_mut().zip(figures(node)) {
            *total = (total.0 + free, total.1 + all);
        }
    }
    put!(page, "{:20} {:>8} {}", "-----", "---", columns(totals));
    page.blank();
    let idle = nodes.iter().filter(|node| node.state == NodeState::Idle).count();
    let (all, up) = (nodes.len(), nodes.iter().filter(|node| node.is_up()).count());
    put!(page, "Total Nodes: {all}  (Active: {}  Idle: {idle}  Down: {})", up - idle, all - up);
    if nodes.iter().any(|node| !node.devices.is_empty()) {
        put!(page, "Total GPUs: {}", gpu_totals(nodes.iter().flat_map(|node| &node.devices)));
    }
    page.blank();
    page.finish()
}

#[derive(Serialize)]
struct Frame {
    name: String,
    nodes: usize,
    /// Those of its smallest node.
    memory: Option<Bytes>,
    disk: Option<Bytes>,
    /// `None` where its nodes are in several.
    partition: Option<PartitionName>,
    /// Since one of its moms last reported.
    silence: Option<Seconds>,
}

impl Frame {
    fn all(list: &NodeList) -> Vec<Self> {
        let frame = |(name, nodes): (String, Vec<&ListedNode>)| {
            let least = |of: fn(&ListedNode) -> Option<Stock>| {
                nodes.iter().filter_map(|node| Some(Bytes(of(node)?.configured))).min()
            };
            Self {
                name,
                nodes: nodes.len(),
                memory: least(|node| node.memory),
                disk: least(|node| node.disk),
                partition: nodes.iter().map(|it| &it.partition).all_equal_value().ok().cloned(),
                silence: nodes.iter().filter_map(|it| Some(list.now.since(it.heard?))).min(),
            }
        };
        by_frame(&list.nodes).into_iter().map(frame).collect()
    }
}

fn render_frames(frames: &[Frame]) -> String {
    let mut page = Page::default();
    page.blank();
    put!(page, "diagnosing frame table ({} slots)", frames.len().max(FRAME_SLOTS));
    page.blank();
    page.line("--------- NC  Mem Disk(MB)  Partition UpdateTime");
    page.blank();
    for Frame { name, nodes, memory, disk, partition, silence } in frames {
        let [memory, disk] = [memory, disk].map(|size| size.map_or(0, Bytes::mb));
        let partition = partition.as_ref().map_or("ALL", PartitionName::as_str);
        let silence = silence.map_or(NONE.into(), duration);
        put!(page, "Frame[{name}] {nodes:02} {memory:04} {disk:08} {partition:>10} {silence:>11}");
    }
    page.blank();
    page.finish()
}

#[derive(Serialize)]
struct Partitions {
    open: Vec<PartitionName>,
    default: Option<PartitionName>,
    partitions: Vec<Partition>,
    /// Of all together, where there are several.
    total: Option<Partition>,
}

#[derive(Serialize)]
struct Partition {
    name: PartitionName,
    nodes: Sums,
    cores: Sums,
    memory: Sums,
    virtual_memory: Sums,
    disk: Sums,
    queues: Vec<QueueRoom>,
    listed_by: Vec<Lister>,
}

/// All but `configured` count only nodes that are up.
#[derive(Default, Serialize)]
struct Sums {
    configured: u64,
    up: u64,
    dedicated: u64,
    measured: u64,
}

#[derive(Serialize)]
struct QueueRoom {
    name: QueueName,
    /// The cores of its nodes that are up, and those that its own jobs leave.
    cores: u64,
    cores_left: u64,
}

impl Partitions {
    fn of(list: &NodeList) -> Self {
        let names = list.nodes.iter().map(|node| &node.partition).unique().collect_vec();
        let partition = |name: &&PartitionName| {
            let nodes = list.nodes.iter().filter(|node| node.partition == **name).collect_vec();
            let listed_by = list.listed_by.get(*name).cloned().unwrap_or_default();
            Partition { listed_by, ..Partition::of(name, &nodes) }
        };
        let total = || Partition::of(&"ALL".into(), &list.nodes.iter().collect_vec());
        Self {
            open: list.open_partitions.clone(),
            default: list.default_partition.clone(),
            partitions: names.iter().map(partition).collect(),
            total: (names.len() > 1).then(total),
        }
    }
}

impl Partition {
    fn of(name: &PartitionName, all: &[&ListedNode]) -> Self {
        let nodes = || all.iter().copied();
        let sums = |of: fn(&ListedNode) -> Option<Stock>| {
            let mut sums = Sums::default();
            for (node, stock) in nodes().filter_map(|node| Some((node, of(node)?))) {
                sums.configured = sums.configured.saturating_add(stock.configured);
                if node.is_up() {
                    sums.up = sums.up.saturating_add(stock.configured);
                    sums.dedicated = sums.dedicated.saturating_add(stock.dedicated);
                    sums.measured = sums.measured.saturating_add(stock.measured.unwrap_or(0));
                }
            }
            sums
        };
        let uses = || {
            let up = nodes().filter(|node| node.is_up());
            up.flat_map(|node| node.queues.iter().map(|it| (it, node.cores.configured)))
        };
        let room = |name: &QueueName| {
            let own = || uses().filter(|(it, _)| it.name == *name);
            QueueRoom {
                name: name.clone(),
                cores: own().map(|(_, cores)| cores).sum(),
                cores_left: own().map(|(it, cores)| cores.saturating_sub(it.cores_in_use)).sum(),
            }
        };
        Self {
            name: name.clone(),
            nodes: sums(|node| {
                let active = u64::from(!node.jobs.is_empty());
                Some(Stock { configured: 1, dedicated: active, measured: Some(active) })
            }),
            // As in checknode, all cores of a full node count as active.
            cores: sums(|node| {
                let all = (node.state == NodeState::Full).then_some(node.cores.configured);
                Some(Stock { measured: all.or(node.cores.measured), ..node.cores })
            }),
            memory: sums(|node| node.memory),
            virtual_memory: sums(|node| node.virtual_memory),
            disk: sums(|node| node.disk),
            queues: uses().map(|(it, _)| &it.name).unique().map(room).collect(),
            listed_by: Vec::new(),
        }
    }
}

fn render_partitions(Partitions { open, default, partitions, total }: &Partitions) -> String {
    let partitions = total.iter().chain(partitions).collect_vec();
    let mut page = Page::default();
    let paragraph = |page: &mut Page, text: &str| {
        page.line(text);
        page.blank();
    };
    paragraph(&mut page, "Displaying Partition Status");
    let open = if open.is_empty() { NONE.into() } else { open.iter().join(":") };
    let default = default.as_ref().map_or(NONE, PartitionName::as_str);
    paragraph(&mut page, &format!("System Partition Settings:  PList: {open} PDef: {default}"));
    paragraph(&mut page, "Name                    Procs");
    for partition in &partitions {
        put!(page, "{:20} {:8}", partition.name, partition.cores.configured);
        credentials::listers(&mut page, &partition.listed_by);
    }
    page.blank();
    paragraph(
        &mut page,
        "Partition    Configured         Up     U/C  Dedicated     D/U     Active     A/U",
    );
    type Table = (&'static str, u64, fn(&Partition) -> &Sums);
    const MB: u64 = Bytes::from_mb(1).0;
    let tables: [Table; 5] = [
        ("NODE", 1, |it| &it.nodes),
        ("PROC", 1, |it| &it.cores),
        ("MEM", MB, |it| &it.memory),
        ("SWAP", MB, |it| &it.virtual_memory),
        ("DISK", MB, |it| &it.disk),
    ];
    for (title, unit, of) in tables {
        put!(page, "{title}{}", "-".repeat(76));
        for partition in &partitions {
            let &Sums { configured, up, dedicated, measured } = of(partition);
            let shares = [(up, configured), (dedicated, up), (measured, up)];
            let cell = |(part, whole)| format!("{:10} {:>7}", part / unit, percent(part, whole));
            put!(
                page,
                "{:12} {:10} {}",
                partition.name,
                configured / unit,
                shares.map(cell).join(" ")
            );
        }
    }
    page.blank();
    paragraph(&mut page, "Class/Queue State");
    paragraph(&mut page, "             [<CLASS> <AVAIL>:<UP>]...");
    for Partition { name, queues, .. } in partitions {
        let rooms = queues.iter().map(|it| format!("{} {}:{}", it.name, it.cores_left, it.cores));
        put!(page, "{name:>12} {}", bracketed(rooms));
    }
    page.blank();
    page.finish()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::batch::maui::{Asked, Question};
    use crate::batch::testing::{Bench, caller};

    fn list(user: &str, partition: Option<&str>) -> Result<NodeList, String> {
        let config = "NODECFG[n2] PARTITION=large FRAME=7 MAXLOAD=2\nGROUPCFG[lab] PLIST=large&";
        let mut bench = Bench::new("n1 np=8 enc1 ib\nn2 np=4", config);
        bench.submit("-l nodes=n1:ppn=3,mem=300mb");
        bench.report(
            "n2",
            &["lanai=1", "opsys=linux", "loadave=2.5", "totmem=70gb", "availmem=60gb"],
        );
        bench.settle();
        let asked = Asked { view: bench.view(), caller: &caller(user), now: bench.now };
        let question = ListNodes { node: None, partition: partition.map(Into::into) };
        question.answer(&asked).map_err(|refusal| refusal.text)
    }

    #[track_caller]
    fn assert_has(text: &str, lines: &[&str]) {
        for line in lines {
            assert!(text.lines().any(|it| it.trim_end() == *line), "no {line:?} in\n{text}");
        }
    }

    #[test]
    fn nodes_have_mauis_columns() {
        let lines = [
            "n1                    Running   5:8    65236:65536       0:0           0:0       1.00 [NONE] [NONE] DEF   0.00 001 [batch_5:8]                    [DEFAULT]                      [enc1][ib]",
            "WARNING:  node 'n2' has a load of 2.50, and may have 2.00 (MAXLOAD at maui.cfg:1)",
            "-----                     ---   9:12  130772:131072      0:0       61440:71680",
            "Total Nodes: 2  (Active: 1  Idle: 1  Down: 0)",
        ];
        assert_has(&render_nodes(&list("root", None).unwrap().nodes, false), &lines);
    }

    #[test]
    fn partitions_and_frames_add_up_their_nodes() {
        let list = list("root", None).unwrap();
        let lines = [
            "ALL                        12",
            "large                       4",
            "  Groups:    lab&",
            "DEFAULT               8          8 100.00%          3  37.50%          0   0.00%",
            "     DEFAULT [batch 5:8]",
        ];
        assert_has(&render_partitions(&Partitions::of(&list)), &lines);
        let line = "Frame[07] 01 65536 00000000      large    00:00:00";
        assert_has(&render_frames(&Frame::all(&list)), &[line]);
    }

    #[test]
    fn only_administrators_ask_and_only_for_a_partition_that_exists() {
        assert_eq!(list("root", Some("large")).unwrap().nodes.len(), 1);
        assert!(list("root", Some("small")).unwrap_err().contains("DEFAULT, large"));
        assert!(list("alice", None).unwrap_err().contains("not authorized"));
    }
}
