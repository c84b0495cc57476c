//! What maui.cfg gives a job: its group, account and QOS, and their defaults.

use std::sync::Arc;

use itertools::Itertools;

use super::{Batch, Submitter};
use crate::model::{
    Credential, Feature, GroupName, Job, JobState, Part, QosName, QueueName, Timestamp,
};
use crate::policy::CredentialPolicy;

/// Completes a new job, which so far has the credentials that its owner gave it.
pub fn complete(mut job: Job, submitter: &Submitter, policy: &CredentialPolicy) -> Job {
    let group = policy_group(&job, submitter, policy).clone();
    let given = std::mem::replace(&mut job.credentials.group, group);
    job.process_group = Some(given).filter(|given| *given != job.credentials.group);

    let wanted = job.request.options.qos.clone();
    job.credentials = policy.complete(job.credentials, wanted.as_ref());
    if let Some(unknown) = wanted.filter(|qos| !policy.knows_qos(qos)) {
        Arc::make_mut(&mut job.description).ignored.push(format!("unknown QOS {unknown}").into());
    }

    let gives_time = ["walltime", "cput"].iter().any(|it| job.description.resource(it).is_some());
    if let Some(walltime) = policy.default_walltime(&job.credentials).filter(|_| !gives_time) {
        Arc::make_mut(&mut job.request).walltime = walltime;
    }
    job
}

fn policy_group<'a>(
    job: &'a Job,
    submitter: &'a Submitter,
    policy: &CredentialPolicy,
) -> &'a GroupName {
    let chose = job.description.get(crate::model::JobAttribute::GroupList).is_some();
    if chose && !policy.ignore_group_list {
        return &job.credentials.group;
    }
    let others = submitter.other_groups.iter().filter(|group| **group != submitter.group);
    policy.fairshare_group(others).unwrap_or(&submitter.group)
}

/// Adds the class's `DEFAULT.FEATURES`.
pub fn with_class_features(
    mut parts: Vec<Part>,
    class: &QueueName,
    policy: &CredentialPolicy,
) -> Vec<Part> {
    let features: Option<&[Feature]> = policy.get(&Credential::Class(class.clone()), |settings| {
        Some(&settings.default_features[..]).filter(|features| !features.is_empty())
    });
    for part in &mut parts {
        let all = part.features.iter().chain(features.unwrap_or_default());
        part.features = all.unique().cloned().collect();
    }
    parts
}

impl Batch {
    /// Gives each waiting job the QOS that the configuration now has for it.
    pub(super) fn review_qos(&mut self, now: Timestamp) {
        let view = self.view.clone();
        let policy = &view.policy.credentials;
        for job in view.cluster.jobs.values() {
            let (credentials, wanted) = (&job.credentials, job.request.options.qos.as_ref());
            let keeps = wanted == Some(&credentials.qos) && policy.knows_qos(&credentials.qos);
            if matches!(job.state, JobState::Queued { .. }) && !keeps {
                let qos = policy.qos_for(credentials, wanted);
                if qos != credentials.qos {
                    self.give_qos((**job).clone(), qos, now);
                }
            }
        }
    }

    pub(super) fn give_qos(&mut self, mut job: Job, qos: QosName, now: Timestamp) {
        (job.credentials.qos, job.modified) = (qos, now);
        self.save(job);
        self.effects.wants_pass = true;
    }
}
