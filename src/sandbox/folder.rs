//! The sandbox's home, with the commands in it.

use std::ffi::OsString;
use std::fs::{self, File, Permissions};
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, io};

use anyhow::{Context, ensure};
use nix::unistd::Uid;
use tempfile::TempDir;

use crate::cli::link::{QSUB, make_links};
use crate::cli::output::complain;
use crate::site::{Home, claim_pid_file};
use crate::store::Location;

pub struct Folder {
    pub home: Home,
    pub binary: PathBuf,
    path: OsString,
    _pid_file: File,
    /// Removed at the end, unless the home was given.
    _temporary: Option<TempDir>,
}

/// Whether every user can get to `path` and enter or run it.
fn is_open_to_all(path: &Path) -> bool {
    let passable =
        |part: &Path| part.metadata().is_ok_and(|it| it.permissions().mode() & 0o001 != 0);
    path.canonicalize().is_ok_and(|path| path.ancestors().all(passable))
}

fn open_to_all(path: &Path) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(0o755))
}

/// As `mkdir -p`. Gives the folders that were not there.
fn make_folders(path: &Path) -> io::Result<Vec<&Path>> {
    let parts: Vec<&Path> = path.ancestors().filter(|it| it.file_name().is_some()).collect();
    let mut made = Vec::new();
    for part in parts.into_iter().rev() {
        match fs::create_dir(part) {
            Ok(()) => made.push(part),
            Err(_) if part.is_dir() => {}
            Err(error) => return Err(error),
        }
    }
    Ok(made)
}

impl Folder {
    pub fn prepare(given: Option<PathBuf>, site: Option<&Path>) -> anyhow::Result<Self> {
        let serves_all = Uid::effective().is_root();
        let (home, temporary) = match given {
            Some(folder) => (Home::at(folder), None),
            None => {
                let parent = Some(env::temp_dir()).filter(|it| !serves_all || is_open_to_all(it));
                let folder = TempDir::with_prefix_in("lanai-", parent.unwrap_or("/tmp".into()))?;
                (Home::at(folder.path().into()), Some(folder))
            }
        };
        let shown = home.path().display();
        let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.into());
        ensure!(
            site.is_none_or(|site| real(site) != real(home.path())),
            "a sandbox never writes to its site folder; give --home another"
        );
        let bin = home.path().join("bin");
        let mut made = make_folders(&bin).with_context(|| format!("cannot make {shown}"))?;
        made.extend(temporary.iter().map(TempDir::path));
        let pid_file = claim_pid_file(&home.sandbox_pid(), "sandbox")?;
        // Or the sandbox would take a server that runs there for its own.
        drop(home.claim()?);
        if serves_all {
            made.into_iter().try_for_each(open_to_all)?;
            if !is_open_to_all(&bin) {
                complain(format_args!(
                    "lanai sandbox: only root can submit, as others cannot reach {shown}; \
                     chmod o+x it and the folders above it"
                ));
            }
        }
        let binary = bin.join("lanai");
        let own = env::current_exe().context("cannot find this program's file")?;
        (place_binary(&own, &binary, serves_all))
            .and_then(|()| place_binary(&own.with_file_name(QSUB), &bin.join(QSUB), serves_all))
            .with_context(|| format!("cannot put lanai into {shown}"))?;
        make_links(&binary, &bin)?;
        let inherited = env::var_os("PATH").unwrap_or(crate::mom::DEFAULT_PATH.into());
        let path = env::join_paths([bin].into_iter().chain(env::split_paths(&inherited)))
            .with_context(|| {
                format!("{shown} cannot be on PATH; give --home a folder without `:`")
            })?;
        Ok(Self { home, binary, path, _pid_file: pid_file, _temporary: temporary })
    }

    /// Gives a process the sandbox's commands and home.
    pub fn furnish<'c>(&self, command: &'c mut Command) -> &'c mut Command {
        command
            .env("PATH", &self.path)
            .env(Home::VARIABLE, self.home.path())
            .env_remove(Location::VARIABLE)
    }

    /// `localhost:port`.
    pub fn server_address(&self) -> io::Result<String> {
        Ok(fs::read_to_string(self.home.server_name())?.trim().into())
    }

    /// The port that the server had before, if that is still free.
    pub fn reusable_port(&self) -> Option<u16> {
        let port = self.server_address().ok()?.rsplit_once(':')?.1.parse().ok()?;
        TcpListener::bind((Ipv4Addr::LOCALHOST, port)).ok().map(|_| port)
    }
}

/// Links to this program, or brings it along if it lies where other users cannot get to it.
fn place_binary(own: &Path, target: &Path, serves_all: bool) -> io::Result<()> {
    if target.canonicalize().is_ok_and(|target| target == own) {
        return Ok(());
    }
    if target.symlink_metadata().is_ok() {
        fs::remove_file(target)?;
    }
    if !own.exists() {
        return Ok(());
    }
    if !serves_all || is_open_to_all(own) {
        return std::os::unix::fs::symlink(own, target);
    }
    if own.metadata()?.permissions().mode() & 0o001 != 0 && fs::hard_link(own, target).is_ok() {
        return Ok(());
    }
    fs::copy(own, target)?;
    open_to_all(target)
}
