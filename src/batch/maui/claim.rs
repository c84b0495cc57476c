//! What Maui calls reservations: the claims of running jobs, of waiting jobs and of the site.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Progress;
use crate::model::{Bytes, GresName, HostName, Interval, Job, JobId, ReservationOrigin, Timestamp};
use crate::sched::{Amounts, Inventory, Pass, Reservation, Resource, Share};

#[derive(Debug, Serialize, Deserialize)]
pub struct Claim {
    /// A job's number, or a reservation's name.
    pub name: String,
    #[serde(flatten)]
    pub holder: Holder,
    pub start: Timestamp,
    /// `None` if it never ends.
    pub end: Option<Timestamp>,
    pub nodes: Vec<NodeClaim>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub floating: BTreeMap<GresName, u64>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", tag = "kind")]
pub enum Holder {
    Job { job: JobId, state: Progress },
    Reservation { origin: ReservationOrigin },
}

#[derive(Debug, Serialize, Deserialize)]
pub struct NodeClaim {
    pub node: HostName,
    pub tasks: u64,
    #[serde(flatten)]
    pub resources: Resources,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Resources {
    pub cores: u64,
    pub memory: Bytes,
    /// GPUs too.
    pub gres: BTreeMap<GresName, u64>,
}

impl Resources {
    pub fn of(amounts: &Amounts, inventory: &Inventory) -> Self {
        let mut resources = Self::default();
        for (resource, count) in inventory.named(amounts) {
            match resource {
                Resource::Cores => resources.cores = count,
                Resource::Memory => resources.memory = Bytes(count),
                Resource::Swap | Resource::Disk => {}
                Resource::Gres(name) => drop(resources.gres.insert(name, count)),
            }
        }
        resources
    }
}

impl Claim {
    /// Of a job that runs, or whose start the pass has planned.
    pub(super) fn of_job(job: &Job, pass: &Pass) -> Option<Self> {
        let inventory = &pass.view.inventory;
        let holder = Holder::Job { job: job.id, state: Progress::of(job, pass.now) };
        let (interval, nodes, floating) = match job.running() {
            Some(run) => {
                let nodes = run.allocation.hosts.iter().map(|share| NodeClaim {
                    node: share.node.clone(),
                    tasks: share.tasks,
                    resources: Resources::of(&inventory.amounts_of(share), inventory),
                });
                let interval = Interval { start: run.started, end: job.deadline(run, pass.now) };
                (interval, nodes.collect(), run.allocation.floating.clone())
            }
            None => {
                let plan = pass.plan_of(job.id)?;
                let floating = Resources::of(&plan.placement.floating, inventory).gres;
                (plan.interval, on_nodes(&plan.placement.shares, inventory), floating)
            }
        };
        Some(Self::new(job.id.to_string(), holder, interval, nodes, floating))
    }

    pub(super) fn of_reservation(reservation: &Reservation, inventory: &Inventory) -> Self {
        let holder = Holder::Reservation { origin: reservation.origin.clone() };
        let nodes = on_nodes(&reservation.shares, inventory);
        let floating = Resources::of(&reservation.floating, inventory).gres;
        Self::new(reservation.name.to_string(), holder, reservation.interval, nodes, floating)
    }

    fn new(
        name: String,
        holder: Holder,
        interval: Interval,
        nodes: Vec<NodeClaim>,
        floating: BTreeMap<GresName, u64>,
    ) -> Self {
        let end = Some(interval.end).filter(|end| *end < Timestamp::NEVER);
        Self { name, holder, start: interval.start, end, nodes, floating }
    }

    /// Its generic resources in all, the floating ones too.
    pub fn gres(&self) -> BTreeMap<GresName, u64> {
        let mut totals = self.floating.clone();
        for (name, count) in self.nodes.iter().flat_map(|node| &node.resources.gres) {
            let total = totals.entry(name.clone()).or_default();
            *total = total.saturating_add(*count);
        }
        totals
    }

    /// `None` for a reservation.
    pub fn job_state(&self) -> Option<Progress> {
        match self.holder {
            Holder::Job { state, .. } => Some(state),
            Holder::Reservation { .. } => None,
        }
    }
}

fn on_nodes(shares: &[Share], inventory: &Inventory) -> Vec<NodeClaim> {
    let claim = |share: &Share| NodeClaim {
        node: inventory.host(share.host).name.clone(),
        tasks: share.tasks,
        resources: Resources::of(&share.amounts, inventory),
    };
    shares.iter().map(claim).collect()
}
