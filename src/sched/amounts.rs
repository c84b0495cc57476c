//! Counts of cores, memory and generic resources, side by side.

use std::fmt;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::model::{Bytes, GresName};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Resource {
    Cores,
    Memory,
    /// Virtual memory.
    Swap,
    Disk,
    #[serde(untagged)]
    Gres(GresName),
}

impl Resource {
    /// `count` without the resource's name: `8`, `4gb`.
    pub fn figure(&self, count: u64) -> String {
        match self {
            // To the nearest megabyte: a job's memory loses some bytes when tasks divide it.
            Self::Memory | Self::Swap | Self::Disk if count >= Bytes::from_mb(1).0 => {
                Bytes::from_mb(Bytes(count.saturating_add(1 << 19)).mb()).to_string()
            }
            Self::Memory | Self::Swap | Self::Disk => Bytes(count).to_string(),
            _ => count.to_string(),
        }
    }

    /// `1 core`, `4gb of memory`, `2 gpu`.
    pub fn quantity(&self, count: u64) -> String {
        match self {
            Self::Cores if count == 1 => "1 core".into(),
            Self::Memory | Self::Swap | Self::Disk => format!("{} of {self}", self.figure(count)),
            _ => format!("{count} {self}"),
        }
    }
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cores => f.pad("cores"),
            Self::Memory => f.pad("memory"),
            Self::Swap => f.pad("virtual memory"),
            Self::Disk => f.pad("disk"),
            Self::Gres(name) => name.fmt(f),
        }
    }
}

/// A resource's place in [`Amounts`]. The inventory gives those of the site's own resources.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot(pub usize);

impl Slot {
    pub const CORES: Self = Self(0);
    pub const MEMORY: Self = Self(1);
    pub const GPU: Self = Self(2);
    pub const SWAP: Self = Self(3);
    pub const DISK: Self = Self(4);
}

/// Slots beyond the end are zero. Arithmetic saturates.
#[derive(Clone, Debug, Default)]
pub struct Amounts {
    /// Most sites need no more, and a pass does little else than work on these.
    first: [u64; FIRST],
    rest: Box<[u64]>,
}

const FIRST: usize = 6;

impl Amounts {
    pub fn get(&self, slot: Slot) -> u64 {
        self.first.get(slot.0).or_else(|| self.rest.get(slot.0 - FIRST)).copied().unwrap_or(0)
    }

    pub fn set(&mut self, slot: Slot, count: u64) {
        match self.first.get_mut(slot.0) {
            Some(own) => *own = count,
            None => self.set_in_rest(slot.0 - FIRST, count),
        }
    }

    #[cold]
    fn set_in_rest(&mut self, at: usize, count: u64) {
        if self.rest.len() <= at {
            self.rest = self.rest.iter().copied().pad_using(at + 1, |_| 0).collect();
        }
        self.rest[at] = count;
    }

    pub fn with(mut self, slot: Slot, count: u64) -> Self {
        self.set(slot, count);
        self
    }

    pub fn lower(&mut self, slot: Slot, most: u64) {
        if self.get(slot) > most {
            self.set(slot, most);
        }
    }

    /// The slots that are not zero.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (Slot, u64)> + '_ {
        let all = (0..FIRST + self.rest.len()).map(|at| (Slot(at), self.get(Slot(at))));
        all.filter(|(_, count)| *count > 0)
    }

    pub fn is_zero(&self) -> bool {
        self.first == [0; FIRST] && self.rest.iter().all(|count| *count == 0)
    }

    pub fn add_times(&mut self, other: &Self, times: u64) {
        if let Some(last) = other.rest.len().checked_sub(1).filter(|at| *at >= self.rest.len()) {
            self.set_in_rest(last, 0);
        }
        self.combine(other, |own, other| own.saturating_add(other.saturating_mul(times)));
    }

    pub fn subtract(&mut self, other: &Self) {
        self.combine(other, u64::saturating_sub);
    }

    fn combine(&mut self, other: &Self, operation: impl Fn(u64, u64) -> u64) {
        for (own, other) in self.first.iter_mut().zip(other.first) {
            *own = operation(*own, other);
        }
        for (at, own) in self.rest.iter_mut().enumerate() {
            *own = operation(*own, other.rest.get(at).copied().unwrap_or(0));
        }
    }

    /// Lowers each count to at most the other's.
    pub fn limit_to(&mut self, other: &Self) {
        self.combine(other, u64::min);
    }

    pub fn covers(&self, needed: &Self) -> bool {
        let mut rest = needed.rest.iter().zip(FIRST..);
        self.first.iter().zip(needed.first).all(|(own, needed)| *own >= needed)
            && rest.all(|(needed, at)| self.get(Slot(at)) >= *needed)
    }

    /// How many of `each` fit in what is left after `first`.
    pub fn times(&self, each: &Self, first: &Self) -> u64 {
        if !self.covers(first) {
            return 0;
        }
        let fits = each.iter().map(|(slot, count)| (self.get(slot) - first.get(slot)) / count);
        fits.min().unwrap_or(u64::MAX)
    }
}

impl FromIterator<(Slot, u64)> for Amounts {
    fn from_iter<I: IntoIterator<Item = (Slot, u64)>>(counts: I) -> Self {
        counts.into_iter().fold(Self::default(), |amounts, (slot, n)| amounts.with(slot, n))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn late_slots_count_as_early_ones_do() {
        for (near, far) in [(0, 2), (FIRST - 1, FIRST), (FIRST, FIRST + 3)] {
            let [near, far] = [Slot(near), Slot(far)];
            let (short, long) = (Amounts::default().with(near, 2), Amounts::default().with(far, 5));
            let mut both = short.clone();
            both.add_times(&long, 2);
            assert_eq!(both.iter().collect_vec(), [(near, 2), (far, 10)]);
            assert!(both.covers(&long) && !short.covers(&long) && !long.is_zero());
            assert_eq!(both.times(&long, &short), 2);
            both.subtract(&long);
            both.lower(far, 4);
            assert_eq!(both.get(far), 4);
            both.limit_to(&short);
            assert_eq!(both.iter().collect_vec(), [(near, 2)]);
        }
    }
}
