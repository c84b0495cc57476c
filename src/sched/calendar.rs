//! When a standing reservation's instances lie, by the wall clock.

use chrono::{Datelike, NaiveDate, NaiveTime, TimeDelta, Weekday};

use crate::model::{Interval, Seconds, Timestamp, Zone};
use crate::policy::Period;

/// An instance that has not ended. `period` counts from the present one; -1 is a night or a
/// weekend that began in the last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Instance {
    pub period: i64,
    pub interval: Interval,
    /// The whole day or week.
    pub frame: Interval,
}

pub fn instances(
    period: Period,
    depth: u32,
    zone: &Zone,
    since: Timestamp,
    now: Timestamp,
) -> Vec<Instance> {
    let today = zone.local(now).date();
    let (first_day, length, start, end) = match period {
        Period::Infinity => {
            let interval = Interval { start: since.min(now), end: Timestamp::NEVER };
            return vec![Instance { period: 0, interval, frame: interval }];
        }
        Period::Day { start, end, .. } => (Some(today), Seconds::DAY, start, end),
        Period::Week { start, end } => {
            (today.week(Weekday::Sun).checked_first_day(), Seconds::WEEK, start, end)
        }
    };
    let end = if end > start { end } else { Seconds(end.0.saturating_add(length.0)) };
    let instance = |index: i64| {
        let day = first_day?.checked_add_signed(delta(length)? * i32::try_from(index).ok()?)?;
        if matches!(period, Period::Day { days, .. } if !days.contains(day.weekday())) {
            return None;
        }
        let interval = Interval { start: at(zone, day, start)?, end: at(zone, day, end)? };
        if interval.end <= now.max(interval.start) {
            return None;
        }
        let frame = Interval { start: at(zone, day, Seconds(0))?, end: at(zone, day, length)? };
        Some(Instance { period: index, interval, frame })
    };
    (-1..i64::from(depth)).filter_map(instance).collect()
}

pub fn next_midnight(zone: &Zone, now: Timestamp) -> Option<Timestamp> {
    at(zone, zone.local(now).date(), Seconds::DAY)
}

fn delta(span: Seconds) -> Option<TimeDelta> {
    TimeDelta::try_seconds(span.0.try_into().ok()?)
}

/// When the wall clock has advanced by `offset` from the midnight that starts `day`.
fn at(zone: &Zone, day: NaiveDate, offset: Seconds) -> Option<Timestamp> {
    Some(zone.moment(day.and_time(NaiveTime::MIN).checked_add_signed(delta(offset)?)?))
}

#[cfg(test)]
mod tests {
    use chrono::{DateTime, WeekdaySet};

    use super::*;

    fn utc(text: &str) -> Timestamp {
        Timestamp(DateTime::parse_from_rfc3339(&format!("{text}:00Z")).unwrap().timestamp())
    }

    /// Central Europe in 2026.
    fn berlin() -> Zone {
        let summer = Interval { start: utc("2026-03-29T01:00"), end: utc("2026-10-25T01:00") };
        Zone::new(move |moment| if summer.contains(moment) { 7200 } else { 3600 })
    }

    fn hours(count: u64) -> Seconds {
        Seconds(count * 3600)
    }

    fn daily(start: u64, end: u64) -> Period {
        Period::Day { days: WeekdaySet::ALL, start: hours(start), end: hours(end) }
    }

    #[track_caller]
    fn assert_lies(period: Period, now: &str, expected: &[(&str, &str)]) {
        let found = instances(period, 2, &berlin(), utc(now), utc(now));
        let found: Vec<_> = found.iter().map(|it| (it.interval.start, it.interval.end)).collect();
        assert_eq!(found, expected.iter().map(|(a, b)| (utc(a), utc(b))).collect::<Vec<_>>());
    }

    #[test]
    fn office_hours_follow_the_clock_into_summer_time() {
        let days =
            [("2026-03-28T07:00", "2026-03-28T16:00"), ("2026-03-29T06:00", "2026-03-29T15:00")];
        assert_lies(daily(8, 17), "2026-03-28T09:00", &days);
    }

    #[test]
    fn the_day_on_which_summer_time_ends_has_25_hours() {
        let days =
            [("2026-10-24T22:00", "2026-10-25T23:00"), ("2026-10-25T23:00", "2026-10-26T23:00")];
        assert_lies(daily(0, 0), "2026-10-25T09:00", &days);
    }

    #[test]
    fn a_skipped_start_falls_at_the_change_and_a_repeated_one_at_its_first_turn() {
        let sunday =
            Period::Day { days: WeekdaySet::single(Weekday::Sun), start: hours(2), end: hours(4) };
        assert_lies(sunday, "2026-03-28T09:00", &[("2026-03-29T01:00", "2026-03-29T02:00")]);
        assert_lies(sunday, "2026-10-24T09:00", &[("2026-10-25T00:00", "2026-10-25T03:00")]);
    }

    #[test]
    fn a_night_belongs_to_the_day_on_which_it_began() {
        let friday =
            Period::Day { days: WeekdaySet::single(Weekday::Fri), start: hours(20), end: hours(6) };
        assert_lies(friday, "2026-01-10T02:00", &[("2026-01-09T19:00", "2026-01-10T05:00")]);
        assert_lies(friday, "2026-01-10T05:00", &[]);
    }

    #[test]
    fn weeks_count_from_sunday() {
        let monday = Period::Week { start: hours(24 + 8), end: hours(24 + 12) };
        let weeks =
            [("2026-03-23T07:00", "2026-03-23T11:00"), ("2026-03-30T06:00", "2026-03-30T10:00")];
        assert_lies(monday, "2026-03-22T09:00", &weeks);
    }
}
