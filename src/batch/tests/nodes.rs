//! Nodes that fall silent, run unknown jobs, or change.

use crate::batch::testing::Bench;
use crate::batch::{Errand, status};
use crate::wire::Attribute;

fn bench() -> Bench {
    Bench::new("n1 np=2 gpus=2", "")
}

fn state(bench: &Bench) -> String {
    let nodes = status::nodes(bench.view(), "n1", &[]).unwrap();
    Attribute::find(&nodes[0].attributes, "state").unwrap().text().into()
}

#[test]
fn a_silent_node_takes_no_jobs_and_keeps_those_it_has() {
    let mut bench = bench();
    let running = bench.submit("-l gpus=1");
    bench.silent.push("n1".into());
    bench.advance(150);
    assert_eq!(state(&bench), "free");
    bench.advance(30);
    let next = bench.submit("-l gpus=1");
    assert_eq!(
        (state(&bench).as_str(), bench.state(running), bench.state(next)),
        ("down", 'R', 'Q')
    );
    bench.silent.clear();
    bench.report_all();
    assert_eq!(bench.holding(next), "n1:1 gpu 1");
}

#[test]
fn a_node_with_an_unknown_job_is_busy_until_that_ends() {
    let mut bench = bench();
    bench.report("n1", &["jobs=77.old-server"]);
    let job = bench.submit("");
    assert_eq!((state(&bench).as_str(), bench.state(job)), ("busy", 'Q'));
    bench.batch.stray_ended("77.old-server");
    bench.settle();
    assert_eq!(bench.state(job), 'R');
}

#[test]
fn a_late_status_that_lists_a_forgotten_job_blocks_nothing() {
    let mut bench = bench();
    bench.qmgr("set server keep_completed = 0").unwrap();
    let job = bench.submit("");
    bench.finish(job);
    bench.report("n1", &["jobs=0.head"]);
    assert_eq!(bench.gets(""), "n1:1");
}

#[test]
fn a_job_that_a_status_lacks_is_asked_for() {
    let mut bench = bench();
    let job = bench.submit("");
    bench.report("n1", &["jobs="]);
    bench.settle();
    assert!(matches!(bench.orders.last().unwrap().errand, Errand::Inquire(it) if it.job == job));
    assert_eq!(bench.state(job), 'R');
}

#[test]
fn a_node_that_takes_no_further_job_is_job_exclusive() {
    for options in ["-l procs=2", "-l nodes=1#excl"] {
        let mut bench = bench();
        bench.submit(options);
        assert_eq!(state(&bench), "job-exclusive", "{options}");
    }
}

#[test]
fn a_stranded_job_is_held_with_the_reason_and_released_by_itself() {
    let mut bench = bench();
    let [running, waiting] = [(); 2].map(|()| bench.submit("-l gpus=2"));
    bench.qmgr("set node n1 gpus = 1").unwrap();
    bench.finish(running);
    assert_eq!(bench.state(waiting), 'H');
    assert_eq!(bench.why(waiting), "it needs 2 gpu on a node, the largest has 1");
    let comment = bench.job(waiting).comment.as_deref();
    assert_eq!(comment, Some("the job needs 2 gpu on a node, the largest has 1"));
    bench.qmgr("set node n1 gpus = 2").unwrap();
    assert_eq!(bench.holding(waiting), "n1:1 gpu 0,1");
}

#[test]
fn the_end_of_stranding_leaves_a_users_hold() {
    let mut bench = bench();
    let job = bench.submit("-h -l gpus=2");
    bench.qmgr("set node n1 gpus = 1").unwrap();
    bench.qmgr("set node n1 gpus = 2").unwrap();
    assert_eq!(bench.why(job), "it has a user hold, which qrls releases");
}

#[test]
fn a_node_is_deleted_only_when_it_is_empty() {
    let mut bench = bench();
    let job = bench.submit("");
    let refusal = bench.qmgr("delete node n1").unwrap_err();
    assert_eq!(refusal.detail(), "job 0 runs on n1; take it offline and wait, or qdel -p 0");
    bench.finish(job);
    bench.qmgr("delete node n1\ncreate node n2 np = 4, gpus = 1").unwrap();
    bench.report_all();
    assert_eq!(bench.gets("-l gpus=1"), "n2:1 gpu 0");
}
