//! `KEEPCORES`, `KEEPMEM`, `LENDTIME` and strict affinity, as [`Ties`] on what a host offers.

use std::rc::Rc;

use itertools::Itertools;

use super::affinity::near_cores_by_count;
use super::amounts::{Amounts, Slot};
use super::demand::Demand;
use super::devices::Idle;
use super::matcher::place;
use super::offer::{Kept, Offer, Ties};
use super::timeline::{Layer, Timeline};
use super::{HostIndex, Reservation, Shortage, View};
use crate::model::{AclTest, Interval, Key, Request, ReservationName, ReservationRules, Timestamp};
use crate::policy::{GpuPolicy, Set};

/// How much of the cores and of the memory is not kept for idle GPUs.
pub type Unkept = [u64; 2];

const KEPT: [Slot; 2] = [Slot::CORES, Slot::MEMORY];

impl GpuPolicy {
    /// Whether a job is short enough to borrow what is kept.
    pub(super) fn lends_to(&self, request: &Request) -> bool {
        request.walltime <= self.lend_time
    }

    fn keeps(&self, slot: Slot) -> Option<&Set<u64>> {
        if slot == Slot::CORES { self.keep_cores.as_ref() } else { self.keep_memory.as_ref() }
    }

    fn kept_for(&self, gpus: u64, slot: Slot) -> u64 {
        self.keeps(slot).map_or(0, |each| each.value.saturating_mul(gpus))
    }

    /// Whether a job takes less than was kept for its GPUs, so that others may have the rest.
    pub(super) fn leaves_some_kept(&self, taken: &Amounts) -> bool {
        KEPT.iter().any(|slot| taken.get(*slot) < self.kept_for(taken.get(Slot::GPU), *slot))
    }

    /// `standing_by` is what lies outside `free` and still serves the host's GPUs.
    pub(super) fn unkept(&self, free: &Amounts, standing_by: &Amounts) -> Unkept {
        let idle_gpus = free.get(Slot::GPU) + standing_by.get(Slot::GPU);
        KEPT.map(|slot| {
            let kept = self.kept_for(idle_gpus, slot).saturating_sub(standing_by.get(slot));
            free.get(slot).saturating_sub(kept)
        })
    }
}

impl Timeline {
    /// The least over `interval`, for a job that the reservations picked by `keeps_out` exclude.
    pub(super) fn unkept(
        &self,
        policy: &GpuPolicy,
        interval: Interval,
        layer: Layer,
        keeps_out: impl Fn(&Reservation) -> bool,
    ) -> Unkept {
        let at = |moment| {
            let free = self.free_at(moment, layer, &keeps_out);
            self.unkept_at(policy, moment, layer, &keeps_out, &free)
        };
        let least = |a: Unkept, b: Unkept| [a[0].min(b[0]), a[1].min(b[1])];
        self.low_points(interval).map(at).fold([u64::MAX; 2], least)
    }

    /// `free` is what that job finds at `moment`.
    pub(super) fn unkept_at(
        &self,
        policy: &GpuPolicy,
        moment: Timestamp,
        layer: Layer,
        keeps_out: impl Fn(&Reservation) -> bool,
        free: &Amounts,
    ) -> Unkept {
        let mut standing_by = Amounts::default();
        if self.reservations.iter().any(|(it, _)| it.is_for_gpu_jobs) {
            let unused = self.unused_among(moment, layer, keeps_out);
            let for_gpus = unused.iter().filter(|(it, _)| it.is_for_gpu_jobs);
            for_gpus.for_each(|(_, rest)| standing_by.add_times(rest, 1));
        }
        // What is lent comes back soon. Were it missed, a short job could delay a reserved one.
        for lent in self.active(moment, layer).filter(|it| it.may_borrow) {
            let own = |slot| policy.kept_for(lent.amounts.get(Slot::GPU), slot);
            let beyond = KEPT.map(|it| (it, lent.amounts.get(it).saturating_sub(own(it))));
            standing_by.add_times(&beyond.into_iter().collect(), 1);
        }
        policy.unkept(free, &standing_by)
    }
}

impl Demand<'_> {
    /// What the host offers when nothing runs there.
    pub fn offer_when_empty(&self, index: HostIndex) -> Offer {
        let host = self.inventory.host(index);
        let unkept = || self.inventory.policy.gpus.unkept(&host.capacity, &Amounts::default());
        let ties = self.ties(index, unkept, || Idle::all_of(host, self.gpu_type()));
        Offer { ties, ..Offer::untied(index, self.usable(index, host.capacity.clone())) }
    }

    pub(super) fn ties<'h>(
        &self,
        index: HostIndex,
        unkept: impl FnOnce() -> Unkept,
        idle: impl FnOnce() -> Idle<'h>,
    ) -> Option<Rc<Ties>> {
        let (policy, host) = (&self.inventory.policy.gpus, self.inventory.host(index));
        let alone = self.access.takes_whole_nodes();
        let keeps = policy.keeps_any() && !policy.lends_to(self.request);
        let strict = self.wants_gpus && policy.strict_affinity.is_some() && host.has_near_cores();
        if host.gpus.is_empty() || !(keeps || strict) || alone && self.wants_gpus {
            return None;
        }
        let all_cores = host.capacity.get(Slot::CORES);
        let mut ties = Ties {
            near_cores: strict.then(|| near_cores_by_count(&idle())),
            whole: self.wants_gpus.then_some(all_cores),
            ..Ties::default()
        };
        if keeps {
            let [cores, memory] = unkept();
            let kept = |slot, unkept| Some(Kept { per_gpu: policy.keeps(slot)?.value, unkept });
            (ties.cores, ties.memory) = (kept(Slot::CORES, cores), kept(Slot::MEMORY, memory));
            // A job that must be alone would hold what is kept, however little it uses.
            if alone && (cores < all_cores || memory < host.capacity.get(Slot::MEMORY)) {
                ties.cores.iter_mut().chain(&mut ties.memory).for_each(|it| it.unkept = 0);
                ties.cores.get_or_insert(Kept { per_gpu: 0, unkept: 0 });
            }
        }
        Some(Rc::new(ties))
    }
}

impl Shortage {
    /// The tie without which the demand would fit.
    pub(super) fn of_ties(demand: &Demand, offers: &[Offer], pool: &Amounts) -> Option<Self> {
        let tied = || offers.iter().filter_map(|offer| Some((offer, offer.ties.as_deref()?)));
        tied().next()?;
        let fits_with = |loosen: &dyn Fn(&Ties) -> Ties| {
            let looser = offers.iter().map(|offer| Offer {
                ties: offer.ties.as_deref().map(|ties| Rc::new(loosen(ties))),
                ..offer.clone()
            });
            place(demand, &looser.collect_vec(), pool).is_some()
        };
        if !fits_with(&|_| Ties::default()) {
            return None;
        }
        let policy = &demand.inventory.policy.gpus;
        let shares = demand.parts.iter().map(|part| part.smallest_share());
        let share = shares.max_by_key(|share| share.get(Slot::CORES))?;
        let gpus = share.get(Slot::GPU).max(demand.per_job.get(Slot::GPU));
        let suits =
            |host| demand.parts.iter().any(|it| it.suits(host, demand.inventory.host(host)));
        let usable = || tied().filter(|(offer, _)| suits(offer.host) && offer.free.covers(&share));
        if fits_with(&|ties| Ties { near_cores: None, ..ties.clone() }) {
            let most = usable().filter_map(|(_, ties)| ties.near(gpus)).max().unwrap_or(0);
            return Some(Self::NearCores { gpus, most, origin: policy.strict_affinity.clone()? });
        }
        let by_memory = policy.keep_cores.is_none()
            || fits_with(&|ties| Ties { memory: None, near_cores: None, ..ties.clone() });
        let slot = if by_memory { Slot::MEMORY } else { Slot::CORES };
        let kept = usable().filter_map(|(_, it)| if by_memory { it.memory } else { it.cores });
        let Set { value, origin } = policy.keeps(slot)?.clone();
        Some(Self::Kept {
            resource: demand.inventory.resource(slot).clone(),
            per_gpu: value,
            most: kept.map(|it| it.allowance(gpus)).max().unwrap_or(0),
            lend_time: Some(policy.lend_time).filter(|time| time.0 > 0),
            origin,
        })
    }
}

impl View {
    /// Whether what a reservation holds counts as kept for GPUs. Maui could reserve no GPU, so
    /// sites reserve cores for their GPU queue, and only names tell that it is one.
    pub(super) fn is_for_gpu_jobs(&self, name: &ReservationName, rules: &ReservationRules) -> bool {
        let says_gpu = |text: &str| text.to_lowercase().contains("gpu");
        let admits_gpu_jobs = |test: &AclTest| match test {
            AclTest::Qos(qos) => says_gpu(qos.as_str()),
            AclTest::Class(class) => {
                let settings = self.cluster.queue(class).map(|queue| &queue.settings);
                let mut asked = (settings.into_iter())
                    .flat_map(|it| {
                        [Key::ResourcesDefault, Key::ResourcesMin].map(|key| it.resources(key))
                    })
                    .flatten();
                says_gpu(class.as_str()) || asked.any(|(name, it)| says_gpu(name) || says_gpu(it))
            }
            _ => false,
        };
        self.inventory.policy.gpus.keeps_any()
            && (rules.task.gres.keys().any(|gres| gres.is_gpu())
                || says_gpu(name.as_str())
                || rules.acl.admitting().any(admits_gpu_jobs))
    }
}
