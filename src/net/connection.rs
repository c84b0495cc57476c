//! One connection between daemons, or from a client to a daemon.

use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::atomic::{AtomicU16, Ordering};
use std::time::Duration;

use nix::unistd::Uid;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream, UnixStream};
use tokio::time::timeout;

use super::{Endpoint, Peer, SocketPath};
use crate::wire::{Answer, CallError, Message, Reply, Request, WireError};

/// The most that one message may take in all.
const MAX_MESSAGE: usize = 8 << 20;
const CONNECT_TIME: Duration = Duration::from_secs(10);
/// How long a peer may stay silent, or leave what is sent to it unread.
const PATIENCE: Duration = Duration::from_secs(300);

trait Stream: AsyncRead + AsyncWrite + Send + Sync + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Sync + Unpin> Stream for T {}

pub struct Connection {
    stream: Box<dyn Stream>,
    unread: Vec<u8>,
    peer: Peer,
    /// This end, over TCP.
    pub address: Option<SocketAddr>,
}

impl Connection {
    pub(super) fn tcp(stream: TcpStream) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        let address = stream.peer_addr()?;
        let peer = Peer::Remote(SocketAddr::new(address.ip().to_canonical(), address.port()));
        Ok(Self {
            address: Some(stream.local_addr()?),
            stream: Box::new(stream),
            unread: Vec::new(),
            peer,
        })
    }

    pub(super) fn unix(stream: UnixStream) -> io::Result<Self> {
        let peer = Peer::Local(Uid::from_raw(stream.peer_cred()?.uid()));
        Ok(Self { address: None, stream: Box::new(stream), unread: Vec::new(), peer })
    }

    /// Connects as one daemon to another: from a privileged port, or to a Unix socket that root
    /// or this user listens on.
    pub async fn open(endpoint: &Endpoint) -> io::Result<Self> {
        match endpoint {
            Endpoint::Unix(path) => {
                let connection = Self::unix(UnixStream::connect(&SocketPath::new(path)?).await?)?;
                if !connection.peer.is_own_user() {
                    return Err(io::Error::other(format!("{} listens there", connection.peer)));
                }
                Ok(connection)
            }
            Endpoint::Tcp(host, port) => {
                // Torque speaks only IPv4, so that comes first.
                let found = tokio::net::lookup_host((host.as_str(), *port)).await?;
                let address = found.min_by_key(SocketAddr::is_ipv6).ok_or(ErrorKind::NotFound)?;
                Self::tcp(timeout(CONNECT_TIME, connect_privileged(address)).await??)
            }
        }
    }

    pub fn peer(&self) -> Peer {
        self.peer
    }

    /// The next message, or `None` if the peer closed between two.
    pub async fn receive<M: Message>(&mut self) -> Result<Option<M>, WireError> {
        let Some((message, length)) = self.peek().await? else { return Ok(None) };
        self.unread = self.unread.split_off(length);
        Ok(Some(message))
    }

    /// The same with its length, but it stays unread.
    pub async fn peek<M: Message>(&mut self) -> Result<Option<(M, usize)>, WireError> {
        loop {
            let mut rest = self.unread.as_slice();
            let unfinished = match M::decode(&mut rest) {
                Ok(message) => return Ok(Some((message, self.unread.len() - rest.len()))),
                Err(unfinished @ WireError::Incomplete(_)) => unfinished,
                Err(error) => return Err(error),
            };
            let length = self.unread.len();
            if length > MAX_MESSAGE {
                return Err(WireError::TooLong { field: "message", length, limit: MAX_MESSAGE });
            }
            self.unread.reserve(length.max(2048));
            let read = timeout(PATIENCE, self.stream.read_buf(&mut self.unread)).await;
            if read.map_err(io::Error::from)?? == 0 {
                return if length == 0 { Ok(None) } else { Err(unfinished) };
            }
        }
    }

    /// Carries bytes both ways, the unread ones first, until both ends have finished.
    pub async fn join(mut self, mut other: UnixStream) -> io::Result<()> {
        other.write_all(&self.unread).await?;
        tokio::io::copy_bidirectional(&mut self.stream, &mut other).await.map(drop)
    }

    pub async fn send(&mut self, message: &impl Message) -> io::Result<()> {
        self.send_encoded(&message.encode()).await
    }

    pub async fn send_encoded(&mut self, bytes: &[u8]) -> io::Result<()> {
        timeout(PATIENCE, self.stream.write_all(bytes)).await?
    }

    /// Sends a last message, and takes in what the peer is still sending: closing over unread
    /// bytes would reset the connection, and the message with it.
    pub async fn send_last(&mut self, message: &impl Message) {
        let farewell = async {
            self.send(message).await?;
            self.stream.shutdown().await?;
            let mut rest = (&mut self.stream).take(MAX_MESSAGE as u64);
            tokio::io::copy(&mut rest, &mut tokio::io::sink()).await
        };
        let _ = timeout(Duration::from_secs(1), farewell).await;
    }

    /// Sends a message and waits for the one that answers it.
    pub async fn exchange<M: Message>(&mut self, message: &impl Message) -> Result<M, WireError> {
        self.send(message).await?;
        self.receive().await?.ok_or(WireError::Incomplete("reply"))
    }

    pub async fn call(&mut self, request: &Request) -> Result<Answer, CallError> {
        Ok(self.exchange::<Reply>(request).await?.into_result()?)
    }
}

async fn connect_privileged(address: SocketAddr) -> io::Result<TcpStream> {
    const FIRST_PORT: u16 = 512;
    const PORTS: u16 = 512;
    static NEXT: AtomicU16 = AtomicU16::new(0);
    loop {
        for _ in 0..PORTS {
            let port = FIRST_PORT + NEXT.fetch_add(1, Ordering::Relaxed) % PORTS;
            match connect_from(port, address).await {
                Err(e)
                    if matches!(e.kind(), ErrorKind::AddrInUse | ErrorKind::AddrNotAvailable) => {}
                Err(e) if e.kind() == ErrorKind::PermissionDenied => {
                    return Err(io::Error::other("only root can connect from a privileged port"));
                }
                result => return result,
            }
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

async fn connect_from(port: u16, address: SocketAddr) -> io::Result<TcpStream> {
    let (socket, any) = match address {
        SocketAddr::V4(_) => (TcpSocket::new_v4()?, Ipv4Addr::UNSPECIFIED.into()),
        SocketAddr::V6(_) => (TcpSocket::new_v6()?, Ipv6Addr::UNSPECIFIED.into()),
    };
    // There are few such ports, so one must be usable again while it lingers in TIME_WAIT.
    socket.set_reuseaddr(true)?;
    socket.bind(SocketAddr::new(any, port))?;
    socket.connect(address).await
}
