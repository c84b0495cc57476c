//! The mom's part in TM: knowing the caller, and joining it to the job's [agent](super::task::agent).

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, ensure};
use nix::unistd::Uid;
use procfs::net::TcpState;
use tokio::net::UnixStream;
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

use super::Mom;
use super::control::Control;
use super::errand::CALL_TIME;
use super::requests::job_name;
use crate::net::{Connection, Peer, SocketPath};
use crate::wire::tm::Header;

/// The user who has made the connection from `caller` to `own`, as the kernel lists it.
fn user_at(caller: SocketAddr, own: SocketAddr) -> Option<Uid> {
    let mut sockets = procfs::net::tcp().ok()?.into_iter();
    let socket = sockets.find(|it| {
        (it.local_address, it.remote_address.port(), &it.state)
            == (caller, own.port(), &TcpState::Established)
    })?;
    Some(Uid::from_raw(socket.uid))
}

impl Mom {
    pub(super) async fn serve_tm(
        &self,
        connection: Connection,
        Header { job, cookie }: Header,
    ) -> anyhow::Result<()> {
        let (Peer::Remote(caller), Some(own)) = (connection.peer(), connection.address) else {
            anyhow::bail!("TM comes over TCP");
        };
        ensure!(caller.ip().is_loopback(), "{caller} is not on this host");
        let name = job_name(&job)?;
        self.launch_of(&name, &cookie)?;
        let user = spawn_blocking(move || user_at(caller, own)).await?;
        self.check_user(Peer::Local(user.context("the caller has gone")?), &name).await?;
        let socket = SocketPath::new(&self.spool.job(&name).agent_socket())?;
        let reach = async {
            let mut agent = UnixStream::connect(&socket).await;
            if agent.is_err() {
                self.change(&name, |entry| entry.signal(Control::StartAgent));
            }
            while agent.is_err() {
                sleep(Duration::from_millis(5)).await;
                agent = UnixStream::connect(&socket).await;
            }
            agent
        };
        let agent = timeout(CALL_TIME, reach).await.map_err(io::Error::from)?;
        // The caller just closes when it has its answers.
        let _ = connection.join(agent?).await;
        Ok(())
    }
}
