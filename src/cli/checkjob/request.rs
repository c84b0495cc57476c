//! The `Req[n]` blocks, and the nodes that a job got.

use std::iter::repeat_n;

use itertools::Itertools;

use super::Sheet;
use crate::batch::maui::checkjob::PartReport;
use crate::batch::maui::claim::Resources;
use crate::cli::maui::format::{NONE, amounts, bracketed, ratio, size};
use crate::cli::maui::put;
use crate::model::{
    Allocation, Bytes, NodeAccess, NodeSets, Options, SetAttribute, SetSelection, Usage,
};

impl Sheet<'_> {
    pub(super) fn request(&mut self) {
        // To Maui, the nodes that a job names are one request.
        let are_one = |a: &PartReport, b: &PartReport| {
            a.node.is_some() && b.node.is_some() && a.features == b.features
        };
        let parts = self.job.parts.chunk_by(are_one).filter_map(|named| {
            named.iter().cloned().reduce(|first, next| {
                let nodes = first.nodes.map(|nodes| nodes + 1);
                PartReport { tasks: first.tasks.saturating_add(next.tasks), nodes, ..first }
            })
        });
        for (index, part) in parts.enumerate() {
            self.part(index, &part);
        }
        if let Some(allocation) = &self.job.allocation {
            self.allocation(allocation);
        }
    }

    fn part(&mut self, index: usize, part: &PartReport) {
        let &PartReport { tasks, cores_per_task: cores, memory_per_task: memory, .. } = part;
        let options @ &Options { swap_per_task: swap, disk_per_task: disk, .. } = &self.job.options;
        let partition =
            if self.job.started.is_some() { self.job.partition.as_str() } else { "ALL" };
        self.page.blank();
        put!(self.page, "Req[{index}]  TaskCount: {tasks}  Partition: {partition}");
        put!(
            self.page,
            "Network: {NONE}  Memory >= {}  Disk >= {}  Swap >= {}",
            size(if self.job.memory_is_per_task { memory } else { Bytes(0) }),
            size(disk),
            size(swap)
        );
        let [opsys, arch] = [&options.opsys, &options.arch].map(|it| it.as_deref().unwrap_or(NONE));
        put!(self.page, "Opsys: {opsys}  Arch: {arch}  Features: {}", bracketed(&part.features));
        if !options.preferred.is_empty() {
            put!(self.page, "Preferences: {}", bracketed(&options.preferred));
        }
        if self.verbose {
            self.page.line("Exec:  ''  ExecSize: 0  ImageSize: 0");
        }
        if self.verbose || cores != 1 || memory.mb() > 0 || disk.mb() > 0 {
            let task = Resources { cores, memory, ..Resources::default() };
            put!(self.page, "Dedicated Resources Per Task: {}", amounts(&task, swap, disk));
        }
        if self.verbose && index == 0 && self.job.started.is_some() {
            self.usage(self.job.usage.unwrap_or_default());
        }
        options.node_sets.iter().for_each(|sets| self.node_sets(sets));
        if self.verbose {
            self.node_access();
        }
        self.node_count(part);
    }

    fn node_sets(&mut self, NodeSets { selection, attribute, values }: &NodeSets) {
        fn keyword<T: PartialEq>(all: &[(&'static str, T)], chosen: Option<T>) -> &'static str {
            all.iter().find(|(_, it)| Some(it) == chosen.as_ref()).map_or(NONE, |(word, _)| word)
        }
        put!(
            self.page,
            "NodeSet={}:{}:{}",
            keyword(&SetSelection::KEYWORDS, *selection),
            keyword(&SetAttribute::KEYWORDS, *attribute),
            if values.is_empty() { NONE.into() } else { values.join(":") }
        );
    }

    /// Maui gives 0 for what the request leaves open, and for both figures of named nodes.
    fn node_count(&mut self, part: &PartReport) {
        let each = part.tasks_per_node.filter(|_| part.node.is_none()).unwrap_or(0);
        let is_fixed = each > 1 || part.cores_per_task > 1 || self.job.exact_nodes;
        let nodes = match &self.job.allocation {
            Some(allocation) => part.nodes.unwrap_or_else(|| {
                let of_others = self.job.parts.iter().filter_map(|it| it.nodes).sum();
                (allocation.hosts.len() as u64).saturating_sub(of_others).max(1)
            }),
            None => part.nodes.filter(|_| is_fixed && part.node.is_none()).unwrap_or(0),
        };
        if self.verbose && each > 0 {
            put!(self.page, "TasksPerNode: {each}  NodeCount: {nodes}");
        } else if self.verbose || nodes > 0 && nodes.saturating_mul(each) != part.tasks {
            put!(self.page, "NodeCount: {nodes}");
        }
    }

    fn node_access(&mut self) {
        let access = match self.job.node_access {
            NodeAccess::Shared => "SHARED",
            NodeAccess::SingleJob => "SINGLEJOB",
            NodeAccess::SingleUser => "SINGLEUSER",
            NodeAccess::SingleTask => "SINGLETASK",
        };
        put!(self.page, "NodeAccess: {access}");
    }

    /// Moms report the mean load and the peak sizes. Maui's unit for sizes here is 100 MB.
    fn usage(&mut self, usage: Usage) {
        let tasks = self.tasks();
        let cores = ratio(usage.cpu_time.0 as f64, usage.walltime.0);
        let hundreds = |all: Bytes| ratio(all.mb() as f64, tasks) / 100.0;
        let figures = [
            ("PROCS", ratio(cores, tasks)),
            ("MEM", hundreds(usage.memory)),
            ("SWAP", hundreds(usage.virtual_memory)),
        ];
        let shown = figures.iter().filter(|(_, figure)| *figure >= 0.01);
        let shown = shown.map(|(name, figure)| format!("{name}: {figure:.2}")).join("  ");
        let shown = if shown.is_empty() { NONE } else { &shown };
        put!(self.page, "Utilized Resources Per Task:  {shown}");
        put!(self.page, "Avg Util Resources Per Task:  PROCS: {:.2}", ratio(cores, tasks));
        put!(self.page, "Max Util Resources Per Task:  {shown}");
        if usage.walltime.0 > 0 {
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
