//! `trqauthd`.

use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::{self, ExitCode};
use std::{fs, io};

use anyhow::{Context, ensure};
use nix::unistd::Uid;

use super::observing::Logging;
use super::output;
use crate::net::voucher;
use crate::site::Home;
use crate::wire::trqauthd::{self, SOCKET};

/// Vouch to the server for the users of this host (for root)
#[derive(clap::Args)]
pub struct Args {
    /// Stay in the foreground, and log to stderr
    #[arg(short = 'F', short_alias = 'D')]
    foreground: bool,
    /// Stop the one that runs
    #[arg(short = 'd')]
    stop: bool,
    #[command(flatten)]
    logging: Logging,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    ensure!(Uid::effective().is_root(), "This program must be run as root");
    if args.stop {
        return stop();
    }
    let servers = Home::servers_by_name()?;
    ensure!(UnixStream::connect(SOCKET).is_err(), "another listens on {SOCKET}; -d stops it");
    let listener = listen().with_context(|| format!("cannot listen on {SOCKET}"))?;
    if !args.foreground {
        nix::unistd::daemon(false, false).context("cannot leave the foreground")?;
    }
    args.logging.start_on_stderr(tracing::Level::INFO);
    crate::sys::process::raise_file_limit();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(voucher::serve(listener, servers))?;
    fs::remove_file(SOCKET)?;
    Ok(ExitCode::SUCCESS)
}

fn listen() -> io::Result<UnixListener> {
    // If something stays in the way, binding says so.
    let _ = fs::remove_file(SOCKET);
    let listener = UnixListener::bind(SOCKET)?;
    fs::set_permissions(SOCKET, fs::Permissions::from_mode(0o666))?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}

fn stop() -> anyhow::Result<ExitCode> {
    let mut daemon = UnixStream::connect(SOCKET).context("none runs on this host")?;
    daemon.write_all(trqauthd::stop_request(process::id()).as_bytes())?;
    let mut answer = Vec::new();
    daemon.read_to_end(&mut answer)?;
    trqauthd::verdict(&answer)??;
    // Torque's own notices only at its next connection.
    let _ = UnixStream::connect(SOCKET);
    output::print("\ntrqauthd has been terminated\n")?;
    Ok(ExitCode::SUCCESS)
}
