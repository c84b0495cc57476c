//! Reading the folder in which Torque 6.1's pbs_server keeps its state. Nothing here writes to it.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail};
use itertools::Itertools;
use nix::fcntl::{FcntlArg, fcntl};

use super::Site;
use crate::batch::import::{SavedJob, SavedState};
use crate::model::NodeSpec;
use crate::syntax::Severity;
use crate::syntax::torque_state::{self, Record};

pub struct ServerPriv(PathBuf);

impl ServerPriv {
    /// `folder` is server_priv, or Torque's home.
    pub fn at(folder: &Path) -> Self {
        let inner = folder.join("server_priv");
        Self(if inner.is_dir() { inner } else { folder.into() })
    }

    pub fn read(&self) -> anyhow::Result<SavedState> {
        let server = record("server_db", &self.0.join("serverdb"))
            .context("name Torque's server_priv, and be root to read it")?;
        let queues = files(&self.0.join("queues"))?;
        let queues = queues.iter().filter(|path| !has_suffix(path, "new"));
        let mut state = SavedState {
            server,
            queues: queues.map(|path| record("queue", path)).try_collect()?,
            nodes: self.nodes()?,
            node_states: self.text("node_status")?,
            node_notes: self.text("node_note")?,
            ..SavedState::default()
        };
        for path in files(&self.0.join("jobs"))? {
            if has_suffix(&path, "JB") || has_suffix(&path, "TA") {
                match job(&path) {
                    Ok(job) => state.jobs.push(job),
                    Err(error) => state.damaged.push(format!("{error:#}")),
                }
            }
        }
        for path in files(&self.0.join("arrays"))?.iter().filter(|path| has_suffix(path, "AR")) {
            match record("array", path) {
                Ok(array) => state.arrays.push(array),
                Err(error) => state.damaged.push(format!("{error:#}")),
            }
        }
        Ok(state)
    }

    fn nodes(&self) -> anyhow::Result<Vec<NodeSpec>> {
        let path = self.0.join("nodes");
        let site = if path.exists() { Site::of_nodes(&path)? } else { Site::default() };
        if let Some(error) = site.problems.iter().find(|it| it.severity == Severity::Error) {
            bail!("in {}, {error}", self.0.display());
        }
        Ok(site.nodes.unwrap_or_default())
    }

    /// Empty for a file that is missing.
    fn text(&self, name: &str) -> anyhow::Result<String> {
        let bytes = optional(&self.0.join(name))?.unwrap_or_default();
        Ok(String::from_utf8_lossy(&bytes).into())
    }

    /// Whether a pbs_server works on this folder.
    pub fn is_in_use(&self) -> bool {
        let server = record("server_db", &self.0.join("serverdb")).unwrap_or_default();
        let lock = self.0.join(server.attribute("lock_file").unwrap_or("server.lock".to_owned()));
        let named = fs::read_to_string(&lock).unwrap_or_default();
        let identity = |path: &Path| fs::metadata(path).map(|it| (it.dev(), it.ino())).ok();
        // 6.1 takes no lock, and after `-t create` it has no such file either.
        let works_here = |process: &Path| {
            fs::read_to_string(process.join("comm")).is_ok_and(|name| name.trim() == "pbs_server")
                && (process.file_name().is_some_and(|pid| pid == named.trim())
                    || identity(&process.join("cwd"))
                        .is_some_and(|it| identity(&self.0) == Some(it)))
        };
        let mut processes = fs::read_dir("/proc").into_iter().flatten().flatten();
        is_locked(&lock) || processes.any(|process| works_here(&process.path()))
    }
}

fn is_locked(path: &Path) -> bool {
    let mut lock =
        libc::flock { l_type: libc::F_WRLCK as _, l_whence: 0, l_start: 0, l_len: 0, l_pid: 0 };
    File::open(path).is_ok_and(|file| fcntl(file, FcntlArg::F_GETLK(&mut lock)).is_ok())
        && i32::from(lock.l_type) != libc::F_UNLCK
}

fn has_suffix(path: &Path, suffix: &str) -> bool {
    path.extension().is_some_and(|it| it == suffix)
}

fn unless_missing<T>(path: &Path, result: io::Result<T>) -> anyhow::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some).with_context(|| format!("cannot read {}", path.display())),
    }
}

fn optional(path: &Path) -> anyhow::Result<Option<Vec<u8>>> {
    unless_missing(path, fs::read(path))
}

/// Also those in the folders that `use_jobs_subdirs` makes.
fn files(folder: &Path) -> anyhow::Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in unless_missing(folder, fs::read_dir(folder))?.into_iter().flatten() {
        let entry = entry.with_context(|| format!("cannot read {}", folder.display()))?;
        match entry.file_type()?.is_dir() {
            true => found.extend(files(&entry.path())?),
            false => found.push(entry.path()),
        }
    }
    found.sort();
    Ok(found)
}

fn record(root: &str, path: &Path) -> anyhow::Result<Record> {
    let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    torque_state::parse(root, &String::from_utf8_lossy(&bytes))
        .map_err(|fault| anyhow!("cannot read {}: {fault}", path.display()))
}

fn job(path: &Path) -> anyhow::Result<SavedJob> {
    Ok(SavedJob { record: record("job", path)?, script: optional(&path.with_extension("SC"))? })
}
