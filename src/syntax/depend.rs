//! The value of `-W depend=`. See `grammar/depend.ebnf`.

use nom::branch::alt;
use nom::bytes::complete::{is_not, tag};
use nom::character::complete::{alpha1, char, digit1, space0, u32 as number};
use nom::combinator::{all_consuming, opt, recognize, rest};
use nom::multi::{many0, many0_count, separated_list1};
use nom::sequence::{delimited, preceded};
use nom::{IResult, Parser};

use super::closest;
use crate::model::{Dependency, Milestone};

type Parsed<'a, T> = IResult<&'a str, T, ()>;

#[derive(Clone, Copy)]
enum Kind {
    OfJob { after: bool, milestone: Milestone },
    OfArray { after: bool, milestone: Milestone },
    On,
    SyncCount,
    SyncWith,
}

fn kinds() -> Vec<(String, Kind)> {
    let mut kinds = vec![
        ("on".into(), Kind::On),
        ("synccount".into(), Kind::SyncCount),
        ("syncwith".into(), Kind::SyncWith),
    ];
    for (order, after) in [("after", true), ("before", false)] {
        for milestone in Milestone::ALL {
            let word = |of_array| format!("{order}{}", milestone.suffix(of_array));
            kinds.push((word(false), Kind::OfJob { after, milestone }));
            kinds.push((word(true), Kind::OfArray { after, milestone }));
        }
    }
    kinds
}

/// Each kind with its arguments.
fn items(input: &str) -> Parsed<'_, Vec<(&str, Vec<&str>)>> {
    let argument = recognize(many0_count(alt((tag("\\:"), is_not(":,\\")))));
    let item = (preceded(space0, alpha1), many0(preceded(char(':'), argument)));
    all_consuming(separated_list1(char(','), item)).parse(input)
}

/// `12[][5].head` as `12[].head` and 5.
fn counted(input: &str) -> Parsed<'_, (String, Option<u32>)> {
    let count = opt(delimited(char('['), number, char(']')));
    (recognize((digit1, tag("[]"))), count, rest)
        .map(|(array, count, server)| (format!("{array}{server}"), count))
        .parse(input)
}

/// The ids are left for the server to look up.
pub fn parse(text: &str) -> Result<Vec<Dependency<String>>, String> {
    let (_, items) = items(text.trim())
        .map_err(|_| "write it like afterok:12:13,afterany:14, with a colon before each job")?;
    let (kinds, mut dependencies) = (kinds(), Vec::new());
    for (word, arguments) in items {
        let Some((_, kind)) = kinds.iter().find(|(name, _)| name == word) else {
            let meant = closest(word, kinds.iter().map(|(name, _)| name.as_str()));
            let advice = meant.map(|meant| format!("; did you mean {meant}?")).unwrap_or_default();
            return Err(format!("{word} is no kind of dependency{advice}"));
        };
        if arguments.is_empty() || arguments.contains(&"") {
            return Err(format!("something is missing after {word}; is a variable empty?"));
        }
        if arguments.len() > 1 && matches!(kind, Kind::On | Kind::SyncCount | Kind::SyncWith) {
            return Err(format!("{word} takes one value"));
        }
        for argument in arguments {
            dependencies.push(dependency(*kind, argument)?);
        }
    }
    Ok(dependencies)
}

fn dependency(kind: Kind, argument: &str) -> Result<Dependency<String>, String> {
    let no_count = || format!("{argument:?} has no count of 1 or more");
    let count = || argument.parse().ok().filter(|count| *count > 0).ok_or_else(no_count);
    let whole = argument.split("\\:").next().unwrap_or_default();
    let (id, members) = counted(whole).map_or((whole.into(), None), |(_, found)| found);
    Ok(match (kind, members) {
        (_, Some(0)) => return Err(no_count()),
        (Kind::OfArray { after: true, milestone }, _) => {
            Dependency::AfterMembers(milestone, id, members)
        }
        (Kind::OfArray { milestone, .. }, _) => Dependency::BeforeMembers(milestone, id, members),
        (_, Some(_)) => {
            return Err(format!("only the array kinds take a count, as {argument} has"));
        }
        (Kind::OfJob { after: true, milestone }, _) => Dependency::After(milestone, id),
        (Kind::OfJob { milestone, .. }, _) => Dependency::Before(milestone, id),
        (Kind::On, _) => Dependency::On(count()?),
        (Kind::SyncCount, _) => Dependency::SyncCount { count: count()?, joined: Vec::new() },
        (Kind::SyncWith, _) => Dependency::SyncWith(id),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::syntax::examples;

    #[test]
    fn the_grammar_and_the_parser_agree() {
        examples::check(include_str!("../../grammar/depend.ebnf"), |text| parse(text).err());
        let wanted = [
            Dependency::After(Milestone::Start, "1.head@head".into()),
            Dependency::BeforeMembers(Milestone::Failure, "2[].head".into(), Some(3)),
        ];
        assert_eq!(
            parse(r"after:1.head@head\:15001,beforenotokarray:2[][3].head").unwrap(),
            wanted
        );
        assert!(parse("afterOK:1").unwrap_err().ends_with("did you mean afterok?"));
    }
}
