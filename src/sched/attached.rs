//! What a pass must heed when it schedules for another batch server.

use itertools::Itertools;

use super::View;
use crate::model::{Allocation, HostName, Numbers, Run};

impl View {
    /// Whether the server hands out the node's GPUs, and whichever it picks will do.
    fn any_choice_serves(&self, name: &HostName) -> bool {
        let Some((node, host)) = self.node(name).zip(self.inventory.find(name)) else {
            return false;
        };
        let gpus = &self.inventory.host(host).gpus;
        node.withheld_gpus().is_empty()
            && gpus.iter().map(|gpu| &gpu.kind).all_equal()
            && gpus.iter().map(|gpu| gpu.number).eq(0..node.spec.gpus.unwrap_or(0))
    }

    /// A stock server frees the GPUs of a suspended job, whose data is still on them.
    pub fn can_suspend(&self, run: &Run) -> bool {
        !(self.duty.is_attached() && run.allocation.has_gpus())
    }

    /// Where one list of GPUs must serve all hosts of a job: the host that it fits least.
    pub(super) fn host_with_odd_gpus<'a>(&self, of: &'a Allocation) -> Option<&'a HostName> {
        let shares = || of.hosts.iter().filter(|share| !share.gpus.is_empty());
        if !self.duty.is_attached() || shares().map(|share| &share.gpus).all_equal() {
            return None;
        }
        let each_has_its_own = self.attachment.moms_select_gpus
            && shares().all(|share| self.any_choice_serves(&share.node));
        let alike = |gpus: &Numbers| shares().filter(|other| other.gpus == *gpus).count();
        let oddest = shares().rev().min_by_key(|share| alike(&share.gpus));
        oddest.filter(|_| !each_has_its_own).map(|share| &share.node)
    }
}
