//! A saved array. Torque has a file for each member that it has made and not yet purged.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;

use super::job::{Stage, ending};
use super::{Import, SavedJob};
use crate::batch::arrays::MOST_MEMBERS;
use crate::model::{Array, Dormant, Ending, Indexes, Job, JobId};
use crate::syntax::array;
use crate::syntax::torque_state::Record;

impl Import<'_> {
    /// Its members that have files are left to [`Import::take_job`].
    pub(super) fn take_array(
        &mut self,
        id: JobId,
        saved: &Record,
        jobs: &BTreeMap<JobId, &SavedJob>,
    ) {
        let range = saved.field::<String>("range").and_then(|range| array::parse(&range).ok());
        let Some(all) = range.and_then(|range| range.indexes) else {
            return self.left_behind.push(format!("job {id}: its file gives no range"));
        };
        if all.count() > MOST_MEMBERS {
            let why = format!("it has {} members, and the limit is {MOST_MEMBERS}", all.count());
            return self.left_behind.push(format!("job {id}: {why}"));
        }
        let members = jobs.range(id.member(0)..=id.member(JobId::LAST_INDEX));
        let members = members.filter_map(|(id, job)| Some((id.index()?, &job.record)));
        let (over, live): (Vec<_>, Vec<_>) =
            members.partition(|(_, record)| Stage::of(record) == Some(Stage::Over));
        let indexes = |members: &[(u32, &Record)]| -> Indexes {
            members.iter().map(|(index, _)| *index..=*index).collect()
        };
        let without_file = all.without(&indexes(&over)).without(&indexes(&live));
        let highest = saved.field::<i64>("highest_id_created").unwrap_or(JobId::LAST_INDEX.into());
        let made: Indexes = u32::try_from(highest).map(|last| 0..=last).into_iter().collect();
        let (purged, unmade) = (without_file.common(&made), without_file.without(&made));

        // Torque only counts how purged members ended, and a deleted one as a success.
        let is_failure = |(_, record): &&(u32, &Record)| ending(record) == Ending::Failed;
        let known_failures = indexes(&over.iter().filter(is_failure).copied().collect_vec());
        let failures = saved.field::<u64>("number_failed").unwrap_or(0);
        let others = purged.lowest(failures.saturating_sub(known_failures.count()) as usize);
        let failed: Indexes = known_failures.spans().chain(others.spans()).collect();
        let ended: Indexes = purged.spans().chain(indexes(&over).spans()).collect();
        for (indexes, how) in
            [(ended.without(&failed), Ending::Succeeded), (failed, Ending::Failed)]
        {
            self.batch.keep_ending(indexes.iter().map(|index| id.member(index)), how);
        }
        if live.is_empty() && unmade.is_empty() {
            return;
        }

        let template = jobs.get(&id).ok_or_else(|| "its template, the .TA file, is missing".into());
        match template.and_then(|template| self.waiting_job(id, template)) {
            Ok(job) => {
                let job = Arc::new(job);
                let dormant = Dormant { indexes: unmade, pattern: job.clone() };
                let dormant = Vec::from_iter(Some(dormant).filter(|it| !it.indexes.is_empty()));
                let slot_limit = saved.field::<u32>("slot_limit").filter(|limit| *limit > 0);
                let array = Array { job, size: all.count(), slot_limit, dormant };
                self.batch.view.cluster.arrays.insert(id, Arc::new(array));
            }
            Err(why) => self.left_behind.push(format!("job {id}: {why}")),
        }
    }

    /// Replaces a job, or an array's template.
    pub(super) fn replace(&mut self, job: Job) {
        let (job, cluster) = (Arc::new(job), &mut self.batch.view.cluster);
        match cluster.arrays.get_mut(&job.id).map(Arc::make_mut) {
            Some(array) => {
                array.dormant.iter_mut().for_each(|group| group.pattern = job.clone());
                array.job = job;
            }
            None => drop(cluster.jobs.insert(job.id, job)),
        }
    }
}
