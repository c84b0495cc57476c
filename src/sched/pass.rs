//! The pass: what it works on, the order of its steps, and the plan that it yields.

use std::rc::Rc;
use std::sync::Arc;

use super::board::{Board, Candidate};
use super::demand::Demand;
use super::entrant::Cards;
use super::laying::Laid;
use super::lineup::Lineups;
use super::matcher::Placement;
use super::queue::{Queue, Standing};
use super::room::Need;
use super::shapes::Shapes;
use super::vacancies::Vacancies;
use super::{HostIndex, Memory, Ranking, Reservation, Throttle, View, calendar};
use crate::model::{Allocation, Interval, Job, JobId, JobState, Seconds, StartManner, Timestamp};

/// What the server is to do.
#[derive(Debug, Default)]
pub struct Plan {
    /// That of the view. A later one makes the plan void.
    pub generation: u64,
    pub starts: Vec<Start>,
    pub preemptions: Vec<Preempted>,
    pub resumptions: Vec<JobId>,
    /// Jobs that asked not to wait, each with the reason why it would have to.
    pub impatient: Vec<(JobId, String)>,
    pub memory: Memory,
    /// When the clock alone may let another job start.
    pub look_again: Option<Timestamp>,
    /// The same, without the drift of priorities and limits.
    pub next_opening: Option<Timestamp>,
}

#[derive(Debug)]
pub struct Start {
    /// As the pass saw it.
    pub job: Arc<Job>,
    pub allocation: Allocation,
    pub manner: StartManner,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Preempted {
    pub victim: JobId,
    pub by: JobId,
}

/// The reservation of a waiting job.
#[derive(Debug)]
pub struct PlannedJob {
    pub job: Arc<Job>,
    pub interval: Interval,
    pub placement: Placement,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Extent {
    Whole,
    /// Running jobs count against limits, but are not entered on the board.
    OrderOnly,
}

/// Queries run a pass of their own to learn the order, the plans and the reasons.
pub struct Pass<'a> {
    pub view: &'a View,
    pub now: Timestamp,
    /// The jobs that nothing blocks, in order of priority.
    pub eligible: Vec<&'a Arc<Job>>,
    pub reservations: Vec<Arc<Reservation>>,
    pub planned: Vec<PlannedJob>,
    pub ranking: Ranking<'a>,
    pub board: Board<'a>,
    pub(super) extent: Extent,
    pub(super) throttle: Throttle<'a>,
    /// The jobs that hold resources.
    pub(super) running: Vec<&'a Arc<Job>>,
    pub(super) suspended: Vec<&'a Arc<Job>>,
    pub(super) queue: Rc<Queue<'a>>,
    /// The usable hosts that have an idle core, and how many such cores there are.
    pub(super) open: Vec<HostIndex>,
    pub(super) idle_cores: u64,
    pub(super) vacancies: Option<Box<Vacancies<'a>>>,
    pub(super) lineups: Lineups,
    /// By level, those that could not start.
    pub(super) failed: [Shapes; 2],
    pub(super) plan: Plan,
    pub(super) cards: Arc<Cards>,
    pub(super) laid: Arc<Laid>,
}

impl<'a> Pass<'a> {
    /// While jobs wait, their priorities and limits move with the clock.
    pub const DRIFT: Seconds = Seconds(30);

    pub fn run(view: &'a View, now: Timestamp) -> Self {
        let mut pass = Self::survey(view, now);
        if view.is_scheduling() {
            pass.resume_suspended_jobs();
            let queue = pass.queue.clone();
            let passed_over = pass.go_through_queue(queue.in_order(Standing::Eligible));
            pass.backfill(passed_over, queue.in_order(Standing::OverSoftLimit));
        }
        pass
    }

    /// A pass that has ranked the queue, and has started and reserved nothing.
    pub fn survey(view: &'a View, now: Timestamp) -> Self {
        Self::ranked(view, now, Extent::Whole)
    }

    /// The `eligible` of a survey, for less.
    pub fn eligible_jobs(view: &'a View, now: Timestamp) -> Vec<&'a Arc<Job>> {
        Self::ranked(view, now, Extent::OrderOnly).eligible
    }

    fn ranked(view: &'a View, now: Timestamp, extent: Extent) -> Self {
        let laid = Laid::of(view, now);
        let reservations = laid.reservations.clone();
        let board = Board::new(view, now, &reservations);
        let mut pass = Self {
            view,
            now,
            extent,
            eligible: Vec::new(),
            reservations,
            planned: Vec::new(),
            ranking: Ranking::new(view, now),
            throttle: Throttle::new(view, now),
            laid,
            running: Vec::new(),
            suspended: Vec::new(),
            queue: Rc::default(),
            cards: Arc::default(),
            open: board.usable.clone(),
            idle_cores: 0,
            vacancies: None,
            lineups: Lineups::default(),
            failed: <_>::default(),
            board,
            plan: Plan { generation: view.generation, ..Plan::default() },
        };
        let queue = pass.gather();
        pass.count_idle_cores();
        pass.rank(queue);
        pass
    }

    pub fn into_plan(mut self) -> Plan {
        self.plan.impatient = self.impatient_jobs();
        self.plan.memory = self.memory();
        self.plan.next_opening = self.next_opening();
        let is_free = |job: &&Arc<Job>| job.holds.is_empty() && !job.is_deferred(self.now);
        let drifts = !self.queue.entrants.is_empty() || self.queue.set_aside.iter().any(is_free);
        let drift = drifts.then_some(self.now + Self::DRIFT);
        self.plan.look_again = self.plan.next_opening.into_iter().chain(drift).min();
        self.plan
    }

    fn next_opening(&self) -> Option<Timestamp> {
        let jobs = self.suspended.iter().chain(&self.queue.set_aside);
        let of_jobs = jobs.filter_map(|job| match &job.state {
            JobState::Queued { retry_at: Some(at) } if *at > self.now => Some(*at),
            JobState::Running(run) => {
                run.suspended.map(|since| since + super::preempt::SHORTEST_SUSPENSION)
            }
            _ => None,
        });
        let openings = self.reservations.iter().flat_map(|reservation| reservation.openings());
        let midnight = calendar::next_midnight(&self.view.zone, self.now);
        of_jobs
            .chain(openings)
            .chain(midnight)
            .chain(self.end_of_chunking())
            .chain(self.next_end_of_patience())
            .filter(|at| *at > self.now)
            .min()
    }

    pub(super) fn candidate<'j>(&self, job: &'j Arc<Job>) -> Option<Candidate<'j>>
    where
        'a: 'j,
    {
        let queue = self.view.cluster.queue(&job.credentials.class)?;
        let terms = self.terms(job);
        let demand = Demand::new(&job.request, queue, &terms, &self.view.inventory).ok()?;
        Some(Candidate { job, terms, need: Need::of(&demand), demand })
    }

    pub(super) fn is_starting(&self, job: JobId) -> bool {
        self.plan.starts.iter().any(|start| start.job.id == job)
    }
}
