//! Cores, memory, hosts and features.

use crate::batch::testing::Bench;
use crate::model::{Request, Seconds};

const NODES: &str = "n1.example.org np=8 ib big\nn2 np=4 ib\nn3 np=4";

#[track_caller]
fn gets(options: &str) -> String {
    Bench::new(NODES, "").gets(options).replace(".example.org", "")
}

#[track_caller]
fn refusal(options: &str) -> String {
    Bench::new(NODES, "").refusal(options)
}

#[test]
fn tasks_without_ppn_may_share_a_host() {
    for options in ["-l nodes=3", "-l nodes=3:ppn=1", "-l procs=3", "-l select=3"] {
        assert_eq!(gets(options), "n3:3", "{options}");
    }
    assert_eq!(gets("-l procs=16"), "n1:8 + n2:4 + n3:4");
    assert_eq!(
        refusal("-l procs=17"),
        "the job needs 17 x 1 core, the cluster has room for 16; ask for at most 16"
    );
}

#[test]
fn with_ppn_or_tpn_the_hosts_are_distinct() {
    for options in ["-l nodes=2:ppn=2", "-l select=2:ncpus=2", "-l procs=4,tpn=2"] {
        assert_eq!(gets(options), "n2:2 + n3:2", "{options}");
    }
    assert_eq!(refusal("-l procs=5,tpn=2"), "\"2\": it must divide the 5 tasks");
    assert_eq!(
        refusal("-l nodes=2:ppn=4,tpn=2"),
        "\"2\": the job also asks for ppn=4; keep one of them"
    );
}

#[test]
fn ncpus_stay_on_one_host() {
    for tasks in ["", ",nodes=1", ",nodes=1:ppn=2", ",nodes=2", ",procs=2"] {
        assert_eq!(gets(&format!("-l ncpus=6{tasks}")), "n1:6", "{tasks}");
    }
    assert_eq!(gets("-l nodes=2:ppn=2,ncpus=1"), "n2:2 + n3:2");
    assert_eq!(
        refusal("-l ncpus=9"),
        "the job needs 9 cores on a node, the largest has 8; ask for at most 8 cores on a node"
    );
    assert!(refusal("-l nodes=n2+n3,ncpus=4").contains("give each part its own ppn"));
}

#[test]
fn a_host_is_named_in_many_ways() {
    let spellings = [
        "nodes=n1:ppn=2",
        "nodes=N1.example.org:ppn=2",
        "nodes=n1+n1.example.org",
        "nodes=1:n1:ppn=2",
        "nodes=1:ppn=2,host=n1",
        "procs=2,host=n1",
        "ncpus=2,host=n1",
        "select=1:ncpus=2:host=n1",
    ];
    for resources in spellings {
        assert_eq!(gets(&format!("-l {resources}")), "n1:2", "{resources}");
    }
    assert!(refusal("-l nodes=2:ppn=2,host=n1").contains("name each, as in nodes=n1+n2"));
    assert_eq!(
        refusal("-l nodes=n4"),
        "the job needs node n4, which does not exist; pbsnodes lists the nodes"
    );
}

#[test]
fn the_first_part_runs_the_script() {
    for (nodes, first) in [("n2:ppn=2+n3", "n2"), ("n3+n2:ppn=2", "n3"), ("n2+2:ppn=3", "n2")] {
        let mut bench = Bench::new(NODES, "");
        let job = bench.submit(&format!("-l nodes={nodes}"));
        assert_eq!(bench.allocation(job).unwrap().first_host().unwrap().as_str(), first);
    }
}

#[test]
fn features_hold_for_a_part_or_for_the_job() {
    for resources in ["nodes=1:big", "nodes=big", "feature=ib:big", "nodes=1#big"] {
        assert_eq!(gets(&format!("-l {resources}")), "n1:1", "{resources}");
    }
    assert_eq!(gets("-l nodes=1:ppn=2+1:ppn=3:ib+1:ppn=4:big"), "n1:4 + n2:3 + n3:2");
    assert_eq!(
        refusal("-l nodes=1:fast"),
        "the job needs a node with feature fast, and its queue has none; \
         the known features are ib, big"
    );
}

#[test]
fn parts_that_fit_only_one_at_a_time_are_refused() {
    assert_eq!(
        refusal("-l nodes=1:ppn=6+1:ppn=2:big"),
        "the job needs more than the nodes have for all of its parts at once"
    );
}

#[test]
fn mem_is_for_the_job_and_pmem_for_each_task() {
    assert_eq!(gets("-l procs=2,mem=100gb"), "n2:1 + n3:1");
    assert_eq!(gets("-l procs=3,pmem=30gb"), "n2:1 + n3:2");
    assert_eq!(gets("-l select=2:mem=40gb"), "n2:1 + n3:1");
    assert_eq!(gets("-l nodes=1:ppn=3,mem=64gb"), "n3:3");
    assert_eq!(
        refusal("-l nodes=1:ppn=3,mem=100gb"),
        "the job needs 100gb of memory on a node, the largest has 64gb; \
         ask for at most 64gb of memory on a node"
    );
}

#[test]
fn memory_is_held_until_the_job_ends() {
    let mut bench = Bench::new("n1 np=8", "");
    let [first, second] = [(); 2].map(|()| bench.submit("-l mem=40gb"));
    assert_eq!(bench.holding(second), "waits");
    bench.finish(first);
    assert_eq!(bench.holding(second), "n1:1");
}

#[test]
fn exactnode_spreads_nodes_but_not_procs() {
    let bench = || Bench::new("n1 np=4\nn2 np=4", "JOBNODEMATCHPOLICY EXACTNODE");
    assert_eq!(bench().gets("-l nodes=2"), "n1:1 + n2:1");
    assert_eq!(bench().gets("-l procs=2"), "n2:2");
    assert!(bench().refusal("-l nodes=3").ends_with("the cluster has 2; ask for at most 2"));
}

#[test]
fn exactproc_takes_only_nodes_of_that_size() {
    let mut bench = Bench::new("small np=4\nlarge np=8", "JOBNODEMATCHPOLICY EXACTPROC");
    assert_eq!(bench.gets("-l nodes=1:ppn=4"), "small:4");
    assert_eq!(bench.gets("-l nodes=1:ppn=4"), "waits");
    assert!(bench.refusal("-l nodes=1:ppn=2").contains("exactly 2 cores (JOBNODEMATCHPOLICY"));
}

#[test]
fn without_a_walltime_the_cpu_time_is_divided_among_the_tasks() {
    let mut bench = Bench::new(NODES, "");
    let jobs = ["-l procs=4,cput=1:00:00", ""].map(|options| bench.submit(options));
    let walltimes = jobs.map(|job| bench.job(job).request.walltime);
    assert_eq!(walltimes, [Seconds(900), Request::UNLIMITED_WALLTIME]);
}

#[test]
fn nonsense_is_refused_with_its_cause() {
    let cases = [
        ("nodes=0", "at least one node and one core"),
        ("nodes=1:ppn=0", "at least one node and one core"),
        ("procs=0", "at least one core"),
        ("walltime=0", "at least a second"),
        ("nodes=1:ppn=many", "ppn must be a whole number"),
        ("nodes=1:ppn=2:ppn=4", "two figures for its cores"),
        ("nodes=1,select=1", "either nodes= or select="),
        ("select=1:cpu_type=rome", "cpu_type= is not known here"),
        ("mem=lots", "expected a size such as 4gb"),
        ("waltime=10", "did you mean walltime?"),
        ("nodes=4294967295:ppn=4294967295", "the largest has 8"),
    ];
    for (resources, cause) in cases {
        let refusal = refusal(&format!("-l {resources}"));
        assert!(refusal.contains(cause), "{resources}: {refusal}");
    }
}
