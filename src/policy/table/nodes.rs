//! `NODECFG`, apart from memory and generic resources.

use itertools::Itertools;
use strum::VariantNames;

use super::placement::{max_load, positive};
use super::{Outcome, Row};
use crate::model::{Feature, PartitionName, QueueName};
use crate::policy::draft::{Draft, NodeIndex};
use crate::policy::reader::Entry;
use crate::policy::{NodeFigure, NodeSettings, NodeShare, Set};
use crate::syntax::values::{self, Word};
use crate::syntax::{Diagnostic, priority_formula};

pub const NODECFG: &[Row] = &[
    Row::new("AVLMEMWEIGHT", ["decimal", "`0`", "The weight of `AMEM` in `PRIORITYF`."], |d, e| {
        weigh(d, e, NodeFigure::AMem)
    }),
    Row::new(
        "AVLPROCWEIGHT",
        ["decimal", "`0`", "The weight of `APROCS` in `PRIORITYF`."],
        |d, e| weigh(d, e, NodeFigure::AProcs),
    ),
    Row::new("CFGDISK", ["size", "none", "The node's disk, until its mom reports one."], |d, e| {
        set(d, e, Some(values::size(e.value)?), |node| &mut node.disk)
    }),
    Row::new("CFGMEMWEIGHT", ["decimal", "`0`", "The weight of `CMEM` in `PRIORITYF`."], |d, e| {
        weigh(d, e, NodeFigure::CMem)
    }),
    Row::new(
        "CFGPROCWEIGHT",
        ["decimal", "`0`", "The weight of `CPROCS` in `PRIORITYF`."],
        |d, e| weigh(d, e, NodeFigure::CProcs),
    ),
    Row::new(
        "CFGSWAP",
        ["size", "none", "The node's memory and swap together, until its mom reports them."],
        |d, e| set(d, e, Some(values::size(e.value)?), |node| &mut node.swap),
    ),
    Row::new("FEATURES", ["names", "none", "Features beside those of the nodes file."], features)
        .adding_up(),
    Row::new(
        "FRAME",
        ["number or name", "none", "The node's rack, for showstate and `CONTIGUOUS`."],
        |d, e| set(d, e, Some(values::name(e.value, "a rack")?), |node| &mut node.frame),
    ),
    Row::new("LOADWEIGHT", ["decimal", "`0`", "The weight of `LOAD` in `PRIORITYF`."], |d, e| {
        weigh(d, e, NodeFigure::Load)
    }),
    Row::new("MAXJOB", ["number", "none", "The most jobs on the node."], |d, e| {
        let most = limit(e)?;
        set(d, e, most, |node| &mut node.limits.jobs)
    }),
    Row::new("MAXJOBPERUSER", ["number", "none", "The most jobs of one user there."], |d, e| {
        let most = limit(e)?;
        e.changed("a node's MAXJOBPERUSER admits that many jobs; Maui admitted one fewer");
        set(d, e, most, |node| &mut node.limits.jobs_per_user)
    }),
    Row::new(
        "MAXLOAD",
        ["decimal", "`NODEMAXLOAD`", "The load at which the node takes no more work."],
        |d, e| set(d, e, max_load(e)?, |node| &mut node.max_load),
    ),
    Row::new(
        "MAXPEPERJOB",
        [
            "decimal or `N%`",
            "none",
            "The most processor equivalents of one job there; up to 1, that fraction of the node.",
        ],
        share_per_job,
    ),
    Row::new(
        "MAXPROC/MAXPROC[]",
        [
            "number",
            "none",
            "The cores that jobs may use; as `MAXPROC[CLASS:name]`, the jobs of that queue.",
        ],
        max_cores,
    )
    .indexed()
    .adding_up(),
    Row::new("MAXPROCPERUSER", ["number", "none", "The most cores of one user there."], |d, e| {
        let most = limit(e)?;
        set(d, e, most, |node| &mut node.limits.cores_per_user)
    }),
    Row::new("NODETYPE", ["name", "none", "A label, which `diagnose -n --json` shows."], |d, e| {
        set(d, e, Some(values::name(e.value, "a node type")?), |node| &mut node.node_type)
    }),
    Row::new("PARTITION", ["name", "`DEFAULT`", "The node's partition."], partition),
    Row::new("PRIORITY", ["number", "`0`", "The value of `PRIORITY` in `PRIORITYF`."], |d, e| {
        note_inheritance(e);
        set(d, e, Some(signed(e.value)?), |node| &mut node.priority)
    }),
    Row::new(
        "PRIORITYF",
        [
            "weighted sum",
            "`PRIORITY + 100*PREF`",
            "Under `NODEALLOCATIONPOLICY PRIORITY`, the node with the highest value goes first.",
        ],
        formula,
    )
    .adding_up(),
    Row::new(
        "PRIOWEIGHT",
        ["decimal", "`0`", "The weight of `PRIORITY` in `PRIORITYF`."],
        |d, e| weigh(d, e, NodeFigure::Priority),
    ),
    Row::new(
        "PROCSPEED",
        ["megahertz", "`0`", "The clock, for node sets, `FASTEST` and `MAXBALANCE`."],
        |d, e| {
            note_inheritance(e);
            let clock = count(e)?;
            set(d, e, clock, |node| &mut node.clock)
        },
    ),
    Row::new("RADISK", ["size", "none", "Not needed: the mom reports the free disk."], |_, e| {
        values::size(e.value).map(drop)
    }),
    Row::new("SIZE", ["number", "`1`", "How many slots of its rack the node fills."], |d, e| {
        let height = e.integer(1..=MAX_SLOT)?;
        set(d, e, Some(height), |node| &mut node.height)
    }),
    Row::new("SLOT", ["number", "none", "The node's place in its rack."], |d, e| {
        let slot = e.integer(0..=MAX_SLOT)?;
        set(d, e, Some(slot), |node| &mut node.slot)
    }),
    Row::new(
        "SPEED",
        ["decimal", "`1`", "Relative speed, for `FASTEST` and `PRIORITYF`."],
        |d, e| {
            note_inheritance(e);
            set(d, e, positive(e.value, 100.0)?, |node| &mut node.speed)
        },
    ),
    Row::new("SPEEDWEIGHT", ["decimal", "`0`", "The weight of `SPEED` in `PRIORITYF`."], |d, e| {
        weigh(d, e, NodeFigure::Speed)
    }),
    Row::new("USAGEWEIGHT", ["decimal", "`0`", "The weight of `USAGE` in `PRIORITYF`."], |d, e| {
        weigh(d, e, NodeFigure::Usage)
    }),
];

const MAX_SLOT: u64 = 1024;

fn change(draft: &mut Draft, entry: &Entry, change: impl Fn(&mut NodeSettings)) -> Outcome {
    let index = NodeIndex::read(entry.index)?;
    if matches!(index, NodeIndex::Global) {
        let message = format!("{} is skipped: GLOBAL is not a node", entry.name.text);
        return Err(entry
            .name
            .span
            .warning(message)
            .help("for every node, write NODECFG[DEFAULT]"));
    }
    draft.change_nodes(index, change);
    Ok(())
}

fn set<T: Clone>(
    draft: &mut Draft,
    entry: &Entry,
    value: T,
    field: fn(&mut NodeSettings) -> &mut T,
) -> Outcome {
    change(draft, entry, |node| *field(node) = value.clone())
}

fn note_inheritance(entry: &mut Entry) {
    if entry.index.is("DEFAULT") {
        entry.changed("nodes take this from NODECFG[DEFAULT]; in Maui they did not");
    }
}

/// 0 means none.
fn count(entry: &mut Entry) -> Result<Option<u64>, Diagnostic> {
    Ok(Some(entry.integer(0..=u32::MAX.into())?).filter(|count| *count > 0))
}

fn limit(entry: &mut Entry) -> Result<Option<Set<u64>>, Diagnostic> {
    Ok(count(entry)?.map(|value| Set { value, origin: entry.value.span.line() }))
}

fn signed(word: &Word) -> Result<f64, Diagnostic> {
    let number = word.text.parse().ok().filter(|number: &f64| number.is_finite());
    number.ok_or_else(|| word.is_not("a number").help("write it like 10 or -0.5"))
}

fn weigh(draft: &mut Draft, entry: &Entry, figure: NodeFigure) -> Outcome {
    let weight = signed(entry.value)?;
    change(draft, entry, |node| node.formula.extend([(figure, weight)]))
}

fn formula(draft: &mut Draft, entry: &mut Entry) -> Outcome {
    let mut weights = Vec::new();
    for term in priority_formula::parse(entry.value)? {
        if term.weight_follows {
            entry.changed("a weight after a name in PRIORITYF counts; Maui dropped it");
        }
        match term.name.text.parse::<NodeFigure>() {
            Ok(figure) => weights.push((figure, term.weight)),
            Err(_) => {
                let message = format!("`{}` is skipped, as in Maui", term.name.text);
                let help = format!("the names are {}", NodeFigure::VARIANTS.join(", "));
                entry.warn(term.name.span.warning(message).help(help));
            }
        }
    }
    change(draft, entry, |node| node.formula.extend(weights.iter().copied()))
}

fn features(draft: &mut Draft, entry: &mut Entry) -> Outcome {
    let items = entry.value.items(&[',', ':', '[', ']'], "a list of features")?;
    let names: Vec<Feature> = items.iter().map(|it| values::name(it, "a feature")).try_collect()?;
    entry.changed("a node keeps the FEATURES of maui.cfg; Maui lost them at its second poll");
    change(draft, entry, |node| node.features.extend(names.iter().cloned()))
}

fn partition(draft: &mut Draft, entry: &mut Entry) -> Outcome {
    let name: PartitionName = values::name(entry.value, "a partition's name")?;
    if entry.value.text == "ALL" {
        let warning = entry.value.span.warning("PARTITION=ALL is skipped: ALL is every partition");
        return Err(warning.help("give the partition another name"));
    }
    note_inheritance(entry);
    set(draft, entry, Some(name.clone()), |node| &mut node.partition)?;
    let known = &mut draft.policy.placement.partitions;
    if name != PartitionName::DEFAULT && !known.contains(&name) {
        known.push(name);
        if known.len() > 2 {
            entry.changed("every partition counts; Maui dropped all but the first two");
        }
    }
    Ok(())
}

fn share_per_job(draft: &mut Draft, entry: &mut Entry) -> Outcome {
    let share = match entry.value.text.strip_suffix('%') {
        Some(percent) => {
            positive(&entry.value.part(percent), 100.0)?.map(|it| NodeShare::Fraction(it / 100.0))
        }
        None => positive(entry.value, 1e6)?
            .map(|it| if it <= 1.0 { NodeShare::Fraction(it) } else { NodeShare::Cores(it) }),
    };
    let share = share.map(|value| Set { value, origin: entry.value.span.line() });
    set(draft, entry, share, |node| &mut node.limits.share_per_job)
}

fn max_cores(draft: &mut Draft, entry: &mut Entry) -> Outcome {
    let Some(qualifier) = entry.qualifier else {
        let most = count(entry)?;
        entry.changed("a node's MAXPROC holds; Maui reset it to np at its second poll");
        return set(draft, entry, most, |node| &mut node.max_cores);
    };
    let class = match qualifier.text.split_once(':') {
        Some((kind, name)) if kind.eq_ignore_ascii_case("CLASS") => qualifier.part(name),
        _ => return Err(qualifier.is_not("CLASS:name").help("write MAXPROC[CLASS:batch]=4")),
    };
    let class: QueueName = values::name(&class, "a queue's name")?;
    let most = limit(entry)?;
    change(draft, entry, |node| {
        node.limits.cores_per_class.remove(&class);
        node.limits.cores_per_class.extend(most.clone().map(|most| (class.clone(), most)));
    })
}
