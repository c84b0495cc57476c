//! A server that starts on a backup, after the cluster has gone on.

use crate::batch::restore::{Restored, Sequel};
use crate::batch::testing::{Bench, declared};
use crate::batch::{Change, Event, accounting};
use crate::model::{Hold, JobId, Key};

#[test]
fn what_the_accounting_log_shows_as_started_or_deleted_since_is_held() {
    let mut bench = Bench::new("n1 np=1", "");
    let [running, started, deleted] = [(); 3].map(|()| bench.submit(""));
    let array = bench.submit("-t 1-2000");
    let waiting = bench.submit("-h");
    let mut sequel = Sequel::to(bench.view().cluster.clone());
    bench.qdel("alice", deleted).unwrap();
    [running, started].into_iter().for_each(|job| bench.finish(job));
    for event in &bench.events {
        let Event::Job(step, job) = event else { continue };
        sequel.read(&accounting::record(step, job, bench.view(), bench.now).unwrap_or_default());
    }
    for line in ["S;3[2000].head;", "S;4.head;", "R;4.head;", "S;4.other;", "S", "S;x;"] {
        sequel.read(&format!("01/05/2026 12:00:00;{line}"));
    }

    let Restored { changes, held } = sequel.restore(JobId(70), bench.now);
    let [first, dormant] = [1, 2000].map(|index| array.member(index));
    assert_eq!(held, [started, deleted, first, dormant].into());
    assert!(!held.contains(&waiting));
    let stored = changes.iter().map(|change| match change {
        Change::Settings(settings) => format!("scheduling {}", settings.flag(Key::Scheduling)),
        Change::NextJob(job) => format!("next {job}"),
        Change::Job(job) if job.holds.contains(&Hold::Operator) => job.id.to_string(),
        Change::Array(array) => {
            let held = array.dormant.iter().filter(|it| it.pattern.holds.contains(&Hold::Operator));
            format!("{:?}", Vec::from_iter(held.flat_map(|it| it.indexes.iter())))
        }
        other => format!("{other:?}"),
    });
    assert_eq!(Vec::from_iter(stored), ["scheduling false", "next 70", "1", "2", "3[1]", "[2000]"]);
}

#[test]
fn a_waiting_job_that_a_mom_runs_is_held_and_keeps_its_node() {
    let mut bench = Bench::new("n1 np=2", "");
    bench.qmgr("set server scheduling = false").unwrap();
    let [overtaken, other] = [(); 2].map(|()| bench.submit(""));
    let mut bench = bench.restart(declared("n1 np=2", ""));
    bench.report("n1", &["jobs=0.head"]);
    bench.qmgr("set server scheduling = true").unwrap();
    assert_eq!([overtaken, other].map(|job| bench.state(job)), ['H', 'Q']);
    bench.batch.stray_ended("0.head");
    bench.settle();
    assert_eq!([overtaken, other].map(|job| bench.state(job)), ['H', 'R']);
}
