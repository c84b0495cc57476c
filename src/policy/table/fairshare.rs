//! How past usage is measured, and for how long it counts.

use super::priority::switch;
use super::{Outcome, Row};
use crate::policy::draft::Draft;
use crate::policy::reader::Entry;
use crate::policy::{FairsharePolicy, UsageMeasure};
use crate::syntax::values;

pub const PLAIN: &[Row] = &[
    Row::new(
        "FSPOLICY",
        [
            "`DEDICATEDPS`, `DEDICATEDPES` or `UTILIZEDPS`, with an optional `%`",
            "off",
            "Usage is seconds times cores, seconds times processor equivalents, or CPU time. With \
             `%` a term is 1 - share / target instead of target - share.",
        ],
        measure,
    ),
    Row::new(
        "FSINTERVAL",
        ["duration", "`12:00:00`", "The length of a fairshare window."],
        |draft, entry| {
            let interval = entry.duration()?;
            if interval.0 == 0 {
                let help = "write a duration of at least a second, such as 24:00:00";
                return Err(entry.value.is_not("the length of a window").help(help));
            }
            draft.policy.fairshare.interval = interval;
            Ok(())
        },
    ),
    Row::new("FSDEPTH", ["1 to 24", "`8`", "How many windows count, with the current one."], depth),
    Row::new(
        "FSDECAY",
        ["decimal", "`1.0`", "Each window counts this many times as much as the next newer one."],
        decay,
    ),
    Row::new(
        "NODEALLOCMAXPS",
        ["boolean", "`FALSE`", "A job that has its nodes to itself is charged by the node."],
        |draft, entry| {
            draft.policy.fairshare.counts_whole_nodes = switch(entry)?;
            Ok(())
        },
    ),
    Row::new(
        "USEMACHINESPEEDFORFS",
        ["boolean", "`FALSE`", "A job's usage is multiplied by the mean `SPEED` of its nodes."],
        |draft, entry| {
            draft.policy.fairshare.by_speed = values::boolean(entry.value)?;
            if draft.policy.fairshare.by_speed {
                entry.changed("usage is scaled by node speed; Maui read this and ignored it");
            }
            Ok(())
        },
    ),
    Row::new(
        "CHECKPOINTINTERVAL",
        [
            "duration",
            "`00:05:00`",
            "How often the current `FS.*` file is written. All state is stored as it changes.",
        ],
        |draft, entry| {
            draft.policy.fairshare.file_interval = entry.duration()?;
            Ok(())
        },
    ),
];

fn measure(draft: &mut Draft, entry: &mut Entry) -> Outcome {
    let word = entry.value.part(entry.value.text.trim_end_matches('%'));
    let choices = [
        ("DEDICATEDPS", Some(UsageMeasure::CoreSeconds)),
        ("DEDICATEDPES", Some(UsageMeasure::EquivalentSeconds)),
        ("UTILIZEDPS", Some(UsageMeasure::CpuSeconds)),
        ("NONE", None),
    ];
    let measure = match values::boolean(&word) {
        Ok(on) => on.then_some(UsageMeasure::CoreSeconds),
        Err(_) if word.is("[NONE]") => None,
        // Maui's own sample file has this spelling, which Maui does not know.
        Err(_) if word.is("PSDEDICATED") => {
            let warning = word.span.warning("PSDEDICATED does not turn fairshare on, as in Maui");
            return Err(warning.help("write DEDICATEDPS"));
        }
        Err(_) => values::keyword(&word, &choices)?,
    };
    if word.text == "on" {
        entry.changed("`on` turns fairshare on; Maui left it off");
    }
    let policy = &mut draft.policy.fairshare;
    (policy.measure, policy.by_ratio) = (measure, entry.value.text.ends_with('%'));
    Ok(())
}

fn depth(draft: &mut Draft, entry: &mut Entry) -> Outcome {
    let written = entry.integer(0..=u32::MAX.into())?;
    let depth = u32::try_from(written).unwrap_or(u32::MAX).clamp(1, FairsharePolicy::MAX_DEPTH);
    if u64::from(depth) != written {
        let warning = entry.value.span.warning(format!("{written} is read as {depth}, as in Maui"));
        entry.warn(warning.help("write 1 to 24; a longer FSINTERVAL reaches further back"));
    }
    draft.policy.fairshare.depth = depth;
    Ok(())
}

fn decay(draft: &mut Draft, entry: &mut Entry) -> Outcome {
    let value = entry.value;
    let help = "write a decimal from 0 to 1, such as 0.8";
    let decay = value.text.parse().ok().filter(|decay| (0.0..=100.0).contains(decay));
    let decay = decay.ok_or_else(|| value.is_not("a rate of decay").help(help))?;
    if decay > 1.0 {
        entry.warn(value.span.warning("old usage counts for more than new").help(help));
    }
    draft.policy.fairshare.decay = decay;
    Ok(())
}
