//! Sparing backfill most of its vain tries.
//!
//! What is free only shrinks during a pass. So once no job of some width and walltime could start,
//! whoever's it were, no longer one of that width need be tried.

use foldhash::HashMap;

use super::amounts::Slot;
use super::entrant::Entrant;
use super::timeline::Layer;
use super::{HostIndex, Pass, Reservation};
use crate::model::{Interval, Part, Request, Seconds};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Width {
    pub cores: u64,
    /// A host with fewer is of no use to the job.
    least_on_a_host: u64,
}

impl Width {
    pub fn of(request: &Request) -> Self {
        let on_a_host = |it: &Part| it.layout.tasks_per_host().saturating_mul(it.cores_per_task);
        let least_on_a_host = request.parts.iter().map(on_a_host).min().unwrap_or(0);
        Self { cores: request.cores(), least_on_a_host }
    }
}

#[derive(Default)]
pub struct Sieve {
    too_long: HashMap<Width, Seconds>,
}

impl Sieve {
    pub fn rules_out(&self, entrant: &Entrant) -> bool {
        self.too_long.get(&entrant.width).is_some_and(|walltime| entrant.walltime >= *walltime)
    }

    /// For a job that was tried, and has not started.
    pub fn learn_from(&mut self, entrant: &Entrant, pass: &Pass) {
        let interval = Interval::starting(pass.now, entrant.walltime);
        let keeps_out = |it: &Reservation| !it.rules.acl.may_admit(it.interval.overlap(interval));
        let free = |host: &HostIndex| {
            let timeline = &pass.board.hosts[host.0];
            timeline.free_outside(interval, Layer::PlannedJobs, keeps_out).get(Slot::CORES)
        };
        let rooms = pass.open.iter().map(|host| (*host, free(host)));
        let useful = rooms.filter(|(_, cores)| *cores >= entrant.width.least_on_a_host);
        if !pass.view.inventory.divisions.topology.may_hold(useful, entrant.width.cores) {
            self.too_long.insert(entrant.width, entrant.walltime);
        }
    }
}
