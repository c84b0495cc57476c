//! What the tests share.
//!
//! A [`Sandbox`] is a private cluster. It lends a [`Shell`], in which a test types commands as a
//! user would, and each gives back what it [`Said`]. A [`Lab`] has hosts with a network between
//! them, and a [`Wire`] carries bytes that no command would send.

mod lab;
mod sandbox;
mod shell;
mod terminal;
mod wire;

use std::time::{Duration, Instant};
use std::{fs, thread};

pub use lab::Lab;
pub use sandbox::Sandbox;
pub use shell::Shell;
use tempfile::TempDir;
pub use terminal::Terminal;
pub use wire::{Wire, number, string};

pub const LANAI: &str = env!("CARGO_BIN_EXE_lanai");
pub const GPU_CLUSTER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/conf/gpu-cluster");

/// One queue, `batch`, that keeps completed jobs.
pub const QMGR: &str = "\
create queue batch queue_type = Execution, enabled = True, started = True
set server default_queue = batch, query_other_jobs = True, keep_completed = 600
";

/// A script's line that waits until the test makes the file `go` in the job's folder.
pub const AWAIT_GO: &str = "until [ -e go ]; do sleep 0.02; done";

/// How long anything may take on a loaded machine.
const PATIENCE: Duration = Duration::from_secs(60);

/// A temporary folder with these files in it.
pub fn folder_with(files: &[(&str, &str)]) -> TempDir {
    let folder = TempDir::with_prefix("e2e-").unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    folder
}

/// Tries until `attempt` succeeds. If it never does, the test fails with its last error.
#[track_caller]
pub fn eventually<T>(mut attempt: impl FnMut() -> Result<T, String>) -> T {
    let start = Instant::now();
    loop {
        match attempt() {
            Ok(value) => return value,
            Err(last) if start.elapsed() > PATIENCE => panic!("waited in vain: {last}"),
            Err(_) => thread::sleep((start.elapsed() / 8).min(Duration::from_millis(200))),
        }
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    eventually(|| if holds() { Ok(()) } else { Err(format!("until {what}")) });
}

#[track_caller]
pub fn assert_contains(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no `{part}` in:\n{text}");
    }
}

/// The command lines of the live processes that have `mark` there or in their environment.
pub fn processes_marked(mark: &str) -> Vec<String> {
    let marked = |process: fs::DirEntry| {
        let read = |part| {
            Some(
                String::from_utf8_lossy(&fs::read(process.path().join(part)).ok()?)
                    .replace('\0', " "),
            )
        };
        let (line, environment) = (read("cmdline")?, read("environ")?);
        (line.contains(mark) || environment.contains(mark)).then_some(line)
    };
    fs::read_dir("/proc").unwrap().flatten().filter_map(marked).collect()
}

/// How a command ended.
#[derive(Debug)]
pub struct Said {
    /// As a shell reports it.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl From<std::process::Output> for Said {
    fn from(output: std::process::Output) -> Self {
        use std::os::unix::process::ExitStatusExt;
        Self {
            code: output.status.code().unwrap_or_else(|| 128 + output.status.signal().unwrap()),
            stdout: String::from_utf8_lossy(&output.stdout).into(),
            stderr: String::from_utf8_lossy(&output.stderr).into(),
        }
    }
}

impl Said {
    /// The stdout of a command that must have succeeded.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, 0, "{self:#?}");
        self.stdout
    }

    /// Asserts a failure with this exit code, these words on stderr, and nothing on stdout.
    #[track_caller]
    pub fn refused(self, code: i32, words: &[&str]) {
        assert_eq!((self.code, self.stdout.as_str()), (code, ""), "{self:#?}");
        assert_contains(&self.stderr, words);
    }
}
