//! Each credential's share of past usage, beside its target.

use std::collections::BTreeSet;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::credentials::of_reservations;
use super::{Asked, Question};
use crate::model::{Credential, GresName, Seconds, Timestamp};
use crate::policy::{AdminLevel, FairshareMode, LISTED_KINDS, UsageMeasure};
use crate::sched::Shares;
use crate::wire::{Code, Rejection};

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct ListShares {
    /// Only the credentials of this name.
    pub name: Option<String>,
    /// Also those with neither usage nor a target.
    pub all: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ShareList {
    /// `None` while fairshare is off.
    pub measure: Option<UsageMeasure>,
    pub interval: Seconds,
    pub decay: f64,
    /// How many processors a GPU counts as. `None` on a cluster without GPUs.
    pub gpu_charge: Option<f64>,
    /// As many as `FSDEPTH`, the current one first.
    pub windows: Vec<WindowTotal>,
    pub credentials: Vec<Share>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct WindowTotal {
    pub start: Timestamp,
    pub weight: f64,
    pub usage: f64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Share {
    #[serde(flatten)]
    pub credential: Credential,
    /// Of all usage, after decay.
    pub percent: f64,
    pub target: Option<Target>,
    /// By window, before decay.
    pub usage: Vec<f64>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Target {
    pub value: f64,
    pub mode: FairshareMode,
}

impl Question for ListShares {
    type Answer = ShareList;

    fn answer(self, &Asked { view, caller, now }: &Asked) -> Result<ShareList, Rejection> {
        caller.require_admin(AdminLevel::Admin3, view)?;
        let (policy, shares) = (&view.policy.fairshare, Shares::new(view, now));
        let (totals, windows): (Vec<_>, Vec<_>) = (0..policy.depth)
            .map(|age| {
                let start = policy.window_start(now, age);
                let mut window = view.cluster.fairshare.within(start, policy.interval);
                if policy.measure.is_none() {
                    window = <_>::default();
                }
                (WindowTotal { start, weight: policy.weight(age), usage: window.total }, window)
            })
            .unzip();

        let configured = &view.policy.credentials;
        let known: BTreeSet<Credential> = (windows.iter().flat_map(|window| window.entries()))
            .map(|(kind, name, _)| Credential::new(kind, name))
            .chain(configured.named.keys().cloned())
            .chain(configured.defaults.keys().map(|kind| Credential::new(*kind, "DEFAULT")))
            .chain(view.cluster.jobs.values().flat_map(|job| job.credentials.each()))
            .chain(of_reservations(view))
            .collect();
        let share = |credential: Credential| Share {
            percent: shares.percent(&credential),
            target: shares.target(&credential).map(|it| Target { value: it.value, mode: it.mode }),
            usage: windows.iter().map(|it| it.of(credential.kind(), credential.name())).collect(),
            credential,
        };
        let place = |it: &Credential| {
            let kind = LISTED_KINDS.iter().position(|kind| *kind == it.kind());
            (kind, it.name() == "DEFAULT", configured.place(it))
        };
        let listed = known.into_iter().sorted_by_key(place).map(share);
        let credentials = listed.filter(|share| self.wants(share)).collect_vec();
        if let Some(name) = self.name.filter(|_| credentials.is_empty()) {
            let detail = format!("no user, group, account, QOS or class is called '{name}'");
            return Err(Code::BAD_VALUE.because(detail));
        }
        let (measure, interval, decay) = (policy.measure, policy.interval, policy.decay);
        let has_gpus = view.inventory.hosts().any(|(_, host)| !host.gpus.is_empty());
        let gpu_charge = has_gpus.then(|| *policy.charges.get(&GresName::GPU).unwrap_or(&0.0));
        Ok(ShareList { measure, interval, decay, gpu_charge, windows: totals, credentials })
    }
}

impl ListShares {
    fn wants(&self, share: &Share) -> bool {
        let name = share.credential.name();
        let has_used = name != "DEFAULT" && share.usage.iter().any(|usage| *usage > 0.0);
        match &self.name {
            Some(wanted) => wanted == name,
            None => self.all || share.target.is_some() || has_used,
        }
    }
}
