//! Jobs that run again after they have ended.

use crate::batch::testing::{Bench, caller};
use crate::batch::{Change, recipient};
use crate::model::{ExitStatus, JobId};
use crate::wire::{Code, Rejection};

fn qrerun(bench: &mut Bench, user: &str, id: JobId) -> Result<(), Rejection> {
    bench.batch.rerun_for(&caller(user), &id.to_string(), Some("disk mended"), bench.now)?;
    bench.settle();
    Ok(())
}

#[test]
fn a_completed_job_runs_again_with_its_script_and_is_kept_from_its_second_end() {
    let mut bench = Bench::new("n1", "");
    let job = bench.submit("");
    bench.end(job, ExitStatus(1));
    bench.advance(200);
    assert_eq!(qrerun(&mut bench, "alice", job).unwrap_err().code, Code::NOT_PERMITTED);
    qrerun(&mut bench, "root", job).unwrap();
    assert!(!bench.changes.iter().any(|it| matches!(it, Change::DropScript(_))));
    let follower = bench.submit(&format!("-W depend=afterok:{job}"));
    bench.advance(200);
    assert_eq!([job, follower].map(|id| bench.state(id)), ['R', 'H']);
    bench.finish(job);
    bench.advance(299);
    assert_eq!([job, follower].map(|id| bench.state(id)), ['C', 'R']);
    bench.advance(1);
    assert_eq!(bench.state(job), '-');
}

#[test]
fn a_completed_job_needs_its_queue_and_its_users_consent() {
    let mut bench = Bench::new("n1 np=2", "");
    bench.add_queue("brief", &[]);
    let jobs = ["-W Rerunable=n", "-q brief"].map(|options| bench.submit(options));
    jobs.iter().for_each(|job| bench.finish(*job));
    bench.qmgr("delete queue brief").unwrap();
    let codes = jobs.map(|job| qrerun(&mut bench, "root", job).unwrap_err().code);
    assert_eq!(codes, [Code::NOT_RERUNNABLE, Code::UNKNOWN_QUEUE]);
}

#[test]
fn a_member_that_runs_again_brings_its_array_back() {
    let mut bench = Bench::new("n1 np=2", "");
    let array = bench.submit("-t 0-1");
    bench.finish(array.member(0));
    bench.end(array.member(1), ExitStatus(1));
    qrerun(&mut bench, "root", array.member(1)).unwrap();
    let follower = bench.submit(&format!("-W depend=afterokarray:{array}"));
    bench.advance(400);
    assert_eq!([array.member(1), follower].map(|id| bench.state(id)), ['R', 'H']);
    bench.finish(array.member(1));
    assert_eq!(bench.state(follower), 'R');
    bench.advance(300);
    bench.advance(5);
    assert!(bench.view().cluster.arrays.is_empty());
}

#[test]
fn the_server_may_name_a_status_that_asks_for_another_run() {
    let mut bench = Bench::new("n1 np=2", "");
    bench.qmgr("set server automatic_requeue_exit_code = 99").unwrap();
    let [again, once] = ["", "-W Rerunable=n"].map(|options| bench.submit(options));
    [again, once].into_iter().for_each(|job| bench.end(job, ExitStatus(99)));
    assert_eq!(
        (bench.state(again), bench.job(again).start_count, bench.state(once)),
        ('R', 2, 'C')
    );
}

#[test]
fn the_server_may_forbid_a_second_try_of_a_failed_start() {
    let mut bench = Bench::new("n1", "");
    bench.qmgr("set server disable_automatic_requeue = true").unwrap();
    let job = bench.submit("");
    bench.end(job, ExitStatus::RETRY_PROLOGUE);
    assert_eq!(bench.state(job), 'C');
}

#[test]
fn of_an_array_the_running_members_run_again() {
    let mut bench = Bench::new("n1 np=2", "");
    let array = bench.submit("-t 0-3");
    bench.finish(array.member(0));
    assert_eq!(qrerun(&mut bench, "alice", array).unwrap_err().code, Code::NOT_PERMITTED);
    qrerun(&mut bench, "root", array).unwrap();
    bench.bury();
    let starts = [0, 1, 2, 3].map(|index| bench.job(array.member(index)).start_count);
    assert_eq!((bench.state(array.member(0)), starts.iter().sum::<u32>()), ('C', 5));

    let [waiting, once] = ["-t 0-1", "-t 0-1 -W Rerunable=n"].map(|it| bench.submit(it));
    qrerun(&mut bench, "alice", waiting).unwrap();
    assert_eq!(qrerun(&mut bench, "root", once).unwrap_err().code, Code::NOT_RERUNNABLE);
}

#[test]
fn a_signal_is_for_one_run_of_one_job() {
    let mut bench = Bench::new("n1", "");
    bench.report("n1", &["lanai=1"]);
    let array = bench.submit("-t 0-999");
    let start = |bench: &Bench, id: JobId| {
        let found = recipient(bench.view(), &caller("alice"), &id.to_string());
        found.map(|it| it.stamp.map(|stamp| stamp.start)).map_err(|it| it.code)
    };
    assert_eq!(start(&bench, array.member(0)), Ok(Some(1)));
    for id in [array, array.member(1), array.member(999)] {
        assert_eq!(start(&bench, id), Err(Code::WRONG_STATE));
    }
    assert_eq!(start(&bench, array.member(1000)), Err(Code::UNKNOWN_JOB));
    // A stock mom would take the stamp for a part of the user's name.
    bench.report("n1", &[]);
    assert_eq!(start(&bench, array.member(0)), Ok(None));
}
