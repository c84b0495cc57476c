//! `qsub -D`: another root folder for the job's script.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use nix::unistd::Uid;

use super::Job;
use crate::mom::launch::Launch;

fn folder(launch: &Launch) -> Option<&Path> {
    let folder = launch.job.variable("PBS_O_ROOTDIR").map(Path::new);
    folder.filter(|folder| launch.job.rank == 0 && folder.parent().is_some())
}

/// Where the script's copy is, as the job sees it. The spool is out of its reach.
pub fn script(launch: &Launch) -> Option<PathBuf> {
    let has_one = folder(launch).is_some() && launch.job.interactive.is_none();
    has_one.then(|| format!("/tmp/{}.SC", launch.id).into())
}

fn from_outside(root: &Path, inside: &Path) -> PathBuf {
    root.join(inside.strip_prefix("/").unwrap_or(inside))
}

/// Opens the folder, if the job names one, and puts the script into it. The user does both.
pub fn prepare(job: &Job) -> anyhow::Result<Option<File>> {
    let Some(root) = folder(job.launch) else { return Ok(None) };
    ensure!(
        Uid::effective().is_root(),
        "only a mom that root started can change a job's root (-D)"
    );
    let user = &job.account.identity;
    let opened = user.act(|| File::options().read(true).custom_flags(libc::O_DIRECTORY).open(root));
    let opened = opened.with_context(|| format!("cannot make {} its root (-D)", root.display()))?;
    if job.launch.job.variable("PBS_O_INITDIR").is_some() {
        let start = from_outside(root, &job.start_folder());
        user.act(|| fs::metadata(start.join(".")))
            .with_context(|| format!("cannot enter {}", start.display()))?;
    }
    if let Some(copy) = script(job.launch).map(|inside| from_outside(root, &inside)) {
        let written = user.act(|| {
            let mut to = File::options().write(true).create_new(true).mode(0o700).open(&copy)?;
            io::copy(&mut File::open(job.folder.script())?, &mut to)
        });
        written.with_context(|| format!("cannot write its script to {} (-D)", copy.display()))?;
    }
    Ok(Some(opened))
}

/// What cannot be removed stays.
pub fn clear(job: &Job) {
    if let Some((root, inside)) = folder(job.launch).zip(script(job.launch)) {
        let _ = job.account.identity.act(|| fs::remove_file(from_outside(root, &inside)));
    }
}
