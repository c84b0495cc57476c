//! `lanai serve`: sockets, identity and timers around the pure server.
//!
//! The [`Engine`] owns the state. A `Session` per connection establishes who is calling and turns
//! requests into work for the engine, or answers them from the published view. The `Courier`
//! carries the engine's orders to moms.

mod arrivals;
pub mod attach;
mod changes;
mod courier;
mod engine;
mod fairshare;
pub mod log;
pub mod metrics;
mod old_moms;
mod operation;
mod power;
mod program;
mod queries;
mod recent;
mod recorder;
mod session;
mod submission;
mod succession;
mod torque_logs;
mod trust;
mod visits;

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use anyhow::Context;
use engine::{Engine, Outbox};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Notify;
use trust::Trust;

use crate::batch::{Batch, Declared, Setup};
use crate::model::{Duty, HostName};
use crate::net::{self, Endpoint, Listener, SERVER_PORT};
use crate::policy::Policy;
use crate::site::{Home, Site, SiteFiles};
use crate::store::{self, Lease, Location, Reader, Store};
use crate::sys::{clock, lock, process, systemd};

#[derive(Clone)]
pub struct Options {
    pub home: Home,
    pub store: Location,
    pub name: HostName,
    pub listen: SocketAddr,
    pub setup: Setup,
    pub duty: Duty,
    /// The batch server of an attached scheduler.
    pub attached_to: Option<Endpoint>,
    /// Where to answer Prometheus.
    pub metrics: Option<SocketAddr>,
    /// The folder of maui.cfg, where its relative paths start.
    pub site_folder: Option<PathBuf>,
    /// `None` for a sandbox without a site.
    pub files: Option<SiteFiles>,
}

impl Options {
    pub fn read_site(&self) -> anyhow::Result<Declared> {
        let mut site = self.files.as_ref().map(Site::load).transpose()?.unwrap_or_default();
        if self.setup == Setup::Sandbox {
            crate::sandbox::supply_nodes(&mut site);
        }
        match self.duty {
            Duty::Serve => {}
            Duty::ServeOnly => {
                site.policy = Policy { attach: site.policy.attach, ..Policy::default() };
            }
            // The server knows its nodes and queues better than any file.
            Duty::Attach | Duty::Watch => (site.nodes, site.qmgr) = (None, None),
        }
        Ok(site.into_declared())
    }

    /// Where to write what maui.cfg puts at `configured`. Only a real scheduler leaves its home.
    pub fn output_path(&self, configured: Option<&Path>, default: &str) -> PathBuf {
        match (self.setup, self.duty, &self.site_folder) {
            (Setup::Cluster, Duty::Serve | Duty::Attach, Some(folder)) => {
                folder.join(configured.unwrap_or(Path::new(default)))
            }
            _ => self.home.path().join(default),
        }
    }
}

/// What sessions and the courier share.
struct Server {
    engine: Engine,
    trust: Trust,
    accounts: submission::Accounts,
    hierarchy: courier::Hierarchy,
    reader: Mutex<Reader>,
    /// Once it has lapsed, the state here may be out of date, and nobody is to hear of it.
    lease: Lease,
    options: Options,
    /// `host`, or `host:port` off the usual port.
    address: String,
    shutdown: Notify,
    doorbell: attach::Doorbell,
    metrics: metrics::Metrics,
    arrivals: Mutex<arrivals::Arrivals>,
}

/// Serves until it is told to stop, or can no longer store what it does.
pub fn run(options: Options, declared: Declared) -> anyhow::Result<ExitCode> {
    let _pid_file = options.home.claim()?;
    process::raise_file_limit();
    match &options.store {
        Location::File(_) => in_runtime(serve(options.clone(), declared, None))?,
        Location::Postgres(address) => succession::take_turns(&options, address, declared)?,
    }
    store::settle(&options.store);
    Ok(ExitCode::SUCCESS)
}

/// All that `work` has spawned ends with it.
fn in_runtime<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build()?;
    let result = runtime.block_on(work);
    match &result {
        // Its ports must be free for the next turn.
        Err(error) if store::is_passing(error) => runtime.shutdown_timeout(Duration::from_secs(1)),
        _ => runtime.shutdown_background(),
    }
    result
}

/// A watching scheduler takes no port, since Maui has them.
async fn listen(options: &Options) -> anyhow::Result<Option<Listener>> {
    let way_out = match options.duty {
        Duty::Watch => return Ok(None),
        Duty::Attach => "stop Maui first, or only watch it with --watch",
        Duty::Serve | Duty::ServeOnly => "stop the pbs_server there, or give another --listen",
    };
    let listener = Listener::tcp(options.listen).await.map(Some);
    listener.with_context(|| format!("cannot listen on {}; {way_out}", options.listen))
}

/// `won` is a shared store on which this server has just taken the lead.
async fn serve(options: Options, declared: Declared, won: Option<Store>) -> anyhow::Result<()> {
    let Options { home, name, setup, duty, .. } = options.clone();
    let until_engine_runs = systemd::Watchdog::feed();
    let tcp = listen(&options).await?;
    let metrics = metrics::Metrics::open(options.metrics).await?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut hang_up = signal(SignalKind::hangup())?;

    let (store, mut stored) = succession::take_up(&options, won)?;
    // A shared store keeps its name, whichever host leads.
    let own_host = options.store.is_shared().then(net::hostname);
    // Moms know running jobs by ids that end in the old name.
    if own_host.is_none() && stored.cluster.running().next().is_none() {
        stored.cluster.server = name;
    }
    let mut problems = declared.problems.clone();
    let mut batch =
        Batch::resume(stored, declared, setup, clock::local_zone(), clock::now(), &mut problems);
    batch.take_duty(duty);
    log::follow(&batch.view().policy.records.log, &options);
    problems.iter().for_each(|problem| tracing::warn!("{problem}"));
    if batch.view().paused {
        tracing::warn!("scheduling is paused by the mode in maui.cfg; `schedctl -r` resumes it");
    }
    let usage_files = fairshare::UsageFiles::read(options.clone(), &mut batch);

    let name = own_host.clone().unwrap_or_else(|| batch.view().cluster.server.clone());
    let address = match tcp.as_ref().and_then(Listener::port).unwrap_or(SERVER_PORT) {
        SERVER_PORT => name.to_string(),
        port => format!("{name}:{port}"),
    };
    home.announce(&address)?;
    let unix = Listener::unix(&home.server_socket())
        .with_context(|| format!("cannot listen on {}", home.server_socket().display()))?;
    let (reader, lease) = (Mutex::new(store.reader()?), store.lease());
    let recorder = recorder::Recorder::start(options.clone());
    let (engine, Outbox { orders, calls }, running) = Engine::start(batch, store, recorder.clone());
    tracing::info!("serving as {address}, with the state in {}", options.store);
    let (trust, shutdown) = (Trust::on(own_host), Notify::new());
    let (doorbell, rings) = mpsc::channel();
    let server = Arc::new(Server {
        engine,
        trust,
        accounts: <_>::default(),
        hierarchy: <_>::default(),
        reader,
        lease,
        options,
        address,
        doorbell,
        shutdown,
        metrics,
        arrivals: Mutex::default(),
    });
    tokio::spawn(courier::run(server.clone(), orders));
    tokio::spawn(usage_files.clone().keep_current(server.clone()));
    attach::start(&server, calls, rings).await?;
    for listener in tcp.into_iter().chain([unix]) {
        tokio::spawn(session::accept_all(server.clone(), listener));
    }
    tokio::spawn(server.clone().answer_scrapes());
    let _watchdog = server.report_ready();
    drop(until_engine_runs);
    let reloading = server.clone();
    tokio::spawn(async move {
        while hang_up.recv().await.is_some() {
            // It logs what came of it.
            let _ = reloading.reload().await;
        }
    });
    tokio::select! {
        failure = running => return Err(failure),
        deposed = server.lease.lapse() => return Err(deposed.into()),
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
        () = server.shutdown.notified() => {}
    }
    systemd::stopping();
    // Whatever has been acknowledged is in the store, so only Maui's files need finishing.
    usage_files.write(&server).await;
    recorder.finish().await;
    if duty == Duty::Watch { server.leave_findings() } else { Ok(()) }
}
