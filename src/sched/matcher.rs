//! The one matcher: whether a demand fits what the hosts offer, and where.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};

use itertools::Itertools;

use super::amounts::{Amounts, Slot};
use super::demand::{Demand, PartDemand};
use super::inventory::HostIndex;
use super::offer::Offer;
use crate::model::Layout;

/// Counts, not yet particular cores and devices.
#[derive(Clone, Debug)]
pub struct Placement {
    pub shares: Vec<Share>,
    pub floating: Amounts,
}

#[derive(Clone, Debug)]
pub struct Share {
    pub host: HostIndex,
    pub tasks: u64,
    pub amounts: Amounts,
}

/// Places `demand` on `offers`, which come in order of preference.
pub fn place(demand: &Demand, offers: &[Offer], pool: &Amounts) -> Option<Placement> {
    let attempt = |offers: &[&Offer]| {
        let mut attempts = gpu_credits(demand, offers).map(|it| Attempt::new(demand, offers, it));
        let shares = attempts.find_map(Attempt::finish)?;
        let floating = demand.floating(shares.len() as u64);
        pool.covers(&floating).then_some(Placement { shares, floating })
    };
    if !pool.covers(&demand.floating(demand.request.hosts())) {
        return None;
    }
    let richest_first = |offers: &mut [&Offer]| {
        if !demand.per_job.is_zero() {
            offers.sort_by_cached_key(|offer| Reverse(share_of_job_total(demand, offer)));
        }
    };
    let mut offers: Vec<&Offer> = offers.iter().collect();
    richest_first(&mut offers);
    attempt(&offers).or_else(|| {
        // The preferred order may give one part a host that another cannot do without, or use
        // more hosts than there are floating units for.
        let order_matters = demand.parts.len() > 1
            || demand.per_job.iter().count() > 1
            || gpu_credits(demand, &offers).nth(1).is_some()
            || !demand.floating(1).is_zero();
        if !order_matters {
            return None;
        }
        // Admission offers the hosts by position. Trying its orders means that what it admits starts.
        offers.sort_by_key(|offer| offer.host);
        richest_first(&mut offers);
        attempt(&offers).or_else(|| {
            offers.sort_by_cached_key(|offer| {
                let host = demand.inventory.host(offer.host);
                let wanted_by = demand.parts.iter().filter(|p| p.suits(offer.host, host)).count();
                let most = demand.most_tasks_within(offer);
                let within = |gpus| {
                    demand
                        .parts
                        .iter()
                        .map(|it| it.tasks_within(offer, gpus))
                        .fold(0, u64::saturating_add)
                };
                let gpus_needed =
                    (0..offer.free.get(Slot::GPU)).take_while(|gpus| within(*gpus) < most).count();
                (wanted_by, Reverse(most), gpus_needed)
            });
            attempt(&offers)
        })
    })
}

/// What a host allows may depend on the GPUs that the job gets there, and a per-job count is
/// dealt last. So each share of it that a host could get is tried, the largest first.
fn gpu_credits(demand: &Demand, offers: &[&Offer]) -> impl Iterator<Item = u64> + use<> {
    let tied = offers.iter().filter(|offer| offer.ties.is_some());
    let most = tied.map(|offer| offer.free.get(Slot::GPU)).max().unwrap_or(0);
    (0..=most.min(demand.per_job.get(Slot::GPU))).rev()
}

/// In millionths, how much of the per-job counts the offer has: of the scarcest, then of all.
fn share_of_job_total(demand: &Demand, offer: &Offer) -> (u128, u128) {
    let shares = || {
        demand.per_job.iter().map(|(slot, total)| {
            u128::from(offer.free.get(slot).min(total)) * 1_000_000 / u128::from(total)
        })
    };
    (shares().min().unwrap_or(0), shares().sum())
}

/// A placement in the making. Offers are known by their position.
struct Attempt<'a> {
    demand: &'a Demand<'a>,
    offers: &'a [&'a Offer],
    taken: Vec<Option<Taken>>,
    /// How many GPUs of the per-job count each host is taken to get.
    gpu_credit: u64,
}

#[derive(Clone)]
struct Taken {
    first_part: usize,
    tasks: u64,
    amounts: Amounts,
}

/// Which offer goes to which of the parts that count hosts.
struct Seats {
    owner: Vec<Option<usize>>,
    /// By part, how many hosts it still lacks.
    vacant: Vec<u64>,
    /// The parts that are full, and none of whose hosts could make way.
    settled: Vec<bool>,
}

fn carries(demand: &Demand, part: &PartDemand, offer: &Offer, gpu_credit: u64) -> bool {
    part.suits(offer.host, demand.inventory.host(offer.host))
        && part.tasks_within(offer, gpu_credit) > 0
}

impl<'a> Attempt<'a> {
    fn new(demand: &'a Demand<'a>, offers: &'a [&'a Offer], gpu_credit: u64) -> Self {
        Self { demand, offers, taken: vec![None; offers.len()], gpu_credit }
    }

    fn finish(mut self) -> Option<Vec<Share>> {
        let parts = &self.demand.parts;
        for (at, part) in self.assign_whole_hosts()?.into_iter().enumerate() {
            if let Some(part) = part {
                self.take(at, part, parts[part].part.layout.tasks_per_host());
            }
        }
        let mut packed: Vec<usize> = (0..parts.len())
            .filter(|part| matches!(parts[*part].part.layout, Layout::Packed { .. }))
            .collect();
        packed.sort_by_cached_key(|part| self.suitable(&parts[*part]).count());
        for part in packed {
            self.pack(part)?;
        }
        self.spread_job_totals()?;
        self.mend_ties()?;

        let mut shares: Vec<_> = (self.taken.into_iter().zip(self.offers))
            .filter_map(|(taken, offer)| Some((taken?, offer.host)))
            .collect();
        shares.sort_by_key(|(taken, _)| taken.first_part);
        let share = |(Taken { tasks, amounts, .. }, host)| Share { host, tasks, amounts };
        Some(shares.into_iter().map(share).collect())
    }

    fn suitable(&self, part: &'a PartDemand) -> impl Iterator<Item = usize> + use<'a> {
        let Self { demand, gpu_credit, .. } = *self;
        self.offers.iter().positions(move |offer| carries(demand, part, offer, gpu_credit))
    }

    /// Gives each part that counts hosts that many of its own: the earliest offers that can serve
    /// together, which for a per-job count are the richest. For each offer, the part it went to.
    fn assign_whole_hosts(&self) -> Option<Vec<Option<usize>>> {
        let parts = self.demand.parts.iter();
        let mut seats = Seats {
            owner: vec![None; self.offers.len()],
            vacant: parts.map(|part| part.part.layout.hosts().unwrap_or(0)).collect(),
            settled: vec![false; self.demand.parts.len()],
        };
        let mut offers = 0..self.offers.len();
        while seats.vacant.iter().any(|vacant| *vacant > 0) {
            self.seat(offers.next()?, &mut seats);
        }
        Some(seats.owner)
    }

    /// Finds `new` a part, moving other hosts from part to part if need be: an augmenting path.
    fn seat(&self, new: usize, Seats { owner, vacant, settled }: &mut Seats) {
        let parts = &self.demand.parts;
        // For each part reached, the host that would join it.
        let mut joining = BTreeMap::<usize, usize>::new();
        let mut to_move = VecDeque::from([new]);
        while let Some(at) = to_move.pop_front() {
            let open = (0..parts.len()).filter(|part| {
                !settled[*part]
                    && !joining.contains_key(part)
                    && carries(self.demand, &parts[*part], self.offers[at], self.gpu_credit)
            });
            let open = open.collect_vec();
            if let Some(&part) = open.iter().find(|part| vacant[**part] > 0) {
                vacant[part] -= 1;
                let mut left = owner[at].replace(part);
                while let Some(part) = left {
                    left = owner[joining[&part]].replace(part);
                }
                return;
            }
            for part in open {
                joining.insert(part, at);
                to_move.extend(owner.iter().positions(|owner| *owner == Some(part)));
            }
        }
        joining.into_keys().for_each(|part| settled[part] = true);
    }

    fn left(&self, at: usize) -> Amounts {
        let mut left = self.offers[at].free.clone();
        self.taken[at].iter().for_each(|taken| left.subtract(&taken.amounts));
        left
    }

    fn take(&mut self, at: usize, index: usize, tasks: u64) {
        let part = &self.demand.parts[index];
        let first = || Taken { first_part: index, tasks: 0, amounts: part.per_host.clone() };
        let taken = self.taken[at].get_or_insert_with(first);
        taken.first_part = taken.first_part.min(index);
        taken.tasks += tasks;
        taken.amounts.add_times(&part.per_task, tasks);
    }

    /// Fills hosts in order, after giving a task to as many as the per-job counts need.
    fn pack(&mut self, index: usize) -> Option<()> {
        let part = &self.demand.parts[index];
        let mut tasks = part.part.layout.tasks();
        let mut missing = self.demand.per_job.clone();
        (0..self.offers.len())
            .filter(|at| self.taken[*at].is_some())
            .for_each(|at| missing.subtract(&self.left(at)));
        for at in self.suitable(part) {
            if missing.is_zero() || tasks == 0 {
                break;
            }
            let helps = missing.iter().any(|(slot, _)| self.offers[at].free.get(slot) > 0);
            if helps && self.taken[at].is_none() {
                self.take(at, index, 1);
                missing.subtract(&self.left(at));
                tasks -= 1;
            }
        }
        for at in self.suitable(part) {
            if tasks == 0 {
                break;
            }
            let base = self.taken[at].as_ref().map_or(&part.per_host, |taken| &taken.amounts);
            let here = self.offers[at].room(&part.per_task, base, tasks, self.gpu_credit);
            if here > 0 {
                self.take(at, index, here);
                tasks -= here;
            }
        }
        (tasks == 0).then_some(())
    }

    /// Moves GPUs of the per-job count between hosts until all their ties allow them.
    fn mend_ties(&mut self) -> Option<()> {
        let total = self.demand.per_job.get(Slot::GPU);
        let pairs = self.taken.iter_mut().zip(self.offers);
        let mut shares =
            pairs.filter_map(|(it, offer)| Some((&mut it.as_mut()?.amounts, *offer))).collect_vec();
        let allows = |(share, offer): &(&mut Amounts, &Offer), gpus: u64| {
            gpus <= offer.free.get(Slot::GPU)
                && offer.allows(&(**share).clone().with(Slot::GPU, gpus))
        };
        while let Some(wrong) = shares.iter().position(|(share, offer)| !offer.allows(share)) {
            let gpus = |at: usize| shares[at].0.get(Slot::GPU);
            // Under strict affinity a host may do with no GPU where it cannot with one.
            let most = total.min(shares[wrong].1.free.get(Slot::GPU));
            let step =
                if (gpus(wrong)..=most).any(|it| allows(&shares[wrong], it)) { 1 } else { -1 };
            let partners =
                (0..shares.len()).filter(|at| total > 0 && allows(&shares[*at], gpus(*at)));
            let moves = partners.filter_map(|at| Some((at, gpus(at).checked_add_signed(-step)?)));
            let (partner, theirs) = (moves.filter(|(at, count)| allows(&shares[*at], *count)))
                .max_by_key(|(_, count)| count.cast_signed() * step)?;
            let own = gpus(wrong).checked_add_signed(step)?;
            shares[partner].0.set(Slot::GPU, theirs);
            shares[wrong].0.set(Slot::GPU, own);
        }
        Some(())
    }

    /// Deals each per-job count over the job's hosts, as evenly as they allow.
    fn spread_job_totals(&mut self) -> Option<()> {
        for (slot, mut total) in self.demand.per_job.iter() {
            let mut hosts: Vec<(u64, Reverse<usize>)> = (0..self.offers.len())
                .filter(|at| self.taken[*at].is_some())
                .map(|at| (self.left(at).get(slot), Reverse(at)))
                .collect();
            // The poorest first, so that what they cannot take falls to the others.
            hosts.sort_unstable();
            for (done, (free, Reverse(at))) in hosts.iter().enumerate() {
                let here = (total / (hosts.len() - done) as u64).min(*free);
                self.taken[*at].as_mut()?.amounts.set(slot, here);
                total -= here;
            }
            if total > 0 {
                return None;
            }
        }
        Some(())
    }
}
