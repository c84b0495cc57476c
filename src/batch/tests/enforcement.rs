//! Jobs that overrun, use more than they asked for, or lose a node.

use crate::batch::testing::{Bench, START};
use crate::model::{Intervention, JobId, Seconds};

/// What is being done to a running job.
fn fate(bench: &Bench, id: JobId) -> &'static str {
    match bench.job(id).running().unwrap() {
        run if run.cancelled.is_some() => "cancelled",
        run if run.pending == Some(Intervention::Requeue) => "requeued",
        run if run.suspended.is_some() => "suspended",
        _ => "runs",
    }
}

fn comment(bench: &Bench, id: JobId) -> &str {
    bench.job(id).comment.as_deref().unwrap()
}

/// A minute passes, and n1 reports the job's totals.
fn uses(bench: &mut Bench, id: JobId, cpu_seconds: u64, megabytes: u64) -> &'static str {
    bench.now = bench.now + Seconds(60);
    let (walltime, kb) = (bench.now.since(START).0, megabytes * 1024);
    let usage =
        format!(r#""cput":"{cpu_seconds}","mem":"{kb}","vmem":"{kb}","walltime":"{walltime}""#);
    bench.report("n1", &["lanai=1", &format!(r#"jobs={{"{id}.head":{{{usage}}}}}"#)]);
    bench.settle();
    fate(bench, id)
}

#[test]
fn a_job_is_ended_a_second_after_its_grace() {
    for (maui_cfg, grace, then) in [
        ("", 600, "cancelled"),
        ("JOBMAXOVERRUN 0", 0, "cancelled"),
        ("JOBMAXOVERRUN 30\nCLASSCFG[batch] OVERRUN=90", 90, "cancelled"),
        ("JOBMAXOVERRUN -1", 1_000_000, "runs"),
        ("WCVIOLATIONACTION PREEMPT", 600, "requeued"),
        ("WCVIOLATIONACTION PREEMPT\nPREEMPTPOLICY SUSPEND", 600, "suspended"),
    ] {
        let mut bench = Bench::new("n1", maui_cfg);
        let id = bench.submit("-l walltime=100");
        bench.advance(100 + grace);
        assert_eq!(fate(&bench, id), "runs", "{maui_cfg}");
        bench.advance(1);
        assert_eq!(fate(&bench, id), then, "{maui_cfg}");
    }
}

#[test]
fn the_comment_names_the_line() {
    let mut bench = Bench::new("n1", "JOBMAXOVERRUN 20");
    let id = bench.submit("-l walltime=60");
    bench.advance(100);
    assert_eq!(
        comment(&bench, id),
        "it ran more than 00:00:20 past its walltime of 00:01:00 (JOBMAXOVERRUN, maui.cfg:1)"
    );
}

#[test]
fn a_job_is_cancelled_when_a_node_has_been_down_for_five_minutes() {
    for (maui_cfg, then) in [("JOBMAXSTARTTIME 60", "cancelled"), ("JOBMAXSTARTTIME 900", "runs")] {
        let mut bench = Bench::new("n1\nn2", maui_cfg);
        let id = bench.submit("-l nodes=n1+n2");
        let mut after = |minutes| {
            for _ in 0..minutes {
                bench.now = bench.now + Seconds(60);
                bench.report("n1", &["lanai=1"]);
                bench.batch.tick(bench.now);
            }
            fate(&bench, id)
        };
        assert_eq!([after(8), after(2)], ["runs", then]);
    }
}

#[test]
fn memory_counts_only_if_it_was_asked_for() {
    for (maui_cfg, options, then) in [
        ("RESOURCELIMITPOLICY MEM", "-l mem=100mb", "requeued"),
        ("RESOURCELIMITPOLICY MEM", "-l mem=100mb -W Rerunable=n", "cancelled"),
        ("RESOURCELIMITPOLICY MEM", "", "runs"),
        ("RESOURCELIMITPOLICY PROC SWAP", "-l mem=100mb", "runs"),
        ("RESOURCELIMITPOLICY SWAP:ALWAYS:SUSPEND", "-l nodes=1:ppn=2,pvmem=50mb", "suspended"),
    ] {
        let mut bench = Bench::new("n1 np=2", maui_cfg);
        let id = bench.submit(options);
        assert_eq!([100, 101].map(|mb| uses(&mut bench, id, 0, mb)), ["runs", then], "{options}");
    }
}

#[test]
fn an_extended_violation_must_be_unbroken() {
    let mut bench = Bench::new("n1", "RESOURCELIMITPOLICY PROC:EXTENDEDVIOLATION:CANCEL:00:02:00");
    let id = bench.submit("");
    for cpu_seconds in [120, 240, 300, 420, 540] {
        assert_eq!(uses(&mut bench, id, cpu_seconds, 1), "runs");
    }
    assert_eq!(uses(&mut bench, id, 660, 1), "cancelled");
    assert_eq!(
        comment(&bench, id),
        "it keeps 2.0 cores busy and asked for 1 (RESOURCELIMITPOLICY, maui.cfg:1)"
    );
}

#[test]
fn blockedworkloadonly_waits_for_a_job_that_waits() {
    let mut bench = Bench::new("n1", "RESOURCELIMITPOLICY MEM:BLOCKEDWORKLOADONLY:CANCEL");
    let id = bench.submit("-l mem=100mb");
    bench.submit("-h");
    assert_eq!(uses(&mut bench, id, 0, 200), "runs");
    bench.submit("");
    assert_eq!(uses(&mut bench, id, 0, 200), "cancelled");
}
