//! Job arrays.
//!
//! Only the next few members of an array are jobs. The others are *dormant*: an index in a set,
//! beside the pattern that the job will be made from.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Cluster, Description, Ending, Hold, Indexes, Job, JobAttribute, JobId, JobState};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Array {
    /// What was submitted, with the id `12[]`. It is complete once all members are.
    pub job: Arc<Job>,
    pub size: u64,
    /// How many members may run at once.
    pub slot_limit: Option<u32>,
    /// More than one group after qhold or qalter of a range.
    pub dormant: Vec<Dormant>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dormant {
    pub indexes: Indexes,
    pub pattern: Arc<Job>,
}

/// How far the members of an array have come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct MemberCount {
    pub waiting: u64,
    pub running: u64,
    pub succeeded: u64,
    /// Ran, and did not end with status 0.
    pub failed: u64,
    /// Ended without having run.
    pub unstarted: u64,
}

impl MemberCount {
    pub fn ended(self) -> u64 {
        self.succeeded + self.failed + self.unstarted
    }

    pub fn all(self) -> u64 {
        self.waiting + self.running + self.ended()
    }
}

impl Array {
    pub fn dormant_count(&self) -> u64 {
        self.dormant.iter().map(|group| group.indexes.count()).sum()
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.job.state, JobState::Complete(_))
    }
}

impl Description {
    /// Ends the name and the two paths in `-INDEX`, as far as they are `chosen`.
    pub fn append_index(&mut self, index: u32, chosen: impl Fn(JobAttribute) -> bool) {
        let appended = self.attributes.iter().map(|(name, value)| {
            let is_path = matches!(name, JobAttribute::OutputPath | JobAttribute::ErrorPath);
            let takes_it = name == JobAttribute::Name || is_path && !value.ends_with(":/dev/null");
            (name, if takes_it && chosen(name) { format!("{value}-{index}") } else { value.into() })
        });
        self.attributes = appended.collect();
    }
}

impl Job {
    /// The member that this pattern gives for `index`.
    pub fn member(&self, index: u32) -> Self {
        let mut description = (*self.description).clone();
        description.attributes =
            description.attributes.without(JobAttribute::JobArrayRequest).collect();
        description.append_index(index, |_| true);
        Self { id: self.id.member(index), description: Arc::new(description), ..self.clone() }
    }
}

impl Cluster {
    /// The array that `12[]` names.
    pub fn find_array(&self, text: &str) -> Option<&Arc<Array>> {
        self.arrays.get(&self.job_id(text)?)
    }

    /// The job that `id` names, or what stands for it: a dormant member's pattern, an array's own.
    pub fn job_or_pattern(&self, id: JobId) -> Option<&Arc<Job>> {
        let of_array = || self.arrays.get(&id).map(|array| &array.job);
        self.jobs.get(&id).or_else(|| self.pattern_of(id)).or_else(of_array)
    }

    /// Those that are jobs, in the order of their indexes.
    pub fn members(&self, array: JobId) -> impl Iterator<Item = &Arc<Job>> {
        self.jobs.range(array.member(0)..=array.member(JobId::LAST_INDEX)).map(|(_, job)| job)
    }

    /// The pattern of a member that is dormant.
    pub fn pattern_of(&self, member: JobId) -> Option<&Arc<Job>> {
        let (array, index) = (self.arrays.get(&member.array()?)?, member.index()?);
        array.dormant.iter().find(|it| it.indexes.contains(index)).map(|it| &it.pattern)
    }

    /// The dormant members of `array`, with the holds that they would have as jobs.
    pub fn dormant(&self, array: &Array) -> Vec<Dormant> {
        let is_full = array.slot_limit.is_some()
            && self.members(array.job.id).any(|job| job.holds.contains(&Hold::SlotLimit));
        let mut groups = array.dormant.clone();
        for group in groups.iter_mut().filter(|it| is_full && it.pattern.holds.is_empty()) {
            Arc::make_mut(&mut group.pattern).holds.insert(Hold::SlotLimit);
        }
        groups
    }

    /// Every job with the count 1, and every pattern with that of its dormant members.
    pub fn counted_jobs(&self) -> impl Iterator<Item = (Arc<Job>, u64)> {
        let dormant = self.arrays.values().flat_map(|array| self.dormant(array));
        let dormant = dormant.map(|group| (group.pattern, group.indexes.count()));
        self.jobs.values().map(|job| (job.clone(), 1)).chain(dormant)
    }

    /// How many jobs and dormant members there are of each kind. A kind may come more than once.
    pub fn job_counts(&self) -> impl Iterator<Item = (super::JobKind, u64)> {
        let dormant = self.arrays.values().flat_map(|array| self.dormant(array));
        let dormant = dormant.map(|it| (super::JobKind::of(&it.pattern), it.indexes.count()));
        self.jobs.kinds().map(|(kind, count)| (kind.clone(), count)).chain(dormant)
    }

    /// All zero for an array that is not known.
    pub fn member_count(&self, array: JobId) -> MemberCount {
        let [succeeded, failed, unstarted] = [Ending::Succeeded, Ending::Failed, Ending::Unstarted]
            .map(|ending| self.endings.count(array, ending));
        let mut count = MemberCount { succeeded, failed, unstarted, ..<_>::default() };
        if let Some(known) = self.arrays.get(&array) {
            count.running = self.members(array).filter(|job| job.is_on_its_node()).count() as u64;
            count.waiting = known.size.saturating_sub(count.all());
        }
        count
    }
}
