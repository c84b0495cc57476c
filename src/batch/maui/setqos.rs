//! `setqos`.

use std::sync::Arc;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::expression::arrays_matching;
use super::mjobctl::{Verdict, for_each_job};
use super::{Instruction, jobs_matching};
use crate::batch::access::refused;
use crate::batch::{Batch, Caller};
use crate::model::{Job, JobState, QosName, Timestamp};
use crate::wire::{Code, Rejection};

#[derive(Debug, Serialize, Deserialize)]
pub struct SetQos {
    pub qos: QosName,
    pub jobs: String,
}

impl Instruction for SetQos {
    type Answer = Vec<Verdict>;

    fn carry_out(
        self,
        batch: &mut Batch,
        caller: &Caller,
        now: Timestamp,
    ) -> Result<Vec<Verdict>, Rejection> {
        batch.wake_named(caller, &self.jobs);
        let view = batch.view().clone();
        let (policy, qos) = (&view.policy.credentials, &self.qos);
        if !policy.knows_qos(qos) {
            let detail =
                format!("invalid QOS specified; there is no {qos} among those of diagnose -Q");
            return Err(Code::BAD_VALUE.because(detail));
        }
        let with_qos = |job: &Job| {
            if matches!(job.state, JobState::Complete(_)) {
                return Err(Code::BAD_VALUE.because("it has ended"));
            }
            // As in Maui, the lists bind administrators too.
            let access = policy.qos_access(policy.layers(&job.credentials));
            if !access.permits(qos) {
                let (id, list) = (job.id, access.permitted().iter().flatten().join(":"));
                let detail =
                    format!("job {id} does not have access to QOS {qos} (QOSList: {list})");
                return Err(refused(&detail));
            }
            let mut job = job.clone();
            Arc::make_mut(&mut job.request).options.qos = Some(qos.clone());
            job.credentials.qos = qos.clone();
            Ok(job)
        };
        let jobs = jobs_matching(&view, &self.jobs)?;
        for members in arrays_matching(&view, &self.jobs, caller) {
            // Its members that are jobs tell of a refusal.
            let _ = batch.edit_dormant(&members, with_qos);
        }
        Ok(for_each_job(jobs, caller, &view, |job| {
            batch.give_qos(with_qos(job)?, qos.clone(), now);
            Ok(())
        }))
    }
}
