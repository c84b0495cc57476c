//! `qsub -X`: an X display on this host, whose connections go to qsub.

use std::io::Write;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::ops::Range;
use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use itertools::Itertools;
use nix::sys::stat::Mode;

use super::{Job, environment};
use crate::net;
use crate::sys::spawn::Setup;
use crate::wire::terminal::X_PORT;

/// Torque's, which leave the lower ones to sshd.
const DISPLAYS: Range<u16> = 50..500;
/// Longer than xauth itself waits for its lock.
const PATIENCE: Duration = Duration::from_secs(30);

/// Gives the job's `DISPLAY`.
pub fn forward(job: &Job, authority: &str, qsub: SocketAddr) -> anyhow::Result<String> {
    let is_word =
        |it: &&str| !it.is_empty() && it.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'-');
    let words = authority.split(':').filter(is_word).collect_tuple();
    let (protocol, cookie, screen) = words.context("its X authority cannot be read")?;
    let listen =
        |number| Some((number, TcpListener::bind((Ipv4Addr::LOCALHOST, X_PORT + number)).ok()?));
    let (number, listener) = DISPLAYS.into_iter().find_map(listen).context("no display is free")?;
    let display = format!("{number}.{screen}");
    xauth(job, &format!("remove unix:{display}\nadd unix:{display} {protocol} {cookie}\n"))?;
    thread::spawn(move || {
        for client in listener.incoming().map_while(Result::ok) {
            if let Ok(line) = TcpStream::connect(qsub) {
                let _ = (client.set_nodelay(true), line.set_nodelay(true));
                net::splice(client.into(), line.into());
            }
        }
    });
    Ok(format!("localhost:{display}"))
}

/// As the user, and on stdin, where other users cannot read the cookie.
fn xauth(job: &Job, commands: &str) -> anyhow::Result<()> {
    let program = job.launch.place.settings().xauth.as_deref().unwrap_or("xauth");
    let (reader, mut writer) = std::io::pipe()?;
    ensure!(commands.len() <= libc::PIPE_BUF, "its X authority is too long");
    writer.write_all(commands.as_bytes())?;
    drop(writer);
    let mut command = Command::new(program);
    command.args(["-q", "-"]).env_clear().envs(environment::base(&job.launch.place));
    // It runs unconfined, so the job's PATH and LD_PRELOAD must not choose its code.
    command.envs(job.environment.iter().filter(|(name, _)| *name == "XAUTHORITY"));
    command.env("HOME", &job.account.home).current_dir("/");
    command.stdin(reader).stdout(Stdio::null()).stderr(Stdio::piped());
    Setup::new(job.account.identity.clone(), Mode::from_bits_truncate(0o077))
        .impose_on(&mut command);
    let mut child =
        command.spawn().with_context(|| format!("cannot run {program} ($xauthpath)"))?;
    let begun = Instant::now();
    while child.try_wait()?.is_none() {
        if begun.elapsed() > PATIENCE {
            child.kill()?;
            bail!("{program} has not ended within {PATIENCE:?}; look at your .Xauthority");
        }
        thread::sleep(Duration::from_millis(10));
    }
    let ran = child.wait_with_output()?;
    ensure!(ran.status.success(), "{}", String::from_utf8_lossy(&ran.stderr).trim());
    Ok(())
}
