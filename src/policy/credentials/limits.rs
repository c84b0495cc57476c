//! `MAXJOB` and its kin.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::model::{Bytes, ConfigLine, CredentialKind, Credentials, GresName};

/// What a limit counts.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::EnumCount,
    strum::VariantArray,
)]
#[serde(rename_all = "snake_case")]
pub enum Measure {
    Jobs,
    Nodes,
    Equivalents,
    Cores,
    CoreSeconds,
    /// In seconds.
    Walltime,
    /// In bytes.
    Memory,
    /// The units of one generic resource, which the limit names.
    Gres,
}

impl Measure {
    /// Maui counts memory in megabytes.
    pub fn in_maui_units(self, amount: u64) -> u64 {
        if self == Self::Memory { Bytes(amount).mb() } else { amount }
    }

    /// What follows `MAX` in maui.cfg.
    pub fn maui_name(self) -> &'static str {
        match self {
            Self::Jobs => "JOB",
            Self::Cores => "PROC",
            Self::Nodes => "NODE",
            Self::CoreSeconds => "PS",
            Self::Equivalents => "PE",
            Self::Walltime => "WC",
            Self::Memory => "MEM",
            Self::Gres => "GRES",
        }
    }
}

/// Which jobs a limit adds up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reach {
    Running,
    Idle,
    EachJob,
}

/// The second dimension of a limit: the `USER` of `MAXJOB[USER]`, or the `QOS:low`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Per {
    pub kind: CredentialKind,
    pub name: Option<SmolStr>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Limit {
    pub reach: Reach,
    pub measure: Measure,
    pub resource: Option<GresName>,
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

/// At most one for each reach, measure, resource and second dimension.
#[derive(Clone, Debug, Default)]
pub struct Limits(Vec<Arc<Limit>>);

impl Limits {
    pub fn iter(&self) -> impl Iterator<Item = &Arc<Limit>> {
        self.0.iter()
    }

    /// Those that hold for a job with these credentials. One for a name comes before one for all.
    pub fn concerning(&self, credentials: &Credentials) -> impl Iterator<Item = &Arc<Limit>> {
        let names_another = |per: &Per| {
            let own = || credentials.get(per.kind);
            per.name.as_ref().is_some_and(|name| own().is_none_or(|own| own.name() != name))
        };
        self.iter().filter(move |limit| !limit.per.as_ref().is_some_and(names_another))
    }

    /// The one without a second dimension.
    pub fn get(&self, reach: Reach, measure: Measure) -> Option<&Arc<Limit>> {
        self.iter().find(|limit| limit.bounds(reach, measure) && limit.per.is_none())
    }

    /// As in Maui, a hard value of 0 only takes the earlier limit away. Maui had no `MAXGRES`.
    pub fn set(&mut self, limit: Limit) {
        let is_same = |it: &Limit| (&it.per, &it.resource) == (&limit.per, &limit.resource);
        self.0.retain(|it| !(it.bounds(limit.reach, limit.measure) && is_same(it)));
        if limit.hard > 0 || limit.measure == Measure::Gres {
            let is_named = limit.per.as_ref().is_some_and(|per| per.name.is_some());
            self.0.insert(if is_named { 0 } else { self.0.len() }, Arc::new(limit));
        }
    }
}
