//! What a job asks for, and what it gets.

use crate::batch::testing::Bench;

const NODES: &str = "n1 np=8 gpus=2\nn2 np=8 gpus=2";

#[track_caller]
fn gets(options: &str) -> String {
    let mut bench = Bench::new(NODES, "");
    let job = bench.submit(options);
    bench.holding(job)
}

#[track_caller]
fn refusal(maui_cfg: &str, options: &str) -> String {
    Bench::new(NODES, maui_cfg).qsub("alice", options).unwrap_err().detail().into()
}

#[test]
fn one_gpu_comes_with_one_core() {
    assert_eq!(gets("-W x=GRES:gpu@1"), "n2:1 gpu 0");
}

#[test]
fn one_task_may_have_two_gpus() {
    assert_eq!(gets("-l nodes=1:ppn=1 -W x=GRES:gpu@2"), "n2:1 gpu 0,1");
}

#[test]
fn with_gres_two_nodes_are_two_hosts() {
    assert_eq!(gets("-l nodes=2:ppn=1 -W x=GRES:gpu@2"), "n1:1 gpu 0,1 + n2:1 gpu 0,1");
}

#[test]
fn auto_counts_per_task_where_that_fits() {
    assert_eq!(gets("-l nodes=1:ppn=2 -W x=GRES:gpu@1"), "n2:2 gpu 0,1");
}

#[test]
fn auto_counts_per_node_where_per_task_cannot_fit() {
    assert_eq!(gets("-l nodes=1:ppn=4 -W x=GRES:gpu@1"), "n2:4 gpu 0");
}

#[test]
fn whole_nodes_come_with_all_their_gpus() {
    assert_eq!(gets("-l nodes=2:ppn=8 -W x=GRES:gpu@1"), "n1:8 gpu 0,1 + n2:8 gpu 0,1");
}

#[test]
fn scope_task_refuses_with_the_arithmetic_and_a_fix() {
    assert_eq!(
        refusal("GRESCFG[gpu] SCOPE=TASK", "-l nodes=2:ppn=8 -W x=GRES:gpu@1"),
        "with 8 tasks x 1 gpu per task (SCOPE=TASK at maui.cfg:1), \
         the job needs 8 gpu on a node, the largest has 2; write gpu@2/node"
    );
}

#[test]
fn a_job_that_asks_for_no_gpu_gets_none() {
    assert_eq!(gets("-l nodes=1:ppn=4"), "n2:4");
}

#[test]
fn refusals_name_the_largest_count_or_the_known_resources() {
    assert_eq!(
        refusal("", "-W x=GRES:gpu@3"),
        "the job needs 3 gpu on a node, the largest has 2; write gpu@2/node"
    );
    assert_eq!(
        refusal("", "-W x=GRES:tape"),
        "the job needs tape, which no node has; the known resources are gpu"
    );
}
