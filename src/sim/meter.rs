//! What is in use over time, and which GPUs are stranded.

use std::collections::BTreeMap;

use crate::model::{HostName, Job, JobState, Timestamp};
use crate::sched::{GpuNeed, HostIndex, Slot, View, stranded_gpus};

/// A value from each moment on, until the next.
pub type Steps<T> = Vec<(Timestamp, T)>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Load {
    pub cores: u64,
    pub gpus: GpuLoad,
    /// Queued or suspended.
    pub waiting_jobs: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct GpuLoad {
    /// Without those that came unasked with a whole node.
    pub used: u64,
    pub stranded: u64,
}

pub struct GpuNode {
    pub name: HostName,
    pub gpus: u64,
    pub load: Steps<GpuLoad>,
    room: Room,
    held: Room,
}

#[derive(Clone, Copy, Default)]
struct Room {
    cores: u64,
    memory: u64,
    gpus: u64,
}

pub struct Meter {
    pub load: Steps<Load>,
    /// Of the nodes that are not offline.
    pub nodes: usize,
    pub cores: u64,
    pub gpu_nodes: BTreeMap<HostIndex, GpuNode>,
    present: Load,
    /// With how many queued jobs have each.
    needs: BTreeMap<GpuNeed, u64>,
}

#[derive(Clone, Copy)]
pub enum Way {
    In = 1,
    Out = -1,
}

impl Way {
    fn move_by(self, sum: &mut u64, amount: u64) {
        *sum = sum.saturating_add_signed(self as i64 * amount.cast_signed());
    }
}

impl Meter {
    pub fn new(view: &View) -> Self {
        let usable = || view.usable_hosts();
        let gpu_nodes = usable().filter(|(_, host)| !host.gpus.is_empty()).map(|(index, host)| {
            let [cores, memory, gpus] =
                [Slot::CORES, Slot::MEMORY, Slot::GPU].map(|slot| host.capacity.get(slot));
            let (room, held) = (Room { cores, memory, gpus }, Room::default());
            (index, GpuNode { name: host.name.clone(), gpus, load: Vec::new(), room, held })
        });
        Self {
            load: Vec::new(),
            nodes: usable().count(),
            cores: usable().map(|(_, host)| host.capacity.get(Slot::CORES)).sum(),
            gpu_nodes: gpu_nodes.collect(),
            present: Load::default(),
            needs: BTreeMap::new(),
        }
    }

    pub fn gpus(&self) -> u64 {
        self.gpu_nodes.values().map(|node| node.gpus).sum()
    }

    pub fn has_waiting_jobs(&self) -> bool {
        self.present.waiting_jobs > 0
    }

    /// Counts a job as it is now, or takes that back.
    pub fn count(&mut self, way: Way, job: &Job, view: &View) {
        let run = match &job.state {
            JobState::Running(run) => run,
            JobState::Queued { .. } => {
                for need in view.gpu_needs(job) {
                    way.move_by(self.needs.entry(need).or_default(), 1);
                }
                self.needs.retain(|_, jobs| *jobs > 0);
                return way.move_by(&mut self.present.waiting_jobs, 1);
            }
            JobState::Arriving | JobState::Complete(_) => return,
        };
        let works = u64::from(run.suspended.is_none());
        way.move_by(&mut self.present.waiting_jobs, 1 - works);
        let is_alone = !self.gpu_nodes.is_empty() && view.access(job).takes_whole_nodes();
        for share in &run.allocation.hosts {
            way.move_by(&mut self.present.cores, share.cores.count() * works);
            let host = view.inventory.find(&share.node);
            let Some(node) = host.and_then(|it| self.gpu_nodes.get_mut(&it)) else { continue };
            let cores = if is_alone { node.room.cores } else { share.cores.count() };
            way.move_by(&mut node.held.cores, cores * works);
            way.move_by(&mut node.held.memory, share.memory.0);
            way.move_by(&mut node.held.gpus, share.gpus.count().saturating_sub(share.spare_gpus));
        }
    }

    /// Notes how things stand when all that happens at `now` has happened.
    pub fn take_reading(&mut self, now: Timestamp) {
        let mut gpus = GpuLoad::default();
        for (index, node) in &mut self.gpu_nodes {
            let needs = self.needs.keys().filter(|need| need.hosts.binary_search(index).is_ok());
            let load = GpuLoad { used: node.held.gpus, stranded: node.stranded(needs) };
            gpus = GpuLoad { used: gpus.used + load.used, stranded: gpus.stranded + load.stranded };
            step(&mut node.load, now, load);
        }
        step(&mut self.load, now, Load { gpus, ..self.present });
    }
}

impl GpuNode {
    fn stranded<'a>(&self, needs: impl Iterator<Item = &'a GpuNeed> + Clone) -> u64 {
        let Self { room, held, .. } = self;
        let pairs = [(room.cores, held.cores), (room.memory, held.memory), (room.gpus, held.gpus)];
        stranded_gpus(needs, pairs.map(|(all, held)| all.saturating_sub(held)))
    }
}

fn step<T: PartialEq>(steps: &mut Steps<T>, now: Timestamp, value: T) {
    if steps.last().is_none_or(|(_, last)| *last != value) {
        steps.push((now, value));
    }
}

/// The mean of `value` in each of `bins` equal parts of the time from `start` to `end`.
pub fn means<T>(
    steps: &Steps<T>,
    (start, end): (Timestamp, Timestamp),
    bins: usize,
    value: impl Fn(&T) -> u64,
) -> Vec<f64> {
    let span = end.since(start).0.max(1) as f64;
    let place = |moment: Timestamp| moment.min(end).since(start).0 as f64 / span * bins as f64;
    let ends = steps.iter().skip(1).map(|(moment, _)| *moment).chain([end]);
    let mut means = vec![0.0; bins];
    for ((from, state), until) in steps.iter().zip(ends) {
        let (from, until) = (place(*from), place(until));
        for (bin, mean) in
            means.iter_mut().enumerate().take(until.ceil() as usize).skip(from as usize)
        {
            *mean += value(state) as f64 * (until.min(bin as f64 + 1.0) - from.max(bin as f64));
        }
    }
    means
}
