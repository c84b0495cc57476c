use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use tempfile::TempDir;

use super::*;
use crate::batch::testing::{Bench, START, declared};
use crate::batch::{Attempt, Delivery};
use crate::model::{ExitStatus, JobState, Node};

fn new_path() -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("state.db");
    (folder, path)
}

fn load(path: &Path) -> anyhow::Result<Stored> {
    Store::open(path)?.load(&"elsewhere".into())
}

fn refusal(path: &Path) -> String {
    load(path).map(drop).unwrap_err().to_string()
}

fn sql(path: &Path, statements: &str) {
    Connection::open(path).unwrap().execute_batch(statements).unwrap();
}

const NODES: &str = "n1 np=8 gpus=2 ib\nn2 np=8 gpus=4\nn3 np=2\nn4 np=1";
const MAUI_CFG: &str = "NODECFG[GLOBAL] GRES=abaqus:4\nNODECFG[n1] GRES=scratch:9";

/// A server that has made every kind of change, with a job in every state.
fn busy_server() -> Bench {
    let mut bench = Bench::new(NODES, MAUI_CFG);
    bench.add_queue("brief", &["keep_completed = 0", "acl_hosts = n3", "resources_max.mem = 1gb"]);
    bench
        .qmgr("delete node n4\ncreate node n5 np = 1\nset node n5 state = offline, note = fan")
        .unwrap();
    let forgotten = bench.submit("-q brief");
    bench.finish(forgotten);
    let ended = bench.submit("-l procs=2,gres=gpu:1/job -A lab -N ended");
    bench.end(ended, ExitStatus::OVER_WALLTIME);
    let deleted = bench.submit("-h -l qos=high");
    bench.qdel("root", deleted).unwrap();
    let cancelled = bench.submit("-l nodes=n1:ppn=2:ib,mem=1gb,gres=scratch:2,abaqus");
    bench.qdel("alice", cancelled).unwrap();
    bench.submit("-h -l nodes=2:gpus=1#excl");
    bench.submit("-l nodes=n5");
    bench.submit("-h -l gpus=4");
    bench.qmgr("set node n2 gpus = 3").unwrap();
    bench.delivers = false;
    bench.submit("-l gpus=1");
    let refused = bench.submit("");
    bench.batch.delivered(Attempt::of(bench.job(refused)), Delivery::Refused("no".into()), START);
    bench.settle();
    bench
}

#[test]
fn what_was_committed_is_what_the_server_had() {
    let ((_folder, path), bench) = (new_path(), busy_server());
    let arriving =
        Job { id: JobId(99), state: JobState::Arriving, ..(**bench.job(JobId(4))).clone() };
    let arriving = Arc::new(arriving);
    let mut store = Store::open(&path).unwrap();
    store.commit(bench.changes.iter().chain([&Change::Job(arriving.clone())])).unwrap();
    drop(store);

    let (Stored { cluster, applied }, had) = (load(&path).unwrap(), &bench.view().cluster);
    assert_eq!(*cluster.jobs, had.jobs.update(arriving.id, arriving));
    assert_eq!((&cluster.server, cluster.next_job), (&had.server, had.next_job));
    assert_eq!((&cluster.settings, &cluster.queues), (&had.settings, &had.queues));
    let unheard = had.nodes.iter().map(|node| Node { contact: None, ..(**node).clone() });
    itertools::assert_equal(cluster.nodes.iter().map(|node| (**node).clone()), unheard);
    assert!(
        bench
            .changes
            .iter()
            .any(|it| matches!(it, Change::Applied(it) if Some(it) == applied.as_ref()))
    );
}

#[test]
fn a_script_comes_back_in_order_and_goes_before_the_environment() {
    let ((_folder, path), job) = (new_path(), JobId(JobId::LAST_NUMBER));
    let mut store = Store::open(&path).unwrap();
    let reader = Reader::open(&path).unwrap();
    let variables = BString::from(&b"A=\xff"[..]);
    let parts = [(job, "z\0"), (JobId(1), "other"), (job, "a")];
    store.commit([&Change::Variables(job, variables.clone())]).unwrap();
    store.commit(&parts.map(|(job, part)| Change::ScriptPart(job, part.into()))).unwrap();
    assert_eq!(
        reader.payload(job).unwrap(),
        Payload { script: "z\0a".into(), variables: variables.clone() }
    );
    store.commit([&Change::DropScript(job)]).unwrap();
    assert_eq!(reader.payload(job).unwrap(), Payload { script: Vec::new(), variables });
    store.commit([&Change::DropJob(job)]).unwrap();
    assert!(reader.payload(job).is_err());
}

#[test]
fn an_array_is_stored_with_its_members_their_endings_and_one_script() {
    let ((_folder, path), mut bench) = (new_path(), Bench::new("n1 np=1", ""));
    let array = bench.submit("-t 1-500 -v A=1");
    bench.finish(array.member(1));
    let mut store = Store::open(&path).unwrap();
    store.commit(bench.changes.iter().chain([&Change::ScriptPart(array, "true".into())])).unwrap();
    let (cluster, had) = (load(&path).unwrap().cluster, &bench.view().cluster);
    assert_eq!(
        (&cluster.jobs, &cluster.arrays, &cluster.endings),
        (&had.jobs, &had.arrays, &had.endings)
    );
    let payload = Reader::open(&path).unwrap().payload(array.member(2)).unwrap();
    assert_eq!(payload.script, b"true");
    assert!(payload.variables.to_string().contains(",A=1,"));

    bench.changes.clear();
    bench.qdel("alice", array).unwrap();
    bench.bury();
    bench.advance(301);
    bench.advance(10);
    store.commit(&bench.changes).unwrap();
    let cluster = load(&path).unwrap().cluster;
    assert!(cluster.jobs.is_empty() && cluster.arrays.is_empty());
    assert_eq!(cluster.member_count(array).ended(), 500);
    assert!(Reader::open(&path).unwrap().variables(array).is_err());
}

#[test]
fn a_commit_that_fails_leaves_nothing() {
    let (_folder, path) = new_path();
    let mut store = Store::open(&path).unwrap();
    sql(&path, "DROP TABLE scripts");
    assert!(store.commit(&[Change::NextJob(JobId(5)), Change::DropScript(JobId(1))]).is_err());
    assert_eq!(load(&path).unwrap().cluster.next_job, JobId(0));
}

#[test]
fn a_new_store_is_empty_and_private() {
    let (_folder, path) = new_path();
    let stored = load(&path).unwrap();
    assert_eq!((stored.cluster.server.as_str(), stored.applied), ("elsewhere", None));
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0);
}

#[test]
fn a_file_that_cannot_be_read_is_refused_and_left_as_it_is() {
    type Spoil = fn(&Path);
    let cases: [(Spoil, &str); 4] = [
        (
            |path| {
                load(path).unwrap();
                sql(path, "PRAGMA user_version = 99");
            },
            "it has format 99",
        ),
        (
            |path| {
                load(path).unwrap();
                sql(path, "INSERT INTO jobs VALUES (7, '{}')");
            },
            "job 7 is damaged",
        ),
        (|path| sql(path, "CREATE TABLE recipes (name)"), "it is another program's database"),
        (|path| std::fs::write(path, "notes\n".repeat(99)).unwrap(), "not a database"),
    ];
    for (spoil, cause) in cases {
        let (_folder, path) = new_path();
        spoil(&path);
        let (before, refusal) = (std::fs::read(&path).unwrap(), refusal(&path));
        assert!(refusal.contains(cause), "{refusal}");
        assert_eq!(std::fs::read(&path).unwrap(), before);
    }
}

/// The dump is never written again: a field that is added needs a default, or a migration.
#[test]
fn a_store_of_format_1_still_loads_and_its_jobs_go_on() {
    let (_folder, path) = new_path();
    sql(&path, include_str!("format-1.sql"));
    let mut bench = Bench::resume(load(&path).unwrap(), declared(NODES, MAUI_CFG), START);
    let states: String = (0..9).map(|job| bench.state(JobId(job))).collect();
    assert_eq!(states, "-CCRHQHRQ");
    assert_eq!([3, 7].map(|job| bench.holding(JobId(job))), ["n1:2", "n1:1 gpu 0"]);
    assert!(bench.view().node(&"n5".into()).unwrap().offline);
    bench.advance(2);
    assert_eq!(bench.state(JobId(8)), 'R');
    assert_eq!(bench.submit("-q brief"), JobId(9));
}
