//! What a job's priority takes from the job itself.

use crate::model::{Job, JobId, Part, Seconds, SystemPriority, Timestamp};
use crate::sched::{Inventory, equivalents};

#[derive(Clone, Copy, Debug)]
pub struct Figures {
    pub walltime: Seconds,
    pub(super) rank: JobId,
    pub(super) eligible_since: Timestamp,
    pub(super) system_priority: Option<SystemPriority>,
    pub(super) nodes: f64,
    pub(super) cores: f64,
    /// In megabytes, as are the next two.
    pub(super) memory: f64,
    pub(super) swap: f64,
    pub(super) disk: f64,
    pub(super) equivalents: f64,
    pub(super) gres: f64,
}

impl Figures {
    pub fn of(job: &Job, inventory: &Inventory) -> Self {
        let request = &*job.request;
        let total = |each: fn(&Part) -> f64| request.parts.iter().map(each).sum();
        Self {
            walltime: request.walltime,
            rank: job.rank(),
            eligible_since: job.eligible_since,
            system_priority: job.system_priority,
            nodes: total(|part| part.layout.hosts().unwrap_or(0) as f64),
            cores: request.cores() as f64,
            memory: total(|part| part.layout.tasks() as f64 * part.memory_per_task.mb() as f64),
            swap: request.options.swap_per_task.mb() as f64 * request.tasks() as f64,
            disk: request.options.disk_per_task.mb() as f64 * request.tasks() as f64,
            equivalents: equivalents(request, inventory),
            gres: inventory.all_gres(request) as f64,
        }
    }
}
