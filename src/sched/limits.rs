//! Limits on what a credential runs and queues.
//!
//! Jobs with equal credentials share a `Profile`: the rules that bind them, and the tallies that
//! they count in. A [`Throttle`] keeps those tallies, and a broken rule becomes a [`Breach`].

mod breach;
mod charge;
mod profile;
mod spread;
mod ticket;

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

pub use breach::{Breach, Origin};
pub use charge::Charge;
use foldhash::HashMap;
pub use profile::{Directory, Profile, queue_limits, running_total};
use serde::{Deserialize, Serialize};
use strum::EnumCount;
pub use ticket::{Ask, Denial, Ticket};

use super::{HostIndex, Pass, View};
use crate::model::{Credential, GresName, Job, NodeAccess, Seconds, Timestamp};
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
}

/// `usage` is that of one second.
fn lasting(mut usage: Usage, time: Seconds) -> Usage {
    for at in [Measure::CoreSeconds as usize, Measure::Walltime as usize] {
        usage[at] = usage[at].saturating_mul(time.0);
    }
    usage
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
    jobs_on_hosts: HashMap<(usize, HostIndex), u64>,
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
