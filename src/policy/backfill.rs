//! How a pass goes through the queue: reservations for waiting jobs, and backfill around them.

use std::collections::BTreeMap;

use crate::model::{ConfigLine, QosName, Seconds};

#[derive(Clone, Debug)]
pub struct BackfillPolicy {
    pub method: Backfill,
    /// Where `BACKFILLPOLICY` is written.
    pub origin: Option<ConfigLine>,
    /// How many candidates are tried; `None` for all.
    pub depth: Option<usize>,
    pub metric: BackfillMetric,
    /// How many placements GREEDY tries.
    pub max_schedules: usize,
    pub order: BackfillOrder,
    /// `BFPREDICTRUNTIME`.
    pub predicts: bool,
    pub chunk_size: u64,
    pub chunk_duration: Seconds,
    pub keeping: Keeping,
    /// By index. A job draws on the first that has a depth and takes its QOS.
    pub buckets: BTreeMap<u64, Bucket>,
    pub threshold: Option<Threshold>,
    pub threshold_value: u64,
    pub accrual: Accrual,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backfill {
    FirstFit,
    BestFit,
    Greedy,
    ShortestFirst,
    /// Nothing is reserved; backfilled jobs give way to those that outrank them.
    Preempt,
    None,
}

/// `BFPRIORITYPOLICY`: who goes first under PREEMPT.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BackfillOrder {
    Priority,
    Walltime,
    /// The walltime, scaled by how much of theirs the owner's past jobs used.
    LikelyDuration,
}

/// What BESTFIT and GREEDY make large.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BackfillMetric {
    Procs,
    Nodes,
    ProcSeconds,
    Seconds,
}

/// `RESERVATIONPOLICY`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keeping {
    CurrentHighest,
    /// A job keeps its reservation when it is overtaken.
    Highest,
    Never,
}

#[derive(Clone, Debug, Default)]
pub struct Bucket {
    pub depth: usize,
    /// `None` for every QOS.
    pub qos: Option<Vec<QosName>>,
}

/// What a job must have more of than the threshold value to get a reservation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Threshold {
    Bypass,
    QueueTime,
    ExpansionFactor,
}

/// `JOBPRIOACCRUALPOLICY`: what starts a job's queue time anew.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Accrual {
    Always,
    /// A hard limit.
    QueuePolicy,
    /// Whatever blocks it.
    FullPolicy,
}

impl Default for BackfillPolicy {
    fn default() -> Self {
        Self {
            method: Backfill::FirstFit,
            origin: None,
            depth: None,
            metric: BackfillMetric::Procs,
            max_schedules: 200,
            order: BackfillOrder::Priority,
            predicts: false,
            chunk_size: 0,
            chunk_duration: Seconds(0),
            keeping: Keeping::CurrentHighest,
            buckets: BTreeMap::from([(0, Bucket { depth: 1, qos: None })]),
            threshold: None,
            threshold_value: 0,
            accrual: Accrual::QueuePolicy,
        }
    }
}

impl BackfillPolicy {
    /// The index and depth of the bucket that a job of this QOS draws on.
    pub fn bucket(&self, qos: &QosName) -> Option<(u64, usize)> {
        let reserves = self.keeping != Keeping::Never
            && !matches!(self.method, Backfill::Preempt | Backfill::None);
        let takes = |bucket: &Bucket| {
            bucket.depth > 0 && bucket.qos.as_ref().is_none_or(|it| it.contains(qos))
        };
        let found = self.buckets.iter().find(|(_, bucket)| reserves && takes(bucket));
        found.map(|(index, bucket)| (*index, bucket.depth))
    }
}
