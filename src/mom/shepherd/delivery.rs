//! Copying spooled output to its place, as the job's user.

use std::ffi::{OsStr, OsString};
use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, ensure};
use nix::sys::stat::Mode;

use super::{Job, copier, environment};
use crate::model::{HostName, Timestamp};
use crate::mom::is_file_name;
use crate::sys::spawn::Setup;

const SCP_OPTIONS: [&str; 4] =
    ["-Bpr", "-oConnectTimeout=30", "-oServerAliveInterval=30", "-oControlPath=none"];

/// Whether the file was written at that time or later.
fn is_as_new_as(path: &Path, time: Option<Timestamp>) -> bool {
    time.is_some_and(|time| fs::metadata(path).is_ok_and(|file| file.mtime() >= time.0))
}

/// Opens a file of the user's choosing, which may be a pipe that nobody reads, or a terminal.
/// It is emptied, unless it was written since `adds_since`.
pub fn open(path: &Path, umask: u32, adds_since: Option<Timestamp>) -> io::Result<File> {
    let flags = libc::O_APPEND | libc::O_NONBLOCK | libc::O_NOCTTY;
    let mut options = File::options();
    options.write(true).create(true).truncate(!is_as_new_as(path, adds_since));
    options.mode(0o666 & !umask).custom_flags(flags).open(path)
}

/// If `to` is a folder, the copy is `name` in it.
pub fn copy(
    job: &Job,
    from: &Path,
    to: &Path,
    name: &str,
    adds_since: Option<Timestamp>,
) -> anyhow::Result<()> {
    let copied = job.account.identity.act(|| {
        if job.launch.place.settings().makes_output_folder {
            let mut folders = DirBuilder::new();
            folders.recursive(true).mode(0o777 & !job.umask).create(to.parent().unwrap_or(to))?;
        }
        let to = if to.is_dir() { to.join(name) } else { to.into() };
        let mut source = File::open(from)?;
        let mut copy = open(&to, job.umask, adds_since)?;
        io::copy(&mut source, &mut copy)?;
        // A file server may report a full disk only now.
        Ok(nix::unistd::close(copy)?)
    });
    copied.with_context(|| format!("cannot write {}", to.display()))
}

pub fn scp(
    job: &Job,
    from: &Path,
    host: &HostName,
    to: &Path,
    adds_since: Option<Timestamp>,
) -> anyhow::Result<()> {
    let copied = scp_target(host, to).and_then(|target| {
        let whole = adds_since.and_then(|since| after_earlier(job, from, &target, since).ok());
        transfer(job, whole.as_deref().unwrap_or(from).as_os_str(), &target)
    });
    copied.with_context(|| format!("cannot copy to {host}:{}", to.display()))
}

/// scp cannot add to a file. So this fetches it, and gives a file that has both.
fn after_earlier(
    job: &Job,
    own: &Path,
    target: &OsStr,
    since: Timestamp,
) -> anyhow::Result<PathBuf> {
    let whole = own.with_file_name("whole");
    job.spool_file(&whole)?;
    transfer(job, target, whole.as_os_str())?;
    let add = || io::copy(&mut File::open(own)?, &mut open(&whole, job.umask, Some(since))?);
    job.account.identity.act(add)?;
    Ok(whole)
}

/// One of the two is from [`scp_target`].
pub fn transfer(job: &Job, from: &OsStr, to: &OsStr) -> anyhow::Result<()> {
    let site_command = job.launch.place.settings().copy_command.split_first();
    let mut scp = Command::new(site_command.map_or("scp", |(program, _)| program));
    match site_command {
        Some((_, options)) => scp.args(options),
        None => scp.args(SCP_OPTIONS).arg("--"),
    };
    run(job, scp.arg(from).arg(to))
}

/// Runs a program that copies. The error is what it complained of.
pub fn run(job: &Job, command: &mut Command) -> anyhow::Result<()> {
    command.env_clear().envs(environment::base(&job.launch.place)).env("HOME", &job.account.home);
    command.current_dir("/").stdin(Stdio::null()).stdout(Stdio::null());
    Setup::new(job.account.identity.clone(), Mode::from_bits_truncate(job.umask))
        .impose_on(command);
    let program = command.get_program().to_owned();
    let child = command.stderr(Stdio::piped()).spawn();
    let child = child.with_context(|| format!("cannot run {program:?}"))?;
    let patience = Duration::from_secs(job.launch.place.settings().hook_time.0);
    let (status, complaint) = copier::wait(child, patience)?;
    let seconds = patience.as_secs();
    let status = status.with_context(|| {
        format!("{} was killed after {seconds} seconds without progress", program.display())
    })?;
    let complaint = complaint.trim().replace("\r\n", "\n").replace('\n', ", ");
    ensure!(status.success(), "{complaint}");
    Ok(())
}

/// Before OpenSSH 9, scp hands the path to a shell on the other host.
pub fn scp_target(host: &HostName, path: &Path) -> anyhow::Result<OsString> {
    ensure!(is_file_name(host.as_str()), "that is not a host name");
    let plain = |byte: &u8| {
        !byte.is_ascii() || byte.is_ascii_alphanumeric() || b"/._-+=,:@%[] ".contains(byte)
    };
    let special = path.as_os_str().as_bytes().iter().find(|byte| !plain(byte));
    ensure!(special.is_none(), "a shell there might act on a character in the path");
    let mut target = OsString::from(format!("{host}:"));
    target.push(path);
    Ok(target)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scp_is_given_neither_an_option_nor_code() {
        let target = |host: &str, path: &str| scp_target(&host.into(), Path::new(path)).ok();
        assert_eq!(target("head", "/work/7[1].log").unwrap(), "head:/work/7[1].log");
        assert_eq!(target("-oProxyCommand=x", "/a"), None);
        for path in ["/a;b", "/$(a)", "/`a`", "/a\nb", "/a|b", "/a>b"] {
            assert_eq!(target("head", path), None, "{path}");
        }
    }
}
