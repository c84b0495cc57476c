//! What each engine must do.

use super::*;
use crate::batch::testing::declared;
use crate::model::{Job, JobState, Node, Timestamp};

macro_rules! on_both_engines {
    ($($test:ident,)*) => {
        mod sqlite {$(
            #[test]
            fn $test() {
                super::$test(&super::Place::file());
            }
        )*}
        mod postgresql {$(
            #[test]
            #[ignore = "needs PostgreSQL"]
            fn $test() {
                super::$test(&super::Place::database());
            }
        )*}
    };
}

on_both_engines! {
    what_was_committed_is_what_the_server_had,
    a_script_comes_back_in_order_and_goes_before_the_environment,
    an_array_is_stored_with_its_members_their_endings_and_one_script,
    the_changes_of_a_commit_count_in_their_order,
    statistics_take_any_name_and_can_be_reset,
    a_commit_that_fails_leaves_nothing,
    a_damaged_row_and_a_newer_format_are_refused,
    a_home_that_has_served_never_starts_empty_or_behind,
    a_backup_is_of_one_moment,
    a_restored_backup_replaces_all_and_keeps_what_was_there,
    a_store_moves_there_and_back_unchanged,
    the_store_of_the_first_release_loads_and_its_jobs_go_on,
}

fn what_was_committed_is_what_the_server_had(place: &Place) {
    let bench = busy_server();
    let arriving =
        Job { id: JobId(99), state: JobState::Arriving, ..(**bench.job(JobId(4))).clone() };
    let arriving = Arc::new(arriving);
    place.open().commit(bench.changes.iter().chain([&Change::Job(arriving.clone())])).unwrap();

    let (Stored { cluster, applied }, had) = (place.load().unwrap(), &bench.view().cluster);
    itertools::assert_equal(cluster.jobs.values(), had.jobs.values().chain([&arriving]));
    assert_eq!((&cluster.server, cluster.next_job), (&had.server, had.next_job));
    assert_eq!((&cluster.settings, &cluster.queues), (&had.settings, &had.queues));
    let unheard = had.nodes.iter().map(|node| Node { contact: None, ..(**node).clone() });
    itertools::assert_equal(cluster.nodes.iter().map(|node| (**node).clone()), unheard);
    let is_applied =
        |it: &Change| matches!(it, Change::Applied(it) if Some(it) == applied.as_ref());
    assert!(bench.changes.iter().any(is_applied));
}

fn a_script_comes_back_in_order_and_goes_before_the_environment(place: &Place) {
    let (mut store, job) = (place.open(), JobId(JobId::LAST_NUMBER));
    let mut reader = store.reader().unwrap();
    let (variables, long) = (BString::from(&b"A=\xff"[..]), "x".repeat(3 << 20));
    let parts = [(job, "z\0"), (JobId(1), "other"), (job, &long), (job, "b"), (job, "a")];
    store.commit([&Change::Variables(job, variables.clone())]).unwrap();
    store.commit(&parts.map(|(job, part)| Change::ScriptPart(job, part.into()))).unwrap();
    let script = format!("z\0{long}ba").into();
    assert!(reader.payload(job).unwrap() == Payload { script, variables: variables.clone() });
    store.commit([&Change::DropScript(job)]).unwrap();
    assert_eq!(reader.payload(job).unwrap(), Payload { script: Vec::new(), variables });
    store.commit([&Change::DropJob(job)]).unwrap();
    assert!(reader.payload(job).is_err());
}

fn an_array_is_stored_with_its_members_their_endings_and_one_script(place: &Place) {
    let (mut store, mut bench) = (place.open(), Bench::new("n1 np=1", ""));
    let array = bench.submit("-t 1-500 -v A=1");
    bench.finish(array.member(1));
    store.commit(bench.changes.iter().chain([&Change::ScriptPart(array, "true".into())])).unwrap();
    let (cluster, had) = (place.load().unwrap().cluster, &bench.view().cluster);
    itertools::assert_equal(cluster.jobs.values(), had.jobs.values());
    assert_eq!((&cluster.arrays, &cluster.endings), (&had.arrays, &had.endings));
    let payload = store.reader().unwrap().payload(array.member(2)).unwrap();
    assert_eq!(payload.script, b"true");
    assert!(payload.variables.to_string().contains(",A=1,"));

    bench.changes.clear();
    bench.qdel("alice", array).unwrap();
    bench.bury();
    bench.advance(301);
    bench.advance(10);
    store.commit(&bench.changes).unwrap();
    let cluster = place.load().unwrap().cluster;
    assert!(cluster.jobs.is_empty() && cluster.arrays.is_empty());
    assert_eq!(cluster.member_count(array).ended(), 500);
    assert!(store.reader().unwrap().variables(array).is_err());
}

fn the_changes_of_a_commit_count_in_their_order(place: &Place) {
    let (mut store, job) = (place.open(), JobId(1));
    let nodes = Bench::new("c\nb\na\nd", "").view().cluster.nodes.clone();
    let put = |index: usize| Change::Node(nodes[index].clone());
    let remove = |index: usize| Change::DropNode(nodes[index].name().clone());
    let part = |text: &str| Change::ScriptPart(job, text.into());
    store
        .commit(&[put(0), put(1), put(2), part("old"), Change::Variables(job, "A".into())])
        .unwrap();
    store.commit(&[remove(0), put(3), put(0), put(1), put(3), put(2), remove(2)]).unwrap();
    let remains = Arc::new(crate::model::Remains::from([("a".into(), [job].into())]));
    store.commit(&[Change::Remains(Arc::default()), Change::Remains(remains.clone())]).unwrap();
    assert_eq!(place.load().unwrap().cluster.remains, remains);
    store.commit(&[part("gone"), Change::DropScript(job), part("new")]).unwrap();
    let loaded = place.load().unwrap().cluster.nodes;
    itertools::assert_equal(loaded.iter().map(|node| node.name().as_str()), ["b", "d", "c"]);
    assert_eq!(store.reader().unwrap().payload(job).unwrap().script, b"new");
}

fn statistics_take_any_name_and_can_be_reset(place: &Place) {
    let (mut store, mut bench) = (place.open(), Bench::new("n1", ""));
    let mut random = fastrand::Rng::with_seed(1);
    let account: String = (0..9000).map(|_| random.alphanumeric()).collect();
    let job = bench.submit(&format!("-A {account}"));
    bench.advance(5);
    bench.finish(job);
    bench.advance(300);
    store.commit(&bench.changes).unwrap();
    assert!(place.rows().iter().any(|(_, key, _)| key.ends_with(&account)));
    store.commit(bench.changes.iter().chain([&Change::DropStatistics])).unwrap();
    assert!(place.load().unwrap().cluster.statistics.tallies.is_empty());
}

fn a_commit_that_fails_leaves_nothing(place: &Place) {
    let mut store = place.open();
    place.sql("DROP TABLE scripts");
    assert!(store.commit(&[Change::NextJob(JobId(5)), Change::DropScript(JobId(1))]).is_err());
    assert_eq!(place.load().unwrap().cluster.next_job, JobId(0));
}

fn a_damaged_row_and_a_newer_format_are_refused(place: &Place) {
    place.open().commit(&busy_server().changes).unwrap();
    for (damage, words) in [
        ("UPDATE jobs SET id = 77 WHERE id = 7", "job 77 is damaged: it says that it is job 7"),
        ("UPDATE nodes SET json = '{}' WHERE name = 'n2'", "node n2 is damaged: missing field"),
        ("UPDATE server SET json = '[' WHERE key = 'queues'", "the server's queues is damaged"),
    ] {
        place.sql(damage);
        place.assert_refused(&[words, "lanai restore"]);
    }
    place.sql(match place.location {
        Location::File(_) => "PRAGMA user_version = 2",
        Location::Postgres(_) => "UPDATE format SET number = 2",
    });
    let refusal = place.take_up().map(drop).unwrap_err();
    assert!(refusal.ends_with("format 2, and this Lanai reads format 1; use a newer Lanai"));
}

fn a_home_that_has_served_never_starts_empty_or_behind(place: &Place) {
    place.take_up().unwrap().commit(&[3, 12].map(|it| Change::NextJob(JobId(it)))).unwrap();
    drop(place.take_up().unwrap());
    place.sql("UPDATE server SET json = '11' WHERE key = 'next_job'");
    place.assert_refused(&["its next job is 11, but the server here had come to 12", "restore"]);
    place.sql("DELETE FROM server");
    place.assert_refused(&["it is empty, though a server has run here", "lanai restore"]);
}

fn a_backup_is_of_one_moment(place: &Place) {
    let mut store = place.open();
    store.commit([&Change::NextJob(JobId(1))]).unwrap();
    let mut tables = Vec::new();
    let mut commit_meanwhile = |row: Row| {
        tables.push(row.table);
        store.commit(&[Change::NextJob(JobId(2)), Change::Variables(JobId(1), "A".into())])
    };
    let mut source = Store::look_at(&place.location).unwrap();
    source.engine.scan(&Table::ALL, &mut commit_meanwhile).unwrap();
    assert_eq!((tables, place.rows().len()), (vec![Table::Server], 2));
}

fn a_restored_backup_replaces_all_and_keeps_what_was_there(place: &Place) {
    let backup = Place::of_format_1();
    place.open().commit(&busy_server().changes).unwrap();
    let before = place.rows();
    let mut draft = Draft::beside(&place.home.store()).unwrap();
    draft.copy(&backup.location).unwrap();
    let kept = draft.replace(&place.location).unwrap().unwrap();
    assert_eq!(place.rows(), backup.rows());
    let kept = Place { location: Location::File(kept.join("lanai.db")), ..Place::file() };
    assert_eq!(kept.rows(), before);
}

fn a_store_moves_there_and_back_unchanged(there: &Place) {
    let (here, occupied) = (Place::of_format_1(), Place::of_format_1());
    let (rows, refusal) = (here.rows(), |from: &Place, to: &Place| {
        format!("{:#}", relocate(&from.location, &to.location).map(drop).unwrap_err())
    });
    assert!(refusal(there, &Place::file()).starts_with("nothing is moved"));
    relocate(&here.location, &there.location).unwrap();
    assert_eq!(there.rows(), rows);
    here.assert_refused(&[&format!("it has moved to {}", there.location)]);
    assert!(refusal(there, &occupied).ends_with("it holds a store already"));
    relocate(&there.location, &here.location).unwrap();
    assert_eq!(here.rows(), rows);
    there.assert_refused(&["it has moved to /"]);
}

/// The file is never written again: a field that is added needs a default, or a migration.
fn the_store_of_the_first_release_loads_and_its_jobs_go_on(place: &Place) {
    let fixture = Place::of_format_1();
    relocate(&fixture.location, &place.location).unwrap();
    let stored = place.load().unwrap();
    let cluster = &stored.cluster;
    let [array, held_array] = [9, 12].map(|number| JobId(number).as_array());
    assert_eq!(cluster.reservations.administrative[0].name(), "maint.0".into());
    assert_eq!(cluster.fairshare.windows[&Timestamp(1_798_156_800)].total, 6.0);
    assert!(cluster.fairshare.charged.is_some() && !cluster.statistics.tallies.is_empty());
    let counts = [array, held_array].map(|id| cluster.member_count(id));
    let counts = counts.map(|it| [it.waiting, it.running, it.succeeded, it.unstarted]);
    assert_eq!(counts, [[1, 1, 1, 1], [989, 0, 0, 11]]);
    let payload = Store::look_at(&place.location).unwrap().reader().unwrap().payload(JobId(4));
    let Payload { script, variables } = payload.unwrap();
    assert!(script == b"echo waits\n" && variables.to_string().contains("COLOUR=blue"));

    let site = declared("g1 np=8 gpus=4\nn1 np=2\nn2 np=2", "NODECFG[GLOBAL] GRES=abaqus:4");
    let mut bench = Bench::resume(stored, site, Timestamp(1_798_225_860));
    bench.report_all();
    let states = |bench: &Bench| (0..12).map(|job| bench.state(JobId(job))).collect::<String>();
    assert_eq!(states(&bench), "CCRRQHHWQ-CS");
    assert_eq!(bench.holding(JobId(2)), "g1:2 gpu 0,1");
    assert_eq!(bench.view().policy.backfill.depth, Some(7));
    // One of the four GPUs is offline, so job 4 waits for these two.
    bench.finish(JobId(2));
    assert_eq!(states(&bench), "CCCRRHRWQ-CS");
    assert_eq!(bench.submit(""), JobId(13));
}
