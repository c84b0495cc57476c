//! The command that runs a job's script.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Context, ensure};
use itertools::Itertools;

use super::account::Account;
use super::environment::Environment;
use crate::mom::launch::Launch;
use crate::sys::spawn::Program;

/// Keeps the line for a login shell within what a pipe holds.
const MAX_ARGUMENTS: usize = 1000;

/// With its stdin.
pub fn of(
    launch: &Launch,
    account: &Account,
    script: &Path,
    environment: Environment,
) -> anyhow::Result<(Program, OwnedFd)> {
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
    let words = starter.into_iter().chain([program]).chain(rest).map(OsString::from).collect();
    if launch.has_login_shell() {
        return Ok(through_login_shell(&account.shell, words, environment)?);
    }
    let path = starter.unwrap_or(program).into();
    Ok((Program { path, words, environment }, File::open("/dev/null")?.into()))
}

/// The shell of an interactive job.
pub fn shell(launch: &Launch, account: &Account, environment: Environment) -> Program {
    let shell = OsString::from(&account.shell);
    let (path, mut words) = match &launch.place.settings().starter {
        Some(starter) => (starter.into(), vec![starter.into(), shell]),
        None if launch.has_login_shell() => (shell, vec![login_name(&account.shell)]),
        None => (shell.clone(), vec![shell]),
    };
    if let Some(line) = launch.job.interactive.as_ref().and_then(|it| it.command.as_ref()) {
        words.extend(["-c".into(), line.into()]);
    }
    Program { path, words, environment }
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
fn through_login_shell(
    shell: &Path,
    words: Vec<OsString>,
    mut environment: Environment,
) -> io::Result<(Program, OwnedFd)> {
    let names: Vec<_> = (0..words.len()).map(|n| format!("LANAI_{n}")).collect();
    let unset = names.iter().map(|name| format!("-u {name}")).join(" ");
    let line = names.iter().map(|name| format!("\"${name}\"")).join(" ");
    let (reader, mut writer) = io::pipe()?;
    writer.write_all(format!("exec /usr/bin/env {unset} -- {line} </dev/null\n").as_bytes())?;
    environment.extend(names.into_iter().map(OsString::from).zip(words));
    Ok((Program { path: shell.into(), words: vec![login_name(shell)], environment }, reader.into()))
}

#[cfg(test)]
mod tests {
    use std::os::fd::AsFd;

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
        let words = ["printf", "[%s]", "$(echo run); `x` \"'", "", "a\nb *"].map(OsString::from);
        let environment = [("PATH".into(), "/bin:/usr/bin".into())].into();
        let (program, stdin) =
            through_login_shell(Path::new("/bin/sh"), words.into(), environment).unwrap();
        let printed = crate::sys::spawn::tests::output(&program, stdin.as_fd()).unwrap();
        assert!(printed.ends_with("[$(echo run); `x` \"'][][a\nb *]"), "{printed}");
    }
}
