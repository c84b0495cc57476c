//! Where shepherds come from.
//!
//! Loading the program and the user database's modules takes longer than all else that a short job
//! needs. So one process does that, and each shepherd is a fork of it. The mom cannot fork them
//! itself, since it has threads. The nursery holds nothing, and ends when its line is closed.

use std::ffi::OsStr;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use nix::sys::stat::Mode;
use nix::unistd::{Gid, dup2_stdin, dup2_stdout};
use socket2::Socket;
use tokio::process::Child;
use tokio::time::timeout;

use super::Mom;
use super::requests::lock;
use super::shepherd::{self, Duty};
use super::spool::{End, JobFolder};
use crate::model::ExitStatus;
use crate::sys::identity::Identity;
use crate::sys::parcel::{self, Parcel};
use crate::sys::{accounts, process};

/// A mom that has had no job for this long closes its nursery.
const LINGER: Duration = Duration::from_secs(5);

/// The mom's end.
#[derive(Default)]
pub struct Nursery(Mutex<Option<(Socket, Child)>>);

impl Nursery {
    /// Asks for a shepherd with this stdin and stdout. Both are closed if none comes of it.
    pub fn order(&self, duty: Duty, folder: &JobFolder, files: [BorrowedFd; 2]) -> io::Result<()> {
        let words = [&[duty as u8], folder.0.as_os_str().as_bytes()].concat();
        let mut open = lock(&self.0);
        // One that has died or is stuck is replaced.
        if open.as_ref().is_some_and(|(line, _)| parcel::send(line, &words, files).is_ok()) {
            return Ok(());
        }
        let (line, _) = open.insert(Self::start()?);
        parcel::send(line, &words, files)
    }

    fn start() -> io::Result<(Socket, Child)> {
        let (near, far) = parcel::line()?;
        let mut command = command();
        command.stdin(OwnedFd::from(far)).stdout(Stdio::null()).stderr(Stdio::null());
        process::isolate(&mut command, Identity::Own, Mode::empty());
        process::restore_file_limit(&mut command);
        Ok((near, tokio::process::Command::from(command).spawn()?))
    }

    /// Its shepherds go on.
    pub async fn close(&self) {
        let Some((line, mut process)) = lock(&self.0).take() else { return };
        drop(line);
        let _ = timeout(Duration::from_secs(1), process.wait()).await;
    }
}

fn command() -> Command {
    // This is the mom's own binary even after an upgrade has replaced the file.
    let mut command = Command::new("/proc/self/exe");
    command.arg0("lanai").arg("shepherd").env_clear().current_dir("/");
    command
}

pub(super) async fn close_when_idle(mom: Arc<Mom>) {
    let mut jobs = mom.jobs.subscribe();
    loop {
        if timeout(LINGER, jobs.changed()).await.is_err() {
            if jobs.borrow().is_empty() {
                mom.nursery.close().await;
            }
            let _ = jobs.changed().await;
        }
    }
}

/// The nursery's end, whose line is stdin.
pub fn run(preloads: bool) -> anyhow::Result<()> {
    nix::sys::prctl::set_name(c"lanai")?;
    if preloads {
        accounts::other_groups(&accounts::own_name(), Gid::effective());
        // A module that starts threads would not work in a fork, so each shepherd must load it.
        if process::has_threads()? {
            return Err(command().arg("--no-preload").exec().into());
        }
    }
    while let Some(Parcel { bytes, files }) = parcel::receive(io::stdin().as_fd())? {
        let Some((duty, folder)) = bytes.split_first() else { continue };
        let duty = if *duty == Duty::Run as u8 { Duty::Run } else { Duty::Salvage };
        let folder = JobFolder(OsStr::from_bytes(folder).into());
        match process::fork_off() {
            Ok(process::Side::Parent) => {}
            Ok(process::Side::Child) => {
                let [control, news] = files;
                dup2_stdin(control).and_then(|()| dup2_stdout(news))?;
                return shepherd::run(duty, folder.0);
            }
            Err(error) if matches!(duty, Duty::Run) => {
                let why = format!("no process can be started for the job: {error}");
                // Without this the job counts as lost.
                let _ = folder.write_end(&End::failure(ExitStatus::RETRY, why));
            }
            Err(_) => {}
        }
    }
    Ok(())
}
