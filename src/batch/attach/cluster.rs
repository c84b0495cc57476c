//! Copying the server's settings, queues and nodes.

use std::collections::HashMap;
use std::sync::Arc;

use itertools::Itertools;

use super::sighting::{number, text};
use crate::batch::attributes::{QUEUE, SERVER, Table};
use crate::batch::{Batch, Change};
use crate::model::{HostName, Key, Node, NodeSpec, Queue, Setting, Settings, Timestamp};
use crate::wire::{NodeStatus, Object};

/// What the table cannot read is the server's own business.
fn settings(table: &Table, object: &Object) -> Settings {
    let mut settings = Settings::default();
    for attribute in &object.attributes {
        let _ = table.apply(&mut settings, attribute);
    }
    settings
}

fn is(setting: &Setting, key: Key) -> bool {
    setting.name.parse() == Ok(key)
}

pub fn node_spec(node: &Object) -> NodeSpec {
    let properties = text(node, "properties").unwrap_or_default();
    NodeSpec {
        cores: number::<u32>(node, "np").unwrap_or(1).min(NodeSpec::MAX_CORES),
        // 2.5 shows `gpus = 0` where the nodes file says nothing.
        gpus: number(node, "gpus").filter(|gpus| (1..=NodeSpec::MAX_GPUS).contains(gpus)),
        features: properties.split(',').filter(|it| !it.is_empty()).map(Into::into).collect(),
        ..NodeSpec::named(node.name.as_str().into())
    }
}

/// The pairs of `status` that are the mom's to say. Brackets hold a job's figures, which have commas of their own.
fn status_items(status: &str) -> impl Iterator<Item = String> {
    let is_open = |item: &str| item.starts_with("jobs=") && item.rfind('(') > item.rfind(')');
    let items =
        status.split(',').map(String::from).coalesce(move |item, next| match is_open(&item) {
            true => Ok(format!("{item},{next}")),
            false => Err((item, next)),
        });
    items.filter(|item| !["jobs=", "rectime=", "state="].iter().any(|key| item.starts_with(key)))
}

impl Batch {
    pub(super) fn mirror_setup(&mut self, server: &Object, queues: &[Object], now: Timestamp) {
        let mut own = settings(&SERVER, server);
        // How long a finished job is kept is up to the server.
        own.0.retain(|it| !is(it, Key::KeepCompleted));
        let defaults = own.0.extract_if(.., |it| is(it, Key::ResourcesDefault)).collect_vec();
        let queue = |object: &Object| {
            let mut settings = settings(&QUEUE, object);
            settings.0.retain(|it| !is(it, Key::KeepCompleted));
            settings.0.extend(defaults.iter().cloned());
            Arc::new(Queue { name: object.name.as_str().into(), settings, modified: now })
        };
        let cluster = &mut self.view.cluster;
        cluster.server = server.name.as_str().into();
        (cluster.settings, cluster.queues) = (Arc::new(own), queues.iter().map(queue).collect());
        self.effects.changes.extend([
            Change::Settings(cluster.settings.clone()),
            Change::Queues(cluster.queues.clone()),
        ]);
        let version = text(server, "pbs_version").unwrap_or_default();
        let release = version.split('.').next().and_then(|major| major.parse::<u32>().ok());
        self.view.attachment.moms_select_gpus = release.is_none_or(|release| release >= 4);
        self.reconfigured = true;
    }

    pub(super) fn mirror_nodes(&mut self, nodes: &[Object], now: Timestamp) {
        let known = &self.view.cluster.nodes;
        if !nodes.iter().map(|it| it.name.as_str()).eq(known.iter().map(|it| it.name().as_str())) {
            self.replace_nodes(nodes);
        }
        // Only a build with cgroups shows the one, and only a build for NVIDIA's driver the other.
        let confines =
            |node| ["total_sockets", "gpu_status"].iter().all(|it| text(node, it).is_some());
        let confining = nodes.iter().filter(|node| confines(*node));
        self.view.attachment.confining =
            confining.map(|it| HostName::from(it.name.as_str())).collect();
        for (at, node) in nodes.iter().enumerate() {
            self.mirror_node(at, node, now);
        }
        if self.reconfigured {
            self.take_inventory();
        }
    }

    fn replace_nodes(&mut self, nodes: &[Object]) {
        let old = self.view.cluster.nodes.iter().map(|node| (node.name().clone(), node.clone()));
        let mut old: HashMap<HostName, Arc<Node>> = old.collect();
        let changes = &mut self.effects.changes;
        // The store keeps nodes in the order of their arrival.
        changes.extend(old.keys().cloned().map(Change::DropNode));
        let node = |object: &Object| {
            let known = old.remove(&object.name.as_str().into());
            known.unwrap_or_else(|| Arc::new(Node::new(node_spec(object))))
        };
        self.view.cluster.nodes = nodes.iter().map(node).collect();
        changes.extend(self.view.cluster.nodes.iter().cloned().map(Change::Node));
        self.nodes_changed();
        self.outdate_passes();
    }

    fn mirror_node(&mut self, at: usize, object: &Object, now: Timestamp) {
        let old = self.view.cluster.nodes[at].clone();
        let state = text(object, "state").unwrap_or_default();
        let has = |words: &[&str]| state.split(',').any(|word| words.contains(&word.trim()));
        let is_down = has(&["down", "unknown", "state-unknown", "MOM-list-not-sent"])
            || text(object, "power_state").is_some_and(|power| power != "Running");
        let node = Node {
            spec: node_spec(object),
            offline: has(&["offline", "reserve"]),
            note: text(object, "note").map(Into::into),
            shunned: self.mirror.faults.shunning(&old),
            contact: old.contact.clone().filter(|_| !is_down),
            ..(*old).clone()
        };
        if node != *old {
            self.effects.wants_pass |= node.is_usable() != old.is_usable();
            self.put_node(node);
        }
        // The server says whether the node is busy, in its mom's place.
        let load = if has(&["busy"]) { "state=busy" } else { "state=free" };
        let status = text(object, "status").unwrap_or_default();
        let items = status_items(&status).chain([load.into()]).collect_vec();
        let is_known = old.contact.as_ref().is_some_and(|contact| {
            let known = |(key, value): (&str, &str)| {
                contact.status.iter().any(|it| it.0 == key && it.1 == value)
            };
            items.iter().filter_map(|item| item.split_once('=')).all(known)
        });
        if !is_down && !is_known {
            // One job is enough to count the node as busy.
            let jobs = text(object, "jobs").unwrap_or_default();
            let runs = |id: &&str| self.view.cluster.find_job(id).is_some();
            let job =
                jobs.split([',', '/']).map(str::trim).filter(|it| it.contains('.')).find(runs);
            let items = items.into_iter().chain(job.map(|job| format!("jobs={job}"))).collect();
            // It fails only for a node that is not known, or for jobs in JSON.
            let _ = self.report(old.name(), &NodeStatus { ports: <_>::default(), items }, now);
        }
    }
}
