//! The real `Batch` and `Pass`, in a model of the daemon's engine and sessions.

use std::collections::VecDeque;

use super::audit::{Circumstances, Promise};
use super::shares::Window;
use super::site::Rules;
use super::users::Command;
use super::world::{Event, Millis, SECOND, STORM, ServerStep, World};
use super::{Broken, Count, Plant, Verdict, Violation, require};
use crate::batch::{Attempt, Batch, Change, Delivery, Obituary, Order, Pause, Setup};
use crate::model::{JobId, Timestamp, Zone};
use crate::sched::Pass;
use crate::syntax::Severity;
use crate::wire::{NodeStatus, Stamp};

/// The longest that a pass or a commit takes.
pub const SLOWEST: Millis = 3 * SECOND;

pub struct Server {
    pub batch: Batch,
    /// As it last read them.
    pub rules: Rules,
    inbox: Vec<News>,
    uncommitted: VecDeque<Group>,
    passes_under_way: u32,
    wants_pass: bool,
    look_again: Option<Timestamp>,
    alarm: Option<Millis>,
    /// The world's, when it last read the clock.
    skew: i64,
}

pub enum News {
    Command(Command),
    Status { node: usize, status: NodeStatus, sent: Millis },
    Obituary { process: usize, life: u32, stamp: Option<Stamp>, obituary: Obituary },
    StrayEnded { process: usize, life: u32 },
    Delivered(Attempt, Delivery),
    Paused(Attempt, Pause, Option<Stamp>, Delivery),
}

#[derive(Default)]
pub struct Group {
    pub promises: Vec<(JobId, Promise)>,
    pub windows: Vec<Window>,
    changes: Vec<Change>,
    circumstances: Circumstances,
    orders: Vec<Order>,
    receipts: Vec<(usize, u32)>,
}

impl World {
    pub fn boot(&mut self) -> Verdict {
        if self.story.is_traced {
            let site = format!("{:?} in {:?}", self.site, self.weather);
            self.note(format_args!("the server starts on {site}"));
        }
        let stored = self.disk.load().map_err(|it| Violation(Broken::Lost, it.to_string()))?;
        let declared = self.site.read(self.story.plant);
        let (mut problems, now) = (declared.problems.clone(), self.clock());
        let batch =
            Batch::resume(stored, declared, Setup::Cluster, Zone::utc(), now, &mut problems);
        problems.retain(|problem| problem.severity == Severity::Error);
        require(problems.is_empty(), Broken::Panic, || format!("the site has {problems:?}"))?;
        self.server = Some(Server {
            batch,
            rules: self.site.rules,
            inbox: Vec::new(),
            uncommitted: VecDeque::new(),
            passes_under_way: 0,
            wants_pass: false,
            look_again: None,
            alarm: None,
            skew: self.skew,
        });
        self.check_promises()?;
        self.step_server(ServerStep::Turn)
    }

    pub fn crash(&mut self) {
        if self.server.take().is_some() {
            self.note(format_args!("the server dies"));
            self.count(Count::Crashes);
            self.boots += 1;
            let downtime = self.one_of(&[SECOND / 10, 5 * SECOND, 40 * SECOND]);
            self.within(downtime, Event::Boot);
        }
    }

    /// A session's part, which goes by what is committed.
    pub fn hear(&mut self, news: News) {
        let news = match news {
            News::Obituary { process, life, .. } if !self.is_stored_there(process) => {
                News::StrayEnded { process, life }
            }
            news => news,
        };
        let Some(server) = &mut self.server else { return };
        server.inbox.push(news);
        if server.inbox.len() == 1 {
            let delay =
                if self.befalls(self.weather.slowness) { self.rng.u64(..SECOND) } else { 0 };
            self.in_server(delay, ServerStep::Turn);
        }
    }

    fn is_stored_there(&self, process: usize) -> bool {
        let process = &self.processes[process];
        let run = self.disk.job(process.attempt.job).and_then(|job| job.running());
        run.is_some_and(|run| run.allocation.first_host() == process.allocation.first_host())
    }

    pub fn step_server(&mut self, step: ServerStep) -> Verdict {
        let mut group = Group::default();
        match step {
            ServerStep::Commit => return self.commit(),
            ServerStep::Dial(order) => {
                self.dial(order);
                return Ok(());
            }
            ServerStep::Answered(call, response) => {
                self.take_response(call, response);
                return Ok(());
            }
            _ => {}
        }
        let Some(mut server) = self.server.take() else { return Ok(()) };
        if matches!(step, ServerStep::Alarm) && server.alarm.take_if(|at| *at == self.now).is_none()
        {
            self.server = Some(server);
            return Ok(());
        }
        let stepped = self.skew - std::mem::replace(&mut server.skew, self.skew);
        if stepped != 0 && self.story.plant != Some(Plant::StepsUnnoticed) {
            server.batch.clock_stepped(stepped);
        }
        if let ServerStep::PlanIsBack(plan) = step {
            (server.look_again, server.passes_under_way) =
                (plan.look_again, server.passes_under_way - 1);
            server.batch.carry_out(*plan, self.clock());
        } else {
            for news in std::mem::take(&mut server.inbox) {
                self.take_news(&mut server, news, &mut group)?;
            }
        }
        let verdict = self.turn(&mut server, group);
        self.server = Some(server);
        verdict
    }

    fn take_news(&mut self, server: &mut Server, news: News, group: &mut Group) -> Verdict {
        let (batch, now) = (&mut server.batch, self.clock());
        match news {
            News::Command(command) => self.obey(server, command, group),
            News::Status { node, status, sent } => {
                if batch.report(&self.site.nodes[node].name, &status, now).is_ok() {
                    self.moms[node].heard = self.now;
                    return if sent > STORM { self.check_leftovers(node) } else { Ok(()) };
                }
            }
            News::Obituary { process, life, stamp, obituary } => {
                let it = &self.processes[process];
                batch.run_ended(
                    it.attempt.job,
                    stamp,
                    &self.site.nodes[it.first].name,
                    obituary,
                    now,
                );
                group.receipts.push((process, life));
            }
            News::StrayEnded { process, life } => {
                batch.stray_ended(&self.disk.cluster.full_id(self.processes[process].attempt.job));
                self.send_receipt(process, life);
            }
            News::Delivered(attempt, delivery) => batch.delivered(attempt, delivery, now),
            News::Paused(attempt, pause, stamp, answer) => {
                batch.pause_answered(attempt, &pause, stamp, answer, now);
            }
        }
        Ok(())
    }

    /// What the engine does after each burst of events.
    fn turn(&mut self, server: &mut Server, mut group: Group) -> Verdict {
        let (now, plant) = (self.clock(), self.story.plant);
        if plant != Some(Plant::NoTimers) {
            server.batch.tick(now);
        }
        let effects = server.batch.take_effects(now);
        server.wants_pass |=
            effects.wants_pass || server.look_again.take_if(|at| *at <= now).is_some();
        let most_passes = if plant == Some(Plant::TwoPassesAtOnce) { 2 } else { 1 };
        if server.wants_pass && server.passes_under_way < most_passes {
            let plan = Box::new(Pass::run(server.batch.view(), now).into_plan());
            (server.wants_pass, server.passes_under_way) = (false, server.passes_under_way + 1);
            let delay = self.working_time();
            if delay > SECOND / 10 && !plan.starts.is_empty() {
                self.count(Count::LatePlans);
            }
            self.in_server(delay, ServerStep::PlanIsBack(plan));
        }
        let alarm = server.batch.next_timer().into_iter().chain(server.look_again).min();
        let alarm = alarm.filter(|_| plant != Some(Plant::NoTimers));
        let sleep = alarm.map_or(30 * SECOND, |at| self.until(at).min(30 * SECOND));
        if server.alarm.is_none_or(|at| at > self.now + sleep) {
            server.alarm = Some(self.now + sleep);
            self.in_server(sleep, ServerStep::Alarm);
        }

        (group.changes, group.orders) = (effects.changes, effects.orders);
        if group.changes.is_empty() && server.uncommitted.is_empty() {
            self.release(group);
            return Ok(());
        }
        group.circumstances = self.circumstances(server.rules);
        match plant {
            Some(Plant::ReplyBeforeCommit) => {
                self.audit.promise(std::mem::take(&mut group.promises))?
            }
            Some(Plant::OrderBeforeCommit) => self.send_orders(std::mem::take(&mut group.orders)),
            _ => {}
        }
        server.uncommitted.push_back(group);
        if server.uncommitted.len() == 1 {
            let delay = self.working_time();
            self.in_server(delay, ServerStep::Commit);
        }
        Ok(())
    }

    fn working_time(&mut self) -> Millis {
        let most = if self.befalls(self.weather.slowness) { SLOWEST } else { 10 };
        self.rng.u64(1..most)
    }

    fn commit(&mut self) -> Verdict {
        let boundary = 2 * self.count(Count::Commits);
        if self.story.crash_at == Some(boundary) || self.befalls(self.weather.crashes) {
            self.crash();
            return Ok(());
        }
        let Some(server) = &mut self.server else { return Ok(()) };
        // What came while the store was at work is left for the next transaction.
        let count = self.rng.usize(1..=server.uncommitted.len());
        let mut groups: Vec<_> = server.uncommitted.drain(..count).collect();
        let has_more = !server.uncommitted.is_empty();
        for group in &mut groups {
            self.audit.promise(std::mem::take(&mut group.promises))?;
            self.audit.windows.append(&mut group.windows);
            for change in std::mem::take(&mut group.changes) {
                self.check_change(&change, &group.circumstances)?;
                self.disk.write(change);
            }
        }
        self.check_promises()?;
        if has_more {
            let delay = self.working_time();
            self.in_server(delay, ServerStep::Commit);
        } else {
            self.check_all_is_stored()?;
        }
        if self.story.crash_at == Some(boundary + 1) || self.befalls(self.weather.crashes) {
            self.crash();
            return Ok(());
        }
        groups.into_iter().for_each(|group| self.release(group));
        Ok(())
    }

    fn release(&mut self, group: Group) {
        group.receipts.into_iter().for_each(|(process, life)| self.send_receipt(process, life));
        self.send_orders(group.orders);
    }

    /// An order may wait for its turn among the calls to its node.
    fn send_orders(&mut self, orders: Vec<Order>) {
        for order in orders {
            let delay =
                if self.befalls(self.weather.lateness) { self.rng.u64(..20 * SECOND) } else { 0 };
            self.in_server(delay, ServerStep::Dial(order));
        }
    }
}
