//! Slurm's gres.conf.
//!
//! A wrong detail (`Type`, `Cores`, `Links`, `Flags`) is left out and the device stays. A line
//! that leaves in doubt which devices or nodes it means is left out whole.

mod resource;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;
use nom::branch::alt;
use nom::bytes::complete::{take_till, take_till1, take_while, take_while1};
use nom::character::complete::char;
use nom::combinator::{not, opt, recognize};
use nom::multi::{many0, many0_count};
use nom::sequence::{delimited, preceded, terminated};
use nom::{IResult, Parser};
pub use resource::{Resource, numbers};
use strum::VariantNames;

use super::values::{self, MAX_NODES, Word, host_expressions, host_range};
use super::{Diagnostic, Source, Span, closest};
use crate::model::HostName;

/// The most mentions of nodes in one file, so that ranges cannot eat the memory.
const MAX_MENTIONS: usize = 16 * MAX_NODES;

#[derive(Clone, Debug)]
pub struct Entry {
    /// `None` without `NodeName`.
    pub nodes: Option<(Vec<HostName>, Span)>,
    /// `AutoDetect`.
    pub detects: Option<bool>,
    pub resource: Option<Resource>,
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
)]
#[strum(ascii_case_insensitive)]
enum Key {
    NodeName,
    AutoDetect,
    Name,
    Type,
    File,
    MultipleFiles,
    Count,
    #[strum(to_string = "Cores", serialize = "CPUs")]
    Cores,
    Links,
    Flags,
}

type Settings = BTreeMap<Key, Word>;
type Parsed<'a, T> = IResult<&'a str, T, ()>;

fn is_blank(c: char) -> bool {
    c.is_whitespace() && !is_break(c)
}

fn is_break(c: char) -> bool {
    c == '\n' || c == '\r'
}

fn blanks(text: &str) -> Parsed<'_, usize> {
    let continuation = recognize((char('\\'), take_while(is_blank), char('\n')));
    many0_count(alt((take_while1(is_blank), continuation))).parse(text)
}

/// The keys and values of a line, and the rest of it.
fn line(text: &str) -> Parsed<'_, (Vec<(&str, &str)>, &str)> {
    let word = || take_till1(|c: char| c.is_whitespace() || "#=\\".contains(c));
    let quoted = delimited(char('"'), take_till(|c| c == '"' || is_break(c)), char('"'));
    let value = preceded(blanks, alt((quoted, terminated(word(), not(char('='))))));
    let setting = (preceded(blanks, word()), preceded((blanks, char('=')), opt(value)));
    let setting = setting.map(|(key, value): (&str, _)| (key, value.unwrap_or(&key[key.len()..])));
    (many0(setting), preceded(blanks, take_till(is_break))).parse(text)
}

pub fn parse(source: &Arc<Source>, problems: &mut Vec<Diagnostic>) -> Vec<Entry> {
    let word = |text: &str| Word { text: text.into(), span: source.span_of(text) };
    let (mut entries, mut mentions, mut text) = (Vec::new(), 0, source.text.as_str());
    while let Some((next, (pairs, rest))) = line(text).ok().filter(|_| !text.is_empty()) {
        text = next.trim_start_matches(is_break);
        if !rest.is_empty() && !rest.starts_with('#') {
            problems.push(stray(&word(rest.trim_end())));
            continue;
        }
        let Some(first) = pairs.first().map(|(key, _)| source.span_of(key)) else { continue };
        let pairs = pairs.into_iter().map(|(key, value)| (word(key), word(value)));
        match settings(pairs, problems).and_then(|it| entry(it, &first, problems)) {
            Ok(entry) => {
                mentions += entry.nodes.as_ref().map_or(0, |(hosts, _)| hosts.len());
                if mentions > MAX_MENTIONS {
                    let error = first.error("the file names too many nodes; the rest is left out");
                    problems.push(error.help("narrow its ranges"));
                    break;
                }
                entries.push(entry);
            }
            Err(problem) => problems.push(problem),
        }
    }
    entries
}

fn stray(rest: &Word) -> Diagnostic {
    if rest.split(&[]).first().is_some_and(|word| word.is("Include")) {
        return rest.span.error("Include is not in force").help("put those lines into this file");
    }
    rest.is_not("Key=value").help("write Name=gpu File=/dev/nvidia0, with no blank inside a list")
}

fn settings(
    pairs: impl Iterator<Item = (Word, Word)>,
    warnings: &mut Vec<Diagnostic>,
) -> Result<Settings, Diagnostic> {
    let mut settings = Settings::new();
    for (word, value) in pairs {
        let Ok(key) = word.text.parse::<Key>() else {
            let message = format!("unknown key {}", word.text);
            // Without the key that was meant, the line would say something else.
            if let Some(known) = closest(&word.text, Key::VARIANTS.iter().copied()) {
                return Err(word.span.error(message).help(format!("did you mean {known}?")));
            }
            let help = format!("it is skipped; the keys are {}", Key::VARIANTS.join(", "));
            warnings.push(word.span.warning(message).help(help));
            continue;
        };
        if settings.insert(key, value).is_some() {
            let error = word.span.error(format!("{key} is given twice on one line"));
            return Err(error.help("give each resource a line of its own"));
        }
    }
    Ok(settings)
}

fn entry(
    mut settings: Settings,
    first: &Span,
    problems: &mut Vec<Diagnostic>,
) -> Result<Entry, Diagnostic> {
    let nodes = settings.remove(&Key::NodeName).map(nodes).transpose()?;
    let detects = settings.remove(&Key::AutoDetect).map(|it| detects(&it, problems));
    let resource = match settings.remove(&Key::Name) {
        Some(name) => Some(Resource::read(&name, &settings, problems)?),
        None if settings.is_empty() && detects.is_some() => None,
        None => return Err(first.error("the line names no resource").help("add Name=gpu")),
    };
    let detects = detects.and_then(|read| read.map_err(|error| problems.push(error)).ok());
    Ok(Entry { nodes, detects, resource })
}

fn nodes(list: Word) -> Result<(Vec<HostName>, Span), Diagnostic> {
    let mut hosts = Vec::new();
    for range in host_expressions(&list) {
        hosts.extend(host_range(&range)?);
        if hosts.len() > MAX_NODES {
            let error = list.span.error(format!("NodeName names more than {MAX_NODES} nodes"));
            return Err(error.help("narrow its ranges"));
        }
    }
    if hosts.is_empty() {
        return Err(list.is_not("a node's name").help("write NodeName=n1 or NodeName=n[01-16]"));
    }
    Ok((hosts.into_iter().unique().collect(), list.span))
}

fn detects(word: &Word, warnings: &mut Vec<Diagnostic>) -> Result<bool, Diagnostic> {
    if word.is("oneapi") || word.is("nrt") {
        let message = format!("AutoDetect={} is not in force: only NVIDIA and AMD are", word.text);
        warnings.push(word.span.warning(message).help("list the devices with File="));
        return Ok(false);
    }
    values::keyword(word, &[("off", false), ("nvml", true), ("nvidia", true), ("rsmi", true)])
}
