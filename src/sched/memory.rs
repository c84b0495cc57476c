//! What one pass leaves for the next. It is not stored: a restart begins without it.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use itertools::Itertools;

use super::entrant::Cards;
use super::laying::Laid;
use super::limits::Directory;
use crate::model::{JobId, Timestamp};

#[derive(Clone, Debug, Default)]
pub struct Memory {
    pub marks: Marks,
    /// The waiting jobs that have a reservation.
    pub reserved: Vec<JobId>,
    /// Under `BFPREDICTRUNTIME`, the start that each waiting job was first given.
    pub first_reserved: HashMap<JobId, Timestamp>,
    /// How many passes there have been.
    pub passes: u64,
    /// The waiting jobs for which others are being preempted. They go first, or a victim that
    /// outranks its reservation's owner would take its place again.
    pub preempting: HashSet<JobId>,
    pub directory: Option<Arc<Directory>>,
    /// They hold only with `directory`.
    pub cards: Arc<Cards>,
    pub laid: Option<Arc<Laid>>,
    pub last_job_end: Option<Timestamp>,
}

/// What passes have noted of a waiting job.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mark {
    /// How often a job behind it has been backfilled.
    pub bypassed: u32,
    /// Its queue time does not count, by `JOBPRIOACCRUALPOLICY`.
    pub stands_still: bool,
}

impl Mark {
    /// From when the job's queue time counts.
    pub fn waiting_since(self, eligible_since: Timestamp, now: Timestamp) -> Timestamp {
        if self.stands_still { now } else { eligible_since }
    }
}

/// By rising id, and without the blank ones.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Marks(Arc<Vec<(JobId, Mark)>>);

impl FromIterator<(JobId, Mark)> for Marks {
    fn from_iter<I: IntoIterator<Item = (JobId, Mark)>>(by_id: I) -> Self {
        Self(Arc::new(by_id.into_iter().filter(|(_, mark)| *mark != Mark::default()).collect()))
    }
}

impl Marks {
    pub fn of(&self, job: JobId) -> Mark {
        let at = self.0.binary_search_by_key(&job, |(id, _)| *id);
        at.map(|at| self.0[at].1).unwrap_or_default()
    }

    /// As [`Marks::of`], for rising ids.
    pub(super) fn reader(&self) -> impl FnMut(JobId) -> Mark {
        let mut rest = self.0.iter().peekable();
        move |job| {
            let last = rest.peeking_take_while(|(id, _)| *id <= job).last();
            last.filter(|(id, _)| *id == job).map(|(_, mark)| *mark).unwrap_or_default()
        }
    }

    /// The jobs that stand still here, and no longer in `later`.
    pub fn freed_by(&self, later: &Self) -> impl Iterator<Item = JobId> {
        let mut later = later.reader();
        let stood_still = self.0.iter().filter(|(_, mark)| mark.stands_still);
        stood_still.map(|(id, _)| *id).filter(move |id| !later(*id).stands_still)
    }
}
