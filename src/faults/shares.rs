//! The audit of who holds what, by plain sums that owe nothing to the scheduler.

use itertools::Itertools;

use super::moms::{Phase, Process};
use super::server::SLOWEST;
use super::site::{LICENCES, MEMORY_GB, Rules};
use super::world::{SECOND, World};
use super::{Broken, Verdict, require};
use crate::model::{Allocation, Interval, Job, Run, Seconds};

/// A node that `setres` has given to cy.
pub struct Window {
    pub interval: Interval,
    pub node: usize,
}

/// An allocation, and whether it uses its cores.
type Holding<'a> = (&'a Allocation, bool);

impl World {
    /// `job` as it will be, and the other stored jobs that run.
    fn beside<'a>(
        &'a self,
        job: &'a Job,
        run: &'a Run,
    ) -> impl Iterator<Item = (&'a Job, &'a Run)> {
        let others = self.disk.cluster.running().filter(|(other, _)| other.id != job.id);
        others.map(|(job, run)| (&**job, run)).chain([(job, run)])
    }

    /// In the server's books.
    pub fn check_share(&self, job: &Job, run: &Run) -> Verdict {
        let all = self.beside(job, run).map(|(_, it)| (&it.allocation, it.suspended.is_none()));
        self.check_holdings(&run.allocation, &all.collect_vec())
    }

    /// On the machines, among the runs that were not given up.
    pub fn check_machines(&self, process: usize) -> Verdict {
        let counts = |it: &&Process| it.is_alive() && !self.audit.given_up.contains(&it.attempt);
        let all = self.processes.iter().filter(counts);
        let all = all.map(|it| (&it.allocation, matches!(it.phase, Phase::Running { .. })));
        self.check_holdings(&self.processes[process].allocation, &all.collect_vec())
    }

    fn check_holdings(&self, new: &Allocation, all: &[Holding]) -> Verdict {
        for node in new.hosts.iter().map(|it| &self.site.nodes[self.site.position(&it.node)]) {
            let shares =
                || all.iter().filter_map(|(it, uses)| Some((it.share_on(&node.name)?, *uses)));
            let cores = shares()
                .filter(|(_, uses)| *uses)
                .flat_map(|(it, _)| it.cores.iter())
                .collect_vec();
            let gpus = shares().flat_map(|(it, _)| it.gpus.iter()).collect_vec();
            for (what, held, count) in [("cores", cores, node.cores), ("GPUs", gpus, node.gpus)] {
                let is_sound = held.iter().duplicates().next().is_none()
                    && held.iter().all(|it| u64::from(*it) < count);
                require(is_sound, Broken::HeldTwice, || {
                    format!("{what} {held:?} of {}", node.name)
                })?;
            }
            let memory: u64 = shares().map(|(it, _)| it.memory.0).sum();
            require(memory <= MEMORY_GB << 30, Broken::HeldTwice, || {
                format!("the memory of {}", node.name)
            })?;
        }
        let licences: u64 = all.iter().flat_map(|(it, _)| it.floating.values()).sum();
        require(licences <= LICENCES, Broken::HeldTwice, || format!("{licences} licences"))
    }

    /// For a job that starts. One that an operator starts may break any of them.
    pub fn check_rules(&self, job: &Job, run: &Run, rules: Rules) -> Verdict {
        let (promise, user) = (&self.audit.promises[&job.id], &job.credentials.user);
        if promise.is_run_by_force {
            return Ok(());
        }
        let members =
            self.beside(job, run).filter(|(it, _)| it.id.number() == job.id.number()).count();
        require(promise.slots.is_none_or(|slots| members <= slots), Broken::Limit, || {
            format!("{} is one of {members} members that run", job.id)
        })?;
        let own = self.beside(job, run).filter(|(it, _)| it.credentials.user == *user);
        let held = own.fold([0; 3], |sum, (_, run)| add(sum, asked(run)));
        let is_within = |most| fits(asked(run), held, most);
        require(rules.limits.is_none_or(is_within), Broken::Limit, || {
            format!("{user} has {held:?}")
        })?;
        if user.as_str() == "cy" {
            return Ok(());
        }

        let (n0, on_n0) = (&self.site.nodes[0], |run| amounts(run, |node| node == "n0"));
        let outsiders =
            self.beside(job, run).filter(|(it, _)| it.credentials.user.as_str() != "cy");
        let held = outsiders.fold([0; 3], |sum, (_, run)| add(sum, on_n0(run)));
        let leaves_room = fits(on_n0(run), held, [u64::MAX, n0.cores - 1, n0.gpus - 1]);
        require(!rules.is_reserved || leaves_room, Broken::Reservation, || {
            format!("{} takes cy's", job.id)
        })?;
        // The pass reckoned from its own beginning.
        let end = run.started + job.request.walltime - Seconds(SLOWEST / SECOND);
        let intrudes = |it: &Window| {
            run.allocation.share_on(&self.site.nodes[it.node].name).is_some()
                && run.started < it.interval.end
                && it.interval.start < end
        };
        require(!self.audit.windows.iter().any(intrudes), Broken::Reservation, || {
            format!("{} runs into cy's minute", job.id)
        })
    }
}

/// Jobs, cores and GPUs. Of a suspended job only the GPUs count.
fn amounts(run: &Run, counts: impl Fn(&str) -> bool) -> [u64; 3] {
    let active = u64::from(run.suspended.is_none());
    let shares = run.allocation.hosts.iter().filter(|share| counts(share.node.as_str()));
    shares.fold([active, 0, 0], |sum, it| add(sum, [0, active * it.cores.count(), it.gpus.count()]))
}

/// Without the GPUs that came with a whole node, which no limit counts.
fn asked(run: &Run) -> [u64; 3] {
    let [jobs, cores, gpus] = amounts(run, |_| true);
    [jobs, cores, gpus - run.allocation.hosts.iter().map(|it| it.spare_gpus).sum::<u64>()]
}

fn add(one: [u64; 3], other: [u64; 3]) -> [u64; 3] {
    [0, 1, 2].map(|at| one[at] + other[at])
}

/// Jobs that are older than a rule may be past it, in what the new one does not take.
fn fits(new: [u64; 3], all: [u64; 3], most: [u64; 3]) -> bool {
    (0..3).all(|at| new[at] == 0 || all[at] <= most[at])
}
