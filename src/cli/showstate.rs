//! `showstate`.

use std::collections::{BTreeMap, HashMap};
use std::process::ExitCode;

use itertools::Itertools;

use super::maui::format::{job_state, offset};
use super::maui::{Common, Page, put};
use crate::batch::maui::checknode::NodeState;
use crate::batch::maui::nodes::{ActiveJob, ClusterState, ListedNode, ShowState, by_frame};
use crate::model::{JobId, Zone};
use crate::sys::clock;

/// Show the running jobs on a map of the racks
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    common: Common,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let state = args.common.ask(ShowState)?;
    args.common.show(&state, |state| render(state, &clock::local_zone()))
}

/// A longer frame goes on in the next row.
const SLOTS_PER_ROW: usize = 32;
const NO_NODE: &str = "XXX";

fn render(ClusterState { now, jobs, nodes }: &ClusterState, zone: &Zone) -> String {
    let mut page = Page::default();
    put!(page, "cluster state summary for {}", zone.format(*now));
    page.blank();
    page.blank();
    page.line("    JobName            S      User    Group Procs   Remaining            StartTime");
    page.line("    ------------------ - --------- -------- ----- -----------  -------------------");
    page.blank();
    let letters = ('A'..='Z').chain('0'..='9').chain('a'..='z').cycle();
    let letters: HashMap<JobId, char> = jobs.iter().map(|job| job.id).zip(letters).collect();
    for ActiveJob { id, state, user, group, cores, started, deadline } in jobs {
        let (state, left, started) =
            (job_state(*state), offset(*deadline, *now), zone.format(*started));
        put!(
            page,
            "({}) {id:<18} {state:.1} {user:>9} {group:>8} {cores:5} {left:>11}  {started}",
            letters[id]
        );
    }
    page.blank();
    let active = nodes.iter().filter(|node| !node.jobs.is_empty()).count();
    put!(page, "usage summary:  {} active jobs  {active} active nodes", jobs.len());
    page.blank();

    let frames = by_frame(nodes).into_iter().map(|(name, nodes)| (name, cells(&nodes, &letters)));
    let frames = frames.collect_vec();
    let width = frames.iter().map(|(_, cells)| cells.len()).max().unwrap_or(1).min(SLOTS_PER_ROW);
    put!(page, "{:15}{}", "", (1..=width).map(|slot| format!("[{}]", slot / 10)).join(""));
    put!(page, "{:15}{}", "", (1..=width).map(|slot| format!("[{}]", slot % 10)).join(""));
    page.blank();
    for (name, cells) in &frames {
        for row in cells.chunks(SLOTS_PER_ROW) {
            put!(page, "Frame {name:>7}: {}{}", row.concat(), NO_NODE.repeat(width - row.len()));
        }
    }
    page.blank();
    page.line("Key:  [?]:Unknown [*]:Down w/Job [#]:Down [ ]:Idle [@] Busy w/No Job [!] Drained");
    let down = nodes.iter().filter(|node| node.state == NodeState::Down).collect_vec();
    if !down.is_empty() {
        page.blank();
        down.iter().for_each(|node| put!(page, "node {} is down", node.name));
        page.blank();
    }
    page.finish()
}

/// Three characters for each slot. A node whose slot is unknown or taken gets the next free one.
fn cells(nodes: &[&ListedNode], letters: &HashMap<JobId, char>) -> Vec<String> {
    let mut slots = BTreeMap::new();
    let mut next = 1;
    for node in nodes.iter().sorted_by_key(|node| node.slot.unwrap_or(u64::MAX)) {
        let first = node.slot.unwrap_or(0).max(next);
        next = first + node.slots_filled;
        let inside = node.slots_filled as usize * 3 - 2;
        let cell = format!("[{:^inside$}]", mark(node, letters)).chars().collect_vec();
        slots.extend((first..).zip(cell.chunks(3).map(String::from_iter)));
    }
    (1..next).map(|slot| slots.remove(&slot).unwrap_or(NO_NODE.into())).collect()
}

fn mark(node: &ListedNode, letters: &HashMap<JobId, char>) -> char {
    match (node.state, node.jobs.last().and_then(|job| letters.get(job))) {
        (NodeState::Down, Some(_)) => '*',
        (NodeState::Down, None) => '#',
        (_, Some(letter)) => *letter,
        (NodeState::Offline, None) => '!',
        _ if node.closed_because.is_some() => '@',
        _ => ' ',
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::batch::maui::{Asked, Question};
    use crate::batch::testing::{Bench, caller};

    #[test]
    fn every_node_has_a_cell_of_its_own() {
        let mut bench = Bench::new("n1\nn2\nn3\nn4", "NODECFG[n4] FRAME=2 SLOT=2 SIZE=2");
        let job = bench.submit("-l nodes=n1+n4,walltime=2:00:00");
        bench.qmgr("set node n3 state = offline").unwrap();
        let asked = Asked { view: bench.view(), caller: &caller("root"), now: bench.now };
        let text = render(&ShowState.answer(&asked).unwrap(), &Zone::utc());
        let expected = format!(
            "(A) {job}                  R     alice    alice     2     2:00:00  Mon Jan  5 12:00:00\n\n\
             usage summary:  1 active jobs  2 active nodes\n\n\
             \x20              [0][0][0]\n\
             \x20              [1][2][3]\n\n\
             Frame      01: [A][ ][!]\n\
             Frame      02: XXX[ A  ]\n"
        );
        assert!(text.contains(&expected), "{text}");
    }
}
