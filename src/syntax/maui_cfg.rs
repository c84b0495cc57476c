//! The lines of maui.cfg. `policy` knows what their names mean.

use std::sync::Arc;

use itertools::Itertools;
use nom::branch::alt;
use nom::bytes::complete::{is_not, tag, take_till, take_while, take_while1};
use nom::character::complete::{char, one_of, satisfy};
use nom::combinator::{eof, opt, peek, recognize};
use nom::multi::{many0, many0_count, many1_count};
use nom::sequence::{delimited, preceded};
use nom::{IResult, Parser};

use super::values::Word;
use super::{Diagnostic, Source};

#[derive(Debug, Default)]
pub struct File {
    pub lines: Vec<Line>,
    /// The paths after `#INCLUDE`. Their lines follow all of this file's.
    pub includes: Vec<Word>,
}

/// `NAME[index] value`.
#[derive(Clone, Debug)]
pub struct Line {
    pub indented: bool,
    pub name: Word,
    pub index: Option<Word>,
    /// All the rest, with single blanks between its words.
    pub value: Word,
}

/// `NAME[qualifier]=value`, in the value of a `*CFG` line.
#[derive(Debug)]
pub struct Attribute {
    pub name: Word,
    pub qualifier: Option<Word>,
    pub value: Word,
}

type Parsed<'a, T> = IResult<&'a str, T, ()>;

const QUOTES: [char; 2] = ['"', '\''];

fn is_blank(c: char) -> bool {
    c.is_whitespace() || c == '\\'
}

fn is_line_end(c: char) -> bool {
    matches!(c, '\n' | '\r')
}

fn word(source: &Arc<Source>, written: &str) -> Word {
    let text = written.split(is_blank).filter(|it| !it.is_empty()).join(" ").replace(QUOTES, "");
    Word { text, span: source.span_of(written) }
}

/// A line with its continuations, and its comment.
fn logical_line(text: &str) -> Parsed<'_, (&str, Option<&str>)> {
    let continuation = recognize((char('\\'), take_while(char::is_whitespace)));
    let content = recognize(many0_count(alt((is_not("\\#\r\n"), continuation))));
    let comment = opt(preceded(char('#'), take_till(is_line_end)));
    let (rest, (content, comment, _)) = (content, comment, opt(one_of("\r\n"))).parse(text)?;
    Ok((rest, (content, comment)))
}

fn blanks(text: &str) -> Parsed<'_, &str> {
    take_while(is_blank)(text)
}

fn name(text: &str) -> Parsed<'_, &str> {
    let others = take_while(|c: char| c.is_ascii_alphanumeric() || "_.".contains(c));
    recognize((satisfy(|c| c.is_ascii_alphabetic()), others)).parse(text)
}

/// What stands in brackets, which may itself hold ranges in brackets.
fn index(text: &str) -> Parsed<'_, &str> {
    let range = recognize((char('['), opt(is_not("[]")), char(']')));
    delimited(char('['), recognize(many0_count(alt((is_not("[]"), range)))), char(']')).parse(text)
}

/// The name and index; what is left is the value.
fn head(text: &str) -> Parsed<'_, (&str, Option<&str>)> {
    let name_end = peek(satisfy(|c| is_blank(c) || c == '=')).map(|_| None);
    let index = alt((index.map(Some), name_end, eof.map(|_| None)));
    let (value, (name, index, ..)) = (name, index, blanks, opt(char('=')), blanks).parse(text)?;
    Ok((value, (name, index)))
}

pub fn parse(source: &Arc<Source>, problems: &mut Vec<Diagnostic>) -> File {
    let mut file = File::default();
    let mut rest = source.text.as_str();
    while !rest.is_empty()
        && let Ok((next, (content, comment))) = logical_line(rest)
    {
        rest = next;
        let text = content.trim_matches(is_blank);
        file.includes.extend(comment.and_then(|comment| include(source, comment, problems)));
        if text.is_empty() {
            continue;
        }
        problems.extend(odd_backslash(source, text));
        match head(text) {
            Ok((value, (name, index))) => file.lines.push(Line {
                indented: content.starts_with(is_blank),
                name: word(source, name),
                index: index.map(|index| word(source, index)),
                value: word(source, value),
            }),
            Err(_) => problems.push(bad_head(source, text)),
        }
    }
    file
}

fn bad_head(source: &Arc<Source>, text: &str) -> Diagnostic {
    let first = source.span_of(text.split(is_blank).next().unwrap_or(text));
    let message = match name(text) {
        Ok((rest, name)) if rest.starts_with('[') && index(rest).is_err() => {
            format!("the index of {name} has no closing `]`")
        }
        Ok((_, name)) => format!("a blank must stand between {name} and its value"),
        Err(_) => "this line does not start with the name of a parameter".into(),
    };
    first.error(message).help("write `NAME value` or `NAME[index] value`, or `#` before a comment")
}

fn include(source: &Arc<Source>, comment: &str, problems: &mut Vec<Diagnostic>) -> Option<Word> {
    let comment = comment.trim_end();
    let (keyword, path) = comment.split_once(char::is_whitespace).unwrap_or((comment, ""));
    let words = path.split('#').next().unwrap_or_default().trim();
    let path = token(words).map_or(words, |(_, first)| first).trim_matches(QUOTES);
    let span = source.span_of(keyword);
    if keyword == "INCLUDE" && !path.is_empty() {
        return Some(Word { text: path.into(), span: source.span_of(path) });
    } else if keyword == "INCLUDE" {
        problems.push(span.error("#INCLUDE names no file").help("write #INCLUDE FILE"));
    } else if keyword.eq_ignore_ascii_case("INCLUDE") && words.split_whitespace().count() == 1 {
        let warning = span.warning(format!("#{keyword} is a comment, as in Maui"));
        problems.push(warning.help("write #INCLUDE to read the file"));
    }
    None
}

/// A backslash that does something other than join two neighbouring lines.
fn odd_backslash(source: &Arc<Source>, text: &str) -> Option<Diagnostic> {
    text.match_indices('\\').find_map(|(at, backslash)| {
        let swallowed = text[at + 1..].chars().take_while(|c| c.is_whitespace());
        let (message, help) = match swallowed.filter(|c| is_line_end(*c)).count() {
            0 => ("a backslash is read as a blank, as in Maui", "for a plain dot, write [.]"),
            1 => return None,
            _ => (
                "this backslash joins the next line with text to this one, across empty lines",
                "remove the backslash or the empty lines",
            ),
        };
        Some(source.span_of(backslash).warning(message).help(help))
    })
}

/// Text up to a blank that is not in quotes.
fn token(text: &str) -> Parsed<'_, &str> {
    let quoted = |quote| recognize((char(quote), take_till(move |c| c == quote), char(quote)));
    let plain = take_while1(|c| !is_blank(c) && !QUOTES.contains(&c));
    recognize(many1_count(alt((plain, quoted('"'), quoted('\''))))).parse(text)
}

/// The name, qualifier and operator; what is left is the value, with any comparison.
fn attribute_head(text: &str) -> Parsed<'_, (&str, Option<&str>, &str)> {
    let operator = alt((tag("="), tag("+="), tag("-="), recognize(peek(one_of("<>")))));
    (name, opt(index), operator).parse(text)
}

impl Line {
    /// The value as attributes. It fails where they cannot be told apart.
    pub fn attributes(&self, warnings: &mut Vec<Diagnostic>) -> Result<Vec<Attribute>, Diagnostic> {
        let source = &self.value.span.source;
        let written = &source.text[self.value.span.bytes.clone()];
        let (rest, tokens) =
            many0(preceded(blanks, token)).parse(written).unwrap_or((written, Vec::new()));
        if !rest.is_empty() {
            let error = source.span_of(rest.trim_start()).error("this quote is never closed");
            return Err(error.help("close it; `#` starts a comment even inside quotes"));
        }
        if let Some(token) = tokens.iter().find(|token| token.starts_with('=')) {
            let error = source.span_of(token).error("a blank stands before `=`");
            return Err(error.help("write ATTRIBUTE=value without blanks"));
        }
        let mut attributes = Vec::new();
        for run in tokens.chunk_by(|a, b| attribute_head(a).is_err() && attribute_head(b).is_err())
        {
            let Ok((value, (name, qualifier, operator))) = attribute_head(run[0]) else {
                warnings.push(stray(source, run));
                continue;
            };
            if matches!(operator, "+=" | "-=") {
                let message = format!("`{operator}` acts as `=`, as in Maui");
                warnings.push(source.span_of(operator).warning(message).help("write `=`"));
            }
            attributes.push(Attribute {
                name: word(source, name),
                qualifier: qualifier.map(|qualifier| word(source, qualifier)),
                value: word(source, value),
            });
        }
        Ok(attributes)
    }
}

/// Words in a row that are no attributes.
fn stray(source: &Arc<Source>, words: &[&str]) -> Diagnostic {
    let mut span = source.span_of(words[0]);
    span.bytes.end = source.span_of(words[words.len() - 1]).bytes.end;
    span.warning(format!("`{}` is not ATTRIBUTE=value and is skipped, as in Maui", words.join(" ")))
        .help("put the attribute's name before it; in a list, write commas and no blanks")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each line as `NAME[index]<value>`, and the problems.
    fn read(text: &str) -> (Vec<String>, Vec<String>) {
        let mut problems = Vec::new();
        let file = parse(&Source::new("f", text), &mut problems);
        let show = |line: &Line| {
            let index = line.index.iter().map(|index| format!("[{}]", index.text)).join("");
            format!("{}{index}<{}>", line.name.text, line.value.text)
        };
        (file.lines.iter().map(show).collect(), problems.iter().map(|it| it.to_string()).collect())
    }

    fn attributes(text: &str) -> Result<(Vec<String>, usize), String> {
        let mut warnings = Vec::new();
        let file = parse(&Source::new("f", text), &mut warnings);
        let attributes = file.lines[0].attributes(&mut warnings).map_err(|error| error.message)?;
        let show = |it: &Attribute| {
            let qualifier = it.qualifier.iter().map(|it| format!("[{}]", it.text)).join("");
            format!("{}{qualifier}<{}>", it.name.text, it.value.text)
        };
        Ok((attributes.iter().map(show).collect(), warnings.len()))
    }

    #[test]
    fn lines_are_read_however_they_are_laid_out() {
        let text =
            "\u{feff}A 1#c\r\n\n  b = x \t y # c \\\nC[n[1-2]]=2\nD p \\ \r\n  q\rE\nF[0] 'z'";
        let (lines, problems) = read(text);
        assert_eq!(lines, ["A<1>", "b<x y>", "C[n[1-2]]<2>", "D<p q>", "E<>", "F[0]<z>"]);
        assert_eq!(problems, [""; 0]);
    }

    #[test]
    fn a_bad_line_is_named_and_the_next_is_read() {
        let (lines, problems) = read("A[x 1\n?\nB:y\nC[x]1");
        assert_eq!(lines, ["C[x]<1>"]);
        assert!(problems[0].starts_with("f:1: error: the index of A has no closing"));
        assert!(problems[1].starts_with("f:2: error: this line does not start"));
        assert!(problems[2].starts_with("f:3: error: a blank must stand"));
    }

    #[test]
    fn a_backslash_that_surprises_warns() {
        let (lines, problems) = read("A n\\.x\nB b \\\n\nC c");
        assert_eq!(lines, ["A<n .x>", "B<b C c>"]);
        assert!(problems[0].contains("read as a blank") && problems[1].contains("empty lines"));
    }

    #[test]
    fn only_an_upper_case_include_includes() {
        let text = "A 1 #INCLUDE a.cfg too # c\n #INCLUDE \"b c\"\n##INCLUDE c\n#include d\n#include all of it";
        let mut problems = Vec::new();
        let file = parse(&Source::new("f", text), &mut problems);
        assert_eq!(file.includes.iter().map(|it| &it.text).collect_vec(), ["a.cfg", "b c"]);
        assert_eq!(problems.iter().map(|it| it.span.line().line).collect_vec(), [4]);
    }

    #[test]
    fn quotes_keep_blanks_in_any_attribute() {
        let (read, warnings) = attributes("X A=1 F='a + \\\n b' M[CLASS:q]=2 E= P>=8").unwrap();
        assert_eq!(read, ["A<1>", "F<a + b>", "M[CLASS:q]<2>", "E<>", "P<>=8>"]);
        assert_eq!(warnings, 0);
    }

    #[test]
    fn what_is_no_attribute_is_reported() {
        assert_eq!(attributes("X L=a b c M+=1"), Ok((vec!["L<a>".into(), "M<1>".into()], 2)));
        assert_eq!(attributes("X A='b#'").unwrap_err(), "this quote is never closed");
        assert_eq!(attributes("X A = 1").unwrap_err(), "a blank stands before `=`");
    }
}
