//! Asking for tasks from inside a job, and following them.

use std::collections::{BTreeMap, VecDeque};
use std::fs::File;
use std::io::{self, BufReader, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, anyhow, bail};
use bstr::BString;
use nix::sys::signal::{SigSet, Signal};
use serde::de::DeserializeOwned;
use socket2::{SockRef, TcpKeepalive};

use crate::mom::errand::{
    Ask, Callback, Errand, Layout, RESTART_TIME, SOCKET_VARIABLE, Seat, Spreading,
};
use crate::mom::{Stream, secret};
use crate::net::SocketPath;
use crate::sys::process;
use crate::wire::task::TaskMessage;
use crate::wire::{Message, Reply, WireError};

#[derive(Clone)]
pub struct Program {
    pub command: Vec<BString>,
    /// `NAME=VALUE`, on top of the job's.
    pub variables: Vec<BString>,
}

/// A task goes by its `PBS_TASKNUM`.
pub enum Event<Mail> {
    /// With the way to its stdin.
    Started(u64, Arc<Link>),
    Output(u64, Stream, BString),
    Ended(u64, i64),
    Lost(u64, String),
    /// This process got SIGHUP, SIGINT or SIGTERM.
    Interrupted(Signal),
    Mail(Mail),
}

/// The connection to one task.
pub struct Link {
    socket: TcpStream,
    /// Held for the length of a message.
    turn: Mutex<()>,
}

impl Link {
    pub fn send(&self, message: &TaskMessage) -> io::Result<()> {
        let _turn = self.turn.lock();
        (&self.socket).write_all(&message.encode())
    }

    /// If this fails, so does the next read.
    pub fn close_input(&self) {
        let _ = self.send(&TaskMessage::Input(BString::default()));
    }
}

enum News<Mail> {
    Called { task: u64, secret: String, link: Arc<Link> },
    Said { task: u64, link: Arc<Link>, message: Result<TaskMessage, WireError> },
    Other(Event<Mail>),
}

/// Lets another thread end a wait in [`Party::next`].
pub struct Mailbox<Mail>(SyncSender<News<Mail>>);

impl<Mail> Mailbox<Mail> {
    pub fn send(&self, mail: Mail) {
        let _ = self.0.send(News::Other(Event::Mail(mail)));
    }
}

enum Task {
    /// The seconds are counted and not read from a clock, since a job may be suspended.
    Awaited {
        program: Arc<Program>,
        seconds: u64,
    },
    Running(Arc<Link>),
}

/// The job that this process is part of, and the tasks that it has started in it.
pub struct Party<Mail> {
    mom: Mom,
    pub layout: Layout,
    callback: Callback,
    tell: SyncSender<News<Mail>>,
    news: Receiver<News<Mail>>,
    /// Those that have not ended.
    tasks: BTreeMap<u64, Task>,
    lost: VecDeque<(u64, String)>,
}

impl<Mail: Send + 'static> Party<Mail> {
    /// Call it before this process has other threads.
    pub fn new() -> anyhow::Result<Self> {
        let mom = Mom::find()?;
        let layout: Layout = mom.ask(Ask::Describe)?;
        process::raise_file_limit();
        let endings = SigSet::from_iter([Signal::SIGHUP, Signal::SIGINT, Signal::SIGTERM]);
        // qsig reaches the tasks by itself.
        (endings | Signal::SIGUSR1 | Signal::SIGUSR2).thread_block()?;
        let listener = TcpListener::bind((layout.listen, 0)).context("cannot listen for tasks")?;
        SockRef::from(&listener).listen(i32::MAX)?;
        let callback =
            Callback { port: listener.local_addr()?.port(), call: secret()?, answer: secret()? };
        let (tell, news) = sync_channel(16);
        let (tell_signal, tell_call) = (tell.clone(), tell.clone());
        thread::spawn(move || {
            let pass_on =
                |signal| tell_signal.send(News::Other(Event::Interrupted(signal))).is_ok();
            while endings.wait().is_ok_and(pass_on) {}
        });
        thread::spawn(move || {
            for socket in listener.incoming().map_while(Result::ok) {
                let tell = tell_call.clone();
                let _ = thread::Builder::new().spawn(move || listen(socket, &tell));
            }
        });
        let (tasks, lost) = <_>::default();
        Ok(Self { mom, layout, callback, tell, news, tasks, lost })
    }

    pub fn mailbox(&self) -> Arc<Mailbox<Mail>> {
        Arc::new(Mailbox(self.tell.clone()))
    }

    /// The job's stdout and stderr. Where they are out of reach, those of this process serve.
    pub fn job_streams(&self) -> [Box<dyn Write>; 2] {
        let open = |path| File::options().append(true).custom_flags(libc::O_NOCTTY).open(path).ok();
        match self.layout.streams.as_ref().map(|paths| paths.each_ref().map(open)) {
            Some([Some(stdout), Some(stderr)]) => [Box::new(stdout), Box::new(stderr)],
            _ => [Box::new(io::stdout()), Box::new(io::stderr())],
        }
    }

    /// Gives the number of the first task, which the others follow.
    pub fn start(&mut self, program: Program, seats: &[Seat]) -> anyhow::Result<u64> {
        let ask = Ask::Spread { callback: self.callback.clone(), seats: seats.into() };
        let (Spreading { first, unreached }, program) = (self.mom.ask(ask)?, Arc::new(program));
        for (task, seat) in (first..).zip(seats) {
            match unreached.get(&seat.rank) {
                Some(reason) => self.lost.push_back((task, reason.clone())),
                None => {
                    _ = self
                        .tasks
                        .insert(task, Task::Awaited { program: program.clone(), seconds: 0 })
                }
            }
        }
        Ok(first)
    }

    pub fn is_idle(&self) -> bool {
        self.tasks.is_empty() && self.lost.is_empty()
    }

    pub fn signal(&self, task: u64, number: u8) {
        if let Some(Task::Running(link)) = self.tasks.get(&task) {
            let link = link.clone();
            // A task that does not read its input holds up what is sent after it.
            let _ = thread::Builder::new().spawn(move || link.send(&TaskMessage::Signal(number)));
        }
    }

    /// Signals the running tasks and gives up those that have yet to start. Says which ran.
    pub fn interrupt(&mut self, signal: Signal) -> Vec<u64> {
        self.tasks.retain(|_, task| matches!(task, Task::Running(_)));
        self.tasks.keys().copied().inspect(|task| self.signal(*task, signal as u8)).collect()
    }

    /// `None` at `deadline`.
    pub fn next(&mut self, deadline: Option<Instant>) -> Option<Event<Mail>> {
        while deadline.is_none_or(|moment| Instant::now() < moment) {
            if let Some((task, reason)) = self.lost.pop_front() {
                return Some(Event::Lost(task, reason));
            }
            match self.news.recv_timeout(Duration::from_secs(1)).map(|news| self.take(news)) {
                Ok(None) => {}
                Ok(event) => return event,
                Err(RecvTimeoutError::Timeout) => self.count_quiet_second(),
                Err(RecvTimeoutError::Disconnected) => break,
            }
        }
        None
    }

    fn count_quiet_second(&mut self) {
        let port = self.callback.port;
        self.tasks.retain(|number, task| {
            let Task::Awaited { seconds, .. } = task else { return true };
            *seconds += 1;
            let is_late = *seconds > RESTART_TIME.as_secs();
            let reason = || format!("it did not call back; can its host reach port {port} here?");
            self.lost.extend(is_late.then(|| (*number, reason())));
            !is_late
        });
    }

    fn take(&mut self, news: News<Mail>) -> Option<Event<Mail>> {
        match news {
            News::Other(event) => Some(event),
            News::Called { task, secret, link } => {
                let known = self.tasks.get(&task).filter(|_| secret == self.callback.call);
                let Some(Task::Awaited { program, .. }) = known else {
                    let _ = link.socket.shutdown(Shutdown::Both);
                    return None;
                };
                let Program { command, variables } = Program::clone(program);
                let secret = self.callback.answer.clone();
                // If this fails, so does the next read.
                let _ = link.send(&TaskMessage::Run { secret, command, variables });
                self.tasks.insert(task, Task::Running(link.clone()));
                Some(Event::Started(task, link))
            }
            News::Said { task, link, message } => {
                let is_its = |it: &&Task| matches!(it, Task::Running(it) if Arc::ptr_eq(it, &link));
                self.tasks.get(&task).filter(is_its)?;
                let event = match message {
                    Ok(TaskMessage::Stdout(bytes)) => Event::Output(task, Stream::Stdout, bytes),
                    Ok(TaskMessage::Stderr(bytes)) => Event::Output(task, Stream::Stderr, bytes),
                    Ok(TaskMessage::Ended(status)) => Event::Ended(task, status),
                    _ => Event::Lost(task, "it was killed, or its host has gone".into()),
                };
                if !matches!(event, Event::Output(..)) {
                    self.tasks.remove(&task);
                    let _ = link.socket.shutdown(Shutdown::Both);
                }
                Some(event)
            }
        }
    }
}

fn listen<Mail>(socket: TcpStream, tell: &SyncSender<News<Mail>>) -> Option<()> {
    let link = Arc::new(Link { socket, turn: Mutex::default() });
    let (socket, mut from) = (&link.socket, BufReader::new(&link.socket));
    socket.set_nodelay(true).and_then(|()| socket.set_read_timeout(Some(RESTART_TIME))).ok()?;
    let TaskMessage::Hello { task, secret } = TaskMessage::decode(&mut from).ok()? else {
        return None;
    };
    socket.set_read_timeout(None).ok()?;
    // A host that has lost its power says nothing.
    SockRef::from(socket).set_tcp_keepalive(&TcpKeepalive::new().with_time(RESTART_TIME)).ok()?;
    tell.send(News::Called { task, secret, link: link.clone() }).ok()?;
    loop {
        let message = TaskMessage::decode(&mut from);
        let goes_on = matches!(message, Ok(TaskMessage::Stdout(_) | TaskMessage::Stderr(_)));
        tell.send(News::Said { task, link: link.clone(), message }).ok().filter(|()| goes_on)?;
    }
}

/// That of this node.
struct Mom {
    socket: PathBuf,
    job: String,
    cookie: String,
}

impl Mom {
    fn find() -> anyhow::Result<Self> {
        let [Ok(job), Ok(cookie)] = ["PBS_JOBID", "PBS_JOBCOOKIE"].map(env::var) else {
            bail!("not executing under PBS");
        };
        let socket = env::var_os(SOCKET_VARIABLE).context(
            "this job is not run by Lanai's mom; use the command that came with its mom",
        )?;
        Ok(Self { socket: socket.into(), job, cookie })
    }

    /// Waits for a mom that is being restarted.
    fn ask<T: DeserializeOwned>(&self, ask: Ask) -> anyhow::Result<T> {
        let errand = Errand { job: self.job.clone(), cookie: self.cookie.clone(), ask };
        let (request, began) = (errand.request()?.encode(), Instant::now());
        let exchange = || -> Result<Reply, WireError> {
            let mut mom = UnixStream::connect(&SocketPath::new(&self.socket)?)?;
            mom.write_all(&request)?;
            Reply::decode(&mut BufReader::new(mom))
        };
        let reply = loop {
            match exchange() {
                Ok(reply) => break reply,
                Err(WireError::Io(error)) if error.kind() == io::ErrorKind::PermissionDenied => {
                    bail!("cannot reach the mom at {}: {error}", self.socket.display())
                }
                Err(_) if began.elapsed() < RESTART_TIME => {
                    thread::sleep(Duration::from_millis(50))
                }
                Err(error) => bail!("no mom answers at {}: {error}", self.socket.display()),
            }
        };
        let answer = reply.into_result().map_err(|refusal| anyhow!("{}", refusal.detail()))?;
        Ok(Errand::read_answer(answer)?)
    }
}
