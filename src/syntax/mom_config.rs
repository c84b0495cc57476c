//! A mom's files: `mom_priv/config` and `pbs_environment`.

use std::sync::Arc;

use nom::bytes::complete::{take_till1, take_while1};
use nom::character::complete::char;
use nom::combinator::{all_consuming, opt, rest};
use nom::sequence::{preceded, separated_pair};
use nom::{IResult, Parser};
use serde::{Deserialize, Serialize};

use super::{Diagnostic, Source, closest};
use crate::model::HostName;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct MomConfig {
    /// The host, and the port if one is given.
    pub server: Option<(HostName, Option<u16>)>,
    pub jobs: JobSettings,
}

/// The part that a shepherd needs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobSettings {
    pub shared_folders: Vec<SharedFolder>,
    /// `$source_login_batch false`.
    pub skip_login: bool,
}

/// `$usecp`: a folder of other hosts that this one has mounted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SharedFolder {
    /// A name, or `*` and the end of one.
    pub hosts: String,
    pub there: String,
    pub here: String,
}

/// The lines that say something, without their comments.
fn lines(source: &Source) -> impl Iterator<Item = &str> {
    source.text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'))
}

fn server(text: &str) -> IResult<&str, (&str, Option<u16>)> {
    let host = take_while1(|c: char| c.is_ascii_alphanumeric() || "._-".contains(c));
    all_consuming((host, opt(preceded(char(':'), nom::character::complete::u16)))).parse(text)
}

fn pair(separator: char, text: &str) -> IResult<&str, (&str, &str)> {
    let name = take_till1(|c: char| c == separator || c.is_whitespace());
    separated_pair(name, char(separator), rest).parse(text)
}

pub fn parse(source: &Arc<Source>, problems: &mut Vec<Diagnostic>) -> MomConfig {
    let mut config = MomConfig::default();
    problems.extend(lines(source).filter_map(|line| config.read(source, line).err()));
    config
}

impl MomConfig {
    fn read(&mut self, source: &Arc<Source>, line: &str) -> Result<(), Diagnostic> {
        let span = source.span_of(line);
        let mut words = line.split('#').next().unwrap_or(line).split_whitespace();
        let keyword = words.next().unwrap_or(line);
        let values: Vec<_> = words.collect();
        match keyword.to_lowercase().as_str() {
            "$pbsserver" => {
                let names = values.join(" ");
                let mut names = names.split(',').map(str::trim);
                let (_, (host, port)) = server(names.next().unwrap_or_default()).map_err(|_| {
                    span.error("$pbsserver names no server").help("write $pbsserver HOST[:PORT]")
                })?;
                let named_before = self.server.is_some();
                let (first, _) = self.server.get_or_insert((host.into(), port));
                if named_before || names.next().is_some() {
                    return Err(span.warning(format!("only the first server, {first}, is used")));
                }
            }
            "$usecp" => match (values.first().map(|first| pair(':', first)), values.as_slice()) {
                (Some(Ok((_, (hosts, there)))), [_, here]) if here.starts_with('/') => {
                    let (hosts, there, here) = (hosts.into(), there.into(), (*here).into());
                    self.jobs.shared_folders.push(SharedFolder { hosts, there, here });
                }
                _ => {
                    let problem = span.error("$usecp needs a host with a folder, then a folder");
                    return Err(problem.help("write it like $usecp *:/home /home"));
                }
            },
            "$source_login_batch" => {
                let switch = match values.join(" ").to_lowercase().as_str() {
                    "true" | "t" | "yes" | "y" | "on" | "1" => true,
                    "false" | "f" | "no" | "n" | "off" | "0" => false,
                    _ => return Err(span.error("$source_login_batch needs true or false")),
                };
                self.jobs.skip_login = !switch;
            }
            _ => {
                let warning = span.warning(format!("{} is not in force", keyword.escape_debug()));
                return Err(
                    match closest(keyword, ["$pbsserver", "$usecp", "$source_login_batch"]) {
                        Some(meant) => warning.help(format!("did you mean {meant}?")),
                        None => warning,
                    },
                );
            }
        }
        Ok(())
    }
}

/// The variables of `pbs_environment`, which every job starts from.
pub fn parse_environment(
    source: &Arc<Source>,
    problems: &mut Vec<Diagnostic>,
) -> Vec<(String, String)> {
    let mut variables = Vec::new();
    for line in lines(source) {
        match pair('=', line) {
            Ok((_, (name, value))) => variables.push((name.into(), value.into())),
            Err(_) => problems.push(
                (source.span_of(line).error("this line sets no variable"))
                    .help("write NAME=VALUE; jobs inherit nothing from the mom"),
            ),
        }
    }
    variables
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::syntax::{Severity, examples};

    fn first_error<T>(
        parse: fn(&Arc<Source>, &mut Vec<Diagnostic>) -> T,
        text: &str,
    ) -> Option<String> {
        let mut problems = Vec::new();
        parse(&Source::new("file", text), &mut problems);
        problems.into_iter().find(|it| it.severity == Severity::Error).map(|it| it.to_string())
    }

    #[test]
    fn the_grammars_examples_hold() {
        examples::check(include_str!("../../grammar/mom-config.ebnf"), |text| {
            first_error(parse, text)
        });
        examples::check(include_str!("../../grammar/pbs-environment.ebnf"), |text| {
            first_error(parse_environment, text)
        });
    }

    #[test]
    fn what_is_not_in_force_is_named_and_the_rest_is_read() {
        let text = "$logevent 255\r\n$PBSSERVER\thead:1500 # main\r\n$pbsserver spare\r\n\
                    $usecpp a:/b /c\r\n  $usecp *.lab:/home /nfs/home\r\n$source_login_batch False";
        let mut problems = Vec::new();
        let config = parse(&Source::new("config", text), &mut problems);
        assert!(config.jobs.skip_login);
        assert_eq!(config.server, Some(("head".into(), Some(1500))));
        let (hosts, there, here) = ("*.lab".into(), "/home".into(), "/nfs/home".into());
        assert_eq!(config.jobs.shared_folders, [SharedFolder { hosts, there, here }]);
        assert_eq!(
            problems.iter().map(ToString::to_string).collect::<Vec<_>>(),
            [
                "config:1: warning: $logevent is not in force",
                "config:3: warning: only the first server, head, is used",
                "config:4: warning: $usecpp is not in force; did you mean $usecp?",
            ]
        );
    }
}
