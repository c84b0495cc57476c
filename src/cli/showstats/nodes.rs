//! `showstats -n`.

use itertools::Itertools;

use super::{HOUR, percent};
use crate::batch::maui::checknode::NodeState;
use crate::batch::maui::showstats::{MemoryClass, NodeRow};
use crate::cli::maui::{Page, format, put};

pub fn render(classes: &[MemoryClass], lists_nodes: bool) -> String {
    let mut page = Page::default();
    page.blank();
    page.blank();
    breakdown(&mut page, classes);
    page.blank();
    page.blank();
    page.line("Node Statistics");
    page.blank();
    for MemoryClass { memory, nodes, .. } in classes {
        let title = format!("{:4}MB Nodes", memory.mb());
        if lists_nodes {
            page.line(&title);
            put!(page, "{:>20} Available      Busy NodeState", "NodeName");
            for node in nodes {
                let up = percent(node.time_up.0 as f64, node.time_known.0 as f64);
                let busy = percent(node.time_busy.0 as f64, node.time_up.0 as f64);
                let state = format::node_state(node.state);
                put!(page, "{:>20} {up:8.2}% {busy:8.2}% {state:>9}", node.name);
            }
        }
        put!(page, "Summary:  {:3} {title}  {}", nodes.len(), summary(&nodes.iter().collect_vec()));
        if lists_nodes {
            page.blank();
        }
    }
    let all = classes.iter().flat_map(|class| &class.nodes).collect_vec();
    put!(page, "System Summary:  {:3} Nodes  {}", all.len(), summary(&all));
    page.finish() + "\n\n"
}

fn summary(nodes: &[&NodeRow]) -> String {
    let sum = |of: fn(&NodeRow) -> u64| nodes.iter().map(|node| of(node)).sum::<u64>() as f64;
    let (known, count) = (sum(|node| node.time_known.0), nodes.len() as f64);
    format!(
        "{:6.2}% Avail  {:6.2}% Busy  (Current: {:6.2}% Avail  {:6.2}% Busy)",
        percent(sum(|node| node.time_up.0), known),
        percent(sum(|node| node.time_busy.0), known),
        percent(
            sum(|it| (!matches!(it.state, NodeState::Down | NodeState::Offline)).into()),
            count
        ),
        percent(sum(|node| (node.state == NodeState::Full).into()), count),
    )
}

/// The backlog by class, as asked for and as spread. 100 percent is the mean load of a node.
fn breakdown(page: &mut Page, classes: &[MemoryClass]) {
    page.line("Memory Requirement Breakdown:");
    page.blank();
    page.line("  Memory  Proc Percent InitialNH Percent  ProcHours Percent");
    let loads =
        classes.iter().map(|it| (it.backlog_core_seconds, it.nodes.len() as f64)).collect_vec();
    let (work, nodes) = loads.iter().fold((0.0, 0.0), |sum, it| (sum.0 + it.0, sum.1 + it.1));
    let mut row = |name: &str, count: f64, asked: f64, spread: f64| {
        let load = |part: f64| percent(part * nodes, work * count);
        let (share, asked_load, spread_load) = (percent(count, nodes), load(asked), load(spread));
        let (asked, spread) = ((asked / HOUR).floor(), (spread / HOUR).floor());
        put!(
            page,
            "{name:>8} {count:5} {share:7.2} {asked:9} {asked_load:7.2} {spread:10} {spread_load:7.2}"
        );
    };
    for ((class, (asked, count)), each) in classes.iter().zip(&loads).zip(spread(&loads)) {
        row(&class.memory.mb().to_string(), *count, *asked, each * count);
    }
    row("TOTAL", nodes, work, work);
}

/// The work per node of each class, once larger nodes have taken their part of the smaller ones'.
fn spread(loads: &[(f64, f64)]) -> Vec<f64> {
    let mut pools: Vec<(f64, f64, usize)> = Vec::new();
    for &(work, nodes) in loads {
        let mut pool = (work, nodes, 1);
        while let Some(smaller) = pools.pop_if(|it| it.0 / it.1 > pool.0 / pool.1) {
            pool = (pool.0 + smaller.0, pool.1 + smaller.1, pool.2 + smaller.2);
        }
        pools.push(pool);
    }
    pools.into_iter().flat_map(|(work, nodes, classes)| vec![work / nodes; classes]).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn work_spreads_only_to_larger_nodes() {
        assert_eq!(super::spread(&[(12.0, 2.0), (0.0, 1.0), (9.0, 1.0)]), [4.0, 4.0, 9.0]);
    }
}
