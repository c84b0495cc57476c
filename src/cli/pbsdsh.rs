//! `pbsdsh`.

use std::convert::Infallible;
use std::env;
use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use bstr::BString;
use clap::ArgAction;

use super::output;
use crate::mom::errand::{Layout, Seat};
use crate::mom::task::{Event, Party, Program};

/// How long the tasks get to end after they were passed a signal.
pub const GRACE: Duration = Duration::from_secs(5);

/// Run a program on each core of this job
#[derive(clap::Args)]
#[command(disable_help_flag = true, args_override_self = true)]
pub struct Args {
    /// Only on the first COPIES cores
    #[arg(short, conflicts_with = "node", value_parser = clap::value_parser!(u32).range(1..))]
    copies: Option<u32>,
    /// Only on this core, counted from 0 as the lines of $PBS_NODEFILE
    #[arg(short)]
    node: Option<usize>,
    /// Only on the first core of this host, or on its Nth
    #[arg(short, value_name = "HOST[/N]")]
    host: Option<String>,
    /// Once on each host
    #[arg(short)]
    unique: bool,
    /// One after the other
    #[arg(short)]
    serial: bool,
    /// Print the output here, and not to the job's files
    #[arg(short)]
    output_here: bool,
    /// Pass on these variables
    #[arg(short = 'e', value_name = "NAME[=VALUE],...", value_delimiter = ',')]
    variables: Vec<OsString>,
    /// Pass on all variables
    #[arg(short = 'E')]
    all_variables: bool,
    /// Tell of each task's start and end
    #[arg(short)]
    verbose: bool,
    /// Print help
    #[arg(long, action = ArgAction::Help)]
    help: (),
    /// The program and its arguments; no shell reads them
    #[arg(required = true, trailing_var_arg = true)]
    program: Vec<OsString>,
}

/// Scripts look for Torque's prefix.
fn tell(message: impl std::fmt::Display) {
    output::complain(format_args!("pbsdsh(): {message}"));
}

/// As in Torque, the tasks' exit codes do not make it fail.
pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    Ok(distribute(&args).unwrap_or_else(|error| {
        tell(format_args!("{error:#}"));
        ExitCode::FAILURE
    }))
}

fn distribute(args: &Args) -> anyhow::Result<ExitCode> {
    let command = args.program.iter().map(|word| word.as_bytes().into()).collect();
    let program = Program { command, variables: args.environment() };
    let mut party = Party::<Infallible>::new()?;
    let (first, seats) = args.seats(&party.layout)?;
    let mut streams: [Box<dyn Write>; 2] = match args.output_here {
        true => [Box::new(io::stdout()), Box::new(io::stderr())],
        false => party.job_streams(),
    };
    let (mut code, mut deadline) = (ExitCode::SUCCESS, None);
    let at_once = if args.serial { 1 } else { seats.len().max(1) };
    for (first, seats) in (first..).step_by(at_once).zip(seats.chunks(at_once)) {
        let first_number = party.start(program.clone(), seats)?;
        let place = |number: u64| (number - first_number) as usize;
        while !party.is_idle()
            && let Some(event) = party.next(deadline)
        {
            match event {
                Event::Started(task, link) => {
                    link.close_input();
                    if args.verbose {
                        tell(format_args!("spawned task {}", first + place(task)));
                    }
                }
                Event::Output(_, stream, bytes) => {
                    let stream = &mut streams[stream as usize];
                    stream.write_all(&bytes).and(stream.flush())?;
                }
                Event::Ended(_, 0) if !args.verbose => {}
                Event::Ended(task, status) => {
                    tell(format_args!("task {} exit status {status}", first + place(task)));
                }
                Event::Lost(task, why) => {
                    let (host, _) = &party.layout.hosts[seats[place(task)].rank];
                    tell(format_args!("task {} is lost on {host}: {why}", first + place(task)));
                    code = ExitCode::FAILURE;
                }
                Event::Interrupted(signal) => {
                    for task in party.interrupt(signal) {
                        let task = first + place(task);
                        tell(format_args!("killing task {task} signal {}", signal as u8));
                    }
                    deadline.get_or_insert(Instant::now() + GRACE);
                }
            }
        }
        if deadline.is_some() {
            return Ok(ExitCode::FAILURE);
        }
    }
    Ok(code)
}

impl Args {
    /// With the number by which messages call the first.
    fn seats(&self, layout: &Layout) -> anyhow::Result<(usize, Vec<Seat>)> {
        let mut all = layout.seats();
        if self.unique && self.host.is_none() {
            all.retain(|seat| seat.core == Some(0));
        }
        let mut only = self.node;
        if let Some(text) = &self.host {
            let (name, core) = text.split_once('/').unwrap_or((text, "0"));
            let seat = Seat { rank: layout.rank_of(name)?, core: core.parse().ok() };
            let found = all.iter().position(|it| *it == seat);
            only = Some(found.with_context(|| format!("{text} not found among the job's cores"))?);
        }
        let (first, count) = match (only, self.copies) {
            (Some(only), _) => (only, 1),
            (None, copies) => (0, copies.map_or(all.len(), |copies| copies as usize)),
        };
        ensure!(first.saturating_add(count) <= all.len(), "only {} nodes available", all.len());
        Ok((first, all.into_iter().skip(first).take(count).collect()))
    }

    fn environment(&self) -> Vec<BString> {
        let pair =
            |name: &OsStr, value: OsString| [name.as_bytes(), b"=", &value.into_vec()].concat();
        let all = env::vars_os().filter(|_| self.all_variables);
        let named = self.variables.iter().map(|item| match item.as_bytes().contains(&b'=') {
            true => item.as_bytes().into(),
            false => pair(item, env::var_os(item).unwrap_or_default()),
        });
        all.map(|(name, value)| pair(&name, value)).chain(named).map(Into::into).collect()
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;
    use itertools::Itertools;

    use super::*;

    #[derive(Parser)]
    #[command(disable_help_flag = true)]
    struct Line {
        #[command(flatten)]
        args: Args,
    }

    fn seats(options: &str) -> String {
        let words = format!("pbsdsh {options} ls -n 9");
        let args = Line::try_parse_from(words.split_whitespace()).unwrap().args;
        assert_eq!(args.program, ["ls", "-n", "9"]);
        let hosts = vec![("n10.lab".into(), 2), ("n1.lab".into(), 3)];
        match args.seats(&Layout {
            hosts,
            suffix: "-ib".into(),
            streams: None,
            listen: [127, 0, 0, 1].into(),
        }) {
            Ok((first, seats)) => {
                let mut seats = seats.iter().map(|it| format!("{}/{}", it.rank, it.core.unwrap()));
                format!("{first}: {}", seats.join(" "))
            }
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn the_options_choose_cores() {
        for (options, chosen) in [
            ("", "0: 0/0 0/1 1/0 1/1 1/2"),
            ("-c 3", "0: 0/0 0/1 1/0"),
            ("-n 3", "3: 1/1"),
            ("-u", "0: 0/0 1/0"),
            ("-u -n 1", "1: 1/0"),
            ("-h n1", "2: 1/0"),
            ("-h n1.lab/2", "4: 1/2"),
            ("-n 5", "only 5 nodes available"),
            ("-uc3", "only 2 nodes available"),
            ("-h n1/3", "n1/3 not found among the job's cores"),
            ("-h n2", "n2 not found among the hosts in $PBS_NODEFILE"),
        ] {
            assert_eq!(seats(options), chosen, "{options}");
        }
    }
}
