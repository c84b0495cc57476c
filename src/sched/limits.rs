//! Limits on what a credential runs and queues.
//!
//! Jobs with equal credentials share a `Profile`: the rules that bind them, and the tallies that
//! they count in. A [`Throttle`] keeps those tallies, and a broken rule becomes a [`Breach`].

mod breach;
mod profile;
mod spread;
mod ticket;

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

pub use breach::{Breach, Origin};
use foldhash::HashMap;
pub use profile::{Directory, Profile, queue_limits};
use serde::{Deserialize, Serialize};
use strum::{EnumCount, VariantArray};
pub use ticket::{Ask, Denial, Ticket};

use super::{Pass, View, equivalents};
use crate::model::{
    Allocation, Credential, GresName, HostName, HostShare, Job, NodeAccess, Timestamp,
};
use crate::policy::{Measure, Reach};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "UPPERCASE")]
pub enum Level {
    Soft,
    Hard,
}

/// An amount of each [`Measure`].
type Usage = [u64; Measure::COUNT];

/// Usage by the number that the directory has given to a credential, or to a pair of them.
#[derive(Clone, Default)]
struct Tallies(Vec<Usage>);

impl Tallies {
    fn get(&self, tally: usize, measure: Measure) -> u64 {
        self.0.get(tally).map_or(0, |usage| usage[measure as usize])
    }

    fn change(&mut self, tally: usize, by: &Usage, operation: impl Fn(u64, u64) -> u64) {
        if self.0.len() <= tally {
            self.0.resize(tally + 1, Usage::default());
        }
        for (total, amount) in self.0[tally].iter_mut().zip(by) {
            *total = operation(*total, *amount);
        }
    }

    fn change_gres(
        &mut self,
        profile: &Profile,
        held: &Allocation,
        operation: fn(u64, u64) -> u64,
    ) {
        for (tally, name) in &profile.gres_tallies {
            self.change(*tally, &of_gres(held.gres_total(name)), operation);
        }
    }
}

fn of_gres(amount: u64) -> Usage {
    std::array::from_fn(|at| if at == Measure::Gres as usize { amount } else { 0 })
}

/// What each second of a job counts for in core-seconds.
fn width(view: &View, access: NodeAccess, cores: u64, hosts: u64) -> u64 {
    if view.policy.fairshare.counts_whole_nodes && access.takes_whole_nodes() {
        hosts
    } else {
        cores
    }
}

/// Whether a table that only grows is not mostly of jobs that have gone.
pub fn is_worth_keeping(entries: usize, view: &View) -> bool {
    entries <= 2 * view.cluster.jobs.len() + 1000
}

/// What the credentials use at one moment, as a pass adds to it.
#[derive(Clone)]
pub struct Throttle<'a> {
    view: &'a View,
    now: Timestamp,
    /// It only grows, so copies share it.
    directory: Rc<RefCell<Arc<Directory>>>,
    running: Tallies,
    /// By level.
    idle: [Tallies; 2],
    /// How many jobs of a tally each host has. Kept only where nodes are limited.
    jobs_on_hosts: HashMap<(usize, HostName), u64>,
}

impl<'a> Throttle<'a> {
    /// With nothing running.
    pub fn new(view: &'a View, now: Timestamp) -> Self {
        Self {
            view,
            now,
            directory: Rc::new(RefCell::new(Directory::of(view))),
            running: Tallies::default(),
            idle: Default::default(),
            jobs_on_hosts: HashMap::default(),
        }
    }

    /// Counts a job that runs until `end`.
    pub fn add(&mut self, job: &Job, allocation: &Allocation, end: Timestamp) {
        self.count(job, allocation, end, u64::saturating_add);
    }

    /// Takes back what [`Throttle::add`] counted.
    pub fn remove(&mut self, job: &Job, allocation: &Allocation, end: Timestamp) {
        self.count(job, allocation, end, u64::saturating_sub);
    }

    /// Counts what a suspended job keeps.
    pub fn add_suspended(&mut self, job: &Job, allocation: &Allocation) {
        let profile = self.profile(job);
        self.running.change_gres(&profile, allocation, u64::saturating_add);
    }

    /// Counts the rest of it.
    pub fn resume(&mut self, job: &Job, allocation: &Allocation, end: Timestamp) {
        let profile = self.profile(job);
        self.running.change_gres(&profile, allocation, u64::saturating_sub);
        self.add(job, allocation, end);
    }

    pub fn profile(&self, job: &Job) -> Arc<Profile> {
        Directory::profile(&mut self.directory.borrow_mut(), &job.credentials)
    }

    /// For the next pass.
    pub fn directory(&self) -> Arc<Directory> {
        self.directory.borrow().clone()
    }

    pub fn numbered_profile(&self, number: u32) -> Arc<Profile> {
        self.directory.borrow().profiles[number as usize].clone()
    }

    /// A copy that is quick to make. It takes the hosts of any job that it is given for new ones,
    /// so it denies all that an exact copy would.
    pub fn rough_copy(&self) -> Self {
        let (directory, running) = (self.directory.clone(), self.running.clone());
        Self { directory, running, idle: <_>::default(), jobs_on_hosts: <_>::default(), ..*self }
    }

    fn count(
        &mut self,
        job: &Job,
        allocation: &Allocation,
        end: Timestamp,
        operation: fn(u64, u64) -> u64,
    ) {
        if !self.directory.borrow().limits_running_jobs {
            return;
        }
        let (shares, left) = (&allocation.hosts, end.since(self.now).0);
        let profile = self.profile(job);
        let access = profile.access(job);
        let held = |share: &HostShare| {
            let node = access.takes_whole_nodes().then(|| self.view.node(&share.node)).flatten();
            node.map_or(share.cores.count(), |node| node.spec.cores.into())
        };
        let cores = shares.iter().map(held).sum();
        let mut usage: Usage = std::array::from_fn(|at| match Measure::VARIANTS[at] {
            Measure::Cores => cores,
            Measure::Nodes | Measure::Gres => 0,
            Measure::CoreSeconds => {
                width(self.view, access, cores, shares.len() as u64).saturating_mul(left)
            }
            Measure::Walltime => left,
            Measure::Jobs => 1,
            Measure::Equivalents => equivalents(&job.request, &self.view.inventory) as u64,
            Measure::Memory => job.request.memory(),
        });
        for &tally in &profile.tallies {
            // A host counts when its first job comes, and when its last one goes.
            let turns = |share: &&HostShare| {
                let jobs = self.jobs_on_hosts.entry((tally, share.node.clone())).or_default();
                let before = std::mem::replace(jobs, operation(*jobs, 1));
                (before == 0) != (*jobs == 0)
            };
            let hosts = if profile.counts_hosts.contains(&tally) { &shares[..] } else { &[] };
            usage[Measure::Nodes as usize] = hosts.iter().filter(turns).count() as u64;
            self.running.change(tally, &usage, operation);
        }
        self.running.change_gres(&profile, allocation, operation);
    }
}

impl Pass<'_> {
    /// What counts against a hard limit that the credential has.
    pub fn usage_of(
        &self,
        credential: &Credential,
        reach: Reach,
        measure: Measure,
        resource: Option<&GresName>,
    ) -> u64 {
        let Throttle { directory, running, idle, .. } = &self.throttle;
        let tallies = if reach == Reach::Idle { &idle[Level::Hard as usize] } else { running };
        directory
            .borrow()
            .tally(credential, resource)
            .map_or(0, |tally| tallies.get(tally, measure))
    }
}
