//! The time and the time zone, for those who tell the pure modules.

use std::time::{Duration, Instant};

use chrono::{DateTime, Local, Utc};

use crate::model::{Timestamp, Zone};

pub fn now() -> Timestamp {
    Timestamp(Utc::now().timestamp())
}

/// Zero once `moment` has come.
pub fn until(moment: Timestamp) -> Duration {
    let left = moment.0.saturating_mul(1000).saturating_sub(Utc::now().timestamp_millis());
    Duration::from_millis(left.try_into().unwrap_or(0))
}

/// Tells a step of the clock from time that passes.
pub struct Watch {
    reading: DateTime<Utc>,
    taken: Instant,
}

impl Watch {
    /// A smaller difference does no harm, and may come of a thread that was held up.
    const LEAST_STEP: i64 = 5;

    pub fn new() -> Self {
        Self { reading: Utc::now(), taken: Instant::now() }
    }

    /// The time. If the clock was stepped since the last call, `stepped` hears by how many seconds.
    pub fn now(&mut self, stepped: impl FnOnce(i64)) -> Timestamp {
        let last = std::mem::replace(self, Self::new());
        let step = (self.reading - (last.reading + (self.taken - last.taken))).num_seconds();
        if step.abs() >= Self::LEAST_STEP {
            tracing::warn!("the clock has been stepped by {step} s");
            stepped(step);
        }
        Timestamp(self.reading.timestamp())
    }
}

pub fn local_zone() -> Zone {
    Zone::new(|moment| {
        DateTime::from_timestamp(moment.0, 0)
            .map_or(0, |utc| utc.with_timezone(&Local).offset().local_minus_utc())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_is_told_once_and_time_that_passes_never() {
        let (mut watch, mut minutes) = (Watch::new(), Vec::new());
        let mut note = |step: i64| minutes.push((step + 30).div_euclid(60));
        watch.reading += Duration::from_secs(3600);
        watch.now(&mut note);
        watch.reading -= Duration::from_secs(10);
        watch.taken -= Duration::from_secs(10);
        watch.now(&mut note);
        assert_eq!(minutes, [-60]);
    }
}
