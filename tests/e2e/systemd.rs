//! What the daemons tell systemd, on a socket that stands in for its own.

use std::fs;
use std::os::unix::net::UnixDatagram;
use std::process::{Child, Stdio};
use std::time::Duration;

use tempfile::TempDir;

use crate::support::{LANAI, QMGR, Shell, assert_contains, folder_with, wait_until};

const PERIOD: Duration = Duration::from_millis(100);

struct Service {
    socket: UnixDatagram,
    process: Child,
    shell: Shell,
    _folder: TempDir,
}

impl Service {
    fn start(arguments: &str) -> Self {
        let folder = folder_with(&[("maui.cfg", ""), ("nodes", "n1"), ("qmgr", QMGR)]);
        let path = folder.path().join("notify");
        let socket = UnixDatagram::bind(&path).unwrap();
        let shell = Shell::new(folder.path()).with("LANAI_HOME", folder.path());
        let mut command = shell.command(LANAI);
        command.args(arguments.split(' ')).stderr(Stdio::null());
        command.env("NOTIFY_SOCKET", path).env("WATCHDOG_USEC", PERIOD.as_micros().to_string());
        Self { socket, process: command.spawn().unwrap(), shell, _folder: folder }
    }

    fn hear(&self, patience: Duration) -> Option<String> {
        let mut message = [0; 512];
        self.socket.set_read_timeout(Some(patience)).unwrap();
        let length = self.socket.recv(&mut message).ok()?;
        Some(String::from_utf8_lossy(&message[..length]).into())
    }

    /// The next message that starts so. Only the watchdog's may come before it.
    #[track_caller]
    fn expect(&self, start: &str) -> String {
        let mut messages = (0..2000).map(|_| self.hear(Duration::from_secs(60)).expect(start));
        let message = messages.find(|it| it.starts_with(start) || it != "WATCHDOG=1\n");
        message.filter(|it| it.starts_with(start)).expect(start)
    }

    fn signal(&self, name: &str) {
        self.shell.ok(&format!("kill -{name} {}", self.process.id()));
    }

    fn reload(&self) -> String {
        self.signal("HUP");
        self.expect("RELOADING=1\nMONOTONIC_USEC=");
        self.expect("READY=1\n")
    }

    fn stop(mut self) {
        self.signal("TERM");
        self.expect("STOPPING=1\n");
        assert!(self.process.wait().unwrap().success());
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

const SERVE: &str = "serve --listen=127.0.0.1:0 --name=head";

#[test]
fn the_server_is_ready_once_it_answers_and_after_each_reload() {
    let server = Service::start(SERVE);
    server.expect("READY=1\nSTATUS=serving as head:");
    server.shell.ok("lanai qstat -B");
    assert!(!server.reload().contains("refused"));
    fs::write(server.shell.folder.join("maui.cfg"), "BACKFILLPOLICY SOMETIMES").unwrap();
    assert_contains(&server.reload(), &["the last reload was refused"]);
    server.stop();
}

#[test]
fn the_watchdog_starves_while_the_store_hangs() {
    let server = Service::start(SERVE);
    server.expect("READY=1\n");
    server.expect("WATCHDOG=1\n");
    let store = rusqlite::Connection::open(server.shell.folder.join("lanai.db")).unwrap();
    store.execute_batch("BEGIN IMMEDIATE").unwrap();
    let mut qmgr = server.shell.command(LANAI);
    let mut qmgr = qmgr.args(["qmgr", "-c", "set server keep_completed = 5"]).spawn().unwrap();
    wait_until("the watchdog starves", || (0..100).any(|_| server.hear(5 * PERIOD).is_none()));
    store.execute_batch("ROLLBACK").unwrap();
    server.expect("WATCHDOG=1\n");
    assert!(qmgr.wait().unwrap().success());
    server.stop();
}

#[test]
fn the_mom_is_ready_again_after_it_has_read_its_files() {
    let mom = Service::start("mom --sandbox -A n1 --cores=1 --memory=1000000");
    mom.expect("READY=1\nSTATUS=node n1 serves ");
    mom.reload();
    mom.expect("WATCHDOG=1\n");
    mom.stop();
}
