//! What is charged, and what follows from it.

use crate::batch::testing::{Bench, START, caller, declared};
use crate::batch::{Obituary, Stored};
use crate::model::{
    CredentialKind, ExitStatus, JobId, Resumption, Seconds, Timestamp, Usage, UsageWindow,
};
use crate::sched::Ranking;

const NODES: &str = "n1 np=4\nn2 np=4";
/// [`START`] is the start of a window.
const HOURLY: &str = "FSPOLICY DEDICATEDPS\nFSINTERVAL 1:00:00";

fn bench(more: &str) -> Bench {
    Bench::new(NODES, &format!("{HOURLY}\n{more}"))
}

/// By window, the oldest first.
fn usage(bench: &Bench, user: &str) -> Vec<f64> {
    let windows = bench.view().cluster.fairshare.windows.values();
    windows.map(|window| window.of(CredentialKind::User, user)).collect()
}

fn history(bench: &mut Bench, hours_ago: u64, users: &[(&str, f64)]) {
    let mut window = UsageWindow::default();
    for (user, usage) in users {
        *window.entry(CredentialKind::User, user) = *usage;
        window.total += usage;
    }
    bench.batch.adopt_usage(START - Seconds(hours_ago * 3600), window);
}

/// The fairshare terms of alice, bob and carol, times 100.
fn terms(bench: &mut Bench) -> [i64; 3] {
    ["alice", "bob", "carol"].map(|user| {
        let job = bench.qsub(user, "-h").unwrap();
        Ranking::new(bench.view(), bench.now).priority(bench.job(job))
    })
}

const WEIGHTS: &str = "FSUSERWEIGHT 100\nENABLENEGJOBPRIORITY TRUE";

fn end_with(bench: &mut Bench, job: JobId, usage: Usage) {
    let node = bench.allocation(job).unwrap().first_host().unwrap().clone();
    let obituary = Obituary { exit_status: ExitStatus(0), usage, session: None, reason: None };
    bench.batch.ended(job, &node, obituary, bench.now);
    bench.settle();
}

fn restart(bench: &Bench, maui_cfg: &str, at: Timestamp) -> Bench {
    let stored = Stored { cluster: bench.view().cluster.clone(), applied: Some(<_>::default()) };
    Bench::resume(stored, declared(NODES, maui_cfg), at)
}

#[test]
fn a_run_is_charged_to_the_second_to_all_its_credentials() {
    let mut bench = bench("");
    bench.advance(100);
    let job = bench.submit("-l nodes=3 -A physics");
    bench.advance(7);
    bench.end(job, ExitStatus(0));
    bench.advance(100);
    let window = &bench.view().cluster.fairshare.windows[&START];
    let charged: Vec<_> = window.entries().map(|(_, name, usage)| (name, usage)).collect();
    assert_eq!(charged, ["alice", "alice", "physics", "batch", "DEFAULT"].map(|it| (it, 21.0)));
    assert_eq!(window.total, 21.0);
}

#[test]
fn a_long_run_is_split_over_its_windows_while_it_runs() {
    let mut bench = bench("");
    bench.advance(3000);
    bench.submit("-l nodes=2");
    bench.advance(4300);
    assert_eq!(usage(&bench, "alice"), [1200.0, 7200.0, 200.0]);
}

#[test]
fn nothing_is_charged_while_fairshare_is_off() {
    let mut bench = Bench::new(NODES, "");
    let job = bench.submit("");
    bench.advance(600);
    let mut bench = restart(&bench, HOURLY, bench.now);
    bench.now = bench.now + Seconds(5);
    bench.end(job, ExitStatus(0));
    assert_eq!(usage(&bench, "alice"), [5.0]);
}

#[test]
fn a_job_that_is_purged_and_forgotten_at_once_is_charged() {
    let mut bench = bench("");
    bench.qmgr("set server keep_completed = 0").unwrap();
    let job = bench.submit("");
    bench.now = bench.now + Seconds(9);
    bench.batch.delete(&caller("root"), &job.to_string(), Some("delpurge=1"), bench.now).unwrap();
    bench.settle();
    assert!(bench.view().cluster.jobs.is_empty());
    assert_eq!(usage(&bench, "alice"), [9.0]);
}

#[test]
fn a_requeued_job_is_charged_for_its_run_and_not_for_its_wait() {
    let mut bench = bench("");
    let job = bench.submit("");
    bench.qmgr("set server scheduling = false").unwrap();
    bench.advance(10);
    bench.batch.rerun(job, String::new(), bench.now).unwrap();
    bench.advance(1);
    bench.bury();
    bench.advance(100);
    assert_eq!((bench.holding(job), usage(&bench, "alice")), ("waits".into(), vec![11.0]));
}

#[test]
fn a_suspended_job_is_not_charged() {
    let mut bench = bench("");
    let job = bench.submit("");
    bench.advance(10);
    bench.batch.suspend(job, Resumption::OnRequest, String::new(), bench.now).unwrap();
    bench.settle();
    bench.advance(100);
    bench.batch.allow_resumption(job, bench.now).unwrap();
    bench.settle();
    bench.advance(3);
    bench.end(job, ExitStatus(0));
    assert_eq!(usage(&bench, "alice"), [13.0]);
}

#[test]
fn an_outage_is_charged_for_as_long_as_each_job_ran() {
    let mut before = bench("");
    let (_lasting, ended) = (before.submit(""), before.qsub("bob", "").unwrap());
    before.advance(100);
    let mut bench = restart(&before, HOURLY, START + Seconds(4000));
    end_with(&mut bench, ended, Usage { walltime: Seconds(500), ..Usage::default() });
    assert_eq!(usage(&bench, "alice"), [3600.0, 400.0]);
    assert_eq!(usage(&bench, "bob"), [500.0, 0.0]);
}

#[test]
fn each_policy_measures_its_own_thing() {
    for (config, options, expected) in [
        ("FSPOLICY DEDICATEDPS", "-l nodes=2,pmem=32gb", 20.0),
        ("FSPOLICY TRUE", "-l nodes=1:ppn=2 -W x=NACCESSPOLICY:SINGLEJOB", 40.0),
        ("NODEALLOCMAXPS TRUE", "-l nodes=2:ppn=2 -W x=NACCESSPOLICY:SINGLEJOB", 20.0),
        ("NODEALLOCMAXPS TRUE", "-l nodes=2:ppn=2", 40.0),
        ("USEMACHINESPEEDFORFS TRUE\nNODECFG[n1] SPEED=2", "-l nodes=2:ppn=2", 60.0),
        ("FSPOLICY DEDICATEDPES", "-l nodes=2,pmem=32gb", 40.0),
        ("FSPOLICY UTILIZEDPS", "-l nodes=2", 7.0),
    ] {
        let mut bench = bench(config);
        let job = bench.submit(options);
        bench.advance(10);
        end_with(&mut bench, job, Usage { cpu_time: Seconds(7), ..Usage::default() });
        assert_eq!(usage(&bench, "alice"), [expected], "{config}, {options}");
    }
}

#[test]
fn cpu_time_is_charged_as_it_is_reported_and_only_once() {
    let config = format!("{HOURLY}\nFSPOLICY UTILIZEDPS");
    let mut bench = Bench::new(NODES, &config);
    let job = bench.submit("-l nodes=n1");
    let jobs = format!(r#"jobs={{"{job}.head":{{"cput":"40","walltime":"50"}}}}"#);
    bench.report("n1", &[&jobs]);
    bench.advance(60);
    assert_eq!(usage(&bench, "alice"), [40.0]);
    let mut bench = restart(&bench, &config, bench.now);
    end_with(&mut bench, job, Usage { cpu_time: Seconds(55), ..Usage::default() });
    assert_eq!(usage(&bench, "alice"), [55.0]);
}

#[test]
fn targets_floors_and_ceilings() {
    for (more, expected) in [
        ("USERCFG[DEFAULT] FSTARGET=25", [-5000, 0, 2500]),
        ("USERCFG[DEFAULT] FSTARGET=25+", [0, 0, 2500]),
        ("USERCFG[DEFAULT] FSTARGET=25-", [-5000, 0, 0]),
        ("USERCFG[DEFAULT] FSTARGET=25\nUSERCFG[alice] FSTARGET=90%", [0, 0, 2500]),
        ("USERCFG[DEFAULT] FSTARGET=25\nFSUSERCAP 10", [-5000, 0, 1000]),
        ("USERCFG[DEFAULT] FSTARGET=50\nFSPOLICY DEDICATEDPS%", [-50, 50, 100]),
        ("USERCFG[DEFAULT] FSTARGET=25\nFSPOLICY [NONE]", [0, 0, 0]),
    ] {
        let mut bench = bench(&format!("{WEIGHTS}\n{more}"));
        assert_eq!(terms(&mut bench), [0; 3], "without any usage");
        history(&mut bench, 0, &[("alice", 300.0), ("bob", 100.0)]);
        assert_eq!(terms(&mut bench), expected, "{more}");
    }
}

#[test]
fn old_usage_decays_and_then_drops_out() {
    let mut bench =
        bench(&format!("{WEIGHTS}\nFSDEPTH 2\nFSDECAY 0.25\nUSERCFG[DEFAULT] FSTARGET=50"));
    history(&mut bench, 0, &[("alice", 300.0)]);
    history(&mut bench, 1, &[("bob", 400.0)]);
    history(&mut bench, 2, &[("carol", 9000.0)]);
    assert_eq!(terms(&mut bench), [-2500, 2500, 5000]);
    bench.advance(3600);
    assert_eq!(terms(&mut bench), [-5000, 5000, 5000]);
}

#[test]
fn a_cap_blocks_a_job_until_the_usage_has_aged() {
    for cap in ["1000^", "50%"] {
        let mut bench = bench(&format!("FSDEPTH 1\nUSERCFG[alice] FSTARGET={cap}"));
        history(&mut bench, 0, &[("alice", 800.0), ("bob", 1200.0)]);
        let over = bench.submit("-l nodes=2,walltime=101");
        assert_eq!(
            bench.why(over),
            "it would take user alice past its fairshare cap (maui.cfg:4): 800 processor-seconds \
             used and 202 asked for, where 1000 are allowed"
        );
        let within = bench.submit("-l nodes=2,walltime=100");
        bench.end(within, ExitStatus(0));
        bench.advance(3600);
        assert_ne!(bench.holding(over), "waits", "{cap}");
    }
}

#[test]
fn a_file_replaces_a_stored_window_only_if_it_holds_more() {
    let mut bench = bench("");
    for (in_file, expected) in [(100.0, 100.0), (60.0, 100.0), (100.001, 100.0), (150.0, 150.0)] {
        history(&mut bench, 0, &[("alice", in_file)]);
        assert_eq!(usage(&bench, "alice"), [expected]);
    }
}

#[test]
fn a_longer_interval_keeps_the_history() {
    let mut bench = bench("");
    history(&mut bench, 1, &[("alice", 300.0)]);
    history(&mut bench, 2, &[("bob", 100.0)]);
    let daily = format!("FSPOLICY TRUE\nFSINTERVAL 86400\n{WEIGHTS}\nUSERCFG[DEFAULT] FSTARGET=25");
    assert_eq!(terms(&mut restart(&bench, &daily, START)), [-5000, 0, 2500]);
}

#[test]
fn only_as_many_windows_are_kept_as_can_count() {
    let mut bench = bench("");
    bench.submit("");
    for _ in 0..30 {
        bench.advance(3600);
    }
    assert_eq!(usage(&bench, "alice"), [3600.0; 24]);
}
