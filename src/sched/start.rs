//! Giving a job particular cores and devices.

use itertools::Itertools;

use super::board::Candidate;
use super::devices::prefix_clashes;
use super::entrant::Entrant;
use super::matcher::Placement;
use super::shapes::Lack;
use super::timeline::Layer;
use super::vacancies::Vacancies;
use super::{HostIndex, Level, Pass, PlannedJob, Start, Throttle};
use crate::model::{Allocation, Job, MomKind, StartManner, Timestamp};

type Found<'a> = (Candidate<'a>, Allocation);

impl<'a> Pass<'a> {
    /// Starts the job if it fits now and breaks no limit of `level`.
    pub(super) fn try_start(
        &mut self,
        entrant: &Entrant<'a>,
        level: Level,
        backfilled: bool,
    ) -> bool {
        let found = self.find_by_lineup(entrant, level).or_else(|| self.find(entrant, level));
        let Some((candidate, allocation)) = found else { return false };
        let over_soft_limit = !self.is_within_limits(entrant, Level::Soft);
        self.start(
            &candidate,
            allocation,
            StartManner { backfilled, over_soft_limit, bypassed: 0 },
        );
        true
    }

    /// What [`Pass::find`] would give, unless that takes a second look.
    fn find_by_lineup(&mut self, entrant: &Entrant<'a>, level: Level) -> Option<Found<'a>> {
        if !self.has_lineup(entrant)
            || !self.is_within_limits(entrant, level)
            || self.failed[level as usize].has(entrant, self)
        {
            return None;
        }
        let it = self.candidate(entrant.job)?;
        let placement = self.place_by_lineup(entrant, &it)?;
        let allocation = self.board.pick(&it, &placement, Layer::PlannedJobs);
        let stands = self.misread_host(it.job, &allocation).is_none()
            && self.throttle.overspread(it.job, allocation.hosts.len() as u64, level).is_none()
            && self.job_it_would_bar(&it, &allocation).is_none();
        stands.then_some((it, allocation))
    }

    fn find(&mut self, entrant: &Entrant<'a>, level: Level) -> Option<Found<'a>> {
        let hosts = self.hosts_worth_trying(entrant, level)?;
        let mut lack = Lack::Room;
        let found = self.candidate(entrant.job).and_then(|it| {
            // Such a job may wait for equal GPU numbers.
            if it.demand.wants_gpus && it.job.request.may_span_hosts() {
                lack = Lack::AllowedPlace;
            }
            let allocation = self.allocate(&it, &hosts, Layer::PlannedJobs)?;
            lack = Lack::AllowedPlace;
            let allocation = self.within_node_limits(&it, &hosts, allocation, level).ok()?;
            self.job_it_would_bar(&it, &allocation).is_none().then_some((it, allocation))
        });
        if let Some((it, _)) = &found {
            self.consider_lineup(entrant, it, hosts.len());
            return found;
        }
        self.vacancies.iter_mut().for_each(|it| it.doubt(entrant));
        let failure = self.failure(entrant, lack);
        self.failed[level as usize].add(failure);
        None
    }

    fn hosts_worth_trying(
        &mut self,
        entrant: &Entrant<'a>,
        level: Level,
    ) -> Option<Vec<HostIndex>> {
        if !self.view.takes_shortcuts() {
            return self.is_within_limits(entrant, level).then(|| self.open.clone());
        }
        if entrant.cores > self.idle_cores {
            return None;
        }
        let mut vacancies = self.vacancies.take().unwrap_or_else(|| Vacancies::new(self).into());
        let hosts = vacancies.hosts_for(entrant, level, self);
        self.vacancies = Some(vacancies);
        hosts.filter(|_| !self.failed[level as usize].has(entrant, self))
    }

    pub(super) fn start(
        &mut self,
        candidate: &Candidate,
        allocation: Allocation,
        manner: StartManner,
    ) {
        let (job, interval) = (candidate.job, candidate.interval(self.now));
        let hosts = self.hosts_of(&allocation).filter(|it| self.open.binary_search(it).is_ok());
        let hosts = hosts.map(|host| (host, self.board.idle_cores(host))).collect_vec();
        self.hold(job, interval, &allocation);
        self.throttle.add(job, &allocation, interval.end);
        for (host, before) in hosts {
            let idle = self.board.idle_cores(host);
            self.idle_cores -= before - idle;
            if let (0, Ok(at)) = (idle, self.open.binary_search(&host)) {
                self.open.remove(at);
            }
        }
        let bypassed = self.view.memory.marks.of(job.id).bypassed;
        self.plan.starts.push(Start {
            job: job.clone(),
            allocation,
            manner: StartManner { bypassed, ..manner },
        });
    }

    /// A reserved job that a hard limit would block when it is due, were this one running then.
    pub(super) fn job_it_would_bar(
        &self,
        candidate: &Candidate,
        allocation: &Allocation,
    ) -> Option<&PlannedJob> {
        let end = candidate.interval(self.now).end;
        let mut overlapped =
            self.planned.iter().filter(|planned| planned.interval.start < end).peekable();
        overlapped.peek()?;
        // Usage only falls from here on, so most need no closer look.
        let mut at_once = self.throttle.rough_copy();
        at_once.add(candidate.job, allocation, end);
        overlapped.filter(|planned| at_once.check(&planned.job, Level::Hard).is_err()).find(
            |planned| {
                let mut then = self.throttle_at(planned.interval.start);
                let passed = then.check(&planned.job, Level::Hard).is_ok();
                then.add(candidate.job, allocation, end);
                passed && then.check(&planned.job, Level::Hard).is_err()
            },
        )
    }

    /// The limits' counts without the jobs that will have ended by `moment`.
    pub(super) fn throttle_at(&self, moment: Timestamp) -> Throttle<'a> {
        let mut then = self.throttle.clone();
        for (job, allocation, end) in self.counted_runs().filter(|(_, _, end)| *end <= moment) {
            then.remove(job, allocation, end);
        }
        then
    }

    /// What the throttle counts: each job with its allocation and its end.
    pub(super) fn counted_runs(&self) -> impl Iterator<Item = (&Job, &Allocation, Timestamp)> {
        let runs = self.running.iter().filter_map(|job| Some((job, job.running()?)));
        let runs = (runs.filter(|(_, run)| run.suspended.is_none()))
            .map(|(job, run)| (&***job, &run.allocation, self.held_interval(job, run).end));
        let starts = self.plan.starts.iter();
        runs.chain(starts.map(|it| (&*it.job, &it.allocation, self.now + it.job.request.walltime)))
    }

    /// The cores and devices among `hosts` on which the job can start now.
    pub(super) fn allocate(
        &self,
        candidate: &Candidate,
        hosts: &[HostIndex],
        layer: Layer,
    ) -> Option<Allocation> {
        let mut hosts = self.board.suitable(candidate, hosts);
        let mut fallback = None;
        while let Some(placement) = self.place(candidate, &hosts, layer) {
            let allocation = self.board.pick(candidate, &placement, layer);
            let Some(misread) = self.misread_host(candidate.job, &allocation) else {
                return Some(allocation);
            };
            // Waiting brings equal numbers only where the counts are equal.
            if !allocation.hosts.iter().map(|share| share.gpus.count()).all_equal()
                && !self.view.needs_gpus_of_server(&allocation)
            {
                fallback.get_or_insert(allocation);
            }
            hosts.retain(|host| *host != misread);
        }
        fallback
    }

    fn place(&self, candidate: &Candidate, hosts: &[HostIndex], layer: Layer) -> Option<Placement> {
        match layer {
            Layer::PlannedJobs => self.board.place(candidate, hosts, self.now),
            _ => self.board.fit(candidate, hosts, self.now, layer).ok(),
        }
    }

    /// A host that stock moms would confuse with another, while the hosts' GPU numbers differ, so
    /// that no one list can serve them all either.
    fn misread_host(&self, job: &Job, allocation: &Allocation) -> Option<HostIndex> {
        if let Some(odd) = self.host_with_odd_gpus(job, allocation) {
            return self.view.inventory.find(odd);
        }
        let stock = self.view.node(allocation.first_host()?)?.mom == MomKind::Stock;
        if !stock || allocation.hosts.iter().map(|share| &share.gpus).all_equal() {
            return None;
        }
        self.view.inventory.find(&prefix_clashes(allocation).first()?.1.node)
    }

    /// Also drops the hosts that have none from `open`.
    pub(super) fn count_idle_cores(&mut self) {
        let (board, mut total) = (&self.board, 0);
        self.open.retain(|host| {
            let idle = board.idle_cores(*host);
            total += idle;
            idle > 0
        });
        self.idle_cores = total;
    }
}
