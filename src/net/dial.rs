//! Opening a socket in such a way that the server can tell who is calling.

use std::io::{self, BufReader, ErrorKind, Read, Write};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream, ToSocketAddrs};
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{env, fs, process, thread};

use anyhow::{Context, bail, ensure};
use nix::sys::socket::{getsockopt, sockopt};
use nix::unistd::Uid;
use socket2::{Domain, Socket, Type};

use super::{Endpoint, Munged, SocketPath};
use crate::wire::trqauthd::{self, SOCKET as TRQAUTHD_SOCKET, Vouch};
use crate::wire::{Body, Message, Reply, Request, Version, munge};

const CONNECT_TIME: Duration = Duration::from_secs(10);
const VOUCH_TIME: Duration = Duration::from_secs(30);
const SHORTEST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
const MAX_VERDICT: u64 = 4096;

/// It blocks, and waits with `patience` for a server that is not there. `version` is that of the
/// batch protocol which the server speaks.
pub fn open(
    server: &Endpoint,
    user: &str,
    version: Version,
    patience: Duration,
) -> anyhow::Result<Socket> {
    let (host, port) = match server {
        Endpoint::Unix(path) => {
            let path = SocketPath::new(path)?;
            return Ok(retry(patience, || UnixStream::connect(&path))?.into());
        }
        Endpoint::Tcp(host, port) => (host.as_str(), *port),
    };
    // Torque speaks only IPv4, so that comes first.
    let address = (host, port).to_socket_addrs()?.min_by_key(SocketAddr::is_ipv6);
    let address = address.context("it has no address")?;
    let stream = if Uid::effective().is_root() {
        retry(patience, || from_privileged_port(address))?
    } else {
        let stream = retry(patience, || TcpStream::connect_timeout(&address, CONNECT_TIME))?;
        let (process, source_port) = (process::id(), stream.local_addr()?.port());
        let request = Vouch { server: host, server_port: port, user, process, source_port };
        match (UnixStream::connect(TRQAUTHD_SOCKET), find_iff(), Munged::find()) {
            (Ok(trqauthd), ..) => vouch(trqauthd, &request)?,
            (_, Some(iff), _) => run_iff(&iff, &stream, host, port)?,
            (_, _, Ok(munged)) => show_credential(&munged, &stream, user, version)?,
            (Err(error), None, Err(no_munged)) => bail!(
                "no trqauthd runs on this host to vouch for you ({TRQAUTHD_SOCKET}: {error}), \
                 and {no_munged}; have root start one, or run the command on the server's host"
            ),
        }
        stream
    };
    stream.set_nodelay(true)?;
    Ok(stream.into())
}

/// A socket on which nobody listens was left by a server that is about to be started again. That
/// one removes it just before it makes its own.
fn retry<T>(limit: Duration, mut connect: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    let start = Instant::now();
    loop {
        match connect() {
            Err(error)
                if matches!(error.kind(), ErrorKind::ConnectionRefused | ErrorKind::NotFound)
                    && start.elapsed() < limit =>
            {
                thread::sleep((start.elapsed() / 10).clamp(SHORTEST_PAUSE, LONGEST_PAUSE));
            }
            result => return result,
        }
    }
}

fn from_privileged_port(address: SocketAddr) -> io::Result<TcpStream> {
    let any = match address {
        SocketAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
        SocketAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
    };
    let connect_from = |port| -> io::Result<Socket> {
        let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
        // There are few such ports, so one must be usable again while it lingers in TIME_WAIT.
        socket.set_reuse_address(true)?;
        socket.bind(&SocketAddr::new(any, port).into())?;
        socket.connect_timeout(&address.into(), CONNECT_TIME)?;
        Ok(socket)
    };
    // Commands that run side by side begin at different ports.
    let ports = 512..1024;
    let first = process::id() as usize % ports.len();
    for port in ports.clone().cycle().skip(first).take(ports.len()) {
        match connect_from(port) {
            Err(e) if matches!(e.kind(), ErrorKind::AddrInUse | ErrorKind::AddrNotAvailable) => {}
            result => return Ok(result?.into()),
        }
    }
    Err(io::Error::other("every privileged port of this host is in use; try again in a minute"))
}

/// Torque 2.5's program that vouches for a connection. It is of use only as set-uid root.
fn find_iff() -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let folders = env::split_paths(&path).chain(["/usr/local/sbin".into(), "/usr/sbin".into()]);
    let is_set_uid = |file: fs::Metadata| file.uid() == 0 && file.mode() & 0o4000 != 0;
    let mut files = folders.flat_map(|it| [it.join("pbs_iff"), it.with_file_name("sbin/pbs_iff")]);
    files.find(|file| fs::metadata(file).is_ok_and(is_set_uid))
}

fn run_iff(program: &Path, stream: &TcpStream, host: &str, port: u16) -> anyhow::Result<()> {
    // The last argument is the descriptor of the connection.
    let mut iff = process::Command::new(program);
    iff.args([host, &port.to_string(), "0"]).stdin(OwnedFd::from(stream.try_clone()?));
    let output = iff.output().with_context(|| format!("cannot run {}", program.display()))?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "pbs_iff did not vouch for you: {}", complaint.trim());
    Ok(())
}

fn show_credential(
    munged: &Munged,
    mut stream: &TcpStream,
    user: &str,
    version: Version,
) -> anyhow::Result<()> {
    let own = stream.local_addr()?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let credential = runtime.block_on(munged.encode(&munge::binding(own, stream.peer_addr()?)))?;
    stream.set_read_timeout(Some(VOUCH_TIME))?;
    let request = Request::new(user, Body::Munge { port: own.port(), credential });
    stream.write_all(&Request { version, ..request }.encode())?;
    // The server says nothing more until it is asked, so the buffer swallows nothing.
    let reply = Reply::decode(&mut BufReader::new(stream)).context("it did not answer")?;
    reply.into_result().map(drop).context("it did not take your MUNGE credential")
}

fn vouch(mut daemon: UnixStream, request: &Vouch) -> anyhow::Result<()> {
    // Anybody can make a socket in /tmp.
    let owner = Uid::from_raw(getsockopt(&daemon, sockopt::PeerCredentials)?.uid());
    ensure!(owner.is_root(), "user {owner}, not root's trqauthd, listens on {TRQAUTHD_SOCKET}");
    daemon.set_read_timeout(Some(VOUCH_TIME))?;
    let mut answer = Vec::new();
    (daemon.write_all(request.encode().as_bytes()))
        .and_then(|()| daemon.take(MAX_VERDICT).read_to_end(&mut answer))
        .context("trqauthd did not answer")?;
    let verdict = trqauthd::verdict(&answer).context("trqauthd's answer cannot be read")?;
    verdict.context("trqauthd did not vouch for you")
}

#[cfg(test)]
mod tests {
    use std::os::unix::net::UnixListener;

    use super::*;

    #[test]
    fn a_restarting_server_is_waited_for() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("server.sock");
        drop(UnixListener::bind(&path).unwrap());

        let mut refusals = 0;
        let mut listener = None;
        let connected = retry(CONNECT_TIME, || {
            UnixStream::connect(&path).inspect_err(|_| {
                refusals += 1;
                match refusals {
                    1 => fs::remove_file(&path).unwrap(),
                    _ => listener = UnixListener::bind(&path).ok(),
                }
            })
        });
        assert!(connected.is_ok() && listener.is_some());
    }

    #[test]
    fn a_dead_server_is_given_up() {
        let refused: io::Result<()> =
            retry(Duration::from_millis(1), || Err(ErrorKind::ConnectionRefused.into()));
        assert_eq!(refused.unwrap_err().kind(), ErrorKind::ConnectionRefused);
    }
}
