//! Turning a placement's counts into particular cores and GPUs.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::amounts::{Amounts, Resource, Slot};
use super::inventory::{HostIndex, Inventory};
use super::matcher::{Placement, Share};
use crate::model::{Allocation, Bytes, GresName, HostShare, MomKind, Numbers};

/// The cores and GPUs that jobs hold, by host.
pub struct Devices<'a> {
    inventory: &'a Inventory,
    held: Vec<Held>,
}

#[derive(Clone, Default)]
struct Held {
    cores: BTreeSet<u32>,
    gpus: BTreeSet<u32>,
}

impl<'a> Devices<'a> {
    pub fn new(inventory: &'a Inventory) -> Self {
        Self { inventory, held: inventory.hosts().map(|_| Held::default()).collect() }
    }

    pub fn hold(&mut self, host: HostIndex, share: &HostShare) {
        self.held[host.0].cores.extend(share.cores.iter());
        self.held[host.0].gpus.extend(share.gpus.iter());
    }

    pub fn are_free(&self, host: HostIndex, cores: &Numbers) -> bool {
        cores.iter().all(|core| !self.held[host.0].cores.contains(&core))
    }

    fn free(&self, host: HostIndex, slot: Slot) -> impl Iterator<Item = u32> {
        let held = &self.held[host.0];
        let held = if slot == Slot::GPU { &held.gpus } else { &held.cores };
        let count = self.inventory.host(host).capacity.get(slot);
        (0..count.try_into().unwrap_or(u32::MAX)).filter(move |number| !held.contains(number))
    }

    /// Picks the lowest free numbers, with `spare_gpus` more GPUs on each host than were asked for.
    pub fn pick(&self, placement: &Placement, spare_gpus: impl Fn(&Share) -> u64) -> Allocation {
        let preferred = self.free_on_all_stock_hosts(placement);
        let host_share = |share: &Share| {
            let spare_gpus = spare_gpus(share);
            let gpus = self.free(share.host, Slot::GPU).sorted_by_key(|n| !preferred.contains(*n));
            HostShare {
                node: self.inventory.host(share.host).name.clone(),
                tasks: share.tasks,
                cores: first(self.free(share.host, Slot::CORES), share.amounts.get(Slot::CORES)),
                memory: Bytes(share.amounts.get(Slot::MEMORY)),
                gpus: first(gpus, share.amounts.get(Slot::GPU) + spare_gpus),
                spare_gpus,
                gres: self.gres(&share.amounts.clone().with(Slot::GPU, 0)),
            }
        };
        Allocation {
            hosts: placement.shares.iter().map(host_share).collect(),
            floating: self.gres(&placement.floating),
        }
    }

    /// A stock mom may pass one list of GPUs to all hosts, so the same numbers are best there.
    fn free_on_all_stock_hosts(&self, placement: &Placement) -> Numbers {
        let hosts = placement.shares.iter().map(|share| share.host);
        let stock = hosts.filter(|host| self.inventory.host(*host).mom == MomKind::Stock);
        let free = stock.map(|host| self.free(host, Slot::GPU).collect::<Numbers>());
        free.reduce(|all, next| all.common(&next)).unwrap_or_default()
    }

    fn gres(&self, amounts: &Amounts) -> BTreeMap<GresName, u64> {
        let gres = self.inventory.named(amounts).into_iter().filter_map(|named| match named {
            (Resource::Gres(name), count) => Some((name, count)),
            _ => None,
        });
        gres.collect()
    }
}

fn first(numbers: impl Iterator<Item = u32>, count: u64) -> Numbers {
    numbers.take(count.try_into().unwrap_or(usize::MAX)).collect()
}

/// The pairs in which a stock mom on the first host would take the second's GPUs for its own,
/// because the second's name starts with its own.
pub fn prefix_clashes(allocation: &Allocation) -> Vec<(&HostShare, &HostShare)> {
    let key = |share: &&HostShare| share.node.short().to_owned();
    let sorted: Vec<_> = allocation.hosts.iter().sorted_by_cached_key(key).collect();
    let mut clashes = Vec::new();
    for (at, short) in sorted.iter().enumerate() {
        let is_longer = |other: &&&HostShare| other.node.as_str().starts_with(short.node.short());
        let longer = sorted[at + 1..].iter().take_while(is_longer);
        clashes.extend(longer.filter(|long| !long.gpus.is_empty()).map(|long| (*short, *long)));
    }
    clashes
}

pub fn has_prefix_clash(allocation: &Allocation) -> bool {
    !prefix_clashes(allocation).is_empty()
}
