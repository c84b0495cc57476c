//! The words for GPUs that several commands share.

use itertools::Itertools;

use crate::batch::maui::showgres::{GpuHolder, GpuState, GpuTotals, JobGpus, ListedGpu};
use crate::model::GpuUse;

pub fn noun(count: u64) -> &'static str {
    if count == 1 { "GPU" } else { "GPUs" }
}

/// `2 GPUs`, `1 a100 GPU`.
pub fn of_job(JobGpus { count, kind }: &JobGpus) -> String {
    let kind = kind.as_ref().map(|kind| format!(" {kind}")).unwrap_or_default();
    format!("{count}{kind} {}", noun(*count))
}

/// The states that are out of service come only if some GPU is in them.
pub fn by_state(totals: &GpuTotals) -> impl Iterator<Item = (u64, GpuState)> {
    let states = totals.by_state().into_iter();
    states.filter(|state| !matches!(state, (0, GpuState::Withheld | GpuState::Down)))
}

/// `job 12 (alice); a100; near cores 0-5; linked to 1; 87% busy, 91 MB in 1 process`.
pub fn describe(gpu: &ListedGpu) -> String {
    let state = match (&gpu.holder, &gpu.reason) {
        (Some(GpuHolder { job, user }), None) => format!("job {job} ({user})"),
        (Some(GpuHolder { job, user }), Some(why)) => {
            format!("job {job} ({user}), then withheld ({why})")
        }
        (None, None) => gpu.state.to_string(),
        (None, Some(why)) => format!("{} ({why})", gpu.state),
    };
    let lists = [("near cores", &gpu.near_cores), ("linked to", &gpu.linked)];
    let lists =
        lists.iter().filter(|(_, it)| !it.is_empty()).map(|(what, it)| format!("{what} {it}"));
    let usage = gpu.usage.as_ref().filter(|_| gpu.holder.is_some()).map(usage);
    [state]
        .into_iter()
        .chain(gpu.kind.iter().map(ToString::to_string))
        .chain(lists)
        .chain(usage)
        .join("; ")
}

fn usage(GpuUse { percent, memory, processes }: &GpuUse) -> String {
    let busy = percent.map(|percent| format!("{percent}% busy, ")).unwrap_or_default();
    match processes.len() {
        0 => "no process uses it".into(),
        1 => format!("{busy}{} MB in 1 process", memory.mb()),
        count => format!("{busy}{} MB in {count} processes", memory.mb()),
    }
}
