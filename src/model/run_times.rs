//! How long each user's last jobs ran, and what that says of their next.

use std::collections::VecDeque;

use super::{FinalState, Finished, Job, Seconds, UserName};

/// How many runs of a user are remembered.
const REMEMBERED: usize = 8;
/// How many of them make a prediction.
const AVERAGED: usize = 2;

/// The latest first.
#[derive(Clone, Debug, Default)]
pub struct RunTimes(imbl::HashMap<UserName, VecDeque<PastRun>>);

#[derive(Clone, Copy, Debug)]
struct PastRun {
    walltime: Seconds,
    took: Seconds,
}

impl RunTimes {
    /// A run that its node has failed says nothing of its user's jobs.
    pub fn learn(&mut self, finished: Finished) {
        if matches!(finished.state(), FinalState::Completed | FinalState::Removed) {
            let Job { credentials, request, .. } = finished.job;
            let runs = self.0.entry(credentials.user.clone()).or_default();
            runs.truncate(REMEMBERED - 1);
            runs.push_front(PastRun { walltime: request.walltime, took: finished.run_time() });
        }
    }

    /// The mean of the owner's last two runs with the job's walltime, or else of any walltime.
    /// `None` until two have ended, and where that is no less than the walltime.
    pub fn predict(&self, job: &Job) -> Option<Seconds> {
        let runs = self.0.get(&job.credentials.user).filter(|runs| runs.len() >= AVERAGED)?;
        let walltime = job.request.walltime;
        let alike = runs.iter().filter(|run| run.walltime == walltime);
        mean(alike).or_else(|| mean(runs.iter())).filter(|mean| *mean < walltime)
    }
}

fn mean<'a>(runs: impl Iterator<Item = &'a PastRun>) -> Option<Seconds> {
    let (sum, count) =
        runs.take(AVERAGED).fold((0, 0), |(sum, count), run| (sum + run.took.0, count + 1));
    sum.checked_div(count).map(|mean| Seconds(mean.max(1)))
}
