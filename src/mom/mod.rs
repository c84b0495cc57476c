//! The node agent.
//!
//! The [`Mom`] answers the server's [`requests`] and sends it the node's [`status`]. A job that it
//! takes becomes a [`launch::Launch`] in the [`spool`], and runs under a [`shepherd`], a process
//! of its own that outlives the mom. A task per [`job`] follows that shepherd and hands over the
//! obituary. All that a restarted mom needs to know is in the spool.
//!
//! On the other hosts of a job, the mom is a [`sister`]: the first host's shepherd sends it
//! [`errand`]s, and its own shepherd runs the job's [`task`]s there.

mod amend;
mod cgroup;
mod confinement;
mod control;
pub mod errand;
mod gpus;
mod health;
mod job;
mod launch;
mod layout;
mod limits;
mod line;
mod monitor;
pub mod nursery;
mod power;
mod probe;
mod requests;
pub mod shepherd;
mod sister;
mod spool;
mod status;
pub mod task;
mod tm;

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Context;
pub use launch::{DEFAULT_PATH, Place, Stream};
use nix::sys::stat::{Mode, umask};
pub use spool::is_file_name;
use spool::{JobName, Spool};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{Semaphore, watch};
use tokio::time::timeout;

use crate::model::{Bytes, HostName, MomPorts};
use crate::net::{Listener, Servers, ethernet};
use crate::site::{self, Home};
use crate::syntax::mom_config::NodeSettings;
use crate::sys::{process, systemd};

/// How long the server gets to answer a status or an obituary.
const SERVER_TIME: Duration = Duration::from_secs(60);
/// How many obituaries may be on their way at once, since each takes a privileged port.
const OBITUARIES_AT_ONCE: usize = 16;

pub struct Settings {
    pub node: HostName,
    pub socket: PathBuf,
    pub config: NodeSettings,
    /// Where that is usually read from.
    pub config_file: PathBuf,
    pub servers: Servers,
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

pub enum Ending {
    Stop,
    /// To read its files again, with this one for its config.
    Restart(Option<PathBuf>),
}

struct Mom {
    settings: Settings,
    spool: Spool,
    /// Every committed job, until the server has its obituary.
    jobs: watch::Sender<BTreeMap<JobName, job::Entry>>,
    door: requests::Door,
    nursery: nursery::Nursery,
    gpus: gpus::Watch,
    /// Changes whenever the server makes itself known.
    greeted: watch::Sender<()>,
    /// All nodes, as the server last named them.
    nodes: watch::Sender<Vec<HostName>>,
    health: health::Health,
    powers: cgroup::Powers,
    obituary_turns: Semaphore,
    mac_address: Option<String>,
    /// The file that `momctl -r` has named.
    next_config: Mutex<Option<PathBuf>>,
}

impl Settings {
    fn is_sandbox(&self) -> bool {
        matches!(self.machine, Machine::Sandbox { .. })
    }

    async fn listen(&self) -> anyhow::Result<Vec<Listener>> {
        let local = Listener::unix(&self.socket);
        let local = local.with_context(|| format!("cannot make {}", self.socket.display()))?;
        let mut listeners = vec![local];
        let Machine::Real { listen } = self.machine else { return Ok(listeners) };
        for (port, option) in [(self.ports.service, "-M"), (self.ports.manager, "-R")] {
            let address = SocketAddr::new(listen, port);
            listeners.push(Listener::tcp(address).await.with_context(|| {
                format!("cannot listen on {address}; stop the other mom, or give {option} PORT")
            })?);
        }
        Ok(listeners)
    }
}

/// Serves until SIGTERM, SIGINT or SIGHUP.
pub async fn run(home: &Home, settings: Settings) -> anyhow::Result<Ending> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut hang_up = signal(SignalKind::hangup())?;
    // The users of jobs must be able to reach their files in the spool.
    umask(Mode::from_bits_truncate(0o022));
    process::raise_file_limit();
    process::seal_descriptors()?;
    let folder = home.mom(&settings.node);
    let spool = Spool::create(&folder).with_context(|| {
        format!("cannot make {}; run as root, or set {}", folder.display(), Home::VARIABLE)
    })?;
    let _claim = site::claim_pid_file(&folder.join("mom.pid"), "mom")?;
    let listeners = settings.listen().await?;
    let status = format!("node {} serves {}", settings.node, settings.servers);
    tracing::info!("{status}");
    let _watchdog = systemd::Watchdog::feed();
    let powers = if settings.is_sandbox() { <_>::default() } else { cgroup::Powers::find() };
    powers.gaps.iter().for_each(|gap| tracing::warn!("this node cannot confine {gap}"));
    let mac_address = match settings.machine {
        Machine::Real { .. } => ethernet::own_address(&settings.node).await,
        Machine::Sandbox { .. } => None,
    };
    let mom = Arc::new(Mom {
        mac_address,
        next_config: Mutex::default(),
        settings,
        spool,
        jobs: watch::Sender::default(),
        door: requests::Door::default(),
        nursery: nursery::Nursery::default(),
        gpus: gpus::Watch::default(),
        greeted: watch::Sender::default(),
        nodes: watch::Sender::default(),
        health: health::Health::default(),
        powers,
        obituary_turns: Semaphore::new(OBITUARIES_AT_ONCE),
    });
    mom.gpus.look(&mom.settings).await;
    mom.spool.sweep();
    for name in mom.spool.jobs().context("cannot list the jobs in the spool")? {
        job::resume(&mom, name);
    }
    let mut services = tokio::task::JoinSet::new();
    services.spawn(status::report(mom.clone()));
    services.spawn(limits::watch(mom.clone()));
    services.spawn(nursery::close_when_idle(mom.clone()));
    for listener in listeners {
        services.spawn(requests::serve(mom.clone(), listener));
    }
    systemd::ready(&status);
    let ending = tokio::select! {
        _ = terminate.recv() => Ending::Stop,
        _ = interrupt.recv() => Ending::Stop,
        _ = hang_up.recv() => Ending::Restart(crate::sys::lock(&mom.next_config).take()),
    };
    match ending {
        Ending::Stop => systemd::stopping(),
        Ending::Restart(_) => systemd::reloading(),
    }
    services.shutdown().await;
    if mom.settings.is_sandbox() && matches!(ending, Ending::Stop) {
        mom.end_jobs().await?;
    }
    mom.nursery.close().await;
    Ok(ending)
}

/// 32 hexadecimal digits that nobody can guess.
pub fn secret() -> std::io::Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|error| std::io::Error::other(error.to_string()))?;
    Ok(format!("{:032X}", u128::from_ne_bytes(bytes)))
}

impl Mom {
    /// Does nothing for a job that is not known.
    fn change(&self, name: &JobName, change: impl FnOnce(&mut job::Entry)) {
        self.jobs.send_if_modified(|jobs| jobs.get_mut(name).map(change).is_some());
    }

    /// An obituary that the server does not take soon stays in the spool.
    async fn end_jobs(&self) -> anyhow::Result<()> {
        process::become_subreaper()?;
        let mut jobs = self.jobs.subscribe();
        self.jobs.send_modify(|jobs| jobs.values_mut().for_each(job::Entry::finish));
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
