//! The limits of credentials, of queues and of the server.

use crate::batch::testing::Bench;
use crate::model::{ExitStatus, JobId};
use crate::sched::{Level, Pass, Wait};

const NODES: &str = "n1 np=8\nn2 np=8\nn3 np=8\nn4 np=8";

/// Submits a job for each `user options`, and tells which of them run.
fn running(bench: &mut Bench, jobs: &[&str]) -> String {
    let submit = |job: &&str| {
        let (user, options) = job.split_once(' ').unwrap_or((job, ""));
        bench.qsub(user, options).unwrap()
    };
    let ids: Vec<JobId> = jobs.iter().map(submit).collect();
    ids.iter().map(|id| if bench.allocation(*id).is_some() { 'R' } else { '-' }).collect()
}

fn outcome(maui_cfg: &str, jobs: &[&str]) -> String {
    running(&mut Bench::new(NODES, maui_cfg), jobs)
}

#[test]
fn a_limit_that_changes_holds_at_once_for_credentials_already_seen() {
    let mut bench = Bench::new("n1 np=8", "");
    assert_eq!(bench.gets(""), "n1:1");
    for object in ["queue batch", "server"] {
        bench.qmgr(&format!("set {object} max_user_run = 1")).unwrap();
        let job = bench.submit("");
        assert_eq!(bench.holding(job), "waits");
        bench.qmgr(&format!("unset {object} max_user_run")).unwrap();
        assert_eq!(bench.holding(job), "n1:1");
    }
}

#[test]
fn a_limit_blocks_with_its_numbers_and_line_until_a_job_ends() {
    let mut bench = Bench::new(NODES, "\nUSERCFG[alice] MAXPROC=6");
    let (first, second) = (bench.submit("-l nodes=1:ppn=4"), bench.submit("-l nodes=1:ppn=3"));
    assert_eq!(
        bench.why(second),
        "user alice has 4 cores running, it needs 3 cores, and the limit is 6 cores (MAXPROC, maui.cfg:2)"
    );
    bench.end(first, ExitStatus(0));
    assert!(bench.allocation(second).is_some());
}

#[test]
fn zero_falls_back_to_default_and_a_negative_value_does_not() {
    let config = "USERCFG[DEFAULT] MAXJOB=1\nUSERCFG[alice] MAXJOB=0\nUSERCFG[bob] MAXJOB=-1";
    assert_eq!(outcome(config, &["alice", "alice", "bob", "bob"]), "R-RR");
}

#[test]
fn the_default_class_limits_every_queue() {
    assert_eq!(outcome("CLASSCFG[DEFAULT] MAXJOB=1", &["alice", "bob"]), "R-");
    assert_eq!(outcome("CLASSCFG[default] MAXJOB=1", &["alice", "bob"]), "RR");
}

#[test]
fn a_job_without_an_account_is_outside_the_limits_of_accounts() {
    let jobs = ["alice", "alice", "alice -A x", "bob -A x", "bob -A y"];
    assert_eq!(outcome("ACCOUNTCFG[DEFAULT] MAXJOB=1", &jobs), "RRR-R");
}

#[test]
fn outstanding_time_shrinks_as_jobs_run() {
    for limit in ["MAXWC=3:00:00", "MAXPS=21600"] {
        let mut bench = Bench::new(NODES, &format!("USERCFG[alice] {limit}"));
        let [_, second] = [(); 2].map(|()| bench.submit("-l nodes=1:ppn=2,walltime=2:00:00"));
        bench.advance(3500);
        assert_eq!(bench.holding(second), "waits", "{limit}");
        bench.advance(400);
        assert!(bench.allocation(second).is_some(), "{limit}");
    }
}

#[test]
fn memory_counts_by_itself_and_as_processor_equivalents() {
    let jobs = ["alice -l mem=32gb", "alice -l mem=16gb", "alice -l mem=8gb"];
    assert_eq!(outcome("USERCFG[alice] MAXMEM=40gb", &jobs), "R-R");
    assert_eq!(outcome("USERCFG[alice] MAXPE=5", &jobs), "R-R");
}

#[test]
fn a_node_counts_once_however_many_jobs_are_on_it() {
    let mut bench = Bench::new(NODES, "USERCFG[alice] MAXNODE=2");
    let on = |node| format!("-l nodes={node}");
    let [first, second, third, fourth] = ["n1", "n1", "n2", "n3"].map(|it| bench.submit(&on(it)));
    assert_eq!([third, fourth].map(|id| bench.holding(id)), ["n2:1", "waits"]);
    bench.end(first, ExitStatus(0));
    assert_eq!(bench.holding(fourth), "waits");
    bench.end(second, ExitStatus(0));
    assert_eq!(bench.holding(fourth), "n3:1");
}

#[test]
fn a_packed_job_is_not_scattered_beyond_a_limit_on_nodes() {
    for config in ["USERCFG[alice] MAXNODE=1", "CLASSCFG[batch] MAXNODEPERJOB=1"] {
        let mut bench = Bench::new("n1 np=4\nn2 np=4\nn3 np=4", config);
        let [first, ..] = ["n1", "n2", "n3"]
            .map(|node| bench.qsub("bob", &format!("-l nodes={node}:ppn=2,walltime=600")).unwrap());
        let packed = bench.submit("-l procs=4");
        assert!(bench.why(packed).contains("MAXNODE"), "{}", bench.why(packed));
        bench.end(first, ExitStatus(0));
        assert_eq!(bench.holding(packed), "n1:4");
    }
}

#[test]
fn two_dimensions_count_each_pair_and_a_name_beats_the_kind() {
    let config = "QOSCFG[DEFAULT] MAXJOB[USER:bob]=2 MAXJOB[USER]=1";
    assert_eq!(outcome(config, &["alice", "alice", "bob", "bob", "bob"]), "R-RR-");
    let jobs = ["alice -A x", "alice -A x", "alice -A y", "alice", "bob -A x"];
    assert_eq!(outcome("USERCFG[DEFAULT] MAXPROC[ACCT]=1", &jobs), "R-RRR");
}

#[test]
fn other_users_jobs_do_not_use_up_an_override() {
    let config = "USERCFG[DEFAULT] MAXJOB=1 QLIST=more\nQOSCFG[more] OMAXJOB=2";
    let more = "alice -l qos=more";
    assert_eq!(outcome(config, &["bob", "carol", more, more, more, "alice"]), "RRRR--");
}

#[test]
fn an_override_replaces_the_limit_of_a_group() {
    let config = "GROUPCFG[alice] MAXPROC=1 QDEF=more\nQOSCFG[more] OMAXPROC=2";
    assert_eq!(outcome(config, &["alice"; 3]), "RR-");
}

#[test]
fn flags_lift_only_the_limits_that_they_name() {
    let config =
        |flag| format!("USERCFG[alice] MAXJOB=1 MAXPROC=2 QDEF=x\nQOSCFG[x] QFLAGS={flag}");
    let outcomes = ["IGNPROCPERUSER", "IGNJOBPERUSER", "IGNUSER"];
    assert_eq!(outcomes.map(|flag| outcome(&config(flag), &["alice"; 3])), ["R--", "RR-", "RRR"]);
}

#[test]
fn a_job_that_is_too_large_is_taken_and_blocked() {
    let (long, wide) = ("-l walltime=3:00:00", "-l nodes=2:ppn=2,walltime=1:00:00");
    for (config, options) in [
        ("SYSTEMMAXJOBWALLTIME 2:00:00", long),
        ("GROUPCFG[alice] MAX.WCLIMIT=2:00:00", long),
        ("SYSTEMMAXPROCSECONDPERJOB 10000", wide),
        ("SYSTEMMAXPROCPERJOB 3", wide),
        ("CLASSCFG[batch] MAXPROCPERJOB=3", wide),
        ("CLASSCFG[batch] MAXNODEPERJOB=1", wide),
        ("QOSCFG[DEFAULT] OMAXJPROC=3", wide),
    ] {
        let mut bench = Bench::new(NODES, config);
        let (large, small) = (bench.submit(options), bench.submit("-l walltime=600"));
        assert!(bench.why(large).starts_with("it alone needs"), "{config}: {}", bench.why(large));
        assert!(bench.allocation(small).is_some(), "{config}");
    }
}

#[test]
fn the_attributes_of_queue_and_server_limit_too() {
    let jobs = ["alice", "alice", "bob", "carol -l nodes=1:ppn=3"];
    for (setting, expected) in [
        ("queue batch max_running = 3", "RRR-"),
        ("queue batch max_user_run = 1", "R-RR"),
        ("queue batch max_running = 5, resources_max.ncpus = 2", "RRR-"),
        ("server max_running = 2", "RR--"),
        ("server max_group_run = 1", "R-RR"),
    ] {
        let mut bench = Bench::new(NODES, "CLASSCFG[batch] MAXJOB=9");
        bench.qmgr(&format!("set {setting}")).unwrap();
        assert_eq!(running(&mut bench, &jobs), expected, "{setting}");
    }
}

#[test]
fn the_old_lines_yield_to_their_switch_and_to_the_new_form() {
    let old = "MAXJOBPERUSERCOUNT 1";
    assert_eq!(outcome(old, &["alice"; 3]), "R--");
    assert_eq!(outcome(&format!("MAXJOBPERUSERPOLICY OFF\n{old}"), &["alice"; 3]), "RRR");
    assert_eq!(outcome(&format!("USERCFG[DEFAULT] MAXJOB=2\n{old}"), &["alice"; 3]), "RR-");
}

#[test]
fn idle_limits_admit_jobs_in_order_and_skip_those_that_do_not_fit() {
    let mut bench = Bench::new("n1 np=8", "GROUPCFG[DEFAULT] MAXIPROC=5,6");
    bench.qsub("bob", "-l nodes=1:ppn=5").unwrap();
    bench.qsub("carol", "-l nodes=1:ppn=3").unwrap();
    let jobs = [4, 4, 1, 1, 1].map(|cores| bench.submit(&format!("-l nodes=1:ppn={cores}")));
    let pass = Pass::run(bench.view(), bench.now);
    let levels = jobs.map(|id| match pass.blocked(bench.job(id))? {
        Wait::Limit(breach) => Some(breach.level),
        other => panic!("{other:?}"),
    });
    assert_eq!(levels, [None, Some(Level::Hard), None, Some(Level::Soft), Some(Level::Hard)]);
}
