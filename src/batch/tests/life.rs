//! Starts that fail, obituaries, qdel and holds.

use crate::batch::maui::checkjob::CheckJob;
use crate::batch::maui::{Asked, Question};
use crate::batch::testing::{Bench, caller};
use crate::batch::{Attempt, Delivery, Errand, Force, Obituary};
use crate::model::{ExitStatus, JobId, JobState, Usage};
use crate::wire::Code;

const PRESENT: Delivery = Delivery::Present { session: Some(7) };

fn bench() -> Bench {
    Bench::new("n1 np=2 gpus=1\nn2 np=2 gpus=1", "")
}

/// A job on its way to n2.
fn sending() -> (Bench, JobId) {
    let mut bench = bench();
    bench.delivers = false;
    let job = bench.submit("-l gpus=1");
    (bench, job)
}

fn deliver(bench: &mut Bench, job: JobId, delivery: Delivery) {
    bench.batch.delivered(Attempt::of(bench.job(job)), delivery, bench.now);
    bench.settle();
}

fn count(bench: &Bench, kind: fn(&Errand) -> bool) -> usize {
    bench.orders.iter().filter(|order| kind(&order.errand)).count()
}

fn starts(bench: &Bench) -> usize {
    count(bench, |errand| matches!(errand, Errand::Start(_)))
}

fn signals(bench: &Bench) -> Vec<Force> {
    let signal = |errand: &Errand| match errand {
        Errand::Stop { force, .. } => Some(*force),
        _ => None,
    };
    bench.orders.iter().filter_map(|order| signal(&order.errand)).collect()
}

fn exit_status(bench: &Bench, job: JobId) -> Option<ExitStatus> {
    match &bench.job(job).state {
        JobState::Complete(outcome) => Some(outcome.exit_status),
        _ => None,
    }
}

#[test]
fn an_unreachable_node_is_marked_down_and_the_job_goes_elsewhere() {
    let (mut bench, job) = sending();
    deliver(&mut bench, job, Delivery::Unreachable("connection refused".into()));
    assert_eq!(bench.holding(job), "n1:1 gpu 0");
    bench.report_all();
    assert_eq!(bench.gets("-l nodes=1:ppn=2:gpus=1"), "n2:2 gpu 0");
}

#[test]
fn a_start_in_doubt_is_asked_after_and_repeated_only_if_the_mom_lacks_it() {
    for (answer, expected) in [(PRESENT, 1), (Delivery::Absent, 2)] {
        let (mut bench, job) = sending();
        for asked in 1..=3 {
            deliver(&mut bench, job, Delivery::InDoubt);
            bench.advance(5);
            assert_eq!(count(&bench, |errand| matches!(errand, Errand::Inquire(_))), asked);
        }
        assert_eq!((bench.state(job), starts(&bench)), ('R', 1));
        deliver(&mut bench, job, answer);
        assert_eq!((bench.state(job), starts(&bench)), ('R', expected));
    }
}

#[test]
fn late_news_of_an_earlier_start_changes_nothing() {
    let (mut bench, job) = sending();
    let first = Attempt::of(bench.job(job));
    deliver(&mut bench, job, Delivery::Absent);
    let before = bench.job(job).clone();
    for news in [Delivery::Absent, PRESENT, Delivery::Refused("late".into())] {
        bench.batch.delivered(first, news, bench.now);
    }
    assert_eq!(*bench.job(job), before);
}

#[test]
fn a_job_that_is_refused_again_and_again_is_held_with_the_cause() {
    let (mut bench, job) = sending();
    while bench.state(job) == 'R' && starts(&bench) < 99 {
        deliver(&mut bench, job, Delivery::Refused("disk full".into()));
        bench.advance(64);
    }
    assert_eq!(bench.state(job), 'H');
    assert!(bench.why(job).ends_with("refused it: disk full"));
}

#[test]
fn an_obituary_that_asks_for_a_retry_queues_the_job_again() {
    let mut bench = bench();
    let job = bench.submit("");
    bench.end(job, ExitStatus::RETRY);
    assert_eq!(bench.state(job), 'Q');
    bench.advance(2);
    assert_eq!((bench.state(job), bench.job(job).start_count), ('R', 2));
}

#[test]
fn an_obituary_may_overtake_the_answer_to_the_start() {
    let (mut bench, job) = sending();
    bench.end(job, ExitStatus(3));
    deliver(&mut bench, job, Delivery::Absent);
    assert_eq!((exit_status(&bench, job), starts(&bench)), (Some(ExitStatus(3)), 1));
}

#[test]
fn only_the_first_obituary_of_the_first_host_counts() {
    let mut bench = bench();
    let job = bench.submit("-l nodes=n1+n2");
    for (host, status, expected) in [("n2", 1, None), ("n1", 2, Some(2)), ("n1", 3, Some(2))] {
        let (exit_status_sent, usage) = (ExitStatus(status), Usage::default());
        let obituary =
            Obituary { exit_status: exit_status_sent, usage, session: None, reason: None };
        bench.batch.ended(job, &host.into(), obituary, bench.now);
        assert_eq!(exit_status(&bench, job), expected.map(ExitStatus));
    }
}

#[test]
fn a_job_that_its_mom_has_lost_ends_and_never_runs_again() {
    let mut bench = bench();
    let job = bench.submit("");
    deliver(&mut bench, job, Delivery::Absent);
    assert_eq!((exit_status(&bench, job), starts(&bench)), (Some(ExitStatus::LOST), 1));
}

#[test]
fn qdel_ends_a_waiting_job_at_once_and_only_once() {
    let mut bench = bench();
    let job = bench.submit("-h");
    bench.qdel("alice", job).unwrap();
    assert_eq!(exit_status(&bench, job), Some(ExitStatus::DELETED));
    assert_eq!(bench.qdel("alice", job).unwrap_err().code, Code::WRONG_STATE);
    assert_eq!(bench.qdel("alice", JobId(9)).unwrap_err().code, Code::UNKNOWN_JOB);
}

#[test]
fn a_deleted_job_is_asked_then_killed_and_keeps_its_gpu_until_its_obituary() {
    let mut bench = bench();
    bench.qmgr("set queue batch kill_delay = 30").unwrap();
    let [job, next] = [(); 2].map(|()| bench.submit("-l nodes=n1:gpus=1"));
    bench.qdel("alice", job).unwrap();
    bench.qdel("alice", job).unwrap();
    bench.advance(30);
    assert_eq!(signals(&bench), [Force::Ask]);
    bench.advance(1);
    assert_eq!((signals(&bench), bench.state(next)), (vec![Force::Ask, Force::Kill], 'Q'));
    bench.end(job, ExitStatus::signalled(9));
    bench.advance(60);
    assert_eq!((signals(&bench).len(), bench.state(next)), (2, 'R'));
}

#[test]
fn qdel_during_a_start_waits_for_its_result() {
    for (answer, state, sent) in [(PRESENT, 'R', 1), (Delivery::Absent, 'C', 0)] {
        let (mut bench, job) = sending();
        bench.qdel("alice", job).unwrap();
        assert_eq!(signals(&bench), []);
        deliver(&mut bench, job, answer);
        assert_eq!((bench.state(job), signals(&bench).len(), starts(&bench)), (state, sent, 1));
    }
}

#[test]
fn a_plan_is_not_carried_out_for_a_job_that_was_deleted_meanwhile() {
    let mut bench = bench();
    let job = bench.submit("-h");
    bench.batch.release(&caller("alice"), "0", &[], bench.now).unwrap();
    let plan = crate::sched::Pass::run(bench.view(), bench.now).into_plan();
    assert_eq!(plan.starts.len(), 1);
    bench.batch.delete(&caller("alice"), "0", None, bench.now).unwrap();
    bench.batch.carry_out(plan, bench.now);
    bench.settle();
    assert_eq!((bench.state(job), starts(&bench)), ('C', 0));
}

#[test]
fn an_ended_job_is_kept_as_long_as_its_queue_or_the_server_says() {
    let mut bench = bench();
    bench.add_queue("brief", &["keep_completed = 10"]);
    bench.add_queue("gone", &["keep_completed = 0"]);
    let jobs = ["", "-q brief", "-q gone"].map(|options| bench.submit(options));
    jobs.iter().for_each(|job| bench.finish(*job));
    for (wait, expected) in [(9, "CC-"), (1, "C--"), (289, "C--"), (1, "---")] {
        bench.advance(wait);
        assert_eq!(String::from_iter(jobs.map(|job| bench.state(job))), expected);
    }
}

#[test]
fn checkjob_knows_a_finished_job_that_qstat_has_dropped() {
    let mut bench = Bench::new("n1 np=1", "");
    bench.qmgr("set server keep_completed = 0").unwrap();
    let job = bench.submit("");
    bench.end(job, ExitStatus(3));
    assert!(bench.view().cluster.jobs.is_empty());
    let asked = Asked { view: bench.view(), caller: &caller("alice"), now: bench.now };
    let question =
        CheckJob { job: job.to_string(), level: None, node: None, reservations: Vec::new() };
    let report = question.answer(&asked).unwrap();
    assert_eq!(report.exit_status, Some(ExitStatus(3)));
}
