//! Typing commands, and following the jobs that they submit.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;

use super::{LANAI, PATIENCE, Said, eventually};

/// A working folder, an environment, and perhaps another host or user.
#[derive(Clone)]
pub struct Shell {
    pub folder: PathBuf,
    variables: BTreeMap<&'static str, OsString>,
    /// The programs that each command goes through, with their options.
    wrappers: Vec<String>,
}

impl Shell {
    /// With `lanai` and the system's commands on PATH, and nothing of the caller's environment.
    pub fn new(folder: &Path) -> Self {
        let variables = [
            ("PATH", "/usr/bin:/bin:/usr/sbin:/sbin".into()),
            ("HOME", folder.into()),
            ("LANAI_MUNGE_SOCKET", folder.join("munged.sock").into()),
        ];
        let shell =
            Self { folder: folder.into(), variables: variables.into(), wrappers: Vec::new() };
        shell.with_commands(Path::new(LANAI).parent().unwrap())
    }

    pub fn with(&self, variable: &'static str, value: impl Into<OsString>) -> Self {
        let mut shell = self.clone();
        shell.variables.insert(variable, value.into());
        shell
    }

    /// Puts `folder` first on PATH.
    pub fn with_commands(&self, folder: &Path) -> Self {
        self.with("PATH", format!("{}:{}", folder.display(), self.variables["PATH"].display()))
    }

    pub(super) fn through(&self, wrapper: &str) -> Self {
        let mut shell = self.clone();
        shell.wrappers.extend(wrapper.split(' ').map(Into::into));
        shell
    }

    /// Needs root, and a group of the user's name.
    pub fn as_user(&self, name: &str) -> Self {
        self.through(&format!("setpriv --reuid={name} --regid={name} --clear-groups"))
    }

    /// For a program that the test starts and ends itself.
    pub fn command(&self, program: &str) -> Command {
        let mut words = self.wrappers.iter().map(String::as_str).chain([program]);
        let mut command = Command::new(words.next().unwrap());
        command.args(words);
        command.current_dir(&self.folder).env_clear().envs(&self.variables).stdin(Stdio::null());
        command
    }

    pub fn run(&self, line: &str) -> Said {
        let limit = PATIENCE.as_secs().to_string();
        self.command("timeout").args(["-k1", &limit, "sh", "-c", line]).output().unwrap().into()
    }

    /// The stdout of a command line that must succeed.
    #[track_caller]
    pub fn ok(&self, line: &str) -> String {
        self.run(line).ok()
    }

    #[track_caller]
    pub fn read(&self, file: &str) -> String {
        let text = fs::read_to_string(self.folder.join(file));
        text.unwrap_or_else(|error| panic!("{file}: {error}"))
    }

    /// The first line of a file, once somebody has written one.
    #[track_caller]
    pub fn wait_for_line(&self, file: &str) -> String {
        eventually(|| {
            let text = fs::read_to_string(self.folder.join(file)).unwrap_or_default();
            Ok(text.split_once('\n').ok_or_else(|| format!("for a line in {file}"))?.0.into())
        })
    }

    pub fn has(&self, file: &str) -> bool {
        self.folder.join(file).exists()
    }

    pub fn qsub(&self, options: &str, script: &str) -> Said {
        self.with("SCRIPT", script).run(&format!("printf '%s\\n' \"$SCRIPT\" | qsub {options}"))
    }

    /// The id of a job that must be accepted.
    #[track_caller]
    pub fn submit(&self, options: &str, script: &str) -> String {
        self.qsub(options, script).ok().trim().into()
    }

    /// The job's attributes, as in `qstat -f --json`.
    #[track_caller]
    pub fn job(&self, id: &str) -> Value {
        let json = self.ok(&format!("lanai qstat -f --json {id}"));
        serde_json::from_str::<Value>(&json).unwrap()[0].take()
    }

    /// The job's attributes once its `job_state` is `state`.
    #[track_caller]
    pub fn wait_for(&self, id: &str, state: &str) -> Value {
        eventually(|| match self.job(id) {
            job if job["job_state"] == state => Ok(job),
            job => Err(format!("for state {state} of {job:#}")),
        })
    }

    /// The stdout of a job from stdin, which must end with status 0.
    #[track_caller]
    pub fn output(&self, id: &str) -> String {
        let job = self.wait_for(id, "C");
        let number = id.split('.').next().unwrap();
        let errors = fs::read_to_string(self.folder.join(format!("STDIN.e{number}")));
        assert_eq!(job["exit_status"], "0", "{errors:?} from {job:#}");
        self.read(&format!("STDIN.o{number}"))
    }

    /// Submits a job and gives its stdout.
    #[track_caller]
    pub fn run_job(&self, options: &str, script: &str) -> String {
        self.output(&self.submit(options, script))
    }
}
