//! qdel, qhold, qrls and qalter on an array, or on a range of it.

use std::sync::Arc;

use itertools::Itertools;

use super::access::refused;
use super::control::already_complete;
use super::{Batch, Caller};
use crate::model::{Array, Dormant, Ending, Indexes, Job, JobId, JobState};
use crate::syntax::array::{self, ArrayRequest};
use crate::wire::{ARRAY_RANGE, Code, Rejection};

/// Some of an array's members, which the caller may control.
#[derive(Debug)]
pub struct Members {
    pub array: JobId,
    pub indexes: Indexes,
    /// Only qalter reads it.
    pub slot_limit: Option<u32>,
}

impl Members {
    pub fn all(array: JobId) -> Self {
        Self { array, indexes: Indexes::all(), slot_limit: None }
    }

    pub fn is_all(&self) -> bool {
        self.indexes == Indexes::all()
    }
}

impl Batch {
    /// What a request names with `12[]` and the extension `array_range=`; `None` for one job.
    pub fn members_named(
        &self,
        caller: &Caller,
        name: &str,
        extension: Option<&str>,
    ) -> Result<Option<Members>, Rejection> {
        let range = extension.and_then(|text| text.strip_prefix(ARRAY_RANGE));
        let Some(array) = self.view.cluster.find_array(name) else {
            return match range {
                Some(_) if self.view.cluster.find_job(name).is_none() => {
                    Err(Code::UNKNOWN_JOB.plain())
                }
                Some(_) => Err(Code::INVALID_REQUEST.because("-t needs an array, such as 12[]")),
                None => Ok(None),
            };
        };
        if !caller.controls(&array.job, &self.view) {
            return Err(refused("operation not permitted"));
        }
        if array.has_ended() {
            return Err(already_complete());
        }
        let Some(range) = range else { return Ok(Some(Members::all(array.job.id))) };
        let ArrayRequest { indexes, slot_limit } = array::parse(range).map_err(|reason| {
            Code::INVALID_REQUEST.because(format!("Error in specified array range: {reason}"))
        })?;
        Ok(Some(Members {
            array: array.job.id,
            indexes: indexes.unwrap_or_else(Indexes::all),
            slot_limit,
        }))
    }

    /// Makes a job of the member that `name` names, if it is dormant, for a request about it alone.
    pub fn wake_named(&mut self, caller: &Caller, name: &str) {
        let cluster = &self.view.cluster;
        let may_wake = |id: &JobId| {
            let is_admin = caller.admin_level(&self.view).is_some();
            cluster.pattern_of(*id).is_some_and(|it| is_admin || caller.controls(it, &self.view))
        };
        if let Some((array, index)) =
            cluster.job_id(name).filter(may_wake).and_then(|id| id.array().zip(id.index()))
        {
            self.wake(array, &[index..=index].into_iter().collect());
        }
    }

    /// Those of `members` that are jobs and have not ended.
    pub(super) fn live_members(&self, members: &Members) -> Vec<Arc<Job>> {
        let is_named = |job: &&Arc<Job>| {
            job.id.index().is_some_and(|index| members.indexes.contains(index))
                && !matches!(job.state, JobState::Complete(_))
        };
        self.view.cluster.members(members.array).filter(is_named).cloned().collect()
    }

    /// Replaces each member that has not ended by what `edit` makes of it, or none if one fails.
    /// Dormant members come as their pattern, whose id is the array's.
    pub(super) fn edit_members(
        &mut self,
        members: &Members,
        mut edit: impl FnMut(&Job) -> Result<Job, Rejection>,
    ) -> Result<(), Rejection> {
        let jobs: Vec<Job> =
            self.live_members(members).iter().map(|job| edit(job)).try_collect()?;
        self.edit_dormant(members, edit)?;
        jobs.into_iter().for_each(|job| self.save(job));
        self.effects.wants_pass = true;
        Ok(())
    }

    pub(super) fn edit_dormant(
        &mut self,
        members: &Members,
        mut edit: impl FnMut(&Job) -> Result<Job, Rejection>,
    ) -> Result<(), Rejection> {
        let Some(mut array) = self.array(members.array) else { return Ok(()) };
        if members.is_all() {
            array.job = Arc::new(edit(&array.job)?);
        }
        for Dormant { indexes, pattern } in std::mem::take(&mut array.dormant) {
            let named = indexes.common(&members.indexes);
            if !named.is_empty() {
                add_group(&mut array.dormant, named, Arc::new(edit(&pattern)?));
            }
            add_group(&mut array.dormant, indexes.without(&members.indexes), pattern);
        }
        self.agenda.unjudged.insert(members.array);
        self.save_array(array);
        Ok(())
    }

    /// `qalter -t %N`.
    pub(super) fn limit_slots(&mut self, Members { array, slot_limit, .. }: &Members) {
        if let Some(array) = self.array(*array).filter(|_| slot_limit.is_some()) {
            self.save_array(Array { slot_limit: *slot_limit, ..array });
        }
    }

    /// Ends those of `members` that are dormant. They never were jobs, so nobody is told.
    pub(super) fn drop_dormant(&mut self, members: &Members) {
        let Some(mut array) = self.array(members.array) else { return };
        for Dormant { indexes, .. } in &mut array.dormant {
            let named = indexes.common(&members.indexes);
            self.keep_ending(named.iter().map(|it| members.array.member(it)), Ending::Unstarted);
            *indexes = indexes.without(&named);
        }
        self.save_array(array);
        let from = (members.array, JobId(0));
        let watchers = self
            .view
            .dependents
            .range(from..)
            .take_while(|it| it.0.number() == members.array.number());
        self.agenda.unjudged.extend(watchers.map(|(_, dependent)| *dependent));
    }
}

/// Groups that differ only in their times become one again, so that holds do not split an array up.
fn add_group(groups: &mut Vec<Dormant>, indexes: Indexes, pattern: Arc<Job>) {
    let is_alike = |group: &&mut Dormant| {
        let Job { modified, eligible_since, .. } = *group.pattern;
        *group.pattern == Job { modified, eligible_since, ..(*pattern).clone() }
    };
    match groups.iter_mut().find(is_alike) {
        Some(group) => group.indexes = group.indexes.spans().chain(indexes.spans()).collect(),
        None if indexes.is_empty() => {}
        None => groups.push(Dormant { indexes, pattern }),
    }
}
