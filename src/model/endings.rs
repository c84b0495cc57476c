//! How jobs ended, kept for dependencies long after the jobs are forgotten.

use imbl::OrdMap;

use super::{ExitStatus, Job, JobId, JobState};

/// The lower bit of each job.
const LOWER: u64 = 0x5555_5555_5555_5555;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::FromRepr)]
#[repr(u8)]
pub enum Ending {
    Succeeded = 1,
    Failed,
    /// Deleted before it ran.
    Unstarted,
}

impl Ending {
    pub fn of(job: &Job) -> Option<Self> {
        let JobState::Complete(outcome) = &job.state else { return None };
        Some(match (&outcome.run, outcome.exit_status) {
            (None, _) => Self::Unstarted,
            (_, ExitStatus(0)) => Self::Succeeded,
            _ => Self::Failed,
        })
    }
}

/// Two bits for each job, in pages by the id of their first job.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Endings(pub OrdMap<JobId, u64>);

/// The page of `id`, and where its bits lie there.
fn place(id: JobId) -> (JobId, u32) {
    const PAGE: u32 = Endings::PAGE;
    match id.index() {
        Some(index) => (id.member(index - index % PAGE), index % PAGE * 2),
        None => {
            let offset = id.number() % u64::from(PAGE);
            (JobId(id.number() - offset), offset as u32 * 2)
        }
    }
}

impl Endings {
    /// How many neighbouring jobs, or members of one array, share a page.
    pub const PAGE: u32 = 32;

    pub fn get(&self, id: JobId) -> Option<Ending> {
        let (page, shift) = place(id);
        Ending::from_repr((self.0.get(&page)? >> shift & 3) as u8)
    }

    /// `ids` rise. Gives the pages that have changed.
    pub fn set(&mut self, ids: impl Iterator<Item = JobId>, ending: Ending) -> Vec<(JobId, u64)> {
        let mut pages: Vec<(JobId, u64)> = Vec::new();
        for (page, shift) in ids.map(place) {
            let open = pages.pop_if(|(last, _)| *last == page).map(|(_, bits)| bits);
            let bits = open.or_else(|| self.0.get(&page).copied()).unwrap_or(0);
            pages.push((page, bits & !(3 << shift) | (ending as u64) << shift));
        }
        self.0.extend(pages.iter().copied());
        pages
    }

    /// For a job that is to run again. Gives the page, if it has one.
    pub fn clear(&mut self, id: JobId) -> Option<(JobId, u64)> {
        let (page, shift) = place(id);
        let bits = self.0.get_mut(&page)?;
        *bits &= !(3 << shift);
        Some((page, *bits))
    }

    pub fn pages_of(&self, array: JobId) -> impl Iterator<Item = (&JobId, &u64)> {
        self.0.range(array.member(0)..=array.member(JobId::LAST_INDEX))
    }

    /// How many members of `array` have ended so.
    pub fn count(&self, array: JobId, ending: Ending) -> u64 {
        let matches = |bits: u64| {
            let differing = bits ^ (LOWER * ending as u64);
            u64::from((!(differing | differing >> 1) & LOWER).count_ones())
        };
        self.pages_of(array).map(|(_, bits)| matches(*bits)).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_job_and_member_has_its_own_bits() {
        let (mut endings, array) = (Endings::default(), JobId(32).as_array());
        endings.set([31, 32].map(JobId).into_iter(), Ending::Failed);
        assert_eq!(endings.set((0..70).map(|it| array.member(it)), Ending::Unstarted).len(), 3);
        endings.set([array.member(31)].into_iter(), Ending::Succeeded);
        assert_eq!(
            [30, 31, 32, 33].map(|it| endings.get(JobId(it)).is_some()),
            [false, true, true, false]
        );
        assert_eq!(endings.get(array.member(31)), Some(Ending::Succeeded));
        let counts = [Ending::Succeeded, Ending::Failed, Ending::Unstarted];
        assert_eq!(counts.map(|it| endings.count(array, it)), [1, 0, 69]);
    }
}
