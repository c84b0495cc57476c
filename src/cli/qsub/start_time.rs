//! The value of `-a`: `[[[[CC]YY]MM]DD]hhmm[.SS]`.

use chrono::{Days, Local, Months, NaiveDateTime};

/// In seconds since the epoch, for the local time zone.
pub fn epoch(text: &str) -> Result<i64, &'static str> {
    let time = parse(text, Local::now().naive_local());
    let time = time.and_then(|time| time.and_local_timezone(Local).earliest());
    time.map(|time| time.timestamp()).ok_or("write [[[[CC]YY]MM]DD]hhmm[.SS]")
}

/// What is left out is taken from `now`, or from the next day, month or year if that has passed.
fn parse(text: &str, now: NaiveDateTime) -> Option<NaiveDateTime> {
    let (given, seconds) = text.split_once('.').unwrap_or((text, "00"));
    let complete = |base: NaiveDateTime| {
        let base = base.format("%Y%m%d%H%M").to_string();
        let front = base.get(..base.len().checked_sub(given.len())?)?;
        NaiveDateTime::parse_from_str(&format!("{front}{given}.{seconds}"), "%Y%m%d%H%M.%S").ok()
    };
    let next = match given.len() {
        4 => now.checked_add_days(Days::new(1)),
        6 => now.checked_add_months(Months::new(1)),
        8 => now.checked_add_months(Months::new(12)),
        10 | 12 => return complete(now),
        _ => None,
    }?;
    complete(now).filter(|time| *time >= now).or_else(|| complete(next))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_that_has_passed_means_the_next_one() {
        let now = "2026-12-25T13:00:00".parse().unwrap();
        for (text, time) in [
            ("1400", "2026-12-25 14:00:00"),
            ("1200.30", "2026-12-26 12:00:30"),
            ("021200", "2027-01-02 12:00:00"),
            ("03011200", "2027-03-01 12:00:00"),
            ("2503011200", "2025-03-01 12:00:00"),
            ("202803011200", "2028-03-01 12:00:00"),
        ] {
            assert_eq!(parse(text, now).unwrap().to_string(), time);
        }
        for bad in ["", "noon", "2500", "12000", "éé", "13011200"] {
            assert_eq!(parse(bad, now), None, "{bad}");
        }
    }
}
