//! What a waiting job needs of a host in order to use its GPUs.

use std::sync::Arc;

use foldhash::HashSet;
use itertools::Itertools;

use super::amounts::Slot;
use super::demand::{Demand, PartDemand};
use super::{HostIndex, Pass, View};
use crate::model::Job;

/// Each different request costs a look at every host, so only the first ones in the queue count.
const MOST_REQUESTS: usize = 256;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct GpuNeed {
    pub gpus: u64,
    pub cores: u64,
    pub memory: u64,
    /// Those that could give it that when empty.
    pub hosts: Vec<HostIndex>,
}

/// A host's idle `gpus`, if jobs with `needs` wait and it has no core left, or if some would fit
/// those GPUs and none fits its idle cores and memory too.
pub fn stranded_gpus<'a>(
    needs: impl Iterator<Item = &'a GpuNeed> + Clone,
    [cores, memory, gpus]: [u64; 3],
) -> u64 {
    let mut takers = needs.filter(|need| need.gpus <= gpus || cores == 0);
    let is_stranded = gpus > 0
        && takers.clone().next().is_some()
        && takers.all(|need| need.cores > cores || need.memory > memory);
    if is_stranded { gpus } else { 0 }
}

impl Pass<'_> {
    /// The [`stranded_gpus`] of all hosts, for the eligible jobs that this pass leaves waiting.
    pub fn missed_gpus(&self) -> u64 {
        let starting: HashSet<_> = self.plan.starts.iter().map(|start| start.job.id).collect();
        let waiting = (self.eligible.iter())
            .filter(|job| job.request.wants_gpus() && !starting.contains(&job.id))
            .unique_by(|job| (Arc::as_ptr(&job.request), job.credentials.class.clone()));
        let needs = waiting.take(MOST_REQUESTS).flat_map(|job| self.view.gpu_needs(job));
        let needs = needs.sorted().dedup().collect_vec();
        let stranded = |host: &HostIndex| {
            let idle = self.board.hosts[host.0].idle_at(self.now);
            let needs = needs.iter().filter(|need| need.hosts.binary_search(host).is_ok());
            stranded_gpus(needs, [Slot::CORES, Slot::MEMORY, Slot::GPU].map(|it| idle.get(it)))
        };
        self.board.usable.iter().map(stranded).sum()
    }
}

impl View {
    /// The smallest share of each part of the job that has GPUs.
    pub fn gpu_needs(&self, job: &Job) -> Vec<GpuNeed> {
        let (request, inventory) = (&*job.request, &self.inventory);
        let queue = self.cluster.queue(&job.credentials.class).filter(|_| request.wants_gpus());
        let demand =
            queue.and_then(|it| Demand::new(request, it, &self.terms(job), inventory).ok());
        let Some(demand) = demand else { return Vec::new() };
        let most_hosts = |it: &PartDemand| it.part.layout.hosts().unwrap_or(it.part.layout.tasks());
        let most_hosts = demand.parts.iter().map(most_hosts).fold(0, u64::saturating_add);
        let of_total = demand.per_job.get(Slot::GPU).div_ceil(most_hosts.max(1));
        let need = |part: &PartDemand| {
            let share = part.smallest_share();
            let gpus = share.get(Slot::GPU).max(of_total);
            let hosts = inventory.hosts().filter(|(index, host)| {
                host.gpus_of(demand.gpu_type()).count() as u64 >= gpus
                    && host.capacity.covers(&share)
                    && part.suits(*index, host)
                    && demand.allows(*index)
            });
            let hosts = hosts.map(|(index, _)| index).collect();
            GpuNeed { gpus, cores: share.get(Slot::CORES), memory: share.get(Slot::MEMORY), hosts }
        };
        demand.parts.iter().map(need).filter(|need| need.gpus > 0).collect()
    }
}
