//! The process that looks after one job at a time, from opening its files to delivering its output.
//!
//! It keeps the mom's identity, so that the job cannot kill it, and is a subreaper, so that no
//! process can leave the job. It acts as the job's user for a moment, which holds for all its
//! threads, only before and after the job's processes run.

mod account;
mod command;
mod copier;
mod delivery;
mod environment;
mod gpus;
mod hooks;
mod modes;
mod output;
mod root;
mod sisters;
mod staging;
mod stopwatch;
mod strays;
mod streams;
mod tasks;
mod terminal;
mod watch;
mod x11;

use std::cell::{Cell, OnceCell};
use std::convert::identity;
use std::fs::{DirBuilder, File};
use std::io::Write;
use std::os::fd::AsFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fmt, fs, io};

use account::{Account, Directory};
use anyhow::{Context, anyhow, bail, ensure};
use environment::Environment;
pub use hooks::is_safe_for_root;
use nix::sys::resource::Resource;
use nix::sys::stat::Mode;
use nix::unistd::dup2_stdin;
use output::Output;
use sisters::Sisters;
use staging::Staged;
use streams::Streams;
use watch::Watch;

use super::confinement::Confinement;
use super::errand::RESTART_TIME;
use super::launch::Launch;
use super::line::{Duty, ToMom};
use super::spool::{self, End, JobFolder, Start, create_file};
use crate::model::{ExitStatus, Numbers};
use crate::syntax::mom_config::Limit;
use crate::sys::spawn::Setup;
use crate::sys::{clock, process};

/// Torque's, for a job and its output.
const DEFAULT_UMASK: u32 = 0o077;

/// Takes jobs until the mom has no more.
pub(super) fn serve(mom: &ToMom) -> anyhow::Result<()> {
    process::become_subreaper()?;
    let mut directory = Directory::default();
    while let Some((duty, folder, control)) = mom.next_order()? {
        let watch = Watch::new()?;
        dup2_stdin(control)?;
        let launch: Launch = folder.read()?;
        if duty == Duty::Run {
            folder.claim()?;
        }
        let end = match directory.account(&launch) {
            Ok(account) => Job::new(&launch, &folder, &account).see_through(duty, &watch, mom),
            Err(error) if duty == Duty::Run => {
                failure(ExitStatus::FAILED_BEFORE_FILES, &launch, error)
            }
            Err(error) => return Err(error),
        };
        mom.say_started();
        if !is_as_new(&launch) {
            mom.hang_up();
        }
        folder.write_end(&end)?;
        watch.finish()?;
    }
    Ok(())
}

/// Whether nothing of this job can reach the next: no process, thread, folder or GPU library.
fn is_as_new(launch: &Launch) -> bool {
    process::reap().is_err()
        && process::has_threads().is_ok_and(|has| !has)
        && env::set_current_dir("/").is_ok()
        && launch.job.gpu_mode.is_none()
}

fn failure(status: ExitStatus, launch: &Launch, reason: impl fmt::Display) -> End {
    End::failure(status, format!("the job cannot start on {}: {reason:#}", launch.node))
}

struct Job<'a> {
    launch: &'a Launch,
    folder: &'a JobFolder,
    account: &'a Account,
    environment: Environment,
    umask: u32,
    sisters: Option<Sisters>,
    confinement: Confinement<'a>,
    /// What that has left unconfined, once it is built.
    gaps: OnceCell<Vec<String>>,
    /// 0 until it has started.
    session: Cell<i32>,
    has_run_roots_hook: Cell<bool>,
}

impl<'a> Job<'a> {
    fn new(launch: &'a Launch, folder: &'a JobFolder, account: &'a Account) -> Self {
        let environment = environment::of(launch, folder, account);
        Self {
            launch,
            folder,
            account,
            environment,
            umask: launch.job.umask.or(launch.place.settings().umask).unwrap_or(DEFAULT_UMASK),
            sisters: Sisters::of(launch, folder),
            confinement: Confinement::of(launch),
            gaps: OnceCell::new(),
            session: Cell::new(0),
            has_run_roots_hook: Cell::new(false),
        }
    }

    fn see_through(&self, duty: Duty, watch: &Watch, mom: &ToMom) -> End {
        let output = Output::plan(self);
        let mut end = match duty {
            Duty::Run => self.run(&output, watch, mom).unwrap_or_else(identity),
            Duty::Salvage => self.salvage(watch),
        };
        mom.say_started();
        end.reasons.extend(self.confinement.remove());
        end.reasons.extend(modes::restore(self));
        if spool::is_full(&self.folder.0) {
            let node = &self.launch.node;
            end.reasons.push(format!("the spool of {node} is full, so output may be cut short"));
        }
        end.reasons.extend(output.deliver(end.status));
        process::kill_descendants();
        root::clear(self);
        end.reasons.extend(self.remove_scratch().err().map(|error| format!("{error:#}")));
        // It may have set the job's limits, priority or cgroup by way of this process.
        if self.has_run_roots_hook.get() {
            mom.hang_up();
        }
        end
    }

    /// An error is the end of a job that did not get as far as its output files.
    fn run(&self, output: &Output, watch: &Watch, mom: &ToMom) -> Result<End, End> {
        self.sisters.iter().try_for_each(Sisters::join)?;
        let streams = Streams::open(self, output).map_err(|end| self.dismiss(end, watch))?;
        let unset_mode = modes::set(self);
        let mut staged = Staged::new(self);
        let unstaged = |reason| failure(ExitStatus::FAILED_AFTER_FILES, self.launch, reason);
        let begun = (self.prepare())
            .and_then(|()| staged.copy_in().map_err(unstaged))
            .and_then(|()| hooks::prologues(self, &streams));
        let has_begun = begun.is_ok();
        let end = begun.and_then(|()| self.attend(&streams, watch, mom)).unwrap_or_else(identity);
        let mut end = self.dismiss(end, watch);
        end.reasons.extend(unset_mode);
        // Elsewhere the reasons travel to the first host.
        for reason in end.reasons.iter().filter(|_| self.launch.job.rank == 0) {
            let _ = writeln!(&streams.stderr, "=>> PBS: {reason}");
        }
        if has_begun {
            end.reasons.extend(hooks::epilogues(self, &streams, &end));
            end.reasons.extend(staged.copy_out());
        }
        process::kill_descendants();
        Ok(end)
    }

    fn salvage(&self, watch: &Watch) -> End {
        let start: Option<Start> = self.folder.read().ok();
        self.session.set(start.as_ref().map_or(0, |start| start.session));
        // Built afresh for the user's epilogues, which then fail if that does.
        let _ = (self.confinement.remove(), self.confinement.build());
        strays::kill(&self.launch.cookie, start.as_ref());
        let mut end = self.dismiss(End::lost(), watch);
        if let Some(streams) = start.and_then(|_| Streams::log(self.folder).ok()) {
            end.reasons.extend(hooks::epilogues(self, &streams, &end));
        }
        end
    }

    fn dismiss(&self, end: End, watch: &Watch) -> End {
        let patience = if watch.is_hurried.get() { Duration::ZERO } else { RESTART_TIME };
        match &self.sisters {
            Some(sisters) => sisters.dismiss(end, patience),
            None => end,
        }
    }

    /// Returns when no process of the job is left on this host.
    fn attend(&self, streams: &Streams, watch: &Watch, mom: &ToMom) -> Result<End, End> {
        let unready = |reason| failure(ExitStatus::FAILED_AFTER_FILES, self.launch, reason);
        let environment = self.environment_with(None).map_err(unready)?;
        let script = match self.launch.job.rank {
            0 => Some(self.start(environment, streams)?),
            _ => None,
        };
        self.session.set(script.unwrap_or(std::process::id().cast_signed()));
        // Without this record the usage while the script runs is missing, and pbsdsh prints to its
        // own streams.
        let recorded = self.folder.write_once(&self.start_record(streams, watch));
        mom.say_started();
        Ok(match (script, &self.sisters) {
            (Some(script), Some(them)) => them.attend(|relay| watch.until_end(script, self, relay)),
            (Some(script), None) => watch.until_end(script, self, &|_| {}),
            (None, _) => {
                recorded.map_err(|error| failure(ExitStatus::RETRY, self.launch, error))?;
                watch.until_dismissed(self)
            }
        })
    }

    /// Gives the id of the script's process, which is also that of its session.
    fn start(&self, mut environment: Environment, streams: &Streams) -> Result<i32, End> {
        let unready = |reason| failure(ExitStatus::FAILED_AFTER_FILES, self.launch, reason);
        let root = root::prepare(self).map_err(unready)?;
        if root.is_none() {
            self.enter_start_folder().map_err(unready)?;
        }
        let spawn = || {
            let (program, stdin) = match &streams.terminal {
                Some(terminal) => {
                    environment.insert("TERM".into(), terminal.kind.clone());
                    environment
                        .extend(terminal.display.iter().map(|it| ("DISPLAY".into(), it.into())));
                    let shell = command::shell(self.launch, self.account, environment);
                    (shell, streams.stdout.try_clone()?.into())
                }
                None => command::of(self.launch, self.account, &self.folder.script(), environment)?,
            };
            let mut setup = Setup { takes_terminal: streams.terminal.is_some(), ..self.setup()? };
            if root.is_some() {
                setup = Setup { root, ..setup }.starting_in(&self.start_folder());
            }
            let files = [stdin.as_fd(), streams.stdout.as_fd(), streams.stderr.as_fd()];
            setup.spawn(&program, files).map_err(|e| anyhow!("cannot run {:?}: {e}", program.path))
        };
        spawn().map_err(|reason| failure(ExitStatus::CANNOT_RUN_COMMAND, self.launch, reason))
    }

    /// What makes a process one of the job's: its user's, and within its limits.
    fn setup(&self) -> io::Result<Setup> {
        let (job, settings) = (&self.launch.job, self.launch.place.settings());
        let cpu_time = job.duration("pcput").filter(|_| settings.enforces(Limit::CpuTime));
        let space = job.size("pvmem").filter(|_| settings.enforces(Limit::VirtualMemory));
        let limits = [
            cpu_time.map(|time| (Resource::RLIMIT_CPU, settings.cpu_factor.undo(time).0)),
            space.map(|size| (Resource::RLIMIT_AS, size.0)),
            job.size("file").map(|size| (Resource::RLIMIT_FSIZE, size.0)),
        ];
        Ok(Setup {
            cgroups: self.confinement.entrances()?,
            oom_score: settings.oom_score.map(|score| score.to_string()),
            limits: limits.into_iter().flatten().filter(|_| !self.launch.is_sandbox()).collect(),
            nice: job.resource("nice").and_then(|it| it.parse().ok()),
            ..Setup::new(self.account.identity.clone(), Mode::from_bits_truncate(self.umask))
        })
    }

    /// Sets up what a prologue may count on.
    fn prepare(&self) -> Result<(), End> {
        let unready = |reason| failure(ExitStatus::FAILED_AFTER_FILES, self.launch, reason);
        let unfit = |reason| failure(ExitStatus::RETRY, self.launch, reason);
        let job = &self.launch.job;
        if let Some(feature) = &job.unsupported {
            return Err(unready(anyhow!("Lanai's mom does not support {feature}")));
        }
        let suffix = &self.launch.place.settings().node_file_suffix;
        let write =
            |path: PathBuf, text: String| create_file(&path, 0o644)?.write_all(text.as_bytes());
        write(self.folder.node_file(), environment::node_file(job, suffix))
            .and_then(|()| write(self.folder.gpu_file(), environment::gpu_file(job)))
            .and_then(|()| self.account.give(&self.folder.script()))
            .context("cannot write to the mom's spool")
            .map_err(unfit)?;
        let reach_script = || fs::metadata(self.folder.script());
        (self.account.identity.act(reach_script))
            .with_context(|| format!("{} cannot reach {}", job.user, self.folder.0.display()))
            .map_err(unready)?;
        let unconfined = |reason| failure(ExitStatus::RETRY_CGROUP, self.launch, reason);
        let _ = self.gaps.set(self.confinement.build().map_err(unconfined)?);
        self.make_scratch().map_err(unfit)
    }

    /// Makes an empty file of the user's in the job's folder, to add to.
    fn spool_file(&self, path: &Path) -> io::Result<File> {
        let _ = fs::remove_file(path);
        let mode = 0o600 | (0o666 & !self.umask);
        let file = File::options().append(true).create_new(true).mode(mode).open(path)?;
        self.account.give(path).map(|()| file)
    }

    fn make_scratch(&self) -> anyhow::Result<()> {
        let Some(folder) = environment::scratch(self.launch) else { return Ok(()) };
        let make = || {
            DirBuilder::new().mode(0o700).recursive(true).create(&folder)?;
            fs::symlink_metadata(&folder)
        };
        let made = (self.account.identity.act(make))
            .with_context(|| format!("cannot make {} ($tmpdir)", folder.display()))?;
        let is_own = made.is_dir() && made.uid() == self.account.uid.as_raw();
        ensure!(is_own, "{} ($tmpdir) is another user's", folder.display());
        Ok(())
    }

    fn remove_scratch(&self) -> anyhow::Result<()> {
        let Some(folder) = environment::scratch(self.launch) else { return Ok(()) };
        match self.account.identity.act(|| fs::remove_dir_all(&folder)) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                bail!("cannot remove {}:{}: {error}", self.launch.node, folder.display())
            }
            _ => Ok(()),
        }
    }

    fn start_folder(&self) -> PathBuf {
        let given = self.launch.job.variable("PBS_O_INITDIR").unwrap_or_default();
        self.account.home.join(given).components().collect()
    }

    fn enter_start_folder(&self) -> anyhow::Result<()> {
        let folder = self.start_folder();
        (self.account.identity.act(|| env::set_current_dir(&folder)))
            .with_context(|| format!("cannot enter {}", folder.display()))
    }

    /// For a process that sees these of the job's GPUs on this host, or else all of them.
    fn environment_with(&self, own: Option<&Numbers>) -> anyhow::Result<Environment> {
        let mut environment = self.environment.clone();
        environment.insert("PWD".into(), self.start_folder().into());
        let all = self.launch.job.own_gpus().cloned().unwrap_or_default();
        let confined_to = self.confinement.hides_gpus().then_some(&all);
        gpus::select(self.launch, own.unwrap_or(&all), confined_to, &mut environment)?;
        Ok(environment)
    }

    fn start_record(&self, streams: &Streams, watch: &Watch) -> Start {
        let session = self.session.get();
        let script = procfs::process::Process::new(session).and_then(|process| process.stat());
        Start {
            time: clock::now(),
            shepherd: std::process::id().cast_signed(),
            session,
            uid: self.account.uid.as_raw(),
            ticks_since_boot: script.ok().map(|script| script.starttime),
            boot: spool::boot_id().map(Into::into),
            earlier_cpu_time: watch.tally.earlier,
            streams: streams.paths(),
            gaps: self.gaps.get().cloned().unwrap_or_default(),
        }
    }
}
