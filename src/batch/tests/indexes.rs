//! What keeps the work of an event apart from the number of jobs.

use std::sync::Arc;

use itertools::Itertools;

use crate::batch::testing::Bench;
use crate::model::{HostName, Job, JobId, JobKind, Jobs, Phase, Seconds};

fn ids<'a>(jobs: impl Iterator<Item = &'a Arc<Job>>) -> Vec<JobId> {
    jobs.map(|job| job.id).collect()
}

fn assert_indexes_agree(jobs: &Jobs) {
    let running = || jobs.values().filter(|job| job.running().is_some());
    assert!(jobs.running().values().eq(running()));
    let unended = jobs.values().filter(|job| Phase::of(job) != Phase::Complete);
    assert!(jobs.unended().values().eq(unended));
    for node in ["n1", "n10", "n2"].map(HostName::from) {
        let is_here = |job: &&Arc<Job>| job.running().unwrap().allocation.share_on(&node).is_some();
        assert_eq!(ids(jobs.on_node(&node)), ids(running().filter(is_here)), "{node}");
    }
    let kinds = jobs.values().map(|job| JobKind::of(job)).sorted().dedup_with_count();
    assert!(jobs.kinds().map(|(kind, count)| (count as usize, kind.clone())).eq(kinds));
    assert_eq!(jobs.has_queued(), jobs.values().any(|job| job.is_queued()));
    assert_eq!(*jobs, jobs.iter().map(|(id, job)| (*id, job.clone())).collect());
}

#[test]
fn the_indexes_follow_every_step_of_a_job() {
    let mut bench = Bench::new("n1 np=2\nn10 np=2\nn2 np=2", "");
    bench.qmgr("set server keep_completed = 20").unwrap();
    let options = ["", "-h", "-l nodes=2:ppn=2", "-l nodes=3", "-l pvmem=1gb", "-t 1-3"];
    let (mut random, mut phases) = (fastrand::Rng::with_seed(7), Vec::new());
    for _ in 0..200 {
        let jobs = bench.view().cluster.jobs.clone();
        match random.u8(..6) {
            0 | 1 => {
                let user = random.choice(["alice", "bob"]).unwrap();
                bench.qsub(user, random.choice(options).unwrap()).unwrap();
            }
            2 | 3 => random.choice(jobs.running().keys()).iter().for_each(|id| bench.finish(**id)),
            4 => random.choice(jobs.keys()).iter().for_each(|id| drop(bench.qdel("root", **id))),
            _ => bench.advance(10),
        }
        assert_indexes_agree(&bench.view().cluster.jobs);
        phases.extend(jobs.kinds().map(|(kind, _)| kind.phase));
    }
    phases.sort();
    phases.dedup();
    assert_eq!(phases, [Phase::Queued, Phase::Held, Phase::Running, Phase::Complete]);
}

#[test]
fn jobs_that_ask_the_same_share_it() {
    let mut bench = Bench::new("n1", "");
    let [first, second] = [(); 2].map(|()| bench.submit("-l nodes=1,walltime=60"));
    let (first, second) = (bench.job(first), bench.job(second));
    assert!(Arc::ptr_eq(&first.request, &second.request));
    assert!(Arc::ptr_eq(&first.description.resources, &second.description.resources));
}

#[test]
fn a_report_that_opens_nothing_causes_neither_a_pass_nor_a_write() {
    let mut bench = Bench::new("n1 np=2", "");
    bench.report("n1", &["loadave=0.1", "availmem=9gb"]);
    let _ = ["-l procs=2", "", "-l pvmem=1gb"].map(|options| bench.submit(options));
    bench.now = bench.now + Seconds(1);
    bench.report("n1", &["loadave=1.9", "availmem=8gb"]);
    let effects = bench.batch.take_effects(bench.now);
    assert!(!effects.wants_pass && effects.changes.is_empty(), "{effects:?}");
}
