//! What keeps a job off a node that has room: access policies, node limits and the mom's figures.

use crate::batch::testing::Bench;
use crate::model::{ExitStatus, JobId};

const ONE: &str = "n1 np=8";

fn report(bench: &mut Bench, node: &str, figures: &[&str]) {
    bench.now = bench.now + crate::model::Seconds(1);
    bench.report(node, &[&["lanai=1"], figures].concat());
    bench.settle();
}

#[track_caller]
fn assert_waits(bench: &Bench, job: JobId, reason: &str) {
    assert_eq!(bench.holding(job), "waits");
    assert!(bench.why(job).contains(reason), "{}", bench.why(job));
}

#[test]
fn single_user_shares_a_node_only_among_one_users_jobs() {
    let mut bench = Bench::new(ONE, "NODEACCESSPOLICY SINGLEUSER");
    let own = [bench.submit(""), bench.submit("")];
    let other = bench.qsub("bob", "-l naccesspolicy=shared").unwrap();
    assert_eq!(bench.holding(own[1]), "n1:1");
    assert_waits(&bench, other, "of alice, and access is SINGLEUSER at maui.cfg:1");
    own.into_iter().for_each(|job| bench.end(job, ExitStatus(0)));
    assert_eq!(bench.holding(other), "n1:1");
}

#[test]
fn single_user_keeps_backfill_off_the_node_of_a_reserved_job() {
    let mut bench = Bench::new("n1 np=8\nn2 np=8", "NODEACCESSPOLICY SINGLEUSER");
    bench.submit("-l nodes=n1:ppn=8,walltime=1:00:00");
    bench.qsub("bob", "-l nodes=2:ppn=2").unwrap();
    let [long, short] = ["2:00:00", "30:00"].map(|it| bench.submit(&format!("-l walltime={it}")));
    assert_eq!([bench.holding(long), bench.holding(short)], ["waits", "n2:1"]);
}

#[test]
fn a_job_that_asks_for_single_user_also_keeps_others_out() {
    let mut bench = Bench::new(ONE, "");
    bench.submit("-W x=NACCESSPOLICY:SINGLEUSER");
    let other = bench.qsub("bob", "").unwrap();
    assert_waits(&bench, other, "SINGLEUSER");
}

#[test]
fn a_job_that_holds_a_node_by_any_policy_gets_its_spare_gpus() {
    for config in [
        "NODEACCESSPOLICY SINGLEJOB",
        "NODEACCESSPOLICY SINGLETASK",
        "CLASSCFG[batch] NODEACCESSPOLICY=SINGLEJOB",
        "QOSCFG[own] QFLAGS=DEDICATED\nUSERCFG[alice] QDEF=own",
    ] {
        let mut bench = Bench::new("n1 np=8 gpus=2", config);
        let (first, second) = (bench.submit(""), bench.qsub("bob", "").unwrap());
        assert_eq!(bench.holding(first), "n1:1 gpu 0,1", "{config}");
        assert_waits(&bench, second, "and access is SINGLE");
    }
}

#[test]
fn each_node_limit_admits_what_it_says_and_names_its_line() {
    for limit in [
        "NODECFG[DEFAULT] MAXJOB=2",
        "NODECFG[n1] MAXJOBPERUSER=2",
        "NODECFG[n1] MAXPROCPERUSER=5",
        "NODECFG[n1] MAXPROC[CLASS:batch]=4",
        "CLASSCFG[batch] MAXPROCPERNODE=4",
    ] {
        let mut bench = Bench::new(ONE, limit);
        let [first, second, third] = [(); 3].map(|()| bench.submit("-l ncpus=2"));
        assert_eq!(bench.holding(second), "n1:2", "{limit}");
        assert_waits(&bench, third, "at maui.cfg:1");
        bench.end(first, ExitStatus(0));
        assert_eq!(bench.holding(third), "n1:2", "{limit}");
    }
}

#[test]
fn a_limit_for_each_user_leaves_room_for_the_next() {
    let mut bench = Bench::new(ONE, "NODECFG[n1] MAXJOBPERUSER=1");
    let jobs = ["alice", "alice", "bob"].map(|user| bench.qsub(user, "").unwrap());
    assert_eq!(jobs.map(|job| bench.holding(job)), ["n1:1", "waits", "n1:1"]);
}

#[test]
fn a_jobs_share_of_a_node_counts_its_memory() {
    let mut bench = Bench::new("n1 np=8\nn2 np=8", "NODECFG[DEFAULT] MAXPEPERJOB=50%");
    let jobs = ["-l procs=6", "-l procs=4,pmem=16gb"].map(|it| bench.submit(it));
    assert_eq!(jobs.map(|job| bench.holding(job)), ["n1:2 + n2:4", "n1:2 + n2:2"]);
}

#[test]
fn overcommit_and_maxproc_change_what_a_node_has() {
    let config = "NODECPUOVERCOMMITFACTOR 1.5\nNODEMEMOVERCOMMITFACTOR 2\nNODECFG[n2] MAXPROC=3";
    let mut bench = Bench::new("n1 np=8\nn2 np=8", config);
    assert!(bench.qsub("alice", "-l procs=16").is_err());
    let job = bench.submit("-l procs=15,pmem=10gb");
    assert_eq!(bench.holding(job), "n1:12 + n2:3");
}

#[test]
fn a_fall_in_load_opens_the_node_at_once() {
    for config in ["NODECFG[n1] MAXLOAD=8", "NODEMAXLOAD 8", "NODEALLOCATIONPOLICY CPULOAD"] {
        let mut bench = Bench::new(ONE, config);
        report(&mut bench, "n1", &["loadave=8.00"]);
        let job = bench.submit("");
        assert_waits(&bench, job, "n1 has a load of 8.00");
        report(&mut bench, "n1", &["loadave=7.99"]);
        assert_eq!(bench.holding(job), "n1:1", "{config}");
    }
}

#[test]
fn figures_that_open_nothing_cause_no_pass() {
    let mut bench = Bench::new(ONE, "NODEMAXLOAD 8");
    report(&mut bench, "n1", &["loadave=3.00", "availmem=5gb"]);
    bench.submit("-l ncpus=8");
    bench.submit("");
    bench.report("n1", &["lanai=1", "loadave=2.00", "availmem=6gb"]);
    assert!(!bench.batch.take_effects(bench.now).wants_pass);
}

#[test]
fn load_takes_cores_where_the_policy_says_so() {
    let counts = [
        ("NODEAVAILABILITYPOLICY COMBINED", 8),
        ("NODEAVAILABILITYPOLICY COMBINED:PROC", 2),
        ("NODELOADPOLICY ADJUSTPROCS\nNODEMAXLOAD 8", 3),
    ];
    for (config, count) in counts {
        let mut bench = Bench::new(ONE, config);
        report(&mut bench, "n1", &["loadave=5.00"]);
        let jobs = [(); 8].map(|()| bench.submit(""));
        assert_eq!(jobs.iter().filter(|job| bench.allocation(**job).is_some()).count(), count);
        report(&mut bench, "n1", &["loadave=0.00"]);
        assert_eq!(bench.holding(jobs[7]), "n1:1", "{config}");
    }
}

#[test]
fn cpuload_takes_the_least_loaded_node() {
    let mut bench = Bench::new("n1 np=8\nn2 np=8", "NODEALLOCATIONPOLICY CPULOAD");
    report(&mut bench, "n2", &["loadave=0.50"]);
    let job = bench.submit("");
    assert_eq!(bench.holding(job), "n1:1");
}

#[test]
fn a_health_error_takes_a_node_down_until_it_clears() {
    let mut bench = Bench::new(ONE, "");
    report(&mut bench, "n1", &["message=ERROR: scratch is full"]);
    let job = bench.submit("");
    assert_waits(&bench, job, "down");
    report(&mut bench, "n1", &["message=all is well"]);
    assert_eq!(bench.holding(job), "n1:1");
}

#[test]
fn swap_and_disk_limit_only_nodes_that_report_them() {
    for request in ["-l procs=2,vmem=60gb", "-l procs=2,pvmem=30gb", "-l procs=2,file=30gb"] {
        let mut bench = Bench::new(ONE, "");
        let unlimited = [bench.submit(request), bench.submit(request)];
        assert_eq!(bench.holding(unlimited[1]), "n1:2");
        bench.end(unlimited[0], ExitStatus(0));
        report(&mut bench, "n1", &["totmem=100gb", "size=100gb:100gb"]);
        let late = bench.submit(request);
        assert_waits(&bench, late, "needs 2 x 1 core and 30gb of");
        assert!(bench.qsub("alice", "-l file=101gb").is_err());
    }
}

#[test]
fn measured_free_space_counts_unless_the_policy_is_dedicated() {
    for (config, at_first) in [("", "waits"), ("NODEAVAILABILITYPOLICY DEDICATED", "n1:1")] {
        let mut bench = Bench::new(ONE, config);
        report(&mut bench, "n1", &["totmem=100gb", "availmem=2gb"]);
        let job = bench.submit("-l vmem=10gb");
        assert_eq!(bench.holding(job), at_first);
        report(&mut bench, "n1", &["totmem=100gb", "availmem=20gb"]);
        assert_eq!(bench.holding(job), "n1:1");
    }
}

#[test]
fn arch_and_opsys_must_be_those_that_the_mom_tells() {
    let mut bench = Bench::new("n1 np=8\nn2 np=8", "");
    report(&mut bench, "n1", &["arch=arm", "opsys=linux"]);
    report(&mut bench, "n2", &["arch=x86", "opsys=linux"]);
    let job = bench.submit("-l arch=arm,opsys=linux");
    assert_eq!(bench.holding(job), "n1:1");
    assert!(bench.qsub("alice", "-l opsys=aix").unwrap_err().text.contains("opsys=aix"));
}
