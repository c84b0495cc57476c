//! What past usage means for a credential: its share, its term in the priority, and its cap.

use super::{View, Wait, equivalents};
use crate::model::{
    Allocation, Credential, CredentialKind, Credentials, HostShare, Job, Timestamp,
};
use crate::policy::{FairshareMode, FairshareTarget, UsageMeasure};
use foldhash::HashMap;

/// The usage of one moment, with decay applied.
pub struct Shares<'a> {
    view: &'a View,
    total: f64,
    has_caps: bool,
    usage: HashMap<(CredentialKind, &'a str), f64>,
}

impl<'a> Shares<'a> {
    pub fn new(view: &'a View, now: Timestamp) -> Self {
        let policy = &view.policy.fairshare;
        let credentials = &view.policy.credentials;
        let settings = credentials.named.values();
        let has_caps = settings.filter_map(|it| it.fairshare.as_ref()).any(FairshareTarget::is_cap);
        let mut shares = Self { view, total: 0.0, has_caps, usage: HashMap::default() };
        for age in (0..policy.depth).filter(|_| policy.measure.is_some()) {
            let (start, weight) = (policy.window_start(now, age), policy.weight(age));
            for (_, window) in view.cluster.fairshare.windows.range(start..start + policy.interval)
            {
                shares.total += weight * window.total;
                for (kind, name, usage) in window.entries() {
                    *shares.usage.entry((kind, name)).or_default() += weight * usage;
                }
            }
        }
        shares
    }

    pub fn usage(&self, credential: &Credential) -> f64 {
        self.usage.get(&(credential.kind(), credential.name())).copied().unwrap_or(0.0)
    }

    pub fn percent(&self, credential: &Credential) -> f64 {
        if self.total > 0.0 { 100.0 * self.usage(credential) / self.total } else { 0.0 }
    }

    /// The credential's own, else DEFAULT's unless that is a cap.
    pub fn target(&self, credential: &Credential) -> Option<&'a FairshareTarget> {
        let policy = &self.view.policy.credentials;
        let own = policy.named.get(credential).and_then(|it| it.fairshare.as_ref());
        let default = || {
            let target = policy.defaults.get(&credential.kind())?.fairshare.as_ref()?;
            (target.value > 0.0 && !target.is_cap()).then_some(target)
        };
        own.filter(|target| target.value > 0.0 || target.is_cap()).or_else(default)
    }

    /// Positive for a credential that has had less than its due.
    pub(super) fn term(&self, credential: &Credential) -> f64 {
        let target = (self.total > 0.0).then(|| self.target(credential));
        let Some(target) = target.flatten() else { return 0.0 };
        let unit = if self.view.policy.fairshare.by_ratio { target.value } else { 1.0 };
        let due = (target.value - self.percent(credential)) / unit;
        match target.mode {
            FairshareMode::Target => due,
            FairshareMode::Floor => due.max(0.0),
            FairshareMode::Ceiling => due.min(0.0),
            FairshareMode::AbsoluteCap | FairshareMode::RelativeCap => 0.0,
        }
    }

    /// The most usage that the credential's cap allows now.
    fn allowance(&self, credential: &Credential) -> Option<(f64, &'a FairshareTarget)> {
        self.view.policy.fairshare.measure?;
        let target = self.target(credential)?;
        match target.mode {
            FairshareMode::AbsoluteCap => Some((target.value, target)),
            FairshareMode::RelativeCap if self.total > 0.0 => {
                Some((target.value * self.total / 100.0, target))
            }
            _ => None,
        }
    }

    /// What the tightest cap leaves for one more job.
    pub(super) fn headroom(&self, credentials: &Credentials) -> Option<f64> {
        let left = |it| Some(self.allowance(&it)?.0 - self.usage(&it));
        self.has_caps.then(|| credentials.each().filter_map(left).reduce(f64::min)).flatten()
    }

    /// The first cap that leaves less than `asked`.
    pub(super) fn exceeded_cap(&self, credentials: &Credentials, asked: f64) -> Option<Wait> {
        credentials.each().find_map(|credential| {
            let (allowed, target) = self.allowance(&credential)?;
            let used = self.usage(&credential);
            (asked > allowed - used).then(|| Wait::FairshareCap {
                credential,
                used: used.ceil() as u64,
                asked: asked.ceil() as u64,
                allowed: allowed as u64,
                origin: target.origin.clone(),
            })
        })
    }
}

impl FairshareTarget {
    fn is_cap(&self) -> bool {
        matches!(self.mode, FairshareMode::AbsoluteCap | FairshareMode::RelativeCap)
    }
}

/// What a second of the job's time adds to its credentials' usage. Under `UTILIZEDPS` it is the
/// most that a second can add.
pub fn usage_rate(job: &Job, view: &View) -> f64 {
    width(job, view) * speed(job, view)
}

fn speed(job: &Job, view: &View) -> f64 {
    let by_speed = job.running().filter(|_| view.policy.fairshare.by_speed);
    by_speed.map_or(1.0, |run| mean_speed(&run.allocation, view))
}

/// The part of [`usage_rate`] that is `GRESCFG CHARGE`.
pub fn gres_rate(job: &Job, view: &View) -> f64 {
    charge(job, view) * speed(job, view)
}

fn charge(job: &Job, view: &View) -> f64 {
    view.inventory.charge(&job.request, job.running().map(|run| &run.allocation))
}

fn mean_speed(allocation: &Allocation, view: &View) -> f64 {
    let inventory = &view.inventory;
    let speed = |node| inventory.find(node).map_or(1.0, |index| inventory.host(index).speed);
    let sum: f64 = allocation.hosts.iter().map(|share| speed(&share.node)).sum();
    sum / allocation.hosts.len() as f64
}

fn width(job: &Job, view: &View) -> f64 {
    let (policy, request) = (&view.policy.fairshare, &job.request);
    let held = job.running().map(|run| &run.allocation.hosts);
    let whole = view.access(job).takes_whole_nodes();
    if policy.counts_whole_nodes && whole {
        return held.map_or(request.hosts() as f64, |hosts| hosts.len() as f64) + charge(job, view);
    }
    let cores_of = |share: &HostShare| match view.node(&share.node) {
        Some(node) if whole => node.spec.cores.into(),
        _ => share.cores.count(),
    };
    let cores = held.map_or(request.cores(), |hosts| hosts.iter().map(cores_of).sum());
    let processors = cores as f64 + charge(job, view);
    match policy.measure {
        Some(UsageMeasure::EquivalentSeconds) => {
            equivalents(request, &view.inventory).max(processors)
        }
        _ => processors,
    }
}
