//! Torque's nodes file.

use std::ops::RangeInclusive;
use std::sync::Arc;

use itertools::Itertools;
use nom::bytes::complete::{take_till, take_till1, take_while};
use nom::character::complete::char;
use nom::combinator::opt;
use nom::multi::many0;
use nom::sequence::preceded;
use nom::{IResult, Parser};

use super::values::{MAX_NODES, Word, host_range};
use super::{Diagnostic, Source, closest};
use crate::model::{ByHost, ConfigLine, Feature, HostName, NodeSpec};

const KEYS: [&str; 5] = ["np", "gpus", "properties", "mom_service_port", "mom_manager_port"];

/// Torque reads these too.
const KEYS_NOT_IN_FORCE: [&str; 11] = [
    "num_node_boards",
    "numa_board_str",
    "numa_gpu_node_str",
    "mics",
    "ntype",
    "state",
    "power_state",
    "note",
    "TTL",
    "acl",
    "requestid",
];

/// A word, and what follows its `=`.
type Item<'a> = (&'a str, Option<&'a str>);

/// The name and the items of a line. What is left is a comment or starts with a stray `=`.
fn line(text: &str) -> IResult<&str, (&str, Vec<Item<'_>>), ()> {
    let ends = |c: char| c.is_whitespace() || c == '#';
    let blanks = || take_while(char::is_whitespace);
    let item =
        (take_till1(move |c| ends(c) || c == '='), opt(preceded(char('='), take_till(ends))));
    let (rest, (_, name, items, _)) =
        (blanks(), take_till1(ends), many0(preceded(blanks(), item)), blanks()).parse(text)?;
    Ok((rest, (name, items)))
}

/// A line with an error is left out, and so is the second mention of a node.
pub fn parse(source: &Arc<Source>, problems: &mut Vec<Diagnostic>) -> Vec<NodeSpec> {
    let word = |text: &str| Word { text: text.into(), span: source.span_of(text) };
    let mut nodes = Vec::new();
    let mut listed: ByHost<ConfigLine> = ByHost::default();
    let lines = source.text.split(['\n', '\r']).filter_map(|text| line(text).ok());
    for (rest, (name, items)) in lines {
        if rest.starts_with('=') {
            let error = source.span_of(rest).error("a blank stands before `=`");
            problems.push(error.help("write np=8 without blanks"));
            continue;
        }
        let name = word(name);
        let items = items.into_iter().map(|(key, value)| (word(key), value.map(word)));
        let (hosts, like) = match read_line(&name, items, problems) {
            Ok((hosts, _)) if nodes.len() + hosts.len() > MAX_NODES => {
                let error = name.span.error(format!("the file has more than {MAX_NODES} nodes"));
                problems.push(error.help("narrow its ranges"));
                break;
            }
            Ok(read) => read,
            Err(error) => {
                problems.push(error);
                continue;
            }
        };
        let (here, mut duplicate) = (name.span.line(), None);
        for host in hosts {
            if let Some(first) = listed.find(&host) {
                duplicate.get_or_insert_with(|| {
                    format!(
                        "node {host} is listed twice, on lines {} and {}",
                        first.line, here.line
                    )
                });
            } else {
                listed.entry(host.clone(), || here.clone());
                nodes.push(NodeSpec { name: host, ..like.clone() });
            }
        }
        let help = "only the first holds; put all of a node's settings on one line";
        problems.extend(duplicate.map(|message| name.span.error(message).help(help)));
    }
    nodes
}

/// The hosts of a line, and what each of them is like.
fn read_line(
    name: &Word,
    items: impl Iterator<Item = (Word, Option<Word>)>,
    warnings: &mut Vec<Diagnostic>,
) -> Result<(Vec<HostName>, NodeSpec), Diagnostic> {
    let time_shared = name.text.strip_suffix(":ts");
    let hosts = host_range(&name.part(time_shared.unwrap_or(&name.text)))?;
    if time_shared.is_some() {
        let warning = name.span.warning("`:ts` is not in force: no node is time-shared");
        warnings.push(warning.help("set np to the number of tasks that may run at once"));
    }
    let mut node = NodeSpec::named(name.text.as_str().into());
    let mut given = Vec::new();
    for (key, value) in items {
        let Some(value) = value else {
            node.features.push(property(&key, warnings)?);
            continue;
        };
        let Some(known) = KEYS.into_iter().find(|known| key.is(known)) else {
            warnings.push(skipped(&key));
            continue;
        };
        match known {
            "np" => node.cores = number(&key, &value, 1..=NodeSpec::MAX_CORES)?,
            "gpus" => node.gpus = Some(number(&key, &value, 0..=NodeSpec::MAX_GPUS)?),
            "mom_service_port" => node.ports.service = number(&key, &value, 1..=u16::MAX)?,
            "mom_manager_port" => node.ports.manager = number(&key, &value, 1..=u16::MAX)?,
            _ => {
                for item in value.split(&[',']) {
                    node.features.push(property(&item, warnings)?);
                }
                continue;
            }
        }
        if given.contains(&known) {
            let warning = key.span.warning(format!("{known} is given twice; the last one holds"));
            warnings.push(warning.help("remove one"));
        }
        given.push(known);
    }
    node.features = node.features.into_iter().unique().collect();
    Ok((hosts, node))
}

fn number<T>(key: &Word, value: &Word, range: RangeInclusive<T>) -> Result<T, Diagnostic>
where
    T: std::str::FromStr + PartialOrd + std::fmt::Display,
{
    value.text.parse().ok().filter(|number| range.contains(number)).ok_or_else(|| {
        let error = value.is_not(&format!("a number from {} to {}", range.start(), range.end()));
        error.help(format!("write {}=N, with a blank before the next item", key.text))
    })
}

fn property(word: &Word, warnings: &mut Vec<Diagnostic>) -> Result<Feature, Diagnostic> {
    if !word.text.chars().all(|c| c.is_alphanumeric() || "-._[]".contains(c)) {
        let help = "a property has letters, digits and - . _; put blanks between properties";
        return Err(word.is_not("a property").help(help));
    }
    if word.text.chars().all(|c| c.is_ascii_digit()) {
        let warning = word.span.warning(format!("`{}` is read as a property", word.text));
        warnings.push(warning.help(format!("for a count, write np={0} or gpus={0}", word.text)));
    }
    Ok(word.text.as_str().into())
}

fn skipped(key: &Word) -> Diagnostic {
    if KEYS_NOT_IN_FORCE.iter().any(|known| key.is(known)) {
        let warning = key.span.warning(format!("{} is not in force", key.text));
        return warning.help("the node is used without it, as one host with np cores");
    }
    let help = match closest(&key.text, KEYS.into_iter().chain(KEYS_NOT_IN_FORCE)) {
        Some(known) => format!("did you mean {known}?"),
        None => format!("the keys are {}", KEYS.join(", ")),
    };
    key.span.warning(format!("unknown key {}", key.text)).help(help)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::MomPorts;
    use crate::syntax::{Severity, examples};

    fn read(text: &str) -> (Vec<NodeSpec>, Vec<Diagnostic>) {
        let mut problems = Vec::new();
        (parse(&Source::new("nodes", text), &mut problems), problems)
    }

    #[test]
    fn the_grammar_s_examples_hold() {
        examples::check(include_str!("../../grammar/nodes.ebnf"), |text| {
            let error = read(text).1.into_iter().find(|it| it.severity == Severity::Error);
            error.map(|error| error.message)
        });
    }

    #[test]
    fn every_key_reaches_every_node_of_a_range() {
        let (nodes, problems) = read(
            "# rack\r\n\n g[09-10] np=24\tgpus=4 ib properties=a,ib mom_service_port=7 \
             mom_manager_port=8 # new\nplain",
        );
        let like = |name: &str| NodeSpec {
            name: name.into(),
            cores: 24,
            gpus: Some(4),
            features: vec!["ib".into(), "a".into()],
            ports: MomPorts { service: 7, manager: 8 },
        };
        assert_eq!(nodes, [like("g09"), like("g10"), NodeSpec::named("plain".into())]);
        assert_eq!(problems, []);
    }

    #[test]
    fn a_duplicate_names_both_lines_and_the_first_holds() {
        let (nodes, problems) = read("n1.lab np=2\nn2\nN[1-3] np=4");
        assert_eq!(nodes.iter().map(|node| node.cores).collect_vec(), [2, 1, 4]);
        assert_eq!(problems.len(), 1);
        assert_eq!(problems[0].message, "node N1 is listed twice, on lines 1 and 3");
    }

    #[test]
    fn a_doubtful_item_warns_and_the_node_stays() {
        let (nodes, problems) = read("n1:ts gpu=2 num_node_boards=2 np=2 np=3 gpus 4");
        assert_eq!((nodes[0].name.as_str(), nodes[0].cores, nodes[0].gpus), ("n1", 3, None));
        assert_eq!(problems.iter().filter(|it| it.severity == Severity::Warning).count(), 5);
        assert_eq!(problems[1].help.as_deref(), Some("did you mean gpus?"));
    }

    #[test]
    fn a_line_with_an_error_is_left_out() {
        let (nodes, problems) = read("n1 np=many\nn2");
        assert_eq!(nodes, [NodeSpec::named("n2".into())]);
        assert_eq!(problems[0].span.bytes, 6..10);
    }
}
