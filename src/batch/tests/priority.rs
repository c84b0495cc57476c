//! The order of the queue.

use std::sync::Arc;

use crate::batch::maui::Instruction;
use crate::batch::maui::setspri::SetPriority;
use crate::batch::testing::{Bench, caller};
use crate::model::SystemPriority::{self, Absolute, Relative};
use crate::model::{ExitStatus, JobId};
use crate::sched::{Pass, Ranking};
use crate::wire::{Attribute, Rejection};

/// Nothing starts, and priorities may be anything.
fn paused(maui_cfg: &str) -> Bench {
    let mut bench = Bench::new("n1 np=8\nn2 np=8", maui_cfg);
    bench.qmgr("set server scheduling = false").unwrap();
    bench
}

fn priority(bench: &Bench, job: JobId) -> i64 {
    Ranking::new(bench.view(), bench.now).priority(bench.job(job))
}

/// That of one job of alice's, with queue time left out.
#[track_caller]
fn priority_after(seconds: u64, maui_cfg: &str, options: &str) -> i64 {
    let mut bench = paused(&format!("QUEUETIMEWEIGHT 0\n{maui_cfg}"));
    let job = bench.submit(options);
    bench.advance(seconds);
    priority(&bench, job)
}

fn order(bench: &Bench) -> Vec<JobId> {
    Pass::run(bench.view(), bench.now).eligible.iter().map(|job| job.id).collect()
}

fn setspri(bench: &mut Bench, user: &str, to: SystemPriority, job: JobId) -> Result<(), Rejection> {
    let instruction = SetPriority { jobs: job.to_string(), priority: to };
    instruction.carry_out(&mut bench.batch, &caller(user), bench.now).map(drop)
}

#[test]
fn by_default_jobs_stay_in_the_order_of_their_arrival() {
    let mut bench = paused("");
    let mut jobs = Vec::new();
    for gap in [0, 1, 20, 39, 0, 59, 2, 61, 7, 7, 7, 30] {
        jobs.push(bench.submit(""));
        bench.advance(gap);
        assert_eq!(order(&bench), jobs);
    }
    assert_eq!(priority(&bench, jobs[0]), 3);
}

#[test]
fn a_released_job_goes_behind_one_that_has_waited_for_seconds() {
    let mut bench = paused("");
    let (held, waiting) = (bench.submit("-h"), bench.submit(""));
    bench.advance(5);
    let hold = [Attribute::new("Hold_Types", "u")];
    bench.batch.release(&caller("alice"), &held.to_string(), &hold, bench.now).unwrap();
    assert_eq!(priority(&bench, held), priority(&bench, waiting));
    assert_eq!(order(&bench), [waiting, held]);
}

#[test]
fn each_resource_term_has_its_unit() {
    let options = "-l nodes=2:ppn=2,pmem=32gb,pvmem=2gb,file=10mb,walltime=100";
    let terms = ["NODE", "PROC", "MEM", "SWAP", "DISK", "PS", "PE", "WALLTIME"];
    let values = terms.map(|term| priority_after(0, &format!("{term}WEIGHT 1"), options));
    assert_eq!(values, [2, 4, 131_072, 8192, 40, 400, 16, 100]);
    assert_eq!(priority_after(0, "NODEWEIGHT 100\nPROCWEIGHT 1", "-l nodes=4"), 4);
}

#[test]
fn a_cap_comes_before_its_own_weight() {
    let config = "PROCWEIGHT 10\nPROCCAP 3\nWALLTIMEWEIGHT 1\nRESWEIGHT 2";
    assert_eq!(priority_after(0, config, "-l nodes=8,walltime=100"), 260);
    assert_eq!(priority_after(0, &format!("{config}\nRESCAP 50"), "-l nodes=8,walltime=100"), 100);
    assert_eq!(priority_after(0, "WALLTIMEWEIGHT 4000000000", "-l walltime=100"), 1_000_000_000);
}

#[test]
fn a_percentage_is_the_weight_ten() {
    assert_eq!(priority_after(0, "PROCWEIGHT 1\nRESWEIGHT 75%", "-l nodes=2"), 20);
}

#[test]
fn the_expansion_factor_has_a_least_divisor() {
    assert_eq!(priority_after(600, "XFACTORWEIGHT 100", "-l walltime=300"), 300);
    assert_eq!(priority_after(600, "XFACTORWEIGHT 100", "-l walltime=60"), 550);
    assert_eq!(priority_after(600, "XFACTORWEIGHT 100\nXFMINWCLIMIT 1800", "-l walltime=300"), 50);
}

#[test]
fn credentials_fall_back_on_default_but_a_qos_does_not() {
    let users = "USERWEIGHT 1\nUSERCFG[DEFAULT] PRIORITY=7\nUSERCFG[alice] PRIORITY=0";
    assert_eq!(priority_after(0, users, ""), 7);
    assert_eq!(priority_after(0, "ACCOUNTWEIGHT 1\nACCOUNTCFG[DEFAULT] PRIORITY=9", ""), 9);
    let qos = "QOSWEIGHT 1\nQOSCFG[DEFAULT] PRIORITY=5";
    assert_eq!(priority_after(0, qos, ""), 5);
    assert_eq!(priority_after(0, &format!("{qos}\nUSERCFG[alice] QDEF=low"), ""), 1);
}

#[test]
fn the_queue_gives_the_class_priority_unless_classcfg_does() {
    for (config, expected) in
        [("", 30), ("CLASSCFG[DEFAULT] PRIORITY=5", 30), ("CLASSCFG[batch] PRIORITY=8", 8)]
    {
        let mut bench = paused(&format!("CLASSWEIGHT 1\n{config}"));
        bench.qmgr("set queue batch priority = 30").unwrap();
        let job = bench.submit("");
        assert_eq!(priority(&bench, job), expected, "{config}");
    }
}

#[test]
fn a_qos_adds_to_the_service_weights() {
    let config = "USERCFG[alice] QDEF=fast\nQOSCFG[fast] QTWEIGHT=10 XFWEIGHT=100";
    assert_eq!(priority_after(90, config, "-l walltime=180"), 15 + 150);
}

#[test]
fn a_target_counts_more_the_nearer_it_comes() {
    let qos = "USERCFG[alice] QDEF=due\nQOSCFG[due] QTTARGET=100 XFTARGET=3";
    let by_time = format!("{qos}\nTARGETQUEUETIMEWEIGHT 5");
    let values = [0, 98, 99].map(|seconds| priority_after(seconds, &by_time, ""));
    assert_eq!(values, [1, 1, 5]);
    assert!(priority_after(100, &by_time, "") > 499_000_000);
    let by_factor = format!("{qos}\nTARGETXFACTORWEIGHT 100");
    let values = [0, 300].map(|seconds| priority_after(seconds, &by_factor, "-l walltime=200"));
    assert_eq!(values, [25, 400]);
}

#[test]
fn a_priority_is_negative_only_where_that_is_allowed() {
    assert_eq!(priority_after(0, "PROCWEIGHT -1", "-l nodes=3"), 1);
    assert_eq!(priority_after(0, "PROCWEIGHT -1\nENABLENEGJOBPRIORITY TRUE", "-l nodes=3"), -3);
}

#[test]
fn a_rejected_job_starts_once_waiting_has_lifted_its_priority() {
    let mut bench = Bench::new("n1 np=8", "PROCWEIGHT -3\nREJECTNEGPRIOJOBS TRUE");
    let job = bench.submit("");
    assert_eq!(bench.why(job), "its priority is -3, and REJECTNEGPRIOJOBS is on (maui.cfg:2)");
    bench.advance(180);
    assert_eq!(bench.holding(job), "n1:1");
}

#[test]
fn bypasses_count_and_a_job_that_does_not_accrue_has_not_waited() {
    let mut bench = paused("BYPASSWEIGHT 100");
    let job = bench.submit("");
    bench.advance(600);
    let mut view = bench.view().clone();
    let marks = |stands_still| [(job, crate::sched::Mark { bypassed: 2, stands_still })];
    Arc::make_mut(&mut view.memory).marks = marks(false).into_iter().collect();
    assert_eq!(Ranking::new(&view, bench.now).priority(bench.job(job)), 210);
    Arc::make_mut(&mut view.memory).marks = marks(true).into_iter().collect();
    assert_eq!(Ranking::new(&view, bench.now).priority(bench.job(job)), 200);
}

#[test]
fn a_users_running_jobs_can_count_against_the_waiting_ones() {
    let config = "UJOBWEIGHT -100\nUPROCWEIGHT -2\nENABLENEGJOBPRIORITY TRUE";
    let mut bench = Bench::new("n1 np=4", config);
    let running = bench.submit("-l nodes=4");
    let (alices, bobs) = (bench.submit("-l nodes=4"), bench.qsub("bob", "-l nodes=4").unwrap());
    assert_eq!((priority(&bench, alices), order(&bench)), (-108, vec![bobs, alices]));
    bench.end(running, ExitStatus(0));
    assert_eq!(bench.holding(alices), "n1:4");
}

#[test]
fn usage_counts_only_for_a_victim() {
    let config = "USAGEWEIGHT 2\nUSAGEEXECUTIONTIMEWEIGHT 3\nREMAININGWEIGHT 1\nPERCENTWEIGHT 1";
    let mut bench = Bench::new("n1 np=4", config);
    let job = bench.submit("-l nodes=2,walltime=1000");
    bench.advance(600);
    let ranking = Ranking::new(bench.view(), bench.now);
    assert_eq!(ranking.priority(bench.job(job)), 1);
    assert_eq!(ranking.weight_as_victim(bench.job(job)), 1.0 + 2.0 * (1800.0 + 800.0 + 60.0));
}

#[test]
fn setspri_replaces_adds_and_clears() {
    let mut bench = paused("PROCWEIGHT 100\nADMIN2 carol");
    let job = bench.submit("");
    for (to, expected) in [
        (Absolute(10), 1_000_000_010),
        (Relative(50), 150),
        (Relative(-30), 70),
        (Absolute(0), 100),
    ] {
        setspri(&mut bench, "carol", to, job).unwrap();
        assert_eq!(priority(&bench, job), expected);
    }
}

#[test]
fn setspri_refuses_owners_and_values_out_of_range() {
    let mut bench = paused("ADMIN3 ALL");
    let job = bench.submit("");
    for (user, to, words) in [
        ("alice", Absolute(1), "ADMIN2"),
        ("root", Absolute(1001), "range 0 - 1000"),
        ("root", Absolute(-1), "range 0 - 1000"),
        ("root", Relative(i64::MIN), "range"),
    ] {
        let refusal = setspri(&mut bench, user, to, job).unwrap_err();
        assert!(refusal.detail().contains(words), "{refusal:?}");
    }
    assert_eq!(bench.job(job).system_priority, None);
}
