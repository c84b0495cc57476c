//! Reservations of floating resources.

use super::amounts::Amounts;
use super::board::Board;
use super::reservation::is_confined;
use super::timeline::Layer;
use super::{HostIndex, Inventory, Pass, Reservation};
use crate::model::{GresName, Interval, Job, ReservedTask};
use crate::policy::Terms;

impl Inventory {
    pub fn needs_no_node(&self, task: &ReservedTask) -> bool {
        task.needs_no_node(|name| self.is_floating(name))
    }

    /// What so many tasks take of the floating pool, as far as it reaches.
    pub fn floating_in(&self, task: &ReservedTask, tasks: u64) -> Amounts {
        let mut amounts = Amounts::default();
        amounts.add_times(&self.gres_amounts(&task.gres), tasks);
        amounts.limit_to(&self.floating);
        amounts
    }

    pub fn pool_size(&self, name: &GresName) -> u64 {
        self.slot(name).map_or(0, |slot| self.floating.get(slot))
    }
}

impl Board<'_> {
    /// For a job that runs only inside reservations, those without nodes that concern it.
    pub(super) fn shelters(&self, job: &Job, terms: &Terms) -> impl Iterator<Item = &Reservation> {
        let all = if is_confined(terms) { &self.pool.reservations[..] } else { &[] };
        all.iter().map(|(it, _)| &**it).filter(|it| it.is_hostless() && it.pools_for(job))
    }

    /// What a job can have of a host. One that is confined to a reservation without nodes takes
    /// any, as long as that lasts.
    pub(super) fn free_on(
        &self,
        host: HostIndex,
        interval: Interval,
        job: &Job,
        terms: &Terms,
        layer: Layer,
    ) -> Amounts {
        let admits = |it: &Reservation| it.admits(job, terms, interval).is_some();
        let mut sheltered_until = interval.start;
        while let Some(next) =
            self.shelters(job, terms).find(|it| it.interval.contains(sheltered_until) && admits(it))
        {
            sheltered_until = next.interval.end;
        }
        let timeline = &self.hosts[host.0];
        match sheltered_until >= interval.end && layer >= Layer::Reservations {
            true => timeline.free_outside(interval, layer, |it| !admits(it)),
            false => timeline.free(interval, job, terms, layer),
        }
    }
}

impl Pass<'_> {
    /// How many of a floating resource no running job and no reservation holds.
    pub fn unclaimed_floating(&self, name: &GresName, over: Interval) -> u64 {
        let free = self.board.pool.free_outside(over, Layer::Reservations, |_| true);
        self.view.inventory.slot(name).map_or(0, |slot| free.get(slot))
    }
}
