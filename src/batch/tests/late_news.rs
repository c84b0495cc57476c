//! Messages of an earlier run, and steps of the clock.

use crate::batch::testing::{Bench, caller};
use crate::batch::{Attempt, Delivery, Errand, Obituary};
use crate::model::{ExitStatus, JobId, MomPorts, Seconds, Timestamp};
use crate::wire::{NodeStatus, Stamp};

fn stamp(start: u32) -> Option<Stamp> {
    Some(Stamp { start, step: 0 })
}

/// With a job that runs on n1.
fn bench(nodes: &str, maui_cfg: &str) -> (Bench, JobId) {
    let mut bench = Bench::new(nodes, maui_cfg);
    bench.report("n1", &["lanai=1"]);
    let job = bench.submit("-l nodes=n1,walltime=600");
    (bench, job)
}

/// The stamps of the kills that follow when n1 lists this start of `job`.
fn kills_after_listing(bench: &mut Bench, job: JobId, start: u32) -> Vec<Option<Stamp>> {
    let items =
        vec!["lanai=1".into(), format!(r#"jobs={{"{job}.head":{{"lanai_start":{start}}}}}"#)];
    let status = NodeStatus { ports: MomPorts::default(), items };
    bench.batch.report(&"n1".into(), &status, bench.now).unwrap();
    let orders = bench.batch.take_effects(bench.now).orders.into_iter();
    orders.filter(|it| matches!(it.errand, Errand::Stop { .. })).map(|it| it.stamp).collect()
}

#[test]
fn a_repeated_obituary_of_a_failed_start_leaves_the_next_one_alone() {
    let (mut bench, job) = bench("n1", "");
    for state in ['Q', 'R'] {
        let failed = Obituary::read(ExitStatus::RETRY.0, &[]);
        bench.batch.run_ended(job, stamp(1), &"n1".into(), failed, bench.now);
        assert_eq!(bench.state(job), state);
        bench.advance(5);
    }
    assert_eq!(bench.job(job).start_count, 2);
}

#[test]
fn only_a_run_that_is_over_is_killed_for_being_listed() {
    let (mut bench, job) = bench("n1", "");
    bench.batch.rerun_for(&caller("root"), &job.to_string(), None, bench.now).unwrap();
    bench.bury();
    let kills = [1, 2, 3].map(|start| kills_after_listing(&mut bench, job, start));
    assert_eq!(kills, [vec![stamp(1)], vec![], vec![]]);
}

#[test]
fn a_run_from_after_the_backup_ends_as_usual() {
    let (mut bench, job) = bench("n1", "");
    assert_eq!(kills_after_listing(&mut bench, job, 2), []);
    bench.batch.run_ended(job, stamp(2), &"n1".into(), Obituary::read(0, &[]), bench.now);
    assert_eq!(bench.state(job), 'C');
}

#[test]
fn a_purged_job_is_killed_until_its_mom_no_longer_lists_it() {
    let (mut bench, job) = bench("n1", "");
    bench.batch.delete(&caller("root"), &job.to_string(), Some("delpurge=1"), bench.now).unwrap();
    bench.settle();
    assert_eq!(kills_after_listing(&mut bench, job, 1), [stamp(1)]);
    assert!(!bench.view().cluster.nodes[0].is_usable());
}

#[test]
fn a_node_that_was_back_for_a_moment_has_all_its_time_again() {
    let (mut bench, job) = bench("n1 np=2", "JOBACTIONONNODEFAILUREDURATION 600");
    bench.silent.push("n1".into());
    (0..70).for_each(|_| bench.advance(10));
    bench.report("n1", &["lanai=1"]);
    bench.delivers = false;
    let other = bench.submit("");
    let attempt = Attempt::of(bench.job(other));
    bench.batch.delivered(attempt, Delivery::Unreachable("no route".into()), bench.now);
    (0..20).for_each(|_| bench.advance(10));
    assert_eq!(bench.state(job), 'R');
}

#[test]
fn a_step_of_the_clock_neither_ends_a_job_nor_stalls_the_timers() {
    for step in [86_400, -86_400] {
        let (mut bench, job) = bench("n1", "");
        bench.advance(100);
        bench.now = Timestamp(bench.now.0 + step);
        bench.batch.clock_stepped(step);
        assert!(bench.batch.next_timer().unwrap() <= bench.now + Seconds(30));
        bench.advance(100);
        let run = bench.job(job).running().unwrap();
        assert_eq!((run.time_used(bench.now), run.cancelled), (Seconds(200), None));
    }
}
