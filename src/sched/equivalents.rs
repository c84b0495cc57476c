//! Processor equivalents: how many cores a job is worth, given its scarcest resource.

use super::Inventory;
use super::amounts::Slot;
use crate::model::{Allocation, GresName, Part, Request};
use crate::policy::Policy;

/// What all nodes have together.
#[derive(Debug, Default)]
pub struct Totals {
    cores: f64,
    memory: f64,
    swap: f64,
    disk: f64,
    /// Those of the largest node.
    most_cores: u64,
    /// `GRESCFG CHARGE`.
    charges: Vec<(GresName, f64)>,
}

impl Totals {
    pub fn of(inventory: &Inventory, policy: &Policy) -> Self {
        // A node that has not told a size has `u64::MAX` of it.
        let total = |slot| {
            let sizes = inventory.hosts().map(|(_, host)| host.capacity.get(slot));
            sizes.filter(|size| *size != u64::MAX).map(|size| size as f64).sum()
        };
        let most_cores = inventory.hosts().map(|(_, host)| host.capacity.get(Slot::CORES)).max();
        Self {
            cores: total(Slot::CORES),
            memory: total(Slot::MEMORY),
            swap: total(Slot::SWAP),
            disk: total(Slot::DISK),
            most_cores: most_cores.unwrap_or(0),
            charges: policy.fairshare.charges.clone().into_iter().collect(),
        }
    }

    /// The cores that go with `amount` of a resource of which the cluster has `total`.
    fn worth(&self, amount: u64, total: f64) -> f64 {
        if total > 0.0 { amount as f64 * self.cores / total } else { 0.0 }
    }
}

impl Inventory {
    /// No placement gives the job fewer hosts.
    pub(super) fn fewest_hosts(&self, request: &Request) -> u64 {
        request.hosts().max(request.cores().div_ceil(self.totals.most_cores.max(1)))
    }

    /// What a job that has no hosts yet counts for. A count per node is taken on the fewest hosts.
    pub fn gres_total(&self, request: &Request, name: &GresName) -> u64 {
        request.gres_total(name, self.fewest_hosts(request))
    }

    /// The sum of its totals.
    pub(super) fn all_gres(&self, request: &Request) -> u64 {
        let others = request.gres.iter().map(|need| &need.name).filter(|name| !name.is_gpu());
        let gpus = self.gres_total(request, &GresName::GPU);
        others.map(|name| self.gres_total(request, name)).fold(gpus, u64::saturating_add)
    }

    /// The processors that a job's generic resources count as: those it holds, else those it asks for.
    pub fn charge(&self, request: &Request, held: Option<&Allocation>) -> f64 {
        let count =
            |name| held.map_or_else(|| self.gres_total(request, name), |it| it.gres_total(name));
        self.totals.charges.iter().map(|(name, charge)| charge * count(name) as f64).sum()
    }
}

pub fn equivalents(request: &Request, inventory: &Inventory) -> f64 {
    let totals = &inventory.totals;
    let swap = totals.worth(request.options.swap_per_task.0, totals.swap);
    let space = swap.max(totals.worth(request.options.disk_per_task.0, totals.disk));
    let of_part = |part: &Part| {
        let memory = totals.worth(part.memory_per_task.0, totals.memory);
        part.layout.tasks() as f64 * memory.max(space).max(part.cores_per_task as f64)
    };
    let processors = request.cores() as f64 + inventory.charge(request, None);
    request.parts.iter().map(of_part).sum::<f64>().max(processors)
}
