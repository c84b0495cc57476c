//! Telling whether what an earlier pass has worked out from the configuration still holds.

use std::sync::Arc;

use imbl::Vector;
use itertools::Itertools;

use super::{Inventory, View};
use crate::model::{Queue, Settings};
use crate::policy::Policy;

#[derive(Clone, Debug)]
pub struct Configuration {
    pub policy: Arc<Policy>,
    pub inventory: Arc<Inventory>,
    settings: Arc<Settings>,
    queues: Vector<Arc<Queue>>,
}

impl Configuration {
    pub fn of(view: &View) -> Self {
        Self {
            policy: view.policy.clone(),
            inventory: view.inventory.clone(),
            settings: view.cluster.settings.clone(),
            queues: view.cluster.queues.clone(),
        }
    }

    pub fn holds_in(&self, view: &View) -> bool {
        let mut queues = self.queues.iter().zip_longest(&view.cluster.queues);
        view.takes_shortcuts()
            && Arc::ptr_eq(&self.policy, &view.policy)
            && Arc::ptr_eq(&self.inventory, &view.inventory)
            && Arc::ptr_eq(&self.settings, &view.cluster.settings)
            && queues.all(|pair| pair.both().is_some_and(|(a, b)| Arc::ptr_eq(a, b)))
    }
}
