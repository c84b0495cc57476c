//! The time that counts against a job's walltime.

use std::time::{Duration, Instant};

use crate::model::Seconds;
use crate::mom::spool::Pauses;
use crate::sys::clock;

pub struct Stopwatch {
    began: Instant,
    paused: Duration,
    stopped: Option<Instant>,
}

impl Stopwatch {
    pub fn start() -> Self {
        Self { began: Instant::now(), paused: Duration::ZERO, stopped: None }
    }

    pub fn stop(&mut self) {
        self.stopped.get_or_insert_with(Instant::now);
    }

    /// Says whether it stood still.
    pub fn go_on(&mut self) -> bool {
        self.stopped.take().map(|since| self.paused += since.elapsed()).is_some()
    }

    pub fn elapsed(&self) -> Duration {
        (self.stopped.unwrap_or_else(Instant::now) - self.began).saturating_sub(self.paused)
    }

    /// When it will show `limit`; never while it stands still.
    pub fn reaches(&self, limit: Seconds) -> Option<Instant> {
        let span = self.paused.saturating_add(Duration::from_secs(limit.0));
        self.began.checked_add(span).filter(|_| self.stopped.is_none())
    }

    pub fn record(&self) -> Pauses {
        let current = self.stopped.map(|since| clock::now() - Seconds(since.elapsed().as_secs()));
        Pauses { past: Seconds(self.paused.as_secs()), current }
    }
}
