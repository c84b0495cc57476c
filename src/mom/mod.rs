//! The node agent.
//!
//! The [`Mom`] answers the server's [`requests`] and sends it the node's [`status`]. A job that it
//! takes becomes a [`launch::Launch`] in the [`spool`], and runs under a [`shepherd`], a process
//! of its own that outlives the mom. A task per [`job`] follows that shepherd and hands over the
//! obituary. All that a restarted mom needs to know is in the spool.

mod amend;
mod control;
mod gpus;
mod job;
mod launch;
mod monitor;
mod requests;
pub mod shepherd;
mod spool;
mod status;

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
pub use launch::{DEFAULT_PATH, Place};
use nix::sys::stat::{Mode, umask};
pub use spool::is_file_name;
use spool::{JobName, Spool};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{Semaphore, watch};
use tokio::time::timeout;

use crate::model::{Bytes, HostName, MomPorts};
use crate::net::{Endpoint, Listener};
use crate::site::{self, Home};
use crate::sys::process;

/// How long the server gets to answer a status or an obituary.
const SERVER_TIME: Duration = Duration::from_secs(60);
/// How many obituaries may be on their way at once, since each takes a privileged port.
const OBITUARIES_AT_ONCE: usize = 16;

pub struct Settings {
    pub node: HostName,
    pub server: Endpoint,
    pub ports: MomPorts,
    pub machine: Machine,
    pub place: Place,
    /// Where the node's own gres.conf may be. The first that exists is read.
    pub gres_conf: Vec<std::path::PathBuf>,
}

#[derive(Clone, Copy)]
pub enum Machine {
    Real {
        listen: IpAddr,
    },
    /// One of several nodes that share this machine.
    Sandbox {
        cores: u32,
        memory: Bytes,
    },
}

struct Mom {
    settings: Settings,
    spool: Spool,
    /// Every committed job, until the server has its obituary.
    jobs: watch::Sender<BTreeMap<JobName, job::Entry>>,
    door: requests::Door,
    gpus: gpus::Watch,
    /// Changes whenever the server makes itself known.
    greeted: watch::Sender<()>,
    obituary_turns: Semaphore,
}

impl Settings {
    fn is_sandbox(&self) -> bool {
        matches!(self.machine, Machine::Sandbox { .. })
    }

    async fn listen(&self, home: &Home) -> anyhow::Result<Vec<Listener>> {
        let Machine::Real { listen } = self.machine else {
            let path = home.mom_socket(&self.node);
            let listener = Listener::unix(&path);
            return Ok(vec![listener.with_context(|| format!("cannot make {}", path.display()))?]);
        };
        let mut listeners = Vec::new();
        for (port, option) in [(self.ports.service, "-M"), (self.ports.manager, "-R")] {
            let address = SocketAddr::new(listen, port);
            listeners.push(Listener::tcp(address).await.with_context(|| {
                format!("cannot listen on {address}; stop the other mom, or give {option} PORT")
            })?);
        }
        Ok(listeners)
    }
}

/// Serves until SIGTERM or SIGINT.
pub async fn run(home: &Home, settings: Settings) -> anyhow::Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    // The users of jobs must be able to reach their files in the spool.
    umask(Mode::from_bits_truncate(0o022));
    process::raise_file_limit();
    process::seal_descriptors()?;
    let folder = home.mom(&settings.node);
    let spool = Spool::create(&folder).with_context(|| {
        format!("cannot make {}; run as root, or set {}", folder.display(), Home::VARIABLE)
    })?;
    let _claim = site::claim_pid_file(&folder.join("mom.pid"), "mom")?;
    let listeners = settings.listen(home).await?;
    tracing::info!("node {} serves {}", settings.node, settings.server);
    let mom = Arc::new(Mom {
        settings,
        spool,
        jobs: watch::Sender::default(),
        door: requests::Door::default(),
        gpus: gpus::Watch::default(),
        greeted: watch::Sender::default(),
        obituary_turns: Semaphore::new(OBITUARIES_AT_ONCE),
    });
    mom.gpus.look(&mom.settings).await;
    for name in mom.spool.jobs().context("cannot list the jobs in the spool")? {
        job::resume(&mom, name);
    }
    let mut services = tokio::task::JoinSet::new();
    services.spawn(status::report(mom.clone()));
    for listener in listeners {
        services.spawn(requests::serve(mom.clone(), listener));
    }
    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    services.shutdown().await;
    if mom.settings.is_sandbox() {
        mom.end_jobs().await?;
    }
    Ok(())
}

impl Mom {
    /// An obituary that the server does not take soon stays in the spool.
    async fn end_jobs(&self) -> anyhow::Result<()> {
        process::become_subreaper()?;
        let mut jobs = self.jobs.subscribe();
        jobs.borrow().values().for_each(|job| job.signal(control::Control::KILL));
        let ended = jobs.wait_for(|jobs| jobs.values().all(job::Entry::has_ended));
        let _ = timeout(Duration::from_secs(2), ended).await;
        let _ = timeout(Duration::from_millis(300), jobs.wait_for(BTreeMap::is_empty)).await;
        process::kill_descendants();
        Ok(())
    }
}

/// Pauses that double, for trying again.
struct Backoff(Duration);

impl Backoff {
    const FIRST: Self = Self(Duration::from_millis(10));
    const LONGEST: Duration = Duration::from_secs(5);

    fn next(&mut self) -> Duration {
        let pause = self.0;
        self.0 = (pause * 2).min(Self::LONGEST);
        pause
    }

    /// True before one pause only: when the trouble has outlasted a restart of the server.
    fn is_worth_a_warning(&self) -> bool {
        (Self::LONGEST / 2..Self::LONGEST).contains(&self.0)
    }
}
