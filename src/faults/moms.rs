//! A model of Lanai's moms, and the truth about what runs.

use std::collections::BTreeMap;

use super::courier::{Call, Response};
use super::server::News;
use super::site::MEMORY_GB;
use super::world::{Event, Millis, SECOND, World};
use super::{Count, Verdict};
use crate::batch::{Attempt, Errand, Force, Obituary, Pause};
use crate::model::{Allocation, ExitStatus, Job, JobId, MomPorts};
use crate::wire::{JobReport, NodeStatus, Stamp};

const STATUS_PERIOD: Millis = 20 * SECOND;
const RETRY: Millis = 5 * SECOND;

#[derive(Default)]
pub struct Mom {
    pub trouble: Option<Trouble>,
    /// How often it has been started.
    pub life: u32,
    /// When a server last took its status.
    pub heard: Millis,
    /// The jobs between QueueJob and Commit, each with its connection.
    arrivals: BTreeMap<JobId, u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trouble {
    MomKilled,
    CutOff,
    PowerCut,
    /// A power cut after which the spool is empty.
    Reinstalled,
}

impl Mom {
    pub fn is_reachable(&self) -> bool {
        self.trouble.is_none()
    }
}

/// One run of a job, on all its hosts.
pub struct Process {
    pub attempt: Attempt,
    pub allocation: Allocation,
    pub first: usize,
    pub phase: Phase,
    /// Whether its first mom still knows it.
    pub is_spooled: bool,
    stamp: Option<Stamp>,
    exit_status: ExitStatus,
    obituaries: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Running { until: Millis },
    Suspended { left: Millis },
    Ended(ExitStatus),
}

impl Process {
    pub fn is_alive(&self) -> bool {
        !matches!(self.phase, Phase::Ended(_))
    }
}

impl World {
    pub fn start_mom(&mut self, node: usize) {
        let mom = &mut self.moms[node];
        mom.life += 1;
        mom.arrivals.clear();
        let life = mom.life;
        self.after(1, Event::SendStatus { node, life });
        for process in self.listed_by(node) {
            if self.processes[process].first == node && !self.processes[process].is_alive() {
                self.after(1, Event::SendObituary { process, life });
            }
        }
    }

    /// The runs that it has as their first host, and those that are alive on it as another.
    pub fn listed_by(&self, node: usize) -> Vec<usize> {
        let is_sister =
            |it: &Process| it.allocation.share_on(&self.site.nodes[node].name).is_some();
        let has =
            |it: &Process| it.is_spooled && (it.first == node || it.is_alive() && is_sister(it));
        (0..self.processes.len()).filter(|at| has(&self.processes[*at])).collect()
    }

    pub fn answer(&mut self, call: Box<Call>) -> Verdict {
        let (node, stamp) = (call.node, call.order.stamp);
        if !self.moms[node].is_reachable() || self.moms[node].life != call.mom_life {
            self.give_up(call);
            return Ok(());
        }
        let id = match &call.order.errand {
            Errand::Start(job) => Some(job.id),
            Errand::Inquire(attempt) | Errand::Pause(attempt, _) => Some(attempt.job),
            Errand::Stop { job, .. } => self.disk.cluster.job_id(job),
            _ => None,
        };
        let Some(id) = id else { return Ok(()) };
        let mut listed = self.listed_by(node).into_iter();
        let known = listed.rfind(|at| self.processes[*at].attempt.job == id);
        let meant = known.filter(|at| Stamp::agree(stamp, self.processes[*at].stamp));
        let as_first = meant.filter(|at| self.processes[*at].first == node);
        let arrivals = &mut self.moms[node].arrivals;
        let response = match (&call.order.errand, &call.commits) {
            (Errand::Start(_), None) if known.is_some() => Response::JobExists,
            (Errand::Start(_), None) => {
                arrivals.insert(id, call.connection);
                Response::Done
            }
            (Errand::Start(_), Some(_)) if as_first.is_some() => Response::Done,
            (Errand::Start(_), Some(_)) if known.is_some() => Response::JobExists,
            (Errand::Start(job), Some(script)) if arrivals.get(&id) == Some(&call.connection) => {
                arrivals.remove(&id);
                self.launch(node, job, stamp, script)?;
                Response::Done
            }
            (Errand::Start(_), Some(_)) => Response::UnknownJob,
            (errand, _) => {
                arrivals.remove(&id);
                match (errand, meant, as_first) {
                    (Errand::Stop { force, .. }, Some(process), _) => self.stop(process, *force)?,
                    (Errand::Pause(_, pause), _, Some(process)) => {
                        self.pause(process, pause, stamp)?
                    }
                    _ => {}
                }
                as_first.map_or(Response::UnknownJob, |_| Response::Done)
            }
        };
        self.respond(call, response);
        Ok(())
    }

    fn launch(&mut self, node: usize, job: &Job, stamp: Option<Stamp>, script: &[u8]) -> Verdict {
        let Some(run) = job.running() else { return Ok(()) };
        let most = self.one_of(&[20, 10 * SECOND, 50 * SECOND]);
        let (process, duration) = (self.processes.len(), self.rng.u64(1..most));
        let exit_status = ExitStatus(self.one_of(&[0, 0, 0, 1]));
        self.processes.push(Process {
            attempt: Attempt::of(job),
            allocation: run.allocation.clone(),
            first: node,
            phase: Phase::Running { until: self.now + duration },
            is_spooled: true,
            stamp,
            exit_status,
            obituaries: 0,
        });
        let mut hosts = run.allocation.hosts.iter().map(|share| self.site.position(&share.node));
        if !hosts.all(|host| self.moms[host].is_reachable()) || self.befalls(self.weather.losses) {
            self.end(process, ExitStatus::RETRY);
            return Ok(());
        }
        self.note(format_args!("n{node} runs {}#{} for {duration} ms", job.id, job.start_count));
        self.after(duration, Event::ScriptEnds { process });
        self.check_launch(process, script)
    }

    fn stop(&mut self, process: usize, force: Force) -> Verdict {
        if !self.processes[process].is_alive() {
            return Ok(());
        }
        self.check_kill(process)?;
        match force {
            Force::Ask if self.rng.bool() => {}
            Force::Ask => self.end(process, ExitStatus::signalled(15)),
            Force::Kill | Force::Rerun => self.end(process, ExitStatus::signalled(9)),
        }
        Ok(())
    }

    fn pause(&mut self, process: usize, pause: &Pause, stamp: Option<Stamp>) -> Verdict {
        let it = &mut self.processes[process];
        if !Stamp::advance(&mut it.stamp, stamp) {
            return Ok(());
        }
        let Attempt { job, number } = it.attempt;
        match (pause, it.phase) {
            (Pause::Begin(_), Phase::Running { until }) => {
                it.phase = Phase::Suspended { left: until.saturating_sub(self.now) };
                self.count(Count::Suspensions);
            }
            (Pause::End, Phase::Suspended { left }) => {
                it.phase = Phase::Running { until: self.now + left };
                self.after(left, Event::ScriptEnds { process });
            }
            _ => return Ok(()),
        }
        self.note(format_args!("{job}#{number} obeys {pause:?}"));
        self.check_machines(process)
    }

    /// At worst a run that was given up goes on for as long as the server could know of it.
    pub fn finish_script(&mut self, process: usize) {
        let it = &self.processes[process];
        match it.phase {
            Phase::Running { until } if until > self.now => {}
            Phase::Running { .. } if self.is_leftover(process) => {
                self.after(RETRY, Event::ScriptEnds { process });
            }
            Phase::Running { .. } => self.end(process, it.exit_status),
            _ => {}
        }
    }

    pub fn end(&mut self, process: usize, status: ExitStatus) {
        let it = &mut self.processes[process];
        it.phase = Phase::Ended(status);
        let (Attempt { job, number }, life) = (it.attempt, self.moms[it.first].life);
        self.note(format_args!("{job}#{number} ends with {}", status.0));
        self.after(1, Event::SendObituary { process, life });
    }

    pub fn send_obituary(&mut self, process: usize, life: u32) {
        let it = &mut self.processes[process];
        let (node, stamp, Phase::Ended(status)) = (it.first, it.stamp, it.phase) else { return };
        if !it.is_spooled || self.moms[node].life != life {
            return;
        }
        if let Some(delay) = self.journey(node) {
            self.processes[process].obituaries += 1;
            if self.processes[process].obituaries > 1 {
                self.count(Count::RepeatedObituaries);
            }
            let session = (!status.asks_for_retry()).then_some(process as u32 + 1);
            let obituary = Obituary { session, ..Obituary::read(status.0, &[]) };
            self.after(delay, Event::AtServer(News::Obituary { process, life, stamp, obituary }));
        }
        self.after(RETRY, Event::SendObituary { process, life });
    }

    pub fn send_receipt(&mut self, process: usize, life: u32) {
        if let Some(delay) = self.journey(self.processes[process].first) {
            self.after(delay, Event::Receipt { process, life });
        }
    }

    pub fn take_receipt(&mut self, process: usize, life: u32) {
        let it = &mut self.processes[process];
        it.is_spooled &= self.moms[it.first].life != life;
    }

    pub fn send_status(&mut self, node: usize, life: u32) {
        if self.moms[node].life != life {
            return;
        }
        let delay = self.journey(node).filter(|_| self.server.is_some());
        self.after(delay.map_or(RETRY, |_| STATUS_PERIOD), Event::SendStatus { node, life });
        let Some(delay) = delay else { return };
        let report = |process: usize| {
            let it = &self.processes[process];
            let report = JobReport { lanai_start: it.stamp.map(|it| it.start), ..<_>::default() };
            (self.disk.cluster.full_id(it.attempt.job), report)
        };
        let jobs: BTreeMap<_, _> = self.listed_by(node).into_iter().map(report).collect();
        let jobs = format!("jobs={}", serde_json::to_string(&jobs).unwrap_or_default());
        let items = vec![format!("physmem={MEMORY_GB}gb"), "lanai=1".into(), jobs];
        let status = NodeStatus { ports: MomPorts::default(), items };
        self.after(delay, Event::AtServer(News::Status { node, status, sent: self.now }));
    }
}
