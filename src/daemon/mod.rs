//! `lanai serve`: sockets, identity and timers around the pure server.
//!
//! The [`Engine`] owns the state. A `Session` per connection establishes who is calling and turns
//! requests into work for the engine, or answers them from the published view. The `Courier`
//! carries the engine's orders to moms.

pub mod attach;
mod changes;
mod courier;
mod engine;
mod fairshare;
pub mod log;
pub mod metrics;
mod old_moms;
mod operation;
mod program;
mod queries;
mod recorder;
mod session;
mod submission;
mod trust;

use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};

use anyhow::Context;
use engine::{Engine, Outbox};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Notify;
use trust::Trust;

use crate::batch::{Batch, Declared, Setup};
use crate::model::{Duty, HostName};
use crate::net::{Endpoint, Listener, SERVER_PORT};
use crate::policy::Policy;
use crate::site::{Home, Site, SiteFiles, claim_pid_file};
use crate::store::{Reader, Store};
use crate::sys::{clock, process, systemd};

#[derive(Clone)]
pub struct Options {
    pub home: Home,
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
    reader: Mutex<Reader>,
    options: Options,
    /// `host`, or `host:port` off the usual port.
    address: String,
    shutdown: Notify,
    doorbell: attach::Doorbell,
    metrics: metrics::Metrics,
}

/// No lock here guards anything that a failed holder could leave half done.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Serves until it is told to stop, or can no longer store what it does.
pub fn run(options: Options, declared: Declared) -> anyhow::Result<ExitCode> {
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build()?;
    let result = runtime.block_on(serve(options, declared));
    runtime.shutdown_background();
    result.map(|()| ExitCode::SUCCESS)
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

async fn serve(options: Options, declared: Declared) -> anyhow::Result<()> {
    let Options { home, name, setup, duty, .. } = options.clone();
    let folder = home.path().display();
    fs::create_dir_all(home.path()).with_context(|| {
        format!("cannot make {folder}; set LANAI_HOME to a folder that you can write")
    })?;
    let _pid_file = claim_pid_file(&home.server_pid(), "server")?;
    process::raise_file_limit();
    let until_engine_runs = systemd::Watchdog::feed();
    let tcp = listen(&options).await?;
    let metrics = metrics::Metrics::open(options.metrics).await?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut hang_up = signal(SignalKind::hangup())?;

    let unreadable =
        || format!("cannot use the store {}, which is left as it is", home.store().display());
    // Each watch starts from what Maui knows.
    let open = if duty == Duty::Watch { Store::open_empty } else { Store::open };
    let store = open(&home.store()).with_context(unreadable)?;
    let mut stored = store.load(&name).with_context(unreadable)?;
    // Moms know running jobs by ids that end in the old name.
    if stored.cluster.running().next().is_none() {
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

    let name = batch.view().cluster.server.clone();
    let address = match tcp.as_ref().and_then(Listener::port).unwrap_or(SERVER_PORT) {
        SERVER_PORT => name.to_string(),
        port => format!("{name}:{port}"),
    };
    fs::write(home.server_name(), format!("{address}\n"))?;
    let unix = Listener::unix(&home.server_socket())
        .with_context(|| format!("cannot listen on {}", home.server_socket().display()))?;
    let reader = Mutex::new(Reader::open(&home.store())?);
    let recorder = recorder::Recorder::start(options.clone());
    let (engine, Outbox { orders, calls }, running) = Engine::start(batch, store, recorder.clone());
    tracing::info!("serving as {address}, with the state in {folder}");
    let (trust, shutdown) = (Trust::default(), Notify::new());
    let (doorbell, rings) = mpsc::channel();
    let server =
        Arc::new(Server { engine, trust, reader, options, address, doorbell, shutdown, metrics });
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
