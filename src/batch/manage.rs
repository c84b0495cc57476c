//! qmgr's and pbsnodes' changes to the server, queues and nodes. Each is made whole or not at all.

use std::sync::Arc;

use itertools::Itertools;
use smol_str::SmolStr;

use super::access::{Caller, Role};
use super::attributes::{self, Idle, Table, edit_list, unknown_attribute};
use super::resources::bad_value;
use super::submission::checked_text;
use super::{Batch, Change, Errand};
use crate::model::{
    HostName, JobId, JobState, Key, MomPorts, Node, NodeSpec, PowerState, Queue, QueueName,
    Settings, Timestamp,
};
use crate::syntax::values::host_name;
use crate::wire::{Attribute, Code, Manage, ObjectKind, Operator, Rejection, Verb};

const NODE_ATTRIBUTES: [&str; 8] = [
    "np",
    "gpus",
    "properties",
    "state",
    "power_state",
    "note",
    "mom_service_port",
    "mom_manager_port",
];
/// Torque's others. Its `print node` writes even what a mom reports, and that must read back.
const IDLE_OF_NODES: &str = "TTL acl dedicated_cores dedicated_numa_nodes dedicated_sockets \
    dedicated_threads gpu_status jobs mic_status mics num_node_boards numa_board_str \
    numa_gpu_node_str requestid status total_cores total_numa_nodes total_sockets total_threads";

impl Batch {
    /// Gives a warning if an attribute is not in force.
    pub fn manage(
        &mut self,
        caller: &Caller,
        request: &Manage,
        now: Timestamp,
    ) -> Result<Option<String>, Rejection> {
        let everyday = |change: &Attribute| {
            matches!(change.name.as_str(), "state" | "note" | "enabled" | "started" | "scheduling")
        };
        let for_operators = matches!(request.verb, Verb::Set | Verb::Unset)
            && request.attributes.iter().all(everyday);
        caller.require(if for_operators { Role::Operator } else { Role::Manager }, &self.view)?;
        self.configure(request, now)
    }

    pub(super) fn configure(
        &mut self,
        request: &Manage,
        now: Timestamp,
    ) -> Result<Option<String>, Rejection> {
        let Manage { verb, kind, name, attributes } = request;
        let as_verb = |change: &Attribute| match verb {
            Verb::Unset => change.clone().with(Operator::Unset),
            _ => change.clone(),
        };
        let changes = attributes.iter().map(as_verb).collect_vec();
        let idle = match (kind, verb) {
            (ObjectKind::Server, Verb::Set | Verb::Unset) => self.change_server(&changes)?,
            (ObjectKind::Queue, Verb::Create) => self.create_queue(name, &changes, now)?,
            (ObjectKind::Queue, Verb::Delete) => self.delete_queue(&name.as_str().into())?,
            (ObjectKind::Queue, _) => self.change_queues(name, &changes, now)?,
            (ObjectKind::Node, Verb::Create) => self.create_node(name, &changes)?,
            (ObjectKind::Node, Verb::Delete) => self.delete_node(&name.as_str().into())?,
            (ObjectKind::Node, _) => self.change_nodes(name, &changes)?,
            _ => {
                return Err(
                    Code::INVALID_REQUEST.because(format!("that cannot be done to a {kind}"))
                );
            }
        };
        (self.effects.wants_pass, self.agenda.routes) = (true, true);
        Ok((!idle.is_empty()).then(|| idle.iter().unique().join("; ")))
    }

    fn change_server(&mut self, changes: &[Attribute]) -> Result<Vec<Idle>, Rejection> {
        let cluster = &mut self.view.cluster;
        let (mut settings, idle) = edited(&attributes::SERVER, &cluster.settings, changes)?;
        if let Some(number) = settings.count(Key::NextJobNumber) {
            if number > JobId::LAST_NUMBER {
                let last = JobId::LAST_NUMBER;
                return Err(Code::BAD_VALUE.because(format!("next_job_number is at most {last}")));
            }
            // It never goes back, so that no id is given out twice.
            cluster.next_job = cluster.next_job.max(JobId(number));
            self.effects.changes.push(Change::NextJob(cluster.next_job));
        }
        settings.0.retain(|setting| setting.name.parse() != Ok(Key::NextJobNumber));
        cluster.settings = Arc::new(settings);
        self.effects.changes.push(Change::Settings(cluster.settings.clone()));
        Ok(idle)
    }

    fn queue_position(&self, name: &QueueName) -> Result<usize, Rejection> {
        let position = self.view.cluster.queues.iter().position(|queue| queue.name == *name);
        position.ok_or_else(|| Code::UNKNOWN_QUEUE.plain())
    }

    fn create_queue(
        &mut self,
        name: &str,
        changes: &[Attribute],
        now: Timestamp,
    ) -> Result<Vec<Idle>, Rejection> {
        let plain = |c: char| c.is_ascii_alphanumeric() || "_-.".contains(c);
        if !(1..=64).contains(&name.len()) || !name.chars().all(plain) {
            return Err(bad_value(
                "a queue's name",
                name,
                "use up to 64 letters, digits, _, - and .",
            ));
        }
        if self.queue_position(&name.into()).is_ok() {
            return Err(Code::QUEUE_EXISTS.plain());
        }
        let (settings, idle) = edited(&attributes::QUEUE, &Settings::default(), changes)?;
        self.view.cluster.queues.push_back(Arc::new(Queue {
            name: name.into(),
            settings,
            modified: now,
        }));
        self.save_queues();
        Ok(idle)
    }

    /// An empty `name` is every queue.
    fn change_queues(
        &mut self,
        name: &str,
        changes: &[Attribute],
        now: Timestamp,
    ) -> Result<Vec<Idle>, Rejection> {
        let (mut queues, mut idle) = (self.view.cluster.queues.clone(), Vec::new());
        let positions = match name {
            "" => (0..queues.len()).collect(),
            _ => vec![self.queue_position(&name.into())?],
        };
        for position in positions {
            let old = &queues[position];
            let (settings, more) = edited(&attributes::QUEUE, &old.settings, changes)?;
            let queue = Queue { name: old.name.clone(), settings, modified: now };
            if old.kind().is_some() && queue.kind() != old.kind() {
                self.require_empty(&queue.name)?;
            }
            self.reconfigured |= queue.hosts() != old.hosts();
            queues.set(position, Arc::new(queue));
            idle.extend(more);
        }
        self.view.cluster.queues = queues;
        self.save_queues();
        Ok(idle)
    }

    fn delete_queue(&mut self, name: &QueueName) -> Result<Vec<Idle>, Rejection> {
        let position = self.queue_position(name)?;
        self.require_empty(name)?;
        self.view.cluster.queues.remove(position);
        self.save_queues();
        Ok(Vec::new())
    }

    fn require_empty(&self, queue: &QueueName) -> Result<(), Rejection> {
        let mut jobs = self.view.cluster.counted_jobs().map(|(job, _)| job);
        match jobs
            .find(|it| it.credentials.class == *queue && !matches!(it.state, JobState::Complete(_)))
        {
            Some(job) => {
                Err(Code::QUEUE_BUSY.because(format!("job {} is in it; wait or qdel", job.id)))
            }
            None => Ok(()),
        }
    }

    fn save_queues(&mut self) {
        self.effects.changes.push(Change::Queues(self.view.cluster.queues.clone()));
    }

    pub(super) fn known_node(&self, name: &HostName) -> Result<&Arc<Node>, Rejection> {
        self.view.node(name).ok_or_else(unknown_node)
    }

    fn create_node(&mut self, name: &str, changes: &[Attribute]) -> Result<Vec<Idle>, Rejection> {
        host_name(name).map_err(|fault| Code::BAD_VALUE.because(fault))?;
        if self.known_node(&name.into()).is_ok() {
            return Err(Code::NODE_EXISTS.plain());
        }
        let mut node = Node::new(NodeSpec::named(name.into()));
        let idle = edit_node(&mut node, changes)?;
        let node = Arc::new(node);
        self.view.cluster.nodes.push_back(node.clone());
        self.effects.changes.push(Change::Node(node));
        self.nodes_changed();
        Ok(idle)
    }

    fn change_nodes(&mut self, name: &str, changes: &[Attribute]) -> Result<Vec<Idle>, Rejection> {
        if let Some((node, numbers)) = super::gpu_states::gpus_named(name) {
            return self.mark_gpus(&node, &numbers, changes).map(|()| Vec::new());
        }
        let mut nodes: Vec<Node> = match name {
            "" | "ALL" => self.view.cluster.nodes.iter().map(|node| (**node).clone()).collect(),
            _ if name.starts_with(':') => {
                let nodes = self.view.cluster.nodes.iter().map(|node| (**node).clone());
                nodes.filter(|node| node.spec.features.contains(&name[1..].into())).collect()
            }
            _ => vec![(**self.known_node(&name.into())?).clone()],
        };
        if nodes.is_empty() {
            return Err(unknown_node());
        }
        let idle: Vec<Vec<Idle>> =
            nodes.iter_mut().map(|node| edit_node(node, changes)).try_collect()?;
        nodes.into_iter().for_each(|node| self.put_node(node));
        Ok(idle.concat())
    }

    fn delete_node(&mut self, name: &HostName) -> Result<Vec<Idle>, Rejection> {
        let node = self.known_node(name)?.clone();
        let name = node.name().clone();
        if let Some(job) = self.job_on(&name) {
            let detail =
                format!("job {job} runs on {name}; take it offline and wait, or qdel -p {job}");
            return Err(Code::INVALID_REQUEST.because(detail));
        }
        self.view.cluster.nodes.retain(|node| *node.name() != name);
        let change = self.dismiss(&node);
        self.effects.changes.push(change);
        self.nodes_changed();
        Ok(Vec::new())
    }

    pub(super) fn job_on(&self, node: &HostName) -> Option<JobId> {
        self.view.cluster.jobs.on_node(node).next().map(|job| job.id)
    }

    /// Positions have moved, and every mom must learn whom it may talk to.
    pub(super) fn nodes_changed(&mut self) {
        self.take_inventory();
        self.reconfigured = true;
        self.effects.orders.retain(|order| !matches!(order.errand, Errand::Introduce));
        for node in self.view.cluster.nodes.clone() {
            self.order(node.name(), Errand::Introduce);
        }
    }
}

pub fn unknown_node() -> Rejection {
    let code = Code::UNKNOWN_NODE;
    Rejection { code, text: format!("{}  MSG=cannot locate specified node", code.phrase()) }
}

fn edited(
    table: &Table,
    old: &Settings,
    changes: &[Attribute],
) -> Result<(Settings, Vec<Idle>), Rejection> {
    let mut settings = old.clone();
    let idle = changes
        .iter()
        .map(|change| table.apply(&mut settings, change))
        .flatten_ok()
        .try_collect()?;
    Ok((settings, idle))
}

fn edit_node(node: &mut Node, changes: &[Attribute]) -> Result<Vec<Idle>, Rejection> {
    let mut idle = Vec::new();
    for change in changes {
        let text = checked_text(change)?.trim();
        let unset = change.operator == Operator::Unset;
        let number = |old: u32, least: u32, most: u32| {
            let given = text.parse::<u32>().ok().and_then(|given| match change.operator {
                Operator::Add | Operator::AddOld => old.checked_add(given),
                Operator::Subtract => old.checked_sub(given),
                _ => Some(given),
            });
            let expected = || bad_value(&change.name, text, format!("expected {least} to {most}"));
            given.filter(|number| (least..=most).contains(number)).ok_or_else(expected)
        };
        let port = |usual| match text.parse() {
            _ if unset => Ok(usual),
            Ok(port @ 1..) => Ok(port),
            _ => Err(bad_value(&change.name, text, "expected a port")),
        };
        let spec = &mut node.spec;
        match change.name.as_str() {
            "np" if unset => spec.cores = 1,
            "np" => spec.cores = number(spec.cores, 1, NodeSpec::MAX_CORES)?,
            "gpus" if unset => spec.gpus = None,
            "gpus" => spec.gpus = Some(number(spec.gpus.unwrap_or(0), 0, NodeSpec::MAX_GPUS)?),
            "properties" => {
                let old: Vec<SmolStr> = spec.features.iter().map(|it| it.as_str().into()).collect();
                spec.features =
                    edit_list(&old, change).iter().map(|it| it.as_str().into()).collect();
            }
            "mom_service_port" => spec.ports.service = port(MomPorts::default().service)?,
            "mom_manager_port" => spec.ports.manager = port(MomPorts::default().manager)?,
            "note" => {
                let before = node.note.take().filter(|_| change.operator == Operator::Add);
                let note = before.iter().map(String::as_str).chain([text]).join(" - ");
                node.note = Some(note).filter(|note| !unset && !note.is_empty());
            }
            "state" => edit_state(node, change, text)?,
            "ntype" if text == "cluster" => {}
            "ntype" => idle.push(Idle::Dropped("an ntype other than cluster")),
            "power_state" if text.parse() == Ok(PowerState::Running) => {}
            "power_state" => return Err(bad_value("power_state", text, "use pbsnodes -m")),
            other => match IDLE_OF_NODES.split(' ').find(|name| *name == other) {
                Some(name) => idle.push(Idle::Dropped(name)),
                None => return Err(unknown_attribute(other, NODE_ATTRIBUTES)),
            },
        }
    }
    Ok(idle)
}

fn edit_state(node: &mut Node, change: &Attribute, text: &str) -> Result<(), Rejection> {
    if matches!(change.operator, Operator::Set | Operator::Unset) {
        node.offline = false;
    }
    let adds = !matches!(change.operator, Operator::Subtract | Operator::Unset);
    for state in text.split(',').map(str::trim).filter(|state| !state.is_empty()) {
        match state {
            "offline" => node.offline = adds,
            "down" if adds => node.contact = None,
            "down" | "free" | "job-exclusive" => {}
            _ => return Err(bad_value("state", text, "expected free, offline or down")),
        }
    }
    Ok(())
}
