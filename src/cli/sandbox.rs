//! `lanai sandbox`.

use std::env;
use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use crate::daemon::metrics;
use crate::sandbox::{self, Options};

/// Run a command, or a shell, on a private cluster on this machine
#[derive(clap::Args)]
pub struct Args {
    /// A folder with maui.cfg and, if you like, nodes and qmgr [default: one node like this machine]
    #[arg(value_name = "SITE")]
    site: Option<PathBuf>,
    /// Keep the state in this folder for next time
    #[arg(long, value_name = "DIR")]
    home: Option<PathBuf>,
    /// Leave the scheduling to a `lanai attach` that you start
    #[arg(long)]
    no_scheduler: bool,
    /// Serve Prometheus metrics on this port of loopback; with 0, `diagnose -S` tells the port
    #[arg(long, value_name = "PORT", value_parser = on_loopback)]
    metrics: Option<SocketAddr>,
    /// What to run once all nodes are up [default: a shell]
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<OsString>,
    #[arg(long, hide = true)]
    worker: bool,
}

fn on_loopback(text: &str) -> Result<SocketAddr, &'static str> {
    let address = metrics::address(text).ok().filter(|address| address.ip().is_loopback());
    address.ok_or("a sandbox listens only on loopback; write just a port")
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let Args { site, home, no_scheduler, metrics, command, worker } = args;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    if worker {
        return runtime.block_on(sandbox::run(Options {
            site,
            home,
            no_scheduler,
            metrics,
            command,
        }));
    }
    let mut worker = Command::new(env::current_exe()?);
    worker.args(["sandbox", "--worker"]).args(env::args_os().skip(2));
    runtime.block_on(sandbox::stand_in_for(worker))
}
