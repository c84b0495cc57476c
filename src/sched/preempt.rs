//! Making room for a job at the cost of others, and letting suspended jobs go on.

use std::sync::Arc;

use enumset::EnumSet;
use itertools::Itertools;

use super::amounts::{Amounts, Slot};
use super::board::Candidate;
use super::bookings::Booking;
use super::matcher::Placement;
use super::timeline::Layer;
use super::{HostIndex, Level, Pass, Preempted, Reservation};
use crate::model::{
    Allocation, Bytes, Credential, HostShare, Interval, Job, JobFlag, Numbers, Run, RunStage,
    Seconds, StartManner,
};
use crate::policy::{Backfill, Preemption};

/// The job that another was suspended for has this long to take its cores.
pub const SHORTEST_SUSPENSION: Seconds = Seconds(10);

impl<'a> Pass<'a> {
    /// The reservations in which the job may displace others now.
    pub(super) fn owned_by(&self, job: &Job) -> impl Iterator<Item = &Arc<Reservation>> {
        self.reservations
            .iter()
            .filter(move |it| it.interval.contains(self.now) && it.lets_preempt(job))
    }

    /// Has as few jobs preempted as let this one start, and reserves their resources for it.
    pub(super) fn make_room(&mut self, candidate: &Candidate, flags: EnumSet<JobFlag>) -> bool {
        if self.view.policy.control.preemption == Preemption::Overcommit {
            return flags.contains(JobFlag::Preemptor) && self.overcommit(candidate);
        }
        let hosts = self.board.suitable(candidate, &self.board.usable);
        let (leaving, victims) = self.victims(candidate, flags, &hosts);
        if leaving.is_empty() && victims.is_empty() {
            return false;
        }
        let without = |pass: &mut Self, victims: &[&'a Arc<Job>], hosts: &[HostIndex]| {
            pass.place_without(candidate, &[&leaving, victims].concat(), hosts)
        };
        if without(self, &victims, &hosts).is_none() {
            return false;
        }
        let counts = (0..=victims.len()).collect_vec();
        let enough =
            counts.partition_point(|count| without(self, &victims[..*count], &hosts).is_none());
        let mut victims = victims[..enough.min(victims.len())].to_vec();
        let Some(placement) = without(self, &victims, &hosts) else { return false };
        // The lightest may lie on other hosts, or be of no use once a later one has gone.
        let hosts = placement.shares.iter().map(|share| share.host).collect_vec();
        for at in (0..victims.len()).rev() {
            let spared = victims.remove(at);
            if without(self, &victims, &hosts).is_none() {
                victims.insert(at, spared);
            }
        }
        let soon = self.now + Seconds(1);
        for victim in victims {
            self.edit_bookings(victim, |booking| booking.interval.end = soon);
            self.plan.preemptions.push(Preempted { victim: victim.id, by: candidate.job.id });
        }
        self.board.reliefs += 1;
        self.vacancies = None;
        self.plan.memory.preempting.insert(candidate.job.id);
        // The earliest start may be on more nodes than the job's limits let it take.
        let is_allowed = |(_, it): &(_, Placement)| {
            self.throttle.overspread(candidate.job, it.shares.len() as u64, Level::Soft).is_none()
        };
        let on_freed_hosts = || Some((soon, self.board.place(candidate, &hosts, soon)?));
        match self.board.earliest(candidate, self.now).filter(is_allowed).or_else(on_freed_hosts) {
            Some((start, placement)) => {
                self.plan_start(candidate, start, placement);
                true
            }
            None => self.reserve(candidate),
        }
    }

    /// The jobs that are already leaving, and those that the job may displace, lightest first.
    fn victims(
        &self,
        candidate: &Candidate,
        flags: EnumSet<JobFlag>,
        hosts: &[HostIndex],
    ) -> (Vec<&'a Arc<Job>>, Vec<&'a Arc<Job>>) {
        let (policy, priority) = (&self.view.policy, self.ranking.priority(candidate.job));
        let owned = self
            .owned_by(candidate.job)
            .flat_map(|it| &it.shares)
            .map(|share| share.host)
            .sorted()
            .collect_vec();
        let lies_on = |run: &Run, hosts: &[HostIndex]| {
            self.hosts_of(&run.allocation).any(|it| hosts.binary_search(&it).is_ok())
        };
        let may_displace = |job: &Job, run: &Run| {
            let own = self.flags(job);
            let preemptee = own.contains(JobFlag::Preemptee)
                || own.contains(JobFlag::PreemptSpv) && run.manner.over_soft_limit;
            let gave_way = policy.backfill.method == Backfill::Preempt && run.manner.backfilled;
            let outranked = || self.ranking.place(candidate.job) < self.ranking.place(job);
            let possible = match policy.control.preemption {
                Preemption::Suspend => self.view.can_suspend(run),
                Preemption::Checkpoint => false,
                Preemption::Requeue | Preemption::Overcommit => job.is_rerunnable(),
            };
            possible
                && (gave_way && outranked()
                    || preemptee
                        && flags.contains(JobFlag::Preemptor)
                        && self.ranking.priority(job) < priority
                    || preemptee
                        && lies_on(run, &owned)
                        && job.credentials.user != candidate.job.credentials.user)
        };
        let (mut leaving, mut victims) = (Vec::new(), Vec::new());
        for (job, run) in self.running.iter().filter_map(|job| Some((*job, job.running()?))) {
            if run.is_leaving(self.now)
                || self.plan.preemptions.iter().any(|it| it.victim == job.id)
            {
                leaving.push(job);
            } else if run.suspended.is_none()
                && run.stage == RunStage::Delivered
                && may_displace(job, run)
            {
                let helps = lies_on(run, hosts) || !run.allocation.floating.is_empty();
                victims.extend(helps.then(|| {
                    (self.ranking.weight_as_victim(job) / job.request.cores() as f64, job)
                }));
            }
        }
        // Of equal victims, the latest has done least.
        victims.sort_by(|a, b| a.0.total_cmp(&b.0).then(b.1.id.cmp(&a.1.id)));
        (leaving, victims.into_iter().map(|(_, job)| job).collect())
    }

    /// Where the job would fit now if `gone` were preempted.
    fn place_without(
        &mut self,
        candidate: &Candidate,
        gone: &[&Arc<Job>],
        hosts: &[HostIndex],
    ) -> Option<Placement> {
        let suspends = self.view.policy.control.preemption == Preemption::Suspend;
        let mut held = Vec::new();
        for job in gone {
            self.edit_bookings(job, |booking| {
                let kept = if suspends && !job.running().is_some_and(Run::is_doomed) {
                    booking.amounts.clone().with(Slot::CORES, 0)
                } else {
                    Amounts::default()
                };
                held.push(std::mem::replace(&mut booking.amounts, kept));
            });
        }
        let placement = self.place_within_node_limits(candidate, hosts, Level::Soft);
        let mut held = held.into_iter();
        for job in gone {
            self.edit_bookings(job, |booking| booking.amounts = held.next().unwrap_or_default());
        }
        placement
    }

    pub(super) fn hosts_of(&self, allocation: &Allocation) -> impl Iterator<Item = HostIndex> {
        allocation.hosts.iter().filter_map(|share| self.view.inventory.find(&share.node))
    }

    /// Visits the bookings of a running job, always in the same order.
    pub(super) fn edit_bookings(&mut self, job: &Job, mut edit: impl FnMut(&mut Booking)) {
        let hosts =
            job.running().into_iter().flat_map(|run| self.hosts_of(&run.allocation)).collect_vec();
        for host in hosts.into_iter().map(Some).chain([None]) {
            let bookings = self.board.edit(host).running_mut().iter_mut();
            bookings.filter(|it| it.job.id == job.id).for_each(&mut edit);
        }
    }

    /// Starts the job on its class's OCNODE, on cores that other jobs hold. Devices are never shared.
    fn overcommit(&mut self, candidate: &Candidate) -> bool {
        let (job, request) = (candidate.job, &candidate.job.request);
        let class = Credential::Class(job.credentials.class.clone());
        let node = self.view.policy.credentials.get(&class, |it| it.overcommit_node.as_ref());
        let node = node.and_then(|name| self.view.node(name)).filter(|node| node.is_usable());
        let cores = u32::try_from(request.cores()).unwrap_or(u32::MAX);
        let plain = request.gres.is_empty() && !request.wants_gpus();
        let Some(node) = node.filter(|node| plain && cores <= node.spec.cores) else {
            return false;
        };
        let share = HostShare {
            node: node.name().clone(),
            tasks: request.tasks(),
            cores: (0..cores).collect(),
            memory: Bytes(0),
            gpus: Numbers::default(),
            spare_gpus: 0,
            gres: <_>::default(),
        };
        self.start(
            candidate,
            Allocation { hosts: vec![share], floating: <_>::default() },
            StartManner::default(),
        );
        true
    }

    /// A suspended job goes on once its own cores are free, before anything else may take them.
    pub(super) fn resume_suspended_jobs(&mut self) {
        for job in self.suspended.clone() {
            let Some(run) = job.running().filter(|run| run.awaits_cores()) else { continue };
            if run.suspended.is_none_or(|since| self.now < since + SHORTEST_SUSPENSION) {
                continue;
            }
            let (held, terms) = (self.held_interval(job, run), self.terms(job));
            let rest = Interval { start: self.now, ..held };
            // A job with ADVRES is no longer confined: its reservation may end first, or be gone.
            let keeps_out = |it: &Reservation| it.admits(job, &terms, rest).is_none();
            let is_free = |share: &HostShare| {
                self.view.inventory.find(&share.node).is_some_and(|host| {
                    let free =
                        self.board.hosts[host.0].free_outside(rest, Layer::Reservations, keeps_out);
                    let idle = self.board.idle(host, None, rest, Layer::RunningJobs);
                    self.view.cluster.nodes[host.0].contact.is_some()
                        && share.cores.without(&idle.cores).is_empty()
                        && free.get(Slot::CORES) >= share.cores.count()
                })
            };
            if run.allocation.hosts.iter().all(is_free) {
                self.edit_bookings(job, |booking| booking.amounts = Amounts::default());
                self.hold(job, held, &run.allocation);
                self.throttle.resume(job, &run.allocation, held.end);
                self.count_idle_cores();
                self.plan.resumptions.push(job.id);
            }
        }
    }
}
