//! `stagein` and `stageout`: copies made as the job's user, on its first host.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, ensure};
use itertools::Itertools;

use super::{Job, delivery, output};
use crate::syntax::staging::StagedFile;

/// What stage-in has made on this host. It is removed when this is dropped.
pub struct Staged<'a> {
    job: &'a Job<'a>,
    made: Vec<PathBuf>,
}

impl<'a> Staged<'a> {
    pub fn new(job: &'a Job<'a>) -> Self {
        Self { job, made: Vec::new() }
    }

    pub fn copy_in(&mut self) -> anyhow::Result<()> {
        let job = self.job;
        for file in job.launch.job.stage_in.iter().filter(|_| job.launch.job.rank == 0) {
            let copied = self.fetch(file);
            copied.with_context(|| format!("cannot stage in {}:{}", file.host, file.remote))?;
        }
        Ok(())
    }

    fn fetch(&mut self, file: &StagedFile) -> anyhow::Result<()> {
        let job = self.job;
        require_names(job, file)?;
        let (mut to, from) = (path(job, &file.local), path(job, &file.remote));
        if as_user(job, || to.is_dir()) {
            to.extend(from.file_name());
        }
        self.made.extend(as_user(job, || !to.exists()).then(|| to.clone()));
        match output::on_this_host(job, &file.host, &from) {
            Some(from) => copy(job, &from, &to).map(drop),
            None => delivery::scp_target(&file.host, &remote(job, file))
                .and_then(|from| delivery::transfer(job, &from, to.as_os_str())),
        }
    }

    /// Says what went wrong. As in Torque, what has arrived is removed here.
    pub fn copy_out(&mut self) -> Vec<String> {
        let job = self.job;
        let files = job.launch.job.stage_out.iter().filter(|_| job.launch.job.rank == 0);
        // What may hold results goes only once they have arrived.
        let results = files.clone().flat_map(|it| as_user(job, || matching(&path(job, &it.local))));
        for result in results {
            self.made.retain(|made| !result.starts_with(made) && !made.starts_with(&result));
        }
        let failure = |file: &StagedFile| {
            let error = copy_out(job, file).err()?;
            Some(format!(
                "cannot stage out {} to {}:{}: {error:#}",
                file.local, file.host, file.remote
            ))
        };
        files.filter_map(failure).collect()
    }
}

impl Drop for Staged<'_> {
    fn drop(&mut self) {
        self.made.iter().for_each(|path| remove(self.job, path));
    }
}

fn copy_out(job: &Job, file: &StagedFile) -> anyhow::Result<()> {
    require_names(job, file)?;
    let sources = as_user(job, || matching(&path(job, &file.local)));
    let here = output::on_this_host(job, &file.host, &path(job, &file.remote));
    ensure!(!sources.is_empty(), "there is no such file");
    let takes_several = here.as_ref().is_none_or(|to| as_user(job, || to.is_dir()));
    ensure!(sources.len() == 1 || takes_several, "several files need a folder to go to");
    for from in &sources {
        match &here {
            Some(to) if copy(job, from, to)? => remove(job, from),
            Some(_) => {}
            // The other host may share this very file, so it stays.
            None => {
                let to = delivery::scp_target(&file.host, &remote(job, file))?;
                delivery::transfer(job, from.as_os_str(), &to)?;
            }
        }
    }
    Ok(())
}

/// With an empty `$RUN`, `results/$RUN` and `$RUN*` would stand for far more than was meant.
fn require_names(job: &Job, file: &StagedFile) -> anyhow::Result<()> {
    let mut empty = job.environment.clone();
    empty.retain(|_, value| value.is_empty());
    for part in file.local.split('/').chain(file.remote.split('/')) {
        let rest = output::expand(part.as_bytes(), &empty);
        let has_name = rest == part || rest.as_bytes().iter().any(|byte| !b"*?.".contains(byte));
        ensure!(has_name, "a variable in {part} is empty; give it a value with qsub -v");
    }
    Ok(())
}

/// With the job's variables, from the home folder.
fn path(job: &Job, text: &str) -> PathBuf {
    job.account.home.join(output::expand(text.as_bytes(), &job.environment))
}

fn remote(job: &Job, file: &StagedFile) -> PathBuf {
    output::expand(file.remote.as_bytes(), &job.environment).into()
}

fn as_user<T: Default>(job: &Job, look: impl FnOnce() -> T) -> T {
    job.account.identity.act(|| Ok(look())).unwrap_or_default()
}

/// The files that `path` names. Its last part may hold `*` and `?`.
fn matching(path: &Path) -> Vec<PathBuf> {
    let name = path.file_name().and_then(OsStr::to_str).unwrap_or_default();
    if !name.contains(['*', '?']) {
        return path.exists().then(|| path.into()).into_iter().collect();
    }
    let pattern = format!("^{}$", regex::escape(name).replace(r"\*", ".*").replace(r"\?", "."));
    let pattern = regex::bytes::Regex::new(&pattern);
    let is_named = |found: &OsStr| {
        found.as_bytes().starts_with(b".") == name.starts_with('.')
            && pattern.as_ref().is_ok_and(|pattern| pattern.is_match(found.as_bytes()))
    };
    let entries = path.parent().into_iter().flat_map(fs::read_dir).flatten().flatten();
    entries.filter(|it| is_named(&it.file_name())).map(|it| it.path()).sorted().collect()
}

/// Says whether there was anything to copy: on a shared disk both may be one file.
fn copy(job: &Job, from: &Path, to: &Path) -> anyhow::Result<bool> {
    let identity = |path: &Path| fs::metadata(path).ok().map(|it| (it.dev(), it.ino()));
    let inside = to.join(from.file_name().unwrap_or_default());
    let is_same =
        || identity(from).is_some() && [to, &inside].map(identity).contains(&identity(from));
    if as_user(job, is_same) {
        return Ok(false);
    }
    let mut cp = Command::new("cp");
    delivery::run(job, cp.args(["-Rp", "--"]).arg(from).arg(to)).map(|()| true)
}

/// What cannot be removed stays, and so do the home folder and those above it.
fn remove(job: &Job, path: &Path) {
    let _ = job.account.identity.act(|| {
        if fs::symlink_metadata(path)?.is_dir() {
            let home = job.account.home.canonicalize().unwrap_or_default();
            if home.starts_with(path.canonicalize()?) {
                return Ok(());
            }
        }
        fs::remove_file(path).or_else(|_| fs::remove_dir_all(path))
    });
}
