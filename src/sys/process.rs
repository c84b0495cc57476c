//! This process's tree: keeping it together, measuring it and ending it.

#![allow(unsafe_code)]

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;
use std::{fs, io};

use itertools::Itertools;
use nix::errno::Errno;
use nix::sys::prctl;
use nix::sys::resource::{Resource, UsageWho, getrlimit, getrusage, rlim_t, setrlimit};
use nix::sys::signal::Signal;
use nix::sys::time::TimeValLike;
use nix::unistd::{getpid, getppid, setsid};
use procfs::process::Stat;

/// The soft and hard limit on open files before [`raise_file_limit`].
static FILE_LIMIT: OnceLock<(rlim_t, rlim_t)> = OnceLock::new();
/// In kilobytes. The kernel's own figure cannot be reset.
static LARGEST_REAPED: AtomicU64 = AtomicU64::new(0);

/// Makes this process the parent of every descendant whose own parent dies.
pub fn become_subreaper() -> io::Result<()> {
    Ok(prctl::set_child_subreaper(true)?)
}

/// Whether this process has more than one.
pub fn has_threads() -> io::Result<bool> {
    // As in any folder, there are two links and one for each folder in it.
    Ok(nix::sys::stat::stat("/proc/self/task")?.st_nlink > 3)
}

pub enum Side {
    Parent,
    Child,
}

/// Returns in two processes. The child has a session of its own, and the kernel reaps it, as it
/// does all other children of the parent from now on. Only a process with one thread may do this.
pub fn fork_off() -> io::Result<Side> {
    if has_threads()? {
        return Err(io::Error::other("a library has started a thread"));
    }
    // SAFETY: no handler is installed, and there is no other thread whose locks would stay taken.
    unsafe {
        libc::signal(libc::SIGCHLD, libc::SIG_IGN);
        if nix::unistd::fork()?.is_parent() {
            return Ok(Side::Parent);
        }
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
    }
    // This fails only for the leader of a process group, which a new child is not.
    let _ = setsid();
    Ok(Side::Child)
}

/// The child gets SIGTERM when the thread that spawned it ends, and the original limit on files.
pub fn end_with_parent(command: &mut Command) {
    let parent = getpid();
    let arrange = move || {
        prctl::set_pdeathsig(Signal::SIGTERM)?;
        // The parent may have died before it was asked for.
        if getppid() == parent { Ok(()) } else { Err(Errno::ESRCH.into()) }
    };
    // SAFETY: the closure makes only system calls, which are safe between fork and exec.
    unsafe { command.pre_exec(arrange) };
    restore_file_limit(command);
}

/// Raises the soft limit on open files to the hard one. If that is refused, the old one serves.
pub fn raise_file_limit() {
    if let Ok(limit @ (_, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
        FILE_LIMIT.get_or_init(|| limit);
        let _ = setrlimit(Resource::RLIMIT_NOFILE, hard, hard);
    }
}

/// Undoes [`raise_file_limit`] for the child, since programs that use `select` rely on it.
pub fn restore_file_limit(command: &mut Command) {
    if let Some(&(soft, hard)) = FILE_LIMIT.get() {
        let restore = move || Ok(setrlimit(Resource::RLIMIT_NOFILE, soft, hard)?);
        // SAFETY: the closure makes one system call, which is safe between fork and exec.
        unsafe { command.pre_exec(restore) };
    }
}

/// Keeps the descriptors that this process inherited, but for the standard three, from its children.
pub fn seal_descriptors() -> io::Result<()> {
    for entry in fs::read_dir("/proc/self/fd")? {
        if let Ok(descriptor @ 3..) = entry?.file_name().to_string_lossy().parse::<i32>() {
            // SAFETY: this changes a flag only, and fails if the descriptor is not open.
            unsafe { libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC) };
        }
    }
    Ok(())
}

/// A child that has ended, if there is one. Unlike nix's, this knows the real-time signals.
pub fn reap() -> nix::Result<Option<(i32, ExitStatus)>> {
    // SAFETY: all its fields are integers.
    let (mut status, mut usage) = (0, unsafe { std::mem::zeroed::<libc::rusage>() });
    let flags = libc::WNOHANG | libc::__WALL;
    // SAFETY: the pointers are to live values.
    let pid = Errno::result(unsafe { libc::wait4(-1, &raw mut status, flags, &raw mut usage) })?;
    LARGEST_REAPED.fetch_max(usage.ru_maxrss.try_into().unwrap_or(0), Ordering::Relaxed);
    Ok((pid > 0).then(|| (pid, ExitStatus::from_raw(status))))
}

/// What the children that are reaped from its beginning on have used. Only the latest one counts.
pub struct Tally {
    /// The CPU time of the children before them.
    pub earlier: Duration,
}

impl Tally {
    pub fn begin() -> Self {
        LARGEST_REAPED.store(0, Ordering::Relaxed);
        Self { earlier: Self { earlier: Duration::ZERO }.cpu_time() }
    }

    pub fn cpu_time(&self) -> Duration {
        let all = getrusage(UsageWho::RUSAGE_CHILDREN);
        let all = all.map_or(0, |it| (it.user_time() + it.system_time()).num_microseconds());
        Duration::from_micros(all.unsigned_abs()).saturating_sub(self.earlier)
    }

    /// The resident peak of the largest. A child's figure begins at this process's own, so it
    /// tells nothing up to that, give or take the kernel's rounding.
    pub fn largest_kb(&self) -> u64 {
        let own = getrusage(UsageWho::RUSAGE_SELF).map_or(0, |it| it.max_rss().unsigned_abs());
        Some(LARGEST_REAPED.load(Ordering::Relaxed)).filter(|it| *it > own + 1024).unwrap_or(0)
    }
}

/// Every process that this one can see.
pub fn all() -> Vec<Stat> {
    let processes = procfs::process::all_processes().into_iter().flatten();
    processes.filter_map(|process| process.ok()?.stat().ok()).collect()
}

/// Those of `processes` that are roots or descend from one, each after its parent.
pub fn trees(processes: &[Stat], is_root: impl Fn(&Stat) -> bool) -> Vec<Stat> {
    let (mut found, others): (Vec<&Stat>, Vec<_>) = processes.iter().partition(|it| is_root(it));
    let mut children = others.into_iter().into_group_map_by(|process| process.ppid);
    let mut next = 0;
    while let Some(parent) = found.get(next).map(|process| process.pid) {
        found.extend(children.remove(&parent).unwrap_or_default());
        next += 1;
    }
    found.into_iter().cloned().collect()
}

pub fn descendants() -> Vec<Stat> {
    let own = getpid().as_raw();
    trees(&all(), |process| process.ppid == own)
}

/// Sends a signal by its number, which may be a real-time one. Says whether it was taken.
pub fn signal(pid: i32, number: i32) -> bool {
    // SAFETY: kill touches no memory. Only a positive id names a single process.
    pid > 0 && unsafe { libc::kill(pid, number) } == 0
}

/// Signals the process group that `child` leads, unless that child has been reaped.
pub fn signal_child_group(child: i32, number: i32) {
    let stat = procfs::process::Process::new(child).and_then(|process| process.stat());
    if stat.is_ok_and(|stat| stat.ppid == getpid().as_raw()) {
        // SAFETY: killpg touches no memory.
        unsafe { libc::killpg(child, number) };
    }
}

/// Kills the session that `child` leads, and what descends from it.
pub fn kill_session(child: i32) {
    let members = trees(&all(), |process| process.session == child);
    signal_child_group(child, libc::SIGKILL);
    for member in members {
        signal(member.pid, libc::SIGKILL);
    }
}

/// Kills and reaps every descendant of this subreaper, until none is left that it may kill.
pub fn kill_descendants() {
    let mut pause = Duration::from_micros(500);
    loop {
        match reap() {
            Ok(Some(_)) => continue,
            Ok(None) => {}
            Err(_no_children) => return,
        }
        // A zombie under a parent that may not be killed would be found for ever.
        let own = getpid().as_raw();
        let left = descendants().into_iter().filter(|process| signal(process.pid, libc::SIGKILL));
        if left.filter(|process| process.state != 'Z' || process.ppid == own).count() == 0 {
            return;
        }
        std::thread::sleep(pause);
        pause = (pause * 2).min(Duration::from_millis(500));
    }
}

/// Stops the descendants that were forked while their parents were being stopped.
pub fn stop_stragglers() {
    let mut stopped = std::collections::HashSet::new();
    let mut stop =
        |process: &Stat| stopped.insert(process.pid) && signal(process.pid, libc::SIGSTOP);
    while descendants().iter().filter(|process| stop(process)).count() > 0 {}
}

/// Signals each descendant once. The process group `group` gets it in one call, so that no child
/// that is forked there meanwhile is missed.
pub fn signal_descendants(group: i32, number: i32) {
    let processes = descendants();
    if processes.iter().any(|process| process.pgrp == group) {
        // SAFETY: killpg touches no memory.
        unsafe { libc::killpg(group, number) };
    }
    for process in processes.iter().filter(|process| process.pgrp != group) {
        signal(process.pid, number);
    }
}
