//! Taking over what a stopped Torque 6.1 has saved.
//!
//! [`import`] turns a [`SavedState`] into the [`Change`]s that put it into a store. Settings go the
//! way of qmgr's, and jobs are resolved as at qsub, but no queue's rules are applied to them again.

mod arrays;
mod job;
mod run;
mod scheduler;

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;

use super::attach::Groups;
use super::{Batch, Change, Declared, Setup, Stored};
use crate::model::{Cluster, HostName, JobId, MomKind, Node, NodeSpec, Timestamp, UserName, Zone};
use crate::sched::View;
use crate::syntax::Severity;
use crate::syntax::checkpoint::Checkpoint;
use crate::syntax::torque_state::Record;
use crate::wire::{Attribute, Code, Manage, ObjectKind, Verb};

/// The bit of a node's saved state.
const OFFLINE: u32 = 1;

#[derive(Default)]
pub struct SavedState {
    pub server: Record,
    pub queues: Vec<Record>,
    pub nodes: Vec<NodeSpec>,
    /// Lines of a node's name and the bits of its state.
    pub node_states: String,
    /// Lines of a node's name and its note.
    pub node_notes: String,
    /// With the members of arrays, and their templates.
    pub jobs: Vec<SavedJob>,
    pub arrays: Vec<Record>,
    /// Why each file of a job or an array that cannot be read cannot.
    pub damaged: Vec<String>,
}

pub struct SavedJob {
    pub record: Record,
    /// A member has none of its own.
    pub script: Option<Vec<u8>>,
}

/// The host that the server will run on.
pub struct Destination<'a> {
    /// What its store has, which is no job.
    pub cluster: Cluster,
    pub declared: Declared,
    /// The store of `lanai attach`, if that has been the site's scheduler.
    pub attached: Option<&'a Stored>,
    pub checkpoint: Option<&'a Checkpoint>,
    pub groups: &'a dyn Fn(&UserName) -> Option<Groups>,
    pub zone: Zone,
    pub now: Timestamp,
}

pub struct Imported {
    /// As the server will be, with the site's files applied.
    pub view: View,
    pub changes: Vec<Change>,
    /// What is not quite as it was.
    pub notes: Vec<String>,
    /// The jobs that are not carried over, each with the reason.
    pub left_behind: Vec<String>,
}

struct Import<'a> {
    batch: Batch,
    attached: Option<&'a Stored>,
    groups: &'a dyn Fn(&UserName) -> Option<Groups>,
    now: Timestamp,
    notes: Vec<String>,
    left_behind: Vec<String>,
}

pub fn import(saved: &SavedState, destination: Destination) -> Imported {
    let Destination { mut cluster, declared, attached, checkpoint, groups, zone, now } =
        destination;
    let dropped = cluster.nodes.iter().map(|node| Change::DropNode(node.name().clone()));
    let mut changes = dropped.collect_vec();
    let stock = |spec: &NodeSpec| Node { mom: MomKind::Stock, ..Node::new(spec.clone()) };
    cluster.nodes = saved.nodes.iter().map(stock).map(Arc::new).collect();
    (cluster.settings, cluster.queues) = <_>::default();
    cluster.server = server_name(saved).unwrap_or(cluster.server);
    let next = saved.server.field::<u32>("nextjobid").map(|number| JobId(number.into()));
    cluster.next_job = cluster.next_job.max(next.unwrap_or_default());

    let mut batch = Batch::new(cluster, Setup::Cluster, zone, now);
    let applied = attached.and_then(|stored| stored.applied.clone());
    batch.applied = applied.unwrap_or_default().without_files();
    let (notes, left_behind) = (Vec::new(), saved.damaged.clone());
    let mut import = Import { batch, attached, groups, now, notes, left_behind };
    import.take_settings(saved);
    import.apply_site(declared);
    import.batch.effects.changes.clear();
    import.take_jobs(saved);
    import.take_scheduler_state(checkpoint);

    let Import { batch: Batch { view, effects, applied, .. }, notes, left_behind, .. } = import;
    let cluster = &view.cluster;
    changes.extend(effects.changes);
    changes.extend(cluster.nodes.iter().cloned().map(Change::Node));
    changes.extend([
        Change::ServerName(cluster.server.clone()),
        Change::NextJob(cluster.next_job),
        Change::Settings(cluster.settings.clone()),
        Change::Queues(cluster.queues.clone()),
        // The server then drops no node for being absent from the nodes file that it finds.
        Change::Applied(applied.without_files()),
    ]);
    changes.extend(cluster.jobs.values().cloned().map(Change::Job));
    changes.extend(cluster.arrays.values().cloned().map(Change::Array));
    Imported { view, changes, notes, left_behind }
}

/// The name that the moms know the jobs by.
fn server_name(saved: &SavedState) -> Option<HostName> {
    let of_jobs = saved.jobs.iter().find_map(|job| job.record.attribute::<String>("server"));
    let name = of_jobs.or_else(|| saved.server.attribute("server_name"))?;
    name.split(':').next().map(Into::into)
}

impl Import<'_> {
    fn take_settings(&mut self, saved: &SavedState) {
        self.set(ObjectKind::Server, "", &saved.server.attributes);
        for queue in &saved.queues {
            let name: String = queue.field("name").unwrap_or_default();
            let (verb, kind) = (Verb::Create, ObjectKind::Queue);
            let create = Manage { verb, kind, name: name.clone(), attributes: Vec::new() };
            match self.batch.configure(&create, self.now) {
                Ok(_) => self.set(kind, &name, &queue.attributes),
                Err(it) => self.notes.push(format!("queue {name} is left out: {}", it.detail())),
            }
        }
        for (node, bits) in saved.node_states.lines().filter_map(|line| line.split_once(' ')) {
            if bits.trim().parse::<u32>().is_ok_and(|bits| bits & OFFLINE != 0) {
                self.set(ObjectKind::Node, node, &[Attribute::new("state", "offline")]);
            }
        }
        for (node, note) in saved.node_notes.lines().filter_map(|line| line.split_once(' ')) {
            self.set(ObjectKind::Node, node, &[Attribute::new("note", note)]);
        }
    }

    /// One at a time, so that an attribute that is refused costs no other.
    fn set(&mut self, kind: ObjectKind, name: &str, attributes: &[Attribute]) {
        let subject = format!("{kind} {name}");
        for attribute in attributes {
            let attributes = vec![attribute.clone()];
            let change = Manage { verb: Verb::Set, kind, name: name.into(), attributes };
            let note = match self.batch.configure(&change, self.now) {
                Ok(warning) => warning,
                Err(refusal) if refusal.code == Code::READ_ONLY => None,
                Err(refusal) => {
                    let (name, value) = (attribute.full_name(), &attribute.value);
                    Some(format!("{name} = {value} is left out: {}", refusal.detail()))
                }
            };
            self.notes.extend(note.map(|note| format!("{}: {note}", subject.trim_end())));
        }
    }

    /// As at every start of the server.
    fn apply_site(&mut self, declared: Declared) {
        if let Some((span, _)) = declared.qmgr.iter().flatten().next() {
            let file = &span.source.name;
            self.notes.push(format!("the site's file {file} is applied over Torque's settings"));
        }
        let mut problems = declared.problems.clone();
        self.batch.apply_files(declared, Vec::new(), self.now, &mut problems);
        let errors = problems.iter().filter(|problem| problem.severity == Severity::Error);
        self.notes.extend(errors.map(ToString::to_string));
        self.batch.take_inventory();
    }

    fn id_in(&mut self, record: &Record, field: &str) -> Option<JobId> {
        let name: String = record.field(field).unwrap_or_default();
        let id = name.split('.').next().and_then(|id| id.parse().ok());
        if id.is_none() {
            self.left_behind.push(format!("job {name:?}: Lanai's ids are numbers below 2^32"));
        }
        id
    }

    fn take_jobs(&mut self, saved: &SavedState) {
        let jobs: BTreeMap<JobId, &SavedJob> = saved
            .jobs
            .iter()
            .filter_map(|it| Some((self.id_in(&it.record, "jobid")?, it)))
            .collect();
        let cluster = &mut self.batch.view.cluster;
        let after_last = jobs.last_key_value().map(|(id, _)| JobId(id.number() + 1));
        cluster.next_job = cluster.next_job.max(after_last.unwrap_or_default());

        for array in &saved.arrays {
            if let Some(id) = self.id_in(array, "parent_id") {
                self.take_array(id.as_array(), array, &jobs);
            }
        }
        let plain = jobs.iter().filter(|(id, _)| !id.is_array());
        for (id, job) in plain.sorted_by_cached_key(|(_, job)| run::turn(&job.record)) {
            self.take_job(*id, job);
        }
        for (id, job) in &jobs {
            self.take_dependencies(*id, &job.record);
        }
    }
}
