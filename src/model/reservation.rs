//! What standing and administrative reservations have in common, and what of them is stored.

use std::collections::BTreeMap;
use std::sync::Arc;

use enumset::{EnumSet, EnumSetType};
use serde::{Deserialize, Serialize};

use super::{
    AccountName, Acl, Bytes, ConfigLine, Credential, GresName, HostName, Interval, ReservationName,
    Timestamp, UserName, Zone,
};

/// What a reservation is, wherever and whenever it lies.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ReservationRules {
    pub acl: Acl,
    pub task: ReservedTask,
    pub flags: EnumSet<ReservationFlag>,
    pub owner: Option<Credential>,
    pub priority: i64,
    /// Only shown: nothing is charged.
    pub charge_account: Option<AccountName>,
}

/// `RESOURCES`: the size of one task.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReservedTask {
    /// `None` for all of a node's.
    pub cores: Option<u64>,
    pub memory: Bytes,
    #[serde(default)]
    pub swap: Bytes,
    #[serde(default)]
    pub disk: Bytes,
    pub gres: BTreeMap<GresName, u64>,
}

impl ReservedTask {
    pub fn is_empty(&self) -> bool {
        self.needs_no_node(|_| false)
    }

    /// Whether it has nothing but floating resources.
    pub fn needs_no_node(&self, is_floating: impl Fn(&GresName) -> bool) -> bool {
        self.cores == Some(0)
            && [self.memory, self.swap, self.disk] == [Bytes(0); 3]
            && self.gres.keys().all(is_floating)
    }
}

#[derive(Debug, EnumSetType, Serialize, Deserialize, strum::Display, strum::IntoStaticStr)]
#[enumset(serialize_repr = "list")]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "UPPERCASE")]
pub enum ReservationFlag {
    /// Admits only jobs that name it.
    ByName,
    /// Shares no resource with another reservation.
    DedicatedResource,
    /// Takes nodes whatever their use.
    Force,
    /// Its owner's jobs may preempt on its nodes.
    OwnerPreempt,
    /// Gives way to a standing reservation of higher priority.
    Preemptee,
    /// Ends when a job that named it has run.
    SingleUse,
    /// Moves away from the running jobs that it does not admit.
    SpaceFlex,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum ReservationOrigin {
    Config(ConfigLine),
    Command { user: UserName, at: Timestamp },
}

impl ReservationOrigin {
    pub fn describe(&self, zone: &Zone) -> String {
        match self {
            Self::Config(line) => line.to_string(),
            Self::Command { user, at } => format!("set by {user} on {}", zone.format(*at)),
        }
    }
}

/// What `setres` and `releaseres` have done.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reservations {
    /// In the order of their making.
    pub administrative: Vec<Arc<Administrative>>,
    pub released: Vec<ReleasedInstance>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Administrative {
    pub base: ReservationName,
    pub serial: u64,
    pub user: UserName,
    pub created: Timestamp,
    pub interval: Interval,
    pub rules: Arc<ReservationRules>,
    /// As it was typed. It is never applied again.
    pub expression: String,
    pub tasks: Vec<(HostName, u64)>,
    /// Those of a reservation that needs no node.
    #[serde(default)]
    pub hostless_tasks: u64,
}

impl Administrative {
    pub fn name(&self) -> ReservationName {
        format!("{}.{}", self.base, self.serial).as_str().into()
    }
}

/// An instance of a standing reservation that is left out for a while.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReleasedInstance {
    pub standing: ReservationName,
    /// Tells it from the other instances.
    pub end: Timestamp,
    pub until: Timestamp,
}
