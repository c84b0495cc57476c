//! `lanai attach`: the daemon as the scheduler of another batch server.
//!
//! One thread talks to that server, over one connection. It sleeps until the [`Doorbell`] rings:
//! for a call of the engine's, a wake-up call of the server's, or one of Maui's commands.

mod line;
mod rounds;

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, mpsc as blocking};
use std::time::Duration;
use std::{fs, thread};

use anyhow::Context;
pub use line::ServerLine;
pub use rounds::groups_of;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{sleep, timeout};

use super::Server;
use crate::batch::attach::Call;
use crate::batch::attach::watch::Findings;
use crate::batch::maui::{AnyInstruction, Message};
use crate::model::Duty;
use crate::wire::{Code, Rejection};

/// How long a command waits for the server's latest state.
const FOR_QUESTION: Duration = Duration::from_secs(1);
const FOR_INSTRUCTION: Duration = Duration::from_secs(5);
/// What a stock server sends when a job has become eligible.
const WAKE_UP: u32 = 1;

pub type Doorbell = blocking::Sender<Ring>;

pub enum Ring {
    Call(Call),
    WakeUp,
    /// A command wants to see what its user has just done to the server.
    Command {
        is_question: bool,
        caught_up: oneshot::Sender<()>,
    },
}

/// Starts whatever makes the engine's calls.
pub(super) async fn start(
    server: &Arc<Server>,
    mut calls: mpsc::UnboundedReceiver<Call>,
    rings: blocking::Receiver<Ring>,
) -> anyhow::Result<()> {
    let wake_port = server.engine.view().policy.attach.wake_port;
    let Some(endpoint) = server.options.attached_to.clone() else {
        tokio::spawn(wake_scheduler((Ipv4Addr::LOCALHOST, wake_port).into(), calls));
        return Ok(());
    };
    let doorbell = server.doorbell.clone();
    if server.options.duty == Duty::Attach {
        let address = SocketAddr::new(server.options.listen.ip(), wake_port);
        match TcpListener::bind(address).await {
            Ok(listener) => drop(tokio::spawn(hear_wake_ups(listener, doorbell.clone()))),
            Err(error) => tracing::warn!(
                "jobs will wait for RMPOLLINTERVAL, since wake-up calls cannot be taken on \
                 {address}: {error}; does another scheduler run?"
            ),
        }
    }
    tokio::spawn(async move {
        while calls.recv().await.is_some_and(|call| doorbell.send(Ring::Call(call)).is_ok()) {}
    });
    let rounds = rounds::Rounds::new(server.clone(), endpoint);
    let thread = thread::Builder::new().name("liaison".into()).spawn(move || rounds.run(&rings));
    thread.map(drop).context("cannot start a thread")
}

/// A call says only that it is worth asking, so it does not matter who makes it.
async fn hear_wake_ups(listener: TcpListener, doorbell: Doorbell) {
    loop {
        match listener.accept().await {
            Ok((mut call, _)) => {
                let _ = doorbell.send(Ring::WakeUp);
                // The server logs an error if it cannot write its four bytes.
                tokio::spawn(timeout(FOR_QUESTION, async move {
                    tokio::io::AsyncReadExt::read_u32(&mut call).await
                }));
            }
            Err(_) => sleep(Duration::from_millis(100)).await,
        }
    }
}

/// As a stock server, it does not mind a scheduler that is not there.
async fn wake_scheduler(address: SocketAddr, mut calls: mpsc::UnboundedReceiver<Call>) {
    while calls.recv_many(&mut Vec::new(), usize::MAX).await > 0 {
        let call = async { TcpStream::connect(address).await?.write_u32(WAKE_UP).await };
        let _ = timeout(FOR_QUESTION, call).await;
        sleep(Duration::from_millis(10)).await;
    }
}

impl Server {
    /// Refuses one of Maui's commands that this daemon has no business with, or gets ready for it.
    pub(super) async fn expect(&self, message: &Message) -> Result<(), Rejection> {
        use AnyInstruction::{ControlJobs, RunJob};
        let refusal = match (self.options.duty, message) {
            (Duty::Serve, _) | (_, Message::Daemon(_) | Message::Measure) => return Ok(()),
            (Duty::ServeOnly, _) => "this server has no scheduler; start `lanai attach`",
            (Duty::Watch, Message::Instruction(ControlJobs(_) | RunJob(_))) => {
                "Lanai only watches, and starts or stops no job; use Maui's own command"
            }
            (Duty::Attach | Duty::Watch, _) => {
                self.catch_up(matches!(message, Message::Question(_))).await;
                return Ok(());
            }
        };
        Err(Code::NOT_SUPPORTED.because(refusal))
    }

    async fn catch_up(&self, is_question: bool) {
        let (caught_up, told) = oneshot::channel();
        let _ = self.doorbell.send(Ring::Command { is_question, caught_up });
        let _ = timeout(if is_question { FOR_QUESTION } else { FOR_INSTRUCTION }, told).await;
        // The engine takes events in order, so the report is then in the published view.
        let _ = self.engine.run(|_, _| Ok(())).await;
    }

    pub(super) fn leave_findings(&self) -> anyhow::Result<()> {
        let path = self.options.home.path().join("report.txt");
        let written = fs::write(&path, Findings::of(&self.engine.view()).to_string());
        written.with_context(|| format!("cannot write {}", path.display()))
    }
}
