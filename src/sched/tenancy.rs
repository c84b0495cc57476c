//! Entering what jobs hold.
//!
//! As with the cards of waiting jobs, what follows from a running job and the configuration is
//! worked out once, as its [`Tenancy`].

use std::sync::Arc;

use super::Pass;
use super::amounts::Slot;
use super::board::Entries;
use super::limits::Charge;
use super::matcher::Share;
use super::pass::Extent;
use super::timeline::Layer;
use crate::model::{Allocation, HostShare, Interval, Job, Numbers, Run, Seconds};

#[derive(Debug)]
pub struct Tenancy {
    interval: Interval,
    entries: Entries,
    charge: Charge,
}

impl<'a> Pass<'a> {
    /// A job that has been told to end is about to.
    pub(super) fn held_interval(&self, job: &Job, run: &Run) -> Interval {
        let held = job.held_interval(run, self.now);
        if run.is_leaving(self.now) {
            Interval { end: self.now + Seconds(1), ..held }
        } else {
            held
        }
    }

    /// Gives the job's tenancy, if later passes may be able to use it.
    pub(super) fn enter_running(&mut self, job: &'a Arc<Job>, run: &Run) -> Option<Arc<Tenancy>> {
        let (interval, allocation) = (self.held_interval(job, run), &run.allocation);
        if run.suspended.is_some() {
            self.enter_suspended(job, interval, allocation);
            return None;
        }
        let entries = self.entries(job, interval, allocation);
        let tenancy = Tenancy { interval, entries, charge: self.throttle.charge(job, allocation) };
        self.enter(job, &tenancy);
        self.holds(&tenancy).then(|| Arc::new(tenancy))
    }

    /// Whether neither the clock nor a withheld GPU has a part in it.
    pub(super) fn holds(&self, tenancy: &Tenancy) -> bool {
        let mut hosts = tenancy.entries.iter().filter_map(|(host, _)| *host);
        tenancy.interval.start < self.now
            && tenancy.interval.end > self.now + Seconds(1)
            && (!self.board.withholds_gpus
                || hosts.all(|host| self.board.hosts[host.0].withheld.is_empty()))
    }

    pub(super) fn enter(&mut self, job: &'a Arc<Job>, tenancy: &Tenancy) {
        self.running.push(job);
        if self.extent == Extent::Whole {
            for (host, booking) in &tenancy.entries {
                self.board.enter(*host, booking.clone());
            }
        }
        self.throttle.add_charge(&tenancy.charge, tenancy.interval.end);
    }

    fn enter_suspended(&mut self, job: &'a Arc<Job>, interval: Interval, allocation: &Allocation) {
        self.running.push(job);
        self.suspended.push(job);
        self.throttle.add_suspended(job, allocation);
        for (host, mut booking) in self.entries(job, interval, allocation) {
            booking.cores = Numbers::default();
            booking.amounts.set(Slot::CORES, 0);
            self.board.enter(host, booking);
        }
    }

    /// For a job that this pass starts or resumes.
    pub(super) fn hold(&mut self, job: &Arc<Job>, interval: Interval, allocation: &Allocation) {
        self.board.book(self.entries(job, interval, allocation));
    }

    fn entries(&self, job: &Arc<Job>, interval: Interval, allocation: &Allocation) -> Entries {
        let inventory = &self.view.inventory;
        let held = |share: &HostShare| {
            let host = inventory.find(&share.node)?;
            // The timeline does not count a GPU that has failed or gone, whoever holds it.
            let withheld = &self.board.hosts[host.0].withheld;
            let counts = |it: &u32| inventory.host(host).has_gpu(*it) && !withheld.contains(*it);
            let gpus: Numbers = share.gpus.iter().filter(counts).collect();
            let amounts = inventory.amounts_of(share).with(Slot::GPU, gpus.count());
            Some((Share { host, tasks: share.tasks, amounts }, (share.cores.clone(), gpus)))
        };
        let shares = allocation.hosts.iter().filter_map(held);
        let floating = inventory.gres_amounts(&allocation.floating);
        self.board.entries((job, &self.terms(job)), Layer::RunningJobs, interval, shares, &floating)
    }
}
