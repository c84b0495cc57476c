//! Durable state, in SQLite or PostgreSQL. `docs/architecture.md` describes the format.
//!
//! The one [`Store`] commits groups of changes; a [`Reader`] fetches scripts and environments,
//! which are not kept in memory. Both speak in [`rows`] to an [`Engine`]. A database in PostgreSQL
//! is shared: a [`Candidate`] waits its turn there, and may act only while its [`Lease`] holds.

mod copy;
mod home;
mod lease;
mod postgresql;
mod rows;
mod sqlite;
#[cfg(test)]
mod tests;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, bail};
use bstr::BString;
pub use copy::{Draft, relocate};
pub use home::{Mark, refusal};
pub use lease::{Deposed, Lease};
pub use postgresql::{Address, Candidate, Turn};
use rows::{Edit, Key, Loader, Row, Table};
use sqlite::Sqlite;

use crate::batch::{Change, Stored};
use crate::model::{HostName, JobId, Payload};

/// Raise it, and add a migration, with any change to the tables or to the JSON in them.
const FORMAT: i32 = 1;

#[derive(Clone)]
pub enum Location {
    File(PathBuf),
    Postgres(Arc<Address>),
}

impl Location {
    /// The variable that stands for `--store`.
    pub const VARIABLE: &str = "LANAI_STORE";

    /// Whether several servers may take turns on it.
    pub fn is_shared(&self) -> bool {
        matches!(self, Self::Postgres(_))
    }
}

/// Without a password.
impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(f),
            Self::Postgres(address) => address.fmt(f),
        }
    }
}

/// What only a backup can mend.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Damage(String);

/// Whether `error` comes of a shared store that is out of reach for now, or has another leader.
pub fn is_passing(error: &anyhow::Error) -> bool {
    error.is::<Deposed>() || postgresql::is_outage(error)
}

fn check_format(format: i32) -> anyhow::Result<()> {
    match format {
        FORMAT => Ok(()),
        ..FORMAT => bail!(Damage(format!("it has format {format}, which no Lanai writes"))),
        _ => {
            bail!("it has format {format}, and this Lanai reads format {FORMAT}; use a newer Lanai")
        }
    }
}

type EachRow<'a> = &'a mut dyn FnMut(Row) -> anyhow::Result<()>;
type EachEdit<'a> = &'a mut dyn FnMut(Edit) -> anyhow::Result<()>;
type Work<'a> = &'a mut dyn FnMut(EachEdit) -> anyhow::Result<()>;

/// A connection to the tables.
trait Engine: Send {
    /// The rows of `tables` as they were at one moment. Nodes and scripts keep their order.
    fn scan(&mut self, tables: &[Table], each: EachRow) -> anyhow::Result<()>;

    /// The values that `table` has for `job`, joined; `None` if there are none.
    fn fetch(&mut self, table: Table, job: i64) -> anyhow::Result<Option<Vec<u8>>>;

    /// Makes all of the edits of `work` durable, or none. It may call `work` again.
    fn transact(&mut self, work: Work) -> anyhow::Result<()>;
}

pub struct Store {
    engine: Box<dyn Engine>,
    location: Location,
    lease: Lease,
    mark: Option<Mark>,
}

impl Store {
    fn new(engine: impl Engine + 'static, location: Location, lease: Lease) -> Self {
        Self { engine: Box::new(engine), location, lease, mark: None }
    }

    /// Makes a new store if there is no file. It never replaces one that it cannot read.
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        Ok(Self::new(Sqlite::open(path)?, Location::File(path.into()), Lease::default()))
    }

    /// Discards the store that is there.
    pub fn open_empty(path: &Path) -> anyhow::Result<Self> {
        for file in sqlite::files(path) {
            // If one stays, opening it tells why.
            let _ = std::fs::remove_file(file);
        }
        Self::open(path)
    }

    /// Only to be read, which a server does not hinder.
    pub fn look_at(location: &Location) -> anyhow::Result<Self> {
        let (at, lease) = (location.clone(), Lease::default());
        Ok(match location {
            Location::File(path) => Self::new(Sqlite::read(path)?, at, lease),
            Location::Postgres(address) => Self::new(postgresql::read(address)?, at, lease),
        })
    }

    /// For a command that writes. The caller keeps servers from a file; a database is refused if
    /// one leads there.
    pub fn take(location: &Location) -> anyhow::Result<Self> {
        match location {
            Location::File(path) => Self::open(path),
            Location::Postgres(address) => Candidate::new(address, "a command").take_if_idle(),
        }
    }

    pub fn lease(&self) -> Lease {
        self.lease.clone()
    }

    pub fn reader(&self) -> anyhow::Result<Reader> {
        Ok(Reader(match &self.location {
            Location::File(path) => Box::new(Sqlite::read(path)?),
            Location::Postgres(address) => Box::new(postgresql::follow(address, self.lease())),
        }))
    }

    /// `server` names a store that has no name yet.
    pub fn load(&mut self, server: &HostName) -> anyhow::Result<Stored> {
        self.read(server)?.finish()
    }

    fn read(&mut self, server: &HostName) -> anyhow::Result<Loader> {
        let mut loader = Loader::new(server);
        self.engine.scan(&Table::IN_MEMORY, &mut |row| loader.add(row))?;
        Ok(loader)
    }

    /// All of `changes` are on disk when this returns, or none.
    pub fn commit<'a>(
        &mut self,
        changes: impl IntoIterator<Item = &'a Change>,
    ) -> anyhow::Result<()> {
        let changes = Vec::from_iter(changes);
        if changes.is_empty() {
            return Ok(());
        }
        let write = |edit: EachEdit| changes.iter().try_for_each(|it| rows::write(it, edit));
        self.engine.transact(&mut |edit| write(edit))?;
        let next_job = changes.iter().rev().find_map(|change| match change {
            Change::NextJob(job) => Some(*job),
            _ => None,
        });
        if let Some((mark, next_job)) = self.mark.as_ref().zip(next_job) {
            // A mark that lags behind only proves less.
            let _ = mark.set(next_job);
        }
        Ok(())
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        self.lease.resign();
    }
}

/// Leaves all of a store in its one file, for whoever copies that after the server has stopped.
pub fn settle(location: &Location) {
    if let Location::File(path) = location
        && let Err(error) = sqlite::checkpoint(path)
    {
        tracing::warn!("the last changes stay in {location}-wal: {error}");
    }
}

/// Sees what has been committed, and never waits for the writer.
pub struct Reader(Box<dyn Engine>);

impl Reader {
    /// A member has its array's, unless qalter gave it its own.
    pub fn variables(&mut self, job: JobId) -> anyhow::Result<BString> {
        let list = match (self.0.fetch(Table::Variables, Key::number(job))?, job.array()) {
            (None, Some(array)) => self.0.fetch(Table::Variables, Key::number(array))?,
            (own, _) => own,
        };
        list.map(Into::into).with_context(|| format!("the store has no environment of job {job}"))
    }

    pub fn payload(&mut self, job: JobId) -> anyhow::Result<Payload> {
        let script = self.0.fetch(Table::Scripts, Key::number(job.array().unwrap_or(job)))?;
        // Read last: a job that is forgotten meanwhile then fails here, not with half a script.
        Ok(Payload { script: script.unwrap_or_default(), variables: self.variables(job)? })
    }
}
