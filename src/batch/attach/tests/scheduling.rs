use super::stock::{Stock, values};
use super::{Site, assert_has};
use crate::batch::maui::holds::{AdjustHolds, Direction};
use crate::batch::maui::mjobctl::{Action, ControlJobs, Selection};
use crate::batch::testing::{START, declared};
use crate::model::{Duty, Hold, Seconds, SystemPriority};

const PREEMPTION: &str = "QOSCFG[hi] PRIORITY=99 QFLAGS=PREEMPTOR\nQOSCFG[lo] QFLAGS=PREEMPTEE\n\
                          QOSWEIGHT 1\nUSERCFG[DEFAULT] QLIST=hi,lo QDEF=lo\n";

fn control(job: &str, action: Action) -> ControlJobs {
    ControlJobs { jobs: Selection::Id(job.into()), action }
}

#[test]
fn a_job_starts_when_another_ends() {
    let mut site = Site::new("n1 np=4\nn2 np=4", "");
    let (first, second) = (site.submit("-l nodes=2:ppn=3"), site.submit("-l nodes=n1:ppn=2"));
    assert_eq!(site.states(&[&first, &second]), "RQ");
    site.end(&first);
    assert_eq!(site.sent("run"), ["0 n2:ppn=3+n1:ppn=3", "1 n1:ppn=2"]);
    assert_eq!(site.view().history.len(), 1);
}

#[test]
fn the_reason_is_written_once_and_goes_with_the_start() {
    let mut site = Site::new("n1 np=1", "");
    let (first, second, noted) = (site.submit(""), site.submit(""), site.submit(""));
    site.server.set(&noted, &[("comment", "ask the admins")]);
    site.advance(60);
    assert_has(site.server.get(&second, "comment"), "Not Running: it needs 1 core");
    assert_eq!(site.sent("alter"), ["1 comment"]);
    site = site.restart("");
    site.advance(20);
    assert_eq!(site.sent("alter").len(), 1);
    site.end(&first);
    assert_eq!(
        [site.server.get(&second, "comment"), site.server.get(&noted, "comment")],
        ["", "ask the admins"]
    );
}

#[test]
fn a_job_that_could_never_run_is_held_until_it_can() {
    let mut site = Site::new("n1 np=4", "NODECFG[n1] GRES=gpu:2");
    let jobs = ["-W x=GRES:gpu@3", "-W x=GRES:tape", "-l nodes=1:ppn=8", "-l nodes=1:bad=1"]
        .map(|it| site.submit(it));
    site.advance(3);
    let reasons = ["needs 3 gpu", "tape", "needs 8 cores", "bad= is not known"];
    for (job, reason) in jobs.iter().zip(reasons) {
        assert_has(site.server.get(job, "comment"), "it is held, since it can never run");
        assert_has(site.server.get(job, "comment"), reason);
    }
    let declared =
        crate::batch::Declared { nodes: Vec::new(), ..declared("n1", "NODECFG[n1] GRES=gpu:4") };
    site.batch.reload(declared, site.server.now).unwrap();
    site.server.set(&jobs[2], &[("Resource_List.nodes", "1:ppn=2")]);
    site.advance(3);
    assert_eq!(site.states(&jobs.each_ref().map(String::as_str)), "RQRQ");
}

#[test]
fn a_change_within_the_second_of_another_is_noticed() {
    let mut site = Site::new("n1 np=4", "");
    let job = site.submit("-l nodes=1:ppn=8");
    site.server.set(&job, &[("Resource_List.nodes", "1:ppn=2")]);
    site.advance(2);
    assert_eq!(site.states(&[&job]), "R");
}

#[test]
fn defaults_that_torque_added_give_way_to_the_job_s_own_words() {
    let mut server = Stock::new("n1 np=8 gpus=2");
    server
        .queue
        .extend(values(&[("resources_default.nodes", "1"), ("resources_default.gres", "gpu:1")]));
    server.server.extend(values(&[("resources_default.mem", "1tb")]));
    let mut site = Site::attach(server, "", Duty::Attach);
    site.submit("-l nodes=1,gres=gpu:1,procs=3 -W x=GRES:gpu@2/node");
    assert_eq!(site.sent("run"), ["0 n1:ppn=3:gpus=2"]);
}

#[test]
fn torque_s_holds_and_maui_s_are_apart() {
    let mut site = Site::new("n1 np=1", "");
    let job = site.submit("-h");
    let adjust =
        |direction| AdjustHolds { jobs: job.clone(), holds: [Hold::User].into(), direction };
    site.instruct(adjust(Direction::Release)).unwrap();
    assert_has(&site.why(&job), "pbs_server keeps it back");
    site.instruct(adjust(Direction::Set)).unwrap();
    site.server.set(&job, &[("job_state", "Q")]);
    site = site.restart("");
    assert_eq!(site.why(&job), "it has a user hold, which releasehold releases");
    site.instruct(adjust(Direction::Release)).unwrap();
    assert_eq!(site.states(&[&job]), "R");
}

#[test]
fn waiting_running_and_overrunning_jobs_are_deleted_once() {
    let mut site = Site::new("n1 np=2", "JOBMAXOVERRUN 5");
    let jobs = ["", "-l walltime=10", ""].map(|it| site.submit(it));
    for job in [&jobs[2], &jobs[0]] {
        site.instruct(control(job, Action::Cancel)).unwrap();
    }
    site.advance(90);
    assert_eq!(site.sent("delete"), ["2", "0", "1"]);
}

#[test]
fn a_preemptor_waits_until_the_requeue_has_finished() {
    let mut site = Site::new("n1 np=1", PREEMPTION);
    let (victim, urgent) = (site.submit(""), site.submit("-W x=QOS:hi"));
    site.advance(20);
    assert_eq!((site.sent("rerun"), site.sent("run").len()), (vec!["0"], 1));
    site.server.requeue(&victim, "0");
    site.settle();
    assert_eq!(site.states(&[&victim, &urgent]), "QR");
    assert_eq!(site.job(&victim).setbacks.requeues, 1);
}

#[test]
fn a_job_is_suspended_and_resumed_but_never_one_with_gpus() {
    let policy = format!("{PREEMPTION}PREEMPTPOLICY SUSPEND\nRMCFG[base] SUSPENDSIG=20");
    let mut site = Site::new("n1 np=2 gpus=1", &policy);
    let (with_gpu, plain) = (site.submit("-l gpus=1"), site.submit(""));
    let urgent = [site.submit("-W x=QOS:hi"), site.submit("-W x=QOS:hi")];
    assert_eq!(site.states(&[&with_gpu, &plain, &urgent[0], &urgent[1]]), "RSRQ");
    let refused = site.instruct(control(&with_gpu, Action::Suspend)).unwrap();
    assert_has(&format!("{refused:?}"), "would give its GPUs to other jobs");
    urgent.iter().for_each(|job| site.end(job));
    site.advance(11);
    assert_eq!(site.sent("signal"), ["1 20", "1 suspend", "1 resume"]);
}

#[test]
fn a_long_queue_is_read_once() {
    let mut server = Stock::new("n1 np=1");
    (0..500).for_each(|_| drop(server.qsub("alice", "-h")));
    server.now = START + Seconds(600);
    let mut site = Site::attach(server, "", Duty::Attach);
    site.advance(5);
    assert_eq!(site.server.jobs_read, 500);
    let job = site.submit("");
    assert_eq!((site.states(&[&job]).as_str(), site.server.jobs_read), ("R", 503));
}

#[test]
fn array_members_are_jobs_and_a_number_may_be_given_out_again() {
    let mut site = Site::new("n1 np=4", "");
    let held = site.submit("-h");
    let mut words = site.server.jobs[&held].clone();
    site.instruct(AdjustHolds {
        jobs: held.clone(),
        holds: [Hold::System].into(),
        direction: Direction::Set,
    })
    .unwrap();
    words.extend(values(&[("job_state", "Q"), ("ctime", "5")]));
    site.server.jobs = ["0", "1[]", "1[7]"].map(|id| (id.into(), words.clone())).into();
    site.settle();
    assert_eq!(site.states(&["0", "1[]", "1[7]"]), "RQR");
}

#[test]
fn maui_s_checkpoint_counts_once() {
    let mut server = Stock::new("node1 np=1\nnode10 np=1");
    let [held, first, free] = [(); 3].map(|()| server.qsub("alice", ""));
    let text = format!(
        "JOB 0 {now} <job Hold=\"4\"></job>\nJOB 1 {now} <job Hold=\"16\" SysPrio=\"7\"></job>\n\
         RESERVATION b.3 {now} <res ACL=\"RES=%=b=;USER=%=bob+;\" HostExp=\"node1\" NodeCount=\"1\" \
         Resources=\"PROCS=[ALL]\" endtime=\"{}\" flags=\"32\" starttime=\"{}\"></res>",
        START.0 + 9000,
        START.0 - 60,
        now = START.0
    );
    let mut site =
        Site::resume(server, crate::model::Cluster::new("head".into()), None, "", Duty::Attach);
    site.read_checkpoint(&text);
    assert_eq!(site.sent("run"), ["1 node10:ppn=1"]);
    assert_eq!(site.job(&first).system_priority, Some(SystemPriority::Absolute(7)));
    assert_eq!(site.view().cluster.reservations.administrative[0].name().as_str(), "b.3");
    let bobs = site.server.qsub("bob", "");
    site.instruct(AdjustHolds {
        jobs: held.clone(),
        holds: [Hold::System].into(),
        direction: Direction::Release,
    })
    .unwrap();
    site = site.restart("");
    site.read_checkpoint(&text);
    site.end(&first);
    assert_eq!(site.states(&[&held, &free, &bobs]), "RQR");
}

#[test]
fn no_job_starts_once_the_mode_is_test() {
    let mut site = Site::new("n1 np=4", "");
    let declared =
        crate::batch::Declared { nodes: Vec::new(), ..declared("n1", "SERVERMODE TEST") };
    site.batch.reload(declared, site.server.now).unwrap();
    let job = site.submit("");
    assert_eq!(site.states(&[&job]), "Q");
}
