//! Taking up the stored state, and the site's files over it.
//!
//! The files say what a site wants, and qmgr changes it while the server runs. So a start applies
//! only what has changed in the files since the last one.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Attempt, Batch, Change, Effects, Setup, Timer};
use crate::model::{Cluster, HostName, JobState, Key, Node, NodeSpec, RunStage, Timestamp, Zone};
use crate::policy::{Mode, Policy};
use crate::sched::View;
use crate::syntax::{Diagnostic, Severity, Source, Span, qmgr};
use crate::wire::{Code, Manage, Verb};

/// What a new server has before its site's commands.
const FIRST_SETTINGS: &str = "set server scheduling = true, keep_completed = 300";
const WITHOUT_QMGR_FILE: &str = "
    create queue batch queue_type = execution, enabled = true, started = true
    set server default_queue = batch, query_other_jobs = true";

pub struct Stored {
    pub cluster: Cluster,
    /// `None` for a new store.
    pub applied: Option<AppliedFiles>,
}

/// The site's files as they were at the last start.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct AppliedFiles {
    nodes: Vec<NodeSpec>,
    qmgr: Option<String>,
    #[serde(default)]
    pub(super) amendments: Vec<super::reload::Amendment>,
    /// When Maui wrote the maui.ck that was last taken over.
    #[serde(default)]
    pub(super) checkpoint: Option<Timestamp>,
}

impl AppliedFiles {
    /// So that the next start applies all of the site's files.
    pub(super) fn without_files(self) -> Self {
        Self { nodes: Vec::new(), qmgr: None, ..self }
    }
}

/// What the site's files say now.
pub struct Declared {
    pub policy: Policy,
    pub nodes: Vec<NodeSpec>,
    pub qmgr: Option<Vec<(Span, Manage)>>,
    /// What was found in reading them.
    pub problems: Vec<Diagnostic>,
}

impl Declared {
    /// Those of reading the files, and the commands of the qmgr file that a new server refuses.
    pub(super) fn errors(&self) -> Vec<Diagnostic> {
        let mut problems = self.problems.clone();
        let mut trial = Batch::new(
            Cluster::new("localhost".into()),
            Setup::Cluster,
            Zone::utc(),
            Timestamp::default(),
        );
        trial.apply_nodes_file(&[], &self.nodes);
        trial.run_builtin(WITHOUT_QMGR_FILE, Timestamp::default(), &mut problems);
        trial.run_commands(
            self.qmgr.as_deref().unwrap_or_default(),
            Timestamp::default(),
            &mut problems,
        );
        problems.retain(|problem| problem.severity == Severity::Error);
        problems
    }
}

impl Batch {
    /// Adds to `problems` the commands of the qmgr file that are refused or only stored.
    pub fn resume(
        Stored { cluster, applied }: Stored,
        declared: Declared,
        setup: Setup,
        zone: Zone,
        now: Timestamp,
        problems: &mut Vec<Diagnostic>,
    ) -> Self {
        let mut batch = Self::new(cluster, setup, zone, now);
        batch.resume_statistics(now);
        if applied.is_none() {
            batch.run_builtin(FIRST_SETTINGS, now, problems);
            if declared.qmgr.is_none() {
                batch.run_builtin(WITHOUT_QMGR_FILE, now, problems);
            }
        }
        batch.applied = applied.unwrap_or_default();
        let errors = declared.errors();
        batch.apply_files(declared, errors, now, problems);
        batch.effects.changes.push(Change::ServerName(batch.view.cluster.server.clone()));
        batch.view.paused =
            setup == Setup::Cluster && batch.view.policy.operation.mode() == Mode::Test;
        batch.take_up_jobs(now);
        batch.take_up_conditions();
        batch.expire_reservations(now);
        batch
    }

    pub(super) fn new(cluster: Cluster, setup: Setup, zone: Zone, now: Timestamp) -> Self {
        Self {
            meter: super::fairshare::Meter::resume(&cluster, now),
            view: View::new(cluster, Policy::default(), zone, now),
            setup,
            applied: AppliedFiles::default(),
            tolerated: Vec::new(),
            timers: BTreeSet::from([(now, Timer::CheckNodes), (now, Timer::RefreshRanks)]),
            departed: BTreeSet::new(),
            deferred: HashMap::new(),
            agenda: <_>::default(),
            mirror: <_>::default(),
            vigil: <_>::default(),
            census: <_>::default(),
            commons: <_>::default(),
            reconfigured: true,
            effects: Effects::default(),
        }
    }

    pub(super) fn apply_files(
        &mut self,
        declared: Declared,
        errors: Vec<Diagnostic>,
        now: Timestamp,
        problems: &mut Vec<Diagnostic>,
    ) {
        self.tolerated = errors.into_iter().map(|error| error.message).collect();
        self.adopt_policy(declared.policy);
        let before = std::mem::replace(&mut self.applied.nodes, declared.nodes.clone());
        self.apply_nodes_file(&before, &declared.nodes);
        let commands = declared.qmgr.unwrap_or_default();
        let qmgr = commands.first().map(|(span, _)| span.source.text.clone());
        if std::mem::replace(&mut self.applied.qmgr, qmgr.clone()) != qmgr {
            self.run_commands(&commands, now, problems);
        }
        self.effects.changes.push(Change::Applied(self.applied.clone()));
    }

    pub(super) fn run_builtin(
        &mut self,
        commands: &str,
        now: Timestamp,
        problems: &mut Vec<Diagnostic>,
    ) {
        let commands = qmgr::changes(&Source::new("built-in settings", commands), problems);
        self.run_commands(&commands, now, problems);
    }

    fn run_commands(
        &mut self,
        commands: &[(Span, Manage)],
        now: Timestamp,
        problems: &mut Vec<Diagnostic>,
    ) {
        for (span, command) in commands {
            let result = match self.configure(command, now) {
                // An edited file is run again from its start.
                Err(it) if matches!(it.code, Code::QUEUE_EXISTS | Code::NODE_EXISTS) => {
                    self.configure(&Manage { verb: Verb::Set, ..command.clone() }, now)
                }
                result => result,
            };
            match result {
                Ok(warning) => problems.extend(warning.map(|warning| span.warning(warning))),
                Err(refusal) => problems.push(span.error(refusal.text.replacen(" MSG=", ": ", 1))),
            }
        }
        let cluster = &self.view.cluster;
        let default = cluster.settings.text(Key::DefaultQueue);
        if let (Some(name), Some((span, _))) = (default, commands.last())
            && cluster.queue(&name.into()).is_none()
        {
            problems.push(
                span.warning(format!("default_queue is {name}, but no such queue is created")),
            );
        }
    }

    fn apply_nodes_file(&mut self, before: &[NodeSpec], now: &[NodeSpec]) {
        let before: HashMap<&HostName, &NodeSpec> =
            before.iter().map(|it| (&it.name, it)).collect();
        let mut stored: HashMap<HostName, Arc<Node>> = self
            .view
            .cluster
            .nodes
            .iter()
            .map(|node| (node.name().clone(), node.clone()))
            .collect();
        let mut nodes = Vec::new();
        for spec in now {
            let node = stored.remove(&spec.name);
            if before.get(&spec.name) == Some(&spec) {
                nodes.extend(node);
                continue;
            }
            let old = node.map_or_else(|| Node::new(spec.clone()), |node| (*node).clone());
            let node = Arc::new(Node { spec: spec.clone(), ..old });
            self.effects.changes.push(Change::Node(node.clone()));
            nodes.push(node);
        }
        let mut leaving = Vec::new();
        for node in
            self.view.cluster.nodes.clone().iter().filter(|node| stored.contains_key(node.name()))
        {
            match (before.contains_key(node.name()), self.job_on(node.name())) {
                (false, _) => nodes.push(node.clone()),
                (true, None) => leaving.push(self.dismiss(node)),
                // Its jobs must still be able to end.
                (true, Some(_)) => {
                    let note =
                        Some("no longer in the nodes file; delete it once it is empty".into());
                    let node = Arc::new(Node { offline: true, note, ..(**node).clone() });
                    leaving.push(Change::Node(node.clone()));
                    nodes.push(node);
                }
            }
        }
        self.effects.changes.extend(leaving);
        self.view.cluster.nodes = nodes.into();
        self.nodes_changed();
    }

    fn take_up_jobs(&mut self, now: Timestamp) {
        // Jobs that ended while the server was away get time to say so.
        self.timers.insert((now + super::life::STATUS_AGE, Timer::Enforce));
        for job in self.view.cluster.jobs.clone().values() {
            self.plan_pardon(job, now);
            match &job.state {
                JobState::Arriving => self.break_off_arrival(job.id),
                JobState::Running(run) if run.stage == RunStage::Sending => {
                    self.inquire(Attempt::of(job))
                }
                JobState::Running(_) => self.pursue(Attempt::of(job), now),
                JobState::Complete(outcome) => self.plan_to_forget(job, outcome.ended),
                JobState::Queued { .. } => {}
            }
        }
    }
}

/// What a new server would make of the site's files.
pub fn dry_run(declared: Declared, problems: &mut Vec<Diagnostic>) -> View {
    let stored = Stored { cluster: Cluster::new("localhost".into()), applied: None };
    let now = Timestamp::default();
    let mut batch = Batch::resume(stored, declared, Setup::Cluster, Zone::utc(), now, problems);
    batch.take_effects(now);
    batch.view
}
