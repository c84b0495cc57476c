//! What one pass leaves for the next. It is not stored: a restart begins without it.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::entrant::Cards;
use super::limits::Directory;
use crate::model::{JobId, Timestamp};

#[derive(Clone, Debug, Default)]
pub struct Memory {
    /// How often a job behind each waiting job has been backfilled.
    pub bypassed: HashMap<JobId, u32>,
    /// The waiting jobs that have a reservation.
    pub reserved: Vec<JobId>,
    /// Under `BFPREDICTRUNTIME`, the start that each waiting job was first given.
    pub first_reserved: HashMap<JobId, Timestamp>,
    /// The waiting jobs whose queue time does not count, by `JOBPRIOACCRUALPOLICY`.
    pub not_accruing: HashSet<JobId>,
    /// How many passes there have been.
    pub passes: u64,
    /// The waiting jobs for which others are being preempted. They go first, or a victim that
    /// outranks its reservation's owner would take its place again.
    pub preempting: HashSet<JobId>,
    pub directory: Option<Arc<Directory>>,
    /// They hold only with `directory`.
    pub cards: Arc<Cards>,
    pub last_job_end: Option<Timestamp>,
}
