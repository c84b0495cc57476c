//! The process that looks after one job, from opening its files to delivering its output.
//!
//! It keeps the mom's identity, so that the job cannot kill it, and is a subreaper, so that no
//! process can leave the job. It has one thread, which lets it act as the job's user for a moment.

mod account;
mod command;
mod delivery;
mod environment;
mod gpus;
mod output;
mod stopwatch;
mod strays;
mod watch;

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::process::Stdio;
use std::{env, fmt, fs, io};

use account::Account;
use anyhow::{Context, anyhow, bail};
use environment::Environment;
use nix::sys::stat::Mode;
use output::Output;
use watch::Watch;

use super::launch::Launch;
use super::spool::{End, JobFolder, Start, create_file};
use crate::model::ExitStatus;
use crate::sys::{clock, process};

/// Torque's, for a job and its output.
const DEFAULT_UMASK: u32 = 0o077;

#[derive(Clone, Copy, clap::ValueEnum, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Duty {
    Run,
    /// Kill and deliver what a shepherd that died has left
    Salvage,
}

pub fn run(duty: Duty, folder: PathBuf) -> anyhow::Result<()> {
    nix::sys::prctl::set_name(c"lanai")?;
    process::become_subreaper()?;
    let watch = Watch::new()?;
    let folder = JobFolder(folder);
    let launch: Launch = folder.read()?;
    let end = match Account::find(&launch) {
        Ok(account) => Job::new(&launch, &folder, &account).see_through(duty, watch),
        Err(error) => match duty {
            Duty::Run => failure(ExitStatus::FAILED_BEFORE_FILES, &launch, error),
            Duty::Salvage => return Err(error),
        },
    };
    Ok(folder.write(&end)?)
}

fn failure(status: ExitStatus, launch: &Launch, reason: impl fmt::Display) -> End {
    End::failure(status, format!("the job cannot start on {}: {reason:#}", launch.node))
}

/// Tells the mom, which reads it, that the start is over.
fn close_stdout() {
    let _ = File::create("/dev/null").map(nix::unistd::dup2_stdout);
}

struct Job<'a> {
    launch: &'a Launch,
    folder: &'a JobFolder,
    account: &'a Account,
    environment: Environment,
    umask: u32,
}

impl<'a> Job<'a> {
    fn new(launch: &'a Launch, folder: &'a JobFolder, account: &'a Account) -> Self {
        let environment = environment::of(launch, folder, account);
        Self {
            launch,
            folder,
            account,
            environment,
            umask: launch.job.umask.unwrap_or(DEFAULT_UMASK),
        }
    }

    fn see_through(&self, duty: Duty, watch: Watch) -> End {
        let output = Output::plan(self);
        let mut end = match duty {
            Duty::Run => match output.open() {
                Ok((stdout, stderr)) => self.run(stdout, &stderr, watch),
                Err(error) => failure(ExitStatus::NO_OUTPUT_FILES, self.launch, error),
            },
            Duty::Salvage => {
                strays::kill(&self.launch.cookie, self.folder.read().ok().as_ref());
                End::lost()
            }
        };
        close_stdout();
        end.reasons.extend(output.deliver());
        process::kill_descendants();
        end
    }

    fn run(&self, stdout: File, mut stderr: &File, watch: Watch) -> End {
        let end = match self.start(stdout, stderr) {
            Ok(session) => {
                // Without this record only the usage while it runs is missing.
                let _ = self.folder.write(&self.start_record(session));
                close_stdout();
                watch.until_end(session, self.launch.job.walltime, self.folder)
            }
            Err(end) => end,
        };
        for reason in &end.reasons {
            let _ = writeln!(stderr, "=>> PBS: {reason}");
        }
        end
    }

    /// Gives the id of the script's process, which is also that of its session.
    fn start(&self, stdout: File, stderr: &File) -> Result<i32, End> {
        let unready = |reason| failure(ExitStatus::FAILED_AFTER_FILES, self.launch, reason);
        let environment = self.prepare().map_err(unready)?;
        let spawn = || {
            let script = self.folder.script();
            let mut command = command::of(self.launch, self.account, &script, &environment)?;
            command.stdout(stdout).stderr(Stdio::from(stderr.try_clone()?));
            let mask = Mode::from_bits_truncate(self.umask);
            process::isolate(&mut command, self.account.identity.clone(), mask);
            let program = command.get_program().to_owned();
            let child = command.spawn().map_err(|e| anyhow!("cannot run {program:?}: {e}"))?;
            anyhow::Ok(child.id().cast_signed())
        };
        spawn().map_err(|reason| failure(ExitStatus::CANNOT_RUN_COMMAND, self.launch, reason))
    }

    /// Sets up the job's files and folder, and completes its environment.
    fn prepare(&self) -> anyhow::Result<Environment> {
        let job = &self.launch.job;
        if let Some(feature) = &job.unsupported {
            bail!("Lanai's mom does not support {feature}");
        }
        let write =
            |path: PathBuf, text: String| create_file(&path, 0o644)?.write_all(text.as_bytes());
        write(self.folder.node_file(), environment::node_file(job))
            .and_then(|()| write(self.folder.gpu_file(), environment::gpu_file(job)))
            .and_then(|()| self.account.give(&self.folder.script()))
            .context("cannot write to the mom's spool")?;
        let reach_script = || fs::metadata(self.folder.script());
        (self.account.identity.act(reach_script))
            .with_context(|| format!("{} cannot reach {}", job.user, self.folder.0.display()))?;
        let start_folder =
            self.account.home.join(job.variable("PBS_O_INITDIR").unwrap_or_default());
        let start_folder: PathBuf = start_folder.components().collect();
        let enter = || -> io::Result<()> { env::set_current_dir(&start_folder) };
        (self.account.identity.act(enter))
            .with_context(|| format!("cannot enter {}", start_folder.display()))?;
        let mut environment = self.environment.clone();
        environment.insert("PWD".into(), start_folder.into());
        let own = job.own_gpus().cloned().unwrap_or_default();
        gpus::select(self.launch, &own, None, &mut environment)?;
        Ok(environment)
    }

    fn start_record(&self, session: i32) -> Start {
        let script = procfs::process::Process::new(session).and_then(|process| process.stat());
        Start {
            time: clock::now(),
            shepherd: std::process::id().cast_signed(),
            session,
            uid: self.account.uid.as_raw(),
            ticks_since_boot: script.ok().map(|script| script.starttime),
            boot: procfs::sys::kernel::random::boot_id().ok(),
        }
    }
}
