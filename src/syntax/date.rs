//! The moments that Maui's commands take. `grammar/date.ebnf` has their form.

use chrono::{Datelike, NaiveDate, NaiveTime};
use nom::character::complete::{char, u16 as number};
use nom::combinator::{all_consuming, opt};
use nom::multi::separated_list1;
use nom::sequence::preceded;
use nom::{IResult, Parser};

use super::Diagnostic;
use super::values::{self, Word};
use crate::model::{Seconds, Timestamp, Zone};

/// Parts of the date that are left out are today's, and parts of the time are 0.
pub fn moment(
    word: &Word,
    zone: &Zone,
    now: Timestamp,
    warnings: &mut Vec<Diagnostic>,
) -> Result<Timestamp, Diagnostic> {
    if let Some(span) = word.text.strip_prefix('+') {
        return Ok(after(now, values::duration(&word.part(span), warnings)?));
    }
    match word.text.to_uppercase().as_str() {
        "NOW" => Ok(now),
        "OFF" | "INFINITY" => Ok(Timestamp::NEVER),
        text => on_the_clock(text, zone, now).ok_or_else(|| {
            let help = "write HH[:MM[:SS]][_MO[/DD[/YY]]] as in 14:30_06/20, or +[DD:]HH:MM:SS";
            word.is_not("a time").help(help)
        }),
    }
}

pub fn after(start: Timestamp, span: Seconds) -> Timestamp {
    if span >= Seconds::INFINITY { Timestamp::NEVER } else { start + span }
}

fn on_the_clock(text: &str, zone: &Zone, now: Timestamp) -> Option<Timestamp> {
    let fields = |separator| separated_list1(char(separator), number.map(u32::from));
    let parsed: IResult<_, _, ()> =
        all_consuming((opt(fields(':')), opt(preceded(char('_'), fields('/'))))).parse(text);
    let (_, (time, date)) = parsed.ok().filter(|_| !text.is_empty())?;
    let today = zone.local(now).date();
    let date = match date.unwrap_or_default()[..] {
        [] => Some(today),
        [month] => today.with_month(month),
        [month, day] => NaiveDate::from_ymd_opt(today.year(), month, day),
        [month, day, year] => NaiveDate::from_ymd_opt(full_year(year)?, month, day),
        _ => None,
    }?;
    let (hour, minute, second) = match time.unwrap_or_default()[..] {
        [] => (0, 0, 0),
        [hour] => (hour, 0, 0),
        [hour, minute] => (hour, minute, 0),
        [hour, minute, second] => (hour, minute, second),
        _ => return None,
    };
    Some(zone.moment(match (hour, minute, second) {
        (24, 0, 0) => date.succ_opt()?.and_time(NaiveTime::MIN),
        _ => date.and_hms_opt(hour, minute, second)?,
    }))
}

fn full_year(year: u32) -> Option<i32> {
    match year.cast_signed() {
        year @ ..97 => Some(2000 + year),
        year @ 97..100 => Some(1900 + year),
        year @ 1970..10_000 => Some(year),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::syntax::examples;

    /// Read an hour east of Greenwich, at 13:00 on 25 December 2026.
    fn read(text: &str) -> Result<String, String> {
        let zone = Zone::new(|_| 3600);
        let read = moment(&Word::given("-s", text), &zone, Timestamp(1_798_200_000), &mut vec![]);
        read.map(|moment| zone.local(moment).to_string()).map_err(|error| error.message)
    }

    #[test]
    fn what_is_left_out_is_today_s() {
        for (text, meant) in [
            ("8", "2026-12-25 08:00:00"),
            ("14:30_06/20", "2026-06-20 14:30:00"),
            ("1:02:03_1/2/27", "2027-01-02 01:02:03"),
            ("_11", "2026-11-25 00:00:00"),
            ("24:00_12/31/2026", "2027-01-01 00:00:00"),
            ("+1:00:00:30", "2026-12-26 13:00:30"),
            ("now", "2026-12-25 13:00:00"),
        ] {
            assert_eq!(read(text).as_deref(), Ok(meant), "{text}");
        }
    }

    #[test]
    fn the_grammar_s_examples_hold() {
        examples::check(include_str!("../../grammar/date.ebnf"), |text| read(text).err());
    }
}
