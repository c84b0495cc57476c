//! Seeded mixes of CPU and GPU jobs, cut to a site's size.
//!
//! Each user runs a few programs again and again. A program has a request, and a usual run time
//! that its walltime overstates.

use std::f64::consts::TAU;

use fastrand::Rng;
use itertools::Itertools;
use smol_str::{SmolStr, ToSmolStr, format_smolstr};

use super::{Remarks, Workload};
use crate::model::{Bytes, ConfigLine, NodeSpec, Seconds, Timestamp, Zone};
use crate::sched::{Slot, View};
use crate::syntax::trace::{Format, Record};

const USERS: usize = 40;
const USERS_PER_GROUP: usize = 8;
/// Of each user, for CPUs and again for GPUs.
const PROGRAMS: usize = 3;
/// The shortest and the longest usual run time.
const USUAL: (f64, f64) = (120.0, 8.0 * 3600.0);
/// What users ask for, in minutes.
const WALLTIMES: [u64; 9] = [15, 30, 60, 120, 240, 480, 720, 1440, 2880];
/// The share of jobs that fail in their first minutes.
const FAILURES: f64 = 0.1;
const WIDEST: u64 = 256;

#[derive(Clone, Copy)]
pub struct Mix {
    pub jobs: u32,
    pub seed: u64,
    /// The share of the cores, and of the GPUs, that the jobs would keep busy.
    pub load: f64,
}

/// What the mix is cut to: the nodes that are not offline.
struct Machine {
    cores: u64,
    gpus: u64,
    /// Of the node with the most GPUs.
    most_gpus: u64,
    cores_per_gpu: u64,
    /// The least of any node whose memory is declared.
    memory_per_core: Option<Bytes>,
}

struct Program {
    resources: Vec<(SmolStr, SmolStr)>,
    cores: u64,
    gpus: u64,
    usual: f64,
    walltime: Seconds,
}

impl Mix {
    pub const START: Timestamp = Timestamp::SOME_MONDAY;

    /// For a site that has no nodes.
    pub fn nodes() -> Vec<NodeSpec> {
        let node = |at| NodeSpec {
            cores: 16,
            gpus: (at > 4).then_some(4),
            ..NodeSpec::named(format!("node{at}").as_str().into())
        };
        (1..=8).map(node).collect()
    }

    pub fn generate(self, site: &View) -> Workload {
        let (mut rng, machine) = (Rng::with_seed(self.seed), Machine::of(site));
        let [for_cpus, for_gpus] = [false, true].map(|uses_gpus| {
            (0..USERS * PROGRAMS).map(|_| machine.program(uses_gpus, &mut rng)).collect_vec()
        });
        // For how long the jobs so far would keep all cores, and all GPUs, busy.
        let (mut on_cores, mut on_gpus) = (0.0, 0.0);
        let mut jobs = Vec::new();
        for id in 1..=self.jobs {
            let programs =
                if machine.gpus > 0 && on_gpus < on_cores { &for_gpus } else { &for_cpus };
            // A few users submit most jobs.
            let user = (rng.f64().powi(2) * USERS as f64) as usize;
            let program = &programs[user * PROGRAMS + rng.u8(..PROGRAMS as u8) as usize];
            let job = program.run(id, user, &mut rng);
            on_cores += (program.cores * job.run_time.0) as f64 / machine.cores as f64;
            on_gpus += (program.gpus * job.run_time.0) as f64 / machine.gpus.max(1) as f64;
            jobs.push((ConfigLine { file: "generated".into(), line: id }, job));
        }
        let span = f64::max(on_cores, on_gpus) / self.load;
        let moments = (0..self.jobs).map(|_| moment(span, &mut rng)).sorted();
        jobs.iter_mut().zip(moments).for_each(|((_, job), moment)| job.submitted = moment);
        Workload { jobs, unusable: Remarks::default(), zone: Zone::utc(), nodes: Self::nodes() }
    }
}

/// From 8:00 to 20:00 jobs come twice as often as at night.
fn moment(span: f64, rng: &mut Rng) -> Timestamp {
    loop {
        let second = (rng.f64() * span) as u64;
        if (8..20).contains(&(second / 3600 % 24)) || rng.bool() {
            return Mix::START + Seconds(second);
        }
    }
}

impl Machine {
    fn of(site: &View) -> Self {
        let all = |slot| site.usable_hosts().map(move |(_, host)| host.capacity.get(slot));
        let sizes = all(Slot::GPU).zip(all(Slot::CORES));
        let (most_gpus, their_cores) = sizes.max().unwrap_or_default();
        let memory = site.usable_hosts().filter_map(|(_, host)| {
            host.known(Slot::MEMORY)?.checked_div(host.capacity.get(Slot::CORES))
        });
        Self {
            cores: all(Slot::CORES).sum::<u64>().max(1),
            gpus: all(Slot::GPU).sum(),
            most_gpus,
            cores_per_gpu: their_cores / most_gpus.max(1),
            memory_per_core: memory.min().map(Bytes),
        }
    }

    fn program(&self, uses_gpus: bool, rng: &mut Rng) -> Program {
        // The small ones are the more frequent.
        let mut power_of_two =
            |most: u64| 1 << (rng.f64().powf(1.5) * f64::from(most.max(1).ilog2() + 1)) as u32;
        let (cores, gpus, request) = if uses_gpus {
            let gpus: u64 = power_of_two(self.most_gpus);
            let cores = gpus * power_of_two(self.cores_per_gpu.min(2));
            (cores, gpus, ("nodes".into(), format_smolstr!("1:ppn={cores}:gpus={gpus}")))
        } else {
            let cores: u64 = power_of_two(WIDEST.min(self.cores / 4));
            (cores, 0, ("procs".into(), cores.to_smolstr()))
        };
        let quarters = rng.u64(1..=4);
        let memory = self.memory_per_core.map(|all| all.mb() / 4 * quarters).filter(|mb| *mb > 0);
        let memory = memory.map(|mb| ("pmem".into(), format_smolstr!("{mb}mb")));
        let usual = USUAL.0 * (USUAL.1 / USUAL.0).powf(rng.f64());
        let wanted = (usual / 60.0 * (2.0 + 6.0 * rng.f64())) as u64;
        let minutes = WALLTIMES.into_iter().find_or_last(|it| *it >= wanted).unwrap_or(wanted);
        let resources = [request].into_iter().chain(memory).collect();
        Program { resources, cores, gpus, usual, walltime: Seconds(minutes * 60) }
    }
}

impl Program {
    fn run(&self, id: u32, user: usize, rng: &mut Rng) -> Record {
        let normal = (-2.0 * (1.0 - rng.f64()).ln()).sqrt() * (TAU * rng.f64()).cos();
        let took = match rng.f64() < FAILURES {
            true => rng.u64(1..300),
            false => (self.usual * (normal / 2.0).exp()) as u64,
        };
        Record {
            format: Format::Swf,
            id: id.to_smolstr(),
            submitted: Mix::START,
            run_time: Seconds(took.clamp(1, self.walltime.0)),
            walltime: Some(self.walltime),
            user: format!("user{}", user + 1).as_str().into(),
            group: format!("group{}", user / USERS_PER_GROUP + 1).as_str().into(),
            account: None,
            queue: None,
            resources: self.resources.clone(),
            extensions: None,
        }
    }
}
