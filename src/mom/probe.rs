//! The site's programs whose output the mom reports: the health check, and those of `$varattr`.

use std::process::Stdio;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use itertools::Itertools;
use tokio::io::AsyncReadExt;
use tokio::process::Command;
use tokio::time::timeout;

use super::launch::DEFAULT_PATH;
use crate::syntax::mom_config::VariableAttribute;
use crate::sys::lock;
use crate::sys::process;

/// Well within the silence after which a server takes a node for down.
const CHECK_TIME: Duration = Duration::from_secs(60);
/// The same for several commands.
const ATTRIBUTE_TIME: Duration = Duration::from_secs(10);
const MAX_OUTPUT: usize = 4096;

/// The start of what the health check prints.
pub async fn check(command: Command) -> anyhow::Result<String> {
    output(command, CHECK_TIME).await
}

async fn output(mut command: Command, patience: Duration) -> anyhow::Result<String> {
    command.env_clear().env("PATH", format!("{DEFAULT_PATH}:/sbin:/usr/sbin")).current_dir("/");
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).process_group(0);
    let mut child = command.spawn().context("cannot be run")?;
    let (group, mut stdout) =
        (child.id().unwrap_or(0), child.stdout.take().context("has no stdout")?);
    let (mut printed, mut part) = (Vec::new(), vec![0; MAX_OUTPUT]);
    let mut keep = |part: &[u8]| printed.extend(part.iter().take(MAX_OUTPUT - printed.len()));
    let run = async {
        loop {
            // What it leaves running may keep the pipe open.
            tokio::select! {
                Ok(count @ 1..) = stdout.read(&mut part) => keep(&part[..count]),
                _ = child.wait() => return,
            }
        }
    };
    if timeout(patience, run).await.is_err() {
        process::signal_child_group(group.cast_signed(), libc::SIGKILL);
        bail!("took over {} seconds", patience.as_secs());
    }
    // This does not block.
    let count = nix::unistd::read(&stdout, &mut part).unwrap_or(0);
    keep(&part[..count]);
    Ok(String::from_utf8_lossy(&printed).into())
}

/// What each `$varattr` last printed, and when.
#[derive(Default)]
pub struct VariableAttributes(Mutex<Vec<(Instant, String)>>);

impl VariableAttributes {
    /// Runs the commands whose output has grown old.
    pub async fn refresh(&self, attributes: &[VariableAttribute]) {
        let (mut earlier, mut all) = (lock(&self.0).clone().into_iter(), Vec::new());
        for VariableAttribute { life, command } in attributes {
            let is_fresh = |at: Instant| life.is_none_or(|life| at.elapsed().as_secs() < life.0);
            all.push(match earlier.next().filter(|(at, _)| is_fresh(*at)) {
                Some(known) => known,
                None => (Instant::now(), attribute(command).await),
            });
        }
        *lock(&self.0) = all;
    }

    /// As in Torque, `;` stands between the lines.
    pub fn text(&self) -> String {
        let all = lock(&self.0);
        all.iter().flat_map(|(_, text)| text.lines()).filter(|line| !line.is_empty()).join(";")
    }
}

async fn attribute(line: &str) -> String {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", line]);
    let printed = output(command, ATTRIBUTE_TIME).await;
    printed.inspect_err(|error| tracing::warn!("$varattr {line} {error:#}")).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Seconds;

    #[tokio::test]
    async fn a_command_runs_again_only_when_its_output_is_old() {
        let folder = tempfile::tempdir().unwrap();
        let counter = |name: &str, life| {
            let file = folder.path().join(name).display().to_string();
            VariableAttribute {
                life,
                command: format!("echo >>{file}; echo {name}=$(wc -l <{file})"),
            }
        };
        let (attributes, known) =
            ([counter("a", None), counter("b", Some(Seconds(0)))], VariableAttributes::default());
        known.refresh(&attributes).await;
        known.refresh(&attributes).await;
        assert_eq!(known.text(), "a=1;b=2");
    }

    #[tokio::test]
    async fn what_a_command_leaves_running_is_not_waited_for() {
        let mut command = Command::new("/bin/sh");
        // It ends at its first write after the pipe is closed.
        command.args(["-c", "printf fine; (while sleep 1; do printf .; done) &"]);
        assert!(output(command, CHECK_TIME).await.unwrap().starts_with("fine"));
    }
}
