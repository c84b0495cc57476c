//! Nodes that fail to start jobs, or die under them.

use crate::batch::testing::{Bench, caller, declared};
use crate::batch::{Attempt, Delivery, Errand, Force, Order, status};
use crate::model::{ExitStatus, JobId, JobState, MomPorts};
use crate::wire::{Attribute, NodeStatus};

const NODES: &str = "n1 np=2\nn2 np=2\nn3 np=2";
/// Long enough for a node to go down and be given up, at the default `node_check_rate`.
const OUTAGE: u64 = 900;

impl Bench {
    fn host(&self, job: JobId, at: usize) -> String {
        self.allocation(job).unwrap().hosts[at].node.to_string()
    }

    fn silence(&mut self, node: &str, seconds: u64) {
        self.silent.push(node.into());
        (0..seconds / 10).for_each(|_| self.advance(10));
    }

    fn last_words(&self, job: JobId) -> (i64, &str) {
        let JobState::Complete(outcome) = &self.job(job).state else {
            panic!("{}", self.state(job))
        };
        (outcome.exit_status.0, self.job(job).comment.as_deref().unwrap_or_default())
    }

    fn failed_start(&self, node: &str) -> Option<String> {
        let node = status::nodes(self.view(), node, &[]).unwrap().remove(0);
        Attribute::find(&node.attributes, "failed_start").map(|it| it.text().into())
    }
}

#[test]
fn a_failed_start_is_blamed_on_the_node_and_the_job_goes_elsewhere() {
    let mut bench = Bench::new(NODES, "");
    let (job, mut tried) = (bench.submit(""), Vec::new());
    for _ in 0..4 {
        tried.push(bench.host(job, 0));
        bench.end(job, ExitStatus::RETRY);
        bench.advance(1);
    }
    assert!(tried[0] != tried[1] && !tried[..2].contains(&tried[2]), "{tried:?}");
    let node = bench.host(job, 0);
    assert!(bench.failed_start(&node).unwrap().ends_with("could not start it: exit status -3"));
    bench.finish(job);
    assert_eq!(bench.failed_start(&node), None);
}

#[test]
fn a_blamed_node_is_tried_again_when_the_others_stay_busy() {
    let mut bench = Bench::new("n1 np=1\nn2 np=1", "");
    let [_, job] = [bench.submit(""), bench.submit("")];
    let node = bench.host(job, 0);
    bench.end(job, ExitStatus::RETRY);
    bench.advance(599);
    assert_eq!(
        bench.why(job),
        format!("node {node} has failed to start it, so others are tried first")
    );
    bench.advance(1);
    assert_eq!(bench.host(job, 0), node);
}

#[test]
fn a_job_that_no_node_could_start_ends_with_the_reason() {
    let mut bench = Bench::new("n1 np=2", "");
    let silent = bench.submit("");
    bench.end(silent, ExitStatus::NO_OUTPUT_FILES);
    assert_eq!(
        bench.last_words(silent),
        (-9, "n1 could not open its output files; is a disk full?")
    );
    bench.delivers = false;
    let job = bench.submit("");
    bench.batch.delivered(
        Attempt::of(bench.job(job)),
        Delivery::Unfit("no such user".into()),
        bench.now,
    );
    assert_eq!(bench.last_words(job), (-1, "the job cannot start on n1: no such user"));
}

#[test]
fn a_job_on_a_dead_node_runs_again_and_its_remains_are_killed() {
    let mut bench = Bench::new(NODES, "");
    let job = bench.submit("");
    let node = bench.host(job, 0);
    bench.silence(&node, 700);
    assert_eq!(bench.host(job, 0), node);
    bench.silence(&node, 200);
    assert_ne!(bench.host(job, 0), node);

    let is_usable = |bench: &Bench| bench.view().node(&node.as_str().into()).unwrap().is_usable();
    let status = NodeStatus { ports: MomPorts::default(), items: vec!["jobs=0.head".into()] };
    bench.batch.report(&node.as_str().into(), &status, bench.now).unwrap();
    bench.settle();
    let kill = bench.orders.iter().rfind(|it| matches!(it.errand, Errand::Stop { .. })).unwrap();
    assert!(
        kill.node.name().as_str() == node
            && matches!(kill.errand, Errand::Stop { force: Force::Rerun, .. })
    );
    assert!(!is_usable(&bench));
    bench = bench.restart(declared(NODES, ""));
    assert!(is_usable(&bench));
    (0..40).for_each(|_| bench.advance(10));
    assert!(bench.view().cluster.nodes.iter().all(|it| it.abandoned.is_empty()));
}

/// A server that has given up job 0 on n1, and forgotten it.
fn after_a_purge() -> Bench {
    let mut bench = Bench::new(NODES, "");
    bench.submit("-l nodes=n1");
    bench.batch.delete(&caller("root"), "0", Some("delpurge=1"), bench.now).unwrap();
    bench.settle();
    bench
}

/// Those that the mom of n1 is told to kill when it lists job 0, and a job of another server's.
fn killed_on_sight(bench: &mut Bench) -> Vec<String> {
    bench.orders.clear();
    bench.report("n1", &["jobs=0.head 7.head"]);
    bench.settle();
    let kill = |order: &Order| match &order.errand {
        Errand::Stop { job, force: Force::Rerun } => Some(job.clone()),
        _ => None,
    };
    bench.orders.iter().filter_map(kill).collect()
}

#[test]
fn a_run_that_was_given_up_is_killed_though_its_node_was_deleted_meanwhile() {
    let mut by_qmgr = after_a_purge();
    by_qmgr.qmgr("delete node n1\ncreate node n1 np = 2").unwrap();
    let mut by_file = after_a_purge();
    for nodes in ["n2 np=2", NODES] {
        by_file.batch.reload(declared(nodes, ""), by_file.now).unwrap();
    }
    for mut bench in [by_qmgr, by_file] {
        assert_eq!(killed_on_sight(&mut bench), ["0.head"]);
        assert!(bench.view().cluster.remains.is_empty());
    }
}

#[test]
fn a_run_that_was_given_up_is_killed_though_earlier_statuses_lacked_it() {
    let mut bench = after_a_purge();
    (0..20).for_each(|_| bench.advance(10));
    assert_eq!(killed_on_sight(&mut bench), ["0.head"]);
}

#[test]
fn the_policy_and_the_job_decide_whether_it_ends() {
    let down = "its node n1 went down, and";
    for (maui_cfg, options, seconds, why) in [
        ("", "-W Rerunable=n", OUTAGE, "it may not be run again (-r n)"),
        (
            "JOBACTIONONNODEFAILURE CANCEL\nJOBACTIONONNODEFAILUREDURATION 30",
            "",
            260,
            "JOBACTIONONNODEFAILURE is CANCEL",
        ),
    ] {
        let mut bench = Bench::new("n1 np=1", maui_cfg);
        let job = bench.submit(options);
        bench.silence("n1", seconds);
        assert_eq!(bench.last_words(job), (-4, &*format!("{down} {why}")));
    }
    let mut bench = Bench::new("n1 np=1", "JOBACTIONONNODEFAILURE IGNORE");
    let job = bench.submit("");
    bench.silence("n1", OUTAGE);
    assert_eq!(bench.state(job), 'R');
    bench.qdel("alice", job).unwrap();
    bench.advance(10);
    assert_eq!(bench.last_words(job), (271, &*format!("{down} it was deleted")));
}

#[test]
fn a_job_that_takes_down_its_nodes_ends_at_the_third() {
    let mut bench = Bench::new("n1 np=1\nn2 np=1\nn3 np=1\nn4 np=1", "");
    let job = bench.submit("");
    (0..3).for_each(|_| bench.silence(&bench.host(job, 0), OUTAGE - 100));
    assert!(bench.last_words(job).1.ends_with("3 of its runs have ended so"));
}

#[test]
fn the_first_host_stops_a_job_that_has_lost_another_unless_it_tolerates_that() {
    for (tolerant, starts) in [("n", 2), ("y", 1)] {
        let mut bench = Bench::new(NODES, "");
        let job = bench.submit(&format!("-l nodes=2:ppn=2 -W fault_tolerant={tolerant}"));
        bench.silence(&bench.host(job, 1), OUTAGE);
        bench.bury();
        assert_eq!((bench.state(job), bench.job(job).start_count), ('R', starts));
    }
}

#[test]
fn what_an_operator_gives_up_on_a_dead_node_is_killed_when_it_is_back() {
    for word in ["force", "delpurge=1"] {
        let mut bench = Bench::new(NODES, "");
        let job = bench.submit("");
        let (node, root) = (bench.host(job, 0), &caller("root"));
        bench.silence(&node, 200);
        match word {
            "force" => bench.batch.rerun_for(root, "0", Some(word), bench.now).unwrap(),
            _ => bench.batch.delete(root, "0", Some(word), bench.now).unwrap(),
        }
        bench.settle();
        bench.orders.clear();
        let status = NodeStatus { ports: MomPorts::default(), items: vec!["jobs=0.head".into()] };
        bench.batch.report(&node.as_str().into(), &status, bench.now).unwrap();
        bench.settle();
        let is_kill = |it: &Order| {
            it.node.name().as_str() == node && matches!(it.errand, Errand::Stop { .. })
        };
        assert!(bench.orders.iter().any(is_kill), "{word}");
    }
}

#[test]
fn a_job_that_a_quick_reboot_has_ended_is_treated_as_on_a_dead_node() {
    let mut bench = Bench::new(NODES, "");
    let (job, once) = (bench.submit(""), bench.submit("-r n"));
    bench.end(once, ExitStatus::LOST);
    assert_eq!(bench.last_words(once).0, -4);
    for state in ['R', 'R', 'C'] {
        bench.end(job, ExitStatus::LOST);
        assert_eq!(bench.state(job), state);
    }
    assert!(bench.last_words(job).1.ends_with("has lost it, and 3 of its runs have ended so"));

    let mut bench = Bench::new(NODES, "JOBACTIONONNODEFAILURE CANCEL");
    let job = bench.submit("");
    bench.end(job, ExitStatus::LOST);
    assert_eq!(bench.last_words(job).0, -4);
}
