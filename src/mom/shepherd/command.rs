//! The command that runs a job's script.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, ensure};
use itertools::Itertools;

use super::account::Account;
use super::environment::Environment;
use crate::mom::launch::Launch;

/// Keeps the line for a login shell within what a pipe holds.
const MAX_ARGUMENTS: usize = 1000;

pub fn of(
    launch: &Launch,
    account: &Account,
    script: &Path,
    environment: &Environment,
) -> anyhow::Result<Command> {
    let mut first_line = Vec::new();
    let file = account.identity.act(|| File::open(script))?;
    BufReader::new(file.take(4096)).read_until(b'\n', &mut first_line)?;
    // Read here and not by the kernel, so that the spool may be mounted noexec.
    let (program, option) = interpreter(&first_line).unwrap_or((account.shell.as_os_str(), None));
    let arguments = arguments(&launch.job.arguments)?;
    let inside = super::root::script(launch);
    let script = inside.as_deref().unwrap_or(script);
    let rest =
        option.into_iter().chain([script.as_os_str()]).chain(arguments.iter().map(OsStr::new));
    let starter = launch.place.settings().starter.as_ref().map(OsStr::new);
    let (program, rest) =
        (starter.unwrap_or(program), starter.map(|_| program).into_iter().chain(rest));
    let shell = launch.has_login_shell().then_some(&account.shell);
    let mut command = Command::new(shell.map_or(program, |shell| shell.as_os_str()));
    command.env_clear().envs(environment);
    match shell {
        Some(shell) => through_login_shell(&mut command, shell, [program].into_iter().chain(rest))?,
        None => _ = command.args(rest).stdin(Stdio::null()),
    }
    Ok(command)
}

/// The shell of an interactive job.
pub fn shell(launch: &Launch, account: &Account, environment: &Environment) -> Command {
    let starter = launch.place.settings().starter.as_ref();
    let mut command = Command::new(starter.map_or(account.shell.as_path(), Path::new));
    if starter.is_some() {
        command.arg(&account.shell);
    } else if launch.has_login_shell() {
        command.arg0(login_name(&account.shell));
    }
    if let Some(line) = launch.job.interactive.as_ref().and_then(|it| it.command.as_ref()) {
        command.arg("-c").arg(line);
    }
    command.env_clear().envs(environment);
    command
}

fn login_name(shell: &Path) -> OsString {
    let mut name = OsString::from("-");
    name.push(shell.file_name().unwrap_or_default());
    name
}

/// The program of a `#!` line, and its one argument.
fn interpreter(first_line: &[u8]) -> Option<(&OsStr, Option<&OsStr>)> {
    let line = first_line.strip_prefix(b"#!")?.trim_ascii();
    let mut parts = line.splitn(2, u8::is_ascii_whitespace).map(<[u8]>::trim_ascii);
    let program = parts.next().filter(|program| !program.is_empty())?;
    Some((OsStr::from_bytes(program), parts.next().map(OsStr::from_bytes)))
}

fn arguments(text: &str) -> anyhow::Result<Vec<String>> {
    let words = shlex::split(text).context("a quote in its arguments (-F) is not closed")?;
    ensure!(words.len() <= MAX_ARGUMENTS, "it has over {MAX_ARGUMENTS} arguments (-F)");
    Ok(words)
}

/// A name that starts with `-` and a command on stdin is the one way to a login shell that sh, csh
/// and fish share. The words travel in variables, so that the shell never reads them as code.
fn through_login_shell<'a>(
    command: &mut Command,
    shell: &Path,
    words: impl Iterator<Item = &'a OsStr>,
) -> io::Result<()> {
    let variables: Vec<_> =
        words.enumerate().map(|(n, word)| (format!("LANAI_{n}"), word)).collect();
    let unset = variables.iter().map(|(name, _)| format!("-u {name}")).join(" ");
    let words = variables.iter().map(|(name, _)| format!("\"${name}\"")).join(" ");
    let (reader, mut writer) = io::pipe()?;
    writeln!(writer, "exec /usr/bin/env {unset} -- {words} </dev/null")?;
    command.arg0(login_name(shell)).envs(variables).stdin(reader);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_line_is_read_as_the_kernel_reads_it() {
        let read = |line: &'static str| {
            let (program, option) = interpreter(line.as_bytes())?;
            Some((program.to_str().unwrap(), option.and_then(OsStr::to_str)))
        };
        assert_eq!(read("#!/bin/bash\n"), Some(("/bin/bash", None)));
        assert_eq!(read("#! /usr/bin/env \t-S a b \n"), Some(("/usr/bin/env", Some("-S a b"))));
        assert_eq!(read("#!\n"), None);
        assert_eq!(read("#PBS -N x\n"), None);
    }

    #[test]
    fn a_login_shell_takes_no_word_as_code() {
        let words = ["printf", "[%s]", "$(echo run); `x` \"'", "", "a\nb *"].map(OsStr::new);
        let mut command = Command::new("/bin/sh");
        command.env_clear().env("PATH", "/bin:/usr/bin");
        through_login_shell(&mut command, Path::new("/bin/sh"), words.into_iter()).unwrap();
        let printed = String::from_utf8(command.output().unwrap().stdout).unwrap();
        assert!(printed.ends_with("[$(echo run); `x` \"'][][a\nb *]"), "{printed}");
    }
}
