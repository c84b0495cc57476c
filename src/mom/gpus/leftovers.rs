//! GPUs that are in use when no job should be using them.
//!
//! The server withholds such a GPU once a status shows it. These looks at a job's start and end
//! cover the time between two statuses.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::model::{GpuUse, Numbers};
use crate::wire::GresReport;

#[derive(Default)]
pub struct Leftovers(BTreeMap<u32, Vec<u32>>);

impl Leftovers {
    /// Notes the processes on these GPUs, and says which it found first.
    pub fn note(&mut self, gpus: &Numbers, uses: &BTreeMap<u32, GpuUse>) -> Option<String> {
        let busy = uses.iter().filter(|(gpu, it)| gpus.contains(**gpu) && !it.processes.is_empty());
        self.0.extend(busy.clone().map(|(gpu, it)| (*gpu, it.processes.clone())));
        busy.map(|(gpu, it)| format!("GPU {gpu} is {}", fault(&it.processes))).next()
    }

    /// Forgets the processes that have gone, and makes the others faults.
    pub fn add_to(&mut self, report: &mut GresReport) {
        self.0.retain(|gpu, noted| {
            noted.retain(|pid| report.uses.get(gpu).is_some_and(|it| it.processes.contains(pid)));
            !noted.is_empty()
        });
        for (gpu, noted) in &self.0 {
            report.faults.entry(*gpu).or_insert_with(|| fault(noted));
        }
    }
}

fn fault(processes: &[u32]) -> String {
    format!("in use outside any job, by pid {}", processes.iter().join(", "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gpu_is_withheld_for_as_long_as_the_leftover_lives() {
        let report = |processes: &[u32]| {
            let usage = GpuUse { processes: processes.into(), ..GpuUse::default() };
            GresReport { uses: [(0, usage.clone()), (2, usage)].into(), ..GresReport::default() }
        };
        let mut leftovers = Leftovers::default();
        let own = Numbers::from_iter([1, 2]);
        assert_eq!(leftovers.note(&own, &report(&[]).uses), None);
        let found = leftovers.note(&own, &report(&[77]).uses);
        assert_eq!(found.unwrap(), "GPU 2 is in use outside any job, by pid 77");
        let mut withheld = |processes| {
            let mut report = report(processes);
            leftovers.add_to(&mut report);
            report.faults.into_keys().collect_vec()
        };
        assert_eq!(
            [withheld(&[77, 78]), withheld(&[78]), withheld(&[77])],
            [vec![2], vec![], vec![]]
        );
    }
}
