//! Standing reservations. The bench starts on a Monday at noon.

use crate::batch::testing::Bench;
use crate::sched::{ReservedUse, ReservedUses, lay_reservations};

const HOUR: u64 = 3600;

fn bench(settings: &str) -> Bench {
    Bench::new("n1 np=4 gpus=2", &format!("SRCFG[r] {settings}"))
}

#[track_caller]
fn assert_starts_by_itself(bench: &mut Bench, options: &str, after: u64) {
    let job = bench.submit(options);
    let expected = bench.now + crate::model::Seconds(after);
    // A pass every half minute for days would take long, and show no more.
    while expected.since(bench.now).0 > HOUR {
        bench.now = bench.now + crate::model::Seconds(HOUR);
        bench.report_all();
    }
    bench.advance(2 * HOUR);
    assert_eq!(bench.job(job).running().map(|run| run.started), Some(expected));
}

#[test]
fn each_list_admits_its_own() {
    let lists = [
        ("USERLIST=bob", "bob", ""),
        ("GROUPLIST=bob", "bob", ""),
        ("ACCOUNTLIST=lab", "alice", "-A lab"),
        ("CLASSLIST=gpu", "alice", "-q gpu"),
        ("USERLIST=!alice", "bob", ""),
    ];
    for (list, user, options) in lists {
        let mut bench = bench(&format!("PERIOD=INFINITY HOSTLIST=n1 {list}"));
        bench.add_queue("gpu", &[]);
        let jobs = [bench.submit(""), bench.qsub(user, options).unwrap()];
        assert_eq!(jobs.map(|job| bench.state(job)), ['Q', 'R'], "{list}");
    }
}

#[test]
fn a_job_starts_by_itself_when_the_window_ends() {
    let mut bench = bench("HOSTLIST=n1 STARTTIME=08:00:00 ENDTIME=17:00:00 USERLIST=bob");
    assert_starts_by_itself(&mut bench, "-l walltime=2:00:00", 5 * HOUR);
}

#[test]
fn a_job_must_end_before_the_window_begins() {
    let mut bench = bench("HOSTLIST=n1 STARTTIME=13:00:00 ENDTIME=14:00:00 USERLIST=bob");
    assert_eq!(bench.gets("-l walltime=1:00:00"), "n1:1");
    assert_starts_by_itself(&mut bench, "-l walltime=1:00:01,ncpus=2", 2 * HOUR);
}

#[test]
fn days_and_weeks_recur() {
    let mut weekdays = bench("HOSTLIST=n1 DAYS=MON,TUE,WED,THU,FRI USERLIST=bob");
    assert_starts_by_itself(&mut weekdays, "-l walltime=2:00:00", (12 + 4 * 24) * HOUR);
    let mut weekly =
        bench("HOSTLIST=n1 PERIOD=WEEK WSTARTTIME=1:08:00:00 WENDTIME=3:08:00:00 USERLIST=bob");
    assert_starts_by_itself(&mut weekly, "-l walltime=2:00:00", (2 * 24 - 4) * HOUR);
}

#[test]
fn a_window_beyond_the_depth_stops_no_job() {
    for (depth, holding) in [(2, "n1:1"), (3, "waits")] {
        let mut bench = bench(&format!("HOSTLIST=n1 DAYS=WED DEPTH={depth} USERLIST=bob"));
        assert_eq!(bench.gets("-l walltime=48:00:00"), holding);
    }
}

#[test]
fn maxtime_limits_the_overlap_not_the_walltime() {
    let office = "HOSTLIST=n1 STARTTIME=13:00:00 ENDTIME=17:00:00 MAXTIME=00:30:00";
    assert_eq!(bench(office).gets("-l walltime=1:30:00"), "n1:1");
    assert_starts_by_itself(&mut bench(office), "-l walltime=1:30:01", 5 * HOUR - 1800);
}

#[test]
fn one_core_is_kept_for_the_gpu_queue_and_lent_to_short_jobs() {
    let kept = "PERIOD=INFINITY TASKCOUNT=1 RESOURCES=PROCS:1 CLASSLIST=gpu MAXTIME=00:30:00";
    for (last, holding) in [("-q gpu", "n1:1 gpu 0"), ("-l walltime=30:00", "n1:1")] {
        let mut bench = bench(kept);
        bench.add_queue("gpu", &["resources_default.gres = gpu:1"]);
        let long = [(); 4].map(|()| bench.gets("-l walltime=10:00:00"));
        assert_eq!(long, ["n1:1", "n1:1", "n1:1", "waits"]);
        assert_eq!(bench.gets(last), holding);
    }
}

#[test]
fn an_admitted_job_uses_the_reserved_cores_first() {
    let mut bench = bench("PERIOD=INFINITY TASKCOUNT=2 RESOURCES=PROCS:1 USERLIST=bob");
    bench.qsub("bob", "-l procs=2").unwrap();
    assert_eq!(bench.gets("-l procs=2"), "n1:2");
}

#[test]
fn a_reservation_holds_gpus_and_memory() {
    let kept = "PERIOD=INFINITY TASKCOUNT=1 RESOURCES=PROCS:1,MEM:32768,GRES=gpu:1 USERLIST=bob";
    assert_eq!(bench(kept).gets("-l gpus=1,mem=32gb"), "n1:1 gpu 0");
    assert_eq!([bench(kept).gets("-l gpus=2"), bench(kept).gets("-l mem=33gb")], ["waits"; 2]);
}

#[test]
fn taskcount_takes_whole_nodes_and_moves_off_one_that_is_down() {
    let mut bench = Bench::new(
        "n1 np=2\nn2 np=2\nn3 np=2",
        "SRCFG[r] PERIOD=INFINITY TASKCOUNT=1 USERLIST=bob",
    );
    bench.qmgr("set node n3 state = offline").unwrap();
    assert_eq!([bench.gets("-l procs=2"), bench.gets("")], ["n1:2", "waits"]);
}

#[test]
fn affinity_draws_a_job_to_the_reserved_node_or_away() {
    for (entry, host, holding) in [("alice", "n1", "n1:1"), ("alice-", "n2", "n1:1")] {
        let kept = format!("SRCFG[r] PERIOD=INFINITY HOSTLIST={host} USERLIST={entry}");
        assert_eq!(Bench::new("n1 np=2\nn2 np=2", &kept).gets(""), holding);
    }
}

fn overlapping(first: &str, second: &str) -> Bench {
    let two_cores = "PERIOD=INFINITY TASKCOUNT=2 RESOURCES=PROCS:1";
    let both =
        format!("SRCFG[a] {two_cores} USERLIST={first}\nSRCFG[b] {two_cores} USERLIST={second}");
    Bench::new("n1 np=8", &both)
}

#[test]
fn each_reservation_that_rejects_a_job_takes_its_share_away() {
    for (user, most) in [("alice", 4), ("bob", 6), ("carol", 8)] {
        for (cores, state) in [(most, 'R'), (most + 1, 'Q')] {
            let mut bench = overlapping("bob,carol", "carol");
            let job = bench.qsub(user, &format!("-l procs={cores}"));
            assert_eq!(job.ok().map(|job| bench.state(job)), (cores <= 8).then_some(state));
        }
    }
}

#[test]
fn a_job_that_two_reservations_admit_does_not_delay_the_top_job() {
    let mut bench = overlapping("alice,bob", "bob");
    let running = bench.submit("-l procs=1,walltime=100");
    let top = bench.submit("-l procs=6,walltime=100");
    bench.qsub("bob", "-l procs=2,walltime=1000").unwrap();
    bench.advance(100);
    bench.finish(running);
    assert_eq!(bench.state(top), 'R');
}

#[test]
fn the_use_of_a_reservation_is_added_up_over_jobs_that_have_gone() {
    let mut bench = bench("PERIOD=INFINITY HOSTLIST=n1 USERLIST=alice");
    let job = bench.submit("-l procs=3");
    bench.advance(600);
    bench.end(job, crate::model::ExitStatus(0));
    bench.advance(615);
    let (view, now) = (bench.view(), bench.now);
    let found = ReservedUses::until(view, now).of(&lay_reservations(view, now)[0]);
    assert_eq!(found, Some(ReservedUse { used: 3 * 600, reserved: 4 * 1215 }));
}
