//! What a job's priority takes from the job itself.

use crate::model::{Job, JobId, Part, Request, Seconds, SystemPriority, Timestamp};
use crate::sched::{Inventory, equivalents};

/// Of its request.
#[derive(Clone, Copy, Debug)]
pub struct Figures {
    pub(super) nodes: f64,
    pub(super) cores: f64,
    /// In megabytes, as are the next two.
    pub(super) memory: f64,
    pub(super) swap: f64,
    pub(super) disk: f64,
    pub(super) equivalents: f64,
    pub(super) gres: f64,
}

/// What sets it apart from jobs of the same size.
#[derive(Clone, Copy, Debug)]
pub struct Particulars {
    pub walltime: Seconds,
    pub eligible_since: Timestamp,
    pub(super) rank: JobId,
    pub(super) system_priority: Option<SystemPriority>,
}

impl Figures {
    pub fn of(request: &Request, inventory: &Inventory) -> Self {
        let total = |each: fn(&Part) -> f64| request.parts.iter().map(each).sum();
        Self {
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

impl Particulars {
    pub fn of(job: &Job) -> Self {
        Self {
            walltime: job.request.walltime,
            eligible_since: job.eligible_since,
            rank: job.rank(),
            system_priority: job.system_priority,
        }
    }
}
