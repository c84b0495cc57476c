//! Sets of array indexes.

use std::fmt;
use std::ops::RangeInclusive;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

/// Kept as spans that rise and do not touch, so that a million in a row cost as much as one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Indexes(Vec<(u32, u32)>);

impl Indexes {
    pub fn all() -> Self {
        Self(vec![(0, u32::MAX)])
    }

    pub fn spans(&self) -> impl Iterator<Item = RangeInclusive<u32>> + '_ {
        self.0.iter().map(|(first, last)| *first..=*last)
    }

    pub fn iter(&self) -> impl Iterator<Item = u32> + '_ {
        self.spans().flatten()
    }

    pub fn count(&self) -> u64 {
        self.0.iter().map(|(first, last)| u64::from(last - first) + 1).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, index: u32) -> bool {
        let after = self.0.partition_point(|(_, last)| *last < index);
        self.0.get(after).is_some_and(|(first, _)| *first <= index)
    }

    /// Those that are in `other` too.
    pub fn common(&self, other: &Self) -> Self {
        let overlaps = self.0.iter().flat_map(|&(first, last)| {
            let from = other.0.partition_point(|span| span.1 < first);
            let met = other.0[from..].iter().take_while(move |span| span.0 <= last);
            met.map(move |span| (span.0.max(first), span.1.min(last)))
        });
        Self(overlaps.collect())
    }

    pub fn without(&self, other: &Self) -> Self {
        let starts = [Some(0)].into_iter().chain(other.0.iter().map(|span| span.1.checked_add(1)));
        let ends = other.0.iter().map(|span| span.0.checked_sub(1)).chain([Some(u32::MAX)]);
        self.common(&Self(starts.zip(ends).filter_map(|(start, end)| start.zip(end)).collect()))
    }

    /// The lowest `count`.
    pub fn lowest(&self, count: usize) -> Self {
        self.iter().take(count).map(|index| index..=index).collect()
    }
}

impl FromIterator<RangeInclusive<u32>> for Indexes {
    fn from_iter<I: IntoIterator<Item = RangeInclusive<u32>>>(spans: I) -> Self {
        let spans = spans.into_iter().filter(|span| !span.is_empty());
        let joined = spans.map(RangeInclusive::into_inner).sorted().coalesce(|one, next| {
            let touch = next.0 <= one.1.saturating_add(1);
            if touch { Ok((one.0, one.1.max(next.1))) } else { Err((one, next)) }
        });
        Self(joined.collect())
    }
}

/// As `qsub -t` takes them: `0-2,5`.
impl fmt::Display for Indexes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let span = |(a, b): &(u32, u32)| if a == b { a.to_string() } else { format!("{a}-{b}") };
        f.pad(&self.0.iter().map(span).join(","))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn spans_behave_as_sets() {
        let of_bits = |bits: u32| (0..6).filter(move |index| bits >> index & 1 == 1);
        let indexes = |set: &BTreeSet<u32>| set.iter().map(|it| *it..=*it).collect::<Indexes>();
        for (a, b) in (0..64).cartesian_product(0..64) {
            let [a, b] = [a, b].map(|bits| of_bits(bits).collect::<BTreeSet<_>>());
            assert_eq!(indexes(&a).common(&indexes(&b)), indexes(&(&a & &b)));
            assert_eq!(indexes(&a).without(&indexes(&b)), indexes(&(&a - &b)));
            assert_eq!(indexes(&a).contains(3), a.contains(&3));
        }
        let some: Indexes = [7..=9, 0..=2, 1..=3, 5..=5].into_iter().collect();
        assert_eq!((some.to_string(), some.count()), ("0-3,5,7-9".into(), 8));
        assert_eq!(some.lowest(6).to_string(), "0-3,5,7");
        assert!(some.without(&Indexes::all()).is_empty());
    }
}
