//! `MAXJOB` and its kin.

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::model::{ConfigLine, CredentialKind};

/// What a limit counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::VariantArray)]
#[serde(rename_all = "snake_case")]
pub enum Measure {
    Jobs,
    Cores,
    Nodes,
    CoreSeconds,
    Equivalents,
    /// In seconds.
    Walltime,
    /// In bytes.
    Memory,
}

/// Which jobs a limit adds up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reach {
    Running,
    Idle,
    EachJob,
}

/// The second dimension of a limit: the `USER` of `MAXJOB[USER]`, or the `QOS:low`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Per {
    pub kind: CredentialKind,
    pub name: Option<SmolStr>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Limit {
    pub reach: Reach,
    pub measure: Measure,
    pub per: Option<Per>,
    pub soft: u64,
    pub hard: u64,
    /// As it was written, in upper case.
    pub name: SmolStr,
    pub origin: ConfigLine,
}

impl Limit {
    /// What a negative value stands for.
    pub const NONE: u64 = u64::MAX;

    pub fn bounds(&self, reach: Reach, measure: Measure) -> bool {
        (self.reach, self.measure) == (reach, measure)
    }
}

/// At most one for each reach, measure and second dimension.
#[derive(Clone, Debug, Default)]
pub struct Limits(Vec<Limit>);

impl Limits {
    pub fn iter(&self) -> impl Iterator<Item = &Limit> {
        self.0.iter()
    }

    /// The one without a second dimension.
    pub fn get(&self, reach: Reach, measure: Measure) -> Option<&Limit> {
        self.iter().find(|limit| limit.bounds(reach, measure) && limit.per.is_none())
    }

    /// A hard value of 0 only takes the earlier limit away.
    pub fn set(&mut self, limit: Limit) {
        self.0.retain(|it| !(it.bounds(limit.reach, limit.measure) && it.per == limit.per));
        if limit.hard > 0 {
            self.0.push(limit);
        }
    }
}
