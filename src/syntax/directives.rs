//! The `#PBS` lines of a job script, as words for qsub. See `grammar/directives.ebnf`.

use std::sync::Arc;

use bstr::ByteSlice;
use nom::branch::alt;
use nom::bytes::complete::{tag, take_till, take_while};
use nom::character::complete::{anychar, char, none_of, one_of, satisfy};
use nom::combinator::{not, opt, peek, recognize};
use nom::multi::{many0, many0_count, many1};
use nom::sequence::{delimited, preceded, terminated};
use nom::{IResult, Parser};

use super::{Diagnostic, Source, Span};

pub const DEFAULT_PREFIX: &str = "#PBS";
/// What word processors and mail programs make of a hyphen.
pub const TYPOGRAPHIC_DASHES: [char; 5] = ['‐', '‑', '–', '—', '−'];
/// The marks that open a quotation, and those that close it.
pub(super) const QUOTES: [(&str, &str); 4] =
    [("\"", "\""), ("'", "'"), ("“”„", "“”"), ("‘’", "‘’")];
const CONTINUATION: &str = "\\\n";

#[derive(Debug)]
pub struct Directive {
    pub span: Span,
    pub words: Vec<String>,
}

#[derive(Debug, Default)]
pub struct Header {
    pub directives: Vec<Directive>,
    pub diagnostics: Vec<Diagnostic>,
}

/// Reads the directives before the script's first command. An empty prefix finds none.
pub fn parse(name: &str, script: &[u8], prefix: &str) -> Header {
    // Only directives need be UTF-8.
    let source = Source::new(name, &script.to_str_lossy());
    let mut header = Header::default();
    if let Some(problem) = foreign_format(script, &source) {
        header.diagnostics.push(problem);
        return header;
    }
    let mut rest = source.text.as_str();
    while !rest.is_empty() {
        let (line, next) = rest.split_once('\n').unwrap_or((rest, ""));
        rest = match after_prefix(rest, prefix) {
            Some(text) => header.read_directive(text, source.span_of(line)),
            None if is_command(line) => break,
            None => next,
        };
    }
    // After a `<<` such a line may belong to another script that this one writes.
    let mut body = rest.lines().take_while(|line| !line.contains("<<"));
    if let Some(late) = body.find(|line| after_prefix(line, prefix).is_some()) {
        let message = format!("{prefix} lines after the first command are ignored");
        let command = source.span_of(rest).line().line;
        let warning = source.span_of(late).warning(message);
        header.diagnostics.push(warning.help(format!("move them above line {command}")));
    }
    header
}

/// Only the head is judged, as a script may carry any data further down.
fn foreign_format(script: &[u8], source: &Arc<Source>) -> Option<Diagnostic> {
    for (bytes, line) in script.lines_with_terminator().zip(source.text.split('\n')) {
        if bytes.contains(&0) {
            let error = source.span_of(line).error("this is not a text file");
            return Some(error.help("submit a shell script, saved as UTF-8"));
        }
        if bytes.contains(&b'\r') {
            let message = "the script is in DOS/Windows text format, which a shell cannot run";
            let error = source.span_of(line).error(message);
            return Some(error.help(r"remove its carriage returns with dos2unix or tr -d '\r'"));
        }
        if is_command(line) {
            break;
        }
    }
    None
}

fn is_command(line: &str) -> bool {
    !line.starts_with(':') && !matches!(line.trim_start().chars().next(), None | Some('#'))
}

/// `#PBS-l` is a directive, but `#PBS_O_WORKDIR` is a comment.
fn after_prefix<'a>(text: &'a str, prefix: &str) -> Option<&'a str> {
    let boundary = satisfy(|c| c.is_whitespace() || c == '-' || TYPOGRAPHIC_DASHES.contains(&c));
    let start: IResult<_, _> = (take_while(is_blank), tag(prefix), peek(boundary)).parse(text);
    start.ok().filter(|_| !prefix.is_empty()).map(|(rest, _)| rest)
}

impl Header {
    /// Returns the text after the directive's last line.
    fn read_directive<'a>(&mut self, text: &'a str, span: Span) -> &'a str {
        let (rest, words) = words(text).unwrap_or((text, Vec::new()));
        let (unread, next) = rest.split_once('\n').unwrap_or((rest, ""));
        match unread.chars().next() {
            None if words.iter().any(|word| word.contains(char::REPLACEMENT_CHARACTER)) => {
                let error = span.error("the line is not UTF-8 text");
                self.diagnostics.push(error.help("save the script as UTF-8"));
            }
            None => self.directives.push(Directive { span, words: mend(words) }),
            Some('\\') => self.diagnostics.push(span.error("nothing follows the last backslash")),
            Some(quote) => {
                let error = span.error(format!("unmatched {quote}"));
                self.diagnostics.push(error.help("close it, or put a backslash before it"));
            }
        }
        next
    }
}

fn is_blank(c: char) -> bool {
    c.is_whitespace() && c != '\n'
}

fn words(input: &str) -> IResult<&str, Vec<String>> {
    let gap = || many0_count(alt((recognize(satisfy(is_blank)), tag(CONTINUATION))));
    let comment = preceded(char('#'), take_till(|c| c == '\n'));
    delimited(gap(), many0(terminated(word, gap())), opt(comment)).parse(input)
}

fn word(input: &str) -> IResult<&str, String> {
    let piece = alt((
        tag(CONTINUATION).map(|_| String::new()),
        quoted,
        preceded(char('\\'), anychar).map(String::from),
        satisfy(|c| !c.is_whitespace() && !"\"'\\".contains(c)).map(String::from),
    ));
    preceded(not(char('#')), many1(piece)).map(|pieces| pieces.concat()).parse(input)
}

fn quoted(input: &str) -> IResult<&str, String> {
    alt(QUOTES.map(|(open, close)| {
        let plain = preceded(not(char('\n')), none_of(close));
        let inside = many0(alt((tag(CONTINUATION).map(|_| None), plain.map(Some))));
        delimited(one_of(open), inside, one_of(close)).map(|text| text.iter().flatten().collect())
    }))
    .parse(input)
}

/// Repairs what can have only one meaning: `–j oe` and `-l mem = 1gb, nodes=2`.
fn mend(words: Vec<String>) -> Vec<String> {
    let mut mended: Vec<String> = Vec::new();
    let mut in_list = false;
    for mut word in words {
        if let Some(option) = word.strip_prefix(TYPOGRAPHIC_DASHES) {
            word = format!("-{option}");
        }
        let is_option = word.starts_with('-');
        if is_option {
            in_list = word.starts_with("-l") || word.starts_with("-W");
        }
        let touches = |last: &str| last.ends_with(['=', ',']) || word.starts_with(['=', ',']);
        match mended.last_mut() {
            Some(last) if in_list && !is_option && touches(last) => last.push_str(&word),
            _ => mended.push(word),
        }
    }
    mended
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::syntax::{Severity, examples};

    fn read(script: impl AsRef<[u8]>) -> Header {
        parse("job.sh", script.as_ref(), DEFAULT_PREFIX)
    }

    fn shown(header: &Header) -> String {
        header.directives.iter().flat_map(|directive| &directive.words).join("|")
    }

    fn said(script: impl AsRef<[u8]>) -> String {
        read(script).diagnostics.iter().join("\n")
    }

    #[test]
    fn the_examples_of_the_grammar_hold() {
        examples::check(include_str!("../../grammar/directives.ebnf"), |text| {
            let error = read(text).diagnostics.into_iter().find(|d| d.severity == Severity::Error);
            error.map(|error| error.to_string())
        });
    }

    #[test]
    fn a_line_is_split_into_words() {
        for (line, words) in [
            ("#PBS -lnodes=1#excl  # don't -V", "-lnodes=1#excl"),
            ("\t#PBS\u{a0}-q 'a b'\"c\" -N ''", "-q|a bc|-N|"),
            ("#PBS-l mem=1gb", "-l|mem=1gb"),
            (r#"#PBS -W x=\"QOS:high\" -o a\ b"#, r#"-W|x="QOS:high"|-o|a b"#),
            ("#PBS –W x=”GRES:gpu@3” -F “a b” -o it’s", "-W|x=GRES:gpu@3|-F|a b|-o|it’s"),
            ("#PBS -l nodes=1,\\\nmem=1gb \\\n  -V\n#PBS -h", "-l|nodes=1,mem=1gb|-V|-h"),
            ("#PBS -l nodes = 1, mem= 1gb -v A= b", "-l|nodes=1,mem=1gb|-v|A=|b"),
            ("\u{feff}#PBS -V", "-V"),
        ] {
            assert_eq!((shown(&read(line)).as_str(), said(line).as_str()), (words, ""), "{line}");
        }
    }

    #[test]
    fn directives_end_at_the_first_command() {
        let script =
            ": x\n##PBS -a\n# PBS -b\n#PBS_O_HOST's\n#PBS\n\n#PBS -V\nls\n#PBS -h\n#PBS -z";
        assert_eq!(shown(&read(script)), "-V");
        assert_eq!(
            said(script),
            "job.sh:9: warning: #PBS lines after the first command are ignored; \
             move them above line 8"
        );
        assert_eq!(said("qsub <<END\n#PBS -h\nEND\n"), "");
    }

    #[test]
    fn the_prefix_can_be_changed() {
        let script = b"#PBS -h\n#MSUB -V\n -z\n";
        assert_eq!(shown(&parse("job.sh", script, "#MSUB")), "-V");
        assert_eq!(shown(&parse("job.sh", script, "")), "");
    }

    #[test]
    fn errors_name_their_line() {
        assert!(said("#!/bin/sh\n#PBS -N it's\n").starts_with("job.sh:2: error: unmatched '"));
        assert!(said("#PBS -V\nls\r\n").starts_with("job.sh:2: error: the script is in DOS"));
        assert!(said(b"\x7fELF\0").starts_with("job.sh:1: error: this is not a text file"));
        assert!(said(b"\n#PBS -o caf\xe9").starts_with("job.sh:2: error: the line is not UTF-8"));
    }

    #[test]
    fn comments_and_the_body_may_hold_any_bytes() {
        assert_eq!(said(b"#PBS -V # caf\xe9\ncat <<END\na,b\r\n\0\xff\nEND\n"), "");
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
        })]

        #[test]
        fn a_directive_is_read_or_reported(text in r#"[-–lW=, #"'“”\\é]{0,20}"#) {
            let header = read(format!("#PBS {text}"));
            prop_assert_eq!(header.directives.len() + header.diagnostics.len(), 1);
        }
    }
}
