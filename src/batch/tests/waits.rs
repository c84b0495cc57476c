//! The line that says why a job waits.

use crate::batch::testing::Bench;
use crate::batch::{Attempt, Delivery};

fn bench() -> Bench {
    Bench::new("n1 np=4 gpus=2\nn2 np=4 gpus=2", "")
}

#[track_caller]
fn why(bench: &mut Bench, options: &str) -> String {
    let job = bench.submit(options);
    bench.why(job)
}

#[test]
fn a_running_job_has_no_reason() {
    let mut bench = bench();
    let job = bench.submit("");
    assert_eq!(bench.wait(job), None);
}

#[test]
fn a_hold_or_a_switch_is_named() {
    let mut bench = bench();
    assert_eq!(why(&mut bench, "-h"), "it has a user hold, which qrls releases");
    bench.qmgr("set server scheduling = false").unwrap();
    assert!(why(&mut bench, "").starts_with("scheduling is paused"));
    bench.qmgr("set queue batch started = false").unwrap();
    assert_eq!(why(&mut bench, ""), "queue batch is stopped (started = False)");
}

#[test]
fn a_job_that_the_next_pass_starts_says_so() {
    let mut bench = bench();
    let job = bench.submit("-h");
    bench.batch.release(&crate::batch::testing::caller("alice"), "0", &[], bench.now).unwrap();
    assert_eq!(bench.why(job), "nothing is in its way, and it is about to start");
}

#[test]
fn a_failed_start_gives_its_cause_and_the_next_try() {
    let mut bench = bench();
    bench.delivers = false;
    let job = bench.submit("");
    let refused = Delivery::Refused("no such user".into());
    bench.batch.delivered(Attempt::of(bench.job(job)), refused, bench.now);
    assert_eq!(
        bench.why(job),
        "it is tried again at Mon Jan  5 12:00:02: n2 refused it: no such user"
    );
}

#[test]
fn unusable_nodes_are_listed() {
    let mut bench = bench();
    bench.qmgr("set node n1 state = offline").unwrap();
    assert_eq!(
        why(&mut bench, "-l nodes=2:gpus=1"),
        "it needs nodes that are down, offline or running unknown jobs: n1"
    );
}

#[test]
fn busy_devices_are_counted_and_only_their_holders_named() {
    let mut bench = bench();
    bench.submit("-l nodes=n1");
    bench.submit("-l nodes=n1:gpus=1,walltime=200");
    bench.submit("-l nodes=n2:gpus=2,walltime=100");
    assert_eq!(
        why(&mut bench, "-l gpus=2"),
        "it needs 2 gpu on a node, the most free on a suitable one is 1; in use by jobs 2, 1"
    );
    assert_eq!(
        why(&mut bench, "-l nodes=2:gpus=1"),
        "it needs 2 nodes with 1 core and 1 gpu free, finds 1; in use by job 2"
    );
    assert_eq!(
        why(&mut bench, "-l procs=6"),
        "it needs 6 x 1 core, finds room for 5; in use by jobs 2, 1, 0"
    );
}

#[test]
fn the_job_that_holds_the_cores_beside_idle_gpus_is_named() {
    let mut bench = Bench::new("n1 np=4 gpus=2\ncpu np=4", "");
    bench.submit("-l nodes=n1:ppn=4:gpus=0");
    assert_eq!(
        why(&mut bench, "-l gres=gpu:1/job"),
        "it needs 1 gpu in all, finds 0 free where its tasks have room; in use by job 0"
    );
}

#[test]
fn a_job_that_must_be_alone_is_not_told_that_cores_are_short() {
    let mut bench = bench();
    bench.submit("-l nodes=n1+n2");
    assert_eq!(
        why(&mut bench, "-l nodes=1#excl"),
        "node n1 has job 0 of alice, and access is SINGLEJOB"
    );
}

#[test]
fn a_reservation_is_named_with_its_line_and_its_times() {
    let office = "\nSRCFG[day] HOSTLIST=n1 STARTTIME=13:00:00 ENDTIME=17:00:00 MAXTIME=00:30:00";
    assert_eq!(
        why(&mut Bench::new("n1 np=4", office), "-l walltime=2:00:00"),
        "it needs 1 core on a node, the most free on a suitable one is 0; reservation day.0.0 \
         (maui.cfg:2) keeps the rest for others from Mon Jan  5 13:00:00 to Mon Jan  5 17:00:00"
    );
}

#[test]
fn the_job_ahead_is_named_with_its_start() {
    let mut bench = bench();
    bench.submit("-l walltime=10:00");
    bench.submit("-l procs=8");
    assert_eq!(
        why(&mut bench, "-l walltime=20:00"),
        "it would delay job 1, which has higher priority and starts at Mon Jan  5 12:10:00"
    );
}

#[test]
fn one_job_does_not_span_two_kinds_of_mom() {
    let mut bench = bench();
    bench.report("n1", &[]);
    bench.settle();
    assert!(why(&mut bench, "-l procs=5").contains("different kinds cannot share a job"));
}

#[test]
fn a_reservation_without_an_end_is_named_before_the_jobs_that_will_end() {
    let kept = "SRCFG[kept] PERIOD=INFINITY HOSTLIST=n1 TASKCOUNT=1 RESOURCES=PROCS:1 USERLIST=bob";
    let mut bench = Bench::new("n1 np=4", kept);
    bench.submit("-l procs=2");
    assert!(why(&mut bench, "-l procs=4").contains("reservation kept.0.0 (maui.cfg:1)"));
    assert!(why(&mut bench, "-l procs=3").ends_with("in use by job 0"));
}
