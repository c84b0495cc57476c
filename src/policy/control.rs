//! What is done to jobs that are preempted, fail to start or overrun.

#[derive(Clone, Debug, Default)]
pub struct ControlPolicy {
    pub preemption: Preemption,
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
