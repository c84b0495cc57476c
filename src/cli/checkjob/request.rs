//! The `Req[n]` blocks, and the nodes that a job got.

use std::collections::BTreeMap;
use std::iter::repeat_n;

use itertools::Itertools;

use super::Sheet;
use crate::batch::maui::checkjob::PartReport;
use crate::batch::maui::claim::Resources;
use crate::cli::maui::format::{NONE, amounts, bracketed, ratio, size};
use crate::cli::maui::put;
use crate::model::{Allocation, Bytes, NodeAccess, Usage};

impl Sheet<'_> {
    pub(super) fn request(&mut self) {
        for (index, part) in self.job.parts.iter().enumerate() {
            self.part(index, part);
        }
        if let Some(allocation) = &self.job.allocation {
            self.allocation(allocation);
        }
    }

    fn part(&mut self, index: usize, part: &PartReport) {
        let &PartReport { tasks, cores_per_task: cores, memory_per_task: memory, .. } = part;
        let partition =
            if self.job.started.is_some() { self.job.partition.as_str() } else { "ALL" };
        self.page.blank();
        put!(self.page, "Req[{index}]  TaskCount: {tasks}  Partition: {partition}");
        put!(self.page, "Network: {NONE}  Memory >= {}  Disk >= 0  Swap >= 0", size(memory));
        put!(self.page, "Opsys: {NONE}  Arch: {NONE}  Features: {}", bracketed(&part.features));
        if self.verbose {
            self.page.line("Exec:  ''  ExecSize: 0  ImageSize: 0");
        }
        if self.verbose || cores != 1 || memory.mb() > 0 {
            let task = Resources { cores, memory, gres: BTreeMap::new() };
            put!(self.page, "Dedicated Resources Per Task: {}", amounts(&task, Bytes(0)));
        }
        if !self.verbose {
            return;
        }
        if let Some(usage) = self.job.usage.filter(|_| index == 0) {
            self.usage(usage);
        }
        let access = match self.job.node_access {
            NodeAccess::Shared => "SHARED",
            NodeAccess::SingleJob => "SINGLEJOB",
            NodeAccess::SingleUser => "SINGLEUSER",
            NodeAccess::SingleTask => "SINGLETASK",
        };
        put!(self.page, "NodeAccess: {access}");
        match part.nodes.filter(|nodes| *nodes > 0) {
            Some(nodes) => put!(self.page, "TasksPerNode: {}  NodeCount: {nodes}", tasks / nodes),
            None => self.page.line("NodeCount: 0"),
        }
    }

    fn usage(&mut self, usage: Usage) {
        let per_task = |all: Bytes| Bytes(all.0 / self.tasks().max(1));
        let task = Resources { memory: per_task(usage.memory), ..Resources::default() };
        let used = amounts(&task, per_task(usage.virtual_memory));
        put!(self.page, "Utilized Resources Per Task:  {used}");
        let cores = ratio(usage.cpu_time.0 as f64, usage.walltime.0);
        if cores > 0.0 {
            put!(self.page, "Average Utilized Procs: {cores:.2}");
        }
    }

    fn allocation(&mut self, allocation: &Allocation) {
        let shares = allocation.hosts.iter();
        self.page.line("Allocated Nodes:");
        let nodes = shares.clone().map(|share| format!("{}:{}", share.node, share.tasks));
        self.node_rows("", &nodes.collect_vec());
        if self.verbose {
            let mut tasks = shares.flat_map(|share| repeat_n(&share.node, share.tasks as usize));
            put!(self.page, "Task Distribution: {}", tasks.join(","));
        }
    }
}
