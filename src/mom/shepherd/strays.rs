//! The processes of a job whose shepherd has died, which no tree holds together any more.

use std::ffi::OsStr;
use std::time::Duration;

use procfs::process::{Process, Stat};

use crate::mom::spool::{Start, boot_id};
use crate::sys::process;

/// A process that waits for a dead disk cannot be killed, and must not hold up the obituary.
const MAX_ROUNDS: usize = 200;

/// Kills those that carry the job's cookie or are in its session, and their descendants.
pub fn kill(cookie: &str, start: Option<&Start>) {
    let mut start = start.filter(|start| start.boot.as_deref() == boot_id());
    for _ in 0..MAX_ROUNDS {
        let processes = process::all();
        start.take_if(|start| processes.iter().any(|process| took_its_number(start, process)));
        let strays = process::trees(&processes, |stat| belongs(stat, cookie, start));
        let living = strays.iter().filter(|stray| stray.state != 'Z');
        if living.filter(|stray| process::signal(stray.pid, libc::SIGKILL)).count() == 0 {
            return;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
}

fn took_its_number(start: &Start, process: &Stat) -> bool {
    process.pid == start.session && Some(process.starttime) != start.ticks_since_boot
}

fn belongs(stat: &Stat, cookie: &str, start: Option<&Start>) -> bool {
    let Ok(process) = Process::new(stat.pid) else { return false };
    let in_session =
        |start: &Start| stat.session == start.session && process.uid().ok() == Some(start.uid);
    let has_cookie = || Some(process.environ().ok()?.get(OsStr::new("PBS_JOBCOOKIE"))? == cookie);
    start.is_some_and(in_session) || has_cookie() == Some(true)
}
