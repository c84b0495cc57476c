//! Which nodes a job may have, and which it gets first.

#[derive(Clone, Debug, Default)]
pub struct PlacementPolicy {}
