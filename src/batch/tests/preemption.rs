//! Who is preempted for whom.

use crate::batch::status::state_letter;
use crate::batch::testing::Bench;
use crate::model::{ExitStatus, JobId};

/// alice preempts, bob may be preempted, and carol is neither.
pub const ROLES: &str = "QOSWEIGHT 1
    QOSCFG[urgent] PRIORITY=1000 QFLAGS=PREEMPTOR
    QOSCFG[scavenger] PRIORITY=10 QFLAGS=PREEMPTEE
    USERCFG[alice] QDEF=urgent
    USERCFG[bob] QDEF=scavenger\n";

pub fn doomed(bench: &Bench) -> Vec<JobId> {
    let running = bench.view().cluster.running();
    running.filter(|(_, run)| run.is_doomed()).map(|(job, _)| job.id).collect()
}

#[test]
fn only_as_many_victims_go_as_are_needed() {
    let mut bench = Bench::new("n1 np=4\nn2 np=4", ROLES);
    bench.qsub("carol", "-l nodes=n1:ppn=3").unwrap();
    bench.qsub("bob", "-l nodes=n1").unwrap();
    let useful = [(); 2].map(|()| bench.qsub("bob", "-l nodes=n2:ppn=2").unwrap());
    let urgent = bench.submit("-l nodes=1:ppn=4");
    assert_eq!(doomed(&bench), useful);
    bench.advance(60);
    assert_eq!(doomed(&bench), useful, "no more go while those are ending");
    bench.bury();
    assert_eq!([urgent, useful[0]].map(|job| bench.holding(job)), ["n2:4", "waits"]);
}

#[test]
fn nobody_goes_if_that_would_not_be_enough() {
    let mut bench = Bench::new("n1 np=4", ROLES);
    bench.qsub("carol", "").unwrap();
    bench.qsub("bob", "-l procs=3").unwrap();
    bench.submit("-l procs=4");
    assert_eq!(doomed(&bench), []);
}

#[test]
fn a_job_cannot_make_itself_a_preemptor() {
    let mut bench =
        Bench::new("n1 np=1", &format!("{ROLES}USERWEIGHT 1\nUSERCFG[carol] PRIORITY=500"));
    bench.qsub("bob", "").unwrap();
    bench.qsub("carol", "-W x=FLAGS:PREEMPTOR").unwrap();
    assert_eq!(doomed(&bench), []);
}

#[test]
fn preemption_frees_the_gpus_that_are_needed() {
    let mut bench = Bench::new("n1 np=8 gpus=1", ROLES);
    let holder = bench.qsub("bob", "-W x=GRES:gpu@1").unwrap();
    bench.qsub("bob", "-l procs=2").unwrap();
    let urgent = bench.submit("-W x=GRES:gpu@1");
    assert_eq!(doomed(&bench), [holder]);
    bench.bury();
    assert_eq!(bench.holding(urgent), "n1:1 gpu 0");
}

#[test]
fn a_suspended_job_keeps_its_gpu_and_goes_on_before_others_start() {
    let mut bench = Bench::new("n1 np=2 gpus=1", &format!("{ROLES}PREEMPTPOLICY SUSPEND"));
    let victim = bench.qsub("bob", "-l nodes=1:ppn=2:gpus=1").unwrap();
    let urgent = bench.submit("-l procs=2");
    assert_eq!((state_letter(bench.job(victim)), bench.holding(urgent)), ('S', "n1:2".into()));
    let next = bench.qsub("carol", "-l procs=2").unwrap();
    bench.advance(60);
    bench.end(urgent, ExitStatus(0));
    assert_eq!((state_letter(bench.job(victim)), bench.holding(next)), ('R', "waits".into()));

    bench.submit("-W x=GRES:gpu@1");
    assert_eq!(state_letter(bench.job(victim)), 'R', "suspending it would free no GPU");
}

#[test]
fn under_backfill_preempt_a_backfilled_job_gives_way() {
    let mut bench = Bench::new("n1 np=4", "BACKFILLPOLICY PREEMPT");
    let first = bench.submit("-l procs=2,walltime=10:00");
    let wide = bench.submit("-l procs=4");
    let long = bench.submit("-l procs=2,walltime=10:00:00");
    assert_eq!((bench.holding(long), doomed(&bench)), ("n1:2".into(), vec![]));
    bench.end(first, ExitStatus(0));
    assert_eq!(doomed(&bench), [long]);
    bench.bury();
    assert_eq!(bench.holding(wide), "n1:4");
}

#[test]
fn overcommit_shares_the_cores_of_the_named_node() {
    let mut bench = Bench::new(
        "n1 np=2",
        &format!("{ROLES}PREEMPTPOLICY OVERCOMMIT\nCLASSCFG[batch] OCNODE=n1"),
    );
    let other = bench.qsub("bob", "-l procs=2").unwrap();
    let urgent = bench.submit("");
    assert_eq!([other, urgent].map(|job| bench.holding(job)), ["n1:2", "n1:1"]);
}
