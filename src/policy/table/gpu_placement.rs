//! The attributes of `GRESCFG[gpu]` that tie cores and memory to GPUs.

use super::{Outcome, Row};
use crate::model::GresName;
use crate::policy::draft::Draft;
use crate::policy::reader::Entry;
use crate::policy::{GpuPolicy, Set};
use crate::syntax::values;

pub const GRESCFG: &[Row] = &[
    Row::new(
        "AFFINITY",
        [
            "`PREFER` or `STRICT`",
            "`PREFER`",
            "Whether a job with GPUs only prefers the cores near them, or waits for those.",
        ],
        |draft, entry| {
            let strict = values::keyword(entry.value, &[("PREFER", false), ("STRICT", true)])?;
            let origin = strict.then(|| entry.value.span.line());
            change(draft, entry, |gpus| gpus.strict_affinity = origin)
        },
    ),
    Row::new(
        "KEEPCORES",
        ["count", "0", "Cores that stay free for each idle GPU of a node."],
        |draft, entry| {
            let cores = entry.integer(0..=u32::MAX.into())?;
            change(draft, entry, |gpus| gpus.keep_cores = unless_zero(cores, entry))
        },
    ),
    Row::new(
        "KEEPMEM",
        ["size", "0", "Memory that stays free for each idle GPU of a node."],
        |draft, entry| {
            let size = values::size(entry.value)?;
            change(draft, entry, |gpus| gpus.keep_memory = unless_zero(size.0, entry))
        },
    ),
    Row::new(
        "LENDTIME",
        ["duration", "0", "Jobs no longer than this may use what `KEEPCORES` and `KEEPMEM` keep."],
        |draft, entry| {
            let longest = entry.duration()?;
            change(draft, entry, |gpus| gpus.lend_time = longest)
        },
    ),
];

fn unless_zero(value: u64, entry: &Entry) -> Option<Set<u64>> {
    (value > 0).then(|| Set { value, origin: entry.value.span.line() })
}

fn change(draft: &mut Draft, entry: &Entry, change: impl FnOnce(&mut GpuPolicy)) -> Outcome {
    if !GresName::from(entry.index.text.as_str()).is_gpu() {
        let (name, other) = (entry.name.text.to_uppercase(), &entry.index.text);
        let error = entry.index.span.error(format!("{name} is for GPUs, not for {other}"));
        return Err(error.help("write it under GRESCFG[gpu]"));
    }
    change(&mut draft.policy.placement.gpus);
    Ok(())
}
