//! What moms report of their GPUs, and an admin's marks on single ones.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::Batch;
use super::manage::unknown_node;
use super::resources::bad_value;
use super::submission::checked_text;
use crate::model::{Gpu, HostName, Node, NodeSpec, Numbers, Withheld};
use crate::syntax::gres_conf::numbers;
use crate::wire::{Attribute, Code, GresReport, JobReport, NodeStatus, Operator, Rejection};

/// The node and the numbers in `n1-gpu/2`, as `exec_gpus` has it, or in `n1-gpu/0-1,3`.
pub fn gpus_named(name: &str) -> Option<(HostName, Numbers)> {
    let (node, list) = name.rsplit_once("-gpu/")?;
    Some((node.into(), numbers(list)?))
}

impl Batch {
    /// `node` has its new contact. A report that cannot be read changes nothing else.
    pub(super) fn take_gres_report(
        &self,
        node: &mut Node,
        status: &NodeStatus,
        jobs: &BTreeMap<String, JobReport>,
    ) {
        let GresReport { mut has, faults, uses, problems } = match status.gres() {
            Ok(report) => report,
            Err(error) => {
                let problem = format!("the mom's report of its devices cannot be read: {error}");
                return node
                    .contact
                    .iter_mut()
                    .for_each(|it| it.gres_problems.push(problem.clone()));
            }
        };
        has.gpus.truncate(NodeSpec::MAX_GPUS as usize);
        let mut unfit: BTreeMap<_, _> = faults
            .into_iter()
            .map(|(number, fault)| (number, Withheld::Failed { fault }))
            .collect();
        if status.get(NodeStatus::LANAI_KEY).is_some() && has.declared_at.is_none() {
            let lost = vanished(node, &has.gpus);
            if !lost.is_empty() {
                has.vendor = node.gres.vendor;
            }
            unfit.extend(lost.iter().map(|gpu| (gpu.number, Withheld::Vanished)));
            has.gpus.extend(lost);
        }
        has.gpus.sort_by_key(|gpu| gpu.number);
        has.gpus.dedup_by_key(|gpu| gpu.number);

        let mut in_use = uses.iter().filter(|(_, it)| !it.processes.is_empty()).peekable();
        if in_use.peek().is_some() {
            let cluster = &self.view.cluster;
            let shares = cluster
                .running_on(node.name())
                .filter_map(|(_, it)| it.allocation.share_on(node.name()));
            let held: Numbers = shares.flat_map(|share| share.gpus.iter()).collect();
            // The processes may be those of a job that has ended since.
            let is_stale =
                jobs.keys().any(|id| cluster.find_job(id).is_none_or(|it| it.running().is_none()));
            for (number, usage) in in_use {
                let was = matches!(node.unfit_gpus.get(number), Some(Withheld::Occupied { .. }));
                if !held.contains(*number) && (was || !is_stale) {
                    let processes = usage.processes.clone();
                    unfit.entry(*number).or_insert(Withheld::Occupied { processes });
                }
            }
        }
        (node.gres, node.unfit_gpus) = (has, unfit);
        if let Some(contact) = &mut node.contact {
            (contact.gpu_use, contact.gres_problems) = (uses, problems);
        }
    }

    /// Takes what pbsnodes sends for a node: a note, and `offline` to add or take away.
    pub(super) fn mark_gpus(
        &mut self,
        name: &HostName,
        numbers: &Numbers,
        changes: &[Attribute],
    ) -> Result<(), Rejection> {
        let index = self.view.inventory.find(name).ok_or_else(unknown_node)?;
        let mut node = (*self.view.cluster.nodes[index.0]).clone();
        let gpus = &self.view.inventory.host(index).gpus;
        let known: Numbers = gpus.iter().map(|gpu| gpu.number).collect();
        let (offline, note) = read_marks(changes)?;
        let withheld = node.withheld_gpus();
        for number in numbers.iter() {
            if !known.contains(number) && !withheld.contains_key(&number) {
                let has = if known.is_empty() { "none".into() } else { known.to_string() };
                return Err(
                    Code::UNKNOWN_NODE.because(format!("{name} has no GPU {number}; it has {has}"))
                );
            }
            let old = node.offline_gpus.remove(&number);
            if offline.unwrap_or(old.is_some()) {
                node.offline_gpus.insert(number, note.clone().or(old).unwrap_or_default());
            } else if note.as_ref().is_some_and(|note| !note.is_empty()) {
                return Err(Code::BAD_VALUE.because("a GPU has a note only while offline; give -o"));
            } else if offline.is_some() && withheld.get(&number) == Some(&Withheld::Vanished) {
                // The admin says that it is gone for good.
                node.unfit_gpus.remove(&number);
                node.gres.gpus.retain(|gpu| gpu.number != number);
            }
        }
        self.put_node(node);
        Ok(())
    }
}

/// The GPUs that were detected before and are not now. Where new ones have come, as when MIG
/// instances are made anew, the node was changed on purpose.
fn vanished(node: &Node, detected: &[Gpu]) -> Vec<Gpu> {
    let before = &node.gres.gpus;
    let among = |gpus: &[Gpu], gpu: &Gpu| gpus.iter().any(|it| it.number == gpu.number);
    if node.gres.declared_at.is_some() || detected.iter().any(|gpu| !among(before, gpu)) {
        return Vec::new();
    }
    before.iter().filter(|gpu| !among(detected, gpu)).cloned().collect_vec()
}

/// Whether the GPUs are to be offline, and their note, where the changes say.
fn read_marks(changes: &[Attribute]) -> Result<(Option<bool>, Option<String>), Rejection> {
    let (mut offline, mut note) = (None, None);
    for change in changes {
        let text = checked_text(change)?.trim();
        let adds = !matches!(change.operator, Operator::Subtract | Operator::Unset);
        match (change.name.as_str(), text) {
            ("note", _) => note = Some(if adds { text } else { "" }.to_owned()),
            ("state", "offline") => offline = Some(adds),
            ("state", "free" | "") => offline = Some(false),
            // `pbsnodes -r` sends this too. Only the mom can say that a GPU is down.
            ("state", "down") if changes.len() > 1 => {}
            (name, _) => return Err(bad_value(name, text, "a GPU takes a note, offline and free")),
        }
    }
    Ok((offline, note))
}
