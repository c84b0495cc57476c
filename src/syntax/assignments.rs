//! The `NAME=VALUE` lists of qsub's `-l`, `-W` and `-v`. See `grammar/assignments.ebnf`.
//!
//! They are only split here: what a value means is for the server to say.

use bstr::{BString, ByteSlice};
use nom::branch::alt;
use nom::bytes::complete::{tag, take, take_while};
use nom::character::complete::{alpha1, space0};
use nom::combinator::{eof, not, opt, peek, recognize, verify};
use nom::multi::{many0, many0_count, separated_list0};
use nom::sequence::{delimited, preceded, terminated};
use nom::{IResult, Parser};

use super::directives::QUOTES;

/// The attribute that carries options to the scheduler.
pub const EXTENSIONS: &str = "x";

struct Item {
    name: Option<String>,
    value: BString,
}

/// The value of `-l`.
pub fn resources(text: &[u8]) -> Result<Vec<(String, BString)>, String> {
    let takes_commas = |name: &str| ["gres", "software", "hostlist", EXTENSIONS].contains(&name);
    named_values(text, takes_commas, None)
}

/// The value of `-W`. A first item without a name is meant for the scheduler.
pub fn attributes(text: &[u8]) -> Result<Vec<(String, BString)>, String> {
    named_values(text, |_| true, Some(EXTENSIONS))
}

/// The value of `-v`. A name without a value stands for the variable of qsub's own environment.
pub fn variables(text: &[u8]) -> Result<Vec<(String, Option<BString>)>, String> {
    let variable = |item: Item| match (item.name, name(item.value.trim_ascii())) {
        (Some(name), _) => Ok((name, Some(item.value))),
        (None, Ok(([], name))) => Ok((name, None)),
        (None, _) => Err(format!(
            r"{:?} is not a variable's name; write a comma inside a value as \,",
            item.value
        )),
    };
    // Torque leaves quotes in a value, but cannot read one that has a comma.
    items(text, |inside| inside.contains(&b',')).map(variable).collect()
}

fn named_values(
    text: &[u8],
    takes_commas: impl Fn(&str) -> bool,
    default_name: Option<&str>,
) -> Result<Vec<(String, BString)>, String> {
    let text = terminated(quoted, eof).parse(text).map_or(text, |(_, inside)| inside);
    let mut list: Vec<(String, BString)> = Vec::new();
    for Item { name, value } in items(text, |_| true) {
        let value = BString::from(value.trim_ascii());
        match (name, list.last_mut(), default_name) {
            (Some(name), ..) if value.is_empty() => return Err(format!("{name} has no value")),
            (Some(name), ..) => list.push((name, value)),
            (None, Some((name, last)), _) if takes_commas(name) => {
                last.push(b',');
                last.extend(value.iter());
            }
            (None, None, Some(name)) => list.push((name.into(), value)),
            (None, ..) => return Err(format!("{value:?} is not of the form NAME=VALUE")),
        }
    }
    if list.is_empty() { Err("write NAME=VALUE".into()) } else { Ok(list) }
}

/// Every text is a list. Empty items are left out. Quotes count where `unquote` accepts their inside.
fn items(text: &[u8], unquote: fn(&[u8]) -> bool) -> impl Iterator<Item = Item> {
    let label = delimited(space0, name, (space0, tag("=")));
    let item =
        (opt(label), |input| value(input, unquote)).map(|(name, value)| Item { name, value });
    let items = separated_list0(tag(","), item).parse(text).unwrap_or_default().1;
    items.into_iter().filter(|item| item.name.is_some() || !item.value.trim_ascii().is_empty())
}

fn name(input: &[u8]) -> IResult<&[u8], String> {
    let rest = take_while(|byte: u8| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte));
    recognize((alt((alpha1, tag("_"))), rest))
        .map(|name: &[u8]| name.to_str_lossy().into())
        .parse(input)
}

fn value(input: &[u8], unquote: fn(&[u8]) -> bool) -> IResult<&[u8], BString> {
    let whole = terminated(verify(quoted, unquote), peek(alt((tag(","), eof))));
    let byte = alt((preceded(tag("\\"), tag(",")), preceded(not(tag(",")), take(1_u8))));
    alt((whole.map(BString::from), many0(byte).map(|bytes| bstr::concat(bytes).into())))
        .parse(input)
}

fn quoted(input: &[u8]) -> IResult<&[u8], &[u8]> {
    let quotations = QUOTES.map(|(open, close)| {
        let inside = recognize(many0_count(preceded(not(mark(close)), take(1_u8))));
        delimited(mark(open), inside, mark(close))
    });
    delimited(space0, alt(quotations), space0).parse(input)
}

/// One of the characters of `marks`, in a text that need not be UTF-8.
fn mark(marks: &'static str) -> impl Fn(&[u8]) -> IResult<&[u8], ()> {
    move |input| match bstr::decode_utf8(input) {
        (Some(found), length) if marks.contains(found) => Ok((&input[length..], ())),
        _ => nom::combinator::fail().parse(input),
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;
    use crate::syntax::examples;

    fn shown(list: Result<Vec<(String, BString)>, String>) -> String {
        list.unwrap().iter().map(|(name, value)| format!("{name}<{value}>")).join(" ")
    }

    #[test]
    fn the_examples_of_the_grammar_hold() {
        let grammar = include_str!("../../grammar/assignments.ebnf");
        examples::check(grammar, |text| resources(text.as_bytes()).err());
    }

    #[test]
    fn a_comma_may_separate_generic_resources() {
        let list = resources(b"nodes=1:ppn=2,gres=gpu:2, matlab:1,,mem = 1gb");
        assert_eq!(shown(list), "nodes<1:ppn=2> gres<gpu:2,matlab:1> mem<1gb>");
        let list = attributes(b"x=GRES:gpu@2,matlab@1,depend=afterok:1,afterany:2");
        assert_eq!(shown(list), "x<GRES:gpu@2,matlab@1> depend<afterok:1,afterany:2>");
    }

    #[test]
    fn quotes_around_a_value_are_dropped() {
        for text in ["x=”GRES:a,b=1”", "x='GRES:a,b=1'", "“x=GRES:a\\,b=1”", "GRES:a\\,b=1"]
        {
            assert_eq!(shown(attributes(text.as_bytes())), "x<GRES:a,b=1>", "{text}");
        }
    }

    #[test]
    fn the_value_of_a_variable_may_hold_any_byte() {
        let list = variables(b"A=\"1,2\",B=1\\,2, HOME,C=,D= it's \\n\n\xff,E='a b'").unwrap();
        let set = |name: &str, value: &[u8]| (name.to_owned(), Some(BString::from(value)));
        let wanted = [
            set("A", b"1,2"),
            set("B", b"1,2"),
            ("HOME".into(), None),
            set("C", b""),
            set("D", b" it's \\n\n\xff"),
            set("E", b"'a b'"),
        ];
        assert_eq!(list, wanted);
        assert!(variables(b"A=1,2").unwrap_err().starts_with("\"2\" is not a variable's name"));
    }
}
