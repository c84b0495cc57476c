//! Every reservation with its rules, those of jobs too.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use enumset::EnumSet;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::claim::Claim;
use super::{Asked, Question};
use crate::model::{
    Credentials, GresName, HostName, Interval, Job, JobFlag, JobId, PartitionName, ReservationName,
    ReservationOrigin, ReservationRules, Seconds, Timestamp,
};
use crate::policy::{AdminLevel, Period};
use crate::sched::{Pass, Reservation, ReservedUse, ReservedUses, Resource, View};
use crate::wire::{Code, Rejection};

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct DiagnoseReservations {
    pub name: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Diagnosis {
    pub now: Timestamp,
    pub reservations: Vec<Diagnosed>,
    pub jobs: Vec<JobReservation>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Extent {
    #[serde(flatten)]
    pub interval: Interval,
    pub nodes: Vec<HostName>,
    /// `None` if it spans several.
    pub partition: Option<PartitionName>,
    pub tasks: u64,
    pub cores: u64,
    /// In all, the floating ones too.
    pub gres: BTreeMap<GresName, u64>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Diagnosed {
    pub name: ReservationName,
    pub origin: ReservationOrigin,
    #[serde(flatten)]
    pub extent: Extent,
    #[serde(flatten)]
    pub rules: ReservationRules,
    /// The host expressions, as they were written.
    pub expression: String,
    pub standing: Option<Recurrence>,
    /// `None` until it has begun.
    pub core_seconds: Option<ReservedUse>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Recurrence {
    pub task_count: Option<u64>,
    /// From the start of the day or the week.
    pub start: Seconds,
    pub end: Seconds,
    /// Empty for all.
    pub days: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct JobReservation {
    pub id: JobId,
    #[serde(flatten)]
    pub extent: Extent,
    pub credentials: Credentials,
    pub flags: EnumSet<JobFlag>,
    pub walltime: Seconds,
    pub submitted: Timestamp,
    /// `None` for a job that runs.
    pub priority: Option<i64>,
}

impl Question for DiagnoseReservations {
    type Answer = Diagnosis;

    fn answer(self, asked: &Asked) -> Result<Diagnosis, Rejection> {
        let &Asked { view, caller, now } = asked;
        caller.require_admin(AdminLevel::Admin3, view)?;
        let pass = Pass::run(view, now);
        let name = self.name.as_deref().filter(|name| *name != "ALL");
        let is_named = |it: &Reservation| {
            name.is_none_or(|name| name == it.name.as_str() || name == it.base.as_str())
        };
        let reservations = pass.reservations.iter().filter(|it| is_named(it));
        let uses = ReservedUses::until(view, now);
        let reservations: Vec<_> = reservations.map(|it| diagnosed(it, &uses, view)).collect();

        let of_job = |job: &Job, interval, nodes: Vec<HostName>, priority| JobReservation {
            id: job.id,
            extent: Extent {
                interval,
                partition: partition_of(&nodes, view),
                nodes,
                tasks: job.request.tasks(),
                cores: job.request.cores(),
                gres: Claim::of_job(job, &pass).map(|claim| claim.gres()).unwrap_or_default(),
            },
            credentials: job.credentials.clone(),
            flags: view.terms(job).flags,
            walltime: job.request.walltime,
            submitted: job.submitted,
            priority,
        };
        let running = (view.cluster.running())
            .sorted_by_cached_key(|(job, run)| (run.started, Reverse(pass.ranking.priority(job))));
        let running = running.map(|(job, run)| {
            let nodes = run.allocation.hosts.iter().map(|share| share.node.clone()).collect();
            of_job(job, job.held_interval(run, now), nodes, None)
        });
        let planned = pass.planned.iter().map(|plan| {
            let hosts = plan.placement.shares.iter().map(|it| view.inventory.host(it.host));
            let nodes = hosts.map(|host| host.name.clone()).collect();
            of_job(&plan.job, plan.interval, nodes, Some(pass.ranking.priority(&plan.job)))
        });
        let is_named = |id| name.is_none_or(|name| view.cluster.job_id(name) == Some(id));
        let jobs: Vec<_> = running.chain(planned).filter(|job| is_named(job.id)).collect();
        match name {
            Some(name) if reservations.is_empty() && jobs.is_empty() => {
                Err(Code::BAD_VALUE.because(format!("cannot locate reservation '{name}'")))
            }
            _ => Ok(Diagnosis { now, reservations, jobs }),
        }
    }
}

fn partition_of(nodes: &[HostName], view: &View) -> Option<PartitionName> {
    let hosts = nodes.iter().filter_map(|node| view.inventory.find(node));
    hosts.map(|host| &view.inventory.host(host).partition).all_equal_value().ok().cloned()
}

fn diagnosed(reservation: &Reservation, uses: &ReservedUses, view: &View) -> Diagnosed {
    let shares = || reservation.shares.iter();
    let amounts = shares().flat_map(|share| view.inventory.named(&share.amounts));
    let standing = (view.policy.standing.iter())
        .find(|it| reservation.is_standing() && it.name == reservation.base);
    let expression = match standing {
        Some(standing) => itertools::join(&standing.hosts, " "),
        None => (view.cluster.reservations.administrative.iter())
            .find(|it| it.name() == reservation.name)
            .map_or_else(String::new, |it| it.expression.clone()),
    };
    let nodes = shares().map(|share| view.inventory.host(share.host).name.clone()).collect_vec();
    Diagnosed {
        name: reservation.name.clone(),
        origin: reservation.origin.clone(),
        extent: Extent {
            interval: reservation.interval,
            partition: partition_of(&nodes, view),
            nodes,
            tasks: reservation.tasks,
            gres: Claim::of_reservation(reservation, &view.inventory).gres(),
            cores: amounts.filter(|(it, _)| *it == Resource::Cores).map(|(_, count)| count).sum(),
        },
        rules: (*reservation.rules).clone(),
        expression,
        core_seconds: uses.of(reservation),
        standing: standing.map(|it| recurrence(it.period, it.task_count)),
    }
}

fn recurrence(period: Period, task_count: Option<u64>) -> Recurrence {
    let every_day = chrono::WeekdaySet::ALL;
    let (start, end, length, days) = match period {
        Period::Day { days, start, end } => (start, end, Seconds::DAY, days),
        Period::Week { start, end } => (start, end, Seconds::WEEK, every_day),
        Period::Infinity => (Seconds(0), Seconds(0), Seconds::DAY, every_day),
    };
    let end = if end.0 == 0 { length } else { end };
    Recurrence { task_count, start, end, days: day_names(days) }
}

/// Empty for all.
pub(super) fn day_names(days: chrono::WeekdaySet) -> Vec<String> {
    let some = days.iter(chrono::Weekday::Sun).filter(|_| days != chrono::WeekdaySet::ALL);
    some.map(|day| day.to_string()).collect()
}
