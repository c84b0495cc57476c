//! Judging a waiting job against its limits, many times over and without touching the job.

use std::sync::Arc;

use strum::VariantArray;

use super::profile::{GresAmounts, Profile, Rule};
use super::{Level, Tallies, Throttle, Usage};
use crate::model::Job;
use crate::policy::Measure;
use crate::sched::Wait;

/// The rules that bind a job, and what it counts for.
#[derive(Clone, Debug)]
pub struct Ticket {
    profile: Arc<Profile>,
    asked: Usage,
    gres: GresAmounts,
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

impl Ticket {
    pub fn profile(&self) -> &Profile {
        &self.profile
    }

    fn gres_in(&self, tally: usize) -> Option<u64> {
        let at = self.profile.gres_tallies.iter().position(|(own, _)| *own == tally)?;
        Some(self.gres[at])
    }

    fn excess(&self, rules: &[Rule], tallies: &Tallies, level: Level) -> Option<Excess> {
        rules.iter().enumerate().find_map(|(at, rule)| {
            let asked = match rule.bound.measure {
                // Holding too many GPUs bars nobody from cores.
                Measure::Gres => self.gres_in(rule.tally).filter(|asked| *asked > 0)?,
                measure => self.asked[measure as usize],
            };
            let (used, most) = rule.used_and_most(tallies, level);
            (used.saturating_add(asked) > most).then_some(Excess { rule: at, used, asked })
        })
    }
}

impl Throttle<'_> {
    pub fn ticket(&self, job: &Job) -> Ticket {
        let profile = self.profile(job);
        let access = profile.access(job);
        let asked = std::array::from_fn(|at| self.asked(job, access, Measure::VARIANTS[at]));
        let names = profile.gres_tallies.iter().map(|(_, name)| name);
        let gres = names.map(|name| self.view.inventory.gres_total(&job.request, name)).collect();
        Ticket { profile, asked, gres }
    }

    /// Whether the job may start now: its QOS is open to it, and it breaks no limit of `level`.
    pub fn check(&self, job: &Job, level: Level) -> Result<(), Wait> {
        let denial = self.denies(&self.ticket(job), level);
        denial.and_then(|denial| self.describe(job, denial)).map_or(Ok(()), Err)
    }

    /// As [`Throttle::check`].
    pub fn denies(&self, ticket: &Ticket, level: Level) -> Option<Denial> {
        if ticket.profile.closed_qos.is_some() {
            return Some(Denial::ClosedQos);
        }
        ticket.excess(&ticket.profile.starting, &self.running, level).map(Denial::Starting)
    }

    /// Counts a waiting job against the idle limits of `level`, if it fits. Jobs come in order.
    pub fn admit_idle(&mut self, ticket: &Ticket, level: Level) -> Result<(), Denial> {
        if !self.directory.borrow().limits_idle_jobs {
            return Ok(());
        }
        let tallies = &mut self.idle[level as usize];
        if let Some(excess) = ticket.excess(&ticket.profile.idle, tallies, level) {
            return Err(Denial::Idle(excess));
        }
        for tally in &ticket.profile.tallies {
            tallies.change(*tally, &ticket.asked, u64::saturating_add);
        }
        tallies.change_gres(&ticket.profile, &ticket.gres, u64::saturating_add);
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
