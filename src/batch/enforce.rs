//! What is done to a running job that takes more than it asked for, or has lost a node.

use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;

use super::{Attempt, Batch, Timer};
use crate::model::{
    Bytes, Credential, Duty, HostName, Job, JobId, JobState, Resumption, Run, Seconds, Timestamp,
    Usage,
};
use crate::policy::{Metered, Preemption, Sanction, Trigger};
use crate::syntax::quantity;

/// The longest time between two looks at the running jobs.
const PERIOD: Seconds = Seconds(10);
/// How long a node must be down for `JOBMAXSTARTTIME`.
const OUTAGE: Seconds = Seconds(300);
/// Moms count whole seconds, so a job's load is taken over at least this long.
const LOAD_WINDOW: Seconds = Seconds(30);

/// What has been seen so far. A restart forgets it, which only makes the server more patient.
#[derive(Default)]
pub(super) struct Vigil {
    down_since: HashMap<HostName, Timestamp>,
    meters: BTreeMap<Attempt, Meter>,
    /// Since when the statuses of a node have lacked each run that was given up.
    pub unlisted_since: HashMap<(HostName, JobId), Timestamp>,
}

impl Vigil {
    /// Its next outage is a new one, however soon that begins.
    pub fn hear_from(&mut self, node: &HostName) {
        self.down_since.remove(node);
    }

    pub fn moments(&mut self) -> impl Iterator<Item = &mut Timestamp> {
        let exceeding = self.meters.values_mut().flat_map(|it| it.exceeding_since.values_mut());
        self.down_since.values_mut().chain(self.unlisted_since.values_mut()).chain(exceeding)
    }
}

#[derive(Default)]
struct Meter {
    window_start: Usage,
    /// The cores that the job kept busy in the last window, if they were too many.
    overload: Option<f64>,
    exceeding_since: BTreeMap<Metered, Timestamp>,
}

impl Meter {
    fn take_load(&mut self, usage: Usage, cores: u64) {
        let span = usage.walltime.0.saturating_sub(self.window_start.walltime.0);
        if span >= LOAD_WINDOW.0 {
            let busy = usage.cpu_time.0.saturating_sub(self.window_start.cpu_time.0);
            let allowed = cores.saturating_mul(span.saturating_add(1)).saturating_add(1);
            self.overload = (busy > allowed).then(|| busy as f64 / span as f64);
            self.window_start = usage;
        }
    }

    /// What the job takes beyond its request, in words.
    fn excess(&self, resource: Metered, job: &Job, usage: Usage) -> Option<String> {
        let over = |what, used: Bytes, asked: u64| {
            let (used_kb, asked_kb) = (used.kb(), Bytes(asked).kb());
            (asked > 0 && used.0 > asked)
                .then(|| format!("it uses {used_kb}kb of {what} and asked for {asked_kb}kb"))
        };
        let size = |name| quantity::size(job.description.resource(name)?).ok().map(|size| size.0);
        match resource {
            Metered::Cores => self.overload.map(|load| {
                format!("it keeps {load:.1} cores busy and asked for {}", job.request.cores())
            }),
            Metered::Memory => over("memory", usage.memory, job.request.memory()),
            Metered::VirtualMemory => {
                let by_task = size("pvmem").map(|each| each.saturating_mul(job.request.tasks()));
                over("virtual memory", usage.virtual_memory, size("vmem").max(by_task)?)
            }
        }
    }
}

impl Batch {
    /// Ends the jobs that have overrun or lost a node, and plans the next look.
    pub(super) fn enforce(&mut self, now: Timestamp) {
        let cluster = self.view.cluster.clone();
        let down = cluster.nodes.iter().filter(|node| node.contact.is_none());
        let since = |name| self.vigil.down_since.get(name).copied().unwrap_or(now);
        self.vigil.down_since =
            down.map(|node| (node.name().clone(), since(node.name()))).collect();
        self.vigil.meters.retain(|attempt, _| {
            let job = cluster.jobs.get(&attempt.job);
            job.is_some_and(|job| job.running().is_some() && Attempt::of(job) == *attempt)
        });
        let mut next = now + PERIOD;
        for (job, run) in cluster.running() {
            // Only the job's own server can give it up.
            let may_rescue = !self.view.duty.is_attached() && !self.vigil.down_since.is_empty();
            let is_rescued = may_rescue && self.rescue(job, run, now);
            if is_rescued || run.is_ending() || !self.may_enforce() {
                continue;
            }
            if let Some(why) = self.lost_node(run, now) {
                let (id, user) = (job.id, &job.credentials.user);
                self.alert(format!("JOBCORRUPTION:  job '{id}' (user {user}) is cancelled: {why}"));
                self.cancel_for(job.id, why, now);
            } else if run.suspended.is_none() {
                let due = job.deadline(run, now) + self.grace(job) + Seconds(1);
                if due <= now { self.end_overrun(job, now) } else { next = next.min(due) }
            }
        }
        self.timers.insert((next, Timer::Enforce));
    }

    pub(super) fn down_for(&self, node: &HostName, now: Timestamp) -> Option<Seconds> {
        self.vigil.down_since.get(node).map(|since| now.since(*since))
    }

    /// Not for another scheduler, nor on a copy that may be old.
    fn may_enforce(&self) -> bool {
        match self.view.duty {
            Duty::Serve => true,
            Duty::Attach => self.view.attachment.is_current,
            Duty::ServeOnly | Duty::Watch => false,
        }
    }

    fn lost_node(&self, run: &Run, now: Timestamp) -> Option<String> {
        let (age, origin) = self.view.policy.control.max_start_time.as_ref()?;
        let is_lost = |node: &&HostName| self.down_for(node, now) > Some(OUTAGE);
        let mut nodes = run.allocation.hosts.iter().map(|share| &share.node);
        let node = nodes.find(is_lost).filter(|_| now.since(run.started) > *age)?;
        Some(format!("its node {node} has been down for over {OUTAGE} (JOBMAXSTARTTIME, {origin})"))
    }

    fn class_grace(&self, job: &Job) -> Option<Seconds> {
        let class = Credential::Class(job.credentials.class.clone());
        self.view.policy.credentials.get(&class, |it| it.overrun).filter(|grace| grace.0 > 0)
    }

    fn grace(&self, job: &Job) -> Seconds {
        self.class_grace(job).unwrap_or(self.view.policy.control.overrun.grace)
    }

    fn end_overrun(&mut self, job: &Job, now: Timestamp) {
        let control = &self.view.policy.control;
        let rule = match (self.class_grace(job), &control.overrun.origin) {
            (Some(_), _) => format!("OVERRUN of class {}", job.credentials.class),
            (None, Some(origin)) => format!("JOBMAXOVERRUN, {origin}"),
            (None, None) => "JOBMAXOVERRUN".into(),
        };
        let (walltime, grace) = (job.request.walltime, self.grace(job));
        let why = format!("it ran more than {grace} past its walltime of {walltime} ({rule})");
        let sanction = match (control.overrun.preempts, control.preemption) {
            (false, _) | (true, Preemption::Overcommit | Preemption::Checkpoint) => {
                Sanction::Cancel
            }
            (true, Preemption::Suspend) => Sanction::Suspend,
            (true, Preemption::Requeue) => Sanction::Requeue,
        };
        self.alert(format!(
            "JOBWCVIOLATION:  job '{}' has exceeded its wallclock limit: {why}",
            job.id
        ));
        self.punish(job.id, sanction, why, now);
    }

    /// Holds what a mom has just reported of a job against `RESOURCELIMITPOLICY`.
    pub(super) fn check_usage(&mut self, id: JobId, now: Timestamp) {
        if self.view.policy.control.usage_limits.is_empty() || !self.may_enforce() {
            return;
        }
        let (cluster, limits) = (&self.view.cluster, &self.view.policy.control.usage_limits);
        let Some(job) = cluster.jobs.get(&id) else { return };
        let run = job.running().filter(|run| !run.is_ending() && run.suspended.is_none());
        let Some((run, usage)) = run.and_then(|run| Some((run, run.usage?))) else { return };
        let meter = self.vigil.meters.entry(Attempt::of(job)).or_default();
        let held = run.allocation.hosts.iter().map(|share| share.cores.count()).sum();
        meter.take_load(usage, held);
        let waits =
            |job: &Job| matches!(job.state, JobState::Queued { .. }) && job.holds.is_empty();
        let verdicts = limits.iter().filter_map(|(resource, limit)| {
            let Some(excess) = meter.excess(*resource, job, usage) else {
                meter.exceeding_since.remove(resource);
                return None;
            };
            let since = *meter.exceeding_since.entry(*resource).or_insert(now);
            let is_due = match limit.trigger {
                Trigger::After(patience) => now.since(since) >= patience,
                Trigger::OthersWait => cluster.jobs.values().any(|job| waits(job)),
            };
            let why = format!("{excess} (RESOURCELIMITPOLICY, {})", limit.origin);
            is_due.then_some((limit.sanction, why))
        });
        if let Some((sanction, why)) = verdicts.collect_vec().into_iter().next() {
            self.alert(format!(
                "JOBRESVIOLATION:  job '{id}' has exceeded a resource limit: {why}"
            ));
            self.punish(id, sanction, why, now);
        }
    }

    /// A job that cannot be requeued is cancelled.
    fn punish(&mut self, id: JobId, sanction: Sanction, why: String, now: Timestamp) {
        let is_done = match sanction {
            Sanction::Cancel => false,
            Sanction::Requeue => self.rerun(id, why.clone(), now).is_ok(),
            // A pass would resume it at once.
            Sanction::Suspend => self.suspend(id, Resumption::OnRequest, why.clone(), now).is_ok(),
        };
        if !is_done {
            self.cancel_for(id, why, now);
        }
    }
}
