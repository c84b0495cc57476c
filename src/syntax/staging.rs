//! The value of `-W stagein=` and `-W stageout=`. See `grammar/staging.ebnf`.

use nom::bytes::complete::is_not;
use nom::character::complete::{char, space0};
use nom::combinator::{all_consuming, verify};
use nom::multi::separated_list1;
use nom::{IResult, Parser};
use serde::{Deserialize, Serialize};

use crate::model::HostName;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StagedFile {
    /// On the job's first node.
    pub local: String,
    pub host: HostName,
    pub remote: String,
}

fn file(input: &str) -> IResult<&str, StagedFile, ()> {
    let is_host = |host: &str| {
        !host.starts_with('-')
            && host.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
    };
    (space0, is_not("@,"), char('@'), verify(is_not(":,"), is_host), char(':'), is_not(","))
        .map(|(_, local, _, host, _, remote): (_, &str, _, &str, _, &str)| StagedFile {
            local: local.into(),
            host: host.into(),
            remote: remote.into(),
        })
        .parse(input)
}

pub fn parse(text: &str) -> Result<Vec<StagedFile>, &'static str> {
    let files = all_consuming(separated_list1(char(','), file)).parse(text);
    files.map(|(_, files)| files).map_err(|_| "write each file as PATH_ON_NODE@HOST:PATH")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::syntax::examples;

    #[test]
    fn the_grammar_and_the_parser_agree() {
        let grammar = include_str!("../../grammar/staging.ebnf");
        examples::check(grammar, |text| parse(text).err().map(Into::into));
        let wanted = StagedFile { local: "a".into(), host: "head".into(), remote: "/b@2".into() };
        assert_eq!(parse("a@head:/b@2").unwrap(), [wanted]);
    }
}
