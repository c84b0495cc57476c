//! The values in a job's request: `nodes=`, `select=`, GRES lists and `-W x=`.
//!
//! The parsers yield words. Admission decides which is a host, a feature, a resource or a mode.

use nom::branch::alt;
use nom::bytes::complete::{tag_no_case, take_while1};
use nom::character::complete::{char, one_of, u32};
use nom::combinator::{cut, not, opt, value};
use nom::error::{ContextError, ErrorKind, ParseError, context};
use nom::multi::{many0, separated_list1};
use nom::sequence::{preceded, terminated};
use nom::{Finish, Parser};

use crate::model::Scope;

/// One part of `nodes=` or `select=`, between two `+`.
#[derive(Debug, PartialEq, Eq)]
pub struct Chunk<'a> {
    pub count: Option<u64>,
    /// `ppn=8` has a value, `bigmem` has none.
    pub words: Vec<(&'a str, Option<&'a str>)>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Chunks<'a> {
    pub chunks: Vec<Chunk<'a>>,
    /// The words after `#`, which hold for all parts.
    pub suffixes: Vec<&'a str>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct GresWord<'a> {
    pub name: &'a str,
    pub count: Option<u64>,
    pub scope: Option<Scope>,
}

struct Failure<'a> {
    rest: &'a str,
    expected: Option<&'static str>,
}

impl<'a> ParseError<&'a str> for Failure<'a> {
    fn from_error_kind(rest: &'a str, _: ErrorKind) -> Self {
        Self { rest, expected: None }
    }

    fn append(_: &'a str, _: ErrorKind, other: Self) -> Self {
        other
    }
}

impl<'a> ContextError<&'a str> for Failure<'a> {
    fn add_context(_: &'a str, expected: &'static str, other: Self) -> Self {
        Self { expected: other.expected.or(Some(expected)), ..other }
    }
}

type Parsed<'a, T> = nom::IResult<&'a str, T, Failure<'a>>;

/// Runs `parser` over all of `text`. An error marks the place and shows `example`.
fn whole<'a, T>(
    text: &'a str,
    example: &str,
    mut parser: impl Parser<&'a str, Output = T, Error = Failure<'a>>,
) -> Result<T, String> {
    let Failure { rest, expected } = match parser.parse(unquote(text)).finish() {
        Ok(("", value)) => return Ok(value),
        Ok((rest, _)) => Failure { rest, expected: None },
        Err(failure) => failure,
    };
    let problem = match (expected, rest) {
        (Some(what), "") => format!("expected {what} at the end"),
        (Some(what), _) => format!("expected {what} at {rest:?}"),
        (None, _) => format!("{rest:?} cannot be read"),
    };
    Err(format!("{problem}; write it like {example}"))
}

/// Drops quotes around a value: straight, escaped, or typographic as pasted from mail.
pub fn unquote(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || "\"'\\“”„‘’«»".contains(c))
}

/// Torque's GPU modes, which are neither features nor resources.
pub fn is_gpu_mode(word: &str) -> bool {
    const MODES: [&str; 7] = [
        "default",
        "shared",
        "exclusive",
        "exclusive_process",
        "exclusive_thread",
        "prohibited",
        "reseterr",
    ];
    MODES.iter().any(|mode| mode.eq_ignore_ascii_case(word))
}

fn is_word_char(c: char) -> bool {
    c.is_alphanumeric() || "_-.".contains(c)
}

fn word(input: &str) -> Parsed<'_, &str> {
    context("a name", take_while1(is_word_char)).parse(input)
}

/// Digits that are not the start of a word such as `2080ti`.
fn number(input: &str) -> Parsed<'_, u64> {
    context("a count", terminated(u32, not(word))).map(u64::from).parse(input)
}

fn chunk(input: &str) -> Parsed<'_, Chunk<'_>> {
    let setting =
        || (word, opt(preceded(char('='), cut(context("a value", take_while1(is_word_char))))));
    let first = alt((number.map(|n| (Some(n), None)), setting().map(|word| (None, Some(word)))));
    (first, many0(preceded(char(':'), cut(setting()))))
        .map(|((count, first), rest)| Chunk {
            count,
            words: first.into_iter().chain(rest).collect(),
        })
        .parse(input)
}

/// `2:ppn=8:gpus=2+n7:ppn=4#excl`.
pub fn chunks(text: &str) -> Result<Chunks<'_>, String> {
    let parser = (separated_list1(char('+'), cut(chunk)), many0(preceded(char('#'), cut(word))));
    whole(text, "2:ppn=8:gpus=1", parser.map(|(chunks, suffixes)| Chunks { chunks, suffixes }))
}

fn gres_word(input: &str) -> Parsed<'_, GresWord<'_>> {
    let count = alt((preceded(one_of("@+"), cut(number)), preceded(char(':'), number)));
    let scope = alt((
        value(Scope::Task, tag_no_case("task")),
        value(Scope::Node, tag_no_case("node")),
        value(Scope::Job, tag_no_case("job")),
    ));
    let name = context("the name of a resource", preceded(not(number), take_while1(is_word_char)));
    (name, opt(count), opt(preceded(char('/'), cut(context("task, node or job", scope)))))
        .map(|(name, count, scope)| GresWord { name, count, scope })
        .parse(input)
}

/// `gpu@2/node,matlab`.
pub fn gres(text: &str) -> Result<Vec<GresWord<'_>>, String> {
    whole(text, "gpu@2 or gpu@2/node,matlab", separated_list1(one_of(",%:"), cut(gres_word)))
}

/// The keys and values of `-W x=KEY:value;KEY=value`.
pub fn extensions(text: &str) -> impl Iterator<Item = (&str, &str)> {
    let items = text.split(';').map(unquote).filter(|item| !item.is_empty());
    let pairs = items.map(|item| item.split_once([':', '=']).unwrap_or((item, "")));
    pairs.map(|(key, value)| (unquote(key), unquote(value)))
}

/// `a:b`, `a,b` or `a&b`.
pub fn features(text: &str) -> Result<Vec<&str>, String> {
    whole(text, "ib:bigmem", separated_list1(one_of(":,&"), cut(word)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::syntax::{examples, quantity};

    #[test]
    fn the_grammar_and_the_parsers_agree() {
        examples::check(include_str!("../../grammar/request.ebnf"), |text| {
            match text.split_once('=').unwrap() {
                ("nodes" | "select", value) => chunks(value).err(),
                ("gres", value) => gres(value).err(),
                ("feature", value) => features(value).err(),
                ("x", value) => extensions(value).find_map(|(_, value)| gres(value).err()),
                ("walltime", value) => quantity::duration(value).err().map(Into::into),
                ("mem", value) => quantity::size(value).err().map(Into::into),
                (other, _) => panic!("no parser for {other}"),
            }
        });
    }

    #[test]
    fn a_colon_gives_a_count_before_a_number_and_separates_otherwise() {
        let words = gres("gpu:2:matlab%gpu:2080ti+3/job").unwrap();
        let words: Vec<_> = words.iter().map(|it| (it.name, it.count, it.scope)).collect();
        let expected = [
            ("gpu", Some(2), None),
            ("matlab", None, None),
            ("gpu", None, None),
            ("2080ti", Some(3), Some(Scope::Job)),
        ];
        assert_eq!(words, expected);
    }

    #[test]
    fn an_error_marks_its_place() {
        let error = gres("gpu@two").unwrap_err();
        assert!(error.starts_with("expected a count at \"two\"; write it like gpu@2"), "{error}");
        assert!(chunks("2:ppn=").unwrap_err().starts_with("expected a value at the end"));
    }
}
