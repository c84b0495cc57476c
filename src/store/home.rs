//! What a home knows of its store, so that a server never starts on less than it had.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;

use anyhow::{Context, anyhow, bail, ensure};

use super::{Damage, Location, Store, sqlite};
use crate::batch::{Change, Stored};
use crate::model::{HostName, JobId};
use crate::site::Home;

/// The next job number, as last committed from this home. It is never synced, so the store is
/// never behind it.
pub struct Mark(File);

impl Mark {
    /// `None` without a mark, or with one that a power cut has spoilt.
    pub fn read(home: &Home) -> Option<JobId> {
        fs::read_to_string(home.next_job()).ok()?.trim().parse().ok().map(JobId)
    }

    fn open(home: &Home, next_job: JobId) -> io::Result<Self> {
        let mark = File::options().create(true).write(true).truncate(false).open(home.next_job());
        let mark = Self(mark?);
        mark.set(next_job).map(|()| mark)
    }

    pub(super) fn set(&self, next_job: JobId) -> io::Result<()> {
        self.0.write_all_at(format!("{:<10}\n", next_job.0).as_bytes(), 0)
    }
}

/// The socket tells of a Lanai that kept no mark.
fn has_served(home: &Home) -> bool {
    home.next_job().exists() || home.server_socket().exists()
}

impl Store {
    /// The file in `home`, which is made only if no server has run there.
    pub fn of_home(home: &Home) -> anyhow::Result<Self> {
        let missing = "it is missing, though a server has run here (is --store left out?)";
        ensure!(home.store().try_exists()? || !has_served(home), Damage(missing.into()));
        Self::open(&home.store())
    }

    /// As [`Store::load`], for the server of `home`.
    pub fn take_up(&mut self, home: &Home, server: &HostName) -> anyhow::Result<Stored> {
        let loader = self.read(server)?;
        if loader.is_blank {
            let file = Location::File(home.store());
            if self.location.is_shared()
                && Self::look_at(&file).and_then(|mut it| it.load_used()).is_ok()
            {
                bail!("it is empty; `lanai move-store --to URL` brings {file} there");
            }
            let empty = "it is empty, though a server has run here";
            ensure!(!has_served(home), Damage(empty.into()));
            self.commit([&Change::ServerName(server.clone())])?;
        }
        let stored = loader.finish()?;
        let (has, had) = (stored.cluster.next_job, Mark::read(home).unwrap_or_default());
        ensure!(
            has >= had,
            Damage(format!(
                "its next job is {has}, but the server here had come to {had}, so it is an older \
                 copy or has lost its last changes (if that will do, it can be the backup)"
            ))
        );
        let unwritable = || format!("cannot write {}", home.next_job().display());
        self.mark = Some(Mark::open(home, has).with_context(unwritable)?);
        Ok(stored)
    }
}

/// Why the server of `home` cannot use its store, with the way out.
pub fn refusal(location: &Location, home: &Home, cause: anyhow::Error) -> anyhow::Error {
    let unusable = format!("cannot use the store {location}, which is left as it is");
    if !(cause.is::<Damage>() || sqlite::is_damage(&cause)) {
        return cause.context(unusable);
    }
    let option = if location.is_shared() { " --store URL" } else { "" };
    anyhow!(
        "{unusable}: {cause:#}; restore a backup with `{}={} lanai restore{option} FILE`, or give \
         up its jobs with --empty in the place of FILE",
        Home::VARIABLE,
        home.path().display()
    )
}
