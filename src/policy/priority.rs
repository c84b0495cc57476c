//! The weights and caps of a job's priority.

#[derive(Clone, Debug, Default)]
pub struct PriorityPolicy {}
