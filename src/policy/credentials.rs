//! `USERCFG` and its kin.

use std::collections::{BTreeSet, HashMap};

use enumset::EnumSet;

use crate::model::{
    ConfigLine, Credential, CredentialKind, Credentials, HostName, JobFlag, Options, PartitionName,
    ReservationName, Seconds,
};

#[derive(Clone, Debug, Default)]
pub struct CredentialPolicy {
    pub named: HashMap<Credential, CredentialSettings>,
    /// Those with the index `DEFAULT`.
    pub defaults: HashMap<CredentialKind, CredentialSettings>,
}

#[derive(Clone, Debug, Default)]
pub struct CredentialSettings {
    pub priority: Option<i64>,
    pub fairshare: Option<FairshareTarget>,
    /// `QTWEIGHT`, `XFWEIGHT`, `QTTARGET` and `XFTARGET` of a QOS.
    pub queue_time_weight: i64,
    pub expansion_weight: i64,
    pub queue_time_target: Option<Seconds>,
    pub expansion_target: Option<f64>,
    /// `OVERRUN` and `OCNODE` of a class.
    pub overrun: Option<Seconds>,
    pub overcommit_node: Option<HostName>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct FairshareTarget {
    pub value: f64,
    pub mode: FairshareMode,
    pub origin: ConfigLine,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FairshareMode {
    Target,
    /// `+`
    Floor,
    /// `-`
    Ceiling,
    /// `^`
    AbsoluteCap,
    /// `%`
    RelativeCap,
}

/// What a job's options and its credentials' settings come to.
#[derive(Clone, Debug, Default)]
pub struct Terms {
    pub flags: EnumSet<JobFlag>,
    /// The one reservation that [`JobFlag::AdvRes`] confines it to.
    pub reservation: Option<ReservationName>,
    /// What `PLIST` lets it use; `None` for all.
    pub partitions: Option<BTreeSet<PartitionName>>,
    /// `PDEF`: the partition to try first.
    pub default_partition: Option<PartitionName>,
}

impl CredentialPolicy {
    /// The credential's own value of a setting, else DEFAULT's.
    pub fn get<'a, T>(
        &'a self,
        credential: &Credential,
        setting: impl Fn(&'a CredentialSettings) -> Option<T>,
    ) -> Option<T> {
        let default = || self.defaults.get(&credential.kind()).and_then(&setting);
        self.named.get(credential).and_then(&setting).or_else(default)
    }

    pub fn terms(&self, _credentials: &Credentials, options: &Options) -> Terms {
        Terms { flags: options.flags, reservation: options.reservation.clone(), ..Terms::default() }
    }
}
