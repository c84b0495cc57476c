//! Processor equivalents: how many cores a job is worth, given its scarcest resource.

use super::Inventory;
use super::amounts::Slot;
use crate::model::{Part, Request};

/// What all nodes have together.
#[derive(Clone, Copy, Debug, Default)]
pub struct Totals {
    cores: f64,
    memory: f64,
    swap: f64,
    disk: f64,
    /// Those of the largest node.
    pub most_cores: u64,
}

impl Totals {
    pub fn of(inventory: &Inventory) -> Self {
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
        }
    }

    /// The cores that go with `amount` of a resource of which the cluster has `total`.
    fn worth(self, amount: u64, total: f64) -> f64 {
        if total > 0.0 { amount as f64 * self.cores / total } else { 0.0 }
    }
}

pub fn equivalents(request: &Request, inventory: &Inventory) -> f64 {
    let totals = inventory.totals;
    let swap = totals.worth(request.options.swap_per_task.0, totals.swap);
    let space = swap.max(totals.worth(request.options.disk_per_task.0, totals.disk));
    let of_part = |part: &Part| {
        let memory = totals.worth(part.memory_per_task.0, totals.memory);
        part.layout.tasks() as f64 * memory.max(space).max(part.cores_per_task as f64)
    };
    request.parts.iter().map(of_part).sum()
}
