//! qmgr's commands. [`statements`] reads them, and [`changes`] turns a file of them into requests.

mod active;

use std::borrow::Cow;
use std::sync::Arc;

pub use active::Active;
use nom::branch::alt;
use nom::bytes::complete::{is_not, tag, take_till};
use nom::character::complete::{char, none_of, one_of, satisfy};
use nom::combinator::{consumed, cut, eof, not, opt, peek, recognize, value, verify};
use nom::error::{ErrorKind, ParseError};
use nom::multi::{many0_count, many1, many1_count, separated_list1};
use nom::sequence::{delimited, preceded, terminated};
use nom::{Finish, IResult, Parser};

use super::{Diagnostic, Source, Span};
use crate::wire::{Attribute, Manage, ObjectKind, Operator, Verb};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Statement<'a> {
    /// One command as it was typed, without its comment.
    pub text: &'a str,
    pub command: Result<Command<'a>, SyntaxError<'a>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Command<'a> {
    Act(Order<'a>),
    Help,
    Quit,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Order<'a> {
    pub action: Action,
    pub kind: ObjectKind,
    /// Empty for the active ones.
    pub targets: Vec<Target<'a>>,
    pub attributes: Vec<Attribute>,
    /// Where the name of each attribute stands in the text.
    pub places: Vec<&'a str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Change(Verb),
    List,
    Print,
    /// Makes the targets active, or lists those that are.
    Activate,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Target<'a> {
    /// Empty for a server, and for all of its queues or nodes.
    pub name: &'a str,
    /// `None` for the servers that qmgr was started with.
    pub server: Option<&'a str>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SyntaxError<'a> {
    /// The text from the fault to the end of the command.
    pub at: &'a str,
    pub fault: Fault,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum Fault {
    #[strum(to_string = "expected create, delete, set, unset, list, print, active, help or quit")]
    Verb,
    #[strum(to_string = "expected server, queue or node")]
    Kind,
    #[strum(to_string = "expected a name, such as batch or batch@head")]
    Name,
    #[strum(to_string = "expected an attribute, such as enabled or resources_max.mem")]
    Attribute,
    #[strum(to_string = "expected =, += or -=; a value with a comma needs quotes")]
    Operator,
    #[strum(to_string = "expected a value; unset removes an attribute")]
    Value,
    #[strum(to_string = "this quote is never closed")]
    Quote,
    #[strum(to_string = "expected the end of the command; a value with a blank needs quotes")]
    End,
}

impl Order<'_> {
    pub fn manage(&self, verb: Verb, target: Target<'_>) -> Manage {
        let attributes = self.attributes.clone();
        Manage { verb, kind: self.kind, name: target.name.into(), attributes }
    }
}

/// The changes that a site's `qmgr` file makes, each with its place. `list` and `print` make none.
pub fn changes(source: &Arc<Source>, problems: &mut Vec<Diagnostic>) -> Vec<(Span, Manage)> {
    let mut changes = Vec::new();
    let (mut statements, mut active) = (statements(&source.text).into_iter(), Active::default());
    while let Some(Statement { text, command }) = statements.next() {
        let span = source.span_of(text);
        match command {
            Ok(Command::Act(order @ Order { action: Action::Change(verb), .. })) => {
                for server in order.targets.iter().filter_map(|target| target.server) {
                    let message = format!("this changes the site's own server, not {server}");
                    let warning = source.span_of(server).warning(message);
                    problems.push(warning.help("leave out the server's name"));
                }
                match active.targets(&order) {
                    Ok(all) => {
                        changes.extend(all.iter().map(|it| (span.clone(), order.manage(verb, *it))))
                    }
                    Err(fault) => problems.push(span.error(fault)),
                }
            }
            Ok(Command::Act(order @ Order { action: Action::Activate, .. })) => active.set(&order),
            Ok(Command::Act(_) | Command::Help) => {}
            Ok(Command::Quit) => {
                if statements.next().is_some() {
                    let warning = span.warning("the commands after this one are not read");
                    problems.push(warning.help(format!("remove `{text}`")));
                }
                break;
            }
            Err(error) => problems.push(source.span_of(error.at).error(error.fault.to_string())),
        }
    }
    changes
}

pub fn statements(mut script: &str) -> Vec<Statement<'_>> {
    let mut statements = Vec::new();
    while let Ok((rest, text)) = next_text(script) {
        let text = text.trim_end();
        statements.push(Statement { text, command: command(text).finish().map(|(_, it)| it) });
        script = rest;
    }
    statements
}

/// `value` as it must be written to be read back.
pub fn quote(value: &str) -> Cow<'_, str> {
    let special = |c: char| c.is_whitespace() || ",;#\"'\\".contains(c);
    if !value.is_empty() && !value.contains(special) {
        value.into()
    } else if value.contains('"') && !value.contains('\'') {
        format!("'{value}'").into()
    } else {
        format!("\"{}\"", value.replace('"', "\"'\"'\"")).into()
    }
}

type Parsed<'a, T> = IResult<&'a str, T, SyntaxError<'a>>;

impl<'a> ParseError<&'a str> for SyntaxError<'a> {
    fn from_error_kind(at: &'a str, _: ErrorKind) -> Self {
        Self { at, fault: Fault::End }
    }

    fn append(_: &'a str, _: ErrorKind, inner: Self) -> Self {
        inner
    }
}

/// Blanks and then `parser`, whose mismatch is `fault`.
fn token<'a, T>(
    fault: Fault,
    mut parser: impl Parser<&'a str, Output = T, Error = SyntaxError<'a>>,
) -> impl FnMut(&'a str) -> Parsed<'a, T> {
    move |input| {
        let (at, _) = many0_count(blank).parse(input)?;
        parser.parse(at).map_err(|error| match error {
            nom::Err::Error(_) => nom::Err::Error(SyntaxError { at, fault }),
            decided => decided,
        })
    }
}

/// A lone carriage return counts, or a comment would swallow a file that has only those.
fn ends_line(c: char) -> bool {
    matches!(c, '\n' | '\r')
}

fn continuation(input: &str) -> Parsed<'_, char> {
    value(' ', (char('\\'), alt((tag("\n"), eof)))).parse(input)
}

fn blank(input: &str) -> Parsed<'_, char> {
    alt((continuation, satisfy(|c| c.is_whitespace() && !ends_line(c)))).parse(input)
}

fn comma(input: &str) -> Parsed<'_, char> {
    token(Fault::End, char(','))(input)
}

/// Skips to the next command and takes its text, so that a fault in one spares the others.
fn next_text(input: &str) -> Parsed<'_, &str> {
    let comment = recognize((char('#'), take_till(ends_line)));
    let gap = many0_count(alt((comment, recognize(blank), recognize(one_of(";\n\r")))));
    let plain = alt((continuation, none_of(";#\n\r")));
    let quoted_value = (char('='), many0_count(blank), many1_count(quoted));
    let piece = alt((recognize(quoted_value), recognize(plain)));
    preceded(gap, recognize(many1_count(piece))).parse(input)
}

fn command(input: &str) -> Parsed<'_, Command<'_>> {
    let actions = [
        ("create", Action::Change(Verb::Create)),
        ("delete", Action::Change(Verb::Delete)),
        ("set", Action::Change(Verb::Set)),
        ("unset", Action::Change(Verb::Unset)),
        ("list", Action::List),
        ("print", Action::Print),
        ("active", Action::Activate),
    ];
    let act = keyword(actions).flat_map(|action| cut(move |input| order(action, input)));
    let help = terminated(keyword([("help", Command::Help)]), opt(is_not("")));
    let quit = keyword([("quit", Command::Quit), ("exit", Command::Quit)]);
    let command = token(Fault::Verb, alt((act.map(Command::Act), help, quit)));
    terminated(command, token(Fault::End, eof)).parse(input)
}

/// A word that is the start of one of `choices`.
fn keyword<'a, T: Clone, const N: usize>(
    choices: [(&'static str, T); N],
) -> impl Parser<&'a str, Output = T, Error = SyntaxError<'a>> {
    word.map_opt(move |word| {
        let word = word.to_ascii_lowercase();
        choices.iter().find(|(name, _)| name.starts_with(&word)).map(|(_, it)| it.clone())
    })
}

fn word(input: &str) -> Parsed<'_, &str> {
    let end = alt((value((), blank), value((), operator)));
    recognize(many1_count(preceded(not(end), none_of(",;#@\"'\n")))).parse(input)
}

fn operator(input: &str) -> Parsed<'_, Operator> {
    let (add, subtract) = (Operator::AddOld, Operator::Subtract);
    alt((value(Operator::Set, tag("=")), value(add, tag("+=")), value(subtract, tag("-="))))
        .parse(input)
}

fn order(action: Action, input: &str) -> Parsed<'_, Order<'_>> {
    use ObjectKind::{Node, Queue, Server};
    let kinds = keyword([("server", Server), ("queue", Queue), ("node", Node)]);
    let (input, kind) = token(Fault::Kind, kinds)(input)?;
    let at_end = |input| token(Fault::End, eof)(input).is_ok();
    let is_one_list =
        |input| separated_list1(comma, attribute).parse(input).is_ok_and(|(rest, _)| at_end(rest));
    let (input, targets) = match (kind, action) {
        (_, Action::List | Action::Print | Action::Activate) if at_end(input) => (input, None),
        (Server, Action::Activate) => names.map(|all| Some(as_servers(all))).parse(input)?,
        (Server, _) => opt(servers).parse(input)?,
        (_, Action::Change(Verb::Set)) if setting(input).is_ok() => (input, None),
        (_, Action::Change(Verb::Unset)) if is_one_list(input) => (input, None),
        _ => names.map(Some).parse(input)?,
    };
    let (input, attributes) = match action {
        Action::Change(Verb::Delete) | Action::Activate => (input, Vec::new()),
        Action::Change(Verb::Create) | Action::List | Action::Print if at_end(input) => {
            (input, Vec::new())
        }
        Action::Change(Verb::Create | Verb::Set) => {
            separated_list1(comma, cut(setting)).parse(input)?
        }
        _ => separated_list1(comma, cut(attribute)).parse(input)?,
    };
    let (places, attributes) = attributes.into_iter().unzip();
    let targets = targets.unwrap_or_default();
    Ok((input, Order { action, kind, targets, attributes, places }))
}

fn target(input: &str) -> Parsed<'_, Target<'_>> {
    let parts = (opt(word), opt(preceded(char('@'), word)));
    let whole = verify(parts, |(name, server)| name.or(*server).is_some());
    let no_more = not(alt((value((), char('@')), value((), token(Fault::End, operator)))));
    let target = terminated(whole, no_more).map(|(name, server): (Option<&str>, Option<&str>)| {
        let server = server.filter(|server| !["default", "active"].contains(server));
        Target { name: name.unwrap_or_default(), server }
    });
    token(Fault::Name, target)(input)
}

fn names(input: &str) -> Parsed<'_, Vec<Target<'_>>> {
    separated_list1(comma, cut(target)).parse(input)
}

/// Fails on words that may as well be attributes.
fn servers(input: &str) -> Parsed<'_, Vec<Target<'_>>> {
    let list = consumed(separated_list1(comma, target));
    let then_attribute = opt(peek(attribute)).map(|next| next.is_some());
    let (input, ((_, targets), _)) =
        verify((list, then_attribute), |((text, _), then_attribute)| {
            *then_attribute || text.contains('@') || text.trim() == "default"
        })
        .parse(input)?;
    Ok((input, as_servers(targets)))
}

fn as_servers(targets: Vec<Target<'_>>) -> Vec<Target<'_>> {
    let servers = targets.into_iter().map(|Target { name, server }| {
        let named = Some(name).filter(|name| !["", "default"].contains(name));
        Target { name: "", server: server.or(named) }
    });
    servers.collect()
}

fn attribute(input: &str) -> Parsed<'_, (&str, Attribute)> {
    let named = word.map_opt(|place| match place.split_once('.') {
        None => Some((place, Attribute::new(place, ""))),
        Some(("", _) | (_, "")) => None,
        Some((name, resource)) => Some((place, Attribute::resource(name, resource, ""))),
    });
    token(Fault::Attribute, named)(input)
}

fn setting(input: &str) -> Parsed<'_, (&str, Attribute)> {
    let bare = recognize(many1_count(preceded(not(blank), none_of(","))));
    let text = alt((many1(quoted).map(|parts| parts.concat()), unclosed, bare.map(str::to_owned)));
    (attribute, token(Fault::Operator, operator), token(Fault::Value, text))
        .map(|((place, attribute), operator, text)| {
            (place, Attribute { value: text.into(), operator, ..attribute })
        })
        .parse(input)
}

fn quoted(input: &str) -> Parsed<'_, String> {
    let between = |mark| {
        let inside = alt((continuation, satisfy(move |c| c != mark && !ends_line(c))));
        delimited(char(mark), recognize(many0_count(inside)), char(mark))
    };
    alt((between('"'), between('\''))).map(|text: &str| text.replace("\\\n", " ")).parse(input)
}

fn unclosed(at: &str) -> Parsed<'_, String> {
    one_of("\"'")(at)?;
    Err(nom::Err::Failure(SyntaxError { at, fault: Fault::Quote }))
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::syntax::examples;

    /// Each change and each problem of a file, as a line.
    fn read(text: &str) -> (Vec<String>, Vec<String>) {
        let mut problems = Vec::new();
        let changes = changes(&Source::new("qmgr", text), &mut problems);
        let changes = changes.iter().map(|(span, Manage { verb, kind, name, attributes })| {
            let attributes = (attributes.iter())
                .map(|it| format!("{} {:?} <{}>", it.full_name(), it.operator, it.value));
            format!("{} {verb:?} {kind} <{name}> {}", span.line().line, attributes.format(", "))
        });
        (changes.collect(), problems.iter().map(ToString::to_string).collect())
    }

    fn order_of(text: &str) -> Order<'_> {
        match statements(text).remove(0).command {
            Ok(Command::Act(order)) => order,
            other => panic!("{text}: {other:?}"),
        }
    }

    #[test]
    fn the_grammar_s_examples_hold() {
        examples::check(include_str!("../../../grammar/qmgr.ebnf"), |text| {
            statements(text).into_iter().find_map(|it| Some(it.command.err()?.fault.to_string()))
        });
    }

    #[test]
    fn a_file_yields_one_request_per_object() {
        let (changes, problems) = read(concat!(
            "# it's a comment\r\n",
            "c q a,b queue_type=e\n",
            "p s; s s managers+=root@head, comment = 'a; #b' # note\n",
            "set node gpu-1 \\\n  properties-=fast\n",
            "u q a resources_max.mem, enabled\n",
            "delete queue b",
        ));
        assert_eq!(problems, [""; 0]);
        let expected = [
            "2 Create queue <a> queue_type Set <e>",
            "2 Create queue <b> queue_type Set <e>",
            "3 Set server <> managers AddOld <root@head>, comment Set <a; #b>",
            "4 Set node <gpu-1> properties Subtract <fast>",
            "6 Unset queue <a> resources_max.mem Set <>, enabled Set <>",
            "7 Delete queue <b> ",
        ];
        assert_eq!(changes, expected);
    }

    #[test]
    fn a_fault_is_placed_and_spares_the_other_commands() {
        let (changes, problems) = read("create queue a\nset queue a x = \"1\ncreate queue b");
        assert_eq!(changes, ["1 Create queue <a> ", "3 Create queue <b> "]);
        assert_eq!(problems, ["qmgr:2: error: this quote is never closed"]);
        for (text, at, fault) in [
            ("make queue a", "make queue a", Fault::Verb),
            ("set job 1 a=1", "job 1 a=1", Fault::Kind),
            ("create queue enabled = true", "enabled = true", Fault::Name),
            ("set queue a", "", Fault::Attribute),
            ("set server acl_hosts = a,b", "", Fault::Operator),
            ("set queue a enabled =", "", Fault::Value),
            ("set node a note = fan broken", "broken", Fault::End),
        ] {
            assert_eq!(statements(text)[0].command, Err(SyntaxError { at, fault }), "{text}");
        }
    }

    #[test]
    fn a_command_without_names_is_for_the_active_objects() {
        let (changes, problems) = read("set queue x=1\nactive queue a,b\ns q x=1\nu q x\nu q c x");
        let expected = [
            "3 Set queue <a>",
            "3 Set queue <b>",
            "4 Unset queue <a>",
            "4 Unset queue <b>",
            "5 Unset queue <c>",
        ];
        assert_eq!(
            changes.iter().map(|it| it.split(" x ").next().unwrap()).collect_vec(),
            expected
        );
        assert!(problems[0].starts_with("qmgr:1: error: No Active Queues"), "{problems:?}");
    }

    #[test]
    fn a_carriage_return_ends_a_comment() {
        assert_eq!(read("# queues\rcreate queue a\rcreate queue b\r").0.len(), 2);
    }

    #[test]
    fn a_file_warns_of_what_it_does_not_do() {
        let (changes, problems) = read("create queue a@other\nquit\ncreate queue b");
        assert_eq!(changes, ["1 Create queue <a> "]);
        assert!(problems[0].starts_with("qmgr:1: warning: this changes the site's own server"));
        assert!(problems[1].starts_with("qmgr:2: warning: the commands after this one"));
    }

    #[test]
    fn a_word_after_server_is_a_name_only_where_it_must_be() {
        for (text, server, attributes) in [
            ("list server", None, &[][..]),
            ("list server default", None, &[]),
            ("list server @head", Some("head"), &[]),
            ("list server scheduling", None, &["scheduling"]),
            ("unset server managers, operators", None, &["managers", "operators"]),
            ("unset server head managers", Some("head"), &["managers"]),
            ("set server head.lab:15001 scheduling=true", Some("head.lab:15001"), &["scheduling"]),
        ] {
            let order = order_of(text);
            assert_eq!(
                Active::default().targets(&order).unwrap(),
                [Target { name: "", server }],
                "{text}"
            );
            assert_eq!(order.places, attributes, "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_quoted_value_reads_back(value in r#"[aé ,;#"'\\=+@]{0,8}"#) {
            let text = format!("set server comment = {}\nquit", quote(&value));
            prop_assert_eq!(&order_of(&text).attributes[0].value, &value);
        }
    }
}
