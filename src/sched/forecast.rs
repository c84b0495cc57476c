//! Looking ahead for one waiting job: when it can start, and what smaller request would start now.

use std::sync::Arc;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::matcher::Placement;
use super::timeline::Layer;
use super::{HostIndex, Level, Pass, Wait};
use crate::model::{Job, JobFlag, JobState, Layout, Request, Seconds, Timestamp};
use crate::policy::Backfill;

/// Each is a change that alone would let the job start now.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Smaller {
    pub walltime: Option<Seconds>,
    /// Fewer hosts, or fewer tasks on its one host.
    pub layout: Option<Layout>,
}

impl Smaller {
    /// `a walltime of at most 00:30:00, or nodes=2:ppn=8`; `None` if nothing would do.
    pub fn describe(&self) -> Option<String> {
        let walltime = self.walltime.map(|most| format!("a walltime of at most {most}"));
        let layout = self.layout.as_ref().map(|layout| match layout {
            Layout::Packed { tasks } => format!("procs={tasks}"),
            Layout::Spread { hosts, tasks_each } => format!("nodes={hosts}:ppn={tasks_each}"),
            Layout::Named { host, tasks } => format!("nodes={host}:ppn={tasks}"),
        });
        Some(walltime.into_iter().chain(layout).join(", or ")).filter(|text| !text.is_empty())
    }
}

impl<'a> Pass<'a> {
    /// The earliest start that running jobs, reservations and limits leave the job, if they all
    /// run to their walltimes, and its first host. Only a reserved job is sure not to be overtaken.
    pub fn earliest_start(
        &self,
        job: &'a Arc<Job>,
    ) -> Result<(Timestamp, Option<HostIndex>), Wait> {
        if let Some(planned) = self.plan_of(job.id) {
            return Ok((planned.interval.start, first_host(&planned.placement)));
        }
        let wait = match self.explain(job) {
            None | Some(Wait::Starting) => {
                let starting = self.plan.starts.iter().find(|start| start.job.id == job.id);
                let allocation =
                    starting.map(|it| &it.allocation).or(job.last_run().map(|run| &run.allocation));
                let host = allocation.and_then(|it| self.view.inventory.find(it.first_host()?));
                return Ok((job.last_run().map_or(self.now, |run| run.started), host));
            }
            Some(wait) => wait,
        };
        let from = match (self.blocked(job), &wait) {
            (_, Wait::Retry { at, .. }) => Some(*at),
            (Some(blocked), _) if !blocked.is_limit() => None,
            _ => self.within_limits_from(job),
        };
        let found =
            from.zip(self.candidate(job)).and_then(|(from, it)| self.board.earliest(&it, from));
        found.map(|(start, placement)| (start, first_host(&placement))).ok_or(wait)
    }

    /// When enough of the running jobs will have ended for the hard limits to let the job in.
    fn within_limits_from(&self, job: &Job) -> Option<Timestamp> {
        let mut throttle = self.throttle.clone();
        let mut runs = self.counted_runs().sorted_by_key(|(_, _, end)| *end);
        let mut moment = self.now;
        while throttle.check(job, Level::Hard).is_err() {
            let (ended, allocation, end) = runs.next()?;
            throttle.remove(ended, allocation, end);
            moment = end;
        }
        Some(moment)
    }

    pub fn smaller_request(&self, job: &Job) -> Smaller {
        let backfills = self.view.policy.backfill.method != Backfill::None
            && !self.flags(job).contains(JobFlag::NoBf);
        let has_turn = backfills || self.eligible.first().is_some_and(|first| first.id == job.id);
        let waits = matches!(job.state, JobState::Queued { .. })
            && self.blocked(job).is_none_or(|wait| wait.is_limit());
        if !(waits && has_turn && self.view.is_scheduling()) || self.is_starting(job.id) {
            return Smaller::default();
        }
        let request = &*job.request;
        let shorter = |seconds| Request { walltime: Seconds(seconds), ..request.clone() };
        // A walltime that only just fits is out of date by the time it is typed.
        let walltime =
            self.largest_that_starts(job, request.walltime.0, shorter).map(|most| most / 60 * 60);
        let layout = match request.parts.as_slice() {
            [only] => {
                let narrower = |count| {
                    let mut request = request.clone();
                    request.parts[0].layout = only.layout.with_size(count);
                    request
                };
                self.largest_that_starts(job, only.layout.size(), narrower)
                    .map(|count| only.layout.with_size(count))
            }
            _ => None,
        };
        Smaller { walltime: walltime.filter(|most| *most > 0).map(Seconds), layout }
    }

    /// The largest size below `asked` at which the job would start now.
    fn largest_that_starts(
        &self,
        job: &Job,
        asked: u64,
        resized: impl Fn(u64) -> Request,
    ) -> Option<u64> {
        let starts = |size| {
            let job = Arc::new(Job { request: Arc::new(resized(size)), ..job.clone() });
            let fits = |it| self.allocate(&it, &self.open, Layer::PlannedJobs).is_some();
            self.throttle.check(&job, Level::Hard).is_ok() && self.candidate(&job).is_some_and(fits)
        };
        if starts(asked) {
            return None;
        }
        let (mut fitting, mut failing) = (0, asked);
        while failing - fitting > 1 {
            let middle = fitting.midpoint(failing);
            *(if starts(middle) { &mut fitting } else { &mut failing }) = middle;
        }
        (fitting > 0).then_some(fitting)
    }
}

fn first_host(placement: &Placement) -> Option<HostIndex> {
    placement.shares.first().map(|share| share.host)
}

impl Layout {
    /// The count that a user would lower first.
    fn size(&self) -> u64 {
        self.hosts().filter(|hosts| *hosts > 1).unwrap_or(self.tasks())
    }

    fn with_size(&self, size: u64) -> Self {
        match self.clone() {
            Self::Packed { .. } => Self::Packed { tasks: size },
            Self::Spread { hosts: 1, .. } => Self::Spread { hosts: 1, tasks_each: size },
            Self::Spread { tasks_each, .. } => Self::Spread { hosts: size, tasks_each },
            Self::Named { host, .. } => Self::Named { host, tasks: size },
        }
    }
}
