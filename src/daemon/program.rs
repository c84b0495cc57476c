//! Running a site's programs and sendmail: without a shell, a few at a time, not for long.

use std::path::{Component, Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use nix::sys::signal::{SIGKILL, killpg};
use nix::unistd::Pid;
use tokio::io::AsyncWriteExt;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;

use super::Options;
use crate::batch::Setup;
use crate::sys::process;

const AT_ONCE: usize = 8;
const MOST_WAITING: usize = 10_000;
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Program {
    /// The parameter that names it.
    name: &'static str,
    path: Option<PathBuf>,
    runtime: Handle,
    waiting: Arc<Semaphore>,
    running: Arc<Semaphore>,
}

impl Program {
    pub fn new(name: &'static str) -> Self {
        let [waiting, running] = [MOST_WAITING, AT_ONCE].map(Semaphore::new).map(Arc::new);
        Self { name, path: None, runtime: Handle::current(), waiting, running }
    }

    /// `folder` is `TOOLSDIR`.
    pub fn locate(&mut self, written: Option<&Path>, folder: Option<&Path>, options: &Options) {
        let site = options.site_folder.clone().unwrap_or_default();
        let stays_inside = |path: &Path| {
            path.components().all(|it| matches!(it, Component::Normal(_) | Component::CurDir))
        };
        self.path = written.and_then(|written| match options.setup {
            // With no slash in it, the path would be looked for in PATH.
            Setup::Cluster => Some(
                Path::new(".").join(site).join(folder.unwrap_or("tools".as_ref())).join(written),
            ),
            Setup::Sandbox if stays_inside(written) => Some(site.join("tools").join(written)),
            Setup::Sandbox => {
                let (name, written) = (self.name, written.display());
                tracing::warn!(
                    "{name} {written} belongs to the live site, so a sandbox does not run it; \
                     name a program in the site folder's tools/"
                );
                None
            }
        });
    }

    pub fn run(&self, arguments: impl FnOnce() -> Vec<String>) {
        if let Some(path) = self.path.clone() {
            self.feed(path, arguments(), String::new());
        }
    }

    /// Runs the program at `path`, which reads `input`.
    pub fn feed(&self, path: PathBuf, arguments: Vec<String>, input: String) {
        let (name, running) = (self.name, self.running.clone());
        let Ok(place) = self.waiting.clone().try_acquire_owned() else {
            return tracing::warn!("{name} is too far behind to be run with {arguments:?}");
        };
        self.runtime.spawn(async move {
            let _turn = running.acquire().await;
            drop(place);
            if let Err(error) = execute(&path, &arguments, &input, PATIENCE).await {
                tracing::warn!("{name} {} failed on {arguments:?}: {error:#}", path.display());
            }
        });
    }
}

async fn execute(
    path: &Path,
    arguments: &[String],
    input: &str,
    patience: Duration,
) -> anyhow::Result<()> {
    let mut command = Command::new(path);
    command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    process::restore_file_limit(&mut command);
    let mut child = tokio::process::Command::from(command).process_group(0).spawn()?;
    let run = async {
        if let Some(mut stdin) = child.stdin.take() {
            // Its status tells whether it minds not having read it all.
            let _ = stdin.write_all(input.as_bytes()).await;
        }
        child.wait().await
    };
    let status = tokio::time::timeout(patience, run).await;
    if let (Err(_), Some(group)) = (&status, child.id()) {
        killpg(Pid::from_raw(group.cast_signed()), SIGKILL)?;
        child.wait().await?;
    }
    let status = status.ok().with_context(|| format!("it was killed after {patience:?}"))??;
    ensure!(status.success(), "{status}");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_program_that_hangs_is_killed() {
        let result = execute("sleep".as_ref(), &["600".into()], "", Duration::from_millis(1)).await;
        assert_eq!(result.unwrap_err().to_string(), "it was killed after 1ms");
    }
}
