//! What the priorities of the eligible jobs are made of.

use serde::{Deserialize, Serialize};

use super::{Asked, Question, check_partition, jobs_matching};
use crate::model::{JobId, SystemPriority};
use crate::policy::{AdminLevel, Component, Term};
use crate::sched::{Breakdown, Pass};
use crate::wire::Rejection;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct ListPriorities {
    /// These jobs, whatever their state, instead of the eligible ones.
    pub jobs: Option<String>,
    pub partition: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Priorities {
    /// Those of maui.cfg, for the components and terms that the jobs have.
    pub weights: Vec<Weights>,
    /// Highest first.
    pub jobs: Vec<RankedJob>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Weights {
    pub component: Component,
    pub weight: i64,
    pub terms: Vec<TermWeight>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct TermWeight {
    pub term: Term,
    pub weight: i64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct RankedJob {
    pub id: JobId,
    pub priority: i64,
    pub system_priority: Option<SystemPriority>,
    pub components: Vec<Breakdown>,
}

impl Question for ListPriorities {
    type Answer = Priorities;

    fn answer(self, &Asked { view, caller, now }: &Asked) -> Result<Priorities, Rejection> {
        caller.require_admin(AdminLevel::Admin3, view)?;
        let partition = check_partition(self.partition.as_deref(), view)?;
        let pass = Pass::run(view, now);
        let mut jobs = match &self.jobs {
            Some(expression) => jobs_matching(view, expression)?,
            None => pass.eligible.clone(),
        };
        jobs.retain(|job| view.job_is_in(job, partition));
        jobs.sort_by_cached_key(|job| pass.ranking.place(job));
        let ranked = jobs.iter().map(|job| RankedJob {
            id: job.id,
            priority: pass.ranking.priority(job),
            system_priority: job.system_priority,
            components: pass.ranking.breakdown(job),
        });
        let jobs: Vec<_> = ranked.collect();
        let weight_of = |term| TermWeight { term, weight: view.policy.priority.term(term).weight };
        let weights = jobs.iter().take(1).flat_map(|job| &job.components).map(|it| Weights {
            component: it.component,
            weight: it.weight,
            terms: it.terms.iter().map(|it| weight_of(it.term)).collect(),
        });
        Ok(Priorities { weights: weights.collect(), jobs })
    }
}
