//! Which waiting jobs take part in a pass, and in what order.

use std::rc::Rc;
use std::sync::Arc;

use foldhash::{HashMap, HashMapExt, HashSet};
use itertools::Itertools;

use super::entrant::Entrant;
use super::limits::Denial;
use super::wait::Releaser;
use super::{Level, Memory, Pass, Wait};
use crate::model::{Hold, Job, JobFlag, JobId, JobState, Key, Prospect};
use crate::policy::Accrual;

/// The queued jobs of one pass.
#[derive(Default)]
pub(super) struct Queue<'a> {
    pub set_aside: Vec<&'a Arc<Job>>,
    /// By id.
    pub entrants: Vec<Entrant<'a>>,
    /// For each entrant.
    verdicts: Vec<Verdict>,
    /// Positions in `entrants`, in order of priority.
    order: Vec<usize>,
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
    fn ranked(&self) -> impl DoubleEndedIterator<Item = (&Entrant<'a>, Verdict)> {
        self.order.iter().map(|at| (&self.entrants[*at], self.verdicts[*at]))
    }

    pub fn in_order(&self, standing: Standing) -> Vec<&Entrant<'a>> {
        self.ranked().filter(|(_, it)| it.standing == standing).map(|(it, _)| it).collect()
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
        let Queue { entrants, verdicts, .. } = &*self.queue;
        let at = entrants.binary_search_by_key(&job.id, |it| it.id).ok()?;
        let objection = entrants[at].objection.as_deref().cloned();
        objection.or_else(|| self.throttle.describe(job, verdicts[at].denial?))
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
        let places = queue.entrants.iter().map(|it| it.place).zip(0..);
        queue.order = places.sorted_unstable().map(|(_, at)| at).collect();
        let barred = Verdict { standing: Standing::Barred, denial: None };
        queue.verdicts = vec![barred; queue.entrants.len()];
        for &at in &queue.order {
            let entrant = &queue.entrants[at];
            if entrant.objection.is_some() {
                continue;
            }
            queue.verdicts[at] = if let denial @ Some(_) = self.limit(entrant, Level::Hard) {
                Verdict { standing: Standing::Barred, denial }
            } else if let denial @ Some(_) = self.limit(entrant, Level::Soft) {
                Verdict { standing: Standing::OverSoftLimit, denial }
            } else {
                self.eligible.push(entrant.job);
                Verdict { standing: Standing::Eligible, denial: None }
            };
        }
        self.queue = Rc::new(queue);
    }

    /// A job that has a reservation does not lose it to an idle limit.
    fn limit(&mut self, entrant: &Entrant, level: Level) -> Option<Denial> {
        self.throttle.denies(self.cards.ticket(entrant), level).or_else(|| {
            let over = self.throttle.admit_idle(self.cards.ticket(entrant), level).err();
            over.filter(|_| !self.view.memory.reserved.contains(&entrant.id))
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
        let starts = self.plan.starts.iter();
        let started = starts.map(|start| (start.job.id, start.manner.backfilled)).collect();
        Memory {
            preempting: self.plan.memory.preempting.clone(),
            bypassed: self.bypassed(&started),
            reserved: self.planned.iter().map(|planned| planned.job.id).collect(),
            first_reserved: self.first_reserved(),
            not_accruing: self.not_accruing(&started),
            passes: before.passes + 1,
            cards: self.cards.clone(),
            directory: Some(self.throttle.directory()),
            last_job_end: before.last_job_end,
        }
    }

    /// `started` says for each job whether it was backfilled.
    fn bypassed(&self, started: &HashMap<JobId, bool>) -> HashMap<JobId, u32> {
        let (queue, before) = (&self.queue, &self.view.memory.bypassed);
        let mut bypassed = HashMap::with_capacity(before.len());
        let mut count = |id: JobId, more: u32| {
            let times = before.get(&id).map_or(more, |times| times.saturating_add(more));
            bypassed.extend((times > 0).then_some((id, times)));
        };
        queue.set_aside.iter().for_each(|job| count(job.id, 0));
        queue.in_order(Standing::Barred).iter().for_each(|it| count(it.id, 0));
        let mut behind = 0;
        let last_first = [Standing::OverSoftLimit, Standing::Eligible].map(|it| queue.in_order(it));
        for entrant in last_first.iter().flat_map(|entrants| entrants.iter().rev()) {
            match started.get(&entrant.id) {
                Some(backfilled) => behind += u32::from(*backfilled),
                None => count(entrant.id, behind),
            }
        }
        bypassed
    }

    /// Judged after the starts: a job whose limit had room only until one of them stays blocked.
    fn not_accruing(&self, started: &HashMap<JobId, bool>) -> HashSet<JobId> {
        let (queue, accrual) = (&self.queue, self.view.policy.backfill.accrual);
        let stands_still = |(entrant, verdict): &(&Entrant, &Verdict)| {
            let at_limit =
                || self.throttle.denies(self.cards.ticket(entrant), Level::Hard).is_some();
            match (accrual, verdict.standing) {
                (Accrual::Always, _) => false,
                (Accrual::FullPolicy, Standing::Barred) => true,
                (Accrual::QueuePolicy, Standing::Barred) => {
                    matches!(verdict.denial, Some(Denial::Starting(_) | Denial::Idle(_)))
                }
                _ => !started.is_empty() && at_limit() && !started.contains_key(&entrant.id),
            }
        };
        let entrants = queue.entrants.iter().zip(&queue.verdicts).filter(stands_still);
        let set_aside = queue.set_aside.iter().filter(|_| accrual == Accrual::FullPolicy);
        entrants.map(|(it, _)| it.id).chain(set_aside.map(|job| job.id)).collect()
    }
}
