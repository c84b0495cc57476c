//! How the server itself is run.

use serde::{Deserialize, Serialize};

use crate::model::HostName;

#[derive(Clone, Debug, Default)]
pub struct OperationPolicy {
    /// `SERVERNAME`.
    pub name: Option<String>,
    /// `ADMINHOSTS`; `None` for all.
    pub admin_hosts: Option<Vec<HostName>>,
    /// `DISPLAYFLAGS`.
    pub shown_unit: ShownUnit,
    pub(super) server_mode: Option<Mode>,
    pub(super) scheduler_mode: Option<Mode>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "UPPERCASE")]
pub enum Mode {
    Normal,
    /// Or any other mode in which Maui started no real job.
    Test,
}

/// What `showq -r` and `showbf` count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ShownUnit {
    #[default]
    Cores,
    Nodes,
}

impl OperationPolicy {
    pub fn mode(&self) -> Mode {
        self.server_mode.or(self.scheduler_mode).unwrap_or(Mode::Normal)
    }
}
