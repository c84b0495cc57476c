//! The tables in a database that several servers share.
//!
//! They lie in the schema `lanai`, beside two rows. In `lease` the leader shows that it lives (see
//! [`election`]). In `fence` are its term and the count of its commits: each commit begins by
//! raising that count, which only the leader of that term can.

mod address;
mod election;
mod pending;
mod session;
mod tls;

use std::sync::Arc;

pub use address::Address;
use anyhow::{bail, ensure};
pub use election::{Candidate, Turn};
use pending::Pending;
use postgres::fallible_iterator::FallibleIterator;
use postgres::types::Type;
use postgres::{Client, IsolationLevel};
use session::Session;
pub use session::is_outage;

use super::rows::{Key, Row, Table};
use super::{Deposed, EachRow, Engine, FORMAT, Lease, Work, check_format};

/// An index takes no long key, and users choose the names in those of statistics.
const TABLES: &str = "
    CREATE SCHEMA IF NOT EXISTS lanai;
    CREATE TABLE lanai.server (key TEXT NOT NULL, json TEXT NOT NULL);
    CREATE UNIQUE INDEX ON lanai.server (md5(key));
    CREATE TABLE lanai.nodes (name TEXT PRIMARY KEY, json TEXT NOT NULL, place BIGSERIAL);
    CREATE TABLE lanai.jobs (id BIGINT PRIMARY KEY, json TEXT NOT NULL);
    CREATE TABLE lanai.variables (job BIGINT PRIMARY KEY, list BYTEA NOT NULL);
    CREATE TABLE lanai.scripts (
        job BIGINT, part BYTEA NOT NULL, place BIGSERIAL, PRIMARY KEY (job, place));
    CREATE TABLE lanai.lease (term BIGINT NOT NULL, beat BIGINT NOT NULL, holder TEXT);
    CREATE TABLE lanai.fence (term BIGINT NOT NULL, commits BIGINT NOT NULL);
    CREATE TABLE lanai.format (number INTEGER NOT NULL);
    INSERT INTO lanai.lease VALUES (0, 0, NULL);
    INSERT INTO lanai.fence VALUES (0, 0);";

/// Ends the transaction that a frozen or cut-off writer has left open, if `$1` is the term.
const EVICT: &str = "
    SELECT pg_terminate_backend(pid) FROM pg_locks
    WHERE relation = 'lanai.fence'::regclass AND mode = 'RowExclusiveLock'
      AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
      AND pid <> pg_backend_pid() AND EXISTS (SELECT FROM lanai.lease WHERE term = $1)";

pub struct Postgres {
    session: Session,
    lease: Lease,
    /// Term 0 is nobody's.
    term: i64,
    commits: i64,
}

/// A connection that reads for the leader, and waits out an outage for as long as that leads.
pub fn follow(address: &Arc<Address>, lease: Lease) -> Postgres {
    Postgres { session: Session::new(address), lease, term: 0, commits: 0 }
}

pub fn read(address: &Arc<Address>) -> anyhow::Result<Postgres> {
    let mut engine = follow(address, Lease::default());
    ensure!(engine.session.once(has_tables)?, "that database holds no store");
    Ok(engine)
}

/// Refuses tables of another format.
fn has_tables(client: &mut Client) -> anyhow::Result<bool> {
    let query = "SELECT FROM pg_tables WHERE schemaname = 'lanai' AND tablename = 'format'";
    if client.query_typed(query, &[])?.is_empty() {
        return Ok(false);
    }
    check_format(client.query_typed_one("SELECT number FROM lanai.format", &[])?.try_get(0)?)?;
    Ok(true)
}

fn provide_tables(client: &mut Client) -> anyhow::Result<()> {
    if has_tables(client)? {
        return Ok(());
    }
    let encoding: String = client.query_typed_one("SHOW server_encoding", &[])?.try_get(0)?;
    ensure!(encoding == "UTF8", "its encoding is {encoding}; make the database with UTF8");
    // Statements that are sent together are one transaction.
    let made =
        client.batch_execute(&format!("{TABLES} INSERT INTO lanai.format VALUES ({FORMAT})"));
    // Another server may have been quicker.
    if made.is_err() && has_tables(client)? { Ok(()) } else { Ok(made?) }
}

fn select(table: Table, condition: &str) -> String {
    let (key, value) = table.columns();
    let order = if matches!(table, Table::Nodes | Table::Scripts) { "ORDER BY place" } else { "" };
    format!("SELECT {key}, {value} FROM lanai.{table} {condition} {order}")
}

impl Engine for Postgres {
    fn scan(&mut self, tables: &[Table], each: EachRow) -> anyhow::Result<()> {
        self.session.once(|client| {
            let snapshot = client.build_transaction().read_only(true);
            let mut snapshot = snapshot.isolation_level(IsolationLevel::RepeatableRead).start()?;
            for &table in tables {
                let none: [(i64, Type); 0] = [];
                let mut rows = snapshot.query_typed_raw(&select(table, ""), none)?;
                while let Some(row) = rows.next()? {
                    let key = match table.is_by_job() {
                        true => Key::Job(row.try_get(0)?),
                        false => Key::Name(row.try_get(0)?),
                    };
                    let value = match table.holds_json() {
                        true => row.try_get::<_, &str>(1)?.as_bytes(),
                        false => row.try_get(1)?,
                    };
                    each(Row { table, key, value })?;
                }
            }
            Ok(snapshot.commit()?)
        })
    }

    fn fetch(&mut self, table: Table, job: i64) -> anyhow::Result<Option<Vec<u8>>> {
        let query = select(table, &format!("WHERE {} = $1", table.columns().0));
        self.session.persistently(&self.lease, |client| {
            let rows = client.query_typed(&query, &[(&job, Type::INT8)])?;
            let parts: Vec<&[u8]> =
                rows.iter().map(|row| row.try_get(1)).collect::<Result<_, _>>()?;
            Ok((!parts.is_empty()).then(|| parts.concat()))
        })
    }

    fn transact(&mut self, work: Work) -> anyhow::Result<()> {
        let (term, count, mut is_retry) = (self.term, self.commits + 1, false);
        ensure!(term > 0, "it is open only for reading");
        self.session.persistently(&self.lease, |client| {
            if std::mem::replace(&mut is_retry, true) {
                client.query_typed(EVICT, &[(&term, Type::INT8)])?;
            }
            let mut transaction = client.transaction()?;
            let numbers = [(&term as _, Type::INT8), (&count as _, Type::INT8)];
            let raise = "UPDATE lanai.fence SET commits = $2 WHERE term = $1 AND commits = $2 - 1";
            if transaction.execute_typed(raise, &numbers)? == 0 {
                // The last try may have been committed, and only its answer lost.
                let is_done = "SELECT FROM lanai.fence WHERE term = $1 AND commits = $2";
                if transaction.query_typed(is_done, &numbers)?.is_empty() {
                    bail!(Deposed::Replaced);
                }
                return Ok(());
            }
            let mut pending = Pending::new(transaction);
            work(&mut |edit| Ok(pending.add(edit)?))?;
            Ok(pending.commit()?)
        })?;
        self.commits = count;
        Ok(())
    }
}
