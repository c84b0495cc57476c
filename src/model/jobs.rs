//! All jobs, with the indexes that spare an event a look at each of them.

use std::ops::Deref;
use std::sync::Arc;

use imbl::{OrdMap, OrdSet, ordmap};

use super::{Bytes, Hold, HostName, HostShare, Job, JobId, JobState, QueueName, UserName};

/// Reads as a map by id. Cheap to clone.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Jobs {
    all: OrdMap<JobId, Arc<Job>>,
    unended: OrdMap<JobId, Arc<Job>>,
    running: OrdMap<JobId, Arc<Job>>,
    by_node: OrdSet<(HostName, JobId)>,
    /// Those that wait in a routing queue.
    detained: OrdSet<JobId>,
    kinds: Counts<JobKind>,
    appetites: Counts<Appetite>,
}

/// What jobs are counted by.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct JobKind {
    pub phase: Phase,
    pub queue: QueueName,
    pub user: UserName,
}

/// A job's state, as Torque tells them apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    Transit,
    Queued,
    Held,
    /// For its start time.
    Waiting,
    Running,
    Suspended,
    Complete,
}

/// What a queued job asks of the sizes that moms measure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Appetite {
    pub swap_per_task: Bytes,
    pub disk_per_task: Bytes,
    pub tasks: u64,
}

/// No count is zero.
type Counts<K> = OrdMap<K, u64>;

impl Phase {
    pub fn of(job: &Job) -> Self {
        match job.state {
            JobState::Arriving => Self::Transit,
            JobState::Queued { .. } if job.holds.iter().all(|it| *it == Hold::Routing) => {
                Self::Queued
            }
            JobState::Queued { .. } if job.holds.first() == Some(&Hold::StartTime) => Self::Waiting,
            JobState::Queued { .. } => Self::Held,
            JobState::Running(ref run) if run.suspended.is_some() => Self::Suspended,
            JobState::Running(_) => Self::Running,
            JobState::Complete(_) => Self::Complete,
        }
    }

    pub fn letter(self) -> char {
        match self {
            Self::Transit => 'T',
            Self::Queued => 'Q',
            Self::Held => 'H',
            Self::Waiting => 'W',
            Self::Running => 'R',
            Self::Suspended => 'S',
            Self::Complete => 'C',
        }
    }
}

impl JobKind {
    pub fn of(job: &Job) -> Self {
        let (queue, user) = (job.credentials.class.clone(), job.credentials.user.clone());
        Self { phase: Phase::of(job), queue, user }
    }
}

impl Appetite {
    fn of(job: &Job) -> Option<Self> {
        let (request, options) = (&job.request, &job.request.options);
        let (swap_per_task, disk_per_task) = (options.swap_per_task, options.disk_per_task);
        (job.is_queued() && (swap_per_task.0 > 0 || disk_per_task.0 > 0)).then(|| Self {
            swap_per_task,
            disk_per_task,
            tasks: request.tasks(),
        })
    }
}

impl Jobs {
    /// Gives the job that it replaces. `id` is that of `job`.
    pub fn insert(&mut self, id: JobId, job: Arc<Job>) -> Option<Arc<Job>> {
        let before = self.all.insert(id, job.clone());
        self.reindex(id, before.as_deref(), Some(&job));
        match job.state {
            JobState::Complete(_) => self.unended.remove(&id),
            _ => self.unended.insert(id, job.clone()),
        };
        if job.running().is_some() {
            self.running.insert(id, job);
        }
        before
    }

    pub fn remove(&mut self, id: &JobId) -> Option<Arc<Job>> {
        let before = self.all.remove(id);
        self.unended.remove(id);
        self.reindex(*id, before.as_deref(), None);
        before
    }

    /// Touches an index only if it changes, since that copies a part of it.
    fn reindex(&mut self, id: JobId, before: Option<&Job>, after: Option<&Job>) {
        if before.and_then(Job::running).is_some() && after.and_then(Job::running).is_none() {
            self.running.remove(&id);
        }
        if !nodes_of(before).eq(nodes_of(after)) {
            nodes_of(before).for_each(|node| drop(self.by_node.remove(&(node.clone(), id))));
            self.by_node.extend(nodes_of(after).map(|node| (node.clone(), id)));
        }
        let is_detained = |job: &Job| job.is_queued() && job.holds.contains(&Hold::Routing);
        match (before.is_some_and(is_detained), after.is_some_and(is_detained)) {
            (false, true) => drop(self.detained.insert(id)),
            (true, false) => drop(self.detained.remove(&id)),
            _ => {}
        }
        recount(&mut self.kinds, before.map(JobKind::of), after.map(JobKind::of));
        recount(&mut self.appetites, before.and_then(Appetite::of), after.and_then(Appetite::of));
    }

    /// Without those that only `keep_completed` keeps, which may be most.
    pub fn unended(&self) -> &OrdMap<JobId, Arc<Job>> {
        &self.unended
    }

    /// Those that hold resources.
    pub fn running(&self) -> &OrdMap<JobId, Arc<Job>> {
        &self.running
    }

    /// Those that hold resources on the node of exactly this name.
    pub fn on_node(&self, node: &HostName) -> impl Iterator<Item = &Arc<Job>> + use<'_> {
        let pairs = self.by_node.range((node.clone(), JobId(0))..=(node.clone(), JobId(u64::MAX)));
        pairs.filter_map(|(_, id)| self.running.get(id))
    }

    /// Those that wait in a routing queue.
    pub fn detained(&self) -> impl Iterator<Item = &Arc<Job>> {
        self.detained.iter().filter_map(|id| self.all.get(id))
    }

    /// How many there are of each kind that has any.
    pub fn kinds(&self) -> impl Iterator<Item = (&JobKind, u64)> {
        self.kinds.iter().map(|(kind, count)| (kind, *count))
    }

    /// Whether any is queued, with or without a hold.
    pub fn has_queued(&self) -> bool {
        let mut phases = self.kinds.keys().map(|kind| kind.phase);
        phases.find(|it| *it > Phase::Transit).is_some_and(|it| it < Phase::Running)
    }

    /// Each one once.
    pub fn appetites(&self) -> impl Iterator<Item = &Appetite> {
        self.appetites.keys()
    }
}

fn nodes_of(job: Option<&Job>) -> impl Iterator<Item = &HostName> {
    let shares: &[HostShare] = job.and_then(Job::running).map_or(&[], |run| &run.allocation.hosts);
    shares.iter().map(|share| &share.node)
}

fn recount<K: Ord + Clone>(counts: &mut Counts<K>, before: Option<K>, after: Option<K>) {
    if before == after {
        return;
    }
    if let Some(key) = before {
        match counts.get_mut(&key) {
            Some(count @ 2..) => *count -= 1,
            _ => drop(counts.remove(&key)),
        }
    }
    if let Some(key) = after {
        *counts.entry(key).or_default() += 1;
    }
}

impl Deref for Jobs {
    type Target = OrdMap<JobId, Arc<Job>>;

    fn deref(&self) -> &Self::Target {
        &self.all
    }
}

impl<'a> IntoIterator for &'a Jobs {
    type Item = (&'a JobId, &'a Arc<Job>);
    type IntoIter = ordmap::Iter<'a, JobId, Arc<Job>, imbl::shared_ptr::DefaultSharedPtr>;

    fn into_iter(self) -> Self::IntoIter {
        self.all.iter()
    }
}

impl Extend<(JobId, Arc<Job>)> for Jobs {
    fn extend<I: IntoIterator<Item = (JobId, Arc<Job>)>>(&mut self, jobs: I) {
        jobs.into_iter().for_each(|(id, job)| drop(self.insert(id, job)));
    }
}

impl FromIterator<(JobId, Arc<Job>)> for Jobs {
    fn from_iter<I: IntoIterator<Item = (JobId, Arc<Job>)>>(jobs: I) -> Self {
        let mut all = Self::default();
        all.extend(jobs);
        all
    }
}
