//! A command on a terminal of its own.

use std::fs::File;
use std::io::{Read, Write};
use std::process::{Child, Command};
use std::sync::{Arc, Mutex};
use std::thread;

use nix::pty::{Winsize, openpty};
use nix::sys::termios::{LocalFlags, tcgetattr};
use procfs::net::TcpState;
use procfs::process::FDTarget;

use super::{Shell, eventually};

/// It has 31 rows of 99 columns.
pub struct Terminal {
    keyboard: File,
    screen: Arc<Mutex<String>>,
    command: Child,
}

impl Terminal {
    pub fn run(shell: &Shell, line: &str) -> Self {
        let size = Winsize { ws_row: 31, ws_col: 99, ws_xpixel: 0, ws_ypixel: 0 };
        let pair = openpty(&size, None).unwrap();
        let side = || pair.slave.try_clone().unwrap();
        let mut command = shell.with("TERM", "vt100").command("setsid");
        command.args(["--ctty", "--wait", "sh", "-c", &format!("exec {line}")]);
        let command = command.stdin(side()).stdout(side()).stderr(side()).spawn().unwrap();
        let keyboard = File::from(pair.master.try_clone().unwrap());
        let screen = Arc::new(Mutex::new(String::new()));
        let (mut wire, shown) = (keyboard.try_clone().unwrap(), screen.clone());
        thread::spawn(move || {
            let mut bytes = [0; 4096];
            while let Ok(count @ 1..) = wire.read(&mut bytes) {
                shown.lock().unwrap().push_str(&String::from_utf8_lossy(&bytes[..count]));
            }
        });
        Self { keyboard, screen, command }
    }

    pub fn press(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    pub fn resize(&self, rows: u16, columns: u16) {
        let mut stty = Command::new("stty");
        stty.args(["rows", &rows.to_string(), "columns", &columns.to_string()]);
        assert!(stty.stdin(self.keyboard.try_clone().unwrap()).status().unwrap().success());
    }

    /// The one that the command listens on.
    pub fn port(&self) -> u16 {
        let process = procfs::process::Process::new(self.command.id().cast_signed()).unwrap();
        let files: Vec<_> = process.fd().unwrap().flatten().map(|file| file.target).collect();
        eventually(|| {
            let mut sockets = procfs::net::tcp().unwrap().into_iter();
            let own = sockets.find(|it| {
                it.state == TcpState::Listen && files.contains(&FDTarget::Socket(it.inode))
            });
            own.map(|it| it.local_address.port()).ok_or("for its port".into())
        })
    }

    #[track_caller]
    pub fn shows(&self, text: &str) {
        eventually(|| match self.screen.lock().unwrap().clone() {
            screen if screen.contains(text) => Ok(()),
            screen => Err(format!("for {text:?} in:\n{screen}")),
        });
    }

    /// The exit code, once the command has ended and left the terminal as it found it.
    #[track_caller]
    pub fn end(&mut self) -> i32 {
        let status = eventually(|| self.command.try_wait().unwrap().ok_or("for its end".into()));
        let modes = tcgetattr(&self.keyboard).unwrap().local_flags;
        assert!(modes.contains(LocalFlags::ECHO | LocalFlags::ICANON), "{modes:?}");
        status.code().unwrap()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.command.kill();
        let _ = self.command.wait();
    }
}
