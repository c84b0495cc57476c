//! Requeue and suspension.

use crate::batch::maui::mjobctl::{Action, ControlJobs, Selection};
use crate::batch::maui::{Instruction, jobs_matching};
use crate::batch::status::state_letter;
use crate::batch::testing::{Bench, START, caller, declared};
use crate::batch::{Attempt, Delivery, Errand, Force, Obituary, Pause, Stored};
use crate::model::{ExitStatus, Job, JobId, JobState, Seconds, Usage};
use crate::wire::Code;

const KILLED: ExitStatus = ExitStatus::signalled(9);
const DONE: Delivery = Delivery::Present { session: None };

pub fn exit_status(job: &Job) -> Option<ExitStatus> {
    if let JobState::Complete(outcome) = &job.state { Some(outcome.exit_status) } else { None }
}

/// One job on the only core, and no pass that could start or resume it again.
fn running(maui_cfg: &str, options: &str) -> (Bench, JobId) {
    let mut bench = Bench::new("n1", maui_cfg);
    let id = bench.submit(options);
    bench.qmgr("set server scheduling = false").unwrap();
    (bench, id)
}

fn preempt(bench: &mut Bench, id: JobId) {
    bench.batch.preempt(id, JobId(99), bench.now);
    bench.settle();
}

fn mjobctl(bench: &mut Bench, user: &str, action: Action, jobs: &str) -> Vec<Option<String>> {
    let instruction = ControlJobs { jobs: Selection::Expression(jobs.into()), action };
    let verdicts = instruction.carry_out(&mut bench.batch, &caller(user), bench.now).unwrap();
    bench.settle();
    verdicts.into_iter().map(|verdict| verdict.error).collect()
}

fn restarted(bench: &Bench, maui_cfg: &str) -> Bench {
    let mut cluster = bench.view().cluster.clone();
    let reread = |job: &Job| serde_json::from_str(&serde_json::to_string(job).unwrap()).unwrap();
    cluster.jobs = cluster.jobs.values().map(|job| (job.id, reread(job))).collect();
    let stored = Stored { cluster, applied: Some(<_>::default()) };
    Bench::resume(stored, declared("n1", maui_cfg), bench.now)
}

fn stops(bench: &Bench) -> Vec<Force> {
    let force =
        |errand: &Errand| if let Errand::Stop { force, .. } = errand { Some(*force) } else { None };
    bench.orders.iter().filter_map(|order| force(&order.errand)).collect()
}

fn pauses(bench: &Bench) -> Vec<Pause> {
    let pause =
        |errand: &Errand| if let Errand::Pause(_, it) = errand { Some(it.clone()) } else { None };
    bench.orders.iter().filter_map(|order| pause(&order.errand)).collect()
}

#[test]
fn a_preempted_job_is_killed_and_starts_its_wait_anew() {
    let (mut bench, id) = running("", "");
    bench.advance(100);
    preempt(&mut bench, id);
    assert!(bench.job(id).running().unwrap().is_ending());
    bench.advance(6);
    assert_eq!(stops(&bench), [Force::Rerun, Force::Rerun]);
    bench.end(id, KILLED);
    let job = bench.job(id);
    assert_eq!((&job.state, job.eligible_since), (&JobState::QUEUED, START + Seconds(106)));
    assert_eq!(job.comment.as_deref(), Some("preempted by job 99"));
}

#[test]
fn a_job_that_finished_before_the_kill_is_not_run_again() {
    for (mom, status, runs_again) in [
        ("lanai=1", 0, false),
        ("lanai=1", 3, false),
        ("lanai=1", 271, true),
        ("version=6.1.3", 0, true),
        ("version=6.1.3", 3, false),
        ("version=6.1.3", 265, true),
    ] {
        let (mut bench, id) = running("", "");
        bench.report("n1", &[mom]);
        preempt(&mut bench, id);
        bench.end(id, ExitStatus(status));
        let job = bench.job(id);
        assert_eq!(exit_status(job), (!runs_again).then_some(ExitStatus(status)), "{mom}");
        assert_eq!(job.comment.is_some(), runs_again);
    }
}

#[test]
fn a_requeue_outlives_the_server() {
    let (mut bench, id) = running("", "");
    preempt(&mut bench, id);
    let mut bench = restarted(&bench, "");
    assert_eq!(stops(&bench), [Force::Rerun]);
    bench.end(id, KILLED);
    assert_eq!(bench.job(id).state, JobState::QUEUED);
}

#[test]
fn the_killed_runs_obituary_does_not_end_the_next_run() {
    let mut bench = Bench::new("n1", "");
    let id = bench.submit("");
    preempt(&mut bench, id);
    let obituary =
        Obituary { exit_status: KILLED, usage: Usage::default(), session: Some(7), reason: None };
    for _ in 0..2 {
        bench.batch.ended(id, &"n1".into(), obituary.clone(), bench.now);
        bench.settle();
    }
    assert_eq!((state_letter(bench.job(id)), bench.job(id).start_count), ('R', 2));
}

#[test]
fn a_job_on_its_way_is_killed_once_it_has_arrived() {
    let mut bench = Bench::new("n1", "");
    bench.delivers = false;
    let id = bench.submit("");
    preempt(&mut bench, id);
    assert_eq!(stops(&bench), []);
    bench.batch.delivered(Attempt::of(bench.job(id)), DONE, bench.now);
    bench.settle();
    assert_eq!(stops(&bench), [Force::Rerun]);
}

#[test]
fn a_checkpoint_is_refused_but_cancelling_works_under_that_policy() {
    let (mut bench, id) = running("PREEMPTPOLICY CHECKPOINT", "");
    let verdicts = mjobctl(&mut bench, "alice", Action::Checkpoint, "ALL");
    assert!(verdicts[0].as_ref().unwrap().contains("no checkpoint"));
    assert!(!bench.job(id).running().unwrap().is_ending());
    assert_eq!(mjobctl(&mut bench, "alice", Action::Cancel, "ALL"), [None]);
    assert!(bench.job(id).running().unwrap().cancelled.is_some());
}

#[test]
fn deletion_wins_over_a_requeue() {
    let (mut bench, id) = running("", "");
    preempt(&mut bench, id);
    assert_eq!(mjobctl(&mut bench, "alice", Action::Cancel, "ALL"), [None]);
    bench.bury();
    assert_eq!(exit_status(bench.job(id)), Some(ExitStatus::DELETED));
}

#[test]
fn qrerun_takes_an_operator_and_a_rerunnable_job() {
    let (mut bench, id) = running("", "-W Rerunable=n");
    let mut qrerun = |user| bench.batch.rerun_for(&caller(user), &id.to_string(), None, START);
    assert_eq!(qrerun("alice").unwrap_err().code, Code::NOT_PERMITTED);
    assert_eq!(qrerun("root").unwrap_err().code, Code::NOT_RERUNNABLE);
    preempt(&mut bench, id);
    assert_eq!(stops(&bench), []);
}

#[test]
fn a_job_is_suspended_once_its_mom_says_so_and_its_walltime_waits() {
    let (mut bench, id) = running("PREEMPTPOLICY SUSPEND", "-l walltime=100");
    bench.advance(40);
    bench.delivers = false;
    preempt(&mut bench, id);
    assert_eq!(state_letter(bench.job(id)), 'R');
    assert!(bench.job(id).running().unwrap().is_ending());
    bench.batch.paused(Attempt::of(bench.job(id)), &Pause::Begin(None), DONE, bench.now);
    bench.advance(5000);
    assert_eq!(state_letter(bench.job(id)), 'S');
    assert!(!bench.job(id).running().unwrap().is_ending());
    bench.batch.resume_suspended(id, bench.now);
    bench.advance(10);
    let job = bench.job(id);
    assert_eq!(state_letter(job), 'R');
    assert_eq!(job.held_interval(job.running().unwrap(), bench.now).end, bench.now + Seconds(50));
    assert_eq!(pauses(&bench), [Pause::Begin(None), Pause::End]);
}

#[test]
fn an_unanswered_suspension_is_repeated_even_by_the_next_server() {
    let maui_cfg = "PREEMPTPOLICY SUSPEND\nRMCFG[base] SUSPENDSIG=tstp";
    let (mut bench, id) = running(maui_cfg, "");
    bench.delivers = false;
    preempt(&mut bench, id);
    let pause = Pause::Begin(Some("SIGTSTP".into()));
    bench.batch.paused(Attempt::of(bench.job(id)), &pause, Delivery::InDoubt, bench.now);
    bench.advance(5);
    assert_eq!(pauses(&bench), [pause.clone(), pause]);
    assert_eq!(state_letter(restarted(&bench, maui_cfg).job(id)), 'S');
}

#[test]
fn a_suspension_does_not_overtake_a_resumption() {
    let (mut bench, id) = running("PREEMPTPOLICY SUSPEND", "");
    preempt(&mut bench, id);
    bench.delivers = false;
    bench.batch.resume_suspended(id, bench.now);
    preempt(&mut bench, id);
    assert_eq!(pauses(&bench), [Pause::Begin(None), Pause::End]);
    bench.delivers = true;
    bench.batch.paused(Attempt::of(bench.job(id)), &Pause::End, DONE, bench.now);
    bench.settle();
    assert_eq!((pauses(&bench).len(), state_letter(bench.job(id))), (3, 'S'));
}

#[test]
fn what_an_administrator_suspends_only_an_administrator_resumes() {
    let (mut bench, id) = running("ADMIN2 olga", "");
    assert_eq!(mjobctl(&mut bench, "olga", Action::Suspend, "ALL"), [None]);
    assert!(mjobctl(&mut bench, "alice", Action::Resume, "ALL")[0].is_some());
    bench.batch.resume_suspended(id, bench.now);
    assert_eq!(state_letter(bench.job(id)), 'S');
    assert_eq!(mjobctl(&mut bench, "olga", Action::Resume, "ALL"), [None]);
    bench.batch.resume_suspended(id, bench.now);
    assert_eq!(state_letter(bench.job(id)), 'R');
}

#[test]
fn a_suspended_job_can_be_deleted() {
    let (mut bench, id) = running("PREEMPTPOLICY SUSPEND", "");
    preempt(&mut bench, id);
    assert!(mjobctl(&mut bench, "bob", Action::Cancel, "ALL")[0].is_some());
    assert_eq!(mjobctl(&mut bench, "alice", Action::Cancel, "ALL"), [None]);
    bench.batch.resume_suspended(id, bench.now);
    bench.advance(3);
    assert_eq!((stops(&bench), pauses(&bench).len()), (vec![Force::Ask, Force::Kill], 1));
    bench.bury();
    assert_eq!(exit_status(bench.job(id)), Some(KILLED));
}

#[test]
fn a_job_expression_is_anchored_and_an_id_is_never_one() {
    let matches = |maui_cfg, expression| {
        let mut bench = Bench::new("n1", maui_cfg);
        bench.qmgr("set server next_job_number = 9").unwrap();
        for _ in 9..=12 {
            bench.submit("-h");
        }
        let jobs = jobs_matching(bench.view(), expression).map_err(|refusal| refusal.code)?;
        Ok(jobs.iter().map(|job| job.id.0).collect::<Vec<_>>())
    };
    assert_eq!(matches("", "ALL"), Ok(vec![9, 10, 11, 12]));
    assert_eq!(matches("", "10.head"), Ok(vec![10]));
    assert_eq!(matches("", "9|1[12]"), Ok(vec![9, 11, 12]));
    assert_eq!(matches("", "[12]"), Err(Code::UNKNOWN_JOB));
    assert_eq!(matches("", "1[2]"), Err(Code::UNKNOWN_JOB));
    assert_eq!(matches("USEJOBREGEX TRUE", "[02]"), Ok(vec![10, 12]));
    assert_eq!(matches("USEJOBREGEX TRUE", "1"), Err(Code::UNKNOWN_JOB));
    assert_eq!(matches("USEJOBREGEX TRUE", ""), Err(Code::UNKNOWN_JOB));
    assert_eq!(matches("", "1("), Err(Code::BAD_VALUE));
}
