//! The process that runs one task, as the job's user.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::net::TcpStream;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ChildStdin, Command, Stdio};
use std::{env, thread};

use anyhow::{Context, bail, ensure};
use bstr::BString;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::SigSet;
use nix::sys::stat::{Mode, umask};

use super::Summons;
use crate::model::ExitStatus;
use crate::mom::errand::{RESTART_TIME, SOCKET_VARIABLE};
use crate::sys::identity::Identity;
use crate::sys::process;
use crate::sys::spawn::Setup;
use crate::wire::task::TaskMessage;
use crate::wire::{Message, list};

/// Torque's status for a task that cannot be run.
const CANNOT_RUN: i64 = 254;
/// The most that a pipe holds.
const PIPE_SIZE: usize = 1 << 20;

/// These describe the task's own place, so the caller's values do not replace them.
const OWN_VARIABLES: [&str; 13] = [
    "CUDA_DEVICE_ORDER",
    "CUDA_VISIBLE_DEVICES",
    "GPU_DEVICE_ORDINAL",
    "HIP_VISIBLE_DEVICES",
    "HOSTNAME",
    "PBS_GPUFILE",
    "PBS_MOMPORT",
    "PBS_NODEFILE",
    "PBS_NODENUM",
    "PBS_TASKNUM",
    "PBS_VNODENUM",
    "ROCR_VISIBLE_DEVICES",
    SOCKET_VARIABLE,
];

pub fn run() -> anyhow::Result<()> {
    // The job's signals are meant for its programs.
    SigSet::all().thread_block()?;
    let summons = env::var(Summons::VARIABLE).context("only a job's shepherd starts this")?;
    let Summons { caller, callback, task } = serde_json::from_str(&summons)?;
    let link = TcpStream::connect_timeout(&(caller, callback.port).into(), RESTART_TIME)?;
    link.set_nodelay(true)?;
    send(&link, &TaskMessage::Hello { task, secret: callback.call });
    let mut orders = BufReader::new(link.try_clone()?);
    let TaskMessage::Run { secret, command, variables } = TaskMessage::decode(&mut orders)? else {
        bail!("the caller gave no command");
    };
    ensure!(secret == callback.answer, "the caller is not the one that asked for the task");
    match spawn(&command, &variables) {
        Ok(child) => serve(child, &link, orders)?,
        Err(error) => {
            send(&link, &TaskMessage::Stderr(format!("PBS: {error:#}\n").into()));
            send(&link, &TaskMessage::Ended(CANNOT_RUN));
            obey(orders, 0, None);
        }
    }
    Ok(())
}

/// A caller that has gone is noticed where its orders are read.
fn send(mut link: &TcpStream, message: &TaskMessage) {
    let _ = link.write_all(&message.encode());
}

fn spawn(words: &[BString], variables: &[BString]) -> anyhow::Result<Child> {
    let (program, arguments) = words.split_first().context("no program was named")?;
    let folder = env::var_os("PWD").unwrap_or_default();
    env::set_current_dir(&folder).with_context(|| format!("cannot enter {}", folder.display()))?;
    let mut command = Command::new(OsStr::from_bytes(program));
    command.args(arguments.iter().map(|word| OsStr::from_bytes(word)));
    for (name, value) in variables.iter().map(|item| list::variable(item)) {
        if !OWN_VARIABLES.iter().any(|own| own.as_bytes() == name) {
            command.env(OsStr::from_bytes(name), OsStr::from_bytes(value));
        }
    }
    command.env("PWD", folder).env_remove(Summons::VARIABLE);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    Setup::new(Identity::Own, umask(Mode::empty())).impose_on(&mut command);
    command.spawn().with_context(|| program.to_string())
}

/// One of the task's streams, with the message that carries it.
type Outlet = (File, fn(BString) -> TaskMessage);

/// Goes on while anything holds the task's streams, so that what it left running does not die of
/// a broken pipe.
fn serve(mut child: Child, link: &TcpStream, orders: BufReader<TcpStream>) -> io::Result<()> {
    let (group, stdin) = (child.id().cast_signed(), child.stdin.take());
    let mut outlets: Vec<Outlet> = Vec::new();
    let file = |stream: OwnedFd| File::from(stream);
    outlets.extend(child.stdout.take().map(|it| (file(it.into()), TaskMessage::Stdout as _)));
    outlets.extend(child.stderr.take().map(|it| (file(it.into()), TaskMessage::Stderr as _)));
    let (end_notice, held) = io::pipe()?;
    let waiter = thread::spawn(move || {
        let _closed_at_the_end = held;
        child.wait()
    });
    let listener = thread::spawn(move || obey(orders, group, stdin));
    let mut waiter = Some(waiter);
    let mut buffer = vec![0; PIPE_SIZE];
    while waiter.is_some() || !outlets.is_empty() {
        let sources = waiter.iter().map(|_| end_notice.as_fd());
        let sources = sources.chain(outlets.iter().map(|(file, _)| file.as_fd()));
        let mut sources: Vec<_> = sources.map(|it| PollFd::new(it, PollFlags::POLLIN)).collect();
        let _ = poll(&mut sources, PollTimeout::NONE);
        let ready: Vec<_> = sources.iter().map(|source| source.any() == Some(true)).collect();
        let mut ready = ready.into_iter();
        let ended = waiter.take_if(|_| ready.next() == Some(true));
        // One read empties a pipe, so all that the task wrote goes before its end.
        outlets.retain_mut(|(file, message)| {
            if ready.next() != Some(true) {
                return true;
            }
            let count = file.read(&mut buffer).unwrap_or(0);
            send(link, &message(buffer[..count].into()));
            count > 0
        });
        if let Some(Ok(Ok(status))) = ended.map(thread::JoinHandle::join) {
            let signalled = ExitStatus::signalled(status.signal().unwrap_or(0));
            send(link, &TaskMessage::Ended(status.code().map_or(signalled.0, i64::from)));
        }
    }
    // Closing over unread input would reset the connection, and the last output with it.
    let _ = listener.join();
    Ok(())
}

/// Returns when the caller has gone. A task that still runs then gets SIGHUP.
fn obey(mut orders: BufReader<TcpStream>, task: i32, mut stdin: Option<ChildStdin>) {
    loop {
        match TaskMessage::decode(&mut orders) {
            Ok(TaskMessage::Input(bytes)) => {
                stdin.take_if(|stdin| bytes.is_empty() || stdin.write_all(&bytes).is_err());
            }
            Ok(TaskMessage::Signal(number)) => process::signal_child_group(task, number.into()),
            _ => return process::signal_child_group(task, libc::SIGHUP),
        }
    }
}
