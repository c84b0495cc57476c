//! The jobs on one timeline, kept so that those of a moment are found without a look at all.

use std::ops::Deref;
use std::sync::Arc;

use super::amounts::Amounts;
use super::timeline::Layer;
use crate::model::{Interval, Job, JobId, NodeAccess, Numbers, Seconds, Timestamp};
use crate::policy::Terms;

#[derive(Clone, Debug)]
pub struct Booking {
    pub job: Arc<Job>,
    pub terms: Arc<Terms>,
    pub layer: Layer,
    pub interval: Interval,
    pub amounts: Amounts,
    pub access: NodeAccess,
    /// Whether the job is short enough for the cores that are kept for GPUs.
    pub may_borrow: bool,
    /// Empty where it holds only counts.
    pub cores: Numbers,
    pub gpus: Numbers,
}

#[derive(Debug, Default)]
pub struct Bookings {
    /// Those of running jobs, then those of planned jobs by their start.
    all: Vec<Booking>,
    running: usize,
    longest_planned: Seconds,
}

impl Deref for Bookings {
    type Target = [Booking];

    fn deref(&self) -> &[Booking] {
        &self.all
    }
}

impl Bookings {
    pub(super) fn add(&mut self, booking: Booking) {
        let Interval { start, end } = booking.interval;
        if booking.layer == Layer::PlannedJobs {
            self.longest_planned = self.longest_planned.max(end.since(start));
            let at = self.running + self.planned().partition_point(|it| it.interval.start <= start);
            self.all.insert(at, booking);
        } else {
            self.all.insert(self.running, booking);
            self.running += 1;
        }
    }

    pub(super) fn remove_running(&mut self, job: JobId) {
        self.running -= self.all.extract_if(..self.running, |it| it.job.id == job).count();
    }

    pub(super) fn running(&self) -> &[Booking] {
        &self.all[..self.running]
    }

    pub(super) fn running_mut(&mut self) -> &mut [Booking] {
        &mut self.all[..self.running]
    }

    /// Those of planned jobs that start at `moment` or later.
    pub(super) fn planned_from(&self, moment: Timestamp) -> &[Booking] {
        let planned = self.planned();
        &planned[planned.partition_point(|it| it.interval.start < moment)..]
    }

    fn planned(&self) -> &[Booking] {
        &self.all[self.running..]
    }

    /// All that overlap or touch `interval`, and a few that do not.
    pub(super) fn near(&self, interval: Interval) -> impl Iterator<Item = &Booking> + Clone {
        let planned = self.planned_from(interval.start - self.longest_planned).iter();
        self.running().iter().chain(planned.take_while(move |it| it.interval.start <= interval.end))
    }
}
