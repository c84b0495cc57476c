//! Why a job cannot start, in the words that scripts know from Maui.

use itertools::Itertools;

use super::Sheet;
use crate::batch::maui::{Progress, Reason};
use crate::cli::maui::put;
use crate::model::{JobFlag, PartitionName};
use crate::sched::{NodeChance, Obstacle, Resource, Wait};

impl Sheet<'_> {
    /// One for each partition.
    pub(super) fn verdict(&mut self) {
        let job = self.job;
        let Some(reason) = &job.reason else { return };
        if job.flags.contains(JobFlag::Span) || reason.wait == Wait::Starting {
            return self.verdict_in(&job.partition, reason, |_| true);
        }
        for partition in &job.all_partitions {
            self.verdict_in(partition, reason, |chance| chance.partition == *partition);
        }
    }

    fn verdict_in(
        &mut self,
        partition: &PartitionName,
        reason: &Reason,
        is_inside: impl Fn(&&NodeChance) -> bool,
    ) {
        let job = self.job;
        let cannot = format!("cannot select job {} for partition {partition}", job.id);
        let is_closed = job.partitions.as_ref().is_some_and(|open| {
            job.all_partitions.contains(partition) && !open.contains(partition)
        });
        match (&job.chances, job.state, &reason.wait) {
            (Some(_), ..) if is_closed => put!(self.page, "{cannot} (PartitionAccess)"),
            (Some(chances), ..) => {
                let chances = chances.iter().filter(is_inside).collect_vec();
                return self.verdict_on_nodes(partition, reason, &chances);
            }
            (_, Progress::Held, _) => put!(self.page, "{cannot} (non-idle state 'Hold')"),
            (_, Progress::Retrying | Progress::Stranded | Progress::BatchHeld, _) => {
                put!(self.page, "{cannot} (job hold active)");
            }
            (.., Wait::Limit(it)) => {
                put!(self.page, "{cannot} (job {} {}", job.id, it.in_maui_words(it.level));
                self.page.line(")");
            }
            _ => put!(self.page, "{cannot} ({})", reason.text),
        }
        self.page.blank();
    }

    fn verdict_on_nodes(
        &mut self,
        partition: &PartitionName,
        reason: &Reason,
        chances: &[&NodeChance],
    ) {
        let parts = &self.job.parts;
        let of_parts = parts.iter().map(|part| part.tasks.saturating_mul(part.cores_per_task));
        let needed = of_parts.fold(0, u64::saturating_add);
        let idle: u64 = chances.iter().map(|chance| chance.idle_cores).sum();
        let per_task = parts.first().map_or(1, |part| part.cores_per_task);
        let found: u64 = chances.iter().map(|chance| chance.tasks * per_task).sum();

        let cannot = format!("job cannot run in partition {partition}");
        if reason.wait == Wait::Starting {
            // The pass has already taken its cores.
            let figures = format!("{} procs available.  {needed} procs required", idle + needed);
            return put!(self.page, "job can run in partition {partition} ({figures})");
        } else if idle < needed {
            put!(self.page, "{cannot} (insufficient idle procs available: {idle} < {needed})");
        } else if found < needed {
            let figures = format!("{found} of {needed} procs found");
            put!(self.page, "{cannot} (idle procs do not meet requirements : {figures})");
            put!(self.page, "idle procs: {idle:3}  feasible procs: {found:3}");
            self.page.blank();
            self.rejections(chances);
        } else if self.job.limit_disregarded {
            let figures = format!("{found} procs available.  {needed} procs required");
            put!(self.page, "job can run in partition {partition} ({figures})");
        } else {
            put!(self.page, "{cannot} ({})", reason.text);
        }
        self.page.blank();
        if self.of_one_node || self.verbose && idle >= needed {
            self.availability(chances);
        }
    }

    fn rejections(&mut self, chances: &[&NodeChance]) {
        let words = chances.iter().filter_map(|it| it.obstacle.as_ref()).map(rejection).sorted();
        let counts = words.dedup_with_count().map(|(n, (_, word))| format!("[{word:<13}: {n:4}]"));
        for mut row in &counts.chunks(5) {
            put!(self.page, "Rejection Reasons: {}", row.join(""));
        }
    }

    fn availability(&mut self, chances: &[&NodeChance]) {
        self.page.line("Detailed Node Availability Information:");
        self.page.blank();
        for NodeChance { node, tasks, obstacle, .. } in chances {
            match obstacle.as_ref().map(rejection) {
                Some((_, word)) => put!(self.page, "{node:<24} rejected : {word}"),
                None => put!(self.page, "{node:<24} accepted : {tasks} tasks supported"),
            }
        }
    }
}

/// Maui's word, after its place in Maui's order. A generic resource goes by its name.
fn rejection(obstacle: &Obstacle) -> (u8, &str) {
    match obstacle {
        Obstacle::Features => (0, "Features"),
        Obstacle::Partition => (1, "Partition"),
        Obstacle::Queue => (1, "Class"),
        Obstacle::Lacks(Resource::Cores) => (2, "CPU"),
        Obstacle::Lacks(Resource::Memory) => (3, "Memory"),
        Obstacle::Lacks(Resource::Swap) => (3, "Swap"),
        Obstacle::Lacks(Resource::Disk) => (3, "Disk"),
        Obstacle::Unavailable => (4, "State"),
        Obstacle::Reserved => (5, "ReserveTime"),
        Obstacle::HostList => (6, "HostList"),
        Obstacle::Lacks(Resource::Gres(name)) => (7, name.as_str()),
    }
}
