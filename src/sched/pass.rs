//! The pass: start jobs in order, plan for the first that must wait, and backfill around it.

use std::collections::HashSet;
use std::sync::Arc;

use itertools::Itertools;

use super::amounts::Slot;
use super::board::{Board, Candidate};
use super::demand::Demand;
use super::devices::{Devices, prefix_clashes};
use super::matcher::{Placement, Share};
use super::timeline::Layer;
use super::{HostIndex, Ranking, Reservation, View, Wait, calendar, reservation};
use crate::model::{Allocation, Hold, Interval, Job, JobState, Key, MomKind, SpareGpus, Timestamp};

/// How many waiting jobs get a reservation.
const RESERVATION_DEPTH: usize = 1;

/// What the server is to do.
#[derive(Debug, Default)]
pub struct Plan {
    /// Each job as the pass saw it.
    pub starts: Vec<(Arc<Job>, Allocation)>,
    /// When the clock alone may let another job start.
    pub look_again: Option<Timestamp>,
}

/// The reservation of a waiting job.
#[derive(Debug)]
pub struct PlannedJob {
    pub job: Arc<Job>,
    pub interval: Interval,
    pub placement: Placement,
}

/// A finished pass. Queries run one of their own to learn the order, the plans and the reasons.
pub struct Pass<'a> {
    pub view: &'a View,
    pub now: Timestamp,
    /// The jobs that nothing blocks, in order of priority.
    pub eligible: Vec<&'a Arc<Job>>,
    pub reservations: Vec<Arc<Reservation>>,
    pub planned: Vec<PlannedJob>,
    pub ranking: Ranking<'a>,
    pub board: Board<'a>,
    pub(super) starts: Vec<(Arc<Job>, Allocation)>,
    devices: Devices<'a>,
}

impl<'a> Pass<'a> {
    pub fn run(view: &'a View, now: Timestamp) -> Self {
        let reservations = reservation::standing(view, now);
        let mut pass = Self {
            view,
            now,
            eligible: Vec::new(),
            ranking: Ranking::new(view, now),
            board: Board::new(view, now, &reservations),
            reservations,
            planned: Vec::new(),
            starts: Vec::new(),
            devices: Devices::new(&view.inventory),
        };
        for job in view.cluster.jobs.values() {
            match &job.state {
                JobState::Running(run) => {
                    pass.hold(job, job.held_interval(run, now), &run.allocation)
                }
                JobState::Queued { .. } if job.holds.is_empty() && pass.blocked(job).is_none() => {
                    pass.eligible.push(job)
                }
                _ => {}
            }
        }
        pass.eligible.sort_by_cached_key(|job| pass.ranking.place(job));
        if view.is_scheduling() {
            pass.go_through_queue();
        }
        pass
    }

    pub fn into_plan(self) -> Plan {
        let retries = self.view.cluster.jobs.values().filter_map(|job| match job.state {
            JobState::Queued { retry_at } => retry_at,
            _ => None,
        });
        let openings = self.reservations.iter().flat_map(|reservation| reservation.openings());
        let midnight = calendar::next_midnight(&self.view.zone, self.now);
        let look_again = retries.chain(openings).chain(midnight).filter(|at| *at > self.now).min();
        Plan { starts: self.starts, look_again }
    }

    /// What keeps a job that has not started out of the pass.
    pub fn blocked(&self, job: &Job) -> Option<Wait> {
        let queue = &job.credentials.class;
        let cause = || job.comment.clone();
        match job.state {
            JobState::Arriving => Some(Wait::Arriving),
            _ if job.holds.iter().eq([&Hold::Stranded]) => self.impossible(job),
            _ if !job.holds.is_empty() => {
                Some(Wait::Held { holds: job.holds.iter().copied().collect(), cause: cause() })
            }
            JobState::Queued { retry_at: Some(at) } if at > self.now => {
                Some(Wait::Retry { at, cause: cause() })
            }
            _ if self.view.cluster.queue(queue).is_some_and(|q| q.settings.flag(Key::Started)) => {
                None
            }
            _ => Some(Wait::QueueStopped { queue: queue.clone() }),
        }
    }

    pub(super) fn candidate(&self, job: &'a Arc<Job>) -> Option<Candidate<'a>> {
        let queue = self.view.cluster.queue(&job.credentials.class)?;
        Some(Candidate {
            job,
            terms: Arc::new(
                self.view.policy.credentials.terms(&job.credentials, &job.request.options),
            ),
            demand: Demand::new(&job.request, queue, &self.view.inventory).ok()?,
        })
    }

    fn go_through_queue(&mut self) {
        let mut open = self.board.usable.clone();
        let mut idle_cores = self.keep_open_hosts(&mut open);
        // What is free only shrinks during a pass, so a shape that failed once fails again.
        let mut failed = HashSet::new();
        for job in self.eligible.clone() {
            let may_plan = self.planned.len() < RESERVATION_DEPTH;
            let may_start = job.request.cores() <= idle_cores;
            let shape = (&job.request, &job.credentials);
            if !(may_plan || may_start) || failed.contains(&shape) {
                continue;
            }
            let Some(candidate) = self.candidate(job) else { continue };
            if let Some(allocation) = may_start.then(|| self.allocate(&candidate, &open)).flatten()
            {
                self.hold(job, candidate.interval(self.now), &allocation);
                self.starts.push((job.clone(), allocation));
                idle_cores = self.keep_open_hosts(&mut open);
            } else if let Some((start, placement)) =
                may_plan.then(|| self.board.earliest(&candidate)).flatten()
            {
                let interval = candidate.interval(start);
                self.board.book(job, &candidate.terms, Layer::PlannedJobs, interval, &placement);
                self.planned.push(PlannedJob { job: job.clone(), interval, placement });
            } else {
                failed.insert(shape);
            }
        }
    }

    /// Drops the hosts without an idle core, and counts the idle cores of the others.
    fn keep_open_hosts(&self, open: &mut Vec<HostIndex>) -> u64 {
        let mut total = 0;
        open.retain(|host| {
            let idle = self.board.idle_cores(*host);
            total += idle;
            idle > 0
        });
        total
    }

    /// The cores and devices on which the job can start now.
    fn allocate(&self, candidate: &Candidate, open: &[HostIndex]) -> Option<Allocation> {
        let mut hosts = self.board.suitable(candidate, open);
        let mut fallback = None;
        while let Some(placement) = self.board.place(candidate, &hosts, self.now) {
            let allocation =
                self.devices.pick(&placement, |share| self.spare_gpus(candidate, share));
            let Some(misread) = self.misread_host(&allocation) else { return Some(allocation) };
            // Waiting brings equal numbers only where the counts are equal.
            if !allocation.hosts.iter().map(|share| share.gpus.count()).all_equal() {
                fallback.get_or_insert(allocation);
            }
            hosts.retain(|host| *host != misread);
        }
        fallback
    }

    /// A host that stock moms would confuse with another, while the hosts' GPU numbers differ, so
    /// that no one list can serve them all either.
    fn misread_host(&self, allocation: &Allocation) -> Option<HostIndex> {
        let stock = self.view.node(allocation.first_host()?)?.mom == MomKind::Stock;
        if !stock || allocation.hosts.iter().map(|share| &share.gpus).all_equal() {
            return None;
        }
        self.view.inventory.find(&prefix_clashes(allocation).first()?.1.node)
    }

    /// The GPUs that come unasked with all cores of a node.
    fn spare_gpus(&self, candidate: &Candidate, share: &Share) -> u64 {
        let whole = self.board.cores_held(candidate.job, share) == self.board.cores(share.host);
        if !whole || candidate.job.request.spare_gpus == SpareGpus::Leave {
            return 0;
        }
        let offer = self.board.offer(candidate, share.host, self.now, Layer::PlannedJobs);
        offer.free.get(Slot::GPU).saturating_sub(share.amounts.get(Slot::GPU))
    }

    fn hold(&mut self, job: &Arc<Job>, interval: Interval, allocation: &Allocation) {
        let inventory = &self.view.inventory;
        let mut shares = Vec::new();
        for share in &allocation.hosts {
            if let Some(host) = inventory.find(&share.node) {
                self.devices.hold(host, share);
                shares.push(Share {
                    host,
                    tasks: share.tasks,
                    amounts: inventory.amounts_of(share),
                });
            }
        }
        let floating = inventory.gres_amounts(&allocation.floating);
        let terms =
            Arc::new(self.view.policy.credentials.terms(&job.credentials, &job.request.options));
        self.board.book(job, &terms, Layer::RunningJobs, interval, &Placement { shares, floating });
    }
}
