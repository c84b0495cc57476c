//! Where shepherds come from.
//!
//! Making a process takes longer than all else that a short job needs. So a shepherd that is done
//! waits a while for another job, and a new one is a fork of a process that has loaded the program
//! and the user database's modules. The mom cannot fork them itself, since it has threads. The
//! nursery holds nothing, and ends when its line is closed.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use nix::sys::stat::Mode;
use nix::unistd::Gid;
use socket2::Socket;
use tokio::process::Child;
use tokio::time::{sleep, timeout};

use super::line::{Duty, ToMom, ToShepherd};
use super::spool::{End, JobFolder};
use super::{Mom, shepherd};
use crate::model::ExitStatus;
use crate::sys::identity::Identity;
use crate::sys::parcel::{self, Parcel};
use crate::sys::spawn::Setup;
use crate::sys::{accounts, lock, process};

/// A shepherd waits for a job at least this long, and at most twice that.
const LINGER: Duration = Duration::from_secs(3);

/// The mom's end.
#[derive(Default)]
pub struct Nursery {
    process: Mutex<Option<(Socket, Child)>>,
    /// With the time when each was done. The last is taken first, so that spare ones grow old.
    idle: Mutex<Vec<(ToShepherd, Instant)>>,
}

impl Nursery {
    /// Gives a shepherd the job with this control pipe, which is closed if none takes it.
    pub fn order(
        &self,
        duty: Duty,
        folder: &JobFolder,
        control: BorrowedFd,
    ) -> io::Result<ToShepherd> {
        while let Some((line, _)) = lock(&self.idle).pop() {
            if line.order(duty, folder, control).is_ok() {
                return Ok(line);
            }
        }
        let (line, far) = ToShepherd::new()?;
        line.order(duty, folder, control)?;
        let mut process = lock(&self.process);
        let fork = |nursery: &Socket| parcel::send(nursery, b"fork", far.as_fd());
        // One that has died or is stuck is replaced.
        if process.as_ref().is_none_or(|(nursery, _)| fork(nursery).is_err()) {
            fork(&process.insert(Self::start()?).0)?;
        }
        Ok(line)
    }

    /// For a shepherd that has seen its job through.
    pub fn take_back(&self, line: ToShepherd) {
        lock(&self.idle).push((line, Instant::now()));
    }

    /// Says whether others are left.
    fn dismiss_the_longest_idle(&self) -> bool {
        let mut idle = lock(&self.idle);
        idle.retain(|(_, since)| since.elapsed() < LINGER);
        !idle.is_empty()
    }

    fn start() -> io::Result<(Socket, Child)> {
        let (near, far) = parcel::line()?;
        let mut command = command();
        command.stdin(OwnedFd::from(far)).stdout(Stdio::null()).stderr(Stdio::null());
        Setup::new(Identity::Own, Mode::empty()).impose_on(&mut command);
        process::restore_file_limit(&mut command);
        Ok((near, tokio::process::Command::from(command).spawn()?))
    }

    /// The shepherds that have jobs go on.
    pub async fn close(&self) {
        lock(&self.idle).clear();
        let Some((line, mut process)) = lock(&self.process).take() else { return };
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
    while jobs.changed().await.is_ok() {
        sleep(LINGER).await;
        while mom.nursery.dismiss_the_longest_idle() {
            sleep(LINGER).await;
        }
        if jobs.borrow().is_empty() {
            mom.nursery.close().await;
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
    while let Some(Parcel { file, .. }) = parcel::receive(io::stdin().as_fd())? {
        let line = ToMom::new(file);
        match process::fork_off() {
            Ok(process::Side::Parent) => {}
            Ok(process::Side::Child) => return shepherd::serve(&line),
            Err(error) => {
                let Ok(Some((Duty::Run, folder, _control))) = line.next_order() else { continue };
                line.hang_up();
                let why = format!("no process can be started for the job: {error}");
                // Without this only the reason is missing.
                let _ = folder.write_end(&End::failure(ExitStatus::RETRY, why));
            }
        }
    }
    Ok(())
}
