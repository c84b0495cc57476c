//! Whether the node is fit for jobs: the site's check, the spool's space, and the last failure.

use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, anyhow, ensure};
use itertools::Itertools;
use nix::sys::statvfs::statvfs;
use tokio::process::Command;
use tokio::time::timeout;

use super::cgroup::Powers;
use super::spool::{End, JobName};
use super::{Mom, SERVER_TIME, probe, shepherd};
use crate::model::Bytes;
use crate::sys::lock;

const MAX_MESSAGE: usize = 1024;

#[derive(Default)]
pub struct Health {
    /// The line of the last check, if it was an error or an event.
    message: Mutex<Option<String>>,
    /// Why the last job could not start. It lasts until one can.
    last_failure: Mutex<Option<String>>,
    is_overloaded: AtomicBool,
    pub attributes: probe::VariableAttributes,
}

/// pbsnodes puts commas between the items of a status, and all on one line.
pub fn status_text(text: &str) -> String {
    text.replace(',', ";").replace(char::is_control, " ")
}

impl Mom {
    /// Runs `$node_check_script`, and says whether its word has changed.
    pub(super) async fn check_health(&self) -> bool {
        let Some(script) = &self.settings.config.health.script else { return false };
        let script = Path::new(&self.settings.place.settings().hook_folder).join(script);
        let message = match first_line(&script).await {
            Ok(line) => verdict(&line),
            Err(error) => Some(format!("ERROR: the check {} {error:#}", script.display())),
        };
        let earlier = std::mem::replace(&mut *lock(&self.health.message), message.clone());
        if earlier != message {
            tracing::warn!(
                "the health check says {:?}",
                message.as_deref().unwrap_or("all is well")
            );
        }
        earlier != message
    }

    /// What keeps all jobs off the node.
    fn fault(&self) -> Option<String> {
        let full = self.spool.is_full().then(|| "ERROR: the mom's spool is full".into());
        full.or(lock(&self.health.message).clone().filter(|it| it.starts_with("ERROR")))
    }

    pub(super) async fn check_before_job(&self, job: &JobName) -> anyhow::Result<()> {
        if self.settings.config.health.at_job_start {
            self.check_health().await;
            if let Some(fault) = self.fault() {
                return Err(anyhow!("its health check says {fault}"));
            }
        }
        self.leftovers(job).await.map_or(Ok(()), |found| Err(anyhow!(found)))
    }

    /// Only Lanai's server gives a GPU to one job at a time.
    async fn leftovers(&self, job: &JobName) -> Option<String> {
        let launch = self.jobs.borrow().get(job)?.launch.clone()?;
        let gpus = launch.job.own_gpus().filter(|_| launch.job.particulars.is_some())?;
        self.gpus.withhold_if_busy(&self.settings, gpus).await
    }

    /// The server hears of a change before it hears that the node is free.
    pub(super) async fn check_after_job(&self, job: &JobName, end: &End) {
        let is_at_fault = end.status.asks_for_retry() && end.blamed.is_none();
        let failure = is_at_fault.then(|| format!("job {job}: {}", end.reasons.join("; ")));
        let mut is_news =
            std::mem::replace(&mut *lock(&self.health.last_failure), failure.clone()) != failure;
        is_news |= self.settings.config.health.at_job_end && self.check_health().await;
        is_news |= self.leftovers(job).await.is_some();
        if is_news {
            let _ = timeout(SERVER_TIME, self.send_status(false)).await;
        }
    }

    /// By `$max_load` and its kin.
    pub(super) fn is_overloaded(&self, load: f64, cores: u64) -> bool {
        let jobs = self.jobs.borrow();
        let running =
            jobs.values().filter(|job| !job.has_ended()).filter_map(|job| job.launch.as_ref());
        let held = running.map(|launch| launch.job.own_cores().count()).sum();
        let was = self.health.is_overloaded.load(Ordering::Relaxed);
        let is = self.settings.config.load.is_busy(was, load, cores, held);
        self.health.is_overloaded.store(is, Ordering::Relaxed);
        is
    }

    /// Puts what the node knows of itself into a status.
    pub(super) fn add_health(&self, pairs: &mut Vec<(&'static str, String)>) {
        let (config, fault) = (&self.settings.config, self.fault());
        let size = config.sized_folder.as_ref().and_then(|folder| {
            let disk = statvfs(folder.as_str()).ok()?;
            let kb = |blocks: u64| Bytes(blocks.saturating_mul(disk.fragment_size())).kb();
            Some(format!("{}kb:{}kb", kb(disk.blocks_available()), kb(disk.blocks())))
        });
        let Powers { hierarchies, gaps } = &self.powers;
        let confined =
            hierarchies.iter().map(|it| format!("{}:{}", it.concern, it.version)).join(" ");
        let mut gaps = gaps.clone();
        gaps.extend(self.settings.is_sandbox().then(|| "this is a sandbox".into()));
        for (name, job) in self.jobs.borrow().iter().filter(|(_, job)| !job.has_ended()) {
            let of_job = job.start.iter().flat_map(|start| &start.gaps);
            gaps.extend(of_job.map(|gap| format!("job {name} {gap}")));
        }
        let own = [
            ("confined", Some(confined).filter(|it| !it.is_empty())),
            ("unconfined", Some(gaps.join("; ")).filter(|it| !it.is_empty())),
            ("arch", config.arch.clone()),
            ("opsys", config.opsys.clone()),
            ("size", size),
            ("varattr", Some(self.health.attributes.text()).filter(|it| !it.is_empty())),
            ("macaddr", self.mac_address.clone()),
            ("state", (fault.is_some() && config.health.marks_down).then(|| "down".into())),
            ("message", fault.or(lock(&self.health.message).clone())),
            ("last_failure", lock(&self.health.last_failure).clone()),
        ];
        for (key, value) in own.into_iter().filter_map(|(key, it)| Some((key, status_text(&it?)))) {
            match pairs.iter_mut().find(|(known, _)| *known == key) {
                Some((_, known)) => *known = value,
                None => pairs.push((key, value)),
            }
        }
    }
}

/// As in Torque, only the start of the output counts, and the exit code does not.
fn verdict(line: &str) -> Option<String> {
    ["ERROR", "EVENT:"].into_iter().find_map(|word| {
        let (start, rest) = line.split_at_checked(word.len())?;
        start.eq_ignore_ascii_case(word).then(|| format!("{word}{}", rest.trim_end()))
    })
}

async fn first_line(script: &Path) -> anyhow::Result<String> {
    let file = script.metadata().context("cannot be read")?;
    ensure!(shepherd::is_safe_for_root(&file), "must be root's, and writable by nobody else");
    let printed = probe::check(Command::new(script)).await?;
    Ok(printed.lines().next().unwrap_or_default().chars().take(MAX_MESSAGE).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_errors_and_events_are_reported() {
        assert_eq!(verdict("Error disk full\n").unwrap(), "ERROR disk full");
        assert_eq!(verdict("EVENT:fan slow").unwrap(), "EVENT:fan slow");
        for fine in ["", "OK", "no ERROR", "ERRÖR", "EVENTS"] {
            assert_eq!(verdict(fine), None, "{fine}");
        }
    }
}
