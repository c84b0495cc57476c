//! The attributes of the server and of queues, as qmgr sets them.

use std::fmt;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::{QueueName, Timestamp};

/// Checked values by attribute name. `batch::attributes` knows the names and their types.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings(pub Vec<Setting>);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Setting {
    pub name: SmolStr,
    /// The `walltime` of `resources_max.walltime`.
    pub resource: Option<SmolStr>,
    pub value: Value,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Value {
    Flag(bool),
    Number(i64),
    Text(SmolStr),
    List(Vec<SmolStr>),
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Flag(true) => f.write_str("True"),
            Self::Flag(false) => f.write_str("False"),
            Self::Number(number) => number.fmt(f),
            Self::Text(text) => text.fmt(f),
            Self::List(items) => items.join(",").fmt(f),
        }
    }
}

/// The attributes that are in force. Torque's others are kept and shown, but change nothing.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr, strum::Display,
)]
#[strum(serialize_all = "snake_case")]
pub enum Key {
    AccountingKeepDays,
    AclGroupEnable,
    AclGroupHosts,
    AclGroups,
    AclGroupSloppy,
    AclHostEnable,
    AclHosts,
    AclLogicOr,
    AclRoots,
    AclUserEnable,
    AclUserHosts,
    AclUsers,
    AllowNodeSubmit,
    AllowProxyUser,
    AutomaticRequeueExitCode,
    AutoNodeNp,
    DefaultGpuMode,
    DefaultQueue,
    DisableAutomaticRequeue,
    DisallowedTypes,
    DownOnError,
    Enabled,
    ExitCodeCanceledJob,
    ExtraResc,
    FeaturesRequired,
    FromRouteOnly,
    JobForceCancelTime,
    KeepCompleted,
    KillDelay,
    LogKeepDays,
    MailBodyFmt,
    MailDomain,
    MailFrom,
    MailSubjectFmt,
    Managers,
    MaxGroupRun,
    MaxJobArraySize,
    MaxQueuable,
    MaxRunning,
    MaxSlotLimit,
    MaxUserQueuable,
    MaxUserRun,
    NextJobNumber,
    NodeCheckRate,
    NodeSubmitExceptions,
    NoMailForce,
    NoteAppendOnError,
    Operators,
    OwnerPurge,
    #[strum(serialize = "Priority")]
    Priority,
    QueryOtherJobs,
    QueueType,
    ResourcesAvailable,
    ResourcesDefault,
    ResourcesMax,
    ResourcesMin,
    RouteDestinations,
    RouteHeldJobs,
    RouteLifetime,
    RouteWaitingJobs,
    Scheduling,
    SendmailPath,
    Started,
    SubmitHosts,
}

impl Settings {
    fn named(&self, key: Key) -> impl Iterator<Item = &Setting> {
        let name: &str = key.into();
        self.0.iter().filter(move |setting| setting.name == name)
    }

    fn value(&self, key: Key) -> Option<&Value> {
        self.named(key).next().map(|setting| &setting.value)
    }

    /// False unless set.
    pub fn flag(&self, key: Key) -> bool {
        self.value(key) == Some(&Value::Flag(true))
    }

    /// Whether it is set, and to False.
    pub fn is_off(&self, key: Key) -> bool {
        self.value(key) == Some(&Value::Flag(false))
    }

    /// `None` if unset or negative.
    pub fn count(&self, key: Key) -> Option<u64> {
        self.number(key)?.try_into().ok()
    }

    pub fn number(&self, key: Key) -> Option<i64> {
        match self.value(key)? {
            Value::Number(number) => Some(*number),
            _ => None,
        }
    }

    pub fn text(&self, key: Key) -> Option<&str> {
        match self.value(key)? {
            Value::Text(text) => Some(text),
            _ => None,
        }
    }

    pub fn list(&self, key: Key) -> &[SmolStr] {
        match self.value(key) {
            Some(Value::List(items)) => items,
            _ => &[],
        }
    }

    /// The resources and values of `resources_default` and its kin.
    pub fn resources(&self, key: Key) -> impl Iterator<Item = (&str, &str)> {
        self.named(key).filter_map(|setting| match (&setting.resource, &setting.value) {
            (Some(resource), Value::Text(value)) => Some((resource.as_str(), value.as_str())),
            _ => None,
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Queue {
    pub name: QueueName,
    pub settings: Settings,
    pub modified: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString)]
pub enum QueueType {
    Execution,
    Route,
}

impl Queue {
    pub fn kind(&self) -> Option<QueueType> {
        self.settings.text(Key::QueueType)?.parse().ok()
    }

    /// The hosts that its jobs are confined to; empty for all. Maui reads `acl_hosts` this way
    /// while Torque does not use it as an access list.
    pub fn hosts(&self) -> &[SmolStr] {
        if self.settings.flag(Key::AclHostEnable) { &[] } else { self.settings.list(Key::AclHosts) }
    }
}
