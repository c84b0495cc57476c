//! A server without sockets or store, for a benchmark to fill with jobs.

use anyhow::{Context, ensure};
use itertools::Itertools;

use crate::batch::{
    Attempt, Batch, Caller, Declared, Delivery, Errand, Obituary, Setup, Standing, Stored,
    Submitter,
};
use crate::model::{Cluster, JobId, JobState, MomPorts, Seconds, Timestamp, Zone};
use crate::sched::{Pass, Plan, Slot};
use crate::syntax::{Source, gres_conf, maui_cfg, nodes};
use crate::wire::{Attribute, NodeStatus};

/// The text of a site's files, and the memory of each node.
pub struct Site {
    pub nodes: String,
    pub maui_cfg: String,
    pub gres_conf: String,
    pub gigabytes: u64,
}

pub struct Stage {
    pub(super) batch: Batch,
    pub(super) now: Timestamp,
    pub(super) random: fastrand::Rng,
    gigabytes: u64,
}

pub(super) const NOON: Timestamp = Timestamp::SOME_MONDAY_NOON;

pub(super) fn resource(name: &str, value: impl Into<String>) -> Attribute {
    Attribute::resource("Resource_List", name, value.into())
}

impl Stage {
    /// All nodes are up and idle.
    pub(super) fn new(site: &Site, now: Timestamp) -> anyhow::Result<Self> {
        crate::sys::heap::share_between_threads();
        let mut problems = Vec::new();
        let nodes = nodes::parse(&Source::new("nodes", &site.nodes), &mut problems);
        let lines = maui_cfg::parse(&Source::new("maui.cfg", &site.maui_cfg), &mut problems).lines;
        let devices = gres_conf::parse(&Source::new("gres.conf", &site.gres_conf), &mut problems);
        let reading = crate::policy::read_site(&lines, devices, Some(&nodes));
        problems.extend(reading.problems);
        ensure!(problems.is_empty(), "{}", problems.iter().take(5).join("\n"));

        let stored = Stored { cluster: Cluster::new("head".into()), applied: None };
        let declared = Declared { policy: reading.policy, nodes, qmgr: None, problems };
        let batch =
            Batch::resume(stored, declared, Setup::Cluster, Zone::utc(), now, &mut Vec::new());
        let random = fastrand::Rng::with_seed(42);
        let mut stage = Self { batch, now, random, gigabytes: site.gigabytes };
        stage.hear_from_moms()?;
        Ok(stage)
    }

    /// One whole pass, which is not carried out. Gives how many jobs it starts and reserves for.
    pub fn pass(&self) -> (usize, usize) {
        let plan = Pass::run(self.batch.view(), self.now).into_plan();
        (plan.starts.len(), plan.memory.reserved.len())
    }

    /// As the first pass after a start or a reload, to which none has left anything.
    pub fn first_pass(&self) -> usize {
        let view = crate::sched::View { memory: <_>::default(), ..self.batch.view().clone() };
        Pass::run(&view, self.now).into_plan().starts.len()
    }

    pub fn running(&self) -> usize {
        self.batch.view().cluster.running().count()
    }

    pub fn queued(&self) -> usize {
        let jobs = self.batch.view().cluster.jobs.values();
        jobs.filter(|job| matches!(job.state, JobState::Queued { .. })).count()
    }

    pub fn percent_busy(&self) -> u64 {
        let view = self.batch.view();
        let all: u64 = view.inventory.hosts().map(|(_, it)| it.capacity.get(Slot::CORES)).sum();
        100 * view.cluster.running().map(|(job, _)| job.request.cores()).sum::<u64>() / all
    }

    fn hear_from_moms(&mut self) -> anyhow::Result<()> {
        let sizes =
            ["physmem", "totmem", "availmem"].map(|it| format!("{it}={}gb", self.gigabytes));
        let items = sizes.iter().map(String::as_str).chain(["loadave=0", "lanai=1"]);
        let status =
            NodeStatus { ports: MomPorts::default(), items: items.map(Into::into).collect() };
        for node in self.batch.view().cluster.nodes.clone() {
            self.batch.report(node.name(), &status, self.now)?;
        }
        self.batch.take_effects(self.now);
        Ok(())
    }

    /// Runs a pass and carries it out, but for preemptions. Gives how many jobs it has started.
    pub(super) fn start_jobs(&mut self) -> usize {
        self.batch.take_effects(self.now);
        let plan = Pass::run(self.batch.view(), self.now).into_plan();
        let count = plan.starts.len();
        self.carry_out(Plan { preemptions: Vec::new(), ..plan });
        count
    }

    pub(super) fn carry_out(&mut self, plan: Plan) {
        self.batch.carry_out(plan, self.now);
        for order in self.batch.take_effects(self.now).orders {
            if let Errand::Start(job) = order.errand {
                let present = Delivery::Present { session: None };
                self.batch.delivered(Attempt::of(&job), present, self.now);
            }
        }
        self.batch.take_effects(self.now);
    }

    /// Five minutes on, ten jobs end.
    pub(super) fn end_ten_jobs(&mut self) -> anyhow::Result<()> {
        self.now = self.now + Seconds(300);
        self.hear_from_moms()?;
        self.batch.tick(self.now);
        while self.start_jobs() > 0 {}
        let view = self.batch.view().clone();
        for (job, run) in view.cluster.running().step_by(self.running() / 10).take(10) {
            let node = run.allocation.first_host().context("a job has no host")?;
            self.batch.ended(job.id, node, Obituary::read(0, &[]), self.now);
        }
        self.batch.take_effects(self.now);
        ensure!(self.pass().0 > 0, "the pass starts no job, so its time would say little");
        Ok(())
    }

    pub(super) fn submit(
        &mut self,
        user: u64,
        group: u64,
        attributes: &[Attribute],
    ) -> anyhow::Result<JobId> {
        let user = format!("u{user}").as_str().into();
        let caller = Caller { user, host: "head".into(), standing: Standing::Local };
        let group = format!("g{group}").as_str().into();
        let submitter = Submitter { caller, is_root: false, group, other_groups: Vec::new() };
        let admitted = self.batch.admit(&submitter, "", attributes, self.now)?;
        let id = admitted.job.id;
        self.batch.receive(admitted)?;
        self.batch.finish_arrival(id)?;
        Ok(id)
    }
}
