//! What trqauthd does: it tells a server, from a privileged port, whose a connection is.
//!
//! It believes only the kernel, on who is asking and on whose the connection is. So it calls no
//! address that the user has not already reached.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use nix::unistd::Uid;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{Notify, Semaphore};
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

use super::{CallError, Connection, Endpoint, Peer, Servers, Ticket};
use crate::sys::{accounts, systemd};
use crate::wire::trqauthd::{self, Plea};
use crate::wire::{Body, Code, Rejection, Request, WireError};

const PATIENCE: Duration = Duration::from_secs(25);
/// A client that asks for the leader waits so long for a new one.
const TAKEOVER_TIME: Duration = Duration::from_secs(10);
const MAX_PLEA: u64 = 4096;
/// Each call to a server takes a privileged port.
const CALLS_AT_ONCE: usize = 64;
/// The kernel's table may skip a socket while others come and go.
const LOOKS: usize = 3;

struct Voucher {
    servers: Servers,
    turns: Semaphore,
    stop: Notify,
}

/// Serves until SIGTERM, or until root asks it to stop. Clients that ask are told the leader.
pub async fn serve(listener: std::os::unix::net::UnixListener, servers: Servers) -> io::Result<()> {
    let (listener, mut terminate) =
        (UnixListener::from_std(listener)?, signal(SignalKind::terminate())?);
    let (turns, stop) = (Semaphore::new(CALLS_AT_ONCE), Notify::new());
    let voucher = Arc::new(Voucher { servers, turns, stop });
    let _watchdog = systemd::Watchdog::feed();
    systemd::ready(&format!("vouching to {}", voucher.servers));
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept() => accepted,
            _ = terminate.recv() => break,
            () = voucher.stop.notified() => break,
        };
        match accepted {
            Ok((client, _)) => drop(tokio::spawn(timeout(PATIENCE, voucher.clone().hear(client)))),
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                sleep(Duration::from_millis(100)).await;
            }
        }
    }
    systemd::stopping();
    Ok(())
}

impl Voucher {
    async fn hear(self: Arc<Self>, mut client: UnixStream) -> io::Result<()> {
        let uid = Uid::from_raw(client.peer_cred()?.uid());
        let ticket = Ticket::new(Peer::Local(uid));
        let (mut heard, mut limited) = (Vec::new(), (&mut client).take(MAX_PLEA));
        let listen = async {
            loop {
                match Plea::decode(&heard) {
                    Err(WireError::Incomplete(_)) if limited.read_buf(&mut heard).await? > 0 => {}
                    Err(_) if heard.is_empty() => return Err(io::ErrorKind::UnexpectedEof.into()),
                    plea => return io::Result::Ok(plea),
                }
            }
        };
        let plea = tokio::select! {
            plea = listen => plea?,
            excess = ticket.dismissed() => return Err(io::Error::other(excess)),
        };
        ticket.serve(Instant::now()).map_err(io::Error::other)?;
        // A user may name a server that never answers.
        let _turn = ticket.turn().await;
        let stops = matches!(plea, Ok(Plea::Stop)) && uid.is_root();
        let answer = match plea {
            Ok(Plea::Stop) if !stops => Err(Code::NOT_PERMITTED.because("only root may stop it")),
            Ok(Plea::Stop) => naming(self.servers.first()),
            Ok(Plea::WhichServer) => {
                let leader = self.servers.find_leader(TAKEOVER_TIME).await;
                naming(leader.as_ref().unwrap_or(self.servers.first()))
            }
            Ok(Plea::Vouch { user, source_port, server_port }) => {
                let vouched = self.vouch(uid, &user, source_port, server_port).await;
                vouched.map(|()| trqauthd::CONSENT.into())
            }
            Err(fault) => Err(Code::INVALID_REQUEST.because(fault)),
        };
        let answer = answer.unwrap_or_else(|refusal| {
            tracing::warn!("refused user {uid}: {:?}", refusal.text);
            trqauthd::refusal(&refusal)
        });
        client.write_all(answer.as_bytes()).await?;
        if stops {
            // Torque's `trqauthd -d` connects once more, and fails if it cannot.
            sleep(Duration::from_millis(500)).await;
            self.stop.notify_one();
        }
        Ok(())
    }

    async fn vouch(
        &self,
        uid: Uid,
        user: &str,
        port: u16,
        server_port: u16,
    ) -> Result<(), Rejection> {
        let _turn = self.turns.acquire().await;
        let look = move || (accounts::user_name(uid), far_end(uid, port, server_port));
        let (name, server) = spawn_blocking(look).await.map_err(|it| Code::SYSTEM.because(it))?;
        let server = server.filter(|_| name.as_str() == user).ok_or_else(|| {
            Code::NOT_AUTHENTICATED.because(format!("you are {name}; vouching for {user:?} on port {port} needs a connection of theirs from there"))
        })?;
        let endpoint =
            Endpoint::Tcp(server.ip().to_canonical().to_string().as_str().into(), server.port());
        let call = async {
            let mut server = Connection::open(&endpoint).await?;
            let answer = server.call(&Request::new(user, Body::AuthenticateUser { port })).await;
            let _ = server.send(&Request::new(user, Body::Disconnect)).await;
            answer.map(drop)
        };
        call.await.map_err(|error| match error {
            CallError::Rejected(refusal) => refusal,
            error => Code::SYSTEM.because(format!("no answer from {endpoint}: {error}")),
        })
    }
}

fn naming(server: &Endpoint) -> Result<String, Rejection> {
    match server {
        Endpoint::Tcp(host, port) => Ok(trqauthd::server_answer(host.as_str(), *port)),
        Endpoint::Unix(_) => Err(Code::SYSTEM.because(format!("{server} is no host"))),
    }
}

/// Where the connection leads that `uid` has from `port` to a `server_port`.
pub fn far_end(uid: Uid, port: u16, server_port: u16) -> Option<SocketAddr> {
    let tables = [procfs::net::tcp, procfs::net::tcp6].into_iter().cycle().take(2 * LOOKS);
    let found = tables.flat_map(|table| table().unwrap_or_default()).find(|socket| {
        socket.state == procfs::net::TcpState::Established
            && socket.uid == uid.as_raw()
            && (socket.local_address.port(), socket.remote_address.port()) == (port, server_port)
    });
    found.map(|socket| socket.remote_address)
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    fn only_a_connection_of_the_user_is_found() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = listener.local_addr().unwrap();
        let stream = TcpStream::connect(server).unwrap();
        let (own, port) = (Uid::effective(), stream.local_addr().unwrap().port());
        assert_eq!(far_end(own, port, server.port()), Some(server));
        assert_eq!(far_end(Uid::from_raw(own.as_raw() + 1), port, server.port()), None);
        assert_eq!(far_end(own, port, 1), None);
    }
}
