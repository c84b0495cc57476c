//! Copying spooled output to its place, as the job's user.

use std::ffi::{OsStr, OsString};
use std::fs::{DirBuilder, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, ensure};
use nix::sys::stat::Mode;

use super::{Job, environment};
use crate::model::HostName;
use crate::mom::is_file_name;
use crate::sys::process;

const SCP_OPTIONS: [&str; 4] =
    ["-Bpr", "-oConnectTimeout=30", "-oServerAliveInterval=30", "-oControlPath=none"];

/// Opens a file of the user's choosing, which may be a pipe that nobody reads, or a terminal.
pub fn open(path: &Path, umask: u32) -> io::Result<File> {
    let flags = libc::O_APPEND | libc::O_NONBLOCK | libc::O_NOCTTY;
    let mut options = File::options();
    options
        .write(true)
        .create(true)
        .truncate(true)
        .mode(0o666 & !umask)
        .custom_flags(flags)
        .open(path)
}

/// If `to` is a folder, the copy is `name` in it.
pub fn copy(job: &Job, from: &Path, to: &Path, name: &str) -> anyhow::Result<()> {
    let copied = job.account.identity.act(|| {
        if job.launch.place.settings().makes_output_folder {
            let mut folders = DirBuilder::new();
            folders.recursive(true).mode(0o777 & !job.umask).create(to.parent().unwrap_or(to))?;
        }
        let to = if to.is_dir() { to.join(name) } else { to.into() };
        let mut source = File::open(from)?;
        let mut copy = open(&to, job.umask)?;
        io::copy(&mut source, &mut copy)?;
        // A file server may report a full disk only now.
        Ok(nix::unistd::close(copy)?)
    });
    copied.with_context(|| format!("cannot write {}", to.display()))
}

pub fn scp(job: &Job, from: &Path, host: &HostName, to: &Path) -> anyhow::Result<()> {
    let copied = scp_target(host, to).and_then(|target| transfer(job, from.as_os_str(), &target));
    copied.with_context(|| format!("cannot copy to {host}:{}", to.display()))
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
    process::isolate(command, job.account.identity.clone(), Mode::from_bits_truncate(job.umask));
    let result =
        command.output().with_context(|| format!("cannot run {:?}", command.get_program()))?;
    let complaint = String::from_utf8_lossy(&result.stderr);
    let complaint: String = complaint.trim().chars().take(500).collect();
    ensure!(result.status.success(), "{}", complaint.replace("\r\n", "\n").replace('\n', ", "));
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
