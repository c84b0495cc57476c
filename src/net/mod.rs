//! Sockets that carry Torque's messages, and what the kernel says of their other end.
//!
//! A [`Listener`] accepts [`Connection`]s and [`Connection::open`] makes one to an [`Endpoint`].
//! Either way the [`Peer`] comes from the kernel, never from a message.

mod connection;
pub mod dial;
pub mod ethernet;
mod gate;
mod listener;
mod munge;
#[cfg(test)]
mod recordings;
mod servers;
pub mod voucher;

use std::net::{IpAddr, Shutdown, SocketAddr};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, fs, io, thread};

pub use connection::Connection;
pub use gate::Ticket;
pub use listener::Listener;
pub use munge::Munged;
use nix::ifaddrs::getifaddrs;
use nix::unistd::Uid;
pub use servers::Servers;
use socket2::Socket;

use crate::model::HostName;
pub use crate::wire::{CallError, SERVER_PORT};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Endpoint {
    Tcp(HostName, u16),
    Unix(PathBuf),
}

impl Endpoint {
    /// Reads `head` or `head:15001`.
    pub fn server(text: &str) -> Result<Self, String> {
        let (host, port) = match text.trim().rsplit_once(':') {
            None => (text.trim(), Ok(SERVER_PORT)),
            Some((host, port)) => (host, port.parse()),
        };
        match port {
            Ok(port) if !host.is_empty() => Ok(Self::Tcp(host.into(), port)),
            _ => Err(format!("{text:?} is not a server name; write HOST or HOST:PORT")),
        }
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(host, port) => write!(f, "{host}:{port}"),
            Self::Unix(path) => path.display().fmt(f),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Peer {
    /// A process of this user, on a Unix socket.
    Local(Uid),
    Remote(SocketAddr),
}

impl Peer {
    /// Whether it is a local process of root or of the user that this one runs as.
    pub fn is_own_user(self) -> bool {
        matches!(self, Self::Local(uid) if uid.is_root() || uid == Uid::effective())
    }

    /// The address of a peer whose port only root can take.
    pub fn privileged_address(self) -> Option<IpAddr> {
        match self {
            Self::Remote(address) if address.port() < 1024 => Some(address.ip()),
            _ => None,
        }
    }
}

impl fmt::Display for Peer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Local(uid) => write!(f, "local user {uid}"),
            Self::Remote(address) => address.fmt(f),
        }
    }
}

/// A socket's path in a form that fits the 108 bytes of a socket address, while this value lives.
pub struct SocketPath {
    path: PathBuf,
    _folder: Option<fs::File>,
}

impl SocketPath {
    pub fn new(path: &Path) -> io::Result<Self> {
        match (path.parent(), path.file_name()) {
            (Some(folder), Some(name)) if path.as_os_str().len() > 100 => {
                let folder = fs::File::open(folder)?;
                let path = Path::new("/proc/self/fd").join(folder.as_raw_fd().to_string());
                Ok(Self { path: path.join(name), _folder: Some(folder) })
            }
            _ => Ok(Self { path: path.into(), _folder: None }),
        }
    }
}

impl AsRef<Path> for SocketPath {
    fn as_ref(&self) -> &Path {
        &self.path
    }
}

/// Carries bytes both ways between two sockets, on threads of its own, until both have closed.
pub fn splice(first: Socket, second: Socket) {
    let [first, second] = [first, second].map(Arc::new);
    for (from, to) in [(first.clone(), second.clone()), (second, first)] {
        let _ = thread::Builder::new().spawn(move || {
            let _ = io::copy(&mut &*from, &mut &*to);
            to.shutdown(Shutdown::Write)
        });
    }
}

/// This machine's name.
pub fn hostname() -> HostName {
    nix::unistd::gethostname().map_or("localhost".into(), |name| (&*name.to_string_lossy()).into())
}

/// The addresses of `host`; none if it has no such name.
pub async fn addresses(host: &HostName) -> Vec<IpAddr> {
    let found = tokio::net::lookup_host((host.as_str(), 0)).await;
    found.into_iter().flatten().map(|address| address.ip().to_canonical()).collect()
}

pub fn is_own_address(address: IpAddr) -> bool {
    let is_it = |own: nix::sys::socket::SockaddrStorage| match address {
        IpAddr::V4(address) => own.as_sockaddr_in().is_some_and(|own| own.ip() == address),
        IpAddr::V6(address) => own.as_sockaddr_in6().is_some_and(|own| own.ip() == address),
    };
    address.is_loopback()
        || getifaddrs().into_iter().flatten().filter_map(|it| it.address).any(is_it)
}
