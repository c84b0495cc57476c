//! The terminal of an interactive job, and its line to `qsub -I`.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpStream, ToSocketAddrs};
use std::os::unix::ffi::OsStrExt;
use std::sync::mpsc::{Receiver, channel};
use std::thread;
use std::time::Duration;

use anyhow::{Context, ensure};
use nix::pty::{Winsize, openpty};
use nix::sys::termios::{SetArg, tcgetattr, tcsetattr};
use socket2::{SockRef, TcpKeepalive};

use super::{Job, watch, x11};
use crate::mom::control::Control;
use crate::mom::launch::Interactive;
use crate::sys::terminal::{KEYS, resize};
use crate::wire::terminal::{self, Call, Resize, SECRET_VARIABLE, halves};

/// How long qsub may take to answer, and to take the last output.
const PATIENCE: Duration = Duration::from_secs(30);

pub struct Terminal {
    /// `$TERM`.
    pub kind: OsString,
    /// `$DISPLAY`, if X is forwarded.
    pub display: Option<String>,
    /// Closes when all output has gone to qsub.
    drained: Receiver<()>,
}

impl Terminal {
    /// With the job's side of it.
    pub fn open(job: &Job, interactive: &Interactive) -> anyhow::Result<(Self, File)> {
        let Interactive { host, port, .. } = interactive;
        let secret = job.launch.job.variable(SECRET_VARIABLE).map(|it| halves(it.as_bytes()));
        let (line, greeting) = call(job, interactive, secret.unzip().0.unwrap_or_default())
            .with_context(|| format!("qsub -I does not answer at {host}:{port}"))?;
        let greeting = terminal::Terminal::decode(&greeting)
            .filter(|greeting| secret.is_none_or(|(_, half)| greeting.secret == half))
            .with_context(|| format!("what answers at {host}:{port} is not the job's qsub -I"))?;
        let (master, slave) = make(job, &greeting).context("cannot make a terminal")?;
        let qsub = line.peer_addr()?;
        // Without this line the terminal only keeps its size.
        if let Some(Ok(sizes)) = secret.map(|(half, _)| ring(job, qsub, half)) {
            let master = master.try_clone()?;
            thread::spawn(move || follow_window(sizes, &master));
        }
        let display = interactive.authority.as_ref().and_then(|authority| {
            let complain = |error: &anyhow::Error| {
                _ = writeln!(&slave, "PBS: X11 forwarding init failed: {error:#}")
            };
            x11::forward(job, authority, qsub).inspect_err(complain).ok()
        });
        let (mut typed, mut keyboard) = (line.try_clone()?, master.try_clone()?);
        thread::spawn(move || {
            let _ = io::copy(&mut typed, &mut keyboard);
            watch::tell(Control::Signal(libc::SIGHUP as u8));
            watch::tell(Control::Condemn);
        });
        let (draining, drained) = channel();
        thread::spawn(move || {
            // Reading fails once no process has the terminal open.
            let _ = io::copy(&mut &master, &mut &line);
            let _ = line.shutdown(Shutdown::Write);
            // If it was qsub that left, the job must not block on its output.
            let _ = io::copy(&mut &master, &mut io::sink());
            drop(draining);
        });
        Ok((Self { kind: OsStr::from_bytes(greeting.kind).into(), display, drained }, slave))
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.drained.recv_timeout(PATIENCE);
    }
}

fn call(job: &Job, to: &Interactive, secret: &[u8]) -> anyhow::Result<(TcpStream, Vec<u8>)> {
    let address = if job.launch.is_sandbox() {
        (Ipv4Addr::LOCALHOST, to.port).into()
    } else {
        let found = (to.host.as_str(), to.port).to_socket_addrs()?;
        found.min_by_key(|address| address.is_ipv6()).context("the host has no address")?
    };
    ensure!(to.port >= 1024, "no qsub listens on a privileged port");
    let mut line = ring(job, address, secret)?;
    line.set_read_timeout(Some(PATIENCE))?;
    let mut greeting = vec![0; terminal::Terminal::SIZE];
    line.read_exact(&mut greeting)?;
    line.set_read_timeout(None)?;
    Ok((line, greeting))
}

fn ring(job: &Job, qsub: SocketAddr, secret: &[u8]) -> io::Result<TcpStream> {
    let mut line = TcpStream::connect_timeout(&qsub, PATIENCE)?;
    line.set_nodelay(true)?;
    SockRef::from(&line).set_tcp_keepalive(&TcpKeepalive::new().with_time(PATIENCE * 10))?;
    line.write_all(&Call { job: job.launch.id.to_string().as_bytes(), secret }.encode())?;
    Ok(line)
}

fn follow_window(mut sizes: TcpStream, master: &File) -> io::Result<()> {
    loop {
        let mut size = Resize::default();
        sizes.read_exact(&mut size)?;
        resize(master, terminal::decode_size(size))?;
    }
}

fn make(job: &Job, like: &terminal::Terminal) -> anyhow::Result<(File, File)> {
    let [ws_row, ws_col, ws_xpixel, ws_ypixel] = like.size;
    let pair = openpty(&Winsize { ws_row, ws_col, ws_xpixel, ws_ypixel }, None)?;
    // Unlike these two, their copies are closed when a program is run.
    let (master, slave) = (File::from(pair.master.try_clone()?), pair.slave.try_clone()?);
    let mut modes = tcgetattr(&slave)?;
    // Torque's qsub sends zeros when it has no terminal.
    for (index, key) in KEYS.into_iter().zip(like.keys).filter(|(_, key)| *key != 0) {
        modes.control_chars[index as usize] = key;
    }
    tcsetattr(&slave, SetArg::TCSANOW, &modes)?;
    std::os::unix::fs::fchown(&slave, Some(job.account.uid.as_raw()), None)?;
    Ok((master, slave.into()))
}
