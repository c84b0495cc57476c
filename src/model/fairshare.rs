//! Who has used how much, window by window.

use std::collections::BTreeMap;
use std::sync::Arc;

use imbl::OrdMap;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::{CredentialKind, JobId, Seconds, Timestamp};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Ledger {
    /// By their starts.
    pub windows: OrdMap<Timestamp, Arc<UsageWindow>>,
    /// `None` while fairshare is off.
    pub charged: Option<Arc<Charged>>,
}

/// Usage in the unit of `FSPOLICY`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct UsageWindow {
    pub total: f64,
    pub usage: BTreeMap<CredentialKind, BTreeMap<SmolStr, f64>>,
}

/// How much of the running jobs the windows hold already.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Charged {
    pub until: Timestamp,
    /// Only under `UTILIZEDPS`.
    pub cpu_time: BTreeMap<JobId, Seconds>,
}

impl Charged {
    pub fn up_to(until: Timestamp) -> Self {
        Self { until, cpu_time: BTreeMap::new() }
    }
}

impl UsageWindow {
    pub fn of(&self, kind: CredentialKind, name: &str) -> f64 {
        self.usage.get(&kind).and_then(|names| names.get(name)).copied().unwrap_or(0.0)
    }

    pub fn entry(&mut self, kind: CredentialKind, name: &str) -> &mut f64 {
        self.usage.entry(kind).or_default().entry(name.into()).or_default()
    }

    pub fn entries(&self) -> impl Iterator<Item = (CredentialKind, &str, f64)> {
        self.usage.iter().flat_map(|(kind, names)| {
            names.iter().map(|(name, usage)| (*kind, name.as_str(), *usage))
        })
    }
}

impl Ledger {
    /// The usage of the windows that start within `length` from `start`. There are several only
    /// after `FSINTERVAL` has changed.
    pub fn within(&self, start: Timestamp, length: Seconds) -> UsageWindow {
        let mut sum = UsageWindow::default();
        for (_, window) in self.windows.range(start..start + length) {
            sum.total += window.total;
            window.entries().for_each(|(kind, name, usage)| *sum.entry(kind, name) += usage);
        }
        sum
    }
}
