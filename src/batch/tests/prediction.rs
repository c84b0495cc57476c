//! Shortest jobs first, and backfill on predicted run times.

use crate::batch::testing::Bench;
use crate::model::{JobId, Seconds};

const PREDICT: &str = "BFPREDICTRUNTIME TRUE";
const LONG: &str = "-l walltime=10:00:00";

/// Runs one job of bob's for each walltime and run time.
fn teach(bench: &mut Bench, runs: &[(u64, u64)]) {
    for (walltime, took) in runs {
        let job = bench.qsub("bob", &format!("-l walltime={walltime}")).unwrap();
        bench.advance(*took);
        bench.finish(job);
    }
}

/// Half of the node is free for an hour, and then alice's job needs all of it. Bob's jobs have
/// asked for ten hours and taken a minute.
fn gap(maui_cfg: &str) -> (Bench, [JobId; 2]) {
    let mut bench = Bench::new("n1 np=4", maui_cfg);
    teach(&mut bench, &[(36_000, 60); 2]);
    let jobs = [2, 4].map(|cores| bench.submit(&format!("-l procs={cores},walltime=1:00:00")));
    (bench, jobs)
}

fn starts(bench: &mut Bench, user: &str, options: &str) -> bool {
    let job = bench.qsub(user, options).unwrap();
    bench.state(job) == 'R'
}

#[test]
fn the_prediction_is_the_mean_of_the_last_two_runs_of_that_walltime_or_of_any() {
    let predicted = |runs: &[(u64, u64)], walltime: u64| {
        let mut bench = Bench::new("n1", PREDICT);
        teach(&mut bench, runs);
        let job = bench.qsub("bob", &format!("-l walltime={walltime}")).unwrap();
        bench.view().predicted_run_time(bench.job(job)).map(|Seconds(it)| it)
    };
    let runs = [(900, 500), (900, 10), (900, 30), (600, 100), (700, 200)];
    assert_eq!([900, 600, 800].map(|it| predicted(&runs, it)), [20, 100, 150].map(Some));
    assert_eq!(predicted(&runs, 150), None);
    assert_eq!(predicted(&runs[..1], 900), None);
    assert_eq!(predicted(&[&runs[..3], &[(600, 4); 8]].concat(), 900), Some(4));
}

#[test]
fn a_job_passes_on_its_prediction_only_where_the_site_asks_for_that() {
    assert!(!starts(&mut gap("").0, "bob", LONG));
    let (mut bench, _) = gap(PREDICT);
    assert!(!starts(&mut bench, "carol", LONG));
    assert!(starts(&mut bench, "bob", LONG));
}

#[test]
fn shortest_first_goes_by_walltimes_or_by_predictions() {
    for (predict, expected) in [("", "QRQ"), (PREDICT, "QQR")] {
        let (mut bench, _) = gap(&format!("BACKFILLPOLICY SHORTESTFIRST\n{predict}"));
        bench.qmgr("set server scheduling = false").unwrap();
        let jobs = [("carol", 30), ("carol", 20), ("bob", 40)].map(|(user, minutes)| {
            bench.qsub(user, &format!("-l procs=2,walltime={minutes}:00")).unwrap()
        });
        bench.qmgr("set server scheduling = true").unwrap();
        assert_eq!(jobs.map(|job| bench.state(job)).iter().collect::<String>(), expected);
    }
}

#[test]
fn a_job_that_outlives_its_prediction_has_all_of_its_walltime() {
    let (mut bench, [running, _]) = gap(PREDICT);
    let job = bench.qsub("bob", "-l walltime=2:00:00").unwrap();
    bench.advance(3600);
    bench.finish(running);
    bench.advance(3600);
    assert!(bench.job(job).running().is_some_and(|run| !run.is_ending()));
}

#[test]
fn wrong_predictions_delay_a_reserved_job_by_one_walltime_at_most() {
    const WALLTIME: u64 = 5000;
    let (mut bench, [running, wide]) = gap(PREDICT);
    let promised = bench.now + Seconds(3600);
    // Two short runs keep bob's prediction low while each third job uses all of its walltime.
    for turn in 0..400 {
        bench.qsub("bob", &format!("-l walltime={WALLTIME}")).unwrap();
        bench.advance(if turn < 30 { 100 } else { 400 });
        for (job, run) in bench.view().cluster.clone().running() {
            let used = run.time_used(bench.now).0;
            let is_short = job.id != running && job.id.0 % 3 > 0;
            if job.id != wide && (is_short || used + 400 > job.request.walltime.0) {
                bench.finish(job.id);
            }
        }
        if let Some(run) = bench.job(wide).running() {
            assert!(promised < run.started && run.started <= promised + Seconds(WALLTIME));
            return;
        }
    }
    panic!("the wide job starves");
}

#[test]
fn nothing_passes_on_a_prediction_beyond_the_first_reserved_start() {
    let (mut bench, [running, wide]) = gap(PREDICT);
    assert!(starts(&mut bench, "bob", "-l walltime=2:00:00"));
    bench.advance(3570);
    bench.finish(running);
    assert_eq!(bench.state(wide), 'Q');
    assert!(!starts(&mut bench, "bob", LONG));
}

#[test]
fn a_standing_reservation_goes_by_walltimes() {
    let night = "SRCFG[night] STARTTIME=20:00:00 ENDTIME=23:00:00 HOSTLIST=n1 USERLIST=alice";
    let mut bench = Bench::new("n1 np=4", &format!("{PREDICT}\n{night}"));
    teach(&mut bench, &[(600, 60); 2]);
    bench.submit("-l procs=2,walltime=1:00:00");
    bench.submit("-l procs=4,walltime=1:00:00");
    assert!(!starts(&mut bench, "bob", LONG));
    assert!(starts(&mut bench, "bob", "-l walltime=7:00:00"));
}

#[test]
fn licences_that_are_due_are_not_taken_on_other_nodes() {
    let mut bench = Bench::new("n1\nn2\nn3", &format!("{PREDICT}\nNODECFG[GLOBAL] GRES=lic:2"));
    teach(&mut bench, &[(36_000, 600); 2]);
    bench.submit("-l nodes=n1,gres=lic:1,walltime=300");
    bench.submit("-l nodes=n1,gres=lic:2,walltime=300");
    assert!(!starts(&mut bench, "bob", &format!("{LONG},gres=lic:1")));
}
