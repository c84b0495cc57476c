//! Sets of core or device numbers.

use std::fmt;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

/// Core or device numbers on one host. They print as in `exec_host`: `0-2,5`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Vec<u32>", into = "Vec<u32>")]
pub struct Numbers(SmallVec<[Run; 2]>);

/// The first and the last of consecutive numbers. Runs rise, and no two touch.
type Run = (u32, u32);

impl Numbers {
    /// From 0 to one less than `count`.
    pub fn below(count: u64) -> Self {
        let last = count.checked_sub(1).map(|last| last.try_into().unwrap_or(u32::MAX));
        Self(last.map(|last| (0, last)).into_iter().collect())
    }

    /// In rising order.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = u32> + Clone + '_ {
        self.0.iter().flat_map(|(first, last)| *first..=*last)
    }

    pub fn count(&self) -> u64 {
        self.0.iter().map(|(first, last)| u64::from(last - first) + 1).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, number: u32) -> bool {
        let at = self.0.partition_point(|(_, last)| *last < number);
        self.0.get(at).is_some_and(|(first, _)| *first <= number)
    }

    pub fn common(&self, other: &Self) -> Self {
        self.without(&self.without(other))
    }

    pub fn with(&self, other: &Self) -> Self {
        Self::joining(self.0.iter().merge(&other.0).copied())
    }

    pub fn without(&self, other: &Self) -> Self {
        let mut rest = SmallVec::new();
        for &(first, last) in &self.0 {
            let mut from = Some(first);
            let later = &other.0[other.0.partition_point(|gap| gap.1 < first)..];
            for gap in later.iter().take_while(|gap| gap.0 <= last) {
                rest.extend(from.filter(|from| *from < gap.0).map(|from| (from, gap.0 - 1)));
                from = gap.1.checked_add(1);
            }
            rest.extend(from.filter(|from| *from <= last).map(|from| (from, last)));
        }
        Self(rest)
    }

    /// At most `count` of them.
    pub fn lowest(&self, count: u64) -> Self {
        Self::joining(self.iter().zip(0..count).map(|(number, _)| (number, number)))
    }

    /// As `CUDA_VISIBLE_DEVICES` lists them: `0,1,2,5`.
    pub fn list(&self) -> String {
        self.iter().join(",")
    }

    fn joining(rising: impl Iterator<Item = Run>) -> Self {
        let runs = rising.coalesce(|run, next| match next.0 <= run.1.saturating_add(1) {
            true => Ok((run.0, run.1.max(next.1))),
            false => Err((run, next)),
        });
        Self(runs.collect())
    }
}

impl FromIterator<u32> for Numbers {
    fn from_iter<I: IntoIterator<Item = u32>>(numbers: I) -> Self {
        let mut numbers: SmallVec<[u32; 16]> = numbers.into_iter().collect();
        numbers.sort_unstable();
        Self::joining(numbers.into_iter().map(|number| (number, number)))
    }
}

impl From<Vec<u32>> for Numbers {
    fn from(numbers: Vec<u32>) -> Self {
        numbers.into_iter().collect()
    }
}

impl From<Numbers> for Vec<u32> {
    fn from(numbers: Numbers) -> Self {
        numbers.iter().collect()
    }
}

impl fmt::Display for Numbers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = |(a, b): &Run| if a == b { a.to_string() } else { format!("{a}-{b}") };
        f.pad(&self.0.iter().map(text).join(","))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn runs_print_as_ranges() {
        let numbers: Numbers = [5, 0, 1, 2, 7, 8].into_iter().collect();
        assert_eq!(numbers.to_string(), "0-2,5,7-8");
        assert_eq!(numbers.list(), "0,1,2,5,7,8");
        assert_eq!(serde_json::to_string(&numbers).unwrap(), "[0,1,2,5,7,8]");
    }

    #[test]
    fn runs_combine_as_sets_do() {
        let all =
            [0, 1, 2, 3, u32::MAX - 1, u32::MAX].into_iter().powerset().map(BTreeSet::from_iter);
        let numbers = |set: &BTreeSet<u32>| set.iter().copied().collect::<Numbers>();
        for (a, b) in all.clone().cartesian_product(all) {
            assert_eq!(numbers(&a).with(&numbers(&b)), numbers(&(&a | &b)));
            assert_eq!(numbers(&a).without(&numbers(&b)), numbers(&(&a - &b)));
            assert_eq!(numbers(&a).common(&numbers(&b)), numbers(&(&a & &b)));
            assert!(b.iter().all(|it| numbers(&a).contains(*it) == a.contains(it)));
        }
    }
}
