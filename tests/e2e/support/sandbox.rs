//! A `lanai sandbox` that lives as long as a value.

use std::io::{BufRead, BufReader};
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::{fs, thread};

use tempfile::TempDir;

use super::{LANAI, QMGR, Shell, folder_with, wait_until};

/// It ends, with all its jobs, when it is dropped or the test's process dies.
pub struct Sandbox {
    shell: Shell,
    process: Child,
    pub home: PathBuf,
    _folders: Vec<TempDir>,
}

impl Sandbox {
    /// On a site with this maui.cfg and nodes file, and the queue of [`QMGR`].
    pub fn start(maui_cfg: &str, nodes: &str) -> Self {
        Self::with_files(&[("maui.cfg", maui_cfg), ("nodes", nodes), ("qmgr", QMGR)])
    }

    pub fn with_files(files: &[(&str, &str)]) -> Self {
        let site = folder_with(files);
        let mut sandbox = Self::on(site.path());
        sandbox._folders.push(site);
        sandbox
    }

    pub fn on(site: impl AsRef<Path>) -> Self {
        Self::with_options(site, &[])
    }

    pub fn with_options(site: impl AsRef<Path>, options: &[&str]) -> Self {
        let (state, work) = (folder_with(&[]), folder_with(&[]));
        let (home, shell) = (state.path().to_owned(), Shell::new(work.path()));
        let mut command = shell.command(LANAI);
        command.arg("sandbox").arg(site.as_ref()).arg("--home").arg(&home).args(options);
        command.args(["--", "sh", "-c", "echo up; exec cat"]);
        command.stderr(fs::File::create(home.join("sandbox.log")).unwrap());
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let greeting = BufReader::new(process.stdout.take().unwrap()).lines().next();
        let shell = shell.with("LANAI_HOME", &home).with_commands(&home.join("bin"));
        let sandbox = Self { shell, process, home, _folders: vec![state, work] };
        assert!(greeting.is_some(), "the sandbox did not start");
        sandbox
    }

    /// Sends SIGKILL to the daemon with this pid file, and waits until another has taken over.
    pub fn crash(&self, pid_file: &str) {
        let read = || fs::read_to_string(self.home.join(pid_file)).unwrap();
        let old = read();
        self.ok(&format!("kill -9 {old}"));
        wait_until("the daemon is started again", || read() != old);
    }

    /// Puts a program into the `mom_priv` that all its moms share.
    pub fn install(&self, name: &str, body: &str) {
        let write = r#"cd "$LANAI_HOME"; mkdir -p mom_priv; cd mom_priv
            printf '#!/bin/sh\n%s\n' "$BODY" >"$NAME"; chmod 755 "$NAME""#;
        self.with("NAME", name).with("BODY", body).ok(write);
    }

    /// Gives the mom of `node` this `mom_priv/config`.
    pub fn configure(&self, node: &str, config: &str) {
        fs::create_dir_all(self.home.join("mom_priv")).unwrap();
        fs::write(self.home.join("mom_priv/config"), format!("{config}\narch configured")).unwrap();
        self.ok(&format!("kill -HUP $(cat $LANAI_HOME/moms/{node}/mom.pid)"));
        wait_until("the mom has read it", || self.ok("pbsnodes -a").contains("arch=configured"));
    }
}

impl Deref for Sandbox {
    type Target = Shell;

    fn deref(&self) -> &Shell {
        &self.shell
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        // This closes the stdin of `cat`.
        self.process.wait().unwrap();
        if thread::panicking() {
            for log in ["sandbox.log", "server.log", "moms.log"] {
                println!("{log}:\n{}", fs::read_to_string(self.home.join(log)).unwrap_or_default());
            }
        }
    }
}
