//! What a job that would be refused may be using, since another scheduler has started it.

use std::cmp::Reverse;

use itertools::Itertools;

use super::{Ask, Asks, is_ignored};
use crate::model::GresNeed;
use crate::sched::View;

impl Asks {
    /// Leaves the largest mention of each known resource, without a type.
    pub fn salvage(&mut self, view: &View) {
        let (resources, mut known) = (view.inventory.gres_names(), Vec::<Ask>::new());
        for ask in std::mem::take(&mut self.list) {
            match known.last_mut() {
                _ if is_ignored(&ask.name, view) => {}
                _ if resources.contains(&ask.name) => known.push(ask),
                // It may be a type that has the count: `gpu:h100@2`.
                Some(gpu) if gpu.name.is_gpu() && ask.follows_gpu && !gpu.is_counted => {
                    (gpu.count, gpu.is_counted) = (ask.count, ask.is_counted);
                    gpu.scope = gpu.scope.or(ask.scope);
                }
                _ => {}
            }
        }
        let largest_first = known.into_iter().sorted_by_key(|ask| Reverse(ask.count));
        self.list = largest_first.unique_by(|ask| ask.name.clone()).collect();
    }

    /// For a job whose other words cannot be read, so that AUTO has nothing to choose by.
    pub fn into_rough_needs(mut self, view: &View) -> Vec<GresNeed> {
        self.salvage(view);
        let wanted = self.list.iter().filter(|ask| ask.count > 0);
        wanted.filter_map(|ask| ask.meanings(view).into_iter().next()).collect()
    }
}
