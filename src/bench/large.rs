//! 10,000 nodes of 64 cores and 8 GPUs, nine tenths busy, with 1,000 users.

use std::ops::Range;

use anyhow::Context;
use itertools::Itertools;

use super::stage::{NOON, Site, Stage, resource};
use crate::model::{Allocation, Bytes, HostShare, JobId, StartManner, Timestamp};
use crate::sched::{Plan, Start};
use crate::wire::Attribute;

const NODES: usize = 10_000;
const RACK: usize = 50;
const POD: usize = 1000;
const CORES: u32 = 64;
const GPUS: u32 = 8;
const USERS: u64 = 1000;
/// The nodes from here on have standing reservations, this many nodes each.
const RESERVED_FROM: usize = 8500;
const RESERVED_EACH: usize = 15;

/// About 200 of these, times 96 walltimes, times the users, make the shapes.
#[derive(Clone, Copy)]
struct Size {
    hosts: usize,
    cores: u32,
    gpus: u32,
    gigabytes_per_core: u64,
}

impl Site {
    pub fn large() -> Self {
        let node = |n| {
            let held = usize::checked_sub(n, RESERVED_FROM).map(|at| at / RESERVED_EACH);
            let held = held.map(|it| format!(" held{it}")).unwrap_or_default();
            format!("n{n} np={CORES} gpus={GPUS} rack{} pod{}{held}", n / RACK, n / POD)
        };
        let level = |name: &str, size: usize, wait: &str| {
            let features = (0..NODES / size).map(|it| format!("{name}{it}")).join(",");
            format!("TOPOLOGYCFG[{name}] WAIT={wait} FEATURES={features}")
        };
        let reservation = |it: usize| {
            let rest = match it % 4 {
                0 => format!("PERIOD=INFINITY USERLIST=u{it},u{}", it + 1),
                1 => format!("PERIOD=INFINITY ACCOUNTLIST=away{it}"),
                2 => "STARTTIME=00:00:00 ENDTIME=24:00:00 DEPTH=7 MAXTIME=00:10:00".into(),
                _ => format!("PERIOD=WEEK WSTARTTIME=6:00:00:00 GROUPLIST=g{it}"),
            };
            format!("SRCFG[r{it}] NODEFEATURES=held{it} {rest}")
        };
        let levels = [level("pod", POD, "INFINITY"), level("rack", RACK, "01:00:00")];
        let more = levels.into_iter().chain((0..100).map(reservation)).join("\n");
        Self {
            nodes: (0..NODES).map(node).join("\n"),
            maui_cfg: format!("{}{more}\n", include_str!("../../benches/large.cfg")),
            gres_conf: String::new(),
            gigabytes: 512,
        }
    }
}

impl Stage {
    /// With about this many jobs queued, just after ten have ended.
    pub fn large(queued: usize) -> anyhow::Result<Self> {
        let mut stage = Self::large_at(queued, NOON)?;
        stage.end_ten_jobs()?;
        Ok(stage)
    }

    /// Nothing runs yet, so one pass fills the cluster. Seven jobs in eight are small.
    pub fn idle(queued: usize) -> anyhow::Result<Self> {
        let mut stage = Self::new(&Site::large(), NOON)?;
        stage.queue_up_to(queued, |stage| {
            let is_small = stage.random.u8(..8) > 0;
            loop {
                let size = stage.size();
                if size.cores <= 8 || !is_small {
                    return size;
                }
            }
        })?;
        Ok(stage)
    }

    fn queue_up_to(&mut self, queued: usize, size: fn(&mut Self) -> Size) -> anyhow::Result<()> {
        for _ in self.queued()..queued {
            let size = size(self);
            self.submit_of(size)?;
            self.batch.take_effects(self.now);
        }
        Ok(())
    }

    /// When no more jobs can start.
    pub(super) fn large_at(queued: usize, now: Timestamp) -> anyhow::Result<Self> {
        let mut stage = Self::new(&Site::large(), now)?;
        let mut starts = Vec::new();
        for first in (0..RESERVED_FROM).step_by(RACK) {
            stage.fill(first..first + RACK, &mut starts)?;
        }
        let generation = stage.batch.view().generation;
        stage.carry_out(Plan { generation, starts, ..Plan::default() });
        loop {
            stage.queue_up_to(queued, Self::size)?;
            if stage.start_jobs() == 0 {
                return Ok(stage);
            }
        }
    }

    fn size(&mut self) -> Size {
        let mut one_of = |choices: &[u32]| choices[self.random.usize(..choices.len())];
        let (hosts, cores) = match one_of(&[1, 1, 1, 1, 1, 1, 2, 2, 4, 8]) {
            1 => (1, one_of(&[1, 2, 4, 8, 12, 16, 24, 32, 64])),
            hosts => (hosts, one_of(&[16, 32, 64])),
        };
        let gpus = one_of(&[0, 0, 1, 2]) * cores.div_ceil(16);
        Size {
            hosts: hosts as usize,
            cores,
            gpus,
            gigabytes_per_core: one_of(&[1, 2, 4, 8]).into(),
        }
    }

    fn submit_of(&mut self, size: Size) -> anyhow::Result<JobId> {
        let Size { hosts, cores, gpus, gigabytes_per_core } = size;
        let gpus = if gpus > 0 { format!(":gpus={gpus}") } else { String::new() };
        // Without GPUs, a job cannot have the cores that are kept for them.
        let cores = if gpus.is_empty() { cores.min(CORES - GPUS) } else { cores };
        let user = self.random.u64(..USERS);
        let attributes = [
            resource("nodes", format!("{hosts}:ppn={cores}{gpus}")),
            resource("walltime", format!("{}:00", 15 * self.random.u64(1..=96))),
            resource("pmem", format!("{gigabytes_per_core}gb")),
            Attribute::new("Account_Name", format!("a{}", user % 20)),
        ];
        self.submit(user, user % 100, &attributes)
    }

    /// Places jobs first fit, so that the scene does not depend on what is measured.
    fn fill(&mut self, rack: Range<usize>, starts: &mut Vec<Start>) -> anyhow::Result<()> {
        let mut used = [(0, 0); RACK];
        for _ in 0..20 * RACK {
            let size = self.size();
            let has_room =
                |(cores, gpus): &(u32, u32)| cores + size.cores + GPUS <= CORES + gpus + size.gpus;
            let fits = |it: &(u32, u32)| has_room(it) && it.1 + size.gpus <= GPUS;
            let hosts = used.iter().positions(fits).take(size.hosts).collect_vec();
            if hosts.len() < size.hosts {
                continue;
            }
            let share = |at: usize| {
                let (cores, gpus) = used[at];
                used[at] = (cores + size.cores, gpus + size.gpus);
                HostShare {
                    node: format!("n{}", rack.start + at).as_str().into(),
                    tasks: size.cores.into(),
                    cores: (cores..used[at].0).collect(),
                    memory: Bytes((u64::from(size.cores) * size.gigabytes_per_core) << 30),
                    gpus: (gpus..used[at].1).collect(),
                    spare_gpus: 0,
                    gres: <_>::default(),
                }
            };
            let hosts = hosts.into_iter().map(share).collect();
            let id = self.submit_of(size)?;
            let job = self.batch.view().cluster.jobs.get(&id).context("a job is lost")?.clone();
            let allocation = Allocation { hosts, floating: <_>::default() };
            starts.push(Start { job, allocation, manner: StartManner::default() });
        }
        Ok(())
    }
}
