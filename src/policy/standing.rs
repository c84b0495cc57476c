//! A standing reservation, as `SRCFG` defines it.

use std::collections::BTreeMap;
use std::sync::Arc;

use chrono::WeekdaySet;
use regex::Regex;

use crate::model::{Acl, Bytes, ConfigLine, Feature, GresName, HostName, ReservationName, Seconds};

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
    /// `None` for all that fit on the hosts.
    pub task_count: Option<u64>,
    pub task: ReservedTask,
    pub acl: Arc<Acl>,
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

/// `RESOURCES`: the size of one task.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ReservedTask {
    /// `None` for all of a node's.
    pub cores: Option<u64>,
    pub memory: Bytes,
    pub gres: BTreeMap<GresName, u64>,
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
