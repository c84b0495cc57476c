//! A site's server, made ready for a replay, and submitting to it.

use itertools::Itertools;

use super::Workload;
use crate::batch::{Batch, Caller, Declared, Setup, Standing, Stored, Submitter};
use crate::model::{Cluster, JobId, Key, MomPorts, QueueName, Timestamp, Zone};
use crate::sched::View;
use crate::syntax::Diagnostic;
use crate::syntax::trace::Record;
use crate::wire::{Attribute, Manage, NodeStatus, ObjectKind, Rejection, Verb};

const SERVER: &str = "localhost";

pub struct Stage {
    pub(super) batch: Batch,
    /// Without a qmgr file, a site has the queues that its jobs name.
    has_own_queues: bool,
}

/// As in a sandbox, the server's lists of users and hosts keep nobody out.
fn caller(user: &str) -> Caller {
    Caller { user: user.into(), host: SERVER.into(), standing: Standing::Owner }
}

impl Stage {
    /// With every node up, and scheduling on. Adds to `problems` those of the qmgr file.
    pub fn new(
        declared: Declared,
        zone: Zone,
        now: Timestamp,
        problems: &mut Vec<Diagnostic>,
    ) -> Result<Self, Rejection> {
        let has_own_queues = declared.qmgr.is_some();
        let stored = Stored { cluster: Cluster::new(SERVER.into()), applied: None };
        let batch = Batch::resume(stored, declared, Setup::Sandbox, zone, now, problems);
        let mut stage = Self { batch, has_own_queues };
        let settings = [("scheduling", "True"), ("keep_completed", "0")];
        stage.manage(Verb::Set, ObjectKind::Server, "", &settings, now)?;
        stage.batch.take_effects(now);
        // It measures nothing, so a node has what the site declares.
        let items = vec![format!("{}=1", NodeStatus::LANAI_KEY)];
        let status = NodeStatus { ports: MomPorts::default(), items };
        for node in stage.view().cluster.nodes.clone() {
            stage.batch.report(node.name(), &status, now)?;
        }
        stage.batch.take_effects(now);
        stage.batch.stop_patrols();
        Ok(stage)
    }

    pub fn view(&self) -> &View {
        self.batch.view()
    }

    fn manage(
        &mut self,
        verb: Verb,
        kind: ObjectKind,
        name: &str,
        settings: &[(&str, &str)],
        now: Timestamp,
    ) -> Result<(), Rejection> {
        let attributes = settings.iter().map(|(key, value)| Attribute::new(key, value)).collect();
        let command = Manage { verb, kind, name: name.into(), attributes };
        self.batch.manage(&caller("root"), &command, now).map(drop)
    }

    pub(super) fn add_queues_of(&mut self, workload: &Workload) {
        if self.has_own_queues {
            return;
        }
        let (now, open) = (
            workload.start(),
            [("queue_type", "Execution"), ("enabled", "True"), ("started", "True")],
        );
        for name in workload.jobs.iter().filter_map(|(_, job)| job.queue.as_ref()).unique() {
            // It may be there, or have a name that no queue can have. Its jobs then tell.
            let _ = self.manage(Verb::Create, ObjectKind::Queue, name.as_str(), &open, now);
        }
        self.batch.take_effects(now);
    }

    /// Whether a user could name the queue.
    pub(super) fn is_open(&self, name: &QueueName) -> bool {
        self.view().cluster.queue(name).is_some_and(|it| !it.settings.flag(Key::FromRouteOnly))
    }

    /// To the job's own queue, else to the default one, else to the first that takes it.
    pub(super) fn submit(&mut self, job: &Record, now: Timestamp) -> Result<JobId, Rejection> {
        let resource = |name, value| Attribute::resource("Resource_List", name, value);
        let mut attributes = job.resources.iter().map(|it| resource(&it.0, &it.1)).collect_vec();
        attributes
            .extend(job.walltime.map(|it| Attribute::resource("Resource_List", "walltime", it.0)));
        attributes.extend(job.account.iter().map(|it| Attribute::new("Account_Name", it)));
        attributes.extend(job.extensions.iter().map(|it| Attribute::new("x", it)));
        let submitter = Submitter {
            caller: caller(job.user.as_str()),
            is_root: false,
            group: job.group.clone(),
            other_groups: Vec::new(),
        };
        let cluster = &self.view().cluster;
        let default = || cluster.settings.text(Key::DefaultQueue).map(QueueName::from);
        let named = job.queue.clone().filter(|it| self.is_open(it));
        let queues = match named.or_else(|| default().filter(|it| self.is_open(it))) {
            Some(queue) => vec![queue],
            None => cluster.queues.iter().map(|queue| queue.name.clone()).collect(),
        };
        let mut admit = |queue: &str| self.batch.admit(&submitter, queue, &attributes, now);
        let mut queues = queues.iter().map(QueueName::as_str);
        let admitted = admit(queues.next().unwrap_or_default())
            .or_else(|refusal| queues.find_map(|queue| admit(queue).ok()).ok_or(refusal))?;
        let id = admitted.job.id;
        self.batch.receive(admitted)?;
        self.batch.finish_arrival(id)?;
        Ok(id)
    }
}
