//! `NODECFG` and `GRESCFG`.

use itertools::Itertools;

use super::{Outcome, Row};
use crate::model::{GresName, NodeSpec, Scope};
use crate::policy::GresCount;
use crate::policy::draft::{Draft, NodeIndex, gres_name};
use crate::policy::reader::Entry;
use crate::syntax::Diagnostic;
use crate::syntax::values::{self, Word};

pub const NODECFG: &[Row] = &[
    Row::new(
        "CFGMEM",
        ["size", "none", "The node's memory, until its mom reports a size."],
        memory,
    ),
    Row::new(
        "GRES/RESOURCES",
        [
            "`name[:count],...`",
            "none",
            "The node's generic resources; on `GLOBAL`, a pool for the whole cluster. No count \
             means 9999, but `gpu` needs one.",
        ],
        declare,
    )
    .adding_up(),
];

pub const GRESCFG: &[Row] = &[
    Row::new(
        "CHARGE",
        ["decimal", "`0`", "How many processors each one counts as, in fairshare and PE."],
        |draft, entry| {
            let charge = super::placement::positive(entry.value, 1e6)?.unwrap_or(0.0);
            draft.policy.fairshare.charges.insert(entry.index.text.as_str().into(), charge);
            Ok(())
        },
    ),
    Row::new(
        "IGNORE",
        ["boolean", "`FALSE`", "Jobs may ask for this resource, and the request is dropped."],
        |draft, entry| {
            draft.gres_rule(entry.index).ignore = values::boolean(entry.value)?;
            Ok(())
        },
    ),
    Row::new(
        "SCOPE",
        [
            "`TASK`, `NODE`, `JOB` or `AUTO`",
            "`AUTO`",
            "What a job's count is for, unless the job says. `AUTO` is per task where the cluster \
             could ever run that, and per node otherwise.",
        ],
        |draft, entry| {
            use Scope::{Job, Node, Task};
            let scopes =
                [("TASK", Some(Task)), ("NODE", Some(Node)), ("JOB", Some(Job)), ("AUTO", None)];
            let scope = values::keyword(entry.value, &scopes)?;
            draft.gres_rule(entry.index).scope = scope.map(|it| (it, entry.value.span.line()));
            Ok(())
        },
    ),
];

/// What Maui gives a resource that is declared without a count.
const UNCOUNTED: u64 = 9999;

fn memory(draft: &mut Draft, entry: &mut Entry) -> Outcome {
    let size = values::size(entry.value)?;
    let index = NodeIndex::read(entry.index)?;
    if matches!(index, NodeIndex::Global) {
        let warning = entry.value.span.warning("CFGMEM is skipped: GLOBAL is not a node");
        return Err(warning.help("for every node, write NODECFG[DEFAULT]"));
    }
    if entry.value.text.ends_with(char::is_alphabetic) {
        entry.changed("the unit of CFGMEM counts; Maui read every number as megabytes");
    }
    draft.change_nodes(index, |node| node.memory = Some(size));
    Ok(())
}

fn declare(draft: &mut Draft, entry: &mut Entry) -> Outcome {
    let index = NodeIndex::read(entry.index)?;
    let items = entry.value.items(&[','], "a list of resources")?;
    let declared = |item: &Word| match counted(item)? {
        (name, None) if name.is_gpu() => Err(item
            .span
            .error("`gpu` needs a count, since each GPU is a device with a number")
            .help("write how many there are, as in gpu:2")),
        (name, count) => {
            Ok((name, GresCount { count: count.unwrap_or(UNCOUNTED), origin: item.span.line() }))
        }
    };
    let counts: Vec<_> = items.iter().map(declared).try_collect()?;
    if let Some((name, _)) = counts.iter().duplicates_by(|(name, _)| name).next() {
        let warning = entry.value.span.warning(format!("{name} is listed twice; the last holds"));
        entry.warn(warning.help("write it once, with the whole count"));
    }
    for ((name, count), item) in counts.iter().zip(items) {
        draft.gres_places.insert((name.clone(), count.origin.to_string()), item.span);
    }
    if matches!(index, NodeIndex::Global) {
        if counts.len() > 1 && entry.name.is("GRES") {
            entry.changed("every resource in the list counts; Maui read only the first");
        }
        draft.policy.floating.extend(counts);
    } else {
        entry.changed("jobs get a node's GRES; Maui never handed them out");
        draft.change_nodes(index, |node| node.gres.extend(counts.iter().cloned()));
    }
    Ok(())
}

/// `name` or `name:count`.
pub fn counted(item: &Word) -> Result<(GresName, Option<u64>), Diagnostic> {
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|it| it.is_ascii_digit());
    match item.text.split(':').collect_vec()[..] {
        [name] => Ok((gres_name(&item.part(name))?, None)),
        [name, count] => {
            let name = gres_name(&item.part(name))?;
            let most = if name.is_gpu() { NodeSpec::MAX_GPUS } else { u32::MAX };
            let number = count.parse::<u32>().ok().filter(|number| *number <= most);
            let number = number.ok_or_else(|| {
                let error = item.part(count).is_not(&format!("a count from 0 to {most}"));
                error.help(format!("write {name}:2, with commas between resources"))
            })?;
            Ok((name, Some(number.into())))
        }
        [name, kind, count] if !is_number(kind) && is_number(count) => Err(item
            .span
            .error(format!("a count in maui.cfg cannot have a type such as `{kind}`"))
            .help(format!("write {name}:{count}, and give Type={kind} in gres.conf"))),
        _ => Err(item.is_not("name:count").help("put commas between resources: gpu:2,matlab:4")),
    }
}
