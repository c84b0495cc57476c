//! One connection between daemons, or from a client to a daemon.

use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering};
use std::time::Duration;

use nix::unistd::Uid;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream, UnixStream};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::gate::Excess;
use super::{Endpoint, Peer, SocketPath, Ticket};
use crate::wire::{Answer, CallError, Code, Message, Reply, Request, Version, WireError};

/// The most that one message may take in all.
const MAX_MESSAGE: usize = 8 << 20;
const CONNECT_TIME: Duration = Duration::from_secs(10);
/// How long a peer may stay silent, take over one message, or leave what is sent to it unread.
const PATIENCE: Duration = Duration::from_secs(300);
/// Decoding begins anew after each read. From this length on, that takes time worth guarding.
const LARGE: usize = 64 << 10;
/// The most of one read, since what follows a message is copied after each.
const PORTION: u64 = 256 << 10;

trait Stream: AsyncRead + AsyncWrite + Send + Sync + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Sync + Unpin> Stream for T {}

pub struct Connection {
    stream: Box<dyn Stream>,
    unread: Vec<u8>,
    peer: Peer,
    ticket: Option<Arc<Ticket>>,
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
            ticket: None,
        })
    }

    pub(super) fn unix(stream: UnixStream) -> io::Result<Self> {
        let peer = Peer::Local(Uid::from_raw(stream.peer_cred()?.uid()));
        Ok(Self { address: None, stream: Box::new(stream), unread: Vec::new(), peer, ticket: None })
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

    /// Puts a connection that was accepted under the limits for callers.
    pub fn admit(&mut self) -> Arc<Ticket> {
        self.ticket.insert(Arc::new(Ticket::new(self.peer))).clone()
    }

    /// The next message, or `None` if the peer closed between two.
    pub async fn receive<M: Message>(&mut self) -> Result<Option<M>, WireError> {
        let Some((message, length)) = self.peek().await? else { return Ok(None) };
        self.unread = self.unread.split_off(length);
        Ok(Some(message))
    }

    /// The same with its length, but it stays unread.
    pub async fn peek<M: Message>(&mut self) -> Result<Option<(M, usize)>, WireError> {
        let Some(ticket) = self.ticket.clone() else { return self.gather().await };
        let excess = tokio::select! {
            biased;
            excess = ticket.dismissed() => excess,
            message = self.gather() => match (message?, ticket.serve(Instant::now().into_std())) {
                (Some(_), Err(excess)) => excess,
                (message, _) => return Ok(message),
            },
        };
        Err(self.turn_out(excess).await.into())
    }

    /// Says why, if that needs no wait. An old mom would take any answer for a receipt.
    async fn turn_out(&mut self, excess: Excess) -> io::Error {
        if self.peer.privileged_address().is_none() {
            let refusal = Reply::new(Version::Two, Err(Code::BUSY.because(excess))).encode();
            let _ = timeout(Duration::ZERO, self.stream.write_all(&refusal)).await;
        }
        let _ = self.stream.shutdown().await;
        io::Error::other(excess)
    }

    async fn gather<M: Message>(&mut self) -> Result<Option<(M, usize)>, WireError> {
        let (mut deadline, mut fresh) = (Instant::now() + PATIENCE, self.unread.len());
        loop {
            self.ticket.iter().for_each(|ticket| ticket.wait(self.unread.len(), 0));
            let (mut rest, began) = (self.unread.as_slice(), Instant::now());
            let unfinished = match M::decode(&mut rest) {
                Ok(message) => return Ok(Some((message, self.unread.len() - rest.len()))),
                Err(unfinished @ WireError::Incomplete(_)) => unfinished,
                Err(error) => return Err(error),
            };
            let length = self.unread.len();
            if length > MAX_MESSAGE {
                return Err(WireError::TooLong { field: "message", length, limit: MAX_MESSAGE });
            }
            if length > LARGE && fresh < length / 16 {
                sleep((began.elapsed() * 10).min(Duration::from_millis(100))).await;
            }
            self.unread.reserve(length.max(2048));
            let mut portion = (&mut self.stream).take(PORTION);
            let read = timeout_at(deadline, portion.read_buf(&mut self.unread)).await;
            fresh = read.map_err(io::Error::from)??;
            match (length, fresh) {
                (0, 0) => return Ok(None),
                (_, 0) => return Err(unfinished),
                (0, _) => deadline = Instant::now() + PATIENCE,
                _ => {}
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
        let written = timeout(PATIENCE, self.stream.write_all(bytes));
        let Some(ticket) = &self.ticket else { return written.await? };
        ticket.wait(self.unread.len(), bytes.len());
        tokio::select! {
            biased;
            written = written => written?,
            excess = ticket.dismissed() => Err(io::Error::other(excess)),
        }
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
