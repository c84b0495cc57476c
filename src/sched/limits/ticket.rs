//! Judging a waiting job against its limits, many times over and without touching the job.

use smallvec::SmallVec;
use strum::VariantArray;

use super::profile::{Profile, Rule};
use super::{Level, Tallies, Throttle, Usage, width};
use crate::model::{GresName, Job, NodeAccess, Request, Seconds};
use crate::policy::Measure;
use crate::sched::{Slot, View, Wait, equivalents};

/// What a job that has no nodes yet counts for, but for its walltime.
#[derive(Clone, Debug)]
pub struct Ask {
    /// Those that grow with the walltime, for one second.
    usage: Usage,
    gres: SmallVec<[(GresName, u64); 1]>,
}

/// The rules that bind a job, and what it counts for.
#[derive(Clone, Copy)]
pub struct Ticket<'t> {
    pub profile: &'t Profile,
    pub ask: &'t Ask,
    pub walltime: Seconds,
}

/// Becomes a [`Wait`] only when somebody asks.
#[derive(Clone, Copy, Debug)]
pub enum Denial {
    ClosedQos,
    Starting(Excess),
    Idle(Excess),
}

#[derive(Clone, Copy, Debug)]
pub struct Excess {
    /// Its place among the profile's rules.
    rule: usize,
    used: u64,
    asked: u64,
}

impl Ask {
    pub fn of(request: &Request, access: NodeAccess, view: &View) -> Self {
        let inventory = &view.inventory;
        // As in Maui, the first node stands for all.
        let first = || inventory.hosts().next().map(|(_, it)| it.capacity.get(Slot::CORES));
        let cores = match access {
            NodeAccess::SingleTask => request.tasks().saturating_mul(first().unwrap_or(1)),
            _ => request.cores(),
        };
        let usage = std::array::from_fn(|at| match Measure::VARIANTS[at] {
            Measure::Jobs | Measure::Walltime => 1,
            Measure::Cores => cores,
            Measure::Nodes => inventory.fewest_hosts(request),
            Measure::CoreSeconds => width(view, access, cores, request.hosts()),
            Measure::Equivalents => equivalents(request, inventory) as u64,
            Measure::Memory => request.memory(),
            // Each resource has tallies of its own.
            Measure::Gres => 0,
        });
        let others = request.gres.iter().map(|need| need.name.clone()).filter(|it| !it.is_gpu());
        let gres = others.chain([GresName::GPU]).map(|it| (inventory.gres_total(request, &it), it));
        Self { usage, gres: gres.filter(|it| it.0 > 0).map(|(total, it)| (it, total)).collect() }
    }
}

impl Ticket<'_> {
    fn usage(&self) -> Usage {
        super::lasting(self.ask.usage, self.walltime)
    }

    fn gres(&self, name: &GresName) -> Option<u64> {
        self.ask.gres.iter().find(|(own, _)| own == name).map(|(_, total)| *total)
    }

    fn excess(&self, rules: &[Rule], tallies: &Tallies, level: Level) -> Option<Excess> {
        let usage = self.usage();
        rules.iter().enumerate().find_map(|(at, rule)| {
            let asked = match &rule.bound.resource {
                // Holding too many GPUs bars nobody from cores.
                Some(name) => self.gres(name)?,
                None => usage[rule.bound.measure as usize],
            };
            let (used, most) = rule.used_and_most(tallies, level);
            (used.saturating_add(asked) > most).then_some(Excess { rule: at, used, asked })
        })
    }
}

impl Throttle<'_> {
    /// Whether the job may start now: its QOS is open to it, and it breaks no limit of `level`.
    pub fn check(&self, job: &Job, level: Level) -> Result<(), Wait> {
        let profile = &self.profile(job);
        let access = self.view.inventory.access(&job.request, &profile.terms);
        let ask = &Ask::of(&job.request, access, self.view);
        let denial = self.denies(Ticket { profile, ask, walltime: job.request.walltime }, level);
        denial.and_then(|denial| self.describe(job, denial)).map_or(Ok(()), Err)
    }

    /// As [`Throttle::check`].
    pub fn denies(&self, ticket: Ticket, level: Level) -> Option<Denial> {
        if ticket.profile.closed_qos.is_some() {
            return Some(Denial::ClosedQos);
        }
        ticket.excess(&ticket.profile.starting, &self.running, level).map(Denial::Starting)
    }

    /// Counts a waiting job against the idle limits of `level`, if it fits. Jobs come in order.
    pub fn admit_idle(&mut self, ticket: Ticket, level: Level) -> Result<(), Denial> {
        let (tallies, profile) = (&mut self.idle[level as usize], ticket.profile);
        if let Some(excess) = ticket.excess(&profile.idle, tallies, level) {
            return Err(Denial::Idle(excess));
        }
        for (tally, resource) in &profile.idle_tallies {
            let usage =
                resource.as_ref().map(|name| super::of_gres(ticket.gres(name).unwrap_or(0)));
            tallies.change(*tally, &usage.unwrap_or_else(|| ticket.usage()), u64::saturating_add);
        }
        Ok(())
    }

    pub fn describe(&self, job: &Job, denial: Denial) -> Option<Wait> {
        let profile = self.profile(job);
        let (rules, Excess { rule, used, asked }) = match denial {
            Denial::ClosedQos => return profile.closed_qos.clone(),
            Denial::Starting(excess) => (&profile.starting, excess),
            Denial::Idle(excess) => (&profile.idle, excess),
        };
        Some(Wait::Limit(Box::new(rules.get(rule)?.breach(&job.credentials, used, asked))))
    }
}
