//! The answers to momctl.

use std::os::unix::fs::MetadataExt;
use std::{fs, io};

use anyhow::{Context, ensure};
use itertools::Itertools;
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, Uid};

use super::control::Control;
use super::{Mom, layout};
use crate::net::Connection;
use crate::sys::lock;
use crate::wire::monitor::{MomCommand, MomCommands, MomConsent, MomValue};
use crate::wire::{Message, TORQUE_VERSION};

/// How Torque says that it does not know a name.
const UNKNOWN: &str = "? 15201";

impl Mom {
    /// For a peer that is trusted.
    pub(super) async fn obey(&self, commands: MomCommands, to: &mut Connection) -> io::Result<()> {
        for command in commands.0 {
            match command {
                MomCommand::Close => {}
                MomCommand::Query(query) => {
                    let answer =
                        [MomConsent(true).encode(), MomValue(self.answer(&query)).encode()];
                    to.send_encoded(&answer.concat()).await?;
                }
                MomCommand::Shutdown => {
                    tracing::info!("{} stops the mom", to.peer());
                    to.send(&MomConsent(true)).await?;
                    kill(Pid::this(), Signal::SIGTERM)?;
                }
                MomCommand::Configure(source) => {
                    let taken = self.take_config(&source);
                    to.send(&MomConsent(taken.is_ok())).await?;
                    match taken {
                        Ok(()) => kill(Pid::this(), Signal::SIGHUP)?,
                        Err(error) => tracing::warn!("refused momctl -r: {error:#}"),
                    }
                }
                MomCommand::Layout => {
                    let layout = MomValue(layout::text(self.settings.machine));
                    to.send_encoded(&[MomConsent(true).encode(), layout.encode()].concat()).await?;
                }
                MomCommand::UpdateLayout => {
                    self.greeted.send_replace(());
                    to.send(&MomConsent(true)).await?;
                }
            }
        }
        Ok(())
    }

    /// `source` is a file of this host, or `CONFIG:` and the new text of the usual one.
    fn take_config(&self, source: &str) -> anyhow::Result<()> {
        ensure!(self.settings.config.takes_remote_config, "$remote_reconfig is off");
        let usual = &self.settings.config_file;
        if let Some(text) = source.strip_prefix("CONFIG:") {
            let draft = usual.with_extension("draft");
            let written = fs::write(&draft, text).and_then(|()| fs::rename(&draft, usual));
            return written.with_context(|| format!("cannot write {}", usual.display()));
        }
        let file = (!source.is_empty()).then(|| usual.with_file_name("").join(source));
        if let Some(file) = &file {
            let found =
                fs::metadata(file).with_context(|| format!("cannot read {}", file.display()))?;
            let is_safe = found.is_file()
                && found.uid() == Uid::effective().as_raw()
                && found.mode() & 0o022 == 0;
            ensure!(is_safe, "{} must be root's, and writable by nobody else", file.display());
        }
        *lock(&self.next_config) = file;
        Ok(())
    }

    fn answer(&self, query: &str) -> String {
        match query.split_once('=') {
            Some(("clearjob", job)) => self.clear(job),
            None if query.starts_with("diag") => self.diagnose(),
            None if query == "cycle" => {
                self.greeted.send_replace(());
                "cycle forced".into()
            }
            None if query == "jobs" => format!("jobs={}", self.jobs.borrow().keys().join(" ")),
            _ => {
                let status = self.describe().unwrap_or_default();
                let value = status.iter().find(|(key, _)| *key == query).map(|(_, value)| value);
                format!("{query}={}", value.map_or(UNKNOWN, String::as_str))
            }
        }
    }

    /// The job ends as any killed job does, with an obituary.
    fn clear(&self, wanted: &str) -> String {
        let jobs = self.jobs.borrow();
        let is_wanted =
            |id: String| wanted == "all" || id == wanted || id.split('.').next() == Some(wanted);
        for (name, job) in jobs.iter().filter(|(name, _)| is_wanted(name.to_string())) {
            tracing::info!("job {name} is cleared by momctl");
            job.signal(if job.is_sister() { Control::Finish } else { Control::KILL });
        }
        "clear completed".into()
    }

    fn diagnose(&self) -> String {
        let (node, servers) = (&self.settings.node, self.settings.servers.all().iter().enumerate());
        let servers: String =
            servers.map(|(index, it)| format!("Server[{index}]: {it}\n")).collect();
        let (own, pid) = (env!("CARGO_PKG_VERSION"), std::process::id());
        let jobs = self.jobs.borrow();
        let lines = jobs.iter().map(|(name, job)| {
            let state = if job.has_ended() { "OBIT" } else { "RUNNING" };
            let session = job.start.iter().map(|start| start.session).join("");
            format!("job[{name}]  state={state} sidlist={session}\n")
        });
        let none = jobs.is_empty().then(|| "NOTE:  no local jobs detected\n".into());
        format!(
            "\nHost: {node}/{node}   Version: {TORQUE_VERSION} (lanai {own})   PID: {pid}\n\
             {servers}{}\ndiagnostics complete\n",
            lines.chain(none).collect::<String>()
        )
    }
}
