//! A standing reservation, as `SRCFG` defines it.

use std::fmt;
use std::sync::Arc;

use chrono::WeekdaySet;
use regex::Regex;

use crate::model::{
    ConfigLine, Feature, HostName, PartitionName, ReservationName, ReservationRules, Seconds,
};

#[derive(Clone, Debug)]
pub struct Standing {
    pub name: ReservationName,
    /// Its first line.
    pub origin: ConfigLine,
    pub period: Period,
    /// For how many periods, the present one included, an instance exists.
    pub depth: u32,
    /// Empty for every node.
    pub hosts: Vec<HostPattern>,
    pub features: Vec<Feature>,
    pub partition: PartitionChoice,
    /// On each host if `hosts` names any, else in all. `None` for as many as fit.
    pub task_count: Option<u64>,
    /// `TPN`: a node's tasks are a multiple of this.
    pub task_step: u64,
    pub rules: Arc<ReservationRules>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum PartitionChoice {
    /// The one that offers most tasks.
    #[default]
    Largest,
    All,
    Named(PartitionName),
}

/// `RESCTLPOLICY`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum WhoReserves {
    #[default]
    Admins,
    Anybody,
}

/// Times are on the wall clock. An end that is not after its start lies in the next period.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Period {
    /// Counted from midnight.
    Day {
        days: WeekdaySet,
        start: Seconds,
        end: Seconds,
    },
    /// Counted from Sunday 00:00.
    Week {
        start: Seconds,
        end: Seconds,
    },
    Infinity,
}

#[derive(Clone, Debug)]
pub enum HostPattern {
    All,
    /// Unanchored and blind to case, as in Maui.
    Expression(Regex),
}

impl HostPattern {
    pub fn matches(&self, host: &HostName) -> bool {
        match self {
            Self::All => true,
            Self::Expression(regex) => {
                regex.is_match(host.as_str()) || regex.is_match(host.short())
            }
        }
    }
}

impl fmt::Display for HostPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::All => f.pad("ALL"),
            Self::Expression(regex) => f.pad(regex.as_str()),
        }
    }
}
