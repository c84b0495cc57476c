//! A start on stored state, with files that may have changed.

use crate::batch::testing::{Bench, declared};
use crate::batch::{Declared, Errand};
use crate::model::Key;
use crate::syntax::{Source, qmgr};

const NODES: &str = "n1 np=2 gpus=2\nn2 np=2";

fn with_qmgr(commands: &str) -> Declared {
    let qmgr = Some(qmgr::changes(&Source::new("qmgr", commands), &mut Vec::new()));
    Declared { qmgr, ..declared(NODES, "") }
}

fn sizes(bench: &Bench) -> Vec<(&str, u32)> {
    bench.view().cluster.nodes.iter().map(|it| (it.name().as_str(), it.spec.cores)).collect()
}

#[test]
fn running_jobs_keep_their_devices_and_start_no_second_time() {
    let mut bench = Bench::new(NODES, "");
    let [first, _] = [(); 2].map(|()| bench.submit("-l gpus=1"));
    bench.finish(first);
    let mut bench = bench.restart(declared(NODES, ""));
    assert!(bench.orders.iter().all(|order| matches!(order.errand, Errand::Introduce)));
    assert_eq!([bench.gets("-l gpus=1"), bench.gets("-l gpus=1")], ["n1:1 gpu 0", "waits"]);
    bench.advance(300);
    assert_eq!(bench.state(first), '-');
}

#[test]
fn an_unanswered_start_is_asked_after_and_a_qdel_repeated() {
    let mut bench = Bench::new(NODES, "");
    let deleted = bench.submit("");
    bench.qdel("alice", deleted).unwrap();
    bench.delivers = false;
    let sent = bench.submit("");
    let bench = bench.restart(declared(NODES, ""));
    let errands = bench.orders.iter().map(|order| &order.errand);
    let errands: Vec<_> = errands.filter(|it| !matches!(it, Errand::Introduce)).collect();
    assert!(matches!(errands[..], [Errand::Stop { .. }, Errand::Inquire(it)] if it.job == sent));
}

#[test]
fn qmgrs_changes_stay_unless_that_nodes_line_changed() {
    let mut bench = Bench::new(NODES, "");
    bench.qmgr("set node n1 np = 5\nset node n2 np = 5\ncreate node n3 np = 3").unwrap();
    bench.qmgr("set node n2 state = offline").unwrap();
    let bench = bench.restart(declared("n1 np=2 gpus=2\nn2 np=8\nn4 np=4", ""));
    assert_eq!(sizes(&bench), [("n1", 5), ("n2", 8), ("n4", 4), ("n3", 3)]);
    assert!(bench.view().node(&"n2".into()).unwrap().offline);
}

#[test]
fn a_node_that_left_the_file_stays_offline_while_it_has_a_job() {
    let mut bench = Bench::new(NODES, "");
    let job = bench.submit("-l nodes=n2");
    let mut bench = bench.restart(declared("n3 np=1", ""));
    assert_eq!(sizes(&bench), [("n3", 1), ("n2", 2)]);
    assert_eq!([bench.gets(""), bench.gets("")], ["n3:1", "waits"]);
    bench.finish(job);
    assert_eq!(bench.state(job), 'C');
}

#[test]
fn a_new_maui_cfg_strands_a_job_and_the_old_one_releases_it() {
    let pool = "NODECFG[GLOBAL] GRES=abaqus:1";
    let mut bench = Bench::new(NODES, pool);
    let [running, waiting] = [(); 2].map(|()| bench.submit("-l software=abaqus"));
    let mut bench = bench.restart(declared(NODES, ""));
    bench.finish(running);
    assert_eq!(bench.state(waiting), 'H');
    assert_eq!(bench.restart(declared(NODES, pool)).state(waiting), 'R');
}

#[test]
fn the_qmgr_file_is_run_again_only_when_it_changed() {
    let file = "create queue long\nset queue long kill_delay = 1";
    let delay = |bench: &Bench| {
        bench.view().cluster.queue(&"long".into()).unwrap().settings.count(Key::KillDelay)
    };
    let mut bench = Bench::new(NODES, "").restart(with_qmgr(file));
    bench.qmgr("set queue long kill_delay = 2").unwrap();
    assert_eq!(delay(&bench.restart(with_qmgr(file))), Some(2));
    assert_eq!(delay(&bench.restart(with_qmgr(&file.replace('1', "3")))), Some(3));
}
