//! The site's submit filter: it gets qsub's arguments and the script, and prints the script to use.

use std::ffi::OsString;
use std::io::{Read, Seek, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, bail};

use crate::syntax::torque_cfg::TorqueConfig;
use crate::wire::MAX_SCRIPT;

/// Where Torque looks without `SUBMITFILTER`.
const USUAL: [&str; 2] = ["/usr/local/libexec/qsub_filter", "/usr/local/sbin/torque_submitfilter"];
/// The exit code by which a filter turns a job down.
const REJECTED: i32 = 255;

/// `None` if the site has no filter. `interactive` has the lines that go before the script of
/// `qsub -I`, which may come back empty.
pub fn apply(
    config: &TorqueConfig,
    arguments: &[OsString],
    interactive: Option<Vec<u8>>,
    script: &[u8],
) -> anyhow::Result<Option<Vec<u8>>> {
    let usual = || USUAL.into_iter().map(PathBuf::from).find(|path| path.exists());
    let Some(filter) = config.filter.as_ref().map(PathBuf::from).or_else(usual) else {
        return Ok(None);
    };
    // A file, so that a filter may read as much of it as it likes.
    let mut input = tempfile::tempfile().context("cannot make a file for the submit filter")?;
    input.write_all(&[interactive.as_deref().unwrap_or_default(), script].concat())?;
    input.rewind()?;
    // env, like a shell, runs a script that lacks `#!`.
    let mut command = Command::new("/usr/bin/env");
    let mut child =
        command.arg(&filter).args(arguments).stdin(input).stdout(Stdio::piped()).spawn()?;
    let mut printed = Vec::new();
    if let Some(stdout) = child.stdout.take() {
        stdout.take(MAX_SCRIPT as u64 + 1).read_to_end(&mut printed)?;
    }
    match child.wait()?.code() {
        _ if printed.len() > MAX_SCRIPT => {
            bail!("the submit filter {filter:?} printed more than {} MiB", MAX_SCRIPT >> 20)
        }
        Some(0) if printed.is_empty() && interactive.is_none() => {
            bail!("the submit filter {filter:?} printed no script")
        }
        Some(0) => Ok(Some(printed)),
        Some(REJECTED) => bail!(
            "Your job has been administratively rejected by the queueing system.\n\
             qsub: There may be a more detailed explanation prior to this notice."
        ),
        _ if !filter.exists() => bail!("invalid submit filter: {filter:?}"),
        _ => bail!("submit filter returned an error code, aborting job submission."),
    }
}
