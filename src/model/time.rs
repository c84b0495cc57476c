//! Moments, durations and local time, without a clock.

use std::fmt;
use std::ops::{Add, Sub};
use std::sync::{Arc, LazyLock};

use chrono::format::{Item, StrftimeItems};
use chrono::{DateTime, NaiveDateTime};
use serde::{Deserialize, Serialize};

/// Seconds since the epoch.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Timestamp(pub i64);

impl Timestamp {
    /// Later than anything; exact in JSON readers that use doubles.
    pub const NEVER: Self = Self(1 << 52);

    /// 2026-01-05, 00:00 UTC, for a virtual clock that is told no other start.
    pub const SOME_MONDAY: Self = Self(1_767_571_200);

    #[cfg(any(test, feature = "bench"))]
    pub const SOME_MONDAY_NOON: Self = Self(Self::SOME_MONDAY.0 + 12 * 3600);

    /// Zero if `earlier` is not earlier.
    pub fn since(self, earlier: Self) -> Seconds {
        Seconds(u64::try_from(self.0.saturating_sub(earlier.0)).unwrap_or(0))
    }
}

impl Add<Seconds> for Timestamp {
    type Output = Self;

    fn add(self, span: Seconds) -> Self {
        Self(self.0.saturating_add_unsigned(span.0)).min(Self::NEVER)
    }
}

impl Sub<Seconds> for Timestamp {
    type Output = Self;

    fn sub(self, span: Seconds) -> Self {
        if self == Self::NEVER { self } else { Self(self.0.saturating_sub_unsigned(span.0)) }
    }
}

/// A duration. It prints as Torque's `HH:MM:SS`.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Seconds(pub u64);

impl Seconds {
    pub const DAY: Self = Self(86_400);
    pub const WEEK: Self = Self(7 * 86_400);
    /// What Maui means by `INFINITY`.
    pub const INFINITY: Self = Self(2_140_000_000);
}

impl fmt::Display for Seconds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{:02}:{:02}:{:02}", self.0 / 3600, self.0 / 60 % 60, self.0 % 60))
    }
}

/// From `start` up to, but not including, `end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Interval {
    pub start: Timestamp,
    pub end: Timestamp,
}

impl Interval {
    pub fn starting(start: Timestamp, length: Seconds) -> Self {
        Self { start, end: start + length }
    }

    pub fn contains(self, moment: Timestamp) -> bool {
        self.start <= moment && moment < self.end
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.start < other.end && other.start < self.end
    }

    pub fn overlap(self, other: Self) -> Seconds {
        self.end.min(other.end).since(self.start.max(other.start))
    }
}

/// A time zone, as the rule that gives a moment's offset from UTC in seconds.
#[derive(Clone)]
pub struct Zone(Arc<dyn Fn(Timestamp) -> i32 + Send + Sync>);

impl Zone {
    pub fn new(offset_at: impl Fn(Timestamp) -> i32 + Send + Sync + 'static) -> Self {
        Self(Arc::new(offset_at))
    }

    pub fn utc() -> Self {
        Self::new(|_| 0)
    }

    fn offset_at(&self, epoch: i64) -> i64 {
        i64::from((self.0)(Timestamp(epoch)))
    }

    /// What a wall clock shows at `moment`.
    pub fn local(&self, moment: Timestamp) -> NaiveDateTime {
        DateTime::from_timestamp(moment.0.saturating_add(self.offset_at(moment.0)), 0)
            .map_or(NaiveDateTime::MAX, |shifted| shifted.naive_utc())
    }

    /// When a wall clock first shows `local`. A time that the clock skips is read by the old offset.
    pub fn moment(&self, local: NaiveDateTime) -> Timestamp {
        let shown = local.and_utc().timestamp();
        let day = Seconds::DAY.0.cast_signed();
        let (before, after) = (self.offset_at(shown - day), self.offset_at(shown + day));
        let holds = |offset: i64| self.offset_at(shown - offset) == offset;
        Timestamp(shown - if holds(before) || !holds(after) { before } else { after })
    }

    /// `moment` as Maui writes it: `Fri Dec 25 12:00:11`.
    pub fn format(&self, moment: Timestamp) -> String {
        // A listing has one on each row, and chrono would read its pattern anew for each.
        static PATTERN: LazyLock<Vec<Item>> =
            LazyLock::new(|| StrftimeItems::new("%a %b %e %H:%M:%S").collect());
        let mut text = String::with_capacity(20);
        let _ = self.local(moment).format_with_items(PATTERN.iter()).write_to(&mut text);
        text
    }
}

impl fmt::Debug for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Zone")
    }
}
