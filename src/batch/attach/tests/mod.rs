//! An attached scheduler and a stock server, on a virtual clock.

mod faults;
mod gpus;
mod long_queues;
mod recorded;
mod scheduling;
mod stock;
mod watching;

use std::collections::VecDeque;
use std::sync::Arc;

use itertools::Itertools;
use stock::Stock;

use super::{Call, Liaison};
use crate::batch::maui::Instruction;
use crate::batch::testing::{caller, declared};
use crate::batch::{AppliedFiles, Batch, Setup, Stored};
use crate::model::{Cluster, Duty, Job, Seconds, Zone};
use crate::sched::{Pass, View};
use crate::syntax::{Source, checkpoint};
use crate::wire::{CallError, Rejection};

struct Site {
    server: Stock,
    batch: Batch,
    liaison: Liaison,
    calls: VecDeque<Call>,
}

impl Site {
    fn new(nodes: &str, maui_cfg: &str) -> Self {
        Self::attach(Stock::new(nodes), maui_cfg, Duty::Attach)
    }

    fn attach(server: Stock, maui_cfg: &str, duty: Duty) -> Self {
        let mut site = Self::resume(server, Cluster::new("head".into()), None, maui_cfg, duty);
        site.settle();
        site
    }

    /// It has not yet heard from the server.
    fn resume(
        server: Stock,
        cluster: Cluster,
        applied: Option<AppliedFiles>,
        maui_cfg: &str,
        duty: Duty,
    ) -> Self {
        let policy = crate::batch::Declared {
            nodes: Vec::new(),
            ..declared(&node_names(&server), maui_cfg)
        };
        let stored = Stored { cluster, applied };
        let mut batch =
            Batch::resume(stored, policy, Setup::Cluster, Zone::utc(), server.now, &mut Vec::new());
        batch.take_duty(duty);
        Self { liaison: Liaison::new(batch.view()), server, batch, calls: VecDeque::new() }
    }

    /// The scheduler after a crash. Its calls are lost.
    fn restart(self, maui_cfg: &str) -> Self {
        let (cluster, applied) = (self.view().cluster.clone(), Some(self.batch.applied.clone()));
        let mut site = Self::resume(self.server, cluster, applied, maui_cfg, Duty::Attach);
        site.settle();
        site
    }

    fn view(&self) -> &View {
        self.batch.view()
    }

    fn report(&mut self, result: Result<(), CallError>) {
        if result.is_err() {
            self.liaison.lose_contact();
            let calls = std::mem::take(&mut self.calls).into_iter();
            self.calls = calls.filter_map(|call| self.liaison.postpone(call)).collect();
        }
        self.batch.mirror(std::mem::take(&mut self.liaison.report), self.server.now);
    }

    fn survey(&mut self) {
        let (liaison, now) = (&mut self.liaison, self.server.now);
        let result = liaison
            .survey(&mut self.server, now)
            .and_then(|()| liaison.survey_nodes(&mut self.server));
        self.report(result);
    }

    /// Runs passes until none is wanted, and makes none of their calls.
    fn decide(&mut self) {
        let now = self.server.now;
        self.batch.tick(now);
        self.batch.effects.wants_pass = true;
        loop {
            let effects = self.batch.take_effects(now);
            self.calls.extend(effects.calls);
            if !effects.wants_pass {
                return;
            }
            self.batch.carry_out(Pass::run(self.batch.view(), now).into_plan(), now);
        }
    }

    fn make_calls(&mut self) {
        while let Some(call) = self.calls.pop_front() {
            if let Err((error, again)) =
                self.liaison.make(call, &mut self.server, self.batch.view())
            {
                self.calls.extend(again);
                return self.report(Err(error));
            }
        }
        let now = self.server.now;
        let result = self.liaison.follow_up(&mut self.server, now);
        self.report(result);
    }

    /// A wake-up call, and all that follows from it.
    fn settle(&mut self) {
        self.survey();
        for _ in 0..100 {
            self.decide();
            if self.calls.is_empty() || !self.view().attachment.is_current {
                return;
            }
            self.make_calls();
        }
        panic!("the calls do not end: {:?}", self.calls);
    }

    /// With a poll and a round of comments each second.
    fn advance(&mut self, seconds: u64) {
        for _ in 0..seconds {
            self.server.now = self.server.now + Seconds(1);
            self.settle();
            if self.view().duty == Duty::Attach {
                for remark in self.liaison.remarks(self.batch.view(), self.server.now) {
                    self.liaison.remark(remark, &mut self.server).unwrap();
                }
            }
        }
    }

    fn submit(&mut self, options: &str) -> String {
        let id = self.server.qsub("alice", options);
        self.settle();
        id
    }

    fn end(&mut self, id: &str) {
        self.server.end(id);
        self.settle();
    }

    fn instruct<I: Instruction>(&mut self, instruction: I) -> Result<I::Answer, Rejection> {
        let answer = instruction.carry_out(&mut self.batch, &caller("root"), self.server.now);
        self.settle();
        answer
    }

    fn read_checkpoint(&mut self, text: &str) {
        let mut problems = Vec::new();
        self.liaison.report.checkpoint =
            Some(checkpoint::parse(&Source::new("maui.ck", text), &mut problems));
        assert_eq!(problems, []);
        self.settle();
    }

    fn job(&self, id: &str) -> &Arc<Job> {
        self.view().cluster.find_job(id).unwrap()
    }

    /// The server's letters for these jobs.
    fn states(&self, ids: &[&str]) -> String {
        ids.iter().map(|id| self.server.get(id, "job_state")).collect()
    }

    /// `n1:0,1+n2:0`: the GPUs that Lanai counts as the job's.
    fn gpus(&self, id: &str) -> String {
        let shares = self.job(id).running().into_iter().flat_map(|run| &run.allocation.hosts);
        shares.map(|share| format!("{}:{}", share.node, share.gpus.list())).sorted().join("+")
    }

    fn why(&self, id: &str) -> String {
        let wait = Pass::run(self.view(), self.server.now).explain(self.job(id));
        wait.map(|wait| wait.describe(&self.view().zone)).unwrap_or_default()
    }

    /// The requests so far that begin with `verb`.
    fn sent(&self, verb: &str) -> Vec<&str> {
        self.server.changes.iter().filter_map(|it| it.strip_prefix(verb)).map(str::trim).collect()
    }
}

fn node_names(server: &Stock) -> String {
    server.nodes.iter().map(|node| format!("{} np={}", node.name, node.cores)).join("\n")
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no `{part}` in: {text}");
}
