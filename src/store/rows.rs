//! The format: which rows a change writes, and what the rows say when they are read.

use std::fmt;
use std::sync::Arc;

use anyhow::{anyhow, bail, ensure};
use serde::Serialize;
use serde::de::{DeserializeOwned, Error};

use super::{Damage, EachEdit};
use crate::batch::{Change, Stored};
use crate::model::{Array, Cluster, Commons, HostName, Job, JobId, Queue};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Table {
    Server,
    Nodes,
    Jobs,
    Variables,
    /// A job may have several rows here, which make up its script.
    Scripts,
}

impl Table {
    pub const ALL: [Self; 5] =
        [Self::Server, Self::Nodes, Self::Jobs, Self::Variables, Self::Scripts];
    pub const IN_MEMORY: [Self; 3] = [Self::Server, Self::Nodes, Self::Jobs];

    /// The names of the key and of the value.
    pub fn columns(self) -> (&'static str, &'static str) {
        match self {
            Self::Server => ("key", "json"),
            Self::Nodes => ("name", "json"),
            Self::Jobs => ("id", "json"),
            Self::Variables => ("job", "list"),
            Self::Scripts => ("job", "part"),
        }
    }

    pub fn is_by_job(self) -> bool {
        !matches!(self, Self::Server | Self::Nodes)
    }

    pub fn holds_json(self) -> bool {
        Self::IN_MEMORY.contains(&self)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Key<'a> {
    Name(&'a str),
    Job(i64),
}

impl Key<'_> {
    pub fn number(job: JobId) -> i64 {
        job.0.cast_signed()
    }

    fn of(job: JobId) -> Self {
        Self::Job(Self::number(job))
    }
}

impl fmt::Display for Key<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => name.fmt(f),
            Self::Job(number) => number.fmt(f),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Row<'a> {
    pub table: Table,
    pub key: Key<'a>,
    pub value: &'a [u8],
}

#[derive(Clone, Copy, Debug)]
pub enum Edit<'a> {
    /// It replaces the row of that key, but adds to a script.
    Put(Row<'a>),
    Delete(Table, Key<'a>),
    DeleteStatistics,
    DeleteAll,
}

/// The keys of the table `server`. Those of which there are many go on after a dot.
#[derive(Clone, Copy, strum::Display, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
enum Entry {
    Name,
    NextJob,
    Settings,
    Queues,
    AppliedFiles,
    Charged,
    Reservations,
    Remains,
    Array,
    Endings,
    Usage,
    Statistics,
    MovedTo,
}

impl Entry {
    fn of(self, which: impl fmt::Display) -> String {
        format!("{self}.{which}")
    }
}

fn put(edit: EachEdit, table: Table, key: Key, value: &impl Serialize) -> anyhow::Result<()> {
    edit(Edit::Put(Row { table, key, value: &serde_json::to_vec(value)? }))
}

fn set(edit: EachEdit, key: impl ToString, value: &impl Serialize) -> anyhow::Result<()> {
    put(edit, Table::Server, Key::Name(&key.to_string()), value)
}

fn unset(edit: EachEdit, key: &str) -> anyhow::Result<()> {
    edit(Edit::Delete(Table::Server, Key::Name(key)))
}

pub fn write(change: &Change, edit: EachEdit) -> anyhow::Result<()> {
    match change {
        Change::Job(job) => put(edit, Table::Jobs, Key::of(job.id), job),
        Change::Variables(job, list) => {
            edit(Edit::Put(Row { table: Table::Variables, key: Key::of(*job), value: list }))
        }
        Change::ScriptPart(job, part) => {
            edit(Edit::Put(Row { table: Table::Scripts, key: Key::of(*job), value: part }))
        }
        Change::DropScript(job) => edit(Edit::Delete(Table::Scripts, Key::of(*job))),
        Change::DropJob(job) => {
            if job.is_array() {
                unset(edit, &Entry::Array.of(Key::of(*job)))?;
            }
            let tables = [Table::Scripts, Table::Variables, Table::Jobs];
            tables.into_iter().try_for_each(|table| edit(Edit::Delete(table, Key::of(*job))))
        }
        Change::Array(array) => {
            edit(Edit::Delete(Table::Jobs, Key::of(array.job.id)))?;
            set(edit, Entry::Array.of(Key::of(array.job.id)), array)
        }
        Change::Endings(page, bits) => set(edit, Entry::Endings.of(Key::of(*page)), &(page, bits)),
        Change::DropEndings(page) => unset(edit, &Entry::Endings.of(Key::of(*page))),
        Change::Node(node) => put(edit, Table::Nodes, Key::Name(node.name().as_str()), node),
        Change::DropNode(name) => edit(Edit::Delete(Table::Nodes, Key::Name(name.as_str()))),
        Change::Usage(start, window) => set(edit, Entry::Usage.of(start.0), &(start, window)),
        Change::DropUsage(start) => unset(edit, &Entry::Usage.of(start.0)),
        Change::Statistic(row) => set(edit, Entry::Statistics.of(row.key()), row),
        Change::DropStatistics => edit(Edit::DeleteStatistics),
        Change::Charged(charged) => set(edit, Entry::Charged, charged),
        Change::ServerName(name) => set(edit, Entry::Name, name),
        Change::NextJob(job) => set(edit, Entry::NextJob, job),
        Change::Settings(settings) => set(edit, Entry::Settings, settings),
        Change::Queues(queues) => set(edit, Entry::Queues, &Vec::from_iter(queues)),
        Change::Remains(all) => set(edit, Entry::Remains, all),
        Change::Reservations(all) => set(edit, Entry::Reservations, all),
        Change::Applied(files) => set(edit, Entry::AppliedFiles, files),
    }
}

/// From now on the store is refused, with the place to which it has moved.
pub fn retire(successor: &str, edit: EachEdit) -> anyhow::Result<()> {
    set(edit, Entry::MovedTo, &successor)
}

/// Gathers the rows of a store.
pub struct Loader {
    stored: Stored,
    commons: Commons,
    pub is_blank: bool,
    pub moved_to: Option<String>,
}

fn read<T: DeserializeOwned>(json: &[u8]) -> serde_json::Result<T> {
    // One check of the whole is quicker than one of each string.
    serde_json::from_str(str::from_utf8(json).map_err(Error::custom)?)
}

impl Loader {
    pub fn new(server: &HostName) -> Self {
        let stored = Stored { cluster: Cluster::new(server.clone()), applied: None };
        Self { stored, commons: Commons::default(), is_blank: true, moved_to: None }
    }

    pub fn add(&mut self, row: Row) -> anyhow::Result<()> {
        self.is_blank = false;
        self.take(row).map_err(|cause| {
            let what = match (row.table, row.key) {
                (_, Key::Job(number)) => format!("job {}", JobId(number.cast_unsigned())),
                (Table::Nodes, name) => format!("node {name}"),
                (_, key) => format!("the server's {key}"),
            };
            anyhow!(Damage(format!("{what} is damaged: {cause}")))
        })
    }

    fn take(&mut self, Row { table, key, value }: Row) -> anyhow::Result<()> {
        let cluster = &mut self.stored.cluster;
        match (table, key) {
            (Table::Server, Key::Name(key)) => self.take_entry(key, value)?,
            (Table::Nodes, _) => cluster.nodes.push_back(read(value)?),
            (Table::Jobs, _) => {
                let job: Job = read(value)?;
                ensure!(key == Key::of(job.id), "it says that it is job {}", job.id);
                cluster.jobs.insert(job.id, Arc::new(self.commons.share(job)));
            }
            _ => {}
        }
        Ok(())
    }

    fn take_entry(&mut self, key: &str, json: &[u8]) -> serde_json::Result<()> {
        let Stored { cluster, applied } = &mut self.stored;
        // A later Lanai may add, within a format, an entry that the state can do without.
        let Ok(entry) = key.split('.').next().unwrap_or(key).parse() else { return Ok(()) };
        match entry {
            Entry::Name => cluster.server = read(json)?,
            Entry::NextJob => cluster.next_job = read(json)?,
            Entry::Settings => cluster.settings = read(json)?,
            Entry::Queues => cluster.queues = read::<Vec<Arc<Queue>>>(json)?.into(),
            Entry::AppliedFiles => *applied = read(json)?,
            Entry::Charged => cluster.fairshare.charged = read(json)?,
            Entry::Remains => cluster.remains = read(json)?,
            Entry::Reservations => cluster.reservations = read(json)?,
            Entry::Array => {
                let array: Arc<Array> = read(json)?;
                cluster.arrays.insert(array.job.id, array);
            }
            Entry::Endings => cluster.endings.0.extend([read::<(JobId, u64)>(json)?]),
            Entry::Usage => {
                let (start, window) = read(json)?;
                cluster.fairshare.windows.insert(start, window);
            }
            Entry::Statistics => cluster.statistics.put(read(json)?),
            Entry::MovedTo => self.moved_to = read(json)?,
        }
        Ok(())
    }

    pub fn finish(self) -> anyhow::Result<Stored> {
        match self.moved_to {
            Some(place) => bail!("it has moved to {place}; use that one, or move it back"),
            None => Ok(self.stored),
        }
    }
}
