//! What is done to jobs that are preempted, fail to start or overrun.

use std::collections::BTreeMap;

use smol_str::SmolStr;

use crate::model::{ConfigLine, Seconds};

#[derive(Clone, Debug, Default)]
pub struct ControlPolicy {
    pub preemption: Preemption,
    /// `SUSPENDSIG`, by its name or number. `None` leaves the choice to the mom.
    pub suspend_signal: Option<SmolStr>,
    /// `USEJOBREGEX`.
    pub unanchored_job_expressions: bool,
    pub deferral: Deferral,
    pub overrun: Overrun,
    /// `JOBMAXSTARTTIME`.
    pub max_start_time: Option<(Seconds, ConfigLine)>,
    pub node_failure: NodeFailure,
    /// `RESOURCELIMITPOLICY`.
    pub usage_limits: BTreeMap<Metered, UsageLimit>,
}

/// What becomes of a job whose node is down.
#[derive(Clone, Copy, Debug, Default)]
pub struct NodeFailure {
    pub action: OnNodeFailure,
    /// `JOBACTIONONNODEFAILUREDURATION`.
    pub after: Option<Seconds>,
}

/// `JOBACTIONONNODEFAILURE`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OnNodeFailure {
    #[default]
    Requeue,
    Cancel,
    Ignore,
}

/// `PREEMPTPOLICY`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Preemption {
    #[default]
    Requeue,
    Suspend,
    Checkpoint,
    Overcommit,
}

/// How long and how often a job sits out after failed starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Deferral {
    /// `DEFERTIME`. With zero nothing counts as a deferral.
    pub longest: Seconds,
    /// `DEFERCOUNT`. With zero there is no bound.
    pub tolerated: u32,
    /// `DEFERSTARTCOUNT`: which failed start is the first deferral.
    pub from_failure: u32,
}

impl Default for Deferral {
    fn default() -> Self {
        Self { longest: Seconds(3600), tolerated: 24, from_failure: 1 }
    }
}

impl Deferral {
    /// How many of so many failed starts count as deferrals.
    pub fn count(&self, failures: u32) -> u32 {
        let spared = self.from_failure.saturating_sub(1);
        if self.longest.0 == 0 { 0 } else { failures.saturating_sub(spared) }
    }

    pub fn is_exhausted(&self, failures: u32) -> bool {
        self.tolerated > 0 && self.count(failures) > self.tolerated
    }
}

/// What happens to a job that outlasts its walltime.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Overrun {
    /// `JOBMAXOVERRUN`; [`Seconds::INFINITY`] for ever.
    pub grace: Seconds,
    pub origin: Option<ConfigLine>,
    /// `WCVIOLATIONACTION PREEMPT`.
    pub preempts: bool,
}

impl Default for Overrun {
    fn default() -> Self {
        Self { grace: Seconds(600), origin: None, preempts: false }
    }
}

/// What moms measure of a job, in the order in which it is checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Metered {
    Cores,
    Memory,
    VirtualMemory,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UsageLimit {
    pub trigger: Trigger,
    pub sanction: Sanction,
    pub origin: ConfigLine,
}

/// When a job that uses more than it asked for is acted on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trigger {
    /// Once it has done so for this long without a break.
    After(Seconds),
    /// While another job waits.
    OthersWait,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sanction {
    Cancel,
    Requeue,
    Suspend,
}
