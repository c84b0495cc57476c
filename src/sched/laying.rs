//! Where the reservations lie.
//!
//! That follows from the configuration, from what `setres` has stored and from which nodes are
//! usable, so they stay in place from pass to pass and across a restart. Only SPACEFLEX looks at
//! jobs.

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::sync::Arc;

use itertools::Itertools;
use smallvec::SmallVec;

use super::amounts::{Amounts, Slot};
use super::calendar::{self, Instance};
use super::configuration::Configuration;
use super::matcher::Share;
use super::{HostIndex, Inventory, Reservation, View};
use crate::model::ReservationFlag::{DedicatedResource, Force, Preemptee, SpaceFlex};
use crate::model::{
    Administrative, Interval, Job, PartitionName, ReservationOrigin, Reservations, ReservedTask,
    Seconds, Timestamp,
};
use crate::policy::{PartitionChoice, Period, Standing, Terms};

/// The instances of the standing reservations, then the administrative ones.
pub fn lay_reservations(view: &View, now: Timestamp) -> Vec<Arc<Reservation>> {
    Laid::of(view, now).reservations.clone()
}

/// The reservations with all that they follow from, so that later passes can use them again.
#[derive(Debug)]
pub struct Laid {
    pub reservations: Vec<Arc<Reservation>>,
    configuration: Configuration,
    stored: Arc<Reservations>,
    occasion: Occasion,
}

/// What changes with the clock and with the nodes.
#[derive(Debug, PartialEq)]
struct Occasion {
    /// For each standing reservation.
    instances: Vec<Vec<Instance>>,
    administrative: usize,
    unusable: Vec<usize>,
}

impl Occasion {
    fn of(view: &View, now: Timestamp) -> Self {
        let (stored, standing) = (&view.cluster.reservations, &view.policy.standing);
        let instances = |standing: &Standing| {
            let is_released = |instance: &Instance| {
                stored.released.iter().any(|it| {
                    it.standing == standing.name
                        && it.end == instance.interval.end
                        && now < it.until
                })
            };
            let mut all =
                calendar::instances(standing.period, standing.depth, &view.zone, view.since, now);
            all.retain(|it| !is_released(it));
            all
        };
        let unusable = || view.cluster.nodes.iter().positions(|node| !node.is_usable()).collect();
        Self {
            instances: standing.iter().map(instances).collect(),
            administrative: stored.administrative.iter().filter(|it| it.interval.end > now).count(),
            unusable: standing.iter().any(chooses_hosts).then(unusable).unwrap_or_default(),
        }
    }
}

fn chooses_hosts(standing: &Standing) -> bool {
    standing.hosts.is_empty() && standing.task_count.is_some()
}

impl Laid {
    pub fn of(view: &View, now: Timestamp) -> Arc<Self> {
        let (stored, occasion) = (&view.cluster.reservations, Occasion::of(view, now));
        let holds = |it: &Arc<Self>| {
            it.occasion == occasion
                && Arc::ptr_eq(&it.stored, stored)
                && it.configuration.holds_in(view)
                && !view.policy.standing.iter().any(|it| it.rules.flags.contains(SpaceFlex))
        };
        view.memory.laid.clone().filter(holds).unwrap_or_else(|| {
            let (configuration, reservations) =
                (Configuration::of(view), lay(view, now, &occasion));
            Arc::new(Self { reservations, configuration, stored: stored.clone(), occasion })
        })
    }
}

fn lay(view: &View, now: Timestamp, occasion: &Occasion) -> Vec<Arc<Reservation>> {
    let mut ground = Ground {
        view,
        now,
        laid: Vec::new(),
        by_host: vec![SmallVec::new(); view.cluster.nodes.len()],
        running: OnceCell::new(),
    };
    for it in view.cluster.reservations.administrative.iter().filter(|it| it.interval.end > now) {
        ground.add(administrative(view, it));
    }
    let standing = view.policy.standing.iter().zip(&view.inventory.standing_hosts);
    for ((standing, hosts), instances) in standing.zip(&occasion.instances) {
        instances.iter().for_each(|instance| ground.lay(standing, hosts, *instance));
    }
    let mut laid: Vec<_> = ground.laid.into_iter().flatten().map(Arc::new).collect();
    laid.retain(|reservation| !reservation.shares.is_empty() || !reservation.floating.is_zero());
    laid.sort_by_key(|reservation| !reservation.is_standing());
    laid
}

impl Inventory {
    /// What one task comes to on a host.
    pub fn task_on(&self, task: &ReservedTask, host: HostIndex) -> Amounts {
        let all_cores = self.host(host).capacity.get(Slot::CORES);
        (self.gres_amounts(task.gres.iter().filter(|(name, _)| !self.is_floating(name))))
            .with(Slot::CORES, task.cores.unwrap_or(all_cores))
            .with(Slot::MEMORY, task.memory.0)
            .with(Slot::SWAP, task.swap.0)
            .with(Slot::DISK, task.disk.0)
    }

    /// How many such tasks an empty host takes.
    pub fn tasks_within(&self, task: &ReservedTask, host: HostIndex) -> u64 {
        let task = self.task_on(task, host);
        if task.is_zero() { 0 } else { self.host(host).capacity.times(&task, &Amounts::default()) }
    }

    /// The hosts that a standing reservation may take.
    pub(super) fn hosts_of(&self, standing: &Standing) -> Vec<HostIndex> {
        if self.needs_no_node(&standing.rules.task) {
            return Vec::new();
        }
        let qualified = self.hosts().filter(|(_, host)| {
            (standing.hosts.is_empty() || standing.hosts.iter().any(|it| it.matches(&host.name)))
                && standing.features.iter().all(|feature| host.features.contains(feature))
        });
        let mut hosts: Vec<_> = qualified.map(|(index, _)| index).collect();
        let offered = |partition: &&PartitionName| {
            let within = hosts.iter().filter(|host| self.host(**host).partition == **partition);
            let tasks = within.map(|host| self.tasks_within(&standing.rules.task, *host));
            Reverse(tasks.fold(0, u64::saturating_add))
        };
        let partition = match &standing.partition {
            PartitionChoice::All => None,
            PartitionChoice::Named(name) => Some(name),
            PartitionChoice::Largest => self.partitions.iter().min_by_key(offered),
        };
        hosts.retain(|host| partition.is_none_or(|it| self.host(*host).partition == *it));
        hosts
    }
}

fn share(host: HostIndex, task: &Amounts, tasks: u64) -> Share {
    let mut amounts = Amounts::default();
    amounts.add_times(task, tasks);
    Share { host, tasks, amounts }
}

fn tasks_in(shares: &[Share]) -> u64 {
    shares.iter().map(|share| share.tasks).fold(0, u64::saturating_add)
}

fn administrative(view: &View, stored: &Administrative) -> Reservation {
    let shares = stored.tasks.iter().filter_map(|(name, tasks)| {
        let host = view.inventory.find(name)?;
        Some(share(host, &view.inventory.task_on(&stored.rules.task, host), *tasks))
    });
    let shares: Vec<_> = shares.collect();
    let tasks = tasks_in(&shares).max(stored.hostless_tasks);
    Reservation {
        name: stored.name(),
        base: stored.base.clone(),
        origin: ReservationOrigin::Command { user: stored.user.clone(), at: stored.created },
        interval: stored.interval,
        rules: stored.rules.clone(),
        is_for_gpu_jobs: view.is_for_gpu_jobs(&stored.base, &stored.rules),
        shares,
        tasks,
        floating: view.inventory.floating_in(&stored.rules.task, tasks),
        instance: None,
    }
}

struct Ground<'a> {
    view: &'a View,
    now: Timestamp,
    /// `None` where one has been displaced.
    laid: Vec<Option<Reservation>>,
    /// Positions in `laid`, and in that reservation's shares.
    by_host: Vec<SmallVec<[(usize, usize); 2]>>,
    /// By host.
    running: OnceCell<Vec<Vec<Running<'a>>>>,
}

struct Running<'a> {
    job: &'a Job,
    terms: Arc<Terms>,
    interval: Interval,
    amounts: Amounts,
}

/// An instance in search of its shares.
struct Claim<'a> {
    standing: &'a Standing,
    reservation: &'a Reservation,
    /// When it came within DEPTH. It does not move for what `setres` makes later.
    since: Timestamp,
}

impl Claim<'_> {
    fn avoids(&self, other: &Reservation) -> bool {
        let own = self.reservation;
        let is_choosy = self.standing.task_count.is_some() && !own.has(Force);
        (own.has(DedicatedResource) && (is_choosy || own.has(SpaceFlex)))
            || (own.has(SpaceFlex) && other.has(DedicatedResource))
    }

    fn may_displace(&self, other: &Reservation) -> bool {
        other.has(Preemptee) && other.rules.priority < self.reservation.rules.priority
    }
}

impl<'a> Ground<'a> {
    fn add(&mut self, reservation: Reservation) {
        for (at, share) in reservation.shares.iter().enumerate() {
            self.by_host[share.host.0].push((self.laid.len(), at));
        }
        self.laid.push(Some(reservation));
    }

    fn lay(&mut self, standing: &Standing, hosts: &[HostIndex], instance: Instance) {
        let (index, serial) = if instance.period < 0 { (0, 1) } else { (instance.period, 0) };
        let reservation = Reservation {
            name: format!("{}.{index}.{serial}", standing.name).as_str().into(),
            base: standing.name.clone(),
            origin: ReservationOrigin::Config(standing.origin.clone()),
            interval: instance.interval,
            rules: standing.rules.clone(),
            shares: Vec::new(),
            is_for_gpu_jobs: self.view.is_for_gpu_jobs(&standing.name, &standing.rules),
            tasks: 0,
            floating: Amounts::default(),
            instance: Some(instance),
        };
        let ahead = |length: Seconds| Seconds(length.0 * u64::from(standing.depth - 1));
        let since = match standing.period {
            Period::Day { .. } => instance.frame.start - ahead(Seconds::DAY),
            Period::Week { .. } => instance.frame.start - ahead(Seconds::WEEK),
            Period::Infinity => Timestamp(i64::MIN),
        };
        let claim = Claim { standing, reservation: &reservation, since };
        let mut shares = self.shares(&claim, hosts, |other| claim.avoids(other));
        if reservation.has(DedicatedResource) || reservation.has(SpaceFlex) {
            let stays = |other: &Reservation| claim.avoids(other) && !claim.may_displace(other);
            let more = self.shares(&claim, hosts, stays);
            if tasks_in(&more) > tasks_in(&shares) {
                more.iter().for_each(|share| self.make_room(&claim, share));
                shares = more;
            }
        }
        let (inventory, task) = (&self.view.inventory, &standing.rules.task);
        let tasks = match inventory.needs_no_node(task) {
            true => standing.task_count.unwrap_or(1),
            false => tasks_in(&shares),
        };
        let floating = inventory.floating_in(task, tasks);
        self.add(Reservation { shares, tasks, floating, ..reservation });
    }

    /// The reservations that were on `host` first, each with its position and its amounts.
    fn rivals(
        &self,
        claim: &Claim,
        host: HostIndex,
    ) -> impl Iterator<Item = (usize, &Reservation, &Amounts)> {
        self.by_host[host.0].iter().filter_map(move |&(at, share)| {
            let other = self.laid[at].as_ref()?;
            let came_later =
                matches!(other.origin, ReservationOrigin::Command { at, .. } if at >= claim.since);
            (other.interval.overlaps(claim.reservation.interval) && !came_later)
                .then(|| (at, other, &other.shares[share].amounts))
        })
    }

    /// The jobs on `host` that a SPACEFLEX reservation meets, and whether it admits each.
    fn jobs(&self, claim: &Claim, host: HostIndex) -> impl Iterator<Item = (&Amounts, bool)> {
        let own = claim.reservation;
        let jobs = own.has(SpaceFlex).then(|| &self.running.get_or_init(|| self.running())[host.0]);
        let met = jobs.into_iter().flatten().filter(|it| it.interval.overlaps(own.interval));
        met.map(|it| (&it.amounts, own.admits(it.job, &it.terms, it.interval).is_some()))
    }

    fn running(&self) -> Vec<Vec<Running<'a>>> {
        let View { cluster, inventory, .. } = self.view;
        let mut by_host: Vec<_> = cluster.nodes.iter().map(|_| Vec::new()).collect();
        for (job, run) in cluster.running() {
            let terms = Arc::new(self.view.terms(job));
            let interval = job.held_interval(run, self.now);
            for share in &run.allocation.hosts {
                let Some(host) = inventory.find(&share.node) else { continue };
                let amounts = inventory.amounts_of(share);
                by_host[host.0].push(Running { job, terms: terms.clone(), interval, amounts });
            }
        }
        by_host
    }

    fn room(
        &self,
        claim: &Claim,
        host: HostIndex,
        avoids: impl Fn(&Reservation) -> bool,
    ) -> Amounts {
        let mut room = self.view.inventory.host(host).capacity.clone();
        let rivals = self.rivals(claim, host).filter(|(_, other, _)| avoids(other));
        rivals.for_each(|(.., amounts)| room.subtract(amounts));
        let strangers = self.jobs(claim, host).filter(|(_, admitted)| !admitted);
        strangers.for_each(|(amounts, _)| room.subtract(amounts));
        room
    }

    /// Too little room gives a partial reservation.
    fn shares(
        &self,
        claim: &Claim,
        hosts: &[HostIndex],
        avoids: impl Fn(&Reservation) -> bool,
    ) -> Vec<Share> {
        let standing = claim.standing;
        let count = standing.task_count.unwrap_or(u64::MAX);
        let chooses = chooses_hosts(standing);
        let task_on = |host| self.view.inventory.task_on(&standing.rules.task, host);
        let tasks_on = |host, most: u64| {
            let fit = self.room(claim, host, &avoids).times(&task_on(host), &Amounts::default());
            fit.min(most) - fit.min(most) % standing.task_step
        };
        let mut hosts = hosts.to_vec();
        if chooses {
            hosts.sort_by_cached_key(|host| {
                let is_usable = self.view.cluster.nodes[host.0].is_usable();
                let is_in_use = self.jobs(claim, *host).any(|(_, admitted)| admitted);
                let is_contested = self.rivals(claim, *host).next().is_some();
                (!is_usable, !is_in_use, is_contested, Reverse(*host))
            });
            self.view.inventory.gather(&mut hosts, count, |host| {
                let is_usable = self.view.cluster.nodes[host.0].is_usable();
                let is_free = is_usable && self.rivals(claim, host).next().is_none();
                if is_free { tasks_on(host, count) } else { 0 }
            });
        }
        let mut wanted = count;
        let mut shares = Vec::new();
        for host in hosts {
            let (task, tasks) = (task_on(host), tasks_on(host, wanted));
            if tasks > 0 && !task.is_zero() {
                shares.push(share(host, &task, tasks));
                wanted -= if chooses { tasks } else { 0 };
            }
            if wanted == 0 {
                break;
            }
        }
        shares
    }

    /// Removes reservations from the share's host, lowest priority first, until the share fits.
    fn make_room(&mut self, claim: &Claim, share: &Share) {
        while !self.room(claim, share.host, |other| claim.avoids(other)).covers(&share.amounts) {
            let victim = (self.rivals(claim, share.host))
                .filter(|(_, other, _)| claim.avoids(other) && claim.may_displace(other))
                .min_by_key(|(_, other, _)| other.rules.priority);
            let Some((at, ..)) = victim else { return };
            self.laid[at] = None;
        }
    }
}
