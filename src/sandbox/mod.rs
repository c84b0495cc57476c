//! `lanai sandbox`: a real server and a real mom per node, all on this machine.
//!
//! The daemons reach each other over Unix sockets in the home, where the kernel vouches for them
//! as privileged ports do on a cluster. So nothing here needs root.

mod crew;
mod endings;
mod folder;
mod nodes;

use std::env;
use std::ffi::OsString;
use std::net::SocketAddr;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode, ExitStatus};
use std::time::Duration;

use anyhow::{Context, bail};
use crew::{Crew, Daemon, Event};
use endings::Endings;
use folder::Folder;
use nix::sys::signal::Signal;
pub use nodes::{declared_nodes, supply_nodes};
use tokio::time::{Instant, sleep_until, timeout};

use crate::batch;
use crate::batch::maui::schedctl::Schedctl;
use crate::batch::maui::{Message, to_json};
use crate::cli::output::complain;
use crate::model::{Bytes, HostName};
use crate::net::{Connection, Endpoint};
use crate::policy::Policy;
use crate::site::{Home, Site, SiteFiles};
use crate::sys::{accounts, process};
use crate::wire::{Answer, Attribute, Body, Object, ObjectKind, Request};

/// The memory of a node for which the site declares none.
const AMPLE_MEMORY: Bytes = Bytes::from_mb(16 << 20);
const START_TIME: Duration = Duration::from_secs(120);
/// How long the command has to end after it was passed a signal, and the server to pause.
const GRACE: Duration = Duration::from_secs(2);

pub struct Options {
    pub site: Option<PathBuf>,
    pub home: Option<PathBuf>,
    pub no_scheduler: bool,
    pub metrics: Option<SocketAddr>,
    pub command: Vec<OsString>,
}

/// Runs `worker`, which is this program doing [`run`], and passes signals on to it.
///
/// A process cannot clear up after its own SIGKILL. Of these two, the survivor does.
pub async fn stand_in_for(mut worker: Command) -> anyhow::Result<ExitCode> {
    let mut endings = Endings::catch()?;
    process::become_subreaper()?;
    process::end_with_parent(&mut worker);
    let mut worker =
        tokio::process::Command::from(worker).spawn().context("cannot start itself")?;
    let pid = worker.id().unwrap_or(0).cast_signed();
    let status = loop {
        tokio::select! {
            status = worker.wait() => break status?,
            signal = endings.next() => process::signal(pid, signal as i32),
        };
    };
    process::kill_descendants();
    Ok(exit_code(status))
}

pub async fn run(options: Options) -> anyhow::Result<ExitCode> {
    let site_folder = options.site.as_deref().map(std::path::absolute).transpose()?;
    let policy = read_site(site_folder.as_ref())?;
    let folder = Folder::prepare(options.home, site_folder.as_deref())?;
    process::become_subreaper()?;
    let for_server = (options.no_scheduler.then(|| "--no-scheduler".into()).into_iter())
        .chain(options.metrics.map(|address| format!("--metrics={address}").into()))
        .chain(site_folder.map(OsString::from));
    let mut crew = Crew::new(&folder, for_server.collect())?;
    let ended = match bring_up(&mut crew, &folder.home, &policy).await {
        Ok(None) => attend(&mut crew, &folder, &options.command).await,
        Ok(Some(signal)) => Ok(killed_by(signal as i32)),
        Err(error) => Err(error),
    };
    let _ = timeout(GRACE, pause_scheduling(&folder.home)).await;
    crew.dismiss().await;
    ended
}

/// Says what is wrong with the site's files, as the server will find it.
fn read_site(folder: Option<&PathBuf>) -> anyhow::Result<Policy> {
    let site = folder.map(|folder| Site::load(&SiteFiles::in_folder(folder))).transpose();
    let mut site = site
        .context("a site is a folder with a maui.cfg, and a command goes after `--`")?
        .unwrap_or_default();
    let mut problems = std::mem::take(&mut site.problems);
    let policy = site.policy.clone();
    supply_nodes(&mut site);
    batch::dry_run(site.into_declared(), &mut problems);
    problems.iter().for_each(|problem| complain(format_args!("lanai sandbox: {problem}")));
    Ok(policy)
}

/// Starts the server, then a mom for each node that it has, and waits until all are up.
async fn bring_up(
    crew: &mut Crew<'_>,
    home: &Home,
    policy: &Policy,
) -> anyhow::Result<Option<Signal>> {
    crew.start(Daemon::Server)?;
    let deadline = Instant::now() + START_TIME;
    let mut has_moms = false;
    loop {
        let nodes = list_nodes(home).await;
        if let Some(nodes) = nodes.as_ref().filter(|_| !has_moms) {
            for node in nodes {
                let name = HostName::from(node.name.as_str());
                let cores =
                    Attribute::find(&node.attributes, "np").and_then(|np| np.text().parse().ok());
                let memory = policy.node(&name).memory.unwrap_or(AMPLE_MEMORY);
                crew.start(Daemon::Mom { name, cores: cores.unwrap_or(1), memory })?;
            }
            has_moms = true;
        }
        let is_up = |node: &Object| Attribute::find(&node.attributes, "status").is_some();
        if nodes.is_some_and(|nodes| nodes.iter().all(is_up)) {
            return Ok(None);
        }
        if Instant::now() > deadline {
            bail!(
                "the nodes did not come up in {START_TIME:?}{}",
                crew.last_words(&Daemon::Server)
            );
        }
        tokio::select! {
            event = crew.next_event() => match event {
                Event::Signalled(signal) => return Ok(Some(signal)),
                Event::Died(daemon) => bail!("{daemon} could not start{}", crew.last_words(&daemon)),
                Event::Ended(..) => {}
            },
            () = tokio::time::sleep(Duration::from_millis(10)) => {}
        }
    }
}

async fn ask_server(home: &Home, body: Body) -> Option<Answer> {
    let mut server = Connection::open(&Endpoint::Unix(home.server_socket())).await.ok()?;
    server.call(&Request::new(accounts::own_name().as_str(), body)).await.ok()
}

async fn list_nodes(home: &Home) -> Option<Vec<Object>> {
    let body = Body::Status { kind: ObjectKind::Node, name: String::new(), wanted: Vec::new() };
    match ask_server(home, body).await? {
        Answer::Status(nodes) => Some(nodes),
        _ => None,
    }
}

/// Or waiting jobs would take the places of those that the moms end. The pause is not stored.
async fn pause_scheduling(home: &Home) {
    if let Ok(json) = to_json(Message::from(Schedctl::Pause)) {
        ask_server(home, Body::Scheduler { json }).await;
    }
}

/// Runs the command to its end, starting again any daemon that dies meanwhile.
async fn attend(
    crew: &mut Crew<'_>,
    folder: &Folder,
    words: &[OsString],
) -> anyhow::Result<ExitCode> {
    let shell =
        [env::var_os("SHELL").filter(|shell| !shell.is_empty()).unwrap_or("/bin/sh".into())];
    if words.is_empty() {
        complain(
            "lanai sandbox: the cluster is up; try qsub, showq and pbsnodes, and exit to end it",
        );
    }
    let [program, arguments @ ..] = (if words.is_empty() { &shell } else { words }) else {
        return Ok(ExitCode::SUCCESS);
    };
    let mut command = Command::new(program);
    folder.furnish(command.args(arguments)).env("PBS_DEFAULT", folder.server_address()?);
    process::end_with_parent(&mut command);
    let pid = match command.spawn() {
        Ok(child) => child.id().cast_signed(),
        Err(error) => {
            complain(format_args!("lanai sandbox: cannot run {}: {error}", program.display()));
            return Ok(ExitCode::from(if error.kind() == std::io::ErrorKind::NotFound {
                127
            } else {
                126
            }));
        }
    };
    let mut ending = None;
    loop {
        let event = match ending {
            None => crew.next_event().await,
            Some((signal, deadline)) => tokio::select! {
                event = crew.next_event() => event,
                () = sleep_until(deadline) => return Ok(killed_by(signal)),
            },
        };
        match event {
            Event::Ended(ended, status) if ended == pid => return Ok(exit_code(status)),
            Event::Ended(..) => {}
            Event::Died(daemon) => {
                complain(format_args!("lanai sandbox: {daemon} died, and is started again"));
                crew.restart(daemon).await?;
            }
            Event::Signalled(signal) => {
                process::signal(pid, signal as i32);
                ending.get_or_insert((signal as i32, Instant::now() + GRACE));
            }
        }
    }
}

fn exit_code(status: ExitStatus) -> ExitCode {
    let code = status.code().map(|code| ExitCode::from(code.to_le_bytes()[0]));
    code.unwrap_or_else(|| killed_by(status.signal().unwrap_or(0)))
}

/// As a shell reports it.
fn killed_by(signal: i32) -> ExitCode {
    ExitCode::from(128_u8.saturating_add(signal.to_le_bytes()[0]))
}
