//! Where daemons and commands find their files and each other.

use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::{env, process};

use anyhow::{Context, anyhow, bail};

use crate::model::{Duty, HostName};
use crate::net::{Endpoint, Servers, SocketPath};

/// The folder of Lanai's own state and sockets.
#[derive(Clone, Debug)]
pub struct Home(PathBuf);

fn path_from(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).filter(|value| !value.is_empty()).map(PathBuf::from)
}

fn server_variable() -> Option<String> {
    ["PBS_DEFAULT", "PBS_SERVER"].iter().find_map(|name| env::var(name).ok())
}

fn servers_in(file: &Path) -> Option<Result<Servers, String>> {
    Some(fs::read_to_string(file).ok()?.trim_start_matches('\u{feff}').parse())
}

/// The site folder of a cluster that never had Maui.
pub const OWN_SITE: &str = "/etc/lanai";

/// Torque's own folder, which Lanai only reads.
pub fn torque_home() -> PathBuf {
    (path_from("PBS_HOME").or_else(|| path_from("PBS_SERVER_HOME")))
        .unwrap_or_else(|| "/var/spool/torque".into())
}

/// The folder of maui.cfg: [`OWN_SITE`] if it has one, or where Maui would look.
pub fn maui_home() -> PathBuf {
    let usual = [OWN_SITE, "/var/spool/maui", "/usr/local/maui"].map(PathBuf::from);
    (path_from("MAUIHOMEDIR").or_else(|| path_from("SERVERHOMEDIR")))
        .or_else(|| usual.iter().find(|folder| folder.join("maui.cfg").exists()).cloned())
        .unwrap_or_else(|| OWN_SITE.into())
}

impl Home {
    pub const VARIABLE: &str = "LANAI_HOME";

    pub fn at(folder: PathBuf) -> Self {
        Self(std::path::absolute(&folder).unwrap_or(folder))
    }

    /// The home that `LANAI_HOME` names.
    pub fn named() -> Option<Self> {
        path_from(Self::VARIABLE).map(Self::at)
    }

    pub fn find() -> Self {
        Self::named().unwrap_or_else(|| Self("/var/spool/lanai".into()))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// The home of `lanai attach`, which lies in `LANAI_HOME` or else beside maui.cfg.
    pub fn of_scheduler(&self, duty: Duty) -> Self {
        Self(self.0.join(if duty == Duty::Watch { "lanai-watch" } else { "lanai-attach" }))
    }

    /// Makes the folder, and keeps any other server from it while the result lives.
    pub fn claim(&self) -> anyhow::Result<File> {
        fs::create_dir_all(&self.0).with_context(|| {
            let folder = self.0.display();
            format!("cannot make {folder}; set LANAI_HOME to a folder that you can write")
        })?;
        claim_pid_file(&self.server_pid(), "server")
    }

    /// Writes the server's address to `server_name`, unless the site has put a list there.
    pub fn announce(&self, address: &str) -> anyhow::Result<()> {
        let path = self.server_name();
        if servers_in(&path).is_some_and(|list| list.is_ok_and(|list| list.are_several())) {
            return Ok(());
        }
        let written = fs::write(&path, format!("{address}\n"));
        written.with_context(|| format!("cannot write {}", path.display()))
    }

    /// Whether a daemon listens on its socket.
    pub fn is_served(&self) -> bool {
        SocketPath::new(&self.server_socket()).and_then(|path| UnixStream::connect(&path)).is_ok()
    }

    pub fn store(&self) -> PathBuf {
        self.0.join("lanai.db")
    }

    /// Holds the [`crate::store::Mark`].
    pub fn next_job(&self) -> PathBuf {
        self.0.join("next_job")
    }

    pub fn server_socket(&self) -> PathBuf {
        self.0.join("server.sock")
    }

    pub fn server_pid(&self) -> PathBuf {
        self.0.join("server.pid")
    }

    pub fn sandbox_pid(&self) -> PathBuf {
        self.0.join("sandbox.pid")
    }

    pub fn server_name(&self) -> PathBuf {
        self.0.join("server_name")
    }

    /// The folder of the accounting log, which lies as it does in Torque's home.
    pub fn accounting(&self) -> PathBuf {
        self.0.join("server_priv/accounting")
    }

    /// So does that of the server's log of jobs.
    pub fn server_logs(&self) -> PathBuf {
        self.0.join("server_logs")
    }

    /// A mom's spool. A sandbox has several side by side.
    pub fn mom(&self, node: &HostName) -> PathBuf {
        self.0.join("moms").join(node.as_str())
    }

    /// Where a mom listens for the processes of its jobs, and in a sandbox for all.
    pub fn mom_socket(&self, node: &HostName) -> PathBuf {
        self.mom(node).join("mom.sock")
    }

    /// The first of [`Home::servers`].
    pub fn server() -> anyhow::Result<Endpoint> {
        Ok(Self::servers()?.first().clone())
    }

    /// The server that commands talk to: the one that lives in `LANAI_HOME`, else the one that
    /// Torque's variables name, else the one on this host, else the one in `server_name`. Where
    /// several are named, they stand in for the one on this host.
    pub fn servers() -> anyhow::Result<Servers> {
        let local = |home: Self| Some(home.server_socket()).filter(|socket| socket.exists());
        let on_this_host = || local(Self::find()).filter(|_| server_variable().is_none());
        let named = Self::servers_by_name();
        let Some(socket) = Self::named().and_then(local).or_else(on_this_host) else {
            return named;
        };
        let others = named.iter().filter(|list| list.are_several()).flat_map(Servers::all).cloned();
        Servers::of([Endpoint::Unix(socket)].into_iter().chain(others))
            .context("there is no server")
    }

    /// The servers in Torque's variables, or else in `server_name`.
    pub fn servers_by_name() -> anyhow::Result<Servers> {
        let in_files = || {
            let files = [Self::find().server_name(), torque_home().join("server_name")];
            match files.map(|file| servers_in(&file)) {
                // A server writes only its own name to its home.
                [Some(Ok(own)), Some(Ok(all))] if !own.are_several() && all.has(own.first()) => {
                    Some(Ok(all))
                }
                [own, torques] => own.or(torques),
            }
        };
        let servers = server_variable().map(|names| names.parse()).or_else(in_files).context(
            "no server is named: set LANAI_HOME or PBS_DEFAULT, or start `lanai sandbox`",
        )?;
        servers.map_err(|fault| anyhow!(fault))
    }
}

/// Locks `path` for as long as the result lives, and writes this process's id into it.
pub fn claim_pid_file(path: &Path, daemon: &str) -> anyhow::Result<File> {
    let opened = File::options().create(true).write(true).truncate(false).open(path);
    let mut file = opened.with_context(|| format!("cannot open {}", path.display()))?;
    match file.try_lock() {
        Ok(()) => {}
        Err(TryLockError::WouldBlock) => bail!(
            "another {daemon} holds {}; stop it, or set LANAI_HOME to another folder",
            path.display()
        ),
        Err(TryLockError::Error(error)) => bail!("cannot lock {}: {error}", path.display()),
    }
    // Written before the rest is cut off, so that a reader never finds the file empty.
    let line = format!("{}\n", process::id());
    (file.write_all(line.as_bytes()).and_then(|()| file.set_len(line.len() as u64)))
        .with_context(|| format!("cannot write {}", path.display()))?;
    Ok(file)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn server_name_may_come_from_windows() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, "\u{feff}head\r\n").unwrap();
        assert_eq!(servers_in(file.path()).unwrap().unwrap().to_string(), "head:15001");
    }
}
