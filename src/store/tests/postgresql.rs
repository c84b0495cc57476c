//! Leading, fencing, broken connections, passwords and TLS.

use super::*;

fn next_job(number: u64) -> [Change; 1] {
    [Change::NextJob(JobId(number))]
}

fn database_of(place: &Place) -> &Arc<Address> {
    let Location::Postgres(address) = &place.location else { panic!("it is a file") };
    address
}

#[test]
#[ignore = "needs PostgreSQL"]
fn one_leads_until_it_resigns() {
    let place = Place::database();
    let mut candidates = ["a", "b"].map(|name| Candidate::new(database_of(&place), name));
    let turns = std::thread::scope(|scope| {
        let looks = candidates.each_mut().map(|it| scope.spawn(|| it.look().unwrap()));
        looks.map(|look| look.join().unwrap())
    });
    let (store, standby) = match turns {
        [Turn::Mine(store), Turn::Of { leader, .. }] if leader == "a" => (store, 1),
        [Turn::Of { leader, .. }, Turn::Mine(store)] if leader == "b" => (store, 0),
        _ => panic!("not one leader"),
    };
    let refusal = Store::take(&place.location).map(drop).unwrap_err().to_string();
    assert!(refusal.contains(" leads there; stop"), "{refusal}");
    let lease = store.lease();
    assert!(lease.holds());
    drop(store);
    assert!(!lease.holds());
    assert!(matches!(candidates[standby].look().unwrap(), Turn::Mine(_)));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_deposed_leader_commits_nothing_even_from_the_middle_of_a_transaction() {
    let place = Place::database();
    let (mut old, mut new) = (place.open(), None);
    old.commit(&next_job(1)).unwrap();
    let frozen = old.engine.transact(&mut |edit| {
        rows::write(&Change::NextJob(JobId(2)), edit)?;
        // It sends what has gathered, so that the row is locked.
        edit(Edit::DeleteStatistics)?;
        place.sql("UPDATE lease SET holder = NULL");
        new.insert(place.open()).commit(&next_job(7))
    });
    assert!(is_passing(&frozen.unwrap_err()));
    assert!(old.commit(&next_job(3)).unwrap_err().is::<Deposed>());
    drop(old);
    assert_eq!(place.load().unwrap().cluster.next_job, JobId(7));
    new.as_mut().unwrap().commit(&next_job(8)).unwrap();
}

#[test]
#[ignore = "needs PostgreSQL"]
fn broken_connections_are_made_again_and_no_commit_counts_twice() {
    let (place, job) = (Place::database(), JobId(1));
    let mut store = place.open();
    let mut reader = store.reader().unwrap();
    let part =
        |text: &str| [Change::Variables(job, "A".into()), Change::ScriptPart(job, text.into())];
    let break_all = "SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity \
                     WHERE datname = current_database() AND pid <> pg_backend_pid()";
    store.commit(&part("a")).unwrap();
    reader.payload(job).unwrap();
    place.sql(break_all);
    store.commit(&part("b")).unwrap();
    // As if this commit had been made, and the connection had broken before its answer.
    place.sql("INSERT INTO scripts VALUES (1, 'c'); UPDATE fence SET commits = commits + 1");
    place.sql(break_all);
    store.commit(&part("c")).unwrap();
    store.commit(&part("d")).unwrap();
    assert_eq!(reader.payload(job).unwrap().script, b"abcd");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_password_may_lie_in_a_file_and_a_wrong_one_is_no_outage() {
    let url = new_database();
    let (credentials, rest) = url.split_once('@').unwrap();
    let (user, password) = credentials.rsplit_once(':').unwrap();
    let file = tempfile::NamedTempFile::new().unwrap();
    let address = address(&format!("{user}@{rest}?password_file={}", file.path().display()));
    std::fs::write(&file, "mistyped\n").unwrap();
    let refusal = address.connect().map(drop).unwrap_err();
    let text = format!("{refusal:#}");
    assert!(text.contains("authentication failed") && !text.contains("mistyped"), "{text}");
    assert!(!is_passing(&refusal));
    std::fs::write(&file, format!("{password}\r\n")).unwrap();
    address.connect().unwrap();
}

/// The server's certificate is for `localhost`, and signed by `ca.crt`.
#[test]
#[ignore = "needs PostgreSQL"]
fn sslmode_decides_what_is_encrypted_and_checked() {
    let (url, folder) = (new_database(), env::var("LANAI_TEST_CERTIFICATES").unwrap());
    for (host, mode, authority, encrypts) in [
        ("localhost", "disable", None, Some(false)),
        ("localhost", "prefer", None, Some(true)),
        ("127.0.0.1", "require", None, Some(true)),
        ("localhost", "require", Some("stranger"), None),
        ("127.0.0.1", "verify-ca", Some("ca"), Some(true)),
        ("localhost", "verify-ca", Some("stranger"), None),
        ("localhost", "verify-full", Some("ca"), Some(true)),
        ("127.0.0.1", "verify-full", Some("ca"), None),
        ("localhost", "verify-full", None, None),
    ] {
        let roots = authority.map(|it| format!("&sslrootcert={folder}/{it}.crt"));
        let url = format!("{url}?sslmode={mode}{}", roots.unwrap_or_default());
        let address = url.replace("@localhost", &format!("@{host}")).parse::<Address>();
        let client = address.and_then(|it| it.connect()).inspect_err(|it| assert!(!is_passing(it)));
        let query = "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()";
        let answer = client.ok().map(|mut it| it.query_one(query, &[]).unwrap().get::<_, bool>(0));
        assert_eq!(answer, encrypts, "{host} {mode} {authority:?}");
    }
}
