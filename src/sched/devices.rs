//! Turning a placement's counts into particular cores and GPUs.

use std::collections::BTreeMap;

use itertools::Itertools;
use smallvec::SmallVec;

use super::affinity::{Wish, choose_cores, choose_gpus};
use super::amounts::{Amounts, Resource, Slot};
use super::board::{Board, Candidate};
use super::inventory::{Host, HostIndex};
use super::matcher::{Placement, Share};
use super::timeline::Layer;
use crate::model::{
    Allocation, Bytes, Gpu, GpuType, GresName, HostShare, Interval, MomKind, Numbers, SpareGpus,
    Timestamp,
};

/// The cores and GPUs of one host that a job could get.
pub struct Idle<'a> {
    pub cores: Numbers,
    pub gpus: SmallVec<[&'a Gpu; 8]>,
}

impl<'a> Idle<'a> {
    pub fn all_of(host: &'a Host, kind: Option<&GpuType>) -> Self {
        let cores = Numbers::below(host.capacity.get(Slot::CORES));
        Self { cores, gpus: host.gpus_of(kind).collect() }
    }
}

impl Host {
    /// No `kind` stands for all.
    pub(super) fn gpus_of(&self, kind: Option<&GpuType>) -> impl Iterator<Item = &Gpu> {
        self.gpus.iter().filter(move |gpu| kind.is_none() || gpu.kind.as_ref() == kind)
    }

    pub(super) fn has_near_cores(&self) -> bool {
        self.gpus.iter().any(|gpu| !gpu.near_cores.is_empty())
    }
}

impl<'a> Board<'a> {
    /// Whether it matters to a waiting job which cores and GPUs of the host others get. A planned
    /// job then holds particular ones; elsewhere counts will do, and leave more for backfill.
    pub(super) fn is_particular(&self, index: HostIndex) -> bool {
        let (host, policy) = (self.view.inventory.host(index), &self.view.inventory.policy);
        host.has_gpus_of_several_types
            || policy.gpus.strict_affinity.is_some() && host.has_near_cores()
    }

    /// What no booking names throughout `interval`.
    pub(super) fn idle(
        &self,
        host: HostIndex,
        kind: Option<&GpuType>,
        interval: Interval,
        layer: Layer,
    ) -> Idle<'a> {
        let timeline = &self.hosts[host.0];
        let mut idle = Idle::all_of(self.view.inventory.host(host), kind);
        idle.gpus.retain(|gpu| !timeline.withheld.contains(gpu.number));
        let met = timeline.bookings.near(interval).filter(|it| it.interval.overlaps(interval));
        // A booking that preemption has emptied holds nothing.
        for booking in met.filter(|it| it.layer <= layer) {
            if booking.amounts.get(Slot::CORES) > 0 {
                idle.cores = idle.cores.without(&booking.cores);
            }
            if booking.amounts.get(Slot::GPU) > 0 {
                idle.gpus.retain(|gpu| !booking.gpus.contains(gpu.number));
            }
        }
        idle
    }

    /// The cores and devices of a job that starts now.
    pub fn pick(&self, it: &Candidate, placement: &Placement, layer: Layer) -> Allocation {
        let preferred = self.idle_on_all_stock_hosts(it, placement, layer);
        let host_share = |share: &Share| {
            let spare_gpus = self.spare_gpus(it, share);
            let mut idle =
                self.idle(share.host, it.demand.gpu_type(), it.interval(self.now), layer);
            idle.gpus.sort_by_key(|gpu| !preferred.contains(gpu.number));
            let (cores, gpus) = self.choose(share, spare_gpus, &idle);
            HostShare {
                node: self.view.inventory.host(share.host).name.clone(),
                tasks: share.tasks,
                cores,
                memory: Bytes(share.amounts.get(Slot::MEMORY)),
                gpus,
                spare_gpus,
                gres: self.gres(&share.amounts.clone().with(Slot::GPU, 0)),
            }
        };
        Allocation {
            hosts: placement.shares.iter().map(host_share).collect(),
            floating: self.gres(&placement.floating),
        }
    }

    /// The cores and GPUs that a job planned for `start` lays claim to.
    pub(super) fn claim(
        &self,
        it: &Candidate,
        share: &Share,
        start: Timestamp,
    ) -> (Numbers, Numbers) {
        if !self.is_particular(share.host) {
            return <_>::default();
        }
        let (host, kind, layer) = (share.host, it.demand.gpu_type(), Layer::PlannedJobs);
        let mut idle = self.idle(host, kind, it.interval(start), layer);
        // Those that are busy until then go first, so that the others are left for backfill.
        let until_then = self.idle(host, kind, Interval { start: self.now, end: start }, layer);
        idle.gpus.sort_by_key(|gpu| until_then.gpus.contains(gpu));
        let (cores, gpus) = self.choose(share, 0, &idle);
        let is_strict = self.view.inventory.policy.gpus.strict_affinity.is_some();
        (if is_strict { cores } else { Numbers::default() }, gpus)
    }

    fn choose(&self, share: &Share, spare_gpus: u64, idle: &Idle) -> (Numbers, Numbers) {
        let wish = Wish {
            cores: share.amounts.get(Slot::CORES),
            gpus: share.amounts.get(Slot::GPU) + spare_gpus,
            strict: self.view.inventory.policy.gpus.strict_affinity.is_some(),
        };
        let own = choose_gpus(idle, &wish);
        let gpus: Numbers = own.iter().map(|gpu| gpu.number).collect();
        let left_idle = idle.gpus.iter().copied().filter(|gpu| !gpus.contains(gpu.number));
        (choose_cores(&idle.cores, wish.cores, &own, &left_idle.collect_vec()), gpus)
    }

    /// The GPUs that come unasked with all cores of a node.
    fn spare_gpus(&self, it: &Candidate, share: &Share) -> u64 {
        let whole = self.cores_under(it.demand.access, share) == self.cores(share.host);
        if !whole || it.job.request.spare_gpus == SpareGpus::Leave {
            return 0;
        }
        let offer = self.offer(it, share.host, self.now, Layer::PlannedJobs);
        offer.free.get(Slot::GPU).saturating_sub(share.amounts.get(Slot::GPU))
    }

    /// A stock mom may pass one list of GPUs to all hosts, so the same numbers are best there.
    fn idle_on_all_stock_hosts(
        &self,
        it: &Candidate,
        placement: &Placement,
        layer: Layer,
    ) -> Numbers {
        let hosts = placement.shares.iter().map(|share| share.host);
        let stock = hosts.filter(|host| self.view.inventory.host(*host).mom == MomKind::Stock);
        let idle =
            stock.map(|host| self.idle(host, it.demand.gpu_type(), it.interval(self.now), layer));
        let numbers = idle.map(|it| it.gpus.iter().map(|gpu| gpu.number).collect::<Numbers>());
        numbers.reduce(|all, next| all.common(&next)).unwrap_or_default()
    }

    fn gres(&self, amounts: &Amounts) -> BTreeMap<GresName, u64> {
        let gres = self.view.inventory.named(amounts).into_iter().filter_map(|named| match named {
            (Resource::Gres(name), count) => Some((name, count)),
            _ => None,
        });
        gres.collect()
    }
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
