//! `USERCFG` and its kin.

mod access;
mod limits;

use std::collections::BTreeSet;

pub use access::*;
use enumset::EnumSet;
use foldhash::HashMap;
pub use limits::*;

use crate::model::{
    AccountName, ConfigLine, Credential, CredentialKind, Credentials, Feature, GroupName, HostName,
    JobFlag, NodeAccess, Options, PartitionName, QosName, ReservationName, Seconds,
};

#[derive(Clone, Debug, Default)]
pub struct CredentialPolicy {
    /// With every QOS that a list names. The QOS called `DEFAULT` is here and among the defaults.
    pub named: HashMap<Credential, CredentialSettings>,
    /// Those with the index `DEFAULT`.
    pub defaults: HashMap<CredentialKind, CredentialSettings>,
    /// The place of each class and QOS, in the order in which maui.cfg first names them.
    pub places: HashMap<Credential, usize>,
    pub system: SystemSettings,
    /// `IGNPBSGROUPLIST`.
    pub ignore_group_list: bool,
    /// `FSSECONDARYGROUPS`.
    pub secondary_groups: bool,
}

/// `SYSCFG`, and the `SYSTEMMAX` limits.
#[derive(Clone, Debug)]
pub struct SystemSettings {
    pub qos: AccessList<QosName>,
    pub partitions: AccessList<PartitionName>,
    pub limits: Limits,
}

impl Default for SystemSettings {
    fn default() -> Self {
        let (names, default) = (Some([QosName::DEFAULT].into()), Some(QosName::DEFAULT));
        let partition = Some("DEFAULT".into());
        Self {
            qos: AccessList { names, default, ..AccessList::default() },
            partitions: AccessList { names: None, default: partition, ..AccessList::default() },
            limits: Limits::default(),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct CredentialSettings {
    /// As written, so it may be 0.
    pub priority: Option<i64>,
    pub fairshare: Option<FairshareTarget>,
    pub limits: Limits,
    pub qos: AccessList<QosName>,
    pub partitions: AccessList<PartitionName>,
    /// `JOBFLAGS` or `QFLAGS`.
    pub flags: EnumSet<JobFlag>,
    /// The name after `ADVRES` or `USERESERVED`.
    pub reservation: Option<ReservationName>,
    /// `ADEF`.
    pub default_account: Option<AccountName>,
    /// `DEFAULT.WCLIMIT` of a class or a QOS.
    pub default_walltime: Option<Seconds>,
    /// `QTWEIGHT`, `XFWEIGHT`, `QTTARGET` and `XFTARGET` of a QOS.
    pub queue_time_weight: i64,
    pub expansion_weight: i64,
    pub queue_time_target: Option<Seconds>,
    pub expansion_target: Option<f64>,
    /// The `OMAX` limits of a QOS.
    pub overrides: Limits,
    /// The limits that its `IGN` flags lift.
    pub lifted: Vec<(Reach, Measure)>,
    /// Its `QFLAGS` by name.
    pub flag_names: Vec<&'static str>,
    /// `OVERRUN` and `OCNODE` of a class.
    pub overrun: Option<Seconds>,
    pub overcommit_node: Option<HostName>,
    /// `DEFAULT.FEATURES`, `NODEACCESSPOLICY` and `MAXPROCPERNODE` of a class.
    pub default_features: Vec<Feature>,
    pub node_access: Option<NodeAccess>,
    pub max_procs_per_node: Option<(u64, ConfigLine)>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct FairshareTarget {
    pub value: f64,
    pub mode: FairshareMode,
    pub origin: ConfigLine,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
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
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Terms {
    pub flags: EnumSet<JobFlag>,
    /// The one reservation that [`JobFlag::AdvRes`] confines it to.
    pub reservation: Option<ReservationName>,
    /// What `PLIST` lets it use; `None` for all.
    pub partitions: Option<BTreeSet<PartitionName>>,
    /// `PDEF`: the partition to try first.
    pub default_partition: Option<PartitionName>,
    /// `NODEACCESSPOLICY` and `MAXPROCPERNODE` of its class.
    pub access: NodeAccess,
    pub class_cores_per_node: Option<super::Set<u64>>,
}

/// The settings of one of a job's credentials, and those of its kind's `DEFAULT`.
#[derive(Clone, Copy, Default)]
pub struct Layers<'a> {
    pub own: Option<&'a CredentialSettings>,
    pub default: Option<&'a CredentialSettings>,
}

impl<'a> Layers<'a> {
    pub fn iter(self) -> impl Iterator<Item = &'a CredentialSettings> {
        self.own.into_iter().chain(self.default)
    }

    fn list<T: Ord + 'a>(
        self,
        of: impl Fn(&'a CredentialSettings) -> &'a AccessList<T>,
    ) -> Option<&'a AccessList<T>> {
        self.iter().map(of).find(|list| !list.is_empty())
    }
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

    /// Where Maui lists a class or a QOS. What maui.cfg does not name comes last.
    pub fn place(&self, credential: &Credential) -> usize {
        self.places.get(credential).copied().unwrap_or(usize::MAX)
    }

    pub fn layers_of(&self, credential: &Credential) -> Layers<'_> {
        Layers { own: self.named.get(credential), default: self.defaults.get(&credential.kind()) }
    }

    /// Of the user, the group, the account, the class and the QOS, in this order.
    pub fn layers(&self, credentials: &Credentials) -> [Layers<'_>; 5] {
        let mut layers = <[Layers; 5]>::default();
        for credential in credentials.each() {
            layers[credential.kind() as usize] = self.layers_of(&credential);
        }
        layers
    }

    /// As [`Self::layers`], but a QOS inherits nothing: only limits come from the QOS `DEFAULT`.
    fn grants(&self, credentials: &Credentials) -> [Layers<'_>; 5] {
        let mut layers = self.layers(credentials);
        layers[CredentialKind::Qos as usize].default = None;
        layers
    }

    pub fn terms(&self, credentials: &Credentials, options: &Options) -> Terms {
        let layers = self.grants(credentials);
        let flagged = layers.map(|it| it.iter().find(|settings| !settings.flags.is_empty()));
        let flagged = || flagged.into_iter().flatten();
        let lists = layers.map(|it| it.list(|settings| &settings.partitions));
        let access = Access::new(lists, &self.system.partitions);
        let system = Some(&self.system.partitions).filter(|list| list.origin.is_some());
        let mut defaults = lists.into_iter().chain([system]).filter_map(|it| it?.default.as_ref());
        let reservation = flagged().find_map(|settings| settings.reservation.as_ref());
        let class = || layers[CredentialKind::Class as usize].iter();
        let per_node = class().find_map(|settings| settings.max_procs_per_node.clone());
        Terms {
            access: class().find_map(|settings| settings.node_access).unwrap_or_default(),
            class_cores_per_node: per_node.map(|(value, origin)| super::Set { value, origin }),
            flags: flagged().fold(options.flags, |flags, settings| flags | settings.flags),
            reservation: reservation.or(options.reservation.as_ref()).cloned(),
            partitions: access.permitted(),
            default_partition: defaults.find(|name| access.permits(name)).cloned(),
        }
    }

    pub fn knows_qos(&self, qos: &QosName) -> bool {
        *qos == QosName::DEFAULT || self.named.contains_key(&Credential::Qos(qos.clone()))
    }

    pub fn qos_access<'a>(&'a self, layers: [Layers<'a>; 5]) -> Access<'a, QosName> {
        Access::new(layers.map(|it| it.list(|settings| &settings.qos)), &self.system.qos)
    }

    /// The QOS of a job that asks for none.
    pub fn default_qos(&self, layers: [Layers<'_>; 5]) -> QosName {
        let access = self.qos_access(layers);
        let lists = layers.into_iter().flat_map(Layers::iter).map(|settings| &settings.qos);
        let defaults = lists.chain([&self.system.qos]).filter_map(|list| list.default.clone());
        let chosen = defaults.filter(|qos| *qos != QosName::DEFAULT).chain([QosName::DEFAULT]);
        let any = || access.permitted()?.pop_first();
        { chosen }.find(|qos| access.permits(qos)).or_else(any).unwrap_or(QosName::DEFAULT)
    }

    /// What a job that asked for `wanted` gets. It keeps one that is closed to it, and then waits.
    pub fn qos_for(&self, credentials: &Credentials, wanted: Option<&QosName>) -> QosName {
        let wanted = wanted.filter(|qos| **qos != QosName::DEFAULT && self.knows_qos(qos));
        wanted.cloned().unwrap_or_else(|| self.default_qos(self.layers(credentials)))
    }

    /// Gives a new job its QOS, and an account if it has none.
    pub fn complete(&self, mut credentials: Credentials, wanted: Option<&QosName>) -> Credentials {
        credentials.qos = self.qos_for(&credentials, wanted);
        if credentials.account.is_none() {
            let [user, group, _, _, qos] = self.layers(&credentials);
            let sources = [user.own, group.own, qos.own, user.default, group.default];
            credentials.account = sources.into_iter().find_map(|it| it?.default_account.clone());
            if credentials.account.is_some() {
                credentials.qos = self.qos_for(&credentials, wanted);
            }
        }
        credentials
    }

    /// The walltime of a job that gives none.
    pub fn default_walltime(&self, credentials: &Credentials) -> Option<Seconds> {
        let [.., class, qos] = self.grants(credentials);
        let system = || self.system.limits.get(Reach::EachJob, Measure::Walltime);
        (qos.iter().chain(class.iter()).find_map(|settings| settings.default_walltime))
            .or_else(|| system().filter(|it| it.hard != Limit::NONE).map(|it| Seconds(it.hard)))
    }

    /// With `FSSECONDARYGROUPS`, the one of a user's `groups` whose `FSTARGET` is written first.
    pub fn fairshare_group<'g>(
        &self,
        groups: impl Iterator<Item = &'g GroupName>,
    ) -> Option<&'g GroupName> {
        let place = |group: &'g GroupName| {
            let target = self.named.get(&Credential::Group(group.clone()))?.fairshare.as_ref()?;
            Some((target.origin.line, group))
        };
        groups.filter(|_| self.secondary_groups).filter_map(place).min().map(|it| it.1)
    }
}
