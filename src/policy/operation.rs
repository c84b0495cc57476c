//! How the server itself is run.

use crate::model::HostName;

#[derive(Clone, Debug, Default)]
pub struct OperationPolicy {
    /// `SERVERNAME`.
    pub name: Option<String>,
    /// `ADMINHOSTS`; `None` for all.
    pub admin_hosts: Option<Vec<HostName>>,
    pub(super) server_mode: Option<Mode>,
    pub(super) scheduler_mode: Option<Mode>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Normal,
    /// Or any other mode in which Maui started no real job.
    Test,
}

impl OperationPolicy {
    pub fn mode(&self) -> Mode {
        self.server_mode.or(self.scheduler_mode).unwrap_or(Mode::Normal)
    }
}
