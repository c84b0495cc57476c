//! Starts that the server refuses, or takes and then undoes.
//!
//! Most are a node's fault, so the node is shunned for a while and the job keeps its place. A job
//! is deferred only if it fails on several nodes, or again on one that runs other jobs.

use std::collections::HashMap;
use std::sync::Arc;

use itertools::Itertools;

use crate::batch::{Batch, Timer};
use crate::model::{Duty, HostName, Job, JobId, JobState, Node, Seconds, Timestamp};
use crate::wire::{Code, Rejection};

/// The first pause of a node that fails, and of one that the server thinks full.
const AFTER_FAILURE: Seconds = Seconds(10);
const WHEN_FULL: Seconds = Seconds(1);
const LONGEST: Seconds = Seconds(600);
/// From so many different first hosts on, the fault is taken for the job's.
const HOSTS_TO_BLAME_JOB: usize = 3;

#[derive(Default)]
pub struct Faults {
    nodes: HashMap<HostName, Fault>,
    /// The first hosts of each job's failed starts since it last ran, and how often each failed.
    jobs: HashMap<JobId, HashMap<HostName, u32>>,
}

struct Fault {
    /// Since a job last ran there.
    count: u32,
    at: Timestamp,
    until: Timestamp,
    words: String,
}

impl Faults {
    /// Why the node is shunned, if that is for a failed start.
    pub fn shunning(&self, node: &Node) -> Option<String> {
        let fault = self.nodes.get(node.name())?;
        node.shunned.clone().filter(|words| *words == fault.words)
    }

    /// For a job that has ended, or has been seen to run.
    pub fn clear(&mut self, job: &Job, has_run: bool) {
        self.jobs.remove(&job.id);
        let Some(run) = job.running().filter(|_| has_run) else { return };
        for share in &run.allocation.hosts {
            let fault = self.nodes.get_mut(&share.node).filter(|fault| fault.at < run.started);
            fault.into_iter().for_each(|fault| fault.count = 0);
        }
    }
}

fn hosts(job: &Job) -> Vec<HostName> {
    job.running().iter().flat_map(|run| &run.allocation.hosts).map(|it| it.node.clone()).collect()
}

impl Batch {
    pub(super) fn start_refused(&mut self, job: Job, refusal: &Rejection, now: Timestamp) {
        let why = format!(
            "pbs_server refused its start: {}",
            refusal.text.replace(char::is_control, " ")
        );
        let words = refusal.text.split(|c: char| !c.is_alphanumeric() && !"-_.".contains(c));
        let named = words.map(HostName::from).collect_vec();
        let (all, mut suspects) = (hosts(&job), hosts(&job));
        suspects.retain(|host| named.iter().any(|word| word.is_same_host(host)));
        match refusal.code {
            // Such as an array's limit, which ends by itself.
            Code::INVALID_REQUEST => self.requeue(job, why, AFTER_FAILURE, now),
            Code::UNKNOWN_JOB | Code::WRONG_STATE | Code::MUST_RUN_ELSEWHERE => {
                self.blame_job(job, why, now);
            }
            Code::UNAVAILABLE | Code::UNKNOWN_NODE => {
                self.shun(
                    if suspects.is_empty() { &all } else { &suspects },
                    WHEN_FULL,
                    &job,
                    &why,
                    now,
                );
                self.requeue(job, why, Seconds(0), now);
            }
            // The server itself talks only to the first host.
            _ if suspects.is_empty() => self.blame_nodes(job, &all[..all.len().min(1)], why, now),
            _ => self.blame_nodes(job, &suspects, why, now),
        }
    }

    pub(super) fn start_bounced(&mut self, job: Job, cause: &str, now: Timestamp) {
        let hosts = hosts(&job);
        let why = format!("its start on {} came back ({cause})", hosts.iter().join(","));
        match self.view.duty {
            Duty::Watch => self.requeue(job, why, Seconds(0), now),
            _ => self.blame_nodes(job, &hosts, why, now),
        }
    }

    pub(super) fn blame_job(&mut self, job: Job, why: String, now: Timestamp) {
        if let Some(first) = hosts(&job).first() {
            self.defer(job, first, why, now);
        }
    }

    fn blame_nodes(&mut self, job: Job, suspects: &[HostName], why: String, now: Timestamp) {
        let Faults { nodes, jobs } = &mut self.mirror.faults;
        let Some(first) = hosts(&job).into_iter().next() else { return };
        let has_worked = nodes.get(&first).is_some_and(|fault| fault.count == 0);
        let tried = jobs.entry(job.id).or_default();
        let failures = *tried.entry(first).and_modify(|count| *count += 1).or_insert(1);
        let is_widespread = tried.len() >= HOSTS_TO_BLAME_JOB;
        if has_worked && failures > 1 {
            return self.blame_job(job, why, now);
        }
        self.shun(suspects, AFTER_FAILURE, &job, &why, now);
        if is_widespread {
            self.blame_job(job, why, now)
        } else {
            self.requeue(job, why, Seconds(0), now)
        }
    }

    /// The pause grows only for a node that is the one suspect.
    fn shun(&mut self, nodes: &[HostName], first: Seconds, job: &Job, why: &str, now: Timestamp) {
        for name in nodes {
            let earlier = self.mirror.faults.nodes.get(name);
            // Starts that were under way together fail for one cause.
            if earlier.is_some_and(|fault| fault.until > now) {
                continue;
            }
            let before = earlier.map_or(0, |fault| fault.count);
            let count = if nodes.len() == 1 { before + 1 } else { before.max(1) };
            let doublings = if nodes.len() == 1 { before.min(10) } else { 0 };
            let until = now + Seconds(first.0 << doublings).min(LONGEST);
            let (time, id) = (self.view.zone.format(until), job.id);
            let words = format!("is left alone until {time}, after job {id}: {why}");
            let fault = Fault { count, at: now, until, words: words.clone() };
            self.mirror.faults.nodes.insert(name.clone(), fault);
            self.timers.insert((until, Timer::Reprieve));
            if first == AFTER_FAILURE {
                self.alert(format!("NODEFAILURE:  node '{name}' {words}"));
            }
            self.set_shunned(name, Some(words));
        }
    }

    /// Lets the nodes whose pause is over try again: first with another job, if one has failed twice.
    pub(in crate::batch) fn reprieve_nodes(&mut self, now: Timestamp) {
        let Faults { nodes, jobs } = &self.mirror.faults;
        let is_over = |(name, fault): &(&HostName, &Fault)| {
            let node = self.view.node(name).filter(|_| fault.until <= now);
            node.is_some_and(|node| self.mirror.faults.shunning(node).is_some())
        };
        let over = nodes.iter().filter(is_over).map(|(name, _)| name.clone()).collect_vec();
        let unlucky =
            jobs.iter().filter(|(_, tried)| over.iter().any(|it| tried.get(it) > Some(&1)));
        let unlucky = unlucky.filter_map(|(id, _)| self.view.cluster.jobs.get(id)).cloned();
        for job in
            unlucky.filter(|job| job.running().is_none() && !job.is_deferred(now)).collect_vec()
        {
            let state = JobState::Queued { retry_at: Some(now + WHEN_FULL) };
            self.view.cluster.jobs.insert(job.id, Arc::new(Job { state, ..(*job).clone() }));
        }
        over.iter().for_each(|name| self.set_shunned(name, None));
    }

    fn set_shunned(&mut self, name: &HostName, shunned: Option<String>) {
        if let Some(node) = self.view.node(name) {
            self.put_node(Node { shunned, ..(**node).clone() });
            self.effects.wants_pass = true;
        }
    }
}
