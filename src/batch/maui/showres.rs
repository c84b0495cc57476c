//! The reservations of jobs and of the site.

use std::sync::Arc;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::claim::Claim;
use super::{Asked, Question, check_partition};
use crate::model::ReservationOrigin::Command;
use crate::model::{AclMark, AclTest, Credential, HostName, Job, JobState, Timestamp};
use crate::policy::AdminLevel;
use crate::sched::{Pass, Reservation};
use crate::wire::Rejection;

#[derive(Debug, Serialize, Deserialize)]
pub struct ListReservations {
    /// A reservation's name or a job's id.
    pub name: Option<String>,
    pub partition: Option<String>,
    /// The list by node hides nothing from anybody, as under Maui.
    pub by_node: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ReservationList {
    pub now: Timestamp,
    /// All nodes, in the order of the nodes file.
    pub nodes: Vec<HostName>,
    /// Those of jobs come first.
    pub reservations: Vec<Claim>,
}

impl Question for ListReservations {
    type Answer = ReservationList;

    fn answer(self, &Asked { view, caller, now }: &Asked) -> Result<Self::Answer, Rejection> {
        let partition = check_partition(self.partition.as_deref(), view)?;
        let (pass, cluster) = (Pass::run(view, now), &view.cluster);
        let name = self.name.as_deref();

        let of_jobs = (cluster.jobs.values())
            .filter(|job| name.is_none_or(|name| cluster.job_id(name) == Some(job.id)))
            .filter_map(|job| Claim::of_job(job, &pass));

        let sees_all = self.by_node || caller.is_admin(AdminLevel::Admin2, view);
        let own_waiting: Vec<&Arc<Job>> = (cluster.jobs.values())
            .filter(|job| caller.owns(job) && matches!(job.state, JobState::Queued { .. }))
            .unique_by(|job| (&job.request, &job.credentials))
            .collect();
        let concerns_caller = |reservation: &Reservation| {
            let user = AclTest::User(caller.user.clone());
            let rules = &reservation.rules;
            rules.acl.0.iter().any(|it| it.test == user && it.mark != AclMark::Refused)
                || rules.owner == Some(Credential::User(caller.user.clone()))
                || matches!(&reservation.origin, Command { user, .. } if *user == caller.user)
                || own_waiting.iter().any(|job| pass.is_in_the_way(reservation, job))
        };
        let others = (pass.reservations.iter())
            .filter(|it| name.is_none_or(|name| it.name.as_str() == name))
            .filter(|it| sees_all || concerns_caller(it))
            .map(|it| Claim::of_reservation(it, &view.inventory));

        let is_inside = |claim: &Claim| {
            partition.is_none()
                || claim.nodes.is_empty()
                || claim.nodes.iter().any(|it| view.node_is_in(&it.node, partition))
        };
        Ok(ReservationList {
            now,
            nodes: cluster.nodes.iter().map(|node| node.name().clone()).collect(),
            reservations: of_jobs.chain(others).filter(is_inside).collect(),
        })
    }
}
