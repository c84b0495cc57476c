//! Who is preempted for whom.

use crate::batch::status::state_letter;
use crate::batch::testing::{Bench, caller};
use crate::batch::{Errand, Force, Order};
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

/// Each of three nodes has two of carol's cores, and two that bob's jobs hold.
fn half_preemptible(limit: &str) -> (Bench, [JobId; 3]) {
    let mut bench =
        Bench::new("n1 np=4 gpus=2\nn2 np=4 gpus=2\nn3 np=4 gpus=2", &format!("{ROLES}{limit}"));
    let carols = ["n1", "n2", "n3"].map(|node| {
        bench.qsub("bob", &format!("-l nodes={node}:ppn=2")).unwrap();
        bench.qsub("carol", &format!("-l nodes={node}:ppn=2")).unwrap()
    });
    (bench, carols)
}

#[test]
fn nobody_goes_for_a_job_that_would_take_more_nodes_than_it_may() {
    for (limit, more) in
        [("MAXNODE=1", ""), ("MAXNODE=1,2", ""), ("MAXGRES[gpu]=1", ",gres=gpu:1/node")]
    {
        let (mut bench, carols) = half_preemptible(&format!("USERCFG[alice] {limit}"));
        let urgent = bench.submit(&format!("-l procs=4{more}"));
        assert_eq!(doomed(&bench), [], "{limit}");
        bench.finish(carols[1]);
        assert_eq!(doomed(&bench).len(), 1, "{limit}");
        bench.bury();
        assert!(bench.holding(urgent).starts_with("n2:4"), "{limit}");
    }
}

#[test]
fn a_job_that_fits_only_on_too_many_nodes_makes_room_on_fewer() {
    let mut bench = Bench::new("n1 np=4\nn2 np=4", &format!("{ROLES}USERCFG[alice] MAXNODE=1"));
    bench.qsub("carol", "-l nodes=n1:ppn=2").unwrap();
    let victim = bench.qsub("bob", "-l nodes=n2:ppn=2").unwrap();
    let urgent = bench.submit("-l procs=4");
    assert_eq!(doomed(&bench), [victim]);
    let late = bench.qsub("carol", "-l nodes=n2").unwrap();
    bench.bury();
    assert_eq!([urgent, late].map(|job| bench.holding(job)), ["n2:4", "waits"]);
}

#[test]
fn a_suspended_job_goes_on_although_its_reservation_ends_before_it_or_has_ended() {
    for suspended_for in [40 * 60, 2 * 3600] {
        let mut bench = Bench::new("n1 np=2", &format!("{ROLES}PREEMPTPOLICY SUSPEND"));
        super::reservations::setres(&mut bench, "-n r -u alice:bob -e 13:00 n1");
        let victim = bench.qsub("bob", "-l procs=2,advres=r.0,walltime=50:00").unwrap();
        let urgent = bench.submit("-l procs=2,walltime=3:00:00");
        bench.advance(suspended_for);
        assert_eq!(bench.state(victim), 'S');
        bench.finish(urgent);
        assert_eq!(bench.state(victim), 'R');
    }
}

#[test]
fn a_deleted_job_cannot_outstay_a_preemptor_for_long() {
    let mut bench = Bench::new("n1", ROLES);
    let victim = bench.qsub("bob", "-l walltime=10:00:00").unwrap();
    let (id, now) = (victim.to_string(), bench.now);
    bench.batch.delete(&caller("bob"), &id, Some("deldelay=99999"), now).unwrap();
    bench.submit("");
    let kills = |bench: &Bench| {
        let is_kill = |it: &&Order| matches!(it.errand, Errand::Stop { force: Force::Kill, .. });
        bench.orders.iter().filter(is_kill).count()
    };
    bench.advance(290);
    assert_eq!(kills(&bench), 0);
    bench.advance(90);
    assert!(kills(&bench) > 0);
}
