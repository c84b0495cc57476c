//! A mom's files: `mom_priv/config` and `pbs_environment`.

mod figures;
mod settings;
mod table;

use std::sync::Arc;

pub use figures::{Factor, LoadRule};
use nom::bytes::complete::{take_till1, take_while1};
use nom::character::complete::char;
use nom::combinator::{all_consuming, opt, rest};
use nom::sequence::{preceded, separated_pair};
use nom::{IResult, Parser};
pub use settings::*;

use super::{Diagnostic, Source, closest};

/// The lines that say something, without their comments.
fn lines(source: &Source) -> impl Iterator<Item = &str> {
    let lines = source.text.split(['\n', '\r']).map(str::trim);
    lines.filter(|line| !line.is_empty() && !line.starts_with('#'))
}

fn server(text: &str) -> IResult<&str, (&str, Option<u16>)> {
    let host = take_while1(|c: char| c.is_ascii_alphanumeric() || "._-".contains(c));
    all_consuming((host, opt(preceded(char(':'), nom::character::complete::u16)))).parse(text)
}

fn pair(separator: char, text: &str) -> IResult<&str, (&str, &str)> {
    let name = take_till1(|c: char| c == separator || c.is_whitespace());
    separated_pair(name, char(separator), rest).parse(text)
}

impl MomConfig {
    pub fn amended(mut self, source: &Arc<Source>, problems: &mut Vec<Diagnostic>) -> Self {
        problems.extend(lines(source).filter_map(|line| self.read(source, line).err()));
        self
    }

    fn read(&mut self, source: &Arc<Source>, line: &str) -> Result<(), Diagnostic> {
        let span = source.span_of(line);
        let mut words = line.split('#').next().unwrap_or(line).split_whitespace();
        let keyword = words.next().unwrap_or(line);
        let values: Vec<_> = words.collect();
        match keyword.to_lowercase().as_str() {
            "$pbsserver" => {
                for name in values.join(" ").split(',') {
                    let (_, (host, port)) = server(name.trim()).map_err(|_| {
                        let problem = span.error("$pbsserver names no server");
                        problem.help("write $pbsserver HOST[:PORT]")
                    })?;
                    self.servers.push((host.into(), port));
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
            lower if lower.starts_with("size[fs=") => {
                let folder = keyword.split_once('=').and_then(|(_, rest)| rest.strip_suffix(']'));
                let folder = folder.filter(|folder| folder.starts_with('/'));
                let folder = folder.ok_or_else(|| span.error("write it like size[fs=/scratch]"))?;
                self.node.sized_folder = Some(folder.into());
            }
            lower => {
                let Some((name, set)) = table::KEYWORDS.iter().find(|(name, _)| *name == lower)
                else {
                    let known = table::KEYWORDS.iter().map(|(name, _)| *name);
                    let meant = closest(lower, known.chain(["$pbsserver", "$usecp"]));
                    let meant = meant.map(|meant| format!("did you mean {meant}?"));
                    let warning =
                        span.warning(format!("{} is not in force", keyword.escape_debug()));
                    return Err(match table::advice(lower).map(Into::into).or(meant) {
                        Some(help) => warning.help(help),
                        None => warning,
                    });
                };
                set(self, &values.join(" "))
                    .map_err(|it| span.error(format!("{name} needs {it}")))?;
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

    fn parse(source: &Arc<Source>, problems: &mut Vec<Diagnostic>) -> MomConfig {
        MomConfig::default().amended(source, problems)
    }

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
        examples::check(include_str!("../../../grammar/mom-config.ebnf"), |text| {
            first_error(parse, text)
        });
        examples::check(include_str!("../../../grammar/pbs-environment.ebnf"), |text| {
            first_error(parse_environment, text)
        });
    }

    #[test]
    fn a_comment_ends_with_a_bare_carriage_return() {
        let source = Source::new("config", "# The server\r$pbsserver head\r");
        assert_eq!(parse(&source, &mut Vec::new()).servers, [("head".into(), None)]);
    }

    #[test]
    fn values_are_read_as_torque_writes_them() {
        let text = "$node_check_interval 4,JobStart\n$ignmem 1\n$igncput true\n$ignmem off\n\
                    $job_output_file_umask 027\nsize[fs=/Scratch]\n$rcpcmd /bin/scp  -rpB\n\
                    $prologalarm 0";
        let mut problems = Vec::new();
        let MomConfig { node, jobs, .. } = parse(&Source::new("config", text), &mut problems);
        assert_eq!(node.health, HealthCheck { interval: 4, at_job_start: true, ..<_>::default() });
        assert_eq!(node.sized_folder.unwrap(), "/Scratch");
        assert_eq!((jobs.unenforced, jobs.umask), (vec![Limit::CpuTime], Some(0o27)));
        assert_eq!(jobs.copy_command, ["/bin/scp", "-rpB"]);
        assert_eq!(
            (problems[0].to_string().as_str(), jobs.hook_time.0),
            ("config:8: error: $prologalarm needs a number of seconds above 0", 300)
        );
    }

    #[test]
    fn what_is_not_in_force_is_named_and_the_rest_is_read() {
        let text = "$logevent 255\r\n$PBSSERVER\thead:1500 # main\r\n$pbsserver spare\r\n\
                    $usecpp a:/b /c\r\n  $usecp *.lab:/home /nfs/home\r\n$source_login_batch False";
        let mut problems = Vec::new();
        let config = parse(&Source::new("config", text), &mut problems);
        assert!(config.jobs.skip_login);
        assert_eq!(config.servers, [("head".into(), Some(1500)), ("spare".into(), None)]);
        let (hosts, there, here) = ("*.lab".into(), "/home".into(), "/nfs/home".into());
        assert_eq!(config.jobs.shared_folders, [SharedFolder { hosts, there, here }]);
        assert_eq!(
            problems.iter().map(ToString::to_string).collect::<Vec<_>>(),
            [
                "config:1: warning: $logevent is not in force; the mom logs to stderr, at the level in LANAI_LOG",
                "config:4: warning: $usecpp is not in force; did you mean $usecp?",
            ]
        );
    }
}
