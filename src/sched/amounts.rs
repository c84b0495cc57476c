//! Counts of cores, memory and generic resources, side by side.

use std::fmt;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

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
#[derive(Debug, Default)]
pub struct Amounts(SmallVec<[u64; 6]>);

/// In one copy: the derived one goes count by count, and a pass makes thousands.
impl Clone for Amounts {
    fn clone(&self) -> Self {
        Self(SmallVec::from_slice(&self.0))
    }
}

impl Amounts {
    pub fn get(&self, slot: Slot) -> u64 {
        self.0.get(slot.0).copied().unwrap_or(0)
    }

    pub fn set(&mut self, slot: Slot, count: u64) {
        if self.0.len() <= slot.0 {
            self.0.resize(slot.0 + 1, 0);
        }
        self.0[slot.0] = count;
    }

    pub fn with(mut self, slot: Slot, count: u64) -> Self {
        self.set(slot, count);
        self
    }

    pub fn lower(&mut self, slot: Slot, most: u64) {
        if let Some(count) = self.0.get_mut(slot.0) {
            *count = most.min(*count);
        }
    }

    /// The slots that are not zero.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (Slot, u64)> + '_ {
        self.0.iter().enumerate().filter(|(_, count)| **count > 0).map(|(at, n)| (Slot(at), *n))
    }

    pub fn is_zero(&self) -> bool {
        self.iter().next().is_none()
    }

    pub fn add_times(&mut self, other: &Self, times: u64) {
        for (slot, count) in other.iter() {
            self.set(slot, self.get(slot).saturating_add(count.saturating_mul(times)));
        }
    }

    pub fn subtract(&mut self, other: &Self) {
        for (own, other) in self.0.iter_mut().zip(&other.0) {
            *own = own.saturating_sub(*other);
        }
    }

    /// Lowers each count to at most the other's.
    pub fn limit_to(&mut self, other: &Self) {
        for (at, own) in self.0.iter_mut().enumerate() {
            *own = other.get(Slot(at)).min(*own);
        }
    }

    pub fn covers(&self, needed: &Self) -> bool {
        needed.iter().all(|(slot, count)| self.get(slot) >= count)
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
