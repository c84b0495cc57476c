//! Copies of a store: backups, restoring one, and moving between engines.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use tempfile::{NamedTempFile, TempDir};

use super::rows::{self, Edit, Table};
use super::sqlite::{self, Sqlite};
use super::{Lease, Location, Store};
use crate::batch::Stored;
use crate::model::HostName;

/// A store in a temporary file, which only its user can read: environments hold secrets.
pub struct Draft {
    pub store: Store,
    file: NamedTempFile,
}

fn folder_of(path: &Path) -> std::io::Result<PathBuf> {
    Ok(std::path::absolute(path)?.with_file_name(""))
}

impl Store {
    /// Replaces all that it has, in one transaction.
    fn fill_from(&mut self, source: &mut Self) -> anyhow::Result<()> {
        self.engine.transact(&mut |edit| {
            edit(Edit::DeleteAll)?;
            source.engine.scan(&Table::ALL, &mut |row| edit(Edit::Put(row)))
        })
    }

    /// As [`Store::load`], but refuses a store that no server has used.
    pub(super) fn load_used(&mut self) -> anyhow::Result<Stored> {
        let loader = self.read(&HostName::from(""))?;
        ensure!(!loader.is_blank, "it is empty");
        loader.finish()
    }
}

impl Draft {
    /// An empty one, in the folder of `path`.
    pub fn beside(path: &Path) -> anyhow::Result<Self> {
        let file = NamedTempFile::with_prefix_in(".lanai-", folder_of(path)?)?;
        let location = Location::File(file.path().into());
        Ok(Self {
            store: Store::new(Sqlite::draft(file.path())?, location, Lease::default()),
            file,
        })
    }

    /// Takes in `source` as it is at one moment, and proves that a server can load the copy.
    pub fn copy(&mut self, source: &Location) -> anyhow::Result<Stored> {
        let mut source = Store::look_at(source)?;
        self.store.fill_from(&mut source)?;
        self.store.load_used()
    }

    /// `path` is the whole draft afterwards, or else what it was.
    pub fn save_as(self, path: &Path) -> anyhow::Result<()> {
        let Self { store, file } = self;
        drop(store);
        let [_, log, _] = sqlite::files(path);
        let has_log = log.metadata().is_ok_and(|log| log.len() > 0);
        ensure!(!has_log, "{} is the log of a store that is in use there", log.display());
        file.as_file().sync_all()?;
        file.persist(path).map_err(|failure| failure.error)?;
        Ok(File::open(folder_of(path)?)?.sync_all()?)
    }

    /// Puts it in the place of `store`, on which no server may run. What was there is kept in a
    /// new folder beside the draft, which is given back.
    pub fn replace(mut self, store: &Location) -> anyhow::Result<Option<PathBuf>> {
        let folder = folder_of(self.file.path())?;
        let attic = || TempDir::with_prefix_in("replaced-", &folder).map(TempDir::keep);
        let mut kept = None;
        match store {
            Location::File(path) => {
                for file in sqlite::files(path).iter().filter(|file| file.exists()) {
                    let attic = kept.take().map_or_else(attic, Ok)?;
                    fs::rename(file, attic.join(file.file_name().unwrap_or_default()))?;
                    kept = Some(attic);
                }
                self.save_as(path)?;
            }
            Location::Postgres(_) => {
                let (mut store, mut old) = (Store::take(store)?, Self::beside(self.file.path())?);
                old.store.fill_from(&mut store)?;
                if !old.store.read(&HostName::from("")).is_ok_and(|rows| rows.is_blank) {
                    old.save_as(&kept.insert(attic()?).join("lanai.db"))?;
                }
                store.fill_from(&mut self.store)?;
            }
        }
        Ok(kept)
    }
}

/// Moves a store on which no server runs to where there is none. Gives what it holds.
pub fn relocate(from: &Location, to: &Location) -> anyhow::Result<Stored> {
    let unusable = |place: &Location| format!("nothing is moved: cannot use {place}");
    // Taking a store would make one where there is none.
    let source = Store::look_at(from).map(drop).and_then(|()| Store::take(from));
    let mut source = source.with_context(|| unusable(from))?;
    let stored = source.load_used().with_context(|| unusable(from))?;
    let fill = |mut target: Store| {
        let there = target.read(&stored.cluster.server)?;
        ensure!(there.is_blank || there.moved_to.is_some(), "it holds a store already");
        target.fill_from(&mut source).map(|()| target)
    };
    // No server may take up the copy while the original can still be used.
    let _target = Store::take(to).and_then(fill).with_context(|| unusable(to))?;
    (source.engine.transact(&mut |edit| rows::retire(&to.to_string(), edit)))
        .with_context(|| format!("it is copied, but {from} is not marked so; use only {to}"))?;
    Ok(stored)
}
