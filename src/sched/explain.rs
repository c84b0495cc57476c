//! Finding out why a job waits: the first layer of the timelines at which it no longer fits.

use std::sync::Arc;

use itertools::Itertools;

use super::board::Candidate;
use super::bookings::Booking;
use super::offer::Offer;
use super::reservation::lack_of_room;
use super::shortage::fits_when_empty;
use super::timeline::{Layer, Timeline};
use super::wait::{NoBackfill, WithheldGpu};
use super::{HostIndex, Level, Pass, Reservation, Shortage, Wait, could_ever_run};
use crate::model::{Job, JobFlag, JobState, Seconds, Timestamp};
use crate::policy::Backfill;

impl<'a> Pass<'a> {
    /// `None` for a job that has started.
    pub fn explain(&self, job: &'a Arc<Job>) -> Option<Wait> {
        if matches!(job.state, JobState::Running(_) | JobState::Complete(_)) {
            return None;
        }
        if self.is_starting(job.id) {
            return Some(Wait::Starting);
        }
        let at_limit = || self.throttle.check(job, Level::Hard).err();
        if let Some(wait) = self.blocked(job).or_else(|| self.impossible(job)).or_else(at_limit) {
            return Some(wait);
        }
        if !self.view.is_scheduling() {
            let is_away = self.view.duty.is_attached() && !self.view.attachment.is_current;
            return Some(if is_away { Wait::ServerAway } else { Wait::SchedulingOff });
        }
        let victims = self
            .plan
            .preemptions
            .iter()
            .filter(|it| it.by == job.id)
            .map(|it| it.victim)
            .collect_vec();
        if !victims.is_empty() {
            return Some(Wait::Preempting { victims });
        }
        Some(self.lack_of_room(job, &self.board.usable))
    }

    /// Why the job does not start on `hosts`.
    pub(super) fn lack_of_room(&self, job: &'a Arc<Job>, hosts: &[HostIndex]) -> Wait {
        let inquiry = self.candidate(job).map(|candidate| Inquiry {
            pass: self,
            hosts: self.board.suitable(&candidate, hosts),
            candidate,
        });
        let is_confined = !self.view.attachment.confining.is_empty();
        let for_its_gpus = if is_confined { Wait::ServerPicksGpus } else { Wait::MomsDisagree };
        inquiry.and_then(|inquiry| inquiry.cause()).unwrap_or(for_its_gpus)
    }

    pub(super) fn impossible(&self, job: &Job) -> Option<Wait> {
        let queue = self.view.cluster.queue(&job.credentials.class)?;
        let (terms, inventory) = (self.terms(job), &self.view.inventory);
        fits_when_empty(&job.request, queue, &terms, inventory).err()?;
        Some(match could_ever_run(&job.request, queue, &terms, inventory) {
            Ok(()) => Wait::Barred { bar: inventory.closed_partitions(&terms) },
            Err(shortage) => Wait::Impossible { shortage },
        })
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
        let Some((layer, shortage)) =
            Layer::ALL.into_iter().find_map(|layer| Some((layer, self.shortage(layer)?)))
        else {
            return self.out_of_turn();
        };
        let objection = || {
            self.hosts
                .iter()
                .find_map(|host| self.pass.board.host_objection(&self.candidate, *host))
        };
        if let Some(wait) = (layer > Layer::Nothing).then(|| self.reserved_for_good()).flatten() {
            return Some(wait);
        }
        match layer {
            Layer::Nothing => {
                let gpus = self.withheld_gpus();
                let withheld = (!gpus.is_empty()).then_some(Wait::GpusWithheld { gpus });
                (withheld.or_else(|| self.unusable_nodes()).or_else(objection))
                    .or(Some(Wait::Impossible { shortage }))
            }
            Layer::RunningJobs if self.candidate.job.request.hosts() == 1 => {
                objection().or_else(|| self.busy(shortage))
            }
            Layer::RunningJobs => self.busy(shortage).or_else(objection),
            Layer::Reservations => self.reserved(shortage),
            Layer::PlannedJobs => self.behind().or_else(objection),
        }
    }

    /// A reservation without an end that leaves too little even when every job has gone.
    fn reserved_for_good(&self) -> Option<Wait> {
        let Candidate { job, terms, .. } = &self.candidate;
        let later = self.candidate.interval(self.pass.now + Seconds::INFINITY);
        let timelines = self.hosts.iter().map(|host| &self.pass.board.hosts[host.0]);
        let pooled = self.short_pool(later.start, Layer::Reservations);
        let mut lasting = (self.reservations(pooled, timelines))
            .filter(|_| !terms.flags.contains(JobFlag::AdvRes))
            .filter(|it| it.interval.overlaps(later) && it.admits(job, terms, later).is_none())
            .peekable();
        lasting.peek()?;
        let fit =
            self.pass.board.fit(&self.candidate, &self.hosts, later.start, Layer::Reservations);
        self.kept_out_by(lasting, fit.err()?)
    }

    /// For a job that has room.
    fn out_of_turn(&self) -> Option<Wait> {
        let (pass, job) = (self.pass, self.candidate.job);
        let allocation = pass.allocate(&self.candidate, &self.hosts, Layer::PlannedJobs)?;
        let allocation =
            match pass.within_node_limits(&self.candidate, &self.hosts, allocation, Level::Hard) {
                Ok(allocation) => allocation,
                Err(wait) => return Some(wait),
            };
        if let Some(planned) = pass.job_it_would_bar(&self.candidate, &allocation) {
            return Some(Wait::Behind { job: planned.job.id, start: planned.interval.start });
        }
        let policy = &pass.view.policy.backfill;
        let rule = match policy.method {
            Backfill::None => NoBackfill::Off { origin: policy.origin.clone() },
            _ if pass.flags(job).contains(JobFlag::NoBf) => NoBackfill::Flagged,
            _ if pass.end_of_chunking().is_some_and(|end| end > pass.now) => NoBackfill::Chunking,
            _ => NoBackfill::TooDeep,
        };
        let first = pass.eligible.iter().find(|ahead| !pass.is_starting(ahead.id))?;
        Some(Wait::InLine { behind: first.id, rule })
    }

    fn offer(&self, host: HostIndex, layer: Layer) -> Offer {
        self.pass.board.offer(&self.candidate, host, self.pass.now, layer)
    }

    fn shortage(&self, layer: Layer) -> Option<Shortage> {
        self.pass.board.fit(&self.candidate, &self.hosts, self.pass.now, layer).err()
    }

    /// The timelines on which `layer` leaves the job less room than `below` does.
    fn narrowed(&self, below: Layer, layer: Layer) -> impl Iterator<Item = &Timeline> {
        let demand = &self.candidate.demand;
        let room = move |host, layer| {
            let offer = self.offer(host, layer);
            let free = &offer.free;
            let totals = demand.per_job.iter().map(|(slot, total)| free.get(slot).min(total));
            // Parts that each still fit may no longer fit together.
            let shared = (demand.parts.len() > 1).then(|| free.iter().collect_vec());
            let tied = offer
                .ties
                .as_deref()
                .cloned()
                .filter(|_| shared.is_some() || !demand.per_job.is_zero());
            (demand.most_tasks_within(&offer), totals.collect_vec(), shared, tied)
        };
        let hosts =
            self.hosts.iter().filter(move |host| room(**host, layer) != room(**host, below));
        hosts.map(|host| &self.pass.board.hosts[host.0])
    }

    /// The floating pool, if it has too little for a start at `start`.
    fn short_pool(&self, start: Timestamp, layer: Layer) -> Option<&Timeline> {
        let (board, request) = (&self.pass.board, &self.candidate.job.request);
        let needed = self.candidate.demand.floating(self.pass.view.inventory.fewest_hosts(request));
        (!board.pool_offer(&self.candidate, start, layer).covers(&needed)).then_some(&board.pool)
    }

    /// Those on a pool that is short, else those on `hosts`.
    fn reservations<'t>(
        &self,
        pool: Option<&'t Timeline>,
        hosts: impl Iterator<Item = &'t Timeline>,
    ) -> impl Iterator<Item = &'t Arc<Reservation>> {
        let of = |timeline: &'t Timeline| timeline.reservations.iter().map(|(it, _)| it);
        let pooled = pool.into_iter().flat_map(of).filter(|it| it.pools_for(self.candidate.job));
        pooled.chain(hosts.filter(move |_| pool.is_none()).flat_map(of))
    }

    fn bookings(&self, below: Layer, layer: Layer) -> impl Iterator<Item = &Booking> {
        let timelines = self.narrowed(below, layer).chain(self.short_pool(self.pass.now, layer));
        let wanted = self.candidate.interval(self.pass.now);
        let bookings = timelines.flat_map(|timeline| timeline.bookings.iter());
        bookings.filter(move |booking| booking.layer == layer && booking.interval.overlaps(wanted))
    }

    fn unusable_nodes(&self) -> Option<Wait> {
        let nodes = self.pass.view.cluster.nodes.iter().enumerate().filter(|(at, node)| {
            !node.is_usable() && self.candidate.demand.could_use(HostIndex(*at))
        });
        let nodes = nodes.map(|(_, node)| node.name().clone()).collect_vec();
        (!nodes.is_empty()).then_some(Wait::NodesUnusable { nodes })
    }

    fn withheld_gpus(&self) -> Vec<WithheldGpu> {
        let (view, demand) = (self.pass.view, &self.candidate.demand);
        let hosts = self.hosts.iter().filter(|_| demand.wants_gpus);
        let gpus = hosts.flat_map(|index| {
            let (host, reasons) =
                (view.inventory.host(*index), view.cluster.nodes[index.0].withheld_gpus());
            host.gpus_of(demand.gpu_type()).filter_map(move |gpu| {
                let reason = reasons.get(&gpu.number)?.to_string();
                Some(WithheldGpu { node: host.name.clone(), number: gpu.number, reason })
            })
        });
        gpus.collect()
    }

    fn busy(&self, shortage: Shortage) -> Option<Wait> {
        let holds_it = |booking: &&Booking| {
            let held = self.pass.view.inventory.named(&booking.amounts);
            shortage.resource().is_none_or(|short| held.iter().any(|(it, _)| it == short))
        };
        let in_the_way = || self.bookings(Layer::Nothing, Layer::RunningJobs);
        // The resource may be idle on nodes that have no room for a task.
        let is_idle = !in_the_way().any(|booking| holds_it(&booking));
        let holders = in_the_way().filter(|booking| is_idle || holds_it(booking));
        let holders = holders.map(|it| (it.interval.end, it.job.id)).sorted().dedup();
        let holders = holders.map(|(_, job)| job).collect_vec();
        (!holders.is_empty()).then(|| Wait::Busy {
            holders,
            shortage,
            withheld: self.withheld_gpus().into(),
        })
    }

    fn reserved(&self, shortage: Shortage) -> Option<Wait> {
        let (job, now) = (self.candidate.job, self.pass.now);
        let terms = &self.candidate.terms;
        if let Some(wait) = lack_of_room(&self.pass.reservations, job, terms, now, &shortage) {
            return Some(wait);
        }
        let wanted = self.candidate.interval(now);
        let timelines = self.narrowed(Layer::RunningJobs, Layer::Reservations);
        let in_the_way = (self.reservations(self.short_pool(now, Layer::Reservations), timelines))
            .filter(|it| it.interval.overlaps(wanted) && it.admits(job, terms, wanted).is_none())
            .sorted_by_key(|it| it.interval.start);
        self.kept_out_by(in_the_way, shortage)
    }

    /// The first is told in full, and the others by name.
    fn kept_out_by<'r>(
        &self,
        reservations: impl Iterator<Item = &'r Arc<Reservation>>,
        shortage: Shortage,
    ) -> Option<Wait> {
        let mut reservations = reservations.unique_by(|it| it.name.clone());
        let first = reservations.next()?;
        Some(Wait::Reserved {
            shortage,
            reservation: first.name.clone(),
            origin: Box::new(first.origin.clone()),
            interval: first.interval,
            others: reservations.map(|it| it.name.clone()).collect(),
            withheld: self.withheld_gpus().into(),
        })
    }

    fn behind(&self) -> Option<Wait> {
        let planned = self.bookings(Layer::Reservations, Layer::PlannedJobs);
        let ahead = planned.filter(|booking| booking.job.id != self.candidate.job.id);
        let first = ahead.min_by_key(|booking| booking.interval.start)?;
        Some(Wait::Behind { job: first.job.id, start: first.interval.start })
    }
}
