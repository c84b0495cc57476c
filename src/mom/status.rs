//! The node's status, and the usage of its jobs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::ensure;
use itertools::Itertools;
use nix::unistd::{SysconfVar, sysconf};
use procfs::process::Stat;
use procfs::{Current, LoadAverage, Meminfo};
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

use super::confinement::Confinement;
use super::job::{Entry, Stage};
use super::launch::Launch;
use super::spool::{Elsewhere, Pauses, Start};
use super::{Backoff, Machine, Mom, SERVER_TIME};
use crate::model::{Bytes, Seconds, Usage};
use crate::net::Connection;
use crate::sys::{clock, process};
use crate::wire::{Code, JobReport, NodeMessage, NodeStatus, StatusReceipt, TORQUE_VERSION};

const PERIOD: Duration = Duration::from_secs(45);
const BUSY_SANDBOX_PERIOD: Duration = Duration::from_secs(2);

pub async fn report(mom: Arc<Mom>) {
    let mut greeted = mom.greeted.subscribe();
    let mut jobs = mom.jobs.subscribe();
    let mut backoff = Backoff::FIRST;
    // A stock server counts a node as up only once it has sent it the hierarchy.
    let mut wants_hierarchy = !mom.settings.is_sandbox();
    let period = mom.settings.config.status_time.map_or(PERIOD, |it| Duration::from_secs(it.0));
    let between_checks =
        Some(period.saturating_mul(mom.settings.config.health.interval)).filter(|it| !it.is_zero());
    mom.check_health().await;
    let mut checked = Instant::now();
    loop {
        if between_checks.is_some_and(|pause| checked.elapsed() >= pause) {
            mom.check_health().await;
            checked = Instant::now();
        }
        mom.health.attributes.refresh(&mom.settings.config.variable_attributes).await;
        mom.measure_jobs().await;
        mom.gpus.look(&mom.settings).await;
        let sent = timeout(SERVER_TIME, mom.send_status(wants_hierarchy)).await;
        let pause = match sent.unwrap_or_else(|late| Err(late.into())) {
            Ok(()) => {
                (backoff, wants_hierarchy) = (Backoff::FIRST, false);
                period
            }
            Err(error) => {
                if backoff.is_worth_a_warning() {
                    let (node, server) = (&mom.settings.node, &mom.settings.servers);
                    tracing::warn!("{node} cannot report to {server}, and keeps trying: {error}");
                }
                backoff.next()
            }
        };
        let busy = async {
            drop(jobs.wait_for(|jobs| !jobs.is_empty()).await);
            sleep(BUSY_SANDBOX_PERIOD).await;
        };
        tokio::select! {
            () = sleep(pause) => {}
            () = busy, if mom.settings.is_sandbox() => {}
            _ = greeted.changed() => {}
        }
    }
}

impl Mom {
    /// One look at the process table serves all jobs.
    pub(super) async fn measure_jobs(&self) {
        // Only these have their shepherds to themselves throughout the look.
        let runs = |job: &Entry| job.stage == Stage::Running;
        let earlier: BTreeSet<_> = (self.jobs.borrow().iter().filter(|(_, job)| runs(job)))
            .map(|(name, _)| name.clone())
            .collect();
        if earlier.is_empty() {
            return;
        }
        let processes = spawn_blocking(process::all).await.unwrap_or_default();
        self.jobs.send_modify(|jobs| {
            for (name, job) in
                jobs.iter_mut().filter(|(name, job)| runs(job) && earlier.contains(name))
            {
                job.start = job.start.take().or_else(|| self.spool.job(name).read().ok());
                if let Some(start) = &job.start {
                    let pauses = self.spool.job(name).read().unwrap_or_default();
                    let Elsewhere(others) = self.spool.job(name).read().unwrap_or_default();
                    let own = usage(start, pauses, &processes);
                    let charged = |it: &Arc<Launch>| {
                        it.place.settings().charged(Confinement::of(it).correct(own))
                    };
                    let own = job.launch.as_ref().map_or(own, charged);
                    job.observe(others.into_iter().fold(own, Usage::with_other_host));
                }
            }
        });
    }

    pub(super) async fn send_status(&self, wants_hierarchy: bool) -> anyhow::Result<()> {
        let mut pairs = vec![("node", self.settings.node.to_string())];
        pairs.extend(wants_hierarchy.then(|| ("first_update", "true".into())));
        pairs.extend(self.describe()?);
        let items = pairs.into_iter().map(|(key, value)| format!("{key}={value}")).collect();
        let status = NodeMessage::Status(NodeStatus { ports: self.settings.ports, items });
        let send = |mut server: Connection| async move { server.exchange(&status).await };
        let StatusReceipt(code) = self.settings.servers.converse(send).await??;
        ensure!(code == Code::OK, "it answers {}; is the node in its nodes file?", code.0);
        Ok(())
    }

    pub(super) fn describe(&self) -> anyhow::Result<Vec<(&'static str, String)>> {
        let jobs = self.jobs.borrow();
        let running = jobs.values().filter(|job| !job.has_ended());
        let starts: Vec<_> = running.filter_map(|job| job.start.as_ref()).collect();
        let system = nix::sys::utsname::uname()?;
        let names = [system.sysname(), self.settings.node.as_str().as_ref(), system.release()];
        let mut uname =
            names.into_iter().chain([system.version(), system.machine()]).map(|it| it.display());
        let mut pairs = vec![("opsys", "linux".into()), ("uname", uname.join(" "))];
        if !starts.is_empty() {
            pairs.push(("sessions", starts.iter().map(|start| start.session).join(" ")));
        }
        let reports: BTreeMap<_, _> = jobs.iter().map(|(id, job)| (id, job_report(job))).collect();
        let gauges = Gauges::read(self.settings.machine)?;
        let is_busy = self.is_overloaded(gauges.load.into(), gauges.cores.unsigned_abs());
        let kb = |size: Bytes| format!("{}kb", size.kb());
        pairs.extend([
            ("nsessions", starts.len().to_string()),
            ("nusers", starts.iter().map(|start| start.uid).unique().count().to_string()),
            ("totmem", kb(gauges.with_swap)),
            ("availmem", kb(gauges.available)),
            ("physmem", kb(gauges.physical)),
            ("ncpus", gauges.cores.to_string()),
            ("loadave", format!("{:.2}", gauges.load)),
            ("gres", String::new()),
            ("netload", gauges.traffic.to_string()),
            ("state", if is_busy { "busy" } else { "free" }.into()),
            ("jobs", if jobs.is_empty() { " ".into() } else { serde_json::to_string(&reports)? }),
            ("varattr", " ".into()),
            ("version", TORQUE_VERSION.into()),
            (NodeStatus::LANAI_KEY, env!("CARGO_PKG_VERSION").into()),
        ]);
        pairs.extend(self.gpus.report()?.map(|json| (NodeStatus::GRES_KEY, json)));
        self.add_health(&mut pairs);
        Ok(pairs)
    }
}

pub(super) struct Gauges {
    pub physical: Bytes,
    with_swap: Bytes,
    /// Free swap counts too.
    available: Bytes,
    cores: i64,
    load: f32,
    /// Bytes sent and received.
    traffic: u64,
}

impl Gauges {
    pub fn read(machine: Machine) -> anyhow::Result<Self> {
        if let Machine::Sandbox { cores, memory } = machine {
            let (physical, with_swap, available) = (memory, memory, memory);
            let cores = cores.into();
            return Ok(Self { physical, with_swap, available, cores, load: 0.0, traffic: 0 });
        }
        let memory = Meminfo::current()?;
        let links = procfs::net::dev_status()?.into_values().filter(|link| link.name != "lo");
        Ok(Self {
            physical: Bytes(memory.mem_total),
            with_swap: Bytes(memory.mem_total + memory.swap_total),
            available: Bytes(memory.mem_available.unwrap_or(memory.mem_free) + memory.swap_free),
            cores: sysconf(SysconfVar::_NPROCESSORS_ONLN)?.unwrap_or(1),
            load: LoadAverage::current()?.one,
            traffic: links.map(|link| link.recv_bytes + link.sent_bytes).sum(),
        })
    }
}

fn job_report(job: &Entry) -> JobReport {
    let lanai_start = job.stamp.map(|stamp| stamp.start);
    let Some(start) = job.start.as_ref().filter(|_| !job.is_sister()) else {
        return JobReport { lanai_start, ..JobReport::default() };
    };
    JobReport {
        cput: Some(job.usage.cpu_time.0.to_string()),
        mem: Some(job.usage.memory.kb().to_string()),
        vmem: Some(job.usage.virtual_memory.kb().to_string()),
        walltime: Some(job.usage.walltime.0.to_string()),
        session_id: Some(start.session.to_string()),
        lanai_start,
    }
}

fn usage(start: &Start, pauses: Pauses, processes: &[Stat]) -> Usage {
    let tree = process::trees(processes, |process| process.pid == start.shepherd);
    // The shepherd counts only for the time of the children that it has reaped.
    let members = || tree.iter().skip(1);
    let reaped: i64 = tree.iter().map(|process| process.cutime + process.cstime).sum();
    let ticks = members().map(|it| it.utime + it.stime).sum::<u64>() + reaped.unsigned_abs();
    let cpu_time = Duration::from_millis(ticks * 1000 / procfs::ticks_per_second());
    Usage {
        cpu_time: Seconds(cpu_time.saturating_sub(start.earlier_cpu_time).as_secs()),
        walltime: pauses.current.unwrap_or_else(clock::now).since(start.time + pauses.past),
        memory: Bytes(members().map(|process| process.rss).sum::<u64>() * procfs::page_size()),
        virtual_memory: Bytes(members().map(|it| it.vsize).fold(0, u64::saturating_add)),
    }
}
