//! What can befall a file.

use std::fs;
use std::os::unix::fs::{FileExt, PermissionsExt};

use super::*;
use crate::batch::testing::declared;

#[test]
fn a_new_store_is_empty_and_private() {
    let place = Place::file();
    let stored = place.open().load(&"elsewhere".into()).unwrap();
    assert_eq!((stored.cluster.server.as_str(), stored.applied), ("elsewhere", None));
    assert_eq!(place.home.store().metadata().unwrap().permissions().mode() & 0o077, 0);
}

fn file_of(place: &Place) -> fs::File {
    fs::File::options().write(true).open(place.home.store()).unwrap()
}

/// Writes over the first page of a table or an index.
fn spoil_page(place: &Place, name: &str) {
    let query = "SELECT (rootpage - 1) * page_size FROM sqlite_schema, pragma_page_size \
                 WHERE name = ?";
    let database = rusqlite::Connection::open(place.home.store()).unwrap();
    let offset: u32 = database.query_row(query, [name], |row| row.get(0)).unwrap();
    file_of(place).write_all_at(&[0; 512], offset.into()).unwrap();
}

#[test]
fn a_damaged_file_is_refused_and_left_as_it_is() {
    type Spoil = fn(&Place);
    let cases: [(Spoil, &str); 8] = [
        (|place| file_of(place).set_len(0).unwrap(), "it is cut to 0 bytes"),
        (|place| file_of(place).set_len(1).unwrap(), "it is cut to 1 bytes"),
        (|place| file_of(place).set_len(40_960).unwrap(), "malformed"),
        (|place| spoil_page(place, "jobs"), "malformed"),
        (|place| spoil_page(place, "scripts"), "malformed"),
        (|place| spoil_page(place, "scripts_by_job"), "malformed"),
        (|place| place.sql("PRAGMA application_id = 7"), "it is another program's database"),
        (|place| fs::write(place.home.store(), "notes\n".repeat(99)).unwrap(), "not a database"),
    ];
    for (spoil, cause) in cases {
        let place = Place::of_format_1();
        spoil(&place);
        let before = fs::read(place.home.store()).unwrap();
        place.assert_refused(&[cause, "lanai restore FILE"]);
        assert!(fs::read(place.home.store()).unwrap() == before, "{cause}");
        let mut backup = Draft::beside(&place.home.store()).unwrap();
        assert!(backup.copy(&place.location).is_err(), "{cause}");
    }
}

#[test]
fn a_missing_file_is_not_made_anew_where_a_server_has_run() {
    let place = Place::file();
    drop(place.take_up().unwrap());
    fs::remove_file(place.home.store()).unwrap();
    place.assert_refused(&["it is missing, though a server has run here", "--empty"]);
    // So did the first release leave a home.
    fs::rename(place.home.next_job(), place.home.server_socket()).unwrap();
    place.assert_refused(&["it is missing"]);
    assert!(!place.home.store().exists());
}

#[test]
fn a_file_that_has_lost_its_log_is_refused() {
    let (place, copy) = (Place::file(), Place::file());
    let mut store = place.take_up().unwrap();
    settle(&place.location);
    store.commit(&busy_server().changes).unwrap();
    fs::copy(place.home.store(), copy.home.store()).unwrap();
    fs::copy(place.home.next_job(), copy.home.next_job()).unwrap();
    copy.assert_refused(&["its next job is 0, but the server here had come to 9"]);
}

#[test]
fn a_backup_never_replaces_a_store_in_use() {
    let place = Place::file();
    let _store = place.take_up().unwrap();
    let refusal = Draft::beside(&place.home.store()).unwrap().save_as(&place.home.store());
    assert!(refusal.unwrap_err().to_string().contains("a store that is in use"));
}

/// The dump has only the fields that format 1 began with.
#[test]
fn the_oldest_store_of_format_1_still_loads_and_its_jobs_go_on() {
    let place = Place::file();
    place.sql(include_str!("format-1.sql"));
    let mut bench = Bench::resume(place.load().unwrap(), declared(NODES, MAUI_CFG), START);
    let states: String = (0..9).map(|job| bench.state(JobId(job))).collect();
    assert_eq!(states, "-CCRHQHRQ");
    assert_eq!([3, 7].map(|job| bench.holding(JobId(job))), ["n1:2", "n1:1 gpu 0"]);
    assert!(bench.view().node(&"n5".into()).unwrap().offline);
    bench.advance(2);
    assert_eq!(bench.state(JobId(8)), 'R');
    assert_eq!(bench.submit("-q brief"), JobId(9));
}
