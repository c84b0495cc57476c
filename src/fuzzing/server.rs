//! Input that goes on past its parser, into a server and its passes.

use std::hint::black_box;

use super::{NOW, try_all};
use crate::batch::maui::{Asked, Message};
use crate::batch::{
    self, Alteration, Attempt, Batch, Caller, Declared, Delivery, Errand, Event, Obituary, Setup,
    Standing, Stored, Submitter, accounting, mail, status, workload,
};
use crate::model::{Cluster, Finished, MomPorts, Seconds, Timestamp, Zone};
use crate::sched::Pass;
use crate::syntax::{Source, assignments, gres_conf, maui_cfg, nodes, qmgr};
use crate::wire::{Attribute, NodeStatus, Rejection};

pub(super) const NODES: &str = "n1 np=4 gpus=2 ib\nn2 np=2";
pub(super) const POLICY: &str =
    "NODECFG[GLOBAL] GRES=lic:2\nNODECFG[DEFAULT] GRES=disk:4\nRESCTLPOLICY ANY";
/// A larger cluster or array is slow without being wrong.
const MOST: usize = 200;

pub(super) struct Server {
    pub batch: Batch,
    pub now: Timestamp,
    /// For the next qsub, qalter or qselect.
    attributes: Vec<Attribute>,
}

/// Paragraphs that end in `%%` are maui.cfg, nodes, gres.conf and qmgr. Jobs then run on that site.
pub fn site(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let mut files = text.split("%%\n");
    let files =
        ["", NODES, "", ""].map(|usual| files.next().filter(|it| !it.is_empty()).unwrap_or(usual));
    if let Some(mut server) = Server::new(files) {
        let commands =
            "qsub\n-l nodes=1:ppn=4:gpus=1,walltime=600\nqsub\n-l nodes=2\nqsub\nwait 90\nend 0";
        commands.lines().for_each(|line| drop(server.obey(line)));
        server.show();
    }
}

/// One command in each line; `.fuzz/examples/server` has them all.
pub fn server(bytes: &[u8]) {
    let limit = format!(
        "create queue batch queue_type = e, enabled = true, started = true
        set server default_queue = batch, max_job_array_size = {MOST}"
    );
    if let Some(mut server) = Server::new([POLICY, NODES, "", &limit]) {
        String::from_utf8_lossy(bytes).lines().take(12).for_each(|line| drop(server.obey(line)));
        server.show();
    }
}

fn owner() -> Submitter {
    let caller = Caller { user: "ann".into(), host: "head".into(), standing: Standing::Owner };
    Submitter { caller, is_root: false, group: "ann".into(), other_groups: Vec::new() }
}

pub(super) fn declare([policy, listed, devices, commands]: [&str; 4]) -> Option<Declared> {
    let mut problems = Vec::new();
    let lines = maui_cfg::parse(&Source::new("maui.cfg", policy), &mut problems).lines;
    let nodes = nodes::parse(&Source::new("nodes", listed), &mut problems);
    let devices = gres_conf::parse(&Source::new("gres.conf", devices), &mut problems);
    let qmgr = Some(qmgr::changes(&Source::new("qmgr", commands), &mut problems));
    (nodes.len() <= MOST).then_some(())?;
    let reading = crate::policy::read_site(&lines, devices, Some(&nodes));
    let qmgr = qmgr.filter(|commands| !commands.is_empty());
    Some(Declared { policy: reading.policy, nodes, qmgr, problems: Vec::new() })
}

impl Server {
    fn new(files: [&str; 4]) -> Option<Self> {
        let mut server = Self::resume(Cluster::new("head".into()), declare(files)?);
        server.hear_from_moms("physmem=64gb");
        Some(server)
    }

    pub fn resume(cluster: Cluster, declared: Declared) -> Self {
        let (stored, problems) = (Stored { cluster, applied: None }, &mut Vec::new());
        let batch = Batch::resume(stored, declared, Setup::Sandbox, Zone::utc(), NOW, problems);
        Self { batch, now: NOW, attributes: Vec::new() }
    }

    fn hear_from_moms(&mut self, items: &str) {
        let items = items.split(' ').map(Into::into).collect();
        let status = NodeStatus { ports: MomPorts::default(), items };
        for node in self.batch.view().cluster.nodes.clone() {
            try_all!(self.batch.report(node.name(), &status, self.now));
        }
        self.schedule();
    }

    pub fn obey(&mut self, line: &str) -> Result<(), Rejection> {
        let (verb, rest) = line.split_once(' ').unwrap_or((line, ""));
        let (id, more) = rest.split_once(' ').map_or((rest, None), |(id, more)| (id, Some(more)));
        let (owner, batch, now) = (&owner(), &mut self.batch, self.now);
        let (caller, given) = (&owner.caller, &mut self.attributes);
        match verb {
            "-l" => given.extend(
                (assignments::resources(rest.as_bytes()).iter().flatten())
                    .map(|(name, value)| Attribute::resource("Resource_List", name, value)),
            ),
            "-W" => given.extend(rest.split_once('=').map(|(name, it)| Attribute::new(name, it))),
            "qsub" => {
                let admitted = batch.admit(owner, rest, &std::mem::take(given), now)?;
                let id = admitted.job.id;
                batch.receive(admitted)?;
                batch.finish_arrival(id)?;
            }
            "qalter" => {
                let changes = &std::mem::take(given);
                batch.alter(
                    caller,
                    id,
                    &Alteration { changes, owner, variables: "".into() },
                    now,
                )?;
            }
            "qselect" => drop(batch::select(batch.view(), caller, &std::mem::take(given), now)?),
            "qdel" => batch.delete(caller, id, more, now)?,
            "qhold" => batch.hold(caller, id, &std::mem::take(given), now)?,
            "qrls" => batch.release(caller, id, &std::mem::take(given), now)?,
            "qrerun" => batch.rerun_for(caller, id, more, now)?,
            "qstat" => drop(status::jobs_named(batch.view(), caller, id)?),
            "qrun" => drop(batch.run_job(caller, id, more.unwrap_or_default(), now)?),
            "qmgr" => {
                for (_, change) in qmgr::changes(&Source::new("qmgr", rest), &mut Vec::new()) {
                    batch.manage(caller, &change, now)?;
                }
            }
            "maui" => match Message::read(rest)? {
                Message::Question(it) => {
                    drop(it.answer(&Asked { view: batch.view(), caller, now })?)
                }
                Message::Instruction(it) => drop(it.carry_out(batch, caller, now)?),
                _ => {}
            },
            "status" => self.hear_from_moms(rest),
            "wait" => self.now = now + Seconds(rest.parse::<u16>().unwrap_or(1).into()),
            "end" => {
                let job = batch.view().cluster.find_job(id).cloned();
                let host = job.as_ref().and_then(|job| job.running()?.allocation.first_host());
                let used = more.and_then(|it| it.split_once('='));
                let used =
                    used.map(|(name, value)| Attribute::resource("resources_used", name, value));
                if let Some((job, host)) = job.as_ref().zip(host) {
                    batch.ended(job.id, host, Obituary::read(0, used.as_slice()), now);
                }
            }
            _ => {}
        }
        if !verb.starts_with('-') {
            self.schedule();
        }
        Ok(())
    }

    fn schedule(&mut self) {
        self.batch.tick(self.now);
        self.take_effects();
        let plan = Pass::run(self.batch.view(), self.now).into_plan();
        self.batch.carry_out(plan, self.now);
        self.take_effects();
    }

    /// Writes what the daemon would, and has every start succeed.
    fn take_effects(&mut self) {
        let (effects, now) = (self.batch.take_effects(self.now), self.now);
        for event in &effects.events {
            let (Event::Job(step, job), view) = (event, self.batch.view()) else { continue };
            try_all!(
                event.to_string(),
                accounting::record(step, job, view, now),
                mail::compose(step, job, view),
                Finished::of(job).map(|finished| workload::record(finished, view)),
                job.running().map(|run| batch::attributes_for_mom(view, "head", job, run, b"")),
            );
        }
        for order in effects.orders {
            if let Errand::Start(job) = order.errand {
                self.batch.delivered(Attempt::of(&job), Delivery::Present { session: None }, now);
            }
        }
    }

    pub fn show(&self) {
        let (view, now) = (self.batch.view(), self.now);
        let pass = Pass::run(view, now);
        try_all!(
            status::server(view, &[], ""),
            status::queues(view, "", &[]),
            status::nodes(view, "", &[])
        );
        for job in view.cluster.jobs.values().take(4) {
            let wait = pass.explain(job).map(|wait| wait.describe(&view.zone));
            try_all!(wait, status::job(view, job, &[], now, || None));
        }
    }
}
