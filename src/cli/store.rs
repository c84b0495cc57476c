//! `lanai backup`, `lanai restore` and `lanai move-store`.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, ensure};
use itertools::Itertools;

use super::output;
use crate::batch::restore::{Restored, Sequel};
use crate::batch::{Change, accounting};
use crate::model::{Cluster, JobId, JobState};
use crate::net;
use crate::site::Home;
use crate::store::{self, Draft, Location, Mark};
use crate::sys::clock;

/// So many job numbers are left out where nothing tells how many were given after a backup.
const GAP: u64 = 100_000;
/// How many of the held jobs are named.
const NAMED: usize = 20;

#[derive(clap::Args)]
pub struct StoreOption {
    /// The PostgreSQL database that holds the state, as postgres://USER@HOST/DATABASE [default:
    /// none, but lanai.db in LANAI_HOME]
    #[arg(long, value_name = "URL", env = Location::VARIABLE, hide_env_values = true)]
    store: Option<String>,
}

impl StoreOption {
    pub fn locate(&self, home: &Home) -> anyhow::Result<Location> {
        locate(self.store.as_deref(), home)
    }
}

/// Not left to clap, which would show a password along with its complaint.
fn locate(url: Option<&str>, home: &Home) -> anyhow::Result<Location> {
    Ok(match url.filter(|url| !url.is_empty()) {
        Some(url) => Location::Postgres(Arc::new(url.parse().context("the store's URL is wrong")?)),
        None => Location::File(home.store()),
    })
}

/// Copy the server's state to a file, while it serves or not
#[derive(clap::Args)]
pub struct Backup {
    /// The file to write; one that exists is replaced once the copy is complete
    #[arg(value_name = "FILE")]
    file: PathBuf,
    #[command(flatten)]
    store: StoreOption,
}

/// Put a backup in the place of a stopped server's state
#[derive(clap::Args)]
pub struct Restore {
    /// What `lanai backup` wrote
    #[arg(value_name = "FILE", required_unless_present = "empty")]
    file: Option<PathBuf>,
    /// Start anew without a backup, and without any job
    #[arg(long, conflicts_with = "file")]
    empty: bool,
    /// The number of the next job [default: one that has not been given yet]
    #[arg(long, value_name = "NUMBER")]
    next_job: Option<u32>,
    #[command(flatten)]
    store: StoreOption,
}

/// Move a stopped server's state between SQLite and PostgreSQL
#[derive(clap::Args)]
#[group(required = true)]
pub struct MoveStore {
    /// The database that has it now [default: none, but lanai.db in LANAI_HOME]
    #[arg(long, value_name = "URL")]
    from: Option<String>,
    /// The database that is to have it [default: none, but lanai.db in LANAI_HOME]
    #[arg(long, value_name = "URL")]
    to: Option<String>,
}

fn contents(cluster: &Cluster) -> String {
    let live =
        cluster.counted_jobs().filter(|(job, _)| !matches!(job.state, JobState::Complete(_)));
    let jobs: u64 = live.map(|(_, count)| count).sum();
    format!("server {}, nodes {}, unfinished jobs {jobs}", cluster.server, cluster.nodes.len())
}

fn draft_beside(path: &Path) -> anyhow::Result<Draft> {
    Draft::beside(path).with_context(|| format!("cannot write beside {}", path.display()))
}

impl Backup {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let (source, file) = (self.store.locate(&Home::find())?, self.file.display());
        let is_special = self.file.symlink_metadata().is_ok_and(|it| !it.is_file());
        ensure!(!is_special, "{file} is a folder, a link or a device; name a plain file");
        let mut draft = draft_beside(&self.file)?;
        let stored =
            draft.copy(&source).with_context(|| format!("cannot copy {source} to {file}"))?;
        draft.save_as(&self.file).with_context(|| format!("cannot write {file}"))?;
        output::print(&format!("Copied {source} to {file}: {}.\n", contents(&stored.cluster)))?;
        Ok(ExitCode::SUCCESS)
    }
}

impl Restore {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let home = Home::find();
        let target = self.store.locate(&home)?;
        let _claim = home.claim()?;
        let mut draft = draft_beside(&home.store())?;
        let copy = |file: &PathBuf| {
            let stored = draft.copy(&Location::File(file.clone()));
            stored.with_context(|| format!("nothing is restored: cannot use {}", file.display()))
        };
        let backup = self.file.as_ref().map(copy).transpose()?.map(|stored| stored.cluster);
        let next_job = self.next_job(backup.as_ref(), &home, &target)?;
        let (changes, mut report) = match backup {
            None => (
                vec![Change::ServerName(net::hostname()), Change::NextJob(next_job)],
                format!("{target} is empty now. The next job is {next_job}.\n"),
            ),
            Some(cluster) => {
                let report = format!("Restored {target}: {}.\n", contents(&cluster));
                let Restored { changes, held } =
                    read_sequel(cluster, &home)?.restore(next_job, clock::now());
                let more = if held.len() > NAMED { " ..." } else { "" };
                let (count, named) = (held.len(), held.iter().take(NAMED).join(" "));
                let held = format!("Held, as started or deleted since ({count}): {named}{more}\n");
                let held = if count > 0 { &held } else { "" };
                let advice = format!(
                    "The next job is {next_job}. Waiting jobs may have run since the backup, so none \
                     starts until\n  qmgr -c 'set server scheduling = true'\n"
                );
                (changes, report + held + &advice)
            }
        };
        let kept = (draft.store.commit(&changes).and_then(|()| draft.replace(&target)))
            .with_context(|| format!("nothing is restored: cannot write {target}"))?;
        report.extend(kept.map(|folder| format!("What was there is in {}.\n", folder.display())));
        output::print(&report)?;
        Ok(ExitCode::SUCCESS)
    }

    fn next_job(
        &self,
        backup: Option<&Cluster>,
        home: &Home,
        target: &Location,
    ) -> anyhow::Result<JobId> {
        let mark = Mark::read(home);
        let known = mark.max(backup.map(|cluster| cluster.next_job)).unwrap_or_default();
        Ok(match self.next_job.map(|number| JobId(number.into())) {
            Some(given) => {
                ensure!(given >= known, "jobs below {known} exist; give a higher --next-job");
                given
            }
            // Another server may have led since.
            None if mark.is_some() && !target.is_shared() => known,
            None => JobId((known.0 + GAP).min(JobId::LAST_NUMBER)),
        })
    }
}

/// Goes through the accounting log of `home`, whose files are named by their days.
fn read_sequel(cluster: Cluster, home: &Home) -> anyhow::Result<Sequel> {
    let (mut sequel, folder) = (Sequel::to(cluster), home.accounting());
    let Some(start) = sequel.start().filter(|_| folder.exists()) else { return Ok(sequel) };
    let first = folder.join(accounting::file_name(start, &clock::local_zone()));
    let mut read = || -> std::io::Result<()> {
        let days: Vec<_> = fs::read_dir(&folder)?.map_ok(|file| file.path()).try_collect()?;
        for day in days.into_iter().filter(|day| *day >= first && day.is_file()).sorted() {
            for line in BufReader::new(File::open(day)?).split(b'\n') {
                sequel.read(&String::from_utf8_lossy(&line?));
            }
        }
        Ok(())
    };
    read().with_context(|| format!("nothing is restored: cannot read {}", folder.display()))?;
    Ok(sequel)
}

impl MoveStore {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let home = Home::find();
        let (from, to) = (locate(self.from.as_deref(), &home)?, locate(self.to.as_deref(), &home)?);
        ensure!(from.to_string() != to.to_string(), "it is in {to} already");
        let _claim = home.claim()?;
        let contents = contents(&store::relocate(&from, &to)?.cluster);
        output::print(&format!("Moved {from} to {to}: {contents}.\n"))?;
        Ok(ExitCode::SUCCESS)
    }
}
