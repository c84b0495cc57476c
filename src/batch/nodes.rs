//! What moms report, and what follows when they fall silent.

use std::sync::Arc;

use itertools::Itertools;

use super::life::STATUS_AGE;
use super::{Attempt, Batch, Change, Errand, Timer};
use crate::model::{
    Bytes, Contact, Gauges, HostName, Job, JobState, Key, Load, MomKind, Node, NodeSpec, Platform,
    RunStage, Seconds, Settings, Timestamp, Usage,
};
use crate::sched::Inventory;
use crate::syntax::quantity;
use crate::wire::{Code, JobReport, NodeStatus, Rejection};

const DEFAULT_SILENCE: Seconds = Seconds(150);
/// Beyond this no error is added to a note, or one that changes with each status would fill the store.
const LONGEST_NOTE: usize = 2048;

/// The free and the whole size in `size=FREE:ALL`.
fn disk(status: &NodeStatus) -> Option<(Bytes, Bytes)> {
    let (free, all) = status.get("size")?.split_once(':')?;
    quantity::size(free).ok().zip(quantity::size(all).ok())
}

fn gauges(status: &NodeStatus) -> Gauges {
    Gauges {
        load: status.get("loadave").and_then(|load| load.parse().ok()).map(Load::new),
        free_swap: status.get("availmem").and_then(|size| quantity::size(size).ok()),
        free_disk: disk(status).map(|(free, _)| free),
        is_busy: status.get("state") == Some("busy"),
    }
}

fn platform(status: &NodeStatus, known: Platform) -> Platform {
    Platform {
        swap: status.get("totmem").and_then(|size| quantity::size(size).ok()).or(known.swap),
        disk: disk(status).map(|(_, all)| all),
        arch: status.get("arch").map(Into::into),
        opsys: status.get("opsys").map(Into::into),
        stock: status.stock_mom(),
        mac_address: status.get("macaddr").map(Into::into),
    }
}

/// What a mom may change of its node by saying so.
fn heed(node: &mut Node, status: &NodeStatus, server: &Settings) {
    let cores = status.get("ncpus").filter(|_| server.flag(Key::AutoNodeNp));
    if let Some(cores @ 1..=NodeSpec::MAX_CORES) = cores.and_then(|it| it.parse().ok()) {
        node.spec.cores = cores;
    }
    let error = node.contact.as_ref().and_then(|contact| contact.error.as_deref());
    if let Some(error) = error.filter(|_| server.flag(Key::NoteAppendOnError)) {
        node.note = match node.note.take() {
            Some(note) if note.contains(error) || note.len() > LONGEST_NOTE => Some(note),
            earlier => Some(earlier.iter().map(String::as_str).chain([error]).join(" - ")),
        };
    }
}

impl Batch {
    /// Takes the status of a node whose mom the daemon has recognized.
    pub fn report(
        &mut self,
        name: &HostName,
        status: &NodeStatus,
        now: Timestamp,
    ) -> Result<(), Rejection> {
        let mut node = (**self.view.node(name).ok_or_else(|| Code::UNKNOWN_NODE.plain())?).clone();
        // It may have been on its way when the node was put to sleep.
        if node.asleep.take().is_some_and(|(_, since)| now.since(since) < STATUS_AGE)
            && status.get("first_update").is_none()
        {
            return Ok(());
        }
        let jobs = status
            .jobs()
            .map_err(|e| Code::BAD_VALUE.because(format!("jobs= is not JSON: {e}")))?;
        let hidden = ["node", "first_update", "jobs", NodeStatus::GRES_KEY, NodeStatus::LAYOUT_KEY];
        let shown = status.pairs().filter(|(key, _)| !hidden.contains(key));
        let added = [("rectime".into(), now.0.to_string()), ("jobs".into(), jobs.keys().join(" "))];
        let pairs = shown.map(|(key, value)| (key.into(), value.into())).chain(added).collect();
        let is_attached = self.view.duty.is_attached();
        let mut abandoned =
            if is_attached { Vec::new() } else { self.catch_up_with(name, &jobs, now) };
        abandoned.extend(self.clear_abandoned(&mut node, &jobs, now));
        let cluster = &self.view.cluster;
        let known = |id| cluster.jobs.contains_key(&id) || self.departed.contains(&id);
        let is_stray =
            |id: &&String| abandoned.contains(id) || !cluster.job_id(id).is_some_and(known);
        let strays = jobs.keys().filter(is_stray).cloned().collect();
        let was_usable = node.is_usable();
        let (gauges, earlier) = (gauges(status), node.contact.take());
        let (mut uptime, mut busy_time) = <(Seconds, Seconds)>::default();
        if let (Some(earlier), Some(host)) = (&earlier, self.view.inventory.find(name)) {
            self.effects.wants_pass |= self.view.gauges_open(host, earlier, &gauges);
            let passed = now.since(earlier.heard).0;
            uptime = Seconds(earlier.uptime.0 + passed);
            busy_time = Seconds(earlier.busy_time.0 + if jobs.is_empty() { 0 } else { passed });
        }
        let error = status.get("message").filter(|it| it.starts_with("ERROR")).map(Into::into);
        node.contact = Some(Contact {
            heard: now,
            status: pairs,
            strays,
            gauges,
            gpu_use: <_>::default(),
            gres_problems: Vec::new(),
            error,
            uptime,
            busy_time,
        });
        self.take_gres_report(&mut node, status, &jobs);
        if !is_attached {
            heed(&mut node, status, &self.view.cluster.settings);
        }
        node.platform = platform(status, node.platform);
        self.effects.wants_pass |= node.is_usable() != was_usable;
        let memory = status.get("physmem").and_then(|size| quantity::size(size).ok());
        node.memory = memory.or(node.memory);
        node.mom = status.get(NodeStatus::LANAI_KEY).map_or(MomKind::Stock, |_| MomKind::Lanai);
        node.spec.ports = status.ports;
        if node.needs_tending() && !jobs.is_empty() {
            self.order(name, Errand::AskUsage);
        }
        self.put_node(node);
        self.vigil.hear_from(name);
        if is_attached {
            return Ok(());
        }
        self.end_deferrals_on(name, now);
        if status.get("first_update").is_some() {
            self.order(name, Errand::Introduce);
        }

        for (id, report) in &jobs {
            if let Some(job) = self.view.cluster.find_job(id).cloned() {
                self.note_usage(&job, name, report);
                self.check_usage(job.id, now);
            }
        }
        // A status may be older than a start, so a job that it lacks is asked for, not given up.
        let cluster = &self.view.cluster;
        let unlisted = cluster.running_on(name).filter(|(job, run)| {
            run.stage == RunStage::Delivered
                && run.allocation.first_host() == Some(name)
                && !jobs.contains_key(&cluster.full_id(job.id))
        });
        for attempt in unlisted.map(|(job, _)| Attempt::of(job)).collect_vec() {
            self.inquire(attempt);
        }
        Ok(())
    }

    /// A job that this server does not know has ended, so its node may be free again.
    pub fn stray_ended(&mut self, id: &str) {
        for node in self.view.cluster.nodes.clone() {
            if node.contact.as_ref().is_some_and(|it| it.strays.iter().any(|stray| stray == id)) {
                let mut node = (*node).clone();
                node.contact
                    .iter_mut()
                    .for_each(|contact| contact.strays.retain(|stray| stray != id));
                self.put_node(node);
                self.effects.wants_pass = true;
            }
        }
    }

    /// Usage is not worth a write: the obituary brings the final figures.
    fn note_usage(&mut self, job: &Job, from: &HostName, report: &JobReport) {
        let mut job = job.clone();
        let JobState::Running(run) = &mut job.state else { return };
        if run.allocation.first_host() != Some(from) {
            return;
        }
        let number =
            |text: &Option<String>| text.as_ref().and_then(|text| text.parse::<u64>().ok());
        run.session = number(&report.session_id).and_then(|id| id.try_into().ok()).or(run.session);
        if let Some(walltime) = number(&report.walltime) {
            run.usage = Some(Usage {
                cpu_time: Seconds(number(&report.cput).unwrap_or(0)),
                walltime: Seconds(walltime),
                memory: Bytes::from_kb(number(&report.mem).unwrap_or(0)),
                virtual_memory: Bytes::from_kb(number(&report.vmem).unwrap_or(0)),
            });
        }
        self.view.cluster.jobs.insert(job.id, Arc::new(job));
    }

    /// Replaces a node, and stores it if more than its contact has changed.
    pub(super) fn put_node(&mut self, node: Node) {
        let Some(index) = self.view.inventory.find(node.name()) else { return };
        self.census.touched.insert(node.name().clone());
        let node = Arc::new(node);
        let old = self.view.cluster.nodes.set(index.0, node.clone());
        let resized = (&old.spec, old.memory, &old.platform, old.mom, &old.gres)
            != (&node.spec, node.memory, &node.platform, node.mom, &node.gres);
        let marked = (&old.offline_gpus, &old.unfit_gpus) != (&node.offline_gpus, &node.unfit_gpus);
        if old.gres != node.gres {
            // A pass under way may hand out a GPU that the node no longer has.
            self.outdate_passes();
        }
        let troubled = (&old.abandoned, &old.failed_start, old.asleep)
            != (&node.abandoned, &node.failed_start, node.asleep);
        if resized || marked || troubled || (old.offline, &old.note) != (node.offline, &node.note) {
            self.effects.changes.push(Change::Node(node));
            self.effects.wants_pass = true;
        }
        self.reconfigured |= resized;
    }

    pub(super) fn take_inventory(&mut self) {
        self.view.inventory = Arc::new(Inventory::new(&self.view.cluster, &self.view.policy));
    }

    /// No job starts on the node until its mom reports again. Its jobs keep their resources.
    pub(super) fn mark_down(&mut self, name: &HostName) {
        if let Some(node) = self.view.node(name) {
            self.put_node(Node { contact: None, ..(**node).clone() });
            self.effects.wants_pass = true;
        }
    }

    /// After so long without a word a node is down.
    pub(super) fn silence(&self) -> Seconds {
        self.view.cluster.settings.count(Key::NodeCheckRate).map_or(DEFAULT_SILENCE, Seconds)
    }

    pub(super) fn check_nodes(&mut self, now: Timestamp) {
        let limit = self.silence();
        for node in self.view.cluster.nodes.clone() {
            if node.contact.as_ref().is_some_and(|contact| now.since(contact.heard) > limit) {
                self.mark_down(node.name());
            }
        }
        self.timers.insert((now + Seconds((limit.0 / 5).clamp(1, 30)), Timer::CheckNodes));
    }
}
