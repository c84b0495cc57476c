//! Waiting for scp or cp, which may take as long as they like while they get on.

use std::io::{self, Read};
use std::process::{Child, ExitStatus};
use std::time::{Duration, Instant};

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use procfs::process::Process;

use crate::sys::process;

/// Fewer bytes than this are only ssh keeping its connection alive.
const LEAST_PROGRESS: u64 = 16 << 10;
const MAX_COMPLAINT: usize = 500;

/// Gives the start of the child's stderr, and no status if it was killed for standing still.
pub fn wait(mut child: Child, patience: Duration) -> io::Result<(Option<ExitStatus>, String)> {
    let mut stderr = child.stderr.take().ok_or(io::ErrorKind::BrokenPipe)?;
    // What the child leaves running may keep the pipe open.
    fcntl(&stderr, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
    let (began, session) = (Instant::now(), child.id().cast_signed());
    let (mut looked, mut moved) = (began, 0);
    let (mut complaint, mut part) = (Vec::new(), vec![0; 1 << 16]);
    let status = loop {
        let status = child.try_wait()?;
        let count = stderr.read(&mut part).unwrap_or(0);
        complaint.extend(&part[..count.min(MAX_COMPLAINT - complaint.len())]);
        if status.is_some() {
            break status;
        }
        if looked.elapsed() >= patience {
            let traffic = traffic(session);
            if traffic.is_some_and(|bytes| bytes.abs_diff(moved) < LEAST_PROGRESS) {
                process::kill_session(session);
                break None;
            }
            (looked, moved) = (Instant::now(), traffic.unwrap_or(0));
        }
        std::thread::sleep((began.elapsed() / 8).min(Duration::from_millis(100)));
    };
    Ok((status, String::from_utf8_lossy(&complaint).into()))
}

/// What the session has read and written. `None` if the kernel does not say.
fn traffic(session: i32) -> Option<u64> {
    let members = process::trees(&process::all(), |process| process.session == session);
    let counts = members.iter().filter_map(|it| Process::new(it.pid).ok()?.io().ok());
    // The first two count a system call only when it returns, and one may copy gigabytes.
    counts.map(|it| it.rchar + it.wchar + it.read_bytes + it.write_bytes).reduce(|a, b| a + b)
}

#[cfg(test)]
mod tests {
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn what_a_copier_leaves_running_is_not_waited_for() {
        // `cat` ends when the child's stdin is closed.
        let script = "exec 3<&0; cat <&3 & echo full >&2; exit 3";
        let mut command = Command::new("setsid");
        command.args(["sh", "-c", script]).stdin(Stdio::piped()).stderr(Stdio::piped());
        let (status, complaint) = wait(command.spawn().unwrap(), Duration::from_secs(60)).unwrap();
        assert_eq!((status.unwrap().code(), complaint.as_str()), (Some(3), "full\n"));
    }
}
