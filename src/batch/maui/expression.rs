//! How Maui's commands name several jobs at once.

use std::sync::Arc;

use itertools::Itertools;
use regex::Regex;

use crate::batch::Caller;
use crate::batch::members::Members;
use crate::model::{Array, Job, JobState};
use crate::policy::AdminLevel;
use crate::sched::View;
use crate::wire::{Code, Rejection};

/// The arrays that `12[]` or `ALL` names, as far as the caller controls them. An instruction
/// reaches their dormant members only through these.
pub fn arrays_matching(view: &View, expression: &str, caller: &Caller) -> Vec<Members> {
    let named = view.cluster.job_id(expression);
    let is_named = |array: &&Arc<Array>| {
        (expression == "ALL" || named == Some(array.job.id))
            && (caller.owns(&array.job) || caller.is_admin(AdminLevel::Admin2, view))
    };
    view.cluster.arrays.values().filter(is_named).map(|array| Members::all(array.job.id)).collect()
}

/// The jobs that an id in any spelling, `ALL` or a regular expression names; never none.
///
/// Only an id finds a job that has ended, and an id is never taken for an expression.
pub fn jobs_matching<'a>(view: &'a View, expression: &str) -> Result<Vec<&'a Arc<Job>>, Rejection> {
    let cluster = &view.cluster;
    if let Some(job) = cluster.find_job(expression) {
        return Ok(vec![job]);
    }
    let is_live = |job: &&Arc<Job>| !matches!(job.state, JobState::Complete(_));
    if let Some(array) = cluster.find_array(expression).filter(|array| !array.has_ended()) {
        return Ok(cluster.members(array.job.id).filter(is_live).collect());
    }
    // As an expression, `12[3]` would name job 123.
    let is_number = expression.bytes().all(|byte| byte.is_ascii_digit())
        || cluster
            .job_id(expression)
            .is_some_and(|id| id.index().is_some() || cluster.knows(id.as_array()));
    let pattern = match expression {
        _ if is_number => None,
        "ALL" => Some(String::new()),
        _ if view.policy.control.unanchored_job_expressions => Some(expression.into()),
        _ => Some(format!("^(?:{expression})$")),
    };
    let pattern = pattern.map(|it| Regex::new(&it)).transpose().map_err(|_| {
        Code::BAD_VALUE.because(format!("'{expression}' is no job id, ALL or regular expression"))
    })?;
    let live = cluster.jobs.unended().values();
    let is_named = |job: &&Arc<Job>| pattern.iter().any(|it| it.is_match(&job.id.to_string()));
    Some(live.filter(is_named).collect_vec()).filter(|jobs| !jobs.is_empty()).ok_or_else(|| {
        Code::UNKNOWN_JOB.because(format!(
            "invalid job expression received ({expression}); cannot locate job '{expression}'"
        ))
    })
}
