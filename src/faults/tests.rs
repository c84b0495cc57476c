use strum::EnumCount;

use super::*;
use crate::store::Store;

#[test]
fn no_seed_breaks_a_promise() {
    let report = Report::of(&std::env::var("LANAI_SEEDS").unwrap_or("0..200".into())).unwrap();
    println!("{report}");
    assert!(report.is_clean());
    assert!(report.seeds < 100 || report.counts.len() == Count::COUNT, "something never happens");
}

#[test]
fn a_seed_always_tells_the_same_story() {
    let [first, second] = [(); 2].map(|()| Report::of("1").unwrap().to_string());
    assert!(first.lines().count() > 50);
    assert_eq!(first, second);
}

#[test]
fn the_server_may_die_on_either_side_of_every_commit() {
    let commits = |seed| Story { seed, ..Story::default() }.tell().0.counts[&Count::Commits];
    let (seed, commits) = (0..).map(|seed| (seed, commits(seed))).find(|it| it.1 < 25).unwrap();
    for boundary in 0..2 * commits {
        let (world, verdict) = Story { seed, crash_at: Some(boundary), ..Story::default() }.tell();
        verdict.unwrap_or_else(|violation| panic!("seed {seed} at {boundary}: {violation}"));
        assert!(world.counts.contains_key(&Count::Crashes));
    }
}

#[test]
fn every_planted_fault_is_found() {
    // To save time, each search begins at a seed that has found the fault before.
    let plants = [
        (Plant::ReplyBeforeCommit, Broken::Lost, 0),
        (Plant::OrderBeforeCommit, Broken::StartedTwice, 0),
        (Plant::DoubtIsAbsence, Broken::StartedTwice, 0),
        (Plant::TwoPassesAtOnce, Broken::HeldTwice, 29),
        (Plant::NoStamps, Broken::StartedTwice, 31),
        (Plant::StepsUnnoticed, Broken::Lost, 72),
        (Plant::ScriptsStay, Broken::Leaked, 0),
        (Plant::NoTimers, Broken::Unfinished, 0),
        (Plant::ReservationUnread, Broken::Reservation, 9),
        (Plant::LimitsUnread, Broken::Limit, 7),
    ];
    for (plant, expected, first) in plants {
        let breaks = |seed: &u64| {
            let (_, verdict) = Story { seed: *seed, plant: Some(plant), ..Story::default() }.tell();
            verdict.is_err_and(|Violation(broken, _)| broken == expected)
        };
        let seed = (first..first + 1000).find(breaks);
        println!("{plant:?} is found by {seed:?}");
        assert!(seed.is_some());
    }
}

#[test]
fn the_disk_holds_what_the_real_store_does() {
    for seed in 0..3 {
        let story = Story { seed, is_traced: true, ..Story::default() };
        let folder = tempfile::tempdir().unwrap();
        let mut store = Store::open(&folder.path().join("lanai.db")).unwrap();
        let (mut disk, journal) = (disk::Disk::new(story), story.tell().0.disk.journal);
        for changes in journal.chunks(journal.len() / 4) {
            store.commit(changes).unwrap();
            changes.iter().for_each(|change| disk.write(change.clone()));
            let [real, model] =
                [store.load(&"head".into()).unwrap(), disk.load().unwrap()].map(|it| {
                    let crate::model::Cluster { jobs, arrays, nodes, queues, settings, .. } =
                        it.cluster;
                    let rest = (it.cluster.endings, it.cluster.next_job, it.cluster.reservations);
                    (jobs, arrays, nodes, queues, settings, rest, it.applied)
                });
            assert_eq!(real, model);
        }
    }
}
