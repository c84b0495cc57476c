//! Logs, statistics and the programs that hear of events.

use std::path::PathBuf;

use itertools::Itertools;

use crate::model::{Bytes, Seconds};

#[derive(Clone, Debug)]
pub struct RecordsPolicy {
    /// `STATDIR`.
    pub stat_dir: Option<PathBuf>,
    pub log: LogPolicy,
    pub programs: Programs,
    /// `NOTIFICATIONINTERVAL`.
    pub reminder_interval: Seconds,
    /// The rows of `showgrid`.
    pub core_scale: Scale,
    /// Its columns, in seconds.
    pub time_scale: Scale,
}

impl Default for RecordsPolicy {
    fn default() -> Self {
        Self {
            stat_dir: None,
            log: LogPolicy::default(),
            programs: Programs::default(),
            reminder_interval: Seconds(600),
            core_scale: Scale { least: 1, most: 512, steps: 9 },
            time_scale: Scale { least: 120, most: 245_760, steps: 11 },
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LogPolicy {
    pub folder: Option<PathBuf>,
    pub file: Option<PathBuf>,
    /// `LOGLEVEL`.
    pub level: u64,
    /// Zero for a file that is never rolled.
    pub max_size: Bytes,
    pub roll_depth: u64,
    /// The number of the facility, with `USESYSLOG`.
    pub syslog: Option<u8>,
}

impl Default for LogPolicy {
    fn default() -> Self {
        let max_size = Bytes(1_000_000);
        Self { folder: None, file: None, level: 1, max_size, roll_depth: 1, syslog: None }
    }
}

impl LogPolicy {
    /// `None` if neither `LOGDIR` nor `LOGFILE` is given.
    pub fn path(&self) -> Option<PathBuf> {
        self.folder.as_ref().or(self.file.as_ref())?;
        let folder = self.folder.clone().unwrap_or_else(|| "log".into());
        Some(folder.join(self.file.as_deref().unwrap_or("maui.log".as_ref())))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Programs {
    /// `TOOLSDIR`.
    pub folder: Option<PathBuf>,
    pub feedback: Option<PathBuf>,
    pub notification: Option<PathBuf>,
}

/// Buckets that grow by a constant factor. No field is zero.
#[derive(Clone, Copy, Debug)]
pub struct Scale {
    pub least: u64,
    pub most: u64,
    pub steps: u64,
}

impl Scale {
    /// The upper bound of each bucket, rising.
    pub fn bounds(self) -> impl Iterator<Item = u64> {
        let (least, range) = (self.least as f64, self.top() as f64 / self.least as f64);
        let bound = move |step| (least * range.powf(step as f64 / self.steps as f64)).round();
        (0..=self.steps).map(move |step| bound(step) as u64).dedup()
    }

    /// The bound of the bucket of `value`. The last takes all that is larger.
    pub fn bucket(self, value: u64) -> u64 {
        self.bounds().find(|bound| *bound >= value).unwrap_or(self.top())
    }

    fn top(self) -> u64 {
        self.most.max(self.least)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buckets_grow_by_one_factor_and_never_repeat() {
        let bounds = |least, most, steps| Scale { least, most, steps }.bounds().collect_vec();
        assert_eq!(bounds(1, 512, 9), [1, 2, 4, 8, 16, 32, 64, 128, 256, 512]);
        assert_eq!(bounds(1, 3, 9), [1, 2, 3]);
        assert_eq!(bounds(8, 2, 3), [8]);
        let scale = Scale { least: 2, most: 8, steps: 2 };
        assert_eq!([1, 2, 3, 8, 9].map(|value| scale.bucket(value)), [2, 2, 4, 8, 8]);
    }
}
