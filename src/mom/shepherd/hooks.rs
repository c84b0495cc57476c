//! Prologues and epilogues, with Torque's names, arguments and exit codes.

use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use itertools::Itertools;
use nix::sys::prctl;
use nix::sys::stat::Mode;
use nix::unistd::Uid;

use super::streams::Streams;
use super::{Job, environment, failure};
use crate::model::ExitStatus;
use crate::mom::is_file_name;
use crate::mom::spool::End;
use crate::sys::identity::Identity;
use crate::sys::process;
use crate::sys::spawn::Setup;

/// What a hook gets of the job's variables.
const INHERITED: [&str; 8] = [
    "PBS_GPUFILE",
    "PBS_NODEFILE",
    "PBS_NODENUM",
    "PBS_NP",
    "PBS_NUM_NODES",
    "PBS_NUM_PPN",
    "PBS_O_WORKDIR",
    "PBS_SCHED_HINT",
];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    /// The site's, run as root.
    System,
    /// The site's, run as the job's user.
    User,
    /// From `-l prologue=` or `-l epilogue=`.
    Own,
}

struct Hook {
    path: PathBuf,
    kind: Kind,
}

#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error("exited with {0}")]
    Exit(i32),
    #[error("was killed by signal {0}")]
    Signal(i32),
    #[error("was killed after {0} seconds ($prologalarm)")]
    Timeout(u64),
    #[error("must be {0}")]
    Unsafe(&'static str),
    #[error("cannot be run: {0}")]
    Unrunnable(#[from] io::Error),
}

/// Whether only root, or whoever runs a sandbox, can have written the file.
pub fn is_safe_for_root(file: &Metadata) -> bool {
    [0, Uid::effective().as_raw()].contains(&file.uid()) && is_closed_program(file)
}

fn is_closed_program(file: &Metadata) -> bool {
    file.is_file() && file.mode() & 0o522 == 0o500
}

/// Exit code 1 ends the job, and any other failure asks for another try.
pub fn prologues(job: &Job, streams: &Streams) -> Result<(), End> {
    let spec = &job.launch.job;
    let mut arguments = common_arguments(job);
    arguments
        .extend([resource_list(job), spec.queue.clone(), spec.account.clone()].map(Into::into));
    arguments.push(job.folder.script().into());
    let hosts = spec.cores.iter().map(|(host, _)| host).join(",");
    let with_hosts = [arguments.clone(), vec![hosts.into()]].concat();
    let early = job.launch.place.settings().presetup_prologue.as_ref();
    let early = early.map(|path| (Hook { path: path.into(), kind: Kind::System }, &with_hosts));
    let usual = hooks(job, "prologue").into_iter().map(|hook| (hook, &arguments));
    for (hook, arguments) in early.into_iter().chain(usual) {
        let Err(fault) = hook.run(job, arguments, streams) else { continue };
        let status = match fault {
            _ if spec.interactive.is_some() && spec.rank == 0 => ExitStatus::FAILED_AFTER_FILES,
            // No other node would mend the user's own file.
            Fault::Unsafe(_) | Fault::Unrunnable(_) if hook.kind == Kind::Own => {
                ExitStatus::FAILED_AFTER_FILES
            }
            Fault::Exit(1) if spec.rank == 0 => ExitStatus::FAILED_AFTER_FILES,
            _ => ExitStatus::RETRY_PROLOGUE,
        };
        return Err(failure(status, job.launch, hook.complaint(&fault, streams)));
    }
    Ok(())
}

/// All run, whatever becomes of each. Says what went wrong.
pub fn epilogues(job: &Job, streams: &Streams, end: &End) -> Vec<String> {
    let (spec, usage) = (&job.launch.job, end.usage);
    let session = job.session.get();
    let used = format!(
        "cput={},vmem={}kb,walltime={},mem={}kb,energy_used=0",
        usage.cpu_time,
        usage.virtual_memory.kb(),
        usage.walltime,
        usage.memory.kb()
    );
    let (queue, account, status) = (spec.queue.clone(), spec.account.clone(), end.status.0);
    let more = [session.to_string(), resource_list(job), used, queue, account, status.to_string()];
    let mut arguments = common_arguments(job);
    arguments.extend(more.map(Into::into));
    arguments.push(job.folder.script().into());
    let hooks = hooks(job, "epilogue").into_iter().rev();
    let failures = hooks.filter_map(|hook| Some((hook.run(job, &arguments, streams).err()?, hook)));
    failures.map(|(fault, hook)| hook.complaint(&fault, streams)).collect()
}

/// Before the job gets SIGTERM, with the first of an epilogue's arguments.
pub fn precancel(job: &Job) {
    let session = job.session.get();
    let mut arguments = common_arguments(job);
    arguments.extend([session.to_string(), resource_list(job)].map(Into::into));
    if let Ok(streams) = Streams::log(job.folder) {
        let _ = site_hook(job, "epilogue.precancel", Kind::User).run(job, &arguments, &streams);
    }
}

fn common_arguments(job: &Job) -> Vec<OsString> {
    let spec = &job.launch.job;
    let group = spec.group.as_ref().map(ToString::to_string).unwrap_or_default();
    [job.launch.id.to_string(), spec.user.to_string(), group, spec.name.clone()]
        .map(Into::into)
        .into()
}

fn resource_list(job: &Job) -> String {
    job.launch.job.resources.iter().map(|(name, value)| format!("{name}={value}")).join(",")
}

/// In the order of prologues.
fn hooks(job: &Job, name: &str) -> Vec<Hook> {
    let spec = &job.launch.job;
    let suffix = if spec.rank == 0 { "" } else { ".parallel" };
    let mut hooks = vec![
        site_hook(job, &format!("{name}{suffix}"), Kind::System),
        site_hook(job, &format!("{name}.user{suffix}"), Kind::User),
    ];
    let folder = job.account.home.join(spec.variable("PBS_O_WORKDIR").unwrap_or_default());
    let own = spec.resource(name).filter(|_| spec.rank == 0);
    hooks.extend(own.map(|path| Hook { path: folder.join(path), kind: Kind::Own }));
    hooks
}

/// A job of `qsub -T TYPE` takes `NAME.TYPE` where there is one.
fn site_hook(job: &Job, name: &str, kind: Kind) -> Hook {
    let folder = Path::new(&job.launch.place.settings().hook_folder);
    let job_type = job.launch.job.kind.as_deref().filter(|it| is_job_type(it));
    let typed = job_type.map(|it| folder.join(format!("{name}.{it}"))).filter(|it| it.exists());
    Hook { path: typed.unwrap_or_else(|| folder.join(name)), kind }
}

/// With `-T user`, root would run the script that is meant to run as the user.
fn is_job_type(text: &str) -> bool {
    is_file_name(text) && !text.split('.').any(|it| ["user", "parallel", "precancel"].contains(&it))
}

impl Hook {
    fn complaint(&self, fault: &Fault, streams: &Streams) -> String {
        let words = streams.last_logged_line().map(|line| format!(", saying {line:?}"));
        format!("{} {fault}{}", self.path.display(), words.unwrap_or_default())
    }

    fn run(&self, job: &Job, arguments: &[OsString], streams: &Streams) -> Result<(), Fault> {
        // A file server may hide a user's files from root.
        let reader = if self.kind == Kind::Own { &job.account.identity } else { &Identity::Own };
        match reader.act(|| fs::metadata(&self.path)) {
            Err(missing) if missing.kind() == io::ErrorKind::NotFound => {
                if self.kind == Kind::Own {
                    let path = self.path.display();
                    let _ = writeln!(&streams.stderr, "=>> PBS: {path} is missing, and is skipped");
                }
                return Ok(());
            }
            file => self.check(job, &file?)?,
        }
        let mut command = Command::new(&self.path);
        command.args(arguments).env_clear().envs(variables(job)).stdin(Stdio::null());
        command.stdout(streams.stdout.try_clone()?).stderr(streams.stderr.try_clone()?);
        if self.kind == Kind::System {
            job.has_run_roots_hook.set(true);
            command.current_dir(Path::new("/").join(&job.launch.place.settings().hook_folder));
            Setup::new(Identity::Own, Mode::from_bits_truncate(0o22)).impose_on(&mut command);
        } else {
            job.setup()?.starting_in(&job.account.home).impose_on(&mut command);
        }
        // What root's hooks leave running is the site's, and no part of the job.
        prctl::set_child_subreaper(self.kind != Kind::System).map_err(io::Error::from)?;
        let limit = job.launch.place.settings().hook_time.0;
        let result = command.spawn().map_err(Fault::from).and_then(|child| wait(child, limit));
        process::become_subreaper()?;
        result
    }

    fn check(&self, job: &Job, file: &Metadata) -> Result<(), Fault> {
        let (holds, rule) = match self.kind {
            _ if job.launch.place.settings().trusts_hooks => {
                (file.is_file() && file.mode() & 0o111 != 0, "an executable file")
            }
            Kind::System => (is_safe_for_root(file), "root's, with a mode such as 500 or 755"),
            Kind::User => (
                is_safe_for_root(file) && file.mode() & 0o005 == 0o005,
                "root's, with a mode such as 505 or 755",
            ),
            Kind::Own => (
                file.uid() == job.account.uid.as_raw() && is_closed_program(file),
                "the job's user's, with a mode such as 500 or 755",
            ),
        };
        holds.then_some(()).ok_or(Fault::Unsafe(rule))
    }
}

fn variables(job: &Job) -> environment::Environment {
    let spec = &job.launch.job;
    let mut variables = environment::base(&job.launch.place);
    let inherited =
        job.environment.iter().filter(|(name, _)| INHERITED.iter().any(|it| name == it));
    variables.extend(inherited.map(|(name, value)| (name.clone(), value.clone())));
    variables.insert("PBS_MSHOST".into(), spec.host(0).as_str().into());
    variables.extend(environment::scratch(job.launch).map(|path| ("TMPDIR".into(), path.into())));
    for (name, resource) in [("PBS_RESOURCE_NODES", "nodes"), ("PBS_RESOURCE_GRES", "gres")] {
        variables.extend(spec.resource(resource).map(|value| (name.into(), value.into())));
    }
    variables
}

fn wait(mut child: Child, seconds: u64) -> Result<(), Fault> {
    let (began, session) = (Instant::now(), child.id().cast_signed());
    while began.elapsed().as_secs() < seconds {
        match child.try_wait()?.map(|status| (status.code(), status.signal())) {
            None => std::thread::sleep((began.elapsed() / 8).min(Duration::from_millis(100))),
            Some((Some(0), _)) => return Ok(()),
            Some((Some(code), _)) => return Err(Fault::Exit(code)),
            Some((None, signal)) => return Err(Fault::Signal(signal.unwrap_or(0))),
        }
    }
    process::kill_session(session);
    Err(Fault::Timeout(seconds))
}
