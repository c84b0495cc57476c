//! Torque's list of servers, of which one leads.
//!
//! A standby does not listen. A leader that is frozen still accepts connections, so the one that
//! leads is the one that *answers*.

use std::fmt;
use std::io::{self, Read, Write};
use std::net::{SocketAddr, ToSocketAddrs};
use std::str::FromStr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use itertools::Itertools;
use socket2::{SockAddr, Socket, Type};
use tokio::task::spawn_blocking;

use super::{Connection, Endpoint, SocketPath};
use crate::wire::{Answer, Body, CallError, Message, Request};

/// How long a server has at first to show that it lives.
const ANSWER_TIME: Duration = Duration::from_secs(1);
const PAUSE: Duration = Duration::from_millis(200);
/// How long a daemon waits for an answer before it looks whether another server leads.
const DOUBT_TIME: Duration = Duration::from_secs(2);

#[derive(Clone, Debug)]
pub struct Servers {
    /// Never empty.
    all: Arc<[Endpoint]>,
    /// The one that answered last, which is asked first.
    last: Arc<AtomicUsize>,
}

impl From<Endpoint> for Servers {
    fn from(server: Endpoint) -> Self {
        Self { all: [server].into(), last: Arc::default() }
    }
}

/// Reads `head`, `head:15001` or `head,spare`. A line break counts as a comma.
impl FromStr for Servers {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let names = text.split([',', '\n']).filter(|name| !name.trim().is_empty());
        let all: Vec<Endpoint> = names.map(Endpoint::server).try_collect()?;
        Self::of(all).map_or_else(|| Endpoint::server("").map(Into::into), Ok)
    }
}

impl fmt::Display for Servers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.all.iter().format(",").fmt(f)
    }
}

impl Servers {
    pub fn of(servers: impl IntoIterator<Item = Endpoint>) -> Option<Self> {
        let all: Arc<[Endpoint]> = servers.into_iter().collect();
        (!all.is_empty()).then(|| Self { all, last: Arc::default() })
    }

    pub fn all(&self) -> &[Endpoint] {
        &self.all
    }

    pub fn first(&self) -> &Endpoint {
        &self.all[0]
    }

    pub fn has(&self, server: &Endpoint) -> bool {
        self.all.iter().any(|listed| match (listed, server) {
            (Endpoint::Tcp(one, port), Endpoint::Tcp(other, same)) => {
                one.is_same_host(other) && port == same
            }
            _ => listed == server,
        })
    }

    pub fn are_several(&self) -> bool {
        self.all.len() > 1
    }

    /// The only one, or else the first that answers. It blocks, and goes round with `patience`.
    pub fn leader(&self, patience: Duration) -> io::Result<Endpoint> {
        if !self.are_several() {
            return Ok(self.first().clone());
        }
        let start = Instant::now();
        loop {
            // One that is only busy gets longer each time.
            let limit = ANSWER_TIME + start.elapsed() / 4;
            let mut failures = Vec::new();
            let round = self.all.iter().enumerate().cycle().skip(self.last.load(Ordering::Relaxed));
            for (index, server) in round.take(self.all.len()) {
                match knock(server, limit) {
                    Ok(()) => {
                        self.last.store(index, Ordering::Relaxed);
                        return Ok(server.clone());
                    }
                    Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                        failures.push(format!("{server} is silent"));
                    }
                    Err(error) => failures.push(format!("{server}: {error}")),
                }
            }
            if start.elapsed() >= patience {
                return Err(io::Error::other(format!("none answers ({})", failures.join("; "))));
            }
            thread::sleep(PAUSE);
        }
    }

    /// As [`Servers::leader`], for a daemon.
    pub async fn find_leader(&self, patience: Duration) -> io::Result<Endpoint> {
        if !self.are_several() {
            return Ok(self.first().clone());
        }
        let servers = self.clone();
        spawn_blocking(move || servers.leader(patience)).await?
    }

    /// Sends the leader one request of a daemon.
    pub async fn call(&self, request: &Request) -> Result<Answer, CallError> {
        let talk = |mut server: Connection| async move {
            let answer = server.call(request).await;
            let _ = server.send(&Request::new(&request.user, Body::Disconnect)).await;
            answer
        };
        self.converse(talk).await?
    }

    /// Has a daemon `talk` to the leader, and breaks that off once another leads.
    pub async fn converse<F: Future>(
        &self,
        talk: impl FnOnce(Connection) -> F,
    ) -> io::Result<F::Output> {
        let leader = self.find_leader(Duration::ZERO).await?;
        let talking = async { Ok(talk(Connection::open(&leader).await?).await) };
        let succession = async {
            loop {
                tokio::time::sleep(DOUBT_TIME).await;
                match self.find_leader(Duration::ZERO).await {
                    Ok(other) if other != leader => break other,
                    _ => {}
                }
            }
        };
        tokio::select! {
            said = talking => said,
            other = succession => Err(io::Error::other(format!("{other} has taken over"))),
        }
    }
}

/// Says goodbye, at which any batch server that runs hangs up.
fn knock(server: &Endpoint, limit: Duration) -> io::Result<()> {
    let connect = |address: SockAddr| -> io::Result<Socket> {
        let socket = Socket::new(address.domain(), Type::STREAM, None)?;
        socket.connect_timeout(&address, limit).map(|()| socket)
    };
    let mut socket = match server {
        Endpoint::Unix(path) => {
            let path = SocketPath::new(path)?;
            connect(SockAddr::unix(&path)?)?
        }
        Endpoint::Tcp(host, port) => {
            let address = (host.as_str(), *port).to_socket_addrs()?.min_by_key(SocketAddr::is_ipv6);
            connect(address.ok_or(io::ErrorKind::NotFound)?.into())?
        }
    };
    socket.set_read_timeout(Some(limit))?;
    socket.write_all(&Request::new("root", Body::Disconnect).encode())?;
    socket.read(&mut [0]).map(drop)
}

#[cfg(test)]
mod tests {
    use std::os::unix::net::UnixListener;

    use super::*;

    #[test]
    fn a_list_is_read_as_torque_writes_it() {
        let read = |text: &str| text.parse::<Servers>().map(|servers| servers.to_string());
        assert_eq!(read("head\n").unwrap(), "head:15001");
        assert_eq!(read("a, b:7,\r\nc\r\n\n").unwrap(), "a:15001,b:7,c:15001");
        assert!(read(" ,\n").is_err() && read("a,b:port").is_err());
    }

    #[test]
    fn the_leader_is_the_one_that_answers() {
        let folder = tempfile::tempdir().unwrap();
        let paths = ["dead", "frozen", "alive"].map(|name| folder.path().join(name));
        let [_, _frozen, alive] = paths.each_ref().map(|path| UnixListener::bind(path).unwrap());
        let servers = Servers::of(paths.clone().map(Endpoint::Unix)).unwrap();
        thread::spawn(move || {
            for client in alive.incoming() {
                Request::decode(&mut io::BufReader::new(client.unwrap())).unwrap();
            }
        });
        let leader = servers.leader(Duration::from_secs(60)).unwrap();
        assert_eq!((&leader, servers.last.load(Ordering::Relaxed)), (&servers.all()[2], 2));
    }
}
