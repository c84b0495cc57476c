//! What queries read from a finished pass.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::{Pass, PlannedJob, Wait};
use crate::model::{Job, JobId};

impl<'a> Pass<'a> {
    pub fn plan_of(&self, job: JobId) -> Option<&PlannedJob> {
        self.planned.iter().find(|planned| planned.job.id == job)
    }

    /// [`Pass::explain`] for many eligible jobs. Those of one shape share an answer, unless the
    /// pass has started them or planned for them.
    pub fn explainer(&self) -> impl FnMut(&'a Arc<Job>) -> Option<Wait> {
        let starting: HashSet<_> = self.plan.starts.iter().map(|start| start.job.id).collect();
        let mut by_shape = HashMap::new();
        move |job| {
            if starting.contains(&job.id) {
                Some(Wait::Starting)
            } else if self.plan_of(job.id).is_some() {
                self.explain(job)
            } else {
                let shape = (&job.request, &job.credentials);
                by_shape.entry(shape).or_insert_with(|| self.explain(job)).clone()
            }
        }
    }
}
