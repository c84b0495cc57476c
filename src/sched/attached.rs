//! What a pass must heed when it schedules for another batch server.

use itertools::Itertools;

use super::View;
use crate::model::{Allocation, HostName, Numbers, Run};

impl View {
    /// Whether the server that Lanai is attached to hands out the GPUs of `node` itself.
    pub fn server_assigns_gpus(&self, node: &HostName) -> bool {
        self.duty.is_attached() && self.node(node).is_some_and(|node| node.spec.gpus > Some(0))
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
            && shares().all(|share| self.server_assigns_gpus(&share.node));
        let alike = |gpus: &Numbers| shares().filter(|other| other.gpus == *gpus).count();
        let oddest = shares().rev().min_by_key(|share| alike(&share.gpus));
        oddest.filter(|_| !each_has_its_own).map(|share| &share.node)
    }
}
