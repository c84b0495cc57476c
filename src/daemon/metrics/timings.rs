//! How long passes, commits and the waits of jobs have taken in this process.

use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant};

use crate::batch::maui::figures::Durations;
use crate::batch::{Event, Step};
use crate::daemon::lock;

const FOR_WORK: &[f64] =
    &[0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0];
/// From a second to a week.
const FOR_WAITS: &[f64] =
    &[1.0, 10.0, 60.0, 300.0, 900.0, 3600.0, 14_400.0, 43_200.0, 86_400.0, 259_200.0, 604_800.0];

pub static PASSES: LazyLock<Timing> = LazyLock::new(|| Timing::new(FOR_WORK));
pub static COMMITS: LazyLock<Timing> = LazyLock::new(|| Timing::new(FOR_WORK));
pub static WAITS: LazyLock<Timing> = LazyLock::new(|| Timing::new(FOR_WAITS));

/// Of work that is done one piece at a time.
pub struct Timing {
    done: Mutex<Durations>,
    begun: Mutex<Option<Instant>>,
}

impl Timing {
    fn new(bounds: &[f64]) -> Self {
        Self { done: Durations::new(bounds).into(), begun: None.into() }
    }

    pub fn time<T>(&self, work: impl FnOnce() -> T) -> T {
        let begun = Instant::now();
        *lock(&self.begun) = Some(begun);
        let result = work();
        *lock(&self.begun) = None;
        lock(&self.done).add(begun.elapsed().as_secs_f64());
        result
    }

    /// Zero between two pieces.
    pub fn under_way(&self) -> Duration {
        lock(&self.begun).map(|begun| begun.elapsed()).unwrap_or_default()
    }

    pub fn read(&self) -> Durations {
        lock(&self.done).clone()
    }
}

/// For each job that starts, counts the time since it was last free of holds.
pub fn note_waits(events: &[Event]) {
    for event in events {
        if let Event::Job(Step::Started, job) = event
            && let Some(run) = job.running()
        {
            lock(&WAITS.done).add(run.started.since(job.eligible_since).0 as f64);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn work_is_under_way_until_it_is_counted() {
        let timing = Timing::new(FOR_WORK);
        let during = timing.time(|| {
            std::thread::sleep(Duration::from_millis(1));
            (timing.under_way(), timing.read().count)
        });
        assert!(during.0 > Duration::ZERO && during.1 == 0);
        assert_eq!((timing.under_way(), timing.read().count), (Duration::ZERO, 1));
        assert!(timing.read().sum >= during.0.as_secs_f64());
    }
}
