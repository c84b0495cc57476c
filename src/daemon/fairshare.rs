//! Maui's `FS.*` files: read at the start, and kept current so that a site can go back.

use std::collections::BTreeMap;
use std::io::{ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use tokio::sync::Mutex;

use super::{Options, Server};
use crate::batch::{Batch, Setup};
use crate::model::{Duty, Seconds, Timestamp, UsageWindow};
use crate::policy::{FairsharePolicy, Policy};
use crate::syntax::{Source, fairshare_file};
use crate::sys::clock;

/// So that a change of the policy is noticed.
const LONGEST_SLEEP: Duration = Duration::from_secs(10);

pub struct UsageFiles {
    options: Options,
    /// What each file that was read or written holds.
    known: Mutex<BTreeMap<PathBuf, UsageWindow>>,
}

impl UsageFiles {
    /// Gives `batch` the site's history, even while fairshare is off: a reload may turn it on.
    pub fn read(options: Options, batch: &mut Batch) -> Arc<Self> {
        let (policy, now) = (batch.view().policy.clone(), clock::now());
        let folder = match (options.setup, &options.site_folder) {
            (Setup::Sandbox, Some(site)) => site.join("stats"),
            _ => output_folder(&Options { duty: Duty::Serve, ..options.clone() }, &policy),
        };
        let mut known = BTreeMap::new();
        for age in 0..FairsharePolicy::MAX_DEPTH {
            let start = policy.fairshare.window_start(now, age);
            let path = folder.join(fairshare_file::name(start));
            match read_window(&path) {
                Ok(window) => {
                    batch.adopt_usage(start, window.clone());
                    known.insert(path, window);
                }
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(error) => tracing::warn!("cannot read {}: {error}", path.display()),
            }
        }
        Arc::new(Self { options, known: Mutex::new(known) })
    }

    /// Writes every `CHECKPOINTINTERVAL`, and when a window ends.
    pub async fn keep_current(self: Arc<Self>, server: Arc<Server>) {
        let mut last = clock::now();
        loop {
            let policy = server.engine.view().policy.fairshare.clone();
            let checkpoint = last + policy.file_interval.max(Seconds(1));
            let due = checkpoint.min(policy.window_start(last, 0) + policy.interval);
            tokio::time::sleep(clock::until(due).min(LONGEST_SLEEP)).await;
            if clock::now() >= due {
                last = clock::now();
                self.write(&server).await;
            }
        }
    }

    /// Brings the files up to this moment. A failure costs no usage, since the store has it.
    pub async fn write(&self, server: &Server) {
        let mut known = self.known.lock().await;
        let charge = |batch: &mut Batch, now| {
            batch.request_charge();
            Ok(now)
        };
        let Ok(now) = server.engine.run(charge).await else { return };
        let view = server.engine.view();
        let (policy, folder) = (&view.policy.fairshare, output_folder(&self.options, &view.policy));
        let mut before = std::mem::take(&mut *known);
        for age in (0..policy.depth + 1).filter(|_| policy.measure.is_some()) {
            let start = policy.window_start(now, age);
            let window = view.cluster.fairshare.within(start, policy.interval);
            let path = folder.join(fairshare_file::name(start));
            if window.total > 0.0 && before.remove(&path).as_ref() != Some(&window) {
                let text = fairshare_file::write(&window, policy.interval, now, &view.zone);
                if let Err(error) = replace(folder.clone(), start, text).await {
                    tracing::warn!("cannot write {}: {error}", path.display());
                    continue;
                }
            }
            known.insert(path, window);
        }
    }
}

fn output_folder(options: &Options, policy: &Policy) -> PathBuf {
    options.output_path(policy.records.stat_dir.as_deref(), "stats")
}

fn read_window(path: &Path) -> io::Result<UsageWindow> {
    let source = Source::new(&path.to_string_lossy(), &String::from_utf8_lossy(&fs::read(path)?));
    let mut problems = Vec::new();
    let window = fairshare_file::parse(&source, &mut problems);
    problems.iter().for_each(|problem| tracing::warn!("{problem}"));
    Ok(window)
}

/// A reader sees the old file or the new one, never a part.
async fn replace(folder: PathBuf, start: Timestamp, text: String) -> io::Result<()> {
    let work = move || {
        fs::create_dir_all(&folder)?;
        let mode = fs::Permissions::from_mode(0o644);
        let mut file = tempfile::Builder::new().permissions(mode).tempfile_in(&folder)?;
        file.write_all(text.as_bytes())?;
        file.as_file().sync_all()?;
        file.persist(folder.join(fairshare_file::name(start)))?;
        Ok(())
    };
    tokio::task::spawn_blocking(work).await?
}
