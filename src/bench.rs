//! The cluster that `benches/pass.rs` times. Not part of the product.

use anyhow::{Context, ensure};
use itertools::Itertools;

use crate::batch::{
    Attempt, Batch, Caller, Declared, Delivery, Errand, Obituary, Setup, Standing, Stored,
    Submitter,
};
use crate::model::{Cluster, JobState, MomPorts, Seconds, Timestamp, Zone};
use crate::sched::Pass;
use crate::syntax::{Source, gres_conf, maui_cfg, nodes};
use crate::wire::{Attribute, NodeStatus};

const NODES: u64 = 1000;
const QUEUED: usize = 4000;
const POLICY: &str = include_str!("../benches/maui.cfg");
const GPU_POLICY: &str = include_str!("../benches/gpus.cfg");

/// What the site says of the two GPUs that every tenth node has.
#[derive(Clone, Copy)]
pub enum Gpus {
    Counted,
    /// With types, near cores and links, and under `benches/gpus.cfg`.
    Described,
}

fn devices() -> String {
    let lines = (0..NODES).step_by(10).flat_map(|n| {
        let each = ["0 Cores=0-7 Links=-1,2", "1 Cores=8-15 Links=2,-1"];
        each.map(|rest| format!("NodeName=n{n} Name=gpu Type=a100 File=/dev/nvidia{rest}"))
    });
    lines.collect_vec().join("\n")
}

/// 1,000 busy nodes of 16 cores with 4,000 jobs queued, just after ten jobs have ended.
pub struct BusyCluster {
    batch: Batch,
    now: Timestamp,
    seed: u64,
}

impl BusyCluster {
    pub fn new(gpus: Gpus) -> anyhow::Result<Self> {
        crate::sys::heap::share_between_threads();
        let line = |n| {
            format!(
                "n{n} np=16 rack{} pod{} p_{}{}",
                n / 50,
                n / 250,
                n / 500,
                if n % 10 == 0 { " gpus=2" } else { "" }
            )
        };
        let mut problems = Vec::new();
        let nodes =
            nodes::parse(&Source::new("nodes", &(0..NODES).map(line).join("\n")), &mut problems);
        let (policy, devices) = match gpus {
            Gpus::Counted => (POLICY.into(), String::new()),
            Gpus::Described => (format!("{POLICY}{GPU_POLICY}"), devices()),
        };
        let lines = maui_cfg::parse(&Source::new("maui.cfg", &policy), &mut problems).lines;
        let devices = gres_conf::parse(&Source::new("gres.conf", &devices), &mut problems);
        let reading = crate::policy::read_site(&lines, devices, Some(&nodes));
        problems.extend(reading.problems);
        ensure!(problems.is_empty(), "{}", problems.iter().join("\n"));

        let now = Timestamp(1_767_614_400);
        let stored = Stored { cluster: Cluster::new("head".into()), applied: None };
        let declared = Declared { policy: reading.policy, nodes, qmgr: None, problems };
        let batch =
            Batch::resume(stored, declared, Setup::Cluster, Zone::utc(), now, &mut Vec::new());
        let mut cluster = Self { batch, now, seed: 42 };
        cluster.hear_from_moms()?;
        loop {
            cluster.batch.take_effects(cluster.now);
            (cluster.queued()..QUEUED).try_for_each(|_| cluster.submit())?;
            if cluster.start_jobs() == 0 {
                break;
            }
        }
        cluster.now = now + Seconds(300);
        cluster.hear_from_moms()?;
        let view = cluster.batch.view().clone();
        for (job, run) in view.cluster.running().step_by(20).take(10) {
            let node = run.allocation.first_host().context("a job has no host")?;
            cluster.batch.ended(job.id, node, Obituary::read(0, &[]), cluster.now);
        }
        cluster.batch.take_effects(cluster.now);
        ensure!(cluster.pass() > 0, "the pass starts no job, so its time would say little");
        Ok(cluster)
    }

    /// One whole pass. Gives the number of jobs that it would start.
    pub fn pass(&self) -> usize {
        Pass::run(self.batch.view(), self.now).into_plan().starts.len()
    }

    pub fn running(&self) -> usize {
        self.batch.view().cluster.running().count()
    }

    pub fn queued(&self) -> usize {
        let jobs = self.batch.view().cluster.jobs.values();
        jobs.filter(|job| matches!(job.state, JobState::Queued { .. })).count()
    }

    fn hear_from_moms(&mut self) -> anyhow::Result<()> {
        let items = ["physmem=64gb", "totmem=64gb", "availmem=60gb", "loadave=0", "lanai=1"];
        let status = NodeStatus { ports: MomPorts::default(), items: items.map(Into::into).into() };
        for n in 0..NODES {
            self.batch.report(&format!("n{n}").as_str().into(), &status, self.now)?;
        }
        Ok(())
    }

    fn start_jobs(&mut self) -> usize {
        let mut plan = Pass::run(self.batch.view(), self.now).into_plan();
        plan.preemptions.clear();
        let count = plan.starts.len();
        self.batch.carry_out(plan, self.now);
        for order in self.batch.take_effects(self.now).orders {
            if let Errand::Start(job) = order.errand {
                self.batch.delivered(
                    Attempt::of(&job),
                    Delivery::Present { session: None },
                    self.now,
                );
            }
        }
        count
    }

    fn draw(&mut self, below: u64) -> u64 {
        self.seed = self.seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (self.seed >> 33) % below
    }

    fn submit(&mut self) -> anyhow::Result<()> {
        const SIZES: [&str; 8] =
            ["1", "1:ppn=2", "1:ppn=4", "1:ppn=8", "1:ppn=12", "1:ppn=16", "2:ppn=12", "2:ppn=16"];
        let user = self.draw(200);
        let resource = |name, value: String| Attribute::resource("Resource_List", name, value);
        let mut attributes = vec![
            resource("nodes", SIZES[usize::try_from(self.draw(8))?].into()),
            resource("walltime", format!("{}:00", 10 + self.draw(1431))),
            resource("pmem", format!("{}gb", 1 + self.draw(3))),
            Attribute::new("Account_Name", format!("a{}", user % 10)),
        ];
        match self.draw(20) {
            0 => attributes.push(resource("gres", "gpu:1/node".into())),
            1..=3 => attributes.push(resource("qos", "low".into())),
            4 if user < 20 => attributes.push(resource("qos", "high".into())),
            _ => {}
        }
        let caller = Caller {
            user: format!("u{user}").as_str().into(),
            host: "head".into(),
            standing: Standing::Local,
        };
        let group = format!("g{}", user % 20).as_str().into();
        let submitter = Submitter { caller, is_root: false, group, other_groups: Vec::new() };
        let admitted = self.batch.admit(&submitter, "", &attributes, self.now)?;
        let id = admitted.job.id;
        self.batch.receive(admitted)?;
        Ok(self.batch.finish_arrival(id)?)
    }
}
