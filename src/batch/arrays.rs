//! The life of an array: members are woken as others start, within the slot limit.

use std::sync::Arc;

use itertools::Itertools;

use super::{Batch, Change, Timer};
use crate::model::{
    Array, Description, Dormant, ExitStatus, Hold, Indexes, Job, JobAttribute, JobId, JobState,
    Key, Outcome, Settings, Timestamp,
};
use crate::sched::Slot;
use crate::syntax::array::{self, ArrayRequest};
use crate::wire::{Code, Rejection};

pub(super) const MOST_MEMBERS: u64 = 4_000_000;
/// So many waiting members are jobs at least, so that a small array is wholly in showq.
const SMALLEST_WINDOW: u64 = 100;
/// And so many at most, so that one array does not slow the pass.
const LARGEST_WINDOW: u64 = 1000;

/// The indexes and the slot limit of a new job; `None` if it is no array.
pub(super) fn requested(
    description: &Description,
    server: &Settings,
) -> Result<Option<(Indexes, Option<u32>)>, Rejection> {
    let Some(text) = description.get(JobAttribute::JobArrayRequest) else { return Ok(None) };
    let bad = |reason: String| Code::BAD_ARRAY.because(format!("-t {text}: {reason}"));
    let ArrayRequest { indexes, slot_limit } = array::parse(text).map_err(bad)?;
    let indexes = indexes.ok_or_else(|| bad("name the indexes, as in 1-10%2".into()))?;
    let most = server.count(Key::MaxJobArraySize).map_or(MOST_MEMBERS, |it| it.min(MOST_MEMBERS));
    if indexes.count() > most {
        let detail = format!("Requested array size too large, limit is {most}");
        return Err(Code::BAD_ARRAY.because(detail));
    }
    Ok(Some((indexes, allowed_slots(slot_limit, server)?)))
}

/// `max_slot_limit` bounds a slot limit, and stands in for none.
pub(super) fn allowed_slots(
    asked: Option<u32>,
    server: &Settings,
) -> Result<Option<u32>, Rejection> {
    let most = server.count(Key::MaxSlotLimit).and_then(|it| u32::try_from(it).ok());
    match (asked, most.filter(|most| *most > 0)) {
        (Some(asked), Some(most)) if asked > most => {
            Err(Code::BAD_ARRAY.because(format!("Requested slot limit invalid, limit is {most}")))
        }
        (asked, most) => Ok(asked.or(most)),
    }
}

impl Batch {
    /// Turns a job with the id `12[]`, which has just arrived, into an array.
    pub(super) fn found_array(&mut self, job: Job) -> Result<(), Rejection> {
        let Some((indexes, slot_limit)) = requested(&job.description, &self.view.cluster.settings)?
        else {
            return Ok(());
        };
        self.view.cluster.jobs.remove(&job.id);
        self.agenda.unjudged.insert(job.id);
        let (job, size) = (Arc::new(job), indexes.count());
        let dormant = vec![Dormant { indexes, pattern: job.clone() }];
        self.save_array(Array { job, size, slot_limit, dormant });
        Ok(())
    }

    pub(super) fn array(&self, id: JobId) -> Option<Array> {
        self.view.cluster.arrays.get(&id).map(|array| (**array).clone())
    }

    pub(super) fn save_array(&mut self, mut array: Array) {
        array.dormant.retain(|group| !group.indexes.is_empty());
        let (id, array) = (array.job.id, Arc::new(array));
        self.view.cluster.arrays.insert(id, array.clone());
        self.effects.changes.push(Change::Array(array));
        self.agenda.arrays.insert(id);
    }

    /// Makes jobs of those of `indexes` that are dormant.
    pub(super) fn wake(&mut self, id: JobId, indexes: &Indexes) {
        let Some(mut array) = self.array(id).filter(|_| !indexes.is_empty()) else { return };
        for Dormant { indexes: own, pattern } in &mut array.dormant {
            for index in own.common(indexes).iter() {
                let mut job = pattern.member(index);
                let arriving = Job { state: JobState::Arriving, ..job.clone() };
                self.view.cluster.jobs.insert(job.id, Arc::new(arriving));
                job.holds.extend(array.slot_limit.map(|_| Hold::SlotLimit));
                self.save(job);
            }
            *own = own.without(indexes);
        }
        self.save_array(array);
        self.effects.wants_pass = true;
    }

    /// Follows up any change to an array or to one of its members.
    pub(super) fn tend(&mut self, id: JobId, now: Timestamp) {
        let Some(array) = self.array(id).filter(|array| !array.has_ended()) else { return };
        self.refill(&array);
        self.share_slots(&array, now);
        let is_live = |job: &Arc<Job>| job.is_queued() || job.running().is_some();
        if array.dormant.is_empty() && !self.view.cluster.members(id).any(is_live) {
            let outcome = Outcome { ended: now, exit_status: ExitStatus(0), run: None };
            let state = JobState::Complete(Box::new(outcome));
            let job = Arc::new(Job { state, modified: now, ..(*array.job).clone() });
            self.stop_watching(&job);
            self.plan_to_forget(&job, now);
            self.save_array(Array { job, ..array });
        }
    }

    fn refill(&mut self, array: &Array) {
        let id = array.job.id;
        let cores = self.view.inventory.hosts().map(|(_, host)| host.capacity.get(Slot::CORES));
        let fit = cores.sum::<u64>() / array.job.request.cores().max(1);
        // Members that the server has held keep their places, or all the others would follow them.
        let is_next = |job: &Job| {
            job.holds.iter().all(|it| matches!(it, Hold::SlotLimit | Hold::Batch | Hold::Stranded))
        };
        self.wake_up_to(id, fit.clamp(SMALLEST_WINDOW, LARGEST_WINDOW), is_next);
        self.wake_up_to(id, SMALLEST_WINDOW, |_| true);
    }

    /// Wakes the lowest members that count, until `window` of those are waiting jobs.
    fn wake_up_to(&mut self, id: JobId, window: u64, counts: impl Fn(&Job) -> bool) {
        let cluster = &self.view.cluster;
        let groups = cluster.arrays.get(&id).into_iter().flat_map(|array| &array.dormant);
        let ready = groups.filter(|group| counts(&group.pattern));
        let ready: Indexes = ready.flat_map(|group| group.indexes.spans()).collect();
        if !ready.is_empty() {
            let awake = cluster.members(id).filter(|job| job.is_queued() && counts(job)).count();
            self.wake(id, &ready.lowest((window as usize).saturating_sub(awake)));
        }
    }

    /// The lowest members that nothing else holds get the slots that running ones leave.
    fn share_slots(&mut self, array: &Array, now: Timestamp) {
        let Some(limit) = array.slot_limit else { return };
        let members = || self.view.cluster.members(array.job.id);
        let mut slots =
            (limit as usize).saturating_sub(members().filter(|it| it.running().is_some()).count());
        let changing = members().filter(|job| job.is_queued()).filter(|job| {
            let gets_slot = slots > 0 && job.holds.iter().all(|hold| *hold == Hold::SlotLimit);
            slots -= usize::from(gets_slot);
            gets_slot == job.holds.contains(&Hold::SlotLimit)
        });
        for mut job in changing.map(|job| (**job).clone()).collect_vec() {
            let has_no_slot = !job.holds.contains(&Hold::SlotLimit);
            job.set_hold(Hold::SlotLimit, has_no_slot, now);
            self.save(job);
            self.effects.wants_pass = true;
        }
    }

    /// An array outlasts its members, whose environment it holds.
    pub(super) fn forget_array(&mut self, id: JobId, now: Timestamp) {
        if self.view.cluster.members(id).next().is_some() {
            self.timers.insert((now + super::life::REPEAT, Timer::Forget(id)));
        } else {
            self.view.cluster.arrays.remove(&id);
            self.effects.changes.push(Change::DropJob(id));
        }
    }
}
