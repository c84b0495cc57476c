//! `pbs_tmrsh`.

use std::convert::Infallible;
use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::process::ExitCode;
use std::time::Instant;
use std::{env, thread};

use anyhow::{Context, bail, ensure};
use bstr::BString;

use super::output;
use super::pbsdsh::GRACE;
use crate::mom::Stream;
use crate::mom::errand::Seat;
use crate::mom::task::{Event, Link, Party, Program};
use crate::sys::accounts;
use crate::wire::task::TaskMessage;

/// As rsh's and ssh's own failures.
const FAILED: u8 = 255;

/// Run a command on a host of this job, in the place of rsh or ssh
#[derive(clap::Args)]
pub struct Args {
    /// Give the command no input
    #[arg(short)]
    no_input: bool,
    /// The user, who must be the job's
    #[arg(short = 'l')]
    user: Option<String>,
    /// MPICH gives ssh's option against X11
    #[arg(short = 'x', hide = true)]
    _no_x11: bool,
    /// One of those in $PBS_NODEFILE
    #[arg(value_name = "[USER@]HOST")]
    host: String,
    /// The words are joined, and read by your shell on that host
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    Ok(ExitCode::from(remote_shell(&args).unwrap_or_else(|error| {
        output::complain(format_args!("pbs_tmrsh: {error:#}"));
        FAILED
    })))
}

fn remote_shell(args: &Args) -> anyhow::Result<u8> {
    let (user, host) = args.host.split_once('@').unzip();
    let (host, own) = (host.unwrap_or(&args.host), accounts::own_name());
    let user = user.or(args.user.as_deref()).unwrap_or(own.as_str());
    ensure!(user == own.as_str(), "a task runs as the job's user, and not as {user}");
    let shell = env::var_os("SHELL").unwrap_or("/bin/sh".into());
    let words: Vec<BString> = args.command.iter().map(|word| word.as_bytes().into()).collect();
    let command = command(shell.as_bytes().into(), words);
    let mut party = Party::<Infallible>::new()?;
    let seat = Seat { rank: party.layout.rank_of(host)?, core: None };
    party.start(Program { command, variables: Vec::new() }, &[seat])?;
    let mut deadline = None;
    loop {
        match party.next(deadline).context("interrupted")? {
            Event::Started(_, link) => {
                let most = if args.no_input { 0 } else { u64::MAX };
                thread::spawn(move || pass_input(io::stdin().take(most), &link));
            }
            Event::Output(_, Stream::Stdout, bytes) => {
                io::stdout().write_all(&bytes).and(io::stdout().flush())?
            }
            Event::Output(_, Stream::Stderr, bytes) => io::stderr().write_all(&bytes)?,
            // As a shell reports a signal.
            Event::Ended(_, status @ 256..) => return Ok(u8::try_from(status - 128)?),
            Event::Ended(_, status) => return Ok(u8::try_from(status)?),
            Event::Lost(_, why) => bail!("the command is lost on {host}: {why}"),
            Event::Interrupted(signal) => {
                ensure!(!party.interrupt(signal).is_empty(), "interrupted");
                deadline.get_or_insert(Instant::now() + GRACE);
            }
        }
    }
}

fn pass_input(mut input: impl Read, link: &Link) -> io::Result<()> {
    let mut buffer = vec![0; 1 << 16];
    loop {
        let count = input.read(&mut buffer).unwrap_or(0);
        link.send(&TaskMessage::Input(buffer[..count].into()))?;
        if count == 0 {
            return Ok(());
        }
    }
}

/// PBS Pro's pbs_tmrsh uses no shell, so scripts written for it say `sh -c 'A B'`, which rsh would
/// tear apart.
fn command(shell: BString, words: Vec<BString>) -> Vec<BString> {
    match words.as_slice() {
        [program, option, script, ..]
            if program.ends_with(b"sh")
                && option == "-c"
                && !matches!(script.first(), Some(b'"' | b'\'')) =>
        {
            words
        }
        _ => vec![shell, "-c".into(), bstr::join(" ", words).into()],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shell_reads_the_words_unless_they_already_call_one() {
        let run =
            |words: &[&str]| command("csh".into(), words.iter().map(|&it| it.into()).collect());
        assert_eq!(run(&["orted", "-mca", "\"env\""]), ["csh", "-c", "orted -mca \"env\""]);
        assert_eq!(run(&["sh", "-c", "'echo a'"]), ["csh", "-c", "sh -c 'echo a'"]);
        assert_eq!(run(&["/bin/bash", "-c", "echo a"]), ["/bin/bash", "-c", "echo a"]);
    }
}
