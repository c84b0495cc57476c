//! `qmgr`: shows and changes the settings of the server, its queues and its nodes.

mod listing;

use std::fmt::Display;
use std::io::{self, BufRead, BufReader, IsTerminal, Read};
use std::ops::ControlFlow;
use std::process::ExitCode;

use nom::Offset;

use super::client::ClientError;
use super::output::{self, printable};
use super::status::{self, Servers};
use crate::model::HostName;
use crate::syntax::Source;
use crate::syntax::qmgr::{self, Action, Active, Command, Order, Statement, Target};
use crate::sys::clock;
use crate::wire::{Answer, Body, Code, ManageAction, Object, ObjectKind, Rejection};

const MAX_COMMAND: usize = crate::wire::dis::MAX_VALUE;

const HELP: &str = "\
create queue|node NAME [ATTRIBUTE = VALUE, ...]
delete queue|node NAME
set    server|queue NAME|node NAME ATTRIBUTE =|+=|-= VALUE, ...
unset  server|queue NAME|node NAME ATTRIBUTE, ...
list   server|queue [NAME]|node [NAME] [ATTRIBUTE, ...]
print  as list, but writes the commands that make the objects
active queue|node|server NAME   for the commands that name none
quit

Words may be cut short: `p s` is `print server`. NAME may be a list, such as a,b@head.
Quote a value that has a blank, a comma, `;` or `#`.
";

/// Show and change the settings of the server, its queues and its nodes
#[derive(clap::Args)]
#[command(args_override_self = true, after_help = HELP)]
pub struct Args {
    /// Run this command; otherwise commands come from standard input
    #[arg(short)]
    command: Option<String>,
    /// Stop at the first failure
    #[arg(short)]
    abort: bool,
    /// Echo each command
    #[arg(short)]
    echo: bool,
    /// Only check the syntax
    #[arg(short = 'n')]
    check_only: bool,
    /// Print no error messages
    #[arg(short = 'z')]
    quiet: bool,
    /// Write the output of list and print as JSON
    #[arg(long)]
    json: bool,
    /// The servers to manage, if not the default one
    #[arg(value_name = "SERVER")]
    servers: Vec<String>,
}

/// The exit codes.
#[derive(Clone, Copy)]
enum Failure {
    AbortedOnSyntax = 1,
    Command = 2,
    Connection = 3,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut session = Session {
        args: &args,
        servers: Servers::default(),
        active: Active::default(),
        failure: None,
    };
    match &args.command {
        Some(command) => drop(session.run(command, None)?),
        None => session.read_input()?,
    }
    Ok(session.failure.map_or(ExitCode::SUCCESS, |failure| ExitCode::from(failure as u8)))
}

struct Session<'a> {
    args: &'a Args,
    servers: Servers,
    active: Active,
    failure: Option<Failure>,
}

impl Session<'_> {
    fn read_input(&mut self) -> io::Result<()> {
        let prompting = io::stdin().is_terminal() && io::stdout().is_terminal();
        let mut input = BufReader::new(io::stdin());
        let (mut pending, mut line) = (Vec::new(), 1);
        loop {
            if input.buffer().is_empty() {
                // The wait for input may outlast a server's patience.
                self.servers = Servers::default();
            }
            if prompting {
                output::print(if pending.is_empty() { "Qmgr: " } else { "Qmgr< " })?;
            }
            let room = (MAX_COMMAND + 1).saturating_sub(pending.len()) as u64;
            let ended = (&mut input).take(room).read_until(b'\n', &mut pending)? == 0;
            if pending.len() > MAX_COMMAND {
                let most = MAX_COMMAND >> 20;
                return Err(io::Error::other(format!("line {line} has more than {most} MiB")));
            }
            if !ended && (pending.ends_with(b"\\\n") || pending.ends_with(b"\\\r\n")) {
                continue;
            }
            let script = String::from_utf8_lossy(&pending);
            if self.run(&script, Some(line).filter(|_| !prompting))?.is_break() || ended {
                return Ok(());
            }
            if prompting {
                self.failure = None;
            }
            line += script.lines().count();
            pending.clear();
        }
    }

    /// `first_line` is the place of `script` in the input, if that is worth telling.
    fn run(&mut self, script: &str, first_line: Option<usize>) -> io::Result<ControlFlow<()>> {
        let source = Source::new("", script);
        for Statement { text, command } in qmgr::statements(&source.text) {
            if self.args.echo {
                output::print(&format!("{text}\n"))?;
            }
            match command {
                Ok(Command::Quit) => return Ok(ControlFlow::Break(())),
                Ok(_) if self.args.check_only => {}
                Ok(Command::Help) => output::print(HELP)?,
                Ok(Command::Act(order)) if order.action == Action::Activate => {
                    self.active.set(&order);
                    if order.targets.is_empty() {
                        output::print(&self.active.listing(order.kind))?;
                    }
                }
                Ok(Command::Act(order)) => self.obey(text, &order)?,
                Err(error) => {
                    let within = source.span_of(error.at).line().line as usize - 1;
                    let place = first_line.map(|first| format!(" (line {})", first + within));
                    let what = format!("{}{}", error.fault, place.unwrap_or_default());
                    let failure =
                        if self.args.abort { Failure::AbortedOnSyntax } else { Failure::Command };
                    self.fail(failure, syntax_error(&what, text, text.offset(error.at)));
                }
            }
            if self.has_aborted() {
                return Ok(ControlFlow::Break(()));
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    fn obey(&mut self, text: &str, order: &Order<'_>) -> io::Result<()> {
        let (args, active) = (self.args, self.active.clone());
        let targets = active.targets(order).unwrap_or_else(|fault| {
            self.fail(Failure::Command, fault);
            Vec::new()
        });
        for target in &targets {
            let servers = match (target.server, &args.servers[..]) {
                (None, named @ [_, ..]) => named.iter().map(|it| Some(it.as_str())).collect(),
                (server, _) => vec![server],
            };
            for server in servers {
                self.obey_at(text, order, Target { server, ..*target })?;
                if self.has_aborted() {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    fn obey_at(&mut self, text: &str, order: &Order<'_>, target: Target<'_>) -> io::Result<()> {
        let about = format!("qmgr obj={} svr={}", target.name, target.server.unwrap_or("default"));
        let found = match order.action {
            Action::Change(verb) => {
                let body = Body::Manage(ManageAction::Manager, order.manage(verb, target));
                let answer = self.servers.ask(target.server, |client| client.call(body, None));
                if let Ok(Answer::Text(warning)) = &answer {
                    self.complain(format_args!("{about}: {warning}"));
                }
                answer.map(|_| None)
            }
            _ => self.look_up(order, target).map(Some),
        };
        match found {
            Ok(None) => {}
            Ok(Some(objects)) => self.show(order.action, &objects)?,
            Err(ClientError::Rejected(rejection)) => {
                let message = unknown_attribute(text, order, &rejection);
                self.fail(Failure::Command, message.unwrap_or(format!("{about}: {rejection}")));
            }
            Err(error) => self.fail(Failure::Connection, format_args!("qmgr: {error}")),
        }
        Ok(())
    }

    fn look_up(&mut self, order: &Order<'_>, at: Target<'_>) -> Result<Vec<Object>, ClientError> {
        let mut wanted = order.attributes.clone();
        // Only the server can tell `list server head` from `list server scheduling`.
        if let (ObjectKind::Server, [word]) = (order.kind, &order.places[..]) {
            let server = HostName::from(&*self.servers.describe(at.server)?.name);
            if server.is_same_host(&HostName::from(*word)) {
                wanted.clear();
            }
        }
        self.servers.ask(at.server, |client| {
            let mut objects = Vec::new();
            if (order.action, order.kind) == (Action::Print, ObjectKind::Server)
                && wanted.is_empty()
            {
                objects = client.status(ObjectKind::Queue, "", Vec::new())?;
            }
            objects.extend(client.status(order.kind, at.name, wanted)?);
            Ok(objects)
        })
    }

    fn show(&self, action: Action, objects: &[Object]) -> io::Result<()> {
        if self.args.json {
            return status::print_json(objects);
        }
        let zone = clock::local_zone();
        output::print(&if action == Action::Print {
            objects.chunk_by(|a, b| a.kind == b.kind).map(listing::print).collect::<String>()
        } else {
            objects.iter().map(|object| listing::list(object, &zone)).collect()
        })
    }

    fn has_aborted(&self) -> bool {
        self.args.abort && self.failure.is_some()
    }

    fn fail(&mut self, failure: Failure, message: impl Display) {
        self.failure.get_or_insert(failure);
        self.complain(message);
    }

    fn complain(&self, message: impl Display) {
        if !self.args.quiet {
            output::complain(message);
        }
    }
}

/// Three lines: what is wrong, the line of `command` that holds byte `at`, and a caret there.
fn syntax_error(what: &str, command: &str, at: usize) -> String {
    let (before, after) = command.split_at_checked(at).unwrap_or((command, ""));
    let visible =
        |text: Option<&str>| printable(&text.unwrap_or("").replace('\t', " ")).into_owned();
    let (before, after) = (visible(before.rsplit('\n').next()), visible(after.lines().next()));
    let indent = " ".repeat(before.chars().count());
    format!("qmgr: Syntax error - {what}\n{before}{after}\n{indent}^")
}

/// Torque's qmgr knows the attributes itself, so scripts know this refusal as a syntax error.
fn unknown_attribute(command: &str, order: &Order<'_>, rejection: &Rejection) -> Option<String> {
    if rejection.code != Code::UNKNOWN_ATTRIBUTE || !matches!(order.action, Action::Change(_)) {
        return None;
    }
    // A suggestion comes after the name that it corrects.
    let words: Vec<_> = rejection.text.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
    let (place, _) = order.places.iter().zip(&order.attributes).min_by_key(|(_, attribute)| {
        words.iter().position(|word| *word == attribute.name).unwrap_or(usize::MAX)
    })?;
    let after = command.get(command.offset(place) + place.len()..)?.trim_start_matches([' ', '\t']);
    let error = syntax_error("cannot locate attribute", command, command.offset(after));
    Some(format!("{error}\n{}", rejection.detail()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(command: &str, rejection: &Rejection) -> Option<String> {
        let Ok(Command::Act(order)) = qmgr::statements(command).remove(0).command else { panic!() };
        unknown_attribute(command, &order, rejection)
    }

    #[test]
    fn an_unknown_attribute_reads_as_in_torque() {
        let rejection = Code::UNKNOWN_ATTRIBUTE.because("no attribute nosuch");
        assert_eq!(
            refusal("set server nosuch = 1", &rejection).unwrap(),
            "qmgr: Syntax error - cannot locate attribute
set server nosuch = 1
                  ^
no attribute nosuch"
        );
        assert_eq!(refusal("set server nosuch = 1", &Code::BAD_VALUE.plain()), None);
    }

    #[test]
    fn the_caret_marks_the_attribute_that_the_server_names() {
        let rejection = Code::UNKNOWN_ATTRIBUTE.because("`startd`; did you mean started?");
        let message = refusal("s q é started=1, \\\n\tx=é, startd=1", &rejection).unwrap();
        assert_eq!(message.lines().collect::<Vec<_>>()[1..3], [" x=é, startd=1", "            ^"]);
    }
}
