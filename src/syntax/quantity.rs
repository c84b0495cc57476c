//! Torque's durations, sizes and counts. maui.cfg spells them differently.

use nom::bytes::complete::tag_no_case;
use nom::character::complete::{char, digit0, digit1, one_of, u64};
use nom::combinator::{all_consuming, opt, recognize};
use nom::multi::separated_list1;
use nom::sequence::{preceded, terminated};
use nom::{IResult, Parser};

use crate::model::{Bytes, Seconds};

/// Each error says what was expected.
type Expected = &'static str;

fn whole<'a, T>(
    text: &'a str,
    parser: impl Parser<&'a str, Output = T, Error = nom::error::Error<&'a str>>,
) -> Option<T> {
    all_consuming(parser).parse(text.trim()).ok().map(|(_, value)| value)
}

fn fraction(input: &str) -> IResult<&str, &str> {
    preceded(char('.'), digit0).parse(input)
}

/// `[[[D:]H:]M:]S`. Fields may exceed their usual range.
pub fn duration(text: &str) -> Result<Seconds, Expected> {
    let fields = whole(text, terminated(separated_list1(char(':'), u64), opt(fraction)));
    let total = fields.filter(|fields| fields.len() <= 4).and_then(|fields| {
        let mut weighted = fields.iter().rev().zip([1, 60, 3600, 86_400]);
        weighted.try_fold(0_u64, |sum, (field, unit)| sum.checked_add(field.checked_mul(unit)?))
    });
    (total.map(Seconds).filter(|total| *total <= Seconds::INFINITY))
        .ok_or("a time such as 02:30:00 or 9000, of less than 67 years")
}

/// A number, then `k`, `m`, `g`, `t` or `p`, then `b` or `w`. Without a unit it is bytes.
pub fn size(text: &str) -> Result<Bytes, Expected> {
    let number = recognize((digit1, opt(fraction))).map_res(str::parse::<f64>);
    let word = tag_no_case("w").map(|_| 8.0).or(tag_no_case("b").map(|_| 1.0));
    let bytes =
        whole(text, (number, opt(one_of("kmgtpKMGTP")), opt(word))).map(|(n, unit, word)| {
            let steps = unit.and_then(|unit| "kmgtp".find(unit.to_ascii_lowercase()));
            n * word.unwrap_or(1.0) * steps.map_or(1.0, |steps| 1024_f64.powi(steps as i32 + 1))
        });
    (bytes.filter(|bytes| *bytes < 2_f64.powi(63)).map(|bytes| Bytes(bytes.ceil() as u64)))
        .ok_or("a size such as 4gb or 512mb")
}

pub fn count(text: &str) -> Result<u64, Expected> {
    whole(text, nom::character::complete::u32).map(u64::from).ok_or("a whole number such as 4")
}

pub fn flag(text: &str) -> Result<bool, Expected> {
    match text.trim().to_lowercase().as_str() {
        "true" | "t" | "yes" | "y" | "1" => Ok(true),
        "false" | "f" | "no" | "n" | "0" => Ok(false),
        _ => Err("True or False"),
    }
}

/// A job's `umask` attribute, which is octal only with a leading 0.
pub fn umask(text: &str) -> Option<u32> {
    u32::from_str_radix(text, if text.starts_with('0') { 8 } else { 10 }).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_fields_are_minutes_and_seconds() {
        let cases = [("90", 90), ("30:00", 1800), ("000:01:99", 159), ("1:00:00:00", 86_400)];
        for (text, seconds) in cases {
            assert_eq!(duration(text), Ok(Seconds(seconds)));
        }
        for text in ["", "abc", "1:", "-5", "1:1:1:1:1", "99999999999999999:00:00"] {
            assert!(duration(text).is_err(), "{text}");
        }
    }

    #[test]
    fn sizes_are_powers_of_1024() {
        let cases = [("7", 7), ("2kb", 2048), ("1G", 1 << 30), ("1.5TB", 3 << 39), ("1kw", 8192)];
        for (text, bytes) in cases {
            assert_eq!(size(text), Ok(Bytes(bytes)));
        }
        for text in ["", "gb", "1gib", "-1gb", "99999999pb"] {
            assert!(size(text).is_err(), "{text}");
        }
    }
}
