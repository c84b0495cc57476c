//! The virtual clock. It jumps from one submission, end of a job or alarm to the next.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use foldhash::HashMap;
use itertools::Itertools;

use super::meter::{Meter, Way};
use super::{Remarks, Stage, Workload};
use crate::batch::{Attempt, Delivery, Errand, Event, Obituary, Order, Step};
use crate::model::{
    ConfigLine, Credentials, ExitStatus, Finished, GresName, Job, JobId, JobState, Seconds,
    Timestamp, Usage,
};
use crate::policy::{Component, Policy, Term};
use crate::sched::{Pass, View, Wait};
use crate::syntax::trace::Record;

/// A job that has waited this long is asked whether it can ever start.
const SUSPICIOUS_WAIT: Seconds = Seconds::DAY;
/// Waiting jobs are given up when nothing has run for this long, and fairshare's history is over.
const PATIENCE: Seconds = Seconds(15 * Seconds::DAY.0);
/// So that the clock moves on even if jobs preempt each other in a circle.
const PASSES_PER_SECOND: usize = 20;
/// So that the replay ends even then.
const MOST_REQUEUES: u32 = 1000;

/// What came of a replay.
pub struct History {
    pub jobs: Vec<Served>,
    pub meter: Meter,
    /// From the first submission to the last end.
    pub span: (Timestamp, Timestamp),
    pub preemptions: u64,
    /// The jobs that were refused or never started.
    pub not_run: Remarks,
    /// The jobs that were not replayed just as the trace has them.
    pub adjusted: Remarks,
}

/// A job that ran to its end.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Served {
    pub id: JobId,
    pub credentials: Credentials,
    pub cores: u64,
    pub gpus: u64,
    /// All of its time but for `run_time`, so also while suspended and in runs that were lost.
    pub wait: Seconds,
    pub run_time: Seconds,
    pub backfilled: bool,
}

/// A job that is on the server.
struct Live<'w> {
    place: &'w ConfigLine,
    run_time: Seconds,
    /// As the meter has counted it.
    counted: Option<Arc<Job>>,
    /// While it runs.
    end: Option<Timestamp>,
}

struct Replay<'w> {
    stage: Stage,
    /// The cluster without jobs.
    empty: View,
    now: Timestamp,
    /// The longest time between passes while jobs wait; `None` if time alone changes no decision.
    interval: Option<Seconds>,
    next_pass: Option<Timestamp>,
    /// The last submission or end of a job.
    last_news: Timestamp,
    live: HashMap<JobId, Live<'w>>,
    ends: BTreeSet<(Timestamp, JobId)>,
    /// Jobs in the order of submission, each with the time at which it is to be doubted.
    doubts: VecDeque<(Timestamp, JobId)>,
    /// The jobs that have been requeued too often.
    circling: Vec<JobId>,
    history: History,
}

/// `interval` takes the place of the server's [`Pass::DRIFT`]. `progress` is told how many jobs are
/// done with.
pub fn replay(
    mut stage: Stage,
    workload: &Workload,
    interval: Seconds,
    mut progress: impl FnMut(usize),
) -> History {
    stage.add_queues_of(workload);
    let (empty, now) = (stage.view().clone(), workload.start());
    let history = History {
        jobs: Vec::with_capacity(workload.jobs.len()),
        meter: Meter::new(&empty),
        span: (now, now),
        preemptions: 0,
        not_run: Remarks::default(),
        adjusted: Remarks::default(),
    };
    let mut replay = Replay {
        stage,
        interval: drifts(&empty.policy).then_some(interval),
        empty,
        now,
        next_pass: None,
        last_news: now,
        live: HashMap::default(),
        ends: BTreeSet::new(),
        doubts: VecDeque::new(),
        circling: Vec::new(),
        history,
    };
    let mut coming = workload.jobs.iter().peekable();
    while let Some(now) = replay.next_moment(coming.peek().map(|(_, job)| job.submitted)) {
        replay.now = now;
        replay.end_due_jobs();
        for (place, job) in coming.peeking_take_while(|(_, job)| job.submitted <= now) {
            replay.submit(place, job);
        }
        replay.give_up_hopeless_jobs();
        replay.settle();
        progress(workload.jobs.len() - coming.len() - replay.live.len());
    }
    replay.history
}

/// Whether time alone may reorder the queue or lift a limit. Queue time by itself does neither.
fn drifts(policy: &Policy) -> bool {
    let mut terms = Component::OF_QUEUE.iter().flat_map(|component| component.terms());
    let credentials = &policy.credentials;
    terms.any(|term| *term != Term::QueueTime && policy.priority.term(*term).weight != 0)
        || !(credentials.named.is_empty() && credentials.defaults.is_empty())
        || credentials.system.limits.iter().next().is_some()
        || policy.backfill.threshold.is_some()
}

impl<'w> Replay<'w> {
    fn next_moment(&self, submission: Option<Timestamp>) -> Option<Timestamp> {
        let end = self.ends.first().map(|(at, _)| *at);
        let last_call = self.last_call().filter(|_| !self.live.is_empty());
        let moments = [submission, end, self.next_pass, self.stage.batch.next_timer(), last_call];
        let is_over = submission.is_none() && self.live.is_empty();
        moments.into_iter().flatten().min().filter(|_| !is_over).map(|it| it.max(self.now))
    }

    /// When the waiting jobs are given up, if nothing runs.
    fn last_call(&self) -> Option<Timestamp> {
        let fairshare = &self.empty.policy.fairshare;
        let windows = fairshare.measure.map_or(0, |_| u64::from(fairshare.depth));
        let history = Seconds(fairshare.interval.0.saturating_mul(windows));
        self.ends.is_empty().then(|| self.last_news + PATIENCE.max(history.min(Seconds::INFINITY)))
    }

    fn submit(&mut self, place: &'w ConfigLine, job: &Record) {
        let History { not_run, adjusted, .. } = &mut self.history;
        let id = match self.stage.submit(job, self.now) {
            Ok(id) => id,
            Err(refusal) => return not_run.add(format!("refused: {}", refusal.detail()), place),
        };
        if let Some(queue) = job.queue.as_ref().filter(|it| !self.stage.is_open(it)) {
            adjusted.add(format!("sent to another queue, as no job can be sent to {queue}"), place);
        }
        let admitted = self.stage.view().cluster.jobs.get(&id);
        let run_time = admitted.map_or(job.run_time, |it| it.request.walltime.min(job.run_time));
        if run_time < job.run_time {
            adjusted.add("ended at the walltime, which the run time exceeds", place);
        }
        self.live.insert(id, Live { place, run_time, counted: None, end: None });
        self.doubts.push_back((self.now + SUSPICIOUS_WAIT, id));
        (self.last_news, self.next_pass) = (self.now, Some(self.now));
    }

    fn end_due_jobs(&mut self) {
        while let Some(&(_, id)) = self.ends.first().filter(|(at, _)| *at <= self.now) {
            self.ends.pop_first();
            self.last_news = self.now;
            self.send_obituary(id, ExitStatus(0));
        }
    }

    /// A job keeps all of its cores busy.
    fn send_obituary(&mut self, id: JobId, exit_status: ExitStatus) {
        let job = self.stage.view().cluster.jobs.get(&id).cloned();
        let Some((job, run)) = job.as_ref().and_then(|job| Some((job, job.running()?))) else {
            return;
        };
        let walltime = run.time_used(self.now);
        let cpu_time = Seconds(walltime.0.saturating_mul(job.request.cores()));
        let usage = Usage { walltime, cpu_time, ..Usage::default() };
        if let Some(host) = run.allocation.first_host() {
            let obituary = Obituary { exit_status, usage, session: None, reason: None };
            self.stage.batch.ended(id, host, obituary, self.now);
        }
    }

    /// They would slow every later pass, and the replay would never end.
    fn give_up_hopeless_jobs(&mut self) {
        let (view, now) = (self.stage.view(), self.now);
        let mut hopeless = Vec::new();
        if self.last_call().is_some_and(|at| at <= now) {
            let pass = Pass::run(view, now);
            let left = view.cluster.jobs.values().filter(|job| self.live.contains_key(&job.id));
            hopeless.extend(left.map(|job| (job.id, pass.explain(job))));
        }
        while let Some(&(_, id)) = self.doubts.front().filter(|(at, _)| *at <= now) {
            self.doubts.pop_front();
            let job = view.cluster.jobs.get(&id).filter(|job| job.is_queued());
            let wait = job.and_then(|job| lasting_wait(&Pass::survey(&self.empty, now), job));
            hopeless.extend(wait.map(|wait| (id, Some(wait))));
        }
        for (id, wait) in hopeless {
            let why = wait.map_or("it is suspended".into(), |it| it.describe(&self.empty.zone));
            self.stage.batch.cancel_for(id, format!("never started, because {why}"), now);
        }
        for id in self.circling.drain(..) {
            let why = format!("never finished, because it was preempted {MOST_REQUEUES} times");
            self.stage.batch.cancel_for(id, why, now);
        }
    }

    /// Does all that follows at this moment, as the daemon and the moms would.
    fn settle(&mut self) {
        let now = self.now;
        let mut wants_pass = self.next_pass.take_if(|at| *at <= now).is_some();
        if wants_pass {
            self.stage.batch.request_charge();
        }
        self.stage.batch.tick(now);
        let mut passes = 0;
        loop {
            let effects = self.stage.batch.take_effects(now);
            wants_pass |= effects.wants_pass;
            effects.events.into_iter().for_each(|event| self.observe(event));
            let mut has_news = false;
            effects.orders.into_iter().for_each(|order| has_news |= self.obey(order));
            if has_news {
                continue;
            }
            match (self.history.meter.has_waiting_jobs(), std::mem::take(&mut wants_pass)) {
                (true, true) if passes < PASSES_PER_SECOND => {
                    passes += 1;
                    self.pass();
                    continue;
                }
                (true, true) => self.next_pass = Some(now + Seconds(1)),
                (true, false) => {}
                (false, _) => self.next_pass = None,
            }
            return self.history.meter.take_reading(now);
        }
    }

    fn pass(&mut self) {
        let plan = Pass::run(self.stage.view(), self.now).into_plan();
        // A start may change the order, the limits or the reservations.
        let pause = if plan.starts.is_empty() { self.interval } else { Some(Pass::DRIFT) };
        let again = pause.map(|pause| self.now + pause.min(self.interval.unwrap_or(pause)));
        self.next_pass = plan.next_opening.into_iter().chain(again).min();
        self.stage.batch.carry_out(plan, self.now);
    }

    /// Whether the answer frees or takes resources.
    fn obey(&mut self, order: Order) -> bool {
        let done = Delivery::Present { session: None };
        match order.errand {
            Errand::Start(job) => self.stage.batch.delivered(Attempt::of(&job), done, self.now),
            Errand::Pause(attempt, pause) => {
                self.stage.batch.paused(attempt, &pause, done, self.now);
                return true;
            }
            Errand::Stop { job, .. } => {
                let id = self.stage.view().cluster.job_id(&job);
                id.into_iter().for_each(|id| self.send_obituary(id, ExitStatus::signalled(9)));
                return true;
            }
            _ => {}
        }
        false
    }

    fn observe(&mut self, event: Event) {
        let Event::Job(step, job) = event else { return };
        if matches!(step, Step::Requeued { .. }) && job.setbacks.requeues >= MOST_REQUEUES {
            self.circling.push(job.id);
        }
        let Some(live) = self.live.get_mut(&job.id) else { return };
        let (history, view) = (&mut self.history, self.stage.view());
        if let Some(before) = live.counted.replace(job.clone()) {
            history.meter.count(Way::Out, &before, view);
        }
        history.meter.count(Way::In, &job, view);
        history.preemptions += u64::from(matches!(step, Step::Suspended | Step::Requeued { .. }));

        let working = job.running().filter(|run| run.suspended.is_none());
        let end = working.map(|run| run.started + run.paused + live.run_time);
        if let Some(old) = std::mem::replace(&mut live.end, end) {
            self.ends.remove(&(old, job.id));
            self.last_news = self.now;
        }
        self.ends.extend(end.map(|end| (end, job.id)));
        if !matches!(job.state, JobState::Complete(_)) {
            return;
        }
        match Finished::of(&job).filter(|it| it.run.cancelled.is_none()) {
            Some(finished) => {
                history.jobs.push(Served::of(finished));
                history.span.1 = self.now;
            }
            None => history.not_run.add(job.comment.as_deref().unwrap_or("deleted"), live.place),
        }
        self.live.remove(&job.id);
    }
}

/// What keeps a job from an empty cluster, if it always will.
fn lasting_wait<'a>(empty: &Pass<'a>, job: &'a Arc<Job>) -> Option<Wait> {
    empty.explain(job).filter(|wait| match wait {
        // The one that is named need not be the only one in the way.
        Wait::Reserved { interval, .. } => {
            interval.end == Timestamp::NEVER && empty.earliest_start(job).is_err()
        }
        Wait::Limit(_)
        | Wait::QosClosed { .. }
        | Wait::QueueStopped { .. }
        | Wait::Impossible { .. }
        | Wait::NodesUnusable { .. }
        | Wait::Barred { .. } => true,
        _ => false,
    })
}

impl Served {
    fn of(finished: Finished) -> Self {
        let (Finished { job, run, outcome }, run_time) = (finished, finished.run_time());
        Self {
            id: job.id,
            credentials: job.credentials.clone(),
            cores: job.request.cores(),
            gpus: run.allocation.gres_total(&GresName::GPU),
            wait: outcome.ended.since(job.submitted + run_time),
            run_time,
            backfilled: run.manner.backfilled,
        }
    }
}
