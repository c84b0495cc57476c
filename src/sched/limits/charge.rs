//! What a job that has its nodes counts for.

use std::sync::Arc;

use smallvec::SmallVec;
use strum::VariantArray;

use super::{Profile, Throttle, Usage, lasting, of_gres, width};
use crate::model::{Allocation, HostShare, Job, Timestamp};
use crate::policy::Measure;
use crate::sched::{HostIndex, equivalents};

#[derive(Debug)]
pub struct Charge {
    profile: Arc<Profile>,
    /// Those that grow with the time left, for one second.
    usage: Usage,
    /// For each of the profile's `gres_tallies`.
    gres: SmallVec<[u64; 2]>,
    hosts: SmallVec<[HostIndex; 2]>,
}

type Operation = fn(u64, u64) -> u64;

impl Throttle<'_> {
    pub fn charge(&self, job: &Job, allocation: &Allocation) -> Charge {
        let (view, shares, profile) = (self.view, &allocation.hosts, self.profile(job));
        let access = view.inventory.access(&job.request, &profile.terms);
        let held = |share: &HostShare| {
            let node = access.takes_whole_nodes().then(|| view.node(&share.node)).flatten();
            node.map_or(share.cores.count(), |node| node.spec.cores.into())
        };
        let cores = shares.iter().map(held).sum();
        let usage = std::array::from_fn(|at| match Measure::VARIANTS[at] {
            Measure::Jobs | Measure::Walltime => 1,
            Measure::Cores => cores,
            Measure::Nodes | Measure::Gres => 0,
            Measure::CoreSeconds => width(view, access, cores, shares.len() as u64),
            Measure::Equivalents => equivalents(&job.request, &view.inventory) as u64,
            Measure::Memory => job.request.memory(),
        });
        let counted = if profile.counts_hosts.is_empty() { &[] } else { &shares[..] };
        Charge {
            usage,
            gres: profile.gres_tallies.iter().map(|(_, it)| allocation.gres_total(it)).collect(),
            hosts: counted.iter().filter_map(|share| view.inventory.find(&share.node)).collect(),
            profile,
        }
    }

    /// Counts a job that runs until `end`.
    pub fn add(&mut self, job: &Job, allocation: &Allocation, end: Timestamp) {
        self.add_charge(&self.charge(job, allocation), end);
    }

    pub fn add_charge(&mut self, charge: &Charge, end: Timestamp) {
        self.count(charge, end, u64::saturating_add);
    }

    /// Takes back what [`Throttle::add`] counted.
    pub fn remove(&mut self, job: &Job, allocation: &Allocation, end: Timestamp) {
        self.count(&self.charge(job, allocation), end, u64::saturating_sub);
    }

    /// Counts what a suspended job keeps.
    pub fn add_suspended(&mut self, job: &Job, allocation: &Allocation) {
        self.count_gres(&self.charge(job, allocation), u64::saturating_add);
    }

    /// Counts the rest of it.
    pub fn resume(&mut self, job: &Job, allocation: &Allocation, end: Timestamp) {
        let charge = self.charge(job, allocation);
        self.count_gres(&charge, u64::saturating_sub);
        self.add_charge(&charge, end);
    }

    #[inline]
    fn count(&mut self, charge: &Charge, end: Timestamp, operation: Operation) {
        let mut usage = lasting(charge.usage, end.since(self.now));
        for &tally in &charge.profile.tallies {
            // A host counts when its first job comes, and when its last one goes.
            let turns = |host: &&HostIndex| {
                let jobs = self.jobs_on_hosts.entry((tally, **host)).or_default();
                let before = std::mem::replace(jobs, operation(*jobs, 1));
                (before == 0) != (*jobs == 0)
            };
            let counts_hosts = charge.profile.counts_hosts.contains(&tally);
            let hosts = if counts_hosts { &charge.hosts[..] } else { &[] };
            usage[Measure::Nodes as usize] = hosts.iter().filter(turns).count() as u64;
            self.running.change(tally, &usage, operation);
        }
        self.count_gres(charge, operation);
    }

    fn count_gres(&mut self, charge: &Charge, operation: Operation) {
        for ((tally, _), amount) in charge.profile.gres_tallies.iter().zip(&charge.gres) {
            self.running.change(*tally, &of_gres(*amount), operation);
        }
    }
}
