//! Finding out why a job waits: the first layer of the timelines at which it no longer fits.

use std::sync::Arc;

use itertools::Itertools;

use super::board::Candidate;
use super::matcher::{Offer, place};
use super::timeline::{Booking, Layer, Timeline};
use super::{HostIndex, Pass, Shortage, Wait, could_ever_run};
use crate::model::{Job, JobState, Seconds};

impl<'a> Pass<'a> {
    /// `None` for a job that has started.
    pub fn explain(&self, job: &'a Arc<Job>) -> Option<Wait> {
        if matches!(job.state, JobState::Running(_) | JobState::Complete(_)) {
            return None;
        }
        if let Some(wait) = self.blocked(job).or_else(|| self.impossible(job)) {
            return Some(wait);
        }
        if !self.view.is_scheduling() {
            return Some(Wait::SchedulingOff);
        }
        if self.starts.iter().any(|(started, _)| started.id == job.id) {
            return Some(Wait::Starting);
        }
        let candidate = self.candidate(job)?;
        let hosts = self.board.suitable(&candidate, &self.board.usable);
        Some(Inquiry { pass: self, candidate, hosts }.cause().unwrap_or(Wait::MomsDisagree))
    }

    pub(super) fn impossible(&self, job: &Job) -> Option<Wait> {
        let queue = self.view.cluster.queue(&job.credentials.class)?;
        let shortage = could_ever_run(&job.request, queue, &self.view.inventory).err()?;
        Some(Wait::Impossible { shortage })
    }
}

struct Inquiry<'a> {
    pass: &'a Pass<'a>,
    candidate: Candidate<'a>,
    /// The usable hosts that could carry some of the job.
    hosts: Vec<HostIndex>,
}

impl Inquiry<'_> {
    fn cause(&self) -> Option<Wait> {
        if self.shortage(Layer::Nothing).is_some() {
            return Some(self.unusable_nodes());
        }
        if let Some(shortage) = self.shortage(Layer::RunningJobs) {
            return Some(self.busy(shortage));
        }
        if let Some(shortage) = self.shortage(Layer::Reservations) {
            return self.reserved(shortage);
        }
        self.behind()
    }

    fn offer(&self, host: HostIndex, layer: Layer) -> Offer {
        self.pass.board.offer(&self.candidate, host, self.pass.now, layer)
    }

    fn shortage(&self, layer: Layer) -> Option<Shortage> {
        let offers: Vec<_> = self.hosts.iter().map(|host| self.offer(*host, layer)).collect();
        let pool = self.pass.board.pool_offer(&self.candidate, self.pass.now, layer);
        let demand = &self.candidate.demand;
        place(demand, &offers, &pool).is_none().then(|| Shortage::find(demand, &offers, &pool))
    }

    /// The timelines on which `layer` leaves the job less room than `below` does.
    fn narrowed(&self, below: Layer, layer: Layer) -> impl Iterator<Item = &Timeline> {
        let demand = &self.candidate.demand;
        let room = move |host, layer| {
            let free = self.offer(host, layer).free;
            let totals = demand.per_job.iter().map(|(slot, total)| free.get(slot).min(total));
            (demand.most_tasks_within(&free), totals.collect_vec())
        };
        let hosts =
            self.hosts.iter().filter(move |host| room(**host, layer) != room(**host, below));
        hosts.map(|host| &self.pass.board.hosts[host.0])
    }

    fn bookings(&self, below: Layer, layer: Layer) -> impl Iterator<Item = &Booking> {
        let board = &self.pass.board;
        let floating = self.candidate.demand.floating(self.candidate.job.request.hosts());
        let pool_is_short =
            !board.pool_offer(&self.candidate, self.pass.now, layer).covers(&floating);
        let timelines = self.narrowed(below, layer).chain(pool_is_short.then_some(&board.pool));
        let wanted = self.candidate.interval(self.pass.now);
        let bookings = timelines.flat_map(|timeline| &timeline.bookings);
        bookings.filter(move |booking| booking.layer == layer && booking.interval.overlaps(wanted))
    }

    fn unusable_nodes(&self) -> Wait {
        let nodes = self.pass.view.cluster.nodes.iter().enumerate().filter(|(at, node)| {
            !node.is_usable() && self.candidate.demand.could_use(HostIndex(*at))
        });
        Wait::NodesUnusable { nodes: nodes.map(|(_, node)| node.name().clone()).collect() }
    }

    fn busy(&self, shortage: Shortage) -> Wait {
        let holds_it = |booking: &&Booking| {
            let held = self.pass.view.inventory.named(&booking.amounts);
            shortage.resource().is_none_or(|short| held.iter().any(|(it, _)| it == short))
        };
        let holders = self.bookings(Layer::Nothing, Layer::RunningJobs).filter(holds_it);
        let holders = holders.map(|it| (it.interval.end, it.job.id)).sorted().dedup();
        Wait::Busy { holders: holders.map(|(_, job)| job).collect(), shortage }
    }

    fn reserved(&self, shortage: Shortage) -> Option<Wait> {
        let (job, now) = (self.candidate.job, self.pass.now);
        let wanted = self.candidate.interval(now);
        let timelines = self.narrowed(Layer::RunningJobs, Layer::Reservations);
        let reservation = (timelines.flat_map(|timeline| &timeline.reservations).map(|(it, _)| it))
            .filter(|it| {
                it.interval.overlaps(wanted)
                    && it.admits(job, &self.candidate.terms, wanted).is_none()
            })
            .min_by_key(|it| it.interval.start)?;
        let admitted =
            |overlap: &Seconds| reservation.acl.admits(&job.credentials, *overlap).is_some();
        let overlap = reservation.acl.time_limits().filter(admitted).max().unwrap_or_default();
        let fits = (reservation.interval.start.max(now) + overlap).since(now);
        Some(Wait::Reserved {
            shortage,
            reservation: reservation.name.clone(),
            origin: reservation.origin.clone(),
            interval: reservation.interval,
            walltime_that_fits: Some(fits).filter(|fits| fits.0 > 0),
        })
    }

    fn behind(&self) -> Option<Wait> {
        self.shortage(Layer::PlannedJobs)?;
        let planned = self.bookings(Layer::Reservations, Layer::PlannedJobs);
        let ahead = planned.filter(|booking| booking.job.id != self.candidate.job.id);
        let first = ahead.min_by_key(|booking| booking.interval.start)?;
        let fits = first.interval.start.since(self.pass.now);
        Some(Wait::Behind {
            job: first.job.id,
            start: first.interval.start,
            walltime_that_fits: Some(fits).filter(|fits| fits.0 > 0),
        })
    }
}
