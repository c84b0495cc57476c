//! `qsub`: the options of a script and of the command line make a [`Draft`], which goes to the
//! server together with the script.

mod caller;
mod display;
mod draft;
mod filter;
mod interactive;
mod options;
mod origin;
pub mod start_time;
#[cfg(test)]
mod tests;

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;
use std::{env, thread};

use anyhow::{Context, bail, ensure};
use bstr::BString;
use clap::{ArgAction, Parser};
use display::Display;
pub use draft::{Draft, Level};
use interactive::Session;
use options::Effect;
pub use options::Options;
pub use origin::Origin;

use super::client::{Client, ClientError};
use super::output;
use crate::syntax::directives::{self, Directive, TYPOGRAPHIC_DASHES};
use crate::syntax::{Diagnostic, Severity};
use crate::wire::{Answer, Body, JobAction, MAX_SCRIPT, Submission};

/// The exit code for an option that cannot be used.
pub const USAGE: u8 = 2;

/// Submit a job
#[derive(clap::Args)]
#[command(disable_help_flag = true, args_override_self = true)]
pub struct Args {
    #[command(flatten)]
    options: Options,
    /// What starts a line of options in the script
    #[arg(short = 'C', env = "PBS_DPREFIX", default_value = directives::DEFAULT_PREFIX)]
    prefix: String,
    /// Print the version
    #[arg(long, alias = "about")]
    version: bool,
    /// Print help
    #[arg(long, action = ArgAction::Help)]
    help: (),
    /// The job's script [default: standard input]
    #[arg(value_name = "SCRIPT")]
    operands: Vec<PathBuf>,
}

/// One `#PBS` line.
#[derive(Parser)]
#[command(no_binary_name = true, disable_help_flag = true)]
struct Line {
    #[command(flatten)]
    options: Options,
    stray: Vec<String>,
}

struct Script {
    /// As errors name it.
    label: String,
    job_name: String,
    bytes: Vec<u8>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    if args.version {
        return super::status::print_version();
    }
    let refuse = |reason: String| {
        output::complain(format_args!("qsub: {reason}"));
        Ok(ExitCode::from(USAGE))
    };
    let mut script = match args.script_path() {
        Ok(path) if args.is_interactive() => Script::of_interactive_job(path, &args)?,
        Ok(path) => Script::read(path)?,
        Err(reason) => return refuse(reason),
    };
    let origin = Origin::here()?;
    thread::sleep(Duration::from_secs(origin.config.pause_seconds));
    let arguments = arguments();
    let resources = args.is_interactive().then(|| args.resource_lines());
    if let Some(filtered) = filter::apply(&origin.config, &arguments, resources, &script.bytes)? {
        script.bytes = filtered;
    }
    let command_line = bstr::join(" ", arguments.into_iter().map(OsStringExt::into_vec));
    let mut draft = Draft::new(&origin, &script.job_name, &command_line);
    let diagnostics = apply_directives(&mut draft, &script, &args.prefix);
    for diagnostic in &diagnostics {
        output::complain(format_args!("qsub: {diagnostic}"));
    }
    if diagnostics.iter().any(|diagnostic| diagnostic.severity == Severity::Error) {
        return Ok(ExitCode::from(USAGE));
    }
    if let Err(reason) = draft.apply(&args.options, Level::CommandLine).and_then(|()| draft.check())
    {
        return refuse(reason);
    }
    let display = match forwarded_display(&mut draft, &origin) {
        Ok(display) => display,
        Err(error) => return refuse(format!("{error:#}")),
    };
    let ports = origin.config.interactive_ports.clone();
    let session =
        draft.interactive.then(|| Session::prepare(args.command().is_some(), ports, display));
    let session = session.transpose()?;
    if let Some(session) = &session {
        draft.await_call(session.port, &session.secret, args.command());
    }
    let (quiet, server) = (draft.quiet, draft.server.clone());
    let mut client = Client::connect_within(draft.server.as_deref(), draft.retry_seconds)?;
    let bytes = if session.is_some() { &[] } else { script.bytes.as_slice() };
    let submitted = submit(&mut client, draft, bytes);
    drop(client);
    match (submitted, session) {
        (Ok(job), Some(session)) => return session.attend(&job, server.as_deref()),
        (Ok(_), _) if quiet => {}
        (Ok(job), _) => output::print(&format!("{job}\n"))
            .with_context(|| format!("job {job} was submitted, but its id cannot be printed"))?,
        (Err(error), _) => {
            let Some(ClientError::Rejected(refusal)) = error.downcast_ref() else {
                return Err(error);
            };
            output::complain(format_args!("qsub: submit error ({refusal})"));
            return Ok(output::exit_code(refusal.code));
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn forwarded_display(draft: &mut Draft, origin: &Origin) -> anyhow::Result<Option<Display>> {
    if draft.forwards_x && draft.interactive {
        let (display, authority) = Display::find(origin)?;
        draft.forward_x(authority);
        return Ok(Some(display));
    }
    if draft.forwards_x {
        output::complain("qsub: -X has no effect without -I");
    }
    Ok(None)
}

impl Args {
    fn is_interactive(&self) -> bool {
        self.options.0.iter().any(|(flag, _)| matches!(flag.effect, Effect::Interactive))
    }

    /// That of `-x`.
    fn command(&self) -> Option<BString> {
        self.options.0.iter().find(|(flag, _)| matches!(flag.effect, Effect::Command))?;
        Some(bstr::join(" ", self.operands.iter().map(|it| it.as_os_str().as_bytes())).into())
    }

    /// As in Torque, the filter sees the `-l` of an interactive job as lines of a script.
    fn resource_lines(&self) -> Vec<u8> {
        let given =
            self.options.0.iter().filter(|(flag, _)| matches!(flag.effect, Effect::Resources));
        given.flat_map(|(_, value)| bstr::concat([b"#PBS -l ", value.as_slice(), b"\n"])).collect()
    }

    /// `None` for standard input.
    fn script_path(&self) -> Result<Option<&Path>, String> {
        let mut words = self.operands.iter().map(|operand| operand.to_string_lossy());
        if let Some(word) = words.find(|word| word.starts_with(TYPOGRAPHIC_DASHES)) {
            return Err(format!("{word} starts with a typographic dash; type a plain - there"));
        }
        match self.operands.as_slice() {
            _ if self.command().is_some() && !self.is_interactive() => {
                Err("'-x' invalid on non-interactive job; add -I".into())
            }
            [] if self.command().is_some() => Err("'-x' used without a script specified".into()),
            [first, ..] if self.command().is_some() => Ok(Some(first)),
            [] => Ok(None),
            [path] => Ok(Some(path.as_path()).filter(|path| *path != Path::new("-"))),
            [first, second, ..] => Err(format!(
                "both {first:?} and {second:?} stand where the script belongs; \
                 quote a value that has spaces, and give a script its arguments with -F"
            )),
        }
    }
}

impl Script {
    fn read(path: Option<&Path>) -> anyhow::Result<Self> {
        let Some(path) = path else { return Self::from_reader(Path::new("STDIN"), io::stdin()) };
        match File::open(path) {
            Ok(file) => Self::from_reader(path, file),
            Err(error) => bail!("script file '{}' cannot be loaded - {error}", path.display()),
        }
    }

    /// It is read for its options only. The command of `-x` need not be a script.
    fn of_interactive_job(path: Option<&Path>, args: &Args) -> anyhow::Result<Self> {
        let is_script = |path: &Path| {
            let mut start = [0];
            File::open(path).and_then(|mut it| it.read_exact(&mut start)).is_ok() && start == *b"#"
        };
        match path {
            Some(path) if args.command().is_none() || is_script(path) => Self::read(Some(path)),
            _ => {
                let text = path.map(Path::to_string_lossy).unwrap_or_default();
                let program = text.split_whitespace().next().filter(|it| !it.ends_with('/'));
                Self::from_reader(Path::new(program.unwrap_or("STDIN")), &b"\n"[..])
            }
        }
    }

    fn from_reader(path: &Path, reader: impl Read) -> anyhow::Result<Self> {
        let (label, mut bytes) = (path.display().to_string(), Vec::new());
        if let Err(error) = reader.take(MAX_SCRIPT as u64 + 1).read_to_end(&mut bytes) {
            bail!("script file '{label}' cannot be loaded - {error}");
        }
        ensure!(
            bytes.len() <= MAX_SCRIPT,
            "the script {label} is larger than {} MiB; move its data to a file of its own",
            MAX_SCRIPT >> 20
        );
        // A byte order mark would hide the `#!` from the kernel.
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).to_vec();
        ensure!(!bytes.is_empty(), "the script {label} is empty");
        let file_name = path.file_name().unwrap_or_default().to_string_lossy();
        let job_name = file_name.replace(|c: char| c.is_whitespace() || c.is_control(), "_");
        Ok(Self { label, job_name, bytes })
    }
}

/// The words after `qsub`, whether that is the program or its first argument.
fn arguments() -> Vec<OsString> {
    let is_command = |word: &Path| word.ends_with("qsub") || word.ends_with(super::link::QSUB);
    env::args_os().skip_while(|word| !is_command(word.as_ref())).skip(1).collect()
}

fn apply_directives(draft: &mut Draft, script: &Script, prefix: &str) -> Vec<Diagnostic> {
    let mut header = directives::parse(&script.label, &script.bytes, prefix);
    for Directive { span, words } in &header.directives {
        let applied = Line::try_parse_from(words)
            .map_err(|error| first_line(&error))
            .and_then(|line| draft.apply(&line.options, Level::Script).map(|()| line.stray));
        match applied {
            Ok(stray) if stray.is_empty() => {}
            // Torque skips such words, so scripts that have always run contain them.
            Ok(stray) => header.diagnostics.push(
                span.warning(format!("{:?} belongs to no option and is ignored", stray.join(" ")))
                    .help(match stray.first().map(String::as_str) {
                        Some("at") => "mail archives print an @ as \" at \"",
                        _ => "a space ends a value, and a comment starts with #",
                    }),
            ),
            Err(reason) => header.diagnostics.push(span.error(reason)),
        }
    }
    header.diagnostics.sort_by_key(|diagnostic| diagnostic.span.bytes.start);
    header.diagnostics
}

fn first_line(error: &clap::Error) -> String {
    error.to_string().lines().next().unwrap_or_default().trim_start_matches("error: ").into()
}

/// Returns the job's id. The job exists only once Commit is carried out.
fn submit(client: &mut Client, draft: Draft, script: &[u8]) -> anyhow::Result<String> {
    let job = upload(client, draft, script).context("the job was not submitted")?;
    (client.call(Body::Job(JobAction::Commit, job.clone()), None))
        .with_context(|| format!("job {job} may have been submitted; see `qstat {job}`"))?;
    Ok(job)
}

fn upload(client: &mut Client, draft: Draft, script: &[u8]) -> Result<String, ClientError> {
    let request = Body::QueueJob {
        style: Submission::Committed,
        job: String::new(),
        destination: draft.queue.clone(),
        attributes: draft.into_attributes(client.server_host()),
    };
    let Answer::Queued(job) = client.call(request, None)? else { return Err(client.unexpected()) };
    for chunk in Body::script_chunks(&job, script) {
        client.call(chunk, None)?;
    }
    // Only a stock server needs this step, and none is behind a Unix socket.
    if client.server_host().is_some() {
        client.call(Body::Job(JobAction::ReadyToCommit, job.clone()), None)?;
    }
    Ok(job)
}
