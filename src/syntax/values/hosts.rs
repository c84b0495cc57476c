//! Host names, ranges of them, and the regular expressions that select them.

use itertools::Itertools;
use nom::Parser;
use nom::branch::alt;
use nom::bytes::complete::is_not;
use nom::character::complete::{char, digit1, u32 as decimal};
use nom::combinator::{all_consuming, opt, peek};
use nom::multi::{many1, separated_list1};
use nom::sequence::{delimited, preceded};
use regex::{Regex, RegexBuilder};

use super::{Parsed, Word};
use crate::model::HostName;
use crate::syntax::Diagnostic;

/// The most nodes that a file may name, so that a slip in a range cannot eat the memory.
pub const MAX_NODES: usize = 100_000;

/// Checks a node's name, which also becomes the name of a folder.
pub fn host_name(text: &str) -> Result<HostName, String> {
    let fits = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    let starts_well = text.starts_with(|c: char| c.is_ascii_alphanumeric());
    if starts_well && text.len() <= 253 && text.chars().all(fits) && !text.contains("..") {
        return Ok(text.into());
    }
    Err(format!(
        "`{text}` is not a host name, which has up to 253 letters, digits, `-`, `_` and single \
         dots, and starts with a letter or digit"
    ))
}

enum Piece<'a> {
    Text(&'a str),
    Numbers(Vec<Run>),
}

/// `01-16`. The first number sets the width.
struct Run {
    first: u32,
    last: u32,
    width: usize,
}

impl Run {
    fn numbers(&self) -> impl Iterator<Item = String> + '_ {
        (self.first..=self.last).map(|number| format!("{number:0width$}", width = self.width))
    }
}

fn pieces(text: &str) -> Option<Vec<Piece<'_>>> {
    let run = (peek(digit1), decimal, opt(preceded(char('-'), decimal))).map(
        |(digits, first, last): (&str, _, _)| Run {
            first,
            last: last.unwrap_or(first),
            width: digits.len().min(16),
        },
    );
    let numbers = delimited(char('['), separated_list1(char(','), run), char(']'));
    let piece = alt((is_not("[]").map(Piece::Text), numbers.map(Piece::Numbers)));
    let parsed: Parsed<_> = all_consuming(many1(piece)).parse(text);
    parsed.ok().map(|(_, pieces)| pieces)
}

/// The hosts of `n1`, `n[01-16]` or `r[1-2]n[1-4,9]`.
pub fn host_range(word: &Word) -> Result<Vec<HostName>, Diagnostic> {
    let form = "write one name, or a range such as n[01-16]";
    let wrong = |message: String| word.span.error(message).help(form);
    let pieces = pieces(&word.text).ok_or_else(|| word.is_not("a node's name").help(form))?;
    let mut names = vec![String::new()];
    for piece in pieces {
        let endings: Vec<String> = match piece {
            Piece::Text(text) => vec![text.into()],
            Piece::Numbers(runs) if runs.iter().any(|run| run.last < run.first) => {
                return Err(wrong(format!("the range in `{}` runs backwards", word.text)));
            }
            Piece::Numbers(runs) => {
                runs.iter().flat_map(Run::numbers).take(MAX_NODES + 1).collect()
            }
        };
        if names.len().saturating_mul(endings.len()) > MAX_NODES {
            return Err(wrong(format!("`{}` names more than {MAX_NODES} nodes", word.text)));
        }
        // One name shows a fault before it is copied many times.
        host_name(&format!("{}{}", names[0], endings[0])).map_err(wrong)?;
        names = names.iter().cartesian_product(&endings).map(|(a, b)| format!("{a}{b}")).collect();
    }
    names.iter().map(|name| host_name(name).map_err(wrong)).collect()
}

/// The texts that the ranges in `text` make, unless they are more than `most` or run backwards.
pub fn expand(text: &str, most: usize) -> Option<Vec<String>> {
    pieces(text)?.into_iter().try_fold(vec![String::new()], |starts, piece| {
        let endings: Vec<String> = match piece {
            Piece::Text(text) => vec![text.into()],
            Piece::Numbers(runs) if runs.iter().any(|run| run.last < run.first) => return None,
            Piece::Numbers(runs) => runs.iter().flat_map(Run::numbers).take(most + 1).collect(),
        };
        let texts = starts.iter().cartesian_product(&endings).map(|(a, b)| format!("{a}{b}"));
        (starts.len() * endings.len() <= most).then(|| texts.collect())
    })
}

/// The expressions of a `HOSTLIST`. A comma inside brackets or braces belongs to its expression.
pub fn host_expressions(list: &Word) -> Vec<Word> {
    let mut depth = 0_usize;
    let items = list.text.split(|c: char| {
        match c {
            '[' | '{' => depth += 1,
            ']' | '}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        c.is_whitespace() || (c == ',' && depth == 0)
    });
    items.filter(|item| !item.is_empty()).map(|item| list.part(item)).collect()
}

/// An unanchored expression that is blind to case.
pub fn host_expression(word: &Word, warnings: &mut Vec<Diagnostic>) -> Result<Regex, Diagnostic> {
    let text = &word.text;
    let for_range = range_as_expression(text).map(|it| format!("for the range, write {it}"));
    match (RegexBuilder::new(text).case_insensitive(true).build(), for_range) {
        (Ok(regex), None) => Ok(regex),
        (Ok(regex), Some(help)) => {
            let message = format!(
                "`{text}` is a regular expression, as in Maui: its brackets are a character \
                 class that matches one digit, not a range of numbers"
            );
            warnings.push(word.span.warning(message).help(help));
            Ok(regex)
        }
        (Err(error), help) => {
            let report = error.to_string();
            let cause = report.lines().last().unwrap_or_default().trim_start_matches("error: ");
            let error = word.is_not(&format!("a regular expression: {cause}"));
            Err(error.help(help.unwrap_or("write expressions such as ^n1$,^gpu0[1-4]$".into())))
        }
    }
}

/// `^n(0[1-9]|1[0-6])$` for `n[01-16]`; `None` if `text` has no range with several digits.
fn range_as_expression(text: &str) -> Option<String> {
    let by_tens = |run: &Run| {
        let numbers: Vec<_> = run.numbers().take(1000).collect();
        let tens = numbers.chunk_by(|a, b| a[..a.len() - 1] == b[..b.len() - 1]);
        let class = |ten: &[String]| {
            let (stem, low) = ten[0].split_at(ten[0].len() - 1);
            match &ten[ten.len() - 1][stem.len()..] {
                high if high == low => format!("{stem}{low}"),
                high => format!("{stem}[{low}-{high}]"),
            }
        };
        tens.map(class).join("|")
    };
    let mut misread = false;
    let mut expression = String::new();
    for piece in pieces(text.trim_start_matches('^').trim_end_matches('$'))? {
        match piece {
            Piece::Text(text) => expression += text,
            Piece::Numbers(runs) => {
                let is_long = |run: &Run| run.width > 1 || run.last > 9;
                misread |= runs.iter().any(|run| run.last > run.first && is_long(run));
                expression += &format!("({})", runs.iter().map(by_tens).join("|"));
            }
        }
    }
    misread.then(|| format!("^{expression}$"))
}

#[cfg(test)]
mod tests {
    use super::super::tests::word;
    use super::*;

    fn range(text: &str) -> Result<String, String> {
        host_range(&word(text)).map(|hosts| hosts.iter().join(" ")).map_err(|error| error.message)
    }

    #[test]
    fn a_range_keeps_the_width_of_its_first_number() {
        assert_eq!(range("n[08-10].lab").unwrap(), "n08.lab n09.lab n10.lab");
        assert_eq!(range("r[1-2]n[9-10,4]").unwrap(), "r1n9 r1n10 r1n4 r2n9 r2n10 r2n4");
    }

    #[test]
    fn a_range_is_bounded_and_runs_forwards() {
        assert!(range("n[0-4000000000]").unwrap_err().contains("more than 100000"));
        assert!(range("n[1-999][1-999]").unwrap_err().contains("more than 100000"));
        assert!(range("n[4-1]").unwrap_err().contains("backwards"));
    }

    #[test]
    fn a_name_cannot_leave_its_folder() {
        for name in ["", ".", "..", "a/b", "a..b", "-rf", "n 1", "nö", &"n".repeat(254)] {
            assert!(host_name(name).is_err() && range(name).is_err(), "{name}");
        }
        assert_eq!(host_name("10.0.0.1").unwrap().as_str(), "10.0.0.1");
    }

    #[test]
    fn a_range_in_an_expression_gets_the_expression_that_was_meant() {
        let help = |text| {
            let mut warnings = Vec::new();
            let error = host_expression(&word(text), &mut warnings).err();
            error.or(warnings.pop()).and_then(|problem| problem.help)
        };
        assert_eq!(help("n[01-16]").unwrap(), "for the range, write ^n(0[1-9]|1[0-6])$");
        assert_eq!(help("n[8-10]").unwrap(), "for the range, write ^n([8-9]|10)$");
        assert_eq!(["n0[1-4]", "n[135]", "n[0-35-9]", "^gpu"].map(help), [None, None, None, None]);
    }

    #[test]
    fn commas_in_braces_do_not_split() {
        let items = host_expressions(&word("a,n[0-9]{1,2},,b"));
        assert_eq!(items.iter().map(|item| &item.text).join(" "), "a n[0-9]{1,2} b");
    }
}
