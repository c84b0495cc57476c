//! Listening sockets.

use std::fs::{self, Permissions};
use std::io;
use std::net::SocketAddr;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use tokio::net::{TcpListener, UnixListener};

use super::{Connection, SocketPath};

pub enum Listener {
    Tcp(TcpListener),
    Unix(UnixListener),
}

impl Listener {
    pub async fn tcp(address: SocketAddr) -> io::Result<Self> {
        TcpListener::bind(address).await.map(Self::Tcp)
    }

    /// Replaces a socket that was left behind, so the caller must hold its folder's lock.
    /// Anybody may connect: the kernel says who did.
    pub fn unix(path: &Path) -> io::Result<Self> {
        // Moved into place when ready, so that a command never finds it missing or forbidden.
        let fresh = path.with_extension("new");
        match fs::remove_file(&fresh) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            _ => {}
        }
        let listener = UnixListener::bind(&SocketPath::new(&fresh)?)?;
        fs::set_permissions(&fresh, Permissions::from_mode(0o666))?;
        fs::rename(&fresh, path)?;
        Ok(Self::Unix(listener))
    }

    pub fn port(&self) -> Option<u16> {
        match self {
            Self::Tcp(listener) => listener.local_addr().ok().map(|address| address.port()),
            Self::Unix(_) => None,
        }
    }

    /// The next connection. A failure, such as running out of descriptors, is waited out.
    pub async fn accept(&self) -> Connection {
        loop {
            let accepted = match self {
                Self::Tcp(listener) => listener.accept().await.map(|(s, _)| Connection::tcp(s)),
                Self::Unix(listener) => listener.accept().await.map(|(s, _)| Connection::unix(s)),
            };
            match accepted {
                Ok(Ok(connection)) => return connection,
                Ok(Err(gone)) => tracing::debug!("a connection ended at once: {gone}"),
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        }
    }
}
