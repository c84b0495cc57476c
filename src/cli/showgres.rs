//! `showgres`.

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use clap::ColorChoice;
use clap::builder::styling::{AnsiColor, Style};
use itertools::Itertools;

use super::maui::format::node_state;
use super::maui::{Common, gpus};
use super::output::{self, printable};
use crate::batch::maui::showgres::{
    GpuHolder, GpuNode, GpuState, GpuTotals, GresList, GresStock, ListGres, ListedGpu,
};
use crate::model::{GpuType, GresName, HostName};

/// Show every GPU with its holder, and the other generic resources
#[derive(clap::Args)]
pub struct Args {
    /// Only these nodes
    nodes: Vec<HostName>,
    /// Only this partition's nodes
    #[arg(short)]
    partition: Option<String>,
    /// Only GPUs of this type
    #[arg(short = 't', value_name = "TYPE")]
    kind: Option<GpuType>,
    /// Add a line for each GPU, with its reason, use, near cores and links
    #[arg(short)]
    verbose: bool,
    /// When to use colour
    #[arg(long, value_name = "WHEN", default_value_t)]
    color: ColorChoice,
    #[command(flatten)]
    common: Common,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let list = args.common.ask(args.question())?;
    if args.common.json {
        output::print_json(&list)?;
    } else {
        io::stdout().write_all(args.render(&list).as_bytes())?;
    }
    Ok(ExitCode::SUCCESS)
}

impl Args {
    pub(super) fn question(&self) -> ListGres {
        let Self { nodes, partition, kind, .. } = self;
        ListGres { nodes: nodes.clone(), partition: partition.clone(), kind: kind.clone() }
    }

    pub(super) fn render(&self, list: &GresList) -> String {
        let paragraphs =
            [self.map(&list.nodes), self.totals(list), self.notes(&list.nodes), resources(list)];
        let paragraphs = paragraphs.iter().filter(|lines| !lines.is_empty());
        paragraphs.map(|lines| lines.join("\n") + "\n").join("\n")
    }

    fn paint(&self, text: &str, state: GpuState) -> String {
        let colour = match state {
            GpuState::Free => AnsiColor::Green,
            GpuState::Used => AnsiColor::Blue,
            GpuState::Reserved => AnsiColor::Magenta,
            GpuState::Stranded => AnsiColor::Yellow,
            GpuState::Withheld | GpuState::Down => AnsiColor::Red,
        };
        let is_on = match self.color {
            ColorChoice::Auto => {
                io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none()
            }
            choice => choice == ColorChoice::Always,
        };
        let style = if is_on { colour.on_default() } else { Style::new() };
        format!("{style}{text}{style:#}")
    }

    /// One row a node and one cell a device.
    fn map(&self, nodes: &[GpuNode]) -> Vec<String> {
        let cells = nodes.iter().flat_map(|node| &node.gpus).map(cell);
        let Some(width) = cells.map(|cell| cell.chars().count()).max() else { return Vec::new() };
        let names =
            nodes.iter().map(|node| node.name.as_str().len()).fold("NODE".len(), usize::max);
        let row = |name: &str, state: &str, cores: &str, gpus: &str| {
            format!("{name:names$}  {state:7}  {cores:>10}  {gpus}")
        };
        let of_node = |node: &GpuNode| {
            let painted =
                |gpu: &ListedGpu| self.paint(&format!("[{:width$}]", cell(gpu)), gpu.state);
            let cores = format!("{}/{}", node.idle_cores, node.cores);
            let gpus = node.gpus.iter().map(painted).join(" ");
            row(node.name.as_str(), node_state(node.state), &cores, &gpus)
        };
        [row("NODE", "STATE", "IDLE CORES", "GPUS")]
            .into_iter()
            .chain(nodes.iter().map(of_node))
            .collect()
    }

    fn totals(&self, list: &GresList) -> Vec<String> {
        let line = |label: &str, totals: &GpuTotals| {
            let counts = gpus::by_state(totals).map(|(count, state)| match count {
                0 => format!("0 {state}"),
                _ => self.paint(&format!("{count} {state}"), state),
            });
            format!("{} {}: {}", totals.total, printable(label), counts.format(", "))
        };
        let all = match list.totals.total {
            0 => "no GPUs".into(),
            count => line(gpus::noun(count), &list.totals),
        };
        let types = list.types.iter().map(|(kind, it)| format!("  {}", line(kind.as_str(), it)));
        [all].into_iter().chain(types).collect()
    }

    /// The GPUs that need an admin, or with `-v` all.
    fn notes(&self, nodes: &[GpuNode]) -> Vec<String> {
        let is_told = |gpu: &ListedGpu| match gpu.state {
            GpuState::Withheld => true,
            GpuState::Used if gpu.reason.is_some() => true,
            _ => self.verbose,
        };
        let all = nodes.iter().flat_map(|node| node.gpus.iter().map(move |gpu| (&node.name, gpu)));
        let note = |(node, gpu): (_, &ListedGpu)| {
            printable(&format!("{node}-gpu/{}  {}", gpu.number, gpus::describe(gpu))).into_owned()
        };
        all.filter(|(_, gpu)| is_told(gpu)).map(note).collect()
    }
}

/// `2 a100 alice:12`.
fn cell(gpu: &ListedGpu) -> String {
    let kind = gpu.kind.as_ref().map(|kind| format!(" {kind}")).unwrap_or_default();
    let state = match &gpu.holder {
        Some(GpuHolder { job, user }) => format!("{user}:{job}"),
        None => gpu.state.to_string(),
    };
    printable(&format!("{}{kind} {state}", gpu.number)).into_owned()
}

fn resources(list: &GresList) -> Vec<String> {
    let line = |(name, &GresStock { floating, total, used }): (&GresName, _)| {
        let place = if floating { "floating" } else { "on nodes" };
        printable(&format!("{name}: {used} of {total} in use, {place}")).into_owned()
    };
    list.resources.iter().map(line).collect()
}
