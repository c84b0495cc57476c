//! How past usage is measured.

use std::collections::BTreeMap;

use crate::model::{GresName, Seconds, Timestamp};

#[derive(Clone, Debug)]
pub struct FairsharePolicy {
    /// `FSPOLICY`; fairshare is off without it.
    pub measure: Option<UsageMeasure>,
    /// Whether `FSPOLICY` ends in `%`.
    pub by_ratio: bool,
    /// `FSINTERVAL`; never zero.
    pub interval: Seconds,
    /// `FSDEPTH`; from 1 to [`Self::MAX_DEPTH`].
    pub depth: u32,
    pub decay: f64,
    /// `NODEALLOCMAXPS`: a job that has its nodes to itself counts nodes instead of cores.
    pub counts_whole_nodes: bool,
    /// `USEMACHINESPEEDFORFS`.
    pub by_speed: bool,
    /// `CHECKPOINTINTERVAL`.
    pub file_interval: Seconds,
    /// `GRESCFG CHARGE`, in processors.
    pub charges: BTreeMap<GresName, f64>,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize, strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[allow(clippy::enum_variant_names, reason = "each names a unit")]
pub enum UsageMeasure {
    #[strum(serialize = "DEDICATEDPS")]
    CoreSeconds,
    #[strum(serialize = "DEDICATEDPES")]
    EquivalentSeconds,
    #[strum(serialize = "UTILIZEDPS")]
    CpuSeconds,
}

impl Default for FairsharePolicy {
    fn default() -> Self {
        Self {
            measure: None,
            by_ratio: false,
            interval: Seconds(43_200),
            depth: 8,
            decay: 1.0,
            charges: BTreeMap::new(),
            counts_whole_nodes: false,
            by_speed: false,
            file_interval: Seconds(300),
        }
    }
}

impl FairsharePolicy {
    pub const MAX_DEPTH: u32 = 24;

    /// The start of the window that lies `age` windows before that of `moment`.
    pub fn window_start(&self, moment: Timestamp, age: u32) -> Timestamp {
        let length = self.interval.0.cast_signed();
        Timestamp((moment.0.div_euclid(length) - i64::from(age)) * length)
    }

    /// What usage counts for once its window is `age` windows old.
    pub fn weight(&self, age: u32) -> f64 {
        self.decay.powi(age.cast_signed())
    }
}
