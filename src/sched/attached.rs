//! What a pass must heed when it schedules for another batch server.
//!
//! A server with `gpus=` in its nodes file takes a count, and gives the lowest numbers that it
//! thinks free. A job's variables must be set before that, so Lanai foresees the choice. Where the
//! choice would be wrong, Lanai asks the server for no GPUs and names its own.

use itertools::Itertools;

use super::amounts::Slot;
use super::{Pass, View, has_prefix_clash};
use crate::model::{Allocation, HostName, HostShare, Job, Numbering, Numbers, Run};

/// The GPUs of one host that jobs hold.
#[derive(Default)]
pub struct HeldGpus {
    known_to_server: Numbers,
    /// Without those that only stand for a count.
    named: Numbers,
}

impl HeldGpus {
    /// A job without a run is about to start.
    pub fn of<'a>(holders: impl Iterator<Item = (Option<&'a Run>, &'a Numbers)>) -> Self {
        let mut held = Self::default();
        for (run, gpus) in holders {
            if run.is_none_or(Run::has_gpus_of_server) {
                held.known_to_server = held.known_to_server.with(gpus);
            }
            if run.is_none_or(|run| run.numbering != Numbering::Presumed) {
                held.named = held.named.with(gpus);
            }
        }
        held
    }
}

impl Run {
    pub fn has_gpus_of_server(&self) -> bool {
        self.numbering == Numbering::Server && self.suspended.is_none()
    }
}

impl View {
    /// A stock server frees the GPUs of a suspended job, whose data is still on them.
    pub fn can_suspend(&self, run: &Run) -> bool {
        !(self.duty.is_attached() && run.allocation.has_gpus())
    }

    /// `planned` with the GPUs that the server would pick, if the job can do with those.
    pub fn as_server_assigns(
        &self,
        job: &Job,
        planned: &Allocation,
        held_on: impl Fn(&HostName) -> HeldGpus,
    ) -> Option<Allocation> {
        let foreseen = |share: &HostShare| {
            let gpus = self.foresee(job, share, &held_on(&share.node))?;
            Some(HostShare { gpus, ..share.clone() })
        };
        let hosts = planned.hosts.iter().map(foreseen).collect::<Option<_>>()?;
        let (assigned, moms) = (Allocation { hosts, ..planned.clone() }, &self.attachment);
        let is_told_right = moms.confines(&assigned)
            || !has_prefix_clash(&assigned) && (moms.moms_select_gpus || has_one_list(&assigned));
        is_told_right.then_some(assigned)
    }

    fn foresee(&self, job: &Job, share: &HostShare, held: &HeldGpus) -> Option<Numbers> {
        if share.gpus.is_empty() {
            return Some(Numbers::default());
        }
        let (node, host) = self.node(&share.node).zip(self.inventory.find(&share.node))?;
        let free = Numbers::below(node.spec.gpus?.into()).without(&held.known_to_server);
        let choice = free.lowest(share.gpus.count());
        let (gpus, withheld) = (&self.inventory.host(host).gpus, node.withheld_gpus());
        let serves = |number: u32| {
            let wanted = &job.request.options.gpu_type;
            gpus.iter().any(|it| it.number == number && (wanted.is_none() || it.kind == *wanted))
                && !withheld.contains_key(&number)
                && !held.named.contains(number)
        };
        // Another type than the planned one may be reserved for a waiting job.
        let kinds = |numbers: &Numbers| {
            let chosen = gpus.iter().filter(|it| numbers.contains(it.number));
            chosen.map(|it| &it.kind).sorted().collect_vec()
        };
        let is_alike =
            self.attachment.confining.contains(&share.node) || kinds(&choice) == kinds(&share.gpus);
        (choice.count() == share.gpus.count() && is_alike && choice.iter().all(serves))
            .then_some(choice)
    }

    /// The shares that Lanai cannot number, since their moms open only what the server has assigned.
    fn confined<'a>(&self, of: &'a Allocation) -> impl Iterator<Item = &'a HostShare> {
        let confining = &self.attachment.confining;
        of.hosts.iter().filter(|share| !share.gpus.is_empty() && confining.contains(&share.node))
    }

    pub(super) fn needs_gpus_of_server(&self, allocation: &Allocation) -> bool {
        self.confined(allocation).next().is_some()
    }

    /// Whether the job may start with the numbers that Lanai has picked. One list must then serve
    /// all hosts, and waiting brings equal numbers only where the counts are equal.
    pub fn can_name_gpus(&self, of: &Allocation) -> bool {
        let mut counts = of.hosts.iter().map(|share| share.gpus.count());
        !self.needs_gpus_of_server(of) && (has_one_list(of) || !counts.all_equal())
    }
}

fn has_one_list(allocation: &Allocation) -> bool {
    allocation.hosts.iter().map(|share| &share.gpus).filter(|it| !it.is_empty()).all_equal()
}

impl Pass<'_> {
    /// If neither the server nor Lanai can give the job such GPUs: the host that is most in the way.
    pub(super) fn host_with_odd_gpus<'a>(
        &self,
        job: &Job,
        of: &'a Allocation,
    ) -> Option<&'a HostName> {
        let view = self.view;
        if !view.duty.is_attached()
            || !view.needs_gpus_of_server(of) && has_one_list(of)
            || view.as_server_assigns(job, of, |node| self.held_gpus(node)).is_some()
        {
            return None;
        }
        let shares = || of.hosts.iter().filter(|share| !share.gpus.is_empty());
        let is_unfit = |it: &&HostShare| view.foresee(job, it, &self.held_gpus(&it.node)).is_none();
        let alike = |gpus: &Numbers| shares().filter(|other| other.gpus == *gpus).count();
        let unfit = view.needs_gpus_of_server(of).then(|| shares().find(is_unfit)).flatten();
        unfit.or_else(|| shares().rev().min_by_key(|it| alike(&it.gpus))).map(|share| &share.node)
    }

    fn held_gpus(&self, node: &HostName) -> HeldGpus {
        let host = self.view.inventory.find(node);
        let bookings =
            host.into_iter().flat_map(|host| self.board.hosts[host.0].bookings.running());
        let held = bookings.filter(|it| it.amounts.get(Slot::GPU) > 0);
        HeldGpus::of(held.map(|it| (it.job.running(), &it.gpus)))
    }
}
