//! The sandbox's daemons: starting them, noticing their deaths, and leaving none behind.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fmt;
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;

use anyhow::Context;
use nix::sys::signal::Signal;
use tokio::signal::unix::{self, SignalKind, signal};
use tokio::time::{Instant, sleep_until, timeout};

use super::endings::Endings;
use super::folder::Folder;
use crate::model::{Bytes, HostName};
use crate::sys::process;

/// A daemon that cannot stay up is not started more often than this.
const RESTART_PAUSE: Duration = Duration::from_millis(100);
/// How long the daemons of one kind have to end before they are killed.
const END_TIME: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Daemon {
    Server,
    Mom { name: HostName, cores: u32, memory: Bytes },
}

impl fmt::Display for Daemon {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Server => f.write_str("the server"),
            Self::Mom { name, .. } => write!(f, "the mom of {name}"),
        }
    }
}

pub enum Event {
    Died(Daemon),
    /// Any other child: the command, or an orphan.
    Ended(i32, ExitStatus),
    /// The sandbox is asked to end.
    Signalled(Signal),
}

pub struct Crew<'a> {
    folder: &'a Folder,
    /// The server's arguments that the user has chosen.
    for_server: Vec<OsString>,
    daemons: HashMap<i32, Daemon>,
    last_start: Instant,
    child_ended: unix::Signal,
    endings: Endings,
}

impl<'a> Crew<'a> {
    pub fn new(folder: &'a Folder, for_server: Vec<OsString>) -> std::io::Result<Self> {
        Ok(Self {
            folder,
            for_server,
            daemons: HashMap::new(),
            last_start: Instant::now(),
            child_ended: signal(SignalKind::child())?,
            endings: Endings::catch()?,
        })
    }

    fn log(&self, daemon: &Daemon) -> PathBuf {
        self.folder.home.path().join(if *daemon == Daemon::Server {
            "server.log"
        } else {
            "moms.log"
        })
    }

    /// The end of the daemon's log, to follow a message.
    pub fn last_words(&self, daemon: &Daemon) -> String {
        let log = fs::read_to_string(self.log(daemon)).unwrap_or_default();
        log.lines().last().map(|line| format!(": {line}")).unwrap_or_default()
    }

    pub fn start(&mut self, daemon: Daemon) -> anyhow::Result<()> {
        let mut command = Command::new(&self.folder.binary);
        match &daemon {
            Daemon::Server => {
                let listen =
                    format!("--listen=127.0.0.1:{}", self.folder.reusable_port().unwrap_or(0));
                command.args(["serve", "--sandbox", "--name=localhost", &listen]);
                command.args(&self.for_server)
            }
            Daemon::Mom { name, cores, memory } => command
                .args(["mom", "--sandbox", "-A", name.as_str()])
                .args([format!("--cores={cores}"), format!("--memory={}", memory.0)]),
        };
        let log = File::options().create(true).append(true).open(self.log(&daemon))?;
        // In a group of its own, so that Ctrl-C at the terminal reaches only the command.
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(log).process_group(0);
        // A sandbox inside a service does not speak for it.
        command.env_remove("NOTIFY_SOCKET");
        process::end_with_parent(self.folder.furnish(&mut command));
        let child = command.spawn().with_context(|| format!("cannot start {daemon}"))?;
        self.daemons.insert(child.id().cast_signed(), daemon);
        self.last_start = Instant::now();
        Ok(())
    }

    pub async fn restart(&mut self, daemon: Daemon) -> anyhow::Result<()> {
        sleep_until(self.last_start + RESTART_PAUSE).await;
        self.start(daemon)
    }

    pub async fn next_event(&mut self) -> Event {
        loop {
            if let Ok(Some((pid, status))) = process::reap() {
                return self.daemons.remove(&pid).map_or(Event::Ended(pid, status), Event::Died);
            }
            tokio::select! {
                _ = self.child_ended.recv() => {}
                signal = self.endings.next() => return Event::Signalled(signal),
            }
        }
    }

    /// Moms go first, so that the server hears of the jobs that they end.
    pub async fn dismiss(mut self) {
        self.end_all(|daemon| *daemon != Daemon::Server).await;
        self.end_all(|_| true).await;
        process::kill_descendants();
    }

    async fn end_all(&mut self, chosen: fn(&Daemon) -> bool) {
        for (pid, _) in self.daemons.iter().filter(|(_, daemon)| chosen(daemon)) {
            process::signal(*pid, Signal::SIGTERM as i32);
        }
        let all_ended = async {
            while self.daemons.values().any(chosen) {
                self.next_event().await;
            }
        };
        let _ = timeout(END_TIME, all_ended).await;
    }
}
