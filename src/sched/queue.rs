//! Which waiting jobs take part in a pass, and in what order.

use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;
use itertools::Itertools;

use super::entrant::{Entrant, Party};
use super::form::{Form, Forms};
use super::limits::{Denial, Ticket};
use super::memory::{Mark, Marks};
use super::wait::Releaser;
use super::{Level, Memory, Pass, Wait, reservation};
use crate::model::{Hold, Job, JobFlag, JobId, JobState, Key, Prospect};
use crate::policy::Accrual;

/// The queued jobs of one pass.
#[derive(Default)]
pub(super) struct Queue<'a> {
    /// By id.
    pub set_aside: Vec<&'a Arc<Job>>,
    /// By id until they are ranked, and then in order of priority.
    pub entrants: Vec<Entrant<'a>>,
    /// For each entrant.
    verdicts: Vec<Verdict>,
    /// Each entrant with its position.
    by_id: Vec<(JobId, usize)>,
    pub forms: Arc<Forms>,
    pub parties: Vec<Party>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Standing {
    Eligible,
    /// Between a soft and a hard limit. Only backfill starts it.
    OverSoftLimit,
    Barred,
}

#[derive(Clone, Copy)]
struct Verdict {
    standing: Standing,
    denial: Option<Denial>,
}

impl<'a> Queue<'a> {
    pub fn of(forms: Arc<Forms>) -> Self {
        Self { forms, ..Self::default() }
    }

    pub fn in_order(&self, standing: Standing) -> Vec<&Entrant<'a>> {
        let all = self.entrants.iter().zip(&self.verdicts);
        all.filter(|(_, it)| it.standing == standing).map(|(it, _)| it).collect()
    }

    pub fn form(&self, entrant: &Entrant) -> &Form {
        &self.forms.all[entrant.form as usize]
    }

    pub fn party(&self, entrant: &Entrant) -> &Party {
        &self.parties[entrant.party as usize]
    }

    pub fn ticket(&self, entrant: &Entrant) -> Ticket<'_> {
        let (profile, ask) = (&self.party(entrant).limits, &self.form(entrant).ask);
        Ticket { profile, ask, walltime: entrant.walltime }
    }

    pub fn position(&self, job: JobId) -> Option<usize> {
        Some(self.by_id[self.by_id.binary_search_by_key(&job, |(id, _)| *id).ok()?].1)
    }

    /// Puts the entrants themselves in order, so that all later sweeps read memory in sequence.
    fn sort(&mut self) {
        let mut order = self.entrants.iter().map(|it| it.place).zip(0..).collect_vec();
        order.sort_unstable();
        self.by_id = self.entrants.iter().map(|it| (it.id, 0)).collect();
        order.iter().enumerate().for_each(|(rank, (_, at))| self.by_id[*at as usize].1 = rank);
        self.entrants =
            order.iter().map(|(_, at): &(_, u32)| self.entrants[*at as usize]).collect();
    }
}

impl<'a> Pass<'a> {
    /// What keeps a job that has not started out of the pass.
    pub fn blocked(&self, job: &Job) -> Option<Wait> {
        if job.holds.iter().eq([&Hold::Stranded]) {
            // A request that another server has taken may not even be readable.
            let cause = job.comment.clone().filter(|_| self.view.duty.is_attached());
            return cause.map(|cause| Wait::Refused { cause }).or_else(|| self.impossible(job));
        }
        self.set_aside(job).or_else(|| self.barred(job))
    }

    /// The limit, cap or access rule that keeps a job out of `eligible`.
    pub(super) fn barred(&self, job: &Job) -> Option<Wait> {
        let (queue, at) = (&self.queue, self.queue.position(job.id)?);
        let objection = self.objection(&queue.entrants[at], queue);
        objection.or_else(|| self.throttle.describe(job, queue.verdicts[at].denial?))
    }

    /// The cap or rule that bars it whatever its rank.
    fn objection(&self, entrant: &Entrant, queue: &Queue) -> Option<Wait> {
        let (job, profile) = (entrant.job, &queue.party(entrant).priority);
        let unhoused = || reservation::objection(&self.reservations, job, &self.terms(job));
        (self.ranking.objection(job, profile, entrant.place.priority()))
            .or_else(|| queue.form(entrant).is_confined.then(unhoused).flatten())
            .or_else(|| self.view.inventory.bar_on_parts(job))
    }

    pub(super) fn is_within_limits(&self, entrant: &Entrant, level: Level) -> bool {
        self.throttle.denies(self.queue.ticket(entrant), level).is_none()
    }

    /// What blocks a job whatever its rank.
    pub(super) fn set_aside(&self, job: &Job) -> Option<Wait> {
        let queue = &job.credentials.class;
        let cause = || job.comment.clone();
        match job.state {
            JobState::Arriving => Some(Wait::Arriving),
            _ if !job.holds.is_empty() => self.unmet_condition(job).or_else(|| {
                let holds = job.holds.iter().copied().filter(|hold| !hold.is_condition());
                let is_own = self.view.duty.is_attached() && !job.holds.contains(&Hold::Server);
                let released_by = if is_own { Releaser::Releasehold } else { Releaser::Qrls };
                Some(Wait::Held { holds: holds.collect(), cause: cause(), released_by })
            }),
            JobState::Queued { retry_at: Some(at) } if at > self.now => {
                Some(Wait::Retry { at, cause: cause() })
            }
            _ if self.view.cluster.queue(queue).is_some_and(|q| q.settings.flag(Key::Started)) => {
                None
            }
            _ => Some(Wait::QueueStopped { queue: queue.clone() }),
        }
    }

    /// For a job that has no other hold than those that end by themselves.
    fn unmet_condition(&self, job: &Job) -> Option<Wait> {
        let cluster = &self.view.cluster;
        Some(match job.holds.first()? {
            Hold::Dependency => {
                let all = job.description.dependencies.iter();
                let mut pending = all.filter(|it| cluster.prospect(it) == Prospect::Pending);
                Wait::Dependency { dependency: pending.next()?.clone(), more: pending.count() }
            }
            Hold::StartTime => Wait::StartTime { at: job.description.start_after? },
            Hold::Routing => {
                Wait::Routing { queue: job.credentials.class.clone(), cause: job.comment.clone() }
            }
            Hold::SlotLimit => {
                let array = job.id.array()?;
                Wait::SlotLimit { array, limit: cluster.arrays.get(&array)?.slot_limit? }
            }
            _ => return None,
        })
    }

    /// Sorts the entrants into the eligible and the barred.
    pub(super) fn rank(&mut self, mut queue: Queue<'a>) {
        queue.sort();
        let judge = |entrant: &Entrant<'a>| {
            let ticket = queue.ticket(entrant);
            if self.objection(entrant, &queue).is_some() {
                Verdict { standing: Standing::Barred, denial: None }
            } else if let denial @ Some(_) = self.limit(entrant.id, ticket, Level::Hard) {
                Verdict { standing: Standing::Barred, denial }
            } else if let denial @ Some(_) = self.limit(entrant.id, ticket, Level::Soft) {
                Verdict { standing: Standing::OverSoftLimit, denial }
            } else {
                self.eligible.push(entrant.job);
                Verdict { standing: Standing::Eligible, denial: None }
            }
        };
        queue.verdicts = queue.entrants.iter().map(judge).collect();
        self.queue = Rc::new(queue);
    }

    /// A job that has a reservation does not lose it to an idle limit.
    fn limit(&mut self, job: JobId, ticket: Ticket, level: Level) -> Option<Denial> {
        self.throttle.denies(ticket, level).or_else(|| {
            let over = self.throttle.admit_idle(ticket, level).err();
            over.filter(|_| !self.view.memory.reserved.contains(&job))
        })
    }

    /// The jobs with NOQUEUE that this pass has not started, unless it is making room for them.
    pub(super) fn impatient_jobs(&self) -> Vec<(JobId, String)> {
        let impatient = self.queue.entrants.iter().filter(|it| it.flags.contains(JobFlag::NoQueue));
        let impatient = impatient.filter(|_| self.view.is_scheduling());
        let verdicts = impatient.filter_map(|it| match self.explain(it.job)? {
            Wait::Starting | Wait::Preempting { .. } => None,
            wait => {
                Some((it.id, format!("it has NOQUEUE, and {}", wait.describe(&self.view.zone))))
            }
        });
        verdicts.collect()
    }

    pub(super) fn memory(&self) -> Memory {
        let before = &self.view.memory;
        Memory {
            preempting: self.plan.memory.preempting.clone(),
            marks: self.marks(),
            reserved: self.planned.iter().map(|planned| planned.job.id).collect(),
            first_reserved: self.first_reserved(),
            passes: before.passes + 1,
            cards: self.cards.clone(),
            directory: Some(self.throttle.directory()),
            laid: Some(self.laid.clone()),
            last_job_end: before.last_job_end,
        }
    }

    fn marks(&self) -> Marks {
        let (queue, starts) = (&self.queue, self.plan.starts.iter());
        let backfilled: HashMap<_, _> =
            starts.map(|it| (it.job.id, it.manner.backfilled)).collect();
        let mark = |(entrant, verdict): (&Entrant, _)| Mark {
            bypassed: entrant.bypassed,
            stands_still: self.stands_still(entrant, verdict),
        };
        let mut marks = queue.entrants.iter().zip(&queue.verdicts).map(mark).collect_vec();
        let mut behind = 0;
        let last_first = [Standing::OverSoftLimit, Standing::Eligible];
        for standing in last_first.into_iter().filter(|_| !backfilled.is_empty()) {
            for at in queue.verdicts.iter().positions(|it| it.standing == standing).rev() {
                marks[at].bypassed = marks[at].bypassed.saturating_add(behind);
                if let Some(was_backfilled) = backfilled.get(&queue.entrants[at].id) {
                    behind += u32::from(*was_backfilled);
                    marks[at] = Mark::default();
                }
            }
        }
        let mut before = self.view.memory.marks.reader();
        let stands_still = self.view.policy.backfill.accrual == Accrual::FullPolicy;
        let set_aside =
            queue.set_aside.iter().map(|it| (it.id, Mark { stands_still, ..before(it.id) }));
        let entrants = queue.by_id.iter().map(|(id, at)| (*id, marks[*at]));
        entrants.merge_by(set_aside, |a, b| a.0 <= b.0).collect()
    }

    /// Judged after the starts: a job whose limit had room only until one of them stays blocked.
    fn stands_still(&self, entrant: &Entrant, verdict: &Verdict) -> bool {
        match (self.view.policy.backfill.accrual, verdict.standing) {
            (Accrual::Always, _) => false,
            (Accrual::FullPolicy, Standing::Barred) => true,
            (Accrual::QueuePolicy, Standing::Barred) => {
                matches!(verdict.denial, Some(Denial::Starting(_) | Denial::Idle(_)))
            }
            _ => !self.plan.starts.is_empty() && !self.is_within_limits(entrant, Level::Hard),
        }
    }
}
