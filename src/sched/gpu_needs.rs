//! What a waiting job needs of a host in order to use its GPUs.

use super::amounts::Slot;
use super::demand::{Demand, PartDemand};
use super::{HostIndex, View};
use crate::model::Job;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct GpuNeed {
    pub gpus: u64,
    pub cores: u64,
    pub memory: u64,
    /// Those that could give it that when empty.
    pub hosts: Vec<HostIndex>,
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
