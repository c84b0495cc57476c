//! On whose behalf a job runs.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{AccountName, GroupName, QosName, QueueName, UserName};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Credentials {
    pub user: UserName,
    pub group: GroupName,
    pub account: Option<AccountName>,
    pub class: QueueName,
    pub qos: QosName,
}

/// One of the five.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", tag = "kind", content = "name")]
pub enum Credential {
    User(UserName),
    Group(GroupName),
    Account(AccountName),
    Class(QueueName),
    Qos(QosName),
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum CredentialKind {
    User,
    Group,
    Account,
    Class,
    Qos,
}

impl Credentials {
    pub fn get(&self, kind: CredentialKind) -> Option<Credential> {
        Some(match kind {
            CredentialKind::User => Credential::User(self.user.clone()),
            CredentialKind::Group => Credential::Group(self.group.clone()),
            CredentialKind::Account => Credential::Account(self.account.clone()?),
            CredentialKind::Class => Credential::Class(self.class.clone()),
            CredentialKind::Qos => Credential::Qos(self.qos.clone()),
        })
    }

    pub fn each(&self) -> impl Iterator<Item = Credential> {
        use CredentialKind::{Account, Class, Group, Qos, User};
        [User, Group, Account, Class, Qos].into_iter().filter_map(|kind| self.get(kind))
    }
}

impl Credential {
    pub fn new(kind: CredentialKind, name: &str) -> Self {
        match kind {
            CredentialKind::User => Self::User(name.into()),
            CredentialKind::Group => Self::Group(name.into()),
            CredentialKind::Account => Self::Account(name.into()),
            CredentialKind::Class => Self::Class(name.into()),
            CredentialKind::Qos => Self::Qos(name.into()),
        }
    }

    pub fn kind(&self) -> CredentialKind {
        match self {
            Self::User(_) => CredentialKind::User,
            Self::Group(_) => CredentialKind::Group,
            Self::Account(_) => CredentialKind::Account,
            Self::Class(_) => CredentialKind::Class,
            Self::Qos(_) => CredentialKind::Qos,
        }
    }

    pub fn name(&self) -> &str {
        match self {
            Self::User(name) => name.as_str(),
            Self::Group(name) => name.as_str(),
            Self::Account(name) => name.as_str(),
            Self::Class(name) => name.as_str(),
            Self::Qos(name) => name.as_str(),
        }
    }
}

/// `user bob`.
impl fmt::Display for Credential {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind(), self.name())
    }
}
