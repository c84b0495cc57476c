//! What was done with rows and jobs other than to replay them as they are, counted by reason.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::{self, Display};

use itertools::Itertools;
use serde::{Serialize, Serializer};

use crate::model::ConfigLine;

/// Reasons that differ only in their numbers are one.
#[derive(Debug, Default)]
pub struct Remarks(BTreeMap<String, Remark>);

#[derive(Debug, Serialize)]
pub struct Remark {
    pub count: u64,
    /// In the words of the first case.
    pub reason: String,
    /// The line of the trace with that case.
    pub first: String,
}

impl Remarks {
    pub fn add(&mut self, reason: impl Display, place: &ConfigLine) {
        let reason = reason.to_string();
        let kind = reason.replace(|c: char| c.is_ascii_digit(), "");
        let first = || Remark { count: 0, reason, first: place.to_string() };
        self.0.entry(kind).or_insert_with(first).count += 1;
    }

    pub fn count(&self) -> u64 {
        self.0.values().map(|remark| remark.count).sum()
    }

    /// The most frequent first.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Remark> {
        self.0.values().sorted_by_key(|remark| Reverse(remark.count))
    }
}

impl Serialize for Remarks {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter())
    }
}

impl Display for Remark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { count, reason, first } = self;
        write!(f, "{count}: {reason} ({}{first})", if *count > 1 { "first at " } else { "" })
    }
}
