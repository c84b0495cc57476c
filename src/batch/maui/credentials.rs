//! `diagnose -u`, `-g`, `-a`, `-c` and `-Q`.

use enumset::EnumSet;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Asked, Question};
use crate::model::{
    AccountName, Credential, CredentialKind, Feature, GresName, HostName, JobFlag, Key,
    PartitionName, QosName, Seconds, Subject,
};
use crate::policy::{
    AccessList, AccessMode, AdminLevel, CredentialSettings, Limit, Measure, Per, Reach,
};
use crate::sched::{Pass, View, queue_limits};
use crate::wire::{Code, Rejection};

#[derive(Debug, Serialize, Deserialize)]
pub struct DescribeCredentials {
    pub kind: CredentialKind,
    pub name: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct CredentialList {
    pub system_qos: Granted<QosName>,
    pub credentials: Vec<DescribedCredential>,
}

/// Its own settings, without what it takes from `DEFAULT`.
#[derive(Debug, Serialize, Deserialize)]
pub struct DescribedCredential {
    pub name: String,
    pub priority: i64,
    pub job_flags: EnumSet<JobFlag>,
    pub qos: Granted<QosName>,
    pub partitions: Granted<PartitionName>,
    pub fairshare_target: Option<f64>,
    pub limits: Vec<DescribedLimit>,
    pub default_account: Option<AccountName>,
    pub default_walltime: Option<Seconds>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub as_class: Option<ClassDetails>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub as_qos: Option<QosDetails>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Granted<T> {
    /// `None` for all.
    pub names: Option<Vec<T>>,
    pub default: Option<T>,
    pub mode: AccessMode,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct DescribedLimit {
    pub reach: Reach,
    pub measure: Measure,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resource: Option<GresName>,
    pub per: Option<Per>,
    /// `None` for no limit.
    pub soft: Option<u64>,
    pub hard: Option<u64>,
    /// Only for a limit on the credential's total.
    pub used: Option<u64>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ClassDetails {
    pub default_features: Vec<Feature>,
    pub overrun: Option<Seconds>,
    pub overcommit_node: Option<HostName>,
    pub most_cores_per_node: Option<u64>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct QosDetails {
    pub flags: Vec<String>,
    pub queue_time_weight: i64,
    pub queue_time_target: Option<Seconds>,
    pub expansion_weight: i64,
    pub expansion_target: Option<f64>,
    /// With those that its flags lift.
    pub overrides: Vec<DescribedLimit>,
    /// Those whose `QLIST` has it.
    pub listed_by: Vec<Lister>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Lister {
    #[serde(flatten)]
    pub credential: Credential,
    pub mode: AccessMode,
}

const DEFAULT: &str = "DEFAULT";

impl Question for DescribeCredentials {
    type Answer = CredentialList;

    fn answer(self, Asked { view, caller, now }: &Asked) -> Result<CredentialList, Rejection> {
        caller.require_admin(AdminLevel::Admin3, view)?;
        let mut known = known(view, self.kind);
        if let Some(name) = &self.name {
            known.retain(|credential| credential.name() == name);
            if known.is_empty() {
                return Err(
                    Code::BAD_VALUE.because(format!("cannot locate {} '{name}'", self.kind))
                );
            }
        }
        let pass = Pass::survey(view, *now);
        Ok(CredentialList {
            system_qos: Granted::of_qos(&view.policy.credentials.system.qos, view),
            credentials: known.iter().map(|credential| describe(credential, &pass)).collect(),
        })
    }
}

/// With the defaults, under that name.
fn configured(view: &View) -> impl Iterator<Item = (Credential, &CredentialSettings)> {
    let policy = &view.policy.credentials;
    let defaults = policy.defaults.iter().map(|(kind, it)| (Credential::new(*kind, DEFAULT), it));
    policy.named.iter().map(|(credential, it)| (credential.clone(), it)).chain(defaults)
}

/// Those that maui.cfg, a queue, a reservation or a job names, or that have had a job.
fn known(view: &View, kind: CredentialKind) -> Vec<Credential> {
    let (cluster, policy) = (&view.cluster, &view.policy.credentials);
    let default = (kind != CredentialKind::Class).then(|| Credential::new(kind, DEFAULT));
    let past = cluster.statistics.tallies.keys().filter_map(|subject| match subject {
        Subject::Credential(it) if kind != CredentialKind::Class => Some(it.clone()),
        _ => None,
    });
    let all = (configured(view).map(|(credential, _)| credential))
        .chain(cluster.queues.iter().map(|queue| Credential::Class(queue.name.clone())))
        .chain(cluster.jobs.values().filter_map(|job| job.credentials.get(kind)))
        .chain(of_reservations(view))
        .chain(past)
        .chain(default);
    let all = all.filter(|credential| credential.kind() == kind).unique();
    // DEFAULT heads the QOS levels, and ends the other lists.
    let is_last = |it: &Credential| (it.name() == DEFAULT) != (kind == CredentialKind::Qos);
    let name = |it: &Credential| (kind != CredentialKind::Class).then(|| it.clone());
    all.sorted_by_cached_key(|it| (is_last(it), policy.place(it), name(it))).collect()
}

/// Who has made a reservation, and the accounts that answer for one.
pub(super) fn of_reservations(view: &View) -> impl Iterator<Item = Credential> {
    let made = &view.cluster.reservations.administrative;
    let rules =
        made.iter().map(|it| &it.rules).chain(view.policy.standing.iter().map(|it| &it.rules));
    let accounts = rules.filter_map(|it| it.charge_account.clone()).map(Credential::Account);
    made.iter().map(|it| Credential::User(it.user.clone())).chain(accounts)
}

fn describe(credential: &Credential, pass: &Pass) -> DescribedCredential {
    let (view, unset) = (pass.view, CredentialSettings::default());
    let layers = view.policy.credentials.layers_of(credential);
    let is_default = credential.name() == DEFAULT;
    let settings = layers.own.or(layers.default.filter(|_| is_default)).unwrap_or(&unset);
    let queue = match credential {
        Credential::Class(name) => view.cluster.queue(name).map(|queue| &queue.settings),
        _ => None,
    };
    let of_queue = queue.into_iter().flat_map(queue_limits).map(|it| {
        let per = it.per.map(|kind| Per { kind, name: None });
        DescribedLimit::new(it.reach, it.measure, per, [it.soft, it.hard])
    });
    let limits = of_queue.chain(settings.limits.iter().map(|limit| DescribedLimit::of(limit)));
    let mut limits = in_order(limits);
    for limit in limits.iter_mut().filter(|it| it.per.is_none() && it.reach != Reach::EachJob) {
        limit.used =
            Some(pass.usage_of(credential, limit.reach, limit.measure, limit.resource.as_ref()));
    }
    DescribedCredential {
        name: credential.name().into(),
        priority: settings.priority.or_else(|| queue?.number(Key::Priority)).unwrap_or(0),
        job_flags: settings.flags,
        qos: Granted::of_qos(&settings.qos, view),
        partitions: Granted::of(&settings.partitions),
        fairshare_target: settings.fairshare.as_ref().map(|target| target.value),
        limits,
        default_account: settings.default_account.clone(),
        default_walltime: settings.default_walltime,
        as_class: (credential.kind() == CredentialKind::Class).then(|| ClassDetails {
            default_features: settings.default_features.clone(),
            overrun: settings.overrun,
            overcommit_node: settings.overcommit_node.clone(),
            most_cores_per_node: settings.max_procs_per_node.as_ref().map(|(most, _)| *most),
        }),
        as_qos: match credential {
            Credential::Qos(name) => Some(qos_details(name, settings, view)),
            _ => None,
        },
    }
}

/// Those whose `PLIST` has the partition.
pub(super) fn partition_listers(partition: &PartitionName, view: &View) -> Vec<Lister> {
    let has_it = |it: &AccessList<_>| it.names.as_ref().is_none_or(|all| all.contains(partition));
    let listers = configured(view)
        .filter(|(credential, it)| {
            credential.kind() != CredentialKind::Qos && has_it(&it.partitions)
        })
        .map(|(credential, it)| Lister { credential, mode: it.partitions.mode });
    listers.sorted_by(|a, b| a.credential.cmp(&b.credential)).collect()
}

fn qos_details(qos: &QosName, settings: &CredentialSettings, view: &View) -> QosDetails {
    let lifted = (settings.lifted.iter())
        .map(|(reach, measure)| DescribedLimit::new(*reach, *measure, None, [Limit::NONE; 2]));
    let listers = configured(view).filter(|(_, it)| it.qos.names.iter().flatten().contains(qos));
    let listers = listers.map(|(credential, it)| Lister { credential, mode: it.qos.mode });
    QosDetails {
        flags: settings.flag_names.iter().map(ToString::to_string).collect(),
        queue_time_weight: settings.queue_time_weight,
        queue_time_target: settings.queue_time_target,
        expansion_weight: settings.expansion_weight,
        expansion_target: settings.expansion_target,
        overrides: in_order(
            lifted.chain(settings.overrides.iter().map(|it| DescribedLimit::of(it))),
        ),
        listed_by: listers.sorted_by(|a, b| a.credential.cmp(&b.credential)).collect(),
    }
}

/// In Maui's order. Of two that count the same, the first holds.
fn in_order(limits: impl Iterator<Item = DescribedLimit>) -> Vec<DescribedLimit> {
    let key = |it: &DescribedLimit| (it.reach, it.measure, it.resource.clone(), it.per.clone());
    limits.sorted_by_key(key).dedup_by(|a, b| key(a) == key(b)).collect()
}

impl DescribedLimit {
    fn new(reach: Reach, measure: Measure, per: Option<Per>, values: [u64; 2]) -> Self {
        let [soft, hard] = values.map(|value| Some(value).filter(|value| *value != Limit::NONE));
        Self { reach, measure, resource: None, per, soft, hard, used: None }
    }

    fn of(limit: &Limit) -> Self {
        let plain =
            Self::new(limit.reach, limit.measure, limit.per.clone(), [limit.soft, limit.hard]);
        Self { resource: limit.resource.clone(), ..plain }
    }
}

impl Granted<QosName> {
    fn of_qos(list: &AccessList<QosName>, view: &View) -> Self {
        let place = |qos: &QosName| {
            (*qos != QosName::DEFAULT, view.policy.credentials.place(&Credential::Qos(qos.clone())))
        };
        let mut granted = Self::of(list);
        granted.names.iter_mut().for_each(|names| names.sort_by_key(place));
        granted
    }
}

impl<T: Clone> Granted<T> {
    fn of(list: &AccessList<T>) -> Self {
        let names = list.names.as_ref().map(|names| names.iter().cloned().collect());
        Self { names, default: list.default.clone(), mode: list.mode }
    }
}
