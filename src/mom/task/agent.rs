//! The process that serves TM for one job on one host, as the job's user.
//!
//! The mom checks who calls, and joins the connection to this process. It outlives the mom, and so
//! do the tasks that it has started.

use std::collections::BTreeMap;
use std::io::{self, BufReader, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::os::fd::AsFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::{env, thread};

use bstr::{BString, ByteSlice};
use nix::sys::socket::{getsockopt, sockopt::PeerCredentials};
use nix::unistd::Uid;

use super::{Event, Party, Program};
use crate::mom::errand::Seat;
use crate::net::Peer;
use crate::wire::tm::{Failure, Reply, Request, Wish};

/// Whom to answer.
pub struct Asker {
    connection: Arc<UnixStream>,
    event: i64,
}

impl Asker {
    /// One that has gone has no use for the reply.
    fn tell(&self, reply: Reply) {
        let _ = (&*self.connection).write_all(&reply.encode(self.event));
    }
}

struct Task {
    /// Until it has started.
    spawner: Option<Asker>,
    waiters: Vec<Asker>,
    status: Option<i64>,
    /// Those of `pbsdsh -o`.
    streams: [Option<TcpStream>; 2],
}

struct Agent {
    party: Party<(Asker, Wish)>,
    /// By number.
    tasks: BTreeMap<u64, Task>,
}

/// Its stdin is the socket to listen on.
pub fn run() -> anyhow::Result<()> {
    let listener = UnixListener::from(io::stdin().as_fd().try_clone_to_owned()?);
    let party = Party::new()?;
    let mut job_streams = party.job_streams();
    let post = party.mailbox();
    thread::spawn(move || {
        for connection in listener.incoming().map_while(Result::ok).filter(is_from_mom) {
            let (connection, post) = (Arc::new(connection), post.clone());
            let _ = thread::Builder::new().spawn(move || {
                let mut requests = BufReader::new(&*connection);
                while let Ok(Request { event, wish }) = Request::decode(&mut requests) {
                    post.send((Asker { connection: connection.clone(), event }, wish));
                }
            });
        }
    });
    let mut agent = Agent { party, tasks: BTreeMap::new() };
    let mut is_ending = false;
    while !(is_ending && agent.party.is_idle()) {
        match agent.party.next(None) {
            None => break,
            Some(Event::Mail((asker, wish))) => agent.grant(asker, wish),
            Some(Event::Started(number, link)) => {
                link.close_input();
                let spawner = agent.tasks.get_mut(&number).and_then(|task| task.spawner.take());
                spawner.iter().for_each(|asker| asker.tell(Reply::Spawned(number)));
            }
            Some(Event::Output(number, stream, bytes)) => {
                let own =
                    agent.tasks.get(&number).and_then(|it| it.streams[stream as usize].as_ref());
                let _ = match own {
                    Some(mut own) => own.write_all(&bytes),
                    None => job_streams[stream as usize].write_all(&bytes),
                };
            }
            Some(Event::Ended(number, status)) => agent.end(number, status),
            Some(Event::Lost(number, why)) => {
                let _ = writeln!(job_streams[1], "=>> PBS: task {number} is lost: {why}");
                agent.end(number, crate::model::ExitStatus::signalled(libc::SIGKILL).0);
            }
            // The job's signals reach the tasks by themselves.
            Some(Event::Interrupted(_)) => is_ending = true,
        }
    }
    Ok(())
}

fn is_from_mom(connection: &UnixStream) -> bool {
    let peer = getsockopt(connection, PeerCredentials);
    peer.is_ok_and(|peer| Peer::Local(Uid::from_raw(peer.uid())).is_own_user())
}

impl Agent {
    fn grant(&mut self, asker: Asker, wish: Wish) {
        let seats = self.party.layout.seats();
        match wish {
            Wish::Init => {
                let job = env::var("PBS_JOBID").unwrap_or_default();
                asker.tell(Reply::Init { job: &job, cores: seats.len() });
            }
            Wish::Spawn { core, command, variables } => match seats.get(core) {
                Some(seat) => self.spawn(asker, *seat, Program { command, variables }),
                None => asker.tell(Reply::Failed(Failure::NotFound)),
            },
            Wish::Signal { task, signal } => {
                self.party.signal(task, signal);
                asker.tell(Reply::Signalled);
            }
            Wish::Wait { task } => match self.tasks.get_mut(&task) {
                Some(Task { status: Some(status), .. }) => asker.tell(Reply::Ended(*status)),
                Some(task) => task.waiters.push(asker),
                None => asker.tell(Reply::Failed(Failure::NotFound)),
            },
            Wish::Other => asker.tell(Reply::Failed(Failure::NotImplemented)),
        }
    }

    fn spawn(&mut self, asker: Asker, seat: Seat, program: Program) {
        let streams = ["TM_STDOUT_PORT=", "TM_STDERR_PORT="].map(|it| call(&program.variables, it));
        match self.party.start(program, &[seat]) {
            Ok(number) => {
                let task =
                    Task { spawner: Some(asker), waiters: Vec::new(), status: None, streams };
                self.tasks.insert(number, task);
            }
            Err(_) => asker.tell(Reply::Failed(Failure::System)),
        }
    }

    fn end(&mut self, number: u64, status: i64) {
        let Some(task) = self.tasks.get_mut(&number) else { return };
        (task.status, task.streams) = (Some(status), [None, None]);
        task.spawner.take().iter().for_each(|asker| asker.tell(Reply::Failed(Failure::System)));
        task.waiters.drain(..).for_each(|asker| asker.tell(Reply::Ended(status)));
    }
}

fn call(variables: &[BString], start: &str) -> Option<TcpStream> {
    let port = variables.iter().rev().find_map(|item| item.strip_prefix(start.as_bytes()))?;
    TcpStream::connect((Ipv4Addr::LOCALHOST, port.to_str().ok()?.parse::<u16>().ok()?)).ok()
}
