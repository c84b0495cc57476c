//! Durable state, in SQLite. `docs/architecture.md` describes the format.
//!
//! The one [`Store`] commits groups of changes; a [`Reader`] fetches scripts and environments,
//! which are not kept in memory.

#[cfg(test)]
mod tests;

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, bail};
use bstr::BString;
use rusqlite::{Connection, OpenFlags, OptionalExtension, Transaction, params};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::batch::{Change, Stored};
use crate::model::{
    Array, Cluster, Commons, HostName, Job, JobId, Payload, Queue, Timestamp, UsageWindow,
};

/// Raise it, and add a migration, with any change to the tables or to the JSON in them.
const FORMAT: i32 = 1;
/// "LNAI", so that another program's database is not taken for a store.
const APPLICATION: i32 = 0x4c4e_4149;

const TABLES: &str = "
    CREATE TABLE server (key TEXT PRIMARY KEY, json TEXT NOT NULL) STRICT;
    CREATE TABLE nodes (name TEXT NOT NULL UNIQUE, json TEXT NOT NULL) STRICT;
    CREATE TABLE jobs (id INTEGER PRIMARY KEY, json TEXT NOT NULL) STRICT;
    CREATE TABLE variables (job INTEGER PRIMARY KEY, list BLOB NOT NULL) STRICT;
    CREATE TABLE scripts (job INTEGER NOT NULL, part BLOB NOT NULL) STRICT;
    CREATE INDEX scripts_by_job ON scripts (job);";

/// The rows of the table `server`.
#[derive(Clone, Copy, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
enum Key {
    Name,
    NextJob,
    Settings,
    Queues,
    AppliedFiles,
    Charged,
    Reservations,
}

pub struct Store(Connection);

impl Store {
    /// Makes a new store if there is no file. It never replaces one that it cannot read.
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        // Environments hold secrets. SQLite gives its other files the same mode.
        File::options().create(true).append(true).mode(0o600).open(path)?;
        let mut connection = Connection::open(path)?;
        let number = |name| connection.pragma_query_value(None, name, |row| row.get::<_, i32>(0));
        match (number("application_id")?, number("user_version")?, number("schema_version")?) {
            (APPLICATION, FORMAT, _) => {}
            (APPLICATION, format, _) => {
                bail!(
                    "it has format {format}, and this Lanai reads format {FORMAT}; use a newer Lanai"
                )
            }
            (0, 0, 0) => {
                let transaction = connection.transaction()?;
                transaction.execute_batch(TABLES)?;
                transaction.pragma_update(None, "application_id", APPLICATION)?;
                transaction.pragma_update(None, "user_version", FORMAT)?;
                transaction.commit()?;
            }
            _ => bail!("it is another program's database"),
        }
        connection.pragma_update(None, "journal_mode", "WAL")?;
        connection.pragma_update(None, "synchronous", "FULL")?;
        Ok(Self(connection))
    }

    /// Discards the store that is there.
    pub fn open_empty(path: &Path) -> anyhow::Result<Self> {
        for extension in ["db", "db-wal", "db-shm"] {
            // If one stays, opening it tells why.
            let _ = std::fs::remove_file(path.with_extension(extension));
        }
        Self::open(path)
    }

    /// `server` names a store that has no name yet.
    pub fn load(&self, server: &HostName) -> anyhow::Result<Stored> {
        let mut cluster = Cluster::new(self.value(Key::Name)?.unwrap_or_else(|| server.clone()));
        cluster.next_job = self.value(Key::NextJob)?.unwrap_or_default();
        cluster.settings = self.value(Key::Settings)?.unwrap_or_default();
        cluster.queues = self.value::<Vec<Arc<Queue>>>(Key::Queues)?.unwrap_or_default().into();
        cluster.reservations = self.value(Key::Reservations)?.unwrap_or_default();
        cluster.nodes = self.rows("SELECT name, json FROM nodes ORDER BY rowid", "node")?.into();
        let mut commons = Commons::default();
        self.each_row("SELECT CAST(id AS TEXT), json FROM jobs", "job", |job: Job| {
            cluster.jobs.insert(job.id, Arc::new(commons.share(job)));
        })?;
        let arrays = "SELECT key, json FROM server WHERE key GLOB 'array.*'";
        let arrays = self.rows::<Arc<Array>>(arrays, "the row")?;
        cluster.arrays = arrays.into_iter().map(|array| (array.job.id, array)).collect();
        let endings = "SELECT key, json FROM server WHERE key GLOB 'endings.*'";
        cluster.endings.0 = self.rows::<(JobId, u64)>(endings, "the row")?.into_iter().collect();
        cluster.fairshare.charged = self.value(Key::Charged)?.flatten();
        let windows = "SELECT key, json FROM server WHERE key GLOB 'usage.*'";
        cluster.fairshare.windows =
            self.rows::<(Timestamp, Arc<UsageWindow>)>(windows, "the row")?.into_iter().collect();
        let statistics = "SELECT key, json FROM server WHERE key GLOB 'statistics.*'";
        self.rows(statistics, "the row")?.into_iter().for_each(|row| cluster.statistics.put(row));
        Ok(Stored { cluster, applied: self.value(Key::AppliedFiles)? })
    }

    fn value<T: DeserializeOwned>(&self, key: Key) -> anyhow::Result<Option<T>> {
        let key: &str = key.into();
        let query = "SELECT json FROM server WHERE key = ?";
        let json: Option<String> = self.0.query_row(query, [key], |row| row.get(0)).optional()?;
        let value = json.map(|json| serde_json::from_str(&json)).transpose();
        value.with_context(|| format!("the server's {key} is damaged"))
    }

    fn rows<T: DeserializeOwned>(&self, query: &str, kind: &str) -> anyhow::Result<Vec<T>> {
        let mut all = Vec::new();
        self.each_row(query, kind, |row| all.push(row))?;
        Ok(all)
    }

    fn each_row<T: DeserializeOwned>(
        &self,
        query: &str,
        kind: &str,
        mut take: impl FnMut(T),
    ) -> anyhow::Result<()> {
        let read = |row: &rusqlite::Row| {
            let (name, json): (String, String) = (row.get(0)?, row.get(1)?);
            let value = serde_json::from_str(&json);
            value.map(&mut take).with_context(|| format!("{kind} {name} is damaged"))
        };
        self.0.prepare(query)?.query_and_then([], read)?.collect()
    }

    /// All of `changes` are on disk when this returns, or none.
    pub fn commit<'a>(
        &mut self,
        changes: impl IntoIterator<Item = &'a Change>,
    ) -> anyhow::Result<()> {
        let mut changes = changes.into_iter().peekable();
        if changes.peek().is_some() {
            let transaction = self.0.transaction()?;
            changes.try_for_each(|change| write(&transaction, change))?;
            transaction.commit()?;
        }
        Ok(())
    }
}

fn row(job: JobId) -> i64 {
    job.0.cast_signed()
}

fn write(to: &Transaction, change: &Change) -> anyhow::Result<()> {
    let run = |statement: &str, values: &[&dyn rusqlite::ToSql]| {
        to.prepare_cached(statement)?.execute(values)?;
        anyhow::Ok(())
    };
    let set = |key: Key, json: String| {
        run("INSERT OR REPLACE INTO server VALUES (?, ?)", params![<&str>::from(key), json])
    };
    match change {
        Change::Job(job) => {
            run("INSERT OR REPLACE INTO jobs VALUES (?, ?)", params![row(job.id), json(job)?])
        }
        Change::Variables(job, list) => {
            run("INSERT OR REPLACE INTO variables VALUES (?, ?)", params![row(*job), **list])
        }
        Change::ScriptPart(job, part) => {
            run("INSERT INTO scripts VALUES (?, ?)", params![row(*job), part])
        }
        Change::DropScript(job) => run("DELETE FROM scripts WHERE job = ?", params![row(*job)]),
        Change::DropJob(job) => {
            write(to, &Change::DropScript(*job))?;
            if job.is_array() {
                run("DELETE FROM server WHERE key = 'array.' || ?", params![row(*job)])?;
            }
            run("DELETE FROM variables WHERE job = ?", params![row(*job)])?;
            run("DELETE FROM jobs WHERE id = ?", params![row(*job)])
        }
        Change::Array(array) => {
            let id = row(array.job.id);
            run("DELETE FROM jobs WHERE id = ?", params![id])?;
            run(
                "INSERT OR REPLACE INTO server VALUES ('array.' || ?, ?)",
                params![id, json(array)?],
            )
        }
        Change::Endings(page, bits) => run(
            "INSERT OR REPLACE INTO server VALUES ('endings.' || ?, ?)",
            params![row(*page), json(&(page, bits))?],
        ),
        Change::DropEndings(page) => {
            run("DELETE FROM server WHERE key = 'endings.' || ?", params![row(*page)])
        }
        Change::Node(node) => run(
            "INSERT INTO nodes VALUES (?1, ?2) ON CONFLICT (name) DO UPDATE SET json = ?2",
            params![node.name().as_str(), json(node)?],
        ),
        Change::DropNode(name) => run("DELETE FROM nodes WHERE name = ?", params![name.as_str()]),
        Change::Usage(start, window) => run(
            "INSERT OR REPLACE INTO server VALUES ('usage.' || ?, ?)",
            params![start.0, json(&(start, window))?],
        ),
        Change::DropUsage(start) => {
            run("DELETE FROM server WHERE key = 'usage.' || ?", params![start.0])
        }
        Change::Statistic(row) => run(
            "INSERT OR REPLACE INTO server VALUES ('statistics.' || ?, ?)",
            params![row.key(), json(row)?],
        ),
        Change::DropStatistics => run("DELETE FROM server WHERE key GLOB 'statistics.*'", &[]),
        Change::Charged(charged) => set(Key::Charged, json(charged)?),
        Change::ServerName(name) => set(Key::Name, json(name)?),
        Change::NextJob(job) => set(Key::NextJob, json(job)?),
        Change::Settings(settings) => set(Key::Settings, json(settings)?),
        Change::Queues(queues) => set(Key::Queues, json(&Vec::from_iter(queues))?),
        Change::Reservations(all) => set(Key::Reservations, json(all)?),
        Change::Applied(files) => set(Key::AppliedFiles, json(files)?),
    }
}

fn json(value: &impl Serialize) -> serde_json::Result<String> {
    serde_json::to_string(value)
}

/// Sees what has been committed, and never waits for the writer.
pub struct Reader(Connection);

impl Reader {
    pub fn open(path: &Path) -> rusqlite::Result<Self> {
        Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY).map(Self)
    }

    /// A member has its array's, unless qalter gave it its own.
    pub fn variables(&self, job: JobId) -> rusqlite::Result<BString> {
        let query = "SELECT list FROM variables WHERE job IN (?1, ?2) ORDER BY job = ?1 DESC";
        let mut query = self.0.prepare_cached(query)?;
        query
            .query_row([job, job.array().unwrap_or(job)].map(row), |row| row.get::<_, Vec<u8>>(0))
            .map(Into::into)
    }

    pub fn payload(&self, job: JobId) -> rusqlite::Result<Payload> {
        let owner = job.array().unwrap_or(job);
        let mut query =
            self.0.prepare_cached("SELECT part FROM scripts WHERE job = ? ORDER BY rowid")?;
        let parts: Vec<Vec<u8>> =
            query.query_map([row(owner)], |row| row.get(0))?.collect::<Result<_, _>>()?;
        // Read last: a job that is forgotten meanwhile then fails here, not with half a script.
        Ok(Payload { script: parts.concat(), variables: self.variables(job)? })
    }
}
