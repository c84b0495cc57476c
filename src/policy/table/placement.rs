//! The plain parameters that choose a job's nodes.

use super::{Outcome, Row};
use crate::model::{ConfigLine, Load, NodeAccess, NodeAllocation, SetAttribute, SetSelection};
use crate::policy::draft::Draft;
use crate::policy::reader::Entry;
use crate::policy::{FeatureHeader, LoadPolicy, Set, SetPriority};
use crate::syntax::Diagnostic;
use crate::syntax::values::{self, Word};

pub const PLAIN: &[Row] = &[
    Row::new(
        "DEFAULTCLASSLIST",
        ["list", "none", "Not needed: every job has a Torque queue, which names its nodes."],
        |_, _| Ok(()),
    ),
    Row::new(
        "DEFAULTDOMAIN",
        ["domain", "none", "Not needed: a node may always be named without its domain."],
        |_, _| Ok(()),
    ),
    Row::new(
        "ENABLEMULTINODEJOBS",
        ["boolean", "`TRUE`", "`FALSE` keeps all tasks of a job on one node."],
        |draft, entry| {
            draft.policy.placement.single_node = line_if_false(entry)?;
            Ok(())
        },
    ),
    Row::new(
        "ENABLEMULTIREQJOBS",
        ["boolean", "`TRUE`", "`FALSE` blocks jobs of several counted parts: `nodes=1:big+4`."],
        |draft, entry| {
            draft.policy.placement.single_part = line_if_false(entry)?;
            Ok(())
        },
    ),
    Row::new(
        "FEATURENODETYPEHEADER",
        [HEADER, "none", "The rest of a node property that starts so is the `NODETYPE`."],
        |draft, entry| {
            draft.policy.placement.headers.node_type = header(entry.value)?;
            Ok(())
        },
    ),
    Row::new(
        "FEATUREPARTITIONHEADER",
        [HEADER, "none", "The rest of a node property that starts so is the `PARTITION`."],
        |draft, entry| {
            draft.policy.placement.headers.partition = header(entry.value)?;
            Ok(())
        },
    ),
    Row::new(
        "FEATUREPROCSPEEDHEADER",
        [HEADER, "none", "The rest of a node property that starts so is the `PROCSPEED`."],
        |draft, entry| {
            draft.policy.placement.headers.clock = header(entry.value)?;
            Ok(())
        },
    ),
    Row::new(
        "NODEACCESSPOLICY",
        [
            "`SHARED`, `SINGLEUSER`, `SINGLEJOB` or `SINGLETASK`",
            "`SHARED`",
            "Who may share a node. A class, a QOS or a job may only tighten it.",
        ],
        access,
    ),
    Row::new(
        "NODEALLOCATIONPOLICY",
        [
            "`LASTAVAILABLE`, `FIRSTAVAILABLE`, `MINRESOURCE`, `PRIORITY`, `CPULOAD`, `FASTEST`, \
             `MAXBALANCE` or `CONTIGUOUS`",
            "`LASTAVAILABLE`",
            "The order in which nodes are taken. An index names one partition.",
        ],
        allocation,
    )
    .indexed(),
    Row::new(
        "NODEAVAILABILITYPOLICY",
        [
            "list of `DEDICATED`, `UTILIZED` or `COMBINED`, each with `:PROC`, `:MEM`, `:SWAP`, \
             `:DISK` or nothing",
            "`COMBINED`",
            "Unless `DEDICATED`, the mom's figures also limit what is free. The load counts only \
             where `PROC` is named.",
        ],
        availability,
    ),
    Row::new(
        "NODECPUOVERCOMMITFACTOR",
        ["decimal", "none", "Multiplies the `np` of each node."],
        |draft, entry| {
            draft.policy.placement.core_overcommit = positive(entry.value, 1000.0)?;
            Ok(())
        },
    ),
    Row::new(
        "NODEDOWNSTATEDELAYTIME",
        ["duration", "`01:00:00`", "How long plans expect an overloaded node to stay so."],
        |draft, entry| {
            draft.policy.placement.trust_in_gauges = entry.duration()?;
            entry.changed("NODEDOWNSTATEDELAYTIME counts; Maui always assumed an hour");
            Ok(())
        },
    ),
    Row::new(
        "NODELOADPOLICY",
        [
            "`ADJUSTSTATE` or `ADJUSTPROCS`",
            "`ADJUSTSTATE`",
            "Whether `MAXLOAD` closes a node, or bounds its free cores.",
        ],
        |draft, entry| {
            use LoadPolicy::{AdjustProcs, AdjustState};
            let policies = [("ADJUSTSTATE", AdjustState), ("ADJUSTPROCS", AdjustProcs)];
            draft.policy.placement.load_policy = values::keyword(entry.value, &policies)?;
            Ok(())
        },
    ),
    Row::new(
        "NODEMAXLOAD",
        ["decimal", "none", "`MAXLOAD` for nodes without their own."],
        |draft, entry| {
            draft.policy.placement.max_load = max_load(entry)?;
            Ok(())
        },
    ),
    Row::new(
        "NODEMEMOVERCOMMITFACTOR",
        ["decimal", "none", "Multiplies the memory and swap of each node."],
        |draft, entry| {
            draft.policy.placement.memory_overcommit = positive(entry.value, 1000.0)?;
            Ok(())
        },
    ),
    Row::new(
        "NODEPURGETIME",
        ["duration", "none", "Not needed: a node exists until qmgr or the nodes file drops it."],
        |_, entry| entry.duration().map(drop),
    ),
    Row::new(
        "NODESETATTRIBUTE",
        ["`FEATURE`, `PROCSPEED` or `MEMORY`", "none", "What the nodes of a set have in common."],
        |draft, entry| {
            let attribute = keyword_or_none(entry.value, &SetAttribute::KEYWORDS)?;
            if attribute == Some(SetAttribute::Memory) {
                entry.changed("nodes of equal memory form a set; Maui found no such sets");
            }
            draft.policy.placement.sets.sets.attribute = attribute;
            Ok(())
        },
    ),
    Row::new(
        "NODESETDELAY",
        ["duration", "`0`", "With 0 a set is preferred. With any other value jobs wait for one."],
        |draft, entry| {
            let waits = entry.duration()?.0 > 0;
            draft.policy.placement.sets.binding = waits.then(|| entry.value.span.line());
            Ok(())
        },
    ),
    Row::new(
        "NODESETLIST",
        ["features, megahertz or megabytes", "every value", "The values that form sets."],
        |draft, entry| {
            let names = entry.value.split(&[',', ':']).into_iter().filter(|it| !is_none(it));
            draft.policy.placement.sets.sets.values = names.map(|it| it.text.into()).collect();
            Ok(())
        },
    ),
    Row::new(
        "NODESETPOLICY",
        [
            "`ONEOF`, `FIRSTOF` or `ANYOF`",
            "none",
            "The first two keep a job inside one set, `ANYOF` inside the listed sets together.",
        ],
        |draft, entry| {
            let selection = keyword_or_none(entry.value, &SetSelection::KEYWORDS)?;
            if selection == Some(SetSelection::AnyOf) {
                entry.changed("ANYOF takes nodes of the listed sets; Maui only counted those");
            }
            draft.policy.placement.sets.sets.selection = selection;
            Ok(())
        },
    ),
    Row::new(
        "NODESETPRIORITYTYPE",
        [
            "`BESTFIT`, `WORSTFIT`, `BESTRESOURCE` or `MINLOSS`",
            "`MINLOSS`",
            "Which set is tried first: that with the fewest free cores, with the most, the first \
             listed (or the fastest), or the last listed (or the most even).",
        ],
        |draft, entry| {
            use SetPriority::{BestFit, BestResource, MinLoss, WorstFit};
            let kinds = [
                ("BESTFIT", BestFit),
                ("WORSTFIT", WorstFit),
                ("BESTRESOURCE", BestResource),
                ("MINLOSS", MinLoss),
            ];
            draft.policy.placement.sets.priority = values::keyword(entry.value, &kinds)?;
            Ok(())
        },
    ),
    Row::new(
        "NODESETTOLERANCE",
        ["decimal", "`0`", "A set of one speed or size also takes those up to this fraction more."],
        |draft, entry| {
            draft.policy.placement.sets.tolerance = positive(entry.value, 1000.0)?.unwrap_or(0.0);
            Ok(())
        },
    ),
    Row::new(
        "NODESYNCTIME",
        ["duration", "none", "Not needed: scheduler and server share one record of each node."],
        |_, entry| entry.duration().map(drop),
    ),
    Row::new(
        "NODEUNTRACKEDLOADFACTOR",
        ["decimal", "`1.2`", "The cores that each unit of load takes which no job explains."],
        |draft, entry| {
            let factor = positive(entry.value, 1000.0)?.unwrap_or(0.0);
            draft.policy.placement.untracked_load_factor = factor;
            Ok(())
        },
    ),
    Row::new(
        "USEMACHINESPEED",
        ["only `FALSE`", "`FALSE`", "A walltime means the same on every node, as it did in Maui."],
        |_, entry| {
            let warning = entry.value.span.warning("USEMACHINESPEED is not in force, as in Maui");
            let help = "the moms end a job at its walltime, whatever the node's SPEED";
            if values::boolean(entry.value)? { Err(warning.help(help)) } else { Ok(()) }
        },
    ),
];

const HEADER: &str = "prefix; a final `$` demands a digit next";

/// showconfig prints an empty value as `[NONE]`, and sites paste from it.
fn is_none(word: &Word) -> bool {
    word.is("[NONE]") || word.is("NONE")
}

fn keyword_or_none<T: Copy>(word: &Word, choices: &[(&str, T)]) -> Result<Option<T>, Diagnostic> {
    (!is_none(word)).then(|| values::keyword(word, choices)).transpose()
}

fn line_if_false(entry: &Entry) -> Result<Option<ConfigLine>, Diagnostic> {
    Ok((!values::boolean(entry.value)?).then(|| entry.value.span.line()))
}

/// A decimal, of which 0 means none.
pub(super) fn positive(word: &Word, most: f64) -> Result<Option<f64>, Diagnostic> {
    let number = word.text.parse().ok().filter(|number| (0.0..=most).contains(number));
    let wrong = || word.is_not(&format!("a number from 0 to {most}")).help("write it like 1.5");
    Ok(Some(number.ok_or_else(wrong)?).filter(|number| *number > 0.0))
}

pub(super) fn max_load(entry: &Entry) -> Result<Option<Set<Load>>, Diagnostic> {
    let set = |load| Set { value: Load::new(load), origin: entry.value.span.line() };
    Ok(positive(entry.value, 1e6)?.map(set))
}

fn header(word: &Word) -> Result<Option<FeatureHeader>, Diagnostic> {
    if is_none(word) {
        return Ok(None);
    }
    let prefix = word.text.trim_end_matches('$');
    let digit_follows = prefix != word.text;
    let prefix = values::name(&word.part(prefix), "the start of a node property")?;
    Ok(Some(FeatureHeader { prefix, digit_follows }))
}

fn access(draft: &mut Draft, entry: &mut Entry) -> Outcome {
    let value = values::keyword(entry.value, &NodeAccess::KEYWORDS)?;
    if entry.value.is("DEDICATED") {
        entry.changed("DEDICATED means SINGLEJOB, as it once did; Maui 3.3 did not know the word");
    }
    draft.policy.placement.access = Some(Set { value, origin: entry.value.span.line() });
    Ok(())
}

fn allocation(draft: &mut Draft, entry: &mut Entry) -> Outcome {
    let word = entry.value;
    if ["LOCAL", "MINLOCAL", "MINGLOBAL", "FIRSTSET"].iter().any(|name| word.is(name)) {
        let message = format!("{} is skipped: stock Maui chose no nodes by it", word.text);
        return Err(word
            .span
            .warning(message)
            .help("PRIORITY with a PRIORITYF gives your own order"));
    }
    let policy = values::keyword(word, &NodeAllocation::KEYWORDS)?;
    match policy {
        _ if word.is("MACHINEPRIO") => entry.changed("MACHINEPRIO is the old name of PRIORITY"),
        NodeAllocation::FirstAvailable => {
            entry.changed("reservation affinity goes before FIRSTAVAILABLE; Maui disregarded it")
        }
        NodeAllocation::LastAvailable => {
            entry.changed("the node that is soonest reserved goes first; in Maui it went last")
        }
        _ => {}
    }
    let placement = &mut draft.policy.placement;
    if entry.index.text.is_empty() {
        placement.allocation = policy;
    } else {
        placement.allocation_in.insert(values::name(entry.index, "a partition's name")?, policy);
    }
    Ok(())
}

fn availability(draft: &mut Draft, entry: &mut Entry) -> Outcome {
    #[derive(Clone, Copy)]
    enum Of {
        Cores,
        Memory,
        Swap,
        Disk,
        All,
    }
    let (mut all, mut swap, mut disk, mut cores) = (true, None, None, false);
    for item in entry.value.items(&[','], "a list of policies")? {
        let (policy, resource) = item.text.split_once(':').unwrap_or((&item.text, ""));
        let policies = [("DEDICATED", false), ("UTILIZED", true), ("COMBINED", true)];
        let measured = values::keyword(&item.part(policy), &policies)?;
        let resource = item.part(resource);
        let resources =
            [("PROC", Of::Cores), ("MEM", Of::Memory), ("SWAP", Of::Swap), ("DISK", Of::Disk)];
        if resource.is("PROCS") {
            let warning = resource.span.warning("`PROCS` stands for every resource, as in Maui");
            entry.warn(warning.help("for the cores, write PROC"));
        }
        let general = resource.text.is_empty() || resource.is("PROCS");
        match if general { Of::All } else { values::keyword(&resource, &resources)? } {
            Of::All => all = measured,
            Of::Cores => cores = measured,
            Of::Swap => swap = Some(measured),
            Of::Disk => disk = Some(measured),
            // No mom reports free memory apart from swap.
            Of::Memory => {}
        }
    }
    draft.policy.placement.availability = crate::policy::Availability {
        cores: cores.then(|| entry.value.span.line()),
        swap: swap.unwrap_or(all),
        disk: disk.unwrap_or(all),
    };
    Ok(())
}
