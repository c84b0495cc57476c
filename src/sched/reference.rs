//! The reference pass: the same rules without any shortcut, compared on random clusters.
//!
//! It keeps no card and no laid reservation, makes each job a form of its own, tries every job on
//! every open host, and looks for a start at every moment at which anything changes anywhere.

use std::collections::BTreeSet;
use std::ops::Range;

use fastrand::Rng;
use itertools::Itertools;

use super::board::{Board, Candidate};
use super::matcher::Placement;
use super::{Pass, View};
use crate::batch::testing::Bench;
use crate::model::Timestamp;

impl Board<'_> {
    pub(super) fn earliest_of_all_moments(
        &self,
        it: &Candidate,
        from: Timestamp,
    ) -> Option<(Timestamp, Placement)> {
        let hosts = self.suitable(it, &self.usable);
        let moments: BTreeSet<_> = self.all_moments(it).chain([from]).collect();
        moments.range(from..).find_map(|start| Some((*start, self.place(it, &hosts, *start)?)))
    }
}

/// All that a pass decides, a line each.
fn decisions(view: &View, now: Timestamp) -> Vec<String> {
    let pass = Pass::run(view, now);
    let order = format!("order {}", pass.eligible.iter().map(|job| job.id).join(" "));
    let planned = pass.planned.iter();
    let planned =
        planned.map(|it| format!("plan {} {:?} {:?}", it.job.id, it.interval, it.placement));
    let mut lines = planned.chain([order]).collect_vec();
    let plan = pass.into_plan();
    let starts = plan.starts.iter();
    lines.extend(
        starts.map(|it| format!("start {} {:?} {:?}", it.job.id, it.manner, it.allocation)),
    );
    lines.push(format!("{:?} {:?} {:?}", plan.preemptions, plan.resumptions, plan.memory.marks));
    lines
}

/// Fails unless the pass that `view` is about to get decides as the reference does.
fn assert_agreement(view: &View, now: Timestamp) {
    if !view.is_scheduling() {
        return;
    }
    assert_eq!(Pass::eligible_jobs(view, now), Pass::survey(view, now).eligible);
    let plain = View { is_plain: true, ..view.clone() };
    let pairs = decisions(view, now).into_iter().zip_longest(decisions(&plain, now));
    for (quick, plain) in pairs.map(|pair| pair.left_and_right()) {
        assert_eq!(quick, plain, "a shortcut has changed a decision");
    }
}

/// Of each row, a site has at most one.
const RULES: &[&[&str]] = &[
    &["BACKFILLPOLICY BESTFIT", "BACKFILLPOLICY GREEDY", "BACKFILLPOLICY SHORTESTFIRST"],
    &[
        "RESERVATIONDEPTH 3",
        "RESERVATIONDEPTH 100",
        "RESERVATIONDEPTH 2\nRESERVATIONPOLICY HIGHEST",
    ],
    &["XFACTORWEIGHT 50\nPROCWEIGHT 3\nBYPASSWEIGHT 2", "FSPOLICY DEDICATEDPS\nFSUSERWEIGHT 9"],
    &["USERCFG[DEFAULT] FSTARGET=20 MAXJOB=2,4 MAXIJOB=5", "USERCFG[DEFAULT] MAXNODE=3 MAXPS=9000"],
    &["GROUPCFG[DEFAULT] MAXGRES[gpu]=3", "CLASSCFG[batch] MAXPROC=24"],
    &["GRESCFG[gpu] KEEPCORES=1", "GRESCFG[gpu] KEEPCORES=2 KEEPMEM=8gb LENDTIME=300"],
    &["GRESCFG[gpu] AFFINITY=STRICT"],
    &[
        "NODEALLOCATIONPOLICY MINRESOURCE",
        "NODEALLOCATIONPOLICY FIRSTAVAILABLE",
        "NODEALLOCATIONPOLICY PRIORITY\nNODECFG[DEFAULT] PRIORITYF='APROCS - JOBCOUNT'",
    ],
    &[
        "NODECFG[DEFAULT] MAXJOB=3",
        "NODECFG[DEFAULT] MAXPROCPERUSER=4",
        "NODEACCESSPOLICY SINGLEUSER",
        "NODECFG[n1] PARTITION=p",
        "NODESETPOLICY ONEOF\nNODESETATTRIBUTE FEATURE\nNODESETPRIORITYTYPE BESTFIT",
    ],
    &["TOPOLOGYCFG[a] FEATURES=r0,r1 WAIT=INFINITY", "TOPOLOGYCFG[a] FEATURES=r0,r1 WAIT=00:05:00"],
    &[
        "SRCFG[own] PERIOD=INFINITY HOSTLIST=n0 USERLIST=bob",
        "SRCFG[own] PERIOD=INFINITY TASKCOUNT=2 RESOURCES=PROCS:2,GRES=gpu:1 USERLIST=bob,carol",
    ],
    &[
        "SRCFG[noon] STARTTIME=12:05:00 ENDTIME=12:20:00 HOSTLIST=n[01] MAXTIME=00:04:00",
        "SRCFG[noon] STARTTIME=12:00:00 ENDTIME=12:30:00 TASKCOUNT=1 USERLIST=dan MAXTIME=00:05:00*",
    ],
    &[
        "USERCFG[dan] QDEF=high\nQOSCFG[high] PRIORITY=99 QFLAGS=PREEMPTOR\nQOSWEIGHT 1\n\
         QOSCFG[DEFAULT] QFLAGS=PREEMPTEE",
        "USERCFG[dan] QDEF=high\nQOSCFG[high] PRIORITY=99 QFLAGS=PREEMPTOR\nQOSWEIGHT 1\n\
         QOSCFG[DEFAULT] QFLAGS=PREEMPTEE\nPREEMPTPOLICY SUSPEND",
        "BACKFILLPOLICY PREEMPT\nPREEMPTPOLICY SUSPEND",
        "BFPREDICTRUNTIME TRUE",
    ],
];

fn one_of<'t>(random: &mut Rng, choices: &[&'t str]) -> &'t str {
    choices[random.usize(..choices.len())]
}

fn request(random: &mut Rng) -> String {
    let (hosts, cores) = (one_of(random, &["1", "1", "1", "2", "3"]), random.u64(1..=8));
    let tasks = match random.u8(..10) {
        0 | 1 => format!("procs={}", random.u64(1..=12)),
        2 => format!("nodes=1:ppn={cores}+1:r1"),
        3 | 4 => format!("nodes={hosts}:ppn={cores}:gpus={}", random.u64(1..=2)),
        5 => format!("nodes={hosts}:ppn={cores}{}", one_of(random, &[":r0", "#excl"])),
        _ => format!("nodes={hosts}:ppn={cores}"),
    };
    let more =
        [",pmem=9gb", ",gres=lic:2", ",gres=gpu:1/task", ",gres=gpu:3/job", ",gres=gpu:a100:1"];
    let more = more.get(random.usize(..2 * more.len())).unwrap_or(&"");
    let confined = [",advres=own", ",advres=noon", ",advres=noon.1.0", " -W x=FLAGS:ADVRES"];
    let confined = confined.get(random.usize(..5 * confined.len())).unwrap_or(&"");
    format!("{tasks}{more}{confined}")
}

/// A line of the nodes file, and those of gres.conf.
fn node(random: &mut Rng, number: u64) -> (String, String) {
    let (cores, gpus) = (4 * random.u8(1..=3).min(2), 2 * random.u8(..3));
    let is_described = gpus > 0 && random.bool();
    let half = |half: u8| {
        let (kind, each, near) = (one_of(random, &["a100", "a100", "v100"]), gpus / 2, cores / 2);
        let files = format!("/dev/nvidia[{}-{}]", half * each, (half + 1) * each - 1);
        let near = format!("{}-{}", half * near, (half + 1) * near - 1);
        format!("NodeName=n{number} Name=gpu Type={kind} File={files} Cores={near}\n")
    };
    let devices = (0..2).filter(|_| is_described).map(half).collect();
    (format!("n{number} np={cores} gpus={gpus} r{}\n", number % 2), devices)
}

fn compare(seed: u64) {
    let random = &mut Rng::with_seed(seed);
    let (nodes, devices): (String, String) = (0..2 + seed % 7).map(|n| node(random, n)).unzip();
    let rules = RULES.iter().filter_map(|row| row.get(random.usize(..2 * row.len())).copied());
    let policy = rules.chain(["NODECFG[GLOBAL] GRES=lic:3"]).join("\n");
    let _story = Story(format!("seed {seed}:\n{nodes}{devices}{policy}"));
    let mut bench = Bench::with_gres(&nodes, &policy, &devices);
    if random.bool() {
        nodes
            .lines()
            .filter_map(|it| it.split(' ').next())
            .for_each(|it| bench.report(it, &["lanai=1"]));
    }
    // Most jobs are of a few forms, so that what one leaves behind meets the next.
    let usual = [(); 3].map(|()| request(random));
    bench.before_each_pass = assert_agreement;
    for _ in 0..6 {
        // Jobs gather between passes, as they do while a pass is under way.
        bench.qmgr("set server scheduling = false").unwrap();
        for _ in 0..random.u8(..10) {
            let user = one_of(random, &["alice", "bob", "carol", "dan"]);
            let asked = usual.get(random.usize(..5)).cloned().unwrap_or_else(|| request(random));
            let walltime = 60 * random.u64(1..=15);
            drop(bench.qsub(user, &format!("-l walltime={walltime},{asked}")));
        }
        let running = bench.view().cluster.running().filter(|(_, run)| run.suspended.is_none());
        let running = running.map(|(job, _)| job.id).collect_vec();
        running.into_iter().filter(|_| random.u8(..3) == 0).for_each(|job| bench.finish(job));
        bench.qmgr("set server scheduling = true").unwrap();
        bench.bury();
        bench.now = bench.now + crate::model::Seconds(random.u64(..200));
        bench.report_all();
    }
}

/// Is told if the test fails.
struct Story(String);

impl Drop for Story {
    fn drop(&mut self) {
        if std::thread::panicking() {
            std::io::Write::write_all(&mut std::io::stderr(), self.0.as_bytes()).unwrap();
        }
    }
}

const QUICK: Range<u64> = 0..150;

/// What few clusters have: a shape that a limit has barred fits
/// after another start (four), one that got no reservation closes the queue, a job is fickle (two).
const RARE: [u64; 7] = [2589, 6640, 6684, 7844, 20335, 34445, 46223];

#[test]
fn no_shortcut_changes_a_decision() {
    QUICK.chain(RARE).for_each(compare);
}

#[test]
#[ignore = "takes minutes"]
fn no_shortcut_changes_a_decision_on_many_more_clusters() {
    (QUICK.end..1500).for_each(compare);
}
