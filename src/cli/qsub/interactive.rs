//! `qsub -I`: waiting for the job's mom to call, and joining this terminal to the job's.

use std::io::{self, BufRead, IsTerminal, Read, Write};
use std::net::{IpAddr, Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::ops::RangeInclusive;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::process::ExitCode;
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, bail, ensure};
use bstr::ByteSlice;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SigSet, Signal, raise};
use nix::sys::signalfd::SignalFd;
use nix::sys::termios::{SetArg, Termios, cfmakeraw, tcgetattr, tcsetattr};

use super::caller::{self, Caller};
use super::display::Display;
use crate::cli::client::{Client, ClientError};
use crate::cli::output;
use crate::model::MomKind;
use crate::net;
use crate::site::Home;
use crate::sys::terminal::{self as tty, KEYS};
use crate::wire::terminal::{Call, Terminal, encode_size, halves};
use crate::wire::{Attribute, Body, Code, Manage, ManageAction, ObjectKind, Verb};

/// `^C`, `^\`, DEL, `^U`, `^D` and `^Z`.
const USUAL_KEYS: [u8; 6] = *b"\x03\x1c\x7f\x15\x04\x1a";
const LONGEST_PAUSE: Duration = Duration::from_secs(15);
/// How long a caller may take to name the job.
const CALL_TIME: Duration = Duration::from_secs(5);

pub struct Session {
    listener: TcpListener,
    pub port: u16,
    pub secret: String,
    signals: SignalFd,
    display: Option<Display>,
}

impl Session {
    pub fn prepare(
        has_command: bool,
        ports: Option<RangeInclusive<u16>>,
        display: Option<Display>,
    ) -> anyhow::Result<Self> {
        ensure!(
            has_command || (io::stdin().is_terminal() && io::stdout().is_terminal()),
            "standard input and output must be a terminal for interactive job submission; \
             -x COMMAND needs none"
        );
        let address = match Home::named().is_some_and(|home| home.sandbox_pid().exists()) {
            true => Ipv4Addr::LOCALHOST,
            false => Ipv4Addr::UNSPECIFIED,
        };
        let listener = match ports {
            None => TcpListener::bind((address, 0)).context("cannot listen for the job")?,
            Some(mut ports) => (ports.find_map(|port| TcpListener::bind((address, port)).ok()))
                .context("all ports of INTERACTIVE_PORT_RANGE in torque.cfg are taken")?,
        };
        // From here on a signal does not leave the job behind.
        let endings = SigSet::from_iter([Signal::SIGHUP, Signal::SIGINT, Signal::SIGTERM]);
        (endings | Signal::SIGWINCH).thread_block()?;
        let secret = crate::mom::secret()? + &crate::mom::secret()?;
        let port = listener.local_addr()?.port();
        Ok(Self { listener, port, secret, signals: SignalFd::new(&endings)?, display })
    }

    /// As in Torque, the job's exit status is not qsub's.
    pub fn attend(&self, job: &str, server: Option<&str>) -> anyhow::Result<ExitCode> {
        output::print(&format!("qsub: waiting for job {job} to start\n"))?;
        let Some((line, kind)) = self.wait(job, server)? else { return Ok(ExitCode::SUCCESS) };
        self.take_further_calls(line.peer_addr()?.ip(), kind)?;
        output::print(&format!("qsub: job {job} ready\n\n"))?;
        self.relay(&line)?;
        output::print(&format!("\nqsub: job {job} completed\n"))?;
        Ok(ExitCode::SUCCESS)
    }

    /// Whether `source` has something, and the signal that has come.
    fn next(&self, source: BorrowedFd, patience: PollTimeout) -> (bool, Option<u32>) {
        let mut sources =
            [source, self.signals.as_fd()].map(|it| PollFd::new(it, PollFlags::POLLIN));
        let _ = poll(&mut sources, patience);
        let [is_ready, is_signalled] = sources.map(|source| source.any() == Some(true));
        let signal = is_signalled.then(|| self.signals.read_signal().ok()?).flatten();
        (is_ready, signal.map(|signal| signal.ssi_signo))
    }

    /// `None` if the user gave up.
    fn wait(
        &self,
        job: &str,
        server: Option<&str>,
    ) -> anyhow::Result<Option<(TcpStream, MomKind)>> {
        let mut pause = Duration::from_millis(250);
        // It is answered unless a surer one comes soon.
        let mut doubtful: Option<(TcpStream, Instant)> = None;
        loop {
            if let Some((line, _)) = doubtful.take_if(|(_, since)| since.elapsed() >= CALL_TIME) {
                return self.greet(line, MomKind::Stock).map(Some);
            }
            let patience = if doubtful.is_some() { pause.min(CALL_TIME) } else { pause };
            match self.next(self.listener.as_fd(), patience.try_into()?) {
                (_, Some(signal)) if signal == Signal::SIGINT as u32 && !confirms_end() => {}
                (_, Some(_)) => return delete(job, server).map(|()| None),
                (true, None) => {
                    let (line, _) = self.listener.accept()?;
                    match self.hear(&line, job, server)? {
                        Caller::Mom(kind) => return self.greet(line, kind).map(Some),
                        Caller::Doubtful => _ = doubtful.get_or_insert((line, Instant::now())),
                        Caller::Stranger => {}
                    }
                }
                (false, None) => {
                    check_on(job, server)?;
                    pause = pause.mul_f32(1.25).min(LONGEST_PAUSE);
                }
            }
        }
    }

    /// Fails if the job's mom says that it cannot start it.
    fn hear(&self, line: &TcpStream, job: &str, server: Option<&str>) -> anyhow::Result<Caller> {
        let bytes = read_call(line);
        let call = Call::decode(&bytes);
        // Torque's mom sends its complaints without padding.
        let is_complaint = call.job.starts_with(b"PBS:");
        if !is_complaint && (bytes.len() < Call::SIZE || call.job != job.as_bytes()) {
            return Ok(Caller::Stranger);
        }
        let caller = match call.secret == halves(self.secret.as_bytes()).0 {
            true => Caller::Mom(MomKind::Lanai),
            false => caller::without_secret(line, job, server),
        };
        match caller {
            Caller::Mom(_) if is_complaint => bail!("{}", call.job.as_bstr()),
            _ if is_complaint => Ok(Caller::Stranger),
            caller => Ok(caller),
        }
    }

    fn greet(&self, mut line: TcpStream, mom: MomKind) -> anyhow::Result<(TcpStream, MomKind)> {
        let kind = env::var_os("TERM").unwrap_or("unknown".into());
        let terminal = Terminal {
            kind: kind.as_bytes(),
            keys: keys(tcgetattr(io::stdin()).ok().as_ref()),
            size: tty::size().unwrap_or([20, 80, 0, 0]),
            secret: if mom == MomKind::Lanai { halves(self.secret.as_bytes()).1 } else { b"" },
        };
        line.write_all(&terminal.encode())?;
        line.set_read_timeout(None).and(line.set_nodelay(true))?;
        Ok((line, mom))
    }

    /// Those from the job's host, for the window's size and for X.
    fn take_further_calls(&self, host: IpAddr, kind: MomKind) -> io::Result<()> {
        let (listener, display) = (self.listener.try_clone()?, self.display.clone());
        let secret = halves(self.secret.as_bytes()).0.to_vec();
        let has_secret = move |line: &TcpStream| Call::decode(&read_call(line)).secret == secret;
        thread::spawn(move || {
            let calls = listener.incoming().map_while(Result::ok);
            let mut calls = calls.filter(|it| it.peer_addr().is_ok_and(|peer| peer.ip() == host));
            if let Some(line) = (kind == MomKind::Lanai).then(|| calls.find(has_secret)).flatten() {
                thread::spawn(move || tell_sizes(line));
            }
            for line in calls.filter(|line| !caller::is_another_user_here(line)) {
                if let Some(Ok(display)) = display.as_ref().map(Display::connect) {
                    let _ = line.set_nodelay(true);
                    net::splice(line.into(), display);
                }
            }
        });
        Ok(())
    }

    fn relay(&self, mut line: &TcpStream) -> anyhow::Result<()> {
        let modes = Modes(tcgetattr(io::stdin()).ok());
        modes.make_raw();
        let (to_job, own_modes) = (line.try_clone()?, Modes(modes.0.clone()));
        thread::spawn(move || pass_input(&to_job, &own_modes));
        let mut buffer = vec![0; 1 << 16];
        loop {
            if self.next(line.as_fd(), PollTimeout::NONE).1.is_some() {
                return Ok(());
            }
            let Ok(count @ 1..) = line.read(&mut buffer) else { return Ok(()) };
            io::stdout().write_all(&buffer[..count]).and(io::stdout().flush())?;
        }
    }
}

/// As much of it as comes in time.
fn read_call(mut line: &TcpStream) -> Vec<u8> {
    let (deadline, mut call, mut length) = (Instant::now() + CALL_TIME, vec![0; Call::SIZE], 0);
    while length < Call::SIZE {
        let left = deadline.saturating_duration_since(Instant::now());
        let read = line.set_read_timeout(Some(left)).and_then(|()| line.read(&mut call[length..]));
        let Ok(count @ 1..) = read else { break };
        length += count;
    }
    call.truncate(length);
    call
}

fn tell_sizes(mut line: TcpStream) -> io::Result<()> {
    while SigSet::from(Signal::SIGWINCH).wait().is_ok() {
        tty::size().into_iter().try_for_each(|size| line.write_all(&encode_size(size)))?;
    }
    Ok(())
}

/// Those that this terminal had, if there is one. They are restored when this is dropped.
struct Modes(Option<Termios>);

impl Modes {
    fn make_raw(&self) {
        if let Some(mut raw) = self.0.clone() {
            cfmakeraw(&mut raw);
            let _ = tcsetattr(io::stdin(), SetArg::TCSANOW, &raw);
        }
    }

    fn restore(&self) {
        if let Some(modes) = &self.0 {
            let _ = tcsetattr(io::stdin(), SetArg::TCSADRAIN, modes);
        }
    }
}

impl Drop for Modes {
    fn drop(&mut self) {
        self.restore();
    }
}

fn keys(modes: Option<&Termios>) -> [u8; 6] {
    modes.map_or(USUAL_KEYS, |modes| KEYS.map(|index| modes.control_chars[index as usize]))
}

fn pass_input(mut line: &TcpStream, modes: &Modes) -> io::Result<()> {
    let [interrupt, _, _, kill, end_of_file, suspend] = keys(modes.0.as_ref());
    if modes.0.is_none() {
        io::copy(&mut io::stdin(), &mut line)?;
        // The first may only end an unfinished line.
        return line.write_all(&[end_of_file; 2]);
    }
    let mut typed = io::stdin().lock().bytes().map_while(Result::ok);
    let mut starts_line = true;
    while let Some(mut key) = typed.next() {
        if starts_line && key == b'~' {
            key = match typed.next() {
                None | Some(b'.') => break,
                Some(key) if key == suspend => {
                    modes.restore();
                    raise(Signal::SIGTSTP)?;
                    modes.make_raw();
                    continue;
                }
                Some(key) => line.write_all(b"~").map(|()| key)?,
            };
        }
        starts_line = [b'\n', b'\r', interrupt, kill].contains(&key);
        line.write_all(&[key])?;
    }
    line.shutdown(Shutdown::Both)
}

fn confirms_end() -> bool {
    if !io::stdin().is_terminal() {
        return true;
    }
    let _ = output::print("Do you wish to terminate the job and exit (y|[n])? ");
    let answer = io::stdin().lock().lines().next();
    answer.is_none_or(|line| line.is_ok_and(|line| line.trim_start().starts_with(['y', 'Y'])))
}

fn delete(job: &str, server: Option<&str>) -> anyhow::Result<()> {
    let (verb, kind) = (Verb::Delete, ObjectKind::Job);
    let what = Manage { verb, kind, name: job.into(), attributes: Vec::new() };
    let deleted = Client::connect(server)
        .and_then(|mut client| client.call(Body::Manage(ManageAction::DeleteJob, what), None));
    deleted.with_context(|| format!("job {job} is still there; delete it with qdel"))?;
    Ok(output::print(&format!("Job {job} is being deleted\n"))?)
}

/// Fails if the job will never call. A server that is away may come back.
fn check_on(job: &str, server: Option<&str>) -> anyhow::Result<()> {
    let wanted = ["job_state", "comment"].map(|name| Attribute::new(name, "")).into();
    let found = Client::connect(server).and_then(|mut it| it.status(ObjectKind::Job, job, wanted));
    let attributes = match found {
        Ok(mut jobs) => jobs.pop().map(|job| job.attributes).unwrap_or_default(),
        Err(ClientError::Rejected(it)) if it.code == Code::UNKNOWN_JOB => {
            bail!("Job {job} was canceled while waiting to start; see `checkjob {job}`")
        }
        Err(_) => return Ok(()),
    };
    let text = |name| Attribute::find(&attributes, name).map(Attribute::text);
    let why = text("comment").map(|comment| format!(": {comment}")).unwrap_or_default();
    let has_ended = text("job_state").is_some_and(|state| state == "C");
    ensure!(!has_ended, "Job {job} was canceled while waiting to start{why}");
    Ok(())
}
