//! Reservations for waiting jobs, and backfill around them.

use crate::batch::testing::{Bench, START};
use crate::model::{ExitStatus, JobId, Seconds};
use crate::sched::Pass;

/// Eight cores are free for an hour, and then a job needs the whole node.
fn gap(maui_cfg: &str) -> Bench {
    let mut bench = Bench::new("n1 np=16", maui_cfg);
    bench.submit("-l procs=8,walltime=1:00:00");
    bench.qmgr("set server scheduling = false").unwrap();
    bench.submit("-l procs=16,walltime=1:00:00");
    // It cannot end in time, so the jobs behind it are left to backfill.
    bench.submit("-l procs=1,walltime=2:00:00");
    bench
}

/// Which of the jobs, given as cores and minutes, start in the gap.
fn backfilled(maui_cfg: &str, jobs: &[(u64, u64)]) -> Vec<(u64, u64)> {
    let mut bench = gap(maui_cfg);
    let mut submit = |(cores, minutes): &(u64, u64)| {
        bench.submit(&format!("-l procs={cores},walltime={minutes}:00"))
    };
    let ids: Vec<JobId> = jobs.iter().map(&mut submit).collect();
    bench.qmgr("set server scheduling = true").unwrap();
    ids.iter()
        .zip(jobs)
        .filter(|(id, _)| bench.allocation(**id).is_some())
        .map(|(_, job)| *job)
        .collect()
}

const JOBS: [(u64, u64); 4] = [(2, 50), (5, 10), (4, 30), (4, 20)];

#[test]
fn each_method_fills_the_gap_in_its_own_way() {
    assert_eq!(backfilled("", &JOBS), [(2, 50), (5, 10)]);
    assert_eq!(backfilled("BACKFILLPOLICY BESTFIT", &JOBS[1..]), [(5, 10)]);
    assert_eq!(backfilled("BACKFILLPOLICY GREEDY", &JOBS), [(4, 30), (4, 20)]);
    assert_eq!(backfilled("BACKFILLPOLICY NONE", &JOBS), []);
}

#[test]
fn the_metric_says_what_is_best() {
    let by_time = "BACKFILLPOLICY BESTFIT\nBACKFILLMETRIC SECONDS";
    assert_eq!(backfilled(by_time, &JOBS), [(2, 50), (4, 30)]);
}

#[test]
fn depth_bounds_the_jobs_that_are_tried() {
    assert_eq!(backfilled("BACKFILLDEPTH 2", &[(1, 90), (2, 10)]), []);
    assert_eq!(backfilled("BACKFILLDEPTH 3", &[(1, 90), (2, 10)]), [(2, 10)]);
}

#[test]
fn without_backfill_the_reason_names_the_line() {
    let mut bench = gap("BACKFILLPOLICY NONE");
    let small = bench.submit("-l procs=1,walltime=10:00");
    bench.qmgr("set server scheduling = true").unwrap();
    assert_eq!(
        bench.why(small),
        "it would fit, but may not pass job 1: BACKFILLPOLICY is NONE (maui.cfg:1)"
    );
}

#[test]
fn without_backfill_a_job_that_waits_for_a_dead_node_holds_nobody_up() {
    let mut bench = Bench::new("n1 np=4\nn2 np=4", "BACKFILLPOLICY NONE");
    bench.qmgr("set node n1 state = offline").unwrap();
    bench.submit("-l nodes=n1");
    let next = bench.submit("");
    assert_eq!(bench.holding(next), "n2:1");
}

#[test]
fn chunking_saves_freed_cores_for_a_large_job() {
    let mut bench =
        Bench::new("n1 np=8", "BFCHUNKSIZE 4\nBFCHUNKDURATION 00:05:00\nRESERVATIONPOLICY NEVER");
    let first = bench.submit("-l procs=2");
    bench.submit("-l procs=6");
    bench.submit("-l procs=4");
    let small = bench.submit("-l procs=1");
    bench.end(first, ExitStatus(0));
    bench.advance(299);
    assert_eq!(bench.holding(small), "waits");
    bench.advance(1);
    assert_eq!(bench.holding(small), "n1:1");
}

#[test]
fn hwduration_favours_those_whose_jobs_end_early() {
    for (order, expected) in [("DURATION", "QR"), ("HWDURATION", "RQ")] {
        let config = format!("BACKFILLPOLICY PREEMPT\nBFPRIORITYPOLICY {order}");
        let mut bench = Bench::new("n1 np=2", &config);
        let past = [("alice", 1000), ("bob", 100)]
            .map(|(user, walltime)| bench.qsub(user, &format!("-l walltime={walltime}")).unwrap());
        bench.advance(90);
        past.into_iter().for_each(|job| bench.end(job, ExitStatus(0)));
        let [_, leaving] = [(); 2].map(|()| bench.qsub("carol", "").unwrap());
        bench.qsub("carol", "-l procs=2").unwrap();
        let jobs = [("alice", 900), ("bob", 300)]
            .map(|(user, walltime)| bench.qsub(user, &format!("-l walltime={walltime}")).unwrap());
        bench.end(leaving, ExitStatus(0));
        assert_eq!(String::from_iter(jobs.map(|job| bench.state(job))), expected, "{order}");
    }
}

fn reserved(bench: &Bench) -> Vec<u64> {
    Pass::run(bench.view(), bench.now).planned.iter().map(|planned| planned.job.id.0).collect()
}

fn full_node(maui_cfg: &str, waiting: &[&str]) -> Bench {
    let mut bench = Bench::new("n1 np=4", maui_cfg);
    for options in ["-l procs=4,walltime=1:00:00"].iter().chain(waiting) {
        bench.submit(options);
    }
    bench
}

#[test]
fn depth_and_buckets_say_who_gets_a_reservation() {
    let jobs = ["-l walltime=60", "-l walltime=60", "-l walltime=60,qos=high"];
    assert_eq!(reserved(&full_node("", &jobs[..2])), [1]);
    assert_eq!(reserved(&full_node("RESERVATIONDEPTH 2", &jobs[..2])), [1, 2]);
    let buckets = "QOSCFG[high] PRIORITY=0\nUSERCFG[alice] QLIST=high\nRESERVATIONQOSLIST[0] DEFAULT\n\
                   RESERVATIONDEPTH[1] 1\nRESERVATIONQOSLIST[1] high";
    assert_eq!(reserved(&full_node(buckets, &jobs)), [1, 3]);
}

#[test]
fn under_highest_an_overtaken_job_keeps_its_reservation() {
    let weights = "ACCOUNTWEIGHT 1\nACCOUNTCFG[urgent] PRIORITY=1000\n";
    let jobs = ["-l procs=4,walltime=60", "-l procs=4,walltime=60 -A urgent"];
    assert_eq!(reserved(&full_node(weights, &jobs)), [2]);
    let mut bench = full_node(&format!("{weights}RESERVATIONPOLICY HIGHEST"), &jobs);
    assert_eq!(reserved(&bench), [1, 2]);
    bench.end(JobId(0), ExitStatus(0));
    assert_eq!(bench.holding(JobId(1)), "n1:4");
}

#[test]
fn a_reservation_may_have_to_be_earned() {
    let mut bench = full_node(
        "RESERVATIONTHRESHOLDTYPE QUEUETIME\nRESERVATIONTHRESHOLDVALUE 600",
        &["-l walltime=60"],
    );
    bench.advance(600);
    assert_eq!(reserved(&bench), [0; 0]);
    bench.advance(1);
    assert_eq!(reserved(&bench), [1]);
}

#[test]
fn a_backfilled_job_counts_as_a_bypass_of_those_ahead() {
    let mut bench = gap("");
    bench.qmgr("set server scheduling = true").unwrap();
    let small = bench.submit("-l walltime=10:00");
    assert!(bench.job(small).running().unwrap().manner.backfilled);
    assert_eq!(bench.view().memory.marks.of(JobId(1)).bypassed, 1);
}

#[test]
fn backfill_does_not_use_up_a_limit_that_the_reserved_job_needs() {
    let mut bench = Bench::new("n1 np=8", "USERCFG[alice] MAXJOB=1");
    bench.qsub("bob", "-l procs=4,walltime=1:00:00").unwrap();
    let wide = bench.submit("-l procs=6,walltime=1:00:00");
    let long = bench.submit("-l procs=1,walltime=5:00:00");
    assert!(
        bench.why(long).starts_with(&format!("it would delay job {wide}")),
        "{}",
        bench.why(long)
    );
}

#[test]
fn queue_time_stands_still_behind_a_hard_limit() {
    for (policy, since) in [("QUEUEPOLICY", START + Seconds(600)), ("ALWAYS", START)] {
        let mut bench = Bench::new(
            "n1 np=4",
            &format!("USERCFG[alice] MAXJOB=1\nJOBPRIOACCRUALPOLICY {policy}"),
        );
        let first = bench.submit("");
        bench.qsub("bob", "-l procs=3").unwrap();
        let second = bench.submit("-l procs=2");
        bench.advance(600);
        bench.end(first, ExitStatus(0));
        assert_eq!(bench.job(second).eligible_since, since, "{policy}");
    }
}

#[test]
fn a_job_with_noqueue_starts_or_goes() {
    let mut bench = Bench::new("n1 np=1", "");
    let (first, second) = (bench.submit("-W x=FLAGS:NOQUEUE"), bench.submit("-W x=QUEUEJOB:FALSE"));
    assert_eq!(bench.holding(first), "n1:1");
    assert!(
        bench.job(second).comment.as_ref().unwrap().contains("it has NOQUEUE, and it needs 1 core")
    );
}

#[test]
fn the_earliest_start_waits_for_limits() {
    let mut bench = Bench::new("n1 np=8", "USERCFG[alice] MAXJOB=1");
    bench.submit("-l walltime=45:00");
    let limited = bench.submit("-l walltime=10:00");
    let start = Pass::run(bench.view(), bench.now).earliest_start(bench.job(limited)).unwrap().0;
    assert_eq!(start, START + Seconds(45 * 60));
}

#[test]
fn a_waiting_job_is_told_what_would_start_now() {
    let mut bench = gap("");
    let long = bench.submit("-l nodes=1:ppn=4,walltime=3:00:00");
    let wide = bench.submit("-l nodes=1:ppn=12,walltime=30:00");
    bench.qmgr("set server scheduling = true").unwrap();
    let pass = Pass::run(bench.view(), bench.now);
    let advice = |job| pass.smaller_request(bench.job(job)).describe();
    assert_eq!(advice(long).unwrap(), "a walltime of at most 01:00:00");
    assert_eq!(advice(wide).unwrap(), "nodes=1:ppn=8");
}
