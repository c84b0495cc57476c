//! Arrays as listings show them: each as one entry, or as all of its members.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use crate::model::{Array, Cluster, Hold, Job, JobId, JobState};
use crate::sched::View;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arrays {
    Summarized,
    /// Beyond so many dormant members, an array's own entry stands for them.
    Listed {
        most: u64,
    },
}

/// A view in which entries for arrays and dormant members lie among the jobs, so that whatever
/// finds and selects jobs finds them too. A row of dormant members is there as its first.
pub struct Shown {
    pub view: View,
    hides_members: bool,
    rows: HashMap<JobId, (RangeInclusive<u32>, Arc<Job>)>,
}

impl View {
    /// A copy in which the member that `name` names is a job, even if it is dormant.
    pub fn revealing(&self, name: &str) -> Self {
        let (mut view, cluster) = (self.clone(), &self.cluster);
        let member = cluster.job_id(name).and_then(|id| {
            let (array, index) = (cluster.arrays.get(&id.array()?)?, id.index()?);
            let group = cluster.dormant(array).into_iter().find(|it| it.indexes.contains(index))?;
            Some((id, Arc::new(group.pattern.member(index))))
        });
        view.cluster.jobs.extend(member);
        view
    }
}

impl Shown {
    /// For a request that lists no jobs.
    pub fn plain(view: &View) -> Self {
        Self { view: view.clone(), hides_members: false, rows: HashMap::new() }
    }

    /// `name` is what a status request names: a job, a queue or nothing.
    pub fn new(view: &View, name: &str, mut arrays: Arrays) -> Self {
        let (cluster, named) = (&view.cluster, view.cluster.job_id(name));
        let hides_members =
            arrays == Arrays::Summarized && named.is_none_or(|id| id.index().is_none());
        let mut shown = Self { view: view.revealing(name), hides_members, rows: HashMap::new() };
        let is_meant =
            |id| named.is_none_or(|it| it == id || cluster.queue(&name.into()).is_some());
        for array in cluster.arrays.values().filter(|array| is_meant(array.job.id)) {
            match &mut arrays {
                Arrays::Listed { most } if array.dormant_count() <= *most => {
                    *most -= array.dormant_count();
                    shown.add_rows(cluster, array);
                }
                _ => drop(shown.view.cluster.jobs.insert(array.job.id, summary(cluster, array))),
            }
        }
        shown
    }

    fn add_rows(&mut self, cluster: &Cluster, array: &Array) {
        for group in cluster.dormant(array) {
            for row in group.indexes.spans() {
                let first = Arc::new(group.pattern.member(*row.start()));
                self.rows.insert(first.id, (row, group.pattern.clone()));
                self.view.cluster.jobs.insert(first.id, first);
            }
        }
    }

    /// The entries for `jobs`, which were found in this view. Each is made when it is taken.
    pub fn entries<'a>(
        &'a self,
        mut jobs: Vec<&'a Arc<Job>>,
    ) -> impl ExactSizeIterator<Item = Arc<Job>> + 'a {
        jobs.retain(|job| !self.hides_members || job.id.index().is_none());
        let row = |job: &Job| self.rows.get(&job.id);
        let count = jobs.iter().map(|job| row(job).map_or(1, |it| it.0.size_hint().0)).sum();
        let entries = jobs.into_iter().flat_map(move |job| {
            let rest = row(job).into_iter().flat_map(|(indexes, pattern)| {
                indexes.clone().skip(1).map(|index| Arc::new(pattern.member(index)))
            });
            [job.clone()].into_iter().chain(rest)
        });
        Counted(count, entries)
    }
}

/// The array in the state of the member that has come furthest without having ended.
fn summary(cluster: &Cluster, array: &Array) -> Arc<Job> {
    let live =
        cluster.members(array.job.id).filter(|it| !matches!(it.state, JobState::Complete(_)));
    let holds = |job: &Job| &job.holds - &[Hold::SlotLimit].into();
    match live.min_by_key(|job| (job.running().is_none(), holds(job).len())) {
        Some(member) => Arc::new(Job {
            state: member.state.clone(),
            holds: holds(member),
            // Only members leave a routing queue.
            credentials: member.credentials.clone(),
            ..(*array.job).clone()
        }),
        None => array.job.clone(),
    }
}

/// An iterator with the number of items that it has left.
struct Counted<I>(usize, I);

impl<I: Iterator> Iterator for Counted<I> {
    type Item = I::Item;

    fn next(&mut self) -> Option<I::Item> {
        self.0 = self.0.saturating_sub(1);
        self.1.next()
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.0, Some(self.0))
    }
}

impl<I: Iterator> ExactSizeIterator for Counted<I> {}
