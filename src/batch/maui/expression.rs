//! How Maui's commands name several jobs at once.

use std::sync::Arc;

use itertools::Itertools;
use regex::Regex;

use crate::model::{Job, JobState};
use crate::sched::View;
use crate::wire::{Code, Rejection};

/// The jobs that an id in any spelling, `ALL` or a regular expression names; never none.
///
/// Only an id finds a job that has ended, and an id is never taken for an expression.
pub fn jobs_matching<'a>(view: &'a View, expression: &str) -> Result<Vec<&'a Arc<Job>>, Rejection> {
    let cluster = &view.cluster;
    if let Some(job) = cluster.find_job(expression) {
        return Ok(vec![job]);
    }
    let is_number = expression.bytes().all(|byte| byte.is_ascii_digit());
    let pattern = match expression {
        _ if is_number => None,
        "ALL" => Some(String::new()),
        _ if view.policy.control.unanchored_job_expressions => Some(expression.into()),
        _ => Some(format!("^(?:{expression})$")),
    };
    let pattern = pattern.map(|it| Regex::new(&it)).transpose().map_err(|_| {
        Code::BAD_VALUE.because(format!("'{expression}' is no job id, ALL or regular expression"))
    })?;
    let live = cluster.jobs.values().filter(|job| !matches!(job.state, JobState::Complete(_)));
    let is_named = |job: &&Arc<Job>| pattern.iter().any(|it| it.is_match(&job.id.to_string()));
    Some(live.filter(is_named).collect_vec())
        .filter(|jobs| !jobs.is_empty())
        .ok_or_else(|| Code::UNKNOWN_JOB.because(format!("cannot locate job '{expression}'")))
}
