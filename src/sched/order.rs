//! Going through the queue in order: start a job, else make room for it, else reserve.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::board::Candidate;
use super::entrant::Entrant;
use super::matcher::{Placement, Share};
use super::shapes::{Lack, Shapes};
use super::timeline::Layer;
use super::{Level, Pass, PlannedJob, Reservation};
use crate::model::ReservationFlag::OwnerPreempt;
use crate::model::{JobFlag, JobId, Timestamp};
use crate::policy::{Backfill, Keeping, Threshold};

#[derive(Default)]
struct Progress {
    /// A job could neither start nor reserve, so those behind it start only by backfill.
    closed: bool,
    /// Some reservation lets its owner preempt now.
    has_owners: bool,
    /// How many reservations each bucket has given.
    drawn: HashMap<u64, usize>,
    /// Shapes that no reservation can be found for.
    unreservable: Shapes,
    /// Shapes that would fit at no time.
    hopeless: Shapes,
    /// Shapes that preemption cannot make room for.
    powerless: Shapes,
}

impl<'a> Pass<'a> {
    /// Gives those of `eligible` that it has neither started nor reserved for.
    pub(super) fn go_through_queue<'q>(
        &mut self,
        mut eligible: Vec<&'q Entrant<'a>>,
    ) -> Vec<&'q Entrant<'a>> {
        let kept = self.keep_reservations();
        let is_owned =
            |it: &Arc<Reservation>| it.has(OwnerPreempt) && it.interval.contains(self.now);
        let mut progress =
            Progress { has_owners: self.reservations.iter().any(is_owned), ..<_>::default() };
        if !self.view.memory.preempting.is_empty() {
            eligible.sort_by_key(|it| !self.view.memory.preempting.contains(&it.id));
        }
        eligible.retain(|entrant| {
            if !kept.contains(&entrant.id) {
                return !self.serve(entrant, &mut progress);
            }
            if let Some((bucket, _)) = self.queue.party(entrant).bucket {
                *progress.drawn.entry(bucket).or_default() += 1;
            }
            false
        });
        eligible
    }

    /// Under HIGHEST, the jobs that had a reservation go before all others.
    fn keep_reservations(&mut self) -> HashSet<JobId> {
        let view = self.view;
        let before = view
            .memory
            .reserved
            .iter()
            .filter(|_| view.policy.backfill.keeping == Keeping::Highest);
        let mut kept = HashSet::default();
        let queue = self.queue.clone();
        for entrant in before.filter_map(|id| Some(&queue.entrants[queue.position(*id)?])) {
            if self.barred(entrant.job).is_none()
                && (self.try_start(entrant, Level::Hard, false)
                    || self.candidate(entrant.job).is_some_and(|it| self.reserve(&it)))
            {
                kept.insert(entrant.id);
            }
        }
        kept
    }

    /// Whether the job was started or got a reservation.
    fn serve(&mut self, entrant: &Entrant<'a>, progress: &mut Progress) -> bool {
        let (policy, &Entrant { job, flags, .. }) = (&self.view.policy.backfill, entrant);
        progress.closed |= policy.method == Backfill::ShortestFirst && !self.planned.is_empty();
        let has_room =
            |(bucket, depth): &(u64, usize)| progress.drawn.get(bucket).unwrap_or(&0) < depth;
        let bucket = self.queue.party(entrant).bucket.filter(has_room);
        let always = flags.contains(JobFlag::ReserveAlways);
        let may_reserve = !flags.contains(JobFlag::NoReservation)
            && (always || bucket.is_some() && self.has_earned_reservation(entrant));
        let may_preempt = (flags.contains(JobFlag::Preemptor)
            || !progress.closed && policy.method == Backfill::Preempt
            || progress.has_owners && self.owned_by(job).next().is_some())
            && !progress.powerless.has(entrant, self);
        let confined = flags.contains(JobFlag::AdvRes);
        let in_turn = !progress.closed || may_reserve || may_preempt;
        if !in_turn || !self.is_within_limits(entrant, Level::Soft) {
            return false;
        }
        if self.try_start(entrant, Level::Soft, false) {
            return true;
        }
        if may_preempt {
            if self.candidate(job).is_some_and(|it| self.make_room(&it, flags)) {
                return true;
            }
            progress.powerless.add(self.failure_within_node_limits(entrant));
        }
        if may_reserve {
            let reserved = self.reserve_unless_vain(entrant, &mut progress.unreservable);
            if let Some((bucket, _)) = bucket.filter(|_| reserved && !always) {
                *progress.drawn.entry(bucket).or_default() += 1;
            }
            return reserved;
        }
        // A job that waits for a node to come back, or for a reservation to go, holds nobody up.
        // Where backfill goes by rank anyway, finding that out is not worth the search.
        let in_order = policy.method == Backfill::FirstFit;
        if !progress.closed && !confined {
            progress.closed = match in_order {
                true => self.candidate(job).is_some(),
                false => self.may_ever_fit(entrant, &mut progress.hopeless),
            };
        }
        false
    }

    fn reserve_unless_vain(&mut self, entrant: &Entrant<'a>, vain: &mut Shapes) -> bool {
        if vain.has(entrant, self) {
            return false;
        }
        let reserved = self.candidate(entrant.job).is_some_and(|it| self.reserve(&it));
        if !reserved {
            vain.add(self.failure_within_node_limits(entrant));
        }
        reserved
    }

    fn may_ever_fit(&self, entrant: &Entrant<'a>, hopeless: &mut Shapes) -> bool {
        if hopeless.has(entrant, self) {
            return false;
        }
        let start = self.candidate(entrant.job).and_then(|it| self.board.earliest(&it, self.now));
        if start.is_none() {
            hopeless.add(self.failure(entrant, Lack::Room));
        }
        start.is_some()
    }

    fn has_earned_reservation(&self, entrant: &Entrant) -> bool {
        let (policy, job) = (&self.view.policy.backfill, entrant.job);
        let (waited, walltime) = (self.now.since(job.eligible_since).0, job.request.walltime.0);
        match policy.threshold {
            None => true,
            Some(Threshold::Bypass) => u64::from(entrant.bypassed) > policy.threshold_value,
            Some(Threshold::QueueTime) => waited > policy.threshold_value,
            Some(Threshold::ExpansionFactor) => {
                waited + walltime > policy.threshold_value.saturating_mul(walltime)
            }
        }
    }

    /// Books the job's earliest start, if it has one.
    pub(super) fn reserve(&mut self, candidate: &Candidate) -> bool {
        let Some((start, placement)) = self.board.earliest(candidate, self.now) else {
            return false;
        };
        // Such a job waits for a limit, not for these nodes.
        let hosts = placement.shares.len() as u64;
        if start == self.now
            && self.throttle.overspread(candidate.job, hosts, Level::Hard).is_some()
        {
            return false;
        }
        self.plan_start(candidate, start, placement);
        true
    }

    pub(super) fn plan_start(
        &mut self,
        candidate: &Candidate,
        start: Timestamp,
        placement: Placement,
    ) {
        let (job, interval) = (candidate.job, candidate.interval(start));
        let claim = |share: &Share| (share.clone(), self.board.claim(candidate, share, start));
        let claims = placement.shares.iter().map(claim);
        let (owner, floating) = ((job, &candidate.terms), &placement.floating);
        self.board.book(self.board.entries(owner, Layer::PlannedJobs, interval, claims, floating));
        self.planned.push(PlannedJob { job: job.clone(), interval, placement });
    }
}
