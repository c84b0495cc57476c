//! Where the processes of a job on this host write.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use super::output::Output;
use super::terminal::Terminal;
use super::{Job, failure};
use crate::model::ExitStatus;
use crate::mom::spool::{End, JobFolder};

pub struct Streams {
    pub stdout: File,
    pub stderr: File,
    /// It closes after the two, and waits until their last words have reached qsub.
    pub terminal: Option<Terminal>,
    log: Option<PathBuf>,
}

impl Streams {
    pub fn open(job: &Job, output: &Output) -> Result<Self, End> {
        let launch = job.launch;
        if launch.job.rank > 0 {
            return Self::log(job.folder)
                .map_err(|error| failure(ExitStatus::RETRY, launch, error));
        }
        let ((stdout, stderr), terminal) = match &launch.job.interactive {
            Some(interactive) => Terminal::open(job, interactive)
                .and_then(|(it, file)| Ok(((file.try_clone()?, file), Some(it))))
                .map_err(|error| failure(ExitStatus::FAILED_BEFORE_FILES, launch, error))?,
            None => (output.open().map(|files| (files, None)))
                .map_err(|error| failure(ExitStatus::NO_OUTPUT_FILES, launch, error))?,
        };
        Ok(Self { stdout, stderr, terminal, log: None })
    }

    /// Those of the job's own stdout and stderr.
    pub fn paths(&self) -> Option<[PathBuf; 2]> {
        let path = |file: &File| {
            let path = fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd())).ok();
            // JSON takes no other.
            path.filter(|path| path.to_str().is_some() && self.log.is_none())
        };
        Some([path(&self.stdout)?, path(&self.stderr)?])
    }

    /// For hooks that have no job's output to write to.
    pub fn log(folder: &JobFolder) -> io::Result<Self> {
        let path = folder.0.join("hooks.log");
        let file = File::options().create(true).append(true).mode(0o600).open(&path)?;
        Ok(Self { stdout: file.try_clone()?, stderr: file, terminal: None, log: Some(path) })
    }

    pub fn last_logged_line(&self) -> Option<String> {
        let text = fs::read(self.log.as_ref()?).ok()?;
        Some(
            String::from_utf8_lossy(&text)
                .trim_end()
                .lines()
                .next_back()?
                .chars()
                .take(200)
                .collect(),
        )
    }
}
