//! Those in [`both`] run on each engine. The ones on PostgreSQL need the server of `.ci/postgres`.

mod both;
mod files;
mod postgresql;

use std::env;
use std::io::Read;

use tempfile::TempDir;

use super::*;
use crate::batch::testing::{Bench, START};
use crate::batch::{Attempt, Delivery};
use crate::model::ExitStatus;
use crate::site::Home;

/// A home, and where its store is to be.
struct Place {
    home: Home,
    location: Location,
    _folder: TempDir,
}

fn address(url: &str) -> Arc<Address> {
    Arc::new(url.parse().unwrap())
}

/// The URL of a new database.
fn new_database() -> String {
    let server = env::var("LANAI_TEST_POSTGRES").expect("run this through .ci/postgres");
    let name = format!("test_{}", fastrand::u64(..));
    let mut client = address(&format!("{server}/postgres")).connect().unwrap();
    client.batch_execute(&format!("CREATE DATABASE {name}")).unwrap();
    format!("{server}/{name}")
}

impl Place {
    fn file() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::at(folder.path().into());
        Self { location: Location::File(home.store()), home, _folder: folder }
    }

    fn database() -> Self {
        Self { location: Location::Postgres(address(&new_database())), ..Self::file() }
    }

    /// With the file that version 0.1.0 wrote in a sandbox that had every kind of row.
    fn of_format_1() -> Self {
        let (place, mut bytes) = (Self::file(), Vec::new());
        let packed = include_bytes!("format-1.db.gz").as_slice();
        flate2::read::GzDecoder::new(packed).read_to_end(&mut bytes).unwrap();
        std::fs::write(place.home.store(), bytes).unwrap();
        place
    }

    fn open(&self) -> Store {
        Store::take(&self.location).unwrap()
    }

    fn load(&self) -> anyhow::Result<Stored> {
        Store::look_at(&self.location)?.load(&"elsewhere".into())
    }

    /// As a server that starts.
    fn take_up(&self) -> Result<Store, String> {
        let store = match self.location {
            Location::File(_) => Store::of_home(&self.home),
            Location::Postgres(_) => Store::take(&self.location),
        };
        (store.and_then(|mut it| it.take_up(&self.home, &"head".into()).map(|_| it)))
            .map_err(|cause| format!("{:#}", refusal(&self.location, &self.home, cause)))
    }

    #[track_caller]
    fn assert_refused(&self, words: &[&str]) {
        let refusal = self.take_up().map(drop).unwrap_err();
        assert!(words.iter().all(|word| refusal.contains(word)), "{refusal}");
    }

    fn sql(&self, statements: &str) {
        match &self.location {
            Location::File(path) => {
                rusqlite::Connection::open(path).unwrap().execute_batch(statements).unwrap();
            }
            Location::Postgres(address) => {
                let statements = format!("SET search_path = lanai; {statements}");
                address.connect().unwrap().batch_execute(&statements).unwrap();
            }
        }
    }

    /// Only the nodes keep the order in which they are read.
    fn rows(&self) -> Vec<(Table, String, BString)> {
        let mut rows = Vec::new();
        let mut add = |Row { table, key, value }: Row| {
            rows.push((table, key.to_string(), value.into()));
            Ok(())
        };
        Store::look_at(&self.location).unwrap().engine.scan(&Table::ALL, &mut add).unwrap();
        rows.sort_by_key(|(table, key, _)| (*table, (*table != Table::Nodes).then(|| key.clone())));
        rows
    }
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
