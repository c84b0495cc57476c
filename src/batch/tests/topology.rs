//! `TOPOLOGYCFG`: islands that a job never leaves, and switches that it waits for.

use itertools::Itertools;
use proptest::collection::vec;
use proptest::prelude::*;

use super::preemption::{ROLES, doomed};
use super::properties::seeded;
use super::reservations::{assert_waits, layout, setres};
use crate::batch::maui::showbf::FindWindows;
use crate::batch::maui::{Asked, Question};
use crate::batch::testing::{Bench, START, caller};
use crate::model::{JobId, Seconds};
use crate::sched::Pass;

/// Two islands of two switches of two nodes.
const NODES: &str = "a[1-2] np=4 east s1\na[3-4] np=4 east s2\n\
                     b[1-2] np=4 west s3\nb[3-4] np=4 west s4";
const FABRIC: &str = "TOPOLOGYCFG[fabric] FEATURES=east,west\n";
const SWITCH: &str = "TOPOLOGYCFG[switch] FEATURES=s1,s2,s3,s4 WAIT=00:10:07\n";

/// `a1 a2`, or nothing while it waits.
fn hosts(bench: &Bench, job: JobId) -> String {
    let shares = bench.allocation(job).into_iter().flat_map(|it| &it.hosts);
    shares.map(|share| &share.node).sorted().join(" ")
}

fn lands(bench: &mut Bench, options: &str) -> String {
    let job = bench.submit(options);
    hosts(bench, job)
}

/// Fills each node with a job of so many hours.
fn occupy<const N: usize>(bench: &mut Bench, nodes: [(&str, u64); N]) -> [JobId; N] {
    nodes
        .map(|(node, hours)| bench.submit(&format!("-l nodes={node}:ppn=4,walltime={hours}:00:00")))
}

fn start_of(bench: &Bench, job: JobId) -> u64 {
    let pass = Pass::run(bench.view(), bench.now);
    pass.earliest_start(bench.job(job)).unwrap().0.since(START).0
}

#[test]
fn jobs_fill_every_island_and_span_none() {
    let mut bench = Bench::new(NODES, FABRIC);
    assert_eq!(lands(&mut bench, "-l nodes=3:ppn=4"), "b2 b3 b4");
    assert_eq!(lands(&mut bench, "-l procs=12"), "a2 a3 a4");
    let waiting = bench.submit("-l nodes=2:ppn=4,walltime=10:00");
    let reason =
        "finds 1 in east, and a job stays in one group (TOPOLOGYCFG[fabric] at maui.cfg:1)";
    assert_waits(&bench, waiting, reason);
    bench.advance(7200);
    assert_eq!(hosts(&bench, waiting), "");
}

#[test]
fn a_job_that_no_island_could_hold_is_refused() {
    let mut bench = Bench::new(NODES, FABRIC);
    assert_eq!(
        bench.refusal("-l nodes=5:ppn=4"),
        "the job needs 5 nodes with 4 cores, the cluster has 4 in east, and a job stays in one \
         group (TOPOLOGYCFG[fabric] at maui.cfg:1); ask for at most 4"
    );
    assert!(bench.refusal("-l procs=17").contains("TOPOLOGYCFG[fabric]"));
    for options in ["-l nodes=a1+b1", "-l nodes=1:east+1:west,flags=span"] {
        assert_eq!(
            bench.refusal(options),
            "the job needs nodes that are not all in east, and a job stays in one group \
             (TOPOLOGYCFG[fabric] at maui.cfg:1)"
        );
    }
}

#[test]
fn a_waiting_job_reserves_the_island_that_is_free_first_and_backfill_takes_the_other() {
    let mut bench = Bench::new(NODES, FABRIC);
    occupy(&mut bench, [("a1", 2), ("b1", 1), ("b2", 9)]);
    let wide = bench.submit("-l nodes=4:ppn=4,walltime=5:00:00");
    assert_eq!(start_of(&bench, wide), 2 * 3600);
    assert_eq!(lands(&mut bench, "-l nodes=3:ppn=4,walltime=3:00:00"), "");
    assert_eq!(lands(&mut bench, "-l nodes=2:ppn=4,walltime=30:00:00"), "b3 b4");
    assert_eq!(lands(&mut bench, "-l nodes=3:ppn=4,walltime=1:00:00"), "a2 a3 a4");
}

#[test]
fn a_job_gives_up_its_switch_on_the_second_and_never_its_island() {
    let mut bench = Bench::new(NODES, &format!("{FABRIC}{SWITCH}"));
    occupy(&mut bench, [("a1", 9), ("a3", 9), ("b1", 9), ("b2", 9), ("b3", 9)]);
    let [first, second] = [(); 2].map(|()| bench.submit("-l nodes=2:ppn=4,walltime=1:00:00"));
    let reason = "a job waits up to 00:10:07 for one group (TOPOLOGYCFG[switch] at maui.cfg:2)";
    assert_waits(&bench, first, reason);
    assert_eq!(start_of(&bench, first), 607);
    bench.advance(2000);
    assert_eq!([first, second].map(|job| hosts(&bench, job)), ["a2 a4", ""]);
    assert_eq!(bench.job(first).running().unwrap().started, START + Seconds(607));
}

#[test]
fn a_switch_that_comes_free_in_time_is_taken() {
    let mut bench = Bench::new(NODES, &format!("{FABRIC}{SWITCH}"));
    let [.., last] = occupy(&mut bench, [("a1", 9), ("a3", 9), ("b1", 9), ("b3", 9)]);
    let job = bench.submit("-l nodes=2:ppn=4");
    bench.advance(300);
    bench.finish(last);
    assert_eq!(hosts(&bench, job), "b3 b4");
}

#[test]
fn a_preferred_switch_is_looked_for_on_every_island() {
    let config = format!("{FABRIC}TOPOLOGYCFG[switch] FEATURES=s1,s2,s3,s4 WAIT=0");
    let mut bench = Bench::new(NODES, &config);
    occupy(&mut bench, [("a3", 9), ("b1", 9), ("b3", 9)]);
    assert_eq!(lands(&mut bench, "-l nodes=2:ppn=4"), "a1 a2");
    assert_eq!(lands(&mut bench, "-l nodes=2:ppn=4"), "b2 b4");
}

#[test]
fn a_job_too_large_for_any_switch_starts_at_once_on_few_of_them() {
    let mut bench = Bench::new(NODES, SWITCH);
    occupy(&mut bench, [("b1", 9), ("b3", 9)]);
    assert_eq!(lands(&mut bench, "-l nodes=4:ppn=4"), "a1 a2 a3 a4");
}

#[test]
fn a_job_that_has_waited_out_its_switch_is_not_held_up_by_a_younger_twin() {
    let config = "QUEUETIMEWEIGHT -1\nENABLENEGJOBPRIORITY TRUE\nRESERVATIONPOLICY NEVER";
    let mut bench = Bench::new(NODES, &format!("{SWITCH}{config}"));
    occupy(&mut bench, [("a1", 9), ("a3", 9), ("b1", 9), ("b3", 9)]);
    let older = bench.submit("-l nodes=2:ppn=4");
    bench.advance(300);
    let younger = bench.submit("-l nodes=2:ppn=4");
    bench.advance(307);
    assert_eq!([older, younger].map(|job| bench.state(job)), ['R', 'Q']);
}

#[test]
fn a_job_takes_the_fullest_island_unless_the_site_prefers_other_nodes() {
    let lands_under = |more| {
        let mut bench = Bench::new(NODES, &format!("{FABRIC}{more}"));
        occupy(&mut bench, [("a1", 9)]);
        lands(&mut bench, "-l nodes=2:ppn=4")
    };
    assert_eq!(lands_under(""), "a3 a4");
    assert_eq!(lands_under("SRCFG[own] PERIOD=INFINITY HOSTLIST=b1 USERLIST=alice"), "b1 b4");
    assert_eq!(lands_under("NODEALLOCATIONPOLICY FASTEST\nNODECFG[b[1-4]] SPEED=2"), "b1 b2");
}

#[test]
fn a_nodeset_narrows_the_groups_for_one_job() {
    let mut bench = Bench::new(NODES, FABRIC);
    let east = "-W x=NODESET:ONEOF:FEATURE:east";
    assert_eq!(lands(&mut bench, &format!("-l nodes=4:ppn=4 {east}")), "a1 a2 a3 a4");
    for size in ["1", "2:ppn=4"] {
        let job = bench.submit(&format!("-l nodes={size} {east}"));
        assert_waits(&bench, job, "in east, which its NODESET names (TOPOLOGYCFG[fabric] at");
    }
    assert_eq!(lands(&mut bench, "-l nodes=2:ppn=4,nodeset=ONEOF:FEATURE:east:west"), "b3 b4");
    let text = bench.refusal("-l nodes=5:ppn=4 -W x=NODESET:ANYOF:FEATURE:east:west");
    assert!(text.contains("a job stays in one group"), "{text}");
    let text = bench.refusal("-W x=NODESET:ONEOF:FEATURE:north");
    assert!(text.contains("finds no node in the groups of its NODESET"), "{text}");
}

#[test]
fn a_node_in_no_group_runs_the_jobs_that_need_no_other() {
    let nodes = "a[1-2] np=4 east\nx[1-2] np=8 big";
    let mut bench = Bench::new(nodes, FABRIC);
    assert_eq!(lands(&mut bench, "-l nodes=2:ppn=4"), "a1 a2");
    assert_eq!(lands(&mut bench, "-l procs=6"), "x2");
    assert_eq!(lands(&mut bench, "-l nodes=1:ppn=8"), "x1");
    let text = bench.refusal("-l nodes=2:ppn=8");
    assert!(text.contains("has 1 in x1 (no group)"), "{text}");

    let mut misspelt = Bench::new(nodes, "TOPOLOGYCFG[fabric] FEATURES=eats");
    assert_eq!(lands(&mut misspelt, "-l nodes=2:ppn=8"), "x1 x2");
}

#[test]
fn victims_are_taken_from_one_island() {
    let mut bench = Bench::new(NODES, &format!("{FABRIC}{ROLES}"));
    let [_, _, b1, _, b2] = ["a1", "a2", "b1", "a3", "b2"]
        .map(|node| bench.qsub("bob", &format!("-l nodes={node}:ppn=4")).unwrap());
    let urgent = bench.submit("-l nodes=4:ppn=4");
    assert_eq!(doomed(&bench), [b1, b2]);
    bench.bury();
    assert_eq!(hosts(&bench, urgent), "b1 b2 b3 b4");
}

#[test]
fn a_reservation_that_chooses_its_nodes_takes_one_island_if_it_can() {
    let standing = |name| format!("SRCFG[{name}] PERIOD=INFINITY TASKCOUNT=3\n");
    let bench = Bench::new(NODES, &format!("{FABRIC}{}{}", standing("x"), standing("y")));
    assert_eq!(layout(&bench), "x.0.0 b2:1 b3:1 b4:1, y.0.0 a2:1 a3:1 a4:1");

    let mut bench = Bench::new(NODES, FABRIC);
    occupy(&mut bench, [("b1", 9), ("b2", 9)]);
    setres(&mut bench, "-n one TASKS==3");
    setres(&mut bench, "-n two TASKS==3");
    assert_eq!(layout(&bench), "one.0 a2:1 a3:1 a4:1, two.0 a1:1 b3:1 b4:1");
}

#[test]
fn showbf_offers_what_one_island_has() {
    let mut bench = Bench::new(NODES, FABRIC);
    occupy(&mut bench, [("b1", 9), ("b2", 9)]);
    setres(&mut bench, "-s +1:00:00 a[1-3]");
    let asked = Asked { view: bench.view(), caller: &caller("alice"), now: bench.now };
    let found = FindWindows::default().answer(&asked).unwrap();
    let windows = found.windows.iter().map(|it| (it.cores, it.duration)).collect_vec();
    assert_eq!(windows, [(16, Some(Seconds(3600))), (8, None)]);
    let groups = found.groups.iter().map(|it| (it.name.as_str(), it.windows.len()));
    assert_eq!(groups.collect_vec(), [("east", 2), ("west", 1)]);
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn every_admitted_job_runs_and_none_leaves_its_island(
        jobs in vec("-l (nodes=[1-5]:ppn=[1-4](\\+1:s[1-4])?|procs=1?[1-9]),walltime=[3-9]000", 1..12),
    ) {
        let mut bench = Bench::new(&format!("{NODES}\nx1 np=4\ny1 np=4"), &format!("{SWITCH}{FABRIC}"));
        let mut left = jobs.iter().filter_map(|it| bench.qsub("alice", it).ok()).collect_vec();
        while !left.is_empty() {
            let running = left.iter().position(|job| bench.state(*job) == 'R');
            let at = running.unwrap_or_else(|| panic!("nothing runs: {}", bench.why(left[0])));
            let hosts = hosts(&bench, left[at]);
            prop_assert!(hosts.split(' ').map(|host| &host[..1]).all_equal(), "{hosts}");
            bench.advance(200);
            bench.finish(left.remove(at));
        }
    }
}
