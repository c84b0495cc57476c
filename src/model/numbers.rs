//! Sets of core or device numbers.

use std::collections::BTreeSet;
use std::fmt;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

/// Core or device numbers on one host. They print as in `exec_host`: `0-2,5`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Numbers(BTreeSet<u32>);

impl Numbers {
    /// In rising order.
    pub fn iter(&self) -> impl Iterator<Item = u32> + Clone + '_ {
        self.0.iter().copied()
    }

    pub fn count(&self) -> u64 {
        self.0.len() as u64
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, number: u32) -> bool {
        self.0.contains(&number)
    }

    pub fn common(&self, other: &Self) -> Self {
        Self(&self.0 & &other.0)
    }

    /// As `CUDA_VISIBLE_DEVICES` lists them: `0,1,2,5`.
    pub fn list(&self) -> String {
        self.iter().join(",")
    }
}

impl FromIterator<u32> for Numbers {
    fn from_iter<I: IntoIterator<Item = u32>>(numbers: I) -> Self {
        Self(numbers.into_iter().collect())
    }
}

impl fmt::Display for Numbers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let runs = self.iter().map(|n| (n, n)).coalesce(|run, next| {
            if next.0 - run.1 == 1 { Ok((run.0, next.1)) } else { Err((run, next)) }
        });
        let mut texts = runs.map(|(a, b)| if a == b { a.to_string() } else { format!("{a}-{b}") });
        f.pad(&texts.join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_print_as_ranges() {
        let numbers: Numbers = [5, 0, 1, 2, 7, 8].into_iter().collect();
        assert_eq!(numbers.to_string(), "0-2,5,7-8");
        assert_eq!(numbers.list(), "0,1,2,5,7,8");
    }
}
