//! Reservations that are not a job's: which resources of which hosts, when, and for whom.

use std::cmp::Reverse;
use std::sync::Arc;

use super::amounts::{Amounts, Slot};
use super::calendar::{self, Instance};
use super::matcher::Share;
use super::{HostIndex, View};
use crate::model::{Acl, Affinity, ConfigLine, Interval, Job, ReservationName, Timestamp};
use crate::policy::{Standing, Terms};

#[derive(Debug)]
pub struct Reservation {
    pub name: ReservationName,
    pub origin: ConfigLine,
    pub interval: Interval,
    pub acl: Arc<Acl>,
    pub shares: Vec<Share>,
}

impl Reservation {
    /// The affinity of a job that would run over `interval`, or `None` if it is kept out.
    pub fn admits(&self, job: &Job, _terms: &Terms, interval: Interval) -> Option<Affinity> {
        self.acl.admits(&job.credentials, self.interval.overlap(interval))
    }

    /// The start times from which it may let in a job that it kept out before.
    pub(super) fn openings(&self) -> impl Iterator<Item = Timestamp> + '_ {
        let end = self.interval.end;
        let short_overlaps = self.acl.time_limits().map(move |limit| end - limit);
        short_overlaps.chain([end]).filter(|moment| *moment < Timestamp::NEVER)
    }
}

/// The instances of all standing reservations.
///
/// They follow from the configuration and from which nodes are usable, never from the jobs, so
/// they stay in place from pass to pass and across a restart.
pub fn standing(view: &View, now: Timestamp) -> Vec<Arc<Reservation>> {
    let mut laid: Vec<Arc<Reservation>> = Vec::new();
    for (standing, hosts) in view.policy.standing.iter().zip(&view.inventory.standing_hosts) {
        let instances =
            calendar::instances(standing.period, standing.depth, &view.zone, view.since, now);
        for Instance { period, interval } in instances {
            let mut hosts = hosts.clone();
            if standing.task_count.is_some() {
                let mut contested = vec![false; view.cluster.nodes.len()];
                let rivals = laid.iter().filter(|other| other.interval.overlaps(interval));
                rivals.flat_map(|it| &it.shares).for_each(|share| contested[share.host.0] = true);
                hosts.sort_by_cached_key(|host| {
                    (!view.cluster.nodes[host.0].is_usable(), contested[host.0], Reverse(*host))
                });
            }
            let (index, serial) = if period < 0 { (0, 1) } else { (period, 0) };
            laid.push(Arc::new(Reservation {
                name: format!("{}.{index}.{serial}", standing.name).as_str().into(),
                origin: standing.origin.clone(),
                interval,
                acl: standing.acl.clone(),
                shares: shares(view, standing, &hosts),
            }));
        }
    }
    laid.retain(|reservation| !reservation.shares.is_empty());
    laid
}

/// Fills `hosts` in order. Too few give a partial reservation.
fn shares(view: &View, standing: &Standing, hosts: &[HostIndex]) -> Vec<Share> {
    let mut wanted = standing.task_count.unwrap_or(u64::MAX);
    let beside_cores =
        view.inventory.gres_amounts(&standing.task.gres).with(Slot::MEMORY, standing.task.memory.0);
    let share = |host: &HostIndex| {
        let capacity = &view.inventory.host(*host).capacity;
        let cores = standing.task.cores.unwrap_or(capacity.get(Slot::CORES));
        let task = beside_cores.clone().with(Slot::CORES, cores);
        let tasks = capacity.times(&task, &Amounts::default()).min(wanted);
        (tasks > 0 && !task.is_zero()).then(|| {
            wanted -= tasks;
            let mut amounts = Amounts::default();
            amounts.add_times(&task, tasks);
            Share { host: *host, tasks, amounts }
        })
    };
    hosts.iter().filter_map(share).collect()
}
