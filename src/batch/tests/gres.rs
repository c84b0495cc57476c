//! What a job asks for, and what it gets.

use crate::batch::testing::Bench;
use crate::model::{Scope, ScopeSource};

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

fn scope(maui_cfg: &str, options: &str) -> (Scope, ScopeSource) {
    let mut bench = Bench::new(NODES, maui_cfg);
    let job = bench.submit(options);
    let need = &bench.job(job).request.gres[0];
    (need.scope, need.scope_from)
}

#[test]
fn the_scope_is_stored_with_its_source() {
    assert_eq!(scope("", "-l nodes=1:ppn=2,gpus=1"), (Scope::Task, ScopeSource::Auto));
    assert_eq!(scope("", "-l nodes=1:ppn=3,gpus=1"), (Scope::Node, ScopeSource::Auto));
    let per_job = "GRESCFG[gpu] SCOPE=JOB";
    assert_eq!(scope(per_job, "-l gpus=1"), (Scope::Job, ScopeSource::Configured));
    assert_eq!(scope(per_job, "-l gres=gpu:1/task"), (Scope::Task, ScopeSource::Written));
}

#[test]
fn a_written_scope_and_a_configured_one_count_alike() {
    let cases = [
        ("task", "n1:2 gpu 0,1 + n2:2 gpu 0,1"),
        ("node", "n1:2 gpu 0 + n2:2 gpu 0"),
        ("job", "n1:2 + n2:2 gpu 0"),
    ];
    for (scope, expected) in cases {
        assert_eq!(gets(&format!("-l nodes=2:ppn=2 -W x=GRES:gpu@1/{scope}")), expected);
        let mut bench = Bench::new(NODES, &format!("GRESCFG[gpu] SCOPE={}", scope.to_uppercase()));
        assert_eq!(bench.gets("-l nodes=2:ppn=2 -W x=GRES:gpu@1"), expected);
    }
}

#[test]
fn auto_judges_by_the_configured_cluster_not_by_what_is_free_or_up() {
    let mut bench = Bench::new("small np=8 gpus=1\nlarge np=8 gpus=4", "");
    bench.qmgr("set node large state = offline").unwrap();
    let job = bench.submit("-l nodes=1:ppn=4 -W x=GRES:gpu@1");
    assert_eq!(bench.holding(job), "waits");
    bench.qmgr("set node large state = free").unwrap();
    assert_eq!(bench.holding(job), "large:4 gpu 0,1,2,3");
}

#[test]
fn auto_sees_only_the_nodes_of_the_queue() {
    let mut bench = Bench::new("small np=8 gpus=1\nlarge np=8 gpus=4", "");
    bench.qmgr("set queue batch acl_hosts = small").unwrap();
    assert_eq!(bench.gets("-l nodes=1:ppn=4 -W x=GRES:gpu@1"), "small:4 gpu 0");
    assert_eq!(
        bench.refusal("-W x=GRES:gpu@2"),
        "the job needs 2 gpu on a node, the largest has 1 (counting nodes of queue batch); \
         write gpu@1/node"
    );
}

#[test]
fn procs_are_tasks_and_ncpus_is_one() {
    assert_eq!(gets("-l procs=3,gpus=1"), "n1:1 gpu 0 + n2:2 gpu 0,1");
    assert_eq!(gets("-l ncpus=3,gpus=1"), "n2:3 gpu 0");
}

#[test]
fn a_per_node_count_applies_in_every_part() {
    assert_eq!(gets("-l nodes=1:ppn=3+1:ppn=4 -W x=GRES:gpu@1/node"), "n1:4 gpu 0 + n2:3 gpu 0");
    assert_eq!(gets("-l nodes=1:ppn=3+1:ppn=4:gpus=2"), "n1:4 gpu 0,1 + n2:3");
}

#[test]
fn a_per_job_count_is_spread_as_evenly_as_the_hosts_allow() {
    let spread = |count| {
        let mut bench = Bench::new("a np=4 gpus=1\nb np=4 gpus=4\nc np=4 gpus=4", "");
        bench.gets(&format!("-l nodes=3 -W x=GRES:gpu@{count}/job"))
    };
    assert_eq!(spread(3), "a:1 gpu 0 + b:1 gpu 0 + c:1 gpu 0");
    assert_eq!(spread(7), "a:1 gpu 0 + b:1 gpu 0,1,2 + c:1 gpu 0,1,2");
    assert_eq!(
        refusal("", "-l nodes=2 -W x=GRES:gpu@5/job"),
        "the job needs 5 gpu in all, its nodes can have at most 4; write gpu@4/job"
    );
}

#[test]
fn a_per_job_count_finds_the_rich_hosts_among_several_parts() {
    let mut bench = Bench::new("a np=4 gpus=4 ib\nb np=4 gpus=3\nc np=4 ib", "");
    assert_eq!(bench.gets("-l nodes=1+1:ib,gres=gpu:7/job"), "a:1 gpu 0,1,2,3 + b:1 gpu 0,1,2");
}

#[test]
fn gpu_jobs_fill_a_node_and_then_wait_for_a_device() {
    let mut bench = Bench::new("cpu np=8\nn1 np=8 gpus=2\nn2 np=8 gpus=2", "");
    let jobs = [(); 5].map(|()| bench.submit("-W x=GRES:gpu@1"));
    let holdings = jobs.map(|job| bench.holding(job));
    assert_eq!(holdings, ["n2:1 gpu 0", "n2:1 gpu 1", "n1:1 gpu 0", "n1:1 gpu 1", "waits"]);
    assert_eq!(bench.gets(""), "cpu:1");
    bench.finish(jobs[1]);
    assert_eq!(bench.holding(jobs[4]), "n2:1 gpu 1");
}

#[test]
fn the_nodes_file_and_nodecfg_name_the_same_gpus_and_the_smaller_count_holds() {
    for (nodes, count) in [("n1 np=8", 2), ("n1 np=8 gpus=2", 2), ("n1 np=8 gpus=2", 4)] {
        let mut bench = Bench::new(nodes, &format!("NODECFG[n1] GRES=gpu:{count}"));
        assert_eq!(bench.gets("-l nodes=1:ppn=8"), "n1:8 gpu 0,1");
    }
}

#[test]
fn a_whole_node_by_count_or_by_policy_comes_with_its_gpus() {
    assert_eq!(gets("-l nodes=1:ppn=8"), "n2:8 gpu 0,1");
    assert_eq!(gets("-l ncpus=8"), "n2:8 gpu 0,1");
    for alone in ["-W x=NACCESSPOLICY:SINGLEJOB", "-l naccesspolicy=singlejob", "-l nodes=1#excl"] {
        assert_eq!(gets(alone), "n2:1 gpu 0,1", "{alone}");
    }
}

#[test]
fn an_exact_scope_or_a_count_of_0_takes_no_spare_gpus() {
    for exact in [":gpus=1", ",gres=gpu:1/node", ",gres=gpu:1/job"] {
        assert_eq!(gets(&format!("-l nodes=1:ppn=8{exact}")), "n2:8 gpu 0");
    }
    assert_eq!(gets("-l ncpus=8,gres=gpu:1/task"), "n2:8 gpu 0");
    assert_eq!(gets("-l nodes=1:ppn=8:gpus=0"), "n2:8");
    assert_eq!(gets("-l nodes=1:ppn=8 -W x=GRES:gpu@0"), "n2:8");
}

#[test]
fn a_whole_node_job_neither_takes_nor_waits_for_a_reserved_gpu() {
    let kept = "SRCFG[viz] PERIOD=INFINITY TASKCOUNT=1 RESOURCES=GRES=gpu:1 USERLIST=bob";
    assert_eq!(Bench::new("n1 np=8 gpus=2", kept).gets("-l nodes=1:ppn=8"), "n1:8 gpu 0");
}

#[test]
fn a_floating_resource_counts_per_job_over_the_whole_cluster() {
    let mut bench = Bench::new(NODES, "NODECFG[GLOBAL] GRES=abaqus:3");
    let first = bench.submit("-l nodes=4 -W x=GRES:abaqus+2");
    assert_eq!(bench.holding(first), "n2:4", "a floating resource does not spread the job");
    assert_eq!(bench.gets("-l nodes=2:ppn=2,software=abaqus"), "n1:2 + n2:2");
    let third = bench.submit("-l software=ABAQUS");
    assert_eq!(bench.why(third), "it needs 1 abaqus in all, finds 0 free; in use by jobs 0, 1");
    bench.finish(first);
    assert_eq!(bench.state(third), 'R');
}

#[test]
fn a_floating_resource_may_be_counted_per_task_or_node() {
    let pool = "NODECFG[GLOBAL] GRES=abaqus:6";
    for (scope, taken) in [("task", 6), ("node", 2), ("job", 1)] {
        let mut bench = Bench::new(NODES, pool);
        let job = bench.submit(&format!("-l nodes=2:ppn=3,gres=abaqus/{scope}"));
        assert_eq!(bench.allocation(job).unwrap().floating[&"abaqus".into()], taken);
    }
    assert_eq!(
        refusal(pool, "-l procs=4,gres=abaqus:2/task"),
        "with 4 tasks x 2 abaqus per task, the job needs 8 abaqus, the floating pool has 6; \
         write abaqus@6/job"
    );
}

#[test]
fn a_node_locked_licence_serves_one_job_at_a_time() {
    let mut bench = Bench::new(NODES, "NODECFG[n1] GRES=matlab:1");
    let [first, second] = ["-W x=GRES:MATLAB", "-l software=matlab"].map(|it| bench.submit(it));
    assert_eq!([bench.holding(first), bench.holding(second)], ["n1:1", "waits"]);
    bench.finish(first);
    assert_eq!(bench.holding(second), "n1:1");
}

#[test]
fn auto_chooses_for_each_resource() {
    let mut bench = Bench::new(NODES, "NODECFG[n1] GRES=scratch:100");
    let job = bench.submit("-l nodes=1:ppn=4,gres=gpu:1,scratch:10");
    assert_eq!(bench.holding(job), "n1:4 gpu 0");
    assert_eq!(bench.allocation(job).unwrap().hosts[0].gres[&"scratch".into()], 40);
}

#[test]
fn an_ignored_name_is_accepted_and_the_job_says_so() {
    let mut bench = Bench::new(NODES, "GRESCFG[widow] IGNORE=TRUE");
    let job = bench.submit("-l nodes=2,gres=Widow:9");
    assert_eq!(bench.holding(job), "n2:2");
    assert_eq!(bench.job(job).description.ignored_note().unwrap(), "not in force: resource widow");
}

#[test]
fn ignoring_the_gpu_covers_every_spelling() {
    let mut bench = Bench::new("n1 np=8", "GRESCFG[gpu] IGNORE=TRUE");
    for options in ["-l gpus=1", "-l nodes=1:gpus=1", "-l select=1:ngpus=1", "-W x=GRES:gpu"] {
        assert_eq!(bench.gets(options), "n1:1");
    }
}

#[test]
fn a_refusal_names_what_no_node_has_together() {
    let mut bench = Bench::new("cpu np=32\nn1 np=8 gpus=2 old\nn2 np=8 gpus=4", "");
    assert_eq!(
        bench.refusal("-l nodes=1:ppn=16,gpus=1"),
        "the job needs a node with 16 cores and 1 gpu, the cluster has none"
    );
    assert_eq!(
        bench.refusal("-l nodes=3:gpus=1"),
        "the job needs 3 nodes with 1 core and 1 gpu, the cluster has 2; ask for at most 2"
    );
    assert_eq!(
        bench.refusal("-l nodes=1:gpus=3:old"),
        "the job needs 3 gpu on a node, the largest has 2 (counting nodes with feature old); \
         ask for at most 2 gpu on a node"
    );
}
