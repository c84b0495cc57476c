//! Holds, and deferral after failed starts.

use crate::batch::maui::Instruction;
use crate::batch::maui::holds::{AdjustHolds, Direction};
use crate::batch::status::state_letter;
use crate::batch::testing::{Bench, caller};
use crate::model::{ExitStatus, Hold, JobId, JobState, Seconds};
use crate::wire::Attribute;

/// The refusal, if any.
fn adjust(bench: &mut Bench, user: &str, direction: Direction, hold: Hold) -> Option<String> {
    let instruction = AdjustHolds { jobs: "ALL".into(), holds: [hold].into(), direction };
    let mut verdicts = instruction.carry_out(&mut bench.batch, &caller(user), bench.now).unwrap();
    bench.settle();
    verdicts.remove(0).error
}

fn qrls(bench: &mut Bench, user: &str, letters: &str, id: JobId) -> bool {
    let types = [Attribute::new("Hold_Types", letters)];
    let result = bench.batch.release(&caller(user), &id.to_string(), &types, bench.now);
    bench.settle();
    result.is_ok()
}

/// Fails the job's start, and gives the pause that follows.
fn fail(bench: &mut Bench, id: JobId) -> Option<Seconds> {
    bench.end(id, ExitStatus::RETRY);
    let JobState::Queued { retry_at } = bench.job(id).state else { panic!("it is not queued") };
    retry_at.map(|at| at.since(bench.now))
}

#[test]
fn an_owners_hold_leaves_the_others_alone() {
    let mut bench = Bench::new("n1", "ADMIN2 olga");
    let id = bench.submit("-h");
    assert_eq!(adjust(&mut bench, "olga", Direction::Set, Hold::System), None);
    assert_eq!(adjust(&mut bench, "alice", Direction::Set, Hold::User), None);
    assert!(adjust(&mut bench, "bob", Direction::Release, Hold::User).is_some());
    assert_eq!(adjust(&mut bench, "alice", Direction::Release, Hold::User), None);
    assert!(adjust(&mut bench, "alice", Direction::Release, Hold::System).is_some());
    assert_eq!(bench.job(id).holds, [Hold::System].into());
}

#[test]
fn torques_commands_see_and_release_a_batch_hold() {
    let mut bench = Bench::new("n1", "");
    let id = bench.submit("-h");
    adjust(&mut bench, "root", Direction::Set, Hold::Batch);
    assert!(qrls(&mut bench, "alice", "u", id) && !qrls(&mut bench, "alice", "s", id));
    assert_eq!(state_letter(bench.job(id)), 'H');
    assert!(qrls(&mut bench, "root", "s", id));
    assert_eq!(state_letter(bench.job(id)), 'R');
}

#[test]
fn pauses_grow_up_to_defertime_until_defercount_holds_the_job() {
    let mut bench = Bench::new("n1", "DEFERTIME 5\nDEFERCOUNT 2\nDEFERSTARTCOUNT 2");
    let id = bench.submit("");
    for pause in [2, 4, 5] {
        assert_eq!(fail(&mut bench, id), Some(Seconds(pause)));
        bench.advance(pause);
    }
    assert_eq!(fail(&mut bench, id), None);
    assert_eq!(bench.job(id).holds, [Hold::Batch].into());
    assert!(bench.why(id).contains("4 starts failed (DEFERCOUNT is 2)"), "{}", bench.why(id));
    adjust(&mut bench, "root", Direction::Release, Hold::Batch);
    assert_eq!(fail(&mut bench, id), Some(Seconds(2)));
}

#[test]
fn a_zero_never_holds() {
    for maui_cfg in ["DEFERCOUNT 0", "DEFERTIME 0"] {
        let mut bench = Bench::new("n1", maui_cfg);
        let id = bench.submit("");
        for _ in 0..30 {
            let pause = fail(&mut bench, id).unwrap();
            bench.advance(pause.0);
        }
        assert_eq!(state_letter(bench.job(id)), 'R');
    }
}

#[test]
fn a_deferral_ends_with_word_from_the_node_or_with_releasehold() {
    let mut bench = Bench::new("n1\nn2", "");
    let id = bench.submit("-l nodes=n1");
    fail(&mut bench, id);
    bench.report("n1", &["lanai=1"]);
    bench.now = bench.now + Seconds(1);
    bench.report("n2", &["lanai=1"]);
    bench.settle();
    assert_eq!(bench.holding(id), "waits");
    bench.report("n1", &["lanai=1"]);
    bench.settle();
    assert_eq!(bench.holding(id), "n1:1");
    fail(&mut bench, id);
    adjust(&mut bench, "root", Direction::Release, Hold::Batch);
    assert_eq!(bench.holding(id), "n1:1");
}

#[test]
fn releasehold_says_why_a_stranded_job_stays() {
    let mut bench = Bench::new("n1 np=4", "");
    bench.submit("");
    bench.submit("-l nodes=1:ppn=4");
    bench.qmgr("set node n1 np = 2").unwrap();
    let release = AdjustHolds {
        jobs: "ALL".into(),
        holds: [Hold::Batch].into(),
        direction: Direction::Release,
    };
    let verdicts = release.carry_out(&mut bench.batch, &caller("root"), bench.now).unwrap();
    assert_eq!(verdicts[0].error, None);
    assert!(verdicts[1].error.as_ref().unwrap().ends_with("the hold ends when that does"));
}

#[test]
fn queue_time_starts_anew_after_qrls_and_after_releasehold_only_under_fullpolicy() {
    let cases = [("QUEUEPOLICY", false, 0), ("QUEUEPOLICY", true, 100), ("FULLPOLICY", false, 100)];
    for (policy, by_qrls, lost) in cases {
        let mut bench = Bench::new("n1 np=1", &format!("JOBPRIOACCRUALPOLICY {policy}"));
        let (_, job) = (bench.submit(""), bench.submit(""));
        adjust(&mut bench, "root", Direction::Set, Hold::System);
        bench.advance(100);
        match by_qrls {
            true => assert!(qrls(&mut bench, "root", "s", job)),
            false => assert_eq!(adjust(&mut bench, "root", Direction::Release, Hold::System), None),
        }
        let job = bench.job(job);
        assert_eq!(job.eligible_since.since(job.submitted), Seconds(lost), "{policy} {by_qrls}");
    }
}
