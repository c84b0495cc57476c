//! A rough measure of what a host has and of what a job needs there, for ruling hosts out.
//!
//! A [`Need`] never says no where an offer would do. Where it says yes, the offer decides.

use super::Reservation;
use super::amounts::{Amounts, Slot};
use super::demand::Demand;
use super::ties::Unkept;
use super::timeline::{Layer, Timeline};
use crate::model::{Layout, Timestamp};
use crate::policy::GpuPolicy;

/// Cores, memory and GPUs.
type Counts = [u64; 3];

fn counts(amounts: &Amounts) -> Counts {
    [Slot::CORES, Slot::MEMORY, Slot::GPU].map(|slot| amounts.get(slot))
}

fn least<const N: usize>(a: [u64; N], b: [u64; N]) -> [u64; N] {
    std::array::from_fn(|at| a[at].min(b[at]))
}

fn covers<const N: usize>(there: &[u64; N], needed: &[u64; N]) -> bool {
    there.iter().zip(needed).all(|(there, needed)| there >= needed)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Room {
    free: Counts,
    unkept: Unkept,
    has_all_cores: bool,
    /// An entry begins here. Only then must a job that is under way leave kept cores alone.
    is_low_point: bool,
}

impl Room {
    pub fn has_cores(&self) -> bool {
        self.free[0] > 0
    }

    /// What a job can have of this room that also runs through the `later` one.
    pub fn through(self, later: &Self) -> Self {
        Self {
            free: least(self.free, later.free),
            unkept: if later.is_low_point { least(self.unkept, later.unkept) } else { self.unkept },
            has_all_cores: self.has_all_cores && later.has_all_cores,
            ..self
        }
    }
}

impl Timeline {
    pub(super) fn room_at(
        &self,
        policy: &GpuPolicy,
        moment: Timestamp,
        keeps_out: impl Fn(&Reservation) -> bool,
    ) -> Room {
        let layer = Layer::PlannedJobs;
        let free = self.free_at(moment, layer, &keeps_out);
        let keeps = policy.keeps_any();
        Room {
            free: counts(&free),
            unkept: match keeps {
                true => self.unkept_at(policy, moment, layer, keeps_out, &free),
                false => [u64::MAX; 2],
            },
            has_all_cores: free.get(Slot::CORES) == self.capacity.get(Slot::CORES),
            is_low_point: keeps && self.has_start_at(moment),
        }
    }
}

/// The least that any host of a job must have.
#[derive(Clone, Copy, Debug, Default)]
pub struct Need {
    share: Counts,
    task: Counts,
    most_tasks: u64,
    /// What the share takes beyond that which is kept for its own GPUs.
    unkept: Unkept,
    is_alone: bool,
    wants_gpus: bool,
}

impl Need {
    pub fn of(demand: &Demand) -> Self {
        let (parts, policy) = (&demand.parts, &demand.inventory.policy.gpus);
        let shares = || parts.iter().map(|part| part.smallest_share());
        let unkept = |share: Amounts| {
            let gpus = share.get(Slot::GPU).saturating_add(demand.per_job.get(Slot::GPU));
            policy.unkept(&share.with(Slot::GPU, gpus), &Amounts::default())
        };
        let may_borrow = policy.lends_to(demand.request);
        let on_one_host = parts.iter().map(|it| match it.part.layout {
            Layout::Packed { tasks } => tasks,
            _ => it.part.layout.tasks_per_host(),
        });
        Self {
            share: shares().map(|share| counts(&share)).reduce(least).unwrap_or_default(),
            task: parts.iter().map(|it| counts(&it.per_task)).reduce(least).unwrap_or_default(),
            most_tasks: on_one_host.fold(0, u64::saturating_add),
            unkept: shares().filter(|_| !may_borrow).map(unkept).reduce(least).unwrap_or_default(),
            is_alone: demand.access.takes_whole_nodes(),
            wants_gpus: demand.wants_gpus,
        }
    }

    pub fn cores(&self) -> u64 {
        self.share[0]
    }

    pub fn can_start_in(&self, room: &Room) -> bool {
        self.has_counts(room) && self.has_unkept(room)
    }

    pub fn can_go_on_in(&self, room: &Room) -> bool {
        self.has_counts(room) && (!room.is_low_point || self.has_unkept(room))
    }

    /// No placement puts more tasks there.
    pub fn tasks_in(&self, room: &Room) -> u64 {
        if !self.can_start_in(room) {
            return 0;
        }
        let mut free = room.free;
        if !self.wants_gpus && self.unkept[0] > 0 {
            free[0] = free[0].min(room.unkept[0]);
        }
        let fits = free.iter().zip(self.task).filter_map(|(free, task)| free.checked_div(task));
        fits.fold(self.most_tasks, u64::min)
    }

    fn has_counts(&self, room: &Room) -> bool {
        covers(&room.free, &self.share) && (room.has_all_cores || !self.is_alone)
    }

    /// A GPU job that takes the whole node takes what is kept, too.
    fn has_unkept(&self, room: &Room) -> bool {
        covers(&room.unkept, &self.unkept) || self.wants_gpus && room.has_all_cores
    }
}
