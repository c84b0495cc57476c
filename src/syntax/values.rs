//! The values in maui.cfg, read as Maui reads them. Where that surprises, a parser adds a warning.

mod hosts;

use std::ops::RangeInclusive;

pub use hosts::*;
use itertools::Itertools;
use nom::branch::alt;
use nom::bytes::complete::tag_no_case;
use nom::character::complete::{char, digit1, hex_digit1, one_of, u64 as decimal};
use nom::combinator::{all_consuming, opt};
use nom::multi::separated_list1;
use nom::sequence::preceded;
use nom::{IResult, Parser};

use super::{Diagnostic, Source, Span, closest};
use crate::model::{Bytes, Seconds};

/// A piece of a file, without its quotes and continuations.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Word {
    pub text: String,
    pub span: Span,
}

impl Word {
    /// A word from a command line. Its problems are placed at `option`.
    pub fn given(option: &str, text: &str) -> Self {
        let source = Source::new(option, text);
        Self { text: source.text.clone(), span: source.span_of(&source.text) }
    }

    /// The word that `part`, a slice of this one's text, makes.
    pub fn part(&self, part: &str) -> Self {
        let source = &self.span.source;
        let written = source.text.get(self.span.bytes.clone()).unwrap_or_default();
        // What was written is never shorter than the text, so the part lies at its offset or later.
        let offset = part.as_ptr().addr().saturating_sub(self.text.as_ptr().addr());
        let found = written.get(offset..).and_then(|rest| rest.matches(part).next());
        Self { text: part.into(), span: source.span_of(found.unwrap_or(written)) }
    }

    /// The items of a list. Blanks separate them too.
    pub fn split(&self, separators: &[char]) -> Vec<Self> {
        let items = self.text.split(|c: char| c.is_whitespace() || separators.contains(&c));
        items.filter(|item| !item.is_empty()).map(|item| self.part(item)).collect()
    }

    /// As [`Word::split`], for a list that must not be empty.
    pub fn items(&self, separators: &[char], what: &str) -> Result<Vec<Self>, Diagnostic> {
        Some(self.split(separators)).filter(|items| !items.is_empty()).ok_or_else(|| {
            self.is_not(what).help("write the list right after `=`, with commas and no blanks")
        })
    }

    pub fn is(&self, keyword: &str) -> bool {
        self.text.eq_ignore_ascii_case(keyword)
    }

    /// The error for a word that should have been `what`.
    pub fn is_not(&self, what: &str) -> Diagnostic {
        self.span.error(match self.text.as_str() {
            "" => format!("{what} is missing"),
            text => format!("`{text}` is not {what}"),
        })
    }
}

type Parsed<'a, T> = IResult<&'a str, T, ()>;

/// A whole number by C's rules: `010` is 8, `0x10` is 16, and trailing text is dropped.
pub fn integer(
    word: &Word,
    range: RangeInclusive<u64>,
    warnings: &mut Vec<Diagnostic>,
) -> Result<u64, Diagnostic> {
    fn digits(text: &str) -> Parsed<'_, (&str, u32)> {
        let hex = preceded(tag_no_case("0x"), hex_digit1).map(|digits| (digits, 16));
        let other = digit1.map(|it: &str| (it, if it.starts_with('0') { 8 } else { 10 }));
        preceded(opt(char('+')), alt((hex, other))).parse(text)
    }
    let wrong = || {
        let error = word.is_not(&format!("a number from {} to {}", range.start(), range.end()));
        error.help("write it in digits, without a sign or a leading zero")
    };
    let (rest, (digits, radix)) = digits(&word.text).map_err(|_| wrong())?;
    let number = u64::from_str_radix(digits, radix).ok().filter(|number| range.contains(number));
    let number = number.ok_or_else(wrong)?;
    let reading = || word.span.warning(format!("`{}` is read as {number}, as in Maui", word.text));
    if !rest.is_empty() {
        warnings.push(reading().help(format!("remove `{rest}`")));
    } else if radix == 8 && number > 7 {
        warnings.push(reading().help("a leading zero makes a number octal; remove it"));
    }
    Ok(number)
}

/// `N` seconds, `H:M`, `H:M:S`, `D:H:M:S` or `INFINITY`.
pub fn duration(word: &Word, warnings: &mut Vec<Diagnostic>) -> Result<Seconds, Diagnostic> {
    if word.is("INFINITY") {
        return Ok(Seconds::INFINITY);
    }
    let wrong =
        || word.is_not("a duration").help("write seconds, HH:MM:SS, DD:HH:MM:SS or INFINITY");
    let parsed: Parsed<_> = all_consuming(separated_list1(char(':'), decimal)).parse(&word.text);
    let (_, fields) = parsed.map_err(|_| wrong())?;
    let units: &[u64] = match fields[..] {
        [_] => &[1],
        [_, _] => &[3600, 60],
        [_, _, _] => &[3600, 60, 1],
        [_, _, _, _] => &[86_400, 3600, 60, 1],
        _ => return Err(wrong()),
    };
    let parts = fields.iter().zip(units).map(|(field, unit)| field.saturating_mul(*unit));
    let total = Seconds(parts.fold(0, u64::saturating_add)).min(Seconds::INFINITY);
    if fields.len() == 2 && total.0 > 0 {
        let text = &word.text;
        let warning = word.span.warning(format!("`{text}` is hours and minutes, as in Maui"));
        warnings.push(
            warning
                .help(format!("write {text}:00 to say so, or 00:{text} for minutes and seconds")),
        );
    }
    Ok(total)
}

/// Megabytes, unless a unit follows. A `w` makes it words of 8 bytes.
pub fn size(word: &Word) -> Result<Bytes, Diagnostic> {
    let text = word.text.to_ascii_lowercase();
    let parsed: Parsed<_> =
        all_consuming((decimal, opt(one_of("kmgt")), opt(one_of("bw")))).parse(&text);
    let bytes = parsed.ok().and_then(|(_, (number, prefix, unit))| {
        let shift = match (prefix, unit) {
            (None, Some(_)) => 0,
            (Some('k'), _) => 10,
            (Some('g'), _) => 30,
            (Some('t'), _) => 40,
            _ => 20,
        };
        number.checked_mul(if unit == Some('w') { 8 } else { 1 } << shift)
    });
    let help = "write a whole number of megabytes, or add a unit: 512, 64gb";
    bytes.map(Bytes).ok_or_else(|| word.is_not("a size").help(help))
}

pub const TRUE: [&str; 4] = ["TRUE", "ON", "YES", "1"];
const FALSE: [&str; 4] = ["FALSE", "OFF", "NO", "0"];

pub fn boolean(word: &Word) -> Result<bool, Diagnostic> {
    let among = |spellings: [&str; 4]| spellings.iter().any(|spelling| word.is(spelling));
    if among(TRUE) || among(FALSE) {
        return Ok(among(TRUE));
    }
    Err(word.is_not("a boolean").help("write TRUE or FALSE"))
}

/// The meaning of one of some keywords, in any case.
pub fn keyword<T: Copy>(word: &Word, choices: &[(&str, T)]) -> Result<T, Diagnostic> {
    let names = || choices.iter().map(|(name, _)| *name);
    choices.iter().find(|(name, _)| word.is(name)).map(|(_, meaning)| *meaning).ok_or_else(|| {
        let error = word.is_not(&format!("one of {}", names().join(", ")));
        match closest(&word.text, names()) {
            Some(name) => error.help(format!("did you mean {name}?")),
            None => error.help("write one of these words"),
        }
    })
}

/// The name of a user, a queue or the like; `what` says which.
pub fn name<'a, T: From<&'a str>>(word: &'a Word, what: &str) -> Result<T, Diagnostic> {
    let fits = |c: char| c.is_alphanumeric() || "_-.@$+/".contains(c);
    if word.text.is_empty() || !word.text.chars().all(fits) {
        return Err(word.is_not(what).help("a name has letters, digits and _ - . @ $ + /"));
    }
    Ok(word.text.as_str().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    pub fn word(text: &str) -> Word {
        Word::given("test", text)
    }

    #[test]
    fn integers_follow_c_and_warn_where_that_surprises() {
        let read = |text| {
            let mut warnings = Vec::new();
            integer(&word(text), 0..=99, &mut warnings).ok().map(|n| (n, warnings.len()))
        };
        let texts = ["12", "0", "07", "010", "0x10", "4.5"];
        assert_eq!(texts.map(read), [(12, 0), (0, 0), (7, 0), (8, 1), (16, 0), (4, 1)].map(Some));
        assert_eq!(["", "-1", "x", "08", "100", "99999999999999999999"].map(read), [None; 6]);
    }

    #[test]
    fn two_fields_are_hours_and_minutes() {
        let read = |text| {
            let mut warnings = Vec::new();
            duration(&word(text), &mut warnings).ok().map(|it| (it.0, warnings.len()))
        };
        let texts = ["90", "10:30", "0:90:00", "1:00:00:08", "infinity", "9999999999999999:0:0"];
        let forever = (Seconds::INFINITY.0, 0);
        let right = [(90, 0), (37_800, 1), (5400, 0), (86_408, 0), forever, forever];
        assert_eq!(texts.map(read), right.map(Some));
        assert_eq!(["", "1h", "1:", "-5", "1:2:3:4:5"].map(read), [None; 5]);
    }

    #[test]
    fn a_size_without_a_unit_is_megabytes() {
        let read = |text| size(&word(text)).ok().map(|bytes| bytes.0);
        let right = [2 << 20, 2, 2 << 10, 2 << 30, 16 << 20, 16, 1 << 40];
        assert_eq!(["2", "2b", "2K", "2Gb", "2mw", "2w", "1tb"].map(read), right.map(Some));
        assert_eq!(["", "1.5g", "gb", "99999999999t"].map(read), [None; 4]);
    }

    #[test]
    fn on_is_true_in_any_case() {
        let read = |text| boolean(&word(text)).ok();
        assert_eq!(
            ["on", "Yes", "0", "maybe"].map(read),
            [Some(true), Some(true), Some(false), None]
        );
    }

    #[test]
    fn an_item_marks_its_own_text() {
        let list = Word { text: "ab,b".into(), ..word("'ab',b") };
        let places: Vec<_> = list.split(&[',']).into_iter().map(|item| item.span.bytes).collect();
        assert_eq!(places, [1..3, 5..6]);
    }
}
