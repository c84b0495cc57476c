//! Amounts of memory.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A size. It prints as Torque's do, in the largest unit that is exact: `1536mb`.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Bytes(pub u64);

impl Bytes {
    pub const fn from_kb(kb: u64) -> Self {
        Self(kb.saturating_mul(1 << 10))
    }

    pub const fn from_mb(mb: u64) -> Self {
        Self(mb.saturating_mul(1 << 20))
    }

    pub const fn kb(self) -> u64 {
        self.0 >> 10
    }

    pub const fn mb(self) -> u64 {
        self.0 >> 20
    }
}

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (shift, unit) = [(40, "tb"), (30, "gb"), (20, "mb"), (10, "kb")]
            .into_iter()
            .find(|&(shift, _)| self.0 != 0 && self.0.trailing_zeros() >= shift)
            .unwrap_or((0, "b"));
        f.pad(&format!("{}{unit}", self.0 >> shift))
    }
}
