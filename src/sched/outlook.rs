//! What queries read from a finished pass.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::amounts::{Amounts, Slot};
use super::board::Candidate;
use super::inventory::Host;
use super::offer::Offer;
use super::timeline::Layer;
use super::{HostIndex, Pass, PlannedJob, Reservation, Resource, Wait};
use crate::model::{HostName, Job, JobId, PartitionName, Timestamp};

/// What one node could do for a waiting job at once.
#[derive(Debug, Serialize, Deserialize)]
pub struct NodeChance {
    pub node: HostName,
    pub partition: PartitionName,
    pub idle_cores: u64,
    /// How many of the job's tasks it could take.
    pub tasks: u64,
    /// Why it could take none.
    pub obstacle: Option<Obstacle>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", tag = "kind", content = "resource")]
pub enum Obstacle {
    /// It is not one of the queue's hosts.
    Queue,
    /// The job names other nodes.
    HostList,
    Partition,
    Features,
    Lacks(Resource),
    /// It is down, offline or full.
    Unavailable,
    Reserved,
}

impl<'a> Pass<'a> {
    pub fn plan_of(&self, job: JobId) -> Option<&PlannedJob> {
        self.planned.iter().find(|planned| planned.job.id == job)
    }

    /// [`Pass::explain`] for many eligible jobs. Those of one shape share an answer, unless the
    /// pass has started them, planned for them or preempted for them.
    pub fn explainer(&self) -> impl FnMut(&'a Arc<Job>) -> Option<Wait> {
        let starting: HashSet<_> = self.plan.starts.iter().map(|start| start.job.id).collect();
        let preempting: HashSet<_> = self.plan.preemptions.iter().map(|it| it.by).collect();
        let mut by_shape = HashMap::new();
        move |job| {
            if starting.contains(&job.id) {
                Some(Wait::Starting)
            } else if self.plan_of(job.id).is_none()
                && !preempting.contains(&job.id)
                && let Some(at) = self.queue.position(job.id)
            {
                let shape = self.shape(&self.queue.entrants[at]);
                by_shape.entry(shape).or_insert_with(|| self.explain(job)).clone()
            } else {
                self.explain(job)
            }
        }
    }

    /// Whether `reservation` keeps the job off a node that it could use.
    pub fn is_in_the_way(&self, reservation: &Reservation, job: &'a Arc<Job>) -> bool {
        self.candidate(job).is_some_and(|candidate| {
            let wanted = candidate.interval(reservation.interval.start.max(self.now));
            reservation.admits(job, &candidate.terms, wanted).is_none()
                && (reservation.pools_for(job)
                    || reservation.shares.iter().any(|it| candidate.demand.could_use(it.host)))
        })
    }

    /// What each node could do for a waiting job at once.
    pub fn chances(&self, job: &'a Arc<Job>) -> Vec<NodeChance> {
        let Some(candidate) = self.candidate(job) else { return Vec::new() };
        let chance = |(index, host): (HostIndex, &Host)| {
            let is_usable = self.view.cluster.nodes[index.0].is_usable();
            let idle_cores = if is_usable { self.board.idle_cores(index) } else { 0 };
            let room = self.room(&candidate, index, idle_cores);
            NodeChance {
                node: host.name.clone(),
                partition: host.partition.clone(),
                idle_cores,
                tasks: *room.as_ref().unwrap_or(&0),
                obstacle: room.err(),
            }
        };
        self.view.inventory.hosts().map(chance).collect()
    }

    /// How many tasks fit on a host. What time cannot mend is named first.
    fn room(&self, it: &Candidate, index: HostIndex, idle_cores: u64) -> Result<u64, Obstacle> {
        let (demand, inventory) = (&it.demand, &self.view.inventory);
        let host = inventory.host(index);
        let wanted_here =
            || demand.parts.iter().filter(|it| it.named_host.is_none_or(|h| h == index));
        if !demand.queue_allows(index) {
            return Err(Obstacle::Queue);
        }
        if !demand.partition_allows(host) {
            return Err(Obstacle::Partition);
        }
        if !demand.allows(index) {
            let any_host = it.job.request.options.hosts.is_empty();
            return Err(if any_host { Obstacle::Features } else { Obstacle::HostList });
        }
        wanted_here().next().ok_or(Obstacle::HostList)?;
        let part = wanted_here().find(|part| part.suits(index, host)).ok_or(Obstacle::Features)?;
        let within = |offer: &Offer| match demand.most_tasks_within(offer) {
            0 => {
                let short =
                    part.smallest_share().iter().find(|(slot, n)| offer.free.get(*slot) < *n);
                let slot = short.map_or(Slot::CORES, |(slot, _)| slot);
                Err(Obstacle::Lacks(demand.resource(slot)))
            }
            tasks => Ok(tasks),
        };
        within(&demand.offer_when_empty(index))?;
        if idle_cores == 0 {
            return Err(Obstacle::Unavailable);
        }
        let free = |layer| self.board.offer(it, index, self.now, layer);
        within(&free(Layer::RunningJobs))?;
        // A job's own plan is not in its way.
        let is_planned = self.plan_of(it.job.id).is_some();
        let layer = if is_planned { Layer::Reservations } else { Layer::PlannedJobs };
        within(&free(layer)).map_err(|_| Obstacle::Reserved)
    }

    /// What the jobs that `reservation` admits leave of it on `host`, at each change from now on.
    pub fn unused(&self, reservation: &Reservation, host: HostIndex) -> Vec<(Timestamp, Amounts)> {
        let timeline = &self.board.hosts[host.0];
        let at = |moment| {
            let mut all = timeline.unused_at(moment, Layer::PlannedJobs).into_iter();
            Some((moment, all.find(|(it, _)| it.name == reservation.name)?.1))
        };
        let steps = self.changes(host).filter_map(at);
        steps.dedup_by(|(_, a), (_, b)| a.iter().eq(b.iter())).collect()
    }

    /// When jobs and reservations claim more cores than `host` has, and how many more.
    pub fn overcommitted(&self, host: HostIndex) -> Vec<(Timestamp, u64)> {
        let timeline = &self.board.hosts[host.0];
        let excess = |moment| {
            let unused = timeline.unused_at(moment, Layer::PlannedJobs);
            let jobs = timeline.bookings.iter().filter(|it| it.interval.contains(moment));
            let claims = jobs.map(|it| &it.amounts).chain(unused.iter().map(|(_, rest)| rest));
            let claimed: u64 = claims.map(|amounts| amounts.get(Slot::CORES)).sum();
            (moment, claimed.saturating_sub(self.board.cores(host)))
        };
        self.changes(host).map(excess).filter(|(_, cores)| *cores > 0).collect()
    }

    /// Now, and each later moment at which an entry of the host's timeline starts or ends.
    fn changes(&self, host: HostIndex) -> impl Iterator<Item = Timestamp> {
        let timeline = &self.board.hosts[host.0];
        let intervals = (timeline.bookings.iter().map(|booking| booking.interval))
            .chain(timeline.reservations.iter().map(|(it, _)| it.interval));
        let moments = intervals.flat_map(|it| [it.start, it.end]).map(|at| at.max(self.now));
        moments.sorted().dedup()
    }
}
