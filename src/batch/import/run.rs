//! What a job that Torque started holds.

use super::Import;
use crate::model::{Intervention, Job, Numbering, Run, RunStage, Seconds};
use crate::syntax::torque_state::Record;
use crate::wire::{Attribute, Object, ObjectKind, hosts};

/// The bit of `server_flags`.
const SUSPENDED: u32 = 0x200;

/// Jobs whose GPUs have numbers come first, so that the others are presumed to use the rest.
pub(super) fn turn(record: &Record) -> u8 {
    let variables: String = record.attribute("Variable_List").unwrap_or_default();
    match record.attribute::<String>("exec_gpus") {
        Some(_) => 0,
        None if variables.contains("CUDA_VISIBLE_DEVICES=") => 1,
        None => 2,
    }
}

impl Import<'_> {
    pub(super) fn run(&mut self, job: &Job, record: &Record) -> Result<Run, String> {
        let (id, view) = (job.id, &self.batch.view);
        let name: String = record.field("jobid").unwrap_or_default();
        if name != view.cluster.full_id(id) {
            return Err(format!(
                "its mom knows it as {name}, and Lanai would not; let it end first"
            ));
        }
        let variables = Attribute::bytes("Variable_List", super::job::variables(record));
        let attributes = [&[variables], record.attributes.as_slice()].concat();
        let status = Object { kind: ObjectKind::Job, name, attributes };
        let mut run = self.batch.run_in_status(job, &status, self.now);
        let nodes = || run.allocation.hosts.iter().map(|share| &share.node);
        run.allocation.first_host().ok_or("it runs, but its file names no host")?;
        if let Some(unknown) = nodes().find(|node| view.node(node).is_none()) {
            return Err(format!("it runs on {unknown}, which is not among the nodes"));
        }
        let is_same = |kept: &&Run| kept.allocation.hosts.iter().map(|it| &it.node).eq(nodes());
        if let Some(kept) = self.kept_job(job).and_then(Job::running).filter(is_same) {
            (run.allocation, run.numbering) = (kept.allocation.clone(), kept.numbering);
            (run.manner, run.paused) = (kept.manner, kept.paused);
        }
        if let (Numbering::Presumed, Some(gpus)) =
            (run.numbering, hosts::exec_gpus(&run.allocation))
        {
            self.notes.push(format!("job {id} was given no GPU by number; it now holds {gpus}"));
        }

        match record.field("substate") {
            // The server will ask the mom whether the start has reached it.
            Some(40 | 41) => run.stage = RunStage::Sending,
            Some(60..=63) => run.pending = Some(Intervention::Requeue),
            _ => {}
        }
        let is_suspended =
            record.field::<u32>("server_flags").is_some_and(|it| it & SUSPENDED != 0);
        let used = run.usage.map_or(Seconds(0), |usage| usage.walltime);
        run.suspended = is_suspended.then(|| self.now.min(run.started + used));
        Ok(run)
    }
}
