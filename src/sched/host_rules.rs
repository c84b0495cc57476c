//! Access policies and per-node limits, as ceilings on what a host offers one job.

use super::amounts::{Amounts, Slot};
use super::board::{Board, Candidate};
use super::bookings::{Booking, Bookings};
use super::objection::{NodeLimit, Objection};
use super::offer::Offer;
use super::timeline::Layer;
use super::{HostIndex, Seeker, Wait};
use crate::model::{Interval, NodeAccess, QueueName, Timestamp, UserName};
use crate::policy::{NodeShare, Set, Terms};

/// Is told each ceiling: the resource, the most that the job may have, and how to say why.
pub trait Ceilings: FnMut(Slot, u64, &dyn Fn() -> Objection) {}

impl<F: FnMut(Slot, u64, &dyn Fn() -> Objection)> Ceilings for F {}

/// What the rules ask of a job. Without a user or a class it is given the best case.
struct Newcomer<'a> {
    user: Option<&'a UserName>,
    class: Option<&'a QueueName>,
    access: NodeAccess,
    terms: &'a Terms,
}

impl Board<'_> {
    /// The node limit, access policy or load that now keeps the job off a host that has room.
    pub fn host_objection(&self, it: &Candidate, host: HostIndex) -> Option<Wait> {
        let (interval, layer) = (it.interval(self.now), Layer::RunningJobs);
        let free = self.hosts[host.0].free(interval, it.job, &it.terms, layer);
        let room = |free| it.demand.most_tasks_within(&Offer::untied(host, free));
        let (mut least, mut found) = (room(free.clone()), None);
        self.ceilings(it, host, self.now, layer, &mut |slot, most, why: &dyn Fn() -> Objection| {
            let left = room(free.clone().with(slot, most.min(free.get(slot))));
            if left < least {
                (least, found) = (left, Some(why()));
            }
        });
        let objection = found.or_else(|| self.holder_of_whole_node(host))?;
        Some(Wait::Node { node: self.view.inventory.host(host).name.clone(), objection })
    }

    /// A job that holds more cores than it uses, since it must be alone.
    fn holder_of_whole_node(&self, host: HostIndex) -> Option<Objection> {
        let name = &self.view.inventory.host(host).name;
        self.running_on(host).find_map(|booking| {
            let used = booking.job.running()?.allocation.share_on(name)?.cores.count();
            let policy = booking.access;
            (used < booking.amounts.get(Slot::CORES)).then(|| self.kept_apart(policy, booking))
        })
    }

    pub(super) fn ceilings(
        &self,
        it: &Candidate,
        host: HostIndex,
        start: Timestamp,
        layer: Layer,
        tell: &mut impl Ceilings,
    ) {
        if layer == Layer::Nothing {
            return;
        }
        let others = Neighbours {
            bookings: &self.hosts[host.0].bookings,
            interval: it.interval(start),
            layer,
        };
        let own = &it.job.credentials;
        let (user, class) = (Some(&own.user), Some(&own.class));
        let newcomer = Newcomer { user, class, access: it.demand.access, terms: &it.terms };
        let tasks = it.demand.parts.iter().map(|it| (&it.per_task, it.part.cores_per_task));
        let shunned = &it.job.request.options.shunned;
        if !shunned.is_empty() && shunned.contains(&self.view.inventory.host(host).name) {
            tell(Slot::CORES, 0, &|| Objection::FailedStart);
        }
        self.access_ceiling(&newcomer, &others, tell);
        self.limit_ceilings(&newcomer, tasks, host, &others, tell);
        self.gauge_ceilings(host, start, tell);
    }

    /// Whether the ceilings on the host may differ with the job's user.
    pub(super) fn minds_the_user(&self, it: &Candidate, host: HostIndex) -> bool {
        let (limits, others) =
            (&self.view.inventory.host(host).limits, &self.hosts[host.0].bookings);
        others.iter().any(|other| {
            it.demand.access.max(other.access) == NodeAccess::SingleUser
                || limits.jobs_per_user.is_some()
                || limits.cores_per_user.is_some()
        })
    }

    /// What the same rules leave of `free` to a job that the seeker would run over `interval`.
    pub(super) fn left_to(
        &self,
        seeker: &Seeker,
        terms: &Terms,
        host: HostIndex,
        interval: Interval,
        mut free: Amounts,
    ) -> Amounts {
        let access = self.view.inventory.least_access(terms);
        if access.takes_whole_nodes() && free.get(Slot::CORES) < self.cores(host) {
            return free.with(Slot::CORES, 0);
        }
        let (user, class) = (seeker.user.as_ref(), seeker.class.as_ref());
        let newcomer = Newcomer { user, class, access, terms };
        let bookings = &self.hosts[host.0].bookings;
        let others = Neighbours { bookings, interval, layer: Layer::PlannedJobs };
        let tell = &mut |slot, most, _: &dyn Fn() -> Objection| free.lower(slot, most);
        self.access_ceiling(&newcomer, &others, tell);
        self.limit_ceilings(&newcomer, [(&seeker.task(), 1)].into_iter(), host, &others, tell);
        self.gauge_ceilings(host, interval.start, tell);
        free
    }

    fn kept_apart(&self, policy: NodeAccess, from: &Booking) -> Objection {
        let general = self.view.inventory.policy.access.as_ref().filter(|it| it.value == policy);
        Objection::Access {
            policy,
            job: from.job.id,
            user: from.job.credentials.user.clone(),
            origin: general.map(|it| it.origin.clone()),
        }
    }

    fn access_ceiling(&self, it: &Newcomer, others: &Neighbours, tell: &mut impl Ceilings) {
        if it.access == NodeAccess::Shared && !self.has_single_user_jobs {
            return;
        }
        for other in others.all() {
            let policy = it.access.max(other.access);
            let stranger = || it.user.is_some_and(|user| *user != other.job.credentials.user);
            if policy.takes_whole_nodes() || policy == NodeAccess::SingleUser && stranger() {
                return tell(Slot::CORES, 0, &|| self.kept_apart(policy, other));
            }
        }
    }

    /// `tasks` gives what a task of each part takes, and how many cores it has.
    fn limit_ceilings<'t>(
        &self,
        it: &Newcomer,
        tasks: impl Iterator<Item = (&'t Amounts, u64)>,
        index: HostIndex,
        others: &Neighbours,
        tell: &mut impl Ceilings,
    ) {
        use NodeLimit::*;
        let host = self.view.inventory.host(index);
        let limits = &host.limits;
        let counted = [
            (Jobs, limits.jobs.as_ref()),
            (JobsPerUser, limits.jobs_per_user.as_ref()),
            (CoresPerUser, limits.cores_per_user.as_ref()),
            (CoresPerClass, it.class.and_then(|class| limits.cores_per_class.get(class))),
            (ClassCoresPerNode, it.terms.class_cores_per_node.as_ref()),
        ];
        for (limit, set) in counted {
            let Some(Set { value: most, origin }) = set else { continue };
            let used = others.peak(|other| {
                let (theirs, cores) = (&other.job.credentials, other.amounts.get(Slot::CORES));
                match limit {
                    Jobs => 1,
                    JobsPerUser => u64::from(Some(&theirs.user) == it.user),
                    CoresPerUser => cores * u64::from(Some(&theirs.user) == it.user),
                    _ => cores * u64::from(Some(&theirs.class) == it.class),
                }
            });
            let cores = match limit {
                Jobs | JobsPerUser if used < *most => continue,
                _ => most.saturating_sub(used),
            };
            let why = || Objection::Limit { limit, most: *most, used, origin: origin.clone() };
            tell(Slot::CORES, cores, &why);
        }
        if let Some(Set { value, origin }) = &limits.share_per_job
            && !it.access.takes_whole_nodes()
        {
            let most = cores_within(*value, tasks, &host.capacity);
            let why =
                || Objection::Limit { limit: SharePerJob, most, used: 0, origin: origin.clone() };
            tell(Slot::CORES, most, &why);
        }
    }
}

/// How many cores make `share`, where each brings its part of the task's memory, swap and disk.
fn cores_within<'t>(
    share: NodeShare,
    tasks: impl Iterator<Item = (&'t Amounts, u64)>,
    capacity: &Amounts,
) -> u64 {
    let fraction = match share {
        NodeShare::Fraction(fraction) => fraction,
        NodeShare::Cores(cores) => cores / capacity.get(Slot::CORES) as f64,
    };
    let of_each_core = tasks.flat_map(|(task, cores)| {
        [Slot::CORES, Slot::MEMORY, Slot::SWAP, Slot::DISK]
            .map(|slot| task.get(slot) as f64 / capacity.get(slot) as f64 / cores as f64)
    });
    const ROUNDING: f64 = 1e-9;
    (fraction / of_each_core.fold(0.0, f64::max) + ROUNDING) as u64
}

/// The jobs that one job would meet on a host.
struct Neighbours<'a> {
    bookings: &'a Bookings,
    interval: Interval,
    layer: Layer,
}

impl Neighbours<'_> {
    /// A suspended job holds no cores, and is nobody's neighbour.
    fn all(&self) -> impl Iterator<Item = &Booking> {
        self.bookings.near(self.interval).filter(|it| {
            it.layer <= self.layer
                && it.interval.overlaps(self.interval)
                && it.amounts.get(Slot::CORES) > 0
        })
    }

    /// The most that they weigh together at any one moment.
    fn peak(&self, weight: impl Fn(&Booking) -> u64) -> u64 {
        let later = self.all().map(|it| it.interval.start).filter(|at| *at > self.interval.start);
        let at = |moment| self.all().filter(|it| it.interval.contains(moment)).map(&weight).sum();
        later.chain([self.interval.start]).map(at).max().unwrap_or(0)
    }
}
