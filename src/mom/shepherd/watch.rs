//! Waiting for a job to end, and seeing that it does.

use std::io;
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::sys::time::TimeValLike;

use super::stopwatch::Stopwatch;
use crate::model::{Bytes, ExitStatus, Seconds, Usage};
use crate::mom::control::Control;
use crate::mom::spool::{End, JobFolder, Walltime};
use crate::sys::process;

/// The time between SIGTERM and SIGKILL, as Torque's default `kill_delay`.
const GRACE: Duration = Duration::from_secs(2);

pub struct Watch {
    own_signals: SignalFd,
}

enum Event {
    /// The mom passes on a signal.
    Relay(Control),
    /// The shepherd itself is asked to end, as when the node shuts down.
    Stop,
    /// A child has ended, or the time is up.
    Other,
}

impl Watch {
    /// From here on no signal but SIGKILL ends the shepherd.
    pub fn new() -> io::Result<Self> {
        SigSet::all().thread_block()?;
        let wanted = SigSet::from_iter([Signal::SIGCHLD, Signal::SIGTERM, Signal::SIGINT]);
        Ok(Self { own_signals: SignalFd::with_flags(&wanted, SfdFlags::SFD_CLOEXEC)? })
    }

    /// Returns when no process of the job is left.
    pub fn until_end(self, script: i32, mut walltime: Option<Seconds>, folder: &JobFolder) -> End {
        let mut stopwatch = Stopwatch::start();
        let (mut status, mut overrun) = (None, None);
        // After SIGTERM the script's children get their time, even if it dies at once.
        let mut spared_until: Option<Instant> = None;
        let mut kill_at: Option<Instant> = None;
        loop {
            let has_children = reap(script, &mut status);
            let now = Instant::now();
            spared_until.take_if(|moment| *moment <= now);
            if !has_children || (status.is_some() && spared_until.is_none()) {
                break;
            }
            if kill_at.take_if(|moment| *moment <= now).is_some() {
                process::signal_descendants(script, libc::SIGKILL);
            }
            let limit = walltime.filter(|_| status.is_none() && overrun.is_none());
            let limit = limit.and_then(|limit| stopwatch.reaches(limit));
            let event = if limit.is_some_and(|moment| moment <= now) {
                overrun = Some(stopwatch.elapsed().as_secs_f64().ceil());
                Event::Stop
            } else {
                self.next([limit, spared_until, kill_at].into_iter().flatten().min())
            };
            let number = match event {
                Event::Relay(Control::Signal(number)) => number.into(),
                Event::Relay(Control::Suspend(number)) => {
                    stopwatch.stop();
                    // Without this record only the usage that the mom reports is too high.
                    let _ = folder.write(&stopwatch.record());
                    number.into()
                }
                Event::Relay(Control::Resume) => {
                    stopwatch.go_on();
                    let _ = folder.write(&stopwatch.record());
                    libc::SIGCONT
                }
                Event::Relay(Control::Amend) => {
                    walltime = folder.read().map(|Walltime(limit)| limit).ok().or(walltime);
                    continue;
                }
                Event::Stop => {
                    kill_at.get_or_insert(Instant::now() + GRACE);
                    libc::SIGTERM
                }
                Event::Other => continue,
            };
            process::signal_descendants(script, number);
            match number {
                libc::SIGSTOP => process::stop_stragglers(),
                // The script may see a child die first, and exit as if it had ended by itself.
                libc::SIGKILL => status = status.or(Some(ExitStatus::signalled(number))),
                libc::SIGTERM => {
                    spared_until = Some(Instant::now() + GRACE);
                    // A suspended job must run to take it.
                    if matches!(event, Event::Stop | Event::Relay(Control::Signal(_)))
                        && stopwatch.go_on()
                    {
                        process::signal_descendants(script, libc::SIGCONT);
                    }
                }
                _ => {}
            }
        }
        process::kill_descendants();
        let mut end = match overrun.zip(walltime) {
            Some((used, Seconds(limit))) => End::failure(
                ExitStatus::OVER_WALLTIME,
                format!("job killed: walltime {used} exceeded limit {limit}"),
            ),
            None => End {
                status: status.unwrap_or(ExitStatus::LOST),
                usage: Usage::default(),
                reasons: Vec::new(),
            },
        };
        end.usage = usage(stopwatch.elapsed());
        end
    }

    fn next(&self, deadline: Option<Instant>) -> Event {
        let control = io::stdin();
        let sources = [control.as_fd(), self.own_signals.as_fd()];
        let mut sources = sources.map(|source| PollFd::new(source, PollFlags::POLLIN));
        let patience = deadline.map_or(PollTimeout::NONE, |deadline| {
            let left = deadline.saturating_duration_since(Instant::now());
            (left + Duration::from_millis(1)).try_into().unwrap_or(PollTimeout::MAX)
        });
        let _ = poll(&mut sources, patience);
        let [relayed, own] = sources.map(|source| source.any() == Some(true));
        let mut number = [0];
        if relayed && nix::unistd::read(&control, &mut number) == Ok(1) {
            return Event::Relay(Control::from_byte(number[0]));
        }
        match own.then(|| self.own_signals.read_signal()) {
            Some(Ok(Some(signal))) if signal.ssi_signo != Signal::SIGCHLD as u32 => Event::Stop,
            _ => Event::Other,
        }
    }
}

/// Collects the children that have ended, and says whether others are left.
fn reap(script: i32, status: &mut Option<ExitStatus>) -> bool {
    loop {
        match process::reap() {
            Ok(Some((pid, ended))) if pid == script => {
                let exited = ended.code().map(|code| ExitStatus(code.into()));
                *status = status.or(exited).or(ended.signal().map(ExitStatus::signalled));
            }
            Ok(Some(_)) => {}
            Ok(None) => return true,
            Err(_no_children) => return false,
        }
    }
}

/// The kernel knows the peak memory of the largest process only; the mom samples their sum.
fn usage(elapsed: Duration) -> Usage {
    let walltime = Seconds(elapsed.as_secs());
    let Ok(children) = getrusage(UsageWho::RUSAGE_CHILDREN) else {
        return Usage { walltime, ..Usage::default() };
    };
    let cpu_time = (children.user_time() + children.system_time()).num_seconds().unsigned_abs();
    let memory = Bytes::from_kb(children.max_rss().unsigned_abs());
    Usage { cpu_time: Seconds(cpu_time), walltime, memory, virtual_memory: memory }
}
