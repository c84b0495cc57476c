//! Waiting for a job to end, and seeing that it does.

use std::cell::Cell;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};

use super::stopwatch::Stopwatch;
use super::{Job, hooks, tasks};
use crate::model::{Bytes, ExitStatus, Seconds, Usage};
use crate::mom::control::Control;
use crate::mom::spool::{End, JobFolder, Verdict, Walltime};
use crate::syntax::mom_config::Limit;
use crate::sys::process::{self, Tally};

/// The time between SIGTERM and SIGKILL where the server does not keep it.
const GRACE: Duration = Duration::from_secs(2);

pub struct Watch {
    own_signals: SignalFd,
    /// It was told to wait for no other host.
    pub is_hurried: Cell<bool>,
    pub tally: Tally,
}

enum Event {
    /// The mom passes on a signal.
    Relay(Control),
    /// The shepherd itself is asked to end, as when the node shuts down.
    Stop,
    /// A child has ended, or the time is up.
    Other,
}

/// From another thread to the one that watches, through the pipe that the mom writes to.
pub fn tell(control: Control) {
    let _ = nix::unistd::write(io::stdin(), &[control.to_byte()]);
}

pub fn condemn(folder: &JobFolder, end: End) {
    if folder.read::<Verdict>().is_err() {
        let _ = folder.write(&Verdict(end));
    }
    tell(Control::Condemn);
}

impl Watch {
    /// From here on no signal but SIGKILL ends the shepherd.
    pub fn new() -> io::Result<Self> {
        SigSet::all().thread_block()?;
        let wanted = SigSet::from_iter([Signal::SIGCHLD, Signal::SIGTERM, Signal::SIGINT]);
        let own_signals = SignalFd::with_flags(&wanted, SfdFlags::SFD_CLOEXEC)?;
        Ok(Self { own_signals, is_hurried: Cell::new(false), tally: Tally::begin() })
    }

    /// Signals end the shepherd again. Then it closes the job's pipe, which tells the mom of the end.
    pub fn finish(self) -> nix::Result<()> {
        SigSet::empty().thread_set_mask()?;
        // Its stdout is /dev/null.
        nix::unistd::dup2_stdin(io::stdout())
    }

    /// On the job's first host. Returns when no process of the job is left there.
    pub fn until_end(&self, script: i32, job: &Job, to_others: &dyn Fn(u8)) -> End {
        let (folder, mut walltime) = (job.folder, job.launch.job.walltime);
        let settings = job.launch.place.settings();
        let keeps_time = settings.enforces(Limit::Walltime);
        let mut is_warned = false;
        let mut send = |number: i32| {
            if number == libc::SIGTERM && !std::mem::replace(&mut is_warned, true) {
                hooks::precancel(job);
            }
            to_others(number as u8);
            process::signal_descendants(script, number);
        };
        let mut stopwatch = Stopwatch::start();
        let (mut status, mut overrun) = (None, None);
        // After SIGTERM the script's children get their time, even if it dies at once.
        let mut spared_until: Option<Instant> = None;
        let mut kill_at: Option<Instant> = None;
        let (mut awaits_kill, mut is_shut_down) = (false, false);
        loop {
            let has_children = reap(script, &mut status);
            let now = Instant::now();
            spared_until.take_if(|moment| *moment <= now);
            if !has_children || (status.is_some() && spared_until.is_none() && !awaits_kill) {
                break;
            }
            if kill_at.take_if(|moment| *moment <= now).is_some() {
                send(libc::SIGKILL);
                awaits_kill = false;
                continue;
            }
            let is_running = status.is_none() || awaits_kill;
            let limit = walltime.filter(|_| keeps_time && is_running && overrun.is_none());
            let limit = limit.and_then(|limit| stopwatch.reaches(settings.wall_factor.undo(limit)));
            let event = if limit.is_some_and(|moment| moment <= now) {
                overrun =
                    Some(settings.wall_factor.times(Seconds(stopwatch.elapsed().as_secs() + 1)).0);
                Event::Relay(Control::Condemn)
            } else if kill_at.is_none() && is_running && job.confinement.overdraft().is_some() {
                Event::Relay(Control::Condemn)
            } else {
                self.next(
                    [limit, spared_until, kill_at, next_look(job)].into_iter().flatten().min(),
                )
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
                Event::Relay(Control::StartTasks) => {
                    tasks::start_ordered(job);
                    continue;
                }
                Event::Relay(Control::StartAgent) => {
                    let _ = tasks::start_agent(job);
                    continue;
                }
                Event::Relay(Control::AwaitKill) => {
                    awaits_kill = true;
                    continue;
                }
                Event::Relay(Control::Finish) => {
                    self.is_hurried.set(true);
                    libc::SIGKILL
                }
                Event::Stop | Event::Relay(Control::Condemn) => {
                    is_shut_down |= matches!(event, Event::Stop) && status.is_none();
                    kill_at.get_or_insert(Instant::now() + GRACE);
                    libc::SIGTERM
                }
                Event::Other => continue,
            };
            send(number);
            match number {
                libc::SIGSTOP => process::stop_stragglers(),
                // The script may see a child die first, and exit as if it had ended by itself.
                libc::SIGKILL => {
                    status = status.or(Some(ExitStatus::signalled(number)));
                    awaits_kill = false;
                }
                libc::SIGTERM => {
                    spared_until = Some(Instant::now() + GRACE);
                    // A suspended job must run to take it.
                    if matches!(
                        event,
                        Event::Stop | Event::Relay(Control::Signal(_) | Control::Condemn)
                    ) && stopwatch.go_on()
                    {
                        send(libc::SIGCONT);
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
            None => (job.confinement.overdraft().or(folder.read().map(|Verdict(end)| end).ok()))
                .or(is_shut_down.then(shut_down))
                .unwrap_or(End::plain(status.unwrap_or(ExitStatus::LOST))),
        };
        end.usage = usage(job, &self.tally, stopwatch.elapsed());
        end
    }

    /// On the job's other hosts, where it has only tasks.
    pub fn until_dismissed(&self, job: &Job) -> End {
        let (began, own) = (Instant::now(), std::process::id().cast_signed());
        let end = loop {
            reap(own, &mut None);
            if let Some(end) = job.confinement.overdraft() {
                break end;
            }
            match self.next(next_look(job)) {
                Event::Relay(Control::Signal(number)) => {
                    process::signal_descendants(own, number.into());
                    if i32::from(number) == libc::SIGSTOP {
                        process::stop_stragglers();
                    }
                }
                Event::Relay(Control::StartTasks) => tasks::start_ordered(job),
                Event::Relay(Control::StartAgent) => _ = tasks::start_agent(job),
                Event::Relay(Control::Finish) => {
                    break job.confinement.overdraft().unwrap_or(End::plain(ExitStatus(0)));
                }
                Event::Stop => break shut_down(),
                Event::Relay(_) | Event::Other => {}
            }
        };
        process::kill_descendants();
        End { usage: usage(job, &self.tally, began.elapsed()), ..end }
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

fn shut_down() -> End {
    End::failure(ExitStatus::LOST, "the node is shutting down")
}

/// Nothing tells the shepherd when the kernel kills a process of the job for want of memory.
fn next_look(job: &Job) -> Option<Instant> {
    job.confinement.memory_limit().map(|_| Instant::now() + GRACE)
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
fn usage(job: &Job, tally: &Tally, elapsed: Duration) -> Usage {
    let [cpu_time, walltime] = [tally.cpu_time(), elapsed].map(|time| Seconds(time.as_secs()));
    let memory = Bytes::from_kb(tally.largest_kb());
    let reaped = Usage { cpu_time, walltime, memory, virtual_memory: memory };
    job.launch.place.settings().charged(Usage { memory, ..job.confinement.correct(reaped) })
}
