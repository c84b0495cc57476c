//! How past usage is measured.

#[derive(Clone, Debug, Default)]
pub struct FairsharePolicy {}
