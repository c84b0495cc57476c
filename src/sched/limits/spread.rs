//! Limits on nodes and on counts per node, for a job whose placement decides how many it takes.

use std::cmp::Reverse;

use super::{Level, Throttle};
use crate::model::{Allocation, GresName, Job, Scope};
use crate::policy::Measure;
use crate::sched::board::Candidate;
use crate::sched::matcher::Placement;
use crate::sched::timeline::Layer;
use crate::sched::{HostIndex, Pass, Wait};

impl Throttle<'_> {
    /// How many hosts the job may take, if `hosts` are too many, and the limit that says so.
    pub(in crate::sched) fn overspread(
        &self,
        job: &Job,
        hosts: u64,
        level: Level,
    ) -> Option<(u64, Wait)> {
        let profile = self.profile(job);
        let per_node = |name: &GresName| {
            let need = job.request.gres.iter().find(|need| need.name == *name)?;
            (need.scope == Scope::Node).then_some(need.count)
        };
        let rooms = profile.starting.iter().filter_map(|rule| {
            let bound = &rule.bound;
            let each = match &bound.resource {
                Some(name) => per_node(name)?,
                None => (bound.measure == Measure::Nodes).then_some(1)?,
            };
            let (used, most) = rule.used_and_most(&self.running, level);
            Some((most.saturating_sub(used).checked_div(each)?, used, each, rule))
        });
        let (room, used, each, rule) = rooms.min_by_key(|it| it.0).filter(|it| it.0 < hosts)?;
        let breach = rule.breach(&job.credentials, used, each.saturating_mul(hosts));
        Some((room, Wait::Limit(Box::new(breach))))
    }
}

impl Pass<'_> {
    /// `allocation`, or where that takes too many nodes, one on the emptiest of `hosts`.
    pub(in crate::sched) fn within_node_limits(
        &self,
        candidate: &Candidate,
        hosts: &[HostIndex],
        allocation: Allocation,
        level: Level,
    ) -> Result<Allocation, Wait> {
        let taken = allocation.hosts.len() as u64;
        let Some((room, wait)) = self.throttle.overspread(candidate.job, taken, level) else {
            return Ok(allocation);
        };
        let hosts = self.emptiest(candidate, hosts, room);
        self.allocate(candidate, &hosts, Layer::PlannedJobs).ok_or(wait)
    }

    /// The same, for a start that is only thought about.
    pub(in crate::sched) fn place_within_node_limits(
        &self,
        candidate: &Candidate,
        hosts: &[HostIndex],
        level: Level,
    ) -> Option<Placement> {
        let placement = self.board.place(candidate, hosts, self.now)?;
        match self.throttle.overspread(candidate.job, placement.shares.len() as u64, level) {
            Some((room, _)) => {
                self.board.place(candidate, &self.emptiest(candidate, hosts, room), self.now)
            }
            None => Some(placement),
        }
    }

    fn emptiest(&self, candidate: &Candidate, hosts: &[HostIndex], count: u64) -> Vec<HostIndex> {
        let mut hosts = self.board.suitable(candidate, hosts);
        hosts.sort_by_cached_key(|host| {
            let offer = self.board.offer(candidate, *host, self.now, Layer::PlannedJobs);
            Reverse(candidate.demand.most_tasks_within(&offer))
        });
        hosts.truncate(count as usize);
        hosts.sort();
        hosts
    }
}
