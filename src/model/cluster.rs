//! The whole state of a server.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use imbl::{OrdMap, Vector};

use super::{HostName, Job, JobId, Node, Queue, QueueName, Reservations, Run, Settings};

/// What [`Node::abandoned`] was of the nodes that have been deleted.
pub type Remains = BTreeMap<HostName, BTreeSet<JobId>>;

/// Cheap to clone: a copy shares its structure with the original.
#[derive(Clone, Debug)]
pub struct Cluster {
    pub server: HostName,
    pub settings: Arc<Settings>,
    pub queues: Vector<Arc<Queue>>,
    /// In the order of the nodes file.
    pub nodes: Vector<Arc<Node>>,
    pub remains: Arc<Remains>,
    pub jobs: super::Jobs,
    pub arrays: OrdMap<JobId, Arc<super::Array>>,
    pub endings: super::Endings,
    pub next_job: JobId,
    pub reservations: Arc<Reservations>,
    pub fairshare: super::Ledger,
    pub statistics: super::Statistics,
}

impl Cluster {
    pub fn new(server: HostName) -> Self {
        Self {
            server,
            settings: Arc::default(),
            queues: Vector::new(),
            nodes: Vector::new(),
            remains: Arc::default(),
            jobs: <_>::default(),
            arrays: OrdMap::new(),
            endings: <_>::default(),
            next_job: JobId::default(),
            reservations: Arc::default(),
            fairshare: <_>::default(),
            statistics: <_>::default(),
        }
    }

    pub fn queue(&self, name: &QueueName) -> Option<&Arc<Queue>> {
        self.queues.iter().find(|queue| queue.name == *name)
    }

    pub fn running(&self) -> impl Iterator<Item = (&Arc<Job>, &Run)> {
        self.jobs.running().values().filter_map(|job| Some((job, job.running()?)))
    }

    /// Those with a share on the node of exactly this name.
    pub fn running_on(&self, node: &HostName) -> impl Iterator<Item = (&Arc<Job>, &Run)> + use<'_> {
        self.jobs.on_node(node).filter_map(|job| Some((job, job.running()?)))
    }

    /// `12.head`.
    pub fn full_id(&self, id: JobId) -> String {
        format!("{id}.{}", self.server)
    }

    /// Reads `12`, `12.head`, `12.head@head` and any id that a table has cut short.
    pub fn job_id(&self, text: &str) -> Option<JobId> {
        let id = text.split_once('@').map_or(text, |(id, _)| id);
        let (number, server) = id.split_once('.').unwrap_or((id, ""));
        let ours = self.server.as_str().to_lowercase().starts_with(&server.to_lowercase())
            || self.server.is_same_host(&server.into());
        number.parse().ok().filter(|_| ours)
    }

    pub fn find_job(&self, text: &str) -> Option<&Arc<Job>> {
        self.jobs.get(&self.job_id(text)?)
    }
}
